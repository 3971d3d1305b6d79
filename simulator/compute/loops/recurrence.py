"""Values that one trip of a loop hands to the next.

An accumulation folds along the loop's axis in one call. For anything else, the few steps that depend on the
previous trip are run trip by trip, on all the other axes at once.
"""

from __future__ import annotations

from collections.abc import Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from herdsim.simulator.compute import arithmetic, contraction
from herdsim.simulator.compute.arithmetic import Function, unchanged
from herdsim.simulator.compute.lanes import joined, spread
from herdsim.simulator.compute.loops.graph import Node, Schedule, apply, in_order, original
from herdsim.simulator.program.dtypes import Array, is_float
from herdsim.simulator.program.opcodes import FLOAT_FOLDS, INTEGER_FOLDS


class Carried(NamedTuple):
    """`before` stands for the value at the start of each trip, and `after` is the value at its end."""

    before: Node
    start: Any
    after: Any


class Axis(NamedTuple):
    """One loop's axis."""

    number: int
    trips: int

    def part(self, start: int, stop: int | None = None) -> tuple[slice, ...]:
        return (slice(None),) * self.number + (slice(start, stop),)

    def last(self, value: Any) -> Any:
        part = self.part(-1)
        return apply(lambda x: x[part], value)

    def filled(self, x: Array) -> Array:
        return spread(x, (*x.shape[: self.number], self.trips, *x.shape[self.number + 1 :]))


def resolve(axis: Axis, carried: Sequence[Carried]) -> list[Any]:
    """Define every `before`, and return the values after the last trip."""
    for before, start, after in carried:
        if original(after) is before:
            before.define(unchanged, start)
    changing = {entry.before: entry for entry in carried if entry.before.function is None}
    needs = {
        node: [n for n in in_order([e.after]) if isinstance(n, Node) and n in changing]
        for node, e in changing.items()
    }
    histories, finals = {}, {}
    scans: dict[frozenset[Node], tuple[list[Node], Node]] = {}
    for node, entry in changing.items():
        if not needs[node]:
            histories[node] = Node(lambda start, x: joined([start, axis.filled(x)], axis.number), *entry[1:])
            finals[node] = axis.last(entry.after)
            continue
        group = [node]
        for member in group:
            group += [other for other in needs[member] if other not in group]
        if frozenset(group) not in scans:
            scans[frozenset(group)] = group, _scan(axis, [changing[member] for member in group])
        group, scan = scans[frozenset(group)]
        histories[node] = Node(itemgetter(group.index(node)), scan)
        finals[node] = _accumulation(axis, entry) or axis.last(histories[node])
    earlier = axis.part(0, axis.trips)
    for node, history in histories.items():
        node.define(lambda x: x[earlier], history)
    return [finals.get(entry.before, entry.start) for entry in carried]


def _scan(axis: Axis, group: Sequence[Carried]) -> Node:
    """A node that gives, for each of a group, its start and its value after every trip."""
    befores, starts, afters = zip(*group, strict=True)
    dependent = set(map(id, befores))
    inputs = [original(after) for after in afters]
    for node in in_order(afters):
        sources = [original(source) for source in node.inputs] if isinstance(node, Node) else []
        if any(id(source) in dependent for source in sources):
            dependent.add(id(node))
            inputs += sources
    outside = list({id(value): value for value in inputs if id(value) not in dependent}.values())
    schedule = Schedule([*befores, *outside], afters)

    def scan(*values: Any) -> list[Array]:
        states = [values[: len(group)]]
        given = list(values[len(group) :])
        moving = [
            (i, x) for i, x in enumerate(given) if isinstance(x, np.ndarray) and x.shape[axis.number] > 1
        ]
        for trip in range(axis.trips):
            part = axis.part(trip, trip + 1)
            for i, x in moving:
                given[i] = x[part]
            states.append(schedule.run([*states[-1], *given]))
        return [joined(history, axis.number) for history in zip(*states, strict=True)]

    return Node(scan, *starts, *outside)


def _accumulation(axis: Axis, carried: Carried) -> Node | None:
    """The final value in one step, if each trip combines the value so far with one term."""
    after = original(carried.after)
    if not isinstance(after, Node) or after.tag[0] not in (*INTEGER_FOLDS, *FLOAT_FOLDS, "fused"):
        return None
    opcode, dtype = after.tag
    terms = [value for value in map(original, after.inputs) if value is not carried.before]
    if len(terms) != 1:
        return None
    (term,) = terms
    if opcode == "fused":
        return Node(_fused_sum(axis, dtype), carried.start, term)
    combine = arithmetic.elementwise(opcode, dtype, dtype)
    if opcode == "addi" and isinstance(term, Node) and term.tag[0] == "products":
        sums = contraction.products(*term.tag[1:], summed_axis=axis.number)  # type: ignore[misc]
        return Node(
            lambda c, a, b: combine(c, sums(axis.filled(a), axis.filled(b))), carried.start, *term.inputs
        )
    if is_float(dtype):
        return Node(lambda start, x: _fold(axis, opcode, dtype, start, x), carried.start, term)
    return Node(
        lambda start, x: combine(start, arithmetic.fold(opcode, dtype, axis.filled(x), axis.number)),
        carried.start,
        term,
    )


def _fold(axis: Axis, opcode: str, dtype: str, start: Array, terms: Array) -> Array:
    return arithmetic.fold(opcode, dtype, joined([start, axis.filled(terms)], axis.number), axis.number)


def fused_add(dtype: str) -> Function:
    """The second half of `fma`, whose first half is a product in float64."""
    narrow = arithmetic.rounder(dtype)
    return lambda total, product: narrow(product + arithmetic.widen(total))


def _fused_sum(axis: Axis, dtype: str) -> Function:
    narrow, add = arithmetic.rounder(dtype), fused_add(dtype)

    def total(value: Array, products: Array) -> Array:
        rounded = narrow(products)
        if (rounded == products).all():  # As when bf16 factors add up in f32: fusing then changes nothing.
            return _fold(axis, "addf", dtype, value, rounded)
        for product in np.split(axis.filled(products), axis.trips, axis.number):
            value = add(value, product)
        return value

    return total
