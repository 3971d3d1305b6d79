"""IRON's explicit layer, for designs that state their own flows and descriptors in the place of fifos."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from herdsim.compiler.frontend.builders.errors import expect, is_integer, misuse, wrong
from herdsim.compiler.frontend.iron.calls import accepts
from herdsim.compiler.frontend.iron.design import Part, at, enclosing
from herdsim.compiler.frontend.iron.devices import Device, Tile
from herdsim.compiler.frontend.iron.dialect import array, descriptors
from herdsim.compiler.frontend.iron.dialect.enums import (
    AIEDevice,
    AIETileType,
    DMAChannelDir,
    LockAction,
    WireBundle,
)
from herdsim.compiler.frontend.iron.fifos import padding_word
from herdsim.compiler.frontend.iron.workers import Buffer, Lock, Worker
from herdsim.compiler.frontend.source import user_location
from herdsim.simulator.diagnostics import Location


def _kind(tile: Tile) -> Any:
    device = enclosing("aie.device")
    if tile.col is None or tile.row is None or device is None:
        return tile.tile_type
    return Device(AIEDevice[device.attr("device")]).get_tile_type(tile.col, tile.row)


class CascadeFlow(Part):
    """The cascade wire from one worker to its neighbour. The data moves inside their kernels."""

    def __init__(self, src: Worker, dst: Worker) -> None:
        super().__init__()
        self._ends = [expect(worker, Worker, "an end of a cascade") for worker in (src, dst)]
        src.cascades.append(self)

    def _build(self) -> Any:
        return array.cascade_flow(*(worker.tile.op for worker in self._ends))


@dataclass
class PacketDest:
    tile: Tile
    port: Any = WireBundle.DMA
    channel: int = 0


class Flow(Part):
    """A circuit from one port to another. `shim_symbol` names its end on a shim, for the runtime sequence."""

    @accepts()
    def __init__(
        self,
        src: Tile,
        dst: Tile,
        *,
        src_port: Any = WireBundle.DMA,
        src_channel: int = 0,
        dst_port: Any = WireBundle.DMA,
        dst_channel: int = 0,
        shim_symbol: str | None = None,
    ) -> None:
        super().__init__()
        self.src, self.dst = (expect(tile, Tile, "an end of a flow") for tile in (src, dst))
        self._from, self._to = PacketDest(src, src_port, src_channel), PacketDest(dst, dst_port, dst_channel)
        self._shim_symbol = shim_symbol

    def _route(self) -> Any:
        return array.flow(
            *(part for end in (self._from, self._to) for part in (end.tile.op, end.port, end.channel))
        )

    def _build(self) -> Any:
        route = self._route()
        if self._shim_symbol is not None:
            ends = ((self._from, DMAChannelDir.MM2S), (self._to, DMAChannelDir.S2MM))
            on_shims = [(end, way) for end, way in ends if _kind(end.tile) == AIETileType.ShimNOCTile]
            if not on_shims:
                raise misuse(
                    f"`{self._shim_symbol}` is to name a shim's channel, and this flow touches no shim"
                )
            end, direction = on_shims[0]
            array.shim_dma_allocation(self._shim_symbol, end.tile.op, direction, end.channel)
        return route


class PacketFlow(Flow):
    """The route of the packets with one id."""

    @accepts()
    def __init__(
        self,
        pkt_id: int,
        src: Tile,
        dst: Tile,
        *,
        extra_dsts: Sequence[PacketDest] = (),
        keep_pkt_header: bool = False,
        **ports: Any,
    ) -> None:
        super().__init__(src, dst, **ports)
        self.pkt_id, self._others, self._keeps_header = pkt_id, list(extra_dsts), keep_pkt_header

    def _route(self) -> Any:
        ends = [
            {"dest": end.tile.op, "port": end.port, "channel": end.channel}
            for end in (self._to, *self._others)
        ]
        source = self._from.tile.op, self._from.port, self._from.channel
        return array.packetflow(self.pkt_id, *source, ends, keep_pkt_header=self._keeps_header)


@dataclass
class Acquire:
    lock: Lock
    value: int = 1
    greater_equal: bool = True

    def emit(self) -> None:
        action = LockAction.AcquireGreaterEqual if self.greater_equal else LockAction.Acquire
        array.use_lock(self.lock.op, action, self.value)


@dataclass
class Release:
    lock: Lock
    value: int = 1

    def emit(self) -> None:
        self.lock.release(self.value)


@dataclass
class BdIteration:
    size: int
    stride: int
    current: int = 0


@dataclass
class Bd:
    """One descriptor. `next` is "self", the position of another in its channel, or None to stop."""

    buffer: Buffer
    offset: int = 0
    length: int | None = None
    acquires: Sequence[Acquire] = ()
    releases: Sequence[Release] = ()
    next: int | str | None = "self"
    packet: tuple[int, int] | None = None
    sizes: Sequence[int] = ()
    strides: Sequence[int] = ()
    pad_dimensions: Any = None
    iteration: BdIteration | None = None
    dimensions: Any = None
    location: Location = field(default_factory=user_location, repr=False, compare=False)

    def emit(self) -> None:
        for acquire in self.acquires:
            acquire.emit()
        descriptors.dma_bd(
            self.buffer.op,
            self.sizes,
            self.strides,
            self.offset or None,
            self.length,
            dimensions=self.dimensions,
            pad_dimensions=self.pad_dimensions,
            packet=self.packet,
            iteration=self.iteration and (self.iteration.size, self.iteration.stride, self.iteration.current),
        )
        for release in self.releases:
            release.emit()


@dataclass
class DmaChannel:
    direction: Any
    channel: int
    bds: Sequence[Bd]
    pad_value: int = 0


class TileDma(Part):
    """The descriptors that the DMA of one tile runs, channel by channel."""

    def __init__(self, tile: Tile, channels: Sequence[DmaChannel]) -> None:
        super().__init__()
        self.tile, self._channels = expect(tile, Tile, "the tile of a DMA"), list(channels)
        for channel in self._channels:
            if not channel.bds:
                raise misuse(f"channel {channel.channel} of this DMA has no descriptor")

    def _build(self) -> Any:
        for descriptor in (descriptor for channel in self._channels for descriptor in channel.bds):
            descriptor.buffer.tile = descriptor.buffer.tile or self.tile
        owners = {AIETileType.MemTile: descriptors.memtile_dma, AIETileType.CoreTile: descriptors.mem}
        return owners.get(_kind(self.tile), descriptors.shim_mem)(self.tile.op)(self._program)

    def _program(self, steps: descriptors.Steps) -> None:
        """Block n starts channel n, and block (n, i) holds its descriptor i. The block after the last start ends."""
        for number, channel in enumerate(self._channels):
            word = padding_word(channel.pad_value, channel.bds[0].buffer.dtype) if channel.pad_value else 0
            with steps[number], at(self.location):
                first, chain = steps[number, 0], steps[number + 1]
                descriptors.dma_start(
                    channel.direction, channel.channel, dest=first, chain=chain, pad_value=word
                )
            for position, descriptor in enumerate(channel.bds):
                with steps[number, position], at(descriptor.location):
                    descriptor.emit()
                    following = position if descriptor.next == "self" else descriptor.next
                    if following is not None and not (
                        is_integer(following) and following in range(len(channel.bds))
                    ):
                        raise wrong("`next`", f'"self", None or below {len(channel.bds)}', following)
                    descriptors.next_bd(
                        steps[len(self._channels) if following is None else (number, following)]
                    )
        with steps[len(self._channels)], at(self.location):
            array.end()
