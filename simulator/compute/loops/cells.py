"""The memory that one load or store touches over a whole nest.

A nest can be planned if every written cell has an element of its own for each trip that its address depends
on, and shares none with any other cell. Then a cell behaves like a variable.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from herdsim.simulator.compute import memory, trips
from herdsim.simulator.compute.arithmetic import Function, unchanged
from herdsim.simulator.compute.loops.graph import Node
from herdsim.simulator.compute.memory import Buffer, Shape
from herdsim.simulator.program.dtypes import Array


class Refused(Exception):
    """The nest cannot be evaluated whole."""


def _grid(offset: int, shape: Shape, strides: Sequence[int]) -> Array:
    steps = (trips.counter(range(n), axis, len(shape)) * strides[axis] for axis, n in enumerate(shape))
    return np.asarray(sum(steps, offset))


def _strided(terms: Sequence[Any], rank: int) -> tuple[int, Shape, Shape] | None:
    """The offset, shape and strides of a sum of terms, if each steps evenly along every axis."""
    offset, shape, strides = 0, [1] * rank, [0] * rank
    for term in terms:
        first = int(np.ravel(term)[0])
        offset += first
        for axis, size in enumerate(np.shape(term)):
            if size > 1:
                steps = np.diff(term, axis=axis)
                step = trips.uniform(steps)
                if step is None:
                    return None
                shape[axis], strides[axis] = size, strides[axis] + step
    return offset, tuple(shape), tuple(strides)


class Cell:
    """`source` is which of the plan's memrefs has its buffer. `leaf` is what `bind` gives at run time."""

    def __init__(self, source: int, buffer: Buffer, terms: Sequence[Any], depth: int, lanes: Shape) -> None:
        self.source = source
        self.written = False
        self.leaf, self.initial = Node(), Node()
        self._start, self._dtype = buffer.start, buffer.flat.dtype
        self._table: Array | None = None
        strided = _strided(terms, depth + len(lanes))
        if strided:
            self._offset, sizes, self._strides = strided
            self.shape = tuple(sizes[axis] if self._strides[axis] else 1 for axis in range(depth)) + lanes
            low, high = (self._offset + reach for reach in memory.extent(self.shape, self._strides))
            pattern: Hashable = self._strides
        else:
            table = np.asarray(sum(terms))
            self._table = np.broadcast_to(table, table.shape[:depth] + lanes)
            self.shape, low, high = self._table.shape, int(table.min()), int(table.max())
            pattern = (self._table - low).tobytes()
        self.in_bounds = low >= 0 and high < buffer.flat.size
        self.span = tuple(buffer.start + address * self._dtype.itemsize for address in (low, high + 1))
        self.key = self._dtype, self.span, self.shape, pattern

    def byte_addresses(self) -> Array:
        table = _grid(self._offset, self.shape, self._strides) if self._table is None else self._table
        return self._start + table.ravel() * self._dtype.itemsize

    def is_plainly_one_to_one(self) -> bool:
        if self._table is not None:
            return False
        reach = 0
        for stride, size in sorted(zip(map(abs, self._strides), self.shape, strict=True)):
            if size > 1 and stride <= reach:
                return False
            reach += stride * (size - 1)
        return True

    def lines_up_with(self, other: Cell) -> bool:
        return self._dtype == other._dtype and (self._start - other._start) % self._dtype.itemsize == 0

    def close(self) -> None:
        """Define how the cell is first read, now that it is known whether the nest writes to it."""
        table = self._table
        if table is not None:
            self.initial.define(lambda buffer: buffer.flat[table], self.leaf)
        else:
            self.initial.define(np.ndarray.copy if self.written else unchanged, self.leaf)

    def bind(self, buffer: Buffer) -> Any:
        return buffer if self._table is not None else buffer.window(self._offset, self.shape, self._strides)

    def writer(self, buffer: Buffer) -> tuple[Function, Any]:
        """A `__setitem__` and its index."""
        if self._table is not None:
            return buffer.flat.__setitem__, self._table
        return self.bind(buffer).__setitem__, ...


def check_independent(cells: Sequence[Cell], searched: Sequence[Buffer]) -> None:
    """Refuse unless the written cells are apart from all others, and from the `searched` buffers."""
    written = [cell for cell in cells if cell.written]
    if any(c.span[0] < buffer.end and buffer.start < c.span[1] for c in written for buffer in searched):
        raise Refused
    suspects = {cell for cell in written if not cell.is_plainly_one_to_one()}
    for a, b in combinations(cells, 2):
        if (a.written or b.written) and a.span[0] < b.span[1] and b.span[0] < a.span[1]:
            if not a.lines_up_with(b):
                raise Refused
            suspects |= {a, b}
    if suspects:
        addresses = np.sort(np.concatenate([cell.byte_addresses() for cell in suspects if cell.written]))
        reads = (cell.byte_addresses() for cell in suspects if not cell.written)
        if not np.diff(addresses).all() or any(np.isin(read, addresses).any() for read in reads):
            raise Refused
