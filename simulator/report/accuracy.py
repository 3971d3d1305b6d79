"""How far a run's latency is to be trusted, from the device file's record of its calibration."""

import json
import zlib
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from herdsim.simulator.compute.reliance import op_costs
from herdsim.simulator.device.model import Device
from herdsim.simulator.program.layout import configurations
from herdsim.simulator.program.model import Compute, Herd, Program, walk

_TIMING_TABLES = ("clock_hz", "streams", "control", "dram", "core")
# The first device files lack these fields, so a checksum leaves them out while they have no effect.
_LATER_FIELDS = {
    **{("control", name): 0 for name in ("patch_cycles", "token_cycles", "load_core_us", "switch_core_us")},
    **{("dram", name): 1 for name in ("strided_efficiency", "channel_efficiency")},
}
_MOST_NAMED = 4


class ExpectedError(NamedTuple):
    """`median` and `p90` are fractions of the latency. They are None when the error is not known.

    `changed` names the timing tables that differ from the calibrated ones, and `uncalibrated` the kernel and op
    costs of this run that no measured run spent time on.
    """

    median: float | None
    p90: float | None
    text: str
    changed: tuple[str, ...] = ()
    uncalibrated: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.text

    def to_json(self) -> dict[str, Any]:
        lists = {"changed": list(self.changed), "uncalibrated": list(self.uncalibrated)}
        return {"known": self.median is not None} | self._asdict() | lists


def costs_of(program: Program, kernel_families: Iterable[str]) -> set[str]:
    """The kernel and op costs that a program's cycles rest on, by their names in a device file.

    So do a change of configuration within a dispatch, and the control of a resident design, if it has those.
    """
    on_cores = (entry for herd in walk(program.body) if isinstance(herd, Herd) for entry in walk(herd.body))
    codes = (entry.code for entry in on_cores if isinstance(entry, Compute))
    kernels = {f"kernels.{family}" for family in kernel_families}
    placed = configurations(program)
    uses = {"several launches": len(placed) > 1, "resident designs": any(one.is_resident for one in placed)}
    return kernels.union(
        (name for name, is_used in uses.items() if is_used),
        *(op_costs(code, program.device.core) for code in codes),
    )


def checksums(device: Device, costs: Iterable[str]) -> dict[str, str]:
    """One for each table of timing fields, and one for each of the kernel families among `costs`."""
    fields = device.model_dump()
    tables = {name: fields[name] for name in _TIMING_TABLES}
    for (table, field), default in _LATER_FIELDS.items():
        if tables[table][field] == default:
            del tables[table][field]
    for name in sorted(costs):
        if name.startswith("kernels."):
            tables[name] = fields["kernels"].get(name.removeprefix("kernels."))
    # A printed device gives 7 where its default was 7.0.
    plain = json.loads(json.dumps(tables), parse_int=float)
    return {
        name: f"{zlib.crc32(json.dumps(table, sort_keys=True).encode()):08x}" for name, table in plain.items()
    }


def expected_error(device: Device, costs: Collection[str] = ()) -> ExpectedError:
    record = device.calibration
    if record is None:
        return ExpectedError(None, None, f"unknown: {device.name} is not calibrated against measured runs")
    now = checksums(device, set(costs).intersection(record.covers))
    changed = tuple(name for name, checksum in now.items() if f"{name}={checksum}" not in record.checksums)
    uncalibrated = tuple(sorted(set(costs).difference(record.covers)))
    figures = f"{record.median_error:.0%} median, {record.p90_error:.0%} at the 90th percentile"
    if not changed and not uncalibrated:
        return ExpectedError(
            record.median_error, record.p90_error, f"{figures}, over {record.runs} measured runs"
        )
    return _unknown(changed, uncalibrated, f" (otherwise {record.median_error:.0%} median)")


def error_of_total(errors: Collection[dict[str, Any]], *, changes_design: bool) -> dict[str, Any] | None:
    """The least certain of some runs' errors, as JSON. If it lacks a reason for doubt, one that has them all."""
    worst = max(errors, key=lambda one: (one["p90"] is None, one["p90"] or 0), default=None)
    if worst is None or not (worst["known"] or worst["changed"] or worst["uncalibrated"]):
        return worst
    changed, costs = ({name for one in errors for name in one[key]} for key in ("changed", "uncalibrated"))
    uncalibrated = ["changes of design"] * changes_design + sorted(costs)
    if (changed, uncalibrated) == (set(worst["changed"]), worst["uncalibrated"]):
        return worst
    return _unknown(tuple(sorted(changed)), tuple(uncalibrated)).to_json()


def _unknown(changed: tuple[str, ...], uncalibrated: tuple[str, ...], otherwise: str = "") -> ExpectedError:
    reasons = [f"{_listed(changed)} changed since the calibration"] * bool(changed)
    reasons += [f"not calibrated for {_listed(uncalibrated)}"] * bool(uncalibrated)
    return ExpectedError(None, None, f"unknown: {'; '.join(reasons)}{otherwise}", changed, uncalibrated)


def _listed(names: tuple[str, ...]) -> str:
    shown = [name if name == "core" else name.removeprefix("core.") for name in names[:_MOST_NAMED]]
    return ", ".join(shown) + f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
