"""The dialects of which herdsim has only an op or two."""

from herdsim.compiler.frontend.builders.opview import Dialect, OpView

BUILTIN = Dialect(
    "builtin",
    """
module ModuleOp sym_name:string? sym_visibility:string? bodyRegion:region
unrealized_conversion_cast UnrealizedConversionCastOp outputs:types inputs:values
""",
)
GPU = Dialect("gpu", "barrier BarrierOp")
UB = Dialect("ub", "poison PoisonOp result:type value:attribute?\nunreachable UnreachableOp")


@BUILTIN.add
class ModuleOp(OpView):
    body = property(lambda self: self.bodyRegion.blocks[0])
