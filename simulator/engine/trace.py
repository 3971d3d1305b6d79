"""The record of a run, in flat arrays of integers so that a long run stays small."""

import copy
from array import array
from typing import NamedTuple

from herdsim.simulator.device.model import Tile
from herdsim.simulator.program.model import Instruction, Port

IDLE, BUSY, INPUT, ROOM, BARRIER = range(5)
STATES = ("idle", "busy", "waiting for input", "waiting for room", "waiting at a barrier")

ROW_FIELDS = ("track", "site", "issued", "ready", "start", "end", "bytes", "tag")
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


class Trace:
    """A row is one stretch of work. Its `tag` is what a core had waited for, or links a put to its gets."""

    def __init__(self) -> None:
        self.rows = array("q")
        self.lives = array("q")
        self.tracks: dict[Track, int] = {}
        self.sites: dict[Instruction, int] = {}
        self.slots: dict[Slot, int] = {}
        self.repeats: list[Repeat] = []
        self.configuration_ends: list[tuple[int, int]] = []
        self.bytes_moved: dict[str, int] = {}
        self.dram_cycles: dict[str, float] = {}

    def track(self, track: Track) -> int:
        return self.tracks.setdefault(track, len(self.tracks))

    def site(self, instruction: Instruction) -> int:
        return self.sites.setdefault(instruction, len(self.sites))

    def slot(self, slot: Slot) -> int:
        return self.slots.setdefault(slot, len(self.slots))

    def mark(self) -> tuple[int, int]:
        """How many rows and lifetimes there are."""
        return len(self.rows) // len(ROW_FIELDS), len(self.lives) // len(LIFE_FIELDS)

    def snapshot(self, now: int) -> "Trace":
        """A copy of the run so far, as if it ended now."""
        twin = Trace()
        vars(twin).update({name: copy.copy(value) for name, value in vars(self).items()})
        twin.configuration_ends.append((self.mark()[1], now))
        return twin
