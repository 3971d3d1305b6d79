import math

import pytest

from herdsim.compiler.frontend.parser import parse, parse_attribute, parse_type, split_input
from herdsim.compiler.ir.affine import AffineMap, IntegerSet
from herdsim.compiler.ir.attributes import UNIT, DenseArray, DenseElements, Enum, Number, Opaque, Symbol
from herdsim.compiler.ir.types import (
    BF16,
    DYNAMIC,
    F32,
    I1,
    I8,
    I16,
    I32,
    I64,
    INDEX,
    TOKEN,
    FunctionType,
    MemRefType,
    OpaqueType,
    StridedLayout,
    TensorType,
    VectorType,
)
from herdsim.simulator import limits
from herdsim.simulator.diagnostics import HerdsimError, Location
from support.mlir_text import SAMPLES, checked, first, refusal, reprint

ARGUMENTS = "%n: index, %f: f32, %m: memref<4xf32>, %t: tensor<4xf32>, %v: vector<4xf32>"


def in_function(line):
    return f"func.func @f({ARGUMENTS}) {{\n{line}\nreturn\n}}"


@pytest.mark.parametrize(
    ("text", "type"),
    [
        ("memref<4x8xi32, 1 : i32>", MemRefType((4, 8), I32, space=1)),
        ("memref < 4 x ? x\n bf16 , 2 >", MemRefType((4, DYNAMIC), BF16, space=2)),
        ("memref<0x16xindex>", MemRefType((0, 16), INDEX)),
        ("memref<f32>", MemRefType((), F32)),
        ("memref<4xi8, affine_map<(i) -> (i)>>", MemRefType((4,), I8)),
        ("memref<4xi8, strided<[-2], offset: ?>, 1>", MemRefType((4,), I8, StridedLayout((-2,), DYNAMIC), 1)),
        ("memref<2xvector<4xf32>>", MemRefType((2,), VectorType((4,), F32))),
        ("memref<*xf32,2>", OpaqueType("memref<*xf32, 2>")),
        ("tensor<?xi1>", TensorType((DYNAMIC,), I1)),
        ("(i32) -> (!air.async.token)", FunctionType((I32,), (TOKEN,))),
    ],
)
def test_types(text, type):
    assert parse_type(text) == type


@pytest.mark.parametrize(
    ("text", "attribute"),
    [
        ("-7", -7),
        ("0x10 : i64", 16),
        ("200 : i8", Number(-56, I8)),
        ("2.5e1 : bf16", Number(25.0, BF16)),
        ("0xFF800000 : f32", Number(-math.inf, F32)),
        ('{a, "b c" = @"x y"}', {"a": UNIT, "b c": Symbol("x y")}),
        ('"// not a comment"', "// not a comment"),
        ("array<i32>", DenseArray(I32, ())),
        ('dense<"0x0100FFFF"> : tensor<2xi16>', DenseElements(TensorType((2,), I16), (1, -1))),
        ('dense<"0x803F"> : tensor<9xbf16>', DenseElements(TensorType((9,), BF16), (1.0,))),
        ('dense<"0x05"> : vector<3xi1>', DenseElements(VectorType((3,), I1), (1, 0, 1))),
        ("#vector.kind<add>", Enum("vector.kind", "add")),
        ("#a.b<x =   [1,2]>", Opaque("#a.b<x = [1,2]>")),
        ("affine_map<(i)[n] -> (2 * (1 + 2), i - n)>", AffineMap(1, 1, (6, ("+", "d0", ("*", "s0", -1))))),
        ("affine_set<(i) : (3 <= i, i == 0)>", IntegerSet(1, 0, (("+", "d0", -3), "d0"), (False, True))),
    ],
)
def test_attributes(text, attribute):
    assert parse_attribute(text) == attribute


def test_an_op_is_where_it_stands_in_the_text_whatever_its_loc_says():
    text = 'func.func @f(%a: i32 loc("x":1:1)) {\n\n\t%b = ub.poison : i32 loc(#l)  return loc(unknown)\n}\n'
    module = checked(text + '#l = loc(callsite("a"("b.py":9:9) at fused["c"]))')
    assert first(module, "ub.poison").location == Location("test.mlir", 3, 2)
    assert first(module, "func.return").location == Location("test.mlir", 3, 32)


def test_aliases_may_come_after_their_use_and_are_spelled_out():
    text = '"a.b"() {m = #m, o = #x.y<z = #m>} : () -> !t\n'
    text += "#m = affine_map<(i) -> (0)>\n!t = memref<4x!e, #m>\n!e = i8"
    map = "affine_map<(d0) -> (0)>"
    assert f"{{m = {map}, o = #x.y<z = {map}>}} : () -> memref<4xi8, {map}>" in reprint(text)


def test_a_module_is_made_only_where_there_is_none():
    assert parse("module @m {}\n{-# dialect_resources: {} #-}").attr("sym_name") == "m"
    assert [op.name for op in parse("module {}\nmodule {}").body.ops] == ["builtin.module"] * 2
    assert parse("// nothing").body.ops == []


def test_files_as_people_save_them():
    text = SAMPLES["air"]
    saved = "\ufeff// größe ✓\r\n" + text.replace("  ", "\t").replace("\n", "  // é\r\n")
    assert reprint(saved) == reprint(text)
    assert first(parse(saved), "air.herd").location.line == first(parse(text), "air.herd").location.line + 1


def test_split_input_keeps_line_numbers():
    pieces = split_input("module {}\n// -----\r\n\nmodule {}\n// --------\n  // -----\nmodule {}")
    assert [parse(piece).location.line for piece in pieces] == [1, 4, 7]


def test_the_ir_follows_its_conventions():
    air, scf, vector = (checked(SAMPLES[name]) for name in ("air", "scf", "vector"))
    herd, dma = first(air, "air.herd"), first(air, "air.dma_memcpy_nd")
    assert [value.name for value in herd.body.args] == ["tx", "ty", "w", "h", "hb"]
    assert herd.body.ops[-1].name == "air.herd_terminator"
    assert dma.mixed("dst_sizes") == [4, herd.body.args[2]]
    assert first(air, "air.channel.put").attributes["chan_name"] == Symbol("wide")
    assert [len(block.ops) for block in first(scf, "scf.index_switch").blocks] == [1, 2]
    assert first(scf, "scf.if").blocks[1].ops == []
    assert first(scf, "scf.forall").mixed("step") == [1, 1]
    read = first(vector, "vector.transfer_read")
    assert read.attributes == {"permutation_map": AffineMap(2, 0, ("d1",)), "in_bounds": (False,)}
    constants = [op.attributes["value"] for op in checked(SAMPLES["arith"]).body.ops[0].body.ops[:3]]
    assert constants == [Number(1, I1), Number(-128, I8), Number(7, I64)]


def test_a_result_of_the_next_op_is_not_an_operand():
    assert len(parse('func.return\n%a, %b:2 = "x.y"() : () -> (i1, i1, i1)').body.ops) == 2


M, T, V = "memref<4xf32>", "tensor<4xf32>", "vector<4xf32>"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            'air.channel @c [1] {channel_type = "cascade"}',
            'air.channel @c [1] {channel_type = "npu_cascade"}',
        ),
        (f"%x = bufferization.to_memref %t : {M}", f"%x = bufferization.to_buffer %t : {T} to {M}"),
        (f"%x = bufferization.to_tensor %m : {M}", f"%x = bufferization.to_tensor %m : {M} to {T}"),
        ("%x = arith.maxf %f, %f : f32", "%x = arith.maximumf %f, %f : f32"),
        ('%x = arith.cmpf "olt", %f, %f : f32', "%x = arith.cmpf olt, %f, %f : f32"),
        (f"%x = vector.splat %f : {V}", f"%x = vector.broadcast %f : f32 to {V}"),
        (f"%x = vector.extract %v[0] : {V}", f"%x = vector.extract %v[0] : f32 from {V}"),
        (f"%x = vector.extractelement %v[%n : index] : {V}",) * 2,
        (f"%x = vector.insertelement %f, %v[%n : index] : {V}",) * 2,
        (
            f"%x = memref.expand_shape %m [[0, 1]] : {M} into memref<2x2xf32>",
            "[[0, 1]] output_shape [2, 2] :",
        ),
        ("air.partition @p { air.partition_terminator }", "air.segment @p {\n    }"),
        ("air.segment @p args(%a=%f) : f32, f32", "air.segment @p args(%arg0=%f) : f32 {\n    }"),
        ("scf.parallel (%i) = (%n) to (%n) step (%n) { scf.yield }", "step (%n) {\n    }"),
        (
            "%x = scf.parallel (%i) = (%n) to (%n) step (%n) init (%f) -> f32 {"
            " scf.reduce(%f) : f32 { ^bb0(%a: f32, %b: f32): scf.reduce.return %a : f32 } scf.yield }",
            "scf.reduce(%f : f32) {",
        ),
        (
            '"air.channel.put"(%m, %n, %n) {chan_name = @c, operand_segment_sizes = dense<[0, 0, 1, 0, 1, 1]>'
            f" : vector<6xi32>}} : ({M}, index, index) -> ()",
            "air.channel.put @c[] (%m[] [%n] [%n])",
        ),
        (
            f"linalg.map {{ math.exp }} ins(%m : {M}) outs(%m : {M})",
            "(%arg0: f32, %arg1: f32) {\n      %0 = math.exp %arg0 : f32\n      linalg.yield %0 : f32",
        ),
        (
            f"linalg.map ins(%m : {M}) outs(%m : {M}) (%a: f32) {{ linalg.yield %a : f32 }}",
            "(%a: f32, %arg0: f32)",
        ),
        (
            f'"linalg.copy"(%m, %m) <{{operandSegmentSizes = array<i32: 1, 1>}}> ({{ ^bb0(%a: f32, %b: f32):'
            f' "linalg.yield"(%a) : (f32) -> () }}) : ({M}, {M}) -> ()',
            f"linalg.copy ins(%m : {M}) outs(%m : {M})\n",
        ),
    ],
)
def test_other_spellings(old, new):
    assert new in reprint(in_function(old))


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("%x = memref.alloc() : memref<16x, 2>", "syntax", "expected a type, found ','"),
        ("%x = memref.alloc() : memref<16xint>", "syntax", "'int' is not an element type"),
        ("%x = arith.addf %f, %f\n%y = ub.poison : i1", "syntax", "expected ':' after '%f'"),
        ("%x = arith.addf %f, %g : f32", "syntax", "%g is not defined"),
        ("%x = arith.negf %y : f32 %y = ub.poison : f32", "syntax", "%y is not defined at this point"),
        ("%x = arith.negf %f#1 : f32", "syntax", "%f has no result %f#1"),
        ("%f = ub.poison : f32", "syntax", "%f is defined twice"),
        ("%x = arith.negf %f : f16", "syntax", "%f has the type f32, but is used here as f16"),
        ("%x = air.wait_all", "syntax", "air.wait_all has 0 result(s) here, but 1 are named"),
        ("air.launch (%i, %j) in (%s=%n) {}", "syntax", "2 id(s) but 1 size(s)"),
        ("%x = arith.constant 256 : i8", "syntax", "256 does not fit in i8"),
        ("%x = arith.constant 1.5 : i32", "syntax", "1.5 is not a value of type i32"),
        ("%x = arith.constant dense<[1, 2]> : vector<3xi8>", "syntax", "not the shape of vector<3xi8>"),
        ("%x = arith.constant dense<[[1], [1, 2]]> : vector<3xi8>", "syntax", "differ in length"),
        ("%x = arith.cmpi less, %n, %n : index", "syntax", "expected a predicate (eq, ne"),
        ("%x = affine.apply #map(%n)", "syntax", "the alias #map is not defined"),
        ("%x = affine.apply affine_map<(i) -> (i * i)>(%n)", "syntax", "not affine"),
        ("%x = affine.apply affine_map<()[s] -> (s)>(%n)", "syntax", "takes 0 dimension(s) and 1 symbol(s)"),
        ('"memref.alloc"(%n) : (index) -> memref<?xi8>', "syntax", "needs operandSegmentSizes"),
        ('gpu.barrier {a = "open}', "syntax", "no closing quote"),
        ("gpu.barrier {a, a}", "syntax", "'a' is given twice"),
        ("gpu.barrier ×", "syntax", "expected an op, found '×'"),  # noqa: RUF001
        ("spirv.module(npu1) {}", "unsupported", "the op spirv.module is not modelled"),
        ("memref.deallocc %m", "unsupported", "did you mean memref.dealloc?"),
        ('"other.op"() ({ "a.b"() : () -> () ^next: }) : () -> ()', "unsupported", "branches between blocks"),
        ('"cf.br"()[^next] : () -> ()', "syntax", "has no block ^next"),
        ("cf.br ^a ^a: cf.br ^a ^a:", "syntax", "the block ^a is defined twice"),
        ("%x = ub.poison : vector<[4]xf32>", "unsupported", "scalable vectors"),
        ("%x = arith.constant dense_resource<w> : tensor<4xf32>", "unsupported", "dense_resource"),
        (f"%x = arith.constant {'9' * 5000} : i32", "limit", "digits"),
        (f"%x = ub.poison : memref<{'65536x' * 4}i8>", "limit", "more elements than 64 bits"),
        (f"%x = ub.poison : memref<{'1x' * 5000}i8>", "limit", "5000 dimensions"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals_name_the_line(line, code, words):
    diagnostic = refusal(in_function(line))
    assert (diagnostic.code, diagnostic.line) == (code, 2)
    assert words in str(diagnostic)


def test_an_open_brace_is_reported_where_it_opens():
    diagnostic = refusal("\nfunc.func @f() {\n  return\n")
    assert (diagnostic.line, diagnostic.message) == (2, "the '{' of this func.func is never closed")


def test_an_alias_cannot_stand_for_itself():
    assert "in terms of itself" in refusal("#a = [#b]\n#b = [#a]").message


NESTS = {
    "regions": lambda n: "scf.execute_region {" * n + " scf.yield }" * n,
    "generic regions": lambda n: '"a.b"() ({' * n + "}) : () -> ()" * n,
    "lists": lambda n: f"gpu.barrier {{a = {'[' * n}{']' * n}}}",
    "dictionaries": lambda n: f"gpu.barrier {'{a = ' * n}1{'}' * n}",
    "types": lambda n: f"%x = ub.poison : {'(' * n}i1{') -> ()' * n}",
    "dense": lambda n: (
        f"gpu.barrier {{a = [{'[' * (n - 60)}dense<{'[' * 60}1{']' * 60}>"
        f" : vector<{'1x' * 60}i8>{']' * (n - 60)}]}}"
    ),
    "brackets": lambda n: f"gpu.barrier {{a = affine_map<(i) -> ({'(' * n}i{')' * n})>}}",
    "signs": lambda n: f"gpu.barrier {{a = affine_map<(i) -> ({'-' * n}1)>}}",
    "sums": lambda n: f"gpu.barrier {{a = affine_map<(i) -> (i{' + i' * n})>}}",
    "aliases": lambda n: "#a0 = 1\n" + "".join(f"#a{i + 1} = [#a{i}]\n" for i in range(n // 2 + 1)),
}


@pytest.mark.parametrize("kind", NESTS)
def test_nesting_works_up_to_the_limit_and_is_refused_past_it(kind):
    printed = reprint(NESTS[kind](limits.MAX_NESTING - 5))
    assert reprint(printed) == printed
    for depth in (limits.MAX_NESTING + 5, 5000):
        assert refusal(NESTS[kind](depth)).code == "limit"


def test_aliases_cannot_multiply_without_end():
    text = "#a0 = 1\n" + "".join(f"#a{i + 1} = [#a{i}, #a{i}]\n" for i in range(45))
    assert "the aliases stand for more than" in refusal(text).message


def test_text_past_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100)
    assert refusal(" " * 101).code == "limit"
    with pytest.raises(HerdsimError, match="pieces"):
        split_input("// -----\n" * 30)
