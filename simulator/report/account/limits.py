"""How near a run comes to what the hardware allows, and how often it moves each tensor."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from herdsim.simulator.engine.trace import BUSY, Trace
from herdsim.simulator.program.model import Buffer, Compute, Transfer
from herdsim.simulator.report.account.lines import CodeProfiles, profile_of
from herdsim.simulator.report.launches import LaunchTime
from herdsim.simulator.report.timeline import Timeline


class TensorUse(NamedTuple):
    """The traffic of a buffer in L3. A broadcast reads it once. `sites` are the transfers that touch it."""

    buffer: Buffer
    name: str
    size_bytes: int
    read_bytes: int
    written_bytes: int
    sites: tuple[Transfer, ...]

    @property
    def times_read(self) -> float:
        return self.read_bytes / (self.size_bytes or math.inf)

    @property
    def times_written(self) -> float:
        return self.written_bytes / (self.size_bytes or math.inf)


def tensor_uses(timeline: Timeline, sizes: Mapping[Buffer, int]) -> tuple[TensorUse, ...]:
    """In the order of the arguments. `sizes` has those that a type leaves open."""
    moved: dict[tuple[int, ...], Counter[Transfer]] = {}
    buffers = timeline.program.buffers
    for (_, _, number), size in timeline.tally.moved.items():
        if isinstance(site := timeline.sites[number], Transfer) and timeline.names.is_on_host(site):
            # Which of several buffers a transfer takes is not recorded, so they count as one.
            moved.setdefault(tuple(sorted(set(site.view.buffers))), Counter())[site] += size

    def use(numbers: tuple[int, ...], sites: Counter[Transfer]) -> TensorUse:
        whole = sum(buffers[n].size_bytes or sizes.get(buffers[n], 0) for n in numbers)
        name, read = (
            timeline.names.of_site(next(iter(sites))),
            sum(n for site, n in sites.items() if site.put),
        )
        return TensorUse(buffers[numbers[0]], name, whole, read, sites.total() - read, tuple(sites))

    return tuple(use(numbers, moved[numbers]) for numbers in sorted(moved))


def least_cycles(
    timeline: Timeline, trace: Trace, launches: Sequence[LaunchTime], profiles: CodeProfiles
) -> dict[str, int]:
    """The cycles that the run would take if only one thing limited it. Launches take turns, so theirs add up.

    `arithmetic` has the vector units at their peak, and `compute` is the code of the busiest core as it is. `dram` is
    for the patterns that the run has, and `dram_at_peak` for the same bytes at the full rate.
    """
    tally, tracks, dram = timeline.tally, list(trace.tracks), timeline.program.device.dram
    at_peak: list[Counter[int]] = [Counter() for _ in launches]
    on_streams: list[Counter[int]] = [Counter() for _ in launches]
    host_bytes = [[0, 0] for _ in launches]
    for (launch, track, number, cycles), times in tally.runs.items():
        if isinstance(site := timeline.sites[number], Compute):
            profile = profile_of(site, cycles, profiles)
            at_peak[launch][track] += round(min(profile.least_cycles, cycles) * times) if profile else 0
    for (launch, track, number), size in tally.moved.items():
        on_streams[launch][track] += size / timeline.widths[track]
        port, site = tracks[track].port, timeline.sites[number]
        if timeline.names.is_on_host(site) and port is not None and port.kind == "dma":
            host_bytes[launch][port.direction != "MM2S"] += size
    cores = [number for number, track in enumerate(tracks) if track.tile and not track.port]
    controller = [number for number, track in enumerate(tracks) if not track.tile]
    totals: Counter[str] = Counter()
    for number, launch_time in enumerate(launches):
        busy, (read, written) = tally.states[number, :, BUSY], host_bytes[number]
        least = {
            "arithmetic": sum(at_peak[number].values()) / max(1, len(at_peak[number])),
            "compute": busy[cores].max(initial=0),
            "dram": max(launch_time.dram_cycles.values(), default=0),
            "dram_at_peak": max(
                read / dram.read_bytes_per_cycle,
                written / dram.write_bytes_per_cycle,
                (read + written) / dram.total_bytes_per_cycle,
            ),
            "streams": max(on_streams[number].values(), default=0),
            "controller": busy[controller].max(initial=0),
        }
        least["dram"] = max(least["dram"], least["dram_at_peak"])
        # Work that spans two dispatches of a resident design counts whole in one of them.
        totals.update({name: min(round(float(one)), launch_time.cycles) for name, one in least.items()})
    return dict(totals)
