from herdsim.cli import main

main()
