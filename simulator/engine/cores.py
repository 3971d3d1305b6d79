"""Cores: each is a process that executes runs of core code, one at a time."""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING, Any, NamedTuple

import simpy

from herdsim.simulator.checks import initialisation
from herdsim.simulator.checks.context import in_context
from herdsim.simulator.device.model import Tile
from herdsim.simulator.diagnostics import HerdsimError
from herdsim.simulator.engine.memory import Handle, Place
from herdsim.simulator.engine.tasks import Access, Task
from herdsim.simulator.engine.trace import Track

if TYPE_CHECKING:
    from herdsim.simulator.engine.bindings import BoundCode
    from herdsim.simulator.engine.machine import Machine


class Cell(NamedTuple):
    """A result of core code, which exists once its task has ended."""

    task: Work
    position: int


class Work(Access):
    """One execution of a run of code. Without code it marks a wait, such as a barrier."""

    __slots__ = ("arguments", "cells", "code", "handles", "number", "overhead", "places", "results", "waited")

    def __init__(self, code: BoundCode | None, number: int) -> None:
        Task.__init__(self)
        self.code, self.number = code, number
        self.arguments: list[Any] = []
        self.cells = False
        self.places: list[Place] = []
        self.handles: list[Handle] = []
        self.overhead = 0
        self.waited = 0
        self.results: tuple[Any, ...] = ()

    def begin(self, stall: int) -> bool:
        core = self.issuer.core
        if core is None:
            machine = self.issuer.machine
            self.execute(machine)
            for handle in self.handles:
                machine.touch(handle, machine.scheduler.now)
            return True
        self.waited = stall
        core.next = self
        if core.wake is not None:
            wake, core.wake = core.wake, None
            wake.succeed()
        return False

    def execute(self, machine: Machine) -> int:
        """Do the work on the data, if there is any, and return its cycles."""
        code, arguments = self.code, self.arguments
        if code is None:
            return 0
        if self.cells:
            arguments = [a.task.results[a.position] if type(a) is Cell else a for a in arguments]
        values = tuple(arguments)
        try:
            if machine.timing_only:
                self.results = code.unknown_results
                return code.cycles(values)
            for place in self.places:
                if place.clean != place.contents.epoch:
                    initialisation.computed(self, code.routine.footprint(values), machine.report)
                    break
            self.results, cycles = code.routine.run(values)
        except HerdsimError as problem:
            raise in_context(problem, self.issuer.tile, self.trip) from problem.__cause__
        return cycles


class Failure(Exception):
    """Carries an exception out of a process whole. SimPy would rebuild it, and lose its traceback."""


class CoreProcess:
    def __init__(self, machine: Machine, tile: Tile) -> None:
        self.next: Work | None = None
        self.wake: simpy.Event | None = None
        self._machine, self._start = machine, 0
        self._track = machine.trace.track(Track(tile))
        machine.scheduler.env.process(self._run())

    def since(self, now: int) -> int | None:
        """For how long it has been at its present work."""
        return now - self._start if self.wake is None else None

    def _run(self) -> Generator[simpy.Event, Any, None]:
        machine, scheduler = self._machine, self._machine.scheduler
        env, record = scheduler.env, machine.trace.rows.extend
        while True:
            work, self.next = self.next, None
            if work is None:
                self.wake = env.event()
                yield self.wake
                continue
            self._start = start = scheduler.now
            try:
                cycles = work.execute(machine) + work.overhead
            except Exception as problem:
                raise Failure(problem) from None
            yield env.timeout(cycles)
            record((self._track, work.number, work.issued, start, start, start + cycles, 0, work.waited))
            for handle in work.handles:
                machine.touch(handle, start)
            scheduler.finish(work)
