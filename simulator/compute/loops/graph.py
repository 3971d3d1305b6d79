"""The dataflow graph of a loop nest. A value is a Node, or an array if it is known when planning."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from typing import Any

from herdsim.simulator.compute.arithmetic import Function, unchanged
from herdsim.simulator.compute.interpreter import getter


class Node:
    """`function` of `inputs`. Without a function, its value comes from outside, or is not yet defined.

    `tag` says what the function is, for recognising accumulations.
    """

    __slots__ = ("function", "inputs", "tag")

    def __init__(self, function: Function | None = None, *inputs: Any, tag: tuple[Any, ...] = ("",)) -> None:
        self.function = function
        self.inputs = inputs
        self.tag = tag

    def define(self, function: Function, *inputs: Any) -> None:
        self.function, self.inputs = function, inputs


def apply(function: Function, *inputs: Any, tag: tuple[Any, ...] = ("",)) -> Any:
    """A node, or the result itself if the inputs are known."""
    if any(isinstance(value, Node) for value in inputs):
        return Node(function, *inputs, tag=tag)
    return function(*inputs)


def original(value: Any) -> Any:
    while isinstance(value, Node) and value.function is unchanged:
        value = value.inputs[0]
    return value


def in_order(roots: Iterable[Any], leaves: Container[int] = ()) -> list[Any]:
    """What the roots are made from, inputs first, going no further than the values whose ids are `leaves`."""
    order: list[Any] = []
    seen: set[int] = set()
    pending = [(original(root), False) for root in roots]
    while pending:
        value, ready = pending.pop()
        if ready:
            order.append(value)
        elif id(value) not in seen and id(value) not in leaves:
            seen.add(id(value))
            pending.append((value, True))
            pending += [
                (original(source), False) for source in (value.inputs if isinstance(value, Node) else ())
            ]
    return order


class Schedule:
    """The steps that lead from some leaves to some roots."""

    def __init__(self, leaves: Sequence[Any], roots: Sequence[Any]) -> None:
        order = in_order(roots, set(map(id, leaves)))
        self._known = [value for value in order if not isinstance(value, Node)]
        nodes: list[Any] = [value for value in order if isinstance(value, Node)]
        slots = {id(value): slot for slot, value in enumerate([*leaves, *self._known, *nodes])}

        def fetch(values: Sequence[Any]) -> Function:
            return getter([slots[id(original(value))] for value in values])

        self._steps = [(node.function, fetch(node.inputs)) for node in nodes]
        self._roots = fetch(roots)

    def run(self, leaves: list[Any]) -> tuple[Any, ...]:
        values = leaves + self._known
        for function, inputs in self._steps:
            values.append(function(*inputs(values)))
        return self._roots(values)
