"""The sequencer of everything outside a herd: configurations, launch grids and herd runs."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from herdsim.simulator.engine.herds import HerdRun
from herdsim.simulator.engine.sequencer import Sequencer, Steps, Tokens
from herdsim.simulator.engine.tasks import Task
from herdsim.simulator.engine.trace import Totals
from herdsim.simulator.program.model import Configuration, Herd, Launch


class Controller(Sequencer):
    def configure(self, configuration: Configuration) -> None:
        self.machine.configure(configuration)

    def drain(self) -> Task:
        return self.machine.wait_until_drained()

    def herd(self, herd: Herd, values: tuple[Any, ...], tokens: Tokens) -> Steps:
        end = yield from HerdRun(self, herd, tokens).start(values)
        if end is not None:
            self.tails[herd] = end
        return end

    def launch(self, launch: Launch, shape: tuple[int, ...], tokens: Tokens) -> Grid:
        self.enter(launch, tokens)
        return Grid(self, launch, shape)


class Grid:
    """The points of a launch. Each starts when the L3 transfers of the one before are done.

    Without data, points that only shift L3 addresses and leave the machine as they found it have to repeat
    exactly, so the rest of the grid is accounted for and not simulated.
    """

    def __init__(self, controller: Controller, launch: Launch, shape: tuple[int, ...]) -> None:
        self._controller, self._machine, self._launch = controller, controller.machine, launch
        self._shape = shape
        self._total = self._left = math.prod(max(size, 0) for size in shape)
        self._quiet_since = -1
        self._seen: dict[object, tuple[int, Totals]] = {}

    def points(self) -> Iterator[tuple[int, ...]]:
        outer = self._controller.trip
        while self._left:
            number = self._total - self._left
            point = tuple(
                number // math.prod(self._shape[i + 1 :]) % size for i, size in enumerate(self._shape)
            )
            self._left -= 1
            self._controller.trip = (outer, self._launch, point) if point else outer
            yield point
        self._controller.trip = outer

    def end_point(self) -> Steps:
        machine, trace = self._machine, self._machine.trace
        if not self._left or self._left % math.prod(self._launch.tile):
            return
        yield machine.wait_for_host_transfers()
        self._quiet_since = machine.scheduler.now if len(machine.scheduler.open) <= 1 else -1
        yield machine.scheduler.delay(machine.device.control.wait_cycles)
        machine.settle()
        state = machine.resting_state() if machine.skips_repeats and self._launch.repeats else None
        if state is None:
            self._seen.clear()
            return
        left, before = self._seen.setdefault(state, (self._left, trace.totals(machine.scheduler.now)))
        if left != self._left:
            self._seen.clear()
            yield from self._repeat(left - self._left, before)

    def _repeat(self, points: int, before: Totals) -> Steps:
        machine, now = self._machine, self._machine.scheduler.now
        # Nothing waits at the end of the last point, so it is like the others only if nothing follows the launch.
        alone = machine.configuration is not None and machine.configuration.body[-1] is self._launch
        times = (self._left - (not alone or self._quiet_since < 0)) // points
        self._left -= times * points
        repeat = machine.trace.repeat(before, now, times)
        machine.trace.repeats.append(repeat)
        last_wait = 0 if self._left else now - self._quiet_since
        yield from machine.skip(repeat.period * times - last_wait)
