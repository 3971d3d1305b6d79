"""Builds C++ kernels for the host, and runs them with every access checked. docs/kernels.md says how."""
