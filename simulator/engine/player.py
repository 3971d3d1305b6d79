"""Does to the data what the periods that a run skips would have done.

The player is a tap. It logs what the engine does from a mark on, and can play that stretch again, some number of times.
All that it relies on is that the plain run would have the same events in the same order, some trips later.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from herdsim.simulator.compute.steering import Steering
from herdsim.simulator.engine import wires
from herdsim.simulator.engine.allocator import Allocator, OnChip
from herdsim.simulator.engine.cores import Cell, Work
from herdsim.simulator.engine.fabric import Fabric
from herdsim.simulator.engine.foresight import Foresight
from herdsim.simulator.engine.memory import Contents
from herdsim.simulator.engine.payload import Piece
from herdsim.simulator.engine.shifts import Formulas, Shifts, Unplayable, counter_names
from herdsim.simulator.engine.streams import Move
from herdsim.simulator.engine.tape import Log, Stretch, Tape
from herdsim.simulator.engine.trips import Countdown
from herdsim.simulator.program import model
from herdsim.simulator.program.model import Operand

Steps = Mapping[Countdown, int]
"""The trips that a period makes of each loop that goes on through it."""

# An entry keeps its task alive, which costs some hundreds of bytes.
_MOST_LOGGED = 500_000
_MOST_REFUSALS = 4
_EVENTS_IN_A_TICK = 20_000


class Mark:
    """A moment of a run. `state` is all of the data side that has to be the same at the end of a period.

    `steering` is the data that steers the run, which need not be.
    """

    def __init__(
        self, position: int, state: object, steering: object, fabric: Fabric | None, losses: int
    ) -> None:
        self.position, self.state, self.fabric, self.losses = position, state, fabric, losses
        self.steering = steering
        streams = fabric.streams if fabric else ()
        self.pieces = {get: len(get.pieces or ()) for get in wires.first_gets(streams)}


class Player:
    """`events` counts the transfers and the runs of code that have been played, and `tick` is called now and then.
    `further` has the trips by which dispatches that were played have put each loop ahead of the engine.
    """

    def __init__(
        self, allocator: Allocator, on_chip: OnChip, steering: Steering, tick: Callable[[], None]
    ) -> None:
        self._allocator, self._on_chip, self._steering, self._tick = allocator, on_chip, steering, tick
        self._context = allocator.context
        self.events = 0
        self.wires = wires.Wires()
        self.further: dict[Countdown, int] = {}
        self._foresight: Foresight | None = None
        self._log: Log | None = None
        self._dropped = self._refusals = 0
        self._marks: weakref.WeakSet[Mark] = weakref.WeakSet()
        self._fabric: Fabric | None = None
        self._registers: Mapping[str, Any] = {}
        self._known: dict[model.Configuration, Formulas] = {}

    def begin(self, fabric: Fabric, registers: Mapping[str, Any]) -> None:
        """A configuration begins, or a resident design's next dispatch does."""
        self._fabric, self._refusals = fabric, 0
        self._registers = {name: value for name, value in registers.items() if isinstance(value, int)}

    def _formulas(self) -> Formulas:
        assert self._fabric is not None
        configuration = self._fabric.configuration
        if configuration not in self._known:
            self._known[configuration] = Formulas(configuration)
        self._known[configuration].registers = self._registers
        return self._known[configuration]

    def tap(self, kind: str, task: Any, size: Any = None, tag: Any = None) -> None:
        """An entry has all of a task that a later skip may change."""
        log = self._log
        assert log is not None
        if kind == "receive":
            if size and not task.remaining:
                is_whole = size == task.place.layout.size_bytes
                log.append((kind, task, task.place, task.trip, tag if is_whole else None))
        elif kind == "send":
            if size:
                start, targets = task.place.layout.size_bytes - task.remaining, task.endpoint.stream.targets
                log.append((kind, task, task.place, task.trip, size, tag, start, tuple(targets)))
        elif kind == "work":
            is_clean = True
            for place in task.places:
                is_clean = is_clean and place.is_written()
            log.append((kind, task, task.places, task.trip, task.arguments, is_clean))
        else:
            log.append((kind, task) if kind == "call" else (kind, task, size))
        if len(log) > _MOST_LOGGED:
            self.forget()

    def mark(self) -> Mark:
        """The log is kept from the earliest mark that is still held."""
        if self._log is None:
            self._log = []
            self._context.taps.append(self.tap)
        log = self._log
        position = self._dropped + len(log)
        held = (mark.position for mark in self._marks if mark.position >= self._dropped)
        oldest = min(held, default=position)
        del log[: oldest - self._dropped]
        self._dropped = oldest
        state = self._state()
        steering = [held.data.tobytes() for held in self._steering_contents() if held.data is not None]
        mark = Mark(position, state, steering, self._fabric, self._on_chip.losses())
        self._marks.add(mark)
        return mark

    def forget(self) -> None:
        """Drop the log, which keeps every task in it alive."""
        if self._log is not None:
            self._dropped, self._log = self._dropped + len(self._log) + 1, None
            self._context.taps.remove(self.tap)

    def _state(self) -> object:
        self._context.backlog.work_off()
        if self._fabric is not None and wires.carry_unwritten(self._fabric.streams):
            return object()
        held = tuple(self._on_chip.state(frozenset()).values())
        return held, self._allocator.turns(), self._fabric and self._assigned_values()

    def _steering_contents(self) -> list[Contents]:
        buffers = self._steering.buffers
        return [held for key, held in self._on_chip.contents.items() if key[0] in buffers] if buffers else []

    def periods_alike(self, before: Mark, now: Mark, steps: Steps, most: int) -> int:
        """For how many more periods, up to `most`, the data that steers the run will take it the same way."""
        if most < 1 or before.steering == now.steering:
            return most
        if self._log is None or before.position < self._dropped:
            return 0
        self._foresight = self._foresight or Foresight(self._context.program, self._steering)
        log, held = self.between(before), self._steering_contents()
        return self._foresight.periods(log, self._formulas(), counter_names(steps), held, most)

    def _assigned_values(self) -> dict[object, list[object]]:
        """The inputs of open tasks that their trips do not give."""
        found: dict[object, list[object]] = {}
        assigned_inputs = self._formulas().assigned_inputs
        for task in self._open():
            for position in assigned_inputs(task.site):
                value = _input(task, position)
                if type(value) is not Cell:
                    found.setdefault((task.issuer, task.site), []).append(repr(value))
        return found

    def _open(self) -> Iterator[Move | Work]:
        tasks = self._context.scheduler.open
        return (task for task in tasks if isinstance(task, Move) or (isinstance(task, Work) and task.code))

    def between(self, mark: Mark, end: Mark | None = None) -> Log:
        if self._log is None or mark.position < self._dropped:
            raise Unplayable
        return self._log[mark.position - self._dropped : end.position - self._dropped if end else None]

    def play(self, mark: Mark, steps: Steps, times: int) -> bool:
        """Do all that was done since the mark again, `times` over. False if that cannot be, and nothing was done.

        Observers have to be told of every event, so with them nothing is played.
        """
        fabric, context = self._fabric, self._context
        is_watched = context.observers or context.recorded
        if fabric is None or is_watched or self._refusals >= _MOST_REFUSALS:
            return False
        try:
            log = self.between(mark)
            self.check(mark, log, steps)
            # What the host writes to a resident design is compared with what was there.
            if context.races.is_stated and any(work.issuer.core is None for work in works_of(log)):
                raise Unplayable
            offsets = {loop: range(step, step * (times + 1), step) for loop, step in steps.items()}
            tape = Tape(log, self.wires, Shifts(self._formulas(), times, offsets, self.further))
        except Unplayable:
            self._refusals += 1
            return False
        outlasting = [get for get in wires.first_gets(fabric.streams) if get in mark.pieces and get.pieces]
        self.wires.take_over(fabric.streams, outlasting)
        stride = _EVENTS_IN_A_TICK // max(tape.events, 1) + 1
        for first in range(0, times, stride):
            tape.play(plays := range(first, min(first + stride, times)))
            self.events += tape.events * len(plays)
            self._tick()
        for get in outlasting:
            _extend(get.pieces or [], mark.pieces[get], times)
        self.wires.hand_back(fabric.streams)
        if context.options.checks:
            fabric.shims.writes += tape.host_writes(range(times))  # type: ignore[arg-type]
        assert self._log is not None
        self._log.append(("stretch", Stretch(log, steps, times, tape)))
        return True

    def check(self, mark: Mark, log: Log, steps: Steps) -> None:
        """Raises Unplayable unless the log, which began at the mark, holds all that the next period needs."""
        if self._fabric is None or mark.fabric is not self._fabric or mark.state != self._state():
            raise Unplayable
        if any(get.place.layout.revisits for get in wires.first_gets(self._fabric.streams)):
            raise Unplayable
        # Bytes that were never written have gone round, so what finds them must not move.
        if mark.losses != self._on_chip.losses():
            buffers, sites = self._context.program.buffers, self.moving_sites(log, steps)
            if any(buffers[o.view.buffers[0]].level != "L3" for s in sites for o in model.operands(s)):
                raise Unplayable
        for site in {task.site for task in self._open()}:
            self._formulas().moving(site, counter_names(steps))
        # A result is left on the recorded work, so it has to be used in the period that makes it.
        works = set(works_of(log))
        users = (task for task in (*works, *self._open()) if isinstance(task, Work) and task.cells)
        sources = (value.task for work in users for value in work.arguments if type(value) is Cell)
        earlier = {(task.site, task.issuer) for task in sources if task.order and task not in works}
        if earlier and any((work.site, work.issuer) in earlier for work in works):
            raise Unplayable

    def moving_sites(self, log: Log, steps: Steps) -> list[Any]:
        """The ops of a log that have an address or a scalar which changes with these loops."""
        sites = {entry[1].site for entry in log if entry[0] in ("send", "receive", "work")}
        formulas, names = self._formulas(), counter_names(steps)
        return [site for site in sites if formulas.moving(site, names)]

    def readdress(self, steps: Steps) -> None:
        """After a skip, the open tasks stand for later ones. Give each the addresses and scalars of its new trip."""
        formulas, names = self._formulas(), counter_names(steps)
        tasks = list(self._open())
        moving = {site: formulas.moving(site, names) for site in {task.site for task in tasks}}
        for task in (task for task in tasks if moving[task.site]):
            known = formulas.known(task.issuer.tile, task.trip)
            for position, used, function in moving[task.site]:
                _set_input(task, position, function(*[known[name] for name in used]))


def _extend(pieces: list[Piece], first: int, times: int) -> None:
    """Repeat a get's pieces from `first` on, without their bytes. One stands for all if they have the same sender."""
    period = pieces[first:]
    if len({(piece.put.endpoint, piece.put.handle.buffer) for piece in period}) == 1:
        pieces.append(Piece(period[0].put, sum(piece.size for piece in period) * times, None, None, 0))
    else:
        pieces += [Piece(piece.put, piece.size, None, None, 0) for piece in period * times]


def works_of(log: Log) -> Iterator[Work]:
    """Those that were simulated."""
    return (entry[1] for entry in log if entry[0] == "work")


def all_works_of(log: Log) -> Iterator[Work]:
    """Those that a plain run would do, in its order. One that was played is given by the one that was recorded."""
    for kind, subject, *_ in log:
        if kind == "work":
            yield subject
        elif kind == "stretch":
            yield from itertools.chain.from_iterable([list(all_works_of(subject.log))] * subject.times)


def _place_number(work: Work, position: int) -> int | None:
    inputs = work.site.inputs
    is_place = isinstance(inputs[position], Operand)
    return sum(isinstance(entry, Operand) for entry in inputs[:position]) if is_place else None


def _input(task: Move | Work, position: int) -> Any:
    if isinstance(task, Move):
        return task.place.address
    number = _place_number(task, position)
    return task.arguments[position] if number is None else task.places[number].address


def _set_input(task: Move | Work, position: int, value: Any) -> None:
    """A work gets new lists, because the log may hold its old ones."""
    if value == _input(task, position):
        return
    if isinstance(task, Move):
        task.place = task.place.at(value)
        return
    task.arguments, task.places = [*task.arguments], [*task.places]
    if (number := _place_number(task, position)) is not None:
        task.places[number] = task.places[number].at(value)
        value = task.places[number].view
    task.arguments[position] = value
