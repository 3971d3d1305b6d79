"""Choosing the stand-in for a call: the user's, then the device file's latency, then a shipped one."""

from __future__ import annotations

import keyword
import math
from collections.abc import Sequence
from typing import Any

from herdsim.simulator.compute.kernels import registry
from herdsim.simulator.compute.kernels.call import Args, BoundKernel, Call, Operand
from herdsim.simulator.diagnostics import HerdsimError, Location, Related, error

ValueType = tuple[str, Sequence[int] | None]


def bind(
    name: str,
    object_file: str | None,
    operand_types: Sequence[ValueType],
    result_types: Sequence[ValueType],
    device: Any,
    location: Location,
) -> BoundKernel:
    """The stand-in for one call site. Raises `unknown-kernel` if there is none that fits the operands."""
    call = Call(
        name,
        registry.file_name(object_file or ""),
        _operands(operand_types),
        _operands(result_types),
        device.architecture,
        location,
    )
    if stand_in := registry.find(call.name, call.object_file):
        from herdsim.simulator.compute.kernels.user import bind_user

        return bind_user(stand_in, call)
    if name in device.custom_kernels:
        return _latency_only(call, math.ceil(device.custom_kernels[name]))
    raise unknown_kernel(call)


def _operands(types: Sequence[ValueType]) -> tuple[Operand, ...]:
    return tuple(Operand(dtype, None if shape is None else tuple(shape)) for dtype, shape in types)


def _latency_only(call: Call, cycles: int) -> BoundKernel:
    def run(args: Args) -> tuple[Any, ...]:
        reason = (
            "the device file gives its latency but not what it computes, which is enough for --timing-only"
        )
        raise unknown_kernel(call, reason)

    return BoundKernel(run, lambda args: cycles, (), call.memrefs)


def unknown_kernel(call: Call, reason: str = "") -> HerdsimError:
    """The refusal of a call, with the stand-in to write."""
    near = [
        Related(stand_in.location, f"this stand-in is for @{name} in {object_file} only")
        for (name, object_file), stand_in in registry.registered().items()
        if name == call.name
    ]
    lines = [f"the external function {call} has no stand-in" + (f": {reason}" if reason else "")]
    lines += ["", *(f"    {line}".rstrip() for line in _template(call)), ""]
    hint = "complete this stand-in, and put it in the script or in a file passed with --kernels FILE"
    return error("unknown-kernel", "\n".join(lines), call.location, related=near, hint=hint)


def _template(call: Call) -> list[str]:
    plain = call.name.isidentifier() and not keyword.iskeyword(call.name)
    options = [] if plain else [repr(call.name)]
    options += [f"object={call.object_file!r}"] if call.object_file else []
    names = [f"arg{i}" for i in range(len(call.operands))]
    outcome = f"return {', '.join(map(str, call.results))}" if call.results else "write the output in place"
    return [
        "import herdsim",
        "",
        f"@herdsim.kernel({', '.join([*options, 'cycles=...'])})  # the cycles that one call takes",
        f"def {call.name if plain else 'stand_in'}({', '.join(names)}):",
        *(f"    # {name}: {operand}" for name, operand in zip(names, call.operands, strict=True)),
        f"    raise NotImplementedError  # {outcome}",
    ]
