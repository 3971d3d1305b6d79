"""Follows the branches of a kernel for some scalar arguments, and counts how often each block runs. It sees no data."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from herdsim.simulator.kernels.cycles.outline import Block, Function, Loop, Operand, Outline

Number = int | None
# Steps of the walk, after which a kernel counts as too long to follow. Loops whose trips are alike take only a few.
_MOST_STEPS = 400_000
_MOST_CALLS_DEEP = 40


class TooLong(Exception):
    pass


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_SIGNED: dict[str, Callable[..., int]] = {
    "same": lambda a: a,
    "step": lambda a, index, size: a + index * size,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": lambda a, b: a << (b & 63),
    "ashr": lambda a, b: a >> (b & 63),
    "sdiv": _quotient,
    "srem": lambda a, b: a - b * _quotient(a, b),
    "smin": min,
    "smax": max,
    "abs": lambda a, _: abs(a),
}
_UNSIGNED: dict[str, Callable[..., int]] = {
    "lshr": lambda a, b: a >> (b & 63),
    "udiv": operator.floordiv,
    "urem": operator.mod,
    "umin": min,
    "umax": max,
    "usub.sat": lambda a, b: max(a - b, 0),
}


def _comparison(name: str) -> Callable[..., int]:
    holds = getattr(operator, name)
    return lambda a, b: -holds(a, b)


_SIGNED |= {name: _comparison(name) for name in ("eq", "ne")}
_SIGNED |= {f"s{name}": _comparison(name) for name in ("lt", "le", "gt", "ge")}
_UNSIGNED |= {f"u{name}": _comparison(name) for name in ("lt", "le", "gt", "ge")}


def _compute(op: str, bits: int, operands: list[Any]) -> Number:
    """Numbers are kept signed, so that true is -1."""
    if op == "select":
        if operands[0] is None:
            return operands[1] if operands[1] == operands[2] else None
        return operands[1 if operands[0] else 2]
    if None in operands:
        settling = {"and": 0, "or": -1}.get(op)
        return settling if settling in operands else None
    size = 1 << bits
    try:
        value = _SIGNED[op](*operands) if op in _SIGNED else _UNSIGNED[op](*(x % size for x in operands))
    except ZeroDivisionError:
        return None
    return (value + size // 2) % size - size // 2


class _Turning:
    """A loop that is under way."""

    def __init__(self, number: int, loop: Loop) -> None:
        self.number, self.loop, self.trips = number, loop, 0
        self.is_guessed = False
        self.gaps: list[Number] = []
        self.before: tuple[int, dict[str, Number]] | None = None


class Counts:
    """`counts` has these keys, with the numbers of a function and of one of its blocks or loops:

    ("block", function, block) for the runs of a block, ("copied", function, block, bytes) for its calls of the
    library's copy; and ("loop", function, loop, trips) for the runs of a loop. The last part is None if data decides.
    """

    def __init__(self, outline: Outline, arguments: Sequence[Number], most_steps: int = _MOST_STEPS) -> None:
        self._journal: list[tuple[Any, int]] = []
        self._functions, self._steps_left = outline, most_steps
        self._call(0, arguments, 0)
        self.counts = self._since(0)

    def _note(self, *key: Any) -> None:
        self._journal.append((key, 1))

    def _since(self, start: int) -> Counter[Any]:
        counts = Counter[Any]()
        for key, count in self._journal[start:]:
            counts[key] += count
        return counts

    def _call(self, number: int, arguments: Sequence[Number], depth: int) -> None:
        if depth > _MOST_CALLS_DEEP:
            raise TooLong
        function = self._functions[number]
        values: dict[Operand, Number] = dict(zip(function.parameters, arguments, strict=False))
        heads = {loop.blocks[0]: (index, loop) for index, loop in enumerate(function.loops)}
        turning: list[_Turning] = []
        index, previous = 0, 0

        def value(operand: Operand) -> Number:
            if isinstance(operand, str):
                return 1 << 44 if operand[0] == "@" else values.get(operand)
            return operand

        while True:
            block = function.blocks[index]
            while turning and index not in turning[-1].loop.blocks:
                ended = turning.pop()
                self._note("loop", number, ended.number, None if ended.is_guessed else ended.trips)
            arrived = {
                name: value(operand) for name, operand in block.arrivals.get(str(previous), {}).items()
            }
            if index in heads:
                if not turning or turning[-1].loop.blocks[0] != index:
                    turning.append(_Turning(*heads[index]))
                self._begin_trip(turning[-1], arrived)
            values.update(arrived.items())
            self._note("block", number, index)
            self._steps_left -= 4 + len(block.control)
            if self._steps_left < 0:
                raise TooLong
            for result, op, bits, *operands in block.control:
                if op == "call":
                    self._call(bits, list(map(value, operands)), depth + 1)
                elif op == "copy":
                    size = value(operands[0])
                    self._note("copied", number, index, None if size is None else max(size, 0))
                else:
                    values[result] = _compute(op, bits, list(map(value, operands)))
            if not block.successors:
                return
            previous, condition = index, value(block.condition)
            if condition is None:
                index = block.likely
            else:
                index = block.successors[block.cases.index(condition) + 1 if condition in block.cases else 0]
            if turning and previous == (current := turning[-1]).loop.test:
                current.is_guessed = condition is None
                if current.loop.compared and current.trips < 3:
                    current.gaps.append(_compute("sub", 64, list(map(value, current.loop.compared))))

    def _begin_trip(self, turning: _Turning, counters: dict[str, Number]) -> None:
        """Two trips show how a loop goes on, if all are alike. Then all but its last few are added up at once."""
        turning.trips += 1
        if turning.trips == 2 and turning.loop.compared:
            turning.before = len(self._journal), dict(counters)
        if turning.trips != 3 or turning.before is None or len(turning.gaps) != 2:
            return
        (first, second), (start, earlier) = turning.gaps, turning.before
        if first is None or second is None or first == second:
            return
        if (skipped := second // (first - second) - 2) > 0:
            turning.trips += skipped
            self._journal += [(key, count * skipped) for key, count in self._since(start).items()]
            for name, now in counters.items():
                then = earlier[name]
                counters[name] = None if now is None or then is None else now + (now - then) * skipped


def trips_of(
    body: Block, loop: Loop, entry: dict[str, Operand], before: list[list[Any]], given: dict[str, int]
) -> int | None:
    """Of a loop of one block by itself. `before` computes its bounds from what is `given`."""
    again = [1 if successor == loop.blocks[0] else 2 for successor in body.successors]
    control = [step for step in body.control if step[0]]
    arrivals = {"0": entry, "1": body.arrivals.get(str(loop.blocks[0]), {})}
    blocks = [
        Block([], {}, before, 0, [], [1], 1, 0, 0),
        body._replace(arrivals=arrivals, control=control, successors=again, likely=2),
        Block([], {}, [], 0, [], [], 0, 0, 0),
    ]
    function = Function(list(given), [], blocks, [loop._replace(blocks=[1], test=1)], [], [])
    try:
        counts = Counts([function], list(given.values()), most_steps=_MOST_STEPS >> 8).counts
    except TooLong:
        return None
    return next((key[3] for key in counts if key[0] == "loop"), None)
