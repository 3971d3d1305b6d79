"""The versions of the real toolchain, as `toolchain` warnings name them."""

REFERENCE = "MLIR-AIR of August 2026"
"""Commit e972f29, whose choices herdsim follows."""

NEWER = "MLIR-AIR of December 2026"
"""It has a larger stack (its pull request 1980), and does not double-buffer an odd trip count (2000)."""

REFERENCE_STACK_BYTES, NEWER_STACK_BYTES = 1024, 2048
