"""Weights quantised to 4 bits, as AWQ stores them.

A packed tile holds each row's weights, low nibble first; then a bf16 scale for each group of each row, by
group; then a byte for each zero point, in the same order. A weight is (nibble - zero point) * scale.
"""

from collections.abc import Callable

import numpy as np

from herdsim.simulator.kernels.call import Call
from herdsim.simulator.kernels.examples import matvec, moves
from herdsim.simulator.kernels.examples.matmul import accumulate, product_work
from herdsim.simulator.kernels.examples.plan import Plan, f32, require, require_shapes, setting, span, takes
from herdsim.simulator.program.dtypes import Array, numpy_dtype

_LANES = 32
_WORD_BYTES = 4
_NIBBLES = np.array([(byte & 15, byte >> 4) for byte in range(256)], np.float32).view(np.uint64).ravel()


def _group_sizes(size_bytes: int, rows: int, columns: int) -> list[int]:
    """The group sizes that give a tile of this size, which may be padded to whole words."""
    sizes = (size for size in range(_LANES, columns + 1, _LANES) if columns % size == 0)
    return [
        size for size in sizes if 0 <= size_bytes - rows * (columns // 2 + 3 * columns // size) < _WORD_BYTES
    ]


def _reader(call: Call, rows: int, columns: int, macro_name: str) -> Callable[[Array], Array]:
    """A function from the packed tile in operand 0 to its matrix of weights."""
    possible = _group_sizes(call.operands[0].size, rows, columns)
    require_shapes(possible, call, f"{rows} x {columns} nibbles, then 3 bytes for each group of 32 or more")
    built_for = setting(call, macro_name)

    def read(tile: Array) -> Array:
        group = possible[0] if len(possible) == 1 else built_for()
        require(group in possible, f"it is built for groups of {group}, but the tile has room for {possible}")
        tile, count, end = tile.view(np.uint8), rows * columns // group, rows * columns // 2
        scales = f32(tile[end : end + 2 * count].view(numpy_dtype("bf16")))
        zeros = f32(tile[end + 2 * count : end + 3 * count].view(np.int8))
        weights = _NIBBLES.take(tile[:end]).view(np.float32).reshape(rows, -1, group)
        weights -= zeros.reshape(-1, rows).T[:, :, None]
        weights *= scales.reshape(-1, rows).T[:, :, None]
        return weights.reshape(rows, columns)

    return read


@takes("from i8, out bf16")
def _dequantize(call: Call) -> Plan:
    count = call.operands[1].size
    read = _reader(call, 1, count, "GROUP_SIZE")
    return Plan(lambda tile, out: np.copyto(out, read(tile)[0], "unsafe"), {"dequantize": count})


def _matvec(call: Call, columns: int, *, adds: bool) -> Plan:
    rows = call.operands[-1].size
    read = _reader(call, rows, columns, "DIM_GS")

    def run(tile: Array, x: Array, y: Array) -> None:
        y[:] = read(tile) @ f32(x) + (f32(y) if adds else 0)

    return Plan(run, {"dequantize": rows * columns, "reduce": rows})


@takes("from i8, in bf16, inout bf16")
def _matvec_add(call: Call) -> Plan:
    return _matvec(call, call.operands[1].size, adds=True)


@takes("from i8, in bf16, out bf16")
def _matvec_store(call: Call) -> Plan:
    return _matvec(call, call.operands[1].size, adds=False)


@takes("from i8, from bf16, int, inout bf16")
def _matvec_at(call: Call) -> Plan:
    """The vector is longer than the tile's rows, so their length follows from the tile's size."""
    size, longest, _, rows = (operand.size for operand in call.operands)
    lengths = [
        k for k in range(_LANES, min(longest, 2 * size // rows) + 1, _LANES) if _group_sizes(size, rows, k)
    ]
    require_shapes(lengths, call, "a whole tile of nibbles, scales and zero points")
    columns = lengths[0] if len(lengths) == 1 else setting(call, "DIM_K")()
    whole = _matvec(call, columns, adds=True)
    return Plan(lambda tile, x, offset, y: whole.run(tile, span(x, offset, columns), y), whole.work)


@takes("from i8, in bf16, inout f32")
def _matmul(call: Call) -> Plan:
    a, c = (operand.shape or () for operand in call.operands[1:])
    require_shapes(len(a) == len(c) == 2 and a[0] == c[0], call, "matrices of [M, K] and [M, N]")
    (m, k), n = a, c[1]
    read = _reader(call, n, k, "DIM_GS")
    work = {**product_work("matmul_bf16", m, k, n), "dequantize": k * n, "copy": 2 * (m + n) * k}
    return Plan(lambda tile, a, c: accumulate(c, f32(a).reshape(m, k) @ read(tile).T), work)


DEQUANT = {"dequant_int4_bf16": _dequantize}
MV_INT4 = {
    "matvec_int4_bf16_packed": _matvec_add,
    "matvec_int4_bf16_packed_store": _matvec_store,
    "matvec_int4_bf16_packed_b_offset": _matvec_at,
    "matmul_int4_bf16_packed_f32": _matmul,
    "partial_plus_r_bf16": matvec.add_residual,
    "zero_vectorized_bf16": moves.zero,
    "zero_vectorized_bf16_mn": moves.zero,
    "zero_vectorized_f32_mn": moves.zero,
    "f32_to_bf16_mn": moves.narrow,
}
