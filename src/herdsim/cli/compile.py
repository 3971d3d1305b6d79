"""`herdsim compile`."""

import functools
import sys
from contextlib import redirect_stdout
from typing import Any, NoReturn

import click

from herdsim import launcher
from herdsim.cli.console import show_diagnostics
from herdsim.cli.ending import finishing
from herdsim.cli.options import check_outputs, device_option, kernels_option, lowering_options, notes_option
from herdsim.faults import diagnose
from herdsim.session import Session
from herdsim.simulator.device.load import load_device
from herdsim.simulator.diagnostics import HerdsimError, error
from herdsim.simulator.dispatch import simulate
from herdsim.simulator.program.listing import format_program
from herdsim.simulator.program.model import Program
from herdsim.simulator.program.storage import program_to_json


class _Compiled(BaseException):
    """Stops a script at its first program. It is no Exception, so that the script cannot catch it."""


def _stop(session: Session, profile: bool, program: Program) -> NoReturn:
    """A run has to come now, while the script's stand-ins are known. If it fails, the listing goes without."""
    run = None
    if profile:
        try:
            run = simulate(program, (), timing_only=True, checks=False).to_dict()
        except HerdsimError as problem:
            session.record(*problem.diagnostics)
    raise _Compiled(program, run)


def _listing(program: Program, run: dict[str, Any] | None, fold: bool) -> str:
    if run is None:
        return format_program(program, fold=fold)
    from herdsim.simulator.report.account.text import profiled_listing

    return profiled_listing(program, run, fold=fold)


@click.command("compile")
@click.argument("program", required=False, metavar="PROGRAM")
@click.argument("script_args", nargs=-1, metavar="[-- SCRIPT ARGUMENTS]")
@device_option
@lowering_options
@kernels_option
@click.option("--strict", is_flag=True, help="Warnings fail the command.")
@click.option(
    "--json",
    "json_file",
    is_flag=False,
    flag_value="-",
    metavar="[FILE]",
    help="Write JSON, which is also the form of a saved program. Without a file, print it in place of the text.",
)
@click.option("-o", "--output", metavar="FILE", help="Save the program for `herdsim run`, and print nothing.")
@click.option("--unfold", is_flag=True, help="List every tile and herd, also those that are alike.")
@click.option("--profile", is_flag=True, help="Time one run without data, and give each line its share.")
@notes_option
def command(
    program: str | None,
    script_args: tuple[str, ...],
    device: str | None,
    function: str | None,
    kernels: tuple[str, ...],
    json_file: str | None,
    output: str | None,
    unfold: bool,
    profile: bool,
    all_notes: bool,
    **settings: Any,
) -> None:
    """Print the per-tile program, with the checks that need no run. A script stops at its first program."""
    if program is None:
        if json_file in (None, "-"):
            raise click.UsageError("Missing argument 'PROGRAM'.")
        program, json_file = str(json_file), "-"
    if profile and (output or json_file == "-"):
        raise click.UsageError("--profile adds to the listing, which -o and --json without a file leave out.")
    files = [path for path in (output, json_file) if path and path != "-"]
    check_outputs(files, [program, device, *kernels])
    session = Session(**settings)
    session.on_compile = functools.partial(_stop, session, profile)
    try:
        session.device = load_device(device) if device is not None else None
        # What the script prints must not end up inside the listing.
        with redirect_stdout(sys.stderr):
            launcher.execute(session, program, script_args, kernels, function)
        if not session.exit_status:
            raise error("input", "the script ended without compiling a program")
    except _Compiled as stop:
        compiled, run = stop.args
        session.record(*compiled.diagnostics)
        with finishing():
            for path in () if session.exit_status else files:
                compiled.save(path)
        if not output:
            click.echo(
                program_to_json(compiled).rstrip()
                if json_file == "-"
                else _listing(compiled, run, not unfold)
            )
    except Exception as problem:
        session.record(*diagnose(problem))
    show_diagnostics(session.diagnostics, all_notes=all_notes)
    sys.exit(session.exit_status)
