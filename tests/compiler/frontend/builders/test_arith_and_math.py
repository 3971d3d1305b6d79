import array

import numpy as np
import pytest

from herdsim.air.dialects import arith, math, ub
from herdsim.air.extras import types as T
from herdsim.air.ir import FloatAttr, IntegerAttr
from herdsim.simulator.diagnostics import UnsupportedError
from support.building import build, builds, refused

FLOAT_BINARY = "addf subf mulf divf remf maximumf minimumf maxnumf minnumf"
INTEGER_BINARY = """addi subi muli divsi divui ceildivsi ceildivui floordivsi remsi remui andi ori xori
    shli shrsi shrui maxsi maxui minsi minui"""
FLOAT_UNARY = """absf acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor
    log log10 log1p log2 round roundeven rsqrt sin sinh sqrt tan tanh trunc"""


def cases(dialect, names, arity, type):
    return [(dialect, name, arity, type) for name in names.split()]


@pytest.mark.parametrize(
    ("dialect", "name", "arity", "type"),
    cases(arith, FLOAT_BINARY, 2, "bf16")
    + cases(arith, INTEGER_BINARY, 2, "vector<4xi32>")
    + cases(arith, "negf", 1, "f32")
    + cases(math, FLOAT_UNARY, 1, "vector<8xf32>")
    + cases(math, "absi ctlz cttz ctpop", 1, "i16")
    + cases(math, "atan2 copysign powf", 2, "f32")
    + cases(math, "ipowi", 2, "i32")
    + cases(math, "fma", 3, "f64"),
)
def test_ops_that_keep_their_type(dialect, name, arity, type):
    op_name = f"{dialect.__name__.rpartition('.')[2]}.{name}"
    (view,) = (c for c in vars(dialect).values() if getattr(c, "OPERATION_NAME", "") == op_name)
    line = f"{op_name} {', '.join(['%x'] * arity)} : {type}"

    @builds(f"%x: {type}", f"%0 = {line}\n%1 = {line}")
    def _(x):
        assert getattr(dialect, name)(*[x] * arity).type == view(*[x] * arity).result.type == x.type


@pytest.mark.parametrize(
    ("name", "source", "target"),
    [
        ("extf", "bf16", "f32"),
        ("truncf", "f32", "bf16"),
        ("extsi", "i8", "i32"),
        ("extui", "i8", "i32"),
        ("trunci", "i32", "i8"),
        ("sitofp", "i32", "f32"),
        ("uitofp", "i32", "f32"),
        ("fptosi", "f32", "i32"),
        ("fptoui", "f32", "i32"),
        ("bitcast", "f32", "i32"),
        ("index_cast", "index", "i32"),
        ("index_castui", "i32", "index"),
    ],
)
def test_casts(name, source, target):
    @builds(f"%x: {source}", f"%0 = arith.{name} %x : {source} to {target}")
    def _(x):
        getattr(arith, name)(getattr(T, target)(), x)


def test_comparisons_and_flags():
    @builds(
        "%i: i32, %v: vector<4xf32>",
        """%0 = arith.cmpi sge, %i, %i : i32
        %1 = arith.cmpf ogt, %v, %v : vector<4xf32>
        %2 = arith.select %1, %v, %v : vector<4xi1>, vector<4xf32>
        %3 = arith.addi %i, %i overflow<nsw> : i32
        %4 = arith.mulf %v, %v fastmath<nnan,contract> : vector<4xf32>
        %5:2 = arith.mulsi_extended %i, %i : i32
        %6 = ub.poison : f32""",
    )
    def _(i, v):
        arith.cmpi(arith.CmpIPredicate.sge, i, i)
        arith.SelectOp(arith.CmpFOp(arith.CmpFPredicate.OGT, v, v), v, v)
        arith.addi(i, i, overflow_flags=arith.IntegerOverflowFlags.nsw)
        arith.MulFOp(lhs=v, rhs=v, fastmath=arith.FastMathFlags.nnan | arith.FastMathFlags.contract)
        assert len(arith.mulsi_extended(i, i)) == 2
        ub.poison(T.f32())


def test_constants():
    @builds(
        "",
        """%0 = arith.constant 3 : index
        %1 = arith.constant -1 : i8
        %2 = arith.constant 7 : i64
        %3 = arith.constant true
        %4 = arith.constant 0.5 : bf16
        %5 = arith.constant 2.0 : f32
        %6 = arith.constant dense<[1, 2]> : vector<2xi32>""",
    )
    def _():
        assert arith.ConstantOp.create_index(3).literal_value == 3
        arith.constant(T.i8(), 255)
        arith.ConstantOp(T.i64(), IntegerAttr.get(T.i64(), 7))
        arith.constant(T.bool(), True)
        arith.constant(T.bf16(), 0.5)
        arith.ConstantOp(FloatAttr.get(T.f32(), 2.0), None)
        arith.constant(T.vector(2, T.i32()), array.array("i", [1, 2]))


def test_numbers_of_other_kinds_are_taken_where_the_meaning_is_clear():
    @builds(
        "%i: index",
        """%0 = arith.constant 4 : i32
        %1 = arith.constant 0.0 : f32
        %2 = arith.constant dense<1.5> : vector<4xf32>
        %3 = arith.constant 16 : index
        %4 = arith.muli %i, %3 : index""",
    )
    def _(i):
        arith.constant(T.i32(), np.int64(4))
        arith.constant(T.f32(), 0)
        arith.constant(T.vector(4, T.f32()), np.float32(1.5))
        arith.muli(i, 16)


def test_misuse():
    refused("type i32 must be an integer, not the float 0.5", lambda: arith.constant(T.i32(), 0.5))
    assert "T.i32()" in refused("must be a type", lambda: arith.constant(T.i32, 1)).hint
    assert "arith.constant" in refused("`rhs` of arith.addi", lambda x: arith.addi(x, 1), "i32").hint
    refused("CmpIPredicate", lambda x: arith.cmpi(arith.CmpFPredicate.OGT, x, x), "i32")
    assert (
        "AddIOp(lhs, rhs"
        in refused("missing a required argument: 'rhs'", lambda x: arith.addi(x), "i32").hint
    )
    with pytest.raises(UnsupportedError, match=r"no `\*` for BlockArgument.*\nfix: use arith.muli"):
        build(lambda x: x * 4, "index")
