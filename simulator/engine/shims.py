"""The controller that programs the shims, one task at a time, the task queue of each shim channel, and DRAM."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from herdsim.simulator.engine.context import Context
from herdsim.simulator.engine.links import SharedLink
from herdsim.simulator.engine.streams import Endpoint, Move
from herdsim.simulator.engine.tasks import Gate, Task
from herdsim.simulator.engine.trace import Track, pack_row
from herdsim.simulator.program import dtypes, patterns
from herdsim.simulator.program.descriptors import dram_runs


class _Push(Task):
    """Writing a task's descriptors, and pushing it on its channel's queue."""

    __slots__ = ("cycles", "number", "shims")

    def __init__(self, shims: Shims, cycles: int, number: int) -> None:
        super().__init__()
        self.shims, self.cycles, self.number = shims, cycles, number

    def begin(self, stall: int) -> bool:
        shims, scheduler = self.shims, self.shims.context.scheduler
        start = max(scheduler.now, shims.free_at)
        rows, cause = shims.context.trace.rows, scheduler.cause if start == scheduler.now else shims.freed_by
        rows.frombytes(
            pack_row(shims.track, self.number, start, start, start, start + self.cycles, 0, 0, cause, 0)
        )
        shims.free_at, shims.freed_by = start + self.cycles, len(rows)
        scheduler.later(shims.free_at - scheduler.now, scheduler.finish, self, len(rows))
        return False


class Shims:
    """`open` counts the L3 transfers that have not ended, and `open_writes` the gets among them.

    `writes` has the gets that have ended, in a run with data and checks. `warm` has the channels that have read,
    and `_writers` those that have written. The controller is next free at `free_at`, because of the row `freed_by`.
    """

    def __init__(self, context: Context, is_resident: bool) -> None:
        self.context, self._is_resident = context, is_resident
        self.track = context.trace.track(Track(None))
        self.free_at = self.freed_by = 0
        self.warm: set[int] = set()
        self._writers: set[int] = set()
        self.open = self.open_writes = 0
        self.writes: list[Move] = []
        self.when_done: Gate | None = None
        self._keeps_writes = context.options.checks and not context.options.timing_only
        self._queues: dict[object, deque[Task | None]] = {}
        names = "read", "write", "total", "aliased"
        self._dram = {name: SharedLink(context.scheduler.env, name) for name in names}

    def attach(self, endpoint: Endpoint) -> None:
        """Give an endpoint the links of DRAM that its traffic crosses, at the rates that its pattern gets."""
        transfer, device, dram = endpoint.transfer, self.context.device, self.context.device.dram
        runs = transfer.run_bytes, transfer.gap_bytes
        if not transfer.descriptors:
            runs = dram_runs(patterns.in_bytes(endpoint.dims, dtypes.itemsize(transfer.view.dtype)))
        run_bytes, gap_bytes = runs if runs[0] else (1, 0)
        name = "read" if transfer.put else "write"
        peak = dram.read_bytes_per_cycle if transfer.put else dram.write_bytes_per_cycle
        efficiency = dram.efficiency(run_bytes, gap_bytes)
        rates = {name: peak * efficiency, "total": dram.total_bytes_per_cycle * efficiency}
        # Aliased runs crowd into a part of DRAM, and leave the rest to other traffic.
        if (share := dram.aliased_share(max(run_bytes, transfer.span_bytes), gap_bytes)) < 1:
            rates["aliased"] = peak * share
        endpoint.links += [(self._dram[name], 1 / rate) for name, rate in rates.items()]
        if transfer.put and endpoint.on_shim:
            full_rate_cycles = endpoint.layout.size_bytes / device.streams.bytes_per_cycle
            endpoint.spread_cycles = round(full_rate_cycles * (1 / dram.channel_efficiency - 1))
        if gap_bytes and transfer.put:
            cycles = round(endpoint.layout.size_bytes / run_bytes * device.control.read_run_cycles)
            # A resident design's put holds many objects. AIR's pay at their start, which the calibration rests on.
            if self._is_resident:
                endpoint.spread_cycles += cycles
            else:
                endpoint.cycles += cycles

    def state(
        self, open_ones: Callable[..., Iterable[object]], shares: Mapping[Any, object]
    ) -> tuple[object, ...]:
        queues = (
            tuple(itertools.dropwhile(lambda number: number is None, open_ones(queue)))
            for queue in self._queues.values()
        )
        return (
            len(self.warm),
            len(self._writers),
            *queues,
            *(link.state(shares) for link in self._dram.values()),
        )

    def last_moves(self) -> Iterator[Move]:
        """Those that end the tasks in the queues, and are still open."""
        moves = (move for queue in self._queues.values() for move in queue)
        return (move for move in moves if isinstance(move, Move) and not move.order)

    def point_wait_cycles(self) -> int:
        """The pause after a launch point, at whose end each channel that writes sends a token."""
        control = self.context.device.control
        return control.wait_cycles + control.token_cycles * len(self._writers)

    def take_tokens(self, count: int) -> None:
        """The tasks of a wait have ended. Their tokens travel together, and the controller takes one at a time."""
        control, now = self.context.device.control, self.context.scheduler.now
        if now + control.wait_cycles > self.free_at:
            self.freed_by = self.context.scheduler.cause
        self.free_at = max(self.free_at, now + control.wait_cycles) + control.token_cycles * count

    def begin_transfer(self, move: Move, previous: Task | None) -> None:
        endpoint = move.endpoint
        self.open += 1
        self.open_writes += not endpoint.put
        if endpoint.on_shim:
            if not endpoint.trips_left:
                endpoint.trips_left = endpoint.transfer.trips_per_task
                self._start_task(move, previous)
            endpoint.trips_left -= 1

    def end_transfer(self, move: Move) -> None:
        writes = not move.endpoint.put
        if writes and self._keeps_writes:
            self.writes.append(move)
        self.hold(-1, -writes)

    def hold(self, transfers: int, writes: int) -> None:
        """Change the counts. When no transfer is left, `when_done` opens."""
        self.open += transfers
        self.open_writes += writes
        if not self.open and self.when_done is not None:
            gate, self.when_done, scheduler = self.when_done, None, self.context.scheduler
            scheduler.later(0, scheduler.release, gate)

    def _start_task(self, move: Move, previous: Task | None) -> None:
        """Make `move` the first of a new task. `previous` is the last move of the task before, on its stream."""
        endpoint, control, scheduler = move.endpoint, self.context.device.control, self.context.scheduler
        # Streams that share a channel never wait on each other's order, so each has a queue of its own.
        queue = self._queues.setdefault(endpoint.chain, deque(maxlen=control.queue_depth))
        queue.append(previous)
        endpoint.tasks += 1
        cycles = endpoint.task_descriptors * (
            control.descriptor_cycles + control.patch_cycles + control.push_cycles
        )
        if cycles:
            push = _Push(self, cycles, endpoint.number)
            scheduler.add(push)
            if len(queue) == control.queue_depth and queue[0] is not None:
                push.wait_for(queue[0])
            move.wait_for(push)
            scheduler.start(push)
        move.start_cycles = control.read_start_cycles if endpoint.put else control.write_start_cycles
        if not endpoint.put:
            self._writers.add(endpoint.track)
        elif endpoint.track not in self.warm:
            self.warm.add(endpoint.track)
            move.start_cycles += control.first_read_cycles
