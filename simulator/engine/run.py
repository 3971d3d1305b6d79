"""Runs a Program to its end, or to the point where nothing can advance."""

from __future__ import annotations

import dataclasses
import gc
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from herdsim.simulator.checks import stalls
from herdsim.simulator.checks.outputs import unwritten_outputs
from herdsim.simulator.diagnostics import (
    DeadlockError,
    Diagnostic,
    HerdsimError,
    Location,
    error,
)
from herdsim.simulator.engine.allocator import make_storage
from herdsim.simulator.engine.arguments import bind_arguments, read_value
from herdsim.simulator.engine.codegen import Generated
from herdsim.simulator.engine.cores import Failure, Work
from herdsim.simulator.engine.estimate import count_events, too_many_events
from herdsim.simulator.engine.machine import Machine
from herdsim.simulator.engine.memory import Handle
from herdsim.simulator.engine.sequencer import Steps
from herdsim.simulator.engine.streams import Move, StreamProcess
from herdsim.simulator.engine.trace import LIFE_FIELDS, Trace
from herdsim.simulator.limits import MAX_EVENTS
from herdsim.simulator.program.model import Herd, Launch, Program, Segment, operands, walk
from herdsim.simulator.report.result import Result

_EXTRA_BATCHES = 16
_MOST_DEEPENINGS = 200


class Progress(NamedTuple):
    cycles: int
    events: int
    expected_events: int

    def __str__(self) -> str:
        share = (
            f", about {min(0.99, self.events / self.expected_events):.0%} of the run"
            if self.expected_events
            else ""
        )
        return f"cycle {self.cycles:,}{share}"


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a run. Its argument is the Progress that the run had made."""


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
    """Run on copies of `arguments`. With `raw`, an array is taken as its bytes, whatever its type."""
    simulation = _Simulation(program, timing_only, checks, timing_only and skip_repeats, on_progress)
    # A run makes millions of small objects, and scanning them again and again would double its time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        with np.errstate(all="ignore"):
            return simulation.run(arguments, raw)
    except KeyboardInterrupt:
        raise Interrupted(simulation.progress()) from None
    except HerdsimError as problem:
        problem.args = (*problem.diagnostics, *simulation.findings())
        raise
    finally:
        if collecting:
            gc.enable()


class _Simulation:
    def __init__(
        self,
        program: Program,
        timing_only: bool,
        checks: bool,
        skips: bool,
        on_progress: Callable[[Progress], None] | None,
    ) -> None:
        self.program, self.on_progress = program, on_progress
        self.expected_events = count_events(program.body, once_if_repeating=skips)
        if self.expected_events > MAX_EVENTS:
            raise too_many_events(program.location)
        self.machine = Machine(
            program, timing_only=timing_only, checks=checks, skips_repeats=skips, tick=self._tick
        )
        self.returned: tuple[Any, ...] | None = None

    def progress(self) -> Progress:
        return Progress(self.machine.scheduler.now, self.machine.scheduler.ended, self.expected_events)

    def _tick(self) -> None:
        if self.machine.scheduler.ended > 2 * MAX_EVENTS:
            raise too_many_events(self.program.location)
        if self.on_progress is not None:
            self.on_progress(self.progress())

    def findings(self) -> list[Diagnostic]:
        self.machine.settle()
        # The compiler's forecast of unbalanced channels gives way to what the run finds.
        static = [diagnostic for diagnostic in self.program.diagnostics if diagnostic.code != "stranded-data"]
        from_kernels = (warning for code in self.machine.codes.values() for warning in code.routine.warnings)
        return [*static, *self.machine.diagnostics.values(), *dict.fromkeys(from_kernels)]

    def run(self, arguments: Sequence[Any], raw: bool) -> Result:
        machine, program = self.machine, self.program
        registers, finals = bind_arguments(machine, arguments, raw)
        for number, buffer in enumerate(program.buffers):
            if buffer.initial and buffer.level == "L3":
                registers[f"b{number}"] = Handle(buffer, make_storage(machine, buffer))
        generated = Generated(program.body, list(registers), [entry for _, entry in program.results])

        def drive() -> Steps:
            controller = machine.controller
            self.returned = yield from generated.function(
                controller, controller.bind(generated.sites), *registers.values()
            )

        machine.controller.runs.append(drive())
        machine.controller.advance()
        if not self._finish():
            raise self._deadlock()
        assert self.returned is not None
        if machine.checks:
            for diagnostic in (*unwritten_outputs(program, machine.host_writes), *self._leaks()):
                machine.report(diagnostic)
        pairs = () if machine.timing_only else zip(program.results, self.returned, strict=True)
        return self._result(
            machine.trace, finals, tuple(read_value(*result, value) for result, value in pairs)
        )

    def _result(self, trace: Trace, arguments: tuple[Any, ...] = (), results: tuple[Any, ...] = ()) -> Result:
        machine = self.machine
        return Result(
            self.program,
            trace,
            cycles=machine.scheduler.now,
            reconfigurations=machine.reconfigurations,
            arguments=arguments,
            results=results,
            diagnostics=tuple(self.findings()),
            timing_only=machine.timing_only,
            checked=machine.checks,
            host_writes=machine.host_writes,
            kernel_families={
                name for code in machine.codes.values() for name in code.routine.kernel_families
            },
        )

    def _finish(self) -> bool:
        """Run until the program ends, or is stuck with output missing."""
        machine, scheduler = self.machine, self.machine.scheduler
        while self.returned is None:
            self._run_dry()
            if self.returned is not None:
                break
            alone = machine.configuration is None or len(machine.configuration.body) == 1
            if machine.awaited is None or (machine.host_writes_open and (machine.draining or alone)):
                return False
            if not machine.draining:
                # What is left of this launch point may be served by a later one, or by the code around the launch.
                gate, machine.awaited = machine.awaited, None
                scheduler.release(gate)
                continue
            if len(scheduler.open) > 1 + len(machine.awaited.successors) and not machine.wrote_host:
                return False
            if any(isinstance(task, Work) and self._makes_output(task) for task in scheduler.open):
                return False
            if skipped := machine.steady.settle():
                scheduler.delay(skipped)
                continue
            for diagnostic in stalls.stranded(machine):
                machine.report(diagnostic)
            machine.end_configuration()
        return True

    def _makes_output(self, work: Work) -> bool:
        """Whether code writes L3 itself, or is host code whose results the rest of the function may need."""
        written = (entry.view.buffers[0] for entry in operands(work.site) if entry.writes)
        if any(self.program.buffers[number].level == "L3" for number in written):
            return True
        scopes = (entry for entry in walk(self.program.body) if isinstance(entry, Launch | Segment | Herd))
        return work.issuer.core is None and not any(work.site in walk(scope.body) for scope in scopes)

    def _run_dry(self) -> None:
        """A core that has run out of work may still have a get further on that would set things going."""
        scheduler, idle_rounds = self.machine.scheduler, 0
        while True:
            ended = scheduler.ended
            try:
                scheduler.run()
            except Failure as failure:
                raise failure.args[0] from failure.args[0].__cause__
            idle_rounds = 0 if scheduler.ended > ended else idle_rounds + 1
            paused = [core for core in self.machine.cores.values() if core.paused]
            if not paused or idle_rounds > _EXTRA_BATCHES:
                return
            for core in paused:
                core.advance()

    def _deadlock(self) -> DeadlockError:
        machine = self.machine
        blocked, graph = machine.controller.blocked_on, stalls.WaitGraph(machine)
        if machine.awaited is None and blocked is not None:
            site: Any = getattr(blocked, "site", None)
            place: Location = (site[0] if isinstance(site, tuple) else site).location
            if not graph.cause().is_cycle:
                subject = (
                    "a herd that shares buffers"
                    if isinstance(site, tuple) and isinstance(site[0], Herd)
                    else "a segment"
                )
                message = (
                    f"{subject} branches on data that has not arrived, with ops still to be issued after it"
                )
                raise error(
                    "unsupported",
                    message + ", which is not modelled",
                    place,
                    hint="put the ops that feed it above it",
                )
        diagnostic = stalls.deadlock(machine, graph)
        found, so_far = dict(machine.diagnostics), self._result(machine.trace_so_far())
        if advice := self._depths_that_clear_it():
            diagnostic = dataclasses.replace(diagnostic, hint=f"{advice}; or {diagnostic.hint}")
        machine.diagnostics = found
        problem = DeadlockError(diagnostic)
        so_far.diagnostics = (diagnostic, *so_far.diagnostics)
        problem.result = so_far
        return problem

    def _depths_that_clear_it(self) -> str:
        """Give more room to a full channel in the cycle and go on, to see whether the run then ends (Parks, 1995)."""
        deepened: dict[StreamProcess, Move] = {}
        for attempt in range(_MOST_DEEPENINGS):
            graph = stalls.WaitGraph(self.machine)
            parties, is_cycle = graph.cause()
            puts = [p for p in parties if isinstance(p, Move) and p.endpoint.put and not p.site.is_dma]
            if not is_cycle or not puts:
                return ""
            put = min(puts, key=lambda put: sum(put.endpoint.stream.wanted()))
            room_bytes = sum(put.endpoint.stream.wanted()) * (1 if attempt < _MOST_DEEPENINGS // 2 else 2)
            # A depth holds for every index of a channel.
            for other in graph.stuck:
                if isinstance(other, Move) and other.site.put and other.site.channel == put.site.channel:
                    stream = other.endpoint.stream
                    stream.room_bytes = max(stream.room_bytes, room_bytes)
                    deepened.setdefault(stream, other)
                    stream.poke()
            try:
                if self._finish():
                    break
            except HerdsimError:
                return ""
        else:
            return ""
        depths: dict[str, tuple[int, int]] = {}
        for stream, put in deepened.items():
            size = put.endpoint.layout.size_bytes
            depth = max(2, math.ceil(stream.room_bytes / size))
            depths[put.site.channel] = max(depths.get(put.site.channel, (0, 0)), (depth, depth * size))
        changes = (
            f"buffer_resources = {depth} on {name} ({cost:,} bytes for each receiver; not in air.api)"
            for name, (depth, cost) in depths.items()
        )
        return f"a deeper buffer clears it: {', and '.join(changes)}"

    def _leaks(self) -> list[Diagnostic]:
        trace = self.machine.trace
        lives = np.frombuffer(trace.lives, np.int64).reshape(-1, len(LIFE_FIELDS))
        slots = list(trace.slots)
        leaked = dict.fromkeys(
            self.program.buffers[slots[slot].buffer]
            for slot in sorted(set(lives[lives[:, 3] == 0, 0].tolist()))
        )
        hint = "buffers are static, so this costs nothing on the device; it stays live in the occupancy plot"
        return [
            Diagnostic("note", "leak", f"{buffer.name} is never freed", buffer.location, (), hint)
            for buffer in leaked
            if not buffer.initial
        ]
