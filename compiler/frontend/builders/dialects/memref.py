"""The `memref` dialect."""

from __future__ import annotations

from typing import Any

from herdsim.compiler.frontend.builders.arguments import as_memref, enumeration, split_mixed
from herdsim.compiler.frontend.builders.context import builder
from herdsim.compiler.frontend.builders.dialects.arith import AtomicRMWKind
from herdsim.compiler.frontend.builders.errors import as_list, misuse
from herdsim.compiler.frontend.builders.opview import Dialect
from herdsim.compiler.frontend.builders.structure import OperationBase, Value, as_value
from herdsim.compiler.frontend.builders.types import wrap_type
from herdsim.compiler.ir.ops import Op, constant_of
from herdsim.compiler.ir.types import DYNAMIC, I64, INDEX, MemRefType, StridedLayout, Type, row_major_strides


def _metadata(op: Op) -> list[Type]:
    source = op.operands[0].type
    base = MemRefType((), source.element, None, source.space, source.space_type)
    return [base, *[INDEX] * (1 + 2 * source.rank)]


DIALECT = Dialect(
    "memref",
    """
atomic_RMW kind:atomic value memref:memref indices:indices -> first
atomic_yield result
distinct_objects operands_:values -> each
dma_start operands_:values
dma_wait tagMemRef:memref tagIndices:indices numElements:index
generic_atomic_RMW result:type memref:memref indices:indices atomic_body:region
""",
    attributes={"atomic": enumeration(AtomicRMWKind, I64)},
    rules={"metadata": _metadata},
)


def _folded(given: Any, what: str) -> list[Any]:
    """A list with numbers in the places of constants."""
    entries = as_list(() if given is None else given, what)
    numbers = [
        constant_of(as_value(e, what)) if isinstance(e, Value | OperationBase) else None for e in entries
    ]
    return [
        number if isinstance(number, int) else entry for entry, number in zip(entries, numbers, strict=True)
    ]


def _subview_type(source: MemRefType, offsets: list[int], sizes: list[int], steps: list[int]) -> MemRefType:
    def product(a: int, b: int) -> int:
        return DYNAMIC if DYNAMIC in (a, b) else a * b

    outer, start = wrap_type(source).get_strides_and_offset()
    terms = [start, *map(product, offsets, outer)]
    layout = StridedLayout(tuple(map(product, steps, outer)), DYNAMIC if DYNAMIC in terms else sum(terms))
    is_plain = layout == StridedLayout(row_major_strides(tuple(sizes))) and DYNAMIC not in layout.strides
    return MemRefType(
        tuple(sizes), source.element, None if is_plain else layout, source.space, source.space_type
    )


@DIALECT.add
@builder
def subview(source: Any, offsets: Any, sizes: Any, strides: Any, *, result_type: Any = None) -> Any:
    """A view of part of a buffer. The lists mix integers and values, and give the view its type."""
    whole = as_memref(source, "`source` of memref.subview").type
    values, numbers = [], []
    for name, given in (("offsets", offsets), ("sizes", sizes), ("strides", strides)):
        what = f"`{name}` of memref.subview"
        dynamic, static = split_mixed(_folded(given, what) if result_type is None else given, what)
        if len(static) != whole.rank:
            raise misuse(f"{what} has {len(static)} entries, but {whole} has rank {whole.rank}")
        values.append(dynamic)
        numbers.append(static)
    if result_type is None:
        result_type = wrap_type(_subview_type(whole, *numbers))
    return DIALECT.build("SubViewOp", result_type, source, *values, *numbers).result
