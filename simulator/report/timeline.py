"""Reads the trace of a run: what each core and channel did in each cycle, and when each buffer was live."""

from __future__ import annotations

import bisect
import copy
import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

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
from herdsim.simulator.program.model import Buffer, Configuration, Home, Instruction, Level, Program
from herdsim.simulator.program.queries import part_of
from herdsim.simulator.report.flows import Flows
from herdsim.simulator.report.names import SiteNames, listed

_RUNS, _SENDS, _RECEIVES = range(3)
_REPORTED = [BUSY, INPUT, ROOM, BARRIER]
_BATCH_ROWS = 20_000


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
    streams share a channel. `awaited` says what a wait is for, to `waits.Waits`: twice one more than the site that
    ended it, or 0, plus 1 if that site is the other end of a stream.
    """

    start: Any
    end: Any
    state: Any
    site: Any
    size_bytes: Any
    flow: Any
    awaited: Any


class Tally(NamedTuple):
    """Sums over the whole run. Launches, tracks and sites are given by their numbers.

    `states` has cycles by launch, track and state, and `stalls` by track, site, state and what was awaited. `moved` has
    bytes by launch, track and site. `runs` counts by launch, track, site and cycles, less those spent on locks.
    """

    states: Array
    stalls: Counter[tuple[int, ...]]
    moved: Counter[tuple[int, ...]]
    runs: Counter[tuple[int, ...]]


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
        self.rows = np.frombuffer(trace.rows, np.int64).reshape(-1, len(ROW_FIELDS))
        order = np.lexsort((self.rows[:, 4], self.rows[:, 0]))
        edges = np.searchsorted(self.rows[order, 0], np.arange(len(trace.tracks) + 1))
        used = [
            (track, order[edges[n] : edges[n + 1]])
            for track, n in trace.tracks.items()
            if edges[n] < edges[n + 1]
        ]
        self._rows_of = dict(sorted(used, key=lambda entry: (entry[0].tile or (), entry[0].port or ())))
        self.tracks: list[Track] = list(self._rows_of)

    def first(self, most_rows: int) -> Timeline:
        """The longest start of the run that has at most `most_rows` rows, repeats included."""
        starts = self.rows[:, 4]

        def rows_until(cycle: int) -> int:
            counts = (starts <= cycle).astype(np.int64)
            for repeat in self._trace.repeats:
                counts[repeat.rows.start : repeat.rows.stop] *= self._turns(repeat, cycle) + 1
            return int(counts.sum())

        if rows_until(self.cycles) <= most_rows:
            return self
        head = copy.copy(self)
        head.until = max(1, bisect.bisect_right(range(self.cycles), most_rows, key=rows_until) - 1)
        return head

    def _turns(self, repeat: Repeat, until: int) -> int:
        """How many of a repeat's further turns begin by `until`."""
        if not repeat.rows or not repeat.period:
            return 0
        begins = int(self.rows[repeat.rows.start : repeat.rows.stop, 4].min())
        return max(0, min(repeat.times, (until - begins) // repeat.period))

    def rows_of(self, track: int) -> Array:
        """The rows of the trace's track of this number, in order of their start."""
        return self._rows_of[list(self._trace.tracks)[track]]

    def simulated(self, rows: Array, field: str) -> Array:
        """A time of each of these rows, on a clock that stands still during skipped repeats."""
        repeats = self._trace.repeats
        skipped = np.cumsum([0, *(repeat.period * repeat.times for repeat in repeats)])
        before = np.searchsorted([repeat.rows.stop for repeat in repeats], rows, side="right")
        times: Array = self.rows[rows, ROW_FIELDS.index(field)] - skipped[before]
        return times

    @functools.cached_property
    def names(self) -> SiteNames:
        return SiteNames(self.program)

    @functools.cached_property
    def widths(self) -> Array:
        """The bytes that each of the trace's tracks moves in a cycle."""
        timing = self.program.device.streams
        widths = {"cascade": timing.cascade_bytes_per_cycle, "mmio": 4 / timing.mmio_cycles_per_word}
        kinds = (track.port.kind if track.port else "" for track in self._trace.tracks)
        return np.array([widths.get(kind, timing.bytes_per_cycle) for kind in kinds], float)

    @functools.cached_property
    def _roles(self) -> Array:
        ports = (track.port for track in self._trace.tracks)
        return np.array(
            [_RUNS if port is None else _SENDS + (port.direction != "MM2S") for port in ports], np.int8
        )

    @functools.cached_property
    def partners(self) -> Array:
        """For each row of a move, the site at its other end: its put, or its first get. Otherwise -1."""
        track, site, tag = self.rows[:, 0], self.rows[:, 1], self.rows[:, 7]
        roles = self._roles[track] * (tag > 0)
        puts, gets = np.flatnonzero(roles == _SENDS), np.flatnonzero(roles == _RECEIVES)
        found = np.full(len(site), -1, np.int32)
        if len(puts):
            senders = puts[np.minimum(np.searchsorted(tag[puts], tag[gets]), len(puts) - 1)]
            known = tag[senders] == tag[gets]
            senders, gets = senders[known][::-1], gets[known][::-1]
            found[gets], found[senders] = site[senders], site[gets]
        return found

    def _stretches(self, tracks: Sequence[Track]) -> tuple[Array, Array, Spans]:
        """The simulated rows, when each one's track came free, and three spans for each: two waits, then the work.

        Each column of the spans is a tuple of three arrays.
        """
        numbers = np.concatenate([self._rows_of[track] for track in tracks])
        track, site, issued, ready, start, end, size, tag, cause, _ = self.rows[numbers].T
        free, at = np.zeros_like(end), 0
        for count in (len(self._rows_of[one]) for one in tracks):
            np.maximum.accumulate(end[at : at + count - 1], out=free[at + 1 : at + count])
            at += count
        first, second = (np.minimum(np.maximum(moment, free), start) for moment in (issued, ready))
        role, zeros = self._roles[track], np.zeros_like(tag)
        runs, sends = role == _RUNS, role == _SENDS
        # A sender first waits for its data and then for room. A receiver waits for a free buffer and then for data.
        states = np.where(runs, tag, np.where(sends, INPUT, ROOM)), np.where(sends, ROOM, INPUT) * ~runs
        cause = cause // len(ROW_FIELDS) - 1
        cause[(cause >= numbers) | (start == 0)] = -1
        by_controller = self.rows[cause, 0] == self._trace.tracks.get(Track(None), -1)
        # A core names what ended its wait. A channel waits for its own buffer or its task, and then for its other end.
        ended_by = np.where((cause >= 0) & (runs | by_controller), self.rows[cause, 1], -1)
        return (
            numbers,
            free,
            Spans(
                (first, second, start),
                (second, start, end),
                (*states, zeros + BUSY),
                (site, site, site),
                (zeros, zeros, size),
                (zeros, zeros, tag * ~runs),
                (2 * ended_by + 2, 2 * self.partners[numbers].astype(np.int64) + 3, zeros),
            ),
        )

    def spans(self, track: Track) -> Spans:
        """Everything but idle time, with the skipped repeats written out."""
        rows, _, columns = self._stretches([track])
        spans = Spans(*(np.stack(column, axis=1).ravel() for column in columns))
        kept = (spans.state != IDLE) & ((spans.end > spans.start) | (spans.state == BUSY))
        rows, table = np.repeat(rows, 3)[kept], np.stack(spans, axis=1)[kept]
        table = np.column_stack([table, rows])
        table[:, 5] = self._flows.of_rows[rows] * (table[:, 5] > 0)
        weights = np.ones(len(self.rows) if self._trace.repeats else 0, np.int64)
        for repeat in self._trace.repeats:
            times, steps = (
                self._turns(repeat, self.until),
                self._flows.steps(repeat.rows, weights, table[:, 5]),
            )
            weights[repeat.rows.start : repeat.rows.stop] *= times + 1
            is_later = table[:, -1] >= repeat.rows.stop
            inside = (table[:, -1] >= repeat.rows.start) & ~is_later
            copies, turns = _later_turns(table[inside], times)
            copies[:, :2] += (turns * repeat.period)[:, None]
            copies[:, 5] += turns * np.tile(steps[inside], times)
            table[is_later, 5] += times * steps[is_later]
            table = np.concatenate([table, copies])
        table = table[:, :-1]
        table = table[table[:, 0] <= self.until]
        table[:, 1] = np.minimum(table[:, 1], self.until)
        return Spans(*table[np.lexsort((table[:, 1], table[:, 0]))].T)

    @functools.cached_property
    def _flows(self) -> Flows:
        track, roles = self.rows[:, 0], self._roles[self.rows[:, 0]]
        return Flows(track, self.rows[:, 1], self.rows[:, 7], roles == _SENDS, roles == _RECEIVES)

    @functools.cached_property
    def _weights(self) -> Array:
        """How often each row happens."""
        return self._trace.turns()[0]

    def bytes_by_site(self, track: Track | None = None) -> dict[Instruction, int]:
        """What each transfer moved, on one track or on all."""
        rows = slice(None) if track is None else self._rows_of.get(track, slice(0))
        totals = np.zeros(len(self.sites), np.int64)
        np.add.at(totals, self.rows[rows, 1], self.rows[rows, 6] * self._weights[rows])
        return {self.sites[site]: int(totals[site]) for site in np.flatnonzero(totals).tolist()}

    @functools.cached_property
    def launches(self) -> list[Configuration]:
        """The configurations that ran, in the order in which they began."""
        return list(dict.fromkeys(self._trace.configurations))

    @functools.cached_property
    def tally(self) -> Tally:
        """Tracks are taken several at a time, so that neither many short ones nor a few long ones cost much."""
        trace, numbers = self._trace, {launch: number for number, launch in enumerate(self.launches)}
        owners = np.array([*map(numbers.__getitem__, trace.configurations), 0])
        edges = np.array([end.rows for end in trace.configuration_ends], np.int64)
        states = np.zeros((max(1, len(numbers)), len(trace.tracks), len(STATES)), np.int64)
        tally = Tally(states, Counter(), Counter(), Counter())
        for tracks in self._batches():
            rows, free, spans = self._stretches(tracks)
            weights, track, site = self._weights[rows], self.rows[rows, 0], spans.site[0]
            launch = owners[np.searchsorted(edges, rows, side="right")]
            starts = (*spans.start[:2], np.maximum(spans.start[2], free))
            lengths = [
                np.maximum(end - start, 0) * weights for start, end in zip(starts, spans.end, strict=True)
            ]
            for state, length in zip(spans.state, lengths, strict=True):
                np.add.at(
                    states.reshape(-1), (launch * states.shape[1] + track) * len(STATES) + state, length
                )
            for state, length, awaited in zip(spans.state[:2], lengths, spans.awaited, strict=False):
                waits = (length > 0) & (state != IDLE)
                keys = [column[waits] for column in (track, site, state, awaited)]
                tally.stalls.update({key: total for key, (total,) in sums_by(keys, length[waits])})
            runs, size = self._roles[track] == _RUNS, spans.size_bytes[2]
            keys = [column[~runs] for column in (launch, track, site)]
            tally.moved.update({key: total for key, (total,) in sums_by(keys, (size * weights)[~runs])})
            cycles = np.maximum(spans.end[2] - spans.start[2] - self.rows[rows, 9], 0)
            keys = [column[runs] for column in (launch, track, site, cycles)]
            tally.runs.update({key: total for key, (total,) in sums_by(keys, weights[runs])})
        return tally

    def _batches(self) -> Iterator[list[Track]]:
        batch: list[Track] = []
        count = 0
        for track in self.tracks:
            if batch and count + len(self._rows_of[track]) > _BATCH_ROWS:
                yield batch
                batch, count = [], 0
            batch.append(track)
            count += len(self._rows_of[track])
        yield from [batch] * bool(batch)

    @functools.cached_property
    def activity(self) -> tuple[Activity, ...]:
        return tuple(self.activity_of(None, self.cycles))

    def activity_of(self, launch: int | None, cycles: int) -> Iterator[Activity]:
        """That of each track in use, over the `cycles` of one of the `launches`, or of all."""
        tally, moved = self.tally, Counter[int]()
        states = (tally.states.sum(0) if launch is None else tally.states[launch])[:, _REPORTED].tolist()
        for (owner, number, _), size in tally.moved.items():
            if launch in (None, owner):
                moved[number] += size
        used = {number for owner, number, *_ in tally.runs if launch in (None, owner)}
        for track in self.tracks:
            if (number := self._trace.tracks[track]) in moved or number in used:
                kind = "controller" if track.tile is None else "core" if track.port is None else "channel"
                counts = *states[number], cycles - sum(states[number]), moved[number]
                yield Activity(str(track), kind, track.tile, *counts)

    def carried(self, launch: int | None = None) -> dict[str, str]:
        """What each channel moves, by the channel's name. The buffers that make most of its bytes come first."""
        tracks, sizes = list(self._trace.tracks), dict[int, Counter[str]]()
        for (owner, track, site), size in self.tally.moved.items():
            if launch in (None, owner):
                sizes.setdefault(track, Counter())[self.names.of_site(self.sites[site])] += size
        return {str(tracks[n]): listed([name for name, _ in one.most_common()]) for n, one in sizes.items()}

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
        table = np.column_stack([lives, last, counted, np.arange(len(lives))])
        for repeat in trace.repeats if with_repeats else ():
            inside = np.isin(table[:, -1], repeat.lives)
            copies, turns = _later_turns(table[inside], self._turns(repeat, self.until))
            copies[:, 1:3] += (turns * repeat.period)[:, None]
            table = np.concatenate([table, copies])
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


def sums_by(keys: Sequence[Array], *values: Array) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
    """Each distinct combination of the columns `keys`, in order, with the sums of the `values` that have it."""
    if not len(keys[0]):
        return []
    order = np.lexsort(keys[::-1])
    begins = np.zeros(len(order), bool)
    begins[0] = True
    for key in keys:
        ordered = key[order]
        begins[1:] |= ordered[1:] != ordered[:-1]
    firsts = np.flatnonzero(begins)
    sums = (np.add.reduceat(value[order], firsts).tolist() for value in values)
    distinct = (key[order[firsts]].tolist() for key in keys)
    return list(zip(zip(*distinct, strict=True), zip(*sums, strict=True), strict=True))


def _later_turns(table: Array, times: int) -> tuple[Array, Array]:
    """`times` copies of a table, and for each of their rows, which copy it is in, from 1."""
    return np.tile(table, (times, 1)), np.repeat(np.arange(1, times + 1), len(table))


def _taking_turns(bands: list[Band]) -> list[Band]:
    """Buffers that share an address are never live together: one ends, at the latest, when the next begins.

    A band's own starts are among the next, which does no harm, since its lifetimes already end by then.
    """
    starts: dict[int, list[Array]] = {}
    for band in bands:
        if band.buffer.address_group is not None:
            starts.setdefault(band.buffer.address_group, []).append(band.start)
    merged = {group: np.sort(np.concatenate([*own, [NEVER]])) for group, own in starts.items()}

    def clipped(band: Band) -> Band:
        if band.buffer.address_group is None:
            return band
        following = merged[band.buffer.address_group]
        return band._replace(end=np.minimum(band.end, following[following.searchsorted(band.start, "right")]))

    return [clipped(band) for band in bands]


def live_bytes(bands: list[Band]) -> tuple[Array, Array]:
    """The cycles at which the total changes, and the total from each of them on."""
    moments = np.concatenate(
        [np.zeros(0, np.int64), *(edge for band in bands for edge in (band.start, band.end))]
    )
    changes = [np.full(len(band.start), sign * band.home.size_bytes) for band in bands for sign in (1, -1)]
    cycles, position = np.unique(moments, return_inverse=True)
    steps = np.bincount(position, np.concatenate([np.zeros(0), *changes]), len(cycles))
    return cycles, np.cumsum(steps).astype(np.int64)
