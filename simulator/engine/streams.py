"""Streams: each is a process that moves bytes from the DMA channel that sends to those that receive."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import simpy

from herdsim.simulator.checks import initialisation
from herdsim.simulator.engine.memory import Handle, Place
from herdsim.simulator.engine.tasks import Access, Task
from herdsim.simulator.engine.trace import INPUT, ROOM
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.model import Stream

if TYPE_CHECKING:
    from herdsim.simulator.engine.bindings import Endpoint
    from herdsim.simulator.engine.machine import Machine


class Piece:
    """Bytes on their way, from one put. `defined` marks the written ones, and is None if all are."""

    __slots__ = ("data", "defined", "put", "size", "tag", "whole")

    def __init__(self, put: Move, size: int, data: Array | None, defined: Array | None, tag: int) -> None:
        self.put, self.size, self.data, self.defined, self.tag = put, size, data, defined, tag
        self.whole = not put.remaining

    def split(self, size: int) -> Piece:
        """Take the first `size` bytes off."""
        head = Piece(self.put, size, None, None, self.tag)
        if self.data is not None:
            head.data, self.data = self.data[:size], self.data[size:]
        if self.defined is not None:
            head.defined, self.defined = self.defined[:size], self.defined[size:]
        head.whole, self.size = False, self.size - size
        return head

    def kept(self) -> Piece:
        """A copy that stays as it is when the sender's buffer changes."""
        twin = Piece(self.put, self.size, None if self.data is None else self.data.copy(), None, self.tag)
        twin.defined = None if self.defined is None else self.defined.copy()
        return twin


class Move(Access):
    """One execution of a put or a get."""

    __slots__ = (
        "began",
        "data",
        "defined",
        "endpoint",
        "handle",
        "pieces",
        "place",
        "remaining",
        "senders",
        "start_cycles",
    )

    def __init__(self, endpoint: Endpoint, handle: Handle, place: Place) -> None:
        Task.__init__(self)
        self.stall = ROOM if endpoint.put else INPUT
        self.endpoint, self.handle, self.place = endpoint, handle, place
        self.remaining: int = endpoint.layout.size_bytes
        self.start_cycles = 0
        self.began = -1
        self.data: Array | None = None
        self.defined: Array | None = None
        self.pieces: list[Piece] | None = None
        self.senders: list[tuple[int, Move]] | None = None

    def begin(self, stall: int) -> bool:
        endpoint = self.endpoint
        stream = endpoint.stream
        self.ready = now = stream.scheduler.now
        if self.start_cycles:
            cycles, self.start_cycles = self.start_cycles, 0
            stream.record((endpoint.track, endpoint.number, self.issued, now, now, now + cycles, 0, 0))
            stream.scheduler.later(cycles, self._started)
        else:
            endpoint.queue.append(self)
            if stream.wake is not None and (stream.puts or endpoint.receiver.held or not self.remaining):
                stream.poke()
        return False

    def _started(self) -> None:
        self.begin(self.stall)


class Receiver:
    """One destination of a stream: its gets that are ready, and what waits for them in its FIFO."""

    __slots__ = ("fifo", "gets", "held", "name", "taken")

    def __init__(self, name: str) -> None:
        self.name = name
        self.gets: deque[Move] = deque()
        self.fifo: deque[Piece] = deque()
        self.held = 0
        self.taken = 0


class StreamProcess:
    """Moves as much at a time as ends a put or a get.

    A receiver whose get is not ready takes the bytes into its FIFO, or stalls the stream if they do not fit.
    """

    def __init__(self, machine: Machine, stream: Stream) -> None:
        self.machine, self.scheduler, self.name = machine, machine.scheduler, stream.name
        self.record = machine.trace.rows.extend
        self.puts: deque[Move] = deque()
        self.receivers = [Receiver(name) for name in stream.receivers]
        self.room_bytes = stream.room_bytes
        self.sent = 0
        self.last_end = -1
        self.moving: tuple[object, int, Sequence[simpy.Event]] = 0, 0, ()
        self.wake: simpy.Event | None = None
        timing = machine.device.streams
        widths = {"cascade": timing.cascade_bytes_per_cycle, "mmio": 4 / timing.mmio_cycles_per_word}
        self.bytes_per_cycle = widths.get(stream.kind, timing.bytes_per_cycle)
        self._latency = stream.hops * timing.hop_cycles if stream.kind != "cascade" else 1
        self.scheduler.env.process(self._run())

    def poke(self) -> None:
        if self.wake is not None and (self.next_size() >= 0 or self._draining()):
            wake, self.wake = self.wake, None
            wake.succeed()

    def wanted(self) -> tuple[int, int]:
        """The size of the next move, and the most that a receiver without a ready get already holds (or -1)."""
        size, held = self.puts[0].remaining, -1
        for receiver in self.receivers:
            if receiver.gets:
                if receiver.gets[0].remaining < size:
                    size = receiver.gets[0].remaining
            elif receiver.held > held:
                held = receiver.held
        return size, held

    def next_size(self) -> int:
        """The size of the next move, or -1 if there can be none."""
        if not self.puts:
            return -1
        size, held = self.wanted()
        return size if held < 0 or held + size <= self.room_bytes else -1

    def _draining(self) -> list[Receiver]:
        """The receivers whose get needs nothing more from a put for now."""
        draining = []
        for receiver in self.receivers:
            if receiver.gets and (receiver.held or not receiver.gets[0].remaining):
                draining.append(receiver)
        return draining

    def _run(self) -> Generator[simpy.Event, Any, None]:
        env, scheduler, receivers = self.scheduler.env, self.scheduler, self.receivers
        while True:
            start = scheduler.now
            if draining := self._draining():
                size = max(min(receiver.held, receiver.gets[0].remaining) for receiver in draining)
                self.moving = tuple(draining), start, ()
                yield env.timeout(math.ceil(size / self.bytes_per_cycle))
                for receiver in draining:
                    self._drain(receiver, start)
                continue
            size = self.next_size()
            if size < 0:
                self.wake = env.event()
                yield self.wake
                continue
            put = self.puts[0]
            cycles = math.ceil(size / self.bytes_per_cycle)
            # Back to back, the switches are a pipeline that is already full.
            cycles += (self._latency if start != self.last_end else 0) + (
                put.endpoint.cycles if put.began < 0 else 0
            )
            links = put.endpoint.links
            for receiver in receivers:
                if receiver.gets and receiver.gets[0].endpoint.links:
                    links = links + receiver.gets[0].endpoint.links
            shares = [self.machine.share(link, size * cost) for link, cost in links] if links else ()
            self.moving = size, start, shares
            yield env.timeout(cycles)
            for share in shares:
                if not share.processed:
                    yield share
            self.last_end = scheduler.now
            self._send(put, size, start)

    def _send(self, put: Move, size: int, start: int) -> None:
        machine, endpoint = self.machine, put.endpoint
        machine.moves = tag = machine.moves + 1
        self.record((endpoint.track, endpoint.number, put.issued, put.ready, start, self.last_end, size, tag))
        if put.began < 0:
            put.began = start
            if put.place.contents.data is not None:
                self._read(put)
        data, defined, total = put.data, put.defined, endpoint.layout.size_bytes
        if data is not None and size != total:
            part = slice(total - put.remaining, total - put.remaining + size)
            data, defined = data[part], None if defined is None else defined[part]
        put.remaining -= size
        self.sent += size
        piece, full, kept = Piece(put, size, data, defined, tag), [], None
        for receiver in self.receivers:
            get = receiver.gets[0] if receiver.gets and not receiver.held else None
            if get is not None and size <= get.remaining:
                if self._receive(receiver, piece, start):
                    full.append(get)
            elif size:
                kept = kept or piece.kept()
                receiver.fifo.append(Piece(put, size, kept.data, kept.defined, tag))
                receiver.held += size
        # The put ends first, and nothing that it frees runs before the gets have their bytes.
        if not put.remaining:
            put.data = put.defined = None
            self._end(self.puts.popleft())
        for get in full:
            self._end(get)

    @staticmethod
    def _read(put: Move) -> None:
        place = put.place
        if place.view is None:
            assert place.contents.data is not None
            place.view = place.layout.view(place.contents.data, place.address)
        put.data = place.layout.gather(place.view)
        if place.clean != place.contents.epoch:
            put.defined = initialisation.sent(place)

    def _drain(self, receiver: Receiver, start: int) -> None:
        get = receiver.gets[0]
        while get.remaining and receiver.fifo:
            first = receiver.fifo[0]
            piece = receiver.fifo.popleft() if first.size <= get.remaining else first.split(get.remaining)
            receiver.held -= piece.size
            if self._receive(receiver, piece, start):
                return self._end(get)
        if not get.remaining:
            get.began = start
            self._end(receiver.gets.popleft())
        return None

    def _receive(self, receiver: Receiver, piece: Piece, start: int) -> bool:
        """Give a piece to the first get. True if that fills it."""
        get, put, size = receiver.gets[0], piece.put, piece.size
        endpoint, moved = get.endpoint, self.machine.trace.bytes_moved
        start = max(start, get.ready)
        self.record(
            (
                endpoint.track,
                endpoint.number,
                get.issued,
                get.ready,
                start,
                self.scheduler.now,
                size,
                piece.tag,
            )
        )
        route = put.endpoint.routes[endpoint.level]
        moved[route] = moved.get(route, 0) + size
        receiver.taken += size
        get.remaining -= size
        if get.began < 0:
            get.began = start
        if get.after is not None:
            # Part of a put shows only that the put has started.
            get.after += [put] if piece.whole else put.after or ()
        if piece.data is not None and (get.remaining or get.pieces):
            get.pieces = get.pieces or []
            get.pieces.append(piece.kept() if get.remaining else piece)
        if get.remaining:
            return False
        receiver.gets.popleft()
        if piece.data is not None:
            self._write(get, get.pieces or [piece])
        return True

    def _write(self, get: Move, pieces: list[Piece]) -> None:
        place, get.pieces = get.place, None
        layout, contents = place.layout, place.contents
        data: Any = pieces[0].data if len(pieces) == 1 else np.concatenate([piece.data for piece in pieces])
        assert contents.data is not None
        if get.endpoint.level == "L3":
            get.senders = [(piece.size, piece.put) for piece in pieces]
        if layout.revisits:
            layout.scatter(contents.data, place.address, data)
        else:
            if place.view is None:
                place.view = layout.view(contents.data, place.address)
            place.view[...] = data.reshape(layout.shape)
        if place.clean != contents.epoch or len(pieces) > 1 or pieces[0].defined is not None:
            initialisation.received(get, pieces, self.machine.report)

    def _end(self, move: Move) -> None:
        machine = self.machine
        machine.touch(move.handle, move.began)
        if move.endpoint.level == "L3":
            machine.end_host_transfer(move)
        machine.scheduler.finish(move)
