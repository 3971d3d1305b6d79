"""The controller that programs the shims, one task at a time, the task queue of each shim channel, and DRAM."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from herdsim.simulator.engine.links import SharedLink
from herdsim.simulator.engine.streams import Move
from herdsim.simulator.engine.tasks import Task
from herdsim.simulator.engine.trace import Track

if TYPE_CHECKING:
    from herdsim.simulator.engine.machine import Machine


class _Push(Task):
    """Writing a task's descriptors, and pushing it on its channel's queue."""

    __slots__ = ("cycles", "number", "shims")

    def __init__(self, shims: Shims, cycles: int, number: int) -> None:
        super().__init__()
        self.shims, self.cycles, self.number = shims, cycles, number

    def begin(self, stall: int) -> bool:
        shims, scheduler = self.shims, self.shims.machine.scheduler
        start = max(scheduler.now, shims.free_at)
        shims.free_at = start + self.cycles
        shims.machine.trace.rows.extend((shims.track, self.number, start, start, start, shims.free_at, 0, 0))
        scheduler.later(shims.free_at - scheduler.now, lambda: scheduler.finish(self))
        return False


class Shims:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.track = machine.trace.track(Track(None))
        self.free_at = 0
        self.warm: set[int] = set()
        self._queues: dict[object, deque[Task | None]] = {}
        self._dram = {
            name: SharedLink(machine.scheduler.env, name) for name in ("read", "write", "total", "aliased")
        }

    def dram_links(
        self, reading: bool, run_bytes: int, gap_bytes: int, span_bytes: int
    ) -> list[tuple[SharedLink, float]]:
        """The links that a shim's traffic crosses, each with its cycles for a byte."""
        dram = self.machine.device.dram
        name, peak = ("read", dram.read_bytes_per_cycle) if reading else ("write", dram.write_bytes_per_cycle)
        efficiency = dram.efficiency(run_bytes, gap_bytes)
        rates = {name: peak * efficiency, "total": dram.total_bytes_per_cycle * efficiency}
        # Aliased runs crowd into a part of DRAM, and leave the rest to other traffic.
        if (share := dram.aliased_share(span_bytes, gap_bytes)) < 1:
            rates["aliased"] = peak * share
        return [(self._dram[name], 1 / rate) for name, rate in rates.items()]

    def state(self, open_ones: Callable[..., object], shares: Mapping[Any, object]) -> tuple[object, ...]:
        queues = (open_ones(*queue) for queue in self._queues.values())
        return len(self.warm), *queues, *(link.state(shares) for link in self._dram.values())

    def start_task(self, move: Move, previous: Task | None) -> None:
        """Make `move` the first of a new task. `previous` is the last move of the task before, on its stream."""
        endpoint, control, scheduler = move.endpoint, self.machine.device.control, self.machine.scheduler
        # Streams that share a channel never wait on each other's order, so each has a queue of its own.
        queue = self._queues.setdefault(endpoint.chain, deque(maxlen=control.queue_depth))
        queue.append(previous)
        endpoint.tasks += 1
        cycles = endpoint.task_descriptors * (control.descriptor_cycles + control.push_cycles)
        if cycles:
            push = _Push(self, cycles, endpoint.number)
            scheduler.add(push)
            if len(queue) == control.queue_depth and queue[0] is not None:
                push.wait_for(queue[0])
            move.wait_for(push)
            scheduler.start(push)
        move.start_cycles = control.read_start_cycles if endpoint.put else control.write_start_cycles
        if endpoint.put and endpoint.track not in self.warm:
            self.warm.add(endpoint.track)
            move.start_cycles += control.first_read_cycles
