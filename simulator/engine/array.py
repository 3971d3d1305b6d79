"""The issuers that the controller starts: the cores of each herd, and the rings."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterator
from typing import Any, TypeVar

from herdsim.simulator.device.model import Tile
from herdsim.simulator.engine.allocator import Fanout
from herdsim.simulator.engine.binary import Binary
from herdsim.simulator.engine.estimate import count_events
from herdsim.simulator.engine.memory import Handle
from herdsim.simulator.engine.sequencer import Sequencer, Steps
from herdsim.simulator.engine.streams import Move
from herdsim.simulator.engine.tasks import Access, Gate, Task, Tokens
from herdsim.simulator.engine.trace import BARRIER
from herdsim.simulator.program.model import Barrier, Herd, Ring

WINDOW = 128
"""How many tasks a core issues ahead of its work. Its transfers may start that far ahead of it."""

_SHORT_WINDOW = 16
"""Enough for an issuer whose ops all wait for the one before."""


_Issuer = TypeVar("_Issuer", bound=Sequencer)


class CoreSequencer(Sequencer):
    """`run` is the run of a herd that it is in, and `phase` counts the barriers that it has passed there."""

    run: HerdRun
    phase = 0

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.herd_runs: deque[tuple[HerdRun, list[Any]]] = deque()
        """Those that it has still to begin, each with the values that it is given."""

    def begin_run(self, lent: set[Handle]) -> None:
        run, self.lent = self.herd_runs.popleft()[0], lent
        self.run, self.group, self.phase = run, run, 0
        self.fence, self.strands, self.trip = run.fence, run.strands, run.trip
        self.unpaid_locks, self.has_jumped = 0, run.trip is not run.first_trip

    def barrier(self, site: Barrier) -> HerdRun:
        """Wait for every core of the herd, and for their unfinished transfers."""
        gate = self.run.barrier(self.phase, site)
        gate.follow((self.fence, *self.tails.values()))
        self.scheduler.release(gate)
        self.fence, self.group, self.phase = gate, gate, self.phase + 1
        self.mark(site)
        return self.run


class RingSequencer(Sequencer):
    is_ring = True


class Sequencers:
    """The sequencers of one configuration."""

    def __init__(self, controller: Sequencer, binary: Binary) -> None:
        self.cores: dict[Tile, CoreSequencer] = {}
        self.rings: dict[Ring, RingSequencer] = {}
        self._parts = controller.allocator, binary.codes, controller.fabric
        self._controller, self._scheduler, self.binary = controller, controller.scheduler, binary
        self.window = min(_SHORT_WINDOW, WINDOW) if controller.fabric.configuration.is_resident else WINDOW

    def core(self, tile: Tile) -> CoreSequencer:
        if tile not in self.cores:
            self.cores[tile] = self._like_controller(CoreSequencer(*self._parts, tile, self.window))
        return self.cores[tile]

    def _like_controller(self, issuer: _Issuer) -> _Issuer:
        issuer.on_pause, issuer.plan_cut = self._controller.on_pause, self._controller.plan_cut
        return issuer

    def issuers(self) -> list[Sequencer]:
        return [self._controller, *self.cores.values(), *self.rings.values()]

    def start_ring(self, ring: Ring, values: tuple[Any, ...]) -> None:
        """A ring starts once, however often the controller passes it."""
        if ring not in self.rings:
            trip = count_events(ring.body, once_if_repeating=False)
            sequencer = RingSequencer(*self._parts, None, min(3 * trip + 8, WINDOW))
            self.rings[ring] = self._like_controller(sequencer)
            if not sequencer.fabric.configuration.is_resident:
                # It keeps its buffers, whatever the controller goes on to free.
                values = tuple(Handle(handle.buffer, handle.storage, handle.life) for handle in values)
            sequencer.runs.append(self.binary.driver(ring).start(sequencer, values))
            sequencer.advance()

    def busy_tasks(self) -> Iterator[Task]:
        """The open tasks, less those of rings that only wait for something more to pass on."""
        hooks = {ring.hook for ring in self.rings.values()}
        for task in self._scheduler.open:
            of_ring = isinstance(task, Access) and task.issuer.is_ring
            holds_data = isinstance(task, Move) and not task.waiting and (task.site.put or task.began >= 0)
            if task not in hooks and (holds_data or not of_ring):
                yield task


class HerdRun:
    """One run of a herd on all its cores."""

    def __init__(self, controller: Sequencer, array: Sequencers, herd: Herd, tokens: Tokens) -> None:
        self._array, self._scheduler, self._shims = array, controller.scheduler, controller.fabric.shims
        self.herd, self._traits = herd, array.binary.traits[herd]
        self.fence = self._scheduler.gate((controller.fence, *tokens)) if tokens else controller.fence
        self.strands = controller.strands + ((object(),) if herd.is_async else ())
        self.trip = self.first_trip = controller.trip
        has_end = herd.token or controller.collects
        self.end = self._scheduler.gate((self.fence,), holds=len(herd.cores)) if has_end else None
        self._barriers: list[Gate] = []

    def barrier(self, phase: int, site: Barrier) -> Gate:
        if phase == len(self._barriers):
            gate = self._scheduler.gate((), holds=len(self.herd.cores))
            gate.site, gate.trip, gate.stall = site, self.trip, BARRIER
            self._barriers.append(gate)
        return self._barriers[phase]

    def start(self, values: tuple[Any, ...]) -> Steps:
        herd, drivers = self.herd, {}
        for tile, ids in zip(herd.cores, itertools.product(*map(range, herd.shape)), strict=True):
            own = [value.on(tile) if type(value) is Fanout else value for value in values]
            core = self._array.core(tile)
            lent = {value for value in own if type(value) is Handle and value.freed_at is None}
            drivers[core] = self._drive(core, (*ids, *own), lent)
            core.herd_runs.append((self, own))
            # Until a core has issued everything, the launch point cannot know that its L3 transfers are done.
            self._shims.hold(self._traits.uses_host, self._traits.writes_host)
        if herd.in_order:
            yield from self._in_order(drivers)
        else:
            for core, driver in drivers.items():
                core.runs.append(driver)
                if len(core.runs) == 1:
                    core.advance()
        return self.end

    def _drive(self, core: CoreSequencer, values: tuple[Any, ...], lent: set[Handle]) -> Steps:
        core.begin_run(lent)
        yield from self._array.binary.driver(self.herd).start(core, values)
        # Even a core with nothing to do has to be started.
        if self._traits.is_empty:
            core.mark(self.herd)
        if self.end is not None:
            self.end.follow((core.fence, *core.tails.values()))
            self._scheduler.release(self.end)
        self._shims.hold(-self._traits.uses_host, -self._traits.writes_host)

    def _in_order(self, drivers: dict[CoreSequencer, Steps]) -> Steps:
        """Issue the whole run now, barrier by barrier, so that it takes its place in program order."""
        waits: dict[Sequencer, Any] = {}
        while drivers:
            at_barrier = all(waits.get(core) is self for core in drivers)
            for core, driver in list(drivers.items()):
                awaited = waits.get(core)
                if awaited is None or at_barrier or (awaited is not self and awaited.order):
                    core.window = 0
                    try:
                        waits[core] = core.step(driver)
                    except StopIteration:
                        del drivers[core]
            needed: list[Task] = [waits[core] for core in drivers if waits[core] is not self]
            if needed and not any(task.order for task in needed):
                first = self._scheduler.gate((), holds=1)
                first.site, first.trip = self.herd, self.trip
                for task in needed:
                    task.successors.append(first)
                yield first
