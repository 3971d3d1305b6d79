"""The vector dialect. Every op that only moves lanes becomes a `shuffle`, worked out here on lane numbers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from herdsim.compiler.ir.dialects.vector import combining_opcode
from herdsim.compiler.ir.ops import Op
from herdsim.compiler.ir.types import DYNAMIC
from herdsim.compiler.lowering.core_code.memref import address
from herdsim.compiler.lowering.core_code.writer import CodeWriter, Handler, loops_of
from herdsim.simulator.diagnostics import error
from herdsim.simulator.program.code import Contraction, ValueType
from herdsim.simulator.program.dtypes import Array, bits, is_float


def _shuffle(e: CodeWriter, sources: Sequence[int], type: ValueType, move: Callable[..., Any]) -> int:
    """Emit what `move` does to arrays shaped like the sources."""
    numbered, count = [], 0
    for source in map(e.types.__getitem__, sources):
        numbered.append(np.arange(count, count + source.size).reshape(source.shape))
        count += source.size
    lanes = np.ravel(move(*numbered)).tolist()
    if len(sources) == 1 and lanes == list(range(count)):
        return e.value("reshape", sources, type)
    return e.value("shuffle", sources, type, lanes)


def _moving(move: Callable[..., Any]) -> Handler:
    return lambda e, op: _shuffle(e, e.read(op.operands), e.type_of(op.result), lambda *xs: move(op, *xs))


def _replaced(whole: Array, place: Any, part: Array) -> Array:
    whole[place] = part
    return whole


def _window(offsets: Sequence[int], sizes: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(offset, offset + size) for offset, size in zip(offsets, sizes, strict=True))


def _insert_slice(op: Op, part: Array, whole: Array) -> Array:
    return _replaced(whole, _window(op.attr("offsets"), (1,) * (whole.ndim - part.ndim) + part.shape), part)


def _lane_numbers(e: CodeWriter, shape: tuple[int, ...], axis: int) -> int:
    """A constant vector that holds each lane's position along one axis."""
    numbers = tuple(np.indices(shape)[axis].ravel().tolist())
    return e.constant(numbers, ValueType("vector", "index", shape))


def _position(e: CodeWriter, op: Op, leading: int, shape: tuple[int, ...]) -> tuple[int, int]:
    """An extract's or insert's position counted row-major, and how many positions there are."""
    dynamic = [e.convert(register, "index") for register in e.read(op.operands[leading:])]
    position, count = e.constant(0), 1
    for entry, size in zip(op.attr("static_position", (DYNAMIC,) * len(dynamic)), shape, strict=False):
        index = dynamic.pop(0) if entry == DYNAMIC else e.constant(entry)
        position = e.compute("addi", e.compute("muli", position, e.constant(size)), index)
        count *= size
    return position, count


def _extract(e: CodeWriter, op: Op) -> int:
    source, type = e.register(op.operands[0]), e.type_of(op.result)
    if len(op.operands) == 1:
        return _shuffle(e, [source], type, lambda x: x[op.attr("static_position", ())])
    position, count = _position(e, op, 1, e.types[source].shape)
    rows = e.value("reshape", [source], ValueType("vector", type.dtype, (count, *type.shape)))
    return e.value("pick", [rows, position], type)


def _insert(e: CodeWriter, op: Op) -> int:
    (part, whole), type = e.read(op.operands[:2]), e.type_of(op.result)
    if len(op.operands) == 2:
        return _shuffle(e, [part, whole], type, lambda x, y: _replaced(y, op.attr("static_position", ()), x))
    position, count = _position(e, op, 2, type.shape)
    rows = tuple(np.repeat(np.arange(count), type.size // count).tolist())
    numbers = e.constant(rows, type._replace(dtype="index"))
    here = e.compute("cmpi_eq", numbers, e.broadcast(position, type.shape))
    return e.compute("select", here, e.broadcast(part, type.shape), whole)


def _parts(e: CodeWriter, op: Op, move: Callable[[Array, int], Any]) -> list[int]:
    source = e.read(op.operands)
    return [
        _shuffle(e, source, e.type_of(result), lambda x, i=i: move(x, i))
        for i, result in enumerate(op.results)
    ]


def _mask(e: CodeWriter, op: Op) -> int:
    type = e.type_of(op.result)
    mask = e.constant(1, type)
    for axis, bound in enumerate(e.read(op.attr("mask_dim_sizes") or op.operands)):
        numbers = _lane_numbers(e, type.shape, axis) if type.shape else e.broadcast(e.constant(0), ())
        mask = e.compute("andi", mask, e.compute("cmpi_slt", numbers, e.broadcast(bound, type.shape)))
    return mask


def _combiner(op: Op, type: ValueType) -> str:
    return combining_opcode(op, is_float(type.dtype))


def _reduction(e: CodeWriter, op: Op) -> int:
    (source, *start), type = e.read(op.operands), e.type_of(op.result)
    if op.name == "vector.multi_reduction":
        reduced = sorted(op.attr("reduction_dims"))
        rows = ValueType("vector", type.dtype, (*type.shape, e.types[source].size // type.size))
        source = _shuffle(e, [source], rows, lambda x: np.moveaxis(x, reduced, range(-len(reduced), 0)))
    return e.value("reduce", [source, *start], type, [_combiner(op, type)])


def _outer_product(e: CodeWriter, op: Op) -> int:
    (a, b, *start), type = e.read(op.operands), e.type_of(op.result)
    if len(type.shape) == 2:
        a = e.value("reshape", [a], type._replace(shape=(type.shape[0], 1)))
    a, b = e.broadcast(a, type.shape), e.broadcast(b, type.shape)
    combiner = _combiner(op, type)
    if start and combiner == "addf":
        return e.compute("fma", a, b, *start)
    product = e.compute("mulf" if is_float(type.dtype) else "muli", a, b)
    return e.compute(combiner, product, *start) if start else product


def _contract(e: CodeWriter, op: Op) -> int:
    a_loops, b_loops, c_loops = map(loops_of, op.attributes["indexing_maps"])
    if op.attr("kind", "add") != "add" or a_loops is None or b_loops is None or c_loops is None:
        raise e.unsupported("a vector.contract that is not a sum of products over plain dimensions")
    a, b, c = e.read(op.operands)
    unsigned = [False, False]
    factors = [a, b]
    for i, factor in enumerate(factors):  # The multipliers widen their operands at no cost.
        definition = e.definitions.get(factor)
        if definition and definition.opcode in ("extf", "extsi", "extui"):
            factors[i], unsigned[i] = definition.operands[0], definition.opcode == "extui"
    spec = Contraction(a_loops, b_loops, c_loops, unsigned[0], unsigned[1], e.types[factors[0]].dtype)
    return e.value("contract", [*factors, c], e.types[c], spec)


def _lane_indices(
    e: CodeWriter, indices: list[int], dims: Sequence[int], shape: tuple[int, ...]
) -> list[int]:
    """For each dimension of a memref, the index that each lane uses."""
    lanes = [e.broadcast(index, shape) for index in indices]
    for axis, dim in enumerate(dims):
        if dim >= 0:
            lanes[dim] = e.compute("addi", lanes[dim], _lane_numbers(e, shape, axis))
    return lanes


def _is_packed(type: ValueType, place: list[int], dims: Sequence[int]) -> bool:
    """As in LLVM, each element of a memref has a byte at least, but the lanes of one unmasked row lie bit to bit."""
    return bits(type.dtype) < 8 and any(
        dim == len(place) - 2 and n > 1 for dim, n in zip(dims, type.shape, strict=True)
    )


def _as_bytes(
    e: CodeWriter, place: list[int], type: ValueType, dims: Sequence[int]
) -> tuple[list[int], ValueType, ValueType]:
    """For a packed vector: its place among bytes, the type of its bytes, and its type with lanes to fill them."""
    (memref, *indices), (*rows, lanes) = place, type.shape
    if dims[-1] != len(indices) - 1 or 8 % bits(type.dtype):
        hint = "move whole rows of i1, i2 or i4, or move bytes and use vector.bitcast"
        raise e.unsupported(f"this access to {type}, whose lanes are less than a byte,", hint)
    size = -(-lanes * bits(type.dtype) // 8)
    bytes = e.value("bytes", [memref], e.types[memref]._replace(dtype="i8"))
    filled = type._replace(shape=(*rows, size * 8 // bits(type.dtype)))
    return [bytes, *indices], ValueType("vector", "i8", (*rows, size)), filled


def _read(e: CodeWriter, place: list[int], type: ValueType, dims: Sequence[int]) -> int:
    if not _is_packed(type, place, dims):
        return e.value("load", place, type, dims)
    place, raw, filled = _as_bytes(e, place, type, dims)
    lanes = e.value("repack", [e.value("load", place, raw, dims)], filled)
    return _shuffle(e, [lanes], type, lambda x: x[..., : type.shape[-1]])


def _write(e: CodeWriter, value: int, place: list[int], dims: Sequence[int]) -> list[int]:
    if _is_packed(type := e.types[value], place, dims):
        place, raw, filled = _as_bytes(e, place, type, dims)
        sources = [value] if filled == type else [value, e.constant(0, filled)]
        lanes = _shuffle(e, sources, filled, lambda *xs: np.concatenate(xs, -1)[..., : filled.shape[-1]])
        value = e.value("repack", [lanes], raw)
    return e.emit("store", [value, *place], (), dims)


def _transfer(e: CodeWriter, op: Op) -> list[int]:
    reading = op.name == "vector.transfer_read"
    type = e.type_of(op.result if reading else op.group("value")[0])
    memref, *indices = e.read([*op.group("base"), *op.group("indices")])
    dims = [int(r[1:]) if isinstance(r, str) else -1 for r in op.attributes["permutation_map"].results]
    if not type.shape:
        dims = []

    def fits(axis: int) -> bool:
        index = e.constant_in(indices[dims[axis]])
        return index is not None and index + type.shape[axis] <= e.types[memref].shape[dims[axis]]

    promised = op.attr("in_bounds") or [False] * len(dims)
    checked = [dim for axis, dim in enumerate(dims) if dim >= 0 and not promised[axis] and not fits(axis)]
    value = e.register(op.group("padding" if reading else "value")[0])
    if not checked and not op.group("mask"):
        place = [memref, *indices]
        return [_read(e, place, type, dims)] if reading else _write(e, value, place, dims)
    mask_type = type._replace(dtype="i1")
    mask = e.constant(1, mask_type)
    if op.group("mask"):  # Its dimensions are in the memref's order, without the repeated ones.
        order = sorted(dim for dim in dims if dim >= 0)
        lanes = tuple(np.indices(type.shape)[dims.index(dim)] for dim in order)
        mask = _shuffle(e, e.read(op.group("mask")), mask_type, lambda x: x[lanes])
    indices = _lane_indices(e, indices, dims, type.shape)
    for dim in checked:
        inside = e.compute("cmpi_slt", indices[dim], e.broadcast(e.size(memref, dim), type.shape))
        mask = e.compute("andi", mask, inside)
    operands = [e.broadcast(value, type.shape), mask, memref, *indices]
    return e.emit("gather" if reading else "scatter", operands, [type] * reading, [True])


def _minor_dims(e: CodeWriter, memref: int, type: ValueType) -> range:
    rank = len(e.types[memref].shape)
    return range(rank - len(type.shape), rank)


def _load(e: CodeWriter, op: Op) -> int:
    place, type = address(e, op, op.operands), e.type_of(op.result)
    return _read(e, place, type, _minor_dims(e, place[0], type))


def _store(e: CodeWriter, op: Op) -> list[int]:
    value, place = e.register(op.operands[0]), address(e, op, op.operands[1:])
    return _write(e, value, place, _minor_dims(e, place[0], e.types[value]))


def _set_before(e: CodeWriter, mask: int) -> int:
    """For each lane, how many lanes before it are set."""
    counts = e.convert(mask, "index", unsigned=True)
    type = e.types[counts]
    square = type._replace(shape=(type.size, type.size))
    earlier = e.constant(tuple(np.tri(type.size, k=-1).ravel().tolist()), square)
    return e.value("reduce", [e.compute("muli", e.broadcast(counts, square.shape), earlier)], type, ["addi"])


def _masked(e: CodeWriter, op: Op) -> list[int]:
    """The operands are a memref, its indices, offsets for a gather or a scatter, a mask and a value."""
    memref, *indices, mask, value = e.read(op.operands)
    type, contiguous = e.types[value], op.name in ("vector.maskedload", "vector.maskedstore")
    if contiguous:
        indices = _lane_indices(e, indices, _minor_dims(e, memref, type), type.shape)
    else:
        packs = op.name in ("vector.expandload", "vector.compressstore")
        offsets = _set_before(e, mask) if packs else e.convert(indices.pop(), "index")
        indices = _lane_indices(e, indices, (), type.shape)
        indices[-1] = e.compute("addi", indices[-1], offsets)
    opcode = "gather" if op.results else "scatter"
    return e.emit(opcode, [value, mask, memref, *indices], [type] * len(op.results), [contiguous])


def _as(opcode: str) -> Handler:
    return lambda e, op: e.value(opcode, e.read(op.operands), e.type_of(op.result))


def _broadcast(e: CodeWriter, op: Op) -> int:
    return e.broadcast(e.register(op.operands[0]), e.type_of(op.result).shape)


_PUNCTUATION = {"no_punctuation": "", "newline": "\n", "comma": ", ", "open": "( ", "close": " )"}


def _print(writer: CodeWriter, op: Op) -> None:
    text, mark = op.attr("stringLiteral", ""), op.attr("punctuation")
    if mark is not None and mark not in _PUNCTUATION:
        raise error("invalid", f"vector.print has no punctuation {mark}", op.location)
    # A string brings its own line end, and anything else is followed by one.
    ending = _PUNCTUATION[mark] if mark else "" if text else "\n"
    writer.emit("print", writer.read(op.operands), (), [text + ending])


HANDLERS: dict[str, Handler] = {
    "vector.print": _print,
    "vector.transfer_read": _transfer,
    "vector.transfer_write": _transfer,
    "vector.load": _load,
    "affine.vector_load": _load,
    "vector.store": _store,
    "affine.vector_store": _store,
    **dict.fromkeys(("vector.maskedload", "vector.maskedstore", "vector.gather", "vector.scatter"), _masked),
    **dict.fromkeys(("vector.expandload", "vector.compressstore"), _masked),
    "vector.fma": _as("fma"),
    "vector.broadcast": _broadcast,
    "vector.splat": _broadcast,
    "vector.shape_cast": _as("reshape"),
    "vector.bitcast": _as("repack"),
    "vector.extract": _extract,
    "vector.extractelement": _extract,
    "vector.insert": _insert,
    "vector.insertelement": _insert,
    "vector.extract_strided_slice": _moving(lambda op, x: x[_window(op.attr("offsets"), op.attr("sizes"))]),
    "vector.insert_strided_slice": _moving(_insert_slice),
    "vector.transpose": _moving(lambda op, x: x.transpose(op.attr("permutation"))),
    "vector.shuffle": _moving(lambda op, *xs: np.concatenate(np.atleast_1d(*xs))[list(op.attr("mask"))]),
    "vector.interleave": _moving(lambda op, *xs: np.stack(xs, axis=-1)),
    "vector.from_elements": _moving(lambda op, *xs: np.stack(xs)),
    "vector.deinterleave": lambda e, op: _parts(e, op, lambda x, i: x[..., i::2]),
    "vector.to_elements": lambda e, op: _parts(e, op, lambda x, i: x.flat[i]),
    "vector.step": lambda e, op: _lane_numbers(e, e.type_of(op.result).shape, 0),
    "vector.create_mask": _mask,
    "vector.constant_mask": _mask,
    "vector.reduction": _reduction,
    "vector.multi_reduction": _reduction,
    "vector.outerproduct": _outer_product,
    "vector.contract": _contract,
}
