"""Decides what L1 that is allocated outside a herd means: a slice for each core, a copy for each, or shared."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from herdsim.compiler.mapping.design import Design, Site, Touch, allocations, may_hold, returned, users_of
from herdsim.simulator.device.model import Tile
from herdsim.simulator.program import dtypes
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.model import Barrier, Buffer, Configuration, Herd, walk
from herdsim.simulator.program.ranges import Bounds, Ranges, bounds_modulo, phase

Box = tuple[tuple[int, int], ...]


class Use(NamedTuple):
    """One core's share in one access."""

    herd: Herd
    core: Tile
    touch: Touch
    box: Box


def classify_segment_l1(design: Design, configuration: Configuration) -> None:
    """Fill in `l1_slices`, `shared` and `locked`."""
    users, in_sections = users_of(configuration), {holders.buffer for holders in design.sections.values()}
    for number, site in allocations(configuration).items():
        buffer = design.buffers[number]
        if buffer.level != "L1" or site.herd is not None or number in design.pins:
            continue
        uses = uses_of(design, number, users.get(number, []))
        by_controller = number in returned(design) or any(user.herd is None for user in users.get(number, ()))
        everything, written = _boxes(uses), _boxes(use for use in uses if use.touch.writes)
        has_barrier = any(isinstance(entry, Barrier) for entry in walk({use.herd for use in uses}))
        if _disjoint(everything):
            holders = everything
        elif by_controller or _communicate(uses, written, has_barrier):
            buffer.shared = True
            buffer.locked = bool(written) and number in in_sections and not by_controller
            whole = tuple((0, size - 1) for size in buffer.shape)
            covered = _disjoint(written) and sum(map(_volume, written.values())) == _volume(whole)
            holders = written if covered else {next(iter(written or everything)): whole}
        else:
            holders = {}
            design.l1_slices[number] = dict.fromkeys(everything, buffer.size_bytes)
        itemsize = dtypes.itemsize(buffer.dtype)
        design.l1_slices.setdefault(number, {core: _volume(box) * itemsize for core, box in holders.items()})
        if by_controller:
            buffer.shared = True
            if sum(design.l1_slices[number].values()) < buffer.size_bytes:
                first = next(iter(everything), (0, 1 + design.device.memtile_rows))
                design.l1_slices[number] = {first: buffer.size_bytes}


def hands_on(uses: list[Use]) -> bool:
    """Whether one core may write what another touches."""
    return any(use.touch.writes for use in uses) and not _disjoint(_boxes(uses))


def _communicate(uses: list[Use], written: dict[Tile, Box], has_barrier: bool) -> bool:
    if len({use.herd.name for use in uses}) > 1:
        return True
    only_reading = {use.core for use in uses} - written.keys()
    return bool(written) and (bool(only_reading) or (has_barrier and _disjoint(written)))


def uses_of(design: Design, number: int, users: list[Site]) -> list[Use]:
    found: list[Use] = []
    for site in users:
        herd, issuers = site.herd, list(site.issuers())
        for touch in design.touches[site.instruction]:
            if herd is not None and number in touch.view.buffers:
                cores = {core: ids for core, ids in issuers if core and may_hold(touch.guards, ids)}
                boxes = _boxes_of(design.buffers[number], *touch.every_byte(site), herd, cores.values())
                found += (Use(herd, core, touch, box) for core, box in zip(cores, boxes, strict=True))
    return found


def _boxes_of(
    buffer: Buffer, address: Expr, ranges: Ranges, herd: Herd, cores: Iterable[dict[str, Expr]]
) -> Iterator[Box]:
    """For each core, the lowest and highest index that it reaches along each dimension.

    Where its ids only shift the address, the rest of it is worked out once for all the cores.
    """
    strides = [
        math.prod(buffer.shape[i + 1 :]) * dtypes.itemsize(buffer.dtype) for i in range(len(buffer.shape))
    ]
    dims = list(zip(buffer.shape, strides, strict=True))
    terms, constant = ex.linear(address)
    own = {term: terms.pop(term) for term in list(terms) if ex.variables(term).intersection(herd.ids)}
    common, by_id = ex.from_linear(terms, constant), ex.from_linear(own, 0)

    @functools.cache
    def spans(moving: Expr) -> list[Bounds | None]:
        return [
            bounds_modulo(moving, ranges, size * stride) if size * stride else None for size, stride in dims
        ]

    for ids in cores:
        part = ex.substitute(by_id, ids)
        shift, moving = (part, common) if isinstance(part, int) else (0, ex.add(common, part))
        box = []
        for (size, stride), span in zip(dims, spans(moving), strict=True):
            reach = span and phase((span[0] + shift, span[1] + shift), size * stride)
            box.append((reach[0] // stride, reach[1] // stride) if reach else (0, size - 1))
        yield tuple(box)


def _boxes(uses: Iterable[Use]) -> dict[Tile, Box]:
    boxes: dict[Tile, Box] = {}
    for use in uses:
        pairs = zip(boxes.get(use.core, use.box), use.box, strict=True)
        boxes[use.core] = tuple((min(a[0], b[0]), max(a[1], b[1])) for a, b in pairs)
    return boxes


def _volume(box: Box) -> int:
    return math.prod(high - low + 1 for low, high in box)


def _disjoint(boxes: dict[Tile, Box]) -> bool:
    return all(
        any(p[1] < q[0] or q[1] < p[0] for p, q in zip(a, b, strict=True))
        for a, b in itertools.combinations(boxes.values(), 2)
    )
