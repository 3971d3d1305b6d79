"""Divides a run's critical path among the parts of the model that it rests on, for its error bar."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from herdsim.simulator.program.model import Compute, Instruction, Transfer
from herdsim.simulator.report.account import critical
from herdsim.simulator.report.launches import LaunchTime
from herdsim.simulator.report.timeline import Timeline

Mixes = Mapping[Compute, Mapping[str, float]]
"""For each run of core code, the weight of each kind of code and of each kernel in its cycles."""

_PART_OF_CAUSE = {
    critical.LOCKS: "latency",
    critical.LATENCY: "latency",
    critical.START: "control",
    critical.PROGRAMMING: "control",
    critical.WAIT: "control",
}


class Exposure(NamedTuple):
    """One part in one launch: its cycles on the critical path, those of its busiest unit, and the launch's."""

    part: str
    path_cycles: float
    busy_cycles: float
    launch_cycles: int

    def cycles_in_doubt(self, error: float) -> float:
        """Work that is hidden behind other work shows once it outgrows the launch."""
        return max(error * self.path_cycles, (1 + error) * self.busy_cycles - self.launch_cycles)


def exposures(
    timeline: Timeline, launches: Sequence[LaunchTime], path: Sequence[critical.Part], mixes: Mixes
) -> list[Exposure]:
    numbers = {launch: number for number, launch in enumerate(timeline.launches)}
    on_path: dict[tuple[int, str], float] = defaultdict(float)
    for step in path:
        for part, share in _parts_of(step, timeline, mixes):
            on_path[numbers[step.launch], part] += step.cycles * share
    busy = _busiest(timeline, launches, mixes)
    return [
        Exposure(part, on_path.get((n, part), 0), busy.get((n, part), 0), launches[n].cycles)
        for n, part in sorted(
            key for key in on_path.keys() | busy.keys() if on_path.get(key) or busy.get(key)
        )
    ]


def _parts_of(step: critical.Part, timeline: Timeline, mixes: Mixes) -> Iterator[tuple[str, float]]:
    is_on_host = isinstance(step.site, Transfer) and timeline.names.is_on_host(step.site)
    if step.cause == critical.COMPUTE:
        yield from _mix_of(step.site, mixes)
    elif step.cause.startswith("dram") or (step.cause == critical.LATENCY and is_on_host):
        yield "dram", 1
    else:
        yield _PART_OF_CAUSE.get(step.cause, "streams"), 1


def _mix_of(site: Instruction | None, mixes: Mixes) -> Iterator[tuple[str, float]]:
    mix = mixes.get(site, {}) if isinstance(site, Compute) else {}
    whole = sum(mix.values())
    yield from ((part, weight / whole) for part, weight in mix.items()) if whole else [("core.scalar", 1.0)]


def _busiest(
    timeline: Timeline, launches: Sequence[LaunchTime], mixes: Mixes
) -> dict[tuple[int, str], float]:
    """For each launch and part: the cycles of DRAM, of the controller, or of the core that does most of it."""
    by_track: dict[tuple[int, str, int], float] = defaultdict(float)
    for (launch, track, number, cycles), times in timeline.tally.runs.items():
        site = timeline.sites[number]
        others = [("control", 1.0)] * isinstance(site, Transfer)
        for part, share in _mix_of(site, mixes) if isinstance(site, Compute) else others:
            by_track[launch, part, track] += cycles * times * share
    busiest = {(n, "dram"): max(one.dram_cycles.values(), default=0) for n, one in enumerate(launches)}
    for (launch, part, _), load in by_track.items():
        busiest[launch, part] = max(busiest.get((launch, part), 0), load)
    return {key: min(load, launches[key[0]].cycles) for key, load in busiest.items()}
