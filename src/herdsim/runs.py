"""The record of a session's runs, which does not grow with their data or their traces."""

import gc
import json
from typing import Any, ClassVar

from herdsim.simulator.report.result import Result

Entry = dict[str, Any]
"""A run as the JSON report has it: `Result.to_dict()`."""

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
        self._earlier: list[Entry] = []
        self._distinct: dict[str, Entry] = {}

    def __len__(self) -> int:
        return len(self._earlier) + len(self.latest)

    def add(self, result: Result) -> None:
        Runs._garbage_bytes += sum(getattr(array, "nbytes", 0) for array in result.arguments)
        self.latest.append(result._without_data())
        if len(self.latest) > KEPT_RUNS and not self.keep_all:
            self.add_entry(self.latest.pop(0).to_dict())

    def add_entry(self, entry: Entry) -> None:
        """Add a run that came before all of `latest`."""
        self._earlier.append(self._distinct.setdefault(json.dumps(entry), entry))

    def free_earlier_data(self) -> None:
        """A finished engine is a cycle that holds its buffers, and Python's collector counts objects, not bytes."""
        if Runs._garbage_bytes > _MOST_GARBAGE_BYTES:
            gc.collect()
            Runs._garbage_bytes = 0

    def entries(self) -> list[Entry]:
        return [*self._earlier, *(result.to_dict() for result in self.latest)]
