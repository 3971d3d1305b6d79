"""The SimPy model of cores, rings, locks, streams and DRAM. docs/architecture.md defines its words."""
