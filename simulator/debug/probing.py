"""Finds which elements of its operands an external kernel makes some others from, by changing them and calling again.

The kernel is given small random values, since the real ones may hide an input behind a zero or a NaN.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from herdsim.simulator.compute.memory import Ref
from herdsim.simulator.diagnostics import HerdsimError
from herdsim.simulator.kernels.call import BoundKernel
from herdsim.simulator.program.code import CoreInstruction
from herdsim.simulator.program.dtypes import Array

_WIDEST_DIGIT = 8
_MOST_TRIED_SINGLY = 128
# One set of wanted elements takes some hundreds of calls.
_MOST_CALLS = 20_000


class Probes:
    """A probe for each call, kept from one run of code to the next. Between them they have `calls_left`."""

    def __init__(self) -> None:
        self.calls_left = _MOST_CALLS
        self._probes: dict[object, Probe] = {}
        self._given_up: set[str] = set()

    def of(self, call: CoreInstruction, kernel: BoundKernel, values: Sequence[Any]) -> Probe:
        key = id(call), *(value.shape if isinstance(value, Ref) else repr(value) for value in values)
        if key not in self._probes:
            operands = [value.array() if isinstance(value, Ref) else value for value in values]
            self._probes[key] = Probe(functools.partial(self._call, call.attributes[0], kernel), operands)
        return self._probes[key]

    def _call(self, name: str, kernel: BoundKernel, operands: Sequence[Any]) -> list[Any] | None:
        """The operands afterwards, and then the results. None if the kernel cannot be called.

        One that has failed is not called again, since each failure may take until its time limit.
        """
        if name in self._given_up or not self.calls_left:
            return None
        self.calls_left -= 1
        given = [value.copy() if isinstance(value, np.ndarray) else value for value in operands]
        try:
            return [*given, *map(np.asarray, kernel.run(tuple(given)))]
        except HerdsimError:
            self._given_up.add(name)
            return None


class Probe:
    """`operands` has an array of the right shape and type for each memref, and each scalar, or None if not known.

    A kernel `is_opaque` once it has failed, or has given two answers to one question, as one that keeps state does.
    """

    def __init__(self, call: Callable[[Sequence[Any]], list[Any] | None], operands: Sequence[Any]) -> None:
        rng = np.random.default_rng(0)
        self._call = call
        self._starts = [[_sample(operand, rng) for operand in operands] for _ in range(2)]
        self._ends = [call(start) for start in self._starts]
        self._known: dict[bytes, dict[int, Array]] = {}
        self.is_opaque = not self._repeats()

    def _repeats(self) -> bool:
        first, again = self._ends[0], self._call(self._starts[0])
        if first is None or again is None:
            return False
        return all(
            np.asarray(a).tobytes() == np.asarray(b).tobytes() for a, b in zip(first, again, strict=True)
        )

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
        memrefs = {i: value for i, value in enumerate(self._starts[0]) if isinstance(value, np.ndarray)}
        if key not in self._known and not self.is_opaque:
            found = {position: self._sources_in(position, wanted) for position in memrefs}
            self.is_opaque = self.is_opaque or not self._repeats()
            if not self.is_opaque:
                self._known[key] = found
        if key in self._known:
            return self._known[key]
        # What an output held before is no input, unless the kernel has no other.
        inputs = [position for position in memrefs if position not in wanted] or list(memrefs)
        return {position: np.ones(memrefs[position].shape, np.bool_) for position in inputs}

    def _sources_in(self, position: int, wanted: dict[int, Array]) -> Array:
        """Rule out a slab at a time, along each digit of the flat index, and then what is left one by one."""
        shape = self._starts[0][position].shape
        suspects = np.ones(list(_digits(math.prod(shape))), np.bool_)
        if not self._matters(position, suspects, wanted):
            return np.zeros(shape, np.bool_)
        digits = np.indices(suspects.shape, sparse=True)
        for axis, size in enumerate(suspects.shape):
            for index in range(size):
                slab = suspects & (digits[axis] == index)
                if slab.any() and not self._matters(position, slab, wanted):
                    suspects &= ~slab
        if suspects.sum() <= _MOST_TRIED_SINGLY:
            for element in np.flatnonzero(suspects):
                suspects.flat[element] = self._matters(position, np.arange(suspects.size) == element, wanted)
        return suspects.reshape(shape)

    def _matters(self, position: int, mask: Array, wanted: dict[int, Array]) -> bool:
        """Both a large and a small value are tried, since a maximum or a minimum passes only one of them on.

        Floats are tried at zero too, which makes most NaNs. An integer might be divided by, and stop the kernel.
        """
        start, end = list(self._starts[0]), self._ends[0]
        original = start[position]
        for value in (101, -101) if original.dtype.kind in "biu" else (101, -101, 0):
            start[position] = np.where(
                mask.reshape(original.shape), np.array(value).astype(original.dtype), original
            )
            changed = self._call(start)
            if end is None or changed is None:
                self.is_opaque = True
                return True
            if any(changed[i][at].tobytes() != end[i][at].tobytes() for i, at in wanted.items()):
                return True
        return False


def _sample(operand: Any, rng: np.random.Generator) -> Any:
    if not isinstance(operand, np.ndarray):
        return 1 if operand is None else operand
    if operand.dtype.kind in "biu":
        return rng.integers(1, 4, operand.shape).astype(operand.dtype)
    return np.asarray(0.25 + rng.random(operand.shape) / 2, operand.dtype)


def _digits(size: int) -> Iterator[int]:
    """Factors of a size, each as near `_WIDEST_DIGIT` as may be."""
    while size > 1:
        small = (factor for factor in range(_WIDEST_DIGIT, 1, -1) if size % factor == 0)
        factor = next(small, 0) or next(factor for factor in range(2, size + 1) if size % factor == 0)
        yield factor
        size //= factor
    yield 1
