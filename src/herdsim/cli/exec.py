"""`herdsim exec`."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from herdsim.cli import ending
from herdsim.cli.console import render, say, show_diagnostics
from herdsim.cli.options import check_outputs, device_option, notes_option, profile_option
from herdsim.cli.views import Views, summaries
from herdsim.faults import diagnose
from herdsim.journal import Journal
from herdsim.session import Session
from herdsim.simulator.device.load import load_device
from herdsim.simulator.diagnostics import Diagnostic, error, exception_for
from herdsim.simulator.files import write_json
from herdsim.simulator.report.total import Design
from herdsim.toolchain import environment

# As a shell has them.
_NOT_FOUND, _NOT_STARTED, _SIGNALLED = 127, 126, 128


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("words", nargs=-1, required=True, metavar="-- COMMAND...")
@device_option
@click.option("--timing-only", is_flag=True, help="Skip the data. The cycles are those of a full run.")
@click.option("--no-checks", is_flag=True, help="Do not look for races, uninitialised reads and the like.")
@click.option(
    "--strict", is_flag=True, help="A warning or an error fails a command that has not failed itself."
)
@click.option("--json", "json_file", metavar="FILE", help="Write the report of every process as JSON.")
@click.option("--plot", metavar="FILE", help="Draw the occupancy of L2 and L1, as .png, .svg or .pdf.")
@click.option("--trace", metavar="FILE", help="Write a trace for Perfetto, as .json or .json.gz.")
@click.option("--report", metavar="FILE", help="Write the report as an .html page.")
@profile_option
@notes_option
def command(
    words: tuple[str, ...],
    device: str | None,
    timing_only: bool,
    no_checks: bool,
    strict: bool,
    json_file: str | None,
    plot: str | None,
    trace: str | None,
    report: str | None,
    profile: bool,
    all_notes: bool,
) -> None:
    """Run a command, such as `make run`, as if the toolchain and an NPU were there, and exit with its status.

    Its C++ kernels are built for the host, and run with every access checked. What herdsim has to say goes to
    standard error, after the command's own output.
    """
    if os.name != "posix":
        raise error("unsupported", "herdsim exec needs a POSIX shell", hint="use WSL")
    inputs = [device, *(word for word in words if word.endswith((".py", ".mlir", "Makefile")))]
    check_outputs([json_file], inputs)
    views = Views({"plot": plot, "trace": trace, "report": report}, [json_file], inputs)
    session = Session(load_device(device) if device is not None else None, strict=strict)
    session.runs.keep_all = views.shows_every_run
    keeps = "all" if views.shows_every_run else "last" if plot or trace or report else "none"
    place = os.path.abspath(device) if device and os.path.isfile(device) else device
    with (
        ending.uninterrupted(),
        environment.temporary_folder() as name,
    ):
        journal = Journal(name, place, timing_only, not no_checks, keeps)
        journal.begin()
        status = run_command(words, environment.prepare(Path(name), session.target()), session)
        events = journal.events()
        merge_events(events, journal, session)
        failed_strictly = not status and strict and bool(session.exit_status)
        status, remarks, known = status or int(failed_strictly), [], len(session.diagnostics)
        with _recording(session):
            remarks = views.write(session, " ".join(words), status * (not failed_strictly))
        with _recording(session):
            if json_file:
                write_json(
                    json_file,
                    session.report() | {"exit_status": status or _own_status(session, known)},
                )
        status = status or _own_status(session, known)
    _show(events, session, profile, all_notes)
    for remark in remarks + ["The command fails on its diagnostics, because of --strict."] * failed_strictly:
        say(remark)
    sys.exit(status)


@contextmanager
def _recording(session: Session) -> Iterator[None]:
    try:
        yield
    except Exception as problem:
        session.record(*diagnose(problem))


def _own_status(session: Session, known: int) -> int:
    """That of a failure to write the reports, which would be among the diagnostics after the first `known`."""
    return next((exception_for(found).exit_status for found in session.diagnostics[known:]), 0)


def run_command(words: Sequence[str], variables: Mapping[str, str], session: Session) -> int:
    """Ctrl-C reaches the command from the terminal. SIGTERM is handed on, so that the reports are still written."""
    try:
        process = subprocess.Popen(words, env=variables, close_fds=False)
    except OSError as problem:
        session.record(Diagnostic("error", "input", f"cannot start {words[0]}: {problem.strerror}"))
        return _NOT_FOUND if isinstance(problem, FileNotFoundError) else _NOT_STARTED
    before = signal.signal(signal.SIGTERM, lambda number, _: process.send_signal(number))
    status = process.wait()
    signal.signal(signal.SIGTERM, before)
    return _SIGNALLED - status if status < 0 else status


def merge_events(events: list[dict[str, Any]], journal: Journal, session: Session) -> None:
    """Record in one session what every process did."""
    runs, latest = [event for event in events if "run" in event], dict[int, int]()
    for event in events:
        if "diagnostic" in event:
            session.record(Diagnostic.from_json(event["diagnostic"]))
        elif "verdict" in event:
            found = [Diagnostic.from_json(entry) for entry in event["verdict"]]
            session.verdicts.add(latest.get(event["process"], 0), found, event["compared"])
        elif "run" in event:
            if event["result"] and (session.runs.keep_all or event is runs[-1]):
                session.runs.add(journal.result(event["result"]))
            else:
                session.runs.add_entry(Design(*event["design"]), event["entry"])
            latest[event["process"]] = len(session.runs)
    last: dict[str, Any] = next(
        (event for event in reversed(events) if "run" in event or "stalled" in event), {}
    )
    if last.get("stalled"):
        session.failed_result = journal.result(last["stalled"])


def _show(events: list[dict[str, Any]], session: Session, profile: bool, all_notes: bool) -> None:
    """An error that a process has shown already comes last, in one line."""
    for summary in summaries(session.runs, [event["summary"] for event in events if "run" in event], profile):
        say(str(summary))
    shown = dict.fromkeys(Diagnostic.from_json(event["diagnostic"]) for event in events if event.get("shown"))
    show_diagnostics([entry for entry in session.diagnostics if entry not in shown], all_notes=all_notes)
    for diagnostic in shown:
        say(render(diagnostic, brief=True))
