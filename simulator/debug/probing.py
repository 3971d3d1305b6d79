"""Finds which elements of its operands an external kernel makes some others from, by changing them and calling again.

The kernel is given small random values, since the real ones may hide an input behind a zero or a NaN.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from herdsim.simulator.diagnostics import HerdsimError
from herdsim.simulator.kernels.call import BoundKernel
from herdsim.simulator.program.dtypes import Array

_WIDEST_DIGIT = 8
_MOST_TRIED_SINGLY = 128


class Probe:
    """`operands` has an array of the right shape and type for each memref, and each scalar, or None if not known."""

    def __init__(self, kernel: BoundKernel, operands: Sequence[Any]) -> None:
        rng = np.random.default_rng(0)
        self._kernel = kernel
        self._starts = [[_sample(operand, rng) for operand in operands] for _ in range(2)]
        self._ends = [self._call(start) for start in self._starts]
        self._known: dict[bytes, dict[int, Array]] = {}

    def _call(self, start: Sequence[Any]) -> list[Any] | None:
        """The operands afterwards, and then the results. None if the kernel cannot take these values."""
        given = [value.copy() if isinstance(value, np.ndarray) else value for value in start]
        try:
            return [*given, *map(np.asarray, self._kernel.run(tuple(given)))]
        except HerdsimError:
            return None

    def written(self, position: int) -> Array:
        """Which elements of an operand the kernel changes."""
        changed = np.zeros(self._starts[0][position].shape, np.bool_)
        for start, end in zip(self._starts, self._ends, strict=True):
            changed |= end is None or start[position] != end[position]
        return changed

    def sources(self, wanted: dict[int, Array]) -> dict[int, Array]:
        """For each memref, the elements that go into those `wanted`, by position among the operands and results."""
        key = b"".join(
            str(position).encode() + np.packbits(mask).tobytes() for position, mask in wanted.items()
        )
        if key not in self._known:
            memrefs = (i for i, value in enumerate(self._starts[0]) if isinstance(value, np.ndarray))
            self._known[key] = {position: self._sources_in(position, wanted) for position in memrefs}
        return self._known[key]

    def _sources_in(self, position: int, wanted: dict[int, Array]) -> Array:
        """Rule out a slab at a time, along each digit of the flat index, and then what is left one by one."""
        shape = self._starts[0][position].shape
        suspects = np.ones(list(_digits(math.prod(shape))), np.bool_)
        if not self._matters(position, suspects, wanted):
            return np.zeros(shape, np.bool_)
        for axis, size in enumerate(suspects.shape):
            for index in range(size):
                slab, at = np.zeros_like(suspects), (*[slice(None)] * axis, index)
                slab[at] = suspects[at]
                if not self._matters(position, slab, wanted):
                    suspects[at] = False
        for index in np.flatnonzero(suspects) if suspects.sum() <= _MOST_TRIED_SINGLY else ():
            suspects.flat[index] = self._matters(position, np.arange(suspects.size) == index, wanted)
        return suspects.reshape(shape)

    def _matters(self, position: int, mask: Array, wanted: dict[int, Array]) -> bool:
        """Both a large and a small value are tried, since a maximum or a minimum passes only one of them on."""
        start, end = list(self._starts[0]), self._ends[0]
        original = start[position]
        for value in (101, -101):
            start[position] = np.where(
                mask.reshape(original.shape), np.array(value).astype(original.dtype), original
            )
            changed = self._call(start)
            if end is None or changed is None:
                return True
            if any(changed[i][at].tobytes() != end[i][at].tobytes() for i, at in wanted.items()):
                return True
        return False


def _sample(operand: Any, rng: np.random.Generator) -> Any:
    if not isinstance(operand, np.ndarray):
        return 1 if operand is None else operand
    is_integer = operand.dtype.kind in "biu"
    return (rng.integers(1, 4, operand.shape) if is_integer else 0.25 + rng.random(operand.shape) / 2).astype(
        operand.dtype
    )


def _digits(size: int) -> Iterator[int]:
    """Factors of a size, each as near `_WIDEST_DIGIT` as may be."""
    while size > 1:
        small = (factor for factor in range(_WIDEST_DIGIT, 1, -1) if size % factor == 0)
        factor = next(small, 0) or next(factor for factor in range(2, size + 1) if size % factor == 0)
        yield factor
        size //= factor
    yield 1
