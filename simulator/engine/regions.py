"""Sets of bytes in one buffer, and an index that finds those which overlap."""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Iterator
from typing import Any

from herdsim.simulator.program import patterns
from herdsim.simulator.program.patterns import Dims

Entry = tuple[Any, Any, bool]
"""An access, the handle of the lifetime that it belongs to, and whether it is known to touch its whole region."""

Table = dict[object, Entry]

_FEW = 8
_CROWD = 16


class Region:
    """A set of bytes, with the last read and the last write of it by each chain of ordered accesses.

    `overlaps` has the regions that share a byte with it and matter: all of them if it is ever written, and
    otherwise the written ones. `covered` has those that lie wholly inside it. Both hold only while it `is_linked`.
    `met_by_read` and `met_by_write` are the tables of `overlaps` that such an access has to look at.
    """

    __slots__ = (
        "cells",
        "covered",
        "high",
        "is_linked",
        "is_solid",
        "is_written",
        "low",
        "met_by_read",
        "met_by_write",
        "overlaps",
        "readers",
        "table",
        "writers",
    )
    table: Regions

    def __init__(self, cells: Dims, low: int, high: int) -> None:
        self.cells, self.low, self.high = cells, low, high
        self.is_written = self.is_linked = False
        length = high - low + 1
        self.is_solid = cells[-1:] in ((), ((length, 1),)) and length == patterns.count(cells)
        self.readers: Table = {}
        self.writers: Table = {}
        self.clear_links()

    def clear_links(self) -> None:
        self.overlaps: list[Region] = []
        self.covered: list[Region] = []
        self.met_by_read: list[Table] = []
        self.met_by_write: list[Table] = []

    def link(self, other: Region) -> None:
        """Have accesses to this region look at the other. The way back is a link of its own."""
        self.overlaps.append(other)
        self.met_by_read.append(other.writers)
        self.met_by_write += other.writers, other.readers
        if self.covers(other):
            self.covered.append(other)

    def covers(self, other: Region) -> bool:
        return other is self or (self.is_solid and self.low <= other.low and other.high <= self.high)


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
    """Regions go by their shape, but solid ones only by about how long they are, since sizes may never recur."""

    def __init__(self) -> None:
        self._shapes: dict[object, _Shape] = {}

    def add(self, region: Region) -> None:
        cells = region.cells
        if region.is_solid:
            cells = ((1 << (region.high - region.low).bit_length(), 1),)
        if cells not in self._shapes:
            self._shapes[cells] = _Shape(cells)
        self._shapes[cells].add(region)

    def overlapping(self, region: Region) -> Iterator[Region]:
        for shape in self._shapes.values():
            for other in shape.near(region):
                if region.is_solid and other.is_solid:
                    if other.high >= region.low:
                        yield other
                elif other is region or patterns.overlap(region.cells, other.cells, other.low - region.low):
                    yield other


class Regions:
    """All the regions of one storage, each linked with those that it overlaps.

    It `is_crowded` once one overlaps many, as when a transfer's size changes on each trip. Each access then has to
    `tend` it, which unlinks the regions that no longer matter, and links them again when they do.
    """

    def __init__(self) -> None:
        self.known: dict[tuple[Dims, int], Region] = {}
        self.is_crowded = False
        self._linked: list[Region] = []
        self._all, self._written = RegionIndex(), RegionIndex()
        self._resting: dict[object, tuple[RegionIndex, set[Region]]] = {}
        self._effort = 0

    def region(self, cells: Dims, low: int, high: int, writes: bool) -> Region:
        region = self.known.get((cells, low))
        if region is None:
            region = self.known[cells, low] = Region(cells, low, high)
            region.table = self
            self._link_as_read(region)
        if writes and not region.is_written:
            if region.is_linked:
                self._link_as_written(region)
            region.is_written = True
        return region

    def _link_as_read(self, region: Region) -> None:
        region.is_linked = True
        self._linked.append(region)
        self._all.add(region)
        self._link(region, self._written.overlapping(region))

    def _link_as_written(self, region: Region) -> None:
        near = self._all.overlapping(region)
        self._link(region, (other for other in near if other is region or not other.is_written))
        self._written.add(region)

    def _link(self, region: Region, others: Iterable[Region]) -> None:
        for other in others:
            region.link(other)
            if other is not region:
                other.link(region)
        self.is_crowded = self.is_crowded or len(region.overlaps) > _CROWD

    def tend(self, region: Region, issuer: object, writes: bool, is_judged: bool) -> None:
        """Link all that an access may meet. An issuer's own accesses that have ended matter only if it `is_judged`."""
        self._effort += len(region.overlaps) * (len(region.overlaps) > _CROWD)
        if self._effort > _CROWD * (len(self._linked) + _CROWD):
            self._sweep(is_judged)
        others = (index for owner, (index, _) in self._resting.items() if owner is not issuer)
        met = [other for index in others for other in index.overlapping(region) if writes or other.writers]
        for other in (*met, region):
            if not other.is_linked:
                self._link_as_read(other)
                if other.is_written:
                    self._link_as_written(other)

    def _sweep(self, is_judged: bool) -> None:
        for region in self._linked:
            tasks = [task for task, _, _ in (*region.readers.values(), *region.writers.values())]
            is_over = not is_judged and all(task.order and task.issuer is tasks[0].issuer for task in tasks)
            if is_over or not tasks:
                region.is_linked = False
                region.clear_links()
            if is_over and tasks:
                index, members = self._resting.setdefault(tasks[0].issuer, (RegionIndex(), set()))
                if region not in members:
                    members.add(region)
                    index.add(region)
        self._linked = [region for region in self._linked if region.is_linked]
        self._all, self._written, self._effort = RegionIndex(), RegionIndex(), 0
        for region in self._linked:
            kept = [other for other in region.overlaps if other.is_linked]
            region.clear_links()
            for other in kept:
                region.link(other)
            self._all.add(region)
            if region.is_written:
                self._written.add(region)
