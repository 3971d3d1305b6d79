"""Simulates what-ifs against their baseline, a bounded number of times."""

from __future__ import annotations

import gc
from collections.abc import Callable, Sequence
from typing import NamedTuple

from herdsim.advice import fit
from herdsim.advice.subject import Baseline, Subject
from herdsim.advice.whatif import Kind, WhatIf
from herdsim.simulator.diagnostics import HerdsimError, UnsupportedError
from herdsim.simulator.dispatch import simulate
from herdsim.simulator.kernels.registry import registry_scope
from herdsim.simulator.program.model import Program
from herdsim.simulator.report.accuracy import margin
from herdsim.simulator.report.evidence import NOISE
from herdsim.simulator.report.result import Result

OnProgress = Callable[[str], None]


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
    """Simulations are for timing only, unless the arguments' data steers the design. `left` may be spent."""

    def __init__(self, subject: Subject, on_progress: OnProgress | None = None) -> None:
        self._on_progress = on_progress
        self._subject, self.needs_data, self.left = subject, False, 0
        self.done: dict[frozenset[WhatIf], Trial] = {}
        try:
            result = self._simulate(subject.program)
        except UnsupportedError:
            self.needs_data = True
            result = self._simulate(subject.program)
        self.baseline = Baseline(subject, result)

    def _simulate(self, program: Program) -> Result:
        with registry_scope(self._subject.stand_ins):
            return simulate(
                program, self._subject.arguments, timing_only=not self.needs_data, checks=False, raw=True
            )

    def of(self, whatifs: Sequence[WhatIf]) -> Trial | None:
        """None if it would take a simulation, and none is left."""
        key = frozenset(whatifs)
        if key not in self.done and self.left > 0:
            if self._on_progress:
                count = f"change {len(self.done) + 1} of at most {len(self.done) + self.left}"
                self._on_progress(f"{self._subject.program.name}, {count} ({whatifs[0].kind.name})")
            self.left -= 1
            self.done[key] = self._measure(tuple(whatifs))
            if self.needs_data:
                gc.collect()  # A finished engine is a cycle that holds its buffers.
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
