"""`ops.branch` and `ops.switch`. A body is traced once for all cores, so Python's own `if` cannot tell them apart."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any, Self

from herdsim.compiler.frontend.api import trace
from herdsim.compiler.frontend.api.dtypes import DType
from herdsim.compiler.frontend.api.errors import WrongPlace, WrongType, WrongValue, kind_of
from herdsim.compiler.frontend.api.evaluation import shape_of, single_value
from herdsim.compiler.frontend.api.expressions import COMPARISONS, BufferExpr, Readable
from herdsim.compiler.frontend.api.index import (
    Condition,
    Coordinate,
    Indexable,
    IndexExpr,
    as_index,
    is_integer,
)
from herdsim.compiler.frontend.api.parameters import flag
from herdsim.compiler.frontend.lacking import PublicObject
from herdsim.compiler.frontend.source import assigned_name, user_location
from herdsim.compiler.ir.attributes import DenseArray
from herdsim.compiler.ir.ops import Block, Op, Value
from herdsim.compiler.ir.types import I64, INDEX, ScalarType


def _is_truth(condition: Any) -> bool:
    """Whether it is one decision for the whole core: a comparison of indices, or of single elements."""
    if isinstance(condition, BufferExpr):
        return condition.operation in COMPARISONS and shape_of(condition) == ()
    return isinstance(condition, Condition)


def _truth(tracing: trace.Trace, condition: Condition | BufferExpr) -> Value:
    if isinstance(condition, Condition):
        return condition.emit()
    return single_value(tracing, condition, condition.dtype or condition.leaves()[0].dtype)


def _index_switch(
    tracing: trace.Trace, key: Value, cases: Iterable[int], result: ScalarType | None = None
) -> Op:
    """An `scf.index_switch` with empty blocks: the default, and then one for each case."""
    labels = tuple(cases)
    blocks = [Block() for _ in range(len(labels) + 1)]
    return tracing.emit("scf.index_switch", [key], result, {"cases": DenseArray(I64, labels)}, blocks=blocks)


class _Arm(PublicObject):
    """A `with` block that fills one block of a branch or a switch."""

    def __init__(self, owner: _Arms, position: int) -> None:
        self._owner, self._position = owner, position

    def __enter__(self) -> Self:
        self._owner._open(self._position)
        return self

    def __exit__(self, *exception: object) -> None:
        self._owner.__exit__()


class _Arms(PublicObject):
    """An op with several blocks, of which one runs. Its own `with` block fills the first."""

    _what: str

    def __init__(self) -> None:
        self._op: Op | None = None
        self._filled: set[int] = set()
        self._filling: ExitStack | None = None

    def _emit(self, tracing: trace.Trace) -> Op:
        raise NotImplementedError

    def __enter__(self) -> Self:
        if self._op is None:
            trace.note_newer()
            self._op = self._emit(trace.active(self._what))
        self._open(0)
        return self

    def __exit__(self, *exception: object) -> None:
        assert self._filling is not None
        self._filling.close()
        self._filling = None

    def _check_free(self, position: int) -> Op:
        if self._op is None or self._filling is not None:
            raise WrongPlace.here(
                f"an arm of {self._what} can only follow its first `with` block, and cannot be inside another",
                f"write `with {self._what}(...) as arms:`, and after that block `with arms.otherwise():`",
            )
        if position in self._filled:
            raise WrongPlace.here(f"this arm of {self._what} has been filled already")
        return self._op

    def _open(self, position: int) -> None:
        block = self._check_free(position).blocks[position]
        self._filled.add(position)
        block.ops.clear()
        self._filling = ExitStack()
        self._filling.enter_context(trace.active(self._what).inside(block, "scf.yield"))

    def _arm(self, position: int) -> _Arm:
        self._check_free(position)
        return _Arm(self, position)


class Branch(_Arms):
    """Statements that run only where a condition holds."""

    _what = "ops.branch"

    def __init__(self, condition: Any) -> None:
        super().__init__()
        if not _is_truth(condition):
            raise WrongType.here(
                f"ops.branch takes a comparison of indices or of single elements, not {kind_of(condition)}",
                "to choose element by element, use ops.select"
                if isinstance(condition, Readable)
                else "for what is known while tracing, use Python's own `if`",
            )
        self._condition = condition

    def _emit(self, tracing: trace.Trace) -> Op:
        return tracing.emit("scf.if", [_truth(tracing, self._condition)], blocks=[Block(), Block()])

    def otherwise(self) -> _Arm:
        """The `with` block that runs where the condition does not hold."""
        return self._arm(1)


class SwitchRegion(_Arms):
    """Statements chosen by an index. Its own `with` block is the default, which runs when no case does."""

    _what = "ops.switch"

    def __init__(self, key: Any, cases: Any = None) -> None:
        super().__init__()
        self._cases = [0] if cases is None else list(cases)
        is_valid = all(is_integer(case) and case >= 0 for case in self._cases)
        if not (self._cases and is_valid and len(set(self._cases)) == len(self._cases)):
            raise WrongValue.here(f"cases={self._cases} is not a list of different integers from 0 up")
        if _is_truth(key) and self._cases != [0]:
            raise WrongValue.here("a comparison has only the case 0", "switch on an index for more cases")
        self._key = key if _is_truth(key) else as_index(key)

    def _emit(self, tracing: trace.Trace) -> Op:
        if isinstance(self._key, IndexExpr):
            key = self._key.emit_value()
        else:
            key = tracing.emit("arith.index_cast", [flag(tracing, _truth(tracing, self._key))], INDEX).result
        op = _index_switch(tracing, key, map(int, self._cases))
        for block in op.blocks:
            block.append(Op("scf.yield", location=op.location))
        return op

    def case(self, value: int) -> _Arm:
        """The `with` block that runs when the key is `value`."""
        if value not in self._cases:
            raise WrongValue.here(f"this ops.switch has no case {value}", f"add it to cases={self._cases}")
        return self._arm(1 + self._cases.index(value))

    def otherwise(self) -> _Arm:
        """Case 0, which for a comparison is where it does not hold."""
        return self.case(0)


class Choice(Indexable):
    """One of several numbers, picked by an index. Any index without a number of its own picks the last."""

    def __init__(self, key: IndexExpr, values: list[Any]) -> None:
        self._key, self._values = key, values
        self._coordinate = Coordinate(
            assigned_name() or "switch", "switch", user_location(), self._emit_index
        )

    def _picked(self) -> Any:
        """The entry, if the key is known while tracing."""
        key = self._key.as_const()
        return None if key is None else self._values[key if 0 <= key < len(self._values) else -1]

    def _emit(self, type: ScalarType, value_of: Callable[[Any], Value]) -> Value:
        tracing = trace.active("ops.switch")
        op = _index_switch(tracing, self._key.emit_value(), range(len(self._values) - 1), type)
        for block, entry in zip(op.blocks, [self._values[-1], *self._values[:-1]], strict=True):
            with tracing.inside(block, "scf.yield"):
                value = value_of(entry)
            block.ops[-1].operands = [value]
        return op.result

    def _emit_index(self) -> Value:
        return self._emit(INDEX, lambda entry: _index_of(entry).emit_value())

    def as_index(self) -> IndexExpr:
        if (entry := self._picked()) is not None:
            return _index_of(entry)
        self._coordinate.emit()
        return IndexExpr(self._coordinate)

    def as_element(self, dtype: DType) -> Value | float | None:
        if any(map(callable, self._values)):
            return super().as_element(dtype)
        if (entry := self._picked()) is not None:
            return dtype.exactly(entry)
        tracing = trace.active("ops.switch")
        return self._emit(dtype.element, lambda entry: tracing.constant(dtype.exactly(entry), dtype.element))

    def __repr__(self) -> str:
        return f"switch({self._key}, {self._values})"


def _index_of(entry: Any) -> IndexExpr:
    """An entry of a switch as an index. A function is called inside its own case."""
    entry = entry() if callable(entry) else entry
    return as_index(int(entry) if isinstance(entry, float) and entry.is_integer() else entry)


def branch(condition: Any) -> Branch:
    """`with ops.branch(tx == 0) as first:`, and after that block, if wanted, `with first.otherwise():`."""
    return Branch(condition)


def switch(index: Any, values: Any = None, cases: Any = None) -> Choice | SwitchRegion:
    """With `values`, the one at `index`. Without, `with` blocks: the default, and one for each of `cases`."""
    if values is None:
        return SwitchRegion(index, cases)
    if cases is not None or _is_truth(index):
        raise WrongType.here(
            "an ops.switch that picks from values takes an index, and no cases=",
            "leave the values out to have `with` blocks",
        )
    values = list(values)
    if len(values) < 2:
        raise WrongValue.here(f"ops.switch has nothing to choose between in {values}")
    for entry in values:
        if not (callable(entry) or isinstance(entry, float) or is_integer(entry)):
            raise WrongType.here(
                f"ops.switch picks from numbers, and from functions that give an index, not {kind_of(entry)}",
                "to choose between buffers, use ops.branch",
            )
    trace.note_newer()
    return Choice(as_index(index), values)
