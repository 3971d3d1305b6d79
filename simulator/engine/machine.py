"""The device as a whole: it runs a dispatch to its end, or to the point where nothing can advance."""

from collections.abc import Callable, Sequence
from typing import Any

from herdsim.simulator.engine.allocator import Allocator, OnChip
from herdsim.simulator.engine.arguments import Arguments
from herdsim.simulator.engine.binary import Binary
from herdsim.simulator.engine.context import Context, Options, Tap
from herdsim.simulator.engine.controller import Controller
from herdsim.simulator.engine.cores import Work
from herdsim.simulator.engine.cuts import Lessons, Miscut
from herdsim.simulator.engine.facts import Race, Report
from herdsim.simulator.engine.locks import Acquiring
from herdsim.simulator.engine.player import Player
from herdsim.simulator.engine.races import RaceJudge
from herdsim.simulator.engine.sequencer import Steps
from herdsim.simulator.engine.streams import Move
from herdsim.simulator.engine.tasks import Scheduler
from herdsim.simulator.engine.trace import Trace, Track, pack_row
from herdsim.simulator.program.model import Herd, Launch, Program, Segment, operands, walk

_EXTRA_BATCHES, _BATCH = 16, 256
_MOST_JUDGED = 200_000


class Machine:
    """`returned` holds the function's results, once the dispatch has ended. `tick` is called now and then."""

    def __init__(
        self,
        program: Program,
        binary: Binary,
        on_chip: OnChip,
        options: Options,
        report: Report,
        conflicts: Callable[[Race], bool],
        tick: Callable[[], None],
        lessons: Lessons,
    ) -> None:
        self._report, self._conflicts, self._lessons = report, conflicts, lessons
        self._always_watched = frozenset(lessons.watched)
        races = RaceJudge(self._race_found, self._is_harmless, enabled=options.checks)
        self.program, self.binary, self._on_tick = program, binary, tick
        self.scheduler = Scheduler(self._tick, races.judge)
        self.context = Context(program, options, self.scheduler, Trace(), races, report, lessons.watched)
        steering = binary.steering.buffers if options.timing_only else frozenset()
        allocator, self.player = Allocator(self.context, on_chip, steering), None
        if options.skips_repeats and not options.timing_only:
            self.player = Player(allocator, on_chip, binary.steering, tick)
        self.controller = Controller(allocator, binary, self.player, lessons)
        self.returned: tuple[Any, ...] | None = None
        self.dispatches = 0

    @property
    def cycles(self) -> int:
        """How long the dispatch has taken so far."""
        return self.scheduler.now - self.context.trace.origin

    def _race_found(self, race: Any) -> None:
        """The accesses of a race may be ones that a skip has moved, so it is looked for again without such skips."""
        lessons, repeats = self._lessons, self.controller.repeats
        if lessons.may_restart and repeats.may_have_moved(race.earlier.task, race.later.task):
            lessons.may_cut = lessons.may_skip_busy = False
            raise Miscut
        self._report(race)

    def _is_harmless(self, pair: Race) -> bool:
        """C++ may touch other bytes in each call, so a call that nothing orders is judged by what it was seen to do."""
        works = (party.task for party in pair if isinstance(party.task, Work))
        calls = [work for work in works if work.code is not None and work.code.routine.is_native]
        if not calls or self.context.options.timing_only:
            return False
        self._lessons.watched.update(work.site for work in calls)
        unseen = {work.site for work in calls if work.footprints is None}
        if self._lessons.may_restart and not unseen <= self._always_watched:
            raise Miscut
        return not self._conflicts(pair)

    @property
    def events(self) -> int:
        """How many have ended since the machine was built, simulated or played."""
        return self.scheduler.ended + (self.player.events if self.player else 0)

    def _tick(self) -> None:
        # A resident design has no launch points at which to forget what has ended.
        if self.context.races.is_stated and len(self.scheduler.judged or ()) > _MOST_JUDGED:
            self.scheduler.later(0, self.controller.settle)
        self._on_tick()

    def start(self, arguments: Arguments, observers: Sequence[Tap]) -> None:
        """Begin a dispatch."""
        controller, context = self.controller, self.context
        # Streams hold these very lists, and the player's tap stays last.
        context.taps[: len(context.observers)] = observers
        context.observers[:] = observers
        controller.allocator.host.clear()
        registers = controller.registers = arguments.registers(controller.allocator)

        def drive() -> Steps:
            self.returned = yield from self.binary.main(list(registers)).start(controller, registers.values())

        self.returned = None
        self.dispatches += 1
        controller.runs.append(drive())
        controller.advance()

    def finish(self, before_unloading: Callable[[], None]) -> bool:
        """Run until the dispatch ends, or is stuck with output missing. True if it ended."""
        controller, scheduler = self.controller, self.scheduler
        while self.returned is None:
            self._run_dry()
            if self.returned is not None:
                break
            shims = controller.fabric.shims
            if shims.when_done is not None:
                if shims.open_writes and len(controller.fabric.configuration.body) == 1:
                    return self._is_stuck()
                # What is left of this launch point may be served by a later one, or by the code around the launch.
                gate, shims.when_done = shims.when_done, None
                scheduler.release(gate)
            elif controller.drained is None or self._output_is_missing() or controller.repeats.cutter.cuts:
                return self._is_stuck()
            else:
                before_unloading()
                controller.end_configuration()
        return True

    def _is_stuck(self) -> bool:
        """Nothing can advance, which says nothing about the program while some of its trips are left out."""
        if self.controller.repeats.cutter.cuts:
            raise self.controller.repeats.cutter.miscut()
        return False

    def _output_is_missing(self) -> bool:
        """Whether what is left of a configuration would write to L3, or is all that it was to do."""
        controller = self.controller
        own = controller.drained, controller.hook
        left = [task for task in controller.array.busy_tasks() if task not in own]
        wrote = any(route.endswith("L3") for route in self.context.trace.bytes_moved)
        if controller.fabric.shims.open_writes or (left and not wrote):
            return True
        return any(isinstance(task, Work) and self._makes_output(task) for task in left)

    def _makes_output(self, work: Work) -> bool:
        """Whether code writes L3 itself, or is host code whose results the rest of the function may need."""
        written = (entry.view.buffers[0] for entry in operands(work.site) if entry.writes)
        if any(self.program.buffers[number].level == "L3" for number in written):
            return True
        scopes = (entry for entry in walk(self.program.body) if isinstance(entry, Launch | Segment | Herd))
        return work.issuer.core is None and not any(work.site in walk(scope.body) for scope in scopes)

    def _run_dry(self) -> None:
        """A core that has run out of work may still have a get further on that would set things going."""
        scheduler, controller, idle_rounds = self.scheduler, self.controller, 0
        while True:
            ended = scheduler.ended
            scheduler.run()
            self.context.backlog.work_off()
            idle_rounds = 0 if scheduler.ended > ended else idle_rounds + 1
            paused = [core for core in controller.array.cores.values() if core.paused]
            if not paused or idle_rounds > _EXTRA_BATCHES or controller.loaded is not None:
                return
            for core in paused:
                core.advance(_BATCH)

    def trace_so_far(self) -> Trace:
        """The trace of a stalled run, with the waits that have not ended."""
        now, trace, stuck = self.scheduler.now, self.context.trace.snapshot(), dict[int, tuple[int, ...]]()
        for task in self.scheduler.open:
            if isinstance(task, Move):
                track, ready = task.endpoint.track, now if task.waiting else task.ready
                stuck.setdefault(track, (track, task.endpoint.number, task.issued, ready, now, now, 0, 0))
            # A core is held up by the first of its own transfers or acquires that has started and cannot end.
            holds = isinstance(task, Acquiring) or (isinstance(task, Move) and task.endpoint.takes_lock)
            if holds and isinstance(task, Move | Acquiring) and task.issuer.tile and not task.waiting:
                core = trace.track(Track(task.issuer.tile))
                site = trace.site(task.site)
                stuck.setdefault(core, (core, site, task.ready, now, now, now, 0, task.stall))
        for row in stuck.values():
            trace.rows.frombytes(pack_row(*row, 0, 0))
        trace.close(now, self.scheduler.cause)
        return trace
