"""External functions: the user's C++ built for the host, or NumPy stand-ins, and what their calls cost."""

from herdsim.simulator.kernels.registry import kernel, kernel_source, registry_scope

__all__ = ["kernel", "kernel_source", "registry_scope"]
