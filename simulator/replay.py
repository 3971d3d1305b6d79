"""Answers a dispatch from an earlier one that it must repeat, without simulating it.

A dispatch that is given the same scalars and sizes, and that finds the chip as an earlier one did, takes the same
course. Its cycles and its findings are known, and only its data has to be moved and computed again. A resident design
may take several dispatches to come round, as when each uses one object of a fifo that has two.
"""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from herdsim.simulator.engine.allocator import OnChip
from herdsim.simulator.engine.arguments import Arguments, read_results
from herdsim.simulator.engine.machine import Machine
from herdsim.simulator.engine.player import Mark, all_works_of, works_of
from herdsim.simulator.engine.shifts import Shifts, Unplayable
from herdsim.simulator.engine.signature import Snapshot, Unreadable
from herdsim.simulator.engine.tape import Log, Tape
from herdsim.simulator.program import model
from herdsim.simulator.report.result import Result

if TYPE_CHECKING:
    from herdsim.simulator.engine.periods import Period

Simulate = Callable[[Arguments], Result]

_BYTES_FOR_A_ROW = 1500
_MOST_RECORDED = 3
# Fifos of depths 2, 3 and 4 together come round in 12 dispatches.
_MOST_RECORDED_RESIDENT = 14


class _Moment(NamedTuple):
    """Between two dispatches. Only a design that keeps running has a `snapshot`."""

    held: object
    mark: Mark | None
    snapshot: Snapshot | None


class _Turn(NamedTuple):
    """A dispatch that is played again and again."""

    result: Result
    log: Log
    tape: Tape | None


class Replay:
    """Records dispatches with the same scalars and sizes until they come round, and then plays them in turn.

    All run on one copy of the arguments, so that the views of a tape stay valid. It `has_failed` if they cannot be
    played, and `is_spent` once it has played all that are certain to repeat. With `expires`, each finds the chip empty.
    """

    def __init__(self, program: model.Program, on_chip: OnChip, arguments: Arguments, expires: bool) -> None:
        self._expires = expires
        self._program, self._on_chip, self._held = program, on_chip, arguments.twin()
        self._written = model.written_buffers(program.body)
        self._moments: list[_Moment] = []
        self._results: list[Result] = []
        self._turns: list[_Turn] = []
        self._period: Period | None = None
        self._played = 0
        self.machine: Any = None
        self.has_failed = False

    @property
    def is_playing(self) -> bool:
        return bool(self._turns)

    @property
    def is_spent(self) -> bool:
        return self._period is not None and self._played == self._period.times * len(self._turns)

    @property
    def size_bytes(self) -> int:
        held = sum(one.data.size for one in self._held.contents.values() if one.data is not None)
        results = (*self._results, *(turn.result for turn in self._turns))
        return held + _BYTES_FOR_A_ROW * sum(result._trace.mark()[0] for result in results)

    def record(self, machine: Machine, arguments: Arguments, simulate: Simulate) -> Result:
        """Simulate a dispatch, and see whether the next has been seen before."""
        self.machine = machine
        if machine.controller.loaded is None or not self._moments:
            self._moments[len(self._results) :] = [self._moment()]
        self._held.copy_from(arguments)
        result = simulate(self._held)
        arguments.copy_from(self._held, only=self._written)
        self._results.append(result._without_data())
        self._results[-1]._host_writes, self._results[-1]._was_simulated = result._host_writes, False
        self._moments.append(self._moment())
        is_resident = machine.controller.loaded is not None
        try:
            self._find_period() if is_resident else self._find_repeat()
        except Unplayable:
            self.has_failed = True
        most = _MOST_RECORDED_RESIDENT if is_resident else _MOST_RECORDED
        self.has_failed |= not self._turns and len(self._results) >= most
        if self._turns:
            self._moments, self._results = [], []
        result.arguments = arguments.finals
        return result

    def _moment(self) -> _Moment:
        machine = self.machine
        buffers = machine.binary.steering.buffers
        if machine.controller.loaded is None:
            return _Moment(self._on_chip.state(buffers), machine.player and machine.player.mark(), None)
        held = self._on_chip.state(buffers | _parameters(self._program)[0])
        try:
            snapshot = machine.controller.repeats.snapshot()
        except Unreadable:
            return _Moment(held, None, None)
        return _Moment(held, snapshot.mark, snapshot)

    def _find_repeat(self) -> None:
        """A dispatch that ends in another configuration than it begins with leaves the next nothing."""
        history, (before, after) = self.machine.controller.history, self._moments[-2:]
        is_unchanged = len(history) <= 1 and before.held == after.held
        if is_unchanged or self._expires or history[:1] != history[-1:]:
            self._keep([before, after])

    def _find_period(self) -> None:
        machine, after = self.machine, self._moments[-1]
        for first in reversed(range(len(self._results))):
            before = self._moments[first]
            # A warning may give a count, or a trip, that goes up from dispatch to dispatch.
            found = set(self._results[first].diagnostics).difference(self._program.diagnostics)
            if any(entry.severity != "note" for entry in found.difference(machine.binary.warnings())):
                return
            if before.snapshot is None or after.snapshot is None or before.held != after.held:
                continue
            period = machine.controller.repeats.period(before.snapshot, after.snapshot)
            lefts = ([left for _, left in snapshot.moves] for snapshot in (before.snapshot, after.snapshot))
            if period.times > 0 and next(lefts) == next(lefts):
                self._check_data(period, self._moments[first:])
                self._keep(self._moments[first:])
                self._period = period
                return

    def _check_data(self, period: Period, moments: Sequence[_Moment]) -> None:
        player, first, last = self.machine.player, moments[0].mark, moments[-1].mark
        if player is None or first is None or last is None:
            return
        log = player.between(first)
        player.check(first, log, period.steps)
        # What the host writes is compared with what was there, so neither may come from the data.
        on_host = any(work.issuer.core is None for work in works_of(log))
        if player.moving_sites(log, period.steps) or (on_host and not _parameters(self._program)[1]):
            raise Unplayable
        # `leave` relies on the marks of written bytes being the same between any two dispatches.
        if len(moments) > 2 and first.losses != last.losses:
            raise Unplayable
        player.wires.take_over(self.machine.controller.fabric.streams)

    def _keep(self, moments: Sequence[_Moment]) -> None:
        """Make turns of the latest dispatches, which lay between these moments."""
        player, turns = self.machine.player, []
        results = self._results[1 - len(moments) :]
        for result, (before, after) in zip(results, itertools.pairwise(moments), strict=True):
            if self.machine.context.options.timing_only:
                turns.append(_Turn(result, [], None))
                continue
            if player is None or before.mark is None or after.mark is None:
                raise Unplayable
            log = player.between(before.mark, after.mark)
            turns.append(_Turn(result, log, Tape(log, player.wires, Shifts(None, 1, {}, player.further))))
        self._turns = turns

    def play(self, arguments: Arguments) -> Result:
        machine, (rounds, number) = self.machine, divmod(self._played, len(self._turns))
        recorded, _, tape = self._turns[number]
        self._played += 1
        self._on_chip.is_expired &= not machine.controller.history
        recorded._work_out()
        result = copy.copy(recorded)
        if tape is not None and machine.player is not None:
            if self._period is None:
                tape.wires.arrived.clear()
            else:
                machine.player.further.update(
                    {loop: n * (rounds + 1) for loop, n in self._period.steps.items()}
                )
            self._held.copy_from(arguments)
            tape.play()
            arguments.copy_from(self._held, only=self._written)
            result.arguments, result.results = arguments.finals, read_results(self._program, machine.returned)
        warnings = machine.binary.warnings()
        result.diagnostics = (*(found for found in result.diagnostics if found not in warnings), *warnings)
        return result

    def leave(self, simulate: Simulate) -> None:
        """Bring the engine of a resident design to where the dispatches that were played have left the design.

        Whole periods are skipped. The rest is simulated without running any code, and then the data is put back.
        """
        if self._period is None:
            return
        machine, player = self.machine, self.machine.player
        self._period.times, rest = divmod(self._played, len(self._turns))
        machine.controller.repeats.skip(self._period)
        contents = self._on_chip.contents.values() if player and rest else ()
        kept = [(held.data, held.data.copy()) for held in contents if held.data is not None]
        for turn in self._turns[:rest]:
            machine.context.recorded[:] = [all_works_of(turn.log)]
            simulate(self._held)
        machine.context.recorded.clear()
        for data, saved in kept:
            data[...] = saved
        if player is not None:
            player.further.clear()
            player.wires.hand_back(machine.controller.fabric.streams)


def _parameters(program: model.Program) -> tuple[frozenset[model.Buffer], bool]:
    """The buffers that the host's code touches, and whether they hold only what it makes from the scalars."""
    herds = [entry for entry in model.walk(program.body) if isinstance(entry, model.Herd)]
    on_cores = set(model.walk(herds))
    on_host: Any = [e for e in model.walk(program.body) if isinstance(e, model.Compute) and e not in on_cores]
    numbers = {number for entry in on_host for view, *_ in model.operands(entry) for number in view.buffers}
    others = (entry for entry in model.walk(program.body) if entry not in on_host)
    written = {n for entry in others for o in model.operands(entry) if o.writes for n in o.view.buffers}
    buffers = frozenset(program.buffers[number] for number in numbers)
    return buffers, numbers.isdisjoint(written) and all(buffer.level != "L3" for buffer in buffers)
