"""What a run of core code is charged for, and the profile that this adds up to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from herdsim.simulator.diagnostics import Location

# Time is counted in whole fractions of a cycle, so that the order of adding it up cannot matter.
_TICKS_PER_CYCLE = 3600
_MOST_BILLS = 256

# For each kind of code: the part of the model that it rests on, and why it is slow.
_KINDS = {
    "float": ("core.vector_loop", ""),
    "control": ("core.vector_loop", ""),
    "vector": ("core.other_vector", ""),
    "emulated": ("core.other_vector", "emulated with several vector instructions"),
    "spill": ("core.other_vector", "more values than registers"),
    "matrix": ("core.matrix", ""),
    "scalar": ("core.scalar", ""),
    "scalar product": ("core.scalar", "scalar loops, since its tiles are not packed for the matrix unit"),
    "software": ("core.library", "done in software: the scalar unit has no such instruction"),
    "lanes": ("core.library", "done one lane at a time: the vector unit has no such instruction"),
}
NOTES = {kind: note for kind, (_, note) in _KINDS.items() if note}


class Item(NamedTuple):
    """A line, and the kind of its code. `kernel` is the family of the external function that the line is part of,
    and `call` is where that is called.
    """

    location: Location
    kind: str
    kernel: str = ""
    call: Location | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Charge:
    """The price of one trip, branch or call. `weights` divide it. `least_cycles` is at the peak rate."""

    cycles: float
    weights: Mapping[Item, float]
    operations: float = 0
    least_cycles: float = 0


class CodeProfile(NamedTuple):
    """One run of some code. `by_part` has its cycles by the part of the model, and `notes` say why a line is slow.

    `in_kernels` has the cycles of external functions again, by call and by their own lines.
    """

    by_line: dict[Location, float]
    notes: dict[Location, str]
    by_part: dict[str, float]
    operations: float
    least_cycles: float
    in_kernels: dict[Item, float]


class Bill:
    """How often each charge was made. It adds and multiplies like a number, and the number 0 is an empty one."""

    __slots__ = ("_counts",)

    def __init__(self, counts: dict[Charge, int]) -> None:
        self._counts = counts

    def __add__(self, other: Bill | Literal[0]) -> Bill:
        return Bill(self._counts.copy()).__iadd__(other)

    __radd__ = __add__

    def __iadd__(self, other: Bill | Literal[0]) -> Bill:
        counts = self._counts
        for charge, count in other._counts.items() if other else ():
            counts[charge] = counts.get(charge, 0) + count
        return self

    def __mul__(self, times: int) -> Bill:
        return Bill({charge: count * times for charge, count in self._counts.items()})

    @property
    def cycles(self) -> int:
        ticks = sum(round(charge.cycles * _TICKS_PER_CYCLE) * count for charge, count in self._counts.items())
        return -(-ticks // _TICKS_PER_CYCLE)

    def profile(self, scale: float = 1) -> CodeProfile:
        items = defaultdict[Item, float](float)
        for charge, count in self._counts.items():
            whole = sum(charge.weights.values())
            for item, weight in charge.weights.items() if whole * charge.cycles * count else ():
                items[item] += scale * charge.cycles * count * weight / whole
        lines, parts = defaultdict[Location, float](float), defaultdict[str, float](float)
        for (location, kind, kernel, _), cycles in items.items():
            lines[location] += cycles
            parts[f"kernels.{kernel}" if kernel else _KINDS[kind][0]] += cycles
        notes = {
            item.location: NOTES[item.kind]
            for item in sorted(items, key=items.__getitem__)
            if item.kind in NOTES and items[item] >= lines[item.location] / 3
        }
        operations = sum(charge.operations * count for charge, count in self._counts.items())
        least = sum(charge.least_cycles * count for charge, count in self._counts.items())
        in_kernels = {item: cycles for item, cycles in items.items() if item.call}
        return CodeProfile(dict(lines), notes, dict(parts), scale * operations, scale * least, in_kernels)


class Bills:
    """The first bill of each length that a piece of code has had. Past a few hundred lengths, the nearest stands in."""

    def __init__(self) -> None:
        self._bills: dict[int, Bill] = {}
        self._profiles: dict[int, CodeProfile] = {}

    def settle(self, bill: Bill) -> int:
        """Its cycles."""
        cycles = bill.cycles
        if len(self._bills) < _MOST_BILLS:
            self._bills.setdefault(cycles, bill)
        return cycles

    def parts(self) -> dict[str, float]:
        """The weight of each part of the model, in a run of middling length."""
        profile = self.profile(sorted(self._bills)[len(self._bills) // 2]) if self._bills else None
        return profile.by_part if profile else {}

    def profile(self, cycles: int) -> CodeProfile | None:
        if cycles not in self._profiles and self._bills:
            nearest = min(self._bills, key=lambda known: abs(known - cycles))
            self._profiles[cycles] = self._bills[nearest].profile(cycles / nearest if nearest else 1)
        return self._profiles.get(cycles)
