"""Reads the `arch.json` of upstream's air-runner as the fields of a device."""

import json
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from herdsim.simulator.device.core import core_costs_from_arch
from herdsim.simulator.device.model import Control
from herdsim.simulator.diagnostics import Location, error

_UNLIMITED = 1 << 40


def fields_from_arch(text: str, file: str) -> dict[str, Any]:
    """Each L2 unit becomes a column. The file states no descriptor limits, stack or start-up, so none apply."""
    try:
        arch = json.loads(text)
    except (ValueError, RecursionError) as problem:
        place = Location(file, getattr(problem, "lineno", 0))
        raise error("syntax", f"not valid JSON: {getattr(problem, 'msg', problem)}", place) from None

    def place_of(dotted: str) -> Location:
        """The line of a field's key, or of the nearest object around it."""
        found = -1
        for key in dotted.split("."):
            if (inner := _find_key(text, key, found)) < 0:
                break
            found = inner
        return Location(file, text.count("\n", 0, found) + 1 if found >= 0 else 0)

    def numbers(dotted: str) -> list[float]:
        value = arch
        for key in dotted.split("."):
            if not isinstance(value, dict) or key not in value:
                raise error("input", f"the architecture lacks the field {dotted}", place_of(dotted))
            value = value[key]
        entries = value if isinstance(value, list) else [value]
        if not entries or not all(type(entry) in (int, float) and 0 < entry < 1e18 for entry in entries):
            raise error("input", f"{dotted} is {value!r}: it should be a positive number", place_of(dotted))
        return entries

    def product(dotted: str) -> int:
        entries = numbers(dotted)
        if any(entry % 1 for entry in entries):
            raise error("input", f"{dotted} has {entries}: it should be whole numbers", place_of(dotted))
        return int(math.prod(entries))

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

    def costs(key: str, read: Callable[[Any], Any]) -> Any:
        try:
            return read(arch.get(key, {}))
        except (AttributeError, ArithmeticError, LookupError, TypeError, ValueError) as problem:
            reason = f"an entry lacks {problem}" if isinstance(problem, KeyError) else problem
            raise error("input", f"{key} cannot be read: {reason}", place_of(key)) from None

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
        "streams": {"bytes_per_cycle": min(rates.values()), "hop_cycles": 0, "lock_cycles": 1},
        "control": {name: 0 for name in Control.field_types() if name.endswith(("_cycles", "_us"))},
        "dram": {
            "read_bytes_per_cycle": read,
            "write_bytes_per_cycle": write,
            "total_bytes_per_cycle": read + write,
            "full_rate_run_bytes": 0,
            "aliasing_stride_bytes": 0,
        },
        "core": costs("kernels", core_costs_from_arch).model_dump(),
        "custom_kernels": costs("custom_kernels", lambda table: {n: _latency(e) for n, e in table.items()}),
    }


def _find_key(text: str, key: str, start: int) -> int:
    """Where the first object after `start` has a key of its own, or -1. The JSON reader keeps no positions."""
    depth = 0
    for token in re.compile(r'"(?:\\.|[^"\\])*"(\s*:)?|[{}]').finditer(text, max(start, 0)):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if depth == 1 and token[1] and token[0].startswith(f'"{key}"'):
            return token.start()
        if depth <= 0 and token[0] == "}":
            break
    return -1


def _latency(entry: dict[str, Any]) -> int:
    """A custom kernel's cycles. Where they differ by data type, the largest."""
    return int(max(cost["latency"] for cost in entry.get("datatypes", {"": entry}).values()))
