"""Loads a Program and runs it: the engine does the work, `explain` words what it finds, and a Result holds both."""

import dataclasses
import gc
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from herdsim.simulator.diagnostics import DeadlockError, Diagnostic, HerdsimError
from herdsim.simulator.engine.allocator import OnChip
from herdsim.simulator.engine.arguments import Arguments, outputs_in_place, read_results, take_arguments
from herdsim.simulator.engine.binary import Binary
from herdsim.simulator.engine.context import Options, Tap
from herdsim.simulator.engine.cuts import Lessons, Miscut
from herdsim.simulator.engine.estimate import check_work, count_events, too_many_events
from herdsim.simulator.engine.facts import Halt
from herdsim.simulator.engine.machine import Machine
from herdsim.simulator.engine.trace import Trace
from herdsim.simulator.explain.findings import Findings
from herdsim.simulator.limits import MAX_EVENTS
from herdsim.simulator.program.model import Program
from herdsim.simulator.report.result import Result

if TYPE_CHECKING:
    from herdsim.simulator.replay import Replay

# A tape costs some hundreds of bytes for each event, and a design that has not settled after a few will not.
_MOST_TAPED_EVENTS = 1_000_000
_MOST_TAPINGS = 2


class Progress(NamedTuple):
    cycles: int
    events: int
    expected_events: int

    def __str__(self) -> str:
        share = min(0.99, self.events / self.expected_events) if self.expected_events else None
        return f"cycle {self.cycles:,}" + ("" if share is None else f", about {share:.0%} of the run")


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a run. Its argument is the Progress that the run had made."""


class LoadedDesign:
    """A Program on the device. What L1 and L2 hold carries over from one dispatch to the next.

    A resident design also keeps running, so its locks, its rings and each core's place in its loop carry over too.
    After a dispatch that fails, the design is loaded afresh. Without `skip_repeats`, everything is simulated.
    """

    def __init__(
        self, program: Program, *, timing_only: bool = False, checks: bool = True, skip_repeats: bool = True
    ) -> None:
        self.program, self.timing_only = program, timing_only
        self._options = Options(timing_only, checks, skip_repeats)
        self._findings = Findings(program, checks=checks)
        self._loaded: tuple[Binary, OnChip] | None = None
        self._machine: Machine | None = None
        self._on_progress: Callable[[Progress], None] | None = None
        self._expected_events = self._events_before = 0
        self._replay: Replay | None = None
        self._last_key: object = None
        self._is_cleared = False
        self._lessons = Lessons()
        self._tapings_left = _MOST_TAPINGS if skip_repeats else 0

    def dispatch(
        self,
        arguments: Sequence[Any],
        *,
        raw: bool = False,
        on_progress: Callable[[Progress], None] | None = None,
        taps: Sequence[Tap] = (),
    ) -> Result:
        """Run once, on copies of `arguments`. With `raw`, an array is taken as its bytes, whatever its type.

        A dispatch with `taps` is always simulated, and they are told of all that it does to its data.
        """
        self._on_progress = on_progress
        self._findings.clear()
        # A run makes millions of small objects, and scanning them again and again would double its time.
        collecting = gc.isenabled()
        gc.disable()
        keeps_running = False
        try:
            with np.errstate(all="ignore"):
                result = self._answer_in_the_end(arguments, raw, taps)
            result._given = tuple(arguments)
            keeps_running = self._machine is not None and self._machine.controller.loaded is not None
            return result
        except BaseException as problem:
            failure = self._failed(problem)
            self.unload()
            raise failure from problem.__cause__
        finally:
            is_recording = keeps_running and self._replay is not None and not self._replay.is_playing
            if self._machine is not None and self._machine.player is not None and not is_recording:
                self._machine.player.forget()
            self._machine, self._is_cleared = self._machine if keeps_running else None, False
            if collecting:
                gc.enable()

    def unload(self) -> None:
        """Take the design off the device. The next dispatch loads it afresh."""
        if self._loaded is not None:
            self._loaded[0].kernels.close()
        self._loaded = self._machine = self._replay = self._last_key = None

    def clear(self) -> bool:
        """Unload, but keep what may spare a later first dispatch its events. False if there is nothing to keep."""
        if self._loaded is None or not self.can_load_again:
            self.unload()
            return False
        self._loaded[0].kernels.close()
        self._is_cleared = self._loaded[1].is_expired = True
        return True

    @property
    def can_load_again(self) -> bool:
        """Whether all that a new load would change is what the chip holds."""
        return self._machine is None and (self._loaded is None or self._loaded[0].kernels.is_stateless)

    @property
    def size_bytes(self) -> int:
        """About how much memory it holds."""
        on_chip = self._loaded[1].contents.values() if self._loaded else ()
        recorded = self._replay.size_bytes if self._replay else 0
        return recorded + 2 * sum(held.size_bytes for held in on_chip)

    def _load(self) -> tuple[Binary, OnChip]:
        program, options = self.program, self._options
        if self._loaded is None:
            is_free = options.skips_repeats and options.timing_only
            self._expected_events = count_events(program.body, once_if_repeating=is_free)
            if self._expected_events > MAX_EVENTS:
                raise too_many_events(program.location)
            if not options.timing_only:
                check_work(program.body)
            binary = Binary(program, timing_only=options.timing_only)
            self._loaded = binary, OnChip(binary.kernels)
        return self._loaded

    def _answer_in_the_end(self, given: Sequence[Any], raw: bool, taps: Sequence[Tap]) -> Result:
        """Loops are cut only where the dispatch can start again, as it does if a cut or a skip may show."""
        lessons, is_first = self._lessons, self._loaded is None or self._is_cleared
        binary, _ = self._load()
        if self.timing_only:
            lessons.may_restart = is_first or (self._machine is None and not binary.steering.buffers)
        else:
            lessons.may_restart = is_first and not taps and not binary.kernels.runs_user_python
        kept = outputs_in_place(self.program, given) if lessons.may_restart and not self.timing_only else []
        while True:
            try:
                return self._answer(given, raw, taps)
            except (HerdsimError, Halt):
                if self._fault_stands():
                    raise
            except Miscut:
                pass
            shown = self._load()[0].kernels.abandon()
            self.unload()
            self._findings.clear()
            self._load()[0].kernels.shown = shown
            for array, contents in kept:
                array[...] = contents

    def _fault_stands(self) -> bool:
        """Not if trips were left out, or if a race that is to be shown with it may have been moved by a skip."""
        if (machine := self._machine) is None:
            return True
        if machine.controller.repeats.cutter.cuts:
            self._lessons.may_cut = False
            return False
        try:
            self._diagnostics(machine)
        except Miscut:
            return False
        return True

    def _answer(self, given: Sequence[Any], raw: bool, taps: Sequence[Tap]) -> Result:
        """Play a dispatch from an earlier one if it must repeat that, and otherwise simulate it."""
        binary, on_chip = self._load()
        arguments = take_arguments(self.program, given, raw=raw, timing_only=self.timing_only)
        expires = self._is_cleared or self.program.reloads
        key, before, replay = (arguments.key, expires), self._last_key, self._replay
        self._last_key = key
        if replay is not None and (key != before or taps or replay.is_spent):
            replay.leave(self._simulate)
            self._findings.clear()
            self._replay = replay = None
        if replay is not None and replay.is_playing:
            return replay.play(arguments)
        # A first dispatch with data is seldom followed by another, so it pays for no tape.
        is_cheap = self.timing_only and self._machine is None
        is_wanted = is_cheap or (key == before and self._expected_events <= _MOST_TAPED_EVENTS)
        is_known = binary.steering.is_whole and binary.steering.is_visible
        if replay is None and is_wanted and is_known and self._tapings_left and not taps:
            from herdsim.simulator.replay import Replay

            self._replay = replay = Replay(self.program, on_chip, arguments, expires)
        if replay is None:
            return self._simulate(arguments, taps)
        result = replay.record(self._build(), arguments, self._simulate)
        # A fault is shown with what was found before it, and a tape does not say when that was.
        if replay.has_failed or (self._findings.came_early and binary.may_fail and not self.timing_only):
            self._replay, self._tapings_left = None, self._tapings_left - 1
        return result

    def _build(self) -> Machine:
        """Nothing is skipped that data may steer, unless that data is on the chip and can be compared."""
        if self._machine is None:
            binary, on_chip = self._load()
            on_chip.is_expired |= self.program.reloads
            options, steering, findings = self._options, binary.steering, self._findings
            in_l3 = not steering.is_whole or any(buffer.level == "L3" for buffer in steering.buffers)
            if not steering.is_visible or (in_l3 and not self.timing_only):
                options = dataclasses.replace(options, skips_repeats=False)
            self._machine = Machine(
                self.program,
                binary,
                on_chip,
                options,
                findings.add,
                findings.conflicts,
                self._tick,
                self._lessons,
            )
        return self._machine

    def _simulate(self, arguments: Arguments, taps: Sequence[Tap] = ()) -> Result:
        machine = self._build()
        self._events_before = machine.events
        machine.context.backlog.is_open = self._options.skips_repeats and not taps
        machine.start(arguments, taps)
        if not machine.finish(lambda: self._findings.unloading(machine)):
            so_far = self._result(machine, machine.trace_so_far(), machine.cycles)
            problem = DeadlockError(self._findings.deadlock(machine))
            so_far.diagnostics, problem.result = (problem.diagnostic, *so_far.diagnostics), so_far
            raise problem
        self._findings.dispatch_ended(machine)
        finals = arguments.finals
        results = () if self._options.timing_only else read_results(self.program, machine.returned)
        if (sequence := machine.controller.sequence) is not None:
            return self._result(machine, sequence, sequence.configuration_ends[-1][1], finals, results)
        return self._result(machine, machine.context.trace, machine.cycles, finals, results)

    def _failed(self, problem: BaseException) -> BaseException:
        """What to raise: an error gets the findings that came before it."""
        if isinstance(problem, KeyboardInterrupt):
            problem = Interrupted(self._progress())
        elif isinstance(problem, Halt):
            problem = self._findings.halted(problem)
        machine = self._machine or (self._replay.machine if self._replay else None)
        if isinstance(problem, HerdsimError) and machine is not None:
            problem.args = (*problem.diagnostics, *self._diagnostics(machine))
        return problem

    def _progress(self) -> Progress:
        if self._machine is None:
            return Progress(0, 0, self._expected_events)
        events = self._machine.events - self._events_before
        return Progress(self._machine.cycles, events, self._expected_events)

    def _tick(self) -> None:
        progress = self._progress()
        if progress.events > 2 * MAX_EVENTS:
            raise too_many_events(self.program.location)
        if self._on_progress is not None:
            self._on_progress(progress)

    def _diagnostics(self, machine: Machine) -> list[Diagnostic]:
        if machine.returned is None or machine.controller.loaded is None:
            machine.controller.settle()
        # The compiler's forecast of unbalanced channels gives way to what the run finds.
        static = [diagnostic for diagnostic in self.program.diagnostics if diagnostic.code != "stranded-data"]
        return [*static, *self._findings.diagnostics.values(), *machine.binary.warnings()]

    def _result(
        self,
        machine: Machine,
        trace: Trace,
        cycles: int,
        arguments: tuple[Any, ...] = (),
        results: tuple[Any, ...] = (),
    ) -> Result:
        controller = machine.controller
        return Result(
            self.program,
            trace,
            cycles=cycles,
            loads=tuple(controller.history),
            arguments=arguments,
            results=results,
            diagnostics=tuple(self._diagnostics(machine)),
            timing_only=self._options.timing_only,
            checked=self._options.checks,
            host_writes=controller.host_writes,
            kernels=machine.binary.kernels.bound,
            profiles={site: code.routine.bills for site, code in machine.binary.codes.items()},
            sizes={one.buffer: one.contents.size_bytes for one in controller.allocator.host},
            mixes=machine.binary.mixes(),
            rough=machine.binary.kernels.rough,
        )


def simulate(
    program: Program,
    arguments: Sequence[Any],
    *,
    timing_only: bool = False,
    checks: bool = True,
    raw: bool = False,
    skip_repeats: bool = True,
    on_progress: Callable[[Progress], None] | None = None,
) -> Result:
    """One dispatch of a design that is loaded for it."""
    design = LoadedDesign(program, timing_only=timing_only, checks=checks, skip_repeats=skip_repeats)
    try:
        return design.dispatch(arguments, raw=raw, on_progress=on_progress)
    finally:
        design.unload()
