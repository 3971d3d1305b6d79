"""Choosing the stand-in for a call: the user's, then the device file's latency, then a shipped one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from herdsim.simulator.compute.kernels import registry
from herdsim.simulator.compute.kernels.call import Args, BoundKernel, Call, Operand
from herdsim.simulator.compute.kernels.refusal import unknown_kernel
from herdsim.simulator.diagnostics import Location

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
        [],
    )
    if stand_in := registry.find(call.name, call.object_file):
        from herdsim.simulator.compute.kernels.user import bind_user

        return _scaled(bind_user(stand_in, call), name, device)
    if name in device.custom_kernels:
        return _scaled(_latency_only(call, math.ceil(device.custom_kernels[name])), name, device)
    from herdsim.simulator.compute.kernels.shipped import bind_shipped

    return bind_shipped(call, device.kernels)


def _operands(types: Sequence[ValueType]) -> tuple[Operand, ...]:
    return tuple(Operand(dtype, None if shape is None else tuple(shape)) for dtype, shape in types)


def _scaled(kernel: BoundKernel, name: str, device: Any) -> BoundKernel:
    """A user's kernel is a cost family of its own, `@name`, whose unit of work is a cycle as the user counts it."""
    family, units = f"@{name}", kernel.cycles
    kernel = kernel._replace(families=(family,))
    if (rate := device.kernels.get(family)) is None:
        return kernel
    return kernel._replace(
        cycles=lambda args: math.ceil(round(rate.cycles_per_call + rate.cycles_per_unit * units(args), 6))
    )


def _latency_only(call: Call, cycles: int) -> BoundKernel:
    def run(args: Args) -> tuple[Any, ...]:
        reason = (
            "the device file gives its latency but not what it computes, which is enough for --timing-only"
        )
        raise unknown_kernel(call, reason)

    return BoundKernel(run, lambda args: cycles, (), call.memrefs)
