"""Where the time goes: the script's total by design, and the run's cycles by launch, by cause and by line."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from herdsim.simulator.report.account.tables import Row, Table, percent, tables_of
from herdsim.simulator.report.names import printable, short_place
from herdsim.simulator.report.page.markup import Content, bar, section, table, tag
from herdsim.simulator.report.result import Result
from herdsim.simulator.report.summary import total_headline, total_overheads
from herdsim.simulator.report.total import Total

_WHERE = "the JSON report has them all"
_OPEN_ROWS = 8
_WIDEST_SOURCE = 90


def sections(result: Result | None, total: Total | None) -> Iterator[Element]:
    if total is not None:
        lead = f"{total_headline(total)}, {total_overheads(total)}.".replace(" us ", " µs ")
        headings = ("Design, and its launches", ">Dispatches", ">Latency", "", ">Cycles each", "Bottleneck")
        rows = table(headings, _designs(total), where=_WHERE)
        yield section("The whole script", tag("p", lead), rows, id="total")
    if result is not None and len(result._launches) > 1 and not result._stalled:
        headings = ("Launch", "Source", ">Times", ">Cycles", "", "Bottleneck")
        yield section("Launches of this run", table(headings, _launches(result), where=_WHERE), id="launches")


def account(result: Result) -> Element:
    tables = {one.key: _account_table(one) for one in tables_of(result.to_dict())}
    rows = (("path",), ("lines",), ("limits", "tensors"), ("core-stalls", "channel-stalls"))
    lead = (
        "The critical path is the chain of steps that the end of the run waited for, so its parts add up to the run. "
        "A prologue comes before the cores have their first input, and an epilogue after their last work."
    )
    pairs = (tag("div.pair", map(tables.get, keys)) for keys in rows)
    return section("Where the time goes", tag("p.faint", lead), pairs, id="profile")


def _account_table(one: Table) -> Element:
    """The rows past the first few are folded away."""
    used = [n for n in range(len(one.headings)) if any(row.cells[n] for row in one.rows)]

    def cells(row: Row) -> Iterator[Content]:
        if not one.plain:
            yield f"{row.cycles:,}"
            yield tag("span.meter", bar([(row.style, row.share)]), percent(row.share))
        for n in used:
            text = row.cells[n]
            yield tag("code", printable(text, _WIDEST_SOURCE)) if one.headings[n] == "Source" else text

    headings = [*(() if one.plain else (">Cycles", "")), *(one.headings[n] for n in used)]
    listed = table(headings, ([*cells(row)] for row in one.rows), where=_WHERE)
    more = None
    if (rest := len(listed.findall(".//tbody/tr")) - _OPEN_ROWS) > 1:
        for line in listed.findall(".//tbody/tr")[_OPEN_ROWS:]:
            line.set("class", "folded")
        more = tag("details.more", tag("summary.faint", f"{rest:,} more"))
    remarks = tag("p.faint", " ".join(one.remarks))
    return tag("div.account", tag("h3", one.title), remarks, listed, more, id=f"profile-{one.key}")


def _share(part: float, whole: float) -> Element:
    return tag("span.meter", bar([("dma", part / (whole or 1))]), f"{part / (whole or 1):.0%}")


def _designs(total: Total) -> Iterator[Sequence[Content]]:
    def latency(us: float) -> tuple[Content, Content]:
        return f"{us:,.1f} µs", _share(us, total["latency_us"])

    for design in total["designs"]:
        count, launches = design["dispatches"], design["launches"]
        limit = launches[0]["bottleneck"] if len(launches) == 1 else ""
        cycles = f"{round(design['cycles'] / count):,}"
        yield tag("b", design["name"]), f"{count:,}", *latency(design["latency_us"]), cycles, limit
        for launch in launches if len(launches) > 1 else ():
            cycles = f"{round(launch['cycles'] / count):,}"
            yield tag("span.inner", launch["name"]), "", "", "", cycles, launch["bottleneck"]
    if changes := total["design_changes"]:
        yield (
            tag("span.faint", f"changes of design ({changes:,})"),
            "",
            *latency(total["design_changes_us"]),
            "",
            "",
        )


def _launches(result: Result) -> Iterator[Sequence[Content]]:
    for name, cycles, times, bottleneck, location, _ in result._launches:
        yield (
            name,
            short_place(location),
            f"{times:,}",
            f"{cycles:,}",
            _share(cycles, result.cycles),
            bottleneck,
        )
