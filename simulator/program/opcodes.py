"""The record of each elementwise opcode of core code: its types, the class of its cost, and what it computes."""

import math
import operator
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from herdsim.simulator.program.dtypes import bits

Function = Callable[..., Any]
Reading = Literal["signed", "unsigned", "exact", "wide", "extreme", "cast", "own"]

# In the order of MLIR's numbers for them.
INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
FLOAT_PREDICATES = (
    *("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord"),
    *("ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"),
)
ROUNDING_MODES = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")


class Opcode(NamedTuple):
    signature: str
    """A letter for each operand and one for the result: i an integer, f a float, x either, and b an i1.

    The same letter is the same type, and a capital is another type of that kind.
    """
    cost: Any
    """Its class in a device's table of latencies."""
    reading: Reading
    """What `function` is given.

    - `signed`, `unsigned`: integers, read that way. The result is wrapped to its type.
    - `exact`: floats as they are. NumPy and ml_dtypes round these correctly in every type.
    - `wide`: floats as float64, so that the result does not depend on which of NumPy's loops the processor gets.
    - `extreme`, `cast`, `own`: see `compute/arithmetic.py`.
    """
    function: Any
    takes_width: bool = False
    """The function takes the number of bits, and then Python integers."""


def each(function: Function, dtype: Any) -> Function:
    """Applies a function of Python numbers that NumPy lacks."""
    return lambda *xs: np.asarray(np.frompyfunc(function, len(xs), 1)(*xs), dtype)


def _power(_: int, base: int, power: int) -> int:
    return pow(base, abs(power), 1 << 64) if power >= 0 or abs(base) == 1 else 0


def _ceiling_divide(a: Any, b: Any) -> Any:
    return a // b + (a % b != 0)


def _round_half_away(x: Any) -> Any:
    whole = np.trunc(x)
    return np.copysign(whole + np.copysign(np.abs(x - whole) >= 0.5, x), x)


def _opposite(test: Function) -> Function:
    return lambda a, b: np.logical_not(test(a, b))


ELEMENTWISE: dict[str, Opcode] = {}


def _define(
    signature: str, cost: str, reading: Reading, takes_width: bool = False, /, **functions: Any
) -> None:
    for name, function in functions.items():
        ELEMENTWISE[name] = Opcode(signature, cost, reading, function, takes_width)


_ORDER: dict[str, Any] = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")}
_ORDERED: dict[str, Any] = {"false": lambda a, b: (a < b) & False, "oeq": operator.eq}
_ORDERED |= {f"o{name}": _ORDER[name] for name in ("gt", "ge", "lt", "le")}
_ORDERED |= {"one": lambda a, b: (a < b) | (a > b), "ord": lambda a, b: (a == a) & (b == b)}
# Each of the last eight predicates is the opposite of one of the first eight.
_UNORDERED = dict(
    zip(FLOAT_PREDICATES[8:], ("one", "ole", "olt", "oge", "ogt", "oeq", "ord", "false"), strict=True)
)
_LIBRARY = "cbrt expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh asinh acosh atanh"

# fmt: off
_define("iii", "integer", "signed", addi=np.add, subi=np.subtract, maxsi=np.maximum, minsi=np.minimum,
    andi=np.bitwise_and, ori=np.bitwise_or, xori=np.bitwise_xor, shli=np.left_shift, shrsi=np.right_shift)
_define("iii", "integer", "unsigned", maxui=np.maximum, minui=np.minimum, shrui=np.right_shift)
_define("iii", "integer", "signed", True, ipowi=_power)
_define("iii", "integer_multiply", "signed", muli=np.multiply)
_define("iii", "integer_multiply", "signed", True, mulhsi=lambda width, a, b: (a * b >> width) % (1 << 64))
_define("iii", "integer_multiply", "unsigned", True, mulhui=lambda width, a, b: a * b >> width)
_define("iii", "integer_divide", "signed", divsi=lambda a, b: (a - np.fmod(a, b)) // b, remsi=np.fmod,
    floordivsi=np.floor_divide, ceildivsi=_ceiling_divide, modsi=np.mod)
_define("iii", "integer_divide", "unsigned", divui=np.floor_divide, remui=np.mod, ceildivui=_ceiling_divide)
_define("ii", "integer", "signed", absi=np.abs)
_define("ii", "integer", "unsigned", ctpop=np.bitwise_count)
_define("ii", "integer", "unsigned", True, ctlz=lambda width, x: width - x.bit_length(),
    cttz=lambda width, x: (x & -x).bit_length() - 1 if x else width)
_define("iib", "integer", "signed", cmpi_eq=operator.eq, cmpi_ne=operator.ne)
_define("iib", "integer", "signed", **{f"cmpi_s{name}": test for name, test in _ORDER.items()})
_define("iib", "integer", "unsigned", **{f"cmpi_u{name}": test for name, test in _ORDER.items()})

_define("fff", "float_add", "exact", addf=np.add, subf=np.subtract)
_define("fff", "float_multiply", "exact", mulf=np.multiply)
_define("ffff", "float_multiply", "wide", fma=lambda a, b, c: a * b + c)
_define("fff", "float_divide", "exact", divf=np.divide)
# The function, and how it merges the bits of equal operands so that -0 is less than +0.
_define("fff", "integer", "extreme", maximumf=(np.maximum, np.bitwise_and), maxnumf=(np.fmax, np.bitwise_and),
    minimumf=(np.minimum, np.bitwise_or), minnumf=(np.fmin, np.bitwise_or))
_define("fff", "integer", "wide", copysign=np.copysign)
_define("fff", "library", "wide", remf=np.fmod, powf=np.power, atan2=np.atan2)
_define("ff", "integer", "exact", negf=np.negative, absf=np.abs)
_define("ff", "float_add", "wide", ceil=np.ceil, floor=np.floor, trunc=np.trunc, round=_round_half_away,
    roundeven=np.rint)
_define("ff", "rsqrt", "wide", sqrt=np.sqrt, rsqrt=lambda x: 1 / np.sqrt(x))
_define("ff", "exp", "wide", exp=np.exp, exp2=np.exp2)
_define("ff", "tanh", "wide", tanh=np.tanh)
_define("ff", "library", "wide", erf=each(math.erf, np.float64), erfc=each(math.erfc, np.float64),
    **{name: getattr(np, name) for name in _LIBRARY.split()})
_define("fb", "integer", "exact", isnan=np.isnan, isinf=np.isinf, isfinite=np.isfinite)
_define("ffb", "integer", "exact", **{f"cmpf_{name}": test for name, test in _ORDERED.items()},
    **{f"cmpf_{name}": _opposite(_ORDERED[other]) for name, other in _UNORDERED.items()})

# The "function" of a cast is whether it reads or writes its integer as unsigned.
_define("iI", "convert", "cast", extsi=False, extui=True, trunci=False)
_define("fF", "convert", "cast", extf=False, truncf=False)
_define("fF", "convert", "own", **{f"truncf_{mode}": None for mode in ROUNDING_MODES[1:]})
_define("if", "float_add", "cast", sitofp=False, uitofp=True)
_define("fi", "float_add", "cast", fptosi=False, fptoui=True)
_define("xX", "convert", "own", bitcast=None)
_define("fb", "integer", "own", isnormal=None)
_define("bxxx", "integer", "exact", select=np.where)
_define("iiiiI", "convert", "own", srs=None)
# fmt: on

CASTS = frozenset(
    name for name, opcode in ELEMENTWISE.items() if opcode.signature in ("iI", "fF", "if", "fi", "xX")
)
DIVISIONS = frozenset(name for name, opcode in ELEMENTWISE.items() if opcode.cost == "integer_divide")
# What a reduction may combine its lanes with.
INTEGER_FOLDS = ("addi", "muli", "andi", "ori", "xori", "maxsi", "maxui", "minsi", "minui")
FLOAT_FOLDS = ("addf", "mulf", "maximumf", "minimumf", "maxnumf", "minnumf")


def neutral(opcode: str, dtype: str) -> float:
    """The number that changes no other when a reduction combines the two."""
    half = 1 << bits(dtype) - 1
    integers = {"muli": 1, "andi": -1, "minui": -1, "maxsi": -half, "minsi": half - 1}
    floats = {"addf": -0.0, "mulf": 1.0, "maximumf": -math.inf, "minimumf": math.inf}
    return math.nan if opcode in ("maxnumf", "minnumf") else floats.get(opcode, integers.get(opcode, 0))
