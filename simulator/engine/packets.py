"""Streams whose packets carry their destination, from the put that chose it to the stream that fans out."""

from __future__ import annotations

from collections.abc import Callable

from herdsim.simulator.diagnostics import error
from herdsim.simulator.engine.context import Context
from herdsim.simulator.engine.memory import Storage
from herdsim.simulator.engine.payload import Piece
from herdsim.simulator.engine.streams import Move, Receiver, StreamProcess
from herdsim.simulator.program.model import Stream

Headers = dict[Storage, int]
"""For each buffer that holds a packet on its way, where that is going."""


class PacketStream(StreamProcess):
    """A header travels beside the bytes and not among them, so a timing-only run routes as one with data does."""

    def __init__(
        self, context: Context, stream: Stream, on_host_end: Callable[[Move], None], headers: Headers
    ) -> None:
        super().__init__(context, stream, on_host_end)
        self._headers, self._fans_out = headers, bool(stream.destinations)
        self._receiver_at = dict(zip(stream.destinations, self.receivers, strict=False))
        self.targets, self.get_queues = [*self.receivers], []

    def _destination(self, put: Move) -> int | None:
        chosen = put.endpoint.destination
        return self._headers.get(put.handle.storage) if chosen is None else chosen

    def headers(self) -> object:
        pieces = [piece.put.destination for receiver in self.receivers for piece in receiver.fifo]
        return dict(self._headers), pieces, self.wake is None and [*self.targets]

    def is_for(self, put: Move, receiver: Receiver) -> bool:
        if not self._fans_out:
            return True
        is_known = put.endpoint.destination is not None or not put.waiting
        return is_known and self._receiver_at.get(self._destination(put)) is receiver  # type: ignore[arg-type]

    def wanted(self) -> tuple[int, int]:
        put = self.puts[0]
        destination, place = self._destination(put), put.endpoint.transfer.location
        if destination is None:
            message = f"{put.handle.buffer.name} is sent on as a packet before one has arrived in it"
            raise error("invalid", message, place, hint="get the packet, with its header, first")
        put.destination = destination
        if self._fans_out:
            if destination not in self._receiver_at:
                message = f"a packet on {self.name} is for destination {destination}, where there is no get"
                hint = f"there are gets at {', '.join(map(str, sorted(self._receiver_at)))}"
                raise error("out-of-bounds", message, place, hint=hint)
            self.targets[:] = [self._receiver_at[destination]]
        return super().wanted()

    def _receive(self, receiver: Receiver, piece: Piece, start: int) -> bool:
        get = receiver.gets[0]
        if get.began < 0 and get.endpoint.transfer.keeps_header:
            self._headers[get.handle.storage] = piece.put.destination
        return super()._receive(receiver, piece, start)
