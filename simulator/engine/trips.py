"""Where in a run an issuer is: its launch point, and its trip of each loop."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

from herdsim.simulator.device.model import Tile
from herdsim.simulator.diagnostics import HerdsimError
from herdsim.simulator.program.model import Launch, Loop, Ring

Trip = tuple[Any, ...] | None
"""The Trip of the scope outside, then the innermost loop or launch, the number of its trip, and its Countdown.

One that is only to be described may have no Countdown, and then gives a launch's point in place of the number.
"""


class Countdown:
    """One run of a loop or of a launch, some of whose trips may be skipped. `values` are those of its counter.

    A launch counts the points of its `shape`. The last `spare` trips differ from the others. `ticked` and `history`
    are for whoever looks for a period.
    """

    __slots__ = ("begun", "history", "issuer", "scope", "shape", "spare", "ticked", "total", "values")

    def __init__(
        self, scope: Loop | Launch, values: range, issuer: object, shape: tuple[int, ...] = ()
    ) -> None:
        self.scope, self.values, self.issuer, self.shape = scope, values, issuer, shape
        self.total = max(0, -((values.start - values.stop) // values.step))
        self.begun = self.spare = self.ticked = 0
        self.history: Any = None

    def point(self, number: int) -> tuple[int, ...]:
        return tuple(number // math.prod(self.shape[i + 1 :]) % size for i, size in enumerate(self.shape))


def levels(trip: Trip) -> Iterator[tuple[Countdown, int]]:
    """Each run of a loop or a launch with the number of its trip, the innermost first."""
    while trip is not None:
        trip, _, number, loop = trip
        yield loop, number


def advance_of(before: Trip, after: Trip, steps: dict[Countdown, int]) -> bool:
    """Whether one trip is another some trips later in one of its loops, by as many as `steps` has or gets for that."""
    if before is None or after is None:
        return before is after
    old, new = before[3], after[3]
    if old is not new:
        return (
            old.scope is new.scope
            and before[2:3] == after[2:3]
            and old.values == new.values
            and advance_of(before[0], after[0], steps)
        )
    # One run of a loop stands in another trip of those around it only if a skip has moved it there.
    step = after[2] - before[2]
    return before[0] == after[0] and (not step or steps.setdefault(new, step) == step)


def unwind(trip: Trip) -> list[tuple[Loop | Launch, Any]]:
    """Each scope with its count or its point, the outermost first."""
    found = []
    while trip is not None:
        trip, scope, position, *loop = trip
        found.append((scope, loop[0].point(position) if loop and loop[0].shape else position))
    return found[::-1]


def counters(trip: Trip) -> dict[str, int]:
    """The registers that hold the counters, with their values."""
    found: dict[str, int] = {}
    for loop, number in levels(trip):
        if isinstance(loop.scope, Launch):
            found.update(zip(loop.scope.ids, loop.point(number), strict=True))
        else:
            found[loop.scope.variable] = loop.values.start + number * loop.values.step
    return found


def describe(tile: Tile | None, trip: Trip) -> str:
    """Trips count from 0, as loop variables do."""
    parts = [f"core {tile}"] * (tile is not None)
    for scope, position in unwind(trip):
        if isinstance(scope, Launch):
            parts.append(f"launch point {position if len(position) > 1 else position[0]}")
        else:
            kind = "ring" if isinstance(scope, Ring) else "loop"
            parts.append(f"trip {position} of the {kind} at line {scope.location.line}")
    return ", ".join(parts)


def in_context(problem: HerdsimError, tile: Tile | None, trip: Trip) -> HerdsimError:
    """Add the core and the trip to an error, unless an inner issuer has."""
    first, *others = problem.diagnostics
    where = describe(tile, trip)
    if where and not getattr(problem, "placed", False):
        problem.args = (dataclasses.replace(first, message=f"{first.message}\nat {where}"), *others)
    problem.placed = True  # type: ignore[attr-defined]
    return problem
