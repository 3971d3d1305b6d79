"""What `import aie` gives inside a run: IRON's host side and its libraries. `names` says which module has what.

The classes that describe a design are in `herdsim.compiler.frontend.iron`.
"""
