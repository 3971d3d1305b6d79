"""The files that `XRTBackend.compile` leaves, and the handles of `pyxrt` that `XRTBackend.load` leaves."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from herdsim import artifacts
from herdsim.air.backend.toolchain import Rejection
from herdsim.artifacts import Artifact
from herdsim.compiler.frontend.source import user_location
from herdsim.loaded import Loaded
from herdsim.session import Session
from herdsim.simulator.diagnostics import Diagnostic, InputError
from herdsim.simulator.files import write_text
from herdsim.simulator.program.model import Program

# For each session and each file that it wrote, the design that was last written there.
_written: weakref.WeakKeyDictionary[Session, dict[str, int]] = weakref.WeakKeyDictionary()


def kernels_in(xclbin: str | None) -> tuple[str, ...]:
    """The kernels of an xclbin that another is added to. One that is not herdsim's has none that can run."""
    if not xclbin or not os.path.isfile(xclbin) or artifacts.is_foreign(xclbin):
        return ()
    return artifacts.read_artifact([xclbin]).kernels


def write(program: Program, kernels: Sequence[str], optional: int, paths: Sequence[str]) -> int:
    """Returns a number that stands for the design.

    A script that loads what it has just compiled needs no file, so one that cannot be written is only a warning.
    A real binary is replaced only by `herdsim exec`, which was asked to build.
    """
    session, text = Session.current(), Artifact(program, tuple(dict.fromkeys(kernels)), optional).text()
    for path in paths:
        if artifacts.is_foreign(path) and session.journal is None:
            message = f"{path} is left as it is, because herdsim did not write it"
            hint = "to load this design from its file, delete that one or use `herdsim exec`"
            session.record(Diagnostic("note", "input", message, user_location(), hint=hint))
            continue
        try:
            write_text(path, text)
        except InputError as problem:
            message = f"{path} is not written, as compiling for the NPU needs: {problem.diagnostic.message}"
            session.warn(Diagnostic("warning", "toolchain", message, user_location()))
        else:
            _written.setdefault(session, {})[os.path.realpath(path)] = hash(text)
    return hash(text)


def overwritten(paths: Sequence[str], design: int) -> Iterator[Rejection]:
    """The design that a script holds runs here, while upstream loads whatever its files hold by then."""
    latest = _written.get(Session.current(), {})
    if lost := [path for path in paths if latest.get(os.path.realpath(path), design) != design]:
        yield Rejection(
            f"loads {lost[0]}, which a later compile has overwritten with another design",
            "give each design its own output_binary_name and insts, or run each before compiling the next",
        )


def handles(loaded: Loaded, optional: int, *, is_elf: bool) -> dict[str, Any]:
    """The attributes of a loaded backend, with which a script dispatches for itself. They share its design."""
    from herdsim import pyxrt

    device, artifact = pyxrt.device(0), Artifact(loaded.program, optional=optional)
    binary = (pyxrt.elf if is_elf else pyxrt.xclbin)(artifact)
    context = pyxrt.hw_context(device, binary)
    context._loaded[id(artifact.program)] = loaded
    found = {"device": device, "context": context, "kernel": pyxrt.kernel(context, "")}
    if is_elf:
        return found | {"elf": binary, "bo_instr": None, "instr_v": None}
    instructions = artifact.text().encode()
    context._sequences[instructions] = artifact
    buffer = pyxrt.bo(device, len(instructions), pyxrt.bo.cacheable, 0)
    # Upstream leaves the sync of the instructions to whoever dispatches.
    buffer.write(instructions, 0)
    return found | {
        "xclbin": binary,
        "bo_instr": buffer,
        "instr_v": np.frombuffer(instructions, np.uint32).copy(),
    }
