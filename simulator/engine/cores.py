"""Cores: each is a process that executes runs of core code, one at a time."""

from __future__ import annotations

import functools
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import simpy

from herdsim.simulator.device.model import Tile
from herdsim.simulator.diagnostics import HerdsimError
from herdsim.simulator.engine.context import Context
from herdsim.simulator.engine.estimate import too_many_cycles
from herdsim.simulator.engine.facts import ParameterChanged, Report, UnwrittenUse
from herdsim.simulator.engine.memory import Handle
from herdsim.simulator.engine.operands import BoundCode, Placed
from herdsim.simulator.engine.tasks import Access
from herdsim.simulator.engine.trace import IDLE, Track, pack_row
from herdsim.simulator.engine.trips import describe, in_context
from herdsim.simulator.limits import MAX_CYCLES


class Cell(NamedTuple):
    """A result of core code, which exists once its task has ended."""

    task: Work
    position: int


class Work(Access):
    """One execution of a run of code. Without code it marks a wait, such as a barrier.

    It has `footprints` if it called C++ that was watched.
    """

    __slots__ = (
        "arguments",
        "cells",
        "code",
        "cycles",
        "footprints",
        "handles",
        "number",
        "overhead",
        "places",
        "results",
        "waited",
    )

    def __init__(
        self, code: BoundCode | None, number: int, handles: tuple[Handle, ...], placed: Placed
    ) -> None:
        # Task.__init__ is written out here, for speed.
        self.waiting = self.order = self.cycles = self.overhead = self.waited = 0
        self.after = self.conflicts = self.known_after = None
        self.successors, self.stall = [], IDLE
        self.code, self.number, self.handles = code, number, handles
        self.places, self.arguments, self.cells = placed.places, placed.arguments, False
        self.footprints: Sequence[Any] | None = None
        self.results: tuple[Any, ...] = ()

    def begin(self, stall: int) -> bool:
        core = self.issuer.core
        if core is None:
            self._on_host(self.issuer.context)
            return True
        self.waited = stall
        core.next, core.cause = self, self.issuer.scheduler.cause
        if core.wake is not None:
            wake, core.wake = core.wake, None
            wake.succeed()
        return False

    def _on_host(self, context: Context) -> None:
        """Host code takes no time. Writing what is there already cannot race with a core that reads it."""
        context.backlog.work_off()
        compared = context.races.is_stated and not context.options.timing_only
        before = [place.view.tobytes() for place in self.places] if compared else None
        self.execute(context)
        if before is not None and before != [place.view.tobytes() for place in self.places]:
            context.report(ParameterChanged(self))
        elif context.races.is_stated:
            self.conflicts = None
        for handle in self.handles:
            context.trace.touch(handle.life, context.scheduler.now, context.scheduler.now)

    def values(self) -> tuple[Any, ...]:
        """The arguments, with the results of earlier code filled in."""
        return tuple([a.task.results[a.position] if type(a) is Cell else a for a in self.arguments])

    def execute(self, context: Context) -> int:
        """Do the work on the data, if there is any, and return its cycles."""
        code = self.code
        if code is None:
            return 0
        code.kernels.core = self.issuer.tile
        try:
            if context.options.timing_only:
                values = self.values() if self.cells else tuple(self.arguments)
                self.results, cycles = code.run_without_data(values, self.places)
                return cycles
            if context.recorded:
                twin = next(context.recorded[0])
                self.results = twin.results
                return twin.cycles
            unclean, backlog = False, context.backlog
            for place in self.places:
                if place.clean != place.contents.epoch:
                    unclean = True
                if place.contents.backlog is not None:
                    backlog.work_off()
            for tap in context.taps:
                tap("work", self)
            values, routine = self.values() if self.cells else tuple(self.arguments), code.routine
            if routine.is_native:
                cycles = self._run_native(code, values, context, unclean)
            else:
                if unclean:
                    self._check_marks(routine.footprint(values), context.report)
                may_wait = backlog.is_open and not self.cells and self.issuer.core is not None
                if not may_wait or (cycles := backlog.take(code, values, self.places, self.handles)) < 0:
                    self.results, cycles = routine.run(values)
            self.cycles = cycles
            for tap in context.observers:
                tap("done", self, context.scheduler.now + cycles + self.overhead)
        except HerdsimError as problem:
            raise in_context(problem, self.issuer.tile, self.trip) from problem.__cause__
        return cycles

    def _run_native(self, code: BoundCode, values: tuple[Any, ...], context: Context, unclean: bool) -> int:
        """What compiled C++ touches is known only once it has run."""
        code.kernels.where = functools.partial(describe, self.issuer.tile, self.trip)
        if unclean or self.site in context.watched:
            self.results, cycles, self.footprints = code.routine.run_watched(values)
            self._check_marks(self.footprints, context.report)
        else:
            self.results, cycles = code.routine.run(values)
        return cycles

    def _check_marks(self, footprints: Sequence[Any], report: Report) -> None:
        """Check that what the code uses has been written, and mark what it writes."""
        unclean = [
            (place, handle.buffer, footprint)
            for place, handle, footprint in zip(self.places, self.handles, footprints, strict=False)
            if (place.settled[0] is not footprint or place.settled[1] != place.contents.epoch)
            and not place.is_written()
        ]
        for place, buffer, footprint in unclean:
            if footprint.needed is not None and (missing := ~place.marks().all(-1) & footprint.needed).any():
                origin = place.contents.origin or (buffer, None)
                report(UnwrittenUse(self, place, buffer, missing, footprint, origin))
            else:
                place.settled = footprint, place.contents.epoch
        for place, _, footprint in unclean:
            if footprint.written is not None:
                place.marks()[... if footprint.written is True else footprint.written] = True
            place.unclean_marks()


class CoreProcess:
    def __init__(self, context: Context, tile: Tile) -> None:
        self.next: Work | None = None
        self.cause = 0
        self.wake: simpy.Event | None = None
        self._context, self.start = context, 0
        self.track = context.trace.track(Track(tile))
        context.scheduler.env.process(self._run())

    def since(self, now: int) -> int | None:
        """For how long it has been at its present work."""
        return now - self.start if self.wake is None else None

    def _run(self) -> Generator[simpy.Event, Any, None]:
        context, scheduler = self._context, self._context.scheduler
        env, rows, touch = scheduler.env, context.trace.rows, context.trace.touch
        while True:
            work, self.next = self.next, None
            if work is None:
                self.wake = env.event()
                yield self.wake
                continue
            self.start = scheduler.now
            try:
                cycles = work.execute(context) + work.overhead
                if self.start + cycles > MAX_CYCLES:
                    raise too_many_cycles(work.site.location)
            except Exception as problem:
                scheduler.fail(problem)
                return
            yield env.timeout(cycles)
            start, end, track, site, cause = self.start, scheduler.now, self.track, work.number, self.cause
            rows.frombytes(
                pack_row(track, site, work.issued, start, start, end, 0, work.waited, cause, work.overhead)
            )
            scheduler.cause = len(rows)
            for handle in work.handles:
                touch(handle.life, start, end)
            scheduler.finish(work)
