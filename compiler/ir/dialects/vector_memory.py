"""The ops of the vector dialect that read or write a memref or a tensor."""

from typing import Any

from herdsim.compiler.ir import rules
from herdsim.compiler.ir.affine import AffineMap
from herdsim.compiler.ir.dialects.vector import has, lanes_of
from herdsim.compiler.ir.effects import LOADS, Effects, updated
from herdsim.compiler.ir.ops import Op, constant_of
from herdsim.compiler.ir.records import define
from herdsim.compiler.ir.rules import Malformed, require
from herdsim.compiler.ir.syntax import CAST, Element, Parts, Writer, add_results
from herdsim.compiler.ir.types import I1, ShapedType, TensorType, VectorType


def _transfer_defaults(op: Op) -> dict[str, Any]:
    """What `permutation_map` and `in_bounds` are when the text leaves them out."""
    moved = op.results if op.name == "vector.transfer_read" else op.group("value")
    types = [value.type for value in moved + op.group("base")]
    if len(types) != 2 or not all(isinstance(type, ShapedType) for type in types):
        return {}
    vector, base = types
    rank = vector.rank - (base.element.rank if isinstance(base.element, VectorType) else 0)
    map = AffineMap.minor_identity(base.rank, max(0, min(rank, base.rank)))
    return {"permutation_map": map, "in_bounds": (False,) * rank}


def _finish_transfer(op: Op) -> None:
    op.attributes = _transfer_defaults(op) | op.attributes
    if op.name == "vector.transfer_write" and not op.results:
        add_results(op, [base.type for base in op.group("base") if isinstance(base.type, TensorType)])


def _print_transfer_attributes(writer: Writer, op: Op, parts: Parts) -> str:
    defaults = [name for name, value in _transfer_defaults(op).items() if op.attr(name) == value]
    return writer.attributes(op, defaults)[1:]


def _transfer(op: Op) -> None:
    (base,), map = op.group("base"), op.attributes["permutation_map"]
    reads = op.name == "vector.transfer_read"
    vector = (op.result if reads else op.operands[0]).type
    rules.indexed(base, len(op.group("indices")))
    rank = vector.rank - len(lanes_of(base.type.element))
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
        has(mask, [size for _, size in moved] or [1], I1)
    if reads:
        rules.holds_element(base, op.group("padding")[0])
    else:
        wanted = [base.type] if isinstance(base.type, TensorType) else []
        rules.same_types("gives", op.results, "its destination calls for", wanted)


def _contiguous(op: Op) -> None:
    moved, base, *indices = op.results + op.operands
    rules.indexed(base, len(indices))
    if base.type.element != moved.type:
        rules.same_elements(base.type, moved.type)


def _masked(op: Op) -> None:
    base, *_, mask, values = op.operands
    lanes = op.name in ("vector.gather", "vector.scatter")
    rules.indexed(base, len(op.operands) - 3 - lanes)
    rules.same_elements(base.type, values.type)
    has(mask, values.type.shape, I1)
    rules.alike(values, *op.results)
    if lanes:
        rules.same_shape(op.operands[-3].type, values.type)
        require(rules.is_integer(op.operands[-3].type.element), "needs integers as the offsets of its lanes")


def _writing(op: Op) -> Effects:
    vector, base = op.operands[0].type, op.operands[1].type
    order = op.attributes.get("permutation_map")
    whole = (
        len(op.operands) == 2 + base.rank
        and vector.shape == base.shape
        and all(constant_of(index) == 0 for index in op.operands[2:])
        and (order is None or order == order.identity(base.rank))
    )
    return Effects((), (1,), (1,) if whole else (), updated(op, [1]))


_TRANSFER: dict[str, Any] = {
    "attributes": "permutation_map:map in_bounds:truths",
    "own": {"transfer": Element(lambda reader, op, parts: reader.attributes(op), _print_transfer_attributes)},
    "finish": _finish_transfer,
}
_BASE, _PLACE = "$base[$indices*]", "base:memref indices:indices"

# fmt: off
define("vector.transfer_read", "base:array indices:index* padding:any mask:vector? -> vector", _transfer,
    effects=LOADS, **_TRANSFER, syntax=f"{_BASE}, $padding<?, $mask?> <transfer> : <type base>, <type result>",
    builder="vector:type base:shaped indices:indices permutation_map:map padding in_bounds:bools mask?")
define("vector.transfer_write", "value:vector base:array indices:index* mask:vector? -> tensor?", _transfer,
    effects=_writing, **_TRANSFER, syntax=f"$value, {_BASE}<?, $mask?> <transfer> : <type value>, <type base>",
    builder="result:maybe_type valueToStore:vector base:shaped indices:indices permutation_map:map"
        " in_bounds:bools mask?")
define("vector.load", "memref index* -> vector", _contiguous, effects=LOADS,
    syntax=f"{_BASE} {{}} : <type base>, <type result>",
    builder=f"result:type {_PLACE} nontemporal:bool? alignment:int?")
define("vector.store", "vector memref index*", _contiguous, effects=_writing,
    syntax=f"$value, {_BASE} {{}} : <type base>, <type value>",
    builder=f"valueToStore:vector {_PLACE} nontemporal:bool? alignment:int?")
define("vector.maskedLoad expandLoad", "memref index* vector vector -> vector", _masked, effects=LOADS,
    syntax=f"{_BASE}, $mask, $other {{}} : <type base>, <type mask>, <type other> into <type result>",
    builder=f"result:type {_PLACE} mask pass_thru alignment:int?")
define("vector.maskedStore compressStore", "memref index* vector vector", _masked,
    effects=Effects(writes=(0,)),
    syntax=f"{_BASE}, $mask, $value {{}} : <type base>, <type mask>, <type value>",
    builder=f"{_PLACE} mask valueToStore alignment:int?")
define("vector.gather", "array index* vector vector vector -> vector", _masked, effects=LOADS,
    syntax=f"{_BASE} [$lanes], $mask, $other {{}} : <type base>, <type lanes>, <type mask>, <type other>"
        " into <type result>",
    builder="result:type base:shaped offsets:indices indices mask pass_thru alignment:int?")
define("vector.scatter", "memref index* vector vector vector", _masked, effects=Effects(writes=(0,)),
    syntax=f"{_BASE} [$lanes], $mask, $value {{}} : <type base>, <type lanes>, <type mask>, <type value>",
    builder="result:maybe_type base:shaped offsets:indices indices mask valueToStore alignment:int?")
define("vector.type_cast", "memref -> memref", syntax=CAST, builder="result:type memref:memref")
