"""Matrix products on tiles that are packed for the core's matrix instruction.

A matrix that is packed in blocks of r x w, with the blocks in column-major order, is a row of *panels*: it
has the shape [columns / w][rows][w], whatever r is.
"""

import functools
import math

import numpy as np

from herdsim.simulator.kernels.call import Call
from herdsim.simulator.kernels.examples import moves, plan
from herdsim.simulator.kernels.examples.plan import Plan, takes
from herdsim.simulator.program.dtypes import Array


@functools.cache
def _transposition(rows: int, columns: int) -> Array:
    return np.arange(rows * columns).reshape(rows, columns).T.ravel()


def _turned(flat: Array, columns: int, width: int) -> Array:
    """A matrix of runs of `width` elements, transposed. `take` moves such runs several times faster than a copy.

    No index wraps, but that mode checks the least.
    """
    runs = flat.reshape(*flat.shape[:-1], -1, width)
    return runs.take(_transposition(runs.shape[-2] // columns, columns), -2, mode="wrap")


def unpack(panels: Array, rows: int, width: int, dtype: type = np.float32) -> Array:
    """The plain matrix that some panels hold."""
    return _turned(panels, rows, width).astype(dtype).reshape(*panels.shape[:-1], rows, -1)


def pack(matrix: Array, width: int) -> Array:
    """The panels of a plain matrix."""
    return _turned(matrix.reshape(*matrix.shape[:-2], -1), matrix.shape[-1] // width, width)


def accumulate(target: Array, addend: Array) -> None:
    """Add at the addend's precision, then store once: rounding a float and wrapping an integer."""
    addend = addend.reshape(target.shape)
    if target.dtype == addend.dtype:
        target += addend
    elif target.dtype.kind in "iu":
        target += addend.astype(np.int64).astype(target.dtype)
    else:
        total = target.astype(addend.dtype)
        total += addend
        target[...] = total


def product_work(family: str, m: int, k: int, n: int) -> plan.Work:
    return {family: m * k * n, "matmul_output": m * n}


def _working_type(call: Call) -> tuple[str, type]:
    """The cost family, and a type that BLAS multiplies in. float64 is exact for any integer tile."""
    a, b, c = (operand.dtype.removeprefix("s") for operand in call.operands)
    outputs = {"bf16": ("bf16", "f32"), "i8": ("i8", "i16", "i32"), "i16": ("i16", "i32")}
    plan.require_shapes(
        a == b and c in outputs.get(a, ()), call, "bf16, i8 or i16 inputs, and an output as wide"
    )
    return f"matmul_{a}", np.float32 if a == "bf16" else np.float64


@takes("in any, in any, inout any")
def _packed(call: Call) -> Plan:
    family, dtype = _working_type(call)
    shapes = [operand.shape or () for operand in call.operands]
    wanted = "packed tiles of [K/s, M/r, r, s], [N/t, K/s, s, t] and [N/t, M/r, r, t]"
    plan.require_shapes(all(len(shape) >= 4 and math.prod(shape[:-4]) == 1 for shape in shapes), call, wanted)
    (k_blocks, m_blocks, r, s), b_shape, c_shape = (shape[-4:] for shape in shapes)
    n_blocks, t = c_shape[0], c_shape[3]
    plan.require_shapes(
        (b_shape, c_shape) == ((n_blocks, k_blocks, s, t), (n_blocks, m_blocks, r, t)), call, wanted
    )
    m, k, n = m_blocks * r, k_blocks * s, n_blocks * t

    def run(a: Array, b: Array, c: Array) -> None:
        accumulate(c, pack(unpack(a, m, s, dtype) @ unpack(b, k, t, dtype), t))

    return Plan(run, product_work(family, m, k, n), together=True)


@takes("in any, in any, inout any")
def row_major(call: Call) -> Plan:
    _, dtype = _working_type(call)
    m, k, n = plan.product_shape(call, *plan.sizes(call))

    def run(a: Array, b: Array, c: Array) -> None:
        accumulate(c, a.astype(dtype).reshape(-1, m, k) @ b.astype(dtype).reshape(-1, k, n))

    return Plan(run, {"scalar": m * k * n}, together=True)


MM = {
    "op_has_no_registered_library_name": _packed,
    "linalg_fill_*": moves.zero,
    "zero_f32_mn": moves.zero,
    "f32_to_bf16_mn": moves.narrow,
    "f32_to_bf16_n": moves.narrow_some,
    **{
        f"matmul_scalar_{source}_{result}": plan.Entry(
            f"in {source}, in {source}, inout {result}", row_major.plan
        )
        for source, result in [("bf16", "bf16"), ("bf16", "f32"), ("i8", "i16"), ("i16", "i16")]
    },
}
