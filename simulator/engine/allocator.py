"""Hands out the copies of each buffer. Buffers are static, so a new lifetime finds the old contents."""

from __future__ import annotations

import contextlib
import mmap

import numpy as np

from herdsim.simulator.device.model import Tile
from herdsim.simulator.engine.context import Context, Tap
from herdsim.simulator.engine.memory import Contents, Handle, Storage
from herdsim.simulator.engine.trace import Slot
from herdsim.simulator.kernels.linker import Kernels
from herdsim.simulator.program import dtypes
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.model import Buffer, Configuration

Key = tuple[Buffer, Tile | None, int]
"""A buffer, the core that has its own instance of it, and the copy."""

# A buffer in L1 that is this large is usually a whole herd's, of which each core uses a slice.
_SPARSE_BYTES = 1 << 17


def _zeros(buffer: Buffer, rows: int, dtype: type) -> Array:
    """A row of bytes for each instance of a buffer.

    NumPy would give a herd's buffer huge pages or clear it whole, so that is mapped in small ones as they are touched.
    """
    if buffer.level == "L1" and buffer.size_bytes >= _SPARSE_BYTES:
        # If there is no room, NumPy says so with the MemoryError that is expected.
        with contextlib.suppress(OSError, OverflowError):
            pages = mmap.mmap(-1, rows * buffer.size_bytes, access=mmap.ACCESS_COPY)
            if hasattr(mmap, "MADV_NOHUGEPAGE"):
                pages.madvise(mmap.MADV_NOHUGEPAGE)
            return np.frombuffer(pages, dtype).reshape(rows, -1)
    return np.zeros((rows, buffer.size_bytes), dtype)


class OnChip:
    """What L1, L2 and the kernels' statics hold. It outlives a dispatch, until another configuration loads."""

    def __init__(self, kernels: Kernels) -> None:
        self.kernels = kernels
        self.configuration: Configuration | None = None
        self.contents: dict[Key, Contents] = {}
        self._slabs: dict[tuple[Buffer, int], Array] = {}
        self.is_expired = False
        """Whether it is lost even if the same configuration loads next."""

    def load(self, configuration: Configuration, taps: list[Tap]) -> None:
        if self.configuration is not None and (self.is_expired or self.configuration != configuration):
            self.contents, self._slabs = {}, {}
            self.kernels.reset()
            for tap in taps:
                tap("call", self.kernels.reset)
        self.configuration, self.is_expired = configuration, False

    def memory(self, key: Key) -> Array:
        """Zeroed bytes. The cores' instances of a buffer are rows of one array, so one call can work on them all."""
        buffer, core, copy = key
        tiles = [home.tile for home in buffer.homes]
        if buffer.level == "L1" and self.kernels.native:
            return self.kernels.memory(buffer.size_bytes)
        if buffer.level != "L1" or core not in tiles:
            return np.zeros(buffer.size_bytes, np.uint8)
        if (buffer, copy) not in self._slabs:
            self._slabs[buffer, copy] = _zeros(buffer, len(tiles), np.uint8)
        return self._slabs[buffer, copy][tiles.index(core)]

    def state(self, steering: frozenset[Buffer]) -> dict[tuple[Key, str], object]:
        """All of it that can change the course of a dispatch: which bytes are written, and those that steer."""
        checked = ((key, held) for key, held in self.contents.items() if held.written is not None)
        marks = {(key, "marks"): held.marks_state() for key, held in checked}
        steers = ((key, held.data) for key, held in self.contents.items() if key[0] in steering)
        return marks | {(key, "data"): data.tobytes() for key, data in steers if data is not None}

    def losses(self) -> int:
        """How often bytes that were never written have been moved into a buffer."""
        return sum(held.epoch for held in self.contents.values())


class Allocator:
    """All storage of a run. That on the chip is made anew for each configuration, over the contents that remain."""

    def __init__(self, context: Context, on_chip: OnChip, steering: frozenset[Buffer]) -> None:
        self.context, self._on_chip, self._steering = context, on_chip, steering
        self.host: list[Storage] = []
        self.epoch = 0
        self._written: set[Buffer] = set()
        self._storages: dict[object, Storage] = {}

    def configure(self, configuration: Configuration | None) -> None:
        """Begin a configuration, or with None, end one."""
        if configuration is not None:
            self._on_chip.load(configuration, self.context.taps)
        self.epoch += 1
        self._storages = {}
        buffers = self.context.program.buffers
        self._written = {buffers[number] for number in configuration.written} if configuration else set()
        for storage in self.host:
            storage.tracked = storage.buffer in self._written
            storage.forget()

    def on_host(self, buffer: Buffer, contents: Contents | None = None) -> Storage:
        """Storage in L3. Accesses to it are ordered only in the configurations that write it."""
        self.host.append(
            Storage(buffer, contents or self._contents((buffer, None, 0)), buffer in self._written)
        )
        return self.host[-1]

    def steering_state(self) -> tuple[object, ...] | None:
        """The data that a timing-only run holds on the chip. None if it holds some in L3, where addresses shift."""
        if any(buffer.level == "L3" for buffer in self._steering):
            return None
        return tuple(self._on_chip.state(self._steering).values()) if self._steering else ()

    def turns(self) -> tuple[object, ...]:
        """What decides the copy that each buffer's next lifetime gets: the last ones in order, and which are over."""
        lives: dict[object, list[tuple[int, int, bool]]] = {}
        for key, storage in self._storages.items():
            if isinstance(key, tuple) and len(key) == 3 and key[0].copies > 1 and (holder := storage.holder):
                lives.setdefault(key[:2], []).append((holder.life, key[2], holder.freed_at is None))
        return tuple(life[1:] for copies in lives.values() for life in sorted(copies))

    def forget_ended(self) -> None:
        """Drop the record of who touched an L3 buffer, once they have all ended."""
        for storage in self.host:
            if all(task.order for task in storage.accesses()):
                storage.forget()

    def storage(self, key: Key) -> Storage:
        """Buffers that share an address share their bytes and their order. Each has its own size and marks."""
        if key not in self._storages:
            buffer, *instance = key
            owner = max(self._sharing(buffer), key=lambda other: other.size_bytes)
            base = None if owner is buffer else self.storage((owner, *instance))  # type: ignore[arg-type]
            if buffer.level == "L3":
                self._storages[key] = base or self.on_host(buffer)
            else:
                kept = self._on_chip.contents
                kept[key] = kept.get(key) or self._contents(key, base.contents.data if base else None)
                self._storages[key] = base.alias(buffer, kept[key]) if base else Storage(buffer, kept[key])
        return self._storages[key]

    def apart(self, storage: Storage, core: Tile) -> Storage:
        """The same bytes, with an order of accesses that is one core's alone."""
        return self._storages.setdefault((storage, core), Storage(storage.buffer, storage.contents))

    def _sharing(self, buffer: Buffer) -> list[Buffer]:
        if buffer.address_group is None:
            return [buffer]
        tiles, buffers = {home.tile for home in buffer.homes}, self.context.program.buffers
        peers = (other for other in buffers if other.address_group == buffer.address_group)
        return [other for other in peers if other is buffer or tiles & {home.tile for home in other.homes}]

    def _contents(self, key: Key, shared: Array | None = None) -> Contents:
        """A global's contents, or zeros. Those in L3 count as written, since the host gives its buffers zeroed."""
        buffer, options = key[0], self.context.options
        size = buffer.size_bytes
        if options.timing_only and buffer not in self._steering:
            return Contents(size, None)
        data = self._on_chip.memory(key) if shared is None else shared[:size]
        if buffer.initial:
            dtype = dtypes.numpy_dtype(buffer.dtype)
            data.view(dtype)[:] = np.array(buffer.initial).astype(dtype)
        for tap in self.context.taps if shared is None or buffer.initial else ():
            tap("fresh", data, data.copy() if buffer.initial else 0)
        checked = options.checks and not options.timing_only and buffer.level != "L3" and not buffer.initial
        return Contents(size, data, _zeros(buffer, 1, np.bool_)[0] if checked else None)


class Pool:
    """The copies of one buffer, as one issuer allocates them for one core, or for none."""

    def __init__(self, allocator: Allocator, number: int, core: Tile | None) -> None:
        self._allocator, self._buffer = allocator, allocator.context.program.buffers[number]
        self._trace, self._scheduler = allocator.context.trace, allocator.context.scheduler
        self._number, self._core = number, core
        self._slots: dict[Storage, int] = {}
        self._copies: list[Storage] = []
        self._epoch = -1

    def in_turn(self) -> list[tuple[Storage, bool]]:
        """The copies in the order that decides which is next, and whether each is free."""
        copies = self._copies if self._epoch == self._allocator.epoch else ()
        return [
            (storage, storage.holder is None or storage.holder.freed_at is not None) for storage in copies
        ]

    def _find_copies(self) -> None:
        """Get the storage of each copy in this configuration. That in L3 is kept from the first."""
        allocator, buffer, core = self._allocator, self._buffer, self._core
        if buffer.level != "L3" or not self._copies:
            self._copies = [allocator.storage((buffer, core, copy)) for copy in range(buffer.copies)]
            slots = (self._trace.slot(Slot(self._number, core, copy)) for copy in range(buffer.copies))
            self._slots = dict(zip(self._copies, slots, strict=True))
        self._epoch = allocator.epoch

    def allocate(self) -> Handle:
        """Start a lifetime in the copy that has been free the longest."""
        if self._epoch != self._allocator.epoch:
            self._find_copies()
        buffer, copies = self._buffer, self._copies
        for storage in copies:
            if storage.holder is None or storage.holder.freed_at is not None:
                break
        else:
            storage = copies[0]
        copies.remove(storage)
        copies.append(storage)
        life = (
            -1 if buffer.level == "L3" else self._trace.begin_life(self._slots[storage], self._scheduler.now)
        )
        handle = storage.holder = Handle(buffer, storage, life)
        return handle


class Pools(dict[Tile | None, Pool]):
    """Those of a buffer in L1 that is allocated outside a herd: one for each core, or one for all if it is locked."""

    def __init__(self, allocator: Allocator, number: int) -> None:
        self.allocator, self._number = allocator, number

    def __missing__(self, core: Tile | None) -> Pool:
        return self.setdefault(core, Pool(self.allocator, self._number, core))

    def in_turn(self) -> list[tuple[Storage, bool]]:
        return [copy for pool in self.values() for copy in pool.in_turn()]

    def allocate(self) -> Fanout:
        is_locked = self.allocator.context.program.buffers[self._number].locked
        return Fanout(self, self[None].allocate() if is_locked else None)


class Fanout:
    """A lifetime of L1 that was allocated outside a herd. Each core gets its own handle when it first needs one."""

    def __init__(self, pools: Pools, shared: Handle | None) -> None:
        self.handles: dict[Tile, Handle] = {}
        self._pools, self._shared = pools, shared

    def on(self, core: Tile) -> Handle:
        if core not in self.handles:
            if (shared := self._shared) is None:
                self.handles[core] = self._pools[core].allocate()
            else:
                # Locks order the cores, so each keeps the order of its own accesses alone.
                storage = self._pools.allocator.apart(shared.storage, core)
                self.handles[core] = Handle(shared.buffer, storage, shared.life)
        return self.handles[core]


def pool_of(allocator: Allocator, number: int, core: Tile | None) -> Pool | Pools:
    """Where the issuer on a core, or on none, allocates a buffer."""
    buffer = allocator.context.program.buffers[number]
    fans_out = buffer.level == "L1" and core is None and (buffer.locked or not buffer.shared)
    return Pools(allocator, number) if fans_out else Pool(allocator, number, core)
