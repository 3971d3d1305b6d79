"""Warns of cores that work together in a way that the array's wiring does not allow.

Only what the program fixes counts: where a core lies in its herd, and where a pinned herd lies. A herd that herdsim
was free to place may lie anywhere, so it is at fault only if no place at all would do.
"""

import itertools
from typing import NamedTuple

from herdsim.compiler.mapping.connections import Connection, End
from herdsim.compiler.mapping.design import Design, Site, users_of
from herdsim.compiler.mapping.segment_l1 import hands_on, uses_of
from herdsim.compiler.toolchain import REFERENCE
from herdsim.simulator.device.model import Tile
from herdsim.simulator.diagnostics import Diagnostic, Location, Related
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.model import Configuration

_EAST, _WEST, _NORTH, _SOUTH = (1, 0), (-1, 0), (0, 1), (0, -1)
_MOST_SHARERS = 4


class _Place(NamedTuple):
    """A core at `spot` in a `frame`: that of the herds of its name, or None, the array's, if those are pinned."""

    frame: object
    spot: Tile
    label: str


def _places(design: Design, site: Site) -> dict[Tile, _Place]:
    """The place of each core of the herd around an instruction."""
    herd = site.herd
    assert herd is not None
    rows, pinned = len(herd.cores) // herd.shape[0] if herd.shape else 1, herd in design.pins
    frame = None if pinned else (design.copy_around(site), herd.name)
    spots = {core: divmod(at, rows) for at, core in enumerate(herd.cores)}
    return {
        core: _Place(frame, core if pinned else spot, f"core {list(spot)} of {herd.name}")
        for core, spot in spots.items()
    }


def _step(start: Tile, end: Tile) -> Tile:
    return end[0] - start[0], end[1] - start[1]


def _warn(design: Design, message: str, places: list[Location], hint: str) -> None:
    first, *others = dict.fromkeys(places)
    related = tuple(Related(location, "this takes part") for location in others[:4])
    design.report(Diagnostic("warning", "hardware", message, first, related, hint))


def check_reach(design: Design, configuration: Configuration) -> None:
    if design.device.free_placement:
        return
    if design.device.architecture != "aie1":
        _check_cascades(design)
    for number, users in users_of(configuration).items():
        if design.buffers[number].shared:
            _check_shared_l1(design, number, users)
    reported: set[str] = set()
    for connection in design.connections:
        if connection.channel not in reported and _check_one_route(design, connection):
            reported.add(connection.channel)


def _is_certain(end: End) -> bool:
    """Whether it is a core's end, and that core is known to use this index."""
    known = (ex.substitute(expr, end.values) for expr in end.site.transfer.indices)
    return end.core is not None and all(isinstance(index, int) for index in known)


def _check_cascades(design: Design) -> None:
    """Each cascade narrows down how the frames at its two ends may lie to each other."""
    shifts: dict[tuple[object, object], set[Tile]] = {}
    partners: dict[tuple[Tile | None, bool], Tile | None] = {}
    for connection in design.connections:
        channel = design.channels[connection.channel]
        ends = [end for end in connection.ends if _is_certain(end)] if channel.kind == "cascade" else []
        for put, get in itertools.product(ends, ends):
            if not (put.core and get.core and put.site.transfer.put and not get.site.transfer.put):
                continue
            senders, receivers = _places(design, put.site), _places(design, get.site)
            source, target = senders[put.core], receivers[get.core]
            # Where the receiver's frame may begin, as seen from the sender's.
            allowed = {_step(_step(source.spot, target.spot), way) for way in (_EAST, _SOUTH)}
            if source.frame == target.frame:
                allowed &= {(0, 0)}
            else:
                allowed -= {_step(b.spot, a.spot) for a in senders.values() for b in receivers.values()}
            allowed &= shifts.get((source.frame, target.frame), allowed)
            shifts[source.frame, target.frame] = allowed
            shifts[target.frame, source.frame] = {_step(shift, (0, 0)) for shift in allowed}
            pairs = ((put.core, True), get.core), ((get.core, False), put.core)
            forks = any(partners.setdefault(port, other) != other for port, other in pairs)
            if forks or not allowed:
                problem = "a core has one cascade in and one out"
                if not allowed:
                    problem = "a cascade reaches only the neighbour to the east or to the south"
                    problem += ", and no placement of the two herds allows that" * (
                        source.frame != target.frame
                    )
                message = (
                    f"the cascade {channel.label} cannot go from {source.label} to {target.label}: {problem}"
                )
                hint = "send from [x, y] to [x + 1, y] or to [x, y - 1], or use a DMA channel"
                _warn(design, message, [end.site.transfer.location for end in (put, get)], hint)
                return


def _check_shared_l1(design: Design, number: int, users: list[Site]) -> None:
    """The buffer lies on one of its cores, and a core reaches the L1 to its north, south and west."""
    uses = uses_of(design, number, users)
    if not hands_on(uses):
        return
    every = {core: place for user in users if user.herd for core, place in _places(design, user).items()}
    places = [every[core] for core in dict.fromkeys(use.core for use in uses)]
    # On AIE1 it is the east in every other row.
    ways = {(0, 0), _NORTH, _SOUTH, _WEST, *[_EAST] * (design.device.architecture == "aie1")}
    frames = {place.frame for place in places}

    def has_home(frame: object) -> bool:
        spots = [place.spot for place in places if place.frame == frame]
        homes = set.intersection(*({(x + dx, y + dy) for dx, dy in ways} for x, y in spots))
        return bool(homes if len(frames) > 1 else homes.intersection(spots))

    if len(places) > _MOST_SHARERS or not all(map(has_home, frames)):
        buffer = design.buffers[number]
        message = (
            f"{len(places)} cores share {buffer.name}, and no one of them has an L1 that all the others reach\n"
            f"they are {', '.join(place.label for place in places[:5])}{', ...' * (len(places) > 5)}\n"
            f"{REFERENCE} silently gives each a copy of its own, so no data passes between them"
        )
        hint = "a core reaches its own L1 and that to its north, south and west; send the data over a channel"
        _warn(design, message, [buffer.location], hint)


def _check_one_route(design: Design, connection: Connection) -> bool:
    """Warn if several cores of a segment use one index. The real compiler connects only the last of them."""
    channel = design.channels[connection.channel]
    receivers = list(connection.gets.values()) if channel.kind in ("stream", "packet") else []
    for side in [connection.puts] * (channel.kind == "stream") + receivers:
        ends = [end for end in side if _is_certain(end) and design.buffers[end.buffer].level == "L1"]
        # The real compiler gives a herd outside any segment a segment of its own.
        scopes = [end.site.segment or end.site.herd for end in ends]
        cores = {end.core for end, scope in zip(ends, scopes, strict=True) if scope is scopes[0]}
        if len(cores) > 1 and not ends[0].site.transfer.is_dma:
            verb = "put to" if ends[0].site.transfer.put else "get from"
            message = (
                f"{len(cores)} cores {verb} the same index of {channel.label}, and a stream has one fixed route\n"
                f"here they take turns; {REFERENCE} connects one of them, and the others wait for ever"
            )
            hint = "give the channel an index for each core, or a broadcast_shape if all want the same data"
            _warn(design, message, [end.site.transfer.location for end in ends], hint)
            return True
    return False
