"""The account of a run as tables, which the terminal and the page both show. They are made from the run's JSON."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from herdsim.simulator.report.account.facts import Figures, place_of, times
from herdsim.simulator.report.names import source_lines
from herdsim.simulator.report.summary import counted, format_bytes

_LIMITS = {
    "arithmetic": "vector arithmetic, at the peak rate of the cores in use",
    "compute": "the code of the busiest core",
    "dram": "DRAM, with this run's access patterns",
    "dram_at_peak": "DRAM at its full rate",
    "streams": "the busiest channel at its full width",
    "controller": "programming the shims",
}


class Row(NamedTuple):
    """`share` is what `cycles` make of the table's whole, and `style` the colour of its bar."""

    cycles: int
    share: float
    style: str
    cells: Sequence[str]


class Table(NamedTuple):
    """Unless it is `plain`, a table begins with each row's cycles and share, and `headings` are those of the rest.

    A heading that begins with ">" is that of a column of numbers.
    """

    key: str
    title: str
    remarks: Sequence[str]
    headings: Sequence[str]
    rows: Sequence[Row]
    plain: bool = False


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def _scaled(figure: float) -> str:
    scale, prefix = next(
        (pair for pair in ((1e12, "T"), (1e9, "G"), (1e6, "M")) if figure >= pair[0]), (1e3, "k")
    )
    return f"{figure / scale:.3g} {prefix}" if figure < 999 * scale else f"{figure / scale:,.0f} {prefix}"


def _path(run: Figures) -> Table:
    profile, cycles, several = run["profile"], run["cycles"], len(run["launches"]) > 1
    path, causes = profile["critical_path"], Counter[str]()
    for part in path:
        causes[part["cause"]] += part["cycles"]
    remarks = [
        "By cause: " + ", ".join(f"{name} {percent(n / cycles)}" for name, n in causes.most_common()) + "."
    ]
    before, after = (sum(part[f"{phase}_cycles"] for part in path) for phase in ("prologue", "epilogue"))
    if before or after:
        remarks.append(
            f"Prologue {before:,} cycles ({percent(before / cycles)}) "
            f"and epilogue {after:,} ({percent(after / cycles)}), in {counted(profile['rounds'], 'round')}."
        )
    rows = [
        Row(
            part["cycles"],
            part["cycles"] / cycles,
            "busy" if part["cause"] in ("compute", "locks") else "dma",
            (part["cause"], *[part["launch"]] * several, place_of(part), _phase(part), part["what"]),
        )
        for part in path
    ]
    return Table(
        "path", "Critical path", remarks, ("Cause", *["Launch"] * several, "Line", "When", "What"), rows
    )


def _phase(part: Figures) -> str:
    for phase in ("prologue", "epilogue"):
        if (share := part[f"{phase}_cycles"] / part["cycles"]) >= 0.5:
            return phase if share > 0.995 else f"{share:.0%} {phase}"
    return ""


def _lines(run: Figures, lines_of: Callable[[str], list[str]]) -> Table:
    lines = run["profile"]["lines"]
    total, cores = (
        sum(line["cycles"] for line in lines),
        sum(one["kind"] == "core" for one in run["activity"]),
    )

    def row(line: Figures) -> Row:
        source = lines_of(line["file"] or "")[(line["line"] or 0) - 1 : line["line"] or 0]
        about = ": ".join(filter(None, (line["what"], line["note"])))
        return Row(
            line["cycles"], line["cycles"] / total, "busy", (place_of(line), about, "".join(source).strip())
        )

    remark = f"{total:,} cycles of core code, over {counted(cores, 'core')}."
    return Table("lines", "Core cycles by line", [remark], ("Line", "What", "Source"), [*map(row, lines)])


def _limits(run: Figures) -> Table:
    profile = run["profile"]
    operations, moved = profile["operations"], profile["dram_bytes"]
    rates = [f"{_scaled(profile['operations_per_second'])}op/s"] * bool(operations)
    rates += [f"{_scaled(profile['dram_bytes_per_second'])}B/s of DRAM"] * bool(moved)
    intensity = f", which is {operations / moved:,.1f} operations a byte" if operations and moved else ""
    rows = [
        Row(
            cycles,
            cycles / run["cycles"],
            "busy" if key in ("arithmetic", "compute") else "dma",
            (_LIMITS[key],),
        )
        for key, cycles in profile["least_cycles"].items()
        if cycles and (key != "dram" or cycles > profile["least_cycles"]["dram_at_peak"])
    ]
    remarks = [f"The run achieves {' and '.join(rates)}{intensity}."] * bool(rates)
    return Table("limits", "Least cycles", remarks, ("If the only limit were",), rows)


def _tensors(run: Figures) -> Table:
    def cells(tensor: Figures) -> Iterator[str]:
        yield from (tensor["name"], format_bytes(tensor["size_bytes"]))
        for verb in ("read", "written"):
            size = tensor[f"{verb}_bytes"]
            yield from (format_bytes(size), times(tensor[f"times_{verb}"])) if size else ("", "")

    tensors = sorted(run["profile"]["tensors"], key=lambda one: -one["read_bytes"] - one["written_bytes"])
    rows = [Row(0, 0, "", [*cells(tensor)]) for tensor in tensors]
    return Table(
        "tensors", "Tensors in DRAM", [], ("Tensor", ">Size", ">Read", "", ">Written", ""), rows, plain=True
    )


def _stalls(run: Figures, kind: str) -> Table:
    rows = [
        Row(
            round(stall["cycles"] / stall["count"]),
            stall["cycles"] / stall["count"] / run["cycles"],
            stall["state"].split()[-1],
            (f"{stall['count']:,}", place_of(stall), stall["for"]),
        )
        for stall in run["profile"]["stalls"]
        if stall["kind"] == kind
    ]
    headings = f">{kind.title()}s", "Line", "Waiting for"
    return Table(
        f"{kind}-stalls",
        f"Stalls of {kind}s",
        [f"Cycles are the mean of the {kind}s that wait."],
        headings,
        rows,
    )


def tables_of(run: Figures) -> list[Table]:
    """Those that have rows."""
    if not run["cycles"]:
        return []
    every = _path(run), _lines(run, functools.cache(source_lines)), _limits(run), _tensors(run)
    return [table for table in (*every, _stalls(run, "core"), _stalls(run, "channel")) if table.rows]
