"""The record of a session's runs, which does not grow with their data or their traces."""

import gc
import json
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

from herdsim.simulator.report.result import Result
from herdsim.simulator.report.total import Design, Dispatch, Entry, design_of, listed_runs, total_of

__all__ = ["KEPT_RUNS", "Entry", "Runs"]

KEPT_RUNS = 3
_MOST_GARBAGE_BYTES = 32 << 20


class Runs:
    """`latest` holds the last few results, without their data, or all of them while `keep_all` is set.

    Of an earlier run only its entry in the report is left, and runs that went alike share one.
    """

    # The collector is the process's, and outside a session each run has a record of its own.
    _garbage_bytes: ClassVar[int] = 0

    def __init__(self) -> None:
        self.latest: list[Result] = []
        self.keep_all = False
        self._earlier: list[Dispatch] = []
        self._distinct: dict[tuple[Design, str], Dispatch] = {}
        self._by_trace: WeakKeyDictionary[object, Dispatch] = WeakKeyDictionary()

    def __len__(self) -> int:
        return len(self._earlier) + len(self.latest)

    def add(self, result: Result) -> None:
        if result._was_simulated:
            Runs._garbage_bytes += sum(getattr(array, "nbytes", 0) for array in result.arguments)
        self.latest.append(result._without_data())
        if len(self.latest) > KEPT_RUNS and not self.keep_all:
            self._earlier.append(self._dispatch_of(self.latest.pop(0)))

    def add_entry(self, design: Design, entry: Entry) -> None:
        """Add a run that came before all of `latest`."""
        self._earlier.append(self._shared(design, entry))

    def _shared(self, design: Design, entry: Entry) -> Dispatch:
        return self._distinct.setdefault((design, json.dumps(entry)), Dispatch(design, entry))

    def _dispatch_of(self, result: Result) -> Dispatch:
        """Dispatches that were played share the trace of the one that was simulated, and so its entry."""
        if result._trace not in self._by_trace:
            self._by_trace[result._trace] = self._shared(design_of(result.program), result.to_dict())
        return self._by_trace[result._trace]

    def free_earlier_data(self) -> None:
        """A finished engine is a cycle that holds its buffers, and Python's collector counts objects, not bytes."""
        if Runs._garbage_bytes > _MOST_GARBAGE_BYTES:
            gc.collect()
            Runs._garbage_bytes = 0

    def _dispatches(self) -> list[Dispatch]:
        return [*self._earlier, *map(self._dispatch_of, self.latest)]

    def entries(self) -> list[Entry]:
        """One for every run."""
        return [dispatch.entry for dispatch in self._dispatches()]

    def last_of_each_design(self) -> list[Entry]:
        """Each design's latest `run`, under its name in the total, and the `latency_us` of all its runs."""
        dispatches = self._dispatches()
        latest = {dispatch.design: dispatch.entry for dispatch in dispatches}.values()
        designs = zip(total_of(dispatches)["designs"], latest, strict=True)
        return [design | {"run": run | {"function": design["name"]}} for design, run in designs]

    def total(self) -> dict[str, Any]:
        return total_of(self._dispatches())

    def report(self) -> dict[str, Any]:
        """`total` and `runs` of the JSON report."""
        dispatches = self._dispatches()
        return {"total": total_of(dispatches), "runs": listed_runs(dispatches)}
