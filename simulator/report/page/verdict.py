"""The top of the page, and the diagnostics with their source."""

from __future__ import annotations

import functools
import os
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element

from herdsim.simulator.diagnostics import Diagnostic, HerdsimError, Location
from herdsim.simulator.files import read_text
from herdsim.simulator.report.page.markup import section, table, tag
from herdsim.simulator.report.result import Result
from herdsim.simulator.report.summary import format_bytes

_SEVERITIES = ("error", "warning", "note")
_MOST_DIAGNOSTICS = 100
_CONTEXT_LINES = 2
_WIDEST_LINE = 240


def heading(name: str, result: Result | None, diagnostics: Sequence[Diagnostic], failed: bool) -> Element:
    errors, warnings = (
        [entry for entry in diagnostics if entry.severity == kind] for kind in _SEVERITIES[:2]
    )
    counted = f"{len(warnings)} warning{'s' * (len(warnings) != 1)}"
    if errors:
        style, verdict = "error", f"Failed: {errors[0].code}"
    elif failed:
        style, verdict = "error", f"Failed: {counted}, with --strict"
    elif result is None:
        style, verdict = "warning", "Nothing was simulated"
    else:
        style, verdict = ("warning", f"Finished, with {counted}") if warnings else ("fine", "Finished")
    lead = errors[0].message.partition("\n")[0] if errors else result.bottleneck if result else None
    title = tag("h1", name, " ", tag(f"span.badge.{style}", verdict, id="verdict"))
    if result is None or result._stalled:
        return tag("header", title, tag("p.lead", lead))
    remarks = [result.bottleneck] * bool(errors)
    remarks += ["Timing only: no data was computed, so the outputs were not checked."] * result.timing_only
    figures = (
        tag("div", tag("dt", what), tag("dd", value), tag("dd.faint", more))
        for what, value, more in _figures(result)
    )
    said = (tag("p", remark) for remark in remarks)
    trust = tag("p.faint", f"Expected error: {result.expected_error}.", id="expected-error")
    return tag("header", title, tag("p.lead", lead), said, tag("dl", figures), trust)


def _figures(result: Result) -> Iterator[tuple[str, str, str]]:
    clock_hz = result.program.device.clock_hz
    yield (
        "Cycles",
        f"{result.cycles:,}",
        f"{result.cycles / clock_hz * 1e6:,.2f} µs at {clock_hz / 1e9:g} GHz",
    )
    yield "Latency", f"{result.latency_us:,.1f} µs", f"with {result.dispatch_us:,.0f} µs of host dispatch"
    cores = [track for track in result.activity if track.kind == "core"]
    if cores and result.cycles:
        share = sum(core.busy_cycles for core in cores) / len(cores) / result.cycles
        yield "Cores busy", f"{share:.0%}", f"the mean of {len(cores)}" if len(cores) > 1 else "one core"
    for level in ("L2", "L1"):
        if uses := [use for use in result.memory if use.level == level]:
            use = max(uses, key=lambda use: use.reserved_bytes)
            where = f"of {format_bytes(use.capacity_bytes)}, on tile {use.tile}"
            yield f"{level} reserved", format_bytes(use.reserved_bytes), where


ScriptRuns = tuple[Sequence[Mapping[str, Any]], int]
"""Every run of a script as the JSON report has it, and the number of the one that the page shows."""


def list_of_runs(runs: Sequence[Mapping[str, Any]], shown: int) -> Element:
    rows = (
        (
            str(number),
            [run["function"], tag("b", " (on this page)") if number == shown else None],
            run["device"],
            f"{run['cycles']:,}",
            run["bottleneck"],
        )
        for number, run in enumerate(runs, 1)
    )
    return section("Runs of the script", table((">Run", "Function", "Device", ">Cycles", "Bottleneck"), rows))


def list_of_diagnostics(diagnostics: Sequence[Diagnostic]) -> Element:
    """Notes are common in working programs, so they start folded."""
    ordered = sorted(diagnostics, key=lambda diagnostic: _SEVERITIES.index(diagnostic.severity))
    lines_of = functools.cache(_lines_of)
    cards = [_card(diagnostic, lines_of) for diagnostic in ordered[:_MOST_DIAGNOSTICS]]
    rest = len(ordered) - len(cards)
    more = tag("p.faint", f"and {rest:,} more, which the JSON report has") if rest else None
    return section("Diagnostics", cards or tag("p.faint", "There are none."), more, id="diagnostics")


def _lines_of(file: str) -> list[str]:
    try:
        return read_text(file).split("\n") if os.path.isfile(file) else []
    except HerdsimError:
        return []


def _card(diagnostic: Diagnostic, lines_of: Callable[[str], list[str]]) -> Element:
    headline, _, details = diagnostic.message.partition("\n")
    badge = tag(f"span.badge.{diagnostic.severity}", f"{diagnostic.severity}: {diagnostic.code}")
    card = tag(
        "details.diagnostic",
        tag("summary", badge, " ", headline),
        _excerpt(diagnostic.location, lines_of, _CONTEXT_LINES),
        tag("pre.details", details) if details else None,
        (
            [tag("p.related", other.message), _excerpt(other.location, lines_of, 0)]
            for other in diagnostic.related
        ),
        tag("p", tag("b.fix", "Fix: "), diagnostic.hint) if diagnostic.hint else None,
    )
    if diagnostic.severity != "note":
        card.set("open", "")
    return card


def _excerpt(location: Location, lines_of: Callable[[str], list[str]], context: int) -> Element | None:
    if not location.file:
        return None
    lines = lines_of(location.file)
    numbers = range(max(1, location.line - context), min(len(lines), location.line + context) + 1)
    texts = textwrap.dedent("\n".join(lines[n - 1] for n in numbers)).split("\n") if location.line else []
    shown = [
        tag("span.at" if n == location.line else "span", f"{n:>5}  {text[:_WIDEST_LINE]}\n")
        for n, text in zip(numbers, texts, strict=False)
    ]
    place = str(location).removeprefix(os.getcwd() + os.sep)
    return tag("figure", tag("figcaption", place), tag("pre", shown) if shown else None)
