"""Adds up the cycles of a call: each block's schedule on the core, times how often the block runs."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from herdsim.simulator.diagnostics import Location
from herdsim.simulator.kernels.call import Profile
from herdsim.simulator.kernels.cycles.counting import Counts, Number
from herdsim.simulator.kernels.cycles.outline import Block, Function, Loop, Outline, Step
from herdsim.simulator.kernels.cycles.steps import WORD_BYTES
from herdsim.simulator.schedule import Graph, Schedule, loop, straight

if TYPE_CHECKING:
    from herdsim.simulator.device.core import CoreCosts

# Peano repeats the body of a loop up to 4 times if it knows the count and the body stays small, unless a hint
# promises enough trips to pipeline (llvm-aie, AIEBaseTargetTransformInfo.cpp).
_MOST_COPIES, _MOST_COPIED_STEPS, _TRIPS_TO_PIPELINE = 4, 200, 9
_OPERATIONS = dict.fromkeys(
    ("add", "mul", "div", "logic", "shift", "reduce_add", "reduce_mul", "reduce_max"), 1
)
_OPERATIONS |= dict.fromkeys(("tanh", "exp2", "rsqrt", "sqrt", "inv", "library"), 1) | {"fma": 2}
_COPY_A_WORD = [Step("load", "i32", 1, [], 0, [0, True]), Step("store", "i32", 1, [0], 0, [0, True])]


class Price(NamedTuple):
    """Of one call. `doubt` is the reason that the figure is only rough, if it is."""

    cycles: int
    profile: Profile
    doubt: str


def _graph(core: CoreCosts, steps: Sequence[Step]) -> Graph:
    graph, values = Graph(core), list[Any]()
    for op, dtype, lanes, sources, graph.tag, detail in steps:
        inputs = [values[source] for source in sources]
        if op == "input":
            value = graph.input(dtype, lanes)
        elif op == "carried":
            value = graph.carried(dtype, lanes)
        elif op == "load":
            value = graph.load(
                dtype, lanes, array=detail[0], aligned=detail[1], address=next(iter(inputs), None)
            )
        elif op == "store":
            value = graph.store(
                inputs[0], array=detail[0], aligned=detail[1], address=next(iter(inputs[1:]), None)
            )
        elif op == "matmul":
            value = graph.matmul(*detail, *inputs)
        else:
            value = graph.apply(op, dtype, lanes, *inputs)
        values.append(value)
    for step, value in zip(steps, values, strict=True):
        if step.op == "carried":
            graph.carry(value, values[step.detail])
    return graph


def _operations(steps: Sequence[Step]) -> int:
    """The arithmetic on elements."""
    products = sum(2 * math.prod(step.detail[1:]) for step in steps if step.op == "matmul")
    sized = (
        (step.op, steps[step.inputs[0]] if "reduce" in step.op and step.inputs else step) for step in steps
    )
    return products + sum(_OPERATIONS.get(op, 0) * step.lanes for op, step in sized)


class Pricing:
    """The cycles of one kernel on one device. It keeps each schedule that it has made."""

    def __init__(self, outline: Outline, core: CoreCosts) -> None:
        self._outline, self._core = outline, core
        self._copy = loop(_graph(core, _COPY_A_WORD))
        self._schedules: dict[tuple[int, int], tuple[Schedule, int]] = {}

    @property
    def steering(self) -> list[int]:
        return self._outline[0].steering

    def price(self, arguments: Sequence[Number], largest_bytes: int) -> Price:
        """Where data decides the trips of a loop, it is taken to pass once over the call's largest buffer.

        Raises TooLong if the branches cannot be followed to the end.
        """
        counts = Counts(self._outline, arguments).counts
        lines, operations, least = defaultdict[tuple[Location, str], float](float), 0.0, 0.0
        for number, index, runs, count in self._passes(counts, largest_bytes):
            function, (schedule, copies) = self._outline[number], self._schedule(number, index)
            block = function.blocks[index]
            cycles = count * (
                schedule.cycles(-(-runs // copies)) if _own_loop(function, index) else schedule.interval
            )
            for (line, kind), share in schedule.shares.items() or [((block.line, "control"), 1)]:
                lines[Location(*function.lines[line]), kind] += cycles * share
            operations += _operations(block.steps) * runs * count
            least += schedule.least * runs / copies * count
        for (kind, number, index, *size), count in counts.items():
            function = self._outline[number]
            place = Location(*function.lines[function.blocks[index].line if kind == "copied" else 0])
            if kind == "copied":
                copied = max(largest_bytes / count, 1) if size == [None] else size[0]
                lines[place, "scalar"] += count * self._copy.cycles(math.ceil(copied / WORD_BYTES))
            elif kind == "block" and index == 0:
                lines[place, "control"] += count * self._core.call_cycles
        unknown = [name for function in self._outline for name in function.unknown]
        doubt = f"the cost of {unknown[0]} is not known" if unknown else ""
        if any(arguments[i] is None for i in self.steering if i < len(arguments)):
            doubt = "an argument that steers it is read from memory"
        elif any(key[0] == "loop" and key[3] is None for key in counts):
            doubt = "data decides the trips of a loop"
        elif any(key[0] == "copied" and key[3] is None for key in counts):
            doubt = "data decides the length of a copy"
        return Price(math.ceil(round(sum(lines.values()), 6)), Profile(dict(lines), operations, least), doubt)

    def _passes(self, counts: Counter[Any], largest_bytes: int) -> Iterator[tuple[int, int, int, float]]:
        """A function, one of its blocks, the trips that this makes in a row, and how often it does so."""
        guessed = {key[1:3] for key in counts if key[0] == "loop" and key[3] is None}
        for (kind, number, index, *trips), count in counts.items():
            function, runs = self._outline[number], 1
            if kind == "loop" and len((own := function.loops[index]).blocks) == 1:
                index, runs = own.blocks[0], trips[0] or max(own.least_trips, 1)
            elif kind != "block" or _own_loop(function, index):
                continue
            moved, more = function.blocks[index].bytes_moved, 1.0
            if moved and any(index in function.loops[i].blocks for f, i in guessed if f == number):
                total = counts["block", number, index] * (runs if trips == [None] else 1)
                more = max(largest_bytes / moved / total, 1)
            yield (
                (number, index, math.ceil(runs * more), count)
                if kind == "loop"
                else (number, index, 1, count * more)
            )

    def size_bytes(self) -> float:
        """The program memory that the kernel takes."""
        return sum(
            self._schedule(number, index)[0].size_bytes
            for number, function in enumerate(self._outline)
            for index in range(len(function.blocks))
        )

    def _schedule(self, number: int, index: int) -> tuple[Schedule, int]:
        """Of a block, and how many trips of its loop that holds."""
        if (key := (number, index)) not in self._schedules:
            function = self._outline[number]
            block, own = function.blocks[index], _own_loop(function, index)
            graph = _graph(self._core, block.steps)
            if own is None:
                self._schedules[key] = straight(graph, branch=len(block.successors) > 1), 1
            else:
                self._schedules[key] = self._loop(graph, block, own)
        return self._schedules[key]

    def _loop(self, graph: Graph, block: Block, own: Loop) -> tuple[Schedule, int]:
        if any(entry[1] in ("call", "copy") for entry in block.control):
            return loop(graph, hardware=False), 1
        copies, known_trips = 1, own.known_trips
        if own.may_unroll and own.least_trips < _TRIPS_TO_PIPELINE and known_trips:
            size = len(block.steps) + sum(one.busy for one in graph.instructions())
            fitting = (n for n in range(2, _MOST_COPIES + 1) if n * size <= _MOST_COPIED_STEPS)
            copies = max((n for n in fitting if known_trips % n == 0), default=1)
        least = known_trips // copies or own.least_trips
        return loop(graph, unroll=copies, least_trips=least), copies


def _own_loop(function: Function, block: int) -> Loop | None:
    """The loop that has this block and no other."""
    return next((own for own in function.loops if own.blocks == [block]), None)
