"""Bandwidth that several transfers share equally."""

import heapq
import itertools
import math
from collections.abc import Mapping

import simpy

_PARTS = 720_720 << 10
"""The parts of a cycle in which work is counted. They are whole, so a link that is never idle can repeat exactly."""
_ROUNDING = _PARTS // 1_000_000


class SharedLink:
    """Processor sharing by virtual time: `served` is the work that each job present has had."""

    def __init__(self, env: simpy.Environment, name: str = "") -> None:
        self.name = name
        self._env = env
        self._jobs: list[tuple[int, int, simpy.Event]] = []
        self._numbers = itertools.count()
        self._served = self._updated = 0
        self._alarm: float = math.inf

    def submit(self, cycles: float) -> simpy.Event:
        """An event for the end of a job that would take `cycles` with the link to itself."""
        self._advance()
        done = self._env.event()
        heapq.heappush(self._jobs, (self._served + round(cycles * _PARTS), next(self._numbers), done))
        self._set_alarm()
        return done

    def state(self, names: Mapping[simpy.Event, object]) -> tuple[object, ...]:
        """What decides when its jobs end, with times relative to now and each job under its name."""
        now = self._env.now
        jobs = [(finish - self._served, names[done]) for finish, _, done in sorted(self._jobs)]
        return (self._updated - now, self._alarm - now, *jobs) if jobs else ()

    def _advance(self) -> None:
        now: int = self._env.now  # type: ignore[assignment]
        self._served = self._served + (now - self._updated) * _PARTS // len(self._jobs) if self._jobs else 0
        self._updated = now

    def _set_alarm(self) -> None:
        """An alarm that turns out to be early is harmless, so only an earlier one has to be added."""
        delay = max(0, -((_ROUNDING - (self._jobs[0][0] - self._served) * len(self._jobs)) // _PARTS))
        if self._updated + delay < self._alarm:
            self._alarm = self._updated + delay
            self._env.timeout(delay).callbacks.append(self._ring)

    def _ring(self, _: simpy.Event) -> None:
        if self._env.now != self._alarm:
            return
        self._alarm = math.inf
        self._advance()
        jobs = self._jobs
        while jobs and (jobs[0][0] - self._served) * len(jobs) <= _ROUNDING:
            heapq.heappop(jobs)[2].succeed()
        if jobs:
            self._set_alarm()
