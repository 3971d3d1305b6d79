from functools import partial

import numpy as np
import pytest
from ml_dtypes import bfloat16

from herdsim.simulator.diagnostics import UnsupportedError
from support.stand_ins import assert_rounded, beside, blocks, call, normal, wide, zeros

MAKEFILE = (
    "\tcc -Ddk_full=64 -Ddk=16 -Ddv=16 -o attn_npu1.o\n\tcc -Ddk_full=64 -Ddk=16 -Ddv=16 -o attn_npu2.o\n"
)
BOTH = pytest.mark.parametrize(("file", "r"), [("attn_npu1.o", 4), ("attn_npu2.o", 8)])


@pytest.fixture
def run(tmp_path):
    return partial(call, at=beside(tmp_path, {"Makefile": MAKEFILE}))


def tile(matrix, height, width=None):
    return blocks(matrix, height, width or height).reshape(matrix.shape)


@BOTH
@pytest.mark.parametrize("causal", [False, True])
def test_the_steps_add_up_to_attention(run, file, r, causal):
    """One tile of queries, a head in two chunks, and three tiles of keys. A mask hides all of the first."""
    queries, keys, values = normal(16, 64), normal(48, 64), normal(48, 24)
    scores, out = normal(16, 16), normal(16, 24)
    maxima, total, sums, factors = (normal(16, 1) for _ in range(4))
    step = partial(run, file)
    step("zero_fill_gp_bf16", out)
    step("zero_fill_sp_bf16", total)
    step("neg_inf_fill_up_bf16", maxima)
    for block in (2, 1, 0):
        taken = slice(16 * block, 16 * block + 16)
        step("zero_fill_g_bf16", scores.ravel())
        for chunk in (slice(0, 32), slice(32, 64)):
            step(
                "matmul_a_b_bf16",
                tile(queries[:, chunk], r, 8),
                tile(keys[taken, chunk], r, 8),
                scores.ravel(),
            )
        if causal:
            step("apply_causal_mask", scores, 1, block)
        step("fused_softmax", scores.ravel(), maxima, sums, factors)
        step("mul_r_gp", factors, out)
        step("matmul_g_b_bf16", scores.ravel(), tile(values[taken], 8, r), out)
        step("accum_sp_r_s", total, factors, sums)
        step("vector_copy_32elems", 0, sums, total)
    step("div_gp_sp", total, out)
    weights = np.exp(wide(queries) @ wide(keys).T / 8)
    weights = np.tril(weights, 16) if causal else weights
    expected = weights / weights.sum(axis=1, keepdims=True) @ wide(values)
    np.testing.assert_allclose(wide(out), tile(expected, r), atol=0.015)


@BOTH
def test_the_steps_of_a_softmax_apart(run, file, r):
    plain, scale = normal(16, 24), 1 / 8 if r == 8 else 1
    scores, maxima, old, sums, factors = tile(plain, r), zeros(16), normal(16), zeros(16), zeros(16)
    run(file, "max_g_bf16", scores, maxima)
    assert_rounded(maxima, wide(plain).max(axis=1))
    run(file, "maximum_up_u_bf16", old, maxima)
    assert_rounded(maxima, np.column_stack([wide(plain), wide(old)]).max(axis=1))
    run(file, "sum_g", scores, sums)
    assert_rounded(sums, wide(plain).sum(axis=1))
    run(file, "exp_up_minus_u", old, maxima, factors)
    assert_rounded(factors, np.exp((wide(old) - wide(maxima)) * scale))
    run(file, "exp_g_minus_u", maxima, scores)
    assert_rounded(scores, tile(np.exp((wide(plain) - wide(maxima)[:, None]) * scale), r))


def test_copy_add_and_scale(run):
    source, out = normal(8, 8), zeros(4, 8)
    run("attn_npu1.o", "copy_tile", source, out)
    run("attn_npu1.o", "add_gp_g", source[4:], out)
    run("attn_npu1.o", "scale_g_bf16", out)
    assert_rounded(out, (wide(source[:4]) + wide(source[4:])) / 8)


@pytest.mark.parametrize("block", range(6))
def test_a_window_keeps_the_latest_keys(block):
    scores = np.ones((16, 16), bfloat16)
    call("attn_npu2.o", "apply_window_mask", scores, 4, block, 2)
    age = np.arange(64, 80)[:, None] - np.arange(16 * block, 16 * block + 16)
    assert np.array_equal(wide(scores), tile(np.where((age >= 0) & (age < 32), 1, -np.inf), 8))


def test_half_a_tile(run):
    pair, out, slab = normal(32, 16), zeros(16, 16), zeros(16, 32)
    run("attn_npu2.o", "copy_half_tile", tile(pair, 8), out, 1)
    run("attn_npu2.o", "copy_half_tile_at", tile(pair, 8), slab, 0, 1)
    assert np.array_equal(out, tile(pair[16:], 8))
    assert np.array_equal(slab, tile(np.hstack([zeros(16, 16), pair[:16]]), 8))


@pytest.mark.parametrize(
    ("name", "formula"),
    [("mul_r_gp_at", np.multiply), ("div_gp_sp_at", np.divide), ("zero_fill_gp_bf16_at", lambda x, by: 0)],
)
def test_one_chunk_of_the_output(run, name, formula):
    plain, factors = normal(8, 48), normal(8, 1)
    slab, expected = tile(plain, 8), wide(plain)
    expected[:, 16:32] = formula(expected[:, 16:32], wide(factors))
    run("attn_npu2.o", name, *([] if "zero" in name else [factors]), slab, 1)
    assert_rounded(slab, tile(expected, 8))


def test_products_of_one_chunk(run):
    queries, keys, scores, out = normal(8, 32), normal(24, 32), zeros(8, 24), zeros(8, 32)
    run("attn_npu2.o", "matmul_a_b_bf16_chunk", tile(queries, 8), tile(keys, 8), scores, 1)
    product = (wide(queries[:, 16:]) @ wide(keys[:, 16:]).T).astype(bfloat16)
    assert_rounded(scores, tile(product, 8))
    run("attn_npu2.o", "matmul_g_b_bf16_chunk", tile(product, 8), tile(keys, 8), out, 1)
    assert_rounded(out, tile(np.hstack([np.zeros((8, 16)), wide(product) @ wide(keys[:, 16:])]), 8))


@BOTH
def test_the_head_size_is_never_guessed(file, r):
    with pytest.raises(UnsupportedError, match="dk_full"):
        call(file, "fused_softmax", zeros(r * r), zeros(r), zeros(r), zeros(r))
