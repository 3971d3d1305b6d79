"""Shows that the trips of a loop, or the points of a launch, do the same but for where their data lies.

A counter may move addresses, as long as they stay in bounds and meet the same other accesses. Whatever else it decides,
such as a branch, a size or a kernel's cycles, has to come round again, or to change only at trips that are known.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from herdsim.simulator.engine.binary import Binary
from herdsim.simulator.engine.footprints import Use, Uses
from herdsim.simulator.engine.memory import Handle
from herdsim.simulator.engine.trips import Countdown
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program import model
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.model import Instruction, Launch, Loop
from herdsim.simulator.program.queries import address
from herdsim.simulator.program.ranges import Ranges, bounds, loop_range

if TYPE_CHECKING:
    from fractions import Fraction

_COMPARISONS = "==", "!=", "<", "<="
_DIVISIONS = "floordiv", "ceildiv", "div"


class Alike(NamedTuple):
    """Trips do the same if their counters differ by a multiple of `period`, and none of `breaks` lies between."""

    period: int
    breaks: list[tuple[int, int]]
    rotation: int

    def multiple(self, loop: Countdown) -> int:
        """After how many trips all comes round again. The tokens that the loop carries take `rotation`."""
        return math.lcm(self.period // math.gcd(self.period, loop.values.step), self.rotation)

    def stretches(self, loop: Countdown) -> Iterator[range]:
        """The runs of trips without a break."""
        first, (start, step) = 0, (loop.values.start, loop.values.step)
        for low, high in sorted(self.breaks):
            yield range(first, min(-((start - low) // step), loop.total))
            first = max(first, (high - start) // step + 1)
        yield range(first, loop.total)


class _Drift(NamedTuple):
    """Each time that the counter goes up by `period`, a value goes up by `period` times `slope`."""

    period: int
    slope: Fraction


class _Unlike(Exception):
    pass


class Uniformity:
    """The proofs for one configuration. `registers` are those that the dispatch began with."""

    def __init__(
        self,
        program: model.Program,
        binary: Binary,
        configuration: model.Configuration,
        registers: Mapping[str, Any],
    ) -> None:
        self._program, self._binary, self._configuration = program, binary, configuration
        self._given = _given(registers)
        self._known: dict[Loop | Launch, Alike | None] = {}

    def begin_dispatch(self, registers: Mapping[str, Any]) -> None:
        """The proofs hold for as long as the scalars and the sizes stay the same."""
        if (given := _given(registers)) != self._given:
            self._given, self._known = given, {}
            for name in ("_ranges", "_uses"):
                vars(self).pop(name, None)

    @functools.cached_property
    def _ranges(self) -> dict[Instruction, Ranges]:
        """For each instruction, the values of the scalar arguments and of the counters around it."""
        scalars = {name: range(n, n + 1) for name, n in self._given[0].items()}
        return dict(_with_ranges(self._program.body, scalars))

    @functools.cached_property
    def _uses(self) -> Uses:
        return Uses(self._program, self._configuration, self._ranges, self._given[1])

    def of(self, scope: Loop | Launch) -> Alike | None:
        if scope not in self._known:
            try:
                self._known[scope] = self._prove(scope)
            except _Unlike:
                self._known[scope] = None
        return self._known[scope]

    @property
    def has_found_unlike(self) -> bool:
        return None in self._known.values()

    def turns(self, loop: Countdown, step: int, oldest: int | None = None) -> int:
        """How many more times a loop can do what it did in its last `step` trips, and since the trip `oldest`."""
        alike = self.of(loop.scope)
        if alike is None or step < 0 or step % alike.multiple(loop):
            return 0
        first = loop.begun - step - 1 if oldest is None else oldest
        ends = (trips.stop for trips in alike.stretches(loop) if first in trips)
        return max(0, (next(ends, 0) - loop.spare - loop.begun) // step)

    def phase(self, loop: Countdown, number: int) -> int:
        """Where a trip stands among those that differ, as far as that has been proved."""
        alike = self._known.get(loop.scope)
        return number % alike.multiple(loop) if alike else 0

    def _prove(self, scope: Loop | Launch) -> Alike:
        names = {scope.variable} if isinstance(scope, Loop) else set(scope.ids)
        inside = dict.fromkeys(model.walk(scope.body))
        period, rotation, breaks = 1, 1, list[tuple[int, int]]()
        for entry in inside:
            ranges = self._ranges[entry]
            # Tokens that change places look alike on each trip, and only the number of trips says where each ends up.
            if isinstance(entry, model.Assign):
                pairs = zip(entry.registers, entry.values, strict=True)
                moved = sum(value in entry.registers and value != register for register, value in pairs)
                rotation = math.lcm(rotation, *range(1, moved + 1))
            for expr in self._deciding(entry, names):
                period = math.lcm(period, _period(expr, names, ranges, breaks))
            for operand in model.operands(entry):
                if names.isdisjoint(ex.variables(address(operand.view))):
                    continue
                use = Use(entry, operand, ranges)
                if not self._uses.is_always_valid(use):
                    raise _Unlike
                if not self._uses.meets_the_same(use, scope, names, inside):
                    period = math.lcm(period, _period(address(operand.view), names, ranges, breaks))
        return Alike(period, breaks, rotation)

    def _deciding(self, entry: Instruction, names: set[str]) -> list[Expr]:
        """What an instruction works out from the counter that bears on timing or on a check, but for addresses."""
        if isinstance(entry, model.Transfer):
            found = [*entry.indices, entry.destination or 0]
        elif isinstance(entry, model.Compute):
            given = enumerate(entry.inputs)
            moving = {i: e for i, e in given if not isinstance(e, model.Operand) and names & ex.variables(e)}
            found = [expr for i, expr in moving.items() if i in self._binary.steering_inputs(entry)]
        else:
            found = model.expressions(entry)
        found += (e for view, *_ in model.operands(entry) for e in (*view.sizes, *view.strides))
        return [expr for expr in found if names & ex.variables(expr)]


def _given(registers: Mapping[str, Any]) -> tuple[dict[str, int], dict[str, int]]:
    """The integers among the arguments, and the sizes in bytes of the buffers."""
    sizes = {name: one.storage.contents.size_bytes for name, one in registers.items() if type(one) is Handle}
    return {name: one for name, one in registers.items() if type(one) is int}, sizes


def _with_ranges(body: list[Instruction], ranges: Ranges) -> Iterator[tuple[Instruction, Ranges]]:
    for entry in body:
        yield entry, ranges
        own: dict[str, range | None] = {}
        if isinstance(entry, Loop):
            own[entry.variable] = loop_range(entry.lower, entry.upper, entry.step, ranges)
        elif isinstance(entry, model.Herd | Launch):
            own = {i: loop_range(0, size, 1, ranges) for i, size in zip(entry.ids, entry.shape, strict=True)}
        inner = {**ranges, **{name: values for name, values in own.items() if values is not None}}
        for block in model.bodies(entry):
            yield from _with_ranges(block, inner)


def _period(expr: Expr, names: set[str], ranges: Ranges, breaks: list[tuple[int, int]]) -> int:
    """How soon a value comes round again, between the `breaks` that this adds."""
    if len(names) > 1 or (drift := _drift(expr, min(names), ranges, breaks)).slope:
        raise _Unlike
    return drift.period


def _drift(expr: Expr, name: str, ranges: Ranges, breaks: list[tuple[int, int]]) -> _Drift:
    # Few runs get here, and the import brings in `decimal`.
    from fractions import Fraction

    if not isinstance(expr, tuple) or name not in ex.variables(expr):
        return _Drift(1, Fraction(expr == name))
    operator, *operands = expr
    known_breaks = len(breaks)
    parts = [_drift(operand, name, ranges, breaks) for operand in operands]
    period, (a, b, *_) = math.lcm(*(part.period for part in parts)), parts
    if operator == "+" or not any(part.slope for part in parts):
        return _Drift(period, a.slope + b.slope)
    if operator in _COMPARISONS:
        first = ranges[name].start if name in ranges else 0
        rest = bounds(ex.substitute(ex.sub(*operands), {name: first}), ranges)
        if period > 1 or rest is None or len(breaks) > known_breaks:
            raise _Unlike
        if slope := a.slope - b.slope:
            roots = [first - end / slope for end in rest]
            breaks.append((math.floor(min(roots)), math.ceil(max(roots))))
        return _Drift(1, Fraction(0))
    left, right = (bounds(operand, ranges) for operand in operands[:2])
    if operator in ("min", "max") and left and right:
        # One that never takes its other side is common, as the size of a last tile that turns out to be whole.
        lesser = a if left[1] <= right[0] else b if right[1] <= left[0] else None
        if lesser is not None:
            return lesser if operator == "min" else b if lesser is a else a
    if operator == "*" and isinstance(operands[0], int):
        return _Drift(period, b.slope * operands[0])
    constant = operands[1]
    if not isinstance(constant, int):
        raise _Unlike
    if operator == "*":
        return _Drift(period, a.slope * constant)
    keeps_all = (
        operator == "and" and left and 0 <= left[0] <= left[1] <= constant and not constant & constant + 1
    )
    if keeps_all or (operator == "wrap" and bounds(expr, ranges)):
        return a
    if operator == "shl":
        return _Drift(period, a.slope * (1 << (constant & 63)))
    divisor = {"shr": 1 << (constant & 63), "and": 1 << constant.bit_length()}.get(operator, constant)
    if constant < 0 or not divisor or (operator in ("div", "rem") and (not left or left[0] < 0)):
        raise _Unlike
    period *= (a.slope * period / divisor).denominator
    if operator in (*_DIVISIONS, "shr"):
        return _Drift(period, a.slope / divisor)
    if operator in ("mod", "rem", "and"):
        return _Drift(period, Fraction(0))
    raise _Unlike
