"""The builders of the `vector` dialect."""

from herdsim.air._exports import publish
from herdsim.compiler.frontend.builders.dialects.vector import DIALECT

__getattr__ = publish(globals(), DIALECT.names)
