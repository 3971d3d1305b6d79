"""The `vector` dialect."""

from __future__ import annotations

from herdsim.compiler.frontend.builders.arguments import enumeration, enumerations, keywords
from herdsim.compiler.frontend.builders.dialects.arith import FASTMATH
from herdsim.compiler.frontend.builders.errors import misuse
from herdsim.compiler.frontend.builders.opview import Dialect
from herdsim.compiler.ir.attributes import Enum
from herdsim.compiler.ir.ops import Op
from herdsim.compiler.ir.types import Type, VectorType

CombiningKind = keywords(
    "CombiningKind", "ADD MUL MINUI MINSI MINNUMF MAXUI MAXSI MAXNUMF AND OR XOR MINIMUMF MAXIMUMF"
)
IteratorType = keywords("IteratorType", "parallel reduction")
PrintPunctuation = keywords("PrintPunctuation", "NoPunctuation NewLine Comma Open Close")


def _extracted(op: Op) -> list[Type]:
    source, depth = op.operands[0].type, len(op.attr("static_position"))
    if depth > source.rank:
        raise misuse(f"vector.extract has {depth} positions, but {source} has rank {source.rank}")
    return [VectorType(source.shape[depth:], source.element) if depth < source.rank else source.element]


def _with_last(vector: VectorType, numerator: int, denominator: int = 1) -> Type:
    *outer, last = vector.shape or (1,)
    return VectorType((*outer, last * numerator // denominator), vector.element)


def _shuffled(op: Op) -> list[Type]:
    source = op.operands[0].type
    return [VectorType((len(op.attr("mask")), *source.shape[1:]), source.element)]


DIALECT = Dialect(
    "vector",
    """
scan kind:kind source:vector initial_value reduction_dim:int inclusive:bool -> each
""",
    attributes={
        **FASTMATH,
        "kind": enumeration(CombiningKind, "vector.kind"),
        "iterators": enumerations(IteratorType, "vector.iterator_type"),
        "punctuation": enumeration(PrintPunctuation, "vector.punctuation"),
    },
    defaults={"kind": Enum("vector.kind", "add")},
    rules={
        "extracted": _extracted,
        "halves": lambda op: [_with_last(op.operands[0].type, 1, 2)] * 2,
        "doubled": lambda op: [_with_last(op.operands[0].type, 2)],
        "shuffled": _shuffled,
        "elements": lambda op: [op.operands[0].type.element] * op.operands[0].type.size,
    },
    names=(CombiningKind, IteratorType, PrintPunctuation),
)
