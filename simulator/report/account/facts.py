"""The one or two facts of a run's account that matter most, as sentences. They are read from its JSON."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from herdsim.simulator.report.names import listed, printable

Figures = Mapping[str, Any]

_MOST_FACTS = 2
_LEAST_SHARE = 0.1
"""A fact is told if this much of the run hangs on it."""

_ACTIONS = {
    "compute": "core code",
    "locks": "locks",
    "stream": "moving {}",
    "stream latency": "the latency of moving {}",
    "strided read": "starting each run of a strided read, {}",
    "shared channel": "moving {} on a shared channel",
    "dram aliased": "moving {} at an aliasing stride",
    "shim start": "starting the shim's tasks for {}",
    "shim programming": "programming the shims for {}",
    "host wait": "the host's wait after {}",
}


def place_of(entry: Figures) -> str:
    name = printable(os.path.basename(entry["file"] or ""), 40)
    return name + f":{entry['line']}" * bool(entry["line"])


def times(count: float) -> str:
    figure = f"{count:,.0f}" if count >= 100 else f"{count:.3g}"
    return {"0": "never", "1": "once", "2": "twice"}.get(figure, f"{figure} times")


def _action(part: Figures) -> str:
    words = _ACTIONS.get(part["cause"], "moving {} through DRAM").format(printable(part["what"], 48))
    return words.removesuffix(" after ") + f" ({place_of(part)})" * bool(part["file"])


def _cycles_of(path: Sequence[Figures], cause: str) -> int:
    return sum(part["cycles"] for part in path if part["cause"].startswith(cause))


def _hottest_line(profile: Figures) -> Iterator[tuple[float, str]]:
    if lines := profile["lines"]:
        line, total = lines[0], sum(line["cycles"] for line in lines)
        about = ": ".join(filter(None, (line["what"], line["note"])))
        place = place_of(line) + f" ({printable(about, 60)})" * bool(about)
        share = line["cycles"] / total
        yield (
            share * _cycles_of(profile["critical_path"], "compute"),
            f"{place} takes {share:.0%} of the cycles of core code.",
        )


def _rereads(profile: Figures) -> Iterator[tuple[float, str]]:
    """Reading a tensor again costs its share of DRAM's time, or else of the time of its own streams."""
    path, tensors = profile["critical_path"], profile["tensors"]
    again = sorted(
        (one for one in tensors if one["times_read"] >= 1.5),
        key=lambda one: one["size_bytes"] - one["read_bytes"],
    )
    if again:
        spare = sum(one["read_bytes"] - one["size_bytes"] for one in again) / profile["dram_bytes"]
        own = sum(
            part["cycles"] * (1 - 1 / one["times_read"])
            for one in again
            for part in path
            if part["cause"] != "compute" and part["what"].startswith(f"{one['name']} to ")
        )
        first, *others = [(printable(one["name"], 28), times(one["times_read"])) for one in again]
        counts = listed([f"{first[0]} is read {first[1]}", *map(" ".join, others)])
        sentence = f"{counts}: {spare:.0%} of DRAM's traffic has been read before."
        yield max(spare * _cycles_of(path, "dram"), own), sentence


def _ends(profile: Figures, cycles: int) -> Iterator[tuple[float, str]]:
    rounds, path = profile["rounds"], profile["critical_path"]
    for phase, when in (("prologue", "before"), ("epilogue", "after")):
        key = f"{phase}_cycles"
        if total := sum(part[key] for part in path):
            longest = max(path, key=lambda part: part[key])
            subject = f"{rounds:,} {phase}s take" if rounds > 1 else f"The {phase} takes"
            yield (
                total,
                f"{subject} {total:,} cycles ({total / cycles:.0%}) {when} the cores work, "
                f"{longest[key] / total:.0%} of that {_action(longest)}.",
            )


def _longest_part(profile: Figures, cycles: int) -> Iterator[tuple[float, str]]:
    """The longest part of the path that neither core code nor a prologue or an epilogue accounts for."""

    def rest(part: Figures) -> int:
        return int(part["cycles"] - part["prologue_cycles"] - part["epilogue_cycles"])

    parts = (part for part in profile["critical_path"] if part["cause"] != "compute")
    if part := max(parts, key=rest, default=None):
        yield rest(part), f"{part['cycles'] / cycles:.0%} of the critical path is {_action(part)}."


def chief_facts(profile: Figures, cycles: int) -> list[str]:
    """Those that the most cycles hang on."""
    found = [
        *_hottest_line(profile),
        *_rereads(profile),
        *_ends(profile, cycles),
        *_longest_part(profile, cycles),
    ]
    found.sort(key=lambda fact: -fact[0])
    return [sentence for stake, sentence in found[:_MOST_FACTS] if stake >= _LEAST_SHARE * cycles]
