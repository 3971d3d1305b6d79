"""The sequencer of everything outside a herd or a ring: configurations, launch grids and the host's waits."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

from herdsim.simulator.engine.allocator import Allocator
from herdsim.simulator.engine.array import HerdRun, Sequencers
from herdsim.simulator.engine.binary import Binary
from herdsim.simulator.engine.cores import Work
from herdsim.simulator.engine.cuts import Lessons
from herdsim.simulator.engine.estimate import FEW_TRIPS, check_size
from herdsim.simulator.engine.fabric import Fabric
from herdsim.simulator.engine.facts import UnawaitedOutput
from herdsim.simulator.engine.free_running import FreeRunning
from herdsim.simulator.engine.memory import Handle
from herdsim.simulator.engine.player import Player
from herdsim.simulator.engine.repeats import Repeats
from herdsim.simulator.engine.sequencer import Sequencer, Steps
from herdsim.simulator.engine.streams import Endpoint, Move
from herdsim.simulator.engine.tasks import Gate, Task, Tokens
from herdsim.simulator.engine.trace import Trace
from herdsim.simulator.engine.trips import Countdown
from herdsim.simulator.program.model import Configuration, Herd, Launch, Ring, Segment, Wait

# A device file may give no dispatch time, and a design still has to be able to come to rest between dispatches.
_LEAST_GAP_CYCLES = 10_000


class Controller(Sequencer):
    """`registers` are those that the dispatch began with. `drained` is the gate at the end of a configuration,
    which the machine opens once nothing can advance.

    A resident design leaves the registers of its load in `loaded`, and the trace of each dispatch in `sequence`.
    """

    def __init__(self, allocator: Allocator, binary: Binary, player: Player | None, lessons: Lessons) -> None:
        self.registers: dict[str, Any] = {}
        self.player, self._lessons = player, lessons
        self._binary, self._unconfigured = binary, Configuration([], allocator.context.program.location)
        self.history: list[Configuration] = []
        self.host_writes: list[Move] = []
        self.drained: Gate | None = None
        self.loaded: tuple[Any, ...] | None = None
        self.sequence: Trace | None = None
        self._entered: list[tuple[Segment | Launch, Tokens]] = []
        super().__init__(allocator, binary.codes, Fabric(allocator.context, self._unconfigured))

    def move_to(self, fabric: Fabric) -> None:
        super().move_to(fabric)
        self.array = Sequencers(self, self._binary)
        self.repeats = Repeats(self, self.array, self.registers, self._lessons, self.player)
        self._free_running = FreeRunning(fabric.configuration, self.context.report)
        fabric.shims.writes = self.host_writes
        if self.context.options.skips_repeats:
            self.on_pause, self.plan_cut = self.repeats.paused, self.repeats.cutter.plan

    def configure(self, configuration: Configuration, registers: dict[str, Any]) -> None:
        if self.loaded is None:
            self._load_configuration(configuration)
        if self.player is not None:
            self.player.begin(self.fabric, registers)

    def _load_configuration(self, configuration: Configuration) -> None:
        if self.history[-1:] != [configuration]:
            self.history.append(configuration)
        self.context.trace.configurations.append(configuration)
        self.move_to(Fabric(self.context, configuration))
        self.allocator.configure(configuration)
        needs_order = self.context.races.needs_order(self.context.program, configuration)
        self.scheduler.judged = [] if needs_order else None

    def drain(self) -> Steps:
        if self.fabric.configuration.is_resident:
            yield from self._end_sequence()
            return
        self.drained = self.scheduler.gate((), holds=1)
        yield self.drained

    def end_configuration(self) -> None:
        """Drop whatever is left on the device, and go on."""
        scheduler, trace = self.scheduler, self.context.trace
        trace.end_configuration(scheduler.now, scheduler.cause)
        gate, self.drained = self.drained, None
        assert gate is not None
        for task in [task for task in scheduler.open if task not in (gate, self.hook)]:
            task.order = scheduler.ended + 1
            del scheduler.open[task]
        self.settle()
        self.move_to(Fabric(self.context, self._unconfigured))
        self.allocator.configure(None)
        scheduler.release(gate)

    def settle(self) -> None:
        """Forget the order of what has ended. It comes before all that is issued from here on."""
        judged = self.scheduler.judged
        self.context.races.settle(self.scheduler.ended, judged)
        if judged is not None:
            for task in judged:
                if task.order:
                    task.after = task.known_after = None
            judged[:] = [task for task in judged if not task.order]
        self._free_running.forget_ended()
        if not self.fabric.shims.open:
            self.allocator.forget_ended()

    def load(self, registers: tuple[Any, ...]) -> Steps:
        """The cores and the rings have started, and run as far as they can before the first dispatch."""
        self.loaded = registers
        yield self._gap()

    def begin_sequence(self) -> tuple[Any, ...] | None:
        self.context.trace.restart(self.scheduler.now)
        self.scheduler.cause = 0
        self.repeats.restart(self.registers)
        self.fabric.shims.warm.clear()
        self.fabric.shims.writes = self.host_writes = []
        return self.loaded

    def wait(self, site: Wait, tokens: Tokens) -> Steps:
        gate = self.fence = self.scheduler.gate((self.fence, *self.pending, *tokens))
        gate.site, gate.trip = site, self.trip
        yield gate
        self.fabric.shims.take_tokens(len(tokens))

    def _end_sequence(self) -> Steps:
        """The dispatch ends here. The design runs on while the host learns of that, and before the next begins."""
        yield self.scheduler.gate((self.fence, *self.pending))
        self.sequence = self.context.trace.snapshot()
        self.sequence.close(self.scheduler.now, self.scheduler.cause)
        for task in self.scheduler.open:
            if isinstance(task, Move) and task.endpoint.level == "L3" and not task.endpoint.put:
                self.context.report(UnawaitedOutput(task))
        self.settle()
        yield self._gap()
        self.scheduler.pause()

    def _gap(self) -> Gate:
        device = self.context.device
        cycles = round(device.control.dispatch_us * device.clock_hz / 1e6)
        return self.scheduler.delay(max(cycles, _LEAST_GAP_CYCLES))

    def compute(self, *arguments: Any) -> Work:
        """Where order is stated, what the host issues after a write comes after it."""
        work = super().compute(*arguments)
        if self.loaded is not None:
            self.fence = work
        return work

    def transfer(
        self, endpoint: Endpoint, handle: Handle, address: int, values: tuple[int, ...], tokens: Tokens
    ) -> Move:
        rule, site = self._free_running, endpoint.transfer
        if site not in rule.sites:
            return Sequencer.transfer(self, endpoint, handle, address, values, tokens)
        tokens = rule.tokens_for(site, tokens)
        move = super().transfer(endpoint, handle, address, values, tokens)
        rule.issued(site, tokens, move)
        return move

    def ring(self, ring: Ring, values: tuple[Any, ...]) -> None:
        self.array.start_ring(ring, values)

    def herd(self, herd: Herd, values: tuple[Any, ...], tokens: Tokens) -> Steps:
        tokens = self._free_running.tokens_for(herd, tokens)
        end = yield from HerdRun(self, self.array, herd, tokens).start(values)
        if end is not None:
            self.tails[herd] = end
        self._free_running.issued(herd, tokens, end)
        return end

    def enter(self, site: Segment | Launch, tokens: Tokens) -> None:
        tokens = self._free_running.tokens_for(site, tokens)
        self._entered.append((site, tokens))
        super().enter(site, tokens)

    def leave(self) -> Task | None:
        end = super().leave()
        self._free_running.issued(*self._entered.pop(), end)
        return end

    def launch(self, launch: Launch, shape: tuple[int, ...], tokens: Tokens) -> Countdown:
        self.enter(launch, tokens)
        total = math.prod(max(size, 0) for size in shape)
        if total > FEW_TRIPS:
            check_size(dataclasses.replace(launch, shape=shape), may_skip=self.context.options.skips_repeats)
        return Countdown(launch, range(total), self, shape)

    def points(self, grid: Countdown) -> Iterator[tuple[int, ...]]:
        """A launch without ids leaves no mark on the trip."""
        while (number := grid.begun) < grid.total:
            grid.begun += 1
            self.trip = (self.trip, grid.scope, number, grid) if grid.shape else self.trip
            yield grid.point(number)
            self.trip = self.trip[0] if grid.shape and self.trip else self.trip

    def end_point(self, grid: Countdown) -> Steps:
        """The next point, or the next tile of points, starts when the L3 transfers of this one are done."""
        scheduler, shims, launch = self.scheduler, self.fabric.shims, grid.scope
        assert isinstance(launch, Launch)
        left = grid.total - grid.begun
        if not left or left % math.prod(launch.tile):
            return
        gate = scheduler.gate((), holds=bool(shims.open))
        shims.when_done = gate if shims.open else None
        yield gate
        if self.context.options.skips_repeats:
            ends_here = len(scheduler.open) <= 1 and self.fabric.configuration.body[-1] is launch
            self.repeats.point_ended(grid, math.prod(launch.tile), is_followed=not ends_here)
        if grid.begun < grid.total:
            yield scheduler.delay(shims.point_wait_cycles())
            self.settle()
