"""Puts every stream on a DMA channel of each tile that it touches."""

import itertools
from collections.abc import Iterable
from typing import Literal

from herdsim.compiler.mapping.connections import Connection, End, Index, flow, l2_part
from herdsim.compiler.mapping.design import Channel, Design, Pin
from herdsim.compiler.mapping.spread_shims import spread_over_shims
from herdsim.simulator.device.model import Tile
from herdsim.simulator.diagnostics import Diagnostic, Related, error
from herdsim.simulator.program import dtypes
from herdsim.simulator.program.model import Configuration, Port, Route, Stream
from herdsim.simulator.program.queries import element_count

Direction = Literal["MM2S", "S2MM"]
_UNBOUNDED = 1 << 40


def _direction(end: End) -> Direction:
    return "MM2S" if end.site.transfer.put else "S2MM"


def _pin(design: Design, end: End) -> Pin:
    return design.pins.get(end.site.transfer, Pin())


def _on_chip_tile(design: Design, end: End) -> Tile | None:
    buffer = design.buffers[end.buffer]
    if buffer.level != "L3" and (pinned := _pin(design, end).tile):
        return pinned
    if buffer.level != "L3" and not buffer.homes and not (buffer.level == "L1" and end.core):
        message = (
            f"a transfer of {buffer.name}, an argument in {buffer.level}, is not modelled: it has no tile"
        )
        hint = f"pass it in L3, and copy it to a buffer that is allocated in {buffer.level}"
        raise error("unsupported", message, end.site.transfer.location, hint=hint)
    if buffer.level == "L2":
        return design.part_tiles[l2_part(design, end)]
    return end.core or buffer.homes[0].tile if buffer.level == "L1" else None


def _label(design: Design, connection: Connection, indices: Index) -> str:
    channel = design.channels[connection.channel]
    several = max(channel.broadcast_shape, default=1) > 1
    return channel.label + (f" {list(indices)}" if " " in channel.label else str(list(indices))) * several


def _user(design: Design, connection: Connection, end: End, key: object) -> object:
    """What needs a DMA channel of its own: a flow, and each further receiver of a broadcast.

    Ends that are given the same channel of the same tile are one user.
    """
    pin = _pin(design, end)
    if pin.channel is not None and (pin.column is not None or design.buffers[end.buffer].level != "L3"):
        return Pin(*(_on_chip_tile(design, end) or (pin.column, 0)), pin.channel)
    return key, 0 if end.site.transfer.put else list(connection.gets).index(end.indices)


def route(design: Design, configuration: Configuration) -> None:
    connections = design.connections
    shims = [shim for shim in design.device.shims() if shim[0] < design.columns] or design.device.shims()[:1]
    flows = [flow(design, connection) for connection in connections]
    kinds = [design.channels[connection.channel].kind for connection in connections]
    wanted: dict[Direction, dict[object, float]] = {"MM2S": {}, "S2MM": {}}
    given: dict[Direction, dict[object, Tile]] = {"MM2S": {}, "S2MM": {}}
    for connection, key, kind in zip(connections, flows, kinds, strict=True):
        columns = [tile[0] for end in connection.ends if (tile := _on_chip_tile(design, end))]
        for end in connection.ends:
            if _on_chip_tile(design, end) is None and kind != "mmio":
                user, column = _user(design, connection, end, key), _pin(design, end).column
                if column is None:
                    wanted[_direction(end)].setdefault(user, sum(columns) / max(1, len(columns)))
                else:
                    given[_direction(end)][user] = column, 0
    packets = {
        _user(design, connection, end, key)
        for connection, key in zip(connections, flows, strict=True)
        if _is_packet(design, connection)
        for end in connection.ends
    }
    spread = "spread-shims" in design.program.passes or configuration.is_resident
    shim_of = {
        direction: spread_over_shims(
            columns, shims if spread else shims[:1], design.device.shim.channels, packets, given[direction]
        )
        for direction, columns in wanted.items()
    }

    def tile_of(end: End, user: object) -> Tile:
        return _on_chip_tile(design, end) or shim_of[_direction(end)].get(user, shims[0])

    competing: dict[tuple[Tile, Direction], dict[object, tuple[Connection, End]]] = {}
    for connection, key, kind in zip(connections, flows, kinds, strict=True):
        for end in connection.ends if kind in ("stream", "packet") else ():
            user = _user(design, connection, end, key)
            rivals = competing.setdefault((tile_of(end, user), _direction(end)), {})
            rivals.setdefault(user, (connection, end))
    numbers = {place: _number_channels(design, place[0], users) for place, users in competing.items()}
    _report_shortages(design, competing)

    streams = []
    for number, (connection, key, kind) in enumerate(zip(connections, flows, kinds, strict=True)):
        tiles: dict[Direction, list[Tile]] = {"MM2S": [], "S2MM": []}
        for end in connection.ends:
            user = _user(design, connection, end, key)
            tile, direction, transfer = tile_of(end, user), _direction(end), end.site.transfer
            tiles[direction].append(tile)
            if kind in ("cascade", "mmio"):
                port = Port(tile, direction, 0, kind)
            else:
                port = Port(tile, direction, numbers[tile, direction][user])
            receiver = 0 if transfer.put else list(connection.gets).index(end.indices)
            transfer.routes += (Route(end.core, end.indices, number, receiver, port),)
        ways = itertools.product(tiles["MM2S"], tiles["S2MM"])
        hops = 1 + max((abs(a[0] - b[0]) + abs(a[1] - b[1]) for a, b in ways), default=0)
        receivers = tuple(_label(design, connection, indices) for indices in connection.gets)
        name = _label(design, connection, connection.indices)
        stream = Stream(name, kind, receivers or (name,), hops, _room_bytes(design, connection, hops))
        streams.append(_addressed(stream, design.channels[connection.channel], connection))
    configuration.streams = tuple(streams)


def _addressed(stream: Stream, channel: Channel, connection: Connection) -> Stream:
    """A packet's destination is the index of a get along the one dimension that is broadcast."""
    if not channel.is_addressed:
        return stream
    wide = [axis for axis, size in enumerate(channel.size) if size != channel.broadcast_shape[axis]]
    destinations = tuple(indices[axis] for axis in wide for indices in connection.gets)
    return stream._replace(is_addressed=True, destinations=destinations)


def _room_bytes(design: Design, connection: Connection, hops: int) -> int:
    channel, streams = design.channels[connection.channel], design.device.streams
    if channel.kind == "mmio":
        return _UNBOUNDED
    room = streams.dma_buffer_bytes + hops * streams.hop_buffer_bytes
    room = streams.cascade_buffer_bytes if channel.kind == "cascade" else room
    puts = (end.site.transfer for end in connection.puts)
    largest = max(((element_count(put) or 0) * dtypes.itemsize(put.view.dtype) for put in puts), default=0)
    return max(room, channel.depth * largest if channel.depth > 1 else 0)


def _is_packet(design: Design, connection: Connection) -> bool:
    return design.channels[connection.channel].kind == "packet"


def _number_channels(
    design: Design, tile: Tile, users: dict[object, tuple[Connection, End]]
) -> dict[object, int]:
    """Given numbers are kept. Other circuit streams take a channel each, and packet streams share what is left."""
    given = {key: n for key, (_, end) in users.items() if (n := _pin(design, end).channel) is not None}
    every = list(range(design.device.limits(design.device.kind_of(tile)).channels))
    available = [number for number in every if number not in given.values()] or every
    packets = [key for key, (connection, _) in users.items() if _is_packet(design, connection)]
    circuits = [key for key in users if key not in packets and key not in given]
    left = available[min(len(circuits), len(available) - 1) :]
    numbers = dict(zip(circuits, itertools.cycle(available)))
    return numbers | dict(zip(packets, itertools.cycle(left))) | given


def _report_shortages(
    design: Design, competing: dict[tuple[Tile, Direction], dict[object, tuple[Connection, End]]]
) -> None:
    """One warning for all the tiles that are short of channels for the same ops."""
    alike: dict[object, list[tuple[Tile, Direction]]] = {}
    for (tile, direction), users in competing.items():
        kind = design.device.kind_of(tile)
        circuits = sum(not _is_packet(design, connection) for connection, _ in users.values())
        if circuits + (circuits < len(users)) > design.device.limits(kind).channels:
            lines = frozenset(end.site.transfer.location for _, end in users.values())
            key = kind, direction, None if kind == "shim" else lines
            alike.setdefault(key, []).append((tile, direction))
    for places in alike.values():
        tile, direction = places[0]
        kind, users = design.device.kind_of(tile), competing[places[0]]
        message = (
            f"{kind} {tile} needs {len(users)} {direction} channels and has {design.device.limits(kind).channels}"
            + f", as do {len(places) - 1} more" * (len(places) > 1)
            + "; the run goes on, with streams sharing a channel\nthey are "
            + ", ".join(_label(design, connection, end.indices) for connection, end in users.values())
        )
        hint = "gather the streams in L2" if kind == "shim" else "send several buffers over one channel"
        first, *others = _places(design, (entry for place in places for entry in competing[place].values()))
        hint += ', or make them packet channels (channel_type="npu_dma_packet"; not in air.api)'
        design.report(Diagnostic("warning", "channel-limit", message, first.location, tuple(others), hint))


def _places(design: Design, users: Iterable[tuple[Connection, End]]) -> list[Related]:
    labels = {
        end.site.transfer.location: design.channels[connection.channel].label for connection, end in users
    }
    return [Related(location, f"{label} competes") for location, label in labels.items()]
