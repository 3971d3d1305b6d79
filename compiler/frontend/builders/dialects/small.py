"""The dialects of which herdsim has only an op or two."""

from herdsim.compiler.frontend.builders.opview import Dialect, OpView

BUILTIN = Dialect("builtin")
GPU = Dialect("gpu")
UB = Dialect("ub", "unreachable")


@BUILTIN.add
class ModuleOp(OpView):
    body = property(lambda self: self.bodyRegion.blocks[0])
