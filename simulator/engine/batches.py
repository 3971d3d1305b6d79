"""Puts the steps of a tape in an order in which cores that run the same code do so in one call.

Each step still comes after every earlier one that touches its bytes, where either writes, so no value changes. Code
that may fail or print keeps its order among all such code, so the first error is still the first.
"""

from __future__ import annotations

import bisect
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from herdsim.simulator.device.model import Tile
from herdsim.simulator.diagnostics import HerdsimError
from herdsim.simulator.engine.memory import Contents, Place
from herdsim.simulator.engine.operands import BoundCode
from herdsim.simulator.engine.trips import Trip, describe, in_context

Action = Callable[[int], None]
"""Is given the number of the play."""


class Job(NamedTuple):
    """A run of code by one core. `trip` gives its trip in a play."""

    code: BoundCode
    tile: Tile | None
    arguments: tuple[Any, ...]
    trip: Callable[[int], Trip]


class Step(NamedTuple):
    """It touches places, whole contents, and other things that are known by identity. With None it may touch anything.

    The arguments of a `job` that `is_fixed` are the same in every play.
    """

    action: Action
    reads: Sequence[object] | None
    writes: Sequence[object] | None
    job: Job | None = None
    is_fixed: bool = False


def arrange(steps: Sequence[Step]) -> list[Action]:
    sharers, actions = _Sharers(), list[Action]()
    for is_free, group in itertools.groupby(steps, lambda step: step.reads is not None):
        part = list(group)
        kinds = [sharers.kind(step.job) if step.job and step.is_fixed else None for step in part]
        actions += _arranged(part, kinds, sharers) if is_free and any(kinds) else [s.action for s in part]
    return actions


def _arranged(steps: Sequence[Step], kinds: Sequence[object], sharers: _Sharers) -> Iterator[Action]:
    """Do all else that is ready, and then the kind of job that has been waiting the longest."""
    waiting, successors = _dependences(steps, kinds)
    ready: list[int] = []
    pools: dict[object, list[int]] = defaultdict(list)

    def release(numbers: Sequence[int]) -> None:
        for number in numbers:
            waiting[number] -= 1
            if not waiting[number]:
                (ready if kinds[number] is None else pools[kinds[number]]).append(number)

    release(successors[-1])
    while ready or pools:
        for number in ready:
            yield steps[number].action
            release(successors[number])
        ready.clear()
        if pools:
            kind = min(pools, key=lambda kind: min(pools[kind]))
            batch: list[Any] = []
            # Calls to the worker come ready one after another, and it takes them in that order.
            while kind in pools and (kind is _WORKER or not batch):
                for number in pools.pop(kind):
                    batch.append(steps[number].job)
                    release(successors[number])
            yield from sharers.actions(kind, batch)


def _dependences(steps: Sequence[Step], kinds: Sequence[object]) -> tuple[list[int], list[list[int]]]:
    """How many steps each waits for, and which wait for each. A last entry stands for the start."""
    distinct = {id(step): (step, kind) for step, kind in zip(steps, kinds, strict=True)}
    parts, touched = _Parts([step for step, _ in distinct.values()]), {}
    for identity, ((_, reads, writes, job, _), kind) in distinct.items():
        in_order = [_WORKER] * (job is not None and kind in (None, _WORKER))
        sides = reads or (), (*(writes or ()), *in_order)
        touched[identity] = [[part for thing in things for part in parts[thing]] for things in sides]
    waiting: list[int] = []
    successors: list[list[int]] = [[] for _ in range(len(steps) + 1)]
    writer: dict[object, int] = defaultdict(lambda: -1)
    readers: dict[object, list[int]] = defaultdict(list)
    for number, step in enumerate(steps):
        (read, written), earlier = touched[id(step)], set()
        for part in read:
            earlier.add(writer[part])
            readers[part].append(number)
        for part in written:
            earlier.add(writer[part])
            earlier.update(readers.pop(part, ()))
            writer[part] = number
        earlier.discard(number)
        waiting.append(len(earlier) or 1)
        for other in earlier or (-1,):
            successors[other].append(number)
    return waiting, successors


class _Parts(dict[object, Sequence[object]]):
    """The parts of memory that something takes in. Memory is cut at the ends of buffers and of what code writes."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._starts: dict[Contents, int] = {}
        written = {thing for step in steps if step.job for thing in step.writes or ()}
        things = {thing for step in steps for thing in (*(step.reads or ()), *(step.writes or ()))}
        cut = {thing.contents if isinstance(thing, Place) else thing for thing in things} | written
        self._cuts = sorted({end for thing in cut for end in self._extent(thing)})

    def _extent(self, thing: object) -> tuple[int, ...]:
        if isinstance(thing, Place):
            start = self._extent(thing.contents)[0] + thing.address
            return start + thing.layout.low, start + thing.layout.high + 1
        if isinstance(thing, Contents) and thing.data is not None:
            if thing not in self._starts:
                self._starts[thing] = thing.data.ctypes.data
            return self._starts[thing], self._starts[thing] + thing.data.size
        return ()

    def __missing__(self, thing: object) -> Sequence[object]:
        extent, cuts = self._extent(thing), self._cuts
        parts: Sequence[object] = (thing,)
        if extent:
            parts = range(bisect.bisect(cuts, extent[0]) - 1, bisect.bisect_left(cuts, extent[1]))
        return self.setdefault(thing, parts)


_WORKER = object()
"""The kind of all jobs that only call compiled C++."""


class _Alike(NamedTuple):
    """What jobs with the same code and the same arguments have in common. C++ has `calls`, and the rest `addresses`."""

    kind: object
    addresses: tuple[int, ...] = ()
    calls: Sequence[Any] = ()


class _Sharers:
    """Finds the jobs that can share a call, and makes each shared call once."""

    def __init__(self) -> None:
        self._known: dict[object, _Alike] = {}
        self._of_job: dict[int, _Alike] = {}
        self._made: dict[object, list[Action]] = {}

    def kind(self, job: Job) -> object:
        """Equal for jobs that differ only in where their operands are, and None for one that has to run alone."""
        if id(job) in self._of_job:
            return self._of_job[id(job)].kind
        if job.tile is None or (sharing := job.code.routine.sharing) is None:
            return None
        key = job.code, *[id(a) if isinstance(a, np.ndarray) else repr(a) for a in job.arguments]
        if key not in self._known:
            if not sharing.fits(job.arguments):
                self._known[key] = _Alike(None)
            elif job.code.routine.is_native:
                self._known[key] = _Alike(_WORKER, calls=sharing.calls(job.arguments))  # type: ignore[attr-defined]
            else:
                self._known[key] = _Alike(*sharing.likeness(job.arguments))
        self._of_job[id(job)] = self._known[key]
        return self._known[key].kind

    def actions(self, kind: object, jobs: list[Job]) -> list[Action]:
        if kind is _WORKER:
            return [_in_worker([(job, call) for job in jobs for call in self._of_job[id(job)].calls])]
        by_address = {self._of_job[id(job)].addresses: job for job in jobs}
        key = kind, *sorted(by_address)
        if key not in self._made:
            sharing: Any = jobs[0].code.routine.sharing
            runs = sharing.together(by_address, jobs[0].arguments)
            self._made[key] = [sharing.bind([by_address[row].arguments for row in run]) for run in runs]
        return self._made[key]


def _in_worker(calls: Sequence[tuple[Job, Any]]) -> Action:
    if not calls:
        return lambda _: None
    kernels = calls[0][0].code.kernels
    queue, current = kernels.queue([call for _, call in calls]), calls[0][0]

    def run(n: int) -> None:
        def enter(position: int) -> None:
            nonlocal current
            current = job = calls[position][0]
            kernels.core, kernels.where = job.tile, lambda: describe(job.tile, job.trip(n))

        try:
            queue.run(enter)
        except HerdsimError as problem:
            raise in_context(problem, current.tile, current.trip(n)) from problem.__cause__

    return run
