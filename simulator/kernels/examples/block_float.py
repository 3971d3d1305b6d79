"""Matrix products in bfp16, where 8 values are 9 bytes: one shared exponent, then 8 signed mantissas.

Matrices are held in blocks of 8 x 8, in row-major order of blocks. B is held transposed.
"""

import numpy as np

from herdsim.simulator.kernels.call import Call
from herdsim.simulator.kernels.examples import moves, plan
from herdsim.simulator.kernels.examples.matmul import accumulate, product_work
from herdsim.simulator.kernels.examples.plan import Plan, require, takes
from herdsim.simulator.program.dtypes import Array

_BLOCK = 8
_RECORD_BYTES = 9
# float32's exponent bias, and the 6 bits of a mantissa that lie after the point.
_BIAS = 127 + 6
_STEPS = np.ldexp(1.0, np.arange(256) - _BIAS).astype(np.float32)


def _decode(packed: Array) -> Array:
    records = packed.view(np.int8).reshape(-1, _RECORD_BYTES)
    return (records[:, 1:] * _STEPS[records[:, :1].view(np.uint8)]).ravel()


def _encode(values: Array, packed: Array) -> None:
    """Mantissas round down, which is the core's mode until a kernel sets another."""
    blocks = values.reshape(-1, _BLOCK)
    exponents = (blocks.view(np.uint32) >> 23 & 0xFF).max(axis=1, keepdims=True)
    records = packed.view(np.uint8).reshape(-1, _RECORD_BYTES)
    records[:, :1] = exponents
    records[:, 1:] = np.floor(blocks / _STEPS[exponents]).astype(np.int8).view(np.uint8)


def _plain(blocked: Array, rows: int) -> Array:
    return blocked.reshape(rows // _BLOCK, -1, _BLOCK, _BLOCK).swapaxes(1, 2).reshape(rows, -1)


def _values(size_bytes: int) -> float:
    return size_bytes * _BLOCK / _RECORD_BYTES


def _shape(call: Call, a: float, b: float, c: float) -> tuple[int, int, int]:
    shape = plan.product_shape(call, a, b, c)
    plan.require_shapes(not any(extent % _BLOCK for extent in shape), call, "whole blocks of 8 x 8")
    return shape


@takes("in i8, in i8, inout i8")
def _matmul(call: Call) -> Plan:
    m, k, n = _shape(call, *map(_values, plan.sizes(call)))

    def run(a: Array, b: Array, c: Array) -> None:
        product = _plain(_decode(a), m) @ _plain(_decode(b), n).T
        blocked = product.reshape(m // _BLOCK, _BLOCK, -1, _BLOCK).swapaxes(1, 2).ravel()
        _encode(_decode(c) + blocked, c)

    return Plan(run, product_work("matmul_bfp16", m, k, n))


@takes("in bf16, in i8, inout f32")
def _matmul_mixed(call: Call) -> Plan:
    """C is in panels, as in mm.o. Converting A on the way makes it as slow as a bf16 product."""
    a_size, b_bytes, c_size = plan.sizes(call)
    m, k, n = _shape(call, a_size, _values(b_bytes), c_size)

    def run(a: Array, b: Array, c: Array) -> None:
        product = _plain(plan.f32(a), m) @ _plain(_decode(b), n).T
        accumulate(c, product.reshape(m, -1, _BLOCK).swapaxes(0, 1))

    return Plan(run, product_work("matmul_bf16", m, k, n))


def _widen(call: Call) -> Plan:
    size_bytes, count = plan.sizes(call)
    plan.require_shapes(_values(size_bytes) == count, call, "9 bytes for every 8 outputs")
    return Plan(lambda packed, out: np.copyto(out, _decode(packed), "unsafe"), {"elementwise": count})


@takes("from i8, out i8, int, int, int")
def _shuffle(call: Call) -> Plan:
    """From rows of records to blocks, or back."""

    def run(source: Array, target: Array, width: int, height: int, back: int) -> None:
        whole = width > 0 and height > 0 and not (width % _BLOCK or height % _BLOCK)
        require(whole, f"it needs whole blocks of 8 x 8, but got {height} x {width}")
        across = width // _BLOCK
        count = height * across * _RECORD_BYTES
        inner = (across, _BLOCK) if back else (_BLOCK, across)
        records = plan.span(source, 0, count).reshape(-1, *inner, _RECORD_BYTES)
        plan.span(target, 0, count)[:] = records.swapaxes(1, 2).ravel()

    return Plan(run, lambda width, height, back: {"scalar": width * height * _RECORD_BYTES / _BLOCK})


MM_BFP = {
    "matmul_vectorized_bfp16": _matmul,
    "zero_kernel": moves.zero,
    "scalar_shuffle": _shuffle,
    "bfp16_to_bf16_mn": plan.Entry("in i8, out bf16", _widen),
    "bfp16_to_f32_mn": plan.Entry("in i8, out f32", _widen),
}
MM_MIXED = {
    "matmul_bf16_x_bfp16_packed_f32": _matmul_mixed,
    "zero_vectorized_f32_mn": moves.zero,
    "f32_to_bf16_mn": moves.narrow,
}
