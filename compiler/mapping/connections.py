"""Pairs the puts and gets of each index of each channel."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from herdsim.compiler.mapping.design import Channel, Design, Site, may_hold, transfers
from herdsim.simulator.device.model import Tile
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.model import Configuration
from herdsim.simulator.program.queries import address
from herdsim.simulator.program.ranges import every_byte, phase_bounds, points

Index = tuple[int, ...]


class End(NamedTuple):
    """A transfer as one core, or the controller, does it for one channel index. `values` lead to that index."""

    site: Site
    core: Tile | None
    indices: Index
    values: dict[str, Expr]

    @property
    def buffer(self) -> int:
        return self.site.transfer.view.buffers[0]

    def part(self, parts: int, slab_bytes: int) -> int | None:
        """The one part of a split buffer that holds all of the transfer, if there is one."""
        byte, ranges = every_byte(self.site.transfer.view, self.site.ranges)
        reach = phase_bounds(ex.substitute(byte, self.values), ranges, parts * slab_bytes)
        return reach[0] // slab_bytes if reach and reach[0] // slab_bytes == reach[1] // slab_bytes else None

    def first_part(self, parts: int, slab_bytes: int) -> int:
        start = ex.substitute(address(self.site.transfer.view), self.values)
        start = ex.substitute(start, {name: values.start for name, values in self.site.ranges.items()})
        return start // slab_bytes % parts if isinstance(start, int) else 0


class Connection(NamedTuple):
    channel: str
    indices: Index
    puts: list[End]
    gets: dict[Index, list[End]]

    @property
    def ends(self) -> list[End]:
        return [*self.puts, *itertools.chain(*self.gets.values())]

    def peers(self, end: End) -> list[End]:
        return [other for other in self.ends if other.site.transfer.put != end.site.transfer.put]


def _ends(site: Site, channel: Channel) -> Iterator[End]:
    shape = channel.size if site.transfer.put else channel.broadcast_shape
    for core, ids in site.issuers():
        indices = [ex.substitute(index, ids) for index in site.transfer.indices]
        found: dict[Index, list[dict[str, Expr]]] = {}
        every_point = points(ex.variables(*indices), site.ranges)
        for point in every_point or ():
            index = tuple(ex.substitute(entry, point) for entry in indices)
            if may_hold(site.guards, ids | point) and all(isinstance(entry, int) for entry in index):
                found.setdefault(index, []).append(point)  # type: ignore[arg-type]
        if every_point is None:
            choices = ([i] if isinstance(i, int) else range(n) for i, n in zip(indices, shape, strict=True))
            found = {index: [] for index in itertools.product(*choices)}
        for index, leading in found.items():
            if all(0 <= i < n for i, n in zip(index, shape, strict=True)):
                yield End(site, core, index, ids | (leading[0] if len(leading) == 1 else {}))


def connect(design: Design, configuration: Configuration) -> list[Connection]:
    """A channel index with both its ends inside one copy of an unrolled segment is private to that copy."""
    by_copy: dict[tuple[str, Index, Index], list[End]] = {}
    for site in transfers(configuration):
        channel = design.channels[site.transfer.channel]
        copy = design.copy_around(site)
        for end in _ends(site, channel):
            scales = zip(end.indices, channel.size, channel.broadcast_shape, strict=True)
            index = end.indices if site.transfer.put else tuple(i * size // wide for i, size, wide in scales)
            by_copy.setdefault((site.transfer.channel, index, copy), []).append(end)
    one_sided: dict[tuple[str, Index], set[bool]] = {}
    for (name, index, _), ends in by_copy.items():
        if len(sides := {end.site.transfer.put for end in ends}) == 1:
            one_sided.setdefault((name, index), set()).update(sides)
    found: dict[tuple[str, Index, Index], Connection] = {}
    for (name, index, copy), ends in by_copy.items():
        # Ends elsewhere that have no partner but this copy make the channel public.
        is_one_sided = len({end.site.transfer.put for end in ends}) == 1
        public = is_one_sided or len(one_sided.get((name, index), ())) == 1
        connection = found.setdefault((name, index, () if public else copy), Connection(name, index, [], {}))
        for end in ends:
            side = connection.puts if end.site.transfer.put else connection.gets.setdefault(end.indices, [])
            side.append(end)
    connections: list[Connection] = []
    for connection in found.values():
        is_cascade = design.channels[connection.channel].kind == "cascade"
        connections += _links(connection) if is_cascade else [connection]
    return connections


def _links(cascade: Connection) -> list[Connection]:
    """A cascade is a wire between neighbours, so pairs of cores that use one index have a wire each."""
    gets = [end for ends in cascade.gets.values() for end in ends]
    senders, receivers = ({end.core for end in ends if end.core} for ends in (cascade.puts, gets))
    pairs = [(a, b) for a in sorted(senders) for b in receivers if abs(a[0] - b[0]) + abs(a[1] - b[1]) == 1]
    one_to_one = (
        len(pairs) == len(senders) == len(receivers) == len(dict(pairs)) == len({b for _, b in pairs})
    )
    if len(pairs) < 2 or not one_to_one or not all(end.core for end in cascade.ends):
        return [cascade]
    links = []
    for sender, receiver in pairs:
        taken = {index: [end for end in ends if end.core == receiver] for index, ends in cascade.gets.items()}
        links.append(cascade._replace(puts=[end for end in cascade.puts if end.core == sender], gets=taken))
    return links


def pair_ends(design: Design, configuration: Configuration) -> None:
    """Keep the connections, once no pass adds or moves a transfer any more."""
    design.connections = connect(design, configuration)


def l2_part(design: Design, end: End) -> tuple[int, int]:
    """The buffer and the part of it whose memtile serves a transfer."""
    split = design.splits.get(end.buffer)
    return end.buffer, end.first_part(*split) if split else 0


def flow(design: Design, connection: Connection) -> object:
    """What a connection has in common with those that take turns on its DMA channels at no cost.

    DMAs between the same buffer and the same cores are one chain of descriptors. Channels stay apart.
    """
    if not all(end.site.transfer.is_dma for end in connection.ends):
        return id(connection)

    def place(end: End) -> object:
        return end.core if design.buffers[end.buffer].level == "L1" else l2_part(design, end)

    return tuple((end.site.transfer.put, place(end)) for end in connection.ends)
