"""The SimPy model of cores, DMA channels, streams and DRAM."""
