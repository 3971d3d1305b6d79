"""The builders of the `math` dialect."""

from herdsim.air._exports import publish
from herdsim.compiler.frontend.builders.dialects.arith import MATH

__getattr__ = publish(globals(), MATH.names)
