"""Gives each herd its cores. Herds of one name are the same cores."""

import itertools
import math
from collections.abc import Iterator

from herdsim.compiler.mapping.design import Design, sites
from herdsim.simulator.device.model import Tile
from herdsim.simulator.diagnostics import HerdsimError, Related, error
from herdsim.simulator.program.model import Configuration, Herd, Segment

Shape = tuple[int, int]


def _footprint(herd: Herd) -> Shape:
    """Columns and rows. The first id runs along the columns."""
    return math.prod(herd.shape[:1]), math.prod(herd.shape[1:])


def place_herds(design: Design, configuration: Configuration) -> None:
    groups: dict[tuple[object, ...], list[Herd]] = {}
    for site in sites(configuration.body):
        if isinstance(site.instruction, Herd):
            copies = (
                design.copy_of.get(parent, ()) for parent in site.parents if isinstance(parent, Segment)
            )
            groups.setdefault((*itertools.chain(*copies), site.instruction.name), []).append(site.instruction)
    shapes = {
        key: (max(_footprint(herd)[0] for herd in herds), max(_footprint(herd)[1] for herd in herds))
        for key, herds in groups.items()
    }
    device, taken = design.device, 0
    for key, (columns, rows) in shapes.items():
        too_wide = not device.free_placement and (columns > design.columns or rows > device.core_rows)
        if too_wide or taken + columns * rows > design.columns * device.core_rows:
            earlier = [groups[other][0] for other in itertools.takewhile(key.__ne__, groups)]
            raise _does_not_fit(design, max(groups[key], key=_footprint), [] if too_wide else earlier)
        taken += columns * rows
    first_row = 1 + device.memtile_rows
    free = dict.fromkeys(
        itertools.product(range(design.columns), range(first_row, first_row + device.core_rows))
    )
    for key in sorted(groups, key=lambda key: -math.prod(shapes[key])):
        columns, rows = shapes[key]
        # Routing is not modelled, so where no free rectangle is left, any free cores will do.
        cores = next(_rectangles(free, shapes[key]), None) or list(itertools.islice(free, columns * rows))
        for core in cores:
            del free[core]
        for herd in groups[key]:
            width, height = _footprint(herd)
            herd.cores = tuple(cores[x * rows + y] for x in range(width) for y in range(height))


def _rectangles(free: dict[Tile, None], shape: Shape) -> Iterator[list[Tile]]:
    for column, row in free:
        cores = [(column + x, row + y) for x in range(shape[0]) for y in range(shape[1])]
        if all(core in free for core in cores):
            yield cores


def _does_not_fit(design: Design, herd: Herd, earlier: list[Herd]) -> HerdsimError:
    device, (columns, rows) = design.device, _footprint(herd)
    array = f"{device.name} has {design.columns} columns of {device.core_rows} cores"
    if design.columns < device.columns:
        array += f" with num_device_cols={design.columns}"
    taken = sum(math.prod(other.shape) for other in earlier)
    message = f"the herd {herd.name.removeprefix('herd ')} needs {columns} x {rows} cores, and {array}"
    message += f", of which other herds take {taken}" if earlier else ""
    hint = (
        f"use at most {design.columns} x {device.core_rows} cores in all, and loop over the rest of the work"
    )
    if earlier:
        hint += ", or give herds that take turns the same name"
    elif rows <= design.columns and columns <= device.core_rows:
        hint = f"swap its sizes: {rows} x {columns} fits"
    related = [
        Related(other.location, f"{other.name} takes {math.prod(other.shape)}") for other in earlier[:8]
    ]
    return error("does-not-fit", message, herd.location, related=related, hint=hint)
