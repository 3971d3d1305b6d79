"""Skips what only repeats: the trips of a herd's long loop, or the points of a launch.

The compiler marks the loops and the launches whose trips only shift L3 addresses. If everything else that decides
timing is the same at two moments, apart from the clock, then what lay between them repeats for as long as the trips
last. Whole periods are counted off, and when the configuration ends the trace is moved to make room for them.
"""

from collections.abc import Sequence
from typing import NamedTuple

from herdsim.simulator.engine.allocator import Allocator
from herdsim.simulator.engine.array import Sequencers
from herdsim.simulator.engine.estimate import too_many_cycles
from herdsim.simulator.engine.fabric import Fabric
from herdsim.simulator.engine.player import Mark, Player
from herdsim.simulator.engine.sequencer import Sequencer
from herdsim.simulator.engine.signature import signature
from herdsim.simulator.engine.trace import Skip, Totals, Trace
from herdsim.simulator.engine.trips import Countdown, unwind
from herdsim.simulator.limits import MAX_CYCLES
from herdsim.simulator.program.model import Alloc, walk

# Looking at a busy machine costs about a quarter of simulating, so one that has not settled by then is left alone.
_MOST_LOOKS = 24


class _Moment(NamedTuple):
    """`counts` has the value of each of the `_counters`."""

    totals: Totals
    counts: list[int]
    mark: Mark | None


class Repeats:
    """`owed` is how far the clock is behind, because of the periods that were skipped."""

    def __init__(
        self, allocator: Allocator, fabric: Fabric, array: Sequencers, player: Player | None
    ) -> None:
        self._player = player
        self._allocator, self._context = allocator, allocator.context
        self._fabric, self._array = fabric, array
        self._first_row, self._first_life = self._context.trace.mark()
        self._watched: list[Countdown] = []
        self._seen: dict[object, list[_Moment]] = {}
        self._looks = 0
        self._skips: list[Skip] = []
        self.owed = 0

    def core_paused(self, core: Sequencer) -> None:
        """Each time that one chosen core has issued a batch, look at the machine once the cycle is over."""
        counting = (other for other in self._array.cores.values() if other.runs and other.countdown)
        if core is next(counting, None):
            self._context.scheduler.at_end_of_cycle = self._look_at_cores

    def _look_at_cores(self) -> None:
        cores = [core for core in self._array.cores.values() if core.runs]
        inside = ((core.countdown, unwind(core.trip)) for core in cores if len(core.runs) == 1)
        loops = [loop for loop, scopes in inside if loop and scopes and scopes[0][0] is loop.scope]
        if len(loops) == len(cores) and not self._fabric.shared_ports:
            self._look(loops, cores, spare=0)

    def point_ended(self, points: Countdown, idle_cycles: int | None) -> None:
        """Look at the machine between two points of a launch, unless a core or a stream is still behind.

        Nothing waits at the end of the last point, so it is like the others only if nothing follows it. Then
        `idle_cycles` is the wait that it goes without.
        """
        held = any(receiver.held for stream in self._fabric.streams for receiver in stream.receivers)
        issuing = any(core.runs for core in self._array.cores.values())
        if held or issuing or len([*self._array.busy_tasks()]) > 1:
            self._seen.clear()
        elif self._look([points], [], spare=idle_cycles is None) and points.begun == points.total:
            self.owed -= idle_cycles or 0

    def _counters(self) -> list[tuple[object, str]]:
        """What grows from period to period without deciding the timing, each as an object and its field."""
        fabric = self._fabric
        counters: list[tuple[object, str]] = [(countdown, "begun") for countdown in self._watched]
        counters += [(endpoint, field) for endpoint in fabric.endpoints for field in ("tasks", "trips_left")]
        counters += [(stream, "sent") for stream in fabric.streams]
        return counters + [(receiver, "taken") for stream in fabric.streams for receiver in stream.receivers]

    def _look(self, countdowns: list[Countdown], cores: Sequence[Sequencer], spare: int) -> bool:
        """Skip ahead if the machine has been like this before, leaving `spare` trips at least. True if it did."""
        scheduler, endpoints = self._context.scheduler, self._fabric.endpoints
        if countdowns != self._watched:
            self._watched, self._seen, self._looks = countdowns, {}, 0
        at_rest = not cores and not self._array.rings
        self._looks += not at_rest
        issuers = [*cores, *self._array.rings.values()]
        state = signature(scheduler, self._fabric, issuers) if self._looks <= _MOST_LOOKS else None
        if state is None or (data := self._allocator.steering_state()) is None:
            return False
        mark = self._player.mark() if self._player else None
        key = (
            state,
            data,
            mark and mark.state,
            len(endpoints),
            at_rest and len(self._context.trace.rows) - scheduler.cause,
            at_rest and tuple(endpoint.trips_left for endpoint in endpoints),
        )
        moments = self._seen.setdefault(key, [])
        counts = [getattr(*counter) for counter in self._counters()]
        moments.append(_Moment(self._context.trace.totals(scheduler.now), counts, mark))
        changes = [
            [new - old for old, new in zip(before.counts, after.counts, strict=True)]
            for before, after in zip(moments[-3:], moments[-3:][1:], strict=False)
        ]
        # In a busy machine the second period is the one to repeat, because the first began with waits from before it.
        settled = bool(changes) if at_rest else len(changes) == 2 and changes[0] == changes[1]
        return settled and self._skip(moments[-2], changes[-1], spare)

    def _skip(self, moment: _Moment, change: list[int], spare: int) -> bool:
        before = moment.totals
        steps = dict(zip(self._counters(), change, strict=True))
        # No trips may run out in the periods that are skipped, and neither may a shim task that spans them.
        limits = [
            (loop.total - loop.begun - spare) // steps[loop, "begun"] if steps[loop, "begun"] else 0
            for loop in self._watched
        ]
        for endpoint in self._fabric.endpoints:
            if fall := -steps[endpoint, "trips_left"]:
                limits.append(0 if steps[endpoint, "tasks"] else endpoint.trips_left // fall)
        if (times := min(limits)) < 1:
            return False
        now = self._context.scheduler.now
        if now + self.owed + max(now - before.now, 1) * times > MAX_CYCLES:
            raise too_many_cycles(self._watched[0].scope.location)
        if self._player and moment.mark and not self._player.play(moment.mark, times):
            return False
        for (owner, field), step in steps.items():
            setattr(owner, field, getattr(owner, field) + times * step)
        inside = walk(loop.scope for loop in self._watched)
        renewed = {entry.buffer for entry in inside if isinstance(entry, Alloc)}
        self._skips.append(Skip(self._context.trace.repeat(before, now, times), now, renewed))
        self.owed += (now - before.now) * times
        self._seen, self._looks = {}, 0
        return True

    def write_into(self, trace: Trace) -> None:
        """Move a trace to where it would be without the skips."""
        if self._skips:
            trace.make_room(self._skips, self._first_row, self._first_life)

    def settle(self) -> int:
        """Bring the run's own trace up to date, and return how far the clock has to follow."""
        self.write_into(self._context.trace)
        owed, self.owed, self._skips = self.owed, 0, []
        return owed
