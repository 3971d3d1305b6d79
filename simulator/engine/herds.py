"""Starts the cores of a herd."""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING, Any

from herdsim.simulator.engine.allocator import Fanout
from herdsim.simulator.engine.codegen import Generated
from herdsim.simulator.engine.sequencer import Sequencer, Steps, Tokens
from herdsim.simulator.engine.tasks import Gate, Task
from herdsim.simulator.program.model import Barrier, Compute, Herd, Program, Transfer, captured, walk

if TYPE_CHECKING:
    from herdsim.simulator.engine.machine import Machine


class HerdCode:
    def __init__(self, program: Program, herd: Herd) -> None:
        self.generated = Generated(herd.body, [*herd.ids, *captured(herd)])
        transfers = (entry for entry in walk(herd.body) if isinstance(entry, Transfer))
        host = [transfer for transfer in transfers if program.buffers[transfer.view.buffers[0]].level == "L3"]
        # Even a core with nothing to do has to be started.
        self.is_empty = not any(isinstance(entry, Transfer | Compute) for entry in walk(herd.body))
        self.uses_host = bool(host)
        self.writes_host = any(not transfer.put for transfer in host)


class HerdRun:
    """One run of a herd on all its cores."""

    def __init__(self, controller: Sequencer, herd: Herd, tokens: Tokens) -> None:
        self.machine: Machine = controller.machine
        self.herd, self.code = herd, self.machine.herd_codes[herd]
        scheduler = self.machine.scheduler
        self.fence = scheduler.gate((controller.fence, *tokens)) if tokens else controller.fence
        self.strands = controller.strands + ((object(),) if herd.is_async else ())
        self.trip = controller.trip
        self.end = (
            scheduler.gate((self.fence,), holds=len(herd.cores))
            if herd.token or controller.collects
            else None
        )
        self._barriers: list[Gate] = []

    def barrier(self, phase: int, site: Barrier) -> Gate:
        if phase == len(self._barriers):
            self._barriers.append(self.machine.scheduler.gate((), holds=len(self.herd.cores)))
            self._barriers[-1].site = site, None, self.trip, None
        return self._barriers[phase]

    def start(self, values: tuple[Any, ...]) -> Steps:
        herd, machine, drivers = self.herd, self.machine, {}
        grid = itertools.product(*map(range, herd.shape))
        for position, (tile, ids) in enumerate(zip(herd.cores, grid, strict=True)):
            own = [value.on(tile) if type(value) is Fanout else value for value in values]
            core = machine.sequencer(tile)
            drivers[core] = self._drive(core, position, (*ids, *own))
            # Until a core has issued everything, the launch point cannot know that its L3 transfers are done.
            machine.hold_host(self.code.uses_host, self.code.writes_host)
        if herd.in_order:
            yield from self._in_order(drivers)
        else:
            for core, driver in drivers.items():
                core.runs.append(driver)
                if len(core.runs) == 1:
                    core.advance()
        return self.end

    def _drive(self, core: Sequencer, position: int, values: tuple[Any, ...]) -> Steps:
        generated = self.code.generated
        core.begin_run(self, position)
        yield from generated.function(core, core.bind(generated.sites), *values)
        if self.code.is_empty:
            core.mark(self.herd)
        if self.end is not None:
            self.end.follow((core.fence, *core.tails.values()))
            self.machine.scheduler.release(self.end)
        self.machine.hold_host(-self.code.uses_host, -self.code.writes_host)

    def _in_order(self, drivers: dict[Sequencer, Steps]) -> Steps:
        """Issue the whole run now, barrier by barrier, so that it takes its place in program order."""
        waits: dict[Sequencer, Any] = {}
        while drivers:
            at_barrier = all(waits.get(core) is self for core in drivers)
            for core, driver in list(drivers.items()):
                awaited = waits.get(core)
                if awaited is None or at_barrier or (awaited is not self and awaited.order):
                    core.room = math.inf
                    try:
                        waits[core] = core.step(driver)
                    except StopIteration:
                        del drivers[core]
            needed: list[Task] = [waits[core] for core in drivers if waits[core] is not self]
            if needed and not any(task.order for task in needed):
                first = self.machine.scheduler.gate((), holds=1)
                first.site = self.herd, None, self.trip, None
                for task in needed:
                    task.successors.append(first)
                yield first
