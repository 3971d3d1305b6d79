"""Arithmetic on coordinates. Whatever the user writes reaches the IR as a number or one `affine.apply`."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from herdsim.compiler.frontend.api import trace
from herdsim.compiler.frontend.api.errors import WrongType, WrongValue, kind_of
from herdsim.compiler.frontend.builders import structure
from herdsim.compiler.frontend.lacking import PublicObject
from herdsim.compiler.ir.affine import AffineMap, format_affine
from herdsim.compiler.ir.ops import Value, constant_of
from herdsim.compiler.ir.types import I1, INDEX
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

if TYPE_CHECKING:
    from herdsim.compiler.frontend.api.dtypes import DType

INTEGER_PREDICATES = {"eq": 0, "ne": 1, "lt": 2, "le": 3, "gt": 4, "ge": 5}
"""MLIR's numbers for the signed comparisons."""
_serials = itertools.count()


class Coordinate(str):
    """A launch, segment or herd id, a loop's variable, or an index that is known only at run time.

    As a unique string, it fits in an Expr. One with a `recipe` is computed again wherever it is out of reach.
    """

    name: str
    location: Location
    source: str
    recipe: Callable[[], Value] | None

    def __new__(
        cls, name: str, source: str, location: Location, recipe: Callable[[], Value] | None = None
    ) -> Coordinate:
        self = super().__new__(cls, f"{next(_serials):09}")
        self.name, self.source, self.location, self.recipe = name, source, location, recipe
        return self

    @property
    def is_passed_on_use(self) -> bool:
        return self.source in ("launch", "segment", "repeat")

    def emit(self) -> Value:
        tracing = trace.active("a coordinate")
        if self.recipe is not None and tracing.find(self) is None:
            tracing.frame.values[self] = self.recipe()
        return tracing.value(self)

    def unreachable(self, body: str) -> tuple[str, str]:
        return (
            f"the {self.source} coordinate `{self.name}` does not exist at this point of the {body}",
            "only the coordinates of a launch or a segment reach the bodies inside it. Anything else is visible "
            "in its own loop of its own body; hand it inwards with air.rtp",
        )


def _coordinates(expr: Expr) -> dict[Coordinate, None]:
    """The variables of an expression, from left to right."""
    if isinstance(expr, tuple):
        return _coordinates(expr[1]) | _coordinates(expr[2])
    return {expr: None} if isinstance(expr, Coordinate) else {}


class Condition(PublicObject):
    """A comparison of two indices, for `ops.branch`, `ops.switch` or `air.rtp`."""

    __slots__ = ("lhs", "predicate", "rhs")

    def __init__(self, predicate: str, lhs: IndexExpr, rhs: IndexExpr) -> None:
        self.predicate, self.lhs, self.rhs = predicate, lhs, rhs

    def emit(self) -> Value:
        operands = [self.lhs.emit_value(), self.rhs.emit_value()]
        attributes = {"predicate": INTEGER_PREDICATES[self.predicate]}
        return trace.active("a comparison").emit("arith.cmpi", operands, I1, attributes).result

    def materialize(self) -> Any:
        """The i1, for the builders of air.dialects."""
        return structure.wrap_value(self.emit())

    def __bool__(self) -> bool:
        difference = (self.lhs - self.rhs).as_const()
        if difference is None:
            raise WrongType.here(
                f"whether {self!r} is not known while tracing: a body is traced once, for every core and trip",
                f"write `with ops.branch({self!r}):`",
            )
        return bool(getattr(operator, self.predicate)(difference, 0))

    def _operator_hint(self, symbol: str) -> str:
        return "nest one ops.branch in another for `and`, and use otherwise() for `not`"

    def __repr__(self) -> str:
        symbol = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}[self.predicate]
        return f"{self.lhs} {symbol} {self.rhs}"


def comparison(predicate: str) -> Callable[[Any, Any], Any]:
    """The special method that compares an index with another, and leaves anything else to Python."""

    def compare(self: Any, other: Any) -> Any:
        if not (isinstance(other, HasIndex | structure.Value | bool) or is_integer(other)):
            return NotImplemented
        return Condition(predicate, as_index(self), as_index(other))

    return compare


def _on_index(name: str) -> Callable[..., IndexExpr]:
    return lambda self, *other: getattr(self.as_index(), name)(*other)


class HasIndex(PublicObject):
    """Something that may stand where an index is wanted."""

    __slots__ = ()

    def as_index(self) -> IndexExpr:
        raise NotImplementedError


class Indexable(HasIndex):
    """Something that stands for an index, and has the arithmetic and the comparisons of one."""

    __slots__ = ()
    __array_ufunc__ = None  # A NumPy integer on the left leaves the operator to this class.

    def as_element(self, dtype: DType) -> Value | float | None:
        """It as a number or a value of an element type, or None if it has no such form."""
        index = self.as_index().emit()
        if isinstance(index, int):
            return index
        return (
            None
            if dtype.is_float
            else trace.active("an index").emit("arith.index_cast", [index], dtype.element).result
        )

    __add__, __radd__, __sub__, __rsub__ = map(_on_index, ("__add__", "__radd__", "__sub__", "__rsub__"))
    __mul__, __rmul__, __neg__ = map(_on_index, ("__mul__", "__rmul__", "__neg__"))
    __floordiv__, __mod__ = map(_on_index, ("__floordiv__", "__mod__"))
    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = map(comparison, INTEGER_PREDICATES)
    __hash__ = object.__hash__


class IndexExpr(Indexable):
    """An affine function of coordinates, kept as a sum of terms so that `(row + 8) - row` is 8."""

    __slots__ = ("expr",)

    def __init__(self, expr: Expr) -> None:
        self.expr = simplify(expr)

    def as_index(self) -> IndexExpr:
        return self

    def coordinates(self) -> list[Coordinate]:
        return list(_coordinates(self.expr))

    def as_const(self) -> int | None:
        return self.expr if isinstance(self.expr, int) else None

    def materialize(self) -> Any:
        """An int, or a value for the builders of air.dialects."""
        index = self.emit()
        return index if isinstance(index, int) else structure.wrap_value(index)

    def emit(self) -> Value | int:
        if isinstance(self.expr, int):
            return self.expr
        tracing = trace.active("a coordinate")
        coordinates = _coordinates(self.expr)
        result = substitute(self.expr, {c: f"s{i}" for i, c in enumerate(coordinates)})
        operands = [coordinate.emit() for coordinate in coordinates]
        attributes = {"map": AffineMap(0, len(operands), (result,))}
        return tracing.emit("affine.apply", operands, INDEX, attributes).result

    def emit_value(self) -> Value:
        """As `emit`, with an op for a constant too, and none for a bare coordinate."""
        if isinstance(self.expr, Coordinate):
            return self.expr.emit()
        return trace.active("an index").indices([self.emit()])[0]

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
    if isinstance(value, HasIndex):
        return value.as_index()
    if isinstance(value, structure.Value) and value.ir.type == INDEX:
        return index_of_value(value.ir, value.ir.name or "index")
    if not is_integer(value):
        raise WrongType.here(
            f"{value!r} is {kind_of(value)}, which cannot be an index",
            "use integers, symbols and coordinates, and divide with //",
        )
    return IndexExpr(operator.index(value))


def index_of_value(value: Value, name: str) -> IndexExpr:
    """An index that some op has computed, or that the builders of air.dialects have."""
    if (number := constant_of(value)) is not None:
        return IndexExpr(number)
    tracing = trace.active("an index")
    tracing.newer = True
    if value not in tracing.opaque_indices:
        tracing.opaque_indices[value] = bind_coordinate(tracing.frame, value, name, "run-time")
    return IndexExpr(tracing.opaque_indices[value])


def bind_coordinate(frame: trace.Frame, value: Value, name: str, source: str) -> Coordinate:
    """A new coordinate for a block argument."""
    coordinate = Coordinate(name, source, value.location)
    value.name = "" if name == "_" else name
    frame.values[coordinate] = value
    return coordinate
