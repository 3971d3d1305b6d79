"""The base classes of a backend."""

from herdsim.air._exports import publish
from herdsim.simulator.diagnostics import InputError


class AirBackendError(InputError):
    """The backend was used in a way that it cannot follow."""


class AirBackend:
    """Something that compiles a module, and loads the outcome as a callable."""


__getattr__ = publish(globals())
