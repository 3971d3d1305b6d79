"""Finds how many more periods will take the course of the last, although values that steer the run have changed.

A core may count its launch points in L1, and branch only when the count wraps. The code that steers is run ahead on
such buffers, for as long as it gives the cycles and the results that it gave in the period.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from herdsim.simulator.compute.steering import Steering
from herdsim.simulator.diagnostics import HerdsimError
from herdsim.simulator.engine.cores import Cell, Work
from herdsim.simulator.engine.memory import Contents
from herdsim.simulator.engine.shifts import Formulas, Unplayable, counter_names
from herdsim.simulator.engine.tape import Log
from herdsim.simulator.program import model

_MOST_PERIODS = 1_000_000


class _Run(NamedTuple):
    work: Work
    arguments: list[Any]
    partly: Callable[[tuple[Any, ...]], tuple[tuple[Any, ...], int]]


class Foresight:
    def __init__(self, program: model.Program, steering: Steering) -> None:
        self._slices = steering.slices
        transfers = (entry for entry in model.walk(program.body) if isinstance(entry, model.Transfer))
        filled = (program.buffers[number] for number in model.written_buffers(transfers))
        self._is_all_code = steering.buffers.isdisjoint(filled)
        self._partly: dict[model.Compute, Any] = {}

    def periods(
        self, log: Log, formulas: Formulas, names: set[str], held: Collection[Contents], most: int
    ) -> int:
        """`names` are the counters that move on in the period of `log`, and `held` the contents that steer."""
        kept = [(contents.data, contents.data.copy()) for contents in held if contents.data is not None]
        most = min(most, _MOST_PERIODS)
        try:
            runs = list(self._runs(log, formulas, names)) if self._is_all_code else []
            return next((n for n in range(most) if not all(map(_repeats, runs))), most) if runs else 0
        except Unplayable:
            return 0
        finally:
            for data, saved in kept:
                data[...] = saved

    def _runs(self, log: Log, formulas: Formulas, names: set[str]) -> Iterator[_Run]:
        for kind, subject, *details in log:
            if kind == "stretch":
                yield from [
                    *self._runs(subject.log, formulas, names | counter_names(subject.steps))
                ] * subject.times
            elif kind == "work" and (part := self._slices.get(site := subject.site)):
                _, _, arguments, is_clean = details
                moving = (site.code.block.args[formula.position] for formula in formulas.moving(site, names))
                # Another branch may touch other bytes, which matters until all have been written.
                if not is_clean or not part.registers.isdisjoint(moving):
                    raise Unplayable
                if site not in self._partly:
                    self._partly[site] = subject.code.routine.partly(*part)
                yield _Run(subject, arguments, self._partly[site])


def _repeats(run: _Run) -> bool:
    work, arguments, partly = run
    try:
        results, cycles = partly(
            tuple([a.task.results[a.position] if type(a) is Cell else a for a in arguments])
        )
    except HerdsimError:
        return False
    pairs = zip(results, work.results, strict=True)
    return cycles == work.cycles and all(new is None or np.array_equal(new, old) for new, old in pairs)
