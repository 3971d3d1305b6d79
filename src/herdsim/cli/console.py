"""Diagnostics and progress on a terminal: in colour there, and plain in a pipe."""

import os
import shutil
import sys
import textwrap
import time
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

import click

from herdsim.simulator.diagnostics import Diagnostic, HerdsimError, Location
from herdsim.simulator.files import read_text

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}
_BRIEF_NOTES = 3
_WIDEST_EXCERPT = 160
_QUIET_SECONDS = 2.0
_NARROWEST_PROSE = 30


def _printable(text: str) -> str:
    """Names and source lines come from the user's files, and must not steer the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else "?" for c in text)


def _shortened(location: Location) -> str:
    try:
        here = os.getcwd() + os.sep
    except OSError:
        here = ""
    return _printable(str(location).removeprefix(here))


def _excerpt(location: Location, colour: str) -> Iterator[str]:
    # A pipe that the program was read from has nothing more to give, and reading it would wait for ever.
    if location.line < 1 or not os.path.isfile(location.file):
        return
    try:
        line = read_text(location.file).split("\n")[location.line - 1].rstrip()
    except (HerdsimError, IndexError):
        return
    if line:
        indent = len(line) - len(line.lstrip())
        column = min(max(indent, location.column - 1), len(line))
        first = (
            indent if len(line) - indent <= _WIDEST_EXCERPT else max(indent, column - _WIDEST_EXCERPT // 2)
        )
        cut, shown = "..." * (first > indent), _printable(line[first:].replace("\t", " "))
        gutter = f"{location.line:>7}"
        yield f"{gutter} | {cut}{shown[:_WIDEST_EXCERPT]}" + "..." * (len(shown) > _WIDEST_EXCERPT)
        width = sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in cut + shown[: column - first])
        yield f"{' ' * len(gutter)} | {' ' * width}{click.style('^', fg=colour, bold=True)}"


def render(diagnostic: Diagnostic, *, brief: bool = False) -> str:
    colour = _COLOURS[diagnostic.severity]
    headline, *details = _printable(diagnostic.message).split("\n")
    place = f"{_shortened(diagnostic.location)}: " if diagnostic.file else ""
    lines = [
        f"{place}{click.style(f'{diagnostic.severity}[{diagnostic.code}]', fg=colour, bold=True)}: {headline}"
    ]
    if brief:
        return lines[0]
    lines += [*_excerpt(diagnostic.location, colour), *(f"  {detail}" for detail in details)]
    quoted = {diagnostic.location}
    for other in diagnostic.related:
        first, *rest = _printable(other.message).split("\n")
        lines.append(f"  {_shortened(other.location)}: {first}" if other.location.file else f"  {first}")
        if other.location not in quoted:
            quoted.add(other.location)
            lines += _excerpt(other.location, "cyan")
        lines += [f"    {detail}" for detail in rest]
    if diagnostic.hint:
        lines.append(f"  {click.style('fix', fg='green', bold=True)}: {_printable(diagnostic.hint)}")
    return "\n".join(lines)


def fold(text: str, width: int) -> str:
    """Break long lines at spaces. In a table, the last column continues under itself if it has the room."""
    lines = []
    for line in text.split("\n"):
        start = line.rfind("  ") + 2 if "  " in line else 0
        if len(line) <= width or start > width:
            lines.append(line)
            continue
        head, indent = line[:start], " " * start
        if width - start < _NARROWEST_PROSE:
            lines.append(head.rstrip())
            head = indent = " " * 4
        lines += textwrap.wrap(
            line[start:],
            width,
            initial_indent=head,
            subsequent_indent=indent,
            break_on_hyphens=False,
            break_long_words=False,
        )
    return "\n".join(lines)


def show(answer: object) -> None:
    """Print for people to read. Only a terminal gets folded lines, so that a log can be searched."""
    click.echo(fold(str(answer), shutil.get_terminal_size().columns) if sys.stdout.isatty() else str(answer))


def say(text: str) -> None:
    """Write to standard error, after whatever has been printed."""
    sys.stdout.flush()
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    click.echo(text, err=True, color=False if plain else None)


def show_diagnostics(diagnostics: Iterable[Diagnostic], *, all_notes: bool = False) -> None:
    """Notes are common in working programs, so they come first and briefly. Errors come last."""
    ordered = sorted(diagnostics, key=lambda diagnostic: -list(_COLOURS).index(diagnostic.severity))
    # The user has asked for the origin of an element, so that note is shown whole.
    notes = [found for found in ordered if found.severity == "note" and found.code != "origin"]
    if not all_notes:
        notes.sort(key=lambda note: note.code in ("leak", "use-after-free"))
    for note in notes if all_notes else notes[:_BRIEF_NOTES]:
        say(render(note, brief=not all_notes))
    if len(notes) > _BRIEF_NOTES and not all_notes:
        say(f"and {len(notes) - _BRIEF_NOTES} more; --notes shows every note")
    for diagnostic in (found for found in ordered if found not in notes):
        say(render(diagnostic))


class ProgressLine:
    """Shows how far a run is, once it has taken a couple of seconds."""

    def __init__(self) -> None:
        self._since: float | None = None
        self._status: Any = None

    def update(self, progress: object) -> None:
        self._since = self._since or time.monotonic()
        if self._status is None and time.monotonic() - self._since > _QUIET_SECONDS - 0.5:
            from rich.console import Console

            self._status = Console(stderr=True).status("")
            self._status.start()
        if self._status is not None:
            self._status.update(f"simulating: {progress}")

    def close(self, *_: object) -> None:
        if self._status is not None:
            self._status.stop()
        self._since = self._status = None
