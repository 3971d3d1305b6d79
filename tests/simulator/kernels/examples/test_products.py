import numpy as np
import pytest
from ml_dtypes import bfloat16

from support.stand_ins import assert_rounded, blocks, call, integers, normal, wide, zeros

MATMUL = "op_has_no_registered_library_name"


@pytest.mark.parametrize("result", [bfloat16, np.float32])
@pytest.mark.parametrize(("r", "s", "t"), [(4, 8, 4), (8, 8, 8)])
def test_packed_bf16(r, s, t, result):
    a, b, c = normal(16, 24), normal(24, 32), normal(16, 32, dtype=result)
    packed = blocks(c, r, t)[None, None]
    call("mm.o", MATMUL, blocks(a, r, s)[None, None], blocks(b, s, t)[None, None], packed)
    assert_rounded(packed, blocks(wide(c) + wide(a) @ wide(b), r, t))


@pytest.mark.parametrize(
    ("source", "result", "r", "s", "t"),
    [(np.int8, np.int16, 4, 8, 8), (np.int8, np.int32, 8, 8, 8), (np.int16, np.int16, 8, 2, 8)],
)
def test_packed_integers_wrap(source, result, r, s, t):
    a, b, c = integers(16, 24, dtype=source), integers(24, 32, dtype=source), integers(16, 32, dtype=result)
    packed = blocks(c, r, t)
    call("mm.o", MATMUL, blocks(a, r, s), blocks(b, s, t), packed)
    assert np.array_equal(packed, blocks((c + a.astype(np.int64) @ b).astype(result), r, t))


@pytest.mark.parametrize(
    ("file", "name"), [("mm.o", "matmul_scalar_bf16_bf16"), ("ffn_kernels.o", "matmul_bf16")]
)
def test_row_major(file, name):
    a, b, c = normal(3, 5), normal(5, 7), normal(3, 7)
    expected = wide(c) + wide(a) @ wide(b)
    call(file, name, a.ravel(), b.ravel(), c.ravel())
    assert_rounded(c, expected)


def test_matvec_overwrites_only_its_rows():
    a, x, y = normal(3, 128), normal(128), normal(8)
    expected = wide(y)
    expected[4:7] = wide(a) @ wide(x)
    call("mv.o", "matvec_vectorized_bf16_bf16", 3, 128, 4, a, x, y)
    assert_rounded(y, expected)


@pytest.mark.parametrize(
    ("file", "name", "operands"),
    [
        ("mv_bf16.o", "matvec_vectorized_bf16", lambda a, x: (a.ravel(), x)),
        ("ffn_kernels.o", "matvec_vectorized_bf16_bf16", lambda a, x: (blocks(a, 1, 2).ravel(), x)),
        ("vm.o", "vecmat_bf16_bf16", lambda a, x: (x, a.T.copy())),
    ],
)
def test_matvec_accumulates(file, name, operands):
    a, x, y = normal(16, 32), normal(32), normal(16)
    expected = wide(y) + wide(a) @ wide(x)
    call(file, name, *operands(a, x), y)
    assert_rounded(y, expected)


def test_residual():
    partial, residual, out = normal(4), normal(16), zeros(4)
    call("mv_bf16.o", "partial_plus_r_bf16", partial, residual, 8, out)
    assert_rounded(out, wide(partial) + wide(residual[8:12]))


def test_vecmat_i8():
    x, b, y = integers(32), integers(32, 24), integers(24, dtype=np.int32, limit=1000)
    expected = y + x.astype(np.int32) @ b
    call("vm.o", "vecmat_i8_i32", x.reshape(2, 16), blocks(b, 16, 8), y.reshape(3, 8))
    assert np.array_equal(y, expected)


def test_vecmat_with_scales():
    x, b = integers(96, limit=4), integers(96, 16, limit=4)
    x_scales, b_scales, y = (normal(*shape, dtype=np.float32) for shape in [(3,), (3, 16), (16,)])
    expected = y + (x * wide(x_scales).repeat(32)) @ (b * wide(b_scales).repeat(32, axis=0))
    call("vm.o", "vecmat_i8_f32_i32_32", x, x_scales, blocks(b, 16, 8), blocks(b_scales, 1, 8), y)
    assert_rounded(y, expected)
