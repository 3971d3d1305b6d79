"""Skips the steady state of any loop, be it a core's, a ring's, the controller's or the points of a launch.

As a loop begins another trip, the machine is glanced at. If it may have been like this before, a snapshot is taken.
Two snapshots that agree enclose a period, which repeats for as long as the trips are alike and nothing runs out.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from herdsim.simulator.engine.array import Sequencers
from herdsim.simulator.engine.cuts import Cutter, Lessons
from herdsim.simulator.engine.estimate import too_many_cycles
from herdsim.simulator.engine.glances import Glance
from herdsim.simulator.engine.periods import Period
from herdsim.simulator.engine.player import Player
from herdsim.simulator.engine.sequencer import Sequencer
from herdsim.simulator.engine.signature import Snapshot, Unreadable
from herdsim.simulator.engine.tasks import Access
from herdsim.simulator.engine.trace import ROW_FIELDS
from herdsim.simulator.engine.trips import Countdown, unwind
from herdsim.simulator.engine.uniform import Uniformity
from herdsim.simulator.limits import MAX_CYCLES

_MOST_SNAPSHOTS = 8
_SNAPSHOTS_APART = 8
_MOST_GLANCES = 1024
_ENDLESS_TRIPS = 1 << 24
# What looking may cost, in tasks simulated: so many at first, and then this share of the run.
_FREE_TASKS = 400
_SHARE = 1 / 8
# A snapshot is taken only if a skip may save this many times what it costs.
_LEAST_GAIN = 2


class _History:
    """The looks that one run of a loop has led to. `gap` is how many tasks ended in its last trip.

    `glances` has the latest with each key, and its tick. A snapshot waits for its like until the tick `expected`. One
    is taken in any case once `due` tasks have ended, at intervals that grow, so a period of any length is found.
    """

    def __init__(self, ended: int) -> None:
        self.first_ended = self.ended = ended
        self.gap, self.pace = 0, -1
        self.ticks = self.expected = self.due = 0
        self.is_resting = False
        self.glances: dict[int, tuple[int, Glance]] = {}
        self.snapshots: deque[tuple[Glance, Snapshot]] = deque(maxlen=_MOST_SNAPSHOTS)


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
        self._spent: dict[object, float] = defaultdict(float)
        self._first_ended, self._saved = self._scheduler.ended, 0.0
        self._free, self._rows_read = np.zeros(0, np.int64), len(self._trace.rows)
        self._since = self._first_ended
        """When the controller last moved on outside all loops. Nothing before that can come round again."""
        self._skips: list[tuple[int, int]] = []

    def paused(self, issuer: Sequencer) -> None:
        """An issuer has to wait. Each of its loops that has begun a trip since the last time ticks."""
        trip = issuer.trip
        if trip is None and issuer is self._controller:
            self._since = self._scheduler.ended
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
        is_worthwhile = loop in self.cutter.cuts or self._tasks_left(loop) >= _LEAST_GAIN * self._cost()
        if is_worthwhile and self._lessons.may_skip_busy and self._uniformity.of(loop.scope):
            self._due.append(loop)
            scheduler.at_end_of_cycle = self._look_at_due

    def _look_at_due(self) -> None:
        due, self._due = self._due, []
        for loop in dict.fromkeys(reversed(due)):
            self._look(loop, is_busy=True)

    def point_ended(self, points: Countdown, at_once: int, *, is_followed: bool) -> None:
        """The L3 transfers of so many points have ended. The last point is like the others unless it `is_followed`."""
        points.spare = int(is_followed)
        # A first snapshot needs one period to be compared over, and one to skip.
        if points.history is None and points.total - points.begun < 2 * at_once:
            return
        is_busy = is_followed and len([*self._array.busy_tasks()]) > 1
        if self._fabric.shims.open or (is_busy and not self._lessons.may_skip_busy):
            points.history = None
        elif self._uniformity.of(points.scope):
            self._history(points).pace = -1
            self._look(points, is_busy=is_busy)

    def _trips_left(self, loop: Countdown) -> int:
        return self.cutter.cuts[loop].missing if loop in self.cutter.cuts else loop.total - loop.begun

    def _tasks_left(self, loop: Countdown) -> int:
        """A loop that looks endless stops when its input does, which is guessed from how long it has lasted."""
        trips = self._trips_left(loop)
        if trips > _ENDLESS_TRIPS:
            return 8 * (self._scheduler.ended - self._first_ended)
        return trips * loop.history.gap

    def _cost(self) -> int:
        """That of a snapshot, in tasks simulated."""
        return 30 + len(self._fabric.streams) + len(self._scheduler.open) // (2 if self.cutter.cuts else 1)

    def _can_afford(self, loop: Countdown, what: str, tasks: float) -> bool:
        """The more there is to gain the sooner it may be spent, and so a long loop gets its looks early."""
        account, since = (loop.history.pace, what), self._scheduler.ended - self._first_ended
        allowed = _FREE_TASKS + self._saved + math.sqrt(since * (since + self._tasks_left(loop))) * _SHARE
        if self._spent[account] >= allowed:
            return False
        self._spent[account] += tasks
        return True

    def _look(self, loop: Countdown, *, is_busy: bool) -> None:
        """Skip ahead if the machine has been like this before."""
        history, fabric, cost, ended = loop.history, self._fabric, self._cost(), self._scheduler.ended
        history.ticks += 1
        since = max(history.first_ended, self._since)
        is_early_point = history.pace < 0 and history.ticks < 4
        is_due = is_early_point or ended >= max(history.due, since + _SNAPSHOTS_APART * cost)
        if not (is_due or self.cutter.cuts) and history.ticks > history.expected:
            # Glances only find a period if they come one after another, so they are saved up.
            glance_cost = 2 + (len(fabric.streams) + len(fabric.locks)) / 10
            history.is_resting = history.is_resting or not self._can_afford(loop, "glances", glance_cost)
            if history.is_resting:
                return
        glance = Glance(self._controller, self._array, self.cutter.cuts, self._uniformity)
        alike = (entry for entry in history.snapshots if entry[0].key == glance.key and self._holds(entry[1]))
        least = 1 if is_due or self.cutter.cuts else cost
        earlier = [snapshot for seen, snapshot in alike if not is_busy or glance.gain(seen, 0) >= least]
        if is_due:
            history.due = ended + max(_SNAPSHOTS_APART * cost, (ended - since) // 2)
            history.is_resting = False
        elif not (self._is_wanted(loop, glance) if not earlier else self._may_compare(loop)):
            return
        self._compare(history, glance, earlier, is_busy)

    def _is_wanted(self, loop: Countdown, glance: Glance) -> bool:
        """Whether to take a snapshot because a period seems to have begun. One is waited out at a time."""
        history, cost = loop.history, self._cost()
        if len(history.glances) > _MOST_GLANCES:
            history.glances.clear()
        tick, last = history.glances.get(glance.key, (0, None))
        history.glances[glance.key] = history.ticks, glance
        if last is None or history.ticks <= history.expected or glance.gain(last, 1) < _LEAST_GAIN * cost:
            return False
        if not self._can_afford(loop, "snapshots", 2 * cost):
            return False
        history.expected = 2 * history.ticks - tick
        return True

    def _may_compare(self, loop: Countdown) -> bool:
        is_paid, loop.history.expected = loop.history.ticks <= loop.history.expected, 0
        return is_paid or self._can_afford(loop, "snapshots", self._cost())

    def _compare(self, history: _History, glance: Glance, earlier: list[Snapshot], is_busy: bool) -> None:
        try:
            snapshot = self.snapshot()
        except Unreadable:
            return
        snapshot.shape.append(steering := self._controller.allocator.steering_state())
        periods = (self.period(before, snapshot) for before in earlier)
        best = max(periods, key=lambda period: (period.times * period.cycles, period.times), default=None)
        if best is None or best.times < 1 or steering is None or not self._play(best):
            history.snapshots.append((glance, snapshot))
            return
        self.skip(best)
        history.glances, history.is_resting = {}, False
        for stepped in best.steps if is_busy else ():
            self._skipped_busy.setdefault(stepped.scope, self._scheduler.ended)

    def snapshot(self) -> Snapshot:
        return Snapshot(self._controller, self._array, self.cutter.cuts, self._read_free(), self._player)

    def period(self, before: Snapshot, after: Snapshot) -> Period:
        period = Period(before, after, self.cutter.cuts, self._uniformity)
        if self._player is not None and before.mark is not None and after.mark is not None:
            period.times = self._player.periods_alike(before.mark, after.mark, period.steps, period.times)
        return period

    def may_have_moved(self, *tasks: Access) -> bool:
        """Whether some of these tasks may stand for others, at other addresses, or for trips that were left out."""
        loops = (loop for task in tasks for loop, _ in unwind(task.trip))
        skips = (self._skipped_busy[loop] for loop in loops if loop in self._skipped_busy)
        return max(task.order for task in tasks) > min(skips, default=math.inf)

    def _holds(self, snapshot: Snapshot) -> bool:
        """A snapshot from inside a period that was skipped is of no use, and neither is one of an earlier dispatch."""
        rows = snapshot.totals.mark[0]
        later = itertools.takewhile(lambda skip: skip[1] >= rows, reversed(self._skips))
        is_inside = any(first < rows for first, _ in later)
        return not is_inside and snapshot.totals.now >= self._trace.origin

    def _read_free(self) -> list[int]:
        """The cycle at which the last row of each track ends."""
        trace, free = self._trace, self._free
        rows = np.array(trace.rows[self._rows_read :], np.int64).reshape(-1, len(ROW_FIELDS))
        self._rows_read = len(trace.rows)
        self._free = np.concatenate([free, np.zeros(len(trace.tracks) - len(free), np.int64)])
        np.maximum.at(self._free, rows[:, 0], rows[:, 5])
        return self._free.tolist()

    def restart(self, registers: Mapping[str, Any]) -> None:
        """Another dispatch of a resident design begins, with an empty trace."""
        self._uniformity.begin_dispatch(registers)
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
        # A track that has many rows is still added to once.
        self._free[rows] += period.cycles * period.times
        period.skip(scheduler, self._trace, self._array)
        if self._player is not None:
            self._player.readdress(period.steps)
        self.cutter.close(period.steps, period.times)
        self._skips.append((first.mark[0], period.after.totals.mark[0]))
        self._saved += min(len(rows) * period.times / 4, 16 * self._cost())
