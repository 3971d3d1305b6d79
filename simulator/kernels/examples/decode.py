"""Attention for one new token, over a group of query heads that share their keys and values."""

import numpy as np

from herdsim.simulator.kernels.call import Call
from herdsim.simulator.kernels.examples import elementwise, rope
from herdsim.simulator.kernels.examples.matmul import accumulate
from herdsim.simulator.kernels.examples.plan import Overrun, Plan, f32, require_shapes, span, takes
from herdsim.simulator.program.dtypes import Array

_HEAD_SIZE = 64
# Base 500,000. The C++ table has six decimal places.
_FREQUENCIES = np.round(500_000 ** (-np.arange(32) / 32), 6).astype(np.float32)
_RMS_EPSILON = 1e-5


def _heads(call: Call, vectors: int, scores: int) -> int:
    row = call.operands[1].size
    heads, rest = divmod(call.operands[vectors].size, row)
    fits = heads and not rest and call.operands[scores].size % heads == 0
    require_shapes(fits, call, "a vector and a row of scores for each head")
    return heads


def _column(scores: Array, heads: int, position: int) -> Array:
    if not 0 <= position < scores.size // heads:
        raise Overrun(f"would touch position {position} of a sequence that has {scores.size // heads}")
    return scores.reshape(heads, -1)[:, position]


@takes("in bf16, in bf16, int, out bf16")
def _score(call: Call) -> Plan:
    heads = _heads(call, vectors=0, scores=3)

    def run(queries: Array, key: Array, position: int, scores: Array) -> None:
        _column(scores, heads, position)[:] = f32(queries).reshape(heads, -1) @ f32(key)

    return Plan(run, {"matvec": 2 * call.operands[0].size, "reduce": heads})


@takes("from bf16, in bf16, int, inout bf16")
def _weigh(call: Call) -> Plan:
    heads = _heads(call, vectors=3, scores=0)

    def run(scores: Array, value: Array, position: int, out: Array) -> None:
        accumulate(out, np.outer(f32(_column(scores, heads, position)), f32(value)))

    return Plan(run, {"elementwise": call.operands[3].size})


@takes("from bf16, out bf16, out bf16, int")
def _split(call: Call) -> Plan:
    def run(packet: Array, first: Array, second: Array, count: int) -> None:
        span(first, 0, count)[:] = span(packet, 0, count)
        span(second, 0, count)[:] = span(packet, count, count)

    return Plan(run, lambda count: {"copy": 4 * count})


@takes("from bf16, out bf16, int")
def _scale_queries(call: Call) -> Plan:
    def run(source: Array, target: Array, count: int) -> None:
        span(target, 0, count)[:] = f32(span(source, 0, count)) * _HEAD_SIZE**-0.5

    return Plan(run, lambda count: {"elementwise": count})


@takes("from bf16, from bf16, out bf16, int")
def _rms_norm(call: Call) -> Plan:
    def run(source: Array, weights: Array, out: Array, count: int) -> None:
        x = f32(span(source, 0, count))
        span(out, 0, count)[:] = x / np.sqrt(x @ x / count + _RMS_EPSILON) * f32(span(weights, 0, count))

    return Plan(run, lambda count: {"elementwise": 2 * count, "reduce": 1})


ATTN_DECODE = {
    "freq_pos_bf16_32_16": rope.angles(_FREQUENCIES, "bf16"),
    "freq_pos_f32_32_16": rope.angles(_FREQUENCIES, "f32"),
    "sinf_bf16_32_16": elementwise.mapped(np.sin, "sincos", source="f32"),
    "cosf_bf16_32_16": elementwise.mapped(np.cos, "sincos", source="f32"),
    "shuffle_apply_rope_bf16_64": rope.in_place(_HEAD_SIZE, split=True),
    "attn_1_group": _score,
    "attn_2_group": _weigh,
    "xrms_demux_bf16": _split,
    "copy_scale_q_bf16": _scale_queries,
    "simple_rms_bf16": _rms_norm,
}
