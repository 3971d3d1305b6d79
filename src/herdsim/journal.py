"""How the processes of one `herdsim exec` tell it of their runs and diagnostics.

Each process adds lines of JSON to a file of its own as things happen, so one that is killed loses nothing.
"""

from __future__ import annotations

import json
import os
import pickle
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from herdsim.simulator.report.total import design_of

if TYPE_CHECKING:
    from herdsim.simulator.diagnostics import Diagnostic
    from herdsim.simulator.report.result import Result

FOLDER_VARIABLE = "HERDSIM_EXEC"
_MOST_KEPT = 32
_TOLD: dict[str, str | None] = {}
"""The runs that this process has written out, each with the file of its result if that is there to stay."""


class Journal(NamedTuple):
    """The command's folder and options. `keeps` says which results are wanted whole: none, the last, or all.

    `advises` and `simulations` are for `herdsim advise --exec`.
    """

    folder: str
    device: str | None
    timing_only: bool
    checks: bool
    keeps: str
    advises: bool = False
    simulations: int | None = None

    def begin(self) -> None:
        Path(self.folder, "options.json").write_text(json.dumps(self._asdict()))

    @staticmethod
    def of_this_process() -> Journal | None:
        """None, unless it runs under `herdsim exec`."""
        folder = os.environ.get(FOLDER_VARIABLE)
        if folder and (path := Path(folder, "options.json")).is_file():
            return Journal(**json.loads(path.read_text()))
        return None

    def add_diagnostics(self, *diagnostics: Diagnostic, shown: bool = False) -> None:
        for diagnostic in diagnostics:
            self._add(diagnostic=diagnostic.to_json(), shown=shown)

    def add_run(self, result: Result) -> None:
        """A run that went like an earlier one of this process only names that, by a hash."""
        import hashlib

        run = {"design": design_of(result.program), "entry": result.to_dict()}
        key = hashlib.sha256(json.dumps([self.folder, run, hash(result.diagnostics)]).encode()).hexdigest()
        whole = {} if key in _TOLD else run | {"summary": str(result)}
        if (kept := _TOLD.get(key)) is None:
            has_room = self.keeps == "all" or len(_TOLD) < _MOST_KEPT
            kept = self._kept(result, key if has_room else "last")
            _TOLD[key] = kept if has_room else None
        self._add(run=key, result=kept, **whole)

    def add_verdict(self, diagnostics: Sequence[Diagnostic], compared: bool) -> None:
        """Say what belongs to this process's latest run."""
        self._add(verdict=[diagnostic.to_json() for diagnostic in diagnostics], compared=compared)

    def add_stalled(self, result: Result) -> None:
        """Add the part of a run that came before a deadlock."""
        self._add(stalled=self._kept(result, "stalled"))

    def add_advice(self, designs: Sequence[dict[str, Any]], passed_over: int) -> None:
        self._add(advice=designs, passed_over=passed_over)

    def events(self) -> list[dict[str, Any]]:
        """Those of all processes, in the order in which they happened."""
        paths = Path(self.folder).glob("*.journal")
        lines = (line for path in paths for line in path.read_text().split("\n")[:-1])
        events = sorted(map(json.loads, lines), key=lambda event: event["time"])
        whole = {event["run"]: event for event in events if "entry" in event}
        return [whole[event["run"]] | event if "run" in event else event for event in events]

    def result(self, name: str) -> Result:
        """A result that an event names."""
        kept: Result = pickle.loads(Path(self.folder, name).read_bytes())
        return kept

    def _add(self, **event: Any) -> None:
        # A process that outlives the command has nobody left to tell.
        if os.path.isdir(self.folder):
            with Path(self.folder, f"{os.getpid()}.journal").open("a") as file:
                file.write(json.dumps({"time": time.monotonic_ns(), "process": os.getpid(), **event}) + "\n")

    def _kept(self, result: Result, name: str) -> str | None:
        if self.keeps == "none" or not os.path.isdir(self.folder):
            return None
        path = Path(self.folder, f"{os.getpid()}-{name}.result")
        path.with_suffix(".part").write_bytes(pickle.dumps(result._without_data()))
        return path.with_suffix(".part").replace(path).name
