"""All of a running machine that its further course depends on. Whoever adds state to the engine adds it here.

Two snapshots are compared place by place. Their `shape` has to be equal. The rest may have moved on evenly: the times,
the trips, the counts of what has passed, and what is left of a long transfer.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from herdsim.simulator.engine.allocator import Fanout
from herdsim.simulator.engine.array import CoreSequencer, HerdRun, Sequencers
from herdsim.simulator.engine.codegen import registers_of
from herdsim.simulator.engine.cores import Cell, Work
from herdsim.simulator.engine.cuts import Cut
from herdsim.simulator.engine.locks import Acquiring, Releasing
from herdsim.simulator.engine.memory import Handle
from herdsim.simulator.engine.player import Player
from herdsim.simulator.engine.sequencer import Sequencer
from herdsim.simulator.engine.streams import Move
from herdsim.simulator.engine.tasks import Access, Gate, Task, Timer, Watch
from herdsim.simulator.engine.trips import Countdown, Trip, counters, levels
from herdsim.simulator.program.model import Herd, captured

Field = tuple[Any, str]
"""An object, and the name of one of its attributes."""


class Unreadable(Exception):
    """The machine is in a state that cannot be compared, or skipped from."""


class Snapshot:
    """`free` has the cycle at which the last row of each track ends, and `cuts` are the loops with an open gap.

    `tasks` are the open ones, less those far ahead in a loop that is cut. `trips` has that of each issuer and then of
    each task. `times` and `counts` hold fields with their values, and `lives` the lifetimes that are still in use.
    """

    def __init__(
        self,
        controller: Sequencer,
        array: Sequencers,
        cuts: Mapping[Countdown, Cut],
        free: list[int],
        player: Player | None,
    ) -> None:
        self._scheduler, self._trace = controller.scheduler, controller.context.trace
        self._binary, self._free = array.binary, free
        self.totals = self._trace.totals(self._scheduler.now)
        self.issuers = [issuer for issuer in array.issuers() if issuer.runs]
        self.trips: list[Trip] = [issuer.trip for issuer in self.issuers]
        runs = ((core, *entry) for core in array.cores.values() for entry in core.herd_runs)
        queued = [entry for entry in runs if not any(loop in cuts for loop, _ in levels(entry[1].trip))]
        self.trips += (run.trip for _, run, _ in queued)
        self.begun = {loop: loop.begun for trip in self.trips for loop, _ in levels(trip)}
        self.missing = {loop: cut.missing for loop, cut in cuts.items()}
        self.times: list[tuple[Field, int]] = []
        self.moves: list[tuple[Move, int]] = []
        self.lives: dict[int, int] = {}
        self.oldest: dict[Countdown, int] = {}
        self._chains: set[object] = set()
        self.tasks = self._in_view(cuts, array.issuers())
        self._numbers = {task: number for number, task in enumerate(self.tasks)}
        # Tasks that are no accesses join the list as they are met.
        issuers = [self._issuer(issuer) for issuer in array.issuers()]
        self.shape = [
            len(self.trips),
            issuers,
            [(core, self._run(run, own)) for core, run, own in queued],
            self._fabric(controller),
            *(self._task(task) for task in self.tasks),
        ]
        self.mark = player.mark() if player else None
        self.shape.append(self.mark and self.mark.state)
        self.counts = [(field, getattr(*field)) for field in _counted(controller, array)]
        lives = self._trace.lives
        self.spans = [(lives[life + 1], lives[life + 2]) for life in self.lives]

    def _in_view(self, cuts: Mapping[Countdown, Cut], issuers: Iterable[Sequencer]) -> list[Task]:
        """The open accesses, issuer by issuer. In a loop that is cut, the view ends a margin past the foremost."""
        own: dict[object, list[Access]] = {issuer: [] for issuer in issuers}
        for task in self._scheduler.open:
            if isinstance(task, Access):
                own[task.issuer].append(task)
        accesses = [task for tasks in own.values() for task in tasks]
        if not cuts:
            return [*accesses]

        @functools.cache
        def places(trip: Trip) -> list[tuple[Countdown, int]]:
            return [(loop, number) for loop, number in levels(trip) if loop in cuts]

        firsts: set[object] = set()
        foremost: dict[Countdown, int] = {}
        for task in accesses:
            lane = task.endpoint if isinstance(task, Move) else (task.issuer, task.site)
            for loop, position in places(task.trip):
                if position < cuts[loop].at and (loop, lane) not in firsts:
                    firsts.add((loop, lane))
                    foremost[loop] = max(position, foremost.get(loop, 0))
                    self.oldest[loop] = min(position, self.oldest.get(loop, position))
        ends = {loop: position + cuts[loop].margin for loop, position in foremost.items()}
        for issuer in self.issuers:
            if any(position >= cuts[loop].at - cuts[loop].margin for loop, position in places(issuer.trip)):
                raise Unreadable
        if not all(cut.is_untouched for cut in cuts.values()):
            raise Unreadable
        return [task for task in accesses if all(at <= ends[loop] for loop, at in places(task.trip))]

    def _number(self, task: Task | None) -> int | None:
        number = self._numbers.get(task)  # type: ignore[arg-type]
        if number is None and task is not None and not task.order and not isinstance(task, Access | Watch):
            number = self._numbers[task] = len(self.tasks)
            self.tasks.append(task)
        return number

    def numbers(self, tasks: Iterable[Task | None]) -> list[int | None]:
        return [self._number(task) for task in tasks]

    def _row(self, cause: int) -> int:
        return len(self._trace.rows) - cause

    def _time(self, owner: object, name: str, least: int = 0) -> None:
        self.times.append(((owner, name), max(getattr(owner, name), least)))

    def _life(self, handle: Handle) -> object:
        number = handle.life < 0 or self.lives.setdefault(handle.life, len(self.lives))
        return handle.storage, number

    def _task(self, task: Task) -> tuple[Any, ...]:
        successors = [number for number in map(self._number, task.successors) if number is not None]
        if not isinstance(task, Access):
            self.trips += [task.trip] if isinstance(task, Gate) else ()
            return type(task), not task.waiting, task.stall, successors
        self.trips.append(task.trip)
        own: tuple[Any, ...] = ()
        if isinstance(task, Move):
            self._wait(task, task.endpoint.chain, task.endpoint.track)
            self.moves.append((task, task.remaining))
            own = task.endpoint, self._life(task.handle), task.start_cycles, task.began < 0
        elif isinstance(task, Work):
            self._wait(task, task.issuer, task.issuer.core and task.issuer.core.track)
            inputs = self._binary.steering_inputs(task.site) if task.code and task.code.scalars else ()
            scalars = [self._value(task.arguments[position]) for position in inputs]
            shapes = [(place.layout.shape, place.layout.strides) for place in task.places]
            own = task.overhead, task.waited, scalars, shapes, *map(self._life, task.handles)
        elif isinstance(task, Acquiring | Releasing):
            own = (task.count,)
            if isinstance(task, Acquiring) and not task.waiting:
                self._time(task, "ready")
        return task.site, task.issuer, not task.waiting, task.stall, successors, own

    def _wait(self, task: Move | Work, chain: object, track: int | None) -> None:
        """A wait shows only from when its track was free, so only that of the first task of each chain counts."""
        if track is None or chain in self._chains:
            return
        self._chains.add(chain)
        self._time(task, "issued", self._free[track])
        if isinstance(task, Move) and not task.waiting:
            self._time(task, "ready", self._free[track])
        if isinstance(task, Move) and task.began >= 0:
            self._time(task, "began")

    def _value(self, value: Any) -> object:
        """A register, or what stands for it."""
        if isinstance(value, Task):
            return self._number(value)
        if isinstance(value, Handle):
            return self._life(value), value.freed_at
        if isinstance(value, Fanout):
            return [self._value(handle) for handle in value.handles.values()]
        if isinstance(value, Cell):
            steers = value.task.site in self._binary.steering.slices
            return self._number(value.task), value.position, steers and repr(value.task.results)
        return value

    def _run(self, run: HerdRun, values: list[Any]) -> list[object]:
        """A run of a herd that a core has still to begin."""
        counted, given = counters(run.trip), zip(captured(run.herd), values, strict=True)
        registers = (self._value(value) for name, value in given if name not in counted)
        return [run.herd, self.numbers((run.fence, run.end)), *registers]

    def _issuer(self, issuer: Sequencer) -> list[object]:
        found: list[object] = [issuer, *issuer.state(self.numbers)]
        # A herd that is issued in order has drivers of its own, which are out of sight.
        if isinstance(getattr(issuer.blocked_on, "site", None), Herd):
            raise Unreadable
        if issuer.runs:
            place, registers = registers_of(issuer.driver)
            found += [self._number(issuer.run.end)] if isinstance(issuer, CoreSequencer) else ()
            counted = counters(issuer.trip)
            found += place, [self._value(value) for name, value in registers.items() if name not in counted]
        if (core := issuer.core) is not None and core.wake is None:
            self._time(core, "start")
            found += self._number(core.next), core.since(self._scheduler.now), self._row(core.cause)
        return found

    def _fabric(self, controller: Sequencer) -> list[object]:
        fabric, now = controller.fabric, self._scheduler.now
        shims, shares = fabric.shims, dict[Any, object]()
        # Each load has a fabric of its own, and a skip does not repeat the record of loads.
        found: list[object] = [fabric, len(fabric.endpoints), self._row(self._scheduler.cause)]
        for stream in fabric.streams:
            found += stream.last_end == now, stream.room_bytes, self.numbers(stream.puts), stream.headers()
            if stream.last_end == now:
                self._time(stream, "last_end")
            if stream.wake is None:
                what, waits = stream.moving
                shares.update((share, (stream, i)) for i, share in enumerate(waits))
                found += what, now - stream.start, self._row(stream.cause), [s.processed for s in waits]
                self._time(stream, "start")
                # Rows on a shared channel overlap, so those of this period must all have ended before the next's began.
                ends = (*stream.puts, *(get for receiver in stream.receivers for get in receiver.gets))
                shared = (move.endpoint for move in ends if move.endpoint.port in fabric.shared_ports)
                if any(self._free[endpoint.track] > stream.start for endpoint in shared):
                    raise Unreadable
            for receiver in stream.receivers:
                found += (
                    self.numbers(receiver.gets),
                    [(p.size, p.put.endpoint, p.whole) for p in receiver.fifo],
                )
        found += ((lock.value, self.numbers(lock.waiters)) for lock in fabric.locks)
        found += ((delay, self._timer(owner)) for delay, owner in self._scheduler.env.timers())
        if shims.free_at > now:
            self._time(shims, "free_at")
            found += shims.free_at - now, self._row(shims.freed_by)
        found += (link.state(shares) for link in fabric.shared_ports.values())
        return [*found, shims.state(self.numbers, shares)]

    def _timer(self, owner: object) -> object:
        if not isinstance(owner, Timer):
            return owner
        return owner.action.__name__, self._number(owner.task), self._row(owner.cause)


def _counted(controller: Sequencer, array: Sequencers) -> Iterator[Field]:
    """What goes up or down from period to period, without deciding anything until it runs out."""
    fabric = controller.fabric
    yield from ((endpoint, name) for endpoint in fabric.endpoints for name in ("tasks", "trips_left"))
    yield from ((stream, "sent") for stream in fabric.streams)
    yield from ((receiver, "taken") for stream in fabric.streams for receiver in stream.receivers)
    yield from ((core, name) for core in array.cores.values() for name in ("steps", "unpaid_locks"))
    yield from ((lock, "taken") for lock in fabric.locks)
