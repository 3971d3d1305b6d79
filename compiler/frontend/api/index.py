"""Arithmetic on coordinates. Whatever the user writes reaches the IR as a number or one `affine.apply`."""

from __future__ import annotations

import itertools
import operator
from typing import Any

from herdsim.compiler.frontend.api import trace
from herdsim.compiler.frontend.api.errors import WrongType, WrongValue, kind_of
from herdsim.compiler.frontend.builders.structure import wrap_value
from herdsim.compiler.ir.affine import AffineMap, format_affine
from herdsim.compiler.ir.ops import Value
from herdsim.compiler.ir.types import INDEX
from herdsim.simulator.diagnostics import Location
from herdsim.simulator.program.expr import (
    Expr,
    add,
    apply,
    from_linear,
    linear,
    mul,
    simplify,
    sub,
    substitute,
)

_serials = itertools.count()


class Coordinate(str):
    """A launch, segment or herd id, or a loop's variable. As a unique string, it fits in an Expr."""

    name: str
    location: Location
    source: str

    def __new__(cls, name: str, source: str, location: Location) -> Coordinate:
        self = super().__new__(cls, f"{next(_serials):09}")
        self.name, self.source, self.location = name, source, location
        return self

    def unreachable(self, body: str) -> tuple[str, str]:
        return (
            f"the {self.source} coordinate `{self.name}` does not exist at this point of the {body}",
            "a loop's variable is visible only inside the loop, in the same body; a segment also receives "
            "its launch's coordinates, and a herd its segment's. Slice with it where it is visible, and "
            "hand the data on through an L2 buffer or a channel",
        )


def _coordinates(expr: Expr) -> dict[Coordinate, None]:
    """The variables of an expression, from left to right."""
    if isinstance(expr, tuple):
        return _coordinates(expr[1]) | _coordinates(expr[2])
    return {expr: None} if isinstance(expr, Coordinate) else {}


class IndexExpr:
    """An affine function of coordinates, kept as a sum of terms so that `(row + 8) - row` is 8."""

    __slots__ = ("expr",)

    def __init__(self, expr: Expr) -> None:
        self.expr = simplify(expr)

    def as_const(self) -> int | None:
        return self.expr if isinstance(self.expr, int) else None

    def materialize(self) -> Any:
        """An int, or a value for the builders of air.dialects."""
        index = self.emit()
        return index if isinstance(index, int) else wrap_value(index)

    def emit(self) -> Value | int:
        if isinstance(self.expr, int):
            return self.expr
        tracing = trace.active("a coordinate")
        coordinates = _coordinates(self.expr)
        result = substitute(self.expr, {c: f"s{i}" for i, c in enumerate(coordinates)})
        operands = [tracing.value(coordinate) for coordinate in coordinates]
        attributes = {"map": AffineMap(0, len(operands), (result,))}
        return tracing.emit("affine.apply", operands, INDEX, attributes).result

    def __add__(self, other: Any) -> IndexExpr:
        return IndexExpr(add(self.expr, as_index(other).expr))

    __radd__ = __add__

    def __sub__(self, other: Any) -> IndexExpr:
        return IndexExpr(sub(self.expr, as_index(other).expr))

    def __rsub__(self, other: Any) -> IndexExpr:
        return as_index(other) - self

    def __neg__(self) -> IndexExpr:
        return self * -1

    def __mul__(self, other: Any) -> IndexExpr:
        factor = as_index(other)
        if self.as_const() is None and factor.as_const() is None:
            raise WrongType.here(
                f"({self}) * ({factor}) is not affine, because both factors depend on coordinates",
                "multiply a coordinate only by a constant",
            )
        return IndexExpr(mul(self.expr, factor.expr))

    __rmul__ = __mul__

    def _divided(self, operation: str, by: Any) -> IndexExpr:
        divisor = as_index(by).as_const()
        if divisor is None:
            raise WrongType.here(
                f"({self}) {operation} ({by}) is not affine, because the divisor depends on a coordinate",
                "divide only by a constant",
            )
        if divisor <= 0:
            raise WrongValue.here(f"the divisor in ({self}) {operation} {divisor} must be positive")
        if operation == "mod" and divisor == 1:
            return IndexExpr(0)
        # One order for the terms, so that `(x + y) % 2` and `(y + x) % 2` are the same term and cancel.
        terms, constant = linear(self.expr)
        order = sorted(terms, key=lambda term: (isinstance(term, tuple), str(term)))
        dividend = from_linear({term: terms[term] for term in order}, constant)
        return IndexExpr(apply(operation, dividend, divisor))

    def __floordiv__(self, other: Any) -> IndexExpr:
        return self._divided("floordiv", other)

    def __mod__(self, other: Any) -> IndexExpr:
        return self._divided("mod", other)

    def __rfloordiv__(self, other: Any) -> IndexExpr:
        return as_index(other) // self

    def __rmod__(self, other: Any) -> IndexExpr:
        return as_index(other) % self

    def __repr__(self) -> str:
        return format_affine(substitute(self.expr, {c: c.name for c in _coordinates(self.expr)}))


def is_integer(value: Any) -> bool:
    """Whether a value is an int or stands for one, as a symbol or a NumPy integer does."""
    return hasattr(value, "__index__") and not isinstance(value, bool) and not getattr(value, "ndim", 0)


def as_index(value: Any) -> IndexExpr:
    if isinstance(value, IndexExpr):
        return value
    if not is_integer(value):
        raise WrongType.here(
            f"{value!r} is {kind_of(value)}, which cannot be an index",
            "use integers, symbols and coordinates, and divide with //",
        )
    return IndexExpr(operator.index(value))


def bind_coordinate(frame: trace.Frame, value: Value, name: str, source: str) -> Coordinate:
    """A new coordinate for a block argument."""
    coordinate = Coordinate(name, source, value.location)
    value.name = "" if name == "_" else name
    frame.values[coordinate] = value
    return coordinate
