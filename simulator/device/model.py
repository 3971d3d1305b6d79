"""What a device file holds. docs/devices.md explains each field, and the presets give their sources."""

import math
from dataclasses import field
from typing import Annotated, Literal

from herdsim.simulator.device.core import CoreCosts
from herdsim.simulator.device.tables import Bounds, Table

DEVICE_FORMAT = 1

Count = Annotated[int, Bounds(ge=0)]
Positive = Annotated[int, Bounds(gt=0)]
Amount = Annotated[float, Bounds(ge=0, le=1e12)]
Rate = Annotated[float, Bounds(ge=1e-6, le=1e15)]
Share = Annotated[float, Bounds(gt=0, le=1)]

Tile = tuple[int, int]
"""Column and row. Row 0 holds the shims, then come the memtiles, then the cores."""

TileKind = Literal["shim", "memtile", "core"]


class TileLimits(Table):
    """The memory and the DMA of one kind of tile. Lengths, wraps and steps are in words."""

    memory_bytes: Count
    channels: Positive
    descriptors: Positive
    locks: Positive
    word_bytes: Positive
    alignment_bytes: Positive
    dimensions: Positive
    max_wrap: Positive
    max_step: Positive
    max_length: Positive
    max_iterations: Positive
    max_repeat: Positive
    max_padding: tuple[Count, ...] = ()


class Streams(Table):
    bytes_per_cycle: Rate
    hop_cycles: Count
    hop_buffer_bytes: Count
    dma_buffer_bytes: Count
    descriptor_cycles: Count
    lock_cycles: Count
    cascade_bytes_per_cycle: Rate
    cascade_buffer_bytes: Count
    mmio_cycles_per_word: Rate


class Control(Table):
    """The costs of the host, and of the one controller that programs every shim."""

    dispatch_us: Amount
    reconfigure_us: Amount
    descriptor_cycles: Count
    push_cycles: Count
    wait_cycles: Count
    queue_depth: Positive
    read_start_cycles: Count
    first_read_cycles: Count
    write_start_cycles: Count
    read_run_cycles: Amount = 0
    patch_cycles: Count = 0
    token_cycles: Count = 0
    load_core_us: Amount = 0
    switch_core_us: Amount = 0


class Dram(Table):
    read_bytes_per_cycle: Rate
    write_bytes_per_cycle: Rate
    total_bytes_per_cycle: Rate
    full_rate_run_bytes: Amount
    aliasing_stride_bytes: Count
    aliasing_run_bytes: Amount
    aliasing_efficiency: Share
    strided_efficiency: Share = 1
    channel_efficiency: Share = 1
    burst_bytes: Positive = 1

    def efficiency(self, run_bytes: int, stride_bytes: int) -> float:
        """The share of the peak rate for runs of `run_bytes` that start `stride_bytes` apart."""
        if not stride_bytes:
            return 1.0
        # On average over the places in a burst at which the runs start.
        fetched_bytes = run_bytes + self.burst_bytes - math.gcd(run_bytes, stride_bytes, self.burst_bytes)
        long_runs = self.strided_efficiency * run_bytes / fetched_bytes
        return min(run_bytes / max(run_bytes, self.full_rate_run_bytes), long_runs)

    def aliased_share(self, span_bytes: int, stride_bytes: int) -> float:
        """The share of the peak rate that is open to traffic which covers `span_bytes` of each stride."""
        if not (self.aliasing_stride_bytes and stride_bytes) or stride_bytes % self.aliasing_stride_bytes:
            return 1.0
        return max(span_bytes / max(span_bytes, self.aliasing_run_bytes), self.aliasing_efficiency)


class KernelCost(Table):
    cycles_per_unit: Amount
    cycles_per_call: Amount = 0


class Evidence(Table):
    """How far one part of the model may be off, and how many runs' worth of measurements say so."""

    p90_error: Amount
    runs: Amount


class Calibration(Table):
    """What `herdsim calibrate` fitted the device to. The errors are cross-validated, and fractions of the latency.

    `covers` names the kernels and kinds of code that the runs have. `parts` has the error of each part of the model
    that they spent time on, and `noise` what is left. `checksums` are those of the timing fields as they were
    fitted, so that a later change to one shows.
    """

    runs: Positive
    source: str = ""
    median_error: Amount
    p90_error: Amount
    fitted: tuple[str, ...] = ()
    covers: tuple[str, ...] = ()
    checksums: tuple[str, ...] = ()
    noise: Amount = 0
    parts: dict[str, Evidence] = field(default_factory=dict)


class Device(Table):
    format: Literal[1] = 1
    name: str
    description: str = ""
    architecture: Literal["aie1", "aie2", "aie2p"]
    clock_hz: Rate
    columns: Annotated[int, Bounds(gt=0, le=1024)]
    core_rows: Annotated[int, Bounds(gt=0, le=1024)]
    memtile_rows: Annotated[int, Bounds(ge=0, le=16)]
    shim_columns: tuple[Count, ...] = ()
    free_placement: bool = False
    stack_bytes: Count
    driver_timeout_seconds: Amount = 2
    core_tile: TileLimits
    memtile: TileLimits
    shim: TileLimits
    streams: Streams
    control: Control
    dram: Dram
    core: CoreCosts
    kernels: dict[str, KernelCost] = field(default_factory=dict)
    custom_kernels: dict[str, Count] = field(default_factory=dict)
    calibration: Calibration | None = None

    def __post_init__(self) -> None:
        if any(column >= self.columns for column in self.shim_columns):
            raise ValueError(f"shim_columns must all be below columns, which is {self.columns}")

    def kind_of(self, tile: Tile) -> TileKind:
        return "shim" if tile[1] == 0 else "memtile" if tile[1] <= self.memtile_rows else "core"

    def limits(self, kind: TileKind) -> TileLimits:
        return self.shim if kind == "shim" else self.memtile if kind == "memtile" else self.core_tile

    def shims(self) -> list[Tile]:
        return [(column, 0) for column in self.shim_columns or range(self.columns)]

    def memtiles(self) -> list[Tile]:
        return [(column, 1 + row) for column in range(self.columns) for row in range(self.memtile_rows)]
