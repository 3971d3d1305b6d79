"""Compile and run from Python.

A call does what its own arguments say, since its caller goes on to use the result. A session that is open only holds
it to the budget, and takes it into the verdict and the reports.
"""

import dataclasses
from collections.abc import Collection
from typing import Any

from herdsim.compiler.frontend import ambient
from herdsim.compiler.frontend.source import user_location
from herdsim.compiler.ir.ops import Op
from herdsim.session import Session
from herdsim.simulator.device.model import Device
from herdsim.simulator.diagnostics import Diagnostic, error
from herdsim.simulator.files import StrPath
from herdsim.simulator.program.model import Program
from herdsim.simulator.report.result import Result


def compile(
    source: Any,
    *,
    device: Device | StrPath | None = None,
    function: str | None = None,
    without: Collection[str] = (),
    reuse_buffers: bool = False,
    stack_bytes: int | None = None,
    columns: int | None = None,
) -> Program:
    """Lower a module, an `air.api` launch, MLIR text or a .mlir file to a per-tile program.

    `device` is a preset's name, a device file or a loaded device. `without` names scheduling passes to switch
    off. `reuse_buffers` frees buffers early and lets them share addresses. Raises a HerdsimError.
    """
    session, off = Session.current(), (without,) if isinstance(without, str) else without
    default = ambient.default_device() if session.device else session.default_device
    own = dataclasses.replace(session, device=None, default_device=default, without=(), reuse_buffers=False)
    with session.recording_errors(user_location(), counts=False):
        module, loaded = own.module_and_device(source, device)
        if not device and session.device not in (None, loaded):
            message = f"herdsim.compile compiles for the preset {loaded.name}, and not for the device that was chosen"
            session.record(Diagnostic("note", "device", message, user_location(), hint="give it device=..."))
        return own.lower(
            module, loaded, off, reuse_buffers, function=function, stack_bytes=stack_bytes, columns=columns
        )


def run(program: Any, *arguments: Any, timing_only: bool = False, checks: bool = True) -> Result:
    """Run a Program, or anything that `compile` takes, on copies of the arguments.

    An argument that is None or left out is zeros. Errors are raised; warnings and notes are on the result.
    """
    compiled = program if isinstance(program, Program) else compile(program)
    return Session.current().run(compiled, arguments, counts=False, timing_only=timing_only, checks=checks)


def run_pass(module: Any, name: str, **options: Any) -> list[Diagnostic]:
    """Run one buffer pass on an `air.ir.Module`, in place, and return its notes."""
    from herdsim.compiler.ir.verifier import verify
    from herdsim.compiler.passes import registry

    if not isinstance(getattr(module, "op", None), Op):
        raise error(
            "input", "a pass works on a module, in place", hint="make one with air.ir.Module.parse(text)"
        )
    verify(module.op)
    return registry.run_pass(module.op, name, **options)
