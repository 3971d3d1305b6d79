import numpy as np
import pytest

from herdsim.simulator.diagnostics import ProgramError
from support.stand_ins import assert_rounded, call, normal, wide, zeros

FILE = "attn_decode_npu2.o"


def test_scores_fill_one_position():
    queries, key, scores = normal(4, 64), normal(64), normal(4, 16)
    expected = wide(scores)
    expected[:, 5] = wide(queries) @ wide(key)
    call(FILE, "attn_1_group", queries, key, 5, scores)
    assert_rounded(scores, expected)
    with pytest.raises(ProgramError, match="position 16 of a sequence that has 16"):
        call(FILE, "attn_1_group", queries, key, 16, scores)


def test_a_value_is_added_by_its_weight():
    scores, value, out = normal(4, 16), normal(64), normal(4, 64)
    expected = [wide(out[head]) + float(scores[head, 5]) * wide(value) for head in range(4)]
    call(FILE, "attn_2_group", scores, value, 5, out)
    assert_rounded(out, expected)


def test_split_norm_and_scale():
    packet, x, weights, normed, scaled = normal(80), zeros(32), zeros(32), zeros(32), zeros(32)
    call(FILE, "xrms_demux_bf16", packet, x, weights, 32)
    call(FILE, "simple_rms_bf16", x, weights, normed, 32)
    call(FILE, "copy_scale_q_bf16", x, scaled, 32)
    first, second = wide(packet[:32]), wide(packet[32:64])
    assert_rounded(normed, first * second / np.sqrt(np.mean(first**2) + 1e-5))
    assert_rounded(scaled, first / 8)


@pytest.mark.parametrize(("name", "formula"), [("sinf_bf16_32_16", np.sin), ("cosf_bf16_32_16", np.cos)])
def test_large_angles(name, formula):
    angles, out = 1000 * normal(32, dtype=np.float32), zeros(32)
    call(FILE, name, angles, out)
    assert_rounded(out, formula(wide(angles)))
