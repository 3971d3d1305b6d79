"""Values, and the list of instructions that make them, with the latency and the passes of each."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable, Iterable
from functools import cache
from typing import NamedTuple

from herdsim.simulator.device.core import CoreCosts, OpClass
from herdsim.simulator.schedule.instructions import Instruction, Kind, Origin, Unit

FLOATS = ("bf16", "f16", "f32", "f64")
HALVES = ("bf16", "f16")
FUNCTIONS: dict[str, OpClass] = {
    **dict.fromkeys(("tanh", "exp2"), "tanh"),
    **dict.fromkeys(("rsqrt", "inv", "sqrt"), "rsqrt"),
    "exp": "exp",
    "library": "library",
}
# A scalar operation that takes longer than this many lengths of the pipeline is a call of the compiler's library.
_CALL_PIPELINES = 4


class Value(NamedTuple):
    """`parts` are the instructions whose registers hold it. `narrow` is the value that it was widened from."""

    dtype: str
    lanes: int
    parts: tuple[Instruction, ...]
    narrow: Value | None = None

    @property
    def size_bytes(self) -> float:
        return self.lanes * bits(self.dtype) / 8


@cache
def bits(dtype: str) -> int:
    """A block float has 8 bits and its share of an exponent."""
    return 9 if dtype == "bfp16" else int(re.sub(r"\D", "", dtype) or 32)


def is_accumulator(dtype: str) -> bool:
    return dtype == "f32" or dtype.startswith("acc")


def kind_of(dtype: str, lanes: int) -> Kind:
    return "scalar" if lanes == 1 else "float" if dtype in FLOATS else "vector"


class Listing:
    """Code without a branch. Each instruction gets the `tag` that is set when it is added."""

    def __init__(self, core: CoreCosts) -> None:
        self.core = core
        self.tag: Hashable = None
        self._all: list[Instruction] = []

    def instructions(self) -> list[Instruction]:
        """In program order, without those that were folded into all their users."""
        needed = {part for one in self._all for part in one.follows or ()}
        kept = []
        for one in reversed(self._all):
            if one in needed or (one.unit and not one.is_folded) or one.follows:
                kept.append(one)
                needed.update(operand for operand, _ in one.operands)
        return kept[::-1]

    def input(self, dtype: str, lanes: int) -> Value:
        """A value that is made before this code, and so outside any loop of it."""
        return self._emit("", 0, 0, "scalar", dtype, lanes, ())

    def carried(self, dtype: str, lanes: int) -> Value:
        """A value from the trip before, which `carry` names."""
        value = self.input(dtype, lanes)
        value.parts[0].follows = ()
        return value

    def carry(self, carried: Value, following: Value) -> None:
        carried.parts[0].follows = following.parts

    def _scalar(self, op: str, dtype: str, inputs: tuple[Value, ...]) -> Value:
        floats = [one for one in (dtype, *(value.dtype for value in inputs)) if one in FLOATS]
        name: OpClass = FUNCTIONS.get(op, "integer")
        if op == "div":
            name = "float_divide" if floats else "integer_divide"
        elif op in ("mul", "fma"):
            name = (
                "integer_multiply" if not floats else "float_multiply" if dtype in HALVES else "f32_multiply"
            )
        elif floats and (op == "add" or (op == "convert" and (len(floats) == 1 or dtype in HALVES))):
            name = "float_add"  # Whatever rounds goes through a lane of the vector unit.
        elif op == "convert":
            name = "convert" if floats else "integer"
        return self._slow(self._scalar_cycles(name, *floats), 1, "software", dtype, 1, inputs)

    def _by_lanes(self, name: OpClass, dtype: str, lanes: int, inputs: Iterable[Value]) -> Value:
        return self._slow(self._scalar_cycles(name, dtype), lanes, "lanes", dtype, lanes, inputs)

    def _scalar_cycles(self, name: OpClass, *dtypes: str) -> float:
        return self.core.scalar[name] * (2 if "f64" in dtypes else 1)

    def _slow(
        self, latency: float, times: int, kind: Kind, dtype: str, lanes: int, inputs: Iterable[Value]
    ) -> Value:
        """A scalar operation, several times over. For a vector, each lane is also taken out and put back."""
        if latency > _CALL_PIPELINES * self.core.pipeline_cycles:
            call = self._emit("scalar", 1, latency * times, kind, dtype, lanes, inputs)
            call.parts[0].is_call = True
            return call
        busy = max(1, latency - self.core.pipeline_cycles) + (lanes > 1)
        return self._emit(
            "scalar",
            busy * times,
            max(latency - busy + 1, 1),
            kind if lanes > 1 else "scalar",
            dtype,
            lanes,
            inputs,
        )

    def _timed(
        self,
        unit: Unit,
        name: OpClass,
        passes: int,
        dtype: str,
        lanes: int,
        inputs: Iterable[Value],
        totals: Iterable[Value] = (),
    ) -> Value:
        """What takes longer than the pipeline is a sequence of instructions, which holds the unit meanwhile."""
        latency = self.core.vector[name]
        busy = max(1, latency - self.core.pipeline_cycles)
        kind = "emulated" if self._is_emulated(latency) else kind_of(dtype, lanes)
        return self._emit(unit, passes * busy, latency - busy + 1, kind, dtype, lanes, inputs, totals)

    def _is_emulated(self, latency: float) -> bool:
        return latency > self.core.pipeline_cycles + 1

    def _latency(self, name: OpClass) -> float:
        return self.core.vector.get(name, self.core.scalar[name])

    def _words(self, dtype: str, lanes: int) -> int:
        return max(1, math.ceil(lanes * bits(dtype) / 8 / self.core.port_bytes))

    def _passes(self, dtype: str, lanes: int) -> int:
        return max(1, math.ceil(lanes * bits(dtype) / 8 / self.core.vector_bytes))

    def _emit(
        self,
        unit: Unit,
        busy: float,
        latency: float,
        kind: Kind,
        dtype: str,
        lanes: int,
        inputs: Iterable[Value],
        totals: Iterable[Value] = (),
    ) -> Value:
        """`totals` are accumulators, which the vector unit reads late."""
        late = self.core.accumulator_read_cycles
        operands = [(part, 0.0) for value in inputs for part in value.parts]
        operands += [(part, late) for value in totals for part in value.parts]
        one = Instruction(unit, busy, latency, Origin(self.tag, kind), operands)
        value = Value(dtype, lanes, (one,))
        if lanes > 1:
            one.file, one.size_bytes = "accumulator" if is_accumulator(dtype) else "vector", value.size_bytes
        self._all.append(one)
        return value
