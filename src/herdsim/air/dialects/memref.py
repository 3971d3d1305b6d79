"""The builders of the `memref` dialect."""

from herdsim.air._exports import publish
from herdsim.compiler.frontend.builders.dialects.memref import DIALECT

__getattr__ = publish(globals(), DIALECT.names)
