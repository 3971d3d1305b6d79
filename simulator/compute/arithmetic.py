"""Elementwise arithmetic on NumPy arrays and scalars. Both evaluators use these functions, and no others.

Integers are held in the smallest NumPy type that fits, sign-extended, and an i1 is a bool.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from herdsim.simulator.compute.fault import Fault
from herdsim.simulator.program.dtypes import Array, bits, is_float, itemsize, numpy_dtype
from herdsim.simulator.program.opcodes import DIVISIONS, ELEMENTWISE, ROUNDING_MODES, each

Function = Callable[..., Any]

_SMALLEST_NORMAL = {"f16": 2.0**-14, "bf16": 2.0**-126, "f32": 2.0**-126, "f64": 2.0**-1022}


def unchanged(x: Any) -> Any:
    return x


def _is_native(dtype: str) -> bool:
    return bits(dtype) == 8 * itemsize(dtype) and not dtype.startswith("u")


@functools.cache
def reader(dtype: str, unsigned: bool = False) -> Function:
    """Reads a stored integer as a signed or an unsigned number of the same size."""
    target, spare = (
        np.dtype(f"{'u' if unsigned else 'i'}{itemsize(dtype)}"),
        -bits(dtype) % (8 * itemsize(dtype)),
    )
    if not spare:
        return unchanged if target == numpy_dtype(dtype) else lambda x: x.view(target)
    return lambda x: (x.astype(target) << spare) >> spare


@functools.cache
def wrapper(dtype: str) -> Function:
    """Keeps the low bits of any NumPy integer, as a stored integer."""
    target = numpy_dtype(dtype)
    if dtype == "i1":
        return lambda x: (x & 1).astype(target)
    read = reader(dtype, dtype.startswith("u"))
    return lambda x: read(x.astype(target, copy=False))


@functools.cache
def rounder(dtype: str) -> Function:
    """Rounds any NumPy number to a float type. The 16-bit types go by way of float32."""
    target = numpy_dtype(dtype)
    if bits(dtype) == 16:
        return lambda x: x.astype(np.float32, copy=False).astype(target)
    return lambda x: x.astype(target, copy=False)


def widen(x: Any) -> Any:
    return x.astype(np.float64)


def literal(values: tuple[Any, ...], dtype: str, shape: tuple[int, ...]) -> Array:
    """The array for a constant's numbers, of which one may stand for all."""
    with np.errstate(over="ignore"):
        if is_float(dtype):
            flat = rounder(dtype)(np.array(values, np.float64))
        else:
            flat = wrapper(dtype)(np.array([value % (1 << 64) for value in values], np.uint64))
    return np.full(shape, flat[0]) if len(values) == 1 else flat.reshape(shape)


def _integer(name: str, dtype: str) -> Function:
    opcode = ELEMENTWISE[name]
    read, function = reader(dtype, opcode.reading == "unsigned"), opcode.function
    wrap = unchanged if opcode.signature[-1] == "b" else wrapper(dtype)
    if opcode.takes_width:
        function = each(functools.partial(function, bits(dtype)), np.uint64)
    if name in DIVISIONS:

        def divide(a: Any, b: Any) -> Any:
            if not b.all():
                raise Fault.division_by_zero()
            return wrap(function(read(a), read(b)))

        return divide
    if _is_native(dtype) and opcode.reading == "signed" and not opcode.takes_width:
        return function
    return lambda *xs: wrap(function(*map(read, xs)))


def _shift_round_saturate(source: str, result: str) -> Function:
    read, wrap = reader(source), wrapper(result)

    def fused(*operands: Any) -> Any:
        x, shift, low, high = map(read, operands)
        half = (x >> np.maximum(shift - 1, 0)) & (shift > 0)
        return wrap(np.minimum(np.maximum((x >> shift) + half, low), high))

    return fused


def _narrowing(mode: str, _: str, dtype: str) -> Function:
    """Rounds to a narrower float type in one step, by picking one of the two numbers around each value."""
    nearly, raw, stored = rounder(dtype), np.dtype(f"u{itemsize(dtype)}"), numpy_dtype(dtype)

    def narrow(x: Any) -> Any:
        guess, size = nearly(x), np.abs(widen(x))
        inner = guess.view(raw) - (np.abs(widen(guess)) > size).astype(raw)
        low = np.abs(widen(inner.view(stored)))
        if mode in ("to_nearest_even", "to_nearest_away"):
            # The gap above the largest finite number is as wide as the one below it.
            gap = np.abs(widen((inner + raw.type(1)).view(stored))) - low
            gap = np.where(np.isinf(gap), low - np.abs(widen((inner - raw.type(1)).view(stored))), gap)
            tie = (size == low + gap / 2) & ((inner % 2 == 1) | (mode == "to_nearest_away"))
            outward = (size > low + gap / 2) | tie
        else:
            outward = (size > low) & {"downward": x < 0, "upward": x > 0, "toward_zero": False}[mode]
        return (inner + np.asarray(outward, raw)).view(stored)

    return narrow


def _float_to_integer(dtype: str, unsigned: bool) -> Function:
    """Out of range is poison in MLIR. Here it saturates, and NaN gives 0."""
    width, wrap = bits(dtype), wrapper(dtype)
    low, limit = (0, 1 << width) if unsigned else (-(1 << width - 1), 1 << width - 1)
    high, wide = math.nextafter(limit, 0), np.uint64 if unsigned else np.int64
    return lambda x: wrap(
        np.minimum(np.maximum(np.where(x == x, widen(x), 0), float(low)), high).astype(wide)
    )


@functools.cache
def conversion(source: str, result: str, unsigned: bool) -> Function:
    """Converts a number to another type. `unsigned` is how an integer on either side is read."""
    if source == result:
        return unchanged
    if source == "f64" and result in ("f16", "bf16"):  # By way of float32 it would be rounded twice.
        return _narrowing("to_nearest_even", source, result)
    if is_float(source):
        return rounder(result) if is_float(result) else _float_to_integer(result, unsigned)
    read, finish = reader(source, unsigned), rounder(result) if is_float(result) else wrapper(result)
    return lambda x: finish(read(x))


# The opcodes whose function depends on the element types of the last operand and of the result.
_OWN: dict[str, Callable[[str, str], Function]] = {
    "bitcast": lambda _, result: operator.methodcaller("view", numpy_dtype(result)),
    "isnormal": lambda dtype, _: lambda x: np.isfinite(x) & (np.abs(widen(x)) >= _SMALLEST_NORMAL[dtype]),
    "srs": _shift_round_saturate,
    **{f"truncf_{mode}": functools.partial(_narrowing, mode) for mode in ROUNDING_MODES},
}


@functools.cache
def elementwise(opcode: str, operand: str, result: str) -> Function:
    """The function of an opcode, given the element types of its last operand and of its result."""
    reading, function = ELEMENTWISE[opcode].reading, ELEMENTWISE[opcode].function
    if reading == "own":
        return _OWN[opcode](operand, result)
    if reading == "cast":
        return conversion(operand, result, function)
    if reading == "wide":
        narrow = rounder(operand)
        return lambda *xs: narrow(function(*map(widen, xs)))
    if reading == "extreme":
        (extreme, merge), raw, stored = function, np.dtype(f"u{itemsize(operand)}"), numpy_dtype(operand)
        return lambda a, b: np.where(a == b, merge(a.view(raw), b.view(raw)).view(stored), extreme(a, b))
    return function if reading == "exact" else _integer(opcode, operand)


def fold(opcode: str, dtype: str, x: Array, axis: int) -> Array:
    """What applying an opcode along an axis gives, from first to last. The axis stays, with size 1."""
    reading, function = ELEMENTWISE[opcode].reading, ELEMENTWISE[opcode].function
    if reading == "exact":  # Unlike `reduce`, `accumulate` keeps the order.
        return function.accumulate(x, axis).take([-1], axis)
    if reading == "extreme":
        (extreme, merge), raw = function, np.dtype(f"u{x.itemsize}")
        best = extreme.reduce(x, axis, keepdims=True)
        ties = np.where(x == best, x, best).view(raw)
        return merge.reduce(ties, axis, keepdims=True).view(x.dtype)
    x = reader(dtype, reading == "unsigned")(x)
    return wrapper(dtype)(function.reduce(x, axis, x.dtype, keepdims=True))
