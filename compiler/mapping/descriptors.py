"""Gives each transfer its descriptors, folds loops into shim tasks, and counts what each tile needs."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from herdsim.compiler.mapping.design import Design, Pin, Site, transfers
from herdsim.simulator.device.model import Tile
from herdsim.simulator.diagnostics import Diagnostic, Location, Related
from herdsim.simulator.program import dtypes, patterns
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.descriptors import Chain, dram_runs, encode
from herdsim.simulator.program.encoding import encode_transfer, tile_kind
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.model import Configuration, Launch, Loop, Port, Transfer, View
from herdsim.simulator.program.patterns import Dims
from herdsim.simulator.program.queries import address, static_dims, static_trips

_FEWER_TRANSFERS = "use fewer, more regular transfers, in loops and not unrolled"


def assign_descriptors(design: Design, configuration: Configuration) -> None:
    every = [site for site in transfers(configuration) if site.transfer.routes]
    sides: dict[tuple[str, bool], list[Site]] = {}
    for site in every:
        sides.setdefault((site.transfer.channel, site.transfer.put), []).append(site)
    for site in every:
        transfer, dims = site.transfer, static_dims(site.transfer.view)
        if dims is None:
            continue
        buffer = design.buffers[transfer.view.buffers[0]]
        chain = transfer.descriptors = encode_transfer(transfer, buffer, dims, design.device)
        if chain.size > 1:
            message = (
                f"the transfer {'from' if transfer.put else 'to'} {buffer.name} takes {chain.size:,} descriptors "
                f"on a {tile_kind(buffer)}, because {chain.reason}\n{chain}"
            )
            design.report(Diagnostic("note", "dma-limit", message, transfer.location))
        if buffer.level == "L3" and transfer.routes[0].port.kind == "dma" and chain.size:
            beside = sides[transfer.channel, transfer.put]
            _fold_loops(design, site, dims, beside, stated=configuration.is_resident)
    _mark_spans(every)
    # A design that states its rings and locks has had them counted as it states them.
    if not configuration.is_resident:
        _count_resources(design, [site.transfer for site in every])


def _fold_loops(design: Design, site: Site, dims: Dims, beside: list[Site], *, stated: bool) -> None:
    """The loops around a shim transfer become dimensions of its task, as far as the address is linear in them.

    A design whose tasks are `stated` keeps them as they are. Those `beside` it share its side of its channel.
    """
    transfer, itemsize = site.transfer, dtypes.itemsize(site.transfer.view.dtype)
    terms, _ = ex.linear(address(transfer.view))
    irregular = ex.variables(*site.guards, *transfer.indices, *(t for t in terms if not isinstance(t, str)))
    streams = {route.stream for route in transfer.routes}

    def is_rival(other: Site) -> bool:
        return other is not site and not streams.isdisjoint(route.stream for route in other.transfer.routes)

    known = {*site.ranges, *(loop.variable for loop in site.loops)}
    loops: list[tuple[int, int]] = []
    foldable = not stated and ex.variables(*terms) <= known
    for parent, variable, count, step, lower in _repetitions(site) if foldable else ():
        stride = ex.mul(terms.get(variable, 0), step)
        if not count or not isinstance(stride, int) or stride % design.device.shim.alignment_bytes:
            break
        if variable in irregular or any(parent in other.parents and is_rival(other) for other in beside):
            break
        loops.insert(0, (count, stride // itemsize))
        irregular |= ex.variables(lower)
    walk, trips = (*loops, *dims), math.prod(count for count, _ in loops)
    needed = encode(walk, itemsize, design.device.shim).size
    transfer.trips_per_task, transfer.task_descriptors = max(1, trips // needed), max(1, needed // trips)
    transfer.run_bytes, transfer.gap_bytes = dram_runs(patterns.in_bytes(walk, itemsize))


def _repetitions(site: Site) -> Iterator[tuple[Loop | Launch, str, int | None, Expr, Expr]]:
    """From the inside out, each loop and each dimension of a launch's tile: variable, trips, step and start."""
    for parent in reversed(site.parents):
        if isinstance(parent, Loop):
            yield parent, parent.variable, static_trips(parent), parent.step, parent.lower
        elif isinstance(parent, Launch):
            for variable, size in reversed(list(zip(parent.ids, parent.tile, strict=False))):
                yield parent, variable, size, 1, 0
            if parent.ids:
                return


def _mark_spans(every: list[Site]) -> None:
    """Channels that walk one buffer in step, each from its own column, load DRAM as one longer run does."""
    beside: dict[object, tuple[list[Transfer], set[int]]] = {}
    for site in every:
        transfer = site.transfer
        if transfer.run_bytes and transfer.gap_bytes:
            key = transfer.view.buffers, transfer.put, transfer.run_bytes, transfer.gap_bytes, site.parents
            members, columns = beside.setdefault(key, ([], set()))
            members.append(transfer)
            for _, ids in site.issuers():
                start = ex.linear(ex.substitute(address(transfer.view), ids))[1]
                columns.add(start % transfer.gap_bytes // transfer.run_bytes)
    for members, columns in beside.values():
        for transfer in members:
            transfer.span_bytes = transfer.run_bytes * len(columns)


def _check_halves(
    design: Design, tile: Tile, users: dict[tuple[Port, View, Chain], tuple[int, Transfer]]
) -> None:
    """A memtile's even channels reach one half of its descriptors, and its odd channels the other.

    The real compiler may number the channels otherwise, so only a given number ties a channel to its half.
    """
    needs: Counter[Port] = Counter()
    given = set()
    for (port, _, _), (count, transfer) in users.items():
        needs[port] += count
        given |= {port} if design.pins.get(transfer, Pin()).channel is not None else set()
    even = {sum(needs[port] for port in given if port.number % 2 == 0)}
    for port in needs.keys() - given:
        even |= {total + needs[port] for total in even}
    whole = design.device.memtile.descriptors
    least = min(max(total, needs.total() - total) for total in even)
    if needs.total() <= whole and least > whole // 2:
        busiest = needs.most_common(1)[0][0]
        location = next(transfer.location for key, (_, transfer) in users.items() if key[0] == busiest)
        message = (
            f"memtile {tile} needs {least} descriptors on its even or its odd channels, and those reach "
            f"{whole // 2} of its {whole}; the run goes on\n{busiest} alone takes {needs[busiest]}"
        )
        design.report(Diagnostic("warning", "channel-limit", message, location, hint=_FEWER_TRANSFERS))


def _count_resources(design: Design, every: list[Transfer]) -> None:
    """A shim's descriptors are reprogrammed as it goes. A core's and a memtile's have to be there all at once."""
    descriptors: dict[Tile, dict[Any, tuple[int, Transfer]]] = {}
    locks: dict[Tile, dict[Any, tuple[int, Transfer]]] = {}
    for transfer in every:
        buffer = design.buffers[transfer.view.buffers[0]]
        if buffer.level == "L3" or not transfer.descriptors:
            continue
        for port in (route.port for route in transfer.routes if route.port.kind == "dma"):
            key, count = (port, transfer.view, transfer.descriptors), transfer.descriptors.size
            descriptors.setdefault(port.tile, {})[key] = count * buffer.copies, transfer
            # One lock says that a buffer is full, and one that it is free.
            locks.setdefault(port.tile, {})[buffer] = 2, transfer
    for tile, users in descriptors.items():
        if design.device.kind_of(tile) == "memtile":
            _check_halves(design, tile, users)
    for resource, tiles in (("descriptors", descriptors), ("locks", locks)):
        reported = set()
        for tile, users in tiles.items():
            kind = design.device.kind_of(tile)
            needed = sum(count for count, _ in users.values())
            available = getattr(design.device.limits(kind), resource)
            lines: Counter[Location] = Counter()
            for count, transfer in sorted(users.values(), key=lambda user: -user[0]):
                lines[transfer.location] += count
            if needed > available and tuple(lines) not in reported:
                reported.add(tuple(lines))
                message = f"{kind} {tile} needs {needed:,} {resource} and has {available}; the run goes on"
                related = tuple(Related(location, f"takes {count:,}") for location, count in lines.items())
                place, others = related[0].location, related[1:8]
                design.report(
                    Diagnostic("warning", "channel-limit", message, place, others, _FEWER_TRANSFERS)
                )
