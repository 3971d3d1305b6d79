"""Cuts the middle out of a long loop whose issuer would otherwise issue all of it at once.

The controller issues a whole launch point before any of it runs, and with it the herds that are `in_order`. Of a long
loop whose trips are alike it issues only some, leaves a gap, and goes on. A skip then has to close the gap before the
run comes near it. If none does, the run so far is void, and the dispatch starts again with the cut further on.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Mapping

from herdsim.simulator.engine.array import Sequencers
from herdsim.simulator.engine.estimate import count_events
from herdsim.simulator.engine.sequencer import Sequencer
from herdsim.simulator.engine.streams import Endpoint
from herdsim.simulator.engine.tasks import Access, Watch
from herdsim.simulator.engine.trips import Countdown, levels
from herdsim.simulator.engine.uniform import Uniformity
from herdsim.simulator.program import model
from herdsim.simulator.program.model import Loop

FEWEST_EVENTS = 200
"""A cut that leaves out fewer is not worth the risk of starting again."""

_SETTLING_TRIPS = 8
_MOST_TRIES = 8


class Miscut(Exception):
    """The run has to start again. Its Lessons say what to do differently."""


class Lessons:
    """What earlier tries at a dispatch have shown. `trips` has how many a loop needs before its gap."""

    def __init__(self) -> None:
        self.trips: dict[object, int] = {}
        self.watched: set[model.Compute] = set()
        self.tries = 0
        self.may_cut = self.may_skip_busy = self.may_restart = True


class Cut:
    """The gap in one run of a loop: `missing` trips are still left out, before the trip `at`.

    A trip reaches at most `margin` others, through its buffers, its tokens and the shims' queues. The `guards` are the
    tasks of that many trips before the gap, and while none has started the gap has had no effect.
    """

    def __init__(self, loop: Countdown, stretch: range, multiple: int, margin: int) -> None:
        self.loop, self.stretch, self.multiple, self.margin = loop, stretch, multiple, margin
        self.at = self.missing = self.issued = self.planned = 0
        self.guards: list[Access] = []
        self.counts: dict[Endpoint, int] = {}

    @property
    def is_untouched(self) -> bool:
        return all(task.waiting for task in self.guards)


class Cutter:
    """`cuts` are those whose gap is open. `tick` is called as the run passes each trip before a gap."""

    def __init__(
        self,
        array: Sequencers,
        uniformity: Uniformity,
        lessons: Lessons,
        tick: Callable[[Countdown], None],
    ) -> None:
        self._array, self._uniformity, self._lessons, self._tick = array, uniformity, lessons, tick
        self.cuts: dict[Countdown, Cut] = {}
        self._events: dict[Loop, int] = {}
        self._steps: dict[Cut, int] = {}

    def plan(self, issuer: Sequencer, loop: Countdown) -> Callable[[], None] | None:
        """If a loop that is about to begin is worth cutting, what to call after each of its trips."""
        site = loop.scope
        assert isinstance(site, Loop)
        if site not in self._events:
            is_cuttable = (
                self._lessons.may_cut
                and self._lessons.may_restart
                and _is_issued_at_once(site, issuer.core is not None)
            )
            self._events[site] = count_events(site.body, once_if_repeating=False) * is_cuttable
        if loop.total * self._events[site] < FEWEST_EVENTS or not (alike := self._uniformity.of(site)):
            return None
        program, multiple = issuer.context.program, alike.multiple(loop)
        inside = list(model.walk(site.body))
        copies = [program.buffers[entry.buffer].copies for entry in inside if isinstance(entry, model.Alloc)]
        carried = sum(len(entry.registers) for entry in site.body if isinstance(entry, model.Assign))
        routes = (r for entry in inside if isinstance(entry, model.Transfer) for r in entry.routes)
        queued = program.device.control.queue_depth * any(route.port.tile[1] == 0 for route in routes)
        stretch = max(alike.stretches(loop), key=lambda trips: trips.stop - trips.start)
        cut = Cut(loop, stretch, multiple, multiple * (max(*copies, min(carried, 4), queued, 1) + 1))
        return functools.partial(self._trip_issued, issuer, cut) if self._place(issuer, cut, 0) else None

    def _place(self, issuer: Sequencer, cut: Cut, least: int) -> bool:
        """Choose where the gap begins. It has to hold whole periods, and the cores that issue ahead need room too."""
        site, stretch, configuration = cut.loop.scope, cut.stretch, issuer.fabric.configuration
        assert isinstance(site, Loop)
        herds = [e for e in model.walk(configuration.body) if isinstance(e, model.Herd) and not e.in_order]
        loops = [entry for entry in model.walk(herds) if isinstance(entry, Loop)]
        shortest = min((count_events(entry.body, once_if_repeating=False) for entry in loops), default=0)
        ahead = shortest and self._array.window // max(shortest, self._events[site] // 8, 1)
        unit = math.lcm(cut.multiple, *(min(buffer.copies, 4) for buffer in issuer.context.program.buffers))
        length = _SETTLING_TRIPS + 3 * cut.margin + ahead
        length += (stretch.stop - stretch.start - length) % unit
        length = max(length, self._lessons.trips.get(site, 0), least)
        length += (stretch.stop - stretch.start - length) % cut.multiple
        cut.at, cut.issued = stretch.start + length, length
        cut.planned = stretch.stop - cut.at
        return cut.planned >= length // 2 and cut.planned * self._events[site] >= FEWEST_EVENTS

    def _trip_issued(self, issuer: Sequencer, cut: Cut) -> None:
        loop, scheduler = cut.loop, issuer.scheduler
        if not cut.stretch.start < loop.begun <= cut.at:
            return
        last = next(reversed(scheduler.open), None)
        if last is not None:
            is_late = loop.begun > cut.at - cut.margin
            Watch(functools.partial(self._passed, cut, is_late)).wait_for(last)
        if loop.begun == cut.at - cut.multiple:
            cut.counts = {endpoint: _executions(endpoint) for endpoint in _shims_of(issuer)}
        if loop.begun == cut.at and self._fit_shim_tasks(issuer, cut):
            tasks, first = (task for task in scheduler.open if isinstance(task, Access)), cut.at - cut.margin
            cut.guards = [task for task in tasks if dict(levels(task.trip)).get(loop, -1) >= first]
            if cut.guards and cut.is_untouched:
                for endpoint, count in cut.counts.items():
                    endpoint.trips_left -= count
                cut.missing, self.cuts[loop] = cut.planned, cut
                loop.begun += cut.missing

    def _fit_shim_tasks(self, issuer: Sequencer, cut: Cut) -> bool:
        """A shim task either spans the gap, and `counts` gets its share, or fits into it a whole number of times."""
        each = {endpoint: _executions(endpoint) - count for endpoint, count in cut.counts.items()}
        cut.counts, multiple = {}, cut.multiple
        for endpoint, count in each.items():
            per_task, left = endpoint.transfer.trips_per_task, endpoint.trips_left
            in_gap, before = (count * trips // cut.multiple for trips in (cut.planned, cut.issued - 1))
            is_behind = any(core.runs for core in self._array.cores.values() if core.tile == endpoint.core)
            if count and left >= in_gap and per_task - left >= before and not is_behind:
                cut.counts[endpoint] = in_gap
            elif count:
                multiple = math.lcm(multiple, cut.multiple * per_task // math.gcd(per_task, count))
        if multiple == cut.multiple:
            return True
        cut.multiple, cut.margin = multiple, cut.margin * multiple // cut.multiple
        if not self._place(issuer, cut, cut.issued + 2 * cut.margin):
            cut.at = 0
        return False

    def _passed(self, cut: Cut, is_late: bool) -> None:
        if cut.missing and is_late and not cut.is_untouched:
            raise self.miscut()
        if cut.missing:
            self._tick(cut.loop)

    def close(self, steps: Mapping[Countdown, int], times: int) -> None:
        """A skip has supplied some of the trips that were left out."""
        skipped = {self.cuts[loop]: step for loop, step in steps.items() if loop in self.cuts}
        self._steps = skipped or self._steps
        for cut, step in skipped.items():
            cut.at, cut.missing = cut.at + step * times, cut.missing - step * times
            if not cut.missing:
                del self.cuts[cut.loop]

    def miscut(self) -> Miscut:
        """Learn from the gaps that the run has reached. A skip that nearly closed them shows what would have fitted."""
        lessons, steps = self._lessons, self._steps
        reached = [cut for cut in self.cuts.values() if not cut.is_untouched]
        lessons.tries += 1
        # A loop whose trips differ is the likeliest reason for no skip at all, and then more trips will not help.
        is_hopeless = not steps and self._uniformity.has_found_unlike
        lessons.may_cut = bool(reached) and lessons.tries < _MOST_TRIES and not is_hopeless
        needed = {cut: 4 * cut.issued for cut in self.cuts.values() if cut.loop.history or cut in reached}
        if all(cut in steps and cut.missing < 3 * cut.issued for cut in reached):
            # If whole periods were left over, the skip came too late, and next time it may come later still.
            is_late = all(cut.missing >= step for cut, step in steps.items())
            spare = max((cut.issued // step for cut, step in steps.items()), default=0) * is_late
            needed = {cut: cut.issued + cut.missing + spare * step for cut, step in steps.items()}
        for cut, trips in needed.items():
            lessons.may_cut &= 3 * trips < 2 * (cut.issued + cut.planned)
            lessons.trips[cut.loop.scope] = max(trips, lessons.trips.get(cut.loop.scope, 0))
        return Miscut()


def _is_issued_at_once(loop: Loop, on_core: bool) -> bool:
    """Whether a loop never makes its issuer wait, does nothing as it is issued, and only hands its registers on."""
    in_herds = set(model.walk(e for e in model.walk(loop.body) if isinstance(e, model.Herd)))
    for entry in model.walk(loop.body):
        waits = isinstance(entry, model.Await | model.Wait | model.Break | model.Configuration)
        on_host = isinstance(entry, model.Compute) and not on_core and entry not in in_herds
        counts = isinstance(entry, model.Assign) and any(isinstance(value, tuple) for value in entry.values)
        if waits or on_host or counts or (isinstance(entry, model.Launch) and entry.ids):
            return False
    return True


def _shims_of(issuer: Sequencer) -> Iterable[Endpoint]:
    on_shims = (endpoint for endpoint in issuer.fabric.endpoints if endpoint.on_shim)
    return (endpoint for endpoint in on_shims if issuer.tile in (None, endpoint.core))


def _executions(endpoint: Endpoint) -> int:
    return endpoint.tasks * endpoint.transfer.trips_per_task - endpoint.trips_left
