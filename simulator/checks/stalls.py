"""Explains a machine in which nothing can advance: a deadlock, or data that is left over."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from herdsim.simulator.checks.context import describe
from herdsim.simulator.checks.wording import op_name
from herdsim.simulator.diagnostics import Diagnostic, Location, Related
from herdsim.simulator.engine.streams import Move, Receiver, StreamProcess
from herdsim.simulator.engine.tasks import Gate, Task
from herdsim.simulator.program import dtypes
from herdsim.simulator.program.model import Barrier, Lock

if TYPE_CHECKING:
    from herdsim.simulator.engine.machine import Machine

_MOST_SHOWN = 8


class Waits(NamedTuple):
    """Tasks that each wait for the next. In a cycle the last waits for the first; otherwise it waits for nothing."""

    parties: list[Task]
    is_cycle: bool


class WaitGraph:
    """Who waits for whom, among the transfers that have started and the barriers and locks that are shut."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.earlier: dict[Task, list[Task]] = {}
        self.next_on: dict[object, Move] = {}
        for task in machine.scheduler.open:
            for successor in task.successors:
                self.earlier.setdefault(successor, []).append(task)
            if isinstance(task, Move):
                self.next_on.setdefault(
                    task.endpoint.stream if task.endpoint.put else task.endpoint.receiver, task
                )
        self.stuck = [task for task in machine.scheduler.open if self._is_party(task)]

    def _is_party(self, task: Task) -> bool:
        if isinstance(task, Gate):
            return task.site is not None and task.waiting > len(self.earlier.get(task, ()))
        return isinstance(task, Move) and not task.waiting

    def roots(self, task: Task) -> list[Task]:
        """The parties that a task is waiting for, or the task itself if it is one."""
        seen, frontier, found = {task}, [task], []
        for current in frontier:
            if self._is_party(current):
                found.append(current)
                continue
            fresh = [earlier for earlier in self.earlier.get(current, ()) if earlier not in seen]
            seen.update(fresh)
            frontier += fresh
        return found

    def counterparts(self, party: Task) -> list[Task]:
        if not isinstance(party, Move):
            return []
        endpoint = party.endpoint
        sides: list[object] = [*full_receivers(endpoint.stream)] if endpoint.put else [endpoint.stream]
        return [root for side in sides if side in self.next_on for root in self.roots(self.next_on[side])]

    def cause(self) -> Waits:
        """Follow the waits from the first missing output, to a cycle or to an op that nothing will ever serve."""
        moves = (task for task in self.machine.scheduler.open if isinstance(task, Move))
        output = next((move for move in moves if move.endpoint.level == "L3" and not move.endpoint.put), None)
        path: dict[Task, None] = {}
        following = (self.roots(output) if output else []) or self.stuck
        while following and following[0] not in path:
            path[following[0]] = None
            following = self.counterparts(following[0])
        parties = list(path)
        return Waits(parties[parties.index(following[0]) :], True) if following else Waits(parties, False)


def full_receivers(stream: StreamProcess) -> list[Receiver]:
    size = stream.wanted()[0] if stream.puts else 0
    return [r for r in stream.receivers if not r.gets and r.held + size > stream.room_bytes]


def _location(party: Task) -> Location:
    return party.site.location if isinstance(party, Move) else party.site[0].location  # type: ignore[attr-defined]


def _elements(move: Move, size_bytes: int) -> int:
    return size_bytes // dtypes.itemsize(move.site.view.dtype)


def _party(graph: WaitGraph, party: Task) -> str:
    """What one party waits for. Those that are stuck alike are counted with it."""
    if not isinstance(party, Move):
        site, tile, trip, buffer = party.site  # type: ignore[attr-defined]
        absent = party.waiting - len(graph.earlier.get(party, ()))
        what = f"the barrier waits for {absent} of its herd's cores, which never reach it"
        if isinstance(site, Lock):
            what = f"the access to {buffer.name} waits for {absent} of the cores that share it to take their turn"
        elif not isinstance(site, Barrier):
            what = "the herd waits for data to decide what it does next"
        where = describe(tile, trip)
        return what + f"\nat {where}" * bool(where)
    endpoint, stream = party.endpoint, party.endpoint.stream
    receivers = full_receivers(stream) if endpoint.put else [endpoint.receiver]
    receiver = min(receivers or stream.receivers, key=lambda receiver: receiver.taken)
    need = "room for" if endpoint.put else "input of"
    alike = {other.issuer for other in graph.stuck if isinstance(other, Move) and other.site is party.site}
    where = describe(party.issuer.tile, party.trip) or f"tile {endpoint.port.tile}"
    if party.issuer.tile is None and party.trip is not None:
        where = f"tile {endpoint.port.tile}, {where}"
    return (
        f"{op_name(party.site)} waits for {need} {_elements(party, party.remaining):,} elements\n"
        f"at {where}" + f", and {len(alike) - 1} more cores are stuck alike" * (len(alike) > 1) + "\n"
        f"{receiver.name}: {_elements(party, stream.sent):,} elements sent, {_elements(party, receiver.taken):,} taken"
    )


def deadlock(machine: Machine, graph: WaitGraph) -> Diagnostic:
    parties, is_cycle = graph.cause()
    parties = parties if is_cycle else parties[::-1]
    if not parties:
        return Diagnostic(
            "error", "deadlock", "ops remain, and nothing can advance", machine.program.location
        )
    first = parties[0]
    headline, *details = _party(graph, first).split("\n")
    if is_cycle:
        # A get is the likelier mistake in a cycle, so one goes first.
        start = next((i for i, p in enumerate(parties) if isinstance(p, Move) and not p.endpoint.put), 0)
        parties = parties[start:] + parties[:start]
        headline, *details = _party(graph, parties[0]).split("\n")
        size = (
            f"{len(parties)} transfers wait for each other in a cycle"
            if len(parties) > 1
            else "it waits for itself"
        )
        headline += f", and {size}"
        hint = "change the order on one side, so that it sends before it waits"
    elif isinstance(first, Move):
        headline += f", and no {'get' if first.endpoint.put else 'put'} is left to serve it"
        hint = "make the puts and the gets of the channel add up to as many elements, at the same index"
    else:
        hint = "every core has to get there as many times as the others"
    related: dict[Location, Related] = {}
    for party in parties[1:]:
        if _location(party) != _location(parties[0]) and len(related) < _MOST_SHOWN:
            text = ("it waits on this: " if is_cycle else "so ") + _party(graph, party)
            related.setdefault(_location(party), Related(_location(party), text))
    for party in parties[:_MOST_SHOWN] if is_cycle else ():
        assert isinstance(party, Move)
        stream = party.endpoint.stream
        for side in full_receivers(stream) if party.endpoint.put else [stream]:
            if (blocked := graph.next_on.get(side)) and blocked.site.location != _location(parties[0]):
                text = f"{op_name(blocked.site)} would serve {stream.name}, and cannot start"
                related.setdefault(blocked.site.location, Related(blocked.site.location, text))
    message = "\n".join([headline, *details, _output_so_far(machine)])
    return Diagnostic("error", "deadlock", message, _location(parties[0]), tuple(related.values()), hint)


def _output_so_far(machine: Machine) -> str:
    written = sum(size for route, size in machine.trace.bytes_moved.items() if route.endswith("L3"))
    moves = (task for task in machine.scheduler.open if isinstance(task, Move))
    missing = sum(move.remaining for move in moves if move.endpoint.level == "L3" and not move.endpoint.put)
    if not (written or missing):
        return f"no output was written by cycle {machine.scheduler.now:,}"
    return f"by cycle {machine.scheduler.now:,}, {written:,} bytes of output were written and {missing:,} were not"


def stranded(machine: Machine) -> Iterator[Diagnostic]:
    """One warning for each op that is left with data that nobody takes, or waits for data that never comes."""
    puts: dict[StreamProcess, list[Move]] = {}
    gets: dict[Receiver, list[Move]] = {}
    for task in machine.scheduler.open:
        if isinstance(task, Move) and task.endpoint.put:
            puts.setdefault(task.endpoint.stream, []).append(task)
        elif isinstance(task, Move):
            gets.setdefault(task.endpoint.receiver, []).append(task)
    found: dict[Location, list[tuple[Move, str]]] = {}
    at_least = "at least " * any(core.runs for core in machine.cores.values())
    for stream in machine.streams:
        unsent = sum(put.remaining for put in puts.get(stream, ()))
        for receiver in stream.receivers:
            surplus = receiver.held + unsent - sum(get.remaining for get in gets.get(receiver, ()))
            if surplus > 0:
                move = receiver.fifo[0].put if receiver.fifo else puts[stream][0]
                what = "from this put are never taken"
            elif surplus < 0:
                move, what = gets[receiver][0], "that this get waits for never come"
            if surplus and not move.site.is_dma:
                text = f"{at_least}{_elements(move, abs(surplus)):,} elements of {receiver.name} {what}"
                text += f"\n{_elements(move, stream.sent):,} were sent and {_elements(move, receiver.taken):,} taken"
                found.setdefault(move.site.location, []).append((move, text))
    for location, entries in found.items():
        more = f"; {len(entries) - 1} more indices of the channel are alike" * (len(entries) > 1)
        hint = "the output is complete, but a second run would start out of step; make the puts and the gets add up"
        yield Diagnostic("warning", "stranded-data", entries[0][1] + more, location, (), hint)
    if not found and (stuck := (graph := WaitGraph(machine)).stuck):
        message = f"the output is complete, but {_party(graph, stuck[0])}"
        yield Diagnostic(
            "warning", "stranded-data", message, _location(stuck[0]), (), "remove what is left over"
        )
