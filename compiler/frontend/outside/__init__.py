"""Hands modules to the real compiler's `air-opt`, or to `mlir-opt`, and reads back what its passes make of them."""
