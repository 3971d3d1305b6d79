"""Barriers around tensor values, from IREE's `iree_gpu` dialect."""

from herdsim.air._exports import publish
from herdsim.compiler.frontend.builders.dialects.iree_gpu import DIALECT

__getattr__ = publish(globals(), DIALECT.names)
