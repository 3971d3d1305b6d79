"""Skips the steady state of any loop, be it a core's, a ring's, the controller's or the points of a launch.

As a loop begins another trip, the machine is glanced at. If it may have been like this before, a snapshot is taken.
Two snapshots that agree enclose a period, which repeats for as long as the trips are alike and nothing runs out.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from herdsim.simulator.engine.array import Sequencers
from herdsim.simulator.engine.cuts import Cutter, Lessons
from herdsim.simulator.engine.estimate import too_many_cycles
from herdsim.simulator.engine.periods import Period, advance_of
from herdsim.simulator.engine.player import Player
from herdsim.simulator.engine.sequencer import Sequencer
from herdsim.simulator.engine.signature import Snapshot, Unreadable, glance
from herdsim.simulator.engine.tasks import Access
from herdsim.simulator.engine.trace import ROW_FIELDS
from herdsim.simulator.engine.trips import Countdown, Trip, unwind
from herdsim.simulator.engine.uniform import Uniformity
from herdsim.simulator.limits import MAX_CYCLES

_MOST_SNAPSHOTS = 6
# What looking may cost, in tasks simulated: this many snapshots at first, and then this share of the run.
_FREE_SNAPSHOTS = 10
_SHARE = 1 / 16
LEAST_GAIN = 1
"""A loop is looked at only while the tasks that it has left are this many times those that are open."""


class _History:
    """The looks that one run of a loop has led to. `gap` is how many tasks ended in its last trip."""

    def __init__(self, ended: int) -> None:
        self.ended, self.gap, self.pace = ended, 0, -1
        self.ticks = self.expected = 0
        self.glances: dict[int, tuple[int, list[Trip]]] = {}
        self.snapshots: deque[tuple[int, Snapshot]] = deque(maxlen=_MOST_SNAPSHOTS)


class Repeats:
    """Of the loops that go at about the same pace, one leads, and the machine is looked at only on its trips."""

    def __init__(
        self,
        controller: Sequencer,
        array: Sequencers,
        registers: Mapping[str, Any],
        lessons: Lessons,
        player: Player | None,
    ) -> None:
        self._player = player
        context = controller.context
        self._controller, self._array, self._lessons = controller, array, lessons
        self._scheduler, self._trace, self._fabric = context.scheduler, context.trace, controller.fabric
        self._uniformity = Uniformity(context.program, array.binary, self._fabric.configuration, registers)
        self.cutter = Cutter(array, self._uniformity, lessons, self._tick)
        self._skipped_busy: dict[object, int] = {}
        self._leaders: dict[int, Countdown] = {}
        self._due: list[Countdown] = []
        self._spent: dict[int, float] = {}
        self._paid_until = self._scheduler.ended
        self._free, self._rows_read = np.zeros(0, np.int64), len(self._trace.rows)
        self._skips: list[tuple[int, int]] = []

    def paused(self, issuer: Sequencer) -> None:
        """An issuer has to wait. Each of its loops that has begun a trip since the last time ticks."""
        trip = issuer.trip
        while trip is not None and (loop := trip[3]).issuer is issuer and loop.ticked != loop.begun:
            loop.ticked, trip = loop.begun, trip[0]
            if loop.total - loop.begun > 1 and not loop.shape:
                self._tick(loop)

    def _history(self, loop: Countdown) -> _History:
        history, ended = loop.history, self._scheduler.ended
        if history is None:
            history = loop.history = _History(ended)
        history.gap, history.ended = ended - history.ended, ended
        return history

    def _tick(self, loop: Countdown) -> None:
        history, leaders, scheduler = self._history(loop), self._leaders, self._scheduler
        pace = history.gap.bit_length() // 2
        if pace != history.pace and leaders.get(history.pace) is loop:
            del leaders[history.pace]
        history.pace, leader = pace, leaders.get(pace)
        if leader is not loop:
            if not pace or (leader is not None and history.ended - leader.history.ended < 4 << 2 * pace):
                return
            leaders[pace] = loop
        left = (loop.total - loop.begun) * history.gap
        is_worthwhile = loop in self.cutter.cuts or left >= LEAST_GAIN * len(scheduler.open)
        if is_worthwhile and self._lessons.may_skip_busy and self._uniformity.of(loop.scope):
            self._due.append(loop)
            scheduler.at_end_of_cycle = self._look_at_due

    def _look_at_due(self) -> None:
        due, self._due = self._due, []
        for loop in dict.fromkeys(reversed(due)):
            self._look(loop, is_busy=True)

    def point_ended(self, points: Countdown, *, is_followed: bool) -> None:
        """The L3 transfers of a launch point have ended. The last point is like the others unless it `is_followed`."""
        points.spare = int(is_followed)
        is_busy = is_followed and len([*self._array.busy_tasks()]) > 1
        if self._fabric.shims.open or (is_busy and not self._lessons.may_skip_busy):
            points.history = None
        elif self._uniformity.of(points.scope):
            self._history(points).pace = -1
            self._look(points, is_busy=is_busy)

    def _can_afford(self, history: _History, tasks: float) -> bool:
        scheduler, spent = self._scheduler, self._spent.get(history.pace, 0)
        allowed = _FREE_SNAPSHOTS * self._snapshot_cost() + (scheduler.ended - self._paid_until) * _SHARE
        self._spent[history.pace] = spent + tasks * (spent < allowed)
        return spent < allowed

    def _snapshot_cost(self) -> float:
        return 50 + (len(self._scheduler.open) + len(self._fabric.streams)) / 3

    def _look(self, loop: Countdown, *, is_busy: bool) -> None:
        """Skip ahead if the machine has been like this before."""
        history, fabric = loop.history, self._fabric
        history.ticks += 1
        is_slow = history.gap >= 4 * self._snapshot_cost() or (history.pace < 0 and history.ticks < 4)
        if not (is_slow or self._can_afford(history, 1 + (len(fabric.streams) + len(fabric.locks)) / 50)):
            return
        key = glance(self._controller, self._array)
        earlier = [snapshot for seen, snapshot in history.snapshots if seen == key and self._holds(snapshot)]
        is_familiar = self._is_familiar(history, key, again=bool(earlier))
        if not (is_slow or (is_familiar and self._can_afford(history, self._snapshot_cost()))):
            return
        try:
            snapshot = self.snapshot()
        except Unreadable:
            return
        snapshot.shape.append(steering := self._controller.allocator.steering_state())
        periods = (self.period(before, snapshot) for before in earlier)
        best = max(periods, key=lambda period: (period.times * period.cycles, period.times), default=None)
        if best is None or best.times < 1 or steering is None or not self._play(best):
            history.snapshots.append((key, snapshot))
            return
        self.skip(best)
        for stepped in best.steps if is_busy else ():
            self._skipped_busy.setdefault(stepped.scope, self._scheduler.ended)

    def snapshot(self) -> Snapshot:
        return Snapshot(self._controller, self._array, self.cutter.cuts, self._read_free(), self._player)

    def period(self, before: Snapshot, after: Snapshot) -> Period:
        return Period(before, after, self.cutter.cuts, self._uniformity)

    def may_have_moved(self, *tasks: Access) -> bool:
        """Whether some of these tasks may stand for others, at other addresses, or for trips that were left out."""
        loops = (loop for task in tasks for loop, _ in unwind(task.trip))
        skips = (self._skipped_busy[loop] for loop in loops if loop in self._skipped_busy)
        return max(task.order for task in tasks) > min(skips, default=math.inf)

    def _is_familiar(self, history: _History, key: int, *, again: bool) -> bool:
        """Whether a glance was seen before, with the issuers in like places. One period is waited out at a time."""
        trips = [issuer.trip for issuer in self._array.issuers() if issuer.runs]
        tick, before = history.glances.get(key, (0, None))
        history.glances[key] = history.ticks, trips
        steps: dict[Countdown, int] = {}
        if before is None or len(before) != len(trips):
            return False
        if not all(advance_of(old, new, steps) for old, new in zip(before, trips, strict=True)):
            return again
        if not again and history.ticks < history.expected:
            return False
        history.expected = 2 * history.ticks - tick + 1
        return True

    def _holds(self, snapshot: Snapshot) -> bool:
        """A snapshot from inside a period that was skipped is of no use, and neither is one of an earlier dispatch."""
        rows = snapshot.totals.mark[0]
        is_inside = any(first < rows <= last for first, last in self._skips[-64:])
        return not is_inside and snapshot.totals.now >= self._trace.origin

    def _read_free(self) -> list[int]:
        """The cycle at which the last row of each track ends."""
        trace, free = self._trace, self._free
        rows = np.array(trace.rows[self._rows_read :], np.int64).reshape(-1, len(ROW_FIELDS))
        self._rows_read = len(trace.rows)
        self._free = np.concatenate([free, np.zeros(len(trace.tracks) - len(free), np.int64)])
        np.maximum.at(self._free, rows[:, 0], rows[:, 5])
        return self._free.tolist()

    def restart(self) -> None:
        """Another dispatch of a resident design begins, with an empty trace."""
        self._rows_read, self._skips = 0, []

    def _play(self, period: Period) -> bool:
        """Do to the data, if there is any, what the periods would. False if that cannot be done without events."""
        if self._scheduler.now + max(period.cycles, 1) * period.times > MAX_CYCLES:
            raise too_many_cycles(next(iter(period.steps)).scope.location)
        mark = period.before.mark
        return self._player is None or mark is None or self._player.play(mark, period.steps, period.times)

    def skip(self, period: Period) -> None:
        scheduler, first = self._scheduler, period.before.totals
        rows = np.array(self._trace.rows[first.mark[0] * len(ROW_FIELDS) :: len(ROW_FIELDS)], np.int64)
        self._free[np.unique(rows)] += period.cycles * period.times
        period.skip(scheduler, self._trace, self._array)
        if self._player is not None:
            self._player.readdress(period.steps)
        for loop, step in period.steps.items():
            if loop in self.cutter.cuts:
                self.cutter.close(loop, step * period.times)
        self._skips.append((first.mark[0], period.after.totals.mark[0]))
        self._spent, self._paid_until = {}, scheduler.ended
