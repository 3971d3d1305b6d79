"""The summary of a run for a terminal. It fits one screen, however many tiles there are."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from herdsim.simulator.report.result import Result


def format_bytes(size: float) -> str:
    for unit, scale in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if size >= scale:
            return f"{size / scale:.4g} {unit}"
    return f"{size:.0f} B"


def summarise(result: Result) -> str:
    device = result.program.device
    device_us = result.latency_us - result.dispatch_us
    lines = [
        f"{result.program.name} on {device.name}: {result.cycles:,} cycles, {device_us:,.2f} us at "
        f"{device.clock_hz / 1e9:g} GHz" + " (timing only)" * result.timing_only,
        f"  latency  {result.latency_us:,.1f} us, with {result.dispatch_us:,.0f} us of host dispatch",
        f"  error    {result.expected_error}",
    ]
    if result.bytes_moved:
        lines.append(
            "  traffic  " + ", ".join(f"{route} {format_bytes(n)}" for route, n in result.bytes_moved.items())
        )
    return "\n".join([*lines, *_memory(result), *_cores(result), f"  {result.bottleneck}"])


def _memory(result: Result) -> Iterator[str]:
    for level in ("L2", "L1"):
        uses = [use for use in result.memory if use.level == level]
        if uses:
            fullest = max(uses, key=lambda use: (use.reserved_bytes, use.peak_bytes))
            yield (
                f"  {level}       peak {format_bytes(fullest.peak_bytes)}, "
                f"reserved {format_bytes(fullest.reserved_bytes)} "
                f"of {format_bytes(fullest.capacity_bytes)} ({fullest.reserved_bytes / fullest.capacity_bytes:.1%}) "
                f"on tile {fullest.tile}" + f", the fullest of {len(uses)}" * (len(uses) > 1)
            )


def _cores(result: Result) -> Iterator[str]:
    cores = [track for track in result.activity if track.kind == "core"]
    if cores and result.cycles:
        names = {
            "busy": "busy",
            "input": "waiting for input",
            "room": "waiting for room",
            "barrier": "at barriers",
            "idle": "idle",
        }
        totals = {
            words: sum(getattr(core, f"{state}_cycles") for core in cores) for state, words in names.items()
        }
        shares = (
            f"{total / len(cores) / result.cycles:.0%} {words}" for words, total in totals.items() if total
        )
        yield f"  {f'{len(cores)} cores' if len(cores) > 1 else '1 core':<9}{', '.join(shares)}"
