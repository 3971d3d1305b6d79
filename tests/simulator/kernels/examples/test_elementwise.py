import math

import numpy as np
import pytest

from support.stand_ins import assert_rounded, call, normal, wide, zeros


def silu(x):
    return x / (1 + math.exp(-x))


def gelu(x):
    return x / (1 + math.exp(-1.5957691216 * (x + 0.044715 * x**3)))


@pytest.mark.parametrize(
    ("file", "name", "formula", "done"),
    [
        ("silu_and_mul.o", "silu_and_mul_bf16", silu, 48),
        ("gelu_and_mul.o", "gelu_and_mul_bf16", gelu, 48),
        ("ffn_kernels.o", "swiglu_bf16", silu, 56),
    ],
)
def test_a_gated_activation_does_whole_vectors(file, name, formula, done):
    gate, up, out = normal(64), normal(64, seed=1), zeros(64)
    call(file, name, gate, up, out, 60)
    assert_rounded(out, [formula(float(gate[i])) * float(up[i]) if i < done else 0 for i in range(64)])


@pytest.mark.parametrize(
    ("file", "name", "formula"),
    [
        ("sine_cosine.o", "sinf_bf16_24_8", math.sin),
        ("sine_cosine.o", "cosf_bf16_24_8", math.cos),
        ("rope.o", "sinf_bf16", math.sin),
        ("rope.o", "cosf_bf16", math.cos),
        ("extern_func.o", "add_3_bf16", lambda x: x + 3),
    ],
)
def test_maps(file, name, formula):
    x, out = normal(24), zeros(24)
    call(file, name, x, out)
    assert_rounded(out, [formula(value) for value in wide(x)])


@pytest.mark.parametrize(("last", "count"), [(255, 256), (31, 32), (32, 48)])
def test_softmax_takes_whole_vectors_and_clears_the_rest(last, count):
    x, out = normal(256), normal(256, seed=1)
    call("softmax.o", "softmax_bf16", x, last, out)
    weights = np.exp(wide(x)) * (np.arange(256) < count)
    assert_rounded(out, weights / weights.sum(), atol=1e-8)
