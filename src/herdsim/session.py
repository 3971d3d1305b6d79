"""The settings under which a script's programs run, and the record of what they gave.

A script knows nothing of herdsim: it calls `XRTRunner`, which finds the session that is open.
"""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar

from herdsim import api
from herdsim.air_names import serving_air
from herdsim.compiler.frontend.source import is_own_file, refusal_listeners, user_location
from herdsim.simulator.device.load import PRESETS, load_device
from herdsim.simulator.device.model import Device
from herdsim.simulator.diagnostics import Diagnostic, HerdsimError, Location, exception_for
from herdsim.simulator.engine.run import Progress, simulate
from herdsim.simulator.program.model import Program
from herdsim.simulator.report.result import REPORT_FORMAT, Result


def own_fault(problem: Exception, place: Location) -> Diagnostic | None:
    """The diagnostic for an exception that the compiler or the simulator raised by mistake, if it is one."""
    ours = False
    for frame, _ in traceback.walk_tb(problem.__traceback__):
        file, module = frame.f_code.co_filename, frame.f_globals.get("__name__", "")
        if module.startswith(("herdsim.simulator.", "herdsim.compiler.pipeline")):
            ours = True
        elif not (is_own_file(file) or file.startswith(("<", sys.prefix, sys.base_prefix))):
            ours = False
    if not ours:
        return None
    message = (
        f"herdsim failed on this program with {''.join(traceback.format_exception_only(problem)).strip()}"
    )
    hint = "this is a fault in herdsim; HERDSIM_DEBUG=1 shows where"
    return Diagnostic("error", "unsupported", message, place, hint=hint)


@dataclass(eq=False, repr=False)
class Session:
    """`device` is None unless the user chose one, which then wins over a script's `target_device`."""

    device: Device | None = None
    timing_only: bool = False
    checks: bool = True
    strict: bool = False
    without: tuple[str, ...] = ()
    reuse_buffers: bool = False
    max_cycles: int | None = None
    on_progress: Callable[[Progress], None] | None = None
    on_compile: Callable[[Program], None] | None = None
    on_result: Callable[[Result], None] | None = None
    results: list[Result] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    failed_result: Result | None = None
    outputs_compared: int = 0

    _open: ClassVar[list[Session]] = []

    @classmethod
    def current(cls) -> Session:
        return cls._open[-1] if cls._open else cls()

    @property
    def is_open(self) -> bool:
        return self in self._open

    @contextmanager
    def opened(self) -> Iterator[Session]:
        """Inside the block, `import air` is herdsim's, and its backend runs under this session."""
        device = self.device or load_device(api.default_device())
        variables = {
            "AIR_TARGET_DEVICE": device.name if device.name in PRESETS else api.target_name(device),
            # Some scripts refuse to start without the core compiler, which a simulation never calls.
            "PEANO_INSTALL_DIR": os.environ.get("PEANO_INSTALL_DIR") or "not-needed-by-herdsim",
        }
        before = {name: os.environ[name] for name in variables if name in os.environ}
        os.environ.update(variables)
        self._open.append(self)
        refusal_listeners.append(self.record)
        try:
            with serving_air():
                yield self
        finally:
            self._open.remove(self)
            refusal_listeners.remove(self.record)
            for name in variables:
                os.environ.pop(name, None)
            os.environ.update(before)

    def record(self, *diagnostics: Diagnostic) -> None:
        self.diagnostics += [entry for entry in dict.fromkeys(diagnostics) if entry not in self.diagnostics]

    @contextmanager
    def _recording_errors(self, place: Location) -> Iterator[None]:
        """An error counts even if the script catches it."""
        try:
            yield
        except HerdsimError as problem:
            self.record(*problem.diagnostics)
            self.failed_result = getattr(problem, "result", None)
            raise
        except Exception as problem:
            if (fault := own_fault(problem, place)) is None:
                raise
            self.record(fault)
            raise exception_for(fault) from problem

    def compile(
        self, source: Any, *, device: str | None = None, without: Sequence[str] = (), **options: Any
    ) -> Program:
        options["reuse_buffers"] = options.get("reuse_buffers") or self.reuse_buffers
        place = Location(os.fspath(source)) if isinstance(source, os.PathLike) else user_location()
        with self._recording_errors(place):
            program = api.compile(
                source, device=self.device or device, without=(*without, *self.without), **options
            )
        if self.on_compile is not None:
            self.on_compile(program)
        return program

    def run(self, program: Program, arguments: Sequence[Any], *, raw: bool = False) -> Result:
        with self._recording_errors(program.location):
            result = simulate(
                program,
                arguments,
                timing_only=self.timing_only,
                checks=self.checks,
                raw=raw,
                on_progress=self.on_progress,
            )
        self.results.append(result)
        self.record(*result.diagnostics)
        if self.max_cycles is not None and result.cycles > self.max_cycles:
            over = result.cycles - self.max_cycles
            message = f"{program.name} takes {result.cycles:,} cycles, {over:,} over its budget of {self.max_cycles:,}"
            self.record(
                Diagnostic("error", "over-budget", f"{message}\n{result.bottleneck}", program.location)
            )
        if self.on_result is not None:
            self.on_result(result)
        return result

    @property
    def exit_status(self) -> int:
        for diagnostic in self.diagnostics:
            if diagnostic.severity == "error":
                return exception_for(diagnostic).exit_status
        return int(self.strict and any(diagnostic.severity == "warning" for diagnostic in self.diagnostics))

    def report(self) -> dict[str, Any]:
        return {
            "format": REPORT_FORMAT,
            "diagnostics": [diagnostic.to_json() for diagnostic in self.diagnostics],
            "runs": [result.to_dict() for result in self.results],
        }
