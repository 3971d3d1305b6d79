"""The function of each instruction that touches no memory.

Operands may have extra axes in front of their own, one for each loop that is being evaluated whole.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from herdsim.simulator.compute import arithmetic, contraction
from herdsim.simulator.compute.arithmetic import Function
from herdsim.simulator.compute.fault import Fault
from herdsim.simulator.program.code import Contraction, CoreInstruction, ValueType
from herdsim.simulator.program.dtypes import Array, bits, is_float, itemsize, numpy_dtype
from herdsim.simulator.program.opcodes import ELEMENTWISE

Types = Sequence[ValueType]


def spread(x: Array, shape: tuple[int, ...]) -> Array:
    """`x` broadcast to a shape. For small arrays a copy is quicker than `np.broadcast_to`."""
    if x.shape == shape:
        return x
    whole = np.empty(shape, x.dtype)
    whole[...] = x
    return whole


def joined(parts: Sequence[Array], axis: int) -> Array:
    """`np.concatenate`, with the other axes broadcast."""
    axis %= parts[0].ndim
    shape = tuple(map(max, zip(*(part.shape for part in parts), strict=True)))
    return np.concatenate(
        [spread(x, (*shape[:axis], x.shape[axis], *shape[axis + 1 :])) for x in parts], axis
    )


def _reshaped(x: Array, own: ValueType, shape: tuple[int, ...]) -> Array:
    return x.reshape(x.shape[: x.ndim - len(own.shape)] + shape)


def _broadcast(_: CoreInstruction, operands: Types, result: ValueType) -> Function:
    (source,) = operands
    padded = (1,) * (len(result.shape) - len(source.shape)) + source.shape
    return lambda x: spread(
        _reshaped(x, source, padded), x.shape[: x.ndim - len(source.shape)] + result.shape
    )


def _shuffle(instruction: CoreInstruction, operands: Types, result: ValueType) -> Function:
    lanes = np.array(instruction.attributes).reshape(result.shape)

    def shuffle(*xs: Array) -> Array:
        flat = [_reshaped(x, own, (own.size,)) for x, own in zip(xs, operands, strict=True)]
        return (flat[0] if len(flat) == 1 else joined(flat, -1)).take(lanes, -1)

    return shuffle


def _pick(_: CoreInstruction, operands: Types, result: ValueType) -> Function:
    count = operands[0].shape[0]

    def pick(x: Array, index: Array) -> Array:
        if index.min() < 0 or index.max() >= count:
            raise Fault("out-of-bounds", f"position {index} is outside a vector that has {count}")
        place = np.reshape(index, index.shape + (1,) * (x.ndim - index.ndim))
        return np.take_along_axis(x, place, index.ndim).squeeze(index.ndim)

    return pick


def _repack(_: CoreInstruction, operands: Types, result: ValueType) -> Function:
    """Lanes are packed from the least significant bit up."""
    source, stored = operands[0].dtype, numpy_dtype(result.dtype)
    if all(bits(dtype) == 8 * itemsize(dtype) for dtype in (source, result.dtype)):
        return lambda x: np.ascontiguousarray(x).view(stored)

    def repack(x: Array) -> Array:
        raw = np.ascontiguousarray(x)[..., None].view(np.uint8)
        digits = np.unpackbits(raw, -1, bits(source), "little").reshape(*x.shape[:-1], -1, bits(result.dtype))
        whole = (digits << np.arange(bits(result.dtype), dtype=np.uint64)).sum(-1)
        if is_float(result.dtype):
            return whole.astype(f"u{stored.itemsize}").view(stored)
        return arithmetic.wrapper(result.dtype)(whole)

    return repack


def _reduce(instruction: CoreInstruction, _: Types, result: ValueType) -> Function:
    """The start value comes first, then the lanes in order. A 16-bit float is rounded only at the end."""
    (opcode,) = instruction.attributes
    wide = contraction.accumulator_of(result.dtype)
    widen, narrow = (
        arithmetic.conversion(*pair, False) for pair in ((result.dtype, wide), (wide, result.dtype))
    )

    def reduce(x: Array, start: Array | None = None) -> Array:
        lanes = x if start is None else joined([np.asarray(start)[..., None], x], -1)
        return narrow(arithmetic.fold(opcode, wide, widen(lanes), -1)[..., 0])

    return reduce


def _contract(instruction: CoreInstruction, operands: Types, result: ValueType) -> Function:
    spec = Contraction(*instruction.attributes)
    sums = contraction.products(spec, operands[0].dtype, operands[1].dtype, result.dtype)
    add = contraction.accumulation(result.dtype)
    return lambda a, b, c: add(c, sums(a, b))


_MAKERS: dict[str, Callable[[CoreInstruction, Types, ValueType], Function]] = {
    "broadcast": _broadcast,
    "reshape": lambda _, operands, result: lambda x: _reshaped(x, operands[0], result.shape),
    "shuffle": _shuffle,
    "pick": _pick,
    "repack": _repack,
    "reduce": _reduce,
    "contract": _contract,
}


def function_of(instruction: CoreInstruction, types: Types) -> Function:
    operands, result = [types[register] for register in instruction.operands], types[instruction.results[0]]
    if instruction.opcode in ELEMENTWISE:
        return arithmetic.elementwise(instruction.opcode, operands[-1].dtype, result.dtype)
    return _MAKERS[instruction.opcode](instruction, operands, result)
