"""The memref dialect, and the checks on shapes that tensors share with it."""

import math
from collections.abc import Sequence
from typing import Any

from herdsim.compiler.ir.attributes import DenseElements, Unit
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.rules.base import (
    YIELD,
    Malformed,
    Rule,
    all_alike,
    compatible,
    each,
    holds_element,
    indexed,
    permutation,
    require,
    same_elements,
    same_shape,
    sized,
    static_list,
)
from herdsim.compiler.ir.rules.control import gives_results
from herdsim.compiler.ir.types import DYNAMIC, I8, MemRefType, ShapedType


def access(op: Op) -> None:
    """A load or a store of one element."""
    moved, array, *indices = op.results + op.operands
    indexed(array, len(indices))
    holds_element(array, moved)


def _ends(op: Op) -> tuple[Any, Any]:
    """The type of an op's first operand, and of its result or else its second operand."""
    return op.operands[0].type, (op.results or op.operands[1:])[0].type


def _ranked(*types: Any) -> bool:
    return all(isinstance(type, ShapedType) for type in types)


def same_contents(op: Op) -> None:
    source, target = _ends(op)
    if _ranked(source, target):
        same_elements(source, target)
        same_shape(source, target)


def _same_space(op: Op) -> None:
    source, result = _ends(op)
    if _ranked(source, result) and source.space != result.space:
        hint = "a view stays in its buffer's memory space; move data with a DMA"
        raise Malformed(f"cannot change the memory space, as it would from {source} to {result}", hint)


def _keeps_elements(op: Op) -> None:
    if _ranked(*_ends(op)):
        same_elements(*_ends(op))


def _pattern(op: Op, rank: int) -> tuple[int, ...]:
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


def _shape_text(sizes: Sequence[int]) -> str:
    return f"[{', '.join('?' if size == DYNAMIC else str(size) for size in sizes)}]"


def slice_of(op: Op, whole: Value, part: Value) -> None:
    same_elements(whole.type, part.type)
    sizes = _pattern(op, whole.type.rank)
    # Builders that fold constant sizes into the type leave the sizes themselves dynamic.
    if not (_drops_ones(sizes, part.type.shape) or compatible(sizes, part.type.shape)):
        raise Malformed(f"has the sizes {_shape_text(sizes)}, which are not the shape of {part.type}")


def takes_slice(op: Op) -> None:
    slice_of(op, op.operands[0], op.result)


def _reinterpret(op: Op) -> None:
    sizes = _pattern(op, op.result.type.rank)
    if not compatible(sizes, op.result.type.shape):
        raise Malformed(f"has the sizes {_shape_text(sizes)}, which are not the shape of {op.result.type}")


def regroups(op: Op) -> None:
    """`collapse_shape` and `expand_shape`."""
    source, result = _ends(op)
    same_elements(source, result)
    expands = op.name.endswith("expand_shape")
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
            raise Malformed(f"cannot regroup {_shape_text(sizes)} of {fine} as {size} of {coarse}")
    if expands:
        shape = static_list(op, "output_shape", len(op.operands) - 1)
        require(compatible(shape, fine.shape), f"has the output_shape {_shape_text(shape)}, but gives {fine}")


def reshapes(op: Op) -> None:
    _keeps_elements(op)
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


def _resized(op: Op) -> None:
    require(all(type.rank == 1 for type in _ends(op)), "takes and gives buffers of one dimension")
    sized(op.result, len(op.operands) - 1)


def _view(op: Op) -> None:
    source = op.operands[0].type
    require(source.rank == 1 and source.element == I8, f"needs a flat buffer of i8, but has {source}")
    sized(op.result, len(op.operands) - 2)


def _transpose(op: Op) -> None:
    source, result = _ends(op)
    map = op.attributes["permutation"]
    order = [int(dim[1:]) if isinstance(dim, str) and dim[0] == "d" else -1 for dim in map.results]
    permutation(order, source.rank)
    shape = tuple(source.shape[dim] for dim in order)
    require(shape == result.shape, f"gives the shape {_shape_text(shape)}, not that of {result}")


def _metadata(op: Op) -> None:
    wanted = 2 + 2 * op.operands[0].type.rank
    require(len(op.results) == wanted, f"needs {wanted} results for {op.operands[0].type}")


def _global(op: Op) -> None:
    type, value = op.attributes["type"], op.attributes.get("initial_value")
    require(
        isinstance(type, MemRefType) and type.is_static, f"needs a memref of static shape, but has {type}"
    )
    if value is not None and not isinstance(value, Unit):
        fits = isinstance(value, DenseElements) and (value.type.shape, value.type.element) == (
            type.shape,
            type.element,
        )
        require(fits, f"needs dense elements with the shape and element type of {type} as its value")


def _ml_global(op: Op) -> None:
    require(op.attr("sym_visibility") in (None, "public", "private", "nested"), "has an unknown visibility")


REGROUPING = "reassociation:groups"
_SLICE = "index* index* index* -> memref"

RULES = {
    **each(
        "memref", "alloc alloca", Rule("index* index* -> memref", lambda op: sized(op.result, op.segments[0]))
    ),
    "memref.alloca_scope": Rule("-> any*", gives_results, blocks=1),
    "memref.alloca_scope.return": YIELD,
    "memref.dealloc": Rule("anymemref"),
    "memref.load": Rule("memref index* -> any", access),
    "memref.store": Rule("any memref index*", access),
    "memref.realloc": Rule("memref index? -> memref", _keeps_elements, _same_space, _resized),
    "memref.prefetch": Rule(
        "memref index*",
        lambda op: indexed(op.operands[0], len(op.operands) - 1),
        attributes="isWrite:flag localityHint:integer isDataCache:flag",
    ),
    "memref.copy": Rule("anymemref anymemref", same_contents),
    "memref.cast": Rule("anymemref -> anymemref", same_contents, _same_space),
    "memref.memory_space_cast": Rule("anymemref -> anymemref", same_contents),
    "memref.subview": Rule(f"memref {_SLICE}", takes_slice, _same_space),
    "memref.view": Rule("memref index index* -> memref", _view, _same_space),
    "memref.reinterpret_cast": Rule(f"anymemref {_SLICE}", _keeps_elements, _same_space, _reinterpret),
    "memref.transpose": Rule("memref -> memref", _keeps_elements, _transpose, attributes="permutation:map"),
    "memref.collapse_shape": Rule("memref -> memref", regroups, _same_space, attributes=REGROUPING),
    "memref.expand_shape": Rule("memref index* -> memref", regroups, _same_space, attributes=REGROUPING),
    "memref.reshape": Rule("anymemref memref -> anymemref", reshapes),
    "memref.dim": Rule("anymemref index -> index"),
    **each("memref", "rank extract_aligned_pointer_as_index", Rule("anymemref -> index")),
    "memref.extract_strided_metadata": Rule("memref -> memref index index*", _metadata),
    "memref.assume_alignment": Rule("memref -> memref?", all_alike, attributes="alignment:integer"),
    "memref.global": Rule("", _global, attributes="sym_name:string type:type sym_visibility?:string"),
    "memref.get_global": Rule("-> memref", attributes="name:symbol"),
    "ml_program.global": Rule("", _ml_global, attributes="sym_name:string type:type"),
}
