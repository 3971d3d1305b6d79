"""The record of a run, in flat arrays of integers so that a long run stays small."""

import copy
import struct
from array import array
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from herdsim.simulator.device.model import Tile
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.model import Configuration, Instruction, Port

IDLE, BUSY, INPUT, ROOM, BARRIER = range(5)
STATES = ("idle", "busy", "waiting for input", "waiting for room", "waiting at a barrier")

ROW_FIELDS = ("track", "site", "issued", "ready", "start", "end", "bytes", "tag", "cause", "detail")
LIFE_FIELDS = ("slot", "start", "end", "freed")
NEVER = 1 << 62

# An array takes packed bytes three times as fast as it takes the numbers.
pack_row = struct.Struct(f"{len(ROW_FIELDS)}q").pack
_pack_life = struct.Struct(f"{len(LIFE_FIELDS)}q").pack


class Track(NamedTuple):
    """A core (a tile without a port), a DMA channel, or the controller (neither)."""

    tile: Tile | None
    port: Port | None = None

    def __str__(self) -> str:
        return "controller" if self.tile is None else f"{self.tile} {self.port or 'core'}"


class Slot(NamedTuple):
    """One copy of a buffer. `core` is None unless each core has its own."""

    buffer: int
    core: Tile | None
    copy: int


class Repeat(NamedTuple):
    """Rows and lifetimes that were simulated once, and happen `times` more times, `period` cycles apart.

    Repeats are in the order found. One whose rows include those of an earlier one repeats all the turns of that too.
    """

    rows: range
    lives: Array
    period: int
    times: int


class Totals(NamedTuple):
    """How much there was at one moment."""

    now: int
    mark: tuple[int, int]
    bytes_moved: dict[str, int]
    dram_cycles: dict[str, float]


class ConfigurationEnd(NamedTuple):
    """How many lifetimes and rows there were when a configuration ended, and how long DRAM had been busy.

    `cause` is the row that it had waited for last.
    """

    lives: int
    cycle: int
    rows: int
    dram_cycles: dict[str, float]
    cause: int


class Trace:
    """A row is one stretch of work. Its `tag` is what a core had waited for, or links a put to its gets.

    Its `cause` is the row whose end let it start, given as the length of `rows` once that row was in, or 0. Where
    rows repeat, so does the distance back to their causes. A get that a put feeds directly has the put as its cause.
    Its `detail` is the cycles that a core spent on locks, or the number of the link that held a put back longest.

    Times are those of the scheduler's clock. The dispatch began at `origin`.
    """

    def __init__(self) -> None:
        self.rows = array("q")
        self.lives = array("q")
        self.tracks: dict[Track, int] = {}
        self.sites: dict[Instruction, int] = {}
        self.slots: dict[Slot, int] = {}
        self.links: dict[str | None, int] = {None: 0}
        self.repeats: list[Repeat] = []
        self.configurations: list[Configuration] = []
        self.configuration_ends: list[ConfigurationEnd] = []
        self.bytes_moved: dict[str, int] = defaultdict(int)
        self.dram_cycles: dict[str, float] = {}
        self.moves = 0
        self.origin = 0

    def track(self, track: Track) -> int:
        return self.tracks.setdefault(track, len(self.tracks))

    def site(self, instruction: Instruction) -> int:
        return self.sites.setdefault(instruction, len(self.sites))

    def slot(self, slot: Slot) -> int:
        return self.slots.setdefault(slot, len(self.slots))

    def link(self, name: str) -> int:
        return self.links.setdefault(name, len(self.links))

    def begin_life(self, slot: int, now: int) -> int:
        """Add a lifetime that nothing has touched yet, and return its place in `lives`."""
        self.lives.frombytes(_pack_life(slot, NEVER, now, 0))
        return len(self.lives) - len(LIFE_FIELDS)

    def touch(self, life: int, start: int, end: int) -> None:
        """Stretch a lifetime over a piece of work that has just ended. Buffers in L3 have none, and give -1."""
        if life >= 0:
            lives = self.lives
            if start < lives[life + 1]:
                lives[life + 1] = start
            lives[life + 2] = end

    def end_life(self, life: int) -> None:
        if life >= 0:
            self.lives[life + 3] = 1

    def mark(self) -> tuple[int, int]:
        """How many rows and lifetimes there are."""
        return len(self.rows) // len(ROW_FIELDS), len(self.lives) // len(LIFE_FIELDS)

    def end_configuration(self, cycle: int, cause: int) -> None:
        rows, lives = self.mark()
        self.configuration_ends.append(ConfigurationEnd(lives, cycle, rows, dict(self.dram_cycles), cause))

    def totals(self, now: int) -> Totals:
        return Totals(now, self.mark(), dict(self.bytes_moved), dict(self.dram_cycles))

    def repeat(self, before: Totals, now: int, times: int, held: tuple[list[int], list[int]]) -> None:
        """Count what has happened since `before` `times` more times. `held` are the lifetimes in use then and now."""
        _extend(self.bytes_moved, before.bytes_moved, times)
        _extend(self.dram_cycles, before.dram_cycles, times)
        is_over = np.frombuffer(self.lives, np.int64)[2 :: len(LIFE_FIELDS)] > before.now
        is_over[before.mark[1] :] = True
        for places, value in zip(held, (True, False), strict=True):
            is_over[np.array(places, np.int64) // len(LIFE_FIELDS)] = value
        rows = range(before.mark[0], self.mark()[0])
        self.repeats.append(Repeat(rows, np.flatnonzero(is_over), now - before.now, times))

    def turns(self) -> tuple[Array, Array]:
        """For each row, how often it happens, and how many cycles after the first time the last is."""
        counts, delays = np.ones(self.mark()[0], np.int64), np.zeros(self.mark()[0], np.int64)
        for repeat in self.repeats:
            counts[repeat.rows.start : repeat.rows.stop] *= repeat.times + 1
            delays[repeat.rows.start : repeat.rows.stop] += repeat.times * repeat.period
        return counts, delays

    def restart(self, now: int) -> None:
        """Begin another dispatch of a design that keeps running. Its lifetimes go on, and the rest is forgotten."""
        del self.rows[:], self.repeats[:]
        for life in range(0, len(self.lives), len(LIFE_FIELDS)):
            self.lives[life + 1 : life + 3] = array("q", (NEVER, now))
        self.bytes_moved.clear()
        self.dram_cycles.clear()
        self.origin = now

    def snapshot(self) -> "Trace":
        """A copy of the run so far."""
        twin = Trace()
        vars(twin).update({name: copy.copy(value) for name, value in vars(self).items()})
        return twin

    def close(self, now: int, cause: int) -> None:
        """End a snapshot at `now`, and count its times from the start of the dispatch."""
        self.end_configuration(now - self.origin, cause)
        rows = np.frombuffer(self.rows, np.int64).reshape(-1, len(ROW_FIELDS))[:, 2:6]
        lives = np.frombuffer(self.lives, np.int64).reshape(-1, len(LIFE_FIELDS))[:, 1:3]
        for times in (rows, lives) if self.origin else ():
            np.copyto(times, np.maximum(times - self.origin, 0), where=times != NEVER)
        self.origin = 0


def _extend(totals: dict[str, Any], earlier: dict[str, Any], times: int) -> None:
    for key, total in totals.items():
        totals[key] = total + (total - earlier.get(key, 0)) * times
