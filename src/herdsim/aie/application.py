"""`aie.utils.xrt`, the host that scripts used until early 2026. Its buffers go by their group, from 3 up."""

from __future__ import annotations

from typing import Any

import numpy as np

from herdsim.aie.checking import judge
from herdsim.aie.host import HostRuntime, KernelResult, NPUKernel
from herdsim.aie.tensors import Tensor, bytes_of
from herdsim.compiler.frontend.builders.errors import View, misuse, unsupported
from herdsim.compiler.frontend.iron.calls import accepts

_FIRST_GROUP, _GROUPS = 3, 8


class AIE_Buffer(Tensor):
    def read(self) -> Any:
        return self.data.copy()

    def write(self, v: Any, offset: int = 0) -> None:
        data = bytes_of(np.ascontiguousarray(v))
        if offset + data.size > self.nbytes:
            raise misuse(f"{data.size:,} bytes at {offset:,} do not fit in a buffer of {self.nbytes:,}")
        bytes_of(self.data)[offset : offset + data.size] = data

    sync_to_device = sync_from_device = Tensor._sync_to_device


class AIE_Application(View):
    def __init__(self, xclbin_path: Any, insts_path: Any, kernel_name: str = "") -> None:
        self._kernel = HostRuntime().load(NPUKernel(xclbin_path, insts_path))
        self.buffers: list[Any] = [None] * _GROUPS

    @accepts(ignored="flags")
    def register_buffer(self, group_id: int, dtype: Any, shape: Any) -> None:
        self.buffers[group_id] = AIE_Buffer(tuple(np.atleast_1d(shape)), dtype)

    def run(self) -> KernelResult:
        return self._kernel.dispatch([buffer for buffer in self.buffers if buffer is not None])

    def _describe(self) -> str:
        return "an AIE_Application"


@accepts(ignored="kernel_name trace_size verbosity trace_after_output")
def setup_aie(
    xclbin_path: Any,
    insts_path: Any,
    in_0_shape: Any,
    in_0_dtype: Any,
    in_1_shape: Any,
    in_1_dtype: Any,
    out_buf_shape: Any,
    out_buf_dtype: Any,
    enable_trace: bool = False,
) -> AIE_Application:
    """An application with up to two inputs, and after them the output."""
    if enable_trace:
        raise unsupported(
            "this host reads a hardware trace, which is not modelled", "give it a trace size of 0"
        )
    application = AIE_Application(xclbin_path, insts_path)
    inputs = ((in_0_shape, in_0_dtype), (in_1_shape, in_1_dtype))
    for group, (shape, dtype) in enumerate(inputs, _FIRST_GROUP):
        if shape and dtype:
            application.register_buffer(group, dtype, shape)
    group = _FIRST_GROUP + (1 if application.buffers[_FIRST_GROUP + 1] is None else 2)
    application.register_buffer(group, out_buf_dtype, out_buf_shape)
    return application


def _run(app: AIE_Application, *inputs: Any) -> tuple[Any, KernelResult]:
    for group, data in enumerate(inputs, _FIRST_GROUP):
        if data is not None:
            app.buffers[group].write(data)
    result = app.run()
    return app.buffers[_FIRST_GROUP + (1 if inputs[1] is None else 2)].read(), result


def execute(
    app: AIE_Application, input_one: Any = None, input_two: Any = None, *_: object, **__: object
) -> Any:
    return _run(app, input_one, input_two)[0]


@accepts(ignored="trace_after_output")
def setup_and_run_aie(
    in1_dtype: Any,
    in2_dtype: Any,
    out_dtype: Any,
    in1_data: Any,
    in2_data: Any,
    out_data: Any,
    in1_volume: Any,
    in2_volume: Any,
    out_volume: Any,
    ref: Any,
    opts: Any,
) -> int:
    """Run once. Returns 0 if the output equals `ref`, and else 1."""
    buffers = in1_volume, in1_dtype, in2_volume, in2_dtype, out_volume, out_dtype
    output, result = _run(
        setup_aie(opts.xclbin, opts.instr, *buffers, opts.trace_size > 0), in1_data, in2_data
    )
    print("npu_time: ", result.npu_time)
    passes = not opts.verify or judge(output, ref, np.equal(ref, output), "the output")
    print("\nPASS!\n" if passes else "\nFailed.\n")
    return 0 if passes else 1
