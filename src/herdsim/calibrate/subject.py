"""One measured run's program, compiled once and simulated again on each trial device."""

import contextlib
import copy
import dataclasses
import io
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from herdsim import launcher
from herdsim.calibrate.parameters import STRIDED
from herdsim.calibrate.runs import Run
from herdsim.calibrate.sketch import sketch
from herdsim.compiler.frontend.source import is_own_file
from herdsim.loaded import Loaded
from herdsim.session import Session
from herdsim.simulator.device.model import Device
from herdsim.simulator.diagnostics import Diagnostic, HerdsimError, Related, error, exception_for
from herdsim.simulator.dispatch import simulate
from herdsim.simulator.kernels import registry
from herdsim.simulator.program.layout import configurations
from herdsim.simulator.program.model import Configuration, Program, Transfer, walk
from herdsim.simulator.report.accuracy import Basis, basis_of
from herdsim.simulator.report.host import loading_us
from herdsim.simulator.report.result import Result


class _Invocation(NamedTuple):
    program: Program
    arguments: list[Any]
    raw: bool
    stand_ins: dict[tuple[str, str], registry.StandIn]


class _Capture(Session):
    """Notes what a script runs, and lets it go on without simulating it."""

    last: _Invocation | None = None

    def run(self, program: Program | Loaded, arguments: Sequence[Any], **options: bool) -> Result:
        program = program.program if isinstance(program, Loaded) else program
        raw = options.get("raw", False)
        # Only scalars, and the sizes of buffers that do not declare theirs, can matter to the timing.
        needed = [
            value if parameter.buffer is None or parameter.sizes else None
            for parameter, value in zip(program.arguments, arguments, strict=False)
        ]
        self.last = _Invocation(program, needed, raw, registry.registered())
        hollow = dataclasses.replace(program, body=[], results=())
        empty = simulate(hollow, needed, timing_only=True, checks=False, raw=raw)
        empty.dispatch_us = 1.0  # A script may divide by its latency.
        return empty


class Subject:
    """The last program that a run's script invokes. `parts` are the parts of the model that it rests on."""

    def __init__(self, run: Run, device: Device, kernel_files: Sequence[str]) -> None:
        self._run = run
        session = _Capture(device=device, timing_only=True)
        with self._blaming_the_row():
            with _beside(run), contextlib.redirect_stdout(io.StringIO()):
                launcher.execute(session, str(run.script), run.flags, kernel_files)
            if errors := [entry for entry in session.diagnostics if entry.severity == "error"]:
                raise exception_for(*errors)
            if session.last is None or not any(
                isinstance(i, Configuration) for i in walk(session.last.program.body)
            ):
                raise error(
                    "input", "the script runs nothing on the device", hint="give the flags that run it"
                )
            self._invocation = session.last
            program = session.last.program
            self._sketch = sketch(program)
            try:
                results = [self._simulate(part, device) for _, part in self._sketch]
            except HerdsimError:
                results = []
            # A shortened loop may no longer match the other end of its channel.
            if not results or any(d.code == "stranded-data" for one in results for d in one.diagnostics):
                self._sketch = [(1.0, program)]
                results = [self._simulate(program, device)]
        self._loads = results[0]._loads if self._sketch[0][1] is program else configurations(program)
        self._sketched = {_without_host(device): self._cycles(results)}
        transfers = (entry for entry in walk(program.body) if isinstance(entry, Transfer))
        in_dram = (entry for entry in transfers if program.buffers[entry.view.buffers[0]].level == "L3")
        self.parts = frozenset(part for result in results for part in basis_of(result).shares()).union(
            ["load"] * (len(self._loads) > 1),
            [STRIDED] * any(entry.gap_bytes or not entry.descriptors for entry in in_dram),
        )

    def latency_us(self, device: Device) -> float:
        """From the sketch. The host's costs only add, so devices that differ in nothing else share a simulation."""
        key = _without_host(device)
        if key not in self._sketched:
            with self._blaming_the_row():
                self._sketched[key] = self._cycles([self._simulate(part, device) for _, part in self._sketch])
        host_us = loading_us(dataclasses.replace(self._invocation.program, device=device), self._loads)
        return device.control.dispatch_us + host_us + self._sketched[key] / device.clock_hz * 1e6

    def basis(self, device: Device) -> Basis:
        """From the whole program."""
        with self._blaming_the_row():
            return basis_of(self._simulate(self._invocation.program, device))

    def _cycles(self, results: Sequence[Result]) -> float:
        return max(
            0, sum(weight * one.cycles for (weight, _), one in zip(self._sketch, results, strict=True))
        )

    def _simulate(self, program: Program, device: Device) -> Result:
        _, arguments, raw, stand_ins = self._invocation
        program = copy.copy(program)
        program.device = device
        with registry.registry_scope():
            for (name, file), (function, cycles, reads, writes, _) in stand_ins.items():
                registry.kernel(name, object=file or None, cycles=cycles, reads=reads, writes=writes)(
                    function
                )
            return simulate(program, arguments, timing_only=True, checks=False, raw=raw)

    @contextlib.contextmanager
    def _blaming_the_row(self) -> Iterator[None]:
        try:
            yield
        except HerdsimError as problem:
            raise exception_for(*map(self._from_the_row, problem.diagnostics)) from None

    def _from_the_row(self, diagnostic: Diagnostic) -> Diagnostic:
        if not diagnostic.file:
            return dataclasses.replace(diagnostic, location=self._run.location)
        row = Related(self._run.location, "while simulating this run")
        return dataclasses.replace(diagnostic, related=(*diagnostic.related, row))


def _without_host(device: Device) -> str:
    control = device.control.model_copy(update={"dispatch_us": 0, "load_core_us": 0})
    return repr(device.model_copy(update={"control": control}))


@contextlib.contextmanager
def _beside(run: Run) -> Iterator[None]:
    """Work in the script's folder, and afterwards forget its modules, whose names another script's may share."""
    known = set(sys.modules)
    try:
        with contextlib.chdir(run.script.parent):
            yield
    finally:
        for name in sys.modules.keys() - known:
            file = vars(sys.modules[name]).get("__file__") if hasattr(sys.modules[name], "__dict__") else None
            if file and not is_own_file(file) and not file.startswith((sys.prefix, sys.base_prefix)):
                del sys.modules[name]
