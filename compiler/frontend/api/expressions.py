"""Expressions over tiles. They are trees, and emit nothing until one is assigned to a buffer."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from herdsim.compiler.frontend.api.dtypes import DType
from herdsim.compiler.frontend.api.errors import NotOffered, WrongType, WrongValue
from herdsim.compiler.frontend.api.index import Indexable, IndexExpr
from herdsim.compiler.frontend.lacking import PublicObject

if TYPE_CHECKING:
    from herdsim.compiler.frontend.api.regions import BufferSlice

COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
CONVERSIONS = ("cast", "cast_unsigned", "bitcast")
REDUCTIONS = ("reduce_add", "reduce_max", "argmax")


def _operator(operation: str, *, reflected: bool = False) -> Callable[[Operand, Any], BufferExpr]:
    def method(self: Operand, other: Any) -> BufferExpr:
        pair = (self.as_expression(), as_expression(other))
        return BufferExpr(operation, *(reversed(pair) if reflected else pair))

    return method


class Readable(PublicObject):
    """Something other than a number that may stand in an expression."""

    __slots__ = ()

    def as_expression(self) -> BufferExpr:
        raise NotImplementedError


class Operand(Readable):
    """An expression or a region of a buffer. `==` keeps Python's meaning: `ops.equal` compares elements."""

    __slots__ = ()
    __array_ufunc__ = None  # A NumPy scalar on the left leaves the operator to this class.

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", reflected=True)
    __and__, __rand__ = _operator("and"), _operator("and", reflected=True)
    __or__, __ror__ = _operator("or"), _operator("or", reflected=True)
    __xor__, __rxor__ = _operator("xor"), _operator("xor", reflected=True)
    __lshift__, __rlshift__ = _operator("shl"), _operator("shl", reflected=True)
    __rshift__, __rrshift__ = _operator("shr"), _operator("shr", reflected=True)
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("lt", "le", "gt", "ge"))

    def __neg__(self) -> BufferExpr:
        return 0 - self

    def __bool__(self) -> NoReturn:
        raise WrongType.here(
            f"{self!r} has no truth value while the kernel is traced, so `if`, `and`, `or` and `not` cannot use it",
            "choose between values with ops.select, or between statements with ops.branch",
        )


class BufferExpr(Operand):
    """An operation on other expressions, or a leaf: "read" of a region, or "scalar" of a number or an index.

    `dtype` is the type that it computes in. It is None for numbers, which take the type of what is around them.
    """

    __slots__ = ("dtype", "operands", "operation")

    def __init__(self, operation: str, *operands: Any, dtype: DType | None = None) -> None:
        self.operation = operation
        self.operands = operands
        values = self.children[1:] if operation == "select" else self.children
        self.dtype: DType | None = dtype or next((value.dtype for value in values if value.dtype), None)
        for value in values:
            value.require_value()
        if operation in ("shl", "shr"):
            _check_shift(*operands)

    @staticmethod
    def reading(region: BufferSlice) -> BufferExpr:
        return BufferExpr("read", region, dtype=region.dtype)

    @staticmethod
    def coerce(value: Any) -> BufferExpr:
        return as_expression(value)

    def as_expression(self) -> BufferExpr:
        return self

    @property
    def children(self) -> tuple[BufferExpr, ...]:
        return () if self.operation in ("read", "scalar") else self.operands

    def require_value(self) -> None:
        """Refuse what cannot be an operand of further arithmetic."""
        if self.operation in COMPARISONS:
            raise WrongType.here(
                f"the comparison {self!r} is used as a value", "turn it into values with ops.select(c, a, b)"
            )
        if self.operation in REDUCTIONS:
            raise NotOffered.here(
                f"ops.{self.operation} must be the whole right-hand side, because it changes the shape",
                "assign it to a buffer first, and compute on that",
            )

    def post_order(self, dtype: Any = None) -> Iterator[tuple[BufferExpr, DType]]:
        """Every node after its operands, with the type that it has when the whole is evaluated in `dtype`."""
        pending, nodes = [(self, dtype)], []
        while pending:
            node, around = pending.pop()
            nodes.append((node, around))
            converts = node.operation in CONVERSIONS
            pending += [(child, child.dtype if converts else around) for child in node.children]
        return reversed(nodes)

    def leaves(self) -> list[BufferSlice]:
        """The regions that are read."""
        return [node.operands[0] for node, _ in self.post_order() if node.operation == "read"]

    def constant(self) -> int | float | None:
        """The number that this is, if it is known while tracing."""
        scalar = self.operands[0] if self.operation == "scalar" else None
        if isinstance(scalar, IndexExpr):
            return scalar.as_const()
        return scalar if isinstance(scalar, int | float) else None

    def __repr__(self) -> str:
        if self.operation == "read":
            return f"{self.operands[0].memory.name}[:]"
        listed = ", ".join(map(repr, self.operands))
        return listed if self.operation == "scalar" else f"{self.operation}({listed})"


def _check_shift(value: BufferExpr, amount: BufferExpr) -> None:
    """MLIR leaves a shift by the whole width or more undefined."""
    count = amount.constant()
    if count is not None and value.dtype and not 0 <= count < value.dtype.bits:
        raise WrongValue.here(
            f"{value.dtype.name} cannot be shifted by {count}", f"shift by 0 to {value.dtype.bits - 1}"
        )


def as_expression(value: Any) -> BufferExpr:
    if isinstance(value, Readable):
        return value.as_expression()
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int | float | Indexable):
        return BufferExpr("scalar", value)
    raise WrongType.here(
        f"{value!r} cannot be part of an expression over tiles",
        "use L1 buffers, parts of them, and Python numbers. A tensor must first be brought into a buffer "
        "with ops.load",
    )
