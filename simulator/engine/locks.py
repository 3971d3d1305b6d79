"""Counting locks, and the tasks that acquire and release them."""

from __future__ import annotations

from collections import deque

from herdsim.simulator.engine.tasks import Access, Task
from herdsim.simulator.engine.trace import INPUT, ROOM
from herdsim.simulator.program.model import CountingLock


class Counter:
    """One lock. `units` says, oldest first, which release gave how much of its value, or None for the first value."""

    __slots__ = ("lock", "number", "taken", "units", "value", "waiters")

    def __init__(self, number: int, lock: CountingLock) -> None:
        self.number, self.lock, self.value = number, lock, lock.initial
        self.taken = 0
        self.units: deque[tuple[Releasing | None, int]] = deque([(None, lock.initial)])
        self.waiters: list[Acquiring] = []

    def grant(self, task: Acquiring) -> bool:
        """Let an acquire through if the value allows. It then comes after the releases that it draws on."""
        if self.value != task.count if task.site.exact else self.value < task.count:
            return False
        if task.site.exact:
            task.follows_ended(release for release, _ in self.units)
            return True
        self.value -= task.count
        self.taken += task.count
        wanted = task.count
        while wanted > 0:
            release, count = self.units.popleft()
            if count > wanted:
                self.units.appendleft((release, count - wanted))
            wanted -= count
            task.follows_ended((release,))
        return True

    def give(self, release: Releasing | None, count: int) -> list[Acquiring]:
        """Add to the value, and return the acquires that this lets through."""
        self.value += count
        self.units.append((release, count))
        granted = [waiter for waiter in self.waiters if self.grant(waiter)]
        for waiter in granted:
            self.waiters.remove(waiter)
            waiter.granted = True
        return granted


class Acquiring(Access):
    """One execution of an acquire. If it has to wait, the release that lets it through ends it."""

    __slots__ = ("count", "counter", "granted")

    def __init__(self, counter: Counter, count: int) -> None:
        Task.__init__(self)
        self.counter, self.count, self.granted = counter, count, False

    def begin(self, stall: int) -> bool:
        if self.granted:
            return True
        if self.counter.grant(self):
            self.stall = stall
            return True
        self.stall = ROOM if self.counter.lock.counts_room else INPUT
        self.ready = self.issuer.scheduler.now
        self.counter.waiters.append(self)
        return False


class Releasing(Access):
    """One execution of a release."""

    __slots__ = ("count", "counters")

    def __init__(self, counters: list[Counter], count: int) -> None:
        Task.__init__(self)
        self.counters, self.count = counters, count

    def begin(self, stall: int) -> bool:
        self.stall = stall
        for counter in self.counters:
            if self.site.exact:
                counter.value = 0
                counter.units.clear()
            for waiter in counter.give(self, self.count):
                waiter.wait_for(self)
        return True
