"""Takes the functions that a program calls out of the user's sources and object files."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from herdsim.simulator.diagnostics import Diagnostic, Location, Related, error
from herdsim.simulator.kernels.cxx import build, cache, flags
from herdsim.simulator.kernels.cxx.compilers import machines
from herdsim.simulator.kernels.cxx.objects import INTERFACE, Unit, plain_name, read_units
from herdsim.simulator.kernels.registry import CXX_SUFFIXES, Source
from herdsim.simulator.program.kernels import KernelObject

_MOST_NAMED = 12


def native_objects(
    object_file: str, wanted: Mapping[str, Location], sources: Sequence[Source], architecture: str
) -> tuple[list[KernelObject], list[Diagnostic]]:
    """The records for those of the `wanted` functions that the sources account for, and warnings about them."""
    records, warnings, left = [], list[Diagnostic](), dict(wanted)
    mangled: dict[str, str] = {}
    for source in sources:
        if not left:
            break
        if not (units := units_of(source, architecture)):
            warnings.append(_foreign(source, next(iter(left.values()))))
        defined = {name: symbol for unit in reversed(units) for name, symbol in unit.symbols.items()}
        if symbols := {name: defined[name] for name in left if name in defined}:
            place = left[next(iter(symbols))]
            records.append(KernelObject(object_file, tuple(symbols), code=build.link(units, symbols, place)))
            warnings += _doubts(source, units, architecture, place)
            left = {name: at for name, at in left.items() if name not in symbols}
        mangled |= {plain_name(name): source.path for name in defined if name != plain_name(name)}
        if left and units and source.object_file:
            # This is the object that the real build would link, so no stand-in of ours may cover for it.
            names = ", ".join(sorted(defined)[:_MOST_NAMED]) + ", ..." * (len(defined) > _MOST_NAMED)
            problem = f"{source.path or 'its source'} does not define it, and has {names or 'no function'}"
            problem += '; a name that starts with _Z lacks extern "C"' * any(
                n.startswith("_Z") for n in defined
            )
            return [*records, KernelObject(object_file, tuple(left), problem=problem)], warnings
    records += [
        KernelObject(object_file, (name,), problem=f'{mangled[name]} defines it, but it lacks extern "C"')
        for name in left
        if name in mangled
    ]
    return records, warnings


def units_of(source: Source, architecture: str) -> list[Unit]:
    path = source.path
    if source.text is not None:
        path = build.source_of_text(source.text, f"{Path(source.object_file or 'kernel').stem}.cc")
    if source.text is not None or path.endswith(CXX_SUFFIXES):
        units = [build.compile_unit(path, flags.parse(source.flags), architecture)]
    elif not (units := read_units(Path(path))) and source.location.file:
        hint = "name its C++ source, or build it under `herdsim exec`"
        raise error("input", "the object file was not built by herdsim", Location(path), hint=hint)
    if any(unit.interface != INTERFACE or unit.machine not in machines() for unit in units):
        message = "the object file was built by another version of herdsim, or on another kind of processor"
        raise error("input", message, Location(path), hint="delete it, and build it again")
    return [unit.renamed(source.prefix) for unit in units]


def _foreign(source: Source, place: Location) -> Diagnostic:
    """`make` takes such an object to be up to date, and so would not build it under `herdsim exec`."""
    message = f"{source.path} was not built by herdsim, and is ignored; `make clean` before `herdsim exec`"
    return Diagnostic("note", "kernel", message, place)


def _doubts(
    source: Source, units: Sequence[Unit], architecture: str, place: Location
) -> Iterator[Diagnostic]:
    name = os.path.basename(source.path)
    if others := {unit.architecture for unit in units} - {architecture}:
        message = f"{name} was built for {others.pop()}, and the device has {architecture} cores, which cannot run it"
        yield Diagnostic("warning", "kernel", message, place, hint="make --target and --device agree")
    inputs = {path: value for unit in units for path, value in unit.inputs.items()}
    if changed := [path for path, value in inputs.items() if cache.file_digest(path) not in (value, "")]:
        related = (Related(Location(changed[0]), "this file has changed"),)
        message = f"{name} is older than its source, and runs as it was built"
        yield Diagnostic("warning", "kernel", message, place, related, "build it again")
