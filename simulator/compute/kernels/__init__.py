"""NumPy stand-ins for external (C++) kernels, and what their calls cost."""

from herdsim.simulator.compute.kernels.binding import bind
from herdsim.simulator.compute.kernels.call import BoundKernel
from herdsim.simulator.compute.kernels.registry import kernel, registry_scope

__all__ = ["BoundKernel", "bind", "kernel", "registry_scope"]
