"""Hands out the copies of each buffer. Buffers are static, so a new lifetime finds the old contents."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from herdsim.simulator.device.model import Tile
from herdsim.simulator.engine.memory import Contents, Handle, Storage
from herdsim.simulator.engine.trace import NEVER, Slot
from herdsim.simulator.program import dtypes
from herdsim.simulator.program.model import Buffer

if TYPE_CHECKING:
    from herdsim.simulator.engine.machine import Machine


class Fanout:
    """A lifetime of L1 that was allocated outside a herd. Each core gets its own handle when it first needs one."""

    def __init__(self, pool: Pool, shared: Handle | None) -> None:
        self.handles: dict[Tile, Handle] = {}
        self.freed_at: object = None
        self._pool, self._shared = pool, shared

    def on(self, core: Tile) -> Handle:
        if core not in self.handles:
            pool, shared = self._pool, self._shared
            if shared is None:
                self.handles[core] = pool.begin(core)
            else:
                # Locks order the cores, so each keeps the order of its own accesses alone.
                storage = pool.machine.storages.setdefault(
                    (shared.storage, core), Storage(pool.buffer, shared.storage.contents)
                )
                self.handles[core] = Handle(pool.buffer, storage, shared.life)
        return self.handles[core]


class Pool:
    """The copies of one buffer, as one issuer allocates them."""

    def __init__(self, machine: Machine, number: int, core: Tile | None) -> None:
        self.machine, self.buffer = machine, machine.program.buffers[number]
        self._number, self._core = number, core
        self._copies: dict[Tile | None, list[tuple[Storage, int]]] = {}
        self._configuration = -1

    def allocate(self) -> Handle | Fanout:
        buffer = self.buffer
        if buffer.level == "L1" and self._core is None and (buffer.locked or not buffer.shared):
            return Fanout(self, self.begin(None) if buffer.locked else None)
        return self.begin(self._core)

    def begin(self, core: Tile | None) -> Handle:
        """Start a lifetime in the copy that has been free the longest."""
        machine, buffer = self.machine, self.buffer
        if self._configuration != machine.configurations and buffer.level != "L3":
            self._configuration, self._copies = machine.configurations, {}
        copies = self._copies.get(core)
        if copies is None:
            copies = self._copies[core] = [self._make(core, copy) for copy in range(buffer.copies)]
        if len(copies) > 1:
            free = (
                i
                for i, (storage, _) in enumerate(copies)
                if storage.holder is None or storage.holder.freed_at
            )
            copies.append(copies.pop(next(free, 0)))
        storage, slot = copies[-1]
        lives = machine.trace.lives
        handle = storage.holder = Handle(buffer, storage, -1 if buffer.level == "L3" else len(lives))
        if handle.life >= 0:
            lives.extend((slot, NEVER, machine.scheduler.now, 0))
        return handle

    def _make(self, core: Tile | None, copy: int) -> tuple[Storage, int]:
        machine, buffer = self.machine, self.buffer
        group = [buffer]
        if buffer.address_group is not None:
            tiles = {home.tile for home in buffer.homes}
            peers = (
                other for other in machine.program.buffers if other.address_group == buffer.address_group
            )
            group += [other for other in peers if tiles.intersection(home.tile for home in other.homes)]
        key = min(group, key=machine.program.buffers.index), core, copy
        if key not in machine.storages:
            largest = max(group, key=lambda other: other.size_bytes)
            machine.storages[key] = make_storage(machine, largest)
        return machine.storages[key], machine.trace.slot(Slot(self._number, core, copy))


def make_storage(machine: Machine, buffer: Buffer) -> Storage:
    """A global's contents, or zeros. Those in L3 count as written, since the host gives its buffers zeroed."""
    size = buffer.size_bytes
    data = None if machine.timing_only else np.zeros(size, np.uint8)
    if data is not None and buffer.initial:
        dtype = dtypes.numpy_dtype(buffer.dtype)
        data.view(dtype)[:] = np.array(buffer.initial).astype(dtype)
    checked = machine.checks and data is not None and buffer.level != "L3" and not buffer.initial
    storage = Storage(buffer, Contents(size, data, np.zeros(size, np.bool_) if checked else None))
    if buffer.level == "L3":
        machine.add_host_storage(storage)
    return storage
