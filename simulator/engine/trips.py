"""Where in a run an issuer is: its launch point, and its trip of each loop."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from herdsim.simulator.device.model import Tile
from herdsim.simulator.diagnostics import HerdsimError
from herdsim.simulator.program.model import Launch, Loop, Ring

Trip = tuple[Any, ...] | None
"""The Trip of the scope outside, then the innermost loop or launch, and then its count or its point."""


class Countdown:
    """The trips of a loop or the points of a launch, of which some may be skipped on the way."""

    def __init__(self, scope: Loop | Launch, total: int) -> None:
        self.scope, self.begun, self.total = scope, 0, total

    def __iter__(self) -> Iterator[int]:
        while self.begun < self.total:
            self.begun += 1
            yield self.begun - 1


def unwind(trip: Trip) -> list[tuple[Loop | Launch, Any]]:
    """Each scope with its count or its point, the outermost first."""
    found = []
    while trip is not None:
        trip, scope, position = trip
        found.append((scope, position))
    return found[::-1]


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
