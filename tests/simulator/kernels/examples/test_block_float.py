import math

import numpy as np
import pytest
from ml_dtypes import bfloat16

from support.stand_ins import assert_rounded, blocks, call, integers, normal, wide, zeros


def encoded(matrix):
    """A matrix's bytes in bfp16, and the values that they hold."""
    data, held = [], wide(matrix)
    for top in range(0, held.shape[0], 8):
        for left in range(0, held.shape[1], 8):
            for values in held[top : top + 8, left : left + 8]:
                exponent = math.frexp(max(abs(values)))[1] - 1
                mantissas = [math.floor(value * 64 / 2**exponent) for value in values]
                data += [exponent + 127, *(mantissa % 256 for mantissa in mantissas)]
                values[:] = np.array(mantissas) * 2.0**exponent / 64
    return np.array(data, np.uint8).view(np.int8), held


def test_the_sum_is_stored_as_bfp16_again():
    (a, a_values), (b, b_values), (c, c_values) = (
        encoded(normal(*s)) for s in [(16, 24), (32, 24), (16, 32)]
    )
    call("mm_bfp.o", "matmul_vectorized_bfp16", a, b, c)
    assert np.array_equal(c, encoded(c_values + a_values @ b_values.T)[0])


@pytest.mark.parametrize(("name", "dtype"), [("bfp16_to_bf16_mn", bfloat16), ("bfp16_to_f32_mn", np.float32)])
def test_widening_and_zeroing(name, dtype):
    (packed, values), out = encoded(normal(16, 16)), zeros(256, dtype=dtype)
    call("mm_bfp.o", name, packed, out)
    assert np.array_equal(wide(out), blocks(values, 8, 8, by_rows=True).ravel())
    call("mm_bfp.o", "zero_kernel", packed)
    call("mm_bfp.o", name, packed, out)
    assert not out.any()


def test_bf16_by_bfp16():
    a, (b, b_values), c = normal(16, 24), encoded(normal(32, 24)), normal(16, 32, dtype=np.float32)
    packed = blocks(c, 8, 8)
    call("mm_bf16_x_bfp16.o", "matmul_bf16_x_bfp16_packed_f32", blocks(a, 8, 8, by_rows=True), b, packed)
    assert_rounded(packed, blocks(c + wide(a) @ b_values.T, 8, 8))


def test_shuffle_and_back():
    rows, blocked, again = integers(16, 27), zeros(432, dtype=np.int8), zeros(16, 27, dtype=np.int8)
    call("mm_bfp.o", "scalar_shuffle", rows, blocked, 24, 16, 0)
    call("mm_bfp.o", "scalar_shuffle", blocked, again, 24, 16, 1)
    assert np.array_equal(blocked, blocks(rows, 8, 9, by_rows=True).ravel())
    assert np.array_equal(again, rows)


def test_the_error_of_a_long_sum_is_that_of_hardware():
    """MLIR-AIR's bfp16 example reports a mean relative error of 0.27 on a Strix NPU after 32 calls."""
    total, exact, out = zeros(1152, dtype=np.int8), np.zeros((32, 32)), zeros(1024, dtype=np.float32)
    for step in range(32):
        a, b = (normal(32, 64, dtype=np.float32, seed=2 * step + side) / 2048**0.5 for side in (0, 1))
        call("mm_bfp.o", "matmul_vectorized_bfp16", encoded(a)[0], encoded(b)[0], total)
        exact += a @ b.T
    call("mm_bfp.o", "bfp16_to_f32_mn", total, out)
    error = abs(out - blocks(exact, 8, 8, by_rows=True).ravel()).mean() / abs(exact).mean()
    assert error == pytest.approx(0.27, abs=0.03)
