"""The values of a traced body. In IRON a number has operators and a buffer has subscripts, and each builds an op."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

from herdsim.compiler.frontend import ambient
from herdsim.compiler.frontend.builders.context import Context
from herdsim.compiler.frontend.builders.dialects import arith, memref
from herdsim.compiler.frontend.builders.errors import is_integer, misuse, unsupported, wrong
from herdsim.compiler.frontend.builders.structure import BlockArgument, OpResult, Value, as_value
from herdsim.compiler.frontend.builders.types import Type, wrap_type
from herdsim.compiler.frontend.iron.calls import accepts
from herdsim.compiler.frontend.iron.types import ir_type, is_type
from herdsim.compiler.frontend.source import user_location
from herdsim.compiler.ir import ops, types
from herdsim.compiler.ir.ops import constant_of
from herdsim.simulator.diagnostics import Diagnostic
from herdsim.simulator.program.dtypes import itemsize

_ARITH, _MEMREF = arith.DIALECT.names, memref.DIALECT.names

# For each operator of Python's, the ops for integers and for floats.
_ARITHMETIC = {
    "add": ("addi", "addf"),
    "sub": ("subi", "subf"),
    "mul": ("muli", "mulf"),
    "truediv": ("divsi", "divf"),
    "floordiv": ("floordivsi", None),
    "mod": ("remsi", "remf"),
    "and": ("andi", None),
    "or": ("ori", None),
    "xor": ("xori", None),
    "lshift": ("shli", None),
    "rshift": ("shrsi", None),
}
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


class IronContext(Context):
    """Inside it, every builder gives values that have operators and subscripts."""

    def cast(self, value: Any) -> Any:
        return traced(value)


def traced(given: Any, what: str = "an operand") -> Any:
    """A value, or the one result of an op, as the class that goes with its type."""
    value = given if isinstance(given, ops.Value) else as_value(given, what)
    if isinstance(value.type, types.MemRefType):
        return MemRefValue(value)
    if isinstance(value.type, types.ScalarType | types.VectorType):
        return ScalarValue(value)
    return OpResult(value) if value.op else BlockArgument(value)


def is_number(given: Any) -> bool:
    return isinstance(given, numbers.Real | np.bool_ | bfloat16)


def as_scalar(given: Any, type: types.Type, what: str) -> Any:
    """A value as it is, or a new constant of this type for a Python number."""
    if not is_number(given):
        return traced(as_value(given, what))
    is_whole = not _is_float(type) and (isinstance(given, np.bool_) or float(given).is_integer())
    return traced(arith.constant(wrap_type(type), int(given) if is_whole else given))


def as_index(given: Any, what: str) -> Any:
    value = as_scalar(given, types.INDEX, what)
    return value if value.ir.type == types.INDEX else index_cast(value)


def _is_float(type: Any) -> bool:
    return getattr(getattr(type, "element", type), "is_float", False)


@accepts()
def constant(value: Any, type: Any = None, index: bool | None = None) -> Any:
    """A constant, whose type is `index` if that is set, or else follows from the value."""
    if is_type(value):  # The order of MLIR's own builder, which some versions have under this name.
        value, type = type, value
    if index:
        type = wrap_type(types.INDEX)
    elif type is None:
        type = wrap_type(_type_for(value))
    return traced(arith.constant(wrap_type(ir_type(type, "the type of a constant")), value))


def _type_for(number: Any) -> types.Type:
    if isinstance(number, np.generic):
        return ir_type(number.dtype, "a constant")
    if isinstance(number, bool):
        return types.I1
    if isinstance(number, int):
        return types.I32 if -(2**31) <= number < 2**31 else types.I64
    if isinstance(number, float):
        return types.F32
    raise wrong("the value of a constant", "a number", number)


@accepts()
def index_cast(value: Any, other: Any = None, *, to: Any = None) -> Any:
    """An integer as an index, or an index as the integer type `to`."""
    if isinstance(value, Type):
        value, to = other, value
    target = wrap_type(types.INDEX if to is None else ir_type(to, "`to`"))
    return traced(_ARITH["index_cast"](target, value))


class ScalarValue(Value):
    """A number that is known only when the design runs."""

    __array_ufunc__ = None  # Makes `np.int32(3) * value` come here.
    __hash__ = Value.__hash__

    dtype = property(lambda self: self.type)

    def _paired(self, other: Any) -> tuple[Any, Any]:
        """Both operands in one type. An index beside an integer takes the type of this value."""
        second = as_scalar(other, self.ir.type, "the other operand")
        if second.ir.type != self.ir.type and types.INDEX in (second.ir.type, self.ir.type):
            second = index_cast(second, to=self.type)
        if second.ir.type != self.ir.type:
            raise misuse(
                f"an operator is given values of the types {self.ir.type} and {second.ir.type}",
                "convert one of them, as with arith.extsi or arith.trunci",
            )
        return self, second

    def _compute(self, operator: str, other: Any, reflected: bool) -> Any:
        name = _ARITHMETIC[operator][_is_float(self.ir.type)]
        if name is None:
            raise misuse(
                f"the operator `{operator}` takes integers, and this value has the type {self.ir.type}"
            )
        operands = self._paired(other)
        return traced(_ARITH[name](*(operands[::-1] if reflected else operands)))

    def _compare(self, relation: str, other: Any) -> Any:
        if not (is_number(other) or isinstance(other, Value)):
            return NotImplemented
        if _is_float(self.ir.type):
            return traced(_ARITH["cmpf"](f"o{relation}", *self._paired(other)))
        is_unsigned = self.ir.type == types.INDEX or str(self.ir.type).startswith("u")
        sign = "" if relation in ("eq", "ne") else "u" if is_unsigned else "s"
        return traced(_ARITH["cmpi"](sign + relation, *self._paired(other)))

    def __neg__(self) -> Any:
        return traced(_ARITH["negf"](self)) if _is_float(self.ir.type) else self._compute("sub", 0, True)

    def __bool__(self) -> bool:
        if self.ir.type == types.I1:
            message = "Python tests a value that is known only on the device, so this condition always holds"
            hint = "write `with if_(condition):`, from aie.helpers.dialects.scf"
            ambient.record(Diagnostic("warning", "toolchain", message, user_location(), hint=hint))
        return True

    def __int__(self) -> int:
        number = constant_of(self.ir)
        if number is None:
            raise misuse("Python needs a number here, and this value is known only when the design runs")
        return int(number)


def _operator(method: Callable[..., Any], name: str, *extra: bool) -> Callable[..., Any]:
    return lambda self, other: method(self, name, other, *extra)


for _name in _ARITHMETIC:
    setattr(ScalarValue, f"__{_name}__", _operator(ScalarValue._compute, _name, False))
    setattr(ScalarValue, f"__r{_name}__", _operator(ScalarValue._compute, _name, True))
for _name in _COMPARISONS:
    setattr(ScalarValue, f"__{_name}__", _operator(ScalarValue._compare, _name))


class MemRefValue(Value):
    """A buffer. One index for each dimension reads or writes an element, and any other subscript is a view."""

    shape = property(lambda self: self.ir.type.shape)
    rank = property(lambda self: self.ir.type.rank)
    dtype = property(lambda self: wrap_type(self.ir.type.element))
    n_elements = property(lambda self: self.ir.type.size)
    result = property(lambda self: self)

    __iter__ = None  # Or else Python would subscript it without end.

    def _subscripts(self, given: Any) -> list[Any]:
        """One index or slice for each dimension."""
        entries = list(given) if isinstance(given, tuple | list) else [given]
        stated = [entry for entry in entries if entry is not Ellipsis]
        if len(stated) > self.rank:
            raise misuse(f"{len(stated)} indices are too many for {self.ir.type}")
        gap = next((i for i, entry in enumerate(entries) if entry is Ellipsis), len(stated))
        return [*stated[:gap], *[slice(None)] * (self.rank - len(stated)), *stated[gap:]]

    def __getitem__(self, given: Any) -> Any:
        entries = self._subscripts(given)
        if any(isinstance(entry, slice) for entry in entries):
            windows = [_window(entry, size) for entry, size in zip(entries, self.shape, strict=True)]
            if _cover_everything(windows, self.shape):
                return self
            return traced(_MEMREF["subview"](self, *zip(*windows, strict=True)))
        return load(self, entries)

    def __setitem__(self, given: Any, source: Any) -> None:
        entries = self._subscripts(given)
        if any(isinstance(entry, slice) for entry in entries):
            _MEMREF["copy"](source, self[given])
        else:
            store(source, self, entries)


def _cover_everything(windows: list[tuple[Any, int, int]], shape: tuple[int, ...]) -> bool:
    return all(
        is_integer(start) and (start, count, step) == (0, size, 1)
        for (start, count, step), size in zip(windows, shape, strict=True)
    )


def _window(entry: Any, size: int) -> tuple[Any, int, int]:
    """The start, the count and the step of one subscript."""
    if not isinstance(entry, slice):
        return entry if is_integer(entry) else as_index(entry, "an index"), 1, 1
    if isinstance(entry.start, Value) and isinstance(entry.stop, Value) and entry.step is None:
        # The size of a view is fixed, so `i : i + 8` has to be read from the sum.
        total = entry.stop.ir.op
        if total and total.name == "arith.addi" and total.operands[0] is entry.start.ir:
            count = constant_of(total.operands[1])
            if count is not None:
                return as_index(entry.start, "the start of a slice"), count, 1
    if any(isinstance(part, Value) for part in (entry.start, entry.stop, entry.step)):
        raise unsupported("a slice whose length varies is not modelled", "write it as `[i : i + length]`")
    covered = range(*entry.indices(size))
    return covered.start, len(covered), covered.step


def _indices(given: Any) -> list[Any]:
    return [as_index(entry, "an index") for entry in (given if isinstance(given, list | tuple) else [given])]


@accepts()
def load(memref: Any, indices: Any) -> Any:
    return traced(_MEMREF["load"](traced(memref), _indices(indices)))


@accepts()
def store(value: Any, memref: Any, indices: Any) -> None:
    target = traced(memref)
    _MEMREF["store"](as_scalar(value, target.ir.type.element, "what is stored"), target, _indices(indices))


@accepts()
def view(source: Any, shape: Any, dtype: Any = None, shift: Any = 0) -> Any:
    """Part of a buffer of bytes, read as another shape and type. `shift` counts elements of that type."""
    whole = traced(source).ir.type
    element = whole.element if dtype is None else ir_type(dtype, "`dtype`")
    part = types.MemRefType(tuple(map(int, shape)), element)
    return traced(
        _MEMREF["view"](wrap_type(part), source, as_index(shift * itemsize(str(element)), "`shift`"), [])
    )


def flat_view(buffer: Any, wanted: Any) -> Any:
    """A buffer as the one-dimensional type that a kernel declares, if it is that much. Otherwise as it is."""
    held = buffer.ir.type
    fits = (
        isinstance(held, types.MemRefType)
        and held.rank > 1
        and held.layout is None
        and wanted == types.MemRefType((math.prod(held.shape),), held.element)
    )
    if not fits:
        return buffer
    flat = traced(_MEMREF["collapse_shape"](wrap_type(wanted), buffer, [list(range(held.rank))]))
    flat.ir.name = buffer.ir.name
    return flat
