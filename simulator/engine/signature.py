"""All of a running machine that its further timing depends on, with every time relative to now.

Addresses in L3 and the counters of the outermost loops are left out. Whoever adds state to the engine adds it here.
"""

from typing import Any

from herdsim.simulator.engine.cores import Work
from herdsim.simulator.engine.fabric import Fabric
from herdsim.simulator.engine.sequencer import Sequencer
from herdsim.simulator.engine.streams import Move
from herdsim.simulator.engine.tasks import Scheduler, Task


def signature(scheduler: Scheduler, fabric: Fabric, issuers: list[Sequencer]) -> tuple[Any, ...] | None:
    """None while a shim task is being pushed or started, since those timers cannot be told apart."""
    now, timers = scheduler.now, scheduler.env.timers()
    if any(owner is None for _, owner in timers):
        return None
    numbers = {task: number for number, task in enumerate(scheduler.open)}
    shares = {share: (stream, i) for stream in fabric.streams for i, share in enumerate(stream.moving[2])}

    def open_ones(*tasks: Task | None) -> tuple[int | None, ...]:
        return tuple(numbers.get(task) for task in tasks)  # type: ignore[arg-type]

    def own(task: Task) -> tuple[Any, ...]:
        if isinstance(task, Move):
            started = None if task.waiting else (task.ready - now, task.began >= 0 and task.began - now)
            progress = task.issued - now, task.remaining, task.start_cycles, started
            return task.endpoint, task.handle.storage, *progress
        if isinstance(task, Work):
            scalars = tuple(task.arguments[i] for i in task.code.scalars) if task.code else ()
            times = task.issued - now, task.overhead, task.waited
            return task.number, task.issuer, *times, scalars, *task.places
        return ()

    streams = (
        (
            stream.wake is None
            and (stream.moving[0], stream.moving[1] - now, *(s.processed for s in stream.moving[2])),
            stream.last_end == now,
            open_ones(*stream.puts),
            *((open_ones(*r.gets), *((p.size, p.put.endpoint) for p in r.fifo)) for r in stream.receivers),
        )
        for stream in fabric.streams
    )
    return (
        tuple((moment - now, owner) for moment, owner in timers),
        tuple((task.waiting, task.stall, open_ones(*task.successors), *own(task)) for task in numbers),
        tuple(streams),
        tuple((core, core.state(open_ones), core.core and core.core.since(now)) for core in issuers),
        tuple(lock.value for lock in fabric.locks),
        fabric.shims.state(open_ones, shares),
    )
