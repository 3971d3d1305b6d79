"""Run MLIR-AIR programs without an NPU."""
