"""Finds the depths that clear a cycle of waits, by giving a full fifo one more buffer and going on (Parks, 1995).

Only the count of free buffers is raised, so the data from then on is wrong, and is not kept.
"""

from collections import Counter

from herdsim.simulator.diagnostics import HerdsimError
from herdsim.simulator.engine.facts import Halt
from herdsim.simulator.engine.locks import Acquiring
from herdsim.simulator.engine.machine import Machine
from herdsim.simulator.explain.iron.standstill import Standstill
from herdsim.simulator.program.fifos import Fifo, FifoEnd

_MOST_DEEPENINGS = 256

Pool = tuple[Fifo, FifoEnd]


def depths_that_clear(machine: Machine) -> str:
    """The changes with which the dispatch has been seen to end, or nothing if no depth is enough."""
    added = Counter[Pool]()
    for _ in range(_MOST_DEEPENINGS):
        pool = _full_pool(Standstill(machine))
        if pool is None:
            break
        added[pool] += 1
        _add_buffer(machine, pool[1])
        try:
            if machine.finish(lambda: None):
                return "a deeper fifo clears it: " + ", and ".join(
                    _change(*each, n) for each, n in added.items()
                )
        except (HerdsimError, Halt):
            break
    return ""


def _full_pool(state: Standstill) -> Pool | None:
    """Of the fifos in the cycle that have no free buffer, the one where another costs least. L1 is the scarcest."""
    cause = state.cause()
    waiters = cause.parties[cause.start :] if cause.kind == "cycle" else []
    full = {
        party.counter.number
        for party in waiters
        if isinstance(party, Acquiring) and party.counter.lock.counts_room
    }
    pools = [
        (fifo, end)
        for fifo, end in state.ends()
        if end.owner == fifo.name and full & {*end.takes, *end.gives}
    ]
    kind_of = state.machine.program.device.kind_of
    return min(
        pools,
        key=lambda p: (kind_of(p[1].tile) == "core", p[1].object_bytes, p[1] is p[0].producer),
        default=None,
    )


def _add_buffer(machine: Machine, end: FifoEnd) -> None:
    for number in (*end.takes, *end.gives):
        counter = machine.controller.fabric.locks[number]
        if counter.lock.counts_room:
            for waiter in counter.give(None, end.units):
                machine.scheduler.start(waiter)


def _change(fifo: Fifo, end: FifoEnd, more: int) -> str:
    depth, cost = end.buffers + more, f"{more * end.object_bytes:,} bytes more"
    if not (fifo.channel and end.worker):
        return f"depth={depth} on {fifo.name} ({cost})"
    handle = "prod" if end is fifo.producer else "cons"
    return (
        f"{fifo.name}.{handle}(depth={depth}) for {end.worker} ({cost}; keep another depth at the other end, "
        "because with one depth for all ends a core gets only its largest acquire plus one)"
    )
