"""Whether a design's channels, buffers, descriptors and locks fit its tiles, said in terms of its fifos.

mlir-aie refuses a design that is short of any of them, so each shortage is an error.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from herdsim.compiler.lowering.iron.array import title
from herdsim.compiler.lowering.iron.fabric import Direction, Fabric, Held
from herdsim.compiler.mapping.design import Pin
from herdsim.simulator.device.model import Tile
from herdsim.simulator.diagnostics import HerdsimError, Location, Related, error
from herdsim.simulator.program.model import Port
from herdsim.simulator.program.queries import type_of

_WAYS = {"MM2S": "outgoing", "S2MM": "incoming"}
_FEWER_CHANNELS = {
    "core": "pack two of them into one fifo, or feed one from a neighbouring core, which needs no channel",
    "memtile": "put one of the links on another column's memtile, or split among fewer fifos",
    "shim": "put one of them on another column's shim, or gather them in a memtile with split or join",
}


class Request(NamedTuple):
    """One end of a fifo, which needs a DMA channel. The design may have `pinned` its number."""

    tile: Tile
    direction: Direction
    name: str
    location: Location
    pinned: int | None


def assign_channels(fabric: Fabric, requests: Sequence[Request]) -> list[Port]:
    """Each gets the lowest free channel of its tile, once those that are pinned have theirs."""
    ports: dict[int, Port] = {}
    for position, request in sorted(enumerate(requests), key=lambda entry: entry[1].pinned is None):
        tile, direction, name, location, pinned = request
        numbers = range(fabric.device.limits(fabric.device.kind_of(tile)).channels)
        offered = (Port(tile, direction, number) for number in numbers if pinned in (None, number))
        port = next((port for port in offered if port not in fabric.users), None)
        if port is None and pinned is not None:
            message = f"{name} asks for {direction} {pinned} of {title(fabric.device, tile)}, which is not to be had"
            raise error("channel-limit", message, location, hint=f"choose a free one below {len(numbers)}")
        if port is None:
            waiting = [
                other for i, other in enumerate(requests) if i not in ports and other[:2] == request[:2]
            ]
            raise _short_of_channels(fabric, waiting, len(numbers))
        ports[position], fabric.users[port] = port, (name, location)
    return [ports[position] for position in range(len(requests))]


def _short_of_channels(fabric: Fabric, waiting: list[Request], available: int) -> HerdsimError:
    tile, direction, _, location, _ = waiting[0]
    users = [user for port, user in fabric.users.items() if port[:2] == (tile, direction)]
    users += [(request.name, request.location) for request in waiting]
    message = (
        f"{title(fabric.device, tile)} needs {len(users)} {_WAYS[direction]} DMA channels and has {available}\n"
        f"they are for {', '.join(name for name, _ in users)}"
    )
    places = {place: name for name, place in reversed(users) if place != location}
    related = [Related(place, f"{name} is made here") for place, name in reversed(places.items())]
    hint = _FEWER_CHANNELS[fabric.device.kind_of(tile)]
    return error("channel-limit", message, location, related=related[:8], hint=hint)


def check_fit(fabric: Fabric) -> None:
    """Move what a memtile cannot hold to its neighbours, and raise for whatever is short after that."""
    _spill(fabric)
    for tile, held in fabric.held.items():
        if _room(fabric, tile, held) < 0:
            raise _out_of_memory(fabric, tile, held)
    _check_descriptors(fabric)
    _check_locks(fabric)


def _size(fabric: Fabric, held: Held) -> int:
    return fabric.design.buffers[held.number].size_bytes


def _stack(fabric: Fabric, tile: Tile) -> int:
    return fabric.design.program.stack_bytes if fabric.device.kind_of(tile) == "core" else 0


def _room(fabric: Fabric, tile: Tile, held: Iterable[Held]) -> int:
    """The bytes that a tile has left. The mapping lays buffers end to end, each at an aligned address."""
    limits, address = fabric.device.limits(fabric.device.kind_of(tile)), _stack(fabric, tile)
    for entry in held:
        address += -address % limits.alignment_bytes + _size(fabric, entry)
    return limits.memory_bytes - address


def _spill(fabric: Fabric) -> None:
    """The largest objects stay. One that does not fit goes whole to the emptier of the memtiles on either side."""
    memtiles = [tile for tile in fabric.device.memtiles() if tile[0] < fabric.design.columns]
    wishes = [(tile, entry) for tile in memtiles for entry in fabric.held.pop(tile, ())]
    settled: dict[Tile, list[Held]] = {tile: [] for tile in memtiles}
    for home, entry in sorted(wishes, key=lambda wish: (bool(wish[1].fifo), -_size(fabric, wish[1]))):
        beside = [tile for tile in memtiles if tile[1] == home[1] and abs(tile[0] - home[0]) == 1]
        beside.sort(key=lambda tile: -_room(fabric, tile, settled[tile]))
        choices = [home, *beside] if entry.fifo else []
        tile = next((tile for tile in choices if _room(fabric, tile, [*settled[tile], entry]) >= 0), home)
        settled[tile].append(entry)
        fabric.design.pins[entry.number] = Pin(*tile)
    fabric.held |= {tile: held for tile, held in settled.items() if held}


def _out_of_memory(fabric: Fabric, tile: Tile, held: list[Held]) -> HerdsimError:
    device, buffers = fabric.device, fabric.design.buffers
    groups: dict[object, list[Held]] = {}
    for entry in held:
        groups.setdefault(entry.fifo or entry.number, []).append(entry)
    capacity, over = device.limits(device.kind_of(tile)).memory_bytes, -_room(fabric, tile, held)
    spilled = ", and its neighbours have no room" if device.kind_of(tile) == "memtile" else ""
    lines = [
        f"{title(device, tile)} needs {capacity + over:,} bytes and has {capacity:,}: {over:,} too many{spilled}"
    ]
    places, fixes = list[Related](), list[str]()
    for group in sorted(groups.values(), key=lambda group: -len(group) * _size(fabric, group[0])):
        (_, fifo, reason), buffer, count = group[0], buffers[group[0].number], len(group)
        name, size = fifo or buffer.name, count * buffer.size_bytes
        objects = f"{count} of {type_of(buffer)}, which is {reason}" if fifo else type_of(buffer)
        lines.append(f"{size:>10,}  {name} ({objects})")
        places.append(Related(buffer.location, f"{name} takes {size:,} bytes"))
        if size > over and not fixes:
            what = f"each object of {name}" if fifo else name
            fixes.append(f"shrink {what} to {(size - over) // count:,} bytes or fewer")
        fewer = count - -(-over // buffer.size_bytes)
        if fifo and fewer > 0 and (reason == "its depth" or count == 2) and len(fixes) < 3:
            fixes.append(f"give {name} depth={fewer}")
    if stack := _stack(fabric, tile):
        lines.append(f"{stack:>10,}  the stack")
        fixes += [f"lower stack_size by {over:,}, if the kernels can do with that"] * (stack > over)
    hint = ("any one of these: " if fixes[1:] else "") + "; ".join(fixes)
    hint = hint or "no single change is enough; use smaller objects throughout"
    return error("out-of-memory", "\n".join(lines), places[0].location, related=places[1:8], hint=hint)


def _check_descriptors(fabric: Fabric) -> None:
    """A memtile's even channels share one half of its descriptors, and its odd channels the other."""
    shares: dict[tuple[Tile, int | None], list[Port]] = {}
    for port in fabric.descriptors:
        half = port.number % 2 if fabric.device.kind_of(port.tile) == "memtile" else None
        shares.setdefault((port.tile, half), []).append(port)
    for (tile, half), ports in shares.items():
        available = fabric.device.limits(fabric.device.kind_of(tile)).descriptors // (
            1 if half is None else 2
        )
        needs = Counter({port: fabric.descriptors[port] for port in ports})
        if needs.total() > available:
            which = "" if half is None else f" for its {'odd' if half else 'even'} channels"
            users = [(*fabric.users[port], count) for port, count in needs.most_common()]
            hint = "lower a depth or a repeat_count: a fifo takes one for each buffer, part and repeat"
            raise _shortage(
                f"{title(fabric.device, tile)} needs", f"descriptors{which}", users, available, hint
            )


def _check_locks(fabric: Fabric) -> None:
    tiles: dict[Tile, Counter[tuple[str, Location]]] = {}
    for lock in fabric.design.program.locks:
        tiles.setdefault(lock.tile, Counter())[lock.name.partition(" (")[0], lock.location] += 1
    for tile, needs in tiles.items():
        available = fabric.device.limits(fabric.device.kind_of(tile)).locks
        if needs.total() > available:
            users = [(*user, count) for user, count in needs.most_common()]
            hint = "use fewer fifos here: each takes two, and a split or a join takes two for each part"
            raise _shortage(f"{title(fabric.device, tile)} needs", "locks", users, available, hint)


def _shortage(
    subject: str, what: str, users: list[tuple[str, Location, int]], available: int, hint: str
) -> HerdsimError:
    message = (
        f"{subject} {sum(count for *_, count in users)} {what} and has {available}\n"
        f"they are {', '.join(f'{count} for {name}' for name, _, count in users)}"
    )
    related = [Related(location, f"{name} takes {count}") for name, location, count in users[1:8]]
    return error("channel-limit", message, users[0][1], related=related, hint=hint)
