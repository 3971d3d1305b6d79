"""Options and checks that several subcommands share."""

import os
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import click

from herdsim.simulator.diagnostics import Location, error

Command = TypeVar("Command", bound=Callable[..., Any])

device_option = click.option(
    "--device",
    metavar="X",
    help="npu1, npu2, xcvc1902, xcve2802, a device TOML or an air-runner arch.json. [default: npu2]",
)
notes_option = click.option("--notes", "all_notes", is_flag=True, help="Show every note in full.")


def compiler_options(command: Command) -> Command:
    for option in (
        click.option(
            "--reuse-buffers",
            is_flag=True,
            help="Free buffers after their last use, and let them share addresses.",
        ),
        click.option(
            "--without",
            metavar="PASS",
            multiple=True,
            help="Switch off overlap, double-buffer (or its -l1, -l2), broadcast, split-l2 or spread-shims.",
        ),
        click.option(
            "--function", metavar="NAME", help="For .mlir: the entry function, when there are several."
        ),
        device_option,
    ):
        command = option(command)
    return command


def check_outputs(outputs: Iterable[str | None], inputs: Iterable[str | None] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written or that would replace an input."""
    taken = {os.path.realpath(path): "an input" for path in inputs if path and os.path.isfile(path)}
    for path in filter(None, outputs):
        real = os.path.realpath(path)
        if real in taken:
            raise error("input", f"the output would overwrite {taken[real]}", Location(path))
        if os.path.isdir(real) or not (os.path.exists(path) or os.path.isdir(os.path.dirname(real))):
            problem = "it is a folder" if os.path.isdir(real) else "its folder does not exist"
            raise error("input", f"cannot write the file: {problem}", Location(path))
        try:
            os.stat(real)
        except FileNotFoundError:
            pass
        except OSError as failure:
            raise error("input", f"cannot write the file: {failure.strerror}", Location(path)) from None
        taken[real] = "another output"
