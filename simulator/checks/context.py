"""Says where in a run something happened: the launch point, the core and the trip of each loop."""

import dataclasses
from typing import Any

from herdsim.simulator.device.model import Tile
from herdsim.simulator.diagnostics import HerdsimError
from herdsim.simulator.program.model import Launch

_MARK = "\nat "


def describe(tile: Tile | None, trip: Any) -> str:
    """Trips count from 0, as loop variables do."""
    parts = []
    while trip is not None:
        trip, scope, position = trip
        if isinstance(scope, Launch):
            parts.append(f"launch point {position if len(position) > 1 else position[0]}")
        else:
            parts.append(f"trip {position} of the loop at line {scope.location.line}")
    return ", ".join([f"core {tile}"] * (tile is not None) + parts[::-1])


def in_context(problem: HerdsimError, tile: Tile | None, trip: Any) -> HerdsimError:
    first, *others = problem.diagnostics
    where = describe(tile, trip)
    if where and not getattr(problem, "placed", False):
        problem.args = (dataclasses.replace(first, message=f"{first.message}{_MARK}{where}"), *others)
    problem.placed = True  # type: ignore[attr-defined]
    return problem
