"""The linalg dialect, lowered and run, against NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from support.core_code import array, code_of, run


def memref(shape, dtype):
    return f"memref<{''.join(f'{size}x' for size in shape)}{dtype}>"


def linalg(head, shapes, dtypes="i32", tail="", *, dynamic=False):
    """Run an op on small random operands. Returns them as they were, and the output."""
    dtypes = dtypes.split() * (len(shapes) if " " not in dtypes else 1)
    rng = np.random.default_rng(1)
    arrays = [array(rng.integers(1, 9, shape), dtype) for shape, dtype in zip(shapes, dtypes, strict=True)]
    before = [x.astype(np.float64) for x in arrays]
    types = [memref("?" * x.ndim if dynamic else x.shape, d) for x, d in zip(arrays, dtypes, strict=True)]
    names = [f"%m{i}" for i in range(len(shapes))]
    operands = f"ins({', '.join(names[:-1])} : {', '.join(types[:-1])}) outs({names[-1]} : {types[-1]})"
    run(
        f"({', '.join(map(': '.join, zip(names, types, strict=True)))})",
        f"linalg.{head} {operands} {tail}",
        *arrays,
    )
    return before, arrays[-1]


@pytest.mark.parametrize("dtypes", ["i32", "i8 i8 i32", "bf16 bf16 f32", "f64"])
@pytest.mark.parametrize(
    ("name", "letters"),
    [
        ("dot", "k,k,"),
        ("matvec", "mk,k,m"),
        ("vecmat", "k,kn,n"),
        ("matmul", "mk,kn,mn"),
        ("matmul_transpose_b", "mk,nk,mn"),
        ("batch_matmul", "bmk,bkn,bmn"),
        ("batch_reduce_matmul", "bmk,bkn,mn"),
        ("mmt4d", "mkbc,nkdc,mnbd"),
    ],
)
def test_products_add_to_their_output(name, letters, dtypes):
    sizes = {"b": 2, "c": 1, "d": 3, "m": 24, "n": 20, "k": 18}
    shapes = [[sizes[letter] for letter in operand] for operand in letters.split(",")]
    (a, b, c), out = linalg(name, shapes, dtypes, dynamic=dtypes == "f64")
    assert np.array_equal(out, c + np.einsum("->".join(letters.rsplit(",", 1)), a, b))


def test_large_integer_products_wrap():
    a, b = np.random.default_rng(2).integers(-(2**31), 2**31, (2, 32, 32), np.int32)
    c, m = np.zeros_like(a), memref((32, 32), "i32")
    run(f"(%a: {m}, %b: {m}, %c: {m})", f"linalg.matmul ins(%a, %b : {m}, {m}) outs(%c : {m})", a, b, c)
    assert np.array_equal(c, (a.astype(object) @ b.astype(object) + 2**31) % 2**32 - 2**31)


def test_a_bf16_matmul_rounds_once():
    a, c, m = array([1] * 1024, "bf16"), array(0, "bf16"), memref([1024], "bf16")
    run(f"(%a: {m}, %c: memref<bf16>)", f"linalg.dot ins(%a, %a : {m}, {m}) outs(%c : memref<bf16>)", a, c)
    assert c == 1024


@pytest.mark.parametrize(
    ("name", "dtype", "function"),
    [
        ("add", "i32", np.add),
        ("sub", "bf16", np.subtract),
        ("mul", "i8", np.multiply),
        ("div", "i32", np.floor_divide),
        ("max", "f32", np.maximum),
        ("min", "i16", np.minimum),
        ("powf", "f64", np.power),
        ("exp", "f64", np.exp),
        ("square", "i32", np.square),
        ("reciprocal", "f64", np.reciprocal),
        ("copy", "f16", np.positive),
    ],
)
def test_named_elementwise_ops(name, dtype, function):
    before, out = linalg(name, [(3, 5)] * (function.nin + 1), dtype, dynamic=dtype == "i32")
    assert np.array_equal(out, function(*before[:-1]))


def test_ops_that_rearrange():
    (x, _), out = linalg("transpose", [(2, 3, 4), (4, 2, 3)], tail="permutation = [2, 0, 1]")
    assert np.array_equal(out, x.transpose(2, 0, 1))
    (x, _), out = linalg("broadcast", [(3,), (3, 4)], tail="dimensions = [1]")
    assert np.array_equal(out, np.repeat(x[:, None], 4, 1))
    (x, _), out = linalg("copy", [(3,), (3,)], "i8 f32")
    assert np.array_equal(out, x)


def test_reduce_and_map():
    body = "(%a: i32, %b: i32) { %c = arith.subi %b, %a : i32 linalg.yield %c : i32 }"
    (x, start), out = linalg("reduce", [(2, 3, 4), (3,)], tail=f"dimensions = [0, 2] {body}")
    assert np.array_equal(out, start - x.sum((0, 2)))
    (x, y, _), out = linalg("map { arith.muli }", [(5,)] * 3)
    assert np.array_equal(out, x * y)


def test_convolution_and_pooling():
    steps = "{strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}"
    (x, w, start), out = linalg(f"conv_2d_nhwc_hwcf {steps}", [(1, 7, 5, 2), (3, 2, 2, 4), (1, 3, 4, 4)])
    windows = sliding_window_view(x, (3, 2), (1, 2))[:, ::2]
    assert np.array_equal(out, start + np.einsum("nhwcyz,yzcf->nhwf", windows, w))
    (x, _, start), out = linalg(f"pooling_nhwc_max {steps}", [(1, 7, 5, 2), (3, 2), (1, 3, 4, 2)])
    assert np.array_equal(out, np.maximum(start, sliding_window_view(x, (3, 2), (1, 2))[:, ::2].max((4, 5))))


def generic(maps, kinds):
    listed = ", ".join(f"affine_map<(i, j) -> ({results})>" for results in maps)
    return f"generic {{indexing_maps = [{listed}], iterator_types = {kinds}}}".replace("'", '"')


def test_generic_with_indices_and_a_skewed_map():
    body = """{ ^bb0(%x: i32, %old: i32):
        %j = linalg.index 1 : index
        %n = arith.index_cast %j : index to i32
        %y = arith.muli %x, %n : i32
        linalg.yield %y : i32 }"""
    (x, _), out = linalg(generic(["i + j", "i, j"], ["parallel"] * 2), [(6,), (3, 4)], tail=body)
    assert np.array_equal(out, sliding_window_view(x, 4) * np.arange(4))


def test_a_generic_that_multiplies_and_adds_is_one_instruction():
    a, b, c = memref((2, 2), "i8"), memref([2], "i8"), memref([2], "i32")
    head = generic(["i, j", "j", "i"], ["parallel", "reduction"])
    body = f"""linalg.{head} ins(%a, %b : {a}, {b}) outs(%c : {c}) {{
        ^bb0(%x: i8, %y: i8, %z: i32):
          %p = arith.extui %x : i8 to i32
          %q = arith.extsi %y : i8 to i32
          %r = arith.muli %q, %p : i32
          %s = arith.addi %r, %z : i32
          linalg.yield %s : i32 }}"""
    signature, out = f"(%a: {a}, %b: {b}, %c: {c})", array([0, 1], "i32")
    run(signature, body, array([[-1, 0], [1, 1]], "i8"), array([-2, 3], "i8"), out)
    assert out.tolist() == [-510, 2]
    assert [instruction.opcode for instruction in code_of(signature, body).block.body] == ["matmul"]


def test_pack_pads_and_unpack_undoes_it():
    plain, packed = memref((5, 4), "i32"), memref((2, 2, 3, 2), "i32")
    tiling = "outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [3, 2]"
    body = f"""linalg.pack %a padding_value(%x : i32) {tiling} into %p : {plain} -> {packed}
        linalg.unpack %p {tiling} into %b : {packed} -> {plain}"""
    a, p = np.arange(20, dtype=np.int32).reshape(5, 4), np.zeros((2, 2, 3, 2), np.int32)
    b = np.zeros_like(a)
    run(f"(%a: {plain}, %p: {packed}, %b: {plain}, %x: i32)", body, a, p, b, -1)
    assert np.array_equal(p, np.vstack([a, [-1] * 4]).reshape(2, 3, 2, 2).transpose(2, 0, 1, 3))
    assert np.array_equal(a, b)


def test_softmax():
    (x, _), out = linalg("softmax dimension(1)", [(2, 5, 3)] * 2, "f32")
    assert np.allclose(out, np.exp(x) / np.exp(x).sum(1, keepdims=True))


def test_a_quantized_matmul_subtracts_its_zero_points():
    m, n = memref((1, 1), "i8"), memref((1, 1), "i32")
    body = f"linalg.quantized_matmul ins(%a, %a, %x, %y : {m}, {m}, i32, i32) outs(%c : {n})"
    c = array([[1]], "i32")
    run(f"(%a: {m}, %x: i32, %y: i32, %c: {n})", body, array([[-100]], "i8"), 100, -110, c)
    assert c.item() == 1 - 200 * 10
