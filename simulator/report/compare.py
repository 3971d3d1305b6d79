"""What changed from one run to another: in cycles, stalls, traffic and memory."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from herdsim.simulator.diagnostics import Location, error
from herdsim.simulator.files import StrPath, read_text
from herdsim.simulator.report.names import printable
from herdsim.simulator.report.result import REPORT_FORMAT, Result
from herdsim.simulator.report.summary import format_bytes

COMPARISON_FORMAT = 1
_MOST_TRACKS = 3
_NAME_LENGTH = 20
_STATES = {
    "busy_cycles": "busy",
    "input_cycles": "waiting for input",
    "room_cycles": "waiting for room",
    "barrier_cycles": "at barriers",
    "idle_cycles": "idle",
}
_HINT = "make one with herdsim run PROGRAM --json FILE"

Count = Annotated[int, Field(ge=0, lt=1 << 80)]


class _Part(BaseModel):
    """A report may gain keys without a new format, so only those that are compared are read."""

    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)


class _Activity(_Part):
    name: str
    kind: str
    busy_cycles: Count
    input_cycles: Count
    room_cycles: Count
    barrier_cycles: Count
    idle_cycles: Count
    carries: str | None = None


class _Memory(_Part):
    level: Literal["L1", "L2"]
    peak_bytes: Count
    reserved_bytes: Count


class _ExpectedError(_Part):
    text: str = ""


class _Run(_Part):
    function: str = ""
    device: str
    cycles: Count
    latency_us: float
    bottleneck: str = ""
    expected_error: _ExpectedError = _ExpectedError()
    bytes_moved: dict[str, Count]
    memory: list[_Memory]
    activity: list[_Activity] = []


class _Finding(_Part):
    severity: str
    code: str


class _Total(_Part):
    latency_us: float
    dispatches: Count
    design_changes: Count
    expected_error: _ExpectedError | None = None

    def figures(self) -> dict[str, float]:
        return self.model_dump(exclude={"expected_error"})


class _Report(_Part):
    diagnostics: list[_Finding]
    runs: list[_Run]
    total: _Total | None = None

    @property
    def run_count(self) -> int:
        return self.total.dispatches if self.total else len(self.runs)


def _load(source: Result | StrPath) -> _Report:
    if isinstance(source, Result):
        findings = [diagnostic.to_json() for diagnostic in source.diagnostics]
        return _Report.model_validate({"diagnostics": findings, "runs": [source.to_dict()]})
    if not isinstance(source, str | os.PathLike):
        raise error(
            "input", f"a {type(source).__name__} cannot be compared", hint="give a Result or a report's path"
        )
    place = Location(os.fspath(source))
    try:
        data = json.loads(read_text(source))
    except (ValueError, RecursionError):
        raise error("input", "the file is not JSON, so it is no report", place, hint=_HINT) from None
    if not isinstance(data, dict) or "runs" not in data or type(data.get("format")) is not int:
        raise error("input", "the file is JSON, but no report of a run", place, hint=_HINT)
    if data["format"] > REPORT_FORMAT:
        message = f"the report has format {data['format']}, and this herdsim reads format {REPORT_FORMAT}"
        raise error("input", message, place, hint="upgrade herdsim")
    try:
        report = _Report.model_validate(data)
    except ValidationError as problem:
        first = problem.errors()[0]
        message = f"the report is damaged at {'.'.join(map(str, first['loc']))}: {first['msg'].lower()}"
        raise error("input", message, place, hint=_HINT) from None
    if not report.runs:
        codes = [finding.code for finding in report.diagnostics if finding.severity == "error"]
        cause = f"its command failed with {codes[0]}" if codes else "its script ran no program"
        raise error("input", f"the report has no run to compare, because {cause}", place)
    return report


def _figures(run: _Run) -> dict[str, dict[str, float]]:
    """Cycles of cores are the mean of a core, so that they add up to the run's whatever the number of cores."""
    cores = [track for track in run.activity if track.kind == "core"]
    memory: dict[str, float] = {}
    for use in run.memory:
        for key in ("peak_bytes", "reserved_bytes"):
            memory[f"{use.level}_{key}"] = max(memory.get(f"{use.level}_{key}", 0), getattr(use, key))
    means = {
        key: sum(getattr(core, key) for core in cores) / len(cores) for key in (_STATES if cores else ())
    }
    return {
        "time": {"cycles": run.cycles, "latency_us": run.latency_us},
        "cores": {"count": len(cores), **means} if cores else {},
        "bytes_moved": dict(run.bytes_moved),
        "memory": memory,
    }


def _changes(before: Mapping[str, float], after: Mapping[str, float]) -> dict[str, dict[str, float]]:
    pairs = {key: (before.get(key, 0), after.get(key, 0)) for key in (*before, *after)}
    return {key: {"before": old, "after": new, "change": new - old} for key, (old, new) in pairs.items()}


def _compare_runs(before: _Run, after: _Run) -> dict[str, Any]:
    words = {
        key: {"before": getattr(before, key), "after": getattr(after, key)}
        for key in ("function", "device", "bottleneck")
    }
    words["expected_error"] = {"before": before.expected_error.text, "after": after.expected_error.text}
    old, new = _figures(before), _figures(after)
    waits = [
        {track.name: track.input_cycles + track.room_cycles + track.barrier_cycles for track in run.activity}
        for run in (before, after)
    ]
    moved = [name for name, cycles in waits[0].items() if waits[1].get(name, cycles) != cycles]
    moved.sort(key=lambda name: -abs(waits[1][name] - waits[0][name]))
    stalls = _changes(*({name: side[name] for name in moved} for side in waits))
    was, now = ({track.name: track.carries for track in run.activity} for run in (before, after))
    carries = {name: {"before": was[name], "after": now[name]} for name in moved if was[name] or now[name]}
    figures = {group: _changes(old[group], new[group]) for group in old}
    return words | figures | {"stall_cycles": stalls, "carries": carries}


def _track_label(name: str, carries: Mapping[str, str | None]) -> str:
    """A channel goes by what it carries. That may have changed, since the compiler hands out the channels."""
    moved = dict.fromkeys(printable(one, _NAME_LENGTH) for one in carries.values() if one)
    return f"{name}: {' -> '.join(moved)}" if moved else name


def _pairs(before: _Report, after: _Report) -> list[tuple[_Run, _Run]]:
    """In order. A report that does not list every run has lost their order, so then the names lead."""
    if all(report.run_count <= len(report.runs) for report in (before, after)):
        return list(zip(before.runs, after.runs, strict=False))
    old, new = ({run.function: run for run in report.runs} for report in (before, after))
    return [(run, new[name]) for name, run in old.items() if name in new]


class Comparison:
    """What `herdsim.compare` gives. Print it, or read `to_dict()`."""

    def __init__(self, before: _Report, after: _Report) -> None:
        self._reports = before, after

    def to_dict(self) -> dict[str, Any]:
        before, after = self._reports
        findings = [
            dict(
                Counter(
                    f"{entry.severity}[{entry.code}]"
                    for entry in report.diagnostics
                    if entry.severity != "note"
                )
            )
            for report in self._reports
        ]
        return {
            "format": COMPARISON_FORMAT,
            "run_count": {"before": before.run_count, "after": after.run_count},
            "total": _changes(before.total.figures(), after.total.figures())
            if before.total and after.total
            else {},
            "runs": [_compare_runs(*pair) for pair in _pairs(before, after)],
            "diagnostics": _changes(*findings),
        }

    def __str__(self) -> str:
        data, blocks = self.to_dict(), []
        for number, run in enumerate(data["runs"], 1):
            heading, *rest = _describe(run)
            blocks.append([f"run {number}: " * (len(data["runs"]) > 1) + heading, *rest])
        before, after = data["run_count"].values()
        if any(report.run_count > len(report.runs) for report in self._reports):
            blocks.append(["Not every run is listed, so the last runs of the functions in both are paired."])
        elif before != after:
            blocks.append(
                [
                    f"There were {before} runs and now are {after}. They are paired in order; the rest are left out."
                ]
            )
        if max(before, after) > 1 and (total := data["total"]):
            rows = zip(("latency, us", "dispatches", "changes of design"), total.values(), strict=True)
            errors = (one.total and one.total.expected_error for one in self._reports)
            stated = _error_line(error.text for error in errors if error)
            blocks.append(["the whole script", *_table({"": dict(rows)}), *stated])
        if findings := data["diagnostics"]:
            blocks.append(
                [
                    f"{name}: {count['before']} before, {count['after']} after"
                    for name, count in findings.items()
                ]
            )
        return "\n\n".join("\n".join(map(printable, block)) for block in blocks)

    __repr__ = __str__


def compare(before: Result | StrPath, after: Result | StrPath) -> Comparison:
    """What changed between two results, or two reports that `--json` wrote. Their runs are paired in order."""
    return Comparison(_load(before), _load(after))


def _describe(run: dict[str, Any]) -> Iterator[str]:
    old, new = (f"{run['function'][side]} on {run['device'][side]}".strip() for side in ("before", "after"))
    yield f"{old if old == new else f'{old} -> {new}'}: {_verdict(**run['time']['cycles'])}"
    stalls = list(run["stall_cycles"].items())[:_MOST_TRACKS]
    groups = {
        "": {"cycles": run["time"]["cycles"], "latency, us": run["time"]["latency_us"]},
        "cores (cycles are the mean of a core)": {
            _STATES.get(key, "in use"): one for key, one in run["cores"].items()
        },
        "stall cycles that changed most": {
            _track_label(name, run["carries"].get(name, {})): one for name, one in stalls
        },
        "traffic": run["bytes_moved"],
        "memory (the fullest tile)": {key[:-6].replace("_", " "): one for key, one in run["memory"].items()},
    }
    yield from _table(groups)
    yield from (f"{side + ':':<8}{words}" for side, words in run["bottleneck"].items() if words)
    yield from _error_line(run["expected_error"].values())


def _error_line(texts: Iterable[str]) -> Iterator[str]:
    if errors := dict.fromkeys(filter(None, texts)):
        yield f"{'error:':<8}{'; then '.join(errors)}"


def _table(groups: Mapping[str, Mapping[str, Mapping[str, float]]]) -> Iterator[str]:
    width = max(24, *(len(name) + 2 for figures in groups.values() for name in figures))
    yield f"{'':<{width}}{'before':>14}{'after':>14}{'change':>14}"
    for title, figures in groups.items():
        shown = {name: one for name, one in figures.items() if one["before"] or one["after"]}
        yield from [title] * bool(title and shown)
        for name, one in shown.items():
            is_bytes = title.startswith(("traffic", "memory"))
            style = format_bytes if is_bytes else ("{:,.2f}" if name.endswith("us") else "{:,.0f}").format
            before, after, change = one.values()
            difference = f"{'+' if change > 0 else '-'}{style(abs(change))}" if change else "same"
            share = f"{change / before:>+10.1%}" if change and before else ""
            label = "  " * bool(title) + name
            yield f"{label:<{width}}{style(before):>14}{style(after):>14}{difference:>14}{share}"


def _verdict(before: int, after: int, change: int) -> str:
    if not change:
        return "the same number of cycles"
    ratio = f", {after / before:.2f} times as many" if before and after else ""
    return f"{abs(change):,} {'more' if change > 0 else 'fewer'} cycles{ratio}"
