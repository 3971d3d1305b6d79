"""Reads the `arch.json` of upstream's air-runner as the fields of a device."""

import json
import math
from pathlib import Path
from typing import Any

from herdsim.simulator.device.core import core_costs_from_arch
from herdsim.simulator.diagnostics import Location, error

_UNLIMITED = 1 << 40


def fields_from_arch(text: str, file: str) -> dict[str, Any]:
    """Each L2 unit becomes a column. The file states no descriptor limits, stack or start-up, so none apply."""
    try:
        arch = json.loads(text)
    except (ValueError, RecursionError) as problem:
        place = Location(file, getattr(problem, "lineno", 0))
        raise error("syntax", f"not valid JSON: {getattr(problem, 'msg', problem)}", place) from None

    def numbers(dotted: str) -> list[float]:
        value = arch
        for key in dotted.split("."):
            if not isinstance(value, dict) or key not in value:
                raise error("input", f"the architecture lacks the field {dotted}", Location(file))
            value = value[key]
        entries = value if isinstance(value, list) else [value]
        if not entries or not all(isinstance(entry, int | float) and 0 < entry < 1e18 for entry in entries):
            raise error("input", f"{dotted} is {value!r}: it should be a positive number", Location(file))
        return entries

    def product(dotted: str) -> int:
        return int(math.prod(numbers(dotted)))

    def tile(ports: str, memory_bytes: int) -> dict[str, Any]:
        channels = min(product(f"{ports}.{way}.count") for way in ("inbound", "outbound"))
        unlimited = "descriptors locks dimensions max_wrap max_step max_length max_iterations max_repeat"
        return dict.fromkeys(unlimited.split(), _UNLIMITED) | {
            "memory_bytes": memory_bytes,
            "channels": channels,
            "word_bytes": 1,
            "alignment_bytes": 1,
            "max_padding": [_UNLIMITED] * 8,
        }

    clock_hz = numbers("clock")[0]
    rates = {
        (ports, way): numbers(f"{ports}.{way}.bytes_per_second")[0] / clock_hz
        for ports in ("noc", "dus.ports", "dus.tiles.ports")
        for way in ("inbound", "outbound")
    }
    read, write = (rates["noc", way] * product(f"noc.{way}.count") for way in ("outbound", "inbound"))
    try:
        core = core_costs_from_arch(arch.get("kernels", {}))
        custom = {name: _latency(entry) for name, entry in arch.get("custom_kernels", {}).items()}
    except (AttributeError, LookupError, TypeError, ValueError) as problem:
        raise error("input", f"kernels or custom_kernels cannot be read: {problem}", Location(file)) from None
    free = "dispatch_us reconfigure_us descriptor_cycles push_cycles wait_cycles"
    free += " read_start_cycles first_read_cycles write_start_cycles"
    return {
        "name": arch.get("devicename", Path(file).stem),
        "description": "an air-runner architecture",
        "clock_hz": clock_hz,
        "columns": product("dus.count"),
        "core_rows": product("dus.tiles.count"),
        "free_placement": True,
        "stack_bytes": 0,
        "core_tile": tile("dus.tiles.ports", product("dus.tiles.memory.bytes")),
        "memtile": tile("dus.ports", product("dus.memory.bytes")),
        "shim": tile("noc", 0),
        "streams": {"bytes_per_cycle": min(rates.values()), "hop_cycles": 0, "lock_cycles": 0},
        "control": dict.fromkeys(free.split(), 0),
        "dram": {
            "read_bytes_per_cycle": read,
            "write_bytes_per_cycle": write,
            "total_bytes_per_cycle": read + write,
            "full_rate_run_bytes": 0,
            "aliasing_stride_bytes": 0,
        },
        "core": core,
        "custom_kernels": custom,
    }


def _latency(entry: dict[str, Any]) -> int:
    """A custom kernel's cycles. Where they differ by data type, the largest."""
    return int(max(cost["latency"] for cost in entry.get("datatypes", {"": entry}).values()))
