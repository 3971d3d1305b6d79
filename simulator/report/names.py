"""What the pictures call buffers, instructions and tracks."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from herdsim.simulator.diagnostics import UNKNOWN, HerdsimError, Location
from herdsim.simulator.engine.trace import Track
from herdsim.simulator.files import read_text
from herdsim.simulator.program.model import Acquire, Buffer, Compute, Instruction, Program, Release, Transfer


def printable(text: str, longest: int | None = None) -> str:
    """One line that any font and any XML file can hold. A long one loses its middle."""
    if longest is not None and len(text) > longest:
        text = f"{text[: longest * 2 // 3]}…{text[-(longest // 3) :]}"
    return "".join(character if character.isprintable() else "?" for character in text)


def buffer_names(program: Program) -> dict[Buffer, str]:
    """Each buffer's name, with its line if a buffer from another line has the same.

    Those that one line makes on one tile, as a helper function does, are numbered.
    """
    places = {(buffer.name, buffer.level, buffer.location.line) for buffer in program.buffers}
    uses = Counter((name, level) for name, level, _ in places)
    by_tile: dict[object, dict[Buffer, str]] = {}
    for buffer in program.buffers:
        name = buffer.name + f":{buffer.location.line}" * (uses[buffer.name, buffer.level] > 1)
        by_tile.setdefault(buffer.homes[0].tile if buffer.homes else buffer, {})[buffer] = name
    return {
        buffer: name
        for names in by_tile.values()
        for buffer, name in zip(names, told_apart(list(names.values())), strict=True)
    }


def told_apart(names: Sequence[str]) -> list[str]:
    """Names that come more than once are numbered."""
    uses, seen, found = Counter(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        found.append(f"{name} #{seen[name]}" if uses[name] > 1 else name)
    return found


def listed(names: Sequence[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def starred(names: Sequence[str]) -> list[str]:
    """Names that differ only in their numbers become one, with a star for each number that differs."""
    alike: dict[tuple[str, ...], list[list[str]]] = {}
    for name in names:
        pieces = re.split(r"(\d+)", name)
        alike.setdefault(tuple(pieces[::2]), []).append(pieces)
    return [
        "".join(column[0] if len(set(column)) == 1 else "*" for column in zip(*group, strict=True))
        for group in alike.values()
    ]


def family(name: str) -> str:
    """The objects of one fifo, `name[0]` and `name[1]`, share a colour."""
    return re.sub(r"\[\d+\]", "", name)


def moved_buffer(program: Program, transfer: Transfer) -> str:
    return "|".join(dict.fromkeys(program.buffers[number].name for number in transfer.view.buffers))


def site_name(program: Program, site: Instruction) -> str:
    if isinstance(site, Transfer):
        channel = f" on {site.channel}" * (not site.is_dma)
        return f"{'put' if site.put else 'get'} {moved_buffer(program, site)}{channel}"
    if isinstance(site, Compute):
        return site.name
    if isinstance(site, Acquire | Release):
        return f"{type(site).__name__.lower()} {program.locks[site.locks[0].lock].name}"
    return type(site).__name__.lower()


class SiteNames:
    """The short name of what each instruction of one program works on."""

    def __init__(self, program: Program) -> None:
        self._program, self._known = program, dict[Instruction, str]()

    def of_site(self, site: Instruction) -> str:
        if site not in self._known:
            moved = self.of_buffers(site.view.buffers) if isinstance(site, Transfer) else ""
            self._known[site] = moved or site_name(self._program, site)
        return self._known[site]

    def of_buffers(self, numbers: Iterable[int]) -> str:
        return "|".join(dict.fromkeys(family(self._program.buffers[number].name) for number in numbers))

    def is_on_host(self, site: Instruction) -> bool:
        return isinstance(site, Transfer) and self._program.buffers[site.view.buffers[0]].level == "L3"


def site_location(site: Instruction) -> Location:
    return getattr(site, "location", UNKNOWN)


def short_place(location: Location) -> str:
    return str(location._replace(file=os.path.basename(location.file))) if location.file else ""


def source_lines(file: str) -> list[str]:
    """None if the file has gone, or is a pipe, which would keep its reader waiting."""
    try:
        return read_text(file).split("\n") if os.path.isfile(file) else []
    except HerdsimError:
        return []


def track_name(program: Program, track: Track) -> str:
    if track.tile is None:
        return "controller"
    return f"{program.device.kind_of(track.tile)} {track.tile}" + f" {track.port}" * (track.port is not None)
