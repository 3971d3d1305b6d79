import threading

import ml_dtypes
import numpy as np
import pytest

from herdsim.air import ir
from herdsim.air.dialects import arith, func, scf
from herdsim.air.extras import types as T
from herdsim.compiler.frontend.builders.errors import BuilderError
from herdsim.compiler.frontend.builders.types import type_mapper
from herdsim.simulator.diagnostics import InputError, UnsupportedError
from support.building import build

DYNAMIC = ir.ShapedType.get_dynamic_size()
TEXT = """
func.func @f(%x: i32) -> i32 {
  %sum = arith.addi %x, %x : i32
  %square = arith.muli %sum, %sum : i32
  return %square : i32
}
"""


@pytest.mark.parametrize(
    ("type", "text"),
    [
        (T.bool(), "i1"),
        (T.ui8(), "ui8"),
        (T.bf16(), "bf16"),
        (T.index(), "index"),
        (T.vector(4, 8, T.f16()), "vector<4x8xf16>"),
        (T.tensor(DYNAMIC, T.i64()), "tensor<?xi64>"),
        (T.memref(T.f32()), "memref<*xf32>"),
        (T.memref(4, T.i8(), memory_space=2), "memref<4xi8, 2>"),
        (
            ir.MemRefType.get([4], T.i8(), ir.StridedLayoutAttr.get(DYNAMIC, [2])),
            "memref<4xi8, strided<[2], offset: ?>>",
        ),
        (T.function(inputs=[T.i8()], results=[]), "(i8) -> ()"),
    ],
    ids=str,
)
def test_types_print_and_parse(type, text):
    assert str(type) == text
    assert {ir.Type.parse(text)} == {type}


def test_types_can_be_inspected():
    space = ir.IntegerAttr.get(T.i32(), 2)
    tile = ir.MemRefType(ir.MemRefType.get(shape=(4, 8), element_type=T.bf16(), memory_space=space))
    assert (tile.shape, tile.rank, tile.element_type.width, tile.memory_space) == ([4, 8], 2, 16, space)
    assert tile.get_strides_and_offset() == ([8, 1], 0)
    assert isinstance(tile.element_type, ir.FloatType)
    assert not ir.VectorType.isinstance(tile)
    with pytest.raises(ValueError, match="must be a VectorType"):
        ir.VectorType(tile)


@pytest.mark.parametrize(
    ("dtype", "name"),
    [(np.int8, "i8"), (np.uint16, "ui16"), (np.dtype("f4"), "f32"), (ml_dtypes.bfloat16, "bf16")],
)
def test_type_mapper(dtype, name):
    assert str(type_mapper(dtype)) == name


@pytest.mark.parametrize("dtype", [None, np.complex64, "nonsense", T.i32()], ids=str)
def test_type_mapper_refuses_the_rest(dtype):
    with pytest.raises(BuilderError, match="NumPy integer or float"):
        type_mapper(dtype)


@pytest.mark.parametrize(
    ("attribute", "text"),
    [
        (ir.IntegerAttr.get(T.i32(), 2), "2 : i32"),
        (ir.IntegerAttr.get(T.i64(), 2), "2 : i64"),
        (ir.BoolAttr.get(False), "false"),
        (ir.FloatAttr.get_f32(0.5), "0.5 : f32"),
        (ir.StringAttr.get('a"b'), r'"a\22b"'),
        (ir.FlatSymbolRefAttr.get("f"), "@f"),
        (ir.ArrayAttr.get([ir.UnitAttr.get(), ir.TypeAttr.get(T.i8())]), "[unit, i8]"),
        (ir.DictAttr.get({"a": ir.BoolAttr.get(True)}), "{a = true}"),
        (ir.DenseI32ArrayAttr.get([1, 2]), "array<i32: 1, 2>"),
        (ir.DenseElementsAttr.get(np.array([[1], [255]], np.uint8)), "dense<[[1], [-1]]> : tensor<2x1xi8>"),
        (
            ir.DenseElementsAttr.get(np.array([0x3FC0, 0], np.uint16), type=T.bf16()),
            "dense<[1.5, 0.0]> : tensor<2xbf16>",
        ),
        (
            ir.DenseElementsAttr.get_splat(T.vector(4, T.f32()), ir.FloatAttr.get_f32(2)),
            "dense<2.0> : vector<4xf32>",
        ),
        (ir.AffineMapAttr.get(ir.AffineMap.get_permutation([1, 0])), "affine_map<(d0, d1) -> (d1, d0)>"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_attributes_print_and_parse(attribute, text):
    assert ir.Attribute.parse(text) == attribute == ir.Attribute.parse(str(attribute))


def test_affine_expressions():
    d0, s0 = ir.AffineDimExpr.get(0), ir.AffineExpr.get_symbol(0)
    results = [2 * d0 + s0 - 3, ir.AffineExpr.get_floor_div(d0, ir.AffineConstantExpr.get(4)), s0 % 2]
    assert str(ir.AffineMap.get(1, 1, results)) == "(d0)[s0] -> (d0 * 2 + s0 - 3, d0 floordiv 4, s0 mod 2)"
    with pytest.raises(BuilderError, match="uses s0, but only 1 dimensions and 0 symbols"):
        ir.AffineMap.get(1, 0, [s0])


def test_text_in_a_script_keeps_the_lines_of_the_script():
    add = ir.Module.parse(TEXT, context=ir.Context()).op.body.ops[0].body.ops[0]
    with open(__file__, encoding="utf-8") as script:
        assert script.readlines()[add.location.line - 1].strip().startswith("%sum = arith.addi")
    assert add.location.file == __file__


def test_bad_text_says_where_it_was_parsed():
    with pytest.raises(InputError, match=r"<text parsed at .*test_ir_objects.py:\d+>:1"):
        ir.Module.parse("func.func @f(%")
    with pytest.raises(InputError, match="cannot read the type") as raised:
        ir.Type.parse("memref<4")
    assert raised.value.diagnostic.file == __file__


def test_a_module_prints_with_numbered_arguments_and_named_results():
    def body(x):
        for _ in scf.for_(x, x, x):
            scf.yield_([])

    assert "scf.for %arg1 = %arg0 to %arg0 step %arg0" in str(build(body, "index"))
    assert "%sum = arith.addi %arg0, %arg0" in str(ir.Module.parse(TEXT))


def test_walking_a_parsed_module():
    module = ir.Module.parse(TEXT)
    (function,) = module.body.operations
    assert isinstance(function, func.FuncOp)
    assert function == ir.SymbolTable(module.operation)["f"]
    assert (function.name.value, function.operation.name) == ("f", "func.func")
    add, multiply, _ = function.body.blocks[0]
    assert multiply.lhs.owner == add
    assert [use.operand_number for use in add.result.uses] == [0, 1]

    seen = []

    def visit(op):
        seen.append(op.name)
        return ir.WalkResult.INTERRUPT if op.name == "arith.muli" else ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    module.operation.walk(visit, ir.WalkOrder.PRE_ORDER)
    assert seen == ["arith.addi", "arith.muli", "builtin.module", "func.func", "arith.addi", "arith.muli"]


def test_editing_a_parsed_module():
    module = ir.Module.parse(TEXT)
    function = module.body.operations[0]
    add, multiply, _ = function.entry_block.operations
    with pytest.raises(BuilderError, match=r"arith.muli at .* uses it"):
        add.erase()
    with module.context, ir.Location.unknown():
        difference = arith.SubIOp(add.lhs, add.rhs, ip=ir.InsertionPoint(multiply))
    add.result.replace_all_uses_with(difference.result)
    add.erase()
    multiply.operands[1] = function.arguments[0]
    function.attributes["llvm.emit_c_interface"] = ir.UnitAttr.get()
    function.sym_name = "g"
    assert module.operation.verify()
    assert str(module).split("\n")[1:4] == [
        "  func.func @g(%arg0: i32) -> i32 attributes {llvm.emit_c_interface} {",
        "    %0 = arith.subi %arg0, %arg0 : i32",
        "    %square = arith.muli %0, %arg0 : i32",
    ]


def test_building_without_the_decorator():
    with ir.Context(), ir.Location.file("model.py", 7, 1):
        module = ir.Module.create()
        function = func.FuncOp("f", ([], []))
        module.body.append(function)
        with ir.InsertionPoint(function.add_entry_block()):
            ir.Operation.create("func.return")
    assert module.operation.verify()
    assert function.op.location == ("model.py", 7, 1)


def test_an_op_with_nowhere_to_go_is_refused():
    with pytest.raises(BuilderError, match="outside any module"):
        arith.constant(T.i32(), 1)


def test_a_second_block_is_unsupported():
    with pytest.raises(UnsupportedError, match="several blocks"):
        ir.Module.parse(TEXT).body.operations[0].body.blocks.append()


def test_each_thread_has_its_own_insertion_point():
    seen = []
    with ir.InsertionPoint(ir.Module.create().body):
        thread = threading.Thread(target=lambda: seen.append(ir.InsertionPoint.current))
        thread.start()
        thread.join()
    assert seen == [None]
