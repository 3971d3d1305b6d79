"""Products of a matrix and a vector."""

import numpy as np

from herdsim.simulator.kernels.call import Call
from herdsim.simulator.kernels.examples import elementwise, matmul, moves
from herdsim.simulator.kernels.examples.matmul import accumulate, unpack
from herdsim.simulator.kernels.examples.plan import (
    Plan,
    f32,
    require,
    require_shapes,
    size_bytes,
    sizes,
    span,
    takes,
)
from herdsim.simulator.program.dtypes import Array

# The i8 kernels multiply 16 inputs by a block of 16 x 8 weights, so their weights are panels 8 wide.
_I8_PANEL = 8
_SCALE_GROUP = 32


def _lengths(call: Call, matrix: int, vector: int, result: int) -> tuple[int, int]:
    """The lengths of the vector and of the result."""
    weights, inputs, outputs = (call.operands[i].size for i in (matrix, vector, result))
    require_shapes(weights == inputs * outputs, call, "one weight for each pair of an input and an output")
    return inputs, outputs


@takes("int, int, int, from bf16, from bf16, out bf16")
def _some_rows(call: Call) -> Plan:
    def run(m: int, k: int, first_row: int, a: Array, x: Array, y: Array) -> None:
        require(
            m >= 0 and k > 0 and k % 64 == 0, f"its C++ steps through rows by 64, but got {m} rows of {k}"
        )
        span(y, first_row, m)[:] = f32(span(a, 0, m * k)).reshape(m, k) @ f32(span(x, 0, k))

    return Plan(run, lambda m, k, first_row: {"matvec": 2 * m * k, "reduce": m})


@takes("in bf16, in bf16, inout bf16")
def _rows(call: Call) -> Plan:
    k, m = _lengths(call, 0, 1, 2)
    return Plan(
        lambda a, x, y: accumulate(y, f32(a).reshape(m, k) @ f32(x)), {"matvec": 2 * m * k, "reduce": m}
    )


@takes("in bf16, in bf16, inout bf16")
def _column_pairs(call: Call) -> Plan:
    """The matrix is transposed in 32-bit words, as a DMA can do it: panels 2 wide."""
    k, m = _lengths(call, 0, 1, 2)
    require_shapes(k % 2 == 0, call, "an even number of columns")
    return Plan(lambda a, x, y: accumulate(y, unpack(a, m, 2) @ f32(x)), {"matvec": 2 * m * k})


@takes("in bf16, from bf16, int, out bf16")
def add_residual(call: Call) -> Plan:
    rows = call.operands[3].size
    require_shapes(call.operands[0].size == rows, call, "a partial sum as long as the output")

    def run(partial: Array, residual: Array, offset: int, out: Array) -> None:
        out[:] = f32(partial) + f32(span(residual, offset, rows))

    return Plan(run, {"scalar": rows})


@takes("in bf16, in bf16, inout bf16")
def _vecmat_bf16(call: Call) -> Plan:
    k, n = _lengths(call, 1, 0, 2)
    return Plan(lambda x, b, y: accumulate(y, f32(x) @ f32(b).reshape(k, n)), {"matvec": size_bytes(call, 1)})


@takes("in i8, in i8, inout i32")
def _vecmat_i8(call: Call) -> Plan:
    k, n = _lengths(call, 1, 0, 2)
    require_shapes(n % _I8_PANEL == 0, call, f"outputs in groups of {_I8_PANEL}")

    def run(x: Array, b: Array, y: Array) -> None:
        accumulate(y, x.view(np.int8).astype(np.float64) @ unpack(b.view(np.int8), k, _I8_PANEL, np.float64))

    return Plan(run, {"matvec": k * n})


@takes("in i8, in f32, in i8, in f32, inout f32")
def _vecmat_scaled(call: Call) -> Plan:
    """Each group of inputs has a scale, and each group of weights has one in every column."""
    k, n = _lengths(call, 2, 0, 4)
    groups = k // _SCALE_GROUP
    fits = k % _SCALE_GROUP == 0 and n % _I8_PANEL == 0 and sizes(call)[1::2] == [groups, groups * n]
    require_shapes(
        fits, call, f"a scale for every {_SCALE_GROUP} inputs, and outputs in groups of {_I8_PANEL}"
    )

    def run(x: Array, x_scales: Array, b: Array, b_scales: Array, y: Array) -> None:
        weights = unpack(b.view(np.int8), k, _I8_PANEL).reshape(groups, _SCALE_GROUP, n)
        sums = f32(x.view(np.int8)).reshape(groups, 1, _SCALE_GROUP) @ weights
        for term in sums[:, 0] * (x_scales[:, None] * unpack(b_scales, groups, _I8_PANEL)):
            y += term

    return Plan(run, {"matvec": k * n, "elementwise": groups * n})


MV = {"matvec_vectorized_bf16_bf16": _some_rows, "linalg_fill_*": moves.zero}
MV_BF16 = {
    "matvec_vectorized_bf16": _rows,
    "zero_vectorized_bf16": moves.zero,
    "partial_plus_r_bf16": add_residual,
}
VM = {
    "vecmat_bf16_bf16": _vecmat_bf16,
    "vecmat_i8_i32": _vecmat_i8,
    "vecmat_i8_f32_i32_32": _vecmat_scaled,
    "linalg_fill_*": moves.zero,
}
FFN = {
    "matvec_vectorized_bf16_bf16": _column_pairs,
    "matmul_bf16": matmul.row_major._replace(signature="in bf16, in bf16, inout bf16"),
    "zero_vectorized_bf16": moves.zero,
    "swiglu_bf16": elementwise.gated(elementwise.silu, "silu_mul", lanes=8),
}
