"""Compile and run from Python."""

import os
from collections.abc import Collection
from typing import Any

from herdsim.compiler.ir.ops import Op
from herdsim.compiler.pipeline import Options, compile_module
from herdsim.simulator.device.load import DEFAULT_DEVICE, load_device
from herdsim.simulator.device.model import Device
from herdsim.simulator.diagnostics import Diagnostic, error
from herdsim.simulator.engine.run import simulate
from herdsim.simulator.files import StrPath, read_text
from herdsim.simulator.program.model import Program
from herdsim.simulator.report.result import Result


def default_device() -> str:
    return os.environ.get("AIR_TARGET_DEVICE") or DEFAULT_DEVICE


def target_name(device: Device) -> str:
    """The NPU that a script should build for, when it runs on this device."""
    return "npu2" if device.architecture == "aie2p" else "npu1"


def module_of(source: Any, device: Device | None = None) -> Op:
    """The IR behind a module, an `air.api` launch, MLIR text or the path of a .mlir file."""
    if isinstance(source, str | os.PathLike):
        from herdsim.compiler.frontend.parser import parse

        is_text = isinstance(source, str) and "func.func" in source and not os.path.exists(source)
        return parse(str(source)) if is_text else parse(read_text(source), os.fspath(source))
    if hasattr(source, "build"):
        source = source.build(target=target_name(device)) if device else source.build()
    module = getattr(source, "op", source)
    if not isinstance(module, Op) or module.name != "builtin.module":
        hint = "give a module, an air.api launch, MLIR text or the path of a .mlir file"
        raise error("input", f"a {type(source).__name__} cannot be compiled", hint=hint)
    return module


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
    loaded = load_device(device or default_device())
    off = (without,) if isinstance(without, str) else without
    return compile_module(
        module_of(source, loaded), loaded, Options(function, off, reuse_buffers, stack_bytes, columns)
    )


def run(program: Any, *arguments: Any, timing_only: bool = False, checks: bool = True) -> Result:
    """Run a Program, or anything that `compile` takes, on copies of the arguments.

    An argument that is None or left out is zeros. Errors are raised; warnings and notes are on the result.
    """
    compiled = program if isinstance(program, Program) else compile(program)
    return simulate(compiled, arguments, timing_only=timing_only, checks=checks)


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
