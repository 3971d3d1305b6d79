"""The linalg dialect."""

from collections.abc import Sequence

from herdsim.compiler.ir import families
from herdsim.compiler.ir.affine import AffineMap
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.rules.base import (
    YIELD,
    Check,
    Malformed,
    Rule,
    body,
    compatible,
    describe,
    dimensions,
    permutation,
    require,
    same_types,
    types_of,
)
from herdsim.compiler.ir.types import DYNAMIC, MemRefType, ShapedType, TensorType, Type
from herdsim.simulator.program.expr import Expr


def _shape(value: Value) -> tuple[int, ...]:
    return value.type.shape if isinstance(value.type, ShapedType) else ()


def _elements(values: Sequence[Value]) -> list[Type]:
    return [type.element if isinstance(type, MemRefType | TensorType) else type for type in types_of(values)]


def agree(values: Sequence[Value], subscripts: Sequence[Sequence[Expr]]) -> None:
    """Each operand has a subscript for each dimension, and those that share a loop have one size."""
    seen: dict[Expr, tuple[int, Value]] = {}
    for value, loops in zip(values, subscripts, strict=True):
        shape = _shape(value)
        if len(shape) != len(loops):
            raise Malformed(f"needs {len(loops)} dimension(s) in {describe(value)}, which is {value.type}")
        for loop, size in zip(loops, shape, strict=True):
            if isinstance(loop, str) and size != DYNAMIC:
                known, other = seen.setdefault(loop, (size, value))
                if known != size:
                    raise Malformed(
                        f"has one loop over {known} elements of {describe(other)} ({other.type}) "
                        f"and over {size} of {describe(value)} ({value.type})"
                    )


def mapped(op: Op, values: Sequence[Value]) -> None:
    """The op's `indexing_maps` fit its operands and its `iterator_types`."""
    maps: tuple[AffineMap, ...] = op.attributes["indexing_maps"]
    require(len(maps) == len(values), f"has {len(maps)} indexing map(s) for {len(values)} operand(s)")
    iterators = op.attr("iterator_types")
    loops = len(iterators) if iterators is not None else maps[0].dims
    require(
        all(map.dims == loops for map in maps), f"has {loops} loop(s), so each map needs as many dimensions"
    )
    require(not any(map.symbols for map in maps), "cannot have symbols in its indexing maps")
    require(
        set(iterators or ()) <= {"parallel", "reduction"},
        "has iterator types other than parallel and reduction",
    )
    agree(values, [map.results for map in maps])


def _results(op: Op) -> None:
    tensors = [type for type in types_of(op.group("outputs")) if isinstance(type, TensorType)]
    same_types("gives", op.results, "its tensor outputs are", tensors)


def _counts(inputs: int | None) -> Check:
    def check(op: Op) -> None:
        if op.segments[1] != 1 or inputs not in (None, op.segments[0]):
            wanted = "" if inputs is None else f"{inputs} input(s) and "
            raise Malformed(f"needs {wanted}one output, but has {op.segments[0]} and {op.segments[1]}")

    return check


def _elementwise(op: Op) -> None:
    if "indexing_maps" in op.attributes:
        mapped(op, op.operands)
        return
    loops = [f"d{i}" for i in range(len(_shape(op.operands[-1])))]
    # Named ops take an operand of no dimensions for every element.
    agree(op.operands, [loops if _shape(value) else () for value in op.operands])


def _contraction(op: Op) -> None:
    if "indexing_maps" in op.attributes or op.name == "linalg.contract":
        require("indexing_maps" in op.attributes, "needs indexing_maps")
        mapped(op, op.operands)
    else:
        agree(op.operands, families.LINALG_CONTRACTIONS[op.name])


def _fill(op: Op) -> None:
    value = op.operands[0]
    require(not _shape(value), f"needs a scalar to fill with, but {describe(value)} is {value.type}")


def _computes(op: Op) -> None:
    body(op, op.body, _elements(op.operands), _elements(op.group("outputs")))


def _generic(op: Op) -> None:
    mapped(op, op.operands)
    maps = op.attributes["indexing_maps"]
    for loop in range(len(op.attr("iterator_types"))):
        require(
            any(f"d{loop}" in map.results for map in maps),
            f"has no operand that gives the size of loop d{loop}",
        )


def _map(op: Op) -> None:
    inputs = op.segments[0]
    # Until 2025 the body had no argument for the output.
    taken = op.operands[:inputs] if len(op.body.args) == inputs else op.operands
    body(op, op.body, _elements(taken), _elements(op.operands[inputs:]))


def _without(op: Op, larger: Sequence[Value], smaller: Sequence[Value]) -> None:
    rank, dropped = len(_shape(larger[0])), op.attr("dimensions")
    dimensions(dropped, rank, "dimensions")
    loops = [f"d{i}" for i in range(rank)]
    kept = [loop for i, loop in enumerate(loops) if i not in dropped]
    agree([*larger, *smaller], [loops] * len(larger) + [kept] * len(smaller))


def _reduce(op: Op) -> None:
    require(op.segments[0] == op.segments[1] > 0, "needs one output for each input, and at least one")
    _without(op, op.group("inputs"), op.group("outputs"))


def _transpose(op: Op) -> None:
    order, rank = op.attr("permutation"), len(_shape(op.operands[0]))
    permutation(order, rank)
    agree(op.operands, [[f"d{i}" for i in range(rank)], [f"d{i}" for i in order]])


def _softmax(op: Op) -> None:
    dimensions([op.attr("dimension")], len(_shape(op.operands[0])), "dimension")


def _index(op: Op) -> None:
    owner = op.enclosing("linalg.generic", "linalg.map", "linalg.reduce")
    if owner is None:
        raise Malformed("can only stand in the body of a linalg op")
    loops = owner.attributes.get("iterator_types")
    if not isinstance(loops, tuple):
        loops = max(map(_shape, owner.operands), key=len, default=())
    dimensions([op.attr("dim")], len(loops), "dim")


def _packing(op: Op) -> None:
    source, dest = types_of(op.operands[:2])
    plain, packed = (source, dest) if op.name == "linalg.pack" else (dest, source)
    positions, tiles = op.attr("inner_dims_pos"), op.attr("static_inner_tiles", ())
    order = op.attr("outer_dims_perm") or range(plain.rank)
    dimensions(positions, plain.rank, "inner_dims_pos")
    permutation(order, plain.rank, "outer_dims_perm")
    require(len(tiles) == len(positions), "needs a tile size for each entry of inner_dims_pos")
    require(all(tile > 0 or tile == DYNAMIC for tile in tiles), "needs tile sizes above zero")
    outer = list(plain.shape)
    for position, tile in zip(positions, tiles, strict=True):
        outer[position] = DYNAMIC if DYNAMIC in (tile, outer[position]) else -(-outer[position] // tile)
    fits = (
        compatible([*(outer[dim] for dim in order), *tiles], packed.shape) and plain.element == packed.element
    )
    require(fits, f"has tiles that do not make {packed} out of {plain}")
    same_types(
        "gives", op.results, "its destination calls for", [dest] if isinstance(dest, TensorType) else []
    )


def _structured(*checks: Check, attributes: str = "", blocks: int = 0) -> Rule:
    attributes = f"indexing_maps?:maps iterator_types?:enums {attributes}"
    return Rule("any* array* -> tensor*", *checks, _results, attributes=attributes, blocks=blocks)


_PACKING = "inner_dims_pos:integers outer_dims_perm?:integers"

RULES = {
    **dict.fromkeys(families.LINALG_OTHERS, _structured(_counts(None))),
    **dict.fromkeys(families.LINALG_UNARY, _structured(_counts(1), _elementwise)),
    **dict.fromkeys(families.LINALG_BINARY, _structured(_counts(2), _elementwise)),
    **dict.fromkeys(
        [*families.LINALG_CONTRACTIONS, "linalg.contract"], _structured(_counts(2), _contraction)
    ),
    **dict.fromkeys(
        families.LINALG_WINDOWS, _structured(_counts(2), attributes="strides?:integers dilations?:integers")
    ),
    "linalg.fill": _structured(_counts(1), _fill),
    "linalg.select": _structured(_counts(3), _elementwise),
    "linalg.elementwise": _structured(_counts(None), _elementwise, attributes="kind:enum"),
    "linalg.generic": _structured(
        _generic, _computes, attributes="indexing_maps:maps iterator_types:enums", blocks=1
    ),
    "linalg.map": _structured(_counts(None), _elementwise, _map, blocks=1),
    "linalg.reduce": _structured(_reduce, _computes, attributes="dimensions:integers", blocks=1),
    "linalg.transpose": _structured(_counts(1), _transpose, attributes="permutation:integers"),
    "linalg.broadcast": _structured(
        _counts(1),
        lambda op: _without(op, op.operands[1:], op.operands[:1]),
        attributes="dimensions:integers",
    ),
    "linalg.softmax": _structured(_counts(1), _elementwise, _softmax, attributes="dimension:integer"),
    "linalg.pack": Rule("array array any? index* -> tensor?", _packing, attributes=_PACKING),
    "linalg.unpack": Rule("array array index* -> tensor?", _packing, attributes=_PACKING),
    "linalg.index": Rule("-> index", _index, attributes="dim:integer"),
    "linalg.yield": YIELD,
}
