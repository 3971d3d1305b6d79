"""Activations, trigonometry and softmax."""

import math
from collections.abc import Callable

import numpy as np

from herdsim.simulator.kernels.call import Call
from herdsim.simulator.kernels.examples.plan import Entry, Plan, common_size, f32, span, takes
from herdsim.simulator.program.dtypes import Array

Formula = Callable[[Array], Array]

_SOFTMAX_LANES = 16
_SOFTMAX_CLEARS = 256


def silu(x: Array) -> Array:
    return 0.5 * x * (1 + np.tanh(0.5 * x))


def _gelu(x: Array) -> Array:
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def mapped(formula: Formula, family: str, source: str = "bf16") -> Entry:
    """out = formula(in), over the whole of two buffers."""

    def plan(call: Call) -> Plan:
        return Plan(
            lambda x, out: np.copyto(out, formula(f32(x)), "unsafe"),
            {family: common_size(call)},
            together=True,
        )

    return Entry(f"in {source}, out bf16", plan)


def gated(activation: Formula, family: str, lanes: int) -> Entry:
    """out = activation(gate) * up, for as many whole vectors as a count holds."""

    def run(gate: Array, up: Array, out: Array, count: int) -> None:
        count -= count % lanes
        span(out, 0, count)[:] = activation(f32(span(gate, 0, count))) * f32(span(up, 0, count))

    return Entry(
        "from bf16, from bf16, out bf16, int",
        lambda call: Plan(run, lambda count: {family: count}, together=True),
    )


@takes("from bf16, int, out bf16")
def _softmax(call: Call) -> Plan:
    """Over elements 0 to `last`. The C++ has no mask, so the rest of the last vector takes part too."""

    def run(x: Array, last: int, out: Array) -> None:
        count = -(-(last + 1) // _SOFTMAX_LANES) * _SOFTMAX_LANES
        out[:_SOFTMAX_CLEARS] = 0
        scores = f32(span(x, 0, count))
        weights = np.exp(scores - scores.max(initial=-np.inf))
        span(out, 0, count)[:] = weights / weights.sum()

    return Plan(run, lambda last: {"exp": last + 1, "elementwise": 2 * (last + 1), "reduce": 2})


SILU_AND_MUL = {"silu_and_mul_bf16": gated(silu, "silu_mul", lanes=16)}
GELU_AND_MUL = {"gelu_and_mul_bf16": gated(_gelu, "gelu_mul", lanes=16)}
SINE_COSINE = {"sinf_bf16_24_8": mapped(np.sin, "sincos"), "cosf_bf16_24_8": mapped(np.cos, "sincos")}
SOFTMAX = {"softmax_bf16": _softmax}
EXTERN_FUNC = {"add_3_bf16": mapped(lambda x: x + 3, "elementwise")}
