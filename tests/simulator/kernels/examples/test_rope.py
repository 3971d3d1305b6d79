import numpy as np
import pytest

from herdsim.simulator.diagnostics import UnsupportedError
from support.stand_ins import assert_rounded, beside, call, normal, wide, zeros

NEIGHBOURS = "// not x + half\nvoid rope(T *x) { turn(aie::filter_even(x, 1)); }"
HALVES = "/* no filter_even */ void rope(T *x)\n{ turn(x, x + half); }"


def turned(row, cos, sin, *, split):
    """Each pair as a complex number, times cos + i sin."""
    row, count = wide(row), len(cos)
    for i in range(count):
        real, imaginary = (i, i + count) if split else (2 * i, 2 * i + 1)
        product = complex(row[real], row[imaginary]) * complex(float(cos[i]), float(sin[i]))
        row[real], row[imaginary] = product.real, product.imag
    return row


@pytest.mark.parametrize(("source", "split"), [(NEIGHBOURS, False), (HALVES, True)])
def test_the_source_says_which_elements_pair_up(tmp_path, source, split):
    at = beside(tmp_path, {"k.cc": source, "host.cpp": "void rope(T *x); int y = x + half; filter_even();"})
    row, table, out = normal(64), normal(64, seed=1), zeros(64)
    call("rope.o", "rope", row, table, out, 64, at=at)
    cos, sin = (table[:32], table[32:]) if split else (table[::2], table[1::2])
    assert_rounded(out, turned(row, cos, sin, split=split))


@pytest.mark.parametrize("files", [{}, {"a.cc": NEIGHBOURS, "b.cc": HALVES}, {"a.cc": "void rope() {}"}])
def test_the_pairing_is_never_guessed(tmp_path, files):
    with pytest.raises(UnsupportedError, match="do not say which"):
        call("rope.o", "rope", zeros(64), zeros(64), zeros(64), 64, at=beside(tmp_path, files))


def test_a_partial_rotation_passes_the_tail_on():
    row, table, out = normal(48), normal(48, seed=1), zeros(48)
    call("rope.o", "rope_partial", row, table, out, 48, 32)
    assert_rounded(out, turned(row, table[:16], table[16:32], split=True))


@pytest.mark.parametrize(("file", "size", "split"), [("rope.o", 48, False), ("attn_decode_npu2.o", 64, True)])
def test_one_head_is_turned_in_place(file, size, split):
    heads, cos, sin = normal(3, size), normal(32), normal(32, seed=1)
    expected = wide(heads)
    expected[1] = turned(heads[1], cos[: size // 2], sin[: size // 2], split=split)
    call(file, f"shuffle_apply_rope_bf16_{size}", size, cos, sin, heads)
    assert_rounded(heads, expected)


def test_angles():
    small, large = normal(32), zeros(32, dtype=np.float32)
    call("rope.o", "freq_pos_bf16", 3, small)
    call("attn_decode_npu2.o", "freq_pos_f32_32_16", 1000, large)
    assert_rounded(small[[0, 6, 12, 18, 24, 31]], [3, 0.3, 0.03, 0.003, 0, 0])
    assert_rounded(large[[0, 1, 16, 31]], [1000, 663.601, 1.414, 0.003])
