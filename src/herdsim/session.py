"""The settings under which a script's programs run, and the record of what they gave.

A script knows nothing of herdsim: it calls `XRTRunner`, which finds the session that is open.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from herdsim.air_names import serving_air
from herdsim.compiler.frontend import ambient
from herdsim.compiler.frontend.source import user_location
from herdsim.compiler.pipeline import Options, compile_module
from herdsim.faults import is_own_fault, own_fault
from herdsim.journal import Journal
from herdsim.loaded import Loaded, Unloaded, dispatch
from herdsim.runs import Runs
from herdsim.simulator.device.load import PRESETS, load_device
from herdsim.simulator.device.model import Device
from herdsim.simulator.diagnostics import Diagnostic, HerdsimError, Location, exception_for
from herdsim.simulator.dispatch import Progress
from herdsim.simulator.files import StrPath
from herdsim.simulator.kernels.resolve import attach_kernels
from herdsim.simulator.program.model import Program
from herdsim.simulator.report.result import REPORT_FORMAT, Result
from herdsim.simulator.report.verdicts import Verdicts
from herdsim.sources import module_of, target_name

COMPILE_AGAIN = "compile it again for the device that was chosen"


@dataclass(eq=False, repr=False)
class Session:
    """Every front end compiles and runs through a session, so that its options and its verdict cover them all.

    `device` is None unless the user chose one, which then wins over the one that a script asks for.
    `default_device` is for a script that asks for none; it starts as AIR_TARGET_DEVICE. Under `herdsim exec`, all
    that is recorded goes to the `journal` too.
    """

    device: Device | None = None
    timing_only: bool = False
    checks: bool = True
    strict: bool = False
    without: tuple[str, ...] = ()
    reuse_buffers: bool = False
    max_cycles: int | None = None
    run_native_code: bool = False
    default_device: str = field(default_factory=ambient.default_device)
    on_progress: Callable[[Progress], None] | None = None
    on_lower: Callable[[Program, Any, Options], None] | None = None
    on_compile: Callable[[Program], None] | None = None
    on_result: Callable[[Result], None] | None = None
    runs: Runs = field(default_factory=Runs)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    failed_result: Result | None = None
    verdicts: Verdicts = field(default_factory=Verdicts)
    journal: Journal | None = field(default_factory=Journal.of_this_process)
    at_end: ExitStack = field(default_factory=ExitStack)
    """What is left to do when the script has ended."""
    _exported_target: str | None = None
    _unloaded: Unloaded = field(default_factory=Unloaded)

    @staticmethod
    def current() -> Session:
        """The session that is open, or else a new one with the default settings."""
        session = ambient.current()
        return session if isinstance(session, Session) else Session()

    @property
    def is_open(self) -> bool:
        return ambient.current() is self

    @contextmanager
    def opened(self) -> Iterator[Session]:
        """Inside the block, `import air` is herdsim's, and programs compile and run under this session."""
        self._exported_target = _preset_for(self.device or load_device(self.default_device))
        for_scripts = {
            ambient.DEVICE_VARIABLE: self._exported_target,
            # Some scripts refuse to start without the core compiler, which a simulation never calls.
            "PEANO_INSTALL_DIR": os.environ.get("PEANO_INSTALL_DIR") or "not-needed-by-herdsim",
        }
        with _environment(for_scripts), ambient.entered(self), serving_air(), self.at_end:
            yield self

    def device_for(self, asked: Device | StrPath | None = None) -> Device:
        """The device that a program is compiled for, when its script asks for this one or for none."""
        set_by_script = ambient.default_device()
        default = self.default_device if self._exported_target in (None, set_by_script) else set_by_script
        return self.device or load_device(asked or default)

    def target(self) -> str:
        return _preset_for(self.device_for())

    def record(self, *diagnostics: Diagnostic) -> None:
        new = [entry for entry in dict.fromkeys(diagnostics) if entry not in self.diagnostics]
        self.diagnostics += new
        self.verdicts.runs_before |= dict.fromkeys(new, len(self.runs))
        if self.journal is not None:
            self.journal.add_diagnostics(*new)

    def judge(self, *diagnostics: Diagnostic, compared: bool = False) -> None:
        """Record what was found of the latest run. `compared` says that its outputs were checked."""
        self.verdicts.add(len(self.runs), diagnostics, compared)
        self.record(*diagnostics)
        if self.journal is not None and (diagnostics or compared):
            self.journal.add_verdict(diagnostics, compared)

    def warn(self, warning: Diagnostic) -> None:
        """Record a warning, or print it where nothing will show it later."""
        if self.is_open:
            self.record(warning)
        else:
            _print_once(warning)

    @contextmanager
    def recording_errors(self, place: Location, *, counts: bool = True) -> Iterator[None]:
        """An error inside the block counts even if the script catches it, and a fault of ours becomes an error.

        Without `counts`, an error is the caller's to handle: herdsim's own API promises exceptions.
        """
        try:
            yield
        except HerdsimError as problem:
            if counts:
                self.record(*problem.diagnostics)
            self.failed_result = getattr(problem, "result", None)
            if self.journal is not None and self.failed_result is not None:
                self.journal.add_stalled(self.failed_result)
            raise
        except Exception as problem:
            if not (isinstance(problem, MemoryError) or is_own_fault(problem)):
                raise
            self.record(fault := own_fault(problem, place))
            raise exception_for(fault) from problem

    def compile(
        self,
        source: Any,
        *,
        device: Device | StrPath | None = None,
        without: Collection[str] = (),
        reuse_buffers: bool = False,
        **options: Any,
    ) -> Program:
        """Compile for a script. `device` is what it asks for, and the others are fields of `Options`."""
        place = Location(os.fspath(source)) if isinstance(source, os.PathLike) else user_location()
        with self.recording_errors(place):
            return self.lower(*self.module_and_device(source, device), without, reuse_buffers, **options)

    def module_and_device(self, source: Any, asked: Device | StrPath | None = None) -> tuple[Any, Device]:
        """The IR of a source, and the device to compile it for. An IRON design asks for the one that it names."""
        module = module_of(source, self.device_for(asked))
        if asked is None and any(op.name == "aie.device" for op in module.walk()):
            from herdsim.compiler.lowering.iron import device_of

            asked = device_of(module)
        return module, self.device_for(asked)

    def lower(
        self, source: Any, device: Device, without: Collection[str], reuse_buffers: bool, **options: Any
    ) -> Program:
        """Compile for exactly this device, with the session's options added, and record nothing."""
        settings = Options(
            without=(*without, *self.without), reuse_buffers=reuse_buffers or self.reuse_buffers, **options
        )
        module = module_of(source, device)
        program = self.compiled(compile_module(module, device, settings))
        if self.on_lower is not None:
            self.on_lower(program, module, settings)
        return program

    def compiled(self, program: Program, *, is_saved: bool = False) -> Program:
        """Give a program its kernels, and announce it. `herdsim compile` stops the script here."""
        attach_kernels(program, is_saved=is_saved)
        if self.on_compile is not None:
            self.on_compile(program)
        return program

    def stored(self, program: Program) -> Program:
        """Take on a program that a script has read from a binary. It keeps the device that it was compiled for."""
        if self.device and self.device != program.device:
            message = f"{program.name} runs on the {program.device.name} that it was compiled for"
            self.record(Diagnostic("note", "device", message, user_location(), hint=COMPILE_AGAIN))
        return self.compiled(program, is_saved=True)

    def run(
        self,
        program: Program | Loaded,
        arguments: Sequence[Any],
        *,
        raw: bool = False,
        counts: bool = True,
        **options: bool,
    ) -> Result:
        """Run and record one dispatch. `options` are `timing_only` and `checks`, and win over the session's.

        A bare program is loaded for this dispatch alone. With `raw`, an array is taken as its bytes.
        """
        loaded = program if isinstance(program, Loaded) else Loaded(program)
        self.runs.free_earlier_data()
        with self.recording_errors(loaded.program.location, counts=counts):
            design = loaded.design(
                self._unloaded, **{"timing_only": self.timing_only, "checks": self.checks} | options
            )
            result = dispatch(design, arguments, raw=raw, on_progress=self.on_progress)
        if loaded is not program:
            loaded.unload()
        result.diagnostics += tuple(_past_the_timeout(result))
        self.failed_result = None
        self.runs.add(result)
        if self.journal is not None:
            self.journal.add_run(self.runs.latest[-1])
        self.judge(*(entry for entry in result.diagnostics if entry not in self.diagnostics))
        if self.max_cycles is not None and result.cycles > self.max_cycles:
            self.judge(_over_budget(result, self.max_cycles))
        if self.on_result is not None:
            self.on_result(result)
        return result

    @property
    def outputs_compared(self) -> int:
        """How many runs had their outputs checked."""
        return len(self.verdicts.compared)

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
            **self.runs.report(),
        }


@functools.cache
def _print_once(warning: Diagnostic) -> None:
    print(warning)


def _preset_for(device: Device) -> str:
    return device.name if device.name in PRESETS else target_name(device)


def _over_budget(result: Result, budget: int) -> Diagnostic:
    program, over = result.program, result.cycles - budget
    message = f"{program.name} takes {result.cycles:,} cycles, {over:,} over its budget of {budget:,}"
    return Diagnostic("error", "over-budget", f"{message}\n{result.bottleneck}", program.location)


def _past_the_timeout(result: Result) -> Iterator[Diagnostic]:
    program, device = result.program, result.program.device
    seconds, limit = result.cycles / device.clock_hz, device.driver_timeout_seconds
    if 0 < limit < seconds:
        message = f"one dispatch of {program.name} takes {seconds:,.2f} s, and the driver aborts it after {limit:g} s"
        hint = (
            "split the work over several dispatches; or raise the amdxdna driver's timeout_in_sec, "
            "and the device's driver_timeout_seconds with it"
        )
        yield Diagnostic("warning", "hardware", message, program.location, hint=hint)


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)
