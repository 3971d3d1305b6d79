"""The `herdsim` command. Each subcommand is the `command` of the module of its name."""

import gc
import sys
from importlib import import_module
from typing import NoReturn

import click

from herdsim import __version__
from herdsim.cli import ending, process
from herdsim.simulator.diagnostics import Diagnostic, exception_for

_COMMANDS = {
    "run": "Simulate a script, a .mlir file or a bundled example.",
    "exec": "Run a command, such as `make run`, as if the toolchain and an NPU were there.",
    "advise": "Rank the changes that would make a program faster.",
    "compile": "Print the program of each tile.",
    "opt": "Run passes on MLIR text, and print it.",
    "bisect": "Find the compiler pass at which a program's values or verdict change.",
    "dma": "Cost one access pattern.",
    "sweep": "Rank a grid of a program's flags or of device fields.",
    "compare": "Show what changed between two JSON reports.",
    "calibrate": "Fit a device's timing to latencies that you measured.",
    "devices": "List the devices, or print one.",
}


class _Commands(click.Group):
    """Imports only the subcommand that is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        if (name := f"{__name__}.{cmd_name}") not in sys.modules:
            # Importing makes many objects and no garbage, so no collection need ever look at them.
            collecting = gc.isenabled()
            gc.disable()
            try:
                import_module(name)
                gc.freeze()
            finally:
                if collecting:
                    gc.enable()
        command: click.Command = sys.modules[name].command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            with ending.interruptible():
                return super().invoke(ctx)
        except KeyboardInterrupt:
            _fail(ending.INTERRUPTED, Diagnostic("error", "interrupted", "stopped"))
        except click.NoSuchOption as problem:
            command = problem.ctx and problem.ctx.command
            if not command or all(parameter.name != "script_args" for parameter in command.params):
                raise
            example = f"herdsim {command.name} PROGRAM -- {problem.option_name} ..."
            message = f"{problem.format_message()}\nA script's own options go after two dashes: {example}"
            raise click.UsageError(message, problem.ctx) from None
        except (click.ClickException, click.Abort, click.exceptions.Exit):
            raise
        except Exception as problem:
            from herdsim.faults import diagnose

            found = diagnose(problem)
            _fail(exception_for(*found).exit_status, *found)


def _fail(status: int, *diagnostics: Diagnostic) -> NoReturn:
    from herdsim.cli.console import show_diagnostics

    show_diagnostics(diagnostics)
    sys.exit(status)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="To start: herdsim run segment_alloc --plot occupancy.png",
)
@click.version_option(__version__, prog_name="herdsim")
def cli() -> None:
    """Run MLIR-AIR programs without an NPU: their data, cycles and memory, and the cause of any fault."""


def main() -> None:
    process.tune()
    ending.guard_streams()
    try:
        with ending.uninterrupted():  # The group lifts this while a command runs.
            cli(prog_name="herdsim")
    except SystemExit as stop:
        ending.ignore_stops()
        if not stop.code and (lost := ending.lost_output()):
            _fail(exception_for(lost).exit_status, lost)
        raise
    finally:
        gc.freeze()  # The process is ending, so a last collection would only cost time.
