"""The graph that a run unrolls into. A task is one execution of an op, and starts when those before it end."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import simpy
from simpy.events import URGENT, EventPriority

from herdsim.simulator.device.model import Tile
from herdsim.simulator.engine.trace import IDLE
from herdsim.simulator.engine.trips import Trip

ON_ITS_OWN = object()
"""The strand of an op that is itself async."""


class Task:
    """`waiting` counts what it still waits for. `order` is 0 until it ends, and then its place among all ends.

    `after` lists the tasks that the program itself puts before it, and is kept only where races have to be judged.
    """

    __slots__ = ("after", "conflicts", "known_after", "order", "stall", "successors", "waiting")

    def __init__(self, waiting: int = 0) -> None:
        # Move and Work set these themselves, for speed.
        self.waiting = waiting
        self.order = 0
        self.successors: list[Task] = []
        self.after: list[Task] | None = None
        self.conflicts: list[Any] | None = None
        self.known_after: Task | None = None
        self.stall = IDLE

    def wait_for(self, earlier: Task) -> None:
        """Wait as the hardware makes it, which says nothing about what the program promises."""
        if not earlier.order:
            self.waiting += 1
            earlier.successors.append(self)

    def follow(self, tasks: Iterable[Task | None]) -> None:
        """Wait as the program says. `Sequencer.transfer` has this written out."""
        for earlier in tasks:
            if earlier is not None:
                if not earlier.order:
                    self.waiting += 1
                    earlier.successors.append(self)
                if self.after is not None:
                    self.after.append(earlier)

    def follows_ended(self, tasks: Iterable[Task | None]) -> None:
        """State an order that has come about already."""
        if self.after is not None:
            self.after += filter(None, tasks)

    def begin(self, stall: int) -> bool:
        """Called once nothing holds it back, with what the last wait counts as. True if it is done at once."""
        raise NotImplementedError


Tokens = tuple[Task | None, ...]


class Gate(Task):
    """Takes no time: a joined token, a barrier, or a call to make when other tasks have ended.

    One that a stall may be blamed on has the `site` that made it, and its `trip`.
    """

    __slots__ = ("action", "site", "trip")

    def __init__(self, waiting: int = 0, action: Callable[[], None] | None = None) -> None:
        super().__init__(waiting)
        self.action = action
        self.site: Any = None
        self.trip: Trip = None

    def begin(self, stall: int) -> bool:
        self.stall = self.stall or stall
        if self.action is not None:
            self.action()
        return True


class Watch(Task):
    """Calls `action` when what it waits for has ended. It is never open, so nothing else can tell that it is there."""

    __slots__ = ("action",)

    def __init__(self, action: Callable[[], None]) -> None:
        super().__init__()
        self.action = action

    def begin(self, stall: int) -> bool:
        self.action()
        return False


class Issuer:
    """What a task knows of the sequencer that issued it: that of the core on `tile`, of a ring, or the controller.

    `strands` are the async scopes that it is in, and `open_put` the first half of a DMA that it is issuing.
    """

    context: Any
    core: Any
    is_ring: bool
    open_put: Any
    scheduler: Scheduler
    strands: tuple[object, ...]
    tile: Tile | None


class Access(Task):
    """A task that touches buffers or locks. Cores of one `group` run side by side, and `strand` is its async scope."""

    __slots__ = ("group", "issued", "issuer", "ready", "site", "strand", "trip")

    group: object
    issued: int
    issuer: Issuer
    ready: int
    site: Any
    strand: object
    trip: Trip


class Timer(NamedTuple):
    """Something to do later, to `task` if there is one. What that sets off has the row `cause` as its cause."""

    scheduler: Scheduler
    action: Callable[..., None]
    task: Task | None
    cause: int

    def ring(self, _: simpy.Event) -> None:
        self.scheduler.cause = self.cause
        if self.task is None:
            self.action()
        else:
            self.action(self.task)


class Environment(simpy.Environment):
    # SimPy binds these once for each environment, but only those that its own class lists.
    event, timeout = vars(simpy.Environment)["event"], vars(simpy.Environment)["timeout"]

    def delays(self) -> tuple[float, ...]:
        """How long it is to each of the events to come."""
        return tuple(sorted([entry[0] - self._now for entry in self._queue]))

    def timers(self) -> list[tuple[float, object]]:
        """The events to come in their order: how long it is to each, and the process, link or Timer that it is for."""
        owners = ((entry[0], entry[3].callbacks) for entry in sorted(self._queue))
        return [(moment - self._now, calls and calls[0].__self__) for moment, calls in owners]  # type: ignore


class _Paused(Exception):
    """Leaves `Scheduler.run` with events still to come."""


class Scheduler:
    """Keeps the open tasks, and starts each when the last one that it waits for ends.

    `cause` is the row of the trace whose end has set off what is happening now.
    """

    def __init__(self, tick: Callable[[], None], judge: Callable[[Task], None]) -> None:
        self.env = Environment()
        self.at_end_of_cycle: Callable[[], None] | None = None
        self.open: dict[Task, None] = {}
        self.now = self._skipped = 0
        self.ended = 0
        self.cause = 0
        self.judged: list[Task] | None = None
        self._tick, self._judge = tick, judge

    def run(self) -> None:
        """Take SimPy's events until there are none. `now` is its clock, and the cycles that were skipped."""
        env = self.env
        peek, step, never = env.peek, env.step, math.inf
        with contextlib.suppress(_Paused):
            while (moment := peek()) != never:
                if self.at_end_of_cycle is not None and moment != env.now:
                    action, self.at_end_of_cycle = self.at_end_of_cycle, None
                    action()
                self.now = moment + self._skipped  # type: ignore[assignment]
                step()

    def jump(self, cycles: int) -> None:
        """Put the clock on, and with it every event to come."""
        self.now += cycles
        self._skipped += cycles

    def pause(self) -> None:
        """Have `run` return in this cycle. It can be called again to go on."""

        def leave() -> None:
            raise _Paused

        self.later(0, leave)

    def fail(self, problem: Exception) -> None:
        """Have `run` raise this before any other event.

        If a process raised it, SimPy would first take the other events of the cycle, and then raise only a copy.
        """

        def leave(_: simpy.Event) -> None:
            raise problem

        event = self.env.event()
        event.callbacks.append(leave)
        self.env.schedule(event, EventPriority(URGENT - 1))

    def add(self, task: Task) -> None:
        self.open[task] = None
        if self.judged is not None:
            task.after = []
            self.judged.append(task)

    def start(self, task: Task) -> None:
        """Call once a new task has all its dependences."""
        if not task.waiting and task.begin(IDLE):
            self.finish(task)

    def release(self, task: Task) -> None:
        """Drop one of the holds that a task was made with."""
        task.waiting -= 1
        self.start(task)

    def gate(self, tasks: Iterable[Task | None], holds: int = 0) -> Gate:
        gate = Gate(holds)
        self.add(gate)
        gate.follow(tasks)
        self.start(gate)
        return gate

    def later(
        self, cycles: int, action: Callable[..., None], task: Task | None = None, cause: int = 0
    ) -> None:
        """What the action sets off has `cause`, if a row covers the wait, and otherwise the present one."""
        self.env.timeout(cycles).callbacks.append(Timer(self, action, task, cause or self.cause).ring)

    def delay(self, cycles: int) -> Gate:
        gate = self.gate((), holds=1)
        self.later(cycles, self.release, gate)
        return gate

    def finish(self, first: Task) -> None:
        ending = [first]
        for task in ending:
            task.order = self.ended = self.ended + 1
            del self.open[task]
            if task.conflicts:
                self._judge(task)
            for successor in task.successors:
                successor.waiting -= 1
                if not successor.waiting and successor.begin(task.stall):
                    ending.append(successor)
            task.successors.clear()
            if not task.order & 0xFFF:
                self._tick()
