"""The files that stand for an xclbin, an instruction stream or an ELF.

Each is a saved Program with one more key, `binary`, which holds the version and what a host asks of the file.
Hosts read an instruction file as 32-bit words, so spaces pad it to a multiple of four bytes.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from herdsim.compiler.frontend import ambient
from herdsim.simulator.diagnostics import HerdsimError, Location, error
from herdsim.simulator.files import StrPath, write_text
from herdsim.simulator.limits import MAX_FILE_BYTES
from herdsim.simulator.program.model import Program
from herdsim.simulator.program.storage import program_in, program_to_json

BINARY_FORMAT = 1
_START = b'{"binary": '
_REAL_KINDS = {b"xclbin2\0": "an xclbin for a real NPU", b"\x7fELF": "an ELF for a real NPU"}
_REBUILD = "build it again under herdsim, as in `herdsim exec -- make`"


class Artifact(NamedTuple):
    """A design as a host sees it. Without `kernels`, it answers to any name."""

    program: Program
    kernels: tuple[str, ...] = ()
    optional: int = 0
    """How many of the last arguments a caller may leave out."""

    def text(self) -> str:
        header = {"format": BINARY_FORMAT, "kernels": self.kernels, "optional": self.optional}
        text = program_to_json(self.program, binary=header)
        return text + " " * (-len(text) % 4)


def write_design(program: Program, paths: Iterable[StrPath], kernels: Sequence[str] = ()) -> None:
    text = Artifact(program, tuple(kernels)).text()
    for path in paths:
        os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
        write_text(path, text)


def is_foreign(path: StrPath) -> bool:
    """Whether a file is there, and holds something that herdsim did not write."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with open(path, "rb") as file:
        return file.read(len(_START)) not in (_START, b"")


def written_at(path: StrPath) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError as problem:
        raise _unreadable(path, problem) from None


def contents_of(path: StrPath) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(MAX_FILE_BYTES)
    except OSError as problem:
        raise _unreadable(path, problem) from None


def _unreadable(path: StrPath, problem: OSError) -> HerdsimError:
    return error("input", f"cannot read the file: {problem.strerror}", Location(str(path)), hint=_REBUILD)


def read_design(paths: Sequence[StrPath]) -> Program:
    """The design in an xclbin and the instruction file after it, which has the sequence that is to run."""
    return read_artifact(paths).program


def read_artifact(paths: Sequence[StrPath]) -> Artifact:
    for path in paths:
        contents, subject, place = contents_of(path), os.path.basename(path), Location(str(path))
        _refuse_foreign(contents, subject, place)
    return artifact_in(contents, subject, place)


def _refuse_foreign(contents: bytes, subject: str, place: Location) -> None:
    """The refusal counts even if the script catches it, as hosts often do around loading."""
    if not contents:
        raise error("input", f"{subject} is empty", place, hint=_REBUILD)
    if not contents.startswith(_START):
        kinds = (kind for magic, kind in _REAL_KINDS.items() if contents.startswith(magic))
        message = f"{subject} is {next(kinds, 'not what herdsim built')}, and NPU binaries are not modelled"
        refusal = error("unsupported", message, place, hint=_REBUILD)
        ambient.record(refusal.diagnostic)
        raise refusal


def artifact_in(contents: bytes, subject: str, place: Location) -> Artifact:
    """What one of these files holds. The compiled C++ in it is trusted, as whatever else a script loads is."""
    _refuse_foreign(contents, subject, place)
    hint = f"{_REBUILD}; a host that patches its instructions is not modelled"
    damaged = error("input", f"{subject} is cut short or was changed since it was built", place, hint=hint)
    try:
        document: dict[str, Any] = json.loads(contents)
    except (ValueError, RecursionError):
        raise damaged from None
    match document["binary"]:
        case {"format": int(version)} if version > BINARY_FORMAT:
            message = f"{subject} has format {version}, and this herdsim reads formats up to {BINARY_FORMAT}"
            raise error("input", message, place, hint=f"upgrade herdsim, or {_REBUILD}")
        case {"format": 1, "kernels": list(kernels), "optional": int(optional)}:
            program = program_in(document, place, run_native_code=True)
            return Artifact(program, tuple(map(str, kernels)), optional)
    raise damaged
