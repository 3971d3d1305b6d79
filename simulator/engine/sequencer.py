"""Issues the ops of one core, of one ring or of the controller as tasks with their dependences.

A sequencer takes no simulated time, and runs ahead of the work that it issues.
"""

from __future__ import annotations

import dataclasses
import functools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import Any

from herdsim.simulator.device.model import Tile
from herdsim.simulator.diagnostics import HerdsimError, error
from herdsim.simulator.engine.allocator import Allocator, Fanout, Pool, Pools, pool_of
from herdsim.simulator.engine.cores import Cell, CoreProcess, Work
from herdsim.simulator.engine.estimate import FEW_TRIPS, check_size, too_many_events
from herdsim.simulator.engine.fabric import Endpoints, Fabric
from herdsim.simulator.engine.facts import Halt, SizesDiffer, UseAfterFree
from herdsim.simulator.engine.hazards import order_access, watch_access
from herdsim.simulator.engine.locks import Acquiring, Releasing
from herdsim.simulator.engine.memory import Handle
from herdsim.simulator.engine.operands import BoundCode, BoundOperands, Placed, needs_data
from herdsim.simulator.engine.streams import Endpoint, Move
from herdsim.simulator.engine.tasks import ON_ITS_OWN, Access, Gate, Issuer, Task, Tokens
from herdsim.simulator.engine.trips import Countdown, Trip, counters, in_context
from herdsim.simulator.limits import MAX_OPEN_EVENTS
from herdsim.simulator.program import model
from herdsim.simulator.program.model import Instruction

Steps = Generator[Any, None, Any]
"""A driver. It yields each task that it has to wait for."""

_MOST_PENDING = 8
_MOST_UNPAID = 16


class Sequencer(Issuer):
    """Issues trip by trip, and stays `window` tasks ahead of its work. With no window, it issues all that it can.

    It is `paused` while it waits only because it is far enough ahead.
    """

    is_ring = False

    def __init__(
        self,
        allocator: Allocator,
        codes: Mapping[model.Compute, BoundCode],
        fabric: Fabric,
        tile: Tile | None = None,
        window: int = 0,
    ) -> None:
        self.allocator, self.codes, self.context = allocator, codes, allocator.context
        self.scheduler, self.tile, self.window = self.context.scheduler, tile, window
        self.core = CoreProcess(self.context, tile) if tile else None
        self.runs: deque[Steps] = deque()
        self.blocked_on: Task | None = None
        self.hook: Gate | None = None
        self.driver: Steps | None = None
        self.paused = self.has_jumped = False
        self.on_pause: Callable[[Sequencer], None] | None = None
        self.plan_cut: Callable[[Sequencer, Countdown], Callable[[], None] | None] | None = None
        self.trip: Trip = None
        self.group: object = None
        self.lent: set[Handle] = set()
        """The lifetimes that its herd was given. The controller may have gone on to end them, which comes later."""
        self.strands: tuple[object, ...] = (None,)
        self._scopes: list[tuple[Task | None, tuple[object, ...], dict[object, Task] | None]] = []
        self._bindings: dict[object, list[Any]] = {}
        self._tables: list[dict[Any, Any]] = []
        self._lock_cycles = self.context.device.streams.lock_cycles
        self.move_to(fabric)

    def move_to(self, fabric: Fabric) -> None:
        """Begin on a fabric, with nothing under way."""
        self.fabric = fabric
        self._order = watch_access if fabric.configuration.is_resident else order_access
        for table in self._tables:
            table.clear()
        # `fence` holds back all that follows. `pending` holds back the next step, as a core's order does.
        self.fence: Task | None = None
        self.pending: list[Task] = []
        self.tails: dict[object, Task] = {}
        self.last_work: Work | None = None
        self._latest: Task | None = None
        self._marks: deque[tuple[int, Task | None]] = deque()
        self._issued = self._issued_at_work = self._unchecked_until = 0
        self.open_put: Move | None = None
        self.unpaid_locks = self.steps = 0

    def bind(self, sites: list[Instruction]) -> list[Any]:
        """What a driver is given for each of its instructions, resolved once and not on each trip."""
        if id(sites) not in self._bindings:
            self._bindings[id(sites)] = [self._binding(site) for site in sites]
        return self._bindings[id(sites)]

    def _binding(self, site: Instruction) -> Any:
        if isinstance(site, model.Transfer):
            self._tables.append(Endpoints(functools.partial(self._endpoint, site)))
            return self._tables[-1]
        if isinstance(site, model.Compute):
            self._tables.append(BoundOperands(self.codes[site], self.context.trace.site(site)))
            return self._tables[-1]
        if isinstance(site, model.Acquire | model.Release):
            return site, [use.lock for use in site.locks if use.core in (None, self.tile)]
        return pool_of(self.allocator, site.buffer, self.tile) if isinstance(site, model.Alloc) else site

    def _endpoint(self, transfer: model.Transfer, key: tuple[int, ...]) -> Endpoint:
        return self.fabric.endpoint(transfer, self.tile, key)

    def state(self, numbers: Callable[[Iterable[Task | None]], object]) -> list[object]:
        """What decides the tasks that it issues next, but for its driver and its trip."""
        held = self.blocked_on, self.fence, self.last_work, self.open_put
        pending = (task for task in self.pending if not task.order)
        found = [
            self.core and min(self.unpaid_locks, _MOST_UNPAID),
            numbers((*held, *pending)),
            numbers(self.tails.values()),
        ]
        if self.runs and self.window:
            counts = [self._issued - count for count, _ in self._marks]
            ages = (
                min(self._issued - self._issued_at_work, self.window),
                max(self._unchecked_until - self._issued, 0),
            )
            found += counts, ages, numbers([self._latest, *(task for _, task in self._marks)])
        pools = (entry for own in self._bindings.values() for entry in own if type(entry) in (Pool, Pools))
        return [*found, *(pool.in_turn() for pool in pools)]

    def recount(self, names: tuple[str, ...], values: tuple[int, ...]) -> list[int]:
        """The counters of its loops, after a skip."""
        self.has_jumped, now = False, counters(self.trip)
        return [now.get(name, value) for name, value in zip(names, values, strict=True)]

    def step(self, steps: Steps) -> Any:
        """Resume a driver, and say where it was if it fails."""
        try:
            return next(steps)
        except Halt as halt:
            raise (halt if halt.args[1:] else Halt(*halt.args, self.tile, self.trip)) from None
        except ZeroDivisionError:
            place = self.trip[1].location if self.trip else self.context.program.location
            division = error("invalid", "an index is divided by zero", place)
            raise in_context(division, self.tile, self.trip) from None
        except HerdsimError as problem:
            raise in_context(problem, self.tile, self.trip) from problem.__cause__

    def advance(self, more: int = 0) -> None:
        """Issue until the driver waits for a task, and at least `more` tasks whatever its window."""
        self.paused, self.blocked_on, self.hook = False, None, None
        self._unchecked_until = self._issued + more
        while self.runs:
            try:
                awaited = self.step(self.runs[0])
            except StopIteration:
                self.runs.popleft()
                continue
            if not awaited.order:
                self.blocked_on = awaited
                self._resume_after(awaited)
                if self.on_pause is not None:
                    self.on_pause(self)
                return

    def trip_issued(self) -> Task | None:
        """The task to wait for before the next trip: the end of the latest trip that has left the window."""
        marks, issued, awaited = self._marks, self._issued, None
        edge = issued - self.window
        if not marks or marks[-1][0] != issued:
            # A transfer may be far ahead of its use, so it marks the place only where there is no code.
            marks.append((issued, self.last_work if self._issued_at_work > max(edge, 0) else self._latest))
        while marks[0][0] <= edge:
            awaited = marks.popleft()[1]
        if awaited is None or awaited.order or issued < self._unchecked_until:
            return None
        self.paused = True
        return awaited

    def _resume_after(self, task: Task) -> None:
        """The hook does nothing if the sequencer has been advanced by then."""
        hook = self.hook = Gate(action=lambda: self.advance() if self.hook is hook else None)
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
        self._issued += 1
        if len(scheduler.open) > MAX_OPEN_EVENTS:
            raise too_many_events(site.location)

    def _take_turn(self, task: Task) -> None:
        """Put a task where the issuer is now, in its own order."""
        if self.pending:
            task.follow(self.pending)
        if self.last_work is not None and self.last_work not in self.pending:
            task.wait_for(self.last_work)

    def transfer(
        self, endpoint: Endpoint, handle: Handle, address: int, values: tuple[int, ...], tokens: Tokens
    ) -> Move:
        transfer, chain, storage = endpoint.transfer, endpoint.chain, handle.storage
        place = endpoint.places.get((storage, address)) or endpoint.place(storage, address, values)
        move = Move(endpoint, handle, place)
        self._issue(move, transfer, transfer.is_async, tokens)
        previous = self.tails.get(chain)
        # Task.follow is written out here, for speed.
        if previous is not None and not previous.order:
            move.waiting += 1
            previous.successors.append(move)
        if move.after is not None and previous is not None:
            move.after.append(previous)
        self.tails[chain] = move
        if not transfer.ahead:
            self._take_turn(move)
        if place.region is not None:
            self._order(move, place.region, handle, not transfer.put, True, chain)
        if handle.freed_at is not None and handle not in self.lent:
            self.context.report(UseAfterFree(transfer, handle))
        self.unpaid_locks += endpoint.takes_lock
        if transfer.put:
            self.open_put = move if transfer.is_dma else None
            if self.is_ring and not transfer.ahead:
                self.pending = [move]
        else:
            put, self.open_put = self.open_put, None
            if put is not None and put.remaining != move.remaining and put.site.channel == transfer.channel:
                raise Halt(SizesDiffer(put.site, put.remaining, transfer, move.remaining))
            if not transfer.is_async and (endpoint.takes_lock or not transfer.ahead):
                self._await_input(move)
        if endpoint.level == "L3":
            self.fabric.shims.begin_transfer(move, previous)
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
            # Those that have ended only state an order, so how many there are must not decide how the others wait.
            ended = [task for task in self.pending if task.order]
            rest = [task for task in (*self.pending, get) if not task.order]
            self.pending = rest if len(rest) <= _MOST_PENDING else [self.scheduler.gate(rest)]
            self.pending += [self.scheduler.gate(ended)] if ended else ()

    def compute(
        self,
        binding: BoundOperands,
        scalars: tuple[Any, ...],
        handles: tuple[Handle, ...],
        placed: Placed,
        tokens: Tokens,
    ) -> Work:
        code = binding.code
        compute, work = code.compute, Work(code, binding.number, handles, placed)
        self._issue(work, compute, compute.is_async, tokens)
        if scalars:
            work.arguments = arguments = [*work.arguments]
            for position, scalar in zip(code.scalars, scalars, strict=True):
                arguments[position] = scalar
                if type(scalar) is Cell:
                    work.cells = True
                    work.follow((scalar.task,))
        # Only a core's synchronous steps are ordered among themselves.
        chain = self if self.core is not None and not compute.is_async else binding.chain
        for number, region, writes, exact in placed.ordered:
            self._order(work, region, handles[number], writes, exact, chain)
        for handle in handles:
            if handle.freed_at is not None and handle not in self.lent:
                self.context.report(UseAfterFree(compute, handle))
        if self.core is not None:
            self._step(work, compute.is_async)
        else:
            work.follow((self.tails.get(compute),))
            self.tails[compute] = work
        self.scheduler.start(work)
        return work

    def _step(self, work: Work, is_async: bool) -> None:
        self._take_turn(work)
        work.overhead, self.unpaid_locks = self.unpaid_locks * self._lock_cycles, 0
        self._issued_at_work, self.steps = self._issued, self.steps + 1
        self.last_work = self.tails[work.site if is_async else self] = work
        if not is_async:
            self.pending = [work]

    def mark(self, site: model.Barrier | model.Herd | model.Release) -> None:
        """A step without code, which takes one lock and puts the wait before it on the timeline."""
        work = Work(None, self.context.trace.site(site), (), Placed([], [], []))
        self.unpaid_locks += 1
        self._issue(work, site, False, ())
        self._step(work, False)
        self.scheduler.start(work)

    cell = Cell

    def fetch(self, site: model.Await, source: Any) -> Steps:
        if type(source) is Cell:
            if not source.task.order:
                yield source.task
            # What depends on the value cannot start before there is one.
            self.fence = self.scheduler.gate((self.fence, source.task))
            source = source.task.results[source.position]
        if source is None:
            raise needs_data(site.location)
        return int(source)

    def trips(self, site: model.Loop, lower: int, upper: int, step: int) -> Iterator[int]:
        """The value of the loop's variable in each trip that is not skipped."""
        if step <= 0:
            raise error("invalid", f"the step of the loop is {step}, and has to be positive", site.location)
        if upper - lower > FEW_TRIPS * step:
            check_size(dataclasses.replace(site, lower=lower, upper=upper, step=step), may_skip=False)
        loop = Countdown(site, range(lower, upper, step), self)
        after_trip = self.plan_cut(self, loop) if self.plan_cut and not self.window else None
        self.trip = self.trip, site, 0, loop
        while (number := loop.begun) < loop.total:
            self.trip, loop.begun = (self.trip[0], site, number, loop), number + 1
            yield lower + number * step
            if after_trip is not None:
                after_trip()

    def free(self, site: model.Free, handle: Handle | Fanout) -> None:
        if isinstance(handle, Handle):
            handle.freed_at = site.location
            self.lent.discard(handle)
            self.context.trace.end_life(handle.life)
        else:
            for own in handle.handles.values():
                self.free(site, own)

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
        issued = (task for key, task in self.tails.items() if before.get(key) is not task)
        return self.scheduler.gate([inner, *issued])

    def acquire(self, binding: tuple[model.Acquire, list[int]], count: int) -> None:
        site, numbers = binding
        for number in numbers if count or site.exact else ():
            task = Acquiring(self.fabric.locks[number], count)
            self.unpaid_locks += 1
            self._issue(task, site, False, ())
            self._take_turn(task)
            self.pending = [task]
            self.scheduler.start(task)

    def release(self, binding: tuple[model.Release, list[int]], count: int, handle: Handle | None) -> None:
        site, numbers = binding
        if not numbers:
            return
        # Locks are paid for with the next run of code, which a core that only hands buffers on never has.
        if handle is None and self.core is not None and self.unpaid_locks >= _MOST_UNPAID:
            self.mark(site)
        else:
            self.unpaid_locks += 1
        task = Releasing([self.fabric.locks[number] for number in numbers], count)
        self._issue(task, site, False, ())
        if handle is None:
            self._take_turn(task)
            self.pending = [task]
        else:
            task.follow((*self.pending, self.last_work, *handle.storage.accesses()))
        self.scheduler.start(task)
