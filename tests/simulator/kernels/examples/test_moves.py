import numpy as np
import pytest

from support.stand_ins import assert_rounded, call, integers, normal, zeros


@pytest.mark.parametrize("value", [(), (0.0,)])
def test_fill_with_or_without_its_value(value):
    tile = normal(1, 1, 2, 2, 4, 4)
    call("mm.o", "linalg_fill_bf16_view1x1x2x2x4x4xbf16as2", *value, tile)
    assert not tile.any()


def test_narrowing_rounds_to_even():
    out = zeros(3)
    call("mm.o", "f32_to_bf16_mn", np.float32([1 + 2**-8, 1 + 3 * 2**-8, -2]), out)
    assert out.tolist() == [1, 1 + 2**-6, -2]


def test_narrowing_a_part():
    source, out = normal(48, dtype=np.float32), zeros(32)
    call("mm.o", "f32_to_bf16_n", source, out, 16)
    assert_rounded(out, [*source[:16], *[0] * 16])


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32])
@pytest.mark.parametrize(("name", "extent"), [("passThroughLine", [128]), ("passThroughTile", [2, 64])])
def test_pass_through(name, extent, dtype):
    source, out = integers(192, dtype=dtype), zeros(192, dtype=dtype)
    call("passThrough.cc.o", name, source, out, *extent)
    assert out.tolist() == [*source[:128], *[0] * 64]


def test_a_matrix_says_how_to_transpose_it():
    source, out = normal(3, 5), zeros(5, 3)
    call("transpose.o", "transpose_bf16", source, out)
    assert np.array_equal(out, source.T)


def test_copy():
    source, out = normal(3, 48), zeros(3, 48)
    call("rope.o", "vector_copy_bf16_144_16", source, out)
    assert np.array_equal(out, source)
