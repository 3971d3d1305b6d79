"""Orders the points of a sweep, and finds the best trade-offs between latency and memory."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from herdsim.sweep.job import Figures, Outcome

# For each choice of --memory, the figure and how to say it.
MEMORIES = {
    "total": ("memory_bytes", "L1 and L2 reserved on all tiles"),
    "l1": ("l1_bytes", "L1 reserved on the fullest tile"),
    "l2": ("l2_bytes", "L2 reserved on the fullest tile"),
}


class Row(NamedTuple):
    """`best` says that no other point is as good in latency and in memory, and better in one."""

    number: int
    values: tuple[str, ...]
    outcome: Outcome
    rank: int | None = None
    best: bool = False


def memory_of(figures: Figures, memory: str) -> int:
    size_bytes: int = getattr(figures, MEMORIES[memory][0])
    return size_bytes


def rank(points: Sequence[tuple[str, ...]], outcomes: Mapping[int, Outcome], memory: str) -> list[Row]:
    """The points that ran, fastest first and then smallest. The others follow in the grid's order, unranked."""
    costs = {
        number: (outcome.figures.latency_us, memory_of(outcome.figures, memory))
        for number, outcome in sorted(outcomes.items())
        if outcome.status == "ok" and outcome.figures
    }
    rows, last_best = [], (math.inf, math.inf)
    for place, number in enumerate(sorted(costs, key=costs.__getitem__), 1):
        if costs[number][1] < last_best[1]:
            last_best = costs[number]
        rows.append(Row(number, points[number], outcomes[number], place, costs[number] == last_best))
    return rows + [Row(n, points[n], outcomes[n]) for n in sorted(outcomes) if n not in costs]
