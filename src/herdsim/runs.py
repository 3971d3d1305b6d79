"""The record of a session's runs, which does not grow with their data or their traces."""

import json
from typing import Any

from herdsim.simulator.report.result import Result

Entry = dict[str, Any]
"""A run as the JSON report has it: `Result.to_dict()`."""

KEPT_RUNS = 3


class Runs:
    """`latest` holds the last few results, without their data, or all of them while `keep_all` is set.

    Of an earlier run only its entry in the report is left, and runs that went alike share one.
    """

    def __init__(self) -> None:
        self.latest: list[Result] = []
        self.keep_all = False
        self._earlier: list[Entry] = []
        self._distinct: dict[str, Entry] = {}

    def __len__(self) -> int:
        return len(self._earlier) + len(self.latest)

    def add(self, result: Result) -> None:
        self.latest.append(result._without_data())
        if len(self.latest) > KEPT_RUNS and not self.keep_all:
            entry = self.latest[0].to_dict()
            self._earlier.append(self._distinct.setdefault(json.dumps(entry), entry))
            del self.latest[0]

    def entries(self) -> list[Entry]:
        return [*self._earlier, *(result.to_dict() for result in self.latest)]
