"""Skips the steady state of a herd's long loop, in a timing-only run.

The compiler marks the loops whose trips only shift L3 addresses. If everything else that decides timing is the same
at two moments, apart from the clock, then what lay between them repeats for as long as the loops last. Whole periods
are cut off the loops, and when the configuration ends the trace is moved to make room for them.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from herdsim.simulator.engine.signature import signature
from herdsim.simulator.engine.trace import Repeat, Totals
from herdsim.simulator.program.model import Alloc, Loop, walk

if TYPE_CHECKING:
    from herdsim.simulator.engine.machine import Machine
    from herdsim.simulator.engine.sequencer import Sequencer

# Looking costs about a quarter of simulating, so a run that has not settled by then is left alone.
_MOST_LOOKS = 24


class Trips:
    """The values of a loop's variable. `total` may be lowered on the way."""

    def __init__(self, loop: Loop, values: range) -> None:
        self.loop, self.begun, self.total = loop, 0, len(values)
        self._values = values

    def __iter__(self) -> Iterator[int]:
        while self.begun < self.total:
            self.begun += 1
            yield self._values[self.begun - 1]


class _Moment(NamedTuple):
    """`counters` has the trips of each loop, then for each endpoint its shim tasks and the trips left in the last."""

    totals: Totals
    counters: tuple[int, ...]


class SteadyState:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._loops: dict[Sequencer, Trips] = {}
        self._seen: dict[object, list[_Moment]] = {}
        self._looks = 0
        self._skips: list[tuple[Repeat, int, set[int]]] = []

    def enter(self, core: Sequencer, loop: Loop, values: range) -> Trips:
        self._loops[core] = Trips(loop, values)
        self._seen, self._looks = {}, 0
        return self._loops[core]

    def paused(self, core: Sequencer) -> None:
        """Each time that one chosen core has issued a batch, look at the machine once the cycle is over."""
        if self._looks < _MOST_LOOKS and core is next((other for other in self._loops if other.runs), None):
            self._machine.scheduler.at_end_of_cycle = self._look

    def _look(self) -> None:
        machine = self._machine
        cores = [core for core in machine.cores.values() if core.runs]
        loops = [
            self._loops[core]
            for core in cores
            if core in self._loops and core.is_inside(self._loops[core].loop)
        ]
        self._looks += 1
        if not machine.draining or machine.shared_ports or len(loops) < len(cores):
            return
        state = signature(machine, cores)
        if state is None:
            return
        counters = [trips.begun for trips in loops]
        counters += [
            count for endpoint in machine.endpoints for count in (endpoint.tasks, endpoint.trips_left)
        ]
        moments = self._seen.setdefault(state, [])
        moments.append(_Moment(machine.trace.totals(machine.scheduler.now), tuple(counters)))
        # The second period is the one to repeat, because its first waits and lifetimes began in the steady state.
        if len(moments) >= 3:
            first, second = (_change(moments[i], moments[i + 1]) for i in (-3, -2))
            if first == second and len(moments[-3].counters) == len(counters):
                self._skip(loops, moments[-2].totals, second)

    def _skip(self, loops: list[Trips], before: Totals, change: list[int]) -> None:
        machine, endpoints = self._machine, self._machine.endpoints
        trips, tasks, left = change[: len(loops)], change[len(loops) :: 2], change[len(loops) + 1 :: 2]
        if not all(trips) or any(started and fall for started, fall in zip(tasks, left, strict=True)):
            return
        # No loop may end in the periods that are skipped, and no shim task that spans them may run out.
        limits = [(loop.total - loop.begun) // step for loop, step in zip(loops, trips, strict=True)]
        limits += [
            endpoint.trips_left // -fall for endpoint, fall in zip(endpoints, left, strict=True) if fall
        ]
        if min(limits) < 1:
            return
        times = min(limits)
        for loop, step in zip(loops, trips, strict=True):
            loop.total -= times * step
        for endpoint, fall in zip(endpoints, left, strict=True):
            endpoint.trips_left += times * fall
        renewed = {
            entry.buffer for loop in loops for entry in walk(loop.loop.body) if isinstance(entry, Alloc)
        }
        now = machine.scheduler.now
        self._skips.append((machine.trace.repeat(before, now, times), now, renewed))
        self._seen, self._looks = {}, 0

    def settle(self) -> int:
        """Move the trace to where it would be without the skips. Returns how far the clock has to follow."""
        owed = 0
        for repeat, end, renewed in self._skips:
            self._machine.trace.make_room(repeat, end + owed, renewed, self._machine.first_life)
            owed += repeat.period * repeat.times
        self._skips.clear()
        return owed


def _change(before: _Moment, after: _Moment) -> list[Any]:
    return [new - old for old, new in zip(before.counters, after.counters, strict=False)]
