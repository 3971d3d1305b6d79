"""How far a latency is to be trusted. Each part of the model adds its own error, for the time that rests on it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from herdsim.simulator.device.model import Device
from herdsim.simulator.report.evidence import (
    LEAST_RUNS,
    NOISE,
    PARTS,
    Doubt,
    Origin,
    changed_tables,
    doubt_of,
    noise_of,
    part_named,
)
from herdsim.simulator.report.exposure import Exposure

if TYPE_CHECKING:
    from herdsim.simulator.report.result import Result

_MEDIAN_OF_P90 = 0.41  # In a normal distribution.
_DIFFER = "figures differ from the calibrated ones"
_CALIBRATE_AGAIN = "this device has to be calibrated again"
_UNCHECKED = ", which no measured run checks"
_TIMED_DIRECTLY = ("streams", "latency")  # By the manuals, and by traces of single transfers.


class Contribution(NamedTuple):
    """`share` of the latency is spent on this part, and `p90` of it is in doubt. `runs` is the evidence for it."""

    part: str
    words: str
    share: float
    p90: float
    runs: float


class ExpectedError(NamedTuple):
    """`median` and `p90` are fractions of the latency. They are None on a device that is not calibrated.

    `changed` names the timing tables under this run that differ from the calibrated ones, and `uncalibrated` the
    parts of it that no measured run spent time on. `parts` has the largest doubt first.
    """

    median: float | None
    p90: float | None
    text: str
    changed: tuple[str, ...] = ()
    uncalibrated: tuple[str, ...] = ()
    parts: tuple[Contribution, ...] = ()

    def __str__(self) -> str:
        return self.text

    def to_json(self) -> dict[str, Any]:
        lists = {"changed": list(self.changed), "uncalibrated": list(self.uncalibrated)}
        parts = [part._asdict() for part in self.parts]
        return {"known": self.median is not None} | self._asdict() | lists | {"parts": parts}


class Basis(NamedTuple):
    """What a time of `cycles` rests on. `origins` says where the cycles of its own kernels come from."""

    exposures: Sequence[Exposure]
    cycles: float
    origins: Mapping[str, Origin] = {}

    def shares(self) -> dict[str, float]:
        """The fraction of the time that is spent on each part."""
        shares: dict[str, float] = {}
        for exposure in self.exposures:
            shares[exposure.part] = shares.get(exposure.part, 0) + exposure.path_cycles / self.cycles
        return shares


def basis_of(result: Result) -> Basis:
    """Of the latency, with the host's time counted in cycles too."""
    per_us = result.program.device.clock_hz / 1e6
    host_us = {"dispatch": result.dispatch_us - result._loading_us, "load": result._loading_us}
    host = (Exposure(part, us * per_us, 0, 0) for part, us in host_us.items() if us)
    origins: dict[str, Origin] = {
        f"kernels.@{kernel['name']}": "counted" if kernel["name"] in result._rough else "scheduled"
        for kernel in result._kernels
        if kernel["by"] != "stand-in" and kernel["name"] not in result.program.device.custom_kernels
    }
    return Basis([*host, *result._exposures], result.latency_us * per_us, origins)


def expected_error(device: Device, basis: Basis, *, is_program: bool = True) -> ExpectedError:
    """For a lone transfer, which is no program, measured programs vouch only for DRAM and the shims."""
    record = device.calibration
    if record is None:
        return ExpectedError(None, None, f"unknown: {device.name} is not calibrated against measured runs")
    rest = "the scatter between runs" if record.parts else "the machine as a whole"
    noise = Contribution("noise", rest, 0, noise_of(record), record.runs)
    parts, changed = [noise] * is_program, set[str]()
    for name, share in basis.shares().items():
        doubt = doubt_of(device, record, name, basis.origins.get(name, "given"))
        if not is_program and (name in _TIMED_DIRECTLY or not record.parts):
            doubt = doubt._replace(
                error=part_named(name).assumed * math.sqrt(1 + bool(doubt.changed)), runs=0
            )
        cycles = sum(one.cycles_in_doubt(doubt.error) for one in basis.exposures if one.part == name)
        words = doubt.words + _caveat(name, doubt)
        parts.append(Contribution(name, words, share, cycles / basis.cycles, doubt.runs))
        changed.update(doubt.changed)
        # DRAM's traffic crosses streams, which leave the critical path if they are made faster.
        if name == "dram":
            changed.update(changed_tables(device, record, PARTS["streams"]))
    return _combined(parts, changed)


def error_of_transfer(result: Result) -> ExpectedError:
    """That of the cycles alone, without the host."""
    return expected_error(result.program.device, Basis(result._exposures, result.cycles), is_program=False)


def error_of_total(
    runs: Collection[tuple[Mapping[str, Any], float]], switching_us: float
) -> dict[str, Any] | None:
    """From each run's error as JSON, and its time. A part is off alike in every run, so its doubts add."""
    errors = [error for error, _ in runs]
    if not errors or any(error["p90"] is None for error in errors):
        return next((dict(error) for error in errors if error["p90"] is None), None)
    whole_us = sum(latency_us for _, latency_us in runs) + switching_us
    if not whole_us or (len(errors) == 1 and not switching_us):
        return dict(errors[0])
    parts: dict[str, Contribution] = {}
    if switching_us:
        words, assumed, *_ = PARTS["switch"]
        share = switching_us / whole_us
        parts["switch"] = Contribution("switch", words + _UNCHECKED, share, assumed * share, 0)
    for error, latency_us in runs:
        for part in (Contribution(**entry) for entry in error["parts"]):
            earlier = parts.get(part.part) or part._replace(share=0, p90=0)
            weight = latency_us / whole_us
            parts[part.part] = earlier._replace(
                share=earlier.share + part.share * weight, p90=earlier.p90 + part.p90 * weight
            )
    changed = {table for error in errors for table in error["changed"]}
    return _combined(parts.values(), changed).to_json()


def margin(before: Result, after: Result) -> float | None:
    """The fraction of the first latency by which two variants of a design must differ for that to be trusted.

    Each part is off alike in both, so only the change in its doubt counts, at the median. None if not calibrated.
    """
    if before.expected_error.p90 is None or after.expected_error.p90 is None:
        return None
    changes: dict[str, float] = defaultdict(float)
    for result, weight in ((before, 1.0), (after, -after.latency_us / (before.latency_us or 1))):
        for part in result.expected_error.parts:
            changes[part.part] += part.p90 * weight * (part.part != "noise")
    return math.hypot(NOISE, _MEDIAN_OF_P90 * math.hypot(*changes.values()))


def _caveat(name: str, doubt: Doubt) -> str:
    if doubt.is_outdated:
        return f", for which {_CALIBRATE_AGAIN}"
    if doubt.changed:
        return f", whose {_DIFFER}"
    return "" if _is_measured(name, doubt.runs) else _UNCHECKED


def _is_measured(name: str, runs: float) -> bool:
    return runs >= LEAST_RUNS or name in _TIMED_DIRECTLY


def _combined(contributions: Iterable[Contribution], changed: Collection[str]) -> ExpectedError:
    """The parts are off independently of each other, so their doubts add as squares."""
    exact = sorted(contributions, key=lambda part: (-round(part.p90, 9), part.part))
    p90 = round(math.hypot(*(part.p90 for part in exact)), 4)
    parts = tuple(part._replace(share=round(part.share, 4), p90=round(part.p90, 4)) for part in exact)
    text = f"up to {p90:.0%} in 9 runs of 10" + (f", most of all from {parts[0].words}" if parts else "")
    if changed and _DIFFER not in text:
        text += f"; some of the device's {_DIFFER}"
    if _CALIBRATE_AGAIN not in text and any(_CALIBRATE_AGAIN in part.words for part in parts):
        text += f"; {_CALIBRATE_AGAIN}"
    uncalibrated = sorted(part.part for part in parts if not _is_measured(part.part, part.runs))
    return ExpectedError(
        round(p90 * _MEDIAN_OF_P90, 4), p90, text, tuple(sorted(changed)), tuple(uncalibrated), parts
    )
