"""The base classes of a backend."""

from herdsim.simulator.diagnostics import InputError


class AirBackendError(InputError):
    """The backend was used in a way that it cannot follow."""


class AirBackend:
    """Something that compiles a module, and loads the outcome as a callable."""
