"""Finds, when a program is compiled, what its external functions need. A run then reads no file."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

from herdsim.simulator.kernels.call import calls_of
from herdsim.simulator.kernels.examples import SETTINGS
from herdsim.simulator.kernels.registry import file_name
from herdsim.simulator.program.kernels import KernelObject
from herdsim.simulator.program.model import Program


def attach_kernels(program: Program) -> None:
    """Fill in `program.kernels`, from the files as they are and the running script's command line."""
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    command_line = [script, *sys.argv[1:]] if script else []
    folders: dict[str, dict[str, Path]] = {}
    for _, call in calls_of(program):
        name, object_file = call.attributes
        folders.setdefault(file_name(object_file or ""), {}).setdefault(name, Path(call.location.file).parent)
    program.kernels = tuple(
        _for_stand_ins(object_file, functions, command_line) for object_file, functions in folders.items()
    )


def _for_stand_ins(object_file: str, functions: dict[str, Path], command_line: Sequence[str]) -> KernelObject:
    settings = []
    for name in SETTINGS.get(object_file, ()):
        from herdsim.simulator.kernels.examples.settings import read_setting

        settings.append((name, read_setting(name, object_file, next(iter(functions.values())), command_line)))
    return KernelObject(object_file, tuple(functions), tuple(settings))
