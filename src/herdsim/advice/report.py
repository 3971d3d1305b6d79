"""Advice as plain data, which is the JSON report, and as text."""

from __future__ import annotations

import linecache
import os
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from herdsim.advice.search import Findings
from herdsim.advice.subject import Subject
from herdsim.advice.trials import Trial, Trials
from herdsim.advice.whatif import listed
from herdsim.simulator.diagnostics import Location
from herdsim.simulator.report.names import told_apart

ADVICE_FORMAT = 1

Entry = dict[str, Any]

_MOST_SHOWN = {"advice": 5, "tie": 2, "blocked": 2}
_WIDTH = 116
_TOTAL_KEYS = "latency_us", "design_changes", "design_changes_us"
# Changes of design get a word from this share of a script's time on.
_COSTLY_CHANGES = 0.1


def design_entry(subject: Subject, trials: Trials, findings: Findings) -> Entry:
    result = trials.baseline.result
    return {
        "name": subject.program.name,
        "device": subject.program.device.name,
        "dispatches": subject.dispatches,
        "cycles": result.cycles,
        "latency_us": result.latency_us,
        "dispatch_us": result.dispatch_us,
        "expected_error": result.expected_error.to_json(),
        "has_source": subject.source is not None or subject.program.iron is not None,
        "timing_only": not trials.needs_data,
        "simulations": len(trials.done),
        "cut_short": trials.is_cut_short,
        "untried": findings.untried,
        "advice": [_advice_entry(trial, subject, trials) for trial in findings.ranked],
    }


def _advice_entry(trial: Trial, subject: Subject, trials: Trials) -> Entry:
    first, result = trial.whatifs[0], trials.baseline.result
    gain_us = trial.gain_cycles / subject.program.device.clock_hz * 1e6
    places = dict.fromkeys(whatif.location._replace(column=0) for whatif in trial.whatifs)
    # A sentence that several share stands once, at its last place: the facts then come before the way out.
    said = [(text, one.names) for one in trial.whatifs for text in re.split(r"(?<=\.) ", one.how)]
    last = {text: at for at, (text, _) in enumerate(said)}
    sentences = _with_names(sorted(said, key=lambda pair: last[pair[0]]))
    if trial.kinds[1:]:
        sentences.append("The cores and DRAM are about as slow, so neither change gains much alone.")
    verdict = "blocked" if trial.obstacle else "advice"
    return {
        "kind": first.kind.name,
        "verdict": "tie" if trial.is_tie else verdict,
        "with_kind": trial.kinds[1].name if trial.kinds[1:] else None,
        "is_bound": any(kind.is_bound for kind in trial.kinds),
        "title": ", and ".join(_with_names((whatif.title, whatif.names) for whatif in trial.whatifs)),
        "file": first.location.file,
        "line": first.location.line,
        "also_at": [{"file": place.file, "line": place.line} for place in list(places)[1:]],
        "how": " ".join(sentences),
        "obstacle": trial.obstacle,
        "gain_cycles": trial.gain_cycles,
        "gain_us": gain_us,
        "gain_share": gain_us / result.latency_us,
        "margin_cycles": round(trial.margin_cycles),
        "score": trial.weight * gain_us * subject.total_cycles / subject.longest_cycles,
    }


def _with_names(texts: Iterable[tuple[str, Sequence[str]]]) -> list[str]:
    """Texts that differ only in their names become one."""
    merged: dict[str, list[str]] = {}
    for text, names in texts:
        merged.setdefault(text, []).extend(names)
    return [text.replace("{names}", listed(names)) for text, names in merged.items()]


class Advice:
    """What `herdsim.advise` gives. Print it, or read `to_dict()`. `total` is that of a script's runs."""

    def __init__(self, designs: Sequence[Entry], passed_over: int = 0, total: Entry | None = None) -> None:
        names = told_apart([design["name"] for design in designs])
        self._designs: list[Entry] = [
            design | {"name": name} for design, name in zip(designs, names, strict=True)
        ]
        self._passed_over = passed_over
        self._total = {key: total[key] for key in _TOTAL_KEYS} if total else None

    def to_dict(self) -> dict[str, Any]:
        """The JSON report."""
        every = [
            {"design": design["name"], **entry} for design in self._designs for entry in design["advice"]
        ]
        every.sort(key=lambda entry: (list(_MOST_SHOWN).index(entry["verdict"]), -entry["score"]))
        return {
            "kind": "herdsim advice",
            "format": ADVICE_FORMAT,
            "designs": [{key: design[key] for key in design if key != "advice"} for design in self._designs],
            "designs_passed_over": self._passed_over,
            "total": self._total,
            "advice": [{key: entry[key] for key in entry if key != "score"} for entry in every],
        }

    def __str__(self) -> str:
        # Names and source lines come from the user's files, and must not steer a terminal.
        lines = ("".join(c if c.isprintable() else "?" for c in line) for line in _lines(self.to_dict()))
        return "\n".join(lines)

    __repr__ = __str__


def _lines(report: dict[str, Any]) -> Iterator[str]:
    designs = {design["name"]: design for design in report["designs"]}
    if not designs:
        yield "Nothing ran on the device, so there is no advice."
        return
    for design in designs.values():
        times = f", the longest of {design['dispatches']:,} dispatches" * (design["dispatches"] > 1)
        yield (
            f"{design['name']} on {design['device']}: {design['cycles']:,} cycles, and a latency of "
            f"{design['latency_us']:,.1f} us with {design['dispatch_us']:,.0f} us of host dispatch{times}"
        )
    # Designs that one script makes in several sizes get the same advice, which stands once, for the best of them.
    distinct: dict[tuple[object, ...], Entry] = {}
    for entry in report["advice"]:
        distinct.setdefault((entry["file"], entry["line"], entry["title"]), entry)
    shown = {
        verdict: [entry for entry in distinct.values() if entry["verdict"] == verdict][:most]
        for verdict, most in _MOST_SHOWN.items()
    }
    for rank, entry in enumerate(shown["advice"], 1):
        design = designs[entry["design"]]
        yield ""
        yield from _wrapped(f"{rank}. ", f"{_place(entry)}: {entry['title']}")
        yield from _excerpt(entry["file"], entry["line"])
        latencies = f"{design['latency_us']:,.1f} -> {design['latency_us'] - entry['gain_us']:,.1f} us"
        whose = f" of {design['name']}" * (len(designs) > 1)
        yield f"   {'bound' if entry['is_bound'] else 'gain '}  {_gain(entry)}{whose} ({latencies})"
        yield from _wrapped("   how    ", entry["how"])
    yield ""
    if not shown["advice"]:
        yield "No change that herdsim tried gains more than the expected error."
    for entry in shown["tie"]:
        yield from _wrapped("Tie: ", f"{_place(entry)}: {entry['title']}: {_gain(entry)}.")
    for entry in shown["blocked"]:
        text = f"{_place(entry)}: {entry['title']}: it would gain {_gain(entry)}, but {entry['obstacle']}."
        yield from _wrapped("Blocked: ", text)
    if (total := report["total"]) and total["design_changes_us"] > _COSTLY_CHANGES * total["latency_us"]:
        yield from _wrapped(
            "Script: ",
            f"changes of design take {total['design_changes_us']:,.0f} us, "
            f"{total['design_changes_us'] / total['latency_us']:.0%} of the time of all its dispatches. Run the "
            "dispatches of one design together, where their order is free.",
        )
    yield from textwrap.wrap(" ".join(_remarks(report, len(shown["advice"]))), _WIDTH)


def _remarks(report: dict[str, Any], shown: int) -> Iterator[str]:
    designs = report["designs"]
    yield f"Simulations: {sum(design['simulations'] for design in designs)}."
    if shown > 1:
        yield "Each gain is measured alone, so make one change and ask again."
    if short := [design for design in designs if design["cut_short"]]:
        untried, most = sum(one["untried"] for one in short), max(one["simulations"] for one in short)
        rest = f", with {untried} of the less likely changes untried" * bool(untried)
        yield f"The search stopped early to save time{rest}. To go on, give --simulations more than {most}."
    if report["designs_passed_over"]:
        yield f"Designs that take less time, and were not looked at: {report['designs_passed_over']}."
    if not all(design["has_source"] for design in designs):
        yield "A compiled program cannot be compiled again, so its options and its herds were not varied."
    if not all(design["timing_only"] for design in designs):
        yield "The data steers this design, so changes that can be simulated only without data were not tried."


def _gain(entry: Entry) -> str:
    share = f"{entry['gain_share']:.0%}" if entry["gain_share"] >= 0.01 else "under 1%"
    return f"{entry['gain_cycles']:,} cycles{' if this cost were gone' * entry['is_bound']}, {share} of the latency"


def _place(entry: Entry) -> str:
    others = sorted({place["line"] for place in entry["also_at"] if place["file"] == entry["file"]})
    place = str(Location(entry["file"], entry["line"])).removeprefix(os.getcwd() + os.sep)
    return place + f" (and {', '.join(map(str, others))})" * bool(others)


def _excerpt(file: str, line: int) -> Iterable[str]:
    # A pipe that the program was read from has nothing more to give. A notebook's cell is only in the cache.
    linecache.checkcache(file)
    text = linecache.getline(file, line).strip() if os.path.isfile(file) or file in linecache.cache else ""
    return [f"{line:>7} | {textwrap.shorten(text, _WIDTH - 10, placeholder=' ...')}"] if text else []


def _wrapped(opening: str, text: str) -> list[str]:
    indent = " " * len(opening)
    return textwrap.wrap(
        text,
        _WIDTH,
        initial_indent=opening,
        subsequent_indent=indent,
        break_on_hyphens=False,
        break_long_words=False,
    )
