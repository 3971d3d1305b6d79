"""Whole-tile expressions. They are trees, and emit nothing until one is assigned to a buffer."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from herdsim.compiler.frontend.api.errors import WrongType, WrongValue, kind_of
from herdsim.compiler.frontend.api.index import IndexExpr


def _operator(operation: str, *, reflected: bool = False) -> Callable[[BufferExpr, Any], BufferExpr]:
    def method(self: BufferExpr, other: Any) -> BufferExpr:
        pair = (self, as_expression(other))
        return BufferExpr(operation, *(reversed(pair) if reflected else pair))

    return method


class BufferExpr:
    """An operation on other expressions, or a leaf: "read" of a buffer, or "scalar" of a number or index."""

    __slots__ = ("operands", "operation")

    def __init__(self, operation: str, *operands: Any) -> None:
        self.operation = operation
        self.operands = operands

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", reflected=True)

    def __neg__(self) -> BufferExpr:
        return BufferExpr("sub", as_expression(0), self)

    def post_order(self) -> Iterator[BufferExpr]:
        """Every node after its operands, left to right. A node that is used twice comes twice."""
        pending, nodes = [self], []
        while pending:
            nodes.append(pending.pop())
            pending += [operand for operand in nodes[-1].operands if isinstance(operand, BufferExpr)]
        return reversed(nodes)

    def leaves(self) -> list[Any]:
        """The buffers that are read."""
        return [node.operands[0] for node in self.post_order() if node.operation == "read"]

    def __repr__(self) -> str:
        if self.operation == "read":
            return f"{self.operands[0].name}[:]"
        listed = ", ".join(map(repr, self.operands))
        return listed if self.operation == "scalar" else f"{self.operation}({listed})"


class Readable:
    """Something other than a number that may stand in an expression. Buffers are."""

    __slots__ = ()


def as_expression(value: Any) -> BufferExpr:
    if isinstance(value, BufferExpr):
        return value
    if isinstance(value, Readable):
        return BufferExpr("read", value)
    if isinstance(value, int | float | IndexExpr):
        return BufferExpr("scalar", value)
    raise WrongType.here(
        f"{value!r} cannot be part of a whole-tile expression",
        "use whole L1 buffers (`buffer[:]`) and Python numbers. A tensor or a part of a buffer must first "
        "be brought into a buffer of its own with ops.load",
    )


def _function(name: str, operation: str, *arguments: Any) -> BufferExpr:
    allowed = (BufferExpr, Readable, int, float) if len(arguments) > 1 else (BufferExpr, Readable)
    for argument in arguments:
        if not isinstance(argument, allowed):
            raise WrongType.here(
                f"ops.{name} cannot take {kind_of(argument)}", "pass a whole L1 buffer, as `buffer[:]`"
            )
    result = BufferExpr(operation, *map(as_expression, arguments))
    if not result.leaves():
        raise WrongValue.here(
            f"ops.{name} has only scalars to work on", "pass a buffer, or work the number out in Python"
        )
    return result


def maximum(a: Any, b: Any) -> BufferExpr:
    """The larger of each pair of elements. Either side may be a number."""
    return _function("maximum", "max", a, b)


def minimum(a: Any, b: Any) -> BufferExpr:
    """The smaller of each pair of elements. Either side may be a number."""
    return _function("minimum", "min", a, b)


def relu(x: Any) -> BufferExpr:
    """`maximum(x, 0)`."""
    return _function("relu", "max", as_expression(x), 0)


def tanh(x: Any) -> BufferExpr:
    """The hyperbolic tangent of each element, for float buffers."""
    return _function("tanh", "tanh", x)


# The activations are built from tanh, with their operations in upstream's order: in bf16 another order
# would round differently, and cost a different number of cycles.

GELU_SQRT_2_OVER_PI = 0.7978845608
GELU_BETA = 0.044715


def sigmoid(x: Any) -> BufferExpr:
    """The logistic function, as `(tanh(x / 2) + 1) / 2`."""
    halved = 0.5 * as_expression(x)
    return 0.5 * (tanh(halved) + 1.0)


def silu(x: Any) -> BufferExpr:
    """`x * sigmoid(x)`."""
    return as_expression(x) * sigmoid(x)


def gelu(x: Any) -> BufferExpr:
    """The tanh approximation of the Gaussian error linear unit."""
    x = as_expression(x)
    cubic = x + GELU_BETA * (x * x * x)
    return (0.5 * x) * (tanh(GELU_SQRT_2_OVER_PI * cubic) + 1.0)
