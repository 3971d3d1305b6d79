"""Numbers that are known only when the kernel runs: scalar arguments, and `air.rtp`."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from herdsim.compiler.frontend.api import trace
from herdsim.compiler.frontend.api.dtypes import DType, i32, require_signless
from herdsim.compiler.frontend.api.errors import WrongType, kind_of
from herdsim.compiler.frontend.api.index import Condition, Coordinate, Indexable, IndexExpr, as_index
from herdsim.compiler.frontend.builders import structure
from herdsim.compiler.frontend.source import assigned_name, user_location
from herdsim.compiler.ir.ops import Value
from herdsim.compiler.ir.types import INDEX
from herdsim.simulator.diagnostics import Location


class RuntimeScalar(Indexable):
    """A number that bodies hand inwards as an operand. An integer one may stand wherever an index does."""

    name: str
    location: Location
    dtype: DType

    def emit(self) -> Value:
        """What it is in the body being traced."""
        raise NotImplementedError

    @cached_property
    def _coordinate(self) -> Coordinate:
        def converted() -> Value:
            return trace.active(f"`{self.name}`").emit("arith.index_cast", [self.emit()], INDEX).result

        return Coordinate(self.name, "parameter", self.location, converted)

    def as_index(self) -> IndexExpr:
        if self.dtype.is_float:
            raise WrongType.here(f"`{self.name}` is {self.dtype.name}, which cannot be an index")
        require_signless(self.dtype, f"`{self.name}`, which is used as an index,")
        return IndexExpr(self._coordinate)

    def as_element(self, dtype: DType) -> Value | float | None:
        return self.emit() if dtype is self.dtype else super().as_element(dtype)


class RuntimeParam(RuntimeScalar):
    """An i32 that is computed once, where `air.rtp` stands, and is passed to the segments and herds after it."""

    dtype = i32
    is_passed_on_use = True

    def __init__(self, expr: Any) -> None:
        self.name, self.location = assigned_name() or "rtp", user_location()
        tracing = trace.active("air.rtp")
        tracing.newer = True
        tracing.frame.values[self] = _as_i32(tracing, expr)

    def emit(self) -> Value:
        return trace.active(f"`{self.name}`").value(self)

    value = property(lambda self: structure.wrap_value(self.emit()))

    def unreachable(self, body: str) -> tuple[str, str]:
        return (
            f"the parameter `{self.name}` does not exist at this point of the {body}",
            "a parameter ends with the body, loop or branch that makes it. Call air.rtp further out",
        )

    def __repr__(self) -> str:
        return self.name


def _as_i32(tracing: trace.Trace, source: Any) -> Value:
    if isinstance(source, Condition):
        return flag(tracing, source.emit())
    if isinstance(source, structure.Value) and source.ir.type == i32.element:
        return source.ir
    number = (source if isinstance(source, Indexable) else as_index(source)).as_element(i32)
    assert number is not None
    return number if isinstance(number, Value) else tracing.constant(number, i32.element)


def flag(tracing: trace.Trace, truth: Value) -> Value:
    """A truth as the i32 1 or 0."""
    choices = [tracing.constant(number, i32.element) for number in (1, 0)]
    return tracing.emit("arith.select", [truth, *choices], i32.element).result


def rtp(expr: Any) -> RuntimeParam:
    """A run-time parameter, from an index, a comparison of indices, or the `.value` of a scalar tensor."""
    return RuntimeParam(expr)


def checked_parameters(params: Any) -> list[RuntimeParam]:
    listed = list(params) if isinstance(params, list | tuple) else [] if params is None else [params]
    for entry in listed:
        if not isinstance(entry, RuntimeParam):
            raise WrongType.here(f"params= takes what air.rtp returns, not {kind_of(entry)}")
    return listed
