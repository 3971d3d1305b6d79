"""Finds out which of the user's files and variables a point depends on, to tell when its row is stale.

A file is named by its real path, and an environment variable by `$NAME`. Only digests are kept.
"""

import functools
import hashlib
import importlib.util
import json
import os
import site
import sys
import sysconfig
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from herdsim.compiler.frontend.source import OWN_FOLDERS

_LARGEST_HASHED_BYTES = 64 << 20
_ABSENT, _WRITTEN = "absent", "written"
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT


def digest(name: str, environment: Mapping[str, str] = os.environ) -> str:
    if name.startswith("$"):
        value = environment.get(name[1:])
        return _ABSENT if value is None else hashlib.sha256(os.fsencode(value)).hexdigest()
    try:
        if not os.path.isfile(name):
            return _ABSENT
        if (status := os.stat(name)).st_size > _LARGEST_HASHED_BYTES:
            return f"{status.st_size} bytes at {status.st_mtime_ns}"
        return hashlib.sha256(Path(name).read_bytes()).hexdigest()
    except OSError:
        return _ABSENT


def own_digest() -> str:
    """Of herdsim's source, since two checkouts of one version may differ in their cycles."""
    files = {path for folder in OWN_FOLDERS for path in Path(folder).rglob("*.*") if ".pyc" not in path.name}
    return hashlib.sha256("".join(sorted(digest(str(path)) for path in files)).encode()).hexdigest()


@functools.cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    folders += [*site.getsitepackages(), site.getusersitepackages(), "/proc", "/sys", "/dev"]
    folders += OWN_FOLDERS
    return tuple(os.path.realpath(folder) + os.sep for folder in folders)


def opens_for_writing(arguments: tuple[Any, ...]) -> bool:
    """Of the arguments of Python's `open` audit event."""
    return bool(arguments[2] & _WRITING)


class Watcher:
    """Logs reads for the rest of the process, each at once, so that a point that is killed has them too.

    `private` is the job's folder. The working directory, if it lies in there, stands for the user's `directory`.
    """

    def __init__(self, log: Path, private: Path, directory: str) -> None:
        self._start, self._directory = os.getcwd(), directory
        self._private = os.path.realpath(private) + os.sep
        self._log = open(log, "ab", buffering=0)  # noqa: SIM115
        self._ignored = (*_library_folders(), self._private)
        self._environment = dict(os.environ)
        self._seen: set[tuple[str, bool]] = set()

    def start(self) -> None:
        sys.addaudithook(self._audit)
        note_variable, plain = self._note_variable, type(os.environ)

        class Watched(plain):  # type: ignore[misc, valid-type]
            def __getitem__(self, name: str) -> str:
                note_variable(name)
                return super().__getitem__(name)

        os.environ.__class__ = Watched

    def _note_variable(self, name: str) -> None:
        frame: Any = sys._getframe(2)
        while frame.f_back and frame.f_code.co_name in ("get", "getenv", "__contains__"):
            frame = frame.f_back
        file = frame.f_code.co_filename
        if not file.startswith("<") and not os.path.realpath(file).startswith(self._ignored):
            self._note(f"${name}", written=False)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or isinstance(arguments[0], int):
            return
        with suppress(ValueError, TypeError, OSError):
            path, written = os.fsdecode(arguments[0]), opens_for_writing(arguments)
            if ".pyc" in os.path.basename(path):
                if written:
                    return
                path = importlib.util.source_from_cache(path)
            path = os.path.realpath(path)
            if path.startswith(self._private) and self._start.startswith(self._private):
                if arguments[2] & os.O_TRUNC or os.path.dirname(path) + os.sep == self._private:
                    return
                original = os.path.join(self._directory, os.path.relpath(path, self._start))
                path, written = os.path.realpath(original), False
            if not path.startswith(self._ignored):
                self._note(path, written)

    def _note(self, name: str, written: bool) -> None:
        if not self._seen & {(name, written), (name, True)}:
            self._seen.add((name, written))
            entry = [name, _WRITTEN if written else digest(name, self._environment)]
            self._log.write(json.dumps(entry).encode() + b"\n")


def logged_reads(log: Path) -> dict[str, str]:
    """What a Watcher saw. A file that the point wrote is its output, and is left out."""
    reads = {}
    with suppress(OSError, ValueError):
        for line in log.read_bytes().splitlines():
            name, value = json.loads(line)
            reads[name] = value
    return {name: value for name, value in reads.items() if value != _WRITTEN}
