"""The hardware's trace units. A design may set them up, to no effect. Reading what they recorded is refused."""

from __future__ import annotations

from typing import Any

from herdsim.compiler.frontend.builders.errors import View, as_int
from herdsim.compiler.frontend.iron.calls import refused
from herdsim.compiler.frontend.iron.runtime import note_tracing

_NO_RECORD = (
    "reads a hardware trace, which is not modelled",
    "leave the trace out; `--trace FILE` writes the simulated timeline of every core and DMA",
)
_SETTING_UP = """configure_trace start_trace configure_packet_tracing_flow configure_packet_tracing_aie2
    configure_simple_tracing_aie2 gen_trace_done_aie2 configure_packet_ctrl_flow config_ctrl_pkts_aie"""
_READING = "parse_trace get_cycles get_cycles_summary print_cycles_summary get_vector_time"


class TraceConfig(View):
    def __init__(self, trace_size: int, trace_file: str = "trace.txt", *_: object, **options: Any) -> None:
        self.trace_size, self.trace_file = as_int(trace_size, "`trace_size`", 1), trace_file
        vars(self).update({"reuse_output_buffer": False, "enable_ctrl_pkts": False, "ddr_id": 4} | options)

    physical_mlir_path = property(refused("physical_mlir_path", *_NO_RECORD))
    read_trace = refused("read_trace", *_NO_RECORD)
    trace_to_json = refused("trace_to_json", *_NO_RECORD)

    def __repr__(self) -> str:
        return f"TraceConfig(trace_size={self.trace_size})"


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
    **{name: refused(name, *_NO_RECORD) for name in _READING.split()},
}
