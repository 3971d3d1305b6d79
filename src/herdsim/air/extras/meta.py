"""`region_op`, which turns the builder of an op with a region into a decorator."""

from herdsim.air._exports import publish
from herdsim.compiler.frontend.builders.module import region_op

__getattr__ = publish(globals(), {"region_op": region_op})
