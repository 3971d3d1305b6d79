"""`gpu.barrier`, which makes the cores of a herd wait for each other."""

from herdsim.air._exports import publish
from herdsim.compiler.frontend.builders.dialects.small import GPU

__getattr__ = publish(globals(), GPU.names)
