"""The versions of the real toolchain, as `toolchain` warnings name them."""

REFERENCE = "MLIR-AIR at e972f29"
"""The commit whose choices herdsim follows."""
