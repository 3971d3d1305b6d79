"""Buffers at run time: their bytes, their lifetimes, and who last touched which of their elements."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from herdsim.simulator.engine.layout import Layout
from herdsim.simulator.engine.regions import Region, Regions
from herdsim.simulator.engine.tasks import Access
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.model import Buffer


class Contents:
    """The bytes of one copy of a buffer. `data` is None in a timing-only run.

    `written` marks the bytes that hold defined data, where that is checked. `epoch` changes whenever a mark is lost,
    and `origin` is the buffer and the line that the undefined bytes came from. A `backlog` has to be worked off
    before `data` is touched.
    """

    __slots__ = ("_high", "_low", "_whole", "backlog", "data", "epoch", "origin", "size_bytes", "written")

    def __init__(self, size_bytes: int, data: Array | None, written: Array | None = None) -> None:
        self.size_bytes = size_bytes
        self.data = data
        self.written = written
        self.epoch = 0
        self.origin: Any = None
        self.backlog: Any = None
        self._whole = -1
        self._low, self._high = size_bytes, 0

    def marks(self, layout: Layout, address: int) -> Array:
        """Those of some bytes, to read or to set. Only the range that has been handed out is ever counted."""
        assert self.written is not None
        # An empty walk may have any address.
        if layout.size_bytes:
            self._low = min(self._low, address + layout.low)
            self._high = max(self._high, address + layout.high + 1)
        return layout.view(self.written, address)

    def is_written(self) -> bool:
        """Whether every byte is, as far as that is checked."""
        if self._whole != self.epoch and (self.written is None or self.written.all()):
            self._whole = self.epoch
        return self._whole == self.epoch

    def marks_state(self) -> object:
        """Equal at two moments only if the marks are. Until one has been lost, their number is enough."""
        if self.written is None or self.is_written():
            return None
        if self.epoch:
            return self.written.tobytes()
        return int(np.count_nonzero(self.written[self._low : self._high]))


class Storage:
    """Contents, with the regions through which accesses to them are ordered. Untracked storage needs no order."""

    __slots__ = ("_regions", "buffer", "contents", "holder", "tracked")

    def __init__(self, buffer: Buffer, contents: Contents, tracked: bool = True) -> None:
        self.buffer, self.contents, self.tracked = buffer, contents, tracked
        self.holder: Handle | None = None
        self.forget()

    def forget(self) -> None:
        self._regions = Regions()

    def alias(self, buffer: Buffer, contents: Contents) -> Storage:
        """Storage for another buffer at the same address, whose accesses are ordered with those to this one."""
        twin = Storage(buffer, contents)
        twin._regions = self._regions
        return twin

    def region(self, layout: Layout, address: int, writes: bool) -> Region:
        return self._regions.region(layout.cells, address + layout.low, address + layout.high, writes)

    def accesses(self) -> Iterator[Access]:
        for region in self._regions.known.values():
            for task, _, _ in (*region.readers.values(), *region.writers.values()):
                yield task


class Handle:
    """One lifetime of a buffer. `life` is where the trace keeps it, or -1 in L3."""

    __slots__ = ("buffer", "freed_at", "life", "storage")

    def __init__(self, buffer: Buffer, storage: Storage, life: int = -1) -> None:
        self.buffer, self.storage, self.life = buffer, storage, life
        self.freed_at: Any = None


class Place:
    """A layout at an address of some storage, resolved once. `clean` is the epoch in which it was all written.

    `settled` is the last footprint that found all that it needs here, with the epoch in which it did.
    """

    __slots__ = ("address", "clean", "contents", "layout", "region", "settled", "view")

    def __init__(self, storage: Storage, layout: Layout, address: int, writes: bool) -> None:
        self.contents, self.layout, self.address = storage.contents, layout, address
        is_ordered = storage.tracked and layout.size_bytes
        self.region = storage.region(layout, address, writes) if is_ordered else None
        self.clean = 0 if storage.contents.written is None else -1
        self.settled: tuple[Any, int] = None, -1
        self.view: Any = None

    def at(self, address: int) -> Place:
        """The same layout at another address, for its data. It keeps this one's part in the order of accesses."""
        twin = object.__new__(Place)
        twin.contents, twin.layout, twin.address, twin.region = (
            self.contents,
            self.layout,
            address,
            self.region,
        )
        twin.clean = 0 if self.contents.written is None else -1
        twin.settled, twin.view = (None, -1), self.view
        if (view := self.view) is not None and view.size:
            twin.view = np.ndarray(view.shape, view.dtype, self.contents.data, address, view.strides)
        return twin

    def is_written(self) -> bool:
        return self.clean == self.contents.epoch or self.unclean_marks() is None

    def marks(self) -> Array:
        """For each of its bytes, whether it has been written."""
        return self.contents.marks(self.layout, self.address)

    def unclean_marks(self) -> Array | None:
        """The marks, or None if all are set. Then it need not be looked at again in this epoch."""
        marks = self.marks()
        if not marks.all():
            return marks
        self.clean = self.contents.epoch
        return None
