"""The ways in: the air.api tracer, the air.dialects builders and the .mlir parser."""
