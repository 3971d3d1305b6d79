"""The builders of object fifos and their links."""

from __future__ import annotations

from typing import Any

from herdsim.compiler.frontend.builders.errors import as_int, as_ints, as_list, expect, is_integer, misuse
from herdsim.compiler.frontend.builders.structure import as_value
from herdsim.compiler.frontend.iron.calls import accepts, listed, refused
from herdsim.compiler.frontend.iron.design import build
from herdsim.compiler.frontend.iron.dialect.array import Built, optional_int, symbol_of
from herdsim.compiler.frontend.iron.dialect.enums import ObjectFifoPort, name_in
from herdsim.compiler.frontend.iron.types import initial_contents, memref_type
from herdsim.compiler.frontend.iron.values import MemRefValue
from herdsim.compiler.frontend.source import assigned_name
from herdsim.compiler.ir import types


def pairs(given: Any, what: str) -> tuple[tuple[int, ...], ...]:
    """A layout's (size, stride) pairs, or a padding's (before, after) pairs, outermost first."""
    found = tuple(as_ints(pair, what) for pair in as_list(() if given is None else given, what))
    if any(len(pair) != 2 for pair in found):
        raise misuse(f"each entry of {what} must be a pair of integers")
    return found


class object_fifo(Built):
    """A ring of buffers from one tile to others. `depth` is one number, or one for each end, the producer first."""

    @accepts()
    def __init__(
        self,
        name: str,
        producerTile: Any,
        consumerTiles: Any,
        depth: Any,
        datatype: Any,
        dimensionsToStream: Any = None,
        dimensionsFromStreamPerConsumer: Any = None,
        initValues: Any = None,
        via_DMA: bool | None = None,
        plio: bool | None = None,
        padDimensions: Any = None,
        padValue: int | None = None,
        disable_synchronization: bool | None = None,
        iter_count: int | None = None,
        consumer_datatype: Any = None,
    ) -> None:
        held = memref_type(datatype, "the type of a fifo's objects")
        tiles = [as_value(tile, "a fifo's tile") for tile in (producerTile, *listed(consumerTiles))]
        received = tuple(
            pairs(layout, "a consumer's layout") for layout in dimensionsFromStreamPerConsumer or ()
        )
        attributes = {
            "sym_name": expect(name, str, "a fifo's name", "a string"),
            "elemNumber": as_int(depth, "a fifo's depth")
            if is_integer(depth)
            else as_ints(depth, "the depths"),
            "elemType": held,
            "consumerElemType": consumer_datatype and memref_type(consumer_datatype, "the consumer's type"),
            "dimensionsToStream": pairs(dimensionsToStream, "the producer's layout") or None,
            "dimensionsFromStreamPerConsumer": received if any(received) else None,
            "initValues": None
            if initValues is None
            else tuple(initial_contents(one, held) for one in initValues),
            "padDimensions": pairs(padDimensions, "the padding") or None,
            "padValue": padValue or None,
            "iter_count": optional_int(iter_count, "`iter_count`"),
            "via_DMA": bool(via_DMA) or None,
            "plio": bool(plio) or None,
            "disable_synchronization": bool(disable_synchronization) or None,
        }
        self.op = build("aie.objectfifo", tiles, (), attributes)

    def _access(self, port: Any, count: Any) -> dict[str, Any]:
        return {
            "objFifo_name": symbol_of(self, "a fifo"),
            "port": name_in(ObjectFifoPort, port, "the port"),
            "size": as_int(count, "the number of objects", 1),
        }

    @accepts()
    def acquire(self, port: Any, num_elem: int) -> Any:
        """Wait until this many objects are held. Gives the object, or a list of them with the oldest first."""
        access, held = self._access(port, num_elem), self.op.attr("elemType")
        if access["port"] == "Consume":
            held = self.op.attr("consumerElemType", held)
        window = build(
            "aie.objectfifo.acquire", (), [types.OpaqueType(f"!aie.objectfifosubview<{held}>")], access
        )
        objects = [
            MemRefValue(
                build("aie.objectfifo.subview.access", window.results, [held], {"index": index}).result
            )
            for index in range(access["size"])
        ]
        if len(objects) > 1:
            return objects
        objects[0].ir.name = assigned_name()
        return objects[0]

    @accepts()
    def release(self, port: Any, num_elem: int) -> None:
        build("aie.objectfifo.release", attributes=self._access(port, num_elem))

    def allocate(self, tile: Any) -> None:
        """Keep the buffers in the memory of another tile."""
        name = {"objFifo_name": symbol_of(self, "a fifo")}
        build("aie.objectfifo.allocate", [as_value(tile, "the tile")], (), name)

    def set_repeat_count(self, num: int) -> None:
        self.op.attributes["repeat_count"] = as_int(num, "`repeat_count`", 1)

    def set_aie_stream(self, stream_end: int, stream_port: int) -> None:
        self.op.attributes["aie_stream"] = as_int(stream_end, "`stream_end`", 0)
        self.op.attributes["aie_stream_port"] = as_int(stream_port, "`stream_port`", 0)

    def set_prod_dma_channel(self, channel: int) -> None:
        self.op.attributes["prod_dma_channel"] = as_int(channel, "a channel", 0)

    def set_cons_dma_channels(self, channels: Any) -> None:
        self.op.attributes["cons_dma_channels"] = as_ints(channels, "the channels")

    register_external_buffers = refused(
        "register_external_buffers", "feeds a fifo without a runtime sequence, which is not modelled"
    )


@accepts()
def object_fifo_link(fifoIns: Any, fifoOuts: Any, srcOffsets: Any = (), dstOffsets: Any = ()) -> Built:
    """Joins fifos at one tile. Offsets say where each of several fifos lies in the object of the single one."""
    attributes = {
        "fifoIns": tuple(symbol_of(fifo, "a linked fifo") for fifo in listed(fifoIns)),
        "fifoOuts": tuple(symbol_of(fifo, "a linked fifo") for fifo in listed(fifoOuts)),
        "src_offsets": as_ints(srcOffsets, "the offsets") or _end_to_end(fifoIns),
        "dst_offsets": as_ints(dstOffsets, "the offsets") or _end_to_end(fifoOuts),
    }
    return Built.of(build("aie.objectfifo.link", attributes=attributes))


def _end_to_end(fifos: Any) -> tuple[int, ...]:
    """The offsets of parts that state none, as none did until mid-2024."""
    parts = listed(fifos)
    if len(parts) == 1 or not all(isinstance(part, object_fifo) for part in parts):
        return ()
    sizes = [part.op.attr("elemType").size for part in parts]
    return tuple(sum(sizes[:position]) for position in range(len(sizes)))
