"""Groups the points of a launch into tiles, which the controller issues together and waits for once.

The sizes come from `air.shim_dma_tile_sizes`, which is where the backend's `runtime_loop_tiling_sizes` ends up.
"""

import math

from herdsim.compiler.ir.ops import constant_of
from herdsim.compiler.mapping.design import Design, sites, written_by
from herdsim.simulator.diagnostics import error
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.model import Configuration, Launch, operands, walk
from herdsim.simulator.program.queries import address

TILE_SIZES = "air.shim_dma_tile_sizes"

# The real compiler has no such bound. Past it the waits no longer count, and a timing-only run could skip less.
_MOST_POINTS = 16


def tile_launches(design: Design, configuration: Configuration) -> None:
    for site in sites(configuration.body):
        launch = site.instruction
        if not isinstance(launch, Launch) or (sizes := design.origins[launch].attr(TILE_SIZES)) is None:
            continue
        if not _are_tile_sizes(sizes):
            hint = "give a positive size for each dimension of the grid, or the single size 0 for no tiling"
            raise error("invalid", f"{TILE_SIZES} is {sizes!r}", launch.location, hint=hint)
        static = all(isinstance(size, int) for size in launch.shape)
        if static and launch.repeats and _points_are_independent(design, launch):
            launch.tile = _tile(design, launch, tuple(sizes))


def _are_tile_sizes(sizes: object) -> bool:
    if not isinstance(sizes, tuple | list) or not all(isinstance(size, int) for size in sizes):
        return False
    return tuple(sizes) == (0,) or min(sizes, default=0) > 0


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


def _tile(design: Design, launch: Launch, sizes: tuple[int, ...]) -> tuple[int, ...]:
    """The largest factor of each dimension that its size allows. Lowering has dropped the dimensions of 1."""
    given = design.origins[launch].group("sizes")
    kept = [position for position, size in enumerate(given) if constant_of(size) != 1]
    tile: list[int] = []
    for position, extent in reversed(list(zip(kept, launch.shape, strict=False))):
        assert isinstance(extent, int)
        wanted = sizes[position] if position < len(sizes) else sizes[0] if len(sizes) == 1 else 1
        most = min(wanted or _MOST_POINTS, _MOST_POINTS // math.prod(tile))
        tile.insert(0, max(size for size in range(1, most + 1) if extent % size == 0))
    return tuple(tile)
