"""What a shim's descriptor visits in a host buffer, and the transfers that a task makes of it."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from herdsim.compiler.ir.ops import Op
from herdsim.compiler.lowering.iron.explicit import refuse_descriptor_modes
from herdsim.compiler.lowering.iron.fabric import Fabric, Step
from herdsim.compiler.lowering.symbols import Integers, row_major
from herdsim.simulator.device.model import Device
from herdsim.simulator.diagnostics import Diagnostic, error
from herdsim.simulator.program import dtypes, patterns
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.model import View

Dimension = tuple[Expr, Expr]

_PADDING = [f"d{level}_zero_{side}" for level in range(3) for side in ("before", "after")]


class Pattern(NamedTuple):
    """One execution of a descriptor walks `view`. Each further one starts a step of `iteration` later, and wraps."""

    view: View
    iteration: Dimension


def _elements(view: View) -> Expr:
    return row_major((1, *view.sizes))[0]


def task_pattern(fabric: Fabric, op: Op, whole: View, integer: Integers) -> Pattern:
    """The pattern of an `aie.dma_bd`."""
    offset, length, sizes, strides = (
        [integer(entry) for entry in op.mixed(name)] for name in ("offset", "len", "sizes", "strides")
    )
    if len(sizes) > fabric.device.shim.dimensions + 1:
        message = (
            f"the pattern has {len(sizes)} dimensions, and a shim has {fabric.device.shim.dimensions + 1}"
        )
        raise error("dma-limit", message, op.location, hint="use a task for each step of the outermost")
    given = length[0] if length else _elements(whole)
    pattern = _pattern(
        fabric, op, whole, ex.add(*offset), list(zip(sizes, strides, strict=True)) or [(given, 1)]
    )
    walked = _elements(pattern.view)
    if length and isinstance(walked, int) and isinstance(given, int) and walked != given:
        message = f"the descriptor's length is {given:,}, and the inner three of its sizes {sizes} come to {walked:,}"
        hint = "leave the fourth size out of the length: it counts the repeats"
        raise error("size-mismatch", message, op.location, hint=hint)
    return pattern


def memcpy_pattern(fabric: Fabric, op: Op, whole: View, integer: Integers) -> Pattern:
    """The pattern of an `aiex.npu.dma_memcpy_nd`, whose offsets count steps of each dimension."""
    offsets, sizes, strides = (list(map(integer, op.mixed(name))) for name in ("offsets", "sizes", "strides"))
    offset = ex.add(*(ex.mul(steps, stride) for steps, stride in zip(offsets, strides, strict=True)))
    return _pattern(fabric, op, whole, offset, list(zip(sizes, strides, strict=True)))


def _pattern(fabric: Fabric, op: Op, whole: View, offset: Expr, dims: list[Dimension]) -> Pattern:
    refuse_descriptor_modes(op)
    if any(map(op.attr, _PADDING)) or any(map(any, op.attr("pad_dimensions", ()))):
        raise error(
            "dma-limit", "only a memtile pads, as it sends", op.location, hint="pad on the way out of L2"
        )
    iteration, *inner = [(1, 0)] * (fabric.device.shim.dimensions + 1 - len(dims)) + dims
    _check(fabric, op, iteration, inner, dtypes.itemsize(whole.dtype))
    sizes, strides = zip(*([dim for dim in inner if dim[0] != 1] or [(1, 1)]), strict=True)
    start = ex.add(whole.start_bytes, ex.mul(offset, dtypes.itemsize(whole.dtype)))
    return Pattern(whole._replace(start_bytes=start, offsets=(), sizes=sizes, strides=strides), iteration)


def _check(fabric: Fabric, op: Op, iteration: Dimension, inner: list[Dimension], itemsize: int) -> None:
    """Hold a pattern, as it is written, to the fields of one descriptor."""
    limits = fabric.device.shim
    dims = [(n, step) for n, step in (iteration, *inner) if isinstance(n, int) and isinstance(step, int)]
    if len(dims) <= len(inner):
        return
    written = f"the sizes {[size for size, _ in dims]} with the strides {[stride for _, stride in dims]}"
    if any(size < 1 or (size > 1 and stride < min(1, level)) for level, (size, stride) in enumerate(dims)):
        hint = "sizes and strides have to be positive; only the outermost of four strides may be 0, to repeat"
        raise error("dma-limit", f"no shim can move {written}", op.location, hint=hint)
    run = patterns.in_bytes(tuple(dims[1:]), itemsize)
    words = [dims[-1][0] * itemsize // limits.word_bytes if dims[-1][1] == 1 else dims[-1][0], dims[-2][0]]
    steps = [
        stride * itemsize // limits.word_bytes
        for size, stride in dims[: 1 if len(run) == 1 else None]
        if size > 1
    ]
    excesses = (
        ("each of the two inner sizes", max(words) if len(run) > 1 else 0, limits.max_wrap),
        ("a stride, in words,", max(steps, default=0), limits.max_step),
        ("the outermost size", dims[0][0] if dims[0][1] else 0, limits.max_iterations),
    )
    for what, value, most in excesses:
        if value > most:
            message = (
                f"one shim descriptor cannot hold {written}: {what} may be at most {most:,}, and not {value:,}\n"
                "mlir-aie rejects this before release 1.4, and from then on cuts it into several descriptors"
            )
            hint = "factor the size into two dimensions, or use several tasks"
            fabric.design.report(Diagnostic("warning", "toolchain", message, op.location, hint=hint))
            return


def executions(
    device: Device, op: Op, chain: Sequence[Pattern], headers: Sequence[int | None], runs: Expr
) -> Iterator[Step]:
    """The transfers of a task that goes through its chain of descriptors `runs` times. Mostly that is one."""
    if isinstance(runs, int) and not 0 < runs <= device.shim.max_repeat and not _is_cut_up(chain[0], runs):
        message = f"the task runs {runs:,} times, and a shim counts from 1 to {device.shim.max_repeat}"
        raise error("dma-limit", message, op.location, hint="use several tasks")
    (view, (size, stride)), *others = chain
    outer: list[Dimension] | None = None
    if others:
        outer = None
    elif stride == 0 or size == 1:
        outer = [(runs, 0)]
    elif ex.simplify(ex.sub(runs, size)) == 0:
        outer = [(size, stride)]
    elif isinstance(runs, int) and isinstance(size, int) and (runs < size or runs % size == 0):
        outer = [(math.ceil(runs / size), 0), (min(runs, size), stride)]
    if outer is not None:
        dims = [*(dim for dim in outer if dim[0] != 1), *zip(view.sizes, view.strides, strict=True)]
        sizes, strides = zip(*dims, strict=True)
        yield Step(view._replace(sizes=sizes, strides=strides), op.location, packet=headers[0])
        return
    if not isinstance(runs, int):
        raise error(
            "unsupported", "a chain whose repeats are known only at run time is not modelled", op.location
        )
    for run in range(runs):
        for (view, (size, stride)), header in zip(chain, headers, strict=True):
            shift = ex.mul(ex.mul(ex.apply("mod", run, size), stride), dtypes.itemsize(view.dtype))
            yield Step(view._replace(start_bytes=ex.add(view.start_bytes, shift)), op.location, packet=header)


def _is_cut_up(pattern: Pattern, runs: int) -> bool:
    """Whether the repeats are the steps of an outermost dimension, which newer releases spread over descriptors."""
    size, stride = pattern.iteration
    return size == runs and stride != 0
