"""Options and checks that several subcommands share."""

import functools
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
profile_option = click.option(
    "--profile", is_flag=True, help="Say where the time goes: the critical path, lines, limits and stalls."
)
kernels_option = click.option(
    "--kernels",
    metavar="FILE",
    multiple=True,
    help="External kernels: a C++ source, perhaps with flags ('mm.cc -DM=64'), an object file, or Python stand-ins.",
)


def _together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda inner, option: option(inner), reversed(options), command)


lowering_options = _together(
    click.option(
        "--function", metavar="NAME", help="The entry function or sequence, when there are several."
    ),
    click.option(
        "--without",
        metavar="PASS",
        multiple=True,
        help="Switch off overlap, double-buffer (or its -l1, -l2), broadcast, split-l2 or spread-shims.",
    ),
    click.option("--reuse-buffers", is_flag=True, help="Free buffers early, and let them share addresses."),
)
simulation_options = _together(
    click.option("--timing-only", is_flag=True, help="Skip the data, and so the outputs. The cycles stay."),
    click.option(
        "--no-checks", is_flag=True, help="Do not look for races, uninitialised reads and the like."
    ),
    click.option("--strict", is_flag=True, help="Warnings fail a run."),
    kernels_option,
    click.option(
        "--args", "args_file", metavar="IN.npz", help="Where no script gives them: arg0, arg1, ... or zeros."
    ),
)


_SOURCES = ".py", ".c", ".cc", ".cpp", ".cxx", ".h", ".hpp"


def check_outputs(outputs: Iterable[str | None], inputs: Iterable[str | None] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written or that would replace an input."""
    taken = {os.path.realpath(path): "an input" for path in inputs if path and os.path.isfile(path)}
    for path in filter(None, outputs):
        real = os.path.realpath(path)
        if real in taken:
            raise error("input", f"the output would overwrite {taken[real]}", Location(path))
        # A script can import or build files that no option names.
        if real.endswith(_SOURCES) and os.path.isfile(real):
            raise error("input", "the output would overwrite a source file", Location(path))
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
