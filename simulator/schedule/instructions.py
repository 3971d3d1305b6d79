"""The instructions of a core, as far as their timing goes."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

# Only the first load port fills an accumulator, and only the second reads a table.
Unit = Literal["", "load", "first load", "second load", "store", "scalar", "move", "vector"]
Kind = Literal["float", "vector", "matrix", "scalar", "software", "lanes", "emulated", "spill"]
ANY_ARRAY = -1


class Origin(NamedTuple):
    """The tag of the operation that an instruction comes from, and what kind of code that became.

    `float` is native arithmetic on vectors of floats, and `vector` any other vector instruction. `software` is a call
    of the compiler's library, `lanes` a vector done an element at a time, and `emulated` a sequence of instructions.
    """

    tag: Any
    kind: Kind


@dataclass(slots=True, eq=False)
class Instruction:
    """It holds its unit for `busy` cycles, and its result comes `latency` cycles after the last of them begins.

    One without a unit stands for a value from outside, or from the trip before if it `follows` others. Each operand has
    how many cycles after the start it is read. Accesses to one `array` keep their order. Nothing overlaps a call.
    """

    unit: Unit
    busy: float
    latency: float
    origin: Origin
    operands: list[tuple[Instruction, float]] = field(default_factory=list)
    file: Literal["", "vector", "accumulator"] = ""
    size_bytes: float = 0
    array: int | None = None
    is_call: bool = False
    is_folded: bool = False
    follows: tuple[Instruction, ...] | None = None


Weights = defaultdict[Origin, float]
