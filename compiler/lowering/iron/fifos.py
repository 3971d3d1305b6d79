"""Turns object fifos and their links into buffers, locks, streams and rings.

A *pool* is the objects that one tile holds for a fifo, with a lock that counts the free ones and a lock that
counts the full ones. Neighbouring cores share one pool. Otherwise each end has its own, and a DMA channel to go
with it. The fifos of a link share the pool on the link's tile, and each part of a split or a join has its own locks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from herdsim.compiler.ir.ops import Op
from herdsim.compiler.ir.types import MemRefType
from herdsim.compiler.lowering.iron.array import reaches, title
from herdsim.compiler.lowering.iron.fabric import (
    MOST_IN_A_LOCK,
    Direction,
    Fabric,
    Step,
    Task,
    acquiring,
    releasing,
)
from herdsim.compiler.lowering.iron.fit import Request, assign_channels
from herdsim.compiler.lowering.iron.placement import may_share_memory
from herdsim.compiler.lowering.symbols import dtype_of
from herdsim.simulator.device.model import Tile
from herdsim.simulator.diagnostics import UNKNOWN, Related, error
from herdsim.simulator.program import dtypes
from herdsim.simulator.program.fifos import Fifo, FifoEnd
from herdsim.simulator.program.model import FOREVER, CountingLock, Port, View

_NOT_MODELLED = ("aie_stream", "plio")


class Part(NamedTuple):
    """The elements of each object that one pair of locks guards. A fifo that is not synchronised has no locks."""

    offset: int
    length: int
    room: int | None
    full: int | None


class Pool(NamedTuple):
    """An object that is sent `repeats` times counts as that many in the locks."""

    owner: str
    objects: list[View]
    parts: list[Part]
    repeats: int


@dataclass(slots=True, eq=False)
class End:
    """A fifo's producer, which is at position 0, or a consumer. `accesses` are a core's acquires and releases."""

    fifo: Op
    position: int
    tile: Tile
    accesses: list[Op] = field(default_factory=list)
    pool: Pool | None = None
    parts: Sequence[Part] = ()
    link: Op | None = None
    port: Port | None = None

    @property
    def name(self) -> str:
        return str(self.fifo.attr("sym_name"))

    @property
    def produces(self) -> bool:
        return self.position == 0

    @property
    def type(self) -> MemRefType:
        whole: MemRefType = self.fifo.attr("elemType")
        return whole if self.produces else self.fifo.attr("consumerElemType", whole)

    @property
    def acquires(self) -> list[Op]:
        return [op for op in self.accesses if op.results]

    @property
    def depth(self) -> int:
        depth = self.fifo.attr("elemNumber")
        return int(depth[self.position] if isinstance(depth, tuple) else depth)

    def core_locks(self) -> tuple[int | None, int | None]:
        """The lock that a core takes objects from at this end, and the one that it hands them to."""
        _, _, room, full = self.parts[0]
        return (room, full) if self.produces else (full, room)


class Fifos:
    """Building one lowers all the fifos of a device. `ends` then has the ends of each, the producer first."""

    def __init__(self, fabric: Fabric, ops: Sequence[Op]) -> None:
        self.fabric, self.device = fabric, fabric.device
        self.ends: dict[str, list[End]] = {}
        self.channels: dict[str, str] = {}
        self._delegates: dict[str, Op] = {}
        for op in ops:
            if op.name == "aie.objectfifo":
                self._declare(op)
        for op in ops:
            if op.name == "aie.objectfifo.allocate":
                self._delegates[self._named(op.attr("objFifo_name"), op)[0].name] = op
            elif op.name == "aie.core":
                for access in op.body.walk():
                    if "objFifo_name" in access.attributes:
                        self.end_of(access).accesses.append(access)
        for op in ops:
            if op.name == "aie.objectfifo.link":
                self._link(op)
        moved = [ends for ends in self.ends.values() if not self._share(ends)]
        every = [end for ends in moved for end in ends]
        for end, port in zip(every, assign_channels(fabric, list(map(_request, every))), strict=True):
            end.port = port
        for ends in moved:
            self._stream(ends)

    def _declare(self, fifo: Op) -> None:
        name = fifo.attr("sym_name")
        if name in self.ends:
            related = [Related(self.ends[name][0].fifo.location, "the first is made here")]
            raise error("invalid", f"two fifos are called {name}", fifo.location, related=related)
        for attribute in _NOT_MODELLED:
            if fifo.attr(attribute, False) is not False:
                raise error("unsupported", f"a fifo with {attribute} is not modelled", fifo.location)
        self.ends[name] = [End(fifo, i, self.fabric.placement[tile]) for i, tile in enumerate(fifo.operands)]

    def _named(self, name: str, user: Op) -> list[End]:
        if name not in self.ends:
            raise error("invalid", f"{user.name} names @{name}, but there is no such fifo", user.location)
        return self.ends[name]

    def end_of(self, access: Op) -> End:
        """The end that an acquire or a release works."""
        core = access.enclosing("aie.core")
        assert core is not None
        tile, produces = self.fabric.placement[core.operands[0]], access.attr("port") == "Produce"
        ends = self._named(access.attr("objFifo_name"), access)
        for end in ends:
            if end.tile == tile and end.produces == produces:
                return end
        message = f"core {tile} is not {'the producer' if produces else 'a consumer'} of {ends[0].name}"
        related = [Related(ends[0].fifo.location, f"{ends[0].name} is made here")]
        raise error("invalid", message, access.location, related=related)

    def _share(self, ends: list[End]) -> bool:
        """Give both ends one pool, if they can do without DMAs."""
        producer, consumer = ends[:2]
        if not may_share_memory(producer.fifo, any(end.link for end in ends)):
            return False
        if any(self.device.kind_of(end.tile) != "core" for end in ends):
            return False
        for home in (producer.tile, consumer.tile):
            if all(reaches(self.device, end.tile, home) for end in ends):
                pool = self._pool(producer, self._home(ends, home), producer.depth, "its depth")
                for end in ends:
                    end.pool, end.parts = pool, pool.parts
                return True
        return False

    def _home(self, ends: list[End], default: Tile) -> Tile:
        allocation = self._delegates.get(ends[0].name)
        if allocation is None:
            return default
        tile = self.fabric.placement[allocation.operands[0]]
        if not all(reaches(self.device, end.tile, tile) for end in ends[:2]):
            message = f"{ends[0].name} is to lie on {title(self.device, tile)}, which not both its ends reach"
            raise error("invalid", message, allocation.location)
        return tile

    def _pool(
        self, end: End, tile: Tile, count: int, reason: str, offsets: Sequence[int] = (0,), repeats: int = 1
    ) -> Pool:
        fifo, fabric = end.fifo, self.fabric
        if not 0 < count <= MOST_IN_A_LOCK:
            message = f"{end.name} has {count:,} buffers on {title(self.device, tile)}"
            raise error("invalid", message, fifo.location, hint=f"give it a depth from 1 to {MOST_IN_A_LOCK}")
        contents = fifo.attr("initValues", ()) if end.produces else ()
        stem = end.name if end.produces else f"{end.name}_cons"
        objects = [
            fabric.buffer(
                f"{stem}[{i}]", end.type, tile, fifo.location, initial, fifo=end.name, reason=reason
            )
            for i, initial in enumerate(contents or [()] * count)
        ]
        # Constants that a ring sends a given number of times are never handed back, and so need no locks.
        constant = contents and fifo.attr("iter_count", 1) > 1 and end.link is None
        numbers, parts = tuple(view.buffers[0] for view in objects), list[Part]()
        for start, stop in pairwise([*offsets, end.type.size]):
            room = full = None
            if not (constant or fifo.attr("disable_synchronization")):
                free, held = (count - len(contents)) * repeats, len(contents) * repeats
                name = f"{end.name} (part {len(parts)}, " if offsets[1:] else f"{end.name} ("
                room = fabric.lock(CountingLock(f"{name}free)", tile, free, fifo.location, True, numbers))
                full = fabric.lock(CountingLock(f"{name}full)", tile, held, fifo.location, False, numbers))
            parts.append(Part(start, stop - start, room, full))
        return Pool(end.name, objects, parts, repeats)

    def _link(self, link: Op) -> None:
        outs = [self._named(name, link)[0] for name in link.attr("fifoOuts")]
        tile, ins = outs[0].tile, []
        for name in link.attr("fifoIns"):
            ins += [end for end in self._named(name, link)[1:] if end.tile == tile][:1]
        if len(ins) < len(link.attr("fifoIns")) or any(end.tile != tile for end in outs):
            raise error("invalid", "the fifos of a link do not meet on one tile", link.location)
        self._check_link(link, ins, outs)
        if len(ins) > 1:
            owner, narrow, offsets = outs[0], ins, link.attr("src_offsets")
        elif len(outs) > 1:
            owner, narrow, offsets = ins[0], outs, link.attr("dst_offsets")
        else:
            grows = outs[0].type.size > ins[0].type.size and not outs[0].fifo.attr("padDimensions")
            owner, narrow, offsets = outs[0] if grows or outs[0].fifo.attr("initValues") else ins[0], [], (0,)
        if not all(0 <= start < stop for start, stop in pairwise([*offsets, owner.type.size])):
            message = (
                f"the offsets {list(offsets)} do not divide the {owner.type.size:,} elements of {owner.name}"
            )
            raise error("invalid", message, link.location, hint="give them in elements, in rising order")
        for end in (*ins, *outs):
            end.link = link
        pool = self._pool(
            owner, tile, owner.depth, "its depth", offsets, outs[0].fifo.attr("repeat_count", 1)
        )
        for end in (*ins, *outs):
            end.pool, end.parts = pool, [pool.parts[narrow.index(end)]] if end in narrow else pool.parts

    def _check_link(self, link: Op, ins: list[End], outs: list[End]) -> None:
        kind = self.device.kind_of(outs[0].tile)
        for end in (*ins, *outs):
            other = next((each.link for each in self.ends[end.name] if each.link), None)
            if other is not None:
                related = [Related(other.location, "this is the other")]
                raise error("invalid", f"{end.name} is in two links", link.location, related=related)
            if end.accesses:
                message = f"a core cannot use {end.name} on the tile where it is linked"
                raise error("invalid", message, end.accesses[0].location)
            if end.name in self._delegates:
                message = "a linked fifo that is allocated on another tile is not modelled"
                raise error("unsupported", message, self._delegates[end.name].location)
        if kind == "shim" or (kind == "core" and len(ins) + len(outs) > 2):
            what = "link" if kind == "shim" else "split or join"
            raise error("invalid", f"a {kind} cannot {what} fifos", link.location, hint="use a memtile")
        if len({end.fifo.attr("repeat_count", 1) for end in outs}) > 1:
            raise error("invalid", "the fifos of a split differ in their repeat_count", link.location)

    def _buffer_count(self, end: End) -> tuple[int, str]:
        """With one depth for all ends, a core gets one buffer more than it ever holds, for its DMA."""
        most = max((op.attr("size") for op in end.acquires), default=0)
        literal = isinstance(end.fifo.attr("elemNumber"), tuple) or (
            end.produces and end.fifo.attr("initValues")
        )
        if literal or not most or not end.depth or most == end.depth == 1:
            return end.depth, "its depth"
        return most + 1, "one more than its largest acquire"

    def _stream(self, ends: list[End]) -> None:
        producer, *consumers = ends
        assert producer.port is not None
        targets = [end.port for end in consumers if end.port]
        self.channels[producer.name] = self.fabric.connect(producer.name, [(producer.port, None)], targets)
        for end in ends:
            assert end.port is not None
            if self.device.kind_of(end.tile) == "shim":
                _check_shim_end(end)
                self.fabric.shims.setdefault(end.name, end.port)
                continue
            if end.pool is None:
                home = self._home(ends, end.tile) if end.produces else end.tile
                repeats = end.fifo.attr("repeat_count", 1) if end.produces else 1
                end.pool = self._pool(end, home, *self._buffer_count(end), repeats=repeats)
                end.parts = end.pool.parts
            steps, trips = list(self._steps(end, end.pool)), FOREVER
            if self.device.kind_of(end.tile) == "memtile":
                trips = end.fifo.attr("iter_count", FOREVER)
            # The repeats of a lone descriptor are a count in its task, and not copies of it.
            lone = len(end.pool.objects) == len(end.parts) == 1 and trips == FOREVER
            self.fabric.ring(
                end.name, end.port, [Task(steps, trips)], end.fifo.location, 1 if lone else len(steps)
            )

    def _steps(self, end: End, pool: Pool) -> Iterator[Step]:
        """One trip of an end's ring: each object in turn, each of its repeats, and each of its parts."""
        fifo, location = end.fifo, end.fifo.location
        layouts = fifo.attr("dimensionsFromStreamPerConsumer") or [()] * len(fifo.operands)
        layout = fifo.attr("dimensionsToStream", ()) if end.produces else layouts[end.position - 1]
        padding = fifo.attr("padDimensions", ()) if end.produces else ()
        # A sender gives back one unit of an object each time that it sends it. A receiver takes them all at once.
        sends, units = (pool.repeats, 1) if end.produces else (1, pool.repeats)
        for view in pool.objects:
            for offset, stored, room, full in list(end.parts) * sends:
                # A memtile moves all that it stores, which in a link of unequal sizes is the larger object.
                as_stored = self.device.kind_of(end.tile) == "memtile" and not padding
                length = stored if as_stored else end.type.size // len(end.parts)
                walked, padded = self.fabric.walk(view, end.tile, offset, length, layout, padding, location)
                takes, gives = (full, room) if end.produces else (room, full)
                locks = acquiring(takes, units, location), releasing(gives, units, location)
                yield Step(walked, location, *locks, padded, pad_value=fifo.attr("padValue", 0))

    def described(self, workers: dict[Tile, str]) -> tuple[Fifo, ...]:
        """The fifos as the Program keeps them, given the name of the worker on each core."""
        found = []
        for name, ends in self.ends.items():
            producer, *consumers = (_described(end, workers) for end in ends)
            fifo = ends[0].fifo
            dtype = dtype_of(ends[0].type, fifo.location)
            found.append(
                Fifo(name, fifo.location, dtype, producer, (*consumers,), self.channels.get(name, ""))
            )
        return tuple(found)


def object_bytes(end: End) -> int:
    """What an end moves before it hands anything on."""
    if end.pool is None or end.link is None or (end.produces and end.fifo.attr("padDimensions")):
        return end.type.size * dtypes.itemsize(dtype_of(end.type, end.fifo.location))
    return sum(part.length for part in end.parts) * dtypes.itemsize(end.pool.objects[0].dtype)


def _described(end: End, workers: dict[Tile, str]) -> FifoEnd:
    if end.pool is None:
        return FifoEnd(end.tile, object_bytes(end))
    rooms = tuple(part.room for part in end.parts if part.room is not None)
    fulls = tuple(part.full for part in end.parts if part.full is not None)
    # At a link it is the DMA that works the locks, and it takes what a core would give.
    takes, gives = (rooms, fulls) if end.produces == (end.link is None) else (fulls, rooms)
    return FifoEnd(
        end.tile,
        object_bytes(end),
        len(end.pool.objects),
        end.pool.owner,
        takes,
        gives,
        end.pool.repeats,
        "" if end.link else workers.get(end.tile, ""),
        end.acquires[0].location if end.acquires else UNKNOWN,
        len(end.acquires) < len(end.accesses),
    )


def _request(end: End) -> Request:
    direction: Direction = "MM2S" if end.produces else "S2MM"
    pins = (end.fifo.attr("prod_dma_channel", -1), *(end.fifo.attr("cons_dma_channels") or ()))
    pinned = pins[end.position] if end.position < len(pins) else -1
    return Request(end.tile, direction, end.name, end.fifo.location, None if pinned < 0 else pinned)


def _check_shim_end(end: End) -> None:
    """A shim holds no objects, and takes its order from each fill or drain."""
    fifo = end.fifo
    if end.produces:
        given = [name for name in ("dimensionsToStream", "repeat_count", "initValues") if fifo.attr(name)]
    else:
        layouts = fifo.attr("dimensionsFromStreamPerConsumer")
        given = ["dimensionsFromStream"] if layouts and layouts[end.position - 1] else []
    if given:
        message = f"{end.name} has {given[0]} at shim {end.tile}, where mlir-aie does not allow it"
        hint = "put the pattern on the fill or the drain, or forward the fifo through a memtile"
        raise error("invalid", message, fifo.location, hint=hint)
