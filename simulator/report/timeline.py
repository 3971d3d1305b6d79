"""Reads the trace of a run: what each core and channel did in each cycle, and when each buffer was live."""

from __future__ import annotations

import bisect
import copy
import functools
from typing import NamedTuple

import numpy as np

from herdsim.simulator.device.model import Tile
from herdsim.simulator.engine.trace import (
    BARRIER,
    BUSY,
    IDLE,
    INPUT,
    LIFE_FIELDS,
    NEVER,
    ROOM,
    ROW_FIELDS,
    STATES,
    Repeat,
    Trace,
    Track,
)
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.layout import reserved_bytes
from herdsim.simulator.program.model import Buffer, Home, Instruction, Level, Program
from herdsim.simulator.program.queries import part_of


class Activity(NamedTuple):
    """How one core, DMA channel or the controller spent the run. The five counts add up to its cycles."""

    name: str
    kind: str
    tile: Tile | None
    busy_cycles: int
    input_cycles: int
    room_cycles: int
    barrier_cycles: int
    idle_cycles: int
    bytes_moved: int


class MemoryUse(NamedTuple):
    tile: Tile
    level: Level
    peak_bytes: int
    reserved_bytes: int
    capacity_bytes: int


class Spans(NamedTuple):
    """Stretches of one track, in order of their start. `site` indexes `Timeline.sites`.

    A put and the gets that it feeds have the same `flow`, which is 0 on other spans. Busy spans overlap only where
    streams share a channel.
    """

    start: Array
    end: Array
    state: Array
    site: Array
    size_bytes: Array
    flow: Array


class Band(NamedTuple):
    """One copy of a buffer on one tile, and the intervals in which it is live. `part` is of a split buffer."""

    buffer: Buffer
    copy: int
    home: Home
    start: Array
    end: Array
    part: str = ""


class Timeline:
    """`spans` and `bands` cover the cycles up to `until`, which is the whole run unless `first` has cut it."""

    def __init__(self, program: Program, trace: Trace, cycles: int) -> None:
        self.program, self.cycles, self.until = program, cycles, cycles
        self.sites: list[Instruction] = list(trace.sites)
        self._trace = trace
        self._rows = np.frombuffer(trace.rows, np.int64).reshape(-1, len(ROW_FIELDS))
        order = np.lexsort((self._rows[:, 4], self._rows[:, 0]))
        edges = np.searchsorted(self._rows[order, 0], np.arange(len(trace.tracks) + 1))
        used = [
            (track, order[edges[n] : edges[n + 1]])
            for track, n in trace.tracks.items()
            if edges[n] < edges[n + 1]
        ]
        self._rows_of = dict(sorted(used, key=lambda entry: (entry[0].tile or (), entry[0].port or ())))
        self.tracks: list[Track] = list(self._rows_of)

    def first(self, most_rows: int) -> Timeline:
        """The longest start of the run that has at most `most_rows` rows, repeats included."""
        starts = self._rows[:, 4]

        def rows_until(cycle: int) -> int:
            repeated = (len(repeat.rows) * self._turns(repeat, cycle) for repeat in self._trace.repeats)
            return int((starts <= cycle).sum()) + sum(repeated)

        if rows_until(self.cycles) <= most_rows:
            return self
        head = copy.copy(self)
        head.until = max(1, bisect.bisect_right(range(self.cycles), most_rows, key=rows_until) - 1)
        return head

    def _turns(self, repeat: Repeat, until: int) -> int:
        """How many of a repeat's further turns begin by `until`."""
        if not repeat.rows or not repeat.period:
            return 0
        begins = int(self._rows[repeat.rows.start : repeat.rows.stop, 4].min())
        return max(0, min(repeat.times, (until - begins) // repeat.period))

    def _stretches(self, track: Track) -> tuple[Array, Spans]:
        """The simulated spans, three for each row: two waits, and then the work. Also the row of each."""
        numbers = self._rows_of[track]
        _, site, issued, ready, start, end, size, tag = self._rows[numbers, :8].T
        free = np.concatenate([[0], np.maximum.accumulate(end)[:-1]])
        first, second = (np.minimum(np.maximum(moment, free), start) for moment in (issued, ready))
        sends = track.port is not None and track.port.direction == "MM2S"
        zeros = np.zeros_like(tag)
        # A sender first waits for its data and then for room. A receiver waits for a free buffer and then for data.
        states = (
            (tag, zeros)
            if track.port is None
            else (zeros + (INPUT if sends else ROOM), zeros + (ROOM if sends else INPUT))
        )
        columns = (
            (first, second, start),
            (second, start, end),
            (*states, zeros + BUSY),
            (site, site, site),
            (zeros, zeros, size),
            (zeros, zeros, zeros if track.port is None else tag),
        )
        return np.repeat(numbers, 3), Spans(*(np.stack(column, axis=1).ravel() for column in columns))

    def spans(self, track: Track) -> Spans:
        """Everything but idle time, with the repeats of a timing-only run written out."""
        rows, spans = self._stretches(track)
        kept = (spans.state != IDLE) & ((spans.end > spans.start) | (spans.state == BUSY))
        rows, table = rows[kept], np.stack(spans, axis=1)[kept]
        pieces, flows = [table], int(self._rows[:, 7].max(initial=0)) + 1
        for repeat in self._trace.repeats:
            again = table[(rows >= repeat.rows.start) & (rows < repeat.rows.stop)]
            times = self._turns(repeat, self.until)
            turns = np.repeat(np.arange(1, times + 1), len(again))
            copies = np.tile(again, (times, 1))
            copies[:, :2] += (turns * repeat.period)[:, None]
            copies[:, 5] += turns * flows * (copies[:, 5] > 0)
            pieces.append(copies)
        table = np.concatenate(pieces)
        table = table[table[:, 0] <= self.until]
        table[:, 1] = np.minimum(table[:, 1], self.until)
        return Spans(*table[np.lexsort((table[:, 1], table[:, 0]))].T)

    @functools.cached_property
    def _weights(self) -> Array:
        """How often each row happens."""
        weights = np.ones(len(self._rows), np.int64)
        for repeat in self._trace.repeats:
            weights[repeat.rows.start : repeat.rows.stop] += repeat.times
        return weights

    def bytes_by_site(self, track: Track | None = None) -> dict[Instruction, int]:
        """What each transfer moved, on one track or on all."""
        rows = slice(None) if track is None else self._rows_of.get(track, slice(0))
        totals = np.zeros(len(self.sites), np.int64)
        np.add.at(totals, self._rows[rows, 1], self._rows[rows, 6] * self._weights[rows])
        return {self.sites[site]: int(totals[site]) for site in np.flatnonzero(totals).tolist()}

    @functools.cached_property
    def activity(self) -> tuple[Activity, ...]:
        return tuple(self.activity_by(np.zeros(len(self._rows), np.int64), [self.cycles])[0])

    def activity_by(self, owners: Array, cycles: list[int]) -> list[list[Activity]]:
        """The activity in each part of the run. `owners` has the part of each row, and `cycles` each part's length."""
        found: list[list[Activity]] = [[] for _ in cycles]
        for track in self.tracks:
            rows, spans = self._stretches(track)
            weights, parts = self._weights[rows], owners[rows]
            covered = np.concatenate([[0], np.maximum.accumulate(spans.end)[:-1]])
            lengths = np.maximum(spans.end - np.maximum(spans.start, covered), 0) * weights
            kind = "controller" if track.tile is None else "core" if track.port is None else "channel"
            totals, moved = np.zeros(len(cycles) * len(STATES), np.int64), np.zeros(len(cycles), np.int64)
            np.add.at(totals, parts * len(STATES) + spans.state, lengths)
            np.add.at(moved, parts, spans.size_bytes * weights)
            by_state = totals.reshape(-1, len(STATES))[:, [BUSY, INPUT, ROOM, BARRIER]].tolist()
            for part in np.flatnonzero(np.bincount(parts)).tolist():
                counts = [*by_state[part], cycles[part] - sum(by_state[part]), int(moved[part])]
                found[part].append(Activity(str(track), kind, track.tile, *counts))
        return found

    def bands(self, *, with_repeats: bool = True) -> dict[Tile, list[Band]]:
        """A buffer that is never freed is live until its room is used again, or its configuration ends."""
        trace = self._trace
        lives = np.frombuffer(trace.lives, np.int64).reshape(-1, len(LIFE_FIELDS)).copy()
        # Cores allocate ahead of time, so a lifetime that nothing touches counts only if its buffer has no other.
        touched = lives[:, 1] != NEVER
        # In a resident design it is an object that this dispatch has no use for.
        resident = any(configuration.is_resident for configuration in trace.configurations)
        counted = touched if resident else touched | ~np.isin(lives[:, 0], lives[touched, 0])
        lives[:, 1] = np.where(touched, lives[:, 1], lives[:, 2])
        counts, ends = np.array([*(end[:2] for end in trace.configuration_ends), (len(lives), self.cycles)]).T
        last = ends[np.searchsorted(counts, np.arange(len(lives)), side="right")]
        pieces = [np.column_stack([lives, last, counted])]
        for repeat in trace.repeats if with_repeats else ():
            times = self._turns(repeat, self.until)
            copies = np.tile(pieces[0][repeat.lives.start : repeat.lives.stop], (times, 1))
            turns = np.repeat(np.arange(1, times + 1), len(repeat.lives))
            copies[:, 1:3] += (turns * repeat.period)[:, None]
            pieces.append(copies)
        table = np.concatenate(pieces)
        table = table[table[:, 5] > 0, :5]
        if with_repeats:
            table = table[table[:, 1] <= self.until]
            table[:, [2, 4]] = np.minimum(table[:, [2, 4]], self.until)
        table = table[np.lexsort((table[:, 1], table[:, 0]))]
        edges = np.searchsorted(table[:, 0], np.arange(len(trace.slots) + 1))
        found: dict[Tile, list[Band]] = {}
        for slot, number in trace.slots.items():
            _, start, end, freed, last = table[edges[number] : edges[number + 1]].T
            end = np.minimum(np.where(freed, end, last), np.append(start[1:], NEVER)[: len(start)])
            buffer = self.program.buffers[slot.buffer]
            for home in buffer.homes if len(start) else ():
                if slot.core in (None, home.tile):
                    place = home._replace(address=home.address + slot.copy * home.size_bytes)
                    found.setdefault(home.tile, []).append(
                        Band(buffer, slot.copy, place, start, end, part_of(buffer, home))
                    )
        return {
            tile: _taking_turns(sorted(bands, key=lambda band: band.home.address))
            for tile, bands in sorted(found.items())
        }

    @functools.cached_property
    def memory(self) -> tuple[MemoryUse, ...]:
        device, bands, found = self.program.device, self.bands(with_repeats=False), []
        for tile, reserved in reserved_bytes(self.program).items():
            kind = device.kind_of(tile)
            peak = int(live_bytes(bands.get(tile, []))[1].max(initial=0))
            found.append(
                MemoryUse(
                    tile, "L1" if kind == "core" else "L2", peak, reserved, device.limits(kind).memory_bytes
                )
            )
        return tuple(sorted(found, key=lambda use: (use.level == "L1", use.tile)))


def _taking_turns(bands: list[Band]) -> list[Band]:
    """Buffers that share an address are never live together: one ends, at the latest, when the next begins."""
    clipped = []
    for band in bands:
        group = band.buffer.address_group
        starts = [
            other.start
            for other in bands
            if other is not band and group is not None and other.buffer.address_group == group
        ]
        following = np.sort(np.concatenate([*starts, [NEVER]]))
        clipped.append(
            band._replace(
                end=np.minimum(band.end, following[np.searchsorted(following, band.start, side="right")])
            )
        )
    return clipped


def live_bytes(bands: list[Band]) -> tuple[Array, Array]:
    """The cycles at which the total changes, and the total from each of them on."""
    moments = np.concatenate(
        [np.zeros(0, np.int64), *(edge for band in bands for edge in (band.start, band.end))]
    )
    changes = [np.full(len(band.start), sign * band.home.size_bytes) for band in bands for sign in (1, -1)]
    cycles, position = np.unique(moments, return_inverse=True)
    steps = np.bincount(position, np.concatenate([np.zeros(0), *changes]), len(cycles))
    return cycles, np.cumsum(steps).astype(np.int64)
