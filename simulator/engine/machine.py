"""The state of the whole device during one run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import simpy

from herdsim.simulator.checks.races import RaceJudge
from herdsim.simulator.device.model import Tile
from herdsim.simulator.diagnostics import Diagnostic, Related
from herdsim.simulator.engine.allocator import Fanout
from herdsim.simulator.engine.bindings import BoundCode, Endpoint
from herdsim.simulator.engine.controller import Controller
from herdsim.simulator.engine.herds import HerdCode
from herdsim.simulator.engine.links import SharedLink
from herdsim.simulator.engine.memory import Handle, Storage
from herdsim.simulator.engine.sequencer import Sequencer, Steps
from herdsim.simulator.engine.shims import Shims
from herdsim.simulator.engine.steady import SteadyState
from herdsim.simulator.engine.streams import Move, StreamProcess
from herdsim.simulator.engine.tasks import Gate, Scheduler, Task
from herdsim.simulator.engine.trace import Trace, Track
from herdsim.simulator.program.model import Compute, Configuration, Free, Herd, Port, Program, Transfer, walk


class Machine:
    def __init__(
        self,
        program: Program,
        *,
        timing_only: bool,
        checks: bool,
        skips_repeats: bool,
        tick: Callable[[], None],
    ) -> None:
        self.program, self.device = program, program.device
        self.timing_only, self.checks, self.skips_repeats = timing_only, checks, skips_repeats
        self.trace = Trace()
        self.diagnostics: dict[object, Diagnostic] = {}
        self.uninitialised_reads: set[object] = set()
        self.races = RaceJudge(self.report, enabled=checks)
        self.scheduler = Scheduler(tick, self.races.judge)
        self.moves = 0
        self.configurations = 0
        self.reconfigurations = 0
        self.configuration: Configuration | None = None
        self.host_storages: list[Storage] = []
        self.host_writes: list[Move] = []
        self.wrote_host = False
        self.awaited: Gate | None = None
        self.draining = False
        self._last_configuration: Configuration | None = None
        herds = [entry for entry in walk(program.body) if isinstance(entry, Herd)]
        on_cores = {entry for herd in herds for entry in walk(herd.body)}
        computes = (entry for entry in walk(program.body) if isinstance(entry, Compute))
        self.codes = {compute: BoundCode(self, compute, compute in on_cores) for compute in computes}
        self.herd_codes = {herd: HerdCode(program, herd) for herd in herds}
        self.controller = Controller(self, None)
        self.endpoints: list[Endpoint] = []
        self._clear()

    def _clear(self) -> None:
        self.streams: list[StreamProcess] = []
        self.shared_ports: dict[Port, SharedLink] = {}
        self.storages: dict[object, Storage] = {}
        self.chains: dict[object, object] = {}
        self.cores: dict[Tile, Sequencer] = {}
        self.shims = Shims(self)
        self.steady = SteadyState(self)
        self.first_life = self.trace.mark()[1]
        self.host_open = self.host_writes_open = 0
        for table in self.controller.endpoint_tables():
            table.clear()
        self.endpoints.clear()
        self.controller.reset()

    def report(self, diagnostic: Diagnostic) -> None:
        """Keep the first finding of each kind at each place."""
        key = (
            diagnostic.code,
            frozenset((diagnostic.location, *(other.location for other in diagnostic.related))),
        )
        self.diagnostics.setdefault(key, diagnostic)

    def configure(self, configuration: Configuration) -> None:
        self.configuration = configuration
        self.configurations += 1
        self.reconfigurations += self._last_configuration not in (None, configuration)
        self._last_configuration = configuration
        self.streams = [StreamProcess(self, stream) for stream in configuration.streams]
        users: dict[Port, set[int]] = {}
        for transfer in (entry for entry in walk(configuration.body) if isinstance(entry, Transfer)):
            for route in transfer.routes:
                users.setdefault(route.port, set()).add(route.stream)
        self.shared_ports = {
            port: SharedLink(self.scheduler.env) for port, on in users.items() if len(on) > 1
        }
        for storage in self.host_storages:
            self._track(storage)
        self.scheduler.judged = [] if self.races.needs_order(self.program, configuration) else None

    def add_host_storage(self, storage: Storage) -> None:
        self.host_storages.append(storage)
        self._track(storage)

    def _track(self, storage: Storage) -> None:
        written = self.configuration.written if self.configuration else ()
        storage.tracked = any(self.program.buffers[number] is storage.buffer for number in written)
        storage.forget()

    def end_configuration(self) -> None:
        """Drop whatever is left on the device."""
        self.trace.configuration_ends.append((self.trace.mark()[1], self.scheduler.now))
        gate, self.awaited, self.draining = self.awaited, None, False
        assert gate is not None
        keep = {gate, *gate.successors}
        for task in [task for task in self.scheduler.open if task not in keep]:
            task.order = self.scheduler.ended + 1
            del self.scheduler.open[task]
        self.configuration = None
        self.settle()
        self._clear()
        for storage in self.host_storages:
            self._track(storage)
        self.scheduler.release(gate)

    def sequencer(self, tile: Tile) -> Sequencer:
        if tile not in self.cores:
            self.cores[tile] = Sequencer(self, tile)
        return self.cores[tile]

    def share(self, link: SharedLink, cycles: float) -> simpy.Event:
        if link.name:
            self.trace.dram_cycles[link.name] = self.trace.dram_cycles.get(link.name, 0) + cycles
        return link.submit(cycles)

    def begin_host_transfer(self, move: Move, previous: Task | None) -> None:
        endpoint = move.endpoint
        self.host_open += 1
        self.host_writes_open += not endpoint.put
        if endpoint.on_shim:
            if not endpoint.trips_left:
                endpoint.trips_left = endpoint.transfer.trips_per_task
                self.shims.start_task(move, previous)
            endpoint.trips_left -= 1

    def end_host_transfer(self, move: Move) -> None:
        writes = not move.endpoint.put
        if writes:
            self.wrote_host = True
            if self.checks and not self.timing_only:
                self.host_writes.append(move)
        self.hold_host(-1, -writes)

    def hold_host(self, transfers: int, writes: int) -> None:
        self.host_open += transfers
        self.host_writes_open += writes
        if not self.host_open and self.awaited is not None and not self.draining:
            gate, self.awaited = self.awaited, None
            self.scheduler.later(0, lambda: self.scheduler.release(gate))

    def wait_for_host_transfers(self) -> Gate:
        gate = self.scheduler.gate((), holds=bool(self.host_open))
        self.awaited = gate if self.host_open else None
        return gate

    def wait_until_drained(self) -> Gate:
        """A gate that opens once nothing can advance, if the configuration then counts as finished."""
        self.awaited, self.draining = self.scheduler.gate((), holds=1), True
        return self.awaited

    def settle(self) -> None:
        """Forget the order of what has ended. It comes before all that a later launch point does."""
        self.races.settle(self.scheduler.ended, self.scheduler.judged)
        judged = self.scheduler.judged
        if judged is not None:
            for task in judged:
                if task.order:
                    task.after = task.known_after = None
            judged[:] = [task for task in judged if not task.order]
        if not self.host_open:
            for storage in self.host_storages:
                if all(task.order for task in storage.accesses()):
                    storage.forget()

    def resting_state(self) -> tuple[Any, ...] | None:
        """All that the timing of the next launch point depends on, or None if anything is still under way."""
        busy = len(self.scheduler.open) > 1 or any(core.runs for core in self.cores.values())
        if busy or any(receiver.held for stream in self.streams for receiver in stream.receivers):
            return None
        return (
            len(self.shims.warm),
            tuple(stream.last_end == self.scheduler.now for stream in self.streams),
            tuple(endpoint.trips_left for endpoint in self.endpoints),
        )

    def skip(self, cycles: int) -> Steps:
        for stream in self.streams:
            stream.last_end += cycles
        yield self.scheduler.delay(cycles)

    def trace_so_far(self) -> Trace:
        """The trace of a stalled run, with the waits that have not ended."""
        now, stuck = self.scheduler.now, dict[object, tuple[int, ...]]()
        trace = self.trace.snapshot(now)
        for task in self.scheduler.open:
            if isinstance(task, Move):
                track, ready = task.endpoint.track, now if task.waiting else task.ready
                stuck.setdefault(track, (track, task.endpoint.number, task.issued, ready, now, now, 0, 0))
                # A core is held up by the first of its own transfers that has started and cannot end.
                if task.endpoint.takes_lock and not task.waiting:
                    core = trace.track(Track(task.issuer.tile))
                    stuck.setdefault(
                        core, (core, task.endpoint.number, task.ready, now, now, now, 0, task.stall)
                    )
        for row in stuck.values():
            trace.rows.extend(row)
        return trace

    def touch(self, handle: Handle, start: int) -> None:
        """Stretch a lifetime over a piece of work that ends now."""
        at, lives = handle.life, self.trace.lives
        if at >= 0:
            if start < lives[at + 1]:
                lives[at + 1] = start
            lives[at + 2] = self.scheduler.now

    def free(self, handle: Handle | Fanout, site: Free) -> None:
        for one in handle.handles.values() if isinstance(handle, Fanout) else (handle,):
            one.freed_at = site.location
            if one.life >= 0:
                self.trace.lives[one.life + 3] = 1

    def used_after_free(self, site: Transfer | Compute, handle: Handle) -> None:
        if self.checks and ("use-after-free", handle.buffer) not in self.diagnostics:
            message = (
                f"{handle.buffer.name} is used after it was freed; buffers are static, so its contents remain"
            )
            related = (Related(handle.freed_at, "freed here"),)
            note = Diagnostic(
                "note", "use-after-free", message, site.location, related, "free it after its last use"
            )
            self.diagnostics["use-after-free", handle.buffer] = note
