"""`herdsim run`."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import click

from herdsim import launcher
from herdsim.cli import ending, options
from herdsim.cli.console import ProgressLine, say, show, show_diagnostics
from herdsim.cli.views import Views, summaries
from herdsim.faults import diagnose
from herdsim.session import Session
from herdsim.simulator.device.load import load_device
from herdsim.simulator.diagnostics import Diagnostic
from herdsim.simulator.files import is_stream, write_json


@click.command("run")
@click.argument("program")
@click.argument("script_args", nargs=-1, metavar="[-- SCRIPT ARGUMENTS]")
@options.device_option
@options.lowering_options
@options.simulation_options
@click.option("--max-cycles", type=click.IntRange(min=0), metavar="N", help="A run of more cycles fails.")
@click.option("--run-native-code", is_flag=True, help="Trust the compiled C++ that a saved program carries.")
@click.option(
    "--save", metavar="OUT.npz", help="With no data from a script: every argument, and result0, ..."
)
@click.option(
    "--json", "json_file", metavar="FILE", help="Write the report as JSON, also when the run fails."
)
@click.option("--plot", metavar="FILE", help="Draw the occupancy of L2 and L1, as .png, .svg or .pdf.")
@click.option("--trace", metavar="FILE", help="Write a trace for Perfetto, as .json or .json.gz.")
@click.option("--report", metavar="FILE", help="Write the report as an .html page, also when the run fails.")
@click.option(
    "--explain", "elements", metavar="C[3,5]", multiple=True, help="Say where an element came from."
)
@click.option(
    "--watch",
    "watches",
    metavar="BUFFER",
    multiple=True,
    help="Print it after each write. Inside quotes, add any of: line=12 core=0,2 trip=3 save=FILE.npz",
)
@click.option("--stop-at-nan", is_flag=True, help="Fail at the op that first makes a NaN or an infinity.")
@options.profile_option
@options.notes_option
def command(
    program: str,
    script_args: tuple[str, ...],
    device: str | None,
    function: str | None,
    no_checks: bool,
    kernels: tuple[str, ...],
    args_file: str | None,
    save: str | None,
    json_file: str | None,
    plot: str | None,
    trace: str | None,
    report: str | None,
    elements: tuple[str, ...],
    watches: tuple[str, ...],
    stop_at_nan: bool,
    profile: bool,
    all_notes: bool,
    **settings: Any,
) -> None:
    """Run a .py script, a .mlir file, a saved program or a bundled example.

    If a script makes several runs, a plot, trace or page shows the last. With {run} in its name, each gets one.

    Exit status: 0 fine; 1 the program is wrong; 2 the input cannot be read; 3 something is not modelled.
    """
    inputs = [program, device, args_file, *kernels]
    options.check_outputs([json_file], inputs)
    session = Session(checks=not no_checks, **settings)
    progress, views, remarks = ProgressLine(), None, list[str]()
    if sys.stderr.isatty():
        session.on_progress, session.on_result = progress.update, progress.close
    with ending.uninterrupted():
        with _recording(session), ending.interruptible():
            options.check_outputs(
                [json_file, save], [path for path in inputs if path != save or path != args_file]
            )
            views = Views({"plot": plot, "trace": trace, "report": report}, [json_file, save], inputs)
            session.runs.keep_all = views.shows_every_run
            session.device = load_device(device) if device is not None else None
            with _looking_inside(watches, elements, stop_at_nan, [*inputs, json_file, save]):
                launcher.execute(session, program, script_args, kernels, function, args_file, save)
        progress.close()
        with _recording(session), ending.finishing():
            remarks = views.write(session, program) if views else []
        # The files come first, since printing may wait for ever on a reader. A pipe can be written only once.
        early = bool(json_file) and not is_stream(json_file or "")
        if early:
            _write_report(session, json_file)
        known = len(session.diagnostics)
        with _recording(session), ending.interruptible():
            _show(session, profile, all_notes, remarks)
            session.record(*filter(None, [ending.lost_output()]))
        if not early or session.diagnostics[known:]:
            _write_report(session, json_file)
    show_diagnostics(session.diagnostics[known:])
    sys.exit(_status(session))


def _looking_inside(
    watches: tuple[str, ...], elements: tuple[str, ...], stop_at_nan: bool, other_files: list[str | None]
) -> AbstractContextManager[None]:
    if not (watches or elements or stop_at_nan):
        return nullcontext()
    from herdsim.debugging import from_options, watch_options

    options.check_outputs([watch_options(text)[1].get("save") for text in watches], other_files)
    return from_options(watches, elements, stop_at_nan)


@contextmanager
def _recording(session: Session) -> Iterator[None]:
    """Whatever ends the block goes into the report, and the command carries on to write that."""
    try:
        yield
    except KeyboardInterrupt as stop:
        where = f" at {stop.args[0]}" if stop.args else ", outside a simulation"
        finished = f"; finished runs: {len(session.runs)}" if session.runs else ""
        session.record(Diagnostic("error", "interrupted", f"stopped{where}{finished}"))
    except Exception as problem:
        session.record(*diagnose(problem))


def _status(session: Session) -> int:
    interrupted = any(diagnostic.code == "interrupted" for diagnostic in session.diagnostics)
    return ending.INTERRUPTED if interrupted else session.exit_status


def _write_report(session: Session, path: str | None) -> None:
    if path:
        with _recording(session):
            write_json(path, session.report() | {"exit_status": _status(session)})


def _show(session: Session, profile: bool, all_notes: bool, remarks: list[str]) -> None:
    for summary in summaries(session.runs, session.runs.latest, profile):
        show(summary)
    show_diagnostics(session.diagnostics, all_notes=all_notes)
    if not session.runs and not session.exit_status:
        say("The script ended without running a program, so nothing was simulated.")
    elif session.exit_status and all(diagnostic.severity != "error" for diagnostic in session.diagnostics):
        say("The run fails on its warnings, because of --strict.")
    for remark in remarks:
        say(remark)
