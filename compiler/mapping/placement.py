"""Gives each herd its cores. Herds of one name are the same cores."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from herdsim.compiler.mapping.design import Design, Region, Site, sites
from herdsim.compiler.toolchain import REFERENCE
from herdsim.simulator.device.model import Tile
from herdsim.simulator.diagnostics import Diagnostic, HerdsimError, Related, error
from herdsim.simulator.program.model import Configuration, Herd

Shape = tuple[int, int]


def _footprint(herd: Herd) -> Shape:
    """Columns and rows. The first id runs along the columns."""
    return math.prod(herd.shape[:1]), math.prod(herd.shape[1:])


class _Group(NamedTuple):
    """The herds that are the same cores, and the site of the first."""

    site: Site
    herds: list[Herd]

    @property
    def shape(self) -> Shape:
        columns, rows = zip(*map(_footprint, self.herds), strict=True)
        return max(columns), max(rows)

    def take(self, cores: list[Tile], free: dict[Tile, None]) -> None:
        """`cores` go column by column."""
        rows = self.shape[1]
        for core in cores:
            del free[core]
        for herd in self.herds:
            width, height = _footprint(herd)
            herd.cores = tuple(cores[x * rows + y] for x in range(width) for y in range(height))


def place_herds(design: Design, configuration: Configuration) -> None:
    """Herds that have their cores keep them. Pinned herds come next, and then the others, the largest first."""
    device, free = design.device, dict.fromkeys(design.cores())
    by_name: dict[object, _Group] = {}
    for site in sites(configuration.body):
        if isinstance(herd := site.instruction, Herd) and not herd.cores:
            by_name.setdefault((design.copy_around(site), herd.name), _Group(site, [])).herds.append(herd)
        elif isinstance(herd, Herd):
            free = {core: None for core in free if core not in herd.cores}
    groups, room = list(by_name.values()), len(free)
    for position, group in enumerate(groups):
        columns, rows = group.shape
        too_wide = not device.free_placement and (columns > design.columns or rows > device.core_rows)
        room -= columns * rows
        if too_wide or room < 0:
            earlier = [] if too_wide else [other.herds[0] for other in groups[:position]]
            raise _does_not_fit(design, max(group.herds, key=_footprint), earlier)
    unpinned = [group for group in groups if not _place_pinned(design, group, groups, free)]
    for group in sorted(unpinned, key=lambda group: -math.prod(group.shape)):
        wanted = _in_region(design, group, free)
        if len(wanted) < math.prod(group.shape):
            problem = f"its segment's x_loc, y_loc, x_size and y_size leave {len(wanted)} free cores for it"
            _report_misplaced(design, group, problem, "rejects this")
            wanted = free
        # Routing is not modelled, so where no free rectangle is left, any free cores will do.
        scattered = list(itertools.islice(wanted, math.prod(group.shape)))
        group.take(next(_rectangles(wanted, group.shape), scattered), free)


def _first_column(design: Design, site: Site) -> int:
    """Each copy of an unrolled segment has an equal share of the columns, and counts them from 0."""
    copies = (design.copies[parent] for parent in site.parents if parent in design.copies)
    return sum(copy.number * (design.columns // copy.total) for copy in copies)


def _in_region(design: Design, group: _Group, cores: dict[Tile, None]) -> dict[Tile, None]:
    """Those of some cores that the herd's segment may take."""
    region = design.regions.get(group.site.segment, Region()) if group.site.segment else Region()
    if region == Region() or design.device.free_placement:
        return cores
    left = _first_column(design, group.site) + (region.column or 0)
    bottom = 1 + design.device.memtile_rows if region.row is None else region.row
    columns = range(left, left + (region.columns or design.columns))
    rows = range(bottom, bottom + (region.rows or design.device.core_rows))
    return {core: None for core in cores if core[0] in columns and core[1] in rows}


def _place_pinned(design: Design, group: _Group, groups: list[_Group], free: dict[Tile, None]) -> bool:
    """Whether the group is pinned to cores that it can have. If so it takes them, and if not it loses its pins."""
    pins = list(dict.fromkeys(design.pins.pop(herd) for herd in group.herds if herd in design.pins))
    if not pins or design.device.free_placement:
        return False
    corner = _first_column(design, group.site) + (pins[0].column or 0), pins[0].row or 0
    cores = _rectangle(corner, group.shape)
    rivals = [other for other in groups if not set(other.herds[0].cores).isdisjoint(cores)]
    if len(pins) > 1:
        problem = "the herds of this name are pinned to different cores"
        _report_misplaced(design, group, problem, "reports an error")
    elif rivals:
        # The real compiler places each segment alone, so only a clash within one is a fault of the program.
        if rivals[0].site.segment is group.site.segment is not None:
            _report_misplaced(design, group, f"its pin {corner} overlaps the herd {rivals[0].herds[0].name}")
    elif not _in_region(design, group, free).keys() >= set(cores):
        outside = "its segment" if free.keys() >= set(cores) else f"the cores of {design.device.name}"
        _report_misplaced(design, group, f"its pin {corner} puts it outside {outside}")
    else:
        group.take(cores, free)
        design.pins |= dict.fromkeys(group.herds, pins[0])
        return True
    return False


def _report_misplaced(
    design: Design, group: _Group, problem: str, real: str = "does not keep such a pin"
) -> None:
    herd = group.herds[0]
    message = (
        f"the herd {herd.name.removeprefix('herd ')} cannot be where x_loc and y_loc ask: {problem}\n"
        f"{REFERENCE} {real}; here the herd takes other cores"
    )
    hint = f"x_loc counts columns from 0, and the lowest y_loc of a core is {1 + design.device.memtile_rows}"
    design.report(Diagnostic("warning", "toolchain", message, herd.location, hint=hint))


def _rectangle(corner: Tile, shape: Shape) -> list[Tile]:
    return [(corner[0] + x, corner[1] + y) for x in range(shape[0]) for y in range(shape[1])]


def _rectangles(free: dict[Tile, None], shape: Shape) -> Iterator[list[Tile]]:
    candidates = (_rectangle(corner, shape) for corner in free)
    return (cores for cores in candidates if all(core in free for core in cores))


def _does_not_fit(design: Design, herd: Herd, earlier: list[Herd]) -> HerdsimError:
    device, (columns, rows) = design.device, _footprint(herd)
    array = f"{device.name} has {design.columns} columns of {device.core_rows} cores"
    if design.columns < device.columns:
        array += f" with num_device_cols={design.columns}"
    taken = sum(math.prod(other.shape) for other in earlier)
    message = f"the herd {herd.name.removeprefix('herd ')} needs {columns} x {rows} cores, and {array}"
    message += f", of which other herds take {taken}" if earlier else ""
    hint = f"use at most {design.columns} x {device.core_rows} cores in all"
    hint += ", and loop over the rest of the work"
    if earlier:
        hint += ", or give herds that take turns the same name"
    elif rows <= design.columns and columns <= device.core_rows:
        hint = f"swap its sizes: {rows} x {columns} fits"
    related = [
        Related(other.location, f"{other.name} takes {math.prod(other.shape)}") for other in earlier[:8]
    ]
    return error("does-not-fit", message, herd.location, related=related, hint=hint)
