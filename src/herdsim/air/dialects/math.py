"""The builders of the `math` dialect."""

from herdsim.air._exports import publish
from herdsim.compiler.frontend.builders.dialects.math import DIALECT

__getattr__ = publish(globals(), DIALECT.names)
