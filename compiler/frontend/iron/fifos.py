"""`ObjectFifo`, the handles on its ends, and the links that join fifos at a tile."""

from __future__ import annotations

from typing import Any

import numpy as np

from herdsim.compiler.frontend.builders.errors import View, as_int, as_ints, as_list, expect, misuse
from herdsim.compiler.frontend.iron.calls import accepts, listed
from herdsim.compiler.frontend.iron.design import NamedPart, Part
from herdsim.compiler.frontend.iron.devices import AnyMemTile, AnyShimTile, Endpoint, Tile, as_tile
from herdsim.compiler.frontend.iron.dialect.enums import AIETileType, ObjectFifoPort
from herdsim.compiler.frontend.iron.dialect.fifos import object_fifo, object_fifo_link, pairs
from herdsim.compiler.frontend.iron.transfers import OpenSequence, Task
from herdsim.compiler.frontend.iron.types import dtype_of, memref_type, shape_of
from herdsim.compiler.frontend.source import assigned_name, user_location
from herdsim.simulator.diagnostics import error


def layout_of(given: Any) -> Any:
    """The (size, stride) pairs of a layout, which may be given as an access pattern."""
    return getattr(given, "transformation_dims", given)


def padding_word(value: Any, dtype: Any) -> int:
    """The 32 bits that a DMA pads with, when each element is to be `value`."""
    size_bytes = np.dtype(dtype).itemsize
    if size_bytes > 4:
        raise misuse(f"a padding value needs elements of at most 4 bytes, and these have {size_bytes}")
    element = (as_int(value, "`pad_value`") % 256**size_bytes).to_bytes(size_bytes, "little")
    return int.from_bytes(element * (4 // size_bytes), "little")


class RuntimeEndpoint(Endpoint):
    """A shim, where the runtime sequence fills or drains a fifo."""

    def __init__(self, tile: Tile | None = None) -> None:
        super().__init__(as_tile(tile, AnyShimTile).with_type(AIETileType.ShimNOCTile))


class ObjectFifo(NamedPart):
    """A queue of objects of one type, from one producer to any number of consumers."""

    @accepts(
        default_depth="depth", to_stream="dims_to_stream", from_stream_per_cons="dims_from_stream_per_cons"
    )
    def __init__(
        self,
        obj_type: Any,
        depth: int | None = 2,
        name: str | None = None,
        dims_to_stream: Any = None,
        dims_from_stream_per_cons: Any = None,
        plio: bool = False,
        pad_dimensions: Any = None,
        *,
        pad_value: int = 0,
        disable_synchronization: bool = False,
        repeat_count: int | None = None,
        delegate_tile: Tile | None = None,
        via_DMA: bool = False,
        init_values: Any = None,
        consumer_obj_type: Any = None,
        aie_stream: tuple[int, int] | None = None,
    ) -> None:
        super().__init__(name, assigned_name() or "fifo")
        memref_type(obj_type, "the type of a fifo's objects")
        self.obj_type, self.depth = obj_type, None if depth is None else as_int(depth, "a fifo's depth", 1)
        self.dims_to_stream = layout_of(dims_to_stream)
        self.dims_from_stream_per_cons = layout_of(dims_from_stream_per_cons)
        self._prod: ObjectFifoHandle | None = None
        self._cons: list[ObjectFifoHandle] = []
        self._repeat_count, self._delegate_tile, self._aie_stream = repeat_count, delegate_tile, aie_stream
        self._options = {
            "plio": plio,
            "padDimensions": pad_dimensions,
            "padValue": padding_word(pad_value, self.dtype) if pad_value else None,
            "disable_synchronization": disable_synchronization,
            "via_DMA": via_DMA,
            "initValues": init_values,
            "consumer_datatype": consumer_obj_type,
        }

    shape = property(lambda self: shape_of(self.obj_type))
    dtype = property(lambda self: dtype_of(self.obj_type))
    default_depth = property(lambda self: self.depth)

    def set_iter_count(self, iter_count: int) -> None:
        if not 1 <= as_int(iter_count, "`iter_count`") <= 256:
            raise misuse(f"`iter_count` must be from 1 to 256, not {iter_count}")
        self._options["iter_count"] = iter_count

    def set_repeat_count(self, repeat_count: int) -> None:
        self._repeat_count = repeat_count

    @accepts()
    def prod(
        self, depth: int | None = None, channel: int | None = None, tile: Any = None
    ) -> ObjectFifoHandle:
        """The one handle of the producer."""
        if self._prod is None:
            self._prod = ObjectFifoHandle(self, True, depth, None, channel, tile)
        elif (tile is not None and tile != self._prod._shim_tile) or channel not in (
            None,
            self._prod.channel,
        ):
            raise misuse(f"an earlier prod() of `{self.name}` gave it another tile or channel")
        return self._prod

    @accepts(from_stream="dims_from_stream")
    def cons(
        self,
        depth: int | None = None,
        dims_from_stream: Any = None,
        channel: int | None = None,
        tile: Any = None,
    ) -> ObjectFifoHandle:
        """The handle of a new consumer, which receives every object."""
        layout = layout_of(dims_from_stream) or self.dims_from_stream_per_cons
        self._cons.append(ObjectFifoHandle(self, False, depth, layout, channel, tile))
        return self._cons[-1]

    def ends(self) -> list[ObjectFifoHandle]:
        """The producer and then the consumers. All those that the runtime drains are one consumer."""
        if self._prod is None or not self._cons:
            missing = "consumer" if self._prod else "producer"
            hint = f"pass `{missing[:4]}()` of it to a Worker or to the runtime"
            raise error("invalid", f"the fifo `{self.name}` has no {missing}", self.location, hint=hint)
        for handle in (self._prod, *self._cons):
            if handle.endpoint is None:
                message = (
                    f"this {handle.handle_type}() of `{self.name}` is given to no Worker, link or transfer"
                )
                hint = (
                    ""
                    if handle._is_prod
                    else "each call of cons() makes another consumer, so keep its result"
                )
                raise error("invalid", message, handle.location, hint=hint)
        drained = [handle for handle in self._cons if isinstance(handle.endpoint, RuntimeEndpoint)]
        for other in drained[1:]:
            if (other.depth, other.dims_from_stream) != (drained[0].depth, drained[0].dims_from_stream):
                message = f"the runtime drains `{self.name}` through handles that differ in depth or layout"
                raise error("invalid", message, other.location)
        repeated = {id(handle) for handle in drained[1:]}
        return [self._prod, *(handle for handle in self._cons if id(handle) not in repeated)]

    def tiles(self, cons_only: bool = False) -> list[Tile]:
        return [handle.endpoint.tile for handle in self.ends()[cons_only:]]

    def _build(self) -> Any:
        producer, *consumers = ends = self.ends()
        tiles, depths = [tile.op for tile in self.tiles()], [handle.depth for handle in ends]
        delegate = self._delegate_tile and self._delegate_tile.op
        made = object_fifo(
            self.symbol,
            tiles[0],
            tiles[1:],
            depths[0] if len(set(depths)) == 1 else depths,
            self.obj_type,
            self.dims_to_stream,
            [handle.dims_from_stream for handle in consumers],
            **self._options,
        )
        if self._repeat_count is not None:
            made.set_repeat_count(self._repeat_count)
        if self._aie_stream is not None:
            made.set_aie_stream(*self._aie_stream)
        if producer.channel is not None:
            made.set_prod_dma_channel(producer.channel)
        if any(handle.channel is not None for handle in consumers):
            made.set_cons_dma_channels(
                [-1 if handle.channel is None else handle.channel for handle in consumers]
            )
        if delegate is not None:
            made.allocate(delegate)
        return made

    def __repr__(self) -> str:
        return f"ObjectFifo({self.obj_type}, depth={self.depth}, name={self.name!r})"


class ObjectFifoHandle(View):
    """One end of a fifo. A worker acquires and releases through it, and the runtime fills or drains."""

    def __init__(
        self,
        of: ObjectFifo,
        is_prod: bool,
        depth: int | None = None,
        dims_from_stream: Any = None,
        channel: int | None = None,
        tile: Tile | None = None,
    ) -> None:
        if depth is None and of.depth is None:
            raise misuse(f"`{of.name}` has no depth of its own, so each of its ends needs one")
        self.depth = as_int(of.depth if depth is None else depth, "the depth", 1)
        self.dims_from_stream, self.channel = pairs(dims_from_stream, "`dims_from_stream`"), channel
        self.location = user_location()
        self.endpoint: Any = None
        self._object_fifo, self._is_prod, self._shim_tile = of, is_prod, tile
        self._port = ObjectFifoPort.Produce if is_prod else ObjectFifoPort.Consume

    name = property(lambda self: self._object_fifo.name)
    op = property(lambda self: self._object_fifo.op)
    obj_type = property(lambda self: self._object_fifo.obj_type)
    shape = property(lambda self: self._object_fifo.shape)
    dtype = property(lambda self: self._object_fifo.dtype)
    handle_type = property(lambda self: "prod" if self._is_prod else "cons")

    def attach(self, endpoint: Endpoint) -> None:
        if self.endpoint not in (None, endpoint):
            hint = "a fifo has one producer" if self._is_prod else "call cons() once for each consumer"
            raise misuse(f"{self._describe()} already belongs to a {type(self.endpoint).__name__}", hint)
        self.endpoint = endpoint

    def attach_to_shim(self, tile: Tile | None = None) -> None:
        shim = RuntimeEndpoint(self._shim_tile if tile is None or tile is AnyShimTile else tile)
        if not isinstance(self.endpoint, RuntimeEndpoint):
            self.attach(shim)
        elif tile is not None and shim.tile != self.endpoint.tile:
            raise misuse(
                f"`{self.name}` has its runtime end on {self.endpoint.tile}, and is given {shim.tile}"
            )

    def all_of_endpoints(self) -> list[Any]:
        return [handle.endpoint for handle in self._object_fifo.ends()]

    def resolve(self, loc: object = None, ip: object = None) -> None:
        self._object_fifo.resolve()

    def _within_depth(self, verb: str, count: Any) -> int:
        if as_int(count, "the number of objects", 1) > self.depth:
            hint = f"give the fifo, or this end of it, a depth of at least {count}"
            raise misuse(
                f"`{self.name}` has a depth of {self.depth} here, too little to {verb} {count}", hint
            )
        return count

    def acquire(self, num_elem: int) -> Any:
        """Wait until this many objects are held, counting those that are held already."""
        return self.op.acquire(self._port, self._within_depth("acquire", num_elem))

    def release(self, num_elem: int) -> None:
        """Give up the oldest objects that are held."""
        self.op.release(self._port, self._within_depth("release", num_elem))

    def _require(self, is_prod: bool, verb: str) -> None:
        if self._is_prod != is_prod:
            hint = f"use `{'prod' if is_prod else 'cons'}()`"
            raise misuse(f"`{verb}` does not work on {self._describe()}", hint)

    def fill(self, source: Any, tap: Any = None, wait: bool = False, **options: Any) -> Task:
        """Queue a transfer from a host buffer into the fifo."""
        self._require(True, "fill")
        return OpenSequence.around("fill").transfer(self, source, tap, wait, **options)

    def drain(self, dest: Any, tap: Any = None, wait: bool = False, **options: Any) -> Task:
        """Queue a transfer from the fifo into a host buffer."""
        self._require(False, "drain")
        return OpenSequence.around("drain").transfer(self, dest, tap, wait, **options)

    def split(self, *args: Any, **keywords: Any) -> list[ObjectFifo]:
        """New fifos that each carry the part of every object that starts at one of the offsets."""
        self._require(False, "split")
        return self.split_or_join(*args, **keywords)

    def join(self, *args: Any, **keywords: Any) -> list[ObjectFifo]:
        """New fifos whose objects make up each of this fifo's, each at its offset."""
        self._require(True, "join")
        return self.split_or_join(*args, **keywords)

    @accepts(placement="tile", to_stream="dims_to_stream", from_stream="dims_from_stream")
    def split_or_join(
        self,
        offsets: Any,
        tile: Tile | None = None,
        depths: Any = None,
        obj_types: Any = None,
        names: Any = None,
        dims_to_stream: Any = None,
        dims_from_stream: Any = None,
        plio: bool = False,
        repeat_counts: Any = None,
        pad_dimensions: Any = None,
        pad_value: Any = None,
    ) -> list[ObjectFifo]:
        """Link a new fifo to this end for each offset. Each list that is given has an entry for each of them."""
        verb, starts = "join" if self._is_prod else "split", as_ints(offsets, "`offsets`")
        lists = {
            "depth": depths,
            "obj_type": obj_types,
            "name": names,
            "dims_to_stream": dims_to_stream,
            "dims_from_stream_per_cons": dims_from_stream,
            "repeat_count": repeat_counts,
            "pad_dimensions": pad_dimensions,
            "pad_value": pad_value,
        }
        arguments: list[Any] = [
            {"obj_type": self.obj_type, "depth": self.depth, "plio": plio} for _ in starts
        ]
        for key, given in lists.items():
            entries = [None] * len(starts) if given is None else as_list(given, f"each list of a {verb}")
            if len(entries) != len(starts):
                raise misuse(f"{verb} has {len(starts)} offsets, and {len(entries)} values for `{key}`")
            for own, entry in zip(arguments, entries, strict=True):
                own |= {} if entry is None else {key: entry}
        parts = [ObjectFifo(**own) for own in arguments]
        for position, part in enumerate(parts):
            part.name = part.name if part.is_named else f"{self.name}_{verb}{position}"
        if self._is_prod:
            ObjectFifoLink([part.cons() for part in parts], self, tile, src_offsets=starts)
        else:
            ObjectFifoLink(self, [part.prod() for part in parts], tile, dst_offsets=starts)
        return parts

    @accepts(placement="tile", to_stream="dims_to_stream", from_stream="dims_from_stream")
    def forward(
        self,
        tile: Tile | None = None,
        obj_type: Any = None,
        depth: int | None = None,
        name: str | None = None,
        dims_to_stream: Any = None,
        dims_from_stream: Any = None,
        plio: bool = False,
        repeat_count: int | None = None,
        pad_dimensions: Any = None,
        pad_value: int = 0,
    ) -> ObjectFifo:
        """A new fifo that carries the same data on, from a memtile unless `tile` is another."""
        self._require(False, "forward")
        each = depth or None, obj_type, name, dims_to_stream, dims_from_stream
        lists: list[Any] = [*([given] for given in each), plio, [repeat_count], [pad_dimensions], [pad_value]]
        (onward,) = self.split([0], tile, *lists)
        onward.name = name or f"{self.name}_fwd"
        return onward

    def _describe(self) -> str:
        return f"the {self.handle_type}() of `{self.name}`"


class ObjectFifoLink(Endpoint, Part):
    """A tile whose DMA hands the objects of some fifos on to others. One of the two sides is a single fifo."""

    @accepts(placement="tile")
    def __init__(
        self, srcs: Any, dsts: Any, tile: Tile | None = None, src_offsets: Any = (), dst_offsets: Any = ()
    ) -> None:
        Part.__init__(self)
        place = as_tile(tile, AnyMemTile)
        Endpoint.__init__(
            self, place.with_type(AIETileType.MemTile if place.tile_type is None else place.tile_type)
        )
        self._srcs, self._dsts = listed(srcs), listed(dsts)
        self._offsets = src_offsets or (), dst_offsets or ()
        if min(len(self._srcs), len(self._dsts)) != 1:
            raise misuse(
                f"a link needs exactly one fifo on a side, and has {len(self._srcs)} and {len(self._dsts)}"
            )
        for side, offsets, is_prod in zip(
            (self._srcs, self._dsts), self._offsets, (False, True), strict=True
        ):
            if len(offsets) not in (0, len(side)):
                raise misuse(f"a side of the link has {len(side)} fifos, and {len(offsets)} offsets")
            for handle in side:
                expect(handle, ObjectFifoHandle, "an end of a link", "a prod() or a cons()")._require(
                    is_prod, "link"
                )
                handle.attach(self)

    def fifos(self) -> list[ObjectFifo]:
        return [handle._object_fifo for handle in (*self._srcs, *self._dsts)]

    def _build(self) -> Any:
        ins, outs = ([handle.op for handle in side] for side in (self._srcs, self._dsts))
        return object_fifo_link(ins, outs, *self._offsets)
