"""The ops that memrefs and tensors both have, and the checks on shapes that they share."""

import math
from collections.abc import Sequence
from typing import Any

from herdsim.compiler.ir import rules
from herdsim.compiler.ir.attributes import DenseArray
from herdsim.compiler.ir.effects import PURE, VIEW, Effects
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.records import define
from herdsim.compiler.ir.rules import Malformed, require
from herdsim.compiler.ir.types import DYNAMIC, I64, INDEX, MemRefType, ShapedType


def access(op: Op) -> None:
    """A load or a store of one element."""
    moved, array, *indices = op.results + op.operands
    rules.indexed(array, len(indices))
    rules.holds_element(array, moved)


def ends(op: Op) -> tuple[Any, Any]:
    """The type of an op's first operand, and of its result or else its second operand."""
    return op.operands[0].type, (op.results or op.operands[1:])[0].type


def _ranked(*types: Any) -> bool:
    return all(isinstance(type, ShapedType) for type in types)


def same_contents(op: Op) -> None:
    source, target = ends(op)
    if _ranked(source, target):
        rules.same_elements(source, target)
        rules.same_shape(source, target)


def same_space(op: Op) -> None:
    source, result = ends(op)
    if isinstance(source, MemRefType) and _ranked(result) and source.space != result.space:
        hint = "a view stays in its buffer's memory space; move data with a DMA"
        raise Malformed(f"cannot change the memory space, as it would from {source} to {result}", hint)


def keeps_elements(op: Op) -> None:
    if _ranked(*ends(op)):
        rules.same_elements(*ends(op))


def slice_sizes(op: Op, rank: int) -> tuple[int, ...]:
    """The sizes of a slice."""
    lists = [op.attr(f"static_{name}", ()) for name in ("offsets", "sizes", "strides")]
    wanted = [1 if op.name == "memref.reinterpret_cast" else rank, rank, rank]
    if list(map(len, lists)) != wanted:
        raise Malformed(
            f"needs {wanted[0]} offset(s), {rank} size(s) and {rank} stride(s), "
            f"but has {len(lists[0])}, {len(lists[1])} and {len(lists[2])}"
        )
    require(all(size >= 0 or size == DYNAMIC for size in lists[1]), "cannot have a negative size")
    return lists[1]


def _drops_ones(sizes: Sequence[int], shape: Sequence[int]) -> bool:
    kept = 0
    for size in sizes:
        if kept < len(shape) and size == shape[kept]:
            kept += 1
        elif size != 1:
            return False
    return kept == len(shape)


def shape_text(sizes: Sequence[int]) -> str:
    return f"[{', '.join('?' if size == DYNAMIC else str(size) for size in sizes)}]"


def slice_of(op: Op, whole: Value, part: Value) -> None:
    rules.same_elements(whole.type, part.type)
    sizes = slice_sizes(op, whole.type.rank)
    # Builders that fold constant sizes into the type leave the sizes themselves dynamic.
    if not (_drops_ones(sizes, part.type.shape) or rules.compatible(sizes, part.type.shape)):
        raise Malformed(f"has the sizes {shape_text(sizes)}, which are not the shape of {part.type}")


def takes_slice(op: Op) -> None:
    slice_of(op, op.operands[0], op.result)


def _regroups(op: Op) -> None:
    """`collapse_shape` and `expand_shape`."""
    source, result = ends(op)
    rules.same_elements(source, result)
    expands = op.name in ("memref.expand_shape", "tensor.expand_shape")
    fine, coarse = (result, source) if expands else (source, result)
    groups = op.attr("reassociation")
    flat = [dim for group in groups for dim in group]
    if len(groups) != coarse.rank or not all(groups) or (groups and flat != list(range(fine.rank))):
        raise Malformed(
            f"needs {coarse.rank} group(s) that list the {fine.rank} dimension(s) of {fine} in order"
        )
    for group, size in zip(groups or [range(fine.rank)], coarse.shape or [1], strict=True):
        sizes = [fine.shape[dim] for dim in group]
        if DYNAMIC not in (size, *sizes) and math.prod(sizes) != size:
            raise Malformed(f"cannot regroup {shape_text(sizes)} of {fine} as {size} of {coarse}")
    if expands:
        shape = rules.static_list(op, "output_shape", len(op.operands) - 1)
        require(
            rules.compatible(shape, fine.shape), f"has the output_shape {shape_text(shape)}, but gives {fine}"
        )


def _finish_expand(op: Op) -> None:
    """Older files leave `output_shape` to the result's type."""
    if op.results and isinstance(type := op.results[0].type, ShapedType):
        op.attributes.setdefault("static_output_shape", DenseArray(I64, type.shape))


def _reshapes(op: Op) -> None:
    keeps_elements(op)
    shape, result = op.operands[1].type, op.result.type
    require(shape.rank == 1, f"needs its shape in one dimension, but has {shape}")
    if _ranked(result):
        require(shape.shape[0] == result.rank, f"needs {result.rank} sizes for {result}, but has {shape}")
    source = op.operands[0].type
    if _ranked(source, result) and source.is_static and result.is_static:
        require(
            source.size == result.size,
            f"has {source.size} elements in {source}, but {result.size} in {result}",
        )


SLICE = "offsets:mixed sizes:mixed strides:mixed"
SLICE_TEXT = "<mixed offsets> <mixed sizes> <mixed strides>"
SLICE_ARGUMENTS = """offsets:indices sizes:indices strides:indices
    static_offsets:dense static_sizes:dense static_strides:dense"""
_INTO = "{} : <type source> into <type result>"


# fmt: off
def define_reshapes(kind: str, result: str, source: str) -> None:
    """`kind` is memref or tensor. `result` and `source` are the kinds of the builders' arguments."""
    regrouping = f"result:{result} src:{kind} reassociation:int_lists"
    define(f"{kind}.collapse_shape", f"{kind} -> {kind}", _regroups, same_space, effects=VIEW,
        attributes="reassociation:groups", syntax=f"$source <attribute reassociation> {_INTO}",
        builder=regrouping)
    define(f"{kind}.expand_shape", f"{kind} index* -> {kind}", _regroups, same_space, effects=VIEW,
        attributes="reassociation:groups static_output_shape?:any", finish=_finish_expand,
        syntax=f"$source <attribute reassociation> <?output_shape <mixed output_shape>?> {_INTO}",
        builder=f"{regrouping} output_shape:indices static_output_shape:dense")
    define(f"{kind}.reshape", f"any{kind} {kind} -> any{kind}", _reshapes,
        effects=Effects(reads=(1,), view=True) if kind == "memref" else None,
        syntax="$source($shape) {} : <signature>", builder=f"result:type source:{source} shape:{kind}")
    define(f"{kind}.dim", f"any{kind} index -> index", effects=PURE,
        syntax="{} $source, $index : <type source>", result=lambda op: INDEX,
        builder=f"source:{source} index:index -> index")
