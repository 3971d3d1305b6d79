"""Finds the depths that would clear a deadlock, by giving a full channel more room and going on (Parks, 1995)."""

import dataclasses
import math

from herdsim.simulator.diagnostics import Diagnostic, HerdsimError
from herdsim.simulator.engine.facts import Halt
from herdsim.simulator.engine.machine import Machine
from herdsim.simulator.engine.streams import Move, StreamProcess
from herdsim.simulator.explain.waits import WaitGraph

_MOST_DEEPENINGS = 200


def with_depths(machine: Machine, deadlock: Diagnostic) -> Diagnostic:
    """The diagnostic with the depths in its hint, if there are any. The machine is of no further use."""
    depths: dict[str, tuple[int, int]] = {}
    for stream, put in _deepen(machine).items() if machine.controller.loaded is None else ():
        size = put.endpoint.layout.size_bytes
        depth = max(2, math.ceil(stream.room_bytes / size))
        depths[put.site.channel] = max(depths.get(put.site.channel, (0, 0)), (depth, depth * size))
    changes = ", and ".join(
        f"buffer_resources = {depth} on {name} ({cost:,} bytes for each receiver; not in air.api)"
        for name, (depth, cost) in depths.items()
    )
    hint = f"a deeper buffer clears it: {changes}; or {deadlock.hint}"
    return dataclasses.replace(deadlock, hint=hint) if depths else deadlock


def _deepen(machine: Machine) -> dict[StreamProcess, Move]:
    """The streams that needed more room for the run to end, each with a put of its. Empty if it never does."""
    deepened: dict[StreamProcess, Move] = {}
    for attempt in range(_MOST_DEEPENINGS):
        graph = WaitGraph(machine)
        parties, is_cycle = graph.cause()
        puts = [p for p in parties if isinstance(p, Move) and p.endpoint.put and not p.site.is_dma]
        if not is_cycle or not puts:
            break
        put = min(puts, key=lambda put: sum(put.endpoint.stream.wanted()))
        room_bytes = sum(put.endpoint.stream.wanted()) * (1 if attempt < _MOST_DEEPENINGS // 2 else 2)
        # A depth holds for every index of a channel.
        for other in graph.stuck:
            if isinstance(other, Move) and other.site.put and other.site.channel == put.site.channel:
                stream = other.endpoint.stream
                stream.room_bytes = max(stream.room_bytes, room_bytes)
                deepened.setdefault(stream, other)
                stream.poke()
        try:
            if machine.finish(lambda: None):
                return deepened
        except (HerdsimError, Halt):
            break
    return {}
