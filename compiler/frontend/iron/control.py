"""Loops and branches that run on the device. Python runs each body once, to build it."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from herdsim.compiler.frontend.builders.dialects import scf
from herdsim.compiler.frontend.builders.errors import is_integer, misuse, wrong
from herdsim.compiler.frontend.builders.structure import InsertionPoint, Value
from herdsim.compiler.frontend.iron.calls import accepts, listed
from herdsim.compiler.frontend.iron.values import as_index, as_scalar
from herdsim.compiler.ir import types


class Carried:
    """The base of an object that a loop can carry from trip to trip, in the place of its value `handle`."""

    def __init__(self, handle: Any) -> None:
        self.handle = handle


def _bare(entries: Any) -> list[Any]:
    return [entry.handle if isinstance(entry, Carried) else entry for entry in listed(entries)]


@accepts()
def yield_(values: Any = ()) -> None:
    scf.DIALECT.names["yield_"](_bare(values))


def range_(
    start: Any,
    stop: Any = None,
    step: Any = None,
    iter_args: Any = None,
    insert_yield: bool = True,
    **where: Any,
) -> Iterator[Any]:
    """Use as `range`. With `iter_args`, it gives the index, the carried values and the loop's results."""
    bounds = (0, start) if stop is None else (start, stop)
    for bound in bounds:
        if not is_integer(bound) and not isinstance(bound, Value):
            hint = "divide with `//`" if isinstance(bound, float) else ""
            raise wrong("a bound of range_", "an integer", bound, hint)
    first = [] if iter_args is None else listed(iter_args)
    lower, upper, stride = [
        as_index(limit, "a bound of range_") for limit in (*bounds, 1 if step is None else step)
    ]
    loop = scf.ForOp(lower, upper, stride, _bare(first), **where)

    def dressed(values: Any) -> Any:
        pairs = zip(first, values, strict=True)
        entries = tuple(type(like)(value) if isinstance(like, Carried) else value for like, value in pairs)
        return entries[0] if len(entries) == 1 else entries

    index = loop.induction_variable
    with InsertionPoint(loop.body):
        yield (index, dressed(loop.inner_iter_args), dressed(loop.results)) if first else index
        built = loop.body.ir.ops
        if insert_yield and not (built and built[-1].name == "scf.yield"):
            yield_()


def forever_() -> Iterator[Any]:
    return range_(sys.maxsize)


@contextmanager
def if_(cond: Any, hasElse: bool = True, insert_yield: bool = True, **where: Any) -> Iterator[Any]:
    branch = scf.IfOp(as_scalar(cond, types.I1, "the condition of if_"), has_else=hasElse, **where)
    with InsertionPoint(branch.then_block):
        yield branch
        if insert_yield:
            yield_()
    if hasElse and insert_yield:
        with InsertionPoint(branch.else_block):
            yield_()


@contextmanager
def else_(if_op: Any, insert_yield: bool = True) -> Iterator[None]:
    if if_op.else_block is None:
        raise misuse("this if_ was made with hasElse=False, so it takes no else_")
    with InsertionPoint.at_block_terminator(if_op.else_block):
        yield
