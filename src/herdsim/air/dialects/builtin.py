"""The builders of the `builtin` dialect."""

from herdsim.air._exports import publish
from herdsim.compiler.frontend.builders.dialects.small import BUILTIN

__getattr__ = publish(globals(), BUILTIN.names)
