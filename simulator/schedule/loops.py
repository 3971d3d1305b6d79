"""The cycles of straight code, and of a loop whose trips the compiler may overlap."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from herdsim.simulator.schedule.graph import Graph
from herdsim.simulator.schedule.instructions import Instruction, Origin, Weights
from herdsim.simulator.schedule.timetable import Timetable, is_store, memory_order, unrolled

# Peano's first pipeliner refuses a schedule that might spill, and seldom has more than two trips under way. Its second
# has no such limit, but runs when registers are given out, and succeeds only with loops that need few.
_USUAL_STAGES, _MOST_COPIES = 2, 3
_TRIPS_TO_SETTLE = 4


class Schedule(NamedTuple):
    """The next trip, or the next code, starts after `interval` cycles, and the last result is there after `length`.

    `shares` of the time add up to 1, unless there is none.
    `least` is the time of the vector unit's own arithmetic, in one trip.
    """

    interval: float
    length: float
    shares: dict[Origin, float]
    size_bytes: float
    least: float

    def cycles(self, trips: int = 1) -> float:
        return (trips - 1) * self.interval + self.length if trips else 0


def _schedule(table: Timetable, interval: float, length: float, weights: Weights, copies: float) -> Schedule:
    whole = sum(weights.values())
    shares = {origin: weight / whole for origin, weight in weights.items() if weight}
    least = sum(cycles for (_, kind), cycles in table.work["vector"].items() if kind != "emulated")
    return Schedule(interval, length, shares, table.size_bytes * copies, least)


def straight(graph: Graph, *, branch: bool = False) -> Schedule:
    """The last instructions before a `branch` fill its delay slots."""
    table = Timetable(graph.core, graph.instructions(), is_loop=False)
    interval = max(table.end, graph.core.branch_cycles * branch)
    return _schedule(table, interval, max(table.length, interval), table.path(), 1)


def loop(graph: Graph, *, least_trips: int = 0, hardware: bool = True, unroll: int = 1) -> Schedule:
    """Trips overlap only as far as the compiler is sure of `least_trips`. A loop of the `hardware` needs no branch."""
    body = unrolled(graph.instructions(), unroll)
    table = Timetable(graph.core, body, is_loop=True)
    hardware = hardware and not any(one.is_call for one in body)
    interval = max(table.end, _carried_cycles(table, body), 1 if hardware else graph.core.branch_cycles + 1)
    length = max(table.length, interval)
    if least_trips < 2 or not hardware:
        return _schedule(table, interval, length, table.path(), 1)
    busiest, work = table.busiest()
    overlap = length / _USUAL_STAGES
    # Nor does it find a schedule for stores at addresses that are worked out on the way.
    if not (table.is_crowded or (table.work["scalar"] and table.work["store"])):
        overlap = min(overlap, _longest_life(table, body))
    overlapped = math.ceil(round(max(busiest, _recurrence(body), overlap, length / least_trips, 1), 6))
    if overlapped >= interval:
        return _schedule(table, interval, length, table.path(), 1)
    weights = work if overlapped < busiest + 1 else table.path()
    # The first and the last trips are written out.
    return _schedule(table, overlapped, length, weights, min(math.ceil(length / overlapped), _MOST_COPIES))


def _carried_cycles(table: Timetable, body: Sequence[Instruction]) -> float:
    """How far apart trips must be for each to find the results of the one before."""
    issues, longest = table.issues, 0.0
    stored = {one.array: issues[one].ready for one in body if is_store(one) and one.array is not None}
    for one in (one for one in body if one.unit):
        needs = [
            issues[p].ready - late for source, late in one.operands for p in source.follows or () if p.unit
        ]
        needs += [stored[one.array]] if one.array in stored and not is_store(one) else []
        longest = max(longest, max(needs, default=0) - issues[one].start)
    return longest


def _longest_life(table: Timetable, body: Sequence[Instruction]) -> float:
    """A value keeps its one register from its first use to its last."""
    uses: dict[Instruction, list[float]] = {}
    for one in body:
        for source, late in one.operands:
            if source.unit:
                uses.setdefault(source, []).append(table.issues[one].start + late)
    return max((max(times) - min(times) + 1 for times in uses.values()), default=1)


def _recurrence(body: Sequence[Instruction]) -> float:
    """The cycles that a trip adds to the longest chain through all trips, if units were no limit."""
    trips = unrolled(body, 2 * _TRIPS_TO_SETTLE)
    order, times = memory_order(trips), dict[Instruction, tuple[float, float]]()
    for one in (one for one in trips if one.unit):
        needs = [times[source][1] - late for source, late in one.operands if source.unit]
        needs += [times[other][is_store(other) and not is_store(one)] for other in order.get(one, ())]
        start = max(needs, default=0)
        # The passes of a wide instruction follow those of the one before it, each on its own register.
        times[one] = start, start + one.latency
    starts = [start for start, _ in times.values()]
    each = len(starts) // (2 * _TRIPS_TO_SETTLE)
    middle, last = (
        starts[(_TRIPS_TO_SETTLE - 1) * each : _TRIPS_TO_SETTLE * each],
        starts[len(starts) - each :],
    )
    return max((b - a for a, b in zip(middle, last, strict=True)), default=0) / _TRIPS_TO_SETTLE
