"""The builders of the `ub` dialect."""

from herdsim.air._exports import publish
from herdsim.compiler.frontend.builders.dialects.small import UB

__getattr__ = publish(globals(), UB.names)
