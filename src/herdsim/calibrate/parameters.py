"""The fields of a device that a fit may change."""

import math
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from herdsim.simulator.device.load import device_from_fields, merge
from herdsim.simulator.device.model import Device
from herdsim.simulator.diagnostics import error
from herdsim.simulator.kernels.costs import FAMILIES, Rate, default_rate


class Parameter(NamedTuple):
    """A fit moves the logarithm of the value plus `offset`, so that a cost of 0 can grow too.

    `spread` is how far that logarithm is expected to move. `cost` is the kernel or op cost that a run has to rest
    on for the parameter to matter, or is empty if it may matter to any run.
    """

    keys: tuple[str, ...]
    start: float
    offset: float
    spread: float
    cost: str = ""
    whole: bool = False

    @property
    def name(self) -> str:
        return ".".join(self.keys)

    @property
    def lowest(self) -> float:
        """The move at which the value is 0, or a twentieth of what it was."""
        return math.log(self.offset / (self.start + self.offset)) if self.offset else -3.0

    def value(self, move: float) -> float:
        """Rounded as the device file will have it."""
        if not move:
            return self.start
        exact = max(0.0, (self.start + self.offset) * math.exp(move) - self.offset)
        return round(exact) if self.whole else float(f"{round(exact, 9):.4g}")


# Table, field, offset and spread. Of parameters that the runs cannot tell apart, the earlier is fitted.
_MACHINE = (
    ("control", "dispatch_us", 10, 1.0),
    ("dram", "total_bytes_per_cycle", 0, 0.5),
    ("dram", "read_bytes_per_cycle", 0, 0.3),
    ("control", "push_cycles", 200, 1.5),
    ("control", "read_run_cycles", 10, 1.0),
    ("control", "reconfigure_us", 10, 1.5),
)
_FINER = (
    ("control", "wait_cycles", 500, 1.0),
    ("dram", "write_bytes_per_cycle", 0, 0.3),
    ("dram", "full_rate_run_bytes", 30, 0.7),
    ("control", "read_start_cycles", 200, 1.0),
)
# A few kernels say little about each op, so an op's cost stays close to its figure in the core's table.
_OP_SPREAD = 0.25
_OP_OFFSET_CYCLES = 2
_CALL_OFFSET_CYCLES = 30


def parameters(device: Device, costs: Iterable[str], keep: Iterable[str] = ()) -> list[Parameter]:
    """Those of the machine, and of the given kernel and op costs, without any that a pattern in `keep` matches."""

    def machine(table: str, field: str, offset: float, spread: float) -> Parameter:
        own = getattr(device, table)
        whole = own.field_types()[field] is int
        return Parameter((table, field), getattr(own, field), offset, spread, whole=whole)

    families = sorted(cost.removeprefix("kernels.") for cost in costs if cost.startswith("kernels."))
    rates = {family: kernel_rate(device, family) for family in families}
    found = [
        *(machine(*entry) for entry in _MACHINE),
        *(
            Parameter(("kernels", f, "cycles_per_unit"), rate[0], 0 if rate[0] else 1, 1.0, f"kernels.{f}")
            for f, rate in rates.items()
        ),
        *(_op(device, cost) for cost in sorted(costs) if cost.startswith("core.")),
        *(machine(*entry) for entry in _FINER),
        *(
            Parameter(("kernels", f, "cycles_per_call"), rate[1], _CALL_OFFSET_CYCLES, 1.0, f"kernels.{f}")
            for f, rate in rates.items()
        ),
    ]
    for pattern in keep:
        if not any(fnmatchcase(parameter.name, pattern) for parameter in found):
            hint = f"these runs have {', '.join(parameter.name for parameter in found)}"
            raise error("input", f"--keep {pattern} matches no parameter", hint=hint)
    return [entry for entry in found if not any(fnmatchcase(entry.name, pattern) for pattern in keep)]


def _op(device: Device, cost: str) -> Parameter:
    keys = tuple(cost.split("."))
    value: Any = device.model_dump()
    for key in keys:
        value = value[key]
    return Parameter(
        keys, value, 0 if keys[-1] == "matrix_efficiency" else _OP_OFFSET_CYCLES, _OP_SPREAD, cost
    )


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
