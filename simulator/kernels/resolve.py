"""Finds, when a program is compiled, what its external functions need. A run then reads no file."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from herdsim.simulator.diagnostics import Location
from herdsim.simulator.kernels import registry
from herdsim.simulator.kernels.call import calls_of
from herdsim.simulator.kernels.examples import SETTINGS
from herdsim.simulator.program.kernels import KernelObject
from herdsim.simulator.program.model import Program


def attach_kernels(program: Program, *, is_saved: bool = False) -> None:
    """Fill in `program.kernels`, from what is declared, the files as they are, and the script's command line.

    A saved program has its record already, and gains only the C++ that the user has named.
    """
    declared = registry.current()
    calls: dict[str, dict[str, Location]] = {}
    for _, call in calls_of(program):
        name, link_with = call.attributes
        calls.setdefault(link_with or "", {}).setdefault(name, call.location)
    records: list[KernelObject] = []
    for link_with, functions in calls.items():
        object_file = registry.file_name(link_with)
        folder = None if is_saved or program.kernels else Path(next(iter(functions.values())).file).parent
        wanted = {name: at for name, at in functions.items() if not declared.stand_in(name, object_file)}
        if wanted and (sources := _sources(link_with, declared, folder)):
            from herdsim.simulator.kernels.cxx.sources import native_objects

            found, warnings = native_objects(object_file, wanted, sources, program.device.architecture)
            records += found
            program.diagnostics += tuple(warnings)
        served = {name for record in records if record.name == object_file for name in record.functions}
        if folder is not None and (others := tuple(name for name in functions if name not in served)):
            records.append(KernelObject(object_file, others, _settings(object_file, folder)))
    program.kernels = tuple(dict.fromkeys((*records, *program.kernels)))


def defined_functions(link_with: str, call: Location, architecture: str) -> set[str]:
    """What the C++ of an object file defines, for a call at some place. Empty if there is none."""
    if not (sources := _sources(link_with, registry.current(), Path(call.file).parent)):
        return set()
    from herdsim.simulator.kernels.cxx.sources import units_of

    return {name for source in sources for unit in units_of(source, architecture) for name in unit.symbols}


def _command_line() -> list[str]:
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    return [script, *sys.argv[1:]] if script else []


def _sources(link_with: str, declared: registry.Registry, folder: Path | None) -> list[registry.Source]:
    """Where the C++ of an object file may be: first what the user named, and then where the real build looks.

    `folder` is that of the call. Without one, no file is looked for.
    """
    object_file = registry.file_name(link_with)
    if object_file in declared.sources:
        return [declared.sources[object_file]]
    named = [source for source in reversed(declared.sources.values()) if not source.object_file]
    # Where two define one function, the one that is named after the object file is meant.
    named.sort(key=lambda source: Path(source.path).name.split(".")[0] != object_file.split(".")[0])
    if folder is None:
        return named
    folders = [Path(), Path("air_project"), folder, *(Path(script).parent for script in _command_line()[:1])]
    places = [Path(link_with), *(place / object_file for place in folders)]
    built = next((str(place) for place in places if os.path.isfile(place)), None) if object_file else None
    return named + ([registry.Source(object_file, built)] if built else [])


def _settings(object_file: str, folder: Path) -> tuple[tuple[str, int | str], ...]:
    if object_file not in SETTINGS:
        return ()
    from herdsim.simulator.kernels.examples.settings import read_setting

    return tuple(
        (name, read_setting(name, object_file, folder, _command_line())) for name in SETTINGS[object_file]
    )
