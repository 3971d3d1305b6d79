"""Loads a Program and runs it: the engine does the work, `explain` words what it finds, and a Result holds both."""

import gc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from herdsim.simulator.diagnostics import DeadlockError, Diagnostic, HerdsimError
from herdsim.simulator.engine.allocator import OnChip
from herdsim.simulator.engine.arguments import read_value
from herdsim.simulator.engine.binary import Binary
from herdsim.simulator.engine.context import Options
from herdsim.simulator.engine.estimate import count_events, too_many_events
from herdsim.simulator.engine.facts import Halt
from herdsim.simulator.engine.machine import Machine
from herdsim.simulator.engine.trace import Trace
from herdsim.simulator.explain.findings import Findings
from herdsim.simulator.limits import MAX_EVENTS
from herdsim.simulator.program.model import Program
from herdsim.simulator.report.result import Result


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
    After a dispatch that fails, the design is loaded afresh.
    """

    def __init__(
        self, program: Program, *, timing_only: bool = False, checks: bool = True, skip_repeats: bool = True
    ) -> None:
        self.program = program
        self._options = Options(timing_only, checks, timing_only and skip_repeats)
        self._findings = Findings(program, checks=checks)
        self._loaded: tuple[Binary, OnChip] | None = None
        self._machine: Machine | None = None
        self._on_progress: Callable[[Progress], None] | None = None
        self._expected_events = self._events_before = 0

    def dispatch(
        self,
        arguments: Sequence[Any],
        *,
        raw: bool = False,
        on_progress: Callable[[Progress], None] | None = None,
    ) -> Result:
        """Run once, on copies of `arguments`. With `raw`, an array is taken as its bytes, whatever its type."""
        self._on_progress = on_progress
        self._findings.clear()
        # A run makes millions of small objects, and scanning them again and again would double its time.
        collecting = gc.isenabled()
        gc.disable()
        keeps_running = False
        try:
            with np.errstate(all="ignore"):
                result = self._run(self._load(), arguments, raw)
            keeps_running = self._machine is not None and self._machine.controller.loaded is not None
            return result
        except BaseException as problem:
            failure = self._failed(problem)
            self.unload()
            raise failure from problem.__cause__
        finally:
            self._machine = self._machine if keeps_running else None
            if collecting:
                gc.enable()

    def unload(self) -> None:
        """Take the design off the device. The next dispatch loads it afresh."""
        if self._loaded is not None:
            self._loaded[0].kernels.close()
        self._loaded = self._machine = None

    def _load(self) -> Machine:
        program, options = self.program, self._options
        if self._loaded is None:
            self._expected_events = count_events(program.body, once_if_repeating=options.skips_repeats)
            if self._expected_events > MAX_EVENTS:
                raise too_many_events(program.location)
            binary = Binary(program, timing_only=options.timing_only)
            self._loaded = binary, OnChip(binary.kernels)
        if self._machine is None:
            self._machine = Machine(program, *self._loaded, options, self._findings.add, self._tick)
        self._events_before = self._machine.scheduler.ended
        return self._machine

    def _run(self, machine: Machine, arguments: Sequence[Any], raw: bool) -> Result:
        finals = machine.start(arguments, raw)
        if not machine.finish(lambda: self._findings.unloading(machine)):
            so_far = self._result(machine, machine.trace_so_far(), machine.cycles)
            problem = DeadlockError(self._findings.deadlock(machine))
            so_far.diagnostics, problem.result = (problem.diagnostic, *so_far.diagnostics), so_far
            raise problem
        assert machine.returned is not None
        self._findings.dispatch_ended(machine)
        pairs = () if self._options.timing_only else zip(self.program.results, machine.returned, strict=True)
        results = tuple(read_value(*result, value) for result, value in pairs)
        if (sequence := machine.controller.sequence) is not None:
            return self._result(machine, sequence, sequence.configuration_ends[-1][1], finals, results)
        return self._result(machine, machine.context.trace, machine.cycles, finals, results)

    def _failed(self, problem: BaseException) -> BaseException:
        """What to raise: an error gets the findings that came before it."""
        if isinstance(problem, KeyboardInterrupt):
            problem = Interrupted(self._progress())
        elif isinstance(problem, Halt):
            problem = self._findings.halted(problem)
        if isinstance(problem, HerdsimError) and self._machine is not None:
            problem.args = (*problem.diagnostics, *self._diagnostics(self._machine))
        return problem

    def _progress(self) -> Progress:
        if self._machine is None:
            return Progress(0, 0, self._expected_events)
        events = self._machine.scheduler.ended - self._events_before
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
        from_kernels = (
            warning for code in machine.controller.codes.values() for warning in code.routine.warnings
        )
        return [*static, *self._findings.diagnostics.values(), *dict.fromkeys(from_kernels)]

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
            reconfigurations=max(len(controller.history) - 1, 0),
            arguments=arguments,
            results=results,
            diagnostics=tuple(self._diagnostics(machine)),
            timing_only=self._options.timing_only,
            checked=self._options.checks,
            host_writes=controller.host_writes,
            kernels=machine.binary.kernels.bound,
            kernel_families={
                name for code in controller.codes.values() for name in code.routine.kernel_families
            },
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
