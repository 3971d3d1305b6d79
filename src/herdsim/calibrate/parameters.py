"""The fields of a device that a fit may change."""

import math
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from herdsim.simulator.device.load import device_from_fields, merge
from herdsim.simulator.device.model import Device
from herdsim.simulator.diagnostics import error
from herdsim.simulator.kernels.costs import FAMILIES, Rate, default_rate
from herdsim.simulator.report.evidence import TRACED_FAMILIES


class Parameter(NamedTuple):
    """A fit moves the logarithm of the time that a field costs: of the value plus `offset`, so that a cost of 0 can
    grow too, or of the inverse of a rate.

    `spread` is how far that logarithm is expected to move. The parameter matters only to runs that rest on a part
    whose name begins with `part`. A rate cannot exceed `most`.
    """

    keys: tuple[str, ...]
    start: float
    offset: float
    spread: float
    part: str = ""
    whole: bool = False
    most: float | None = None

    @property
    def name(self) -> str:
        return ".".join(self.keys)

    @property
    def lowest(self) -> float:
        """The move at which a rate is at its most, and a cost is 0 or a twentieth of what it was."""
        if self.most is not None:
            return math.log(self.start / self.most)
        return math.log(self.offset / (self.start + self.offset)) if self.offset else -3.0

    def move_to(self, value: float) -> float:
        if self.most is not None:
            return math.log(self.start / value)
        return math.log((value + self.offset) / (self.start + self.offset))

    def value(self, move: float) -> float:
        """Rounded as the device file will have it."""
        if not move:
            return self.start
        if self.most is not None:
            return min(self.most, float(f"{self.start * math.exp(-move):.4g}"))
        exact = max(0.0, (self.start + self.offset) * math.exp(move) - self.offset)
        return round(exact) if self.whole else float(f"{round(exact, 9):.4g}")


STRIDED = "strided"
"""Stands among the parts of a run that has gaps in its patterns in DRAM."""

# Field, offset, spread and part. Of parameters that the runs cannot tell apart, the earlier is fitted.
# What has been measured directly is not here: the streams, a descriptor, a push, a token, the reset and the core's
# latencies. DRAM's peaks are, because boards have different memory, but they are bound tightly.
_MACHINE = (
    ("control.dispatch_us", 10, 1.0, "dispatch"),
    ("control.load_core_us", 5, 1.5, "load"),
    ("dram.total_bytes_per_cycle", 0, 0.15, "dram"),
    ("dram.read_bytes_per_cycle", 0, 0.15, "dram"),
    ("dram.strided_efficiency", 0, 0.3, STRIDED),
    ("dram.full_rate_run_bytes", 30, 0.7, STRIDED),
    ("control.patch_cycles", 300, 1.5, "control"),
)
_FINER = (
    ("control.read_run_cycles", 10, 1.0, STRIDED),
    ("control.wait_cycles", 500, 0.5, "control"),
    ("dram.write_bytes_per_cycle", 0, 0.15, "dram"),
    ("core.trip_cycles", 2, 0.5, "core."),
)
_CALL_OFFSET_CYCLES = 30
_FASTEST_DRAM = 4


def parameters(device: Device, parts: Iterable[str], keep: Iterable[str] = ()) -> list[Parameter]:
    """Those that runs with these parts may determine, without any that a pattern in `keep` matches."""

    def machine(name: str, offset: float, spread: float, part: str) -> Parameter:
        table, field = name.split(".")
        own = getattr(device, table)
        start, whole = getattr(own, field), own.field_types()[field] is int
        most = 1 if "efficiency" in field else _FASTEST_DRAM * start if "per_cycle" in field else None
        return Parameter((table, field), start, offset, spread, part, whole, most)

    families = sorted(part.removeprefix("kernels.") for part in parts if part.startswith("kernels."))
    rates = {family: kernel_rate(device, family) for family in families if family not in TRACED_FAMILIES}
    found = [
        *(machine(*entry) for entry in _MACHINE),
        *(
            Parameter(("kernels", f, "cycles_per_unit"), rate[0], 0 if rate[0] else 1, 1.0, f"kernels.{f}")
            for f, rate in rates.items()
        ),
        *(machine(*entry) for entry in _FINER),
        *(
            Parameter(("kernels", f, "cycles_per_call"), rate[1], _CALL_OFFSET_CYCLES, 1.5, f"kernels.{f}")
            for f, rate in rates.items()
        ),
    ]
    # Keeping a field that no fit moves is no mistake.
    names = [*(parameter.name for parameter in found), *_dotted(device.model_dump())]
    names += [f"kernels.{family}.{field}" for family in families for field in Rate._fields]
    for pattern in keep:
        if not any(fnmatchcase(name, pattern) for name in names):
            hint = f"these runs have {', '.join(parameter.name for parameter in found)}"
            raise error("input", f"--keep {pattern} matches no parameter", hint=hint)
    return [entry for entry in found if not any(fnmatchcase(entry.name, pattern) for pattern in keep)]


def _dotted(fields: Mapping[str, Any]) -> Iterator[str]:
    for name, value in fields.items():
        yield from (f"{name}.{inner}" for inner in _dotted(value)) if isinstance(value, dict) else [name]


def kernel_rate(device: Device, family: str) -> Rate:
    """For a kernel of the user's own, the unit is a cycle as its stand-in counts them."""
    if own := device.kernels.get(family):
        return Rate(own.cycles_per_unit, own.cycles_per_call)
    return default_rate(family, device.architecture) if family in FAMILIES else Rate(1, 0)


def fields_for(device: Device, values: Mapping[tuple[str, ...], float]) -> dict[str, Any]:
    """The values as nested tables. A kernel's entry is given whole, since the device may not have it yet."""
    fields: dict[str, Any] = {}
    for keys, value in values.items():
        table = fields
        for key in keys[:-1]:
            table = table.setdefault(key, {})
        if keys[0] == "kernels" and not table:
            table.update(kernel_rate(device, keys[1])._asdict())
        table[keys[-1]] = value
    return fields


def with_values(device: Device, values: Mapping[tuple[str, ...], float]) -> Device:
    return device_from_fields(merge(device.model_dump(), fields_for(device, values)))
