"""`buffer[:] = expression`, as one loop nest over the tile."""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from herdsim.compiler.frontend.api import trace
from herdsim.compiler.frontend.api.dtypes import DType, require_signless
from herdsim.compiler.frontend.api.errors import NotOffered, WrongValue
from herdsim.compiler.frontend.api.expressions import BufferExpr
from herdsim.compiler.frontend.api.index import IndexExpr
from herdsim.compiler.ir.affine import AffineMap
from herdsim.compiler.ir.ops import Value
from herdsim.compiler.ir.types import VectorType

if TYPE_CHECKING:
    from herdsim.compiler.frontend.api.memory import Buffer

# For each operation, the op on integers and the op on floats.
_OPS = {
    "add": ("arith.addi", "arith.addf"),
    "sub": ("arith.subi", "arith.subf"),
    "mul": ("arith.muli", "arith.mulf"),
    "div": ("arith.divsi", "arith.divf"),
    "max": ("arith.maxsi", "arith.maximumf"),
    "min": ("arith.minsi", "arith.minimumf"),
    "tanh": (None, "math.tanh"),
}


def scalar_value(tracing: trace.Trace, scalar: Any, dtype: DType) -> Value | None:
    """A number or an index as a value of `dtype`, or None for a coordinate where a float is wanted."""
    number = scalar.emit() if isinstance(scalar, IndexExpr) else scalar
    if isinstance(number, Value):
        return None if dtype.is_float else tracing.emit("arith.index_cast", [number], dtype.element).result
    if not dtype.is_float and isinstance(number, float) and not number.is_integer():
        raise WrongValue.here(
            f"{number} cannot be used as an {dtype.name} without losing its fraction",
            "use a whole number, or a float type",
        )
    return tracing.constant(number, dtype.element)


class _Elements:
    """Reaches the tile one element at a time."""

    step = 1

    def __init__(self, tracing: trace.Trace, target: Buffer) -> None:
        self.tracing = tracing
        self.type: Any = target.dtype.element

    def read(self, buffer: Buffer, indices: list[Value]) -> Value:
        return self.tracing.emit("memref.load", [buffer.memref(), *indices], self.type).result

    def write(self, value: Value, buffer: Buffer, indices: list[Value]) -> None:
        self.tracing.emit("memref.store", [value, buffer.memref(), *indices])

    def spread(self, scalar: Value) -> Value:
        return scalar


class _Vectors(_Elements):
    """Reaches the tile in vectors along its last dimension."""

    def __init__(self, tracing: trace.Trace, target: Buffer) -> None:
        self.tracing = tracing
        self.step = target.vector_width
        self.type = VectorType((self.step,), target.dtype.element)
        self.padding = tracing.constant(0, target.dtype.element)
        self.attributes = {
            "permutation_map": AffineMap.minor_identity(len(target.shape), 1),
            "in_bounds": (True,),
        }

    def read(self, buffer: Buffer, indices: list[Value]) -> Value:
        operands: dict[str, Any] = {"base": buffer.memref(), "indices": indices, "padding": self.padding}
        return self.tracing.emit("vector.transfer_read", operands, self.type, self.attributes).result

    def write(self, value: Value, buffer: Buffer, indices: list[Value]) -> None:
        operands: dict[str, Any] = {"value": value, "base": buffer.memref(), "indices": indices}
        self.tracing.emit("vector.transfer_write", operands, None, self.attributes)

    def spread(self, scalar: Value) -> Value:
        return self.tracing.emit("vector.broadcast", [scalar], self.type).result


def _check(target: Buffer, expression: BufferExpr) -> None:
    for source in expression.leaves():
        if source.shape != target.shape or source.dtype is not target.dtype:
            raise WrongValue.here(
                f"`{target.name}` is {target.describe()}, but the expression assigned to it reads "
                f"`{source.name}`, which is {source.describe()}",
                "give every buffer of an expression the same shape and element type; nothing is broadcast "
                "or converted",
            )
    if expression.operation != "read":
        require_signless(target.dtype, f"`{target.name}`, which is assigned more than a plain copy,")


def _evaluate(expression: BufferExpr, dtype: DType, access: _Elements, indices: list[Value]) -> Value:
    stack: list[Value] = []
    for node in expression.post_order():
        if node.operation == "read":
            stack.append(access.read(node.operands[0], indices))
        elif node.operation == "scalar":
            scalar = scalar_value(access.tracing, node.operands[0], dtype)
            if scalar is None:
                raise NotOffered.here(
                    f"the coordinate `{node}` cannot be used in a {dtype.name} expression",
                    "coordinates combine only with integer buffers",
                )
            stack.append(access.spread(scalar))
        elif name := _OPS[node.operation][dtype.is_float]:
            count = len(node.operands)
            stack[-count:] = [access.tracing.emit(name, stack[-count:], access.type).result]
        else:
            raise NotOffered.here(f"{node.operation} is not defined on {dtype.name}", "use a float buffer")
    return stack[0]


def assign(target: Buffer, expression: BufferExpr) -> None:
    """Emit the loops. They are scalar unless the target's vector width divides its last dimension."""
    _check(target, expression)
    tracing = trace.active("a whole-tile assignment")
    shape, width = target.shape, target.vector_width
    # A vector read needs a padding constant, and MLIR has no unsigned constants.
    vectorised = shape and width and shape[-1] % width == 0 and not target.dtype.is_unsigned
    access = (_Vectors if vectorised else _Elements)(tracing, target)
    with ExitStack() as nest:
        indices = [
            nest.enter_context(tracing.loop(0, extent, access.step if axis == len(shape) else 1))
            for axis, extent in enumerate(shape, 1)
        ]
        access.write(_evaluate(expression, target.dtype, access, indices), target, indices)
