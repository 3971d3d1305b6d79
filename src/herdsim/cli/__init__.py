"""The `herdsim` command. Each subcommand is the `command` of the module of its name."""

import gc
import os
import sys
from importlib import import_module

import click

from herdsim import __version__

_COMMANDS = ("run", "compile", "opt", "dma", "sweep", "compare", "calibrate", "devices")


class _Commands(click.Group):
    """Imports only the subcommand that is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        # Importing makes many objects and no garbage.
        collecting = gc.isenabled()
        gc.disable()
        try:
            command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        finally:
            if collecting:
                gc.enable()
        return command

    def invoke(self, ctx: click.Context) -> object:
        from herdsim.simulator.diagnostics import HerdsimError

        try:
            return super().invoke(ctx)
        except HerdsimError as problem:
            from herdsim.cli.console import show_diagnostics

            show_diagnostics(problem.diagnostics)
            ctx.exit(problem.exit_status)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="herdsim")
def cli() -> None:
    """Run MLIR-AIR programs without an NPU: their data, cycles and memory, and the cause of any fault."""


def main() -> None:
    # Tiles are small, and threads only slow their products down.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        cli(prog_name="herdsim")
    finally:
        gc.freeze()  # The process is ending, so a last collection would only cost time.
