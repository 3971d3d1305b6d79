"""`buffer[...] = expression`, as one loop nest over the tile."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from herdsim.compiler.frontend.api import trace
from herdsim.compiler.frontend.api.dtypes import DType, require_signless
from herdsim.compiler.frontend.api.errors import WrongType, WrongValue
from herdsim.compiler.frontend.api.evaluation import OPS, Evaluation, shape_of
from herdsim.compiler.frontend.api.expressions import REDUCTIONS, BufferExpr
from herdsim.compiler.ir.attributes import Enum
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.types import L1, MemRefType

if TYPE_CHECKING:
    from herdsim.compiler.frontend.api.memory import Buffer
    from herdsim.compiler.frontend.api.regions import BufferSlice

_OLDER_OPERATIONS = {"read", "scalar", "add", "sub", "mul", "div", "max", "min", "tanh"}
_TRANSCENDENTALS = {"tanh", "exp", "rsqrt", "erf"}
_VECTOR_BITS = 512


@contextmanager
def _nest(tracing: trace.Trace, shape: Sequence[int], last_step: int = 1) -> Iterator[list[Value]]:
    with ExitStack() as loops:
        yield [
            loops.enter_context(tracing.loop(0, extent, last_step if axis == len(shape) else 1))
            for axis, extent in enumerate(shape, 1)
        ]


def _newer_lanes(tracing: trace.Trace, buffer: Buffer, expression: BufferExpr, extent: int) -> int:
    """The lanes that the newer air.api gives a buffer's vectors. They are wider where the whole expression can be."""
    if buffer.vector_width_explicit:
        return buffer.vector_width
    nodes = [node for node, _ in expression.post_order()]
    room = _VECTOR_BITS // max((node.dtype or buffer.dtype).bits for node in nodes)
    wide = min(buffer.dtype.width_for(tracing.target.name), room)
    stays_narrow = extent % wide or any(node.operation in _TRANSCENDENTALS for node in nodes)
    return min(buffer.vector_width, room) if stays_narrow else wide


def assign(target: BufferSlice, expression: BufferExpr) -> None:
    """Emit the loops. They are scalar unless the target's vector width divides its last dimension."""
    tracing = trace.active("an assignment to a buffer")
    shape, buffer = target.shape, target.memory
    tracing.newer |= any(node.operation not in _OLDER_OPERATIONS for node, _ in expression.post_order())
    tracing.newer |= any(region.shape != shape for region in expression.leaves())
    if expression.operation in REDUCTIONS:
        _reduce(tracing, target, expression)
        return
    expression.require_value()
    # A vector read needs a padding constant, and MLIR has no unsigned constants.
    has_vectors = bool(shape) and not target.dtype.is_unsigned
    wide = _newer_lanes(tracing, buffer, expression, shape[-1]) if has_vectors else 0
    lanes = wide if tracing.newer or not has_vectors else buffer.vector_width
    lanes = lanes if lanes and shape[-1] % lanes == 0 else 0
    evaluation = Evaluation(tracing, expression, target.dtype, shape, lanes)
    with _nest(tracing, shape, lanes or 1) as place:
        evaluation.write(evaluation.at(place), target, place)
        if wide > lanes > 0:
            tracing.narrow_loops.append((tracing.block, wide))


def _reduce(tracing: trace.Trace, target: BufferSlice, reduction: BufferExpr) -> None:
    """Collapse the last axis of the operand, one row at a time."""
    (operand,) = reduction.operands
    what, shape = f"ops.{reduction.operation}", shape_of(operand)
    if not shape or target.shape not in (shape[:-1], (*shape[:-1], 1)):
        raise WrongValue.here(
            f"{what} collapses the last axis of {list(shape)}, but is assigned to {list(target.shape)}",
            f"make that {[*shape[:-1], 1]} or {list(shape[:-1])}",
        )
    require_signless(target.dtype, f"the result of {what}")
    if reduction.operation == "argmax":
        if target.dtype.is_float:
            raise WrongType.here(
                f"{what} gives positions, so it needs an integer buffer, not {target.dtype.name}"
            )
        row = Evaluation(tracing, operand, operand.dtype or operand.leaves()[0].dtype, shape)
    else:
        spanning = next(region for region in operand.leaves() if region.shape[-1:] == shape[-1:])
        lanes = _newer_lanes(tracing, spanning.memory, operand, shape[-1])
        row = Evaluation(
            tracing, operand, target.dtype, shape, lanes if lanes and shape[-1] % lanes == 0 else shape[-1]
        )
    result = Evaluation(tracing, BufferExpr.reading(target), target.dtype, target.shape)
    zero = tracing.constant(0)
    with _nest(tracing, shape[:-1]) as place:
        if reduction.operation == "argmax":
            value = _position_of_maximum(row, place, zero, target.dtype)
        else:
            value = _combined(row, place, zero, reduction.operation.removeprefix("reduce_"), target.dtype)
        result.write(value, target, [*place, zero][: len(target.shape)])


def _combined(row: Evaluation, place: list[Value], zero: Value, operation: str, dtype: DType) -> Value:
    """The sum or the maximum of one row.

    As upstream, a row of several vectors is gathered lane by lane in a small buffer, which decides the rounding.
    """
    tracing, vector = row.tracing, row.at([*place, zero])
    name = str(OPS[operation][dtype.is_float])
    if row.lanes < row.shape[-1]:
        partial = _scratch(tracing, MemRefType((row.lanes,), dtype.element, None, L1, "i32"))
        row.write_vector(vector, partial, [zero], 0)
        with tracing.loop(row.lanes, row.shape[-1], row.lanes) as column:
            pair = [row.read_vector(partial, [zero], dtype, 0), row.at([*place, column])]
            row.write_vector(tracing.emit(name, pair, vector.type).result, partial, [zero], 0)
        vector = row.read_vector(partial, [zero], dtype, 0)
    kind = Enum("vector.kind", "add" if operation == "add" else name.removeprefix("arith."))
    return tracing.emit("vector.reduction", [vector], dtype.element, {"kind": kind}).result


def _scratch(tracing: trace.Trace, type: MemRefType) -> Value:
    """A buffer at the top of the current body, which all its reductions of one type share."""
    frame = tracing.frame
    if type not in frame.scratch:
        allocation = Op("memref.alloc", {}, [type], location=frame.op.location)
        frame.op.body.insert(0, allocation)
        frame.scratch[type], allocation.result.name = allocation.result, "partial_reduction"
    return frame.scratch[type]


def _position_of_maximum(row: Evaluation, place: list[Value], zero: Value, dtype: DType) -> Value:
    tracing, compared = row.tracing, row.nodes[-1][1]
    first = [row.at([*place, zero]), tracing.constant(0, dtype.element)]
    with tracing.loop(1, row.shape[-1], 1, carried=first) as column:
        body = tracing.block
        candidate = [
            row.at([*place, column]),
            tracing.emit("arith.index_cast", [column], dtype.element).result,
        ]
        wins = row.compare("gt", compared, candidate[0], body.args[1])
        best = [
            tracing.emit("arith.select", [wins, new, old], new.type).result
            for new, old in zip(candidate, body.args[1:], strict=True)
        ]
    body.ops[-1].operands = best
    assert body.parent is not None
    return body.parent.results[1]
