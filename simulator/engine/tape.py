"""What a stretch of a run does to its data, as copies and runs of code that can be played again with no events.

The stretch is a period of a loop, a launch point or a whole dispatch. Its log says in which get every byte ended, so
most transfers come down to one assignment between NumPy views. An address or a scalar that differs from play to play
is looked up by the number of the play.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from herdsim.simulator.diagnostics import HerdsimError
from herdsim.simulator.engine.batches import Action, Job, Step, arrange
from herdsim.simulator.engine.cores import Cell, Work
from herdsim.simulator.engine.layout import Form
from herdsim.simulator.engine.memory import Place
from herdsim.simulator.engine.shifts import Shifts, Unplayable
from herdsim.simulator.engine.streams import Move, Receiver
from herdsim.simulator.engine.trips import Countdown, Trip, describe, in_context
from herdsim.simulator.engine.wires import Wires
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.model import Operand

Log = list[tuple[Any, ...]]
"""Each entry is the name of a method of Tape, and then its arguments."""


class Stretch(NamedTuple):
    """A log that has been played `times` on `tape`, each time `steps` trips further on."""

    log: Log
    steps: Mapping[Countdown, int]
    times: int
    tape: Tape


class Spot(NamedTuple):
    """A place, at an address for each play if it moves."""

    place: Place
    addresses: Sequence[int] | None = None

    @property
    def touched(self) -> object:
        return self.place if self.addresses is None else self.place.contents

    def viewer(self, form: Form) -> tuple[Any, Sequence[int]]:
        """A window and its indices. `window[indices[n]]` is the bytes in play n, as an array of this form."""
        data, addresses = self.place.contents.data, self.addresses
        if addresses is None:
            return [np.ndarray(form.shape, form.dtype, data, self.place.address, form.strides)], _ZEROS
        low = min(addresses)
        shape, strides = (max(addresses) - low + 1, *form.shape), (1, *form.strides)
        return np.ndarray(shape, form.dtype, data, low, strides), [address - low for address in addresses]


class _Zeros(dict[int, int]):
    def __missing__(self, _: int) -> int:
        return 0


_ZEROS: Any = _Zeros()


class PlayedGet:
    """A get to L3 that was played. It is like the one that was recorded, but for its place and its trip."""

    __slots__ = ("_recorded", "_trip", "place")

    def __init__(self, recorded: Move, place: Place, trip: Callable[[], Trip]) -> None:
        self._recorded, self.place, self._trip = recorded, place, trip

    def __getattr__(self, name: str) -> Any:
        return self._trip() if name == "trip" else getattr(self._recorded, name)


class Tape:
    """Raises Unplayable. `events` counts the transfers and the runs of code in one play."""

    def __init__(self, log: Log, wires: Wires, shifts: Shifts) -> None:
        self._log, self.wires, self._shifts = log, wires, shifts
        self.events = len(log)
        self._steps: list[Step] = []
        self._outputs: list[Callable[[int], Iterator[PlayedGet]]] = []
        self._known: dict[object, Step] = {}
        self._next = 0
        methods = {name: getattr(self, f"_{name}") for name in {entry[0] for entry in log}}
        while self._next < len(log):
            name, *details = log[self._next]
            self._next += 1
            methods[name](*details)
        self._actions = arrange(self._steps)
        del self._log, self._steps, self._known

    def play(self, plays: range = range(1)) -> None:
        actions = self._actions
        for n in plays:
            for action in actions:
                action(n)

    def host_writes(self, plays: range) -> Iterator[PlayedGet]:
        return (get for n in plays if self._outputs for output in self._outputs for get in output(n))

    @staticmethod
    def _spot(place: Place, addresses: Sequence[int] | None) -> Spot:
        if addresses is None or addresses.count(place.address) == len(addresses):
            return Spot(place)
        # The marks of the bytes that it moves on to have not been looked at.
        if not place.contents.is_written():
            raise Unplayable
        if addresses.count(addresses[0]) == len(addresses):
            return Spot(place.at(addresses[0]))
        return Spot(place, addresses)

    def _moved(self, move: Move, place: Place, trip: Trip) -> Spot:
        return self._spot(place, self._shifts.inputs(move.site, move.issuer.tile, trip).get(0))

    def _filled(self, get: Move, place: Place, trip: Trip) -> Spot:
        if place.layout.revisits:
            raise Unplayable
        spot, shifts = self._moved(get, place, trip), self._shifts
        if get.endpoint.level == "L3":

            def output(n: int) -> Iterator[PlayedGet]:
                at = place.at(spot.addresses[n]) if spot.addresses else spot.place
                yield PlayedGet(get, at, functools.partial(shifts.trip, trip, n))

            self._outputs.append(output)
        return spot

    def _send(
        self,
        put: Move,
        place: Place,
        trip: Trip,
        size: int,
        tag: int,
        start: int,
        targets: Sequence[Receiver],
    ) -> None:
        """The gets that this move fills by itself follow it in the log, and take their bytes straight from it."""
        log, first = self._log, self._next
        while self._next < len(log) and (entry := log[self._next])[0] == "receive" and entry[-1] == tag:
            if entry[2].layout.size_bytes != size or entry[2].contents.data is place.contents.data:
                break
            self._next += 1
        gets = log[first : self._next]
        key = put.site, place, size, start, targets, *[entry[2] for entry in gets]
        if (step := self._known.get(key)) is None:
            source = Spot(place) if start else self._moved(put, place, trip)
            direct = {get.endpoint.receiver: self._filled(get, *where) for _, get, *where, _ in gets}
            step = self._sender(put, source, size, start, direct, [r for r in targets if r not in direct])
            moves = put, *(entry[1] for entry in gets)
            if not any(move.endpoint.level == "L3" or self._shifts.moves(move.site) for move in moves):
                self._known[key] = step
        self._steps.append(step)

    def _sender(
        self,
        put: Move,
        source: Spot,
        size: int,
        start: int,
        direct: Mapping[Receiver, Spot],
        waiting: Sequence[Receiver],
    ) -> Step:
        place, layout = source.place, source.place.layout
        is_plain = size == layout.size_bytes and not layout.padding and not waiting
        if is_plain and all(layout.matches(spot.place.layout) for spot in direct.values()):
            return _broadcaster([*direct.values()], source)
        sending, arrived = self.wires.sending[put.endpoint.stream], self.wires.arrived
        window, indices = source.viewer(Form(np.dtype(np.uint8), layout.shape, layout.strides))
        pad_word, fills = put.site.pad_word, [_filler(spot) for spot in direct.values()]
        is_as_it_lies = size == layout.size_bytes and layout.is_contiguous and not layout.padding

        def send(n: int) -> None:
            if is_as_it_lies:
                data = window[indices[n]]
            else:
                if not start:
                    sending.begin(layout, window[indices[n]], pad_word)
                data = sending.take(size)
            for fill in fills:
                fill(n, data)
            for receiver in waiting:
                arrived[receiver] += data.tobytes()

        # A put that began in the play before may have been at any address.
        reads = source.touched if size == layout.size_bytes else place.contents
        return Step(send, [reads], [*(spot.touched for spot in direct.values()), sending, *waiting])

    def _receive(self, get: Move, place: Place, trip: Trip, _: int) -> None:
        """A get is full, from bytes that were sent earlier."""
        spot, size = self._filled(get, place, trip), place.layout.size_bytes
        fill, arrived, receiver = _filler(spot), self.wires.arrived, get.endpoint.receiver

        def receive(n: int) -> None:
            held = arrived[receiver]
            fill(n, np.frombuffer(held, np.uint8, size))
            del held[:size]

        self._steps.append(Step(receive, [], [spot.touched, receiver]))

    def _work(
        self, work: Work, places: list[Place], trip: Trip, arguments: list[Any], is_clean: bool
    ) -> None:
        """Code that can be shared cannot fail, so its trip does not matter, and one step serves wherever it recurs."""
        code, tile = work.code, work.issuer.tile
        assert code is not None
        key: Any = id(places)
        if code.scalars:
            key = key, *[repr(arguments[position]) for position in code.scalars]
        if (step := self._known.get(key)) is None:
            moving = self._shifts.inputs(work.site, tile, trip)
            step = self._run(work, iter(places), trip, [*arguments], moving, is_clean)
            if not (moving or work.cells or code.routine.may_fail):
                self._known[key] = step
        self._steps.append(step)

    def _run(
        self,
        work: Work,
        places: Iterator[Place],
        trip: Trip,
        fixed: list[Any],
        moving: Mapping[int, Sequence[int]],
        is_clean: bool,
    ) -> Step:
        code = work.code
        assert code is not None
        if work.site in work.issuer.context.watched:
            raise Unplayable
        reads: list[object] = [value.task for value in fixed if type(value) is Cell]
        writes: list[object] = [work] if code.compute.results else []
        looked_up: list[tuple[int, Any, Sequence[Any]]] = []
        for position, entry in enumerate(code.compute.inputs):
            column = moving.get(position)
            if isinstance(entry, Operand):
                spot = self._spot(next(places), column)
                # C++ may reach past its operand, to the rest of the buffer.
                (writes if entry.writes else reads).append(
                    spot.place.contents if code.routine.is_native else spot.touched
                )
                fixed[position] = spot.place.view
                if spot.addresses is not None:
                    views = {address: spot.place.at(address).view for address in set(spot.addresses)}
                    looked_up.append((position, views, spot.addresses))
            elif column is not None and column.count(fixed[position]) != len(column):
                looked_up.append((position, column, range(len(column))))
        # Then what its checks would find may differ from play to play.
        if not is_clean and (work.cells or looked_up or code.routine.is_native):
            raise Unplayable
        job = Job(code, work.issuer.tile, tuple(fixed), functools.partial(self._shifts.trip, trip))
        run = _runner(job, work, looked_up)
        return Step(run, reads, writes, job, is_fixed=not (looked_up or work.cells))

    def _fresh(self, data: Array, initial: Array | int) -> None:
        self._call(functools.partial(data.__setitem__, ..., initial))

    def _call(self, action: Callable[[], None]) -> None:
        if self._shifts.offsets:
            raise Unplayable
        self._steps.append(Step(lambda _: action(), None, None))

    def _stretch(self, stretch: Stretch) -> None:
        """Periods that were played in this one."""
        log, steps, times, tape = stretch
        if self._shifts.offsets:
            tape = Tape(log, self.wires, self._shifts.around(steps, times))
            self._outputs.append(lambda n: tape.host_writes(range(n * times, (n + 1) * times)))
        self.events += tape.events * times
        self._steps.append(Step(lambda n: tape.play(range(n * times, (n + 1) * times)), None, None))


def _broadcaster(targets: Sequence[Spot], source: Spot) -> Step:
    reads, copies = [source.touched], []
    for target in targets:
        copies.append(_copier(target, source))
        # The rest of a broadcast need not be gathered again.
        source = target if target.place.layout.is_contiguous else source

    def broadcast(n: int) -> None:
        for copy in copies:
            copy(n)

    return Step(copies[0] if len(copies) == 1 else broadcast, reads, [target.touched for target in targets])


def _copier(target: Spot, source: Spot) -> Action:
    forms = target.place.layout.forms_with(source.place.layout)
    (to, at), (window, indices) = target.viewer(forms[0]), source.viewer(forms[1])
    if target.addresses is None and source.addresses is None:
        (to,), (window,) = to, window

        def copy(n: int) -> None:
            to[...] = window

    elif target.addresses is None:
        (to,) = to

        def copy(n: int) -> None:
            to[...] = window[indices[n]]

    else:

        def copy(n: int) -> None:
            to[at[n]] = window[indices[n]]

    return copy


def _filler(spot: Spot) -> Callable[[int, Array], None]:
    form = spot.place.layout.form
    window, indices = spot.viewer(form)

    def fill(n: int, data: Array) -> None:
        window[indices[n]][...] = np.ascontiguousarray(data).view(form.dtype).reshape(form.shape)

    if spot.addresses is None and spot.place.layout.is_contiguous:
        return lambda _, data: window[0].__setitem__(..., data)
    return fill


def _runner(job: Job, work: Work, looked_up: Sequence[tuple[int, Any, Sequence[Any]]]) -> Action:
    """The results are left on the recorded work, where the cells that name it find them."""
    code, tile, fixed, trip = job
    kernels, evaluate, is_native, cells = (
        code.kernels,
        code.routine.evaluate,
        code.routine.is_native,
        work.cells,
    )

    def run(n: int) -> None:
        values: Any = fixed
        if looked_up or cells:
            values = [a.task.results[a.position] if type(a) is Cell else a for a in fixed]
            for position, table, keys in looked_up:
                values[position] = table[keys[n]]
        kernels.core = tile
        if is_native:
            kernels.where = lambda: describe(tile, trip(n))
        try:
            work.results = evaluate(values)
        except HerdsimError as problem:
            raise in_context(problem, tile, trip(n)) from problem.__cause__

    return run
