"""Reads a CSV of measured runs, as a spreadsheet saves it."""

import csv
import io
import math
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from herdsim.simulator.diagnostics import HerdsimError, Location, error
from herdsim.simulator.files import read_text

_HEADINGS = {
    "script": r"script|program",
    "flags": r"flags|args|arguments",
    "latency": r"(?:measured)?(?:latency|time)?(?:in)?(?P<unit>ns|us|ms|s)?",
    "kernel": r"kernel|group",
    "source": r"source|credit",
}
_MICROSECONDS = {"ns": 1e-3, "us": 1.0, "ms": 1e3, "s": 1e6}
_MICRO = str.maketrans("\u00b5\u03bc", "uu")
_DIGIT_GROUPS = str.maketrans("\u00a0\u202f\u2009'\u2019", "     ")
_EXAMPLE = "script,flags,latency_us"


class Run(NamedTuple):
    script: Path
    flags: tuple[str, ...]
    latency_us: float
    kernel: str
    source: str
    location: Location

    @property
    def command(self) -> str:
        return shlex.join((self.script.name, *self.flags))


class _Row(NamedTuple):
    location: Location
    cells: dict[str, str]


def read_runs(path: str, root: str | None = None, decimal: str | None = None) -> list[Run]:
    """Scripts are found from `root`, or else from the file's folder. `decimal` settles what 1.234 means."""
    unit, rows = _table(path)
    if not rows:
        raise error("input", "there are no runs under the header", Location(path))
    amounts = [_amount(row, unit) for row in rows]
    # A number that can be read in only one way shows which mark the whole file uses.
    marks = {decimal} if decimal else {".", ","}
    for row, (digits, _) in zip(rows, amounts, strict=True):
        possible = {mark for mark in marks if _number(digits, mark) is not None}
        if not possible:
            note = f" with {marks.pop()!r} as the decimal mark" if len(marks) == 1 else ""
            message = f"the latency {row.cells['latency']!r} is not a number{note}"
            raise error("input", message, row.location, hint="write every latency alike, as in 1234.5")
        marks = possible
    folder = Path(path).parent if root is None else Path(root)
    return [_run(row, *amount, marks, folder) for row, amount in zip(rows, amounts, strict=True)]


def _table(path: str) -> tuple[str | None, list[_Row]]:
    """The unit in the latency's heading, and the rows under the header."""
    text = read_text(path)
    for delimiter in ",;\t|":
        records = _records(text, delimiter, path)
        for place, header in records:
            names = [_heading(cell) for cell in header]
            if {"script", "latency"} <= {name for name, _ in names}:
                return _under(place, header, names, records)
    message = "no row names the columns for the script and its latency"
    raise error("input", message, Location(path), hint=f"start with the header {_EXAMPLE}")


def _records(text: str, delimiter: str, path: str) -> Iterator[tuple[Location, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            yield Location(path, line), [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as problem:
        raise error("input", f"not a CSV file: {problem}", Location(path, line)) from None


def _heading(cell: str) -> tuple[str, str | None]:
    word = re.sub(r"[\W_]", "", cell.lower().translate(_MICRO))
    for name, pattern in _HEADINGS.items():
        if word and (match := re.fullmatch(pattern, word)):
            return name, match.groupdict().get("unit")
    return "", None


def _under(
    place: Location,
    header: list[str],
    names: list[tuple[str, str | None]],
    records: Iterator[tuple[Location, list[str]]],
) -> tuple[str | None, list[_Row]]:
    columns = [name for name, _ in names]
    for name in _HEADINGS:
        if columns.count(name) > 1:
            twins = " and ".join(repr(cell) for cell, own in zip(header, columns, strict=True) if own == name)
            raise error(
                "input", f"the columns {twins} both give the {name}", place, hint="rename all but one"
            )
    width = max(i for i, cell in enumerate(header) if cell) + 1
    rows = []
    for location, cells in records:
        if not any(cells) or cells[0].startswith("#") or cells == header:
            continue
        if any(cells[width:]):
            hint = "put quotes around a cell that holds the separator"
            raise error("input", f"the row has more cells than the header's {width}", location, hint=hint)
        rows.append(_Row(location, dict.fromkeys(_HEADINGS, "") | dict(zip(columns, cells, strict=False))))
    return names[columns.index("latency")][1], rows


def _amount(row: _Row, column_unit: str | None) -> tuple[str, float]:
    """The digits of a row's latency, and the microseconds in its unit."""
    if not row.cells["script"] or not row.cells["latency"]:
        missing = "latency" if row.cells["script"] else "script"
        raise error("input", f"the row has no {missing}", row.location, hint="fill it in, or remove the row")
    cell = row.cells["latency"].lower().translate(_MICRO).translate(_DIGIT_GROUPS)
    unit = next((unit for unit in _MICROSECONDS if cell.endswith(unit)), "")
    if not unit and not column_unit:
        hint = "call the column latency_us or latency_ms"
        raise error("input", f"the latency {row.cells['latency']!r} has no unit", row.location, hint=hint)
    return cell.removesuffix(unit).strip(), _MICROSECONDS[unit or column_unit or ""]


def _number(digits: str, mark: str) -> float | None:
    """The value if `mark` is the decimal mark, and the other or a space groups thousands."""
    group = "[, ]" if mark == "." else "[. ]"
    whole = rf"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[0-9]+|(?=[{mark}][0-9])"
    if not re.fullmatch(rf"[+-]?(?:{whole})(?:[{mark}][0-9]*)?(?:e[+-]?[0-9]+)?", digits):
        return None
    return float(re.sub(group, "", digits).replace(mark, "."))


def _run(row: _Row, digits: str, scale: float, marks: set[str], folder: Path) -> Run:
    def refuse(message: str, hint: str) -> HerdsimError:
        return error("input", message, row.location, hint=hint)

    values = sorted({_number(digits, mark) or 0.0 for mark in marks})
    if len(values) > 1:
        message = f"the latency {row.cells['latency']!r} could be {values[0]:g} or {values[1]:g}"
        raise refuse(message, "name the decimal mark, with --decimal . or --decimal ,")
    if not 0 < values[0] * scale < math.inf:
        raise refuse(f"the latency is {row.cells['latency']}", "give the measured time, which is above 0")
    try:
        # A backslash is part of a Windows path, not an escape.
        flags = tuple(shlex.split(row.cells["flags"].replace("\\", "\\\\").replace("\u00a0", " ")))
    except ValueError as problem:
        raise refuse(f"the flags cannot be read: {problem}", "write them as on a command line") from None
    script = folder / row.cells["script"].replace("\\", "/")
    if not script.is_file():
        raise refuse(f"there is no script {script}", "give its path from the CSV's folder, or from --root")
    kernel = row.cells["kernel"] or script.stem
    return Run(script.absolute(), flags, values[0] * scale, kernel, row.cells["source"], row.location)
