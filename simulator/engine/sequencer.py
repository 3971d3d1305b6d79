"""Issues the ops of one core, or of the controller, as tasks with their dependences.

A sequencer takes no simulated time, and runs ahead of the work that it issues.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import TYPE_CHECKING, Any

from herdsim.simulator.checks.bounds import BadAddress, sizes_differ
from herdsim.simulator.checks.context import in_context
from herdsim.simulator.device.model import Tile
from herdsim.simulator.diagnostics import HerdsimError, error
from herdsim.simulator.engine.allocator import Fanout, Pool
from herdsim.simulator.engine.bindings import (
    BoundOperands,
    Endpoint,
    Endpoints,
    needs_data,
)
from herdsim.simulator.engine.cores import Cell, CoreProcess, Work
from herdsim.simulator.engine.estimate import too_many_events
from herdsim.simulator.engine.hazards import order_access
from herdsim.simulator.engine.memory import Handle
from herdsim.simulator.engine.streams import Move
from herdsim.simulator.engine.tasks import ON_ITS_OWN, Access, Gate, Task, Trip
from herdsim.simulator.engine.trace import BARRIER, INPUT, ROOM
from herdsim.simulator.limits import MAX_OPEN_EVENTS
from herdsim.simulator.program import model
from herdsim.simulator.program.model import Instruction

if TYPE_CHECKING:
    from herdsim.simulator.engine.herds import HerdRun
    from herdsim.simulator.engine.machine import Machine

Steps = Generator[Any, None, Any]
Tokens = tuple[Task | None, ...]

BATCH = 256
"""How many tasks a core issues at a time. It stays between one and two batches ahead of its work."""

_MOST_PENDING = 8


class Sequencer:
    def __init__(self, machine: Machine, tile: Tile | None) -> None:
        self.machine, self.scheduler, self.tile = machine, machine.scheduler, tile
        self.core = CoreProcess(machine, tile) if tile else None
        self.runs: deque[Steps] = deque()
        self.blocked_on: Task | None = None
        self.paused = False
        self.room: float = math.inf
        self.trip: Trip = None
        self.run: HerdRun | None = None
        self.position = 0
        self.phase = 0
        self.group: object = None
        self.strands: tuple[object, ...] = (None,)
        self._scopes: list[tuple[Task | None, tuple[object, ...], dict[object, Task] | None]] = []
        self._bindings: dict[object, list[Any]] = {}
        self._lock_cycles = machine.device.streams.lock_cycles
        self._pauses = 0
        self.reset()

    def reset(self) -> None:
        # `fence` holds back all that follows. `pending` holds back the next step, as a core's order does.
        self.fence: Task | None = None
        self.pending: list[Task] = []
        self.tails: dict[object, Task] = {}
        self.last_work: Work | None = None
        self._latest: Task | None = None
        self._marks: list[Task | None] = [None, None]
        self.open_put: Move | None = None
        self._locks = 0
        self._allocated: list[Handle] = []
        self._turns: dict[object, int] = {}

    def bind(self, sites: list[Instruction]) -> list[Any]:
        if id(sites) not in self._bindings:
            self._bindings[id(sites)] = [self._binding(site) for site in sites]
        return self._bindings[id(sites)]

    def endpoint_tables(self) -> list[Endpoints]:
        return [
            entry
            for bindings in self._bindings.values()
            for entry in bindings
            if isinstance(entry, Endpoints)
        ]

    def begin_run(self, run: HerdRun, position: int) -> None:
        self.run, self.group, self.position, self.phase = run, run, position, 0
        self.fence, self.strands, self.trip = run.fence, run.strands, run.trip
        self._locks = 0

    def _trips(self) -> list[tuple[Any, Any]]:
        """The loops that it is in, the outermost first, each with its trip."""
        found, trip = [], self.trip
        while trip is not None:
            trip, *place = trip
            found.append((place[0], place[1]))
        return found[::-1]

    def is_inside(self, loop: model.Loop) -> bool:
        return len(self.runs) == 1 and self.trip is not None and self._trips()[0][0] is loop

    def state(self, open_ones: Callable[..., object]) -> tuple[object, ...]:
        """What decides the tasks that it issues next, but for the trip of its outermost loop."""
        marks = (self.blocked_on, self.fence, self.last_work, self._latest, *self._marks)
        tasks = (open_ones(*marks), open_ones(*self.pending), open_ones(*self.tails.values()))
        return *tasks, *self._trips()[1:], self._locks, len(self._allocated), self.last_work is self._marks[1]

    def _binding(self, site: Instruction) -> Any:
        if isinstance(site, model.Transfer):
            return Endpoints(self.machine, site, self.tile)
        if isinstance(site, model.Compute):
            return BoundOperands(self.machine.codes[site])
        return Pool(self.machine, site.buffer, self.tile) if isinstance(site, model.Alloc) else site

    def step(self, steps: Steps) -> Any:
        """Resume a driver, and say where it was if it fails."""
        try:
            return next(steps)
        except BadAddress as problem:
            raise in_context(problem.explain(), self.tile, self.trip) from None
        except ZeroDivisionError:
            place = self.trip[1].location if self.trip else self.machine.program.location
            raise in_context(
                error("invalid", "an index is divided by zero", place), self.tile, self.trip
            ) from None
        except HerdsimError as problem:
            raise in_context(problem, self.tile, self.trip) from problem.__cause__

    def advance(self) -> None:
        """Issue until the driver waits for a task, or is far enough ahead."""
        self.paused, self.blocked_on = False, None
        self._pauses += 1
        self.room = BATCH if self.core else math.inf
        while self.runs:
            try:
                awaited = self.step(self.runs[0])
            except StopIteration:
                self.runs.popleft()
                continue
            if awaited is None:
                fresh = self.last_work is not None and self.last_work is not self._marks[1]
                awaited, self._marks = (
                    self._marks[0],
                    [self.last_work if fresh else self._latest, self.last_work],
                )
                self.room = BATCH
                self.paused = awaited is not None and not awaited.order
                self.machine.steady.paused(self)
            if awaited is not None and not awaited.order:
                self.blocked_on = awaited
                self._resume_after(awaited)
                return

    def _resume_after(self, task: Task) -> None:
        pause = self._pauses
        hook = Gate(action=lambda: self.advance() if self._pauses == pause else None)
        self.scheduler.open[hook] = None
        hook.wait_for(task)

    def _issue(self, task: Access, site: Any, is_async: bool, tokens: Tokens) -> None:
        scheduler = self.scheduler
        scheduler.add(task)
        task.site, task.trip, task.issuer, task.group = site, self.trip, self, self.group
        task.strand = ON_ITS_OWN if is_async else self.strands[-1]
        task.issued = scheduler.now
        if tokens:
            task.follow(tokens)
        fence = self.fence
        if fence is not None and (not fence.order or task.after is not None):
            task.follow((fence,))
        self._latest = task
        self.room -= 1
        if len(scheduler.open) > MAX_OPEN_EVENTS:
            raise too_many_events(site.location)

    def _take_turn(self, task: Task) -> None:
        """Put a task where the issuer is now, in its own order."""
        if self.pending:
            task.follow(self.pending)
        if self.last_work is not None and self.last_work not in self.pending:
            task.wait_for(self.last_work)

    def transfer(self, endpoint: Endpoint, handle: Handle, address: int, tokens: Tokens) -> Move:
        transfer, chain = endpoint.transfer, endpoint.chain
        place = endpoint.places.get((handle.storage, address)) or endpoint.place(handle.storage, address)
        move = Move(endpoint, handle, place)
        self._issue(move, transfer, transfer.is_async, tokens)
        previous = self.tails.get(chain)
        if previous is not None:
            move.follow((previous,))
        self.tails[chain] = move
        if not transfer.ahead:
            self._take_turn(move)
        if place.region is not None:
            order_access(move, place.region, handle, not transfer.put, True, chain)
        if handle.freed_at is not None:
            self.machine.used_after_free(transfer, handle)
        self._locks += endpoint.takes_lock
        if transfer.put:
            self.open_put = move if transfer.is_dma else None
        else:
            put, self.open_put = self.open_put, None
            if put is not None and put.remaining != move.remaining and put.site.channel == transfer.channel:
                raise sizes_differ(put.site, put.remaining, transfer, move.remaining)
            if not transfer.is_async and (endpoint.takes_lock or not transfer.ahead):
                self._await_input(move)
        if endpoint.level == "L3":
            self.machine.begin_host_transfer(move, previous)
        if not move.waiting:
            move.begin(0)
        return move

    def _await_input(self, get: Move) -> None:
        """The issuer's next step waits for this get."""
        if not get.site.ahead:
            self.pending = [get]
        elif len(self.pending) < _MOST_PENDING:
            self.pending.append(get)
        else:
            self.pending = [self.scheduler.gate((*self.pending, get))]

    def compute(
        self,
        binding: BoundOperands,
        scalars: tuple[Any, ...],
        operands: tuple[Any, ...],
        tokens: Tokens,
    ) -> Work:
        code, tables = binding.code, binding.tables
        compute, work = code.compute, Work(code, code.number)
        self._issue(work, compute, compute.is_async, tokens)
        work.arguments = arguments = [None] * len(compute.inputs)
        for position, scalar in zip(code.scalars, scalars, strict=True) if scalars else ():
            arguments[position] = scalar
            if type(scalar) is Cell:
                work.cells = True
                work.follow((scalar.task,))
        # Only a core's synchronous steps are ordered among themselves.
        chain = self if self.core is not None and not compute.is_async else binding
        for (position, (_, reads, writes, exact), table), (handle, key) in zip(tables, operands, strict=True):
            place = table[key]
            arguments[position] = place.view
            work.places.append(place)
            work.handles.append(handle)
            if place.region is not None and (reads or writes):
                order_access(work, place.region, handle, writes, exact, chain)
            if handle.freed_at is not None:
                self.machine.used_after_free(compute, handle)
        if self.core is not None:
            self._step(work, compute.is_async)
        else:
            work.follow((self.tails.get(compute),))
            self.tails[compute] = work
        self.scheduler.start(work)
        return work

    def _step(self, work: Work, is_async: bool) -> None:
        self._take_turn(work)
        work.overhead, self._locks = self._locks * self._lock_cycles, 0
        if self._allocated:
            work.handles += self._allocated
            self._allocated = []
        self.last_work = self.tails[work.site if is_async else self] = work
        if not is_async:
            self.pending = [work]

    def mark(self, site: model.Barrier | model.Herd) -> None:
        """A step without code, which takes one lock and puts the wait before it on the timeline."""
        work = Work(None, self.machine.trace.site(site))
        self._locks += 1
        self._issue(work, site, False, ())
        self._step(work, False)
        self.scheduler.start(work)

    cell = Cell

    def fetch(self, site: model.Await, source: Any) -> Steps:
        if type(source) is Cell:
            if self.machine.timing_only:
                raise needs_data(site.location)
            if not source.task.order:
                yield source.task
            # What depends on the value cannot start before there is one.
            self.fence = self.scheduler.gate((self.fence, source.task))
            source = source.task.results[source.position]
        return int(source)

    def range(self, site: model.Loop, lower: int, upper: int, step: int) -> Iterable[int]:
        if step <= 0:
            raise error("invalid", f"the step of the loop is {step}, and has to be positive", site.location)
        values = range(lower, upper, step)
        return (
            self.machine.steady.enter(self, site, values)
            if site.repeats and self.machine.skips_repeats
            else values
        )

    def alloc(self, pool: Pool) -> Handle | Fanout:
        handle = pool.allocate()
        if self.core is not None:
            self._allocated.append(handle)  # type: ignore[arg-type]
        return handle

    def free(self, site: model.Free, handle: Handle | Fanout) -> None:
        self.machine.free(handle, site)
        if self.core is not None and isinstance(handle, Handle):
            if handle in self._allocated:
                self._allocated.remove(handle)
            elif (
                self.last_work is not None
                and not self.last_work.order
                and handle not in self.last_work.handles
            ):
                self.last_work.handles.append(handle)

    def join(self, tokens: Tokens, blocking: bool) -> Task | None:
        if blocking:
            self.fence = self.scheduler.gate((self.fence, *tokens))
        elif len(tokens) > 1:
            return self.scheduler.gate(tokens)
        return tokens[0] if tokens else None

    def enter(self, site: model.Segment | model.Launch, tokens: Tokens) -> None:
        self._scopes.append((self.fence, self.strands, dict(self.tails) if site.token else None))
        if tokens:
            self.join(tokens, True)
        if getattr(site, "is_async", False):
            self.strands += (object(),)

    @property
    def collects(self) -> bool:
        """Whether a scope that is open has a token, which needs to know when everything inside has ended."""
        return any(before is not None for _, _, before in self._scopes)

    def leave(self) -> Task | None:
        inner = self.fence
        self.fence, self.strands, before = self._scopes.pop()
        if before is None:
            return None
        return self.scheduler.gate(
            [inner, *(task for key, task in self.tails.items() if before.get(key) is not task)]
        )

    def barrier(self, site: model.Barrier) -> HerdRun:
        """Wait for every core of the herd, and for their unfinished transfers."""
        assert self.run is not None
        gate = self.run.barrier(self.phase, site)
        gate.stall = BARRIER
        gate.follow((self.fence, *self.tails.values()))
        self.scheduler.release(gate)
        self.fence, self.group, self.phase = gate, gate, self.phase + 1
        self.mark(site)
        return self.run

    def lock(self, site: model.Lock, handle: Handle) -> None:
        """A stage takes the buffer when every core of the stage before has handed it on."""
        if self.position not in site.cores:
            return
        gates, stages = handle.storage.contents.locks, site.stage_sizes
        key = handle.storage, site.acquire
        turn = self._turns.get(key, 0)
        self._turns[key] = turn + 1
        stage = site.stage - site.acquire
        stage, turn = (len(stages) - 1, turn - 1) if stage < 0 else (stage, turn)
        self._locks += 1
        if turn < 0:
            return
        if (stage, turn) not in gates:
            gates[stage, turn] = self.scheduler.gate((), holds=stages[stage])
            gates[stage, turn].stall = ROOM if stage == len(stages) - 1 else INPUT
        gate = gates[stage, turn]
        if site.acquire:
            gate.site = site, self.tile, self.trip, handle.buffer
            self.pending.append(gate)
        else:
            gate.follow((*self.pending, self.last_work, *handle.storage.accesses()))
            self.scheduler.release(gate)
