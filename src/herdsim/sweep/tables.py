"""A sweep's rows for the terminal, as CSV and as JSON."""

import csv
import io
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, get_args

from herdsim import __version__
from herdsim.simulator.diagnostics import Location, error
from herdsim.simulator.report.names import printable
from herdsim.sweep.grid import Axis
from herdsim.sweep.job import Figures, Outcome, Status
from herdsim.sweep.plan import Sweep
from herdsim.sweep.ranking import MEMORIES, Row

SWEEP_FORMAT = 1
# Every output has this near its start, by which a later sweep knows that it may replace the file.
SIGNATURE = "herdsim sweep"
_CSV_START = ("rank", "status", "best_trade_off", "checked")
_OURS = re.compile(
    rb"\A\W*rank\W+status\W+best_trade_off"
    rb'|\A\{\s*"kind": "herdsim sweep",'
    rb"|(Software\0|<dc:title>|/Creator \()herdsim sweep"
)
_SEARCHED_BYTES = 4096
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def check_replaceable(path: str) -> None:
    """Refuse an output that would replace a file which no sweep wrote."""
    if not os.path.isfile(path) or not (size := os.path.getsize(path)):
        return
    try:
        with open(path, "rb") as file:
            ends = file.read(_SEARCHED_BYTES)
            if ends.startswith(b"%PDF"):  # It names its maker after the pages.
                file.seek(max(0, size - (1 << 20)))
                ends = file.read()
    except OSError:
        ends = b""
    if not _OURS.search(ends):
        message = "the file was not written by a sweep, so it is left alone"
        raise error("input", message, Location(path), hint="choose another name, or delete it")


def tally(outcomes: Iterable[Outcome]) -> str:
    counts = Counter(outcome.status for outcome in outcomes)
    return ", ".join(f"{counts[status]:,} {status}" for status in get_args(Status) if counts[status])


def settings(axes: Sequence[Axis], values: Sequence[str]) -> str:
    pairs = zip(axes, values, strict=True)
    return printable(" ".join(f"{axis.label}={value or 'default'}" for axis, value in pairs))


def expected_error(rows: Sequence[Row]) -> str:
    """Of the first row with figures. It is marked as that row's alone if any other differs."""
    first, *others = (row.outcome.figures.expected_error for row in rows if row.outcome.figures)
    return printable(f"Expected error{' of the fastest' * any(text != first for text in others)}: {first}")


def format_table(sweep: Sweep, rows: Sequence[Row], memory: str, top: int) -> str:
    """The first `top` of the ranking with every best trade-off, and as many of the other points. 0 shows all."""
    top = top or len(rows)
    ranked, others = [row for row in rows if row.rank], [row for row in rows if not row.rank]
    labels, lines = [axis.label for axis in sweep.axes], []
    if ranked:
        shown = [row for place, row in enumerate(ranked) if place < top or row.best]
        heads = ["rank", *labels, "latency us", "cycles", "total KiB", "L1 KiB", "L2 KiB", "outputs"]
        lines += _aligned([heads, *map(_ranked_cells, shown)])
        lines += _left_out(len(ranked) - len(shown))
        lines += [f"* a best trade-off between latency and {MEMORIES[memory][1]}", ""]
    if others:
        # A design that gives wrong answers matters more than one that was turned down.
        others.sort(key=lambda row: row.outcome.status == "refused")
        cells = [[row.outcome.status, *_values(row), row.outcome.reason] for row in others[:top]]
        lines += [*_aligned([["status", *labels, "reason"], *cells]), *_left_out(len(others) - top), ""]
    count = f"{len(rows):,}" + f" of {len(sweep.points):,}" * (len(rows) < len(sweep.points))
    lines.append(f"{count} point{'s' * (len(sweep.points) > 1)}: {tally(row.outcome for row in rows)}")
    if ranked:
        lines.append(f"Fastest: {settings(sweep.axes, ranked[0].values)}")
        lines.append(expected_error(ranked))
        if sweep.base.timing_only:
            lines.append("Timing only: no outputs were checked. Run the point that you pick with data.")
    return "\n".join(lines)


def _values(row: Row) -> list[str]:
    return [value or "default" for value in row.values]


def _ranked_cells(row: Row) -> list[str]:
    figures, warnings = row.outcome.figures, row.outcome.warnings
    assert figures is not None
    sizes = [f"{size / 1024:,.1f}" for size in (figures.memory_bytes, figures.l1_bytes, figures.l2_bytes)]
    verdict = "passed" if row.outcome.checked else "not checked"
    verdict += f"; warns of {', '.join(warnings)}" if warnings else ""
    place = f"{'* ' * row.best}{row.rank}"
    return [place, *_values(row), f"{figures.latency_us:,.2f}", f"{figures.cycles:,}", *sizes, verdict]


def _left_out(count: int) -> list[str]:
    return [f"and {count:,} more, which --top 0 shows"] if count > 0 else []


def _aligned(table: list[list[str]]) -> list[str]:
    """Every column to the right, but the last, which is prose."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [printable("  ".join([*map(str.rjust, cells[:-1], widths), cells[-1]])) for cells in table]


def _column(axis: Axis) -> str:
    """The prefix keeps a flag called --cycles apart from the figure."""
    return {"device": "device", "field": f"field:{axis.name}"}.get(axis.kind, f"flag:{axis.name}")


def _record(sweep: Sweep, row: Row) -> dict[str, Any]:
    outcome = row.outcome
    return {
        **dict(zip(_CSV_START, (row.rank, outcome.status, row.best, outcome.checked), strict=True)),
        **dict(zip(map(_column, sweep.axes), row.values, strict=True)),
        **(outcome.figures.model_dump() if outcome.figures else dict.fromkeys(Figures.model_fields)),
        **outcome.model_dump(include={"code", "reason", "warnings", "seconds"}),
    }


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple):
        value = " ".join(value)
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@")) and not _NUMBER.fullmatch(text) else text


def format_csv(sweep: Sweep, rows: Sequence[Row]) -> str:
    records, text = [_record(sweep, row) | {"format": SWEEP_FORMAT} for row in rows], io.StringIO()
    # The quotes keep text in one cell also where a semicolon is taken for the separator.
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_cell, cells) for cells in [records[0], *(record.values() for record in records)])
    return text.getvalue()


def format_json(sweep: Sweep, rows: Sequence[Row], memory: str) -> str:
    def entry(row: Row) -> dict[str, Any]:
        record, job = _record(sweep, row), sweep.jobs.get(row.number)
        point = {axis.name: record.pop(_column(axis)) for axis in sweep.axes}
        return {"point": point, "arguments": job and job.arguments, **record}

    report = {
        "kind": SIGNATURE,
        "format": SWEEP_FORMAT,
        "herdsim": __version__,
        "program": sweep.base.program,
        "timing_only": sweep.base.timing_only,
        "memory": memory,
        "axes": [axis._asdict() for axis in sweep.axes],
        "rows": [entry(row) for row in rows],
    }
    return json.dumps(report, indent=1) + "\n"
