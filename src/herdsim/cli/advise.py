"""`herdsim advise`."""

import contextlib
import os
import sys
from pathlib import Path
from typing import Any

import click

from herdsim import launcher
from herdsim.advice import examine
from herdsim.advice.report import Advice, Entry
from herdsim.advice.subject import Recorder
from herdsim.cli import ending, options
from herdsim.cli.console import ProgressLine, say, show_diagnostics
from herdsim.session import Session
from herdsim.simulator.device.load import load_device
from herdsim.simulator.diagnostics import error
from herdsim.simulator.files import write_json


@click.command("advise")
@click.argument("program")
@click.argument("script_args", nargs=-1, metavar="[-- SCRIPT ARGUMENTS]")
@options.device_option
@options.lowering_options
@options.simulation_options
@click.option("--run-native-code", is_flag=True, help="Trust the compiled C++ that a saved program carries.")
@click.option("--exec", "is_command", is_flag=True, help="PROGRAM is a command, as in: --exec -- make run")
@click.option(
    "--simulations",
    type=click.IntRange(min=1),
    metavar="N",
    help="The most for each design. [default: 40, or as many as fit in about 15 seconds]",
)
@click.option("--json", "json_file", metavar="FILE", help="Write all the advice as JSON.")
def command(
    program: str,
    script_args: tuple[str, ...],
    device: str | None,
    function: str | None,
    no_checks: bool,
    kernels: tuple[str, ...],
    args_file: str | None,
    is_command: bool,
    simulations: int | None,
    json_file: str | None,
    **settings: Any,
) -> None:
    """Rank the changes that would make a program faster, each with a gain that was measured by simulating it.

    The program first runs as under `herdsim run`, or with --exec as under `herdsim exec`. One that fails gets no
    advice, and the exit status that it would have there.
    """
    options.check_outputs([json_file], [program, *script_args, device, args_file, *kernels])
    session = Session(load_device(device) if device is not None else None, checks=not no_checks, **settings)
    status = 0
    if is_command:
        if (
            function
            or kernels
            or args_file
            or session.without
            or session.reuse_buffers
            or session.run_native_code
        ):
            hint = "it takes --device, --timing-only, --no-checks, --strict, --simulations and --json"
            raise error("input", "with --exec, the command compiles and loads its own programs", hint=hint)
        status, found = _of_command((program, *script_args), session, device, simulations)
    else:
        recorder = Recorder(session)
        launcher.execute(session, program, script_args, kernels, function, args_file)
        subjects = [] if session.exit_status else list(recorder.subjects.values())
        with contextlib.closing(ProgressLine()) as progress:
            found = examine(subjects, simulations, progress.update if sys.stderr.isatty() else None)
    status, advice = status or session.exit_status, Advice(*found, session.runs.total())
    if json_file and not status:
        with ending.finishing():
            write_json(json_file, advice.to_dict())
    show_diagnostics(found for found in session.diagnostics if found.severity != "note")
    if status:
        say("There is no advice for a program that fails.")
    else:
        click.echo(advice)
    sys.exit(status)


def _of_command(
    words: tuple[str, ...], session: Session, device: str | None, simulations: int | None
) -> tuple[int, tuple[list[Entry], int]]:
    """Each process of the command examines its own designs as it ends: only it has their sources and stand-ins."""
    from herdsim.cli.exec import merge_events, run_command
    from herdsim.journal import Journal
    from herdsim.toolchain import environment

    place = os.path.abspath(device) if device and os.path.isfile(device) else device
    with ending.uninterrupted(), environment.temporary_folder() as name:
        journal = Journal(name, place, session.timing_only, session.checks, "none", True, simulations)
        journal.begin()
        status = run_command(words, environment.prepare(Path(name), session.target()), session)
        events = journal.events()
        merge_events(events, journal, session)
    # A design that several processes ran alike stands once.
    designs: dict[str, Entry] = {}
    for entry in (entry for event in events for entry in event.get("advice", ())):
        earlier = designs.setdefault(repr(entry), entry)
        if earlier is not entry:
            earlier["dispatches"] += entry["dispatches"]
    return status, (list(designs.values()), sum(event.get("passed_over", 0) for event in events))
