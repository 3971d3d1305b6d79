"""Turns each op that makes a view into one of the five view instructions, whose operands are expressions.

Core code emits the instruction. Outside core code, `symbols.py` works out its result at once.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.types import DYNAMIC, MemRefType, row_major_strides
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.expr import Expr


class Source(NamedTuple):
    """How to ask for what an op's text leaves open."""

    integer: Callable[[Value | int], Expr]
    size: Callable[[int], Expr]
    """The size of a dimension of the op's first operand."""
    offset: Callable[[], Expr]
    """The offset of the op's first operand, as MLIR counts it."""
    element: Callable[[Value, int], Expr]
    """An element of a memref of one dimension."""


class ViewStep(NamedTuple):
    opcode: str
    numbers: Sequence[Expr] = ()
    attributes: Sequence[Any] = ()


def static_offset(memref: Value) -> int | None:
    """The offset that a memref's type states."""
    layout = memref.type.layout if isinstance(memref.type, MemRefType) else DYNAMIC
    offset = 0 if layout is None else getattr(layout, "offset", DYNAMIC)
    return None if offset == DYNAMIC else offset


def static_strides(memref: Value) -> list[int | None]:
    """The strides that a memref's type states. That of a dimension of size 1 follows from nothing else."""
    strides = getattr(memref.type.layout, "strides", (DYNAMIC,) * memref.type.rank)
    stated = row_major_strides(memref.type.shape) if memref.type.layout is None else strides
    return [None if stride == DYNAMIC else stride for stride in stated]


def sizes_of(op: Op, dynamic: Sequence[Value], integer: Callable[[Value | int], Any]) -> list[Any]:
    """The sizes of an op's result, of which the `dynamic` ones are operands."""
    given = list(dynamic)
    return [integer(given.pop(0) if size == DYNAMIC else size) for size in op.result.type.shape]


def _slice(op: Op, source: Source) -> list[Expr]:
    return [source.integer(entry) for name in ("offsets", "sizes", "strides") for entry in op.mixed(name)]


def _subview(op: Op, source: Source) -> ViewStep:
    """A result of lower rank has dropped dimensions of size 1. Which ones makes no odds to any element."""
    sizes, kept = op.mixed("sizes"), list[int]()
    for dim, size in enumerate(sizes):
        wanted = op.result.type.shape[len(kept) :]
        if wanted and (size != 1 or wanted[0] == 1 or len(wanted) == len(sizes) - dim):
            kept.append(dim)
    return ViewStep("subview", _slice(op, source), kept)


def _reinterpret(op: Op, source: Source) -> ViewStep:
    """The op's offset takes the place of the source's, and the instruction's is added to it."""
    offset, *rest = _slice(op, source)
    return ViewStep("reinterpret", [ex.sub(offset, source.offset()), *rest])


def _groups(op: Op, rank: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The group of each dimension: on the side that has one for each group, and on the other, of this rank."""
    groups = op.attr("reassociation")
    return tuple(range(len(groups))), tuple(n for n, group in enumerate(groups) for _ in group) or (0,) * rank


def _collapse(op: Op, source: Source) -> ViewStep:
    sizes = [
        reduce(ex.mul, map(source.size, group)) if size == DYNAMIC else size
        for size, group in zip(op.result.type.shape, op.attr("reassociation"), strict=True)
    ]
    return ViewStep("regroup", sizes, _groups(op, op.operands[0].type.rank)[::-1])


def _expand(op: Op, source: Source) -> ViewStep:
    stated, shape = list(map(source.integer, op.operands[1:])), op.result.type.shape
    stated = [stated.pop(0) if size == DYNAMIC else size for size in op.attr("static_output_shape")]
    sizes = [given if size == DYNAMIC else size for size, given in zip(shape, stated, strict=True)]
    return ViewStep("regroup", sizes, _groups(op, len(shape)))


def _reshape(op: Op, source: Source) -> ViewStep:
    shape = op.result.type.shape
    sizes = [
        source.element(op.operands[1], dim) if size == DYNAMIC else size for dim, size in enumerate(shape)
    ]
    return ViewStep("regroup", sizes, ((0,) * op.operands[0].type.rank, (0,) * len(shape)))


def _view(op: Op, source: Source) -> ViewStep:
    return ViewStep("view", [source.integer(op.operands[1]), *sizes_of(op, op.operands[2:], source.integer)])


def _transpose(op: Op, _: Source) -> ViewStep:
    return ViewStep("permute", (), [int(dim[1:]) for dim in op.attributes["permutation"].results])


VIEW_STEPS: dict[str, Callable[[Op, Source], ViewStep]] = {
    "memref.subview": _subview,
    "memref.reinterpret_cast": _reinterpret,
    "memref.collapse_shape": _collapse,
    "memref.expand_shape": _expand,
    "memref.reshape": _reshape,
    "memref.view": _view,
    "memref.transpose": _transpose,
}
CASTS = ("memref.cast", "memref.memory_space_cast", "memref.assume_alignment")
"""These change only what the type says."""
