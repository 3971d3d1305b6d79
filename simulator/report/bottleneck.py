"""Names what limits a run, in one sentence."""

from collections.abc import Mapping, Sequence

from herdsim.simulator.report.names import printable
from herdsim.simulator.report.timeline import Activity

_SATURATED = 0.6
# A channel counts as busy while DRAM holds it back, so DRAM is blamed first when the two are close.
_DRAM_PRECEDENCE = 0.85
_DRAM_NAMES = {
    "read": "DRAM reads use",
    "write": "DRAM writes use",
    "total": "DRAM reads and writes use",
    "aliased": "short runs at an aliasing stride use",
}


def name_bottleneck(
    activity: Sequence[Activity],
    dram_cycles: Mapping[str, float],
    cycles: int,
    carried: Mapping[str, str],
) -> str:
    """`carried` has what each channel moves."""
    if not cycles or not activity:
        return "Nothing ran on the device."
    busiest = max(activity, key=lambda track: (track.busy_cycles, track.kind == "core"))
    share = busiest.busy_cycles / cycles
    link = max(dram_cycles, key=dram_cycles.__getitem__, default="")
    dram_share = dram_cycles.get(link, 0) / cycles
    rivals = (
        track.busy_cycles / cycles * (1 if track.kind in ("core", "controller") else _DRAM_PRECEDENCE)
        for track in activity
    )
    if dram_share >= max(_SATURATED, *rivals):
        return f"DRAM is the bottleneck: {_DRAM_NAMES[link]} {dram_share:.0%} of its time."
    channel = f"channel {busiest.name}" + f" ({printable(carried.get(busiest.name, ''), 40)})" * (
        busiest.name in carried
    )
    name = {"core": f"core {busiest.tile}", "controller": "the controller"}.get(busiest.kind, channel)
    if share < _SATURATED:
        cause = "Latency is the bottleneck: steps wait for each other"
        return f"{cause}, and the busiest, {name}, works {share:.0%} of the time."
    limit = {"core": "Compute", "controller": "Programming the shims"}.get(busiest.kind, "A DMA channel")
    return f"{limit} is the bottleneck: {name} is busy {share:.0%} of the time."
