"""Compares two snapshots of a machine, and if the second repeats the first, moves the machine on by whole periods."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping

from herdsim.simulator.engine.array import Sequencers
from herdsim.simulator.engine.cuts import Cut
from herdsim.simulator.engine.signature import Field, Snapshot
from herdsim.simulator.engine.tasks import Access, Gate, Scheduler
from herdsim.simulator.engine.trace import NEVER, Trace
from herdsim.simulator.engine.trips import Countdown, Trip, advance_of, levels
from herdsim.simulator.engine.uniform import Uniformity


class Period:
    """What lay between two snapshots. `times` is how often it is certain to happen again, which may be 0.

    `steps` has the trips that it makes of each loop that goes on through it.
    """

    def __init__(
        self, before: Snapshot, after: Snapshot, cuts: Mapping[Countdown, Cut], uniformity: Uniformity
    ) -> None:
        self.before, self.after, self._cuts, self._uniformity = before, after, cuts, uniformity
        self.cycles = after.totals.now - before.totals.now
        self.steps: dict[Countdown, int] = {}
        self.times = min(self._limits()) if before.shape == after.shape and self._moves_evenly() else 0

    def _moves_evenly(self) -> bool:
        before, after, even = self.before, self.after, (0, self.cycles)
        pairs = {(id(old), id(new)): (old, new) for old, new in zip(before.trips, after.trips, strict=True)}
        if not all(old is new or advance_of(old, new, self.steps) for old, new in pairs.values()):
            return False
        for old, new in pairs.values():
            for (first, number), (second, later) in zip(levels(old), levels(new), strict=True):
                # Nothing may stay behind in a loop that goes on, and one that began again needs the same gap.
                if number == later and first is second and first in self.steps:
                    return False
                if first is not second and before.missing.get(first) != after.missing.get(second):
                    return False
        for (_, earlier), (_, later) in zip(before.times, after.times, strict=True):
            if later - earlier not in even:
                return False
        for (start, end), (new_start, new_end) in zip(before.spans, after.spans, strict=True):
            if not start == new_start == NEVER and (
                new_start - start not in even or new_end - end not in even
            ):
                return False
        moves = zip(before.moves, after.moves, strict=True)
        return bool(self.steps) and all(old is new or left == rest for (old, left), (new, rest) in moves)

    def _limits(self) -> Iterator[int]:
        """Nothing may run out in the periods that are skipped: no trips that are alike, no transfer, no shim task."""
        yield from (self._turns_of(loop, step) for loop, step in self.steps.items())
        for (_, left), (move, rest) in zip(self.before.moves, self.after.moves, strict=True):
            if left != rest:
                stream = move.endpoint.stream
                sending = stream.moving[0] if stream.wake is None and type(stream.moving[0]) is int else 0
                yield (rest - max(stream.room_bytes, sending) - 1) // (left - rest)
        changes = dict(self._changes())
        for (owner, name), change in changes.items():
            if name == "trips_left" and change:
                yield 0 if changes[owner, "tasks"] else owner.trips_left // -change
            # Locks may pile up only on a core that runs no code to pay for them.
            if name == "unpaid_locks" and change and changes[owner, "steps"]:
                yield 0

    def _turns_of(self, loop: Countdown, step: int) -> int:
        if loop in self._cuts:
            cut = self._cuts[loop]
            is_even = self.before.oldest.get(loop, -1) >= cut.stretch.start and not step % cut.multiple
            return cut.missing // step if step > 0 and is_even else 0
        was_issuing = loop.begun - self.before.begun.get(loop, loop.begun) == step
        return self._uniformity.turns(loop, step) if was_issuing else 0

    def _changes(self) -> Iterator[tuple[Field, int]]:
        pairs = zip(self.before.counts, self.after.counts, strict=True)
        return ((field, new - old) for (_, old), (field, new) in pairs)

    def skip(self, scheduler: Scheduler, trace: Trace, array: Sequencers) -> None:
        """Leave the machine as it would be `times` periods later. Open tasks keep the addresses that they had."""
        before, after, times = self.before, self.after, self.times
        for (_, old), (field, new) in zip(before.times, after.times, strict=True):
            setattr(*field, new + (new - old) * times)
        for field, change in self._changes():
            setattr(*field, getattr(*field) + change * times)
        for (_, left), (move, rest) in zip(before.moves, after.moves, strict=True):
            move.remaining -= (left - rest) * times
        trace.repeat(before.totals, scheduler.now, times, ([*before.lives], [*after.lives]))
        for earlier, life, was, span in zip(
            before.lives, after.lives, before.spans, after.spans, strict=True
        ):
            later = self.cycles * (earlier != life) if span[0] == NEVER else span[1] - was[1]
            trace.lives[life + 1] += (span[0] - was[0]) * times
            trace.lives[life + 2] += later * times
        self._relabel(scheduler, array)
        scheduler.jump(self.cycles * times)

    def _relabel(self, scheduler: Scheduler, array: Sequencers) -> None:
        """Give each issuer and each open task the trip that it now stands for."""
        steps, cuts = self.steps, self._cuts

        @functools.cache
        def moved(trip: Trip) -> Trip:
            if trip is None:
                return None
            outer, scope, position, loop = trip
            is_past_gap = loop in cuts and position >= cuts[loop].at
            return moved(outer), scope, position + steps.get(loop, 0) * self.times * (not is_past_gap), loop

        for task in scheduler.open:
            if isinstance(task, Access | Gate):
                task.trip = moved(task.trip)
        for run in {run for core in array.cores.values() for run, _ in core.herd_runs}:
            run.trip = moved(run.trip)
        for issuer in self.after.issuers:
            issuer.trip, issuer.has_jumped = moved(issuer.trip), True
        for loop, step in steps.items():
            loop.begun += step * self.times * (loop not in cuts)
