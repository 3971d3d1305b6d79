"""Where the time goes: the script's total by design, and the run's cycles by launch."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from herdsim.simulator.report.names import short_place
from herdsim.simulator.report.page.markup import Content, bar, section, table, tag
from herdsim.simulator.report.result import Result
from herdsim.simulator.report.summary import total_headline, total_overheads
from herdsim.simulator.report.total import Total

_WHERE = "the JSON report has them all"


def sections(result: Result | None, total: Total | None) -> Iterator[Element]:
    if total is not None:
        lead = f"{total_headline(total)}, {total_overheads(total)}.".replace(" us ", " µs ")
        headings = ("Design, and its launches", ">Dispatches", ">Latency", "", ">Cycles each", "Bottleneck")
        rows = table(headings, _designs(total), where=_WHERE)
        yield section("The whole script", tag("p", lead), rows, id="total")
    if result is not None and len(result._launches) > 1 and not result._stalled:
        headings = ("Launch", "Source", ">Times", ">Cycles", "", "Bottleneck")
        yield section("Launches of this run", table(headings, _launches(result), where=_WHERE), id="launches")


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
    for name, cycles, times, bottleneck, location in result._launches:
        yield (
            name,
            short_place(location),
            f"{times:,}",
            f"{cycles:,}",
            _share(cycles, result.cycles),
            bottleneck,
        )
