"""Kernels that fill, copy, convert or reorder."""

import numpy as np

from herdsim.simulator.kernels.call import Call
from herdsim.simulator.kernels.examples import plan
from herdsim.simulator.kernels.examples.plan import Plan, require, takes
from herdsim.simulator.program.dtypes import Array, itemsize


@takes("out any")
def zero(call: Call) -> Plan:
    return Plan(
        lambda *args: args[-1].view(np.uint8).fill(0), {"fill": plan.size_bytes(call, -1)}, together=True
    )


@takes("in bf16, out bf16")
def copy(call: Call) -> Plan:
    plan.common_size(call)
    return Plan(
        lambda source, target: np.copyto(target, source), {"copy": plan.size_bytes(call, 1)}, together=True
    )


@takes("in f32, out bf16")
def narrow(call: Call) -> Plan:
    return Plan(
        lambda source, target: np.copyto(target, source, "unsafe"),
        {"cast": plan.common_size(call)},
        together=True,
    )


@takes("from f32, out bf16, int")
def narrow_some(call: Call) -> Plan:
    def run(source: Array, target: Array, count: int) -> None:
        plan.span(target, 0, count)[:] = plan.span(source, 0, count)

    return Plan(run, lambda count: {"cast": count}, together=True)


@takes("from any, out any, int")
def _pass_line(call: Call) -> Plan:
    source, target = (itemsize(operand.dtype) for operand in call.operands[:2])
    plan.require_shapes(source == target, call, "elements of one width")

    def run(source: Array, target: Array, width: int, height: int = 1) -> None:
        plan.span(target, 0, width * height)[:] = plan.span(source, 0, width * height).view(target.dtype)

    return Plan(run, lambda width, height=1: {"copy": width * height * target}, together=True)


@takes("in any, out any")
def _transpose(call: Call) -> Plan:
    size = plan.common_size(call)
    plan.require_shapes(
        plan.size_bytes(call, 0) == plan.size_bytes(call, 1) == 2 * size, call, "16-bit elements"
    )
    rows, columns = plan.setting(call, "DIM_M"), plan.setting(call, "DIM_N")
    stated = call.operands[0].shape or ()

    def run(source: Array, target: Array) -> None:
        m, n = stated if len(stated) == 2 else (rows(), columns())
        require(m * n == size, f"it is built for {m} x {n} elements, but the buffers have {size}")
        target.reshape(n, m)[:] = source.view(target.dtype).reshape(m, n).T

    return Plan(run, {"scalar": size})


PASS_THROUGH = {
    "passThroughLine": _pass_line,
    "passThroughTile": _pass_line._replace(signature="from any, out any, int, int"),
}
TRANSPOSE = {"transpose_bf16": _transpose}
