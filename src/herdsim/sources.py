"""Turns whatever a user gives as a program into IR."""

import os
from typing import Any

from herdsim.compiler.frontend.outside.verbatim import require_ops
from herdsim.compiler.ir.ops import Op
from herdsim.simulator.device.model import Device
from herdsim.simulator.diagnostics import error
from herdsim.simulator.files import read_text


def target_name(device: Device) -> str:
    """The NPU that a script should build for, when it runs on this device."""
    return "npu2" if device.architecture == "aie2p" else "npu1"


def module_of(source: Any, device: Device | None = None) -> Op:
    """The IR behind a module, an `air.api` launch, MLIR text or the path of a .mlir file."""
    if isinstance(source, str | os.PathLike):
        from herdsim.compiler.frontend.parser import parse

        is_text = (
            isinstance(source, str)
            and any(op in source for op in ("func.func", "aie.device"))
            and not os.path.exists(source)
        )
        return parse(str(source)) if is_text else parse(read_text(source), os.fspath(source))
    if hasattr(source, "build"):
        source = source.build(target=target_name(device)) if device else source.build()
    module = getattr(source, "op", source)
    if not isinstance(module, Op) or module.name != "builtin.module":
        hint = "give a module, an air.api launch, MLIR text or the path of a .mlir file"
        raise error("input", f"a {type(source).__name__} cannot be compiled", hint=hint)
    return require_ops(module)
