"""How the processes of one `herdsim exec` tell it of their runs and diagnostics.

Each process adds lines of JSON to a file of its own as things happen, so one that is killed loses nothing.
"""

import json
import os
import time
from pathlib import Path
from typing import Any, NamedTuple

from herdsim.simulator.diagnostics import Diagnostic

FOLDER_VARIABLE = "HERDSIM_EXEC"


class Settings(NamedTuple):
    """The command's options. `keeps` says which results are wanted whole: none, the last, or all."""

    device: str | None
    timing_only: bool
    checks: bool
    keeps: str

    def write(self, folder: Path) -> None:
        (folder / "settings.json").write_text(json.dumps(self._asdict()))

    @staticmethod
    def read(folder: Path) -> "Settings":
        return Settings(**json.loads((folder / "settings.json").read_text()))


def add(folder: Path, **event: Any) -> None:
    """A process that outlives the command has nobody left to tell."""
    if folder.is_dir():
        with open(folder / f"{os.getpid()}.journal", "a") as file:
            file.write(json.dumps({"time": time.monotonic_ns(), **event}) + "\n")


def add_diagnostics(folder: Path, *diagnostics: Diagnostic, shown: bool = False) -> None:
    for diagnostic in diagnostics:
        add(folder, diagnostic=diagnostic.to_json(), shown=shown)


def events(folder: Path) -> list[dict[str, Any]]:
    """Those of all processes, in the order in which they happened."""
    lines = (line for path in folder.glob("*.journal") for line in path.read_text().split("\n")[:-1])
    return sorted(map(json.loads, lines), key=lambda event: event["time"])
