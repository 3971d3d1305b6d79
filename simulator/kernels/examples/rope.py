"""Rotary position embedding: each pair of elements is turned through its own angle."""

import numpy as np

from herdsim.simulator.kernels.call import Call
from herdsim.simulator.kernels.examples import PAIRS_HALVES, elementwise, moves
from herdsim.simulator.kernels.examples.plan import (
    Entry,
    Plan,
    f32,
    require,
    require_shapes,
    setting,
    span,
    takes,
)
from herdsim.simulator.program.dtypes import Array

_LANES = 16


def neighbours(row: Array) -> tuple[Array, Array]:
    return row[0::2], row[1::2]


def halves(row: Array) -> tuple[Array, Array]:
    return row[: row.size // 2], row[row.size // 2 :]


def rotate(pairs: tuple[Array, Array], angles: tuple[Array, Array], out: tuple[Array, Array]) -> None:
    """`angles` holds the cosines, then the sines."""
    (x, y), (cos, sin) = pairs, angles
    out[0][:], out[1][:] = x * cos - y * sin, x * sin + y * cos


def angles(frequencies: Array, dtype: str) -> Entry:
    """out = position * frequencies."""

    def plan(call: Call) -> Plan:
        require_shapes(call.operands[1].size == frequencies.size, call, f"room for {frequencies.size} angles")
        return Plan(
            lambda at, out: np.copyto(out, at * frequencies, "unsafe"), {"elementwise": frequencies.size}
        )

    return Entry(f"int, out {dtype}", plan)


def _rotate_row(row: Array, table: Array, out: Array, count: int, *, split: bool) -> None:
    step = 2 * _LANES if split else _LANES
    require(count % step == 0, f"its C++ takes {step} elements at a time, but got a row of {count}")
    pair = halves if split else neighbours
    rotate(pair(f32(span(row, 0, count))), pair(f32(span(table, 0, count))), pair(span(out, 0, count)))


@takes("from bf16, from bf16, out bf16, int")
def _rope(call: Call) -> Plan:
    split = setting(call, PAIRS_HALVES)
    return Plan(lambda *args: _rotate_row(*args, split=bool(split())), lambda count: {"rope": count})


@takes("from bf16, from bf16, out bf16, int, int")
def _rope_partial(call: Call) -> Plan:
    def run(row: Array, table: Array, out: Array, count: int, turned: int) -> None:
        _rotate_row(row, table, out, turned, split=True)
        span(out, turned, count - turned)[:] = span(row, turned, count - turned)

    return Plan(run, lambda count, turned: {"rope": turned, "copy": 2 * (count - turned)})


def in_place(head_size: int, *, split: bool) -> Entry:
    """Turn the head that starts at an offset, given cosines and sines apart."""
    pair = halves if split else neighbours

    def run(offset: int, cos: Array, sin: Array, heads: Array) -> None:
        head = span(heads, offset, head_size)
        rotate(
            pair(f32(head)),
            (f32(span(cos, 0, head_size // 2)), f32(span(sin, 0, head_size // 2))),
            pair(head),
        )

    def plan(call: Call) -> Plan:
        shape = call.operands[3].shape or ()
        require_shapes(len(shape) < 2 or shape[-1] == head_size, call, f"heads of {head_size} elements")
        return Plan(run, {"rope": head_size})

    return Entry("int, from bf16, from bf16, out bf16", plan)


ROPE = {
    "rope": _rope,
    "rope_partial": _rope_partial,
    # A head of 48 with base 10,000, padded with zeros to two vectors.
    "freq_pos_bf16": angles(np.append(10_000 ** (-np.arange(24) / 24), np.zeros(8)), "bf16"),
    "sinf_bf16": elementwise.mapped(np.sin, "sincos"),
    "cosf_bf16": elementwise.mapped(np.cos, "sincos"),
    "shuffle_apply_rope_bf16_48": in_place(48, split=False),
    "vector_copy_bf16_144_16": moves.copy,
}
