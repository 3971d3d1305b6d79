"""The vector dialect."""

from typing import Any

from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.rules.arith import width
from herdsim.compiler.ir.rules.base import (
    Malformed,
    Rule,
    alike,
    all_alike,
    dimensions,
    each,
    holds_element,
    indexed,
    is_integer,
    permutation,
    require,
    same_elements,
    same_shape,
    same_types,
    scalar_of,
    static_list,
    types_of,
)
from herdsim.compiler.ir.rules.linalg import mapped
from herdsim.compiler.ir.rules.tensor import from_elements
from herdsim.compiler.ir.types import DYNAMIC, I1, ScalarType, TensorType, Type, VectorType

_INTEGER_KINDS = ("add", "mul", "minui", "minsi", "maxui", "maxsi", "and", "or", "xor")
# `minf` and `maxf` are older names.
_FLOAT_KINDS = ("add", "mul", "minnumf", "maxnumf", "minimumf", "maximumf", "minf", "maxf")


def _shape(type: Type) -> tuple[int, ...]:
    return type.shape if isinstance(type, VectorType) else ()


def _has(value: Value, shape: Any, element: Type) -> None:
    """A value has this shape and element type. With no dimensions it may be a scalar."""
    if (_shape(value.type), scalar_of(value.type)) != (tuple(shape), element):
        wanted = VectorType(tuple(shape), element) if shape else element
        raise Malformed(f"has {value.type} where its other operands call for {wanted}")


def _combines(op: Op) -> None:
    element, kind = scalar_of(op.result.type), op.attr("kind", "add")
    kinds = _FLOAT_KINDS if getattr(element, "is_float", False) else _INTEGER_KINDS
    require(kind in kinds, f"cannot combine {element} by <{kind}>", f"use one of {', '.join(kinds[:9])}")


def _transfer(op: Op) -> None:
    (base,), map = op.group("base"), op.attributes["permutation_map"]
    reads = op.name == "vector.transfer_read"
    vector = (op.result if reads else op.operands[0]).type
    indexed(base, len(op.group("indices")))
    rank = vector.rank - len(_shape(base.type.element))
    if (map.dims, map.symbols, len(map.results)) != (base.type.rank, 0, rank):
        raise Malformed(
            f"cannot move {vector} with {base.type} by {map}", "give a result for each vector dimension"
        )
    dims = [result for result in map.results if result != 0 or not reads]
    projects = len(set(dims)) == len(dims) and all(isinstance(dim, str) for dim in dims)
    require(projects, f"needs different dimensions as the results of its permutation_map, but has {map}")
    require(len(op.attr("in_bounds")) == rank, f"needs {rank} entries in in_bounds")
    for mask in op.group("mask"):  # A mask has the dimensions that are moved, in the order of memory.
        moved = sorted(
            (int(dim[1:]), size) for dim, size in zip(map.results, vector.shape, strict=False) if dim
        )
        _has(mask, [size for _, size in moved] or [1], I1)
    if reads:
        holds_element(base, op.group("padding")[0])
    else:
        wanted = [base.type] if isinstance(base.type, TensorType) else []
        same_types("gives", op.results, "its destination calls for", wanted)


def _contiguous(op: Op) -> None:
    moved, base, *indices = op.results + op.operands
    indexed(base, len(indices))
    if base.type.element != moved.type:
        same_elements(base.type, moved.type)


def _masked(op: Op) -> None:
    base, *_, mask, values = op.operands
    lanes = op.name in ("vector.gather", "vector.scatter")
    indexed(base, len(op.operands) - 3 - lanes)
    same_elements(base.type, values.type)
    _has(mask, values.type.shape, I1)
    alike(values, *op.results)
    if lanes:
        same_shape(op.operands[-3].type, values.type)
        require(is_integer(op.operands[-3].type.element), "needs integers as the offsets of its lanes")


def _broadcast(op: Op) -> None:
    source, result = op.operands[0].type, op.result.type
    pairs = zip(reversed(_shape(source)), reversed(result.shape), strict=False)
    fits = len(_shape(source)) <= result.rank and all(a in (1, b) for a, b in pairs)
    element = source.element if isinstance(source, VectorType) else source
    require(fits and element == result.element, f"cannot broadcast {source} to {result}")


def _shape_cast(op: Op) -> None:
    source, result = op.operands[0].type, op.result.type
    same_elements(source, result)
    require(
        source.size == result.size, f"has {source.size} elements in {source}, but {result.size} in {result}"
    )


def _bitcast(op: Op) -> None:
    types = source, result = op.operands[0].type, op.result.type
    require(all(isinstance(type.element, ScalarType) for type in types), "converts only numbers")
    same_bits = source.size * width(source.element) == result.size * width(result.element)
    fits = same_bits and source.rank == result.rank and source.shape[:-1] == result.shape[:-1]
    require(fits, f"needs the same bits in each row of {source} and {result}")


def _reduction(op: Op) -> None:
    require(op.operands[0].type.rank <= 1, f"reduces one dimension, but has {op.operands[0].type}")
    holds_element(op.operands[0], op.result)
    alike(op.result, *op.operands[1:])


def _multi_reduction(op: Op) -> None:
    source, dims = op.operands[0].type, op.attr("reduction_dims")
    dimensions(dims, source.rank, "reduction dimensions")
    _has(op.result, [size for i, size in enumerate(source.shape) if i not in dims], source.element)
    alike(op.operands[1], op.result)


def _contract(op: Op) -> None:
    mapped(op, op.operands)
    alike(op.operands[2], op.result)
    plain = all(isinstance(dim, str) for map in op.attributes["indexing_maps"] for dim in map.results)
    require(plain, "needs plain dimensions as the results of its indexing maps")


def _outer_product(op: Op) -> None:
    lhs, rhs = types_of(op.operands[:2])
    require(lhs.rank == 1 and len(_shape(rhs)) <= 1, "needs operands of one dimension")
    _has(op.result, lhs.shape + _shape(rhs), lhs.element)
    alike(op.result, *op.operands[2:])


def _at_position(op: Op) -> None:
    part, whole, *dynamic = op.operands if op.name == "vector.insert" else op.results + op.operands
    position = static_list(op, "position", len(dynamic))
    require(len(position) <= whole.type.rank, f"has {len(position)} indices for {whole.type}")
    inside = all(
        at in (DYNAMIC, -1) or 0 <= at < size for at, size in zip(position, whole.type.shape, strict=False)
    )
    require(inside, f"has a position outside {whole.type}")
    _has(part, whole.type.shape[len(position) :], whole.type.element)
    if op.name == "vector.insert":
        alike(whole, op.result)


def _at_element(op: Op) -> None:
    part, whole, *position = op.operands if op.name == "vector.insertelement" else op.results + op.operands
    indexed(whole, len(position))
    holds_element(whole, part)


def _strided(op: Op) -> None:
    offsets = op.attr("offsets")
    require(set(op.attr("strides")) <= {1}, "needs strides of 1")
    if op.name == "vector.extract_strided_slice":
        whole, sizes = op.operands[0].type, op.attr("sizes")
        require(len(offsets) == len(sizes) <= whole.rank, "needs an offset for each size")
        _has(op.result, sizes + whole.shape[len(sizes) :], whole.element)
    else:
        part, whole = types_of(op.operands)
        require(part.rank <= len(offsets) == whole.rank, f"needs {whole.rank} offset(s) for {whole}")
        same_elements(part, whole)
        alike(op.operands[1], op.result)
        sizes = (1,) * (whole.rank - part.rank) + part.shape
    inside = all(
        0 <= at <= limit - size for at, size, limit in zip(offsets, sizes, whole.shape, strict=False)
    )
    require(inside, f"has a slice of {list(sizes)} at {list(offsets)}, which leaves {whole}")


def _transpose(op: Op) -> None:
    source, order = op.operands[0].type, op.attr("permutation")
    permutation(order, source.rank)
    _has(op.result, [source.shape[dim] for dim in order], source.element)


def _shuffle(op: Op) -> None:
    (first, second), mask = types_of(op.operands), op.attr("mask")
    same_elements(first, second)
    require(
        first.shape[1:] == second.shape[1:] and first.rank == second.rank, f"cannot join {first} and {second}"
    )
    rows = sum(type.shape[0] if type.shape else 1 for type in (first, second))
    require(mask and all(-1 <= row < rows for row in mask), f"needs a mask of entries below {rows}")
    _has(op.result, (len(mask), *first.shape[1:]), first.element)


def _interleaves(op: Op) -> None:
    halves, (whole,) = (op.operands, op.results) if len(op.operands) == 2 else (op.results, op.operands)
    alike(*halves)
    *outer, last = halves[0].type.shape or (1,)
    _has(whole, (*outer, 2 * last), halves[0].type.element)


def _to_elements(op: Op) -> None:
    (source,) = op.operands
    require(len(op.results) == source.type.size, f"needs {source.type.size} results for {source.type}")
    for value in op.results:
        holds_element(source, value)


def _mask(op: Op) -> None:
    type, count = op.result.type, len(op.operands or op.attr("mask_dim_sizes", ()))
    require(type.element == I1 and count == max(type.rank, 1), f"cannot make {type} from {count} size(s)")
    sizes = zip(op.attr("mask_dim_sizes", ()), type.shape, strict=False)
    require(all(0 <= size <= limit for size, limit in sizes), f"has sizes outside {type}")


_TRANSFER = "permutation_map:map in_bounds:truths"
_STRIDED = "offsets:integers strides:integers"

RULES = {
    "vector.transfer_read": Rule("array index* any vector? -> vector", _transfer, attributes=_TRANSFER),
    "vector.transfer_write": Rule("vector array index* vector? -> tensor?", _transfer, attributes=_TRANSFER),
    "vector.load": Rule("memref index* -> vector", _contiguous),
    "vector.store": Rule("vector memref index*", _contiguous),
    **each("vector", "maskedload expandload", Rule("memref index* vector vector -> vector", _masked)),
    **each("vector", "maskedstore compressstore", Rule("memref index* vector vector", _masked)),
    "vector.gather": Rule("array index* vector vector vector -> vector", _masked),
    "vector.scatter": Rule("memref index* vector vector vector", _masked),
    **each("vector", "broadcast splat", Rule("any -> vector", _broadcast)),
    "vector.shape_cast": Rule("vector -> vector", _shape_cast),
    "vector.bitcast": Rule("vector -> vector", _bitcast),
    "vector.type_cast": Rule("memref -> memref"),
    "vector.fma": Rule("floats floats floats -> vector", all_alike),
    "vector.reduction": Rule(
        "vector any? -> any", _reduction, _combines, attributes="kind:enum fastmath?:enum"
    ),
    "vector.multi_reduction": Rule(
        "vector any -> any", _multi_reduction, _combines, attributes="kind:enum reduction_dims:integers"
    ),
    "vector.contract": Rule(
        "vector vector any -> any",
        _contract,
        _combines,
        attributes="indexing_maps:maps iterator_types:enums kind?:enum",
    ),
    "vector.outerproduct": Rule(
        "vector any vector? -> vector", _outer_product, _combines, attributes="kind?:enum"
    ),
    "vector.extract": Rule("vector index* -> any", _at_position),
    "vector.insert": Rule("any vector index* -> vector", _at_position),
    "vector.extractelement": Rule("vector integer? -> any", _at_element),
    "vector.insertelement": Rule(
        "any vector integer? -> vector", _at_element, lambda op: alike(op.operands[1], op.result)
    ),
    "vector.extract_strided_slice": Rule(
        "vector -> vector", _strided, attributes=f"{_STRIDED} sizes:integers"
    ),
    "vector.insert_strided_slice": Rule("vector vector -> vector", _strided, attributes=_STRIDED),
    "vector.transpose": Rule("vector -> vector", _transpose, attributes="permutation:integers"),
    "vector.shuffle": Rule("vector vector -> vector", _shuffle, attributes="mask:integers"),
    "vector.interleave": Rule("vector vector -> vector", _interleaves),
    "vector.deinterleave": Rule("vector -> vector vector", _interleaves),
    "vector.from_elements": Rule("any* -> vector", from_elements),
    "vector.to_elements": Rule("vector -> any*", _to_elements),
    "vector.create_mask": Rule("index index* -> vector", _mask, attributes="mask_dim_sizes?:integers"),
    "vector.constant_mask": Rule("-> vector", _mask, attributes="mask_dim_sizes:integers"),
    "vector.step": Rule("-> vector"),
}
