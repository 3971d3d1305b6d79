"""The top of the page, and the diagnostics with their source."""

from __future__ import annotations

import functools
import os
import textwrap
from collections.abc import Callable, Iterator, Sequence
from xml.etree.ElementTree import Element

from herdsim.simulator.diagnostics import Diagnostic, Location
from herdsim.simulator.report.account.facts import chief_facts
from herdsim.simulator.report.names import source_lines
from herdsim.simulator.report.page.markup import section, table, tag
from herdsim.simulator.report.page.script import Script
from herdsim.simulator.report.result import Result
from herdsim.simulator.report.summary import counted, format_bytes
from herdsim.simulator.report.verdicts import Verdict

_SEVERITIES = ("error", "warning", "note")
_MOST_DIAGNOSTICS = 100
_MOST_RUNS = 40
_OUTCOME_STYLES = {"passed": "fine", "outputs not checked": "note"}
_CONTEXT_LINES = 2
_WIDEST_LINE = 240


def heading(name: str, result: Result | None, found: Verdict, script: Script) -> Element:
    """The verdict on this run, its gravest finding, and whether the script failed somewhere else."""
    errors, warnings = found.of_severity("error"), found.of_severity("warning")
    style, words = _verdict(result, found, script)
    # A race may corrupt the outputs on hardware, whatever else there is to say.
    gravest = errors or sorted(warnings, key=lambda warning: warning.code != "race")
    lead = tag("p.lead", gravest[0].message.partition("\n")[0]) if gravest else None
    several = len(script.runs) > 1 or script.shown > 1
    number = tag("span.faint", f" run {script.shown:,}") if several else None
    badges = [tag(f"span.badge.{style}", words, id="verdict")]
    failures = [(run, one) for run, one in found.others if one.severity == "error"]
    badges += [tag("span.badge.error", "The script failed")] * bool(failures)
    notices = [
        tag(
            "p.error",
            f"{f'Run {run:,}' if run else 'Outside this run, the script'} failed ({one.code}): ",
            _headline(one),
        )
        for run, one in failures[:1]
    ]
    if result is not None and not found.compared and not errors:
        why = (
            "Timing only: no data was computed"
            if result.timing_only
            else "Nothing gave herdsim the expected values"
        )
        notices.append(tag("p.faint", f"{why}, so this page does not say that the outputs are right."))
    return tag("header", tag("h1", name, number, " ", badges), lead, notices)


def _headline(diagnostic: Diagnostic) -> str:
    return diagnostic.message.partition("\n")[0]


def _verdict(result: Result | None, found: Verdict, script: Script) -> tuple[str, str]:
    """The badge's class and its words. Only a run whose outputs were compared can pass."""
    errors, warnings = found.of_severity("error"), found.of_severity("warning")
    count = counted(len(warnings), "warning")
    if errors:
        return "error", f"Failed: {errors[0].code}"
    if warnings and script.strict:
        return "error", f"Failed: {count}, with --strict"
    if (
        script.status
        and script.shown >= len(script.runs)
        and all(one.severity != "error" for _, one in found.others)
    ):
        return "error", f"Failed: the command ended with status {script.status}"
    if result is None:
        return "warning", "Nothing was simulated"
    style, words = ("fine", "Passed") if found.compared else ("note", "Outputs not checked")
    return ("warning", f"{words}, with {count}") if warnings else (style, words)


def figures(result: Result) -> list[Element]:
    boxes = (
        tag("div", tag("dt", what), tag("dd", value), tag("dd.faint", more))
        for what, value, more in _figures(result)
    )
    trust = tag("p.faint", f"Expected error: {result.expected_error}.", id="expected-error")
    facts = (tag("p.fact", fact) for fact in chief_facts(result._account.entry, result.cycles))
    return [tag("p.lead", result.bottleneck), *facts, tag("dl", boxes), trust]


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


def rest_of_script(found: Verdict, script: Script) -> Iterator[Element]:
    """What belongs to no run, or to one that has no page, and then the list of the runs."""
    others = [
        (f"run {run:,}" if run else "the script", one)
        for run, one in found.others
        if not (run and script.pages_for_all)
    ]
    if others:
        yield list_of_diagnostics("Elsewhere in the script", others, "elsewhere")
    if len(script.runs) > 1 or script.shown > len(script.runs) > 0:
        numbered = list(enumerate(script.runs, 1))
        if len(numbered) > _MOST_RUNS:
            failed = [pair for pair in numbered if pair[1][1].startswith("failed")][: _MOST_RUNS // 2]
            near = numbered[: max(script.shown, _MOST_RUNS // 2)][-(_MOST_RUNS // 2) :]
            numbered = sorted(dict(failed + near).items())
        rows = (
            (
                f"{number:,}",
                [run["function"], tag("b", " (on this page)") if number == script.shown else None],
                tag(f"span.{_OUTCOME_STYLES.get(outcome, 'error')}", outcome),
                run["device"],
                f"{run['cycles']:,}",
                run["bottleneck"],
            )
            for number, (run, outcome) in numbered
        )
        listed = table((">Run", "Function", "Outcome", "Device", ">Cycles", "Bottleneck"), rows)
        rest = len(script.runs) - len(numbered)
        yield section(
            "Runs of the script", listed, tag("p.faint", f"and {rest:,} more") if rest else None, id="runs"
        )


def list_of_diagnostics(title: str, diagnostics: Sequence[tuple[str, Diagnostic]], key: str) -> Element:
    """Each has the name of its owner, unless that is this run. Notes are common, so they start folded."""
    ordered = sorted(
        diagnostics, key=lambda pair: (_SEVERITIES.index(pair[1].severity), pair[1].code != "race")
    )
    lines_of = functools.cache(source_lines)
    cards = [_card(owner, diagnostic, lines_of) for owner, diagnostic in ordered[:_MOST_DIAGNOSTICS]]
    rest = len(ordered) - len(cards)
    more = tag("p.faint", f"and {rest:,} more, which the JSON report has") if rest else None
    return section(title, cards or tag("p.faint", "There are none."), more, id=key)


def _card(owner: str, diagnostic: Diagnostic, lines_of: Callable[[str], list[str]]) -> Element:
    headline, _, details = diagnostic.message.partition("\n")
    badge = tag(f"span.badge.{diagnostic.severity}", f"{diagnostic.severity}: {diagnostic.code}")
    card = tag(
        "details.diagnostic",
        tag("summary", tag("b", f"{owner}: ") if owner else None, badge, " ", headline),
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
