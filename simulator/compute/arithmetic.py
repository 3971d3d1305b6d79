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
from herdsim.simulator.program.code import CASTS, DIVISIONS
from herdsim.simulator.program.dtypes import Array, bits, is_float, itemsize, numpy_dtype

Function = Callable[..., Any]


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


def _each(function: Function, dtype: Any) -> Function:
    """Applies a function of Python numbers that NumPy lacks."""
    return lambda *xs: np.asarray(np.frompyfunc(function, len(xs), 1)(*xs), dtype)


def _power(base: int, power: int) -> int:
    if power >= 0 or abs(base) == 1:
        return pow(base, abs(power), 1 << 64)
    return 0


def _truncating_divide(a: Any, b: Any) -> Any:
    return (a - np.fmod(a, b)) // b


def _ceiling_divide(a: Any, b: Any) -> Any:
    return a // b + (a % b != 0)


_SIGNED: dict[str, Function] = {
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
    "maxsi": np.maximum,
    "minsi": np.minimum,
    "shli": np.left_shift,
    "shrsi": np.right_shift,
    "absi": np.abs,
    "divsi": _truncating_divide,
    "remsi": np.fmod,
    "floordivsi": np.floor_divide,
    "ceildivsi": _ceiling_divide,
    "modsi": np.mod,
    "ipowi": _each(_power, np.uint64),
}
_UNSIGNED: dict[str, Function] = {
    "maxui": np.maximum,
    "minui": np.minimum,
    "shrui": np.right_shift,
    "divui": np.floor_divide,
    "remui": np.mod,
    "ceildivui": _ceiling_divide,
    "ctpop": np.bitwise_count,
}
# These take the width, and then Python integers.
_BITWISE: dict[str, Function] = {
    "ctlz": lambda width, x: width - x.bit_length(),
    "cttz": lambda width, x: (x & -x).bit_length() - 1 if x else width,
    "mulhsi": lambda width, a, b: (a * b >> width) % (1 << 64),
    "mulhui": lambda width, a, b: a * b >> width,
}
COMPARISONS: dict[str, Function] = {
    name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}


def _integer(opcode: str, dtype: str) -> Function:
    unsigned = opcode in _UNSIGNED or opcode in ("ctlz", "cttz", "mulhui") or opcode.startswith("cmpi_u")
    read, wrap = reader(dtype, unsigned), wrapper(dtype)
    if opcode.startswith("cmpi"):
        function, wrap = COMPARISONS[opcode[-2:]], unchanged
    elif opcode in _BITWISE:
        function = _each(functools.partial(_BITWISE[opcode], bits(dtype)), np.uint64)
    else:
        function = (_UNSIGNED if unsigned else _SIGNED)[opcode]
    if opcode in DIVISIONS:

        def divide(a: Any, b: Any) -> Any:
            if not b.all():
                hint = "guard the division, or make sure that the divisor is set"
                raise Fault("division-by-zero", "an integer is divided by zero", hint)
            return wrap(function(read(a), read(b)))

        return divide
    if _is_native(dtype) and not unsigned and opcode not in _BITWISE and opcode != "ipowi":
        return function
    return lambda *xs: wrap(function(*map(read, xs)))


def _shift_round_saturate(source: str, result: str) -> Function:
    read, wrap = reader(source), wrapper(result)

    def fused(*operands: Any) -> Any:
        x, shift, low, high = map(read, operands)
        half = (x >> np.maximum(shift - 1, 0)) & (shift > 0)
        return wrap(np.minimum(np.maximum((x >> shift) + half, low), high))

    return fused


def _round_half_away(x: Any) -> Any:
    whole = np.trunc(x)
    return np.copysign(whole + np.copysign(np.abs(x - whole) >= 0.5, x), x)


# Correctly rounded in every type. For 16-bit types NumPy and ml_dtypes compute in float32 and round.
_EXACT: dict[str, Function] = {
    "addf": np.add,
    "subf": np.subtract,
    "mulf": np.multiply,
    "divf": np.divide,
    "negf": np.negative,
    "absf": np.abs,
    "isnan": np.isnan,
    "isinf": np.isinf,
    "isfinite": np.isfinite,
}
# Computed in float64, so that the result does not depend on which of NumPy's loops the processor gets.
_WIDE: dict[str, Function] = {
    **{name: getattr(np, name) for name in ("ceil", "floor", "trunc", "sqrt", "cbrt", "copysign", "atan2")},
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p")},
    **{
        f"{a}{f}{h}": getattr(np, f"{a}{f}{h}")
        for a in ("", "a")
        for f in ("sin", "cos", "tan")
        for h in ("", "h")
    },
    "remf": np.fmod,
    "powf": np.power,
    "round": _round_half_away,
    "roundeven": np.rint,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": _each(math.erf, np.float64),
    "erfc": _each(math.erfc, np.float64),
    "fma": lambda a, b, c: a * b + c,
}
# The function, and how it merges the bits of equal operands so that -0 is less than +0.
_EXTREMES: dict[str, tuple[np.ufunc, np.ufunc]] = {
    "maximumf": (np.maximum, np.bitwise_and),
    "minimumf": (np.minimum, np.bitwise_or),
    "maxnumf": (np.fmax, np.bitwise_and),
    "minnumf": (np.fmin, np.bitwise_or),
}
_SMALLEST_NORMAL = {"f16": 2.0**-14, "bf16": 2.0**-126, "f32": 2.0**-126, "f64": 2.0**-1022}
_ORDERED: dict[str, Function] = COMPARISONS | {
    "ne": lambda a, b: (a < b) | (a > b),
    "rd": lambda a, b: (a == a) & (b == b),
    "false": lambda a, b: (a < b) & False,
}
_OPPOSITES = {
    "ueq": "ne",
    "ugt": "le",
    "uge": "lt",
    "ult": "ge",
    "ule": "gt",
    "une": "eq",
    "uno": "rd",
    "true": "false",
}


def _float(opcode: str, dtype: str) -> Function:
    if opcode in _EXACT:
        return _EXACT[opcode]
    if opcode in _WIDE:
        function, narrow = _WIDE[opcode], rounder(dtype)
        return lambda *xs: narrow(function(*map(widen, xs)))
    if opcode in _EXTREMES:
        (extreme, merge), raw, stored = _EXTREMES[opcode], np.dtype(f"u{itemsize(dtype)}"), numpy_dtype(dtype)
        return lambda a, b: np.where(a == b, merge(a.view(raw), b.view(raw)).view(stored), extreme(a, b))
    if opcode == "isnormal":
        return lambda x: np.isfinite(x) & (np.abs(widen(x)) >= _SMALLEST_NORMAL[dtype])
    predicate = opcode.removeprefix("cmpf_")
    if predicate in _OPPOSITES:
        opposite = _ORDERED[_OPPOSITES[predicate]]
        return lambda a, b: np.logical_not(opposite(a, b))
    return _ORDERED[predicate.removeprefix("o")]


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
    if is_float(source):
        return rounder(result) if is_float(result) else _float_to_integer(result, unsigned)
    read, finish = reader(source, unsigned), rounder(result) if is_float(result) else wrapper(result)
    return lambda x: finish(read(x))


@functools.cache
def elementwise(opcode: str, operand: str, result: str) -> Function:
    """The function of an opcode, given the element types of its last operand and of its result."""
    if opcode == "select":
        return np.where
    if opcode == "bitcast":
        return operator.methodcaller("view", numpy_dtype(result))
    if opcode == "srs":
        return _shift_round_saturate(operand, result)
    if opcode in CASTS:
        return conversion(operand, result, "ui" in opcode)
    return _float(opcode, operand) if is_float(operand) else _integer(opcode, operand)


FOLDABLE = frozenset(("addf", "mulf", *_EXTREMES, "addi", "muli", "andi", "ori", "xori")) | {
    f"{extreme}{sign}i" for extreme in ("max", "min") for sign in "su"
}


def fold(opcode: str, dtype: str, x: Array, axis: int) -> Array:
    """What applying an opcode along an axis gives, from first to last. The axis stays, with size 1."""
    if opcode in _EXACT:  # Unlike `reduce`, `accumulate` keeps the order.
        return _EXACT[opcode].accumulate(x, axis).take([-1], axis)  # type: ignore[attr-defined]
    if opcode in _EXTREMES:
        (extreme, merge), raw = _EXTREMES[opcode], np.dtype(f"u{x.itemsize}")
        best = extreme.reduce(x, axis, keepdims=True)
        ties = np.where(x == best, x, best).view(raw)
        return merge.reduce(ties, axis, keepdims=True).view(x.dtype)
    x = reader(dtype, opcode in _UNSIGNED)(x)
    function: Any = _UNSIGNED.get(opcode) or _SIGNED[opcode]
    return wrapper(dtype)(function.reduce(x, axis, x.dtype, keepdims=True))
