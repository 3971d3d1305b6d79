"""The session of a Python that runs under `herdsim exec`."""

import atexit
import contextlib
import functools
import sys
from collections.abc import Callable
from types import TracebackType

from herdsim.compiler.frontend import ambient
from herdsim.faults import diagnose
from herdsim.journal import Journal
from herdsim.session import Session
from herdsim.simulator.device.load import load_device
from herdsim.simulator.diagnostics import HerdsimError

# The session stays open until the process ends.
_OPEN = contextlib.ExitStack()


def serve() -> None:
    """A process that has opened a session itself, as `herdsim run` does, keeps to that one."""
    journal = Journal.of_this_process()
    if journal is not None and ambient.current() is None:
        device = load_device(journal.device) if journal.device else None
        session = _OPEN.enter_context(Session(device, journal.timing_only, journal.checks).opened())
        atexit.register(session.at_end.close)
        if journal.advises:
            _advise_at_end(session, journal)
        sys.excepthook = functools.partial(_on_uncaught, journal, sys.excepthook)


def _advise_at_end(session: Session, journal: Journal) -> None:
    from herdsim.advice import examine
    from herdsim.advice.subject import Recorder

    def advise() -> None:
        try:
            if not session.exit_status:
                journal.add_advice(*examine(subjects.values(), journal.simulations))
        except Exception as problem:
            journal.add_diagnostics(*diagnose(problem))

    subjects = Recorder(session).subjects
    session.at_end.callback(advise)


def _on_uncaught(
    journal: Journal,
    python_hook: Callable[..., object],
    kind: type[BaseException],
    problem: BaseException,
    trace: TracebackType | None,
) -> None:
    """An error of herdsim's is shown as a diagnostic, and sets the status. Any other is Python's to show."""
    found = diagnose(problem, in_script=True) if isinstance(problem, Exception) else ()
    journal.add_diagnostics(*found[:1], shown=True)
    journal.add_diagnostics(*found[1:])
    if not isinstance(problem, HerdsimError):
        python_hook(kind, problem, trace)
        return
    from herdsim.cli.console import show_diagnostics

    show_diagnostics(found[:1])
    if not hasattr(sys, "ps1"):
        sys.exit(problem.exit_status)
