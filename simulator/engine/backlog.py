"""Puts off the arithmetic of cores while a run is simulated, so that those which run the same code share one call.

The cycles of such code do not depend on its data, and it cannot fail. It is done as soon as anything else is about to
touch one of its buffers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from herdsim.simulator.engine.memory import Contents, Handle, Place
from herdsim.simulator.engine.operands import BoundCode

if TYPE_CHECKING:
    from herdsim.simulator.compute.routine import Routine

# Past these, runs and groups of runs that have not been seen yet are done one by one.
_MOST_RUNS, _MOST_GROUPS = 8192, 1024
_FEWEST_SHARING = 3


class _Run:
    """Some code on some arguments. `contents` is None until it is known to be one that can be put off."""

    __slots__ = ("addresses", "arguments", "contents", "cycles", "is_judged", "kind", "places", "routine")

    def __init__(self, routine: Routine, arguments: tuple[Any, ...], places: list[Place]) -> None:
        self.routine, self.arguments, self.is_judged = routine, arguments, False
        self.places = places  # Keeps its id from being reused.
        self.contents: list[Contents] | None = None

    def judge(self, handles: Sequence[Handle]) -> None:
        """Buffers that share an address have contents of their own, so one would not hold up the other."""
        self.is_judged, sharing = True, self.routine.sharing
        is_apart = all(
            handle.buffer.level == "L1" and handle.buffer.address_group is None for handle in handles
        )
        if sharing is not None and is_apart and sharing.fits(self.arguments):
            self.kind, self.addresses = sharing.likeness(self.arguments)
            self.cycles = self.routine.cycles(self.arguments)
            self.contents = [handle.storage.contents for handle in handles]

    def alone(self, _: int) -> None:
        self.routine.evaluate(self.arguments)


class Backlog:
    """The runs that are waiting touch no buffer in common. Each of their contents has it as its `backlog`."""

    def __init__(self) -> None:
        self.is_open = False
        self._runs: dict[object, _Run] = {}
        self._waiting: list[_Run] = []
        self._groups: dict[tuple[_Run, ...], list[Callable[[int], None]] | None] = {}
        self._shared: dict[tuple[_Run, ...], Callable[[int], None]] = {}

    def take(
        self, code: BoundCode, arguments: tuple[Any, ...], places: list[Place], handles: Sequence[Handle]
    ) -> int:
        """Put off a run whose buffers nothing is waiting on, and give its cycles. -1 if it has to be done now.

        The first of its like has to, because it may fail.
        """
        key: Any = id(places)
        if code.scalars:
            key = key, *[value if type(value := arguments[i]) is int else id(value) for i in code.scalars]
        run = self._runs.get(key)
        if run is None:
            if len(self._runs) < _MOST_RUNS and code.routine.data_dependence is None:
                self._runs[key] = _Run(code.routine, arguments, places)
            return -1
        if not run.is_judged:
            run.judge(handles)
        if run.contents is None:
            return -1
        for contents in run.contents:
            contents.backlog = self
        self._waiting.append(run)
        return run.cycles

    def work_off(self) -> None:
        """A group is planned only when it comes a second time."""
        group, self._waiting = tuple(self._waiting), []
        for run in group:
            for contents in run.contents or ():
                contents.backlog = None
        actions = self._groups.get(group)
        if actions is None and group in self._groups:
            actions = self._groups[group] = self._plan(group)
        elif actions is None and len(group) >= _FEWEST_SHARING and len(self._groups) < _MOST_GROUPS:
            self._groups[group] = None
        for action in actions or [run.alone for run in group]:
            action(0)

    def _plan(self, group: Sequence[_Run]) -> list[Callable[[int], None]]:
        kinds: dict[object, dict[tuple[int, ...], _Run]] = defaultdict(dict)
        for run in group:
            kinds[run.kind][run.addresses] = run
        actions: list[Callable[[int], None]] = []
        for runs in kinds.values():
            first = next(iter(runs.values()))
            sharing: Any = first.routine.sharing
            for rows in sharing.together(runs, first.arguments):
                part = tuple(runs[row] for row in rows)
                if len(part) >= _FEWEST_SHARING and part not in self._shared:
                    self._shared[part] = sharing.bind([run.arguments for run in part])
                actions += [self._shared[part]] if part in self._shared else [run.alone for run in part]
        return actions
