import numpy as np
import pytest

from herdsim.simulator.diagnostics import UnsupportedError
from support.stand_ins import assert_rounded, beside, call, integers, normal, wide, zeros


def quantised(rows, columns, group):
    """A packed tile, and the weights that it stands for."""
    nibbles = integers(rows, columns, dtype=np.uint8, limit=15)
    scales, points = (
        normal(columns // group, rows),
        integers(columns // group, rows, dtype=np.uint8, limit=15),
    )
    weights = [
        [
            (int(nibbles[i, j]) - int(points[j // group, i])) * float(scales[j // group, i])
            for j in range(columns)
        ]
        for i in range(rows)
    ]
    data = (nibbles[:, ::2] + 16 * nibbles[:, 1::2]).tobytes() + scales.tobytes() + points.tobytes()
    return np.frombuffer(data + bytes(-len(data) % 4), np.int8), np.array(weights)


@pytest.mark.parametrize(("count", "group"), [(256, 128), (256, 32), (64, 64)])
def test_the_group_size_follows_from_the_tiles_size(count, group):
    (tile, weights), out = quantised(1, count, group), zeros(count)
    call("dequant.o", "dequant_int4_bf16", tile, out)
    assert_rounded(out, weights)


@pytest.mark.parametrize("group", [96, 128])
def test_padding_can_hide_the_group_size(tmp_path, group):
    (tile, weights), out = quantised(1, 384, group), zeros(384)
    with pytest.raises(UnsupportedError, match="GROUP_SIZE"):
        call("dequant.o", "dequant_int4_bf16", tile, out)
    at = beside(tmp_path, {"Makefile": f"\tcc -DGROUP_SIZE={group} -o dequant.o"})
    call("dequant.o", "dequant_int4_bf16", tile, out, at=at)
    assert_rounded(out, weights)


@pytest.mark.parametrize(("suffix", "adds"), [("", 1), ("_store", 0), ("_b_offset", 1)])
def test_matvec(suffix, adds):
    (tile, weights), x, y = quantised(8, 256, 128), normal(1024), normal(8)
    expected = adds * wide(y) + weights @ wide(x[512:768])
    vector = (x, 512) if suffix == "_b_offset" else (x[512:768],)
    call("mv_int4_bf16.o", "matvec_int4_bf16_packed" + suffix, tile, *vector, y)
    assert_rounded(y, expected, atol=1e-3)


def test_matmul():
    (tile, weights), a, c = quantised(32, 128, 64), normal(16, 128), normal(16, 32, dtype=np.float32)
    expected = c + wide(a) @ weights.T
    call("mv_int4_bf16.o", "matmul_int4_bf16_packed_f32", tile, a, c)
    assert_rounded(c, expected, atol=1e-3)
