"""The rows of a trace that the end of the run waited for: each row's cause, and that row's, back to the start.

Repeats that a run skipped are never written out. The chain enters each turn of a repeat at some row, and
once it enters at the same row again, it goes the same way round for as long as the turns last.
"""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from herdsim.simulator.engine.trace import ROW_FIELDS, Repeat, Trace
from herdsim.simulator.program.dtypes import Array

_START, _END, _CAUSE = (ROW_FIELDS.index(name) for name in ("start", "end", "cause"))
_BEFORE_ALL = 1 << 100


class Chain(NamedTuple):
    """Steps in order of time. Each is a `row`, then a `gap` in which no row works, and stands for `times` such steps.

    `turn` counts the configurations that came before its own. Each begins with a step whose row is -1, which is only a
    gap. A step that stands for many has the neighbours that each of those has.
    """

    row: Array
    gap: Array
    times: Array
    turn: Array


class _Stretch(NamedTuple):
    """Stored `rows` that the full run has `turns` times, `period` cycles apart, as `size` rows each time.

    If repeats lie among them, they are cut into `parts`, which begin at the rows `firsts` of a turn.
    """

    rows: range
    size: int
    turns: int = 1
    period: int = 0
    parts: Sequence[_Stretch] = ()
    firsts: Sequence[int] = ()


class _Leg(NamedTuple):
    """Steps among rows that are stored together, the latest first. `gap` follows the first of them."""

    rows: list[int]
    gap: int
    times: int = 1


def _stretch(rows: range, inside: Sequence[_Stretch], turns: int = 1, period: int = 0) -> _Stretch:
    parts, start = [], rows.start
    for inner in inside:
        parts += [_Stretch(range(start, inner.rows.start), inner.rows.start - start), inner]
        start = inner.rows.stop
    parts.append(_Stretch(range(start, rows.stop), rows.stop - start))
    *firsts, size = itertools.accumulate((part.size * part.turns for part in parts), initial=0)
    return _Stretch(rows, size, turns, period, parts, firsts)


def _outermost(repeats: Sequence[Repeat]) -> list[_Stretch]:
    """A repeat comes after those that lie inside it."""
    found: list[_Stretch] = []
    for repeat in filter(lambda repeat: repeat.rows, repeats):
        first = bisect.bisect_left(found, repeat.rows.start, key=lambda one: one.rows.start)
        found[first:] = [_stretch(repeat.rows, found[first:], repeat.times + 1, repeat.period)]
    return found


class _Walker:
    """Goes back in time from the cycle `now`, and leaves the way that it came in `legs`."""

    def __init__(self, table: Array) -> None:
        self._start, self._end = table[:, _START], table[:, _END]
        causes = table[:, _CAUSE] // len(ROW_FIELDS) - 1
        # Work that began in an earlier dispatch of a resident design names a row of that dispatch.
        causes[causes >= np.arange(len(causes))] = -1
        causes[self._end[causes] > self._start] = -1
        self._causes = causes.data
        self.legs: list[_Leg] = []
        self.now = 0

    def walk(self, stretch: _Stretch, number: int, shift: int) -> int:
        """From the row `number` of a stretch that lies `shift` cycles later than it is stored, to a row before it.

        Returns the number of that, which is negative.
        """
        entered: dict[tuple[int, int], tuple[int, int]] = {}
        while number >= 0:
            turn, offset = divmod(number, stretch.size)
            entry = offset, self.now - turn * stretch.period
            if entry in entered:
                later, first_leg = entered[entry]
                # One way round is left at each end, so that the steps which stand for many are between their like.
                if (times := turn // (later - turn) - 1) > 0:
                    self.legs += [leg._replace(times=leg.times * times) for leg in self.legs[first_leg:]]
                    skipped = times * (later - turn)
                    turn, self.now = turn - skipped, self.now - skipped * stretch.period
                    entered.clear()
            entered[entry] = turn, len(self.legs)
            moved = shift + turn * stretch.period
            while offset >= 0:
                index = bisect.bisect_right(stretch.firsts, offset) - 1
                part, first = stretch.parts[index], stretch.firsts[index]
                offset = first + (self.walk if part.parts else self._follow)(part, offset - first, moved)
            number = turn * stretch.size + offset
        return number

    def _follow(self, stretch: _Stretch, number: int, shift: int) -> int:
        causes, low, steps = self._causes, stretch.rows.start, []
        row = low + number
        gap = self.now - int(self._end[row]) - shift
        while row >= low:
            steps.append(row)
            row = causes[row]
        self.legs.append(_Leg(steps, gap))
        self.now = int(self._start[steps[-1]]) + shift
        return row - low if row >= 0 else -_BEFORE_ALL


def chain_of(trace: Trace) -> Chain:
    table = np.frombuffer(trace.rows, np.int64).reshape(-1, len(ROW_FIELDS))
    walker, repeats = _Walker(table), _outermost(trace.repeats)
    starts = [repeat.rows.start for repeat in repeats]
    legs: list[_Leg] = []
    turns: list[int] = []
    first_row = began = 0
    for turn, end in enumerate(trace.configuration_ends):
        own = repeats[bisect.bisect_left(starts, first_row) : bisect.bisect_left(starts, end.rows)]
        whole, last = _stretch(range(first_row, end.rows), own), end.cause // len(ROW_FIELDS) - 1
        walker.legs, walker.now = [], end.cycle
        if first_row <= last < end.rows:
            walker.walk(whole, whole.size - (end.rows - last), 0)
        legs += [_Leg([-1], walker.now - began), *reversed(walker.legs)]
        turns += [turn] * (len(legs) - len(turns))
        first_row, began = end.rows, end.cycle
    lengths = np.array([len(leg.rows) for leg in legs], np.int64)
    rows = np.array([row for leg in legs for row in reversed(leg.rows)], np.int64)
    gaps = np.zeros(len(rows), np.int64)
    if len(table):
        gaps[:-1] = table[rows[1:], _START] - table[rows[:-1], _END]
    gaps[np.cumsum(lengths) - 1] = [leg.gap for leg in legs]
    times = np.array([leg.times for leg in legs], np.int64)
    return Chain(rows, gaps, np.repeat(times, lengths), np.repeat(np.array(turns, np.int64), lengths))
