"""Simulates what-ifs against their baseline, a bounded number of times."""

from __future__ import annotations

import contextlib
import gc
import math
from collections.abc import Callable, Sequence
from time import process_time
from typing import NamedTuple

from herdsim.advice import fit
from herdsim.advice.subject import Baseline, Subject
from herdsim.advice.whatif import Kind, WhatIf
from herdsim.simulator.diagnostics import HerdsimError, UnsupportedError
from herdsim.simulator.dispatch import Progress, simulate
from herdsim.simulator.kernels.registry import registry_scope
from herdsim.simulator.program.model import Program
from herdsim.simulator.report.accuracy import margin
from herdsim.simulator.report.evidence import NOISE
from herdsim.simulator.report.result import Result

OnProgress = Callable[[str], None]

# However slow a design is to simulate, there is time for about so many changes.
_LEAST_SIMULATIONS = 3


class _OutOfTime(Exception):
    pass


class Trial(NamedTuple):
    """Some what-ifs, simulated together. With an `obstacle` they cannot be had, whether or not the trial `has_run`.

    `margin_cycles` is the gain that the expected error could explain.
    """

    whatifs: tuple[WhatIf, ...]
    gain_cycles: int = 0
    margin_cycles: float = 0
    obstacle: str = ""
    has_run: bool = True

    @property
    def kinds(self) -> list[Kind]:
        return list(dict.fromkeys(whatif.kind for whatif in self.whatifs))

    @property
    def weight(self) -> float:
        return min(kind.weight for kind in self.kinds)

    @property
    def is_tie(self) -> bool:
        return self.gain_cycles <= self.margin_cycles


class Trials:
    """Simulations are for timing only, unless the arguments' data steers the design.

    There are at most `simulations`, in about `seconds` of CPU time. It `is_cut_short` once one more was wanted.
    """

    def __init__(
        self,
        subject: Subject,
        simulations: int,
        seconds: float = math.inf,
        on_progress: OnProgress | None = None,
    ) -> None:
        self._subject, self._most, self._on_progress = subject, simulations, on_progress
        self.needs_data = self.is_cut_short = False
        self._deadline, start = math.inf, process_time()
        self.done: dict[frozenset[WhatIf], Trial] = {}
        try:
            result = self._simulate(subject.program)
        except UnsupportedError:
            self.needs_data = True
            result = self._simulate(subject.program)
        self._seconds_each = process_time() - start
        self._deadline = start + max(seconds, (_LEAST_SIMULATIONS + 1.5) * self._seconds_each)
        self.baseline = Baseline(subject, result)

    def _simulate(self, program: Program) -> Result:
        with registry_scope(self._subject.stand_ins):
            return simulate(
                program,
                self._subject.arguments,
                timing_only=not self.needs_data,
                checks=False,
                raw=True,
                on_progress=self._mind_the_time,
            )

    def _mind_the_time(self, _: Progress) -> None:
        """A change can make a run much slower to simulate, as when its repeats are no longer skipped."""
        if process_time() > self._deadline:
            raise _OutOfTime

    def of(self, whatifs: Sequence[WhatIf]) -> Trial | None:
        """None if it would take a simulation, and none is left, or no time."""
        key = frozenset(whatifs)
        has_time = process_time() + self._seconds_each <= self._deadline
        if key not in self.done and len(self.done) < self._most and has_time:
            if self._on_progress:
                count = f"change {len(self.done) + 1} of at most {self._most}"
                self._on_progress(f"{self._subject.program.name}, {count} ({whatifs[0].kind.name})")
            with contextlib.suppress(_OutOfTime):
                self.done[key] = self._measure(tuple(whatifs))
            if self.needs_data:
                gc.collect()  # A finished engine is a cycle that holds its buffers.
        self.is_cut_short |= key not in self.done
        return self.done[key]._replace(whatifs=tuple(whatifs)) if key in self.done else None

    def _measure(self, whatifs: tuple[WhatIf, ...]) -> Trial:
        before = self.baseline.result
        try:
            program = edited(self.baseline, whatifs)
            after = self._simulate(program)
        except HerdsimError as problem:
            return Trial(whatifs, obstacle=problem.diagnostic.message.partition("\n")[0], has_run=False)
        obstacle = _new_warning(before, after)
        if not whatifs[0].kind.is_bound and whatifs[0].on_program:
            obstacle = obstacle or fit.shortage(program, before.program)
        return Trial(whatifs, before.cycles - after.cycles, _margin_cycles(before, after), obstacle)


def edited(baseline: Baseline, whatifs: Sequence[WhatIf]) -> Program:
    program, source = baseline.program, baseline.source
    for whatif in whatifs:
        source = whatif.on_source(source) if source and whatif.on_source else source
    if source is not None and source is not baseline.source:
        program = source.compile_like(program)
    for whatif in whatifs:
        program = whatif.on_program(program) if whatif.on_program else program
    return program


def _new_warning(before: Result, after: Result) -> str:
    known = {(found.code, found.location) for found in before.diagnostics}
    new = (found for found in after.diagnostics if (found.code, found.location) not in known)
    return next(
        (found.message.partition("\n")[0].partition(";")[0] for found in new if found.severity == "warning"),
        "",
    )


def _margin_cycles(before: Result, after: Result) -> float:
    share = margin(before, after) or NOISE
    return share * before.latency_us * before.program.device.clock_hz / 1e6
