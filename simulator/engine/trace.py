"""The record of a run, in flat arrays of integers so that a long run stays small."""

import copy
from array import array
from typing import Any, NamedTuple

import numpy as np

from herdsim.simulator.device.model import Tile
from herdsim.simulator.program.model import Configuration, Instruction, Port

IDLE, BUSY, INPUT, ROOM, BARRIER = range(5)
STATES = ("idle", "busy", "waiting for input", "waiting for room", "waiting at a barrier")

ROW_FIELDS = ("track", "site", "issued", "ready", "start", "end", "bytes", "tag", "cause", "detail")
LIFE_FIELDS = ("slot", "start", "end", "freed")
NEVER = 1 << 62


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
    """Rows and lifetimes that were simulated once, and happen `times` more times, `period` cycles apart."""

    rows: range
    lives: range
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


class Skip(NamedTuple):
    """A repeat that the clock did not wait for. It was found at the cycle `end`.

    `renewed` has the buffers whose lifetimes repeat. The others go on through it.
    """

    repeat: Repeat
    end: int
    renewed: set[int]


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
        self.bytes_moved: dict[str, int] = {}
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
        self.lives.extend((slot, NEVER, now, 0))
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

    def repeat(self, before: Totals, now: int, times: int) -> Repeat:
        """Count what has happened since `before` `times` more times."""
        _extend(self.bytes_moved, before.bytes_moved, times)
        _extend(self.dram_cycles, before.dram_cycles, times)
        rows, lives = (range(first, last) for first, last in zip(before.mark, self.mark(), strict=True))
        return Repeat(rows, lives, now - before.now, times)

    def make_room(self, skips: list[Skip], first_row: int, first_life: int) -> None:
        """Add the repeats of one configuration, by moving all that came after each."""
        rows = np.frombuffer(self.rows, np.int64).reshape(-1, len(ROW_FIELDS))
        lives = np.frombuffer(self.lives, np.int64).reshape(-1, len(LIFE_FIELDS))[first_life:]
        born, moved, settled = np.arange(first_life, first_life + len(lives)), 0, 0
        for repeat, found_at, renewed in skips:
            end, shift = found_at + moved, repeat.period * repeat.times
            earlier, later = rows[first_row : repeat.rows.stop], rows[repeat.rows.stop :]
            # A wait begins when its track is free, which after the move the rows no longer show.
            free = np.zeros(len(self.tracks), np.int64)
            np.maximum.at(free, earlier[:, 0], earlier[:, 5])
            later[:, 2:4] = np.maximum(later[:, 2:4], free[later[:, 0], None])
            later[:, 2:6] += shift

            short = np.isin(lives[:, 0], [n for slot, n in self.slots.items() if slot.buffer in renewed])
            late = (lives[:, 2] > end) | (born >= repeat.lives.stop)
            inside = short & ~late & ((lives[:, 2] > end - repeat.period) | (born >= repeat.lives.start))
            lives[late & (short | (lives[:, 1] > end)) & (lives[:, 1] != NEVER), 1] += shift
            lives[late, 2] += shift
            # A repeat's lifetimes have to stand together, after those of the repeats before it.
            order = settled + np.argsort(~inside[settled:], kind="stable")
            lives[settled:], born[settled:] = lives[order], born[order]
            first, settled = settled, settled + int(inside[settled:].sum())
            self.repeats.append(repeat._replace(lives=range(first_life + first, first_life + settled)))
            moved += shift

    def restart(self, now: int) -> None:
        """Begin another dispatch of a design that keeps running. Its lifetimes go on, and the rest is forgotten."""
        del self.rows[:]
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
