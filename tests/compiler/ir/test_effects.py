import pytest

from herdsim.compiler.frontend.parser import parse
from herdsim.compiler.ir import effects
from support.tensor_text import spelled

ARGS = "%a: m4x4, %b: m4x4, %c: m4x4, %x: i32, %i: index"


def first_op(text):
    source = f"air.channel @ch [1] func.func @f({ARGS}) {{ {text} return }}"
    return parse(spelled(source), "in.mlir").body.ops[1].body.ops[0]


def generic(output_map, yielded):
    maps = f"[affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> {output_map}>]"
    return f"""linalg.generic {{indexing_maps = {maps}, iterator_types = ["parallel", "parallel"]}}
        ins(%a : m4x4) outs(%b : m4x4) {{ ^bb0(%in: i32, %out: i32): linalg.yield {yielded} : i32 }}"""


@pytest.mark.parametrize(
    ("text", "read", "written", "overwritten"),
    [
        ("%y = memref.load %a[%i, %i] : m4x4", "a", "", ""),
        ("memref.store %x, %a[%i, %i] : m4x4", "", "a", ""),
        ("memref.copy %a, %b : m4x4 to m4x4", "a", "b", "b"),
        ("memref.dealloc %a : m4x4", "", "", ""),
        ("linalg.fill ins(%x : i32) outs(%a : m4x4)", "", "a", "a"),
        ("linalg.add ins(%a, %b : m4x4, m4x4) outs(%c : m4x4)", "ab", "c", "c"),
        ("linalg.add ins(%a, %b : m4x4, m4x4) outs(%a : m4x4)", "ab", "a", ""),
        ("linalg.matmul ins(%a, %b : m4x4, m4x4) outs(%c : m4x4)", "abc", "c", ""),
        (generic("(j, i)", "%in"), "a", "b", "b"),
        (generic("(i, j)", "%out"), "ab", "b", ""),
        (generic("(i, i)", "%in"), "a", "b", ""),
        ("air.dma_memcpy_nd (%b[] [] [], %a[] [] []) : (m4x4, m4x4)", "a", "b", "b"),
        ("air.channel.put @ch[] (%a[] [] []) : (m4x4)", "a", "", ""),
        ("air.channel.get @ch[] (%a[0, 0] [4, 4] [1, 4]) : (m4x4)", "", "a", "a"),
        ("air.channel.get @ch[] (%a[0, 0] [4, 4] [0, 1]) : (m4x4)", "", "a", ""),
        ("air.channel.get @ch[] (%a[0, 0] [2, 4] [4, 1]) : (m4x4)", "", "a", ""),
        ("air.segment args(%s=%a) : m4x4 { }", "", "", ""),
        ('"other.op"(%a, %x, %b) : (m4x4, i32, m4x4) -> ()', "ab", "ab", ""),
    ],
)
def test_accesses(text, read, written, overwritten):
    op = first_op(text)
    queries = (effects.reads, effects.writes, effects.overwrites)
    assert ["".join(value.name for value in query(op)) for query in queries] == [read, written, overwritten]


@pytest.mark.parametrize(
    ("text", "source", "allocates", "pure"),
    [
        ("%v = memref.collapse_shape %b [[0, 1]] : m4x4 into m16", "b", False, True),
        ("%m = memref.alloca() : m4", None, True, False),
        ("%y = arith.addi %x, %x : i32", None, False, True),
        ("%y = memref.load %a[%i, %i] : m4x4", None, False, False),
        ("gpu.barrier", None, False, False),
    ],
)
def test_views_allocations_and_purity(text, source, allocates, pure):
    op = first_op(text)
    assert getattr(effects.view_source(op), "name", None) == source
    assert (effects.is_allocation(op), effects.is_pure(op)) == (allocates, pure)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("func.func @f(%m: m4) { return }", False),
        ("func.func private @f(t4)", True),
        ("func.func @f() { %t = tensor.empty() : t4 return }", True),
        ("func.func @f(%v: vector<4xi32>) { %w = iree_gpu.value_barrier %v : vector<4xi32> return }", True),
    ],
)
def test_has_tensors(text, expected):
    assert effects.has_tensors(parse(spelled(text), "in.mlir")) is expected
