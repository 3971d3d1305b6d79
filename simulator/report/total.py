"""The time of a whole script: its latency, then each design with its dispatches, then each launch."""

import functools
import io
import pickle
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from herdsim.simulator.program.model import Program
from herdsim.simulator.report.accuracy import error_of_total
from herdsim.simulator.report.host import switching_us
from herdsim.simulator.report.names import told_apart

Entry = dict[str, Any]
"""A run as the JSON report has it: `Result.to_dict()`."""

Total = Mapping[str, Any]
"""`total` as the JSON report has it."""

MOST_LISTED_RUNS = 100


class Design(NamedTuple):
    """Two runs have the same `checksum` if they ran the same program, in whichever process."""

    checksum: int
    switching_us: float


@functools.lru_cache(maxsize=32)
def design_of(program: Program) -> Design:
    contents = io.BytesIO()
    pickler = pickle.Pickler(contents)
    pickler.fast = True  # The bytes must not depend on which equal parts are one object.
    pickler.dump((program.name, program.device.name, program.buffers, program.body, program.kernels))
    return Design(zlib.crc32(contents.getbuffer()), switching_us(program))


@dataclass(eq=False, frozen=True)
class Dispatch:
    """One run. Runs that went alike share one of these."""

    design: Design
    entry: Entry


def total_of(dispatches: Sequence[Dispatch]) -> dict[str, Any]:
    """A dispatch pays for a change if the one before it ran another design. Loading the first is not counted."""
    on_device = [dispatch.design for dispatch in dispatches if dispatch.entry["launches"]]
    changes = [new for old, new in zip(on_device, on_device[1:], strict=False) if new != old]  # noqa: RUF007
    changes_us = sum((design.switching_us for design in changes), 0.0)
    grouped: dict[Design, list[tuple[Entry, int]]] = {}
    for dispatch, count in Counter(dispatches).items():
        grouped.setdefault(dispatch.design, []).append((dispatch.entry, count))
    designs = [_design(runs) for runs in grouped.values()]
    for design, name in zip(designs, told_apart([design["name"] for design in designs]), strict=True):
        design["name"] = name
    errors = [
        (entry["expected_error"], entry["latency_us"] * count)
        for runs in grouped.values()
        for entry, count in runs
    ]
    return {
        "latency_us": sum(design["latency_us"] for design in designs) + changes_us,
        "dispatches": len(dispatches),
        "dispatch_us": sum((design["dispatch_us"] for design in designs), 0.0),
        "design_changes": len(changes),
        "design_changes_us": changes_us,
        "expected_error": error_of_total(errors, changes_us),
        "designs": designs,
    }


def _design(runs: Sequence[tuple[Entry, int]]) -> dict[str, Any]:
    """The sums over one design's runs, each with its count. A launch has the bottleneck that it spent longest under."""
    launches: dict[str, list[tuple[Entry, int]]] = {}
    for entry, count in runs:
        for launch in entry["launches"]:
            launches.setdefault(launch["name"], []).append((launch, count))
    return {
        "name": runs[0][0]["function"],
        "device": runs[0][0]["device"],
        "dispatches": sum(count for _, count in runs),
        **_sums(runs, "cycles", "latency_us", "dispatch_us"),
        "launches": [
            max(alike, key=lambda pair: pair[0]["cycles"] * pair[1])[0] | _sums(alike, "cycles", "times")
            for alike in launches.values()
        ],
    }


def _sums(counted: Sequence[tuple[Entry, int]], *keys: str) -> dict[str, Any]:
    return {key: sum(entry[key] * count for entry, count in counted) for key in keys}


def listed_runs(dispatches: Sequence[Dispatch]) -> list[Entry]:
    """`runs` of the JSON report. A few are listed one by one.

    Of many, those that went alike stand once, with their `count`, where the last of them ran. If that still leaves
    too many, the latest are listed, and the last of each design.
    """
    if len(dispatches) <= MOST_LISTED_RUNS:
        return [dispatch.entry for dispatch in dispatches]
    counts, distinct = Counter(dispatches), [*dict.fromkeys(reversed(dispatches))][::-1]
    kept = {*distinct[-MOST_LISTED_RUNS:], *{dispatch.design: dispatch for dispatch in distinct}.values()}
    return [dispatch.entry | {"count": counts[dispatch]} for dispatch in distinct if dispatch in kept]


def longest(parts: Iterable[Entry], key: str, most: int) -> list[Entry]:
    """The `most` designs or launches with the largest figure, in the order in which they came."""
    every = list(parts)
    chosen = sorted(range(len(every)), key=lambda n: -every[n][key])[:most]
    return [every[n] for n in sorted(chosen)]
