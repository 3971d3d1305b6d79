"""The backend of MLIR-AIR, on the simulator."""
