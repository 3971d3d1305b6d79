"""The builders of the `bufferization` dialect."""

from herdsim.air._exports import publish
from herdsim.compiler.frontend.builders.dialects.tensor import BUFFERIZATION

__getattr__ = publish(globals(), BUFFERIZATION.names)
