import math

import pytest

from herdsim.compiler.frontend.parser import parse_attribute
from herdsim.compiler.ir.attributes import DenseElements, Number
from herdsim.compiler.ir.literals import format_attribute
from herdsim.compiler.ir.ops import Block, Op
from herdsim.compiler.ir.printer import print_op
from herdsim.compiler.ir.types import BF16, F16, F32, F64, I1, I8, I32, FunctionType, ScalarType, VectorType
from support.mlir_text import checked, first, reprint


def function_with(names, arguments=()):
    block = Block([I32] * len(arguments))
    for _ in names:
        block.append(Op("ub.poison", result_types=[I32]))
    for value, name in zip(block.args + [op.result for op in block.ops], [*arguments, *names], strict=True):
        value.name = name
    block.append(Op("func.return"))
    signature = FunctionType((I32,) * len(arguments), ())
    return Op("func.func", attributes={"sym_name": "f", "function_type": signature}, blocks=[block])


@pytest.mark.parametrize(
    ("names", "printed"),
    [
        (["tile", "tile", "tile_1"], ["tile", "tile_2", "tile_1"]),
        (["", "0", "", "0"], ["1", "0", "2", "3"]),
        (["größe", "a[0]", "2nd", "x#1"], ["gr__e", "a_0_", "_2nd", "x"]),
    ],
)
def test_names_are_kept_and_made_unique_and_legal(names, printed):
    module = checked(print_op(function_with(names)))
    assert [op.result.name for op in module.walk() if op.results] == printed


def test_arguments_without_names_are_numbered_as_in_mlir():
    assert "@f(%arg0: i32, %b: i32, %arg1: i32)" in print_op(function_with([], ["", "b", ""]))


def test_a_name_taken_again_inside_a_herd_is_changed_because_mlir_refuses_it():
    text = reprint(
        "func.func @f(%a: i32) { air.segment args(%a=%a) : i32 { %b = arith.addi %a, %a : i32 } return }"
    )
    assert "args(%a_1=%a)" in text
    assert "arith.addi %a_1, %a_1" in text


def test_an_op_prints_alone_with_the_names_of_outer_values():
    module = checked("func.func @f(%a: i32) { %b = arith.addi %a, %a : i32 return }")
    assert print_op(first(module, "arith.addi")) == "%b = arith.addi %a, %a : i32"


def test_a_malformed_op_prints_in_generic_form():
    assert print_op(Op("memref.load", result_types=[I32])) == '%0 = "memref.load"() : () -> i32'


@pytest.mark.parametrize(
    ("attribute", "text"),
    [
        (Number(1, F32), "1.0 : f32"),
        (Number(1e22, F64), "1.0e+22 : f64"),
        (Number(-0.0, F16), "-0.0 : f16"),
        (Number(math.inf, F16), "0x7C00 : f16"),
        (Number(-math.inf, BF16), "0xFF80 : bf16"),
        (Number(255, I8), "-1 : i8"),
        (Number(255, ScalarType("ui8")), "255 : ui8"),
        (Number(-1, I1), "true"),
        (DenseElements(VectorType((2, 1), I8), (1, 2)), "dense<[[1], [2]]> : vector<2x1xi8>"),
        ('a"b\\c\né', '"a\\22b\\5Cc\\0A\\C3\\A9"'),
        ((1, (True, "x")), '[1, [true, "x"]]'),
    ],
)
def test_literals(attribute, text):
    assert format_attribute(attribute) == text
    assert format_attribute(parse_attribute(text)) == text
