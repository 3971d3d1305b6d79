"""Index arithmetic for all the trips of a loop nest at once.

A value is an array with one axis for each level of the nest, followed by its own. An axis has size 1 if the
value is the same on every trip of that loop.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from herdsim.simulator.compute import arithmetic, memory
from herdsim.simulator.compute.memory import Ref
from herdsim.simulator.program.code import VIEWS, CoreInstruction, ValueType
from herdsim.simulator.program.dtypes import Array, numpy_dtype


def depth_of(body: Sequence[CoreInstruction]) -> int:
    """How deep `for` loops nest."""
    return max(((i.opcode == "for") + depth_of(block.body) for i in body for block in i.blocks), default=0)


def uniform(value: Any) -> int | None:
    """The integer that a value is on every trip, if it is known and there is one."""
    if not isinstance(value, np.ndarray):
        return None
    first = value.flat[0]
    return int(first) if value.size == 1 or (value == first).all() else None


def lifted(value: Any, type: ValueType, depth: int) -> Array:
    """A value from outside the nest."""
    return np.asarray(value, numpy_dtype(type.dtype)).reshape((1,) * depth + type.shape)


def constant(instruction: CoreInstruction, type: ValueType, depth: int) -> Array:
    return lifted(arithmetic.literal(instruction.attributes, type.dtype, type.shape), type, depth)


def counter(trips: range, axis: int, depth: int, dtype: str = "index") -> Array:
    numbers = np.arange(trips.start, trips.stop, trips.step).astype(numpy_dtype(dtype), copy=False)
    return numbers.reshape([-1 if level == axis else 1 for level in range(depth)])


def range_of(bounds: Sequence[Any]) -> range | None:
    """A loop's trips, if they are the same each time that it is reached."""
    lower, upper, step = map(uniform, bounds)
    if lower is None or upper is None or step is None or step <= 0 or upper - lower >= 1 << 62:
        return None
    return range(lower, upper, step)


def derived(instruction: CoreInstruction, type: ValueType, values: Sequence[Any], depth: int) -> Any:
    """A view or a query, or None unless all that changes from trip to trip is its offset."""
    source, *numbers = values
    if not isinstance(source, Ref) or not all(isinstance(number, np.ndarray) for number in numbers):
        return None
    offsets = {"subview": len(source.shape), "reinterpret": 1}.get(instruction.opcode, 0)
    fixed = [uniform(number) for number in numbers[offsets:]]
    if None in fixed or (instruction.opcode == "view" and not isinstance(source.offset, int)):
        return None
    result = memory.derive(instruction, type, source, [*map(_as_index, numbers[:offsets]), *fixed])
    return result if instruction.opcode in VIEWS or np.ndim(result) else lifted(result, type, depth)


def _as_index(number: Array) -> Any:
    return number.item() if number.size == 1 else number.astype(np.int64, copy=False)


def address_terms(
    ref: Ref, indices: Sequence[Array], shape: tuple[int, ...], dims: Sequence[int] | None, depth: int
) -> list[Any]:
    """Numbers and arrays whose sum is the address of each lane on each trip.

    Lanes run along `dims` from scalar indices. If `dims` is None, the indices are vectors.
    """

    def with_lanes(term: Any) -> Any:
        return term if isinstance(term, int) else term.reshape(term.shape + (1,) * len(shape))

    steps = [_as_index(index) * stride for index, stride in zip(indices, ref.strides, strict=True)]
    if dims is None:
        return [with_lanes(ref.offset), *steps]
    rank = depth + len(shape)
    strides = enumerate(zip(shape, ref.lane_strides(dims), strict=True), depth)
    lanes = [counter(range(size), axis, rank) * stride for axis, (size, stride) in strides]
    return [with_lanes(ref.offset), *map(with_lanes, steps), *lanes]
