"""The bytes that are on their way while a tape plays, and their handing over from the streams and back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from herdsim.simulator.engine import payload
from herdsim.simulator.engine.layout import Layout
from herdsim.simulator.engine.payload import Piece
from herdsim.simulator.engine.streams import Move, Receiver, StreamProcess
from herdsim.simulator.program.dtypes import Array


class Sending:
    """The put that a stream is part of the way through. It reads its buffer when `payload.take` would."""

    __slots__ = ("_layout", "_view", "data", "position")

    def begin(self, layout: Layout, view: Array, pad_word: int) -> None:
        self._layout, self._view, self.position = layout, view, 0
        self.data = None if layout.revisits and not pad_word else payload.read(layout, view, pad_word)

    def take(self, size: int) -> Array:
        start = self.position
        self.position = stop = start + size
        return (
            self._layout.gather_part(self._view, start, stop) if self.data is None else self.data[start:stop]
        )


class Wires:
    """`arrived` has, for each receiver, the bytes that have been sent to it and are not yet in a buffer."""

    def __init__(self) -> None:
        self.sending: dict[StreamProcess, Sending] = defaultdict(Sending)
        self.arrived: dict[Receiver, bytearray] = defaultdict(bytearray)
        self._left: dict[Receiver, int] = {}

    def take_over(self, streams: Sequence[StreamProcess], outlasting: Collection[Move] = ()) -> None:
        """The gets that are `outlasting` the tape keep the pieces that they have."""
        for put in begun_puts(streams):
            sending, place = self.sending[put.endpoint.stream], put.place
            sending.begin(place.layout, place.view, put.site.pad_word)
            sending.data, sending.position = put.data, place.layout.size_bytes - put.remaining
        self._left = {get.endpoint.receiver: len(get.pieces or ()) for get in outlasting}
        for receiver in receivers(streams):
            self.arrived[receiver] = bytearray().join(
                piece.data.tobytes() for piece in self._pieces(receiver)
            )

    def hand_back(self, streams: Sequence[StreamProcess]) -> None:
        """The streams have pieces of the right sizes, and get the bytes for them."""
        for put in begun_puts(streams):
            put.data = self.sending[put.endpoint.stream].data
        for receiver in receivers(streams):
            if waiting := self._pieces(receiver):
                data, start = np.frombuffer(self.arrived.pop(receiver), np.uint8), 0
                for piece in waiting:
                    piece.data = data[start : start + piece.size]
                    start += piece.size
                assert start == data.size

    def _pieces(self, receiver: Receiver) -> list[Any]:
        return [*held_pieces(receiver)[self._left.get(receiver, 0) :], *receiver.fifo]


def begun_puts(streams: Sequence[StreamProcess]) -> Iterator[Move]:
    firsts = (stream.puts[0] for stream in streams if stream.puts)
    return (put for put in firsts if put.remaining < put.place.layout.size_bytes)


def receivers(streams: Sequence[StreamProcess]) -> Iterator[Receiver]:
    return (receiver for stream in streams for receiver in stream.receivers)


def held_pieces(receiver: Receiver) -> list[Piece]:
    """Those that its first get keeps until it is full."""
    return (receiver.gets[0].pieces if receiver.gets else None) or []


def first_gets(streams: Sequence[StreamProcess]) -> Iterator[Move]:
    return (receiver.gets[0] for receiver in receivers(streams) if receiver.gets)


def carry_unwritten(streams: Sequence[StreamProcess]) -> bool:
    """Whether some bytes on their way may never have been written."""
    puts = begun_puts(streams)
    if any(put.defined is not None or put.place.clean != put.place.contents.epoch for put in puts):
        return True
    waiting = (piece for receiver in receivers(streams) for piece in receiver.fifo)
    marks = [*(get.defined for get in first_gets(streams)), *(piece.defined for piece in waiting)]
    return any(one is not None for one in marks)
