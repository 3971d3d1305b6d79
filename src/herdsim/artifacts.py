"""The files that stand for an xclbin, an instruction stream or an ELF. Each holds the whole saved Program.

Hosts read an instruction file as 32-bit words, so spaces pad it to a multiple of four bytes.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Sequence

from herdsim.compiler.frontend.source import user_location
from herdsim.simulator.diagnostics import HerdsimError, Location, error
from herdsim.simulator.files import StrPath, write_text
from herdsim.simulator.program.model import Program
from herdsim.simulator.program.storage import load_program, program_to_json

_REBUILD = "build it under `herdsim exec`, as in `herdsim exec -- make`"


def write_design(program: Program, paths: Iterable[StrPath]) -> None:
    text = program_to_json(program)
    for path in paths:
        os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
        write_text(path, text + " " * (-len(text.encode()) % 4))


def written_at(path: StrPath) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError as problem:
        raise error(
            "input", f"cannot read the file: {problem.strerror}", Location(str(path)), hint=_REBUILD
        ) from None


def design_in(contents: bytes) -> Program:
    """The design in the contents of one of these files, which a host has read for itself."""
    with tempfile.TemporaryDirectory(prefix="herdsim-") as folder:
        path = os.path.join(folder, "instructions")
        with open(path, "wb") as file:
            file.write(contents)
        try:
            return read_design([path])
        except HerdsimError as problem:
            message = f"the buffer of instructions does not hold a whole instruction file\n{problem.diagnostic.message}"
            raise error(problem.diagnostic.code, message, user_location(), hint=_REBUILD) from None


def read_design(paths: Sequence[StrPath]) -> Program:
    """The design in an xclbin and the instruction file after it, which has the sequence that is to run."""
    for path in paths:
        with open(path, "rb") as file:
            if file.read(1) != b"{":
                message = (
                    "this file was not built by herdsim, and the hardware's own binaries are not modelled"
                )
                raise error("unsupported", message, Location(str(path)), hint=_REBUILD)
    return load_program(paths[-1], run_native_code=True)
