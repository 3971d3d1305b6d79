"""The sequencer of everything outside a herd: configurations, launch grids and herd runs."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from herdsim.simulator.engine.herds import HerdRun
from herdsim.simulator.engine.sequencer import Sequencer, Steps, Tokens
from herdsim.simulator.engine.tasks import Task
from herdsim.simulator.engine.trace import Repeat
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

    Without data, a point that only shifts L3 addresses and leaves the machine as it found it has to repeat
    exactly, so the rest of the grid is accounted for and not simulated.
    """

    def __init__(self, controller: Controller, launch: Launch, shape: tuple[int, ...]) -> None:
        self._controller, self._machine, self._launch = controller, controller.machine, launch
        self._shape = shape
        self._total = self._left = math.prod(max(size, 0) for size in shape)
        self._before: tuple[Any, ...] | None = None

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
        if not self._left:
            return
        yield machine.wait_for_host_transfers()
        yield machine.scheduler.delay(machine.device.control.wait_cycles)
        machine.settle()
        state = machine.resting_state() if machine.skips_repeats and self._launch.repeats else None
        totals = dict(trace.bytes_moved), dict(trace.dram_cycles)
        before, self._before = self._before, (state, machine.scheduler.now, trace.mark(), totals)
        # The last point is always simulated, because nothing waits at its end.
        if state is None or before is None or before[0] != state or self._left == 1:
            return
        times, self._left = self._left - 1, 1
        period = machine.scheduler.now - before[1]
        rows, lives = (range(first, last) for first, last in zip(before[2], trace.mark(), strict=True))
        trace.repeats.append(Repeat(rows, lives, period, times))
        _extend(trace.bytes_moved, before[3][0], times)
        _extend(trace.dram_cycles, before[3][1], times)
        yield from machine.skip(period * times)


def _extend(totals: dict[str, Any], earlier: dict[str, Any], times: int) -> None:
    for key, total in totals.items():
        totals[key] = total + (total - earlier.get(key, 0)) * times
