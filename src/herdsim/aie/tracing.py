"""Hardware traces. The trace units are not modelled, so a trace holds the simulated cycles of kernel calls instead.

A trace is a list of 32-bit words: `_SIGNATURE`, and then a tile, a start and an end for each call. It parses to the
events that a kernel gives on the hardware when it begins with `event0()` and ends with `event1()`.
"""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from herdsim.compiler.frontend import ambient
from herdsim.compiler.frontend.builders.errors import View, as_int, unsupported
from herdsim.compiler.frontend.iron.runtime import note_tracing
from herdsim.compiler.frontend.source import user_location
from herdsim.simulator.diagnostics import Diagnostic
from herdsim.simulator.engine.trace import BUSY, Track
from herdsim.simulator.files import read_text, write_json, write_text
from herdsim.simulator.program.model import Compute, Herd, walk
from herdsim.simulator.report.result import Result

_SIGNATURE = int.from_bytes(b"hsT1")
"""Tells our traces from the hardware's. Its last character is the version of the format."""
_MARKS = "INSTR_EVENT_0", "INSTR_EVENT_1"
_MOST_ROWS = 1_000_000
_SETTING_UP = """configure_trace start_trace configure_packet_tracing_flow configure_packet_tracing_aie2
    configure_simple_tracing_aie2 gen_trace_done_aie2 configure_packet_ctrl_flow config_ctrl_pkts_aie"""


def _kernel_calls(result: Result, chosen: Collection[int]) -> Iterator[tuple[int, int, int]]:
    """The tile, the start and the end of each call. `chosen` has positions among the cores, and is empty for all."""
    timeline = result._timeline.first(_MOST_ROWS)
    is_call = [
        isinstance(site, Compute) and any(step.opcode == "call" for step in site.code.block.walk())
        for site in timeline.sites
    ]
    tiles = [entry.cores[0] for entry in walk(result.program.body) if isinstance(entry, Herd)]
    for tile in [tiles[position] for position in chosen] or tiles:
        if (track := Track(tile, None)) in timeline.tracks:
            spans, (column, row) = timeline.spans(track), tile
            for start, end, state, site in np.column_stack(spans[:4]).tolist():
                if state == BUSY and is_call[site] and end < 2**32:
                    yield column << 16 | row, start, end


class TraceConfig(View):
    physical_mlir_path: str | None = None
    """After a call of a jit function, a file that holds its module."""

    def __init__(self, trace_size: int, trace_file: str = "trace.txt", *_: object, **options: Any) -> None:
        self.trace_size, self.trace_file = as_int(trace_size, "`trace_size`", 1), trace_file
        vars(self).update({"reuse_output_buffer": False, "enable_ctrl_pkts": False, "ddr_id": 4} | options)

    def _record(self, result: Result, chosen: Collection[int]) -> None:
        """Write the trace of a dispatch: its earliest calls, as many as `trace_size` bytes hold."""
        calls = sorted(_kernel_calls(result, chosen), key=lambda call: call[1])
        room = max(0, self.trace_size // 4 - 1) // 3
        words = [_SIGNATURE, *(word for call in calls[:room] for word in call)]
        write_text(self.trace_file, "\n".join(f"{word:08x}" for word in words))

    def read_trace(self) -> NDArray[np.uint32]:
        words = np.array([int(word, 16) for word in read_text(self.trace_file).split()], np.uint32)
        return np.pad(words, (0, max(0, self.trace_size // 4 - words.size)))

    def trace_to_json(self, mlir_file: Any, output_name: Any = "trace.json") -> None:
        write_json(output_name, parse_trace(self.read_trace()))

    def __repr__(self) -> str:
        return f"TraceConfig(trace_size={self.trace_size})"


def parse_trace(trace_buffer: Any, mlir_module_str: str = "", colshift: Any = None) -> list[dict[str, Any]]:
    """A trace as Perfetto's events, with one process for each core."""
    words = np.asarray(trace_buffer).ravel().tolist()
    if words[:1] != [_SIGNATURE]:
        hint = "give the call a TraceConfig and read that; `--trace FILE` writes the whole simulated timeline"
        raise unsupported(
            "this reads the packets of the hardware's trace units, which are not modelled", hint
        )
    # No core is in row 0, so a tile of 0 is unused room.
    calls = [call for call in zip(words[1::3], words[2::3], words[3::3], strict=False) if call[0]]
    tiles = sorted({tile for tile, _, _ in calls})
    names = [f"core_trace for tile{tile & 0xFFFF},{tile >> 16} (simulated)" for tile in tiles]
    events: list[dict[str, Any]] = [
        {"name": "process_name", "ph": "M", "pid": pid, "args": {"name": name}}
        for pid, name in enumerate(names)
    ]
    for tile, *cycles in calls:
        for tid, (mark, cycle) in enumerate(zip(_MARKS, cycles, strict=True)):
            event = {"name": mark, "pid": tiles.index(tile), "tid": tid, "args": {}}
            events += [event | {"ph": "B", "ts": cycle}, event | {"ph": "E", "ts": cycle + 1}]
    return events


def get_cycles_summary(trace_path: Any) -> list[list[Any]]:
    """A row for each core of a parsed trace: its name, and then the cycles of each call."""
    events = json.loads(Path(trace_path).read_text())
    rows = {event["pid"]: [event["args"]["name"]] for event in events if event["name"] == "process_name"}
    began: dict[int, int] = {}
    for event in events:
        kind, core = (event["name"], event["ph"]), event["pid"]
        if kind == (_MARKS[0], "B"):
            began.setdefault(core, event["ts"])
        elif kind == (_MARKS[1], "B") and core in began:
            rows[core].append(event["ts"] - began.pop(core))
    return list(rows.values())


def get_cycles(trace_path: Any) -> float:
    """The cycles of the first call, or infinity if there is none."""
    return next((row[1] for row in get_cycles_summary(trace_path) if row[1:]), math.inf)


def print_cycles_summary(trace_path: Any) -> None:
    for name, *cycles in get_cycles_summary(trace_path):
        print(f"{name}\nTotal number of full kernel invocations is {len(cycles)}")
        if cycles:
            figures = cycles[0], min(cycles), sum(cycles) / len(cycles), max(cycles)
            print("First/Min/Avg/Max cycles is", "/ ".join(map(str, figures)))


def get_vector_time(trace: Any) -> float:
    message = "the share of a kernel's time that the vector unit works is not modelled, so this gives NaN"
    ambient.record(Diagnostic("note", "hardware-trace", message, user_location()))
    return math.nan


class _Events:
    """An enumeration of trace events, or a class that wraps one. Each of its members is just its name."""

    def __getattr__(self, name: str) -> str:
        if not name.isupper():
            raise AttributeError(name)
        return name

    def __call__(self, event: Any, *_: object, **__: object) -> Any:
        return event


_EVENTS = """CoreEvent MemEvent MemTileEvent ShimTileEvent PLEvent PacketType GenericEvent PortEvent
    MemTilePortEvent ShimTilePortEvent"""

NAMES: dict[str, Any] = {
    "TraceConfig": TraceConfig,
    **dict.fromkeys(_EVENTS.split(), _Events()),
    **dict.fromkeys(_SETTING_UP.split(), note_tracing),
    **{
        reader.__name__: reader
        for reader in (parse_trace, get_cycles, get_cycles_summary, print_cycles_summary, get_vector_time)
    },
}
