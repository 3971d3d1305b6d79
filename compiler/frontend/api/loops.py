"""`air.sequential`: a loop that stays a loop in the IR, where Python's own `for` would be unrolled."""

import operator
from collections.abc import Iterator
from typing import Any

from herdsim.compiler.frontend.api import trace
from herdsim.compiler.frontend.api.errors import WrongType, WrongValue
from herdsim.compiler.frontend.api.index import IndexExpr, bind_coordinate, is_integer


def _bound(value: Any, role: str) -> int:
    if not is_integer(value):
        raise WrongType.here(
            f"the {role} of air.sequential must be an integer or a symbol, not {value!r}",
            "every core runs the same number of trips; add a coordinate to the loop's variable instead",
        )
    return operator.index(value)


def sequential(
    start: Any, stop: Any = None, step: Any = None, name: str | None = None
) -> Iterator[IndexExpr]:
    """Like `range`, but the body is traced once, with a variable that stands for every trip."""
    if stop is None:
        start, stop = 0, start
    start, stop = _bound(start, "start"), _bound(stop, "stop")
    step = 1 if step is None else _bound(step, "step")
    call = f"air.sequential({start}, {stop}, {step})"
    if step <= 0 or stop < start:
        raise WrongValue.here(f"{call} does not count upwards", "use a positive step, and stop >= start")
    if left_over := (stop - start) % step:
        raise WrongValue.here(
            f"{call} would end with a partial trip of {left_over}", f"use a step that divides {stop - start}"
        )

    tracing = trace.active("air.sequential")
    frame = tracing.frame
    with tracing.loop(start, stop, step) as variable:
        frame.open_loops.append(variable.location)
        try:
            yield IndexExpr(bind_coordinate(frame, variable, name or "k", "loop"))
        except GeneratorExit:
            tracing.abandoned_loop = tracing.abandoned_loop or variable.location
            raise
        finally:
            frame.open_loops.pop()
