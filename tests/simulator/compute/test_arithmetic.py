"""Each op against values worked out with Python's own numbers."""

import itertools
import math

import numpy as np
import pytest

from herdsim.simulator.compute.arithmetic import elementwise, literal
from herdsim.simulator.program.dtypes import bits, numpy_dtype
from herdsim.simulator.program.opcodes import ELEMENTWISE, FLOAT_PREDICATES, INTEGER_PREDICATES
from support.core_code import array, run, same_bits

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def toward_zero(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


# Each takes the signed operands, the unsigned operands and the width.
INTEGER = {
    "addi": lambda a, b, x, y, n: a + b,
    "subi": lambda a, b, x, y, n: a - b,
    "muli": lambda a, b, x, y, n: a * b,
    "andi": lambda a, b, x, y, n: a & b,
    "ori": lambda a, b, x, y, n: a | b,
    "xori": lambda a, b, x, y, n: a ^ b,
    "divsi": lambda a, b, x, y, n: toward_zero(a, b),
    "remsi": lambda a, b, x, y, n: a - b * toward_zero(a, b),
    "divui": lambda a, b, x, y, n: x // y,
    "remui": lambda a, b, x, y, n: x % y,
    "floordivsi": lambda a, b, x, y, n: a // b,
    "ceildivsi": lambda a, b, x, y, n: -(-a // b),
    "ceildivui": lambda a, b, x, y, n: -(-x // y),
    "maxsi": lambda a, b, x, y, n: max(a, b),
    "minsi": lambda a, b, x, y, n: min(a, b),
    "maxui": lambda a, b, x, y, n: max(x, y),
    "minui": lambda a, b, x, y, n: min(x, y),
    "shli": lambda a, b, x, y, n: a << min(y, n),
    "shrsi": lambda a, b, x, y, n: a >> min(y, n),
    "shrui": lambda a, b, x, y, n: x >> min(y, n),
    "mulhsi": lambda a, b, x, y, n: a * b >> n,
    "mulhui": lambda a, b, x, y, n: x * y >> n,
    "absi": lambda a, b, x, y, n: abs(a),
    "ctpop": lambda a, b, x, y, n: x.bit_count(),
    "ctlz": lambda a, b, x, y, n: n - len(f"{x:b}".lstrip("0")),
    "cttz": lambda a, b, x, y, n: n - len(f"{x:0{n}b}".rstrip("0")),
}


def samples(width):
    half = 1 << width - 1
    return sorted({value for value in (-half, -7, -2, -1, 0, 1, 3, 6, half - 1) if -half <= value < half})


@pytest.mark.parametrize("dtype", ["i1", "i4", "i8", "i24", "i32", "i64"])
def test_integers_are_signless_and_wrap(dtype):
    width = bits(dtype)
    pairs = [(a, b) for a, b in itertools.product(samples(width), repeat=2) if b]
    operands = [literal(column, dtype, (len(pairs),)) for column in zip(*pairs, strict=True)]
    for opcode, model in INTEGER.items():
        expected = tuple(model(a, b, a % 2**width, b % 2**width, width) for a, b in pairs)
        function, arity = elementwise(opcode, dtype, dtype), len(ELEMENTWISE[opcode].signature) - 1
        assert same_bits(function(*operands[:arity]), literal(expected, dtype, (len(pairs),))), opcode
        assert same_bits(function(*(x[0] for x in operands[:arity])), literal(expected[:1], dtype, ())), (
            opcode
        )
    for name in INTEGER_PREDICATES:
        numbers = [(a % 2**width, b % 2**width) if name[0] == "u" else (a, b) for a, b in pairs]
        expected = [getattr(a, f"__{name[-2:]}__")(b) for a, b in numbers]
        assert elementwise(f"cmpi_{name}", dtype, "i1")(*operands).tolist() == expected


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32", "f64"])
def test_every_float_op_keeps_its_type_on_arrays_and_scalars(dtype):
    x = array([0.3, -1.5, 2.5, np.nan], dtype)
    for opcode, (letters, *_) in ELEMENTWISE.items():
        if set(letters) <= {"f", "b"}:
            result = dtype if letters[-1] == "f" else "i1"
            function, arity = elementwise(opcode, dtype, result), len(letters) - 1
            whole = function(*[x] * arity)
            assert whole.dtype == numpy_dtype(result), opcode
            assert same_bits(whole[0], function(*[x[0]] * arity)), opcode


@pytest.mark.parametrize(
    "name",
    [
        "sqrt",
        "cbrt",
        "exp",
        "exp2",
        "expm1",
        "log",
        "log2",
        "log10",
        "log1p",
        "sin",
        "cos",
        "tan",
        "asin",
        "acos",
        "atan",
        "sinh",
        "cosh",
        "tanh",
        "asinh",
        "atanh",
        "erf",
        "erfc",
    ],
)
def test_math_is_correctly_rounded(name):
    assert elementwise(name, "f32", "f32")(np.float32(0.625)) == np.float32(getattr(math, name)(0.625))


def test_float_comparisons_treat_nan_by_their_predicate():
    a, b = array([1, 2, 3, np.nan], "bf16"), array([2, 2, 2, 2], "bf16")
    truth = "0000 0100 0010 0110 1000 1100 1010 1110 0101 0011 0111 1001 1101 1011 0001 1111"
    for name, expected in zip(FLOAT_PREDICATES, truth.split(), strict=True):
        assert "".join(str(int(bit)) for bit in elementwise(f"cmpf_{name}", "bf16", "i1")(a, b)) == expected


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32"])
@pytest.mark.parametrize(
    ("opcode", "expected"),
    [
        ("maximumf", [0.0, 0.0, np.nan, np.nan]),
        ("minimumf", [-0.0, -0.0, np.nan, np.nan]),
        ("maxnumf", [0.0, 0.0, 1, 1]),
        ("minnumf", [-0.0, -0.0, 1, 1]),
    ],
)
def test_extremes_order_zeros_and_differ_on_nan(dtype, opcode, expected):
    a, b = array([0.0, -0.0, np.nan, 1], dtype), array([-0.0, 0.0, 1, np.nan], dtype)
    assert same_bits(elementwise(opcode, dtype, dtype)(a, b), array(expected, dtype))


@pytest.mark.parametrize(
    ("opcode", "source", "result", "values", "expected"),
    [
        ("round", "f32", "f32", [0.5, 1.5, -2.5, -0.25], [1, 2, -3, -0.0]),
        ("roundeven", "f32", "f32", [0.5, 1.5, -2.5], [0, 2, -2]),
        ("truncf", "f32", "bf16", [1 + 2**-8, 1 + 3 * 2**-8], [1, 1 + 2**-6]),
        ("extsi", "i1", "i32", [1, 0], [-1, 0]),
        ("extui", "i1", "i32", [1, 0], [1, 0]),
        ("extui", "i4", "i8", [-1, 7], [15, 7]),
        ("trunci", "i32", "i4", [8, 23], [-8, 7]),
        ("trunci", "i32", "i1", [2, 3], [0, 1]),
        ("uitofp", "i8", "bf16", [-1], [255]),
        ("sitofp", "i8", "f16", [-1], [-1]),
        ("fptosi", "f32", "i8", [-2.9, 1000, -1000, np.nan], [-2, 127, -128, 0]),
        ("fptoui", "bf16", "i8", [200, -3], [-56, 0]),
        ("bitcast", "i16", "bf16", [0x3FC0], [1.5]),
    ],
)
def test_rounding_and_casts(opcode, source, result, values, expected):
    assert same_bits(elementwise(opcode, source, result)(array(values, source)), array(expected, result))


def test_scalar_integers_wrap():
    body = """%y = arith.muli %x, %x : i8
        %big = arith.cmpi ugt, %x, %y : i8
        %low, %high = arith.mulsi_extended %x, %x : i8
        %sum, %carry = arith.addui_extended %x, %x : i8, i1
        return %y, %big, %high, %carry : i8, i1, i8, i1"""
    assert run("(%x: i8) -> (i8, i1, i8, i1)", body, 156) == (16, 1, 39, 1)


def test_bf16_rounds_after_each_op_but_a_reduction_is_one_op():
    body = """%n = memref.dim %m, %c0 : memref<4096xbf16>
        %zero = arith.constant 0.0 : bf16
        %serial = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zero) -> bf16 {
          %x = memref.load %m[%i] : memref<4096xbf16>
          %next = arith.addf %sum, %x : bf16
          scf.yield %next : bf16
        }
        %all = vector.load %m[%c0] : memref<4096xbf16>, vector<4096xbf16>
        %once = vector.reduction <add>, %all : vector<4096xbf16> into bf16
        return %serial, %once : bf16, bf16"""
    assert run("(%m: memref<4096xbf16>) -> (bf16, bf16)", body, array([1] * 4096, "bf16")) == (256, 4096)


@pytest.mark.parametrize(
    ("low", "last", "expected"),
    [
        (-128, "arith.trunci %clamped : vector<6xi32> to vector<6xi8>", [1, 2, -1, -2, 127, -128]),
        (-100, "arith.trunci %clamped : vector<6xi32> to vector<6xi8>", [1, 1, -2, -2, 127, -100]),
        (-128, "arith.trunci %shifted : vector<6xi32> to vector<6xi8>", [1, 1, -2, -2, -1, 0]),
    ],
)
def test_only_shift_saturate_and_truncate_together_round_half_up(low, last, expected):
    body = f"""%by = arith.constant dense<4> : vector<6xi32>
        %low = arith.constant dense<{low}> : vector<6xi32>
        %high = arith.constant dense<127> : vector<6xi32>
        %shifted = arith.shrsi %x, %by : vector<6xi32>
        %floor = arith.maxsi %low, %shifted : vector<6xi32>
        %clamped = arith.minsi %floor, %high : vector<6xi32>
        %y = {last}
        return %y : vector<6xi8>"""
    x = array([23, 24, -24, -25, 2**31 - 1, -(2**31)], "i32")
    assert run("(%x: vector<6xi32>) -> vector<6xi8>", body, x)[0].tolist() == expected
