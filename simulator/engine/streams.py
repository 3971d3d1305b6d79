"""Streams: each is a process that moves bytes from the DMA channel that sends to those that receive."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Generator, Sequence
from typing import Any

import simpy

from herdsim.simulator.diagnostics import error
from herdsim.simulator.engine import payload
from herdsim.simulator.engine.context import Context
from herdsim.simulator.engine.layout import Layout, dims_of
from herdsim.simulator.engine.links import SharedLink
from herdsim.simulator.engine.memory import Handle, Place, Storage
from herdsim.simulator.engine.operands import checked_place
from herdsim.simulator.engine.payload import Carrier, Piece
from herdsim.simulator.engine.trace import INPUT, ROOM, Track, pack_row
from herdsim.simulator.program.encoding import encode_transfer, tile_kind
from herdsim.simulator.program.model import Route, Stream, Transfer

_GRAIN_CYCLES = 2.0**-22


class Endpoint:
    """A transfer on one route. Endpoints with the same `chain` take their turns in order.

    `links` are those that it shares with other streams, each with its cycles for a byte. A put takes `cycles` more
    when it begins, and `spread_cycles` more over its length.
    """

    def __init__(
        self,
        context: Context,
        transfer: Transfer,
        route: Route,
        given: tuple[int, ...],
        stream: StreamProcess,
        chain: object,
    ) -> None:
        device, buffer = context.device, context.program.buffers[transfer.view.buffers[0]]
        self.dims = dims_of(transfer.view, given)
        if any(size < 0 for size, _ in self.dims):
            sizes = [size for size, _ in self.dims]
            raise error("out-of-bounds", f"a transfer has the sizes {sizes}", transfer.location)
        descriptors = transfer.descriptors or encode_transfer(transfer, buffer, self.dims, device)
        self.transfer, self.port, self.put, self.level = transfer, route.port, transfer.put, buffer.level
        self.layout = Layout.of_descriptors(descriptors)
        self.stream, self.chain, self.receiver = stream, chain, stream.receivers[route.receiver]
        self.queue = stream.puts if transfer.put else self.receiver.gets
        self.core = route.core
        self.takes_lock = route.core is not None and buffer.level == "L1"
        self.track = context.trace.track(Track(route.port.tile, route.port))
        self.number = context.trace.site(transfer)
        self.routes = {level: f"{buffer.level}->{level}" for level in ("L1", "L2", "L3")}
        self.cycles = descriptors.size * device.streams.descriptor_cycles
        self.on_shim = buffer.level == "L3" and route.port.kind == "dma"
        self.spread_cycles = self.tasks = self.trips_left = 0
        self.destination: int | None = None
        self.task_descriptors = transfer.task_descriptors if transfer.descriptors else descriptors.size
        self.links: list[tuple[SharedLink, float]] = []
        self.places: dict[tuple[Storage, int], Place] = {}
        self._alignment = device.limits(tile_kind(buffer)).alignment_bytes if route.port.kind == "dma" else 1

    def place(self, storage: Storage, address: int, values: tuple[int, ...]) -> Place:
        transfer = self.transfer
        place = checked_place(transfer, transfer.view, storage, self.layout, address, not self.put, values)
        if address % self._alignment:
            message = (
                f"the transfer starts at byte {address:,} of {storage.buffer.name}, and a "
                f"{tile_kind(storage.buffer)} descriptor starts only at a multiple of {self._alignment}"
            )
            hint = "start at an aligned element, and skip the extra ones in a core"
            raise error("dma-limit", message, transfer.location, hint=hint)
        # L3 addresses seldom recur, and their regions are forgotten at each launch point.
        if self.level != "L3":
            self.places[storage, address] = place
        return place


class Move(Carrier):
    """One execution of a put or a get. A get to L3 keeps its `senders`: the size and the put of each piece."""

    __slots__ = ("began", "destination", "endpoint", "senders", "start_cycles")
    destination: int
    """Only a put of an addressed packet has one, from when it is first in its stream."""

    def __init__(self, endpoint: Endpoint, handle: Handle, place: Place) -> None:
        # Task.__init__ is written out here, for speed.
        self.waiting = self.order = self.start_cycles = 0
        self.after = self.conflicts = self.known_after = self.data = self.defined = self.pieces = None
        self.successors = []
        self.stall = ROOM if endpoint.put else INPUT
        self.endpoint, self.handle, self.place = endpoint, handle, place
        self.remaining = endpoint.layout.size_bytes
        self.began = -1
        self.senders: list[tuple[int, Move]] | None = None

    def begin(self, stall: int) -> bool:
        endpoint = self.endpoint
        stream = endpoint.stream
        self.ready = now = stream.scheduler.now
        if self.start_cycles:
            cycles, self.start_cycles = self.start_cycles, 0
            times = self.issued, now, now, now + cycles
            stream.rows.frombytes(
                pack_row(endpoint.track, endpoint.number, *times, 0, 0, stream.scheduler.cause, 0)
            )
            stream.scheduler.later(cycles, Move._started, self, len(stream.rows))
            return False
        endpoint.queue.append(self)
        if stream.wake is not None:
            # A get that takes all of the put cannot free a broadcast which still lacks another.
            # It may still drain its own FIFO.
            puts, size = stream.puts, self.remaining
            may_send = puts and (endpoint.put or size < puts[0].remaining or all(stream.get_queues))
            if may_send or endpoint.receiver.held or not size:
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

    def __init__(self, context: Context, stream: Stream, on_host_end: Callable[[Move], None]) -> None:
        self.scheduler, self.name = context.scheduler, stream.name
        self._trace, self._report, self._on_host_end = context.trace, context.report, on_host_end
        self.rows, self._taps, self._observers = context.trace.rows, context.taps, context.observers
        self.cause = 0
        self.puts: deque[Move] = deque()
        self.receivers = [Receiver(name) for name in stream.receivers]
        self.targets = self.receivers
        """Those that the first put goes to."""
        self.get_queues = [receiver.gets for receiver in self.receivers]
        """Those of the receivers that every put goes to, which are none if a put chooses its own."""
        self.room_bytes = stream.room_bytes
        self.sent = 0
        self.last_end = -1
        self.start = 0
        self.moving: tuple[object, Sequence[simpy.Event]] = 0, ()
        """Since `start`: the size that it sends or the receivers that it drains, and its shares of links."""
        self.wake: simpy.Event | None = None
        timing = context.device.streams
        widths = {"cascade": timing.cascade_bytes_per_cycle, "mmio": 4 / timing.mmio_cycles_per_word}
        self.bytes_per_cycle = widths.get(stream.kind, timing.bytes_per_cycle)
        self._latency = stream.hops * timing.hop_cycles if stream.kind != "cascade" else 1
        self.scheduler.env.process(self._run())

    def poke(self) -> None:
        if self.wake is not None and (self.next_size() >= 0 or self._draining()):
            wake, self.wake, self.cause = self.wake, None, self.scheduler.cause
            wake.succeed()

    def headers(self) -> object:
        """What decides where its packets go."""
        return None

    def is_for(self, put: Move, receiver: Receiver) -> bool:
        return True

    def wanted(self) -> tuple[int, int]:
        """The size of the next move, and the most that a receiver without a ready get already holds (or -1)."""
        size, held = self.puts[0].remaining, -1
        for receiver in self.targets:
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
        env, scheduler, receivers = self.scheduler.env, self.scheduler, self.targets
        while True:
            self.start = scheduler.now
            if draining := self._draining():
                size = max(min(receiver.held, receiver.gets[0].remaining) for receiver in draining)
                self.moving = tuple(draining), ()
                yield env.timeout(math.ceil(size / self.bytes_per_cycle))
                scheduler.cause = self.cause
                for receiver in draining:
                    self._drain(receiver, self.start)
                self.cause = scheduler.cause
                continue
            size = self.next_size()
            if size < 0:
                self.wake = env.event()
                yield self.wake
                continue
            put = self.puts[0]
            cycles = math.ceil(size / self.bytes_per_cycle)
            # Back to back, the switches are a pipeline that is already full.
            cycles += self._latency if self.start != self.last_end else 0
            cycles += put.endpoint.cycles if put.began < 0 else 0
            if spread := put.endpoint.spread_cycles:
                cycles += round(spread * size / put.endpoint.layout.size_bytes)
            links = put.endpoint.links
            for receiver in receivers:
                if receiver.gets and receiver.gets[0].endpoint.links:
                    links = links + receiver.gets[0].endpoint.links
            shares = [self._share(link, size * cost) for link, cost in links] if links else ()
            self.moving = size, shares
            yield env.timeout(cycles)
            held_by = 0
            for share in shares:
                if not share.processed:
                    held_by = self._trace.link(links[shares.index(share)][0].name)
                    yield share
            self.last_end = scheduler.now
            self._send(put, size, self.start, held_by)

    def _share(self, link: SharedLink, cycles: float) -> simpy.Event:
        if link.name:
            # Whole grains add up exactly, so a period counted many times gives what simulating it does.
            totals = self._trace.dram_cycles
            totals[link.name] = totals.get(link.name, 0) + (cycles - cycles % _GRAIN_CYCLES)
        return link.submit(cycles)

    def _send(self, put: Move, size: int, start: int, held_by: int) -> None:
        endpoint, rows, now = put.endpoint, self.rows, self.last_end
        self._trace.moves = tag = self._trace.moves + 1
        track, site = endpoint.track, endpoint.number
        rows.frombytes(
            pack_row(track, site, put.issued, put.ready, start, now, size, tag, self.cause, held_by)
        )
        self.cause = self.scheduler.cause = len(rows)
        if put.began < 0:
            put.began = start
        self.sent += size
        for tap in self._taps:
            tap("send", put, size, tag)
        piece, full, kept = payload.take(put, size, tag), [], None
        for receiver in self.targets:
            if receiver.gets and not receiver.held and size <= (get := receiver.gets[0]).remaining:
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

    def _drain(self, receiver: Receiver, start: int) -> None:
        get = receiver.gets[0]
        while get.remaining and receiver.fifo:
            first = receiver.fifo[0]
            piece = receiver.fifo.popleft() if first.size <= get.remaining else first.split(get.remaining)
            receiver.held -= piece.size
            is_full = self._receive(receiver, piece, start)
            self.scheduler.cause = len(self.rows)
            if is_full:
                return self._end(get)
        if not get.remaining:
            get.began = start
            self._end(receiver.gets.popleft())
        return None

    def _receive(self, receiver: Receiver, piece: Piece, start: int) -> bool:
        """Give a piece to the first get. True if that fills it."""
        get, size, now = receiver.gets[0], piece.size, self.scheduler.now
        endpoint, ready = get.endpoint, get.ready
        if start < ready:
            start = ready
        self.rows.frombytes(
            pack_row(
                endpoint.track, endpoint.number, get.issued, ready, start, now, size, piece.tag, self.cause, 0
            )
        )
        self._trace.bytes_moved[piece.put.endpoint.routes[endpoint.level]] += size
        receiver.taken += size
        get.remaining -= size
        for tap in self._taps:
            tap("receive", get, size, piece.tag)
        if get.began < 0:
            get.began = start
        if get.after is not None:
            # Part of a put shows only that the put has started.
            get.after += [piece.put] if piece.whole else piece.put.after or ()
        has_data = piece.data is not None and get.place.contents.data is not None
        if get.remaining:
            if has_data:
                payload.hold(get, piece)
            return False
        receiver.gets.popleft()
        if has_data:
            if endpoint.level == "L3":
                get.senders = [(part.size, part.put) for part in (*(get.pieces or ()), piece)]
            payload.deliver(get, piece, self._report)
            for tap in self._observers:
                tap("done", get, now)
        return True

    def _end(self, move: Move) -> None:
        self._trace.touch(move.handle.life, move.began, self.scheduler.now)
        if move.endpoint.level == "L3":
            self._on_host_end(move)
        self.scheduler.finish(move)
