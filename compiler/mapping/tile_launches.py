"""Groups the points of a launch into tiles, which the controller issues together and waits for once."""

import math

from herdsim.compiler.mapping.design import Design, sites, written_by
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.model import Configuration, Launch, operands, walk
from herdsim.simulator.program.queries import address

# The real compiler has no such bound. Past it the waits no longer count, and a timing-only run could skip less.
_MOST_POINTS = 16


def tile_launches(design: Design, configuration: Configuration) -> None:
    for site in sites(configuration.body):
        launch = site.instruction
        if not isinstance(launch, Launch) or launch not in design.launch_tiles:
            continue
        static = all(isinstance(size, int) for size in launch.shape)
        if static and launch.repeats and _points_are_independent(design, launch):
            launch.tile = _tile(launch, design.launch_tiles[launch])


def _points_are_independent(design: Design, launch: Launch) -> bool:
    """No point reads what another writes to L3, and each writes a place of its own."""
    inside = list(walk(launch.body))
    written = {number for number in written_by(inside) if design.buffers[number].level == "L3"}
    return all(
        not operand.reads and set(launch.ids) <= ex.variables(address(operand.view))
        for instruction in inside
        for operand in operands(instruction)
        if written.intersection(operand.view.buffers)
    )


def _tile(launch: Launch, sizes: tuple[int, ...]) -> tuple[int, ...]:
    """The largest factor of each dimension that its size allows."""
    tile: list[int] = []
    for wanted, extent in reversed(list(zip(sizes, launch.shape, strict=True))):
        assert isinstance(extent, int)
        most = min(wanted or _MOST_POINTS, _MOST_POINTS // math.prod(tile))
        tile.insert(0, max(size for size in range(1, most + 1) if extent % size == 0))
    return tuple(tile)
