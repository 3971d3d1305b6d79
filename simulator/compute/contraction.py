"""Sums of products, each as one call of `np.matmul`.

Integers wrap, so their order does not matter. Floats are multiplied and summed in float64, and the sum is
rounded once to the accumulator, which is float32 unless the result is f64.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from herdsim.simulator.compute.arithmetic import Function, conversion, elementwise, rounder, wrapper
from herdsim.simulator.program.code import Contraction
from herdsim.simulator.program.dtypes import Array, bits, is_float

Shape = tuple[int, ...]

# NumPy multiplies integer matrices without BLAS. Past this many products, converting them to floats pays.
_SMALL_MACS = 8192


def _integer_matmul(a: Array, b: Array) -> Array:
    if a.size * b.shape[-1] > _SMALL_MACS:
        x, y = a.astype(np.float64), b.astype(np.float64)
        if np.abs(x).max() * np.abs(y).max() * a.shape[-1] < 2.0**53:
            return np.matmul(x, y).astype(np.int64)
    return np.matmul(a, b)


@functools.lru_cache(maxsize=256)
def _arrangement(loops: tuple[Shape, ...], a_shape: Shape, b_shape: Shape, wide: bool) -> Function:
    """A function that makes matrices of operands of these shapes, multiplies, and restores the order."""
    a_loops, b_loops, c_loops = loops
    multiply: Function = np.matmul if wide else _integer_matmul
    if loops == ((0, 2), (2, 1), (0, 1)) and not wide:
        return multiply
    a_sizes, b_sizes = (
        {loop: size for loop, size in zip(own, shape, strict=True) if size != 1}
        for own, shape in ((a_loops, a_shape), (b_loops, b_shape))
    )
    sizes = a_sizes | b_sizes
    batch = [loop for loop in c_loops if loop in a_sizes and loop in b_sizes]
    rows = [loop for loop in c_loops if loop in a_sizes and loop not in b_sizes]
    columns = [loop for loop in c_loops if loop in b_sizes and loop not in a_sizes]
    summed = [loop for loop in a_sizes if loop not in c_loops]

    def as_matrices(own: Shape, *groups: list[int]) -> Callable[[Array], Array]:
        order = [own.index(loop) for group in groups for loop in group]
        order += [axis for axis in range(len(own)) if axis not in order]
        shape = [math.prod(sizes[loop] for loop in group) for group in groups]
        if wide:
            return lambda x: x.transpose(order).astype(np.float64, "C", copy=False).reshape(shape)
        return lambda x: x.transpose(order).reshape(shape)

    left, right = as_matrices(a_loops, batch, rows, summed), as_matrices(b_loops, batch, summed, columns)
    found = batch + rows + columns + [loop for loop in c_loops if loop not in sizes]
    shape, order = [sizes.get(loop, 1) for loop in found], [found.index(loop) for loop in c_loops]
    return lambda a, b: multiply(left(a), right(b)).reshape(shape).transpose(order)


def _factor(source: str, result: str, unsigned: bool) -> Function:
    """Converts an operand to the result's type, unless that would leave every value as it is."""
    if is_float(source) and is_float(result) and bits(source) < bits(result):
        return np.asarray
    convert = conversion(source, result, unsigned or source.startswith("u"))
    return (lambda x: convert(x).astype(np.int8)) if result == "i1" else convert


def accumulator_of(dtype: str) -> str:
    return "f32" if dtype in ("f16", "bf16") else dtype


def products(spec: Contraction, a_dtype: str, b_dtype: str, dtype: str, summed_axis: int = -1) -> Function:
    """The function of a and b that gives their sums of products, in the accumulator's type.

    Axes before an operand's own are loop trips, and broadcast. `summed_axis` is one of them to sum over too.
    """
    left, right = _factor(a_dtype, dtype, spec.a_unsigned), _factor(b_dtype, dtype, spec.b_unsigned)
    wide = is_float(dtype)
    finish = rounder(accumulator_of(dtype)) if wide else wrapper(dtype)
    arrangements: dict[tuple[Shape, Shape], Function] = {}

    def sums(a: Array, b: Array) -> Array:
        arrangement = arrangements.get((a.shape, b.shape))
        if arrangement is None:
            trips = tuple(-1 - axis for axis in range(a.ndim - len(spec.a)))
            kept = tuple(-100 if axis == summed_axis else loop for axis, loop in enumerate(trips))
            loops = trips + spec.a, trips + spec.b, kept + spec.c
            arrangement = arrangements[a.shape, b.shape] = _arrangement(loops, a.shape, b.shape, wide)
        return finish(arrangement(left(a), right(b)))

    return sums


def accumulation(dtype: str) -> Function:
    """The function that adds the result of `products` to c."""
    if accumulator_of(dtype) == dtype:
        return elementwise("addf" if is_float(dtype) else "addi", dtype, dtype)
    narrow = rounder(dtype)
    return lambda c, sums: narrow(c.astype(np.float32) + sums)
