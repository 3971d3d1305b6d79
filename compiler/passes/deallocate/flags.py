"""Truth values that may be known only at run time, and the `i1` values that compute and carry them.

Flags are built as formulas first. Those that turn out constant on every path never reach the program.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterable
from functools import reduce
from typing import Any

from herdsim.compiler.ir.attributes import Number
from herdsim.compiler.ir.ops import Block, Op, Value, constant_of
from herdsim.compiler.ir.types import I1, FunctionType
from herdsim.compiler.passes.buffer_flow import Join, values_of


class Flag:
    """A node of a formula. Equal nodes are one object."""

    __slots__ = ("kind", "parts")

    def __init__(self, kind: str, *parts: Any) -> None:
        self.kind, self.parts = kind, parts


TRUE, FALSE = Flag("true"), Flag("false")


class Port:
    """A flag that passes through a join."""

    def __init__(self, join: Join, name: str) -> None:
        self.join, self.name = join, name
        self.incoming: list[Flag] = []
        """Its value on each edge."""
        self.outcomes: set[bool] = set()
        self.values: dict[Op | Block, Value] = {}


class Flags:
    """Build formulas, then `solve`, then `emit` those that are wanted, then `connect`."""

    def __init__(self, check_extensible: Callable[[Join], None]) -> None:
        self._check_extensible = check_extensible
        self._nodes: dict[tuple[Any, ...], Flag] = {}
        self._ports: dict[Hashable, Port] = {}
        self._undefined: deque[tuple[Port, Callable[[Op], Flag]]] = deque()
        self._folded: dict[Flag, Flag] = {}
        self._placed: dict[tuple[Any, ...], Port] = {}
        self._unconnected: deque[Port] = deque()
        self._emitted: dict[tuple[Flag, Op], Value] = {}

    def _node(self, *key: Any) -> Flag:
        if key not in self._nodes:
            self._nodes[key] = Flag(*key)
        return self._nodes[key]

    def of(self, condition: Value) -> Flag:
        known = constant_of(condition)
        return self._node("value", condition) if known is None else TRUE if known else FALSE

    def negation(self, flag: Flag) -> Flag:
        if flag in (TRUE, FALSE):
            return FALSE if flag is TRUE else TRUE
        return flag.parts[0] if flag.kind == "not" else self._node("not", flag)

    def _combine(self, kind: str, a: Flag, b: Flag) -> Flag:
        decisive, neutral = (FALSE, TRUE) if kind == "andi" else (TRUE, FALSE)
        if decisive in (a, b) or a is self.negation(b):
            return decisive
        return b if a in (neutral, b) else a if b is neutral else self._node(kind, a, b)

    def both(self, a: Flag, b: Flag) -> Flag:
        return self._combine("andi", a, b)

    def either(self, flags: Iterable[Flag]) -> Flag:
        return reduce(lambda a, b: self._combine("ori", a, b), flags, FALSE)

    def choice(self, condition: Flag, a: Flag, b: Flag) -> Flag:
        return a if a is b else self.either([self.both(condition, a), self.both(self.negation(condition), b)])

    def carried(
        self, join: Join, key: Hashable, name: str, on_edge: Callable[[Op], Flag], at: Op | Block
    ) -> Flag:
        """The flag that is `on_edge(op)` on each edge of a join, as the target `at` sees it."""
        if (join, key) not in self._ports:
            self._ports[join, key] = Port(join, name)
            self._undefined.append((self._ports[join, key], on_edge))
        return self._node("port", self._ports[join, key], at)

    def solve(self) -> None:
        """Find the values that each port can take. Starting from none sees constants through loops."""
        while self._undefined:
            port, on_edge = self._undefined.popleft()
            port.incoming = [on_edge(op) for op in port.join.edges]
        changed = True
        while changed:
            changed = False
            seen: dict[Flag, set[bool]] = {TRUE: {True}, FALSE: {False}}
            for port in reversed(self._ports.values()):
                before = len(port.outcomes)
                port.outcomes = port.outcomes.union(*(self._outcomes(flag, seen) for flag in port.incoming))
                changed |= len(port.outcomes) > before

    def _outcomes(self, flag: Flag, seen: dict[Flag, set[bool]]) -> set[bool]:
        if flag.kind == "port":
            return flag.parts[0].outcomes
        if flag not in seen:
            if flag.kind == "value":
                seen[flag] = {True, False}
            elif flag.kind == "not":
                seen[flag] = {not a for a in self._outcomes(flag.parts[0], seen)}
            else:
                left, right = (self._outcomes(part, seen) for part in flag.parts)
                seen[flag] = {a and b if flag.kind == "andi" else a or b for a in left for b in right}
        return seen[flag]

    def fold(self, flag: Flag) -> Flag:
        """The flag without the ports that `solve` found constant."""
        if flag not in self._folded:
            folded = flag
            if flag.kind == "port" and len(flag.parts[0].outcomes) < 2:
                folded = TRUE if True in flag.parts[0].outcomes else FALSE
            elif flag.kind == "not":
                folded = self.negation(self.fold(flag.parts[0]))
            elif flag.kind in ("andi", "ori"):
                folded = self._combine(flag.kind, self.fold(flag.parts[0]), self.fold(flag.parts[1]))
            self._folded[flag] = folded
        return self._folded[flag]

    def emit(self, flag: Flag, before: Op) -> Value:
        """An `i1` for the flag, computed just before an op."""
        flag = self.fold(flag)
        if flag.kind == "value":
            return flag.parts[0]
        if flag.kind == "port":
            return self._place(flag.parts[0]).values[flag.parts[1]]
        if (flag, before) not in self._emitted:
            if flag in (TRUE, FALSE):
                op = Op("arith.constant", [], [I1], {"value": Number(int(flag is TRUE), I1)})
                op.result.name = flag.kind
            else:
                name, parts = ("xori", (*flag.parts, TRUE)) if flag.kind == "not" else (flag.kind, flag.parts)
                op = Op(f"arith.{name}", [self.emit(part, before) for part in parts], [I1])
            op.location = before.location
            before.insert_before(op)
            self._emitted[flag, before] = op.result
        return self._emitted[flag, before]

    def _place(self, port: Port) -> Port:
        """Give the join's targets a value for the port, unless they have one for an equal port."""
        key = (port.join, *map(self.fold, port.incoming))
        if key not in self._placed:
            self._check_extensible(port.join)
            for owner in port.join.targets:
                port.values[owner] = Value(I1, owner, port.name)
                values_of(owner).append(port.values[owner])
            self._placed[key] = port
            self._unconnected.append(port)
        return self._placed[key]

    def connect(self) -> None:
        """Pass a value along every edge for each port that `emit` has used."""
        while self._unconnected:
            port = self._unconnected.popleft()
            for op, flag in zip(port.join.edges, port.incoming, strict=True):
                value = self.emit(flag, op)
                op.operands.append(value)
                if op.segments:
                    op.segments[-1] += 1
            if port.join.op.name == "func.func":
                _add_result(port.join.op)


def _add_result(function: Op) -> None:
    signature = function.attributes["function_type"]
    function.attributes["function_type"] = FunctionType(signature.inputs, (*signature.results, I1))
    if "res_attrs" in function.attributes:
        function.attributes["res_attrs"] += ({},)
