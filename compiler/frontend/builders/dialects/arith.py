"""The `arith` and `math` dialects."""

from __future__ import annotations

from typing import Any

from herdsim.compiler.frontend.builders import attributes
from herdsim.compiler.frontend.builders.arguments import Flags, enumeration, keywords
from herdsim.compiler.frontend.builders.context import builder
from herdsim.compiler.frontend.builders.errors import misuse, wrong
from herdsim.compiler.frontend.builders.opview import Dialect, OpView
from herdsim.compiler.frontend.builders.types import IndexType, as_type
from herdsim.compiler.ir import types
from herdsim.compiler.ir.attributes import DenseElements, Number

CmpIPredicate = keywords("CmpIPredicate", "eq ne slt sle sgt sge ult ule ugt uge")
CmpFPredicate = keywords(
    "CmpFPredicate", "AlwaysFalse OEQ OGT OGE OLT OLE ONE ORD UEQ UGT UGE ULT ULE UNE UNO AlwaysTrue"
)
RoundingMode = keywords("RoundingMode", "to_nearest_even downward upward toward_zero to_nearest_away")
AtomicRMWKind = keywords(
    "AtomicRMWKind",
    "addf addi andi assign maximumf maxnumf maxs maxu minimumf minnumf mins minu mulf muli ori xori",
)


class IntegerOverflowFlags(Flags):
    none, nsw, nuw = 0, 1, 2


class FastMathFlags(Flags):
    none, reassoc, nnan, ninf, nsz, arcp, contract, afn, fast = 0, 1, 2, 4, 8, 16, 32, 64, 127


FASTMATH = {"fastmath": enumeration(FastMathFlags, "arith.fastmath")}


DIALECT = Dialect(
    "arith",
    """
scaling_extf ScalingExtFOp out:type in_ scale fastmath:fastmath?
scaling_truncf ScalingTruncFOp out:type in_ scale roundingmode:rounding? fastmath:fastmath?
""",
    attributes={
        **FASTMATH,
        "overflow": enumeration(IntegerOverflowFlags, "arith.overflow"),
        "rounding": enumeration(RoundingMode, types.I32),
        "integer_predicate": enumeration(CmpIPredicate, types.I64),
        "float_predicate": enumeration(CmpFPredicate, types.I64),
    },
    rules={"of_value": lambda op: [op.attributes["value"].type]},
    names=(CmpIPredicate, CmpFPredicate, RoundingMode, AtomicRMWKind, IntegerOverflowFlags, FastMathFlags),
)
MATH = Dialect("math", attributes=FASTMATH)


def _typed_value(result: Any, value: Any) -> Number | DenseElements:
    if value is None and isinstance(result, attributes.Attribute):
        value = result
    if isinstance(value, attributes.IntegerAttr | attributes.FloatAttr):
        return value.number
    if isinstance(value, attributes.DenseElementsAttr):
        return value.ir
    if value is None or isinstance(value, attributes.Attribute):
        raise wrong("the value of arith.constant", "a number, or a typed attribute", value)
    type = as_type(result, "the type of arith.constant")
    if not isinstance(type, types.VectorType | types.TensorType):
        return Number(attributes.as_number(type, value), type)
    if hasattr(value, "__len__"):
        return attributes.DenseElementsAttr.get(value, type=result).ir
    return DenseElements(type, (attributes.as_number(type.element, value),))


@DIALECT.add
class ConstantOp(OpView):
    def __init__(self, result: Any, value: Any = None) -> None:
        super().__init__(attributes.wrap_attribute(_typed_value(result, value)))

    @classmethod
    @builder
    def create_index(cls, value: int) -> ConstantOp:
        return cls(IndexType.get(), value)

    type = property(lambda self: self.result.type)

    @property
    def literal_value(self) -> int | float:
        if not isinstance(self.op.attributes["value"], Number):
            raise misuse(f"a constant of type {self.type} has no single literal value")
        return self.op.attr("value")


@DIALECT.add
@builder
def constant(result: Any, value: Any = None) -> Any:
    return ConstantOp(result, value).result
