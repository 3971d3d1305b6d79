"""What can be known of an expression from the ranges of its variables, without visiting every trip."""

import itertools
import math
from collections.abc import Iterator, Mapping

from herdsim.simulator.program import dtypes
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.model import View
from herdsim.simulator.program.queries import address

Ranges = Mapping[str, range]
Bounds = tuple[int, int]

_MOST_POINTS = 4096


def trips(values: range) -> int:
    """`len`, which Python refuses past 2**63."""
    return max(0, -((values.start - values.stop) // values.step))


def loop_range(lower: Expr, upper: Expr, step: Expr, ranges: Ranges) -> range | None:
    """A range that holds every value of a loop's variable."""
    low, high = bounds(lower, ranges), bounds(upper, ranges)
    if low is None or high is None:
        return None
    exact = isinstance(step, int) and step > 0 and low[0] == low[1]
    return range(low[0], high[1], step if isinstance(step, int) and exact else 1)


def points(names: set[str], ranges: Ranges) -> Iterator[dict[str, Expr]] | None:
    """Every combination of values of some variables, unless there are too many or they are not known."""
    ordered = sorted(names)
    if not names <= ranges.keys() or math.prod(trips(ranges[name]) for name in ordered) > _MOST_POINTS:
        return None
    return (
        dict(zip(ordered, point, strict=True)) for point in itertools.product(*(ranges[n] for n in ordered))
    )


def bounds(expr: Expr, ranges: Ranges) -> Bounds | None:
    """An interval that holds every value."""
    terms, low = ex.linear(expr)
    high = low
    for term, factor in terms.items():
        known = _term_bounds(term, ranges)
        if known is None:
            return None
        low += min(factor * end for end in known)
        high += max(factor * end for end in known)
    return low, high


def _term_bounds(term: Expr, ranges: Ranges) -> Bounds | None:
    if not isinstance(term, tuple):
        values = ranges.get(str(term))
        return None if values is None else (values.start, values[-1] if values else values.start)
    operator, parts = term[0], [bounds(operand, ranges) for operand in term[1:]]
    if operator in ("==", "!=", "<", "<="):
        return 0, 1
    a, b = parts[-2:]
    positive_divisor = b is not None and b[0] > 0
    if b is not None and positive_divisor and (operator == "mod" or (operator == "rem" and a and a[0] >= 0)):
        return a if a and a[0] >= 0 and a[1] < b[0] else (0, b[1] - 1)
    if operator == "and" and b is not None and b[0] == b[1] >= 0:
        untouched = a is not None and 0 <= a[0] <= a[1] <= b[0] and not b[0] & (b[0] + 1)
        return a if untouched else (0, b[0])
    if a is None or b is None:
        return None
    if operator == "select":
        return min(a[0], b[0]), max(a[1], b[1])
    if operator == "wrap":
        return a if all(ex.wrap(end, b[0]) == end for end in a) else None
    if operator in ("*", "min", "max") or (operator in ("floordiv", "ceildiv", "div") and positive_divisor):
        corners = [corner for x in a for y in b if isinstance(corner := ex.apply(operator, x, y), int)]
        return min(corners), max(corners)
    return None


def phase_bounds(expr: Expr, ranges: Ranges, period: int) -> Bounds | None:
    """An interval that holds `expr` modulo `period`, if there is one that does not wrap round."""
    known = bounds_modulo(expr, ranges, period)
    return known and phase(known, period)


def bounds_modulo(expr: Expr, ranges: Ranges, period: int) -> Bounds | None:
    """An interval that holds `expr`, less the terms that only add whole periods."""
    terms, constant = ex.linear(expr)
    moving: dict[Expr, int] = {}
    for term, factor in terms.items():
        values = ranges.get(term) if isinstance(term, str) else None
        if values is not None and factor * values.step % period == 0:
            constant += factor * values.start
        elif factor % period:
            moving[term] = factor
    return bounds(ex.from_linear(moving, constant), ranges)


def phase(interval: Bounds, period: int) -> Bounds | None:
    """An interval modulo `period`, unless it wraps round."""
    low, high = interval
    return (low % period, high % period) if low // period == high // period else None


def always_multiple(expr: Expr, ranges: Ranges, divisor: int) -> bool:
    return phase_bounds(expr, ranges, divisor) == (0, 0)


def every_byte(view: View, ranges: Ranges) -> tuple[Expr, Ranges]:
    """One expression that takes the address of each byte of a view, over `ranges` and some variables more."""
    itemsize = dtypes.itemsize(view.dtype)
    terms: list[Expr] = [address(view), "byte"]
    wider = {**ranges, "byte": range(itemsize)}
    for i, (size, stride) in enumerate(zip(view.sizes, view.strides, strict=True)):
        terms.append(ex.mul(f"dim{i}", ex.mul(stride, itemsize)))
        values = loop_range(0, size, 1, ranges)
        wider |= {} if values is None else {f"dim{i}": values}
    return ex.add(*terms), wider
