"""Strided access patterns: (size, stride) pairs, outermost first, walked in row-major order."""

import functools
import math
from collections.abc import Iterable

import numpy as np

from herdsim.simulator.program.dtypes import Array

Dims = tuple[tuple[int, int], ...]


def count(dims: Dims) -> int:
    return math.prod(size for size, _ in dims)


def padded_count(dims: Dims, padding: Dims) -> int:
    """The steps of a walk with its padding, which is empty, or has those before and after each dimension."""
    pairs = zip(dims, padding or ((0, 0),) * len(dims), strict=True)
    return math.prod(size + sum(pad) for (size, _), pad in pairs)


def extent(dims: Dims) -> tuple[int, int]:
    """The lowest and the highest address."""
    reaches = [(size - 1) * stride for size, stride in dims]
    return sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)


def merge(dims: Iterable[tuple[int, int]]) -> Dims:
    """The same walk in the fewest dimensions."""
    merged: list[tuple[int, int]] = []
    for size, stride in dims:
        if size == 1:
            continue
        if merged and merged[-1][1] == size * stride:
            size *= merged.pop()[0]
        merged.append((size, stride))
    return tuple(merged)


def in_bytes(dims: Dims, itemsize: int) -> Dims:
    """A walk over elements as a walk over bytes. Its last dimension is always a contiguous run."""
    merged = merge([*((size, stride * itemsize) for size, stride in dims), (itemsize, 1)])
    return merged if merged and merged[-1][1] == 1 else (*merged, (1, 1))


def as_set(dims: Dims) -> Dims:
    """The same addresses, less the lowest, in no particular order: without repeats, and sorted by stride."""
    return merge(sorted(((size, abs(stride)) for size, stride in dims if stride), key=lambda dim: -dim[1]))


def split_at(dims: Dims, inner: int) -> tuple[Dims, Dims] | None:
    """Outer and inner dimensions of the same walk, the inner ones making `inner` steps, if there are such."""
    outer = list(dims)
    tail: list[tuple[int, int]] = []
    while inner > 1 and outer:
        size, stride = outer.pop()
        taken = min(size, inner)
        if size % taken or inner % taken:
            return None
        tail.insert(0, (taken, stride))
        if taken < size:
            outer.append((size // taken, stride * taken))
        inner //= taken
    return (tuple(outer), tuple(tail)) if inner == 1 else None


def addresses(dims: Dims, start: int = 0) -> Array:
    """Every address, in order."""
    visited = np.array([start], dtype=np.int64)
    for size, stride in dims:
        visited = (visited[:, None] + np.arange(size, dtype=np.int64) * stride).ravel()
    return visited


@functools.lru_cache(maxsize=1 << 16)
def overlap(a: Dims, b: Dims, shift: int) -> bool:
    """Whether two `as_set` patterns share an address, when `b` starts `shift` after `a`. Exact."""
    # An index of `a` times its stride, less the same for `b`, has to add up to `shift`.
    ranges: dict[int, tuple[int, int]] = {}
    for size, stride in a:
        low, high = ranges.get(stride, (0, 0))
        ranges[stride] = low, high + size - 1
    for size, stride in b:
        low, high = ranges.get(stride, (0, 0))
        ranges[stride] = low - size + 1, high
    targets = {shift}
    while ranges and targets:
        stride = max(ranges)
        low, high = ranges.pop(stride)
        least, most = (sum(step * bounds[end] for step, bounds in ranges.items()) for end in (0, 1))
        targets = {
            target - index * stride
            for target in targets
            for index in range(
                max(low, -((most - target) // stride)), min(high, (target - least) // stride) + 1
            )
        }
    return 0 in targets
