"""`air.sequential` and `air.parallel`: loops that stay loops in the IR, where Python's own `for` would be unrolled."""

from collections.abc import Iterator
from typing import Any

from herdsim.compiler.frontend.api import trace
from herdsim.compiler.frontend.api.errors import WrongType, WrongValue
from herdsim.compiler.frontend.api.index import HasIndex, IndexExpr, as_index, bind_coordinate, is_integer
from herdsim.compiler.frontend.builders import structure
from herdsim.compiler.ir.ops import Block, Value
from herdsim.compiler.ir.types import INDEX


def _bound(value: Any, role: str, loop: str) -> IndexExpr:
    """A constant, or for the ends of a sequential loop also an index that is the same on every core."""
    index = as_index(value) if is_integer(value) or isinstance(value, HasIndex | structure.Value) else None
    if index is not None and index.as_const() is not None:
        return index
    may_vary = loop == "air.sequential" and role != "step"
    if index is None or not may_vary or any(each.source == "herd" for each in index.coordinates()):
        allowed = "an integer, a symbol or a run-time number" if may_vary else "an integer or a symbol"
        raise WrongType.here(
            f"the {role} of {loop} must be {allowed}, not {value!r}",
            "for a count that differs between cores, pick it with ops.switch(coordinate, [counts])",
        )
    trace.note_newer()
    return index


def _bounds(loop: str, start: Any, stop: Any, step: Any) -> tuple[Value | int, Value | int, int]:
    if stop is None:
        start, stop = 0, start
    first, end = _bound(start, "start", loop), _bound(stop, "stop", loop)
    stride = _bound(1 if step is None else step, "step", loop).as_const()
    call, span = f"{loop}({first}, {end}, {stride})", (end - first).as_const() or 0
    if stride is None or stride <= 0 or span < 0:
        raise WrongValue.here(f"{call} does not count upwards", "use a positive step, and stop >= start")
    if left_over := span % stride:
        raise WrongValue.here(
            f"{call} would end with a partial trip of {left_over}", f"use a step that divides {span}"
        )
    return first.emit(), end.emit(), stride


def _one_trip(tracing: trace.Trace, variable: Value, name: str) -> Iterator[IndexExpr]:
    """Yield the variable that stands for every trip, and notice if the user's loop does not come back."""
    frame = tracing.frame
    frame.open_loops.append(variable.location)
    try:
        yield IndexExpr(bind_coordinate(frame, variable, name, "loop"))
    except GeneratorExit:
        tracing.abandoned_loop = tracing.abandoned_loop or variable.location
        raise
    finally:
        frame.open_loops.pop()


def sequential(
    start: Any, stop: Any = None, step: Any = None, name: str | None = None
) -> Iterator[IndexExpr]:
    """Like `range`, but the body is traced once, with a variable that stands for every trip."""
    bounds = _bounds("air.sequential", start, stop, step)
    tracing = trace.active("air.sequential")
    with tracing.loop(*bounds) as variable:
        yield from _one_trip(tracing, variable, name or "k")


def parallel(start: Any, stop: Any = None, step: Any = None, name: str | None = None) -> Iterator[IndexExpr]:
    """As `sequential`, but the trips have no order, so the variable may pick one of an array of channels."""
    lower, upper, stride = _bounds("air.parallel", start, stop, step)
    tracing, body = trace.active("air.parallel"), Block([INDEX])
    tracing.newer = True
    tracing.emit(
        "scf.forall", {"lowerBound": [lower], "upperBound": [upper], "step": [stride]}, blocks=[body]
    )
    with tracing.inside(body, "scf.forall.in_parallel"):
        yield from _one_trip(tracing, body.args[0], name or "p")
