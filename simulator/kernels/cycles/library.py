"""Traces of mlir-aie's library kernels. herdsim's versions give their results, but are not their code.

So the schedule of one of herdsim's only says how the cycles grow with the sizes, and the trace sets the level.
The traces are those of Xilinx/mlir-aie's kernel-checks, at bdafeca for npu1 and 187087d for npu2. Those of swiglu and
the last four on npu2 are from its notes on tuning, at 8190479, which do not give layer_norm's size.
"""

from typing import NamedTuple

from herdsim.simulator.program.kernels import NativeFunction


class Traced(NamedTuple):
    """A call with these scalars, and its cycles on each core. It needs a build with these `last` parameters."""

    scalars: tuple[int, ...]
    aie2: int | None
    aie2p: int | None = None
    last: tuple[str, ...] = ()


_TRACES = {
    "eltwise_add_bf16_vector": Traced((), 78, 150),
    "eltwise_mul_bf16_vector": Traced((), 78, 142),
    "reduce_add_vector": Traced((1024,), 147, 215),
    "reduce_max_vector": Traced((1024,), 155, 224),
    "reduce_max_vector_bfloat16": Traced((1024,), 90, 125),
    "gelu_bf16": Traced((), 1751, 214),
    "silu_bf16": Traced((), 1600, 202),
    "swiglu_bf16": Traced((), 2858, 856),
    "exp_bf16_1024": Traced((), 1008, 13436),
    "softmax_bf16": Traced((1024,), 1845, 993),
    "rgba2grayLine": Traced((1920,), 337),
    "rgba2hueLine": Traced((1920,), 2909),
    "filter2dLine": Traced((1920,), 444),
    "thresholdLine": Traced((1920, 100, 255, 0), 132, last=("u8", "u8")),
    "addWeightedLine": Traced((1920, 1, 1, 0), 137, last=("u8",)),
    "conv2dk1_i8": Traced((32, 64, 64, 8), 801, 504),
    "rms_norm": Traced((1024,), None, 438),
    "layer_norm": Traced((1024,), None, 581),
    "rope": Traced((1024,), None, 298),
}


def trace_of(function: NativeFunction, architecture: str) -> tuple[list[int], int] | None:
    """The arguments of the traced call, and its cycles. A trace on one core serves for the other."""
    traced, kinds = _TRACES.get(function.name), function.parameters or ()
    if function.by != "library" or traced is None or kinds[len(kinds) - len(traced.last) :] != traced.last:
        return None
    scalars = iter(traced.scalars)
    arguments = [number << 32 if kind == "pointer" else next(scalars) for number, kind in enumerate(kinds, 1)]
    own = traced.aie2p if architecture == "aie2p" else traced.aie2
    return arguments, own or traced.aie2 or traced.aie2p or 0
