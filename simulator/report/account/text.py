"""The account of a run for a terminal."""

import copy
from collections import Counter
from collections.abc import Iterator
from typing import Any

from herdsim.simulator.diagnostics import Location
from herdsim.simulator.program.listing import Remarks, format_program
from herdsim.simulator.program.model import Program
from herdsim.simulator.report.account.facts import Figures
from herdsim.simulator.report.account.tables import Row, Table, percent, tables_of
from herdsim.simulator.report.names import printable

_MOST_ROWS = {"path": 12, "lines": 12, "tensors": 12, "core-stalls": 5, "channel-stalls": 5}
_WIDEST_CELL = 56
_ADD_UP = ("path", "lines")


class Profile:
    """What `Result.profile` gives. Print it, or read `to_dict()`."""

    def __init__(self, run: Figures) -> None:
        self._run = run

    def to_dict(self) -> dict[str, Any]:
        """`profile` of the run in the JSON report."""
        return copy.deepcopy(dict(self._run["profile"]))

    def __str__(self) -> str:
        run = self._run
        heading = (
            f"profile of {printable(run['function'])} on {printable(run['device'])}: {run['cycles']:,} cycles"
        )
        return "\n\n".join([heading, *("\n".join(_text(table)) for table in tables_of(run))])

    __repr__ = __str__


def profiled_listing(program: Program, run: Figures, *, fold: bool) -> str:
    """The listing with each line's share of a run, and then the table of the lines, which has those of C++ too."""
    lines, moves = run["profile"]["lines"], Counter[Location]()
    total = sum(line["cycles"] for line in lines)
    for part in run["profile"]["critical_path"]:
        moves[_location(part)] += part["cycles"] * (part["cause"] not in ("compute", "locks"))
    remarks = Remarks(
        {_location(line): f": {percent(line['cycles'] / total)} of core cycles" for line in lines},
        {line: f": {percent(n / run['cycles'])} of the critical path" for line, n in moves.items() if n},
    )
    tables = ("\n".join(_text(table)) for table in tables_of(run) if table.key == "lines")
    return "\n\n".join([format_program(program, fold=fold, remarks=remarks), *tables])


def _location(entry: Figures) -> Location:
    return Location(entry["file"] or "", entry["line"] or 0)


def _text(table: Table) -> Iterator[str]:
    yield table.title
    yield from (f"  {remark}" for remark in table.remarks)
    most = _MOST_ROWS.get(table.key, len(table.rows))
    shown, rest = (table.rows, []) if len(table.rows) <= most + 1 else (table.rows[:most], table.rows[most:])
    more = f"and {len(rest):,} more"
    if rest and table.key in _ADD_UP:
        cells = [more, *[""] * (len(table.headings) - 1)]
        shown, rest = (
            [*shown, Row(sum(row.cycles for row in rest), sum(row.share for row in rest), "", cells)],
            [],
        )
    headings = [*(() if table.plain else (">Cycles", ">Share")), *table.headings]
    grid = [[heading.removeprefix(">").lower() for heading in headings]]
    for row in shown:
        figures = () if table.plain else (f"{row.cycles:,}", percent(row.share))
        grid.append([*figures, *(printable(cell, _WIDEST_CELL) for cell in row.cells)])
    columns = []
    for heading, column in zip(headings, zip(*grid, strict=True), strict=True):
        if any(column[1:]):
            align = str.rjust if heading.startswith(">") else str.ljust
            columns.append([align(cell, max(map(len, column))) for cell in column])
    yield from (f"  {'  '.join(line)}".rstrip() for line in zip(*columns, strict=True))
    yield from [f"  {more}"] * bool(rest)
