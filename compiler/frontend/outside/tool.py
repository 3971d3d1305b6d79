"""Finds `air-opt` or `mlir-opt`, runs it, and keeps its answers."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from herdsim.compiler.frontend.source import user_location
from herdsim.simulator.diagnostics import HerdsimError, error
from herdsim.simulator.files import write_text
from herdsim.simulator.kernels.cxx.paths import cache_dir, digest

TOOL_VARIABLE = "HERDSIM_AIR_OPT"
INPUT, OUTPUT = "input.mlir", "output.mlir"
SCRATCH = "<scratch>"
"""Stands, in a tool's arguments and in its messages, for the folder that holds its files."""
_MOST_CACHED_BYTES = 256 << 20
_WRITES_FILES = re.compile(r"(output|dump|prefix|dir)[\w-]*=")


class Answer(NamedTuple):
    """What a tool printed. A negative status is the signal that ended it."""

    status: int
    module: str
    stdout: str
    stderr: str


class Tool(NamedTuple):
    path: str

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def knows_air(self) -> bool:
        return not self.name.startswith("mlir-opt")

    def run(self, arguments: Sequence[str], files: Mapping[str, str]) -> Answer:
        """Run on `files`, of which one is INPUT. An answer that succeeded before is not worked out again."""
        entry = self._cache_entry(arguments, files)
        if entry is not None:
            with contextlib.suppress(OSError, ValueError, TypeError):
                return Answer(*json.loads(entry.read_bytes()))
        answer = self._execute(arguments, files)
        if entry is not None and answer.status == 0:
            with contextlib.suppress(OSError, HerdsimError):
                write_text(entry, json.dumps(answer))
                _trim(entry.parent)
        return answer

    def _execute(self, arguments: Sequence[str], files: Mapping[str, str]) -> Answer:
        with tempfile.TemporaryDirectory(prefix="herdsim-") as scratch:
            for name, text in files.items():
                Path(scratch, name).write_text(text, encoding="utf-8")
            words = [f"{SCRATCH}/{INPUT}", "-o", f"{SCRATCH}/{OUTPUT}", *arguments]
            command = [self.path, *(word.replace(SCRATCH, scratch) for word in words)]
            try:
                done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
            except OSError as problem:
                raise error(
                    "input", f"cannot start {self.path}: {problem.strerror}", user_location()
                ) from None
            output = Path(scratch, OUTPUT)
            streams = (output.read_bytes() if output.exists() else b"", done.stdout, done.stderr)
            return Answer(
                done.returncode, *(raw.decode(errors="replace").replace(scratch, SCRATCH) for raw in streams)
            )

    def _cache_entry(self, arguments: Sequence[str], files: Mapping[str, str]) -> Path | None:
        """The key covers the tool, its arguments, its input, and the files that a pass's options name.

        There is none for passes that write files of their own, or where there is no cache.
        """
        line = " ".join(arguments)
        if _WRITES_FILES.search(line):
            return None
        try:
            binary = os.stat(self.path)
            named = [
                Path(word).read_bytes()
                for word in re.findall(r"[^\s=,{}()\"']+", line)
                if os.path.isfile(word)
            ]
            folder = cache_dir() / "passes"
            folder.mkdir(exist_ok=True)
        except (OSError, HerdsimError):
            return None
        identity = f"{os.path.realpath(self.path)} {binary.st_size} {binary.st_mtime_ns}"
        return folder / f"{digest(identity, line, json.dumps(dict(files)), *named)}.json"


def _trim(folder: Path) -> None:
    """Forget the oldest answers once they take too much room."""
    entries = sorted(
        ((entry.stat(), entry) for entry in folder.glob("*.json")), key=lambda pair: -pair[0].st_mtime
    )
    room = _MOST_CACHED_BYTES
    for status, entry in entries:
        room -= status.st_size
        if room < 0:
            entry.unlink(missing_ok=True)


def _candidates() -> Iterator[str]:
    yield from ("air-opt", "mlir-opt")
    # Debian puts the version in the name.
    versions = {
        int(number)
        for folder in os.get_exec_path()
        for found in Path(folder).glob("mlir-opt-*")
        if (number := found.name.removeprefix("mlir-opt-")).isdigit()
    }
    yield from (f"mlir-opt-{version}" for version in sorted(versions, reverse=True))


def find_tool(air_name: str = "") -> Tool:
    """The tool that HERDSIM_AIR_OPT names, or else the best on the PATH.

    `air_name` is a pass or an op of MLIR-AIR's own that the tool has to know.
    """
    if named := os.environ.get(TOOL_VARIABLE):
        path = shutil.which(named)
        if path is None:
            raise error("input", f"{TOOL_VARIABLE} is {named!r}, which is not a program", user_location())
    else:
        path = next(filter(None, map(shutil.which, _candidates())), None)
    if path is not None and (Tool(path).knows_air or not air_name):
        return Tool(path)
    install = f"install MLIR-AIR (its mlir_air wheel has air-opt), and put air-opt on the PATH or in {TOOL_VARIABLE}"
    if air_name:
        message = f"`{air_name}` is part of MLIR-AIR's own compiler, and there is no air-opt to run it"
        raise error("unsupported", message, user_location(), hint=install)
    hint = f"{install}. For MLIR's own passes mlir-opt will do, which Debian has in mlir-22-tools"
    raise error(
        "unsupported",
        "passes run in air-opt or mlir-opt, and neither is installed",
        user_location(),
        hint=hint,
    )
