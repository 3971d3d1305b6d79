"""A quick look at a running machine, which says when a snapshot is worth its cost. Nothing exact rests on it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping

from herdsim.simulator.engine.array import Sequencers
from herdsim.simulator.engine.cuts import Cut
from herdsim.simulator.engine.sequencer import Sequencer
from herdsim.simulator.engine.trips import Countdown, Trip, advance_of, levels
from herdsim.simulator.engine.uniform import Uniformity


class Glance:
    """`key` is equal at two moments if the machine is.

    `stocks` are what runs down and is then replaced: each has its owner, and the bytes or the trips that are left.
    """

    def __init__(
        self, controller: Sequencer, array: Sequencers, cuts: Mapping[Countdown, Cut], uniformity: Uniformity
    ) -> None:
        scheduler, fabric = controller.scheduler, controller.fabric
        self.ended, self._uniformity, self._cuts = scheduler.ended, uniformity, cuts
        issuers, now = [issuer for issuer in array.issuers() if issuer.runs], scheduler.now
        self.trips = [issuer.trip for issuer in issuers]
        self._running: list[Trip] = [getattr(issuer.blocked_on, "trip", None) for issuer in issuers]
        self.stocks: list[tuple[object, int]] = [
            (e.tasks, e.trips_left) for e in fabric.endpoints if e.on_shim
        ]
        seen: list[object] = [0 if cuts else len(scheduler.open), *(lock.value for lock in fabric.locks)]
        seen += (uniformity.phase(*level) for trip in self.trips for level in levels(trip))
        for stream in fabric.streams:
            seen += len(stream.puts), stream.wake is None and now - stream.start
            for receiver in stream.receivers:
                seen += receiver.held, len(receiver.gets)
            for moves in (stream.puts, *(receiver.gets for receiver in stream.receivers)):
                if moves:
                    seen.append(moves[0].handle.storage)
                    self.stocks.append((moves[0], moves[0].remaining))
        for issuer in array.cores.values():
            if issuer.core and issuer.last_work:
                seen += issuer.last_work.number, issuer.core.since(now)
        for move in fabric.shims.last_moves():
            seen += (loop.begun - number for loop, number in levels(move.trip))
        self.key = hash((*seen, len(self.stocks), scheduler.env.delays()))

    def gain(self, before: Glance, spent_periods: int) -> int:
        """At most how many tasks a skip would save, if it came so many periods on from here."""
        steps: dict[Countdown, int] = {}
        if len(before.trips) != len(self.trips) or len(before.stocks) != len(self.stocks):
            return 0
        if not all(map(advance_of, before.trips, self.trips, itertools.repeat(steps))):
            return 0
        if not (steps or self._cuts):
            return 0
        turns = min(
            self._limits(before, steps), default=max((c.missing for c in self._cuts.values()), default=0)
        )
        return max(0, turns - spent_periods) * (self.ended - before.ended)

    def _limits(self, before: Glance, steps: dict[Countdown, int]) -> Iterator[int]:
        running = {loop: number for trip in before._running for loop, number in levels(trip)}
        for loop, step in steps.items():
            cut = self._cuts.get(loop)
            yield self._uniformity.turns(loop, step, running.get(loop)) if cut is None else cut.missing
        for (owner, left), (other, rest) in zip(before.stocks, self.stocks, strict=True):
            if left != rest:
                yield rest // (left - rest) if owner == other and rest < left else 0
