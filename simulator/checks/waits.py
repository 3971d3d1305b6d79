"""Who waits for whom, in a machine in which nothing can advance."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from herdsim.simulator.engine.streams import Move, Receiver, StreamProcess
from herdsim.simulator.engine.tasks import Gate, Task

if TYPE_CHECKING:
    from herdsim.simulator.engine.machine import Machine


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

    def servers(self, party: Task) -> list[Move]:
        """The transfers at the other end of a party's stream, which would let it go on if they could start."""
        if not isinstance(party, Move):
            return []
        endpoint = party.endpoint
        sides: list[object] = [*full_receivers(endpoint.stream)] if endpoint.put else [endpoint.stream]
        return [self.next_on[side] for side in sides if side in self.next_on]

    def counterparts(self, party: Task) -> list[Task]:
        return [root for server in self.servers(party) for root in self.roots(server)]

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
