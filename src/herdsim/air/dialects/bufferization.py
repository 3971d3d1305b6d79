"""The builders of the `bufferization` dialect."""

from herdsim.air._exports import publish
from herdsim.compiler.frontend.builders.dialects.bufferization import DIALECT

__getattr__ = publish(globals(), DIALECT.names)
