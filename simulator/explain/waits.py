"""Who waits for whom, in a machine in which nothing can advance."""

from typing import Any, NamedTuple

from herdsim.simulator.engine.locks import Acquiring, Counter, Releasing
from herdsim.simulator.engine.machine import Machine
from herdsim.simulator.engine.streams import Move, Receiver, StreamProcess
from herdsim.simulator.engine.tasks import Access, Gate, Task
from herdsim.simulator.program.model import Wait


class Waits(NamedTuple):
    """Tasks that each wait for the next. In a cycle the last waits for the first; otherwise it waits for nothing."""

    parties: list[Any]
    is_cycle: bool


class WaitGraph:
    """Who waits for whom, among the transfers and the acquires that have started, and the barriers that are shut.

    Those are its parties. In a design that does not state its order, locks are the compiler's doing, so an acquire
    is a party only if the releases that it needs will never be issued.
    """

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.earlier: dict[Task, list[Task]] = {}
        self.next_on: dict[object, Move] = {}
        self._releases: dict[Counter, dict[object, Releasing]] = {}
        self._is_stated = machine.controller.loaded is not None
        for task in machine.scheduler.open:
            for successor in task.successors:
                self.earlier.setdefault(successor, []).append(task)
            if isinstance(task, Move):
                self.next_on.setdefault(
                    task.endpoint.stream if task.endpoint.put else task.endpoint.receiver, task
                )
            elif isinstance(task, Releasing):
                for counter in task.counters:
                    self._releases.setdefault(counter, {}).setdefault(task.issuer, task)
        for counter in () if self._is_stated else machine.controller.fabric.locks:
            for waiter in counter.waiters:
                self.earlier[waiter] = [*self._coming(counter)]
        self.stuck: list[Any] = [
            task for task in machine.controller.array.busy_tasks() if self._is_party(task)
        ]

    def _coming(self, counter: Counter) -> list[Releasing]:
        """The next release of each issuer that has not given to the lock's present value."""
        given = {release.issuer for release, _ in counter.units if release}
        return [task for issuer, task in self._releases.get(counter, {}).items() if issuer not in given]

    def absent(self, party: Task) -> int:
        """How many of the cores that a barrier or an acquire waits for have not issued their part."""
        if isinstance(party, Acquiring):
            return party.count - party.counter.value - sum(task.count for task in self._coming(party.counter))
        return party.waiting - len(self.earlier.get(party, ()))

    def _is_party(self, task: Task) -> bool:
        if isinstance(task, Gate):
            return task.site is not None and self.absent(task) > 0
        if isinstance(task, Acquiring):
            return not task.waiting and (self._is_stated or self.absent(task) > 0)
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

    def servers(self, party: Task) -> list[Access]:
        """The transfers at the other end of a party's stream, or the releases of its lock, which would let it go on."""
        if isinstance(party, Acquiring) and self._is_stated:
            return [*self._releases.get(party.counter, {}).values()]
        if not isinstance(party, Move):
            return []
        endpoint = party.endpoint
        sides: list[object] = [*full_receivers(endpoint.stream)] if endpoint.put else [endpoint.stream]
        return [self.next_on[side] for side in sides if side in self.next_on]

    def counterparts(self, party: Task) -> list[Task]:
        return [root for server in self.servers(party) for root in self.roots(server)]

    def cause(self) -> Waits:
        """Follow the waits from the host, or the first missing output, to a cycle or to an op that nothing serves."""
        moves = (task for task in self.machine.scheduler.open if isinstance(task, Move))
        output = next((move for move in moves if move.endpoint.level == "L3" and not move.endpoint.put), None)
        blocked: Any = self.machine.controller.blocked_on
        if isinstance(getattr(blocked, "site", None), Wait):
            output = blocked
        path: dict[Task, None] = {}
        following = (self.roots(output) if output else []) or self.stuck
        while following and following[0] not in path:
            path[following[0]] = None
            following = self.counterparts(following[0])
        parties = list(path)
        return Waits(parties[parties.index(following[0]) :], True) if following else Waits(parties, False)


def full_receivers(stream: StreamProcess) -> list[Receiver]:
    size = stream.wanted()[0] if stream.puts else 0
    return [r for r in stream.targets if not r.gets and r.held + size > stream.room_bytes]
