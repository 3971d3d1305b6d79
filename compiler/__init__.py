"""From Python kernels and .mlir text to a per-tile Program."""
