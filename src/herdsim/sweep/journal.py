"""The file to which outcomes are added as they come.

Each line stands alone, under a key made of everything that its point was run with. So a line that was cut short
costs only itself, and sweeps that differ, or that run at once, can share a file.
"""

import functools
import json
import os
from contextlib import suppress

from herdsim.simulator.diagnostics import Location, error
from herdsim.sweep.job import Outcome
from herdsim.sweep.reads import digest

JOURNAL_FORMAT = 1
_KIND = "herdsim sweep journal"
_ELSEWHERE = "name another file with --journal"


def _worth_retrying(outcome: Outcome, timeout_seconds: float | None) -> bool:
    if outcome.status == "timeout":
        return timeout_seconds is None or timeout_seconds > outcome.seconds + 0.001
    # These may be the machine's doing, such as a lack of memory or a tool that is not installed.
    return outcome.status == "crashed" or (outcome.status, outcome.code) == ("refused", "script")


class Journal:
    def __init__(self, path: str) -> None:
        self.path = path
        self._saved: dict[str, list[Outcome]] = {}
        self._digest = functools.cache(digest)
        if os.path.exists(path) and not os.path.isfile(path):
            raise error("input", "the journal has to be an ordinary file", Location(path), hint=_ELSEWHERE)
        if os.path.exists(path) and os.path.getsize(path):
            self._load()
        else:
            self._append(json.dumps({"kind": _KIND, "format": JOURNAL_FORMAT}))

    def find(self, key: str, timeout_seconds: float | None) -> Outcome | None:
        """The newest outcome of this point that still holds."""
        for outcome in reversed(self._saved.get(key, ())):
            if all(self._digest(name) == value for name, value in outcome.reads.items()):
                return None if _worth_retrying(outcome, timeout_seconds) else outcome
        return None

    def add(self, key: str, outcome: Outcome) -> None:
        self._append(json.dumps({"key": key, "outcome": outcome.model_dump(exclude_defaults=True)}))

    def _append(self, line: str) -> None:
        try:
            with open(self.path, "a+b") as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
                cut_short = file.read(1) not in (b"", b"\n")
                file.write(b"\n" * cut_short + line.encode() + b"\n")
                file.flush()
                os.fsync(file.fileno())
        except OSError as problem:
            message = f"cannot write the journal: {problem.strerror}"
            raise error("input", message, Location(self.path), hint=_ELSEWHERE) from None

    def _load(self) -> None:
        try:
            with open(self.path, "rb") as file:
                self._check_header(file.readline(1000))
                for line in file:
                    with suppress(ValueError, KeyError, TypeError):
                        entry = json.loads(line)
                        outcome = Outcome.model_validate(entry["outcome"])
                        self._saved.setdefault(entry["key"], []).append(outcome)
        except OSError as problem:
            raise error(
                "input", f"cannot read the journal: {problem.strerror}", Location(self.path)
            ) from None

    def _check_header(self, line: bytes) -> None:
        header = None
        with suppress(ValueError, RecursionError):
            header = json.loads(line)
        if not isinstance(header, dict) or header.get("kind") != _KIND:
            message = "the file is not the journal of a sweep, so it is left alone"
        elif header.get("format") != JOURNAL_FORMAT:
            message = (
                f"the journal has format {header.get('format')!r}, and this herdsim reads {JOURNAL_FORMAT}"
            )
        else:
            return
        raise error("input", message, Location(self.path), hint=_ELSEWHERE)
