"""The session of a Python that runs under `herdsim exec`."""

import contextlib
import os
import pickle
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType

from herdsim.compiler.frontend import ambient
from herdsim.faults import diagnose
from herdsim.session import Session
from herdsim.simulator.device.load import load_device
from herdsim.simulator.diagnostics import Diagnostic, HerdsimError, Location
from herdsim.simulator.report.result import Result
from herdsim.toolchain import journal

# The session stays open until the process ends.
_OPEN = contextlib.ExitStack()


class _ServedSession(Session):
    """Passes on all that it records."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._settings = folder, journal.Settings.read(folder)
        device = self._settings.device
        super().__init__(
            load_device(device) if device else None, self._settings.timing_only, self._settings.checks
        )
        self.on_result = self._add_run
        self._python_hook = sys.excepthook

    def record(self, *diagnostics: Diagnostic) -> None:
        known = len(self.diagnostics)
        super().record(*diagnostics)
        journal.add_diagnostics(self._folder, *self.diagnostics[known:])

    @contextlib.contextmanager
    def recording_errors(self, place: Location, *, counts: bool = True) -> Iterator[None]:
        try:
            with super().recording_errors(place, counts=counts):
                yield
        except HerdsimError:
            if self.failed_result is not None:
                journal.add(self._folder, stalled=self._kept(self.failed_result, "stalled"))
            raise

    def _add_run(self, result: Result) -> None:
        light = self.runs.latest[-1]
        name = str(time.monotonic_ns()) if self._settings.keeps == "all" else "last"
        journal.add(self._folder, run=light.to_dict(), summary=str(light), result=self._kept(light, name))

    def _kept(self, result: Result, name: str) -> str | None:
        if self._settings.keeps == "none" or not self._folder.is_dir():
            return None
        path = self._folder / f"{os.getpid()}-{name}.result"
        path.with_suffix(".part").write_bytes(pickle.dumps(result._without_data()))
        return path.with_suffix(".part").replace(path).name

    def on_uncaught(
        self, kind: type[BaseException], problem: BaseException, trace: TracebackType | None
    ) -> None:
        """An error of herdsim's is shown as a diagnostic, and sets the status. Any other is Python's to show."""
        found = diagnose(problem, in_script=True) if isinstance(problem, Exception) else ()
        journal.add_diagnostics(self._folder, *found[:1], shown=True)
        if not isinstance(problem, HerdsimError):
            return self._python_hook(kind, problem, trace)
        from herdsim.cli.console import show_diagnostics

        self.record(*found)
        show_diagnostics(found[:1])
        if not hasattr(sys, "ps1"):
            sys.exit(problem.exit_status)


def serve(folder: str) -> None:
    """A process that has opened a session itself, as `herdsim run` does, keeps to that one."""
    if not isinstance(ambient.current(), Session):
        session = _OPEN.enter_context(_ServedSession(Path(folder)).opened())
        assert isinstance(session, _ServedSession)
        sys.excepthook = session.on_uncaught
