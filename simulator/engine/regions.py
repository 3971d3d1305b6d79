"""Sets of bytes in one buffer, and an index that finds those which overlap."""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from typing import Any

from herdsim.simulator.program import patterns
from herdsim.simulator.program.patterns import Dims

Entry = tuple[Any, Any, bool]
"""An access, the handle of the lifetime that it belongs to, and whether it is known to touch its whole region."""

_FEW = 8


class Region:
    """A set of bytes, with the last read and the last write of it by each chain of ordered accesses.

    `overlaps` has the regions that share a byte with it and matter: all of them if it is ever written, and
    otherwise the written ones. `covered` has those that lie wholly inside it.
    """

    __slots__ = ("cells", "covered", "high", "is_written", "low", "overlaps", "readers", "writers")

    def __init__(self, cells: Dims, low: int, high: int) -> None:
        self.cells, self.low, self.high = cells, low, high
        self.is_written = False
        self.readers: dict[object, Entry] = {}
        self.writers: dict[object, Entry] = {}
        self.overlaps: list[Region] = []
        self.covered: list[Region] = []

    def covers(self, other: Region) -> bool:
        length = self.high - self.low + 1
        solid = length == patterns.count(self.cells) and self.cells[-1:] in ((), ((length, 1),))
        return other is self or (solid and self.low <= other.low and other.high <= self.high)


class _Sorted:
    """Regions in the order of a key."""

    def __init__(self) -> None:
        self.keys: list[int] = []
        self.regions: list[Region] = []

    def add(self, key: int, region: Region) -> None:
        at = bisect.bisect(self.keys, key)
        self.keys.insert(at, key)
        self.regions.insert(at, region)

    def between(self, low: int, high: int) -> range:
        return range(bisect.bisect_left(self.keys, low), bisect.bisect(self.keys, high))


class _Shape:
    """Regions of one shape, by address. Tiles that stand side by side interleave, so they go by column too."""

    def __init__(self, cells: Dims) -> None:
        self._pitch = cells[0][1] if len(cells) > 1 else 0
        self._span, self._width = patterns.extent(cells)[1], patterns.extent(cells[1:])[1]
        self._by_address, self._by_column = _Sorted(), _Sorted()

    def add(self, region: Region) -> None:
        self._by_address.add(region.low, region)
        if self._pitch:
            self._by_column.add(region.low % self._pitch, region)

    def near(self, region: Region) -> list[Region]:
        """All that may overlap a region, and few others."""
        table, pitch = self._by_address, self._pitch
        found = [table.between(region.low - self._span, region.high)]
        if pitch and len(found[0]) > _FEW:
            width = sum((size - 1) * stride for size, stride in region.cells if stride % pitch)
            if self._width + width < pitch:
                starts = (region.low % pitch + turn for turn in (-pitch, 0, pitch))
                columns = [self._by_column.between(start - self._width, start + width) for start in starts]
                if sum(map(len, columns)) < len(found[0]):
                    table, found = self._by_column, columns
        return [table.regions[at] for positions in found for at in positions]


class RegionIndex:
    def __init__(self) -> None:
        self._shapes: dict[Dims, _Shape] = {}

    def add(self, region: Region) -> None:
        if region.cells not in self._shapes:
            self._shapes[region.cells] = _Shape(region.cells)
        self._shapes[region.cells].add(region)

    def overlapping(self, region: Region) -> Iterator[Region]:
        for cells, shape in self._shapes.items():
            for other in shape.near(region):
                if other is region or patterns.overlap(region.cells, cells, other.low - region.low):
                    yield other
