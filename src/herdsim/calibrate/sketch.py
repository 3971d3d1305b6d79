"""Shorter programs from which a long one's cycles can be extrapolated.

A fit tries each program on dozens of devices. Sketches only steer it: every reported figure is from a whole run.
"""

import copy
import dataclasses
import math

from herdsim.compiler.mapping.design import sites
from herdsim.simulator.engine.estimate import count_events
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.layout import configurations
from herdsim.simulator.program.model import Configuration, Launch, Loop, Program, Transfer, walk
from herdsim.simulator.program.queries import static_trips

Sketch = list[tuple[float, Program]]
"""The estimate is the weighted sum of these programs' cycles."""

_ENOUGH_EVENTS = 1500
_FEWEST_TRIPS = 2


def sketch(program: Program) -> Sketch:
    """Launches that follow each other are sketched one by one. A resident design is left whole."""
    placed = configurations(program)
    in_turn = [entry for entry in program.body if isinstance(entry, Configuration)]
    if _events(program) <= 4 * _ENOUGH_EVENTS or any(one.is_resident for one in placed):
        return [(1.0, program)]
    if len(placed) > 1 and placed == in_turn:
        alone = ([e for e in program.body if e is one or e not in placed] for one in placed)
        return [part for body in alone for part in sketch(dataclasses.replace(program, body=body))]
    return _shortened(program) if len(placed) == 1 else [(1.0, program)]


def _shortened(program: Program) -> Sketch:
    tiles, program = _first_tile(program)
    trips = max((static_trips(loop) or 0 for loop in _outer_loops(program)), default=0)
    few = max(_FEWEST_TRIPS, trips * _ENOUGH_EVENTS // max(_events(program), 1))
    if 3 * few >= trips:
        return [(tiles, program)]
    # The straight line through the cycles of `few` trips and of twice as many.
    reach = trips / few - 1
    return [(tiles * (1 - reach), _cut(program, trips, few)), (tiles * reach, _cut(program, trips, 2 * few))]


def _events(program: Program) -> int:
    return count_events(program.body, once_if_repeating=True)


def _first_tile(program: Program) -> tuple[float, Program]:
    """If the program is one launch whose points repeat: how many tiles it has, and a copy that runs one."""
    twin = copy.deepcopy(program)
    launches = [site for site in sites(twin.body) if isinstance(site.instruction, Launch)]
    launch = launches[0].instruction if len(launches) == 1 and not launches[0].loops else None
    if not isinstance(launch, Launch) or not launch.repeats:
        return 1, program
    tile = launch.tile or (1,) * len(launch.shape)
    sizes = [size for size in launch.shape if isinstance(size, int)]
    if len(sizes) < len(tile) or math.prod(sizes) <= math.prod(tile):
        return 1, program
    launch.shape = tile
    return math.prod(sizes) / math.prod(tile), twin


def _outer_loops(program: Program) -> list[Loop]:
    return [
        site.instruction
        for site in sites(program.body)
        if isinstance(site.instruction, Loop) and not site.loops
    ]


def _cut(program: Program, trips: int, few: int) -> Program:
    twin = copy.deepcopy(program)
    cut = [loop for loop in _outer_loops(twin) if static_trips(loop) == trips]
    for loop in cut:
        loop.upper = ex.add(loop.lower, ex.mul(loop.step, few))
    # A task that took in the whole loop ends with it.
    for entry in walk(cut):
        if isinstance(entry, Transfer) and entry.trips_per_task % trips == 0:
            entry.trips_per_task = entry.trips_per_task // trips * few
    return twin
