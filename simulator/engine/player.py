"""Does to the data what the periods that a run skips would have done.

The player is a tap. It logs what the engine does from a mark on, and can play that stretch again, some number of times.
The engine then goes on from where it was, so the tasks that it has issued stand for later ones. Each is given its true
address and scalars just before it touches data. All that the player relies on is that the plain run has the same
events in the same order.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from herdsim.simulator.engine import wires
from herdsim.simulator.engine.allocator import Allocator, OnChip
from herdsim.simulator.engine.cores import Cell, Work
from herdsim.simulator.engine.executions import Executions, Slices, Start, Unplayable
from herdsim.simulator.engine.fabric import Fabric
from herdsim.simulator.engine.payload import Piece
from herdsim.simulator.engine.streams import Move, StreamProcess
from herdsim.simulator.engine.tape import Course, Key, Log, Stretch, Tape, count_executions
from herdsim.simulator.engine.trips import Trip
from herdsim.simulator.program import model
from herdsim.simulator.program.model import Buffer, Configuration, Operand

# An entry keeps its task alive, which costs some hundreds of bytes.
_MOST_LOGGED = 500_000
_MOST_REFUSALS = 4
_EVENTS_IN_A_TICK = 20_000


class Mark:
    """A moment of a run. `state` is all of the data side that has to be the same at the end of a period."""

    def __init__(self, position: int, state: object, fabric: Fabric | None, losses: int) -> None:
        self.position, self.state, self.fabric, self.losses = position, state, fabric, losses
        streams = fabric.streams if fabric else ()
        self.pieces = {r.gets[0]: len(wires.held_pieces(r)) for r in wires.receivers(streams) if r.gets}


class Player:
    """`steering` are the buffers whose data decides the course of the run.

    `events` counts the transfers and the runs of code that have been played, and `tick` is called now and then.
    """

    def __init__(
        self, allocator: Allocator, on_chip: OnChip, steering: frozenset[Buffer], tick: Callable[[], None]
    ) -> None:
        self._allocator, self._on_chip, self._steering, self._tick = allocator, on_chip, steering, tick
        self.events = 0
        self.wires = wires.Wires()
        self._log: Log | None = None
        self._dropped = self._refusals = 0
        self._marks: weakref.WeakSet[Mark] = weakref.WeakSet()
        self._fabric: Fabric | None = None
        self._start: Start = None, {}
        self._slices: dict[Configuration, Slices] = {}
        self._counts: dict[Key, int] = {}
        self._followed: dict[Key, tuple[Executions, Sequence[int]]] = {}

    def begin(self, fabric: Fabric, trip: Trip, registers: Mapping[str, Any]) -> None:
        """A configuration begins. The same fabric again is a resident design's next dispatch."""
        is_kept = self._sliced.is_loaded if fabric is self._fabric else lambda _: False
        self._counts = {key: count for key, count in self._counts.items() if is_kept(key[0])}
        self._followed = {key: entry for key, entry in self._followed.items() if is_kept(key[0])}
        self._fabric, self._start, self._refusals = fabric, (trip, dict(registers)), 0

    @property
    def _sliced(self) -> Slices:
        assert self._fabric is not None
        configuration = self._fabric.configuration
        if configuration not in self._slices:
            self._slices[configuration] = Slices(configuration)
        return self._slices[configuration]

    def tap(self, kind: str, task: Any, size: Any = None, tag: Any = None) -> None:
        """A put counts as an execution when it begins, and a get when it is full."""
        key = None
        if kind == "receive":
            if task.remaining or not size:
                return
            key = task.site, task.endpoint.chain
        elif kind == "send":
            if not size:
                return
            if task.remaining == task.place.layout.size_bytes:
                key = task.site, task.endpoint.chain
        elif kind == "work":
            key = task.site, task.issuer.tile
        elif kind == "done":
            return
        if key is not None:
            number = self._counts[key] = self._counts.get(key, -1) + 1
            if self._followed and key in self._followed:
                self._correct(task, key, number)
        if self._log is not None:
            self._log.append(_entry(kind, key, task, size, tag))
            if len(self._log) > _MOST_LOGGED:
                self.forget()

    def _correct(self, task: Move | Work, key: Key, number: int) -> None:
        executions, positions = self._followed[key]
        moving, _ = executions[number]
        if isinstance(task, Move):
            if positions and task.place.address != moving:
                task.place = task.place.at(moving)
            return
        operands = [i for i, entry in enumerate(task.site.inputs) if isinstance(entry, Operand)]
        for position, value in zip(positions, moving, strict=True):
            if position not in operands:
                task.arguments[position] = value
            elif (place := task.places[operands.index(position)]).address != value:
                place = task.places[operands.index(position)] = place.at(value)
                task.arguments[position] = place.view

    def mark(self) -> Mark:
        """The log is kept from the earliest mark that is still held."""
        log = self._log = self._log or []
        position = self._dropped + len(log)
        oldest = min(
            (mark.position for mark in self._marks if mark.position >= self._dropped), default=position
        )
        del log[: oldest - self._dropped]
        self._dropped = oldest
        mark = Mark(position, self._state(), self._fabric, self._on_chip.losses())
        self._marks.add(mark)
        return mark

    def _state(self) -> object:
        is_doubtful = self._fabric is not None and wires.carry_unwritten(self._fabric.streams)
        held = tuple(self._on_chip.state(self._steering).values())
        return object() if is_doubtful else (held, self._allocator.turns())

    def forget(self) -> None:
        """Drop the log, which keeps every task in it alive."""
        self._dropped, self._log = self._dropped + len(self._log or ()) + 1, None

    def since(self, mark: Mark) -> Log:
        if self._log is None or mark.position < self._dropped:
            raise Unplayable
        return self._log[mark.position - self._dropped :]

    def play(self, mark: Mark, times: int) -> bool:
        """Do all that was done since the mark again, `times` over. False if that cannot be, and nothing was done."""
        fabric = self._fabric
        if fabric is None or mark.fabric is not fabric or self._refusals >= _MOST_REFUSALS:
            return False
        try:
            log = self.since(mark)
            counts = count_executions(log)
            courses = {key: self._course(key, count, times) for key, count in counts.items()}
            self._check(mark, log, courses)
            tape = Tape(log, self.wires, courses)
        except Unplayable:
            self._refusals += 1
            return False
        self.wires.take_over(fabric.streams)
        events = counts.total()
        stride = _EVENTS_IN_A_TICK // max(events, 1) + 1
        for first in range(0, times, stride):
            tape.play(plays := range(first, min(first + stride, times)))
            self.events += events * len(plays)
            self._tick()
        for key, course in courses.items():
            self._counts[key] += counts[key] * times
            if course.executions is not _UNFOLLOWED:
                self._followed[key] = course.executions, course.positions
        self._catch_up(fabric.streams, mark, times)
        if self._allocator.context.options.checks:
            fabric.shims.writes += tape.host_writes(range(times))  # type: ignore[arg-type]
        assert self._log is not None
        self._log.append(("stretch", None, Stretch(log, counts, times, tape)))
        return True

    def _course(self, key: Key, count: int, times: int) -> Course:
        site, first, starts = key[0], self._counts[key] + 1, range(0, count * times, count)
        positions = list(self._sliced.moving(site))
        if key in self._followed:
            executions = self._followed[key][0]
        elif isinstance(site, model.Compute):
            executions = self._sliced.executions(site, key[1], (), self._start)
        elif positions or (not site.put and self._level(site.view) == "L3"):
            assert self._fabric is not None
            routes = [route for route in site.routes if self._fabric.chain(site, route) is key[1]]
            indices = (route.indices for route in routes)
            executions = self._sliced.executions(site, routes[0].core, indices, self._start)
        else:
            executions = _UNFOLLOWED
        values = executions.values(first, count * times) if positions else ()
        return Course(executions, first, starts, positions, values)

    def _level(self, view: model.View) -> str:
        return self._allocator.context.program.buffers[view.buffers[0]].level

    def _check(self, mark: Mark, log: Log, courses: Mapping[Key, Course]) -> None:
        if mark.state != self._state():
            raise Unplayable
        # Bytes that were never written have gone round, so what finds them must not move.
        moving = (site for (site, _), course in courses.items() if course.positions)
        if mark.losses != self._on_chip.losses() and any(
            self._level(operand.view) != "L3" for site in moving for operand in model.operands(site)
        ):
            raise Unplayable
        # A result is left on the recorded work, so it has to be used in the period that makes it.
        works = {entry[2]: None for entry in log if entry[0] == "work"}
        context = self._allocator.context
        users = (task for task in (*works, *context.scheduler.open) if isinstance(task, Work) and task.cells)
        sources = (value.task for work in users for value in work.arguments if type(value) is Cell)
        if any(
            task.order and task not in works and (task.site, task.issuer.tile) in courses for task in sources
        ):
            raise Unplayable
        # What the host writes to a resident design is compared with what was there.
        if context.races.is_stated and any(work.issuer.core is None for work in works):
            raise Unplayable

    def _catch_up(self, streams: Sequence[StreamProcess], mark: Mark, times: int) -> None:
        """Make the moves that are under way those of the last period that was played."""
        for put in wires.begun_puts(streams):
            if (key := (put.site, put.endpoint.chain)) in self._followed:
                self._correct(put, key, self._counts[key])
        for get in (receiver.gets[0] for receiver in wires.receivers(streams) if receiver.gets):
            if get in mark.pieces and get.pieces:
                period = get.pieces[mark.pieces[get] :] * times
                get.pieces += [Piece(piece.put, piece.size, None, None, piece.tag) for piece in period]
        self.wires.hand_back(streams)


_UNFOLLOWED = Executions(lambda: iter(()))
"""Those of a transfer that is always at one address, and whose trip nothing asks for."""


def _entry(kind: str, key: Key | None, task: Any, size: Any, tag: Any) -> tuple[Any, ...]:
    if kind == "send":
        start = task.place.layout.size_bytes - task.remaining
        return kind, key, task, size, tag, start, tuple(task.endpoint.stream.targets)
    if kind == "receive":
        return kind, key, task, tag if size == task.place.layout.size_bytes else None
    if kind == "work":
        return kind, key, task, all(place.is_written() for place in task.places)
    return (kind, None, task) if kind == "call" else (kind, None, task, size)
