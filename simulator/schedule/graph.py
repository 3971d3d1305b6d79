"""Chooses the instructions for operations on values, as the core compiler does."""

from __future__ import annotations

import math
from collections.abc import Iterable

from herdsim.simulator.device.core import CoreCosts, OpClass
from herdsim.simulator.schedule.instructions import ANY_ARRAY, Instruction, Kind, Unit
from herdsim.simulator.schedule.values import (
    FLOATS,
    FUNCTIONS,
    HALVES,
    Listing,
    Value,
    bits,
    is_accumulator,
    kind_of,
)

_MOVES = ("shuffle", "broadcast", "extract", "insert")
_REDUCTIONS = {"reduce_add": "add", "reduce_mul": "mul", "reduce_max": "logic"}
_MOST_PARTS = 8
_TABLE_LANES = 4


class Graph(Listing):
    """A compiler that `pads` short vectors to the width of a port cannot convert them as it loads or stores them."""

    def __init__(self, core: CoreCosts, *, pads: bool = False) -> None:
        super().__init__(core)
        self._pads = pads
        self._converted: dict[tuple[Value, str], Value] = {}

    def load(
        self,
        dtype: str,
        lanes: int,
        *,
        array: int | None = None,
        aligned: bool = True,
        address: Value | None = None,
    ) -> Value:
        """A vector that is not on a boundary is cut out of two that are."""
        words = self._words(dtype, lanes)
        unit: Unit = "first load" if is_accumulator(dtype) and lanes > 1 else "load"
        extra = not aligned and lanes > 1
        inputs = [address] if address else []
        value = self._emit(
            unit, words + extra, self.core.load_cycles, kind_of(dtype, lanes), dtype, lanes, inputs
        )
        value.parts[0].array = array
        return self.apply("shuffle", dtype, lanes, value) if extra else value

    def store(
        self, value: Value, *, array: int | None = None, aligned: bool = True, address: Value | None = None
    ) -> Value:
        """A vector that is not on a boundary is merged with what is there. The last conversion of one is free."""
        dtype, lanes = value.dtype, value.lanes
        words, inputs = self._words(dtype, lanes), [value]
        if not aligned and lanes > 1:
            around = self.load(dtype, 2 * lanes, array=array, address=address)
            inputs, words = [self.apply("shuffle", dtype, 2 * lanes, value, around)], words + 1
        elif (last := value.parts[0] if len(value.parts) == 1 else None) and self._folds(
            last, "store", lanes
        ):
            last.is_folded = True
            inputs = [Value(dtype, lanes, tuple(one for one, _ in last.operands))]
        stored = self._emit(
            "store",
            words,
            self.core.store_cycles,
            kind_of(dtype, lanes),
            dtype,
            1,
            [*inputs, *filter(None, [address])],
        )
        stored.parts[0].array = array
        return stored

    def matmul(
        self, dtype: str, m: int, k: int, n: int, a: Value, b: Value, total: Value | None = None
    ) -> Value:
        """Adds the product of two small matrices to `total`. `dtype` is the type that the multipliers work in."""
        core, is_float = self.core, dtype in (*FLOATS, "bfp16")
        wide = "f32" if is_float else "acc32"
        if dtype == "bfp16":
            # A block runs along K, so the second factor is transposed first.
            a, b = self.convert(a, dtype), b if b.dtype == dtype else self._blocks_of_columns(b)
        if dtype == "bf16" and "bfp16" in core.macs:
            # Such a core multiplies matrices of bf16 only as blocks. Exact products are sums of elementwise ones.
            for step in range(k):
                total = self._multiply(wide, m * n, [self._spread(one, step, m * n) for one in (a, b)], total)
            return total or a
        rate = core.macs.get("i8" if dtype == "bfp16" and dtype not in core.macs else dtype)
        totals = [total] if total else []
        if rate is None:
            slow = self._scalar_cycles("f32_multiply" if is_float else "integer_multiply", dtype)
            return self._slow(slow, m * k * n, "lanes", wide, m * n, [a, b, *totals])
        latency = self._latency("float_multiply" if is_float else "integer_multiply")
        return self._emit(
            "vector", math.ceil(m * k * n / rate), latency, "matrix", wide, m * n, [a, b], totals
        )

    def apply(self, op: str, dtype: str, lanes: int, *inputs: Value) -> Value:
        """An operation whose result has this type. `fma` takes the sum last."""
        if not inputs and op in ("cast", "convert", "shift", *_REDUCTIONS):
            return self.input(dtype, lanes)  # Its operand is a constant, or undefined.
        if op == "cast":
            parts = tuple(dict.fromkeys(part for value in inputs for part in value.parts))
            return Value(dtype, lanes, parts[-_MOST_PARTS:])
        if op in _REDUCTIONS:
            return self.reduce(_REDUCTIONS[op], dtype, inputs[0])
        if op in _MOVES:
            passes = 1 if op != "shuffle" else self._passes(dtype, lanes)
            return self._emit("move", passes, self._latency("shuffle"), "vector", dtype, lanes, inputs)
        if lanes == 1:
            return self._scalar(op, dtype, inputs)
        if op == "convert":
            return self.convert(inputs[0]._replace(lanes=lanes), dtype)
        if op == "lookup":
            return self._look_up(dtype, lanes, inputs)
        if op in ("mul", "fma"):
            return self._multiply(dtype, lanes, list(inputs[:2]), inputs[2] if len(inputs) > 2 else None)
        if op == "add" and (dtype in FLOATS or is_accumulator(dtype)):
            return self._add(dtype, lanes, inputs)
        if op in FUNCTIONS or op == "div":
            return self._function(op, dtype, lanes, inputs)
        if op == "shift":
            # The only shifter is on the way into an accumulator and out of it.
            return self.convert(self.convert(inputs[0], "acc64" if bits(dtype) > 16 else "acc32"), dtype)
        return self._emit(
            "move", self._passes(dtype, lanes), self._latency("integer"), "vector", dtype, lanes, inputs
        )

    def convert(self, value: Value, dtype: str) -> Value:
        """All users share one conversion. That of an input is made outside, and a load does it on the way."""
        if dtype == value.dtype:
            return value
        if (key := (value, dtype)) not in self._converted:
            self._converted[key] = self._convert(value, dtype)
        return self._converted[key]

    def _convert(self, value: Value, dtype: str) -> Value:
        source, lanes = value.dtype, value.lanes
        if all(not part.unit and part.follows is None for part in value.parts):
            is_exact = bits(dtype) > bits(source) and (source in FLOATS) == (dtype in FLOATS)
            return self.input(dtype, lanes)._replace(narrow=value if is_exact else None)
        if source in HALVES and dtype != "f32":
            return self.convert(self.convert(value, "f32"), dtype)
        if (source in FLOATS) != (dtype in FLOATS) and "bfp16" not in (source, dtype):
            # Adding a large constant moves the bits of a whole number into those of a float, or out of them.
            added = self._add(
                "f32",
                lanes,
                [self.convert(value, "f32" if source in FLOATS else "acc32")._replace(dtype="f32")],
            )
            return self.convert(added._replace(dtype="f32" if dtype in FLOATS else "acc32"), dtype)
        is_half = source in HALVES or dtype in HALVES
        widens = bits(dtype) >= bits(source) and not is_accumulator(source)
        latency = self._latency("convert") * (1 if is_half else 1.5 if widens else 2)
        kind: Kind = "float" if is_half else "vector"
        if widens and len(value.parts) == 1 and self._folds(load := value.parts[0], "load", lanes):
            load.is_folded = True
            unit: Unit = "first load" if is_accumulator(dtype) else "load"
            wide = self._emit(
                unit, load.busy, load.latency + latency - self._latency("convert"), kind, dtype, lanes, ()
            )
            wide.parts[0].operands, wide.parts[0].array = load.operands, load.array
            # It takes the place of the load among the accesses.
            place = next(n for n in reversed(range(len(self._all))) if self._all[n] is load)
            self._all.insert(place, self._all.pop())
            return wide._replace(narrow=value)
        passes = (
            self._words(min(source, dtype, key=bits), lanes) if dtype != "bfp16" else math.ceil(lanes / 64)
        )
        converted = self._emit("move" if widens else "store", passes, latency, kind, dtype, lanes, [value])
        return converted._replace(narrow=value if widens else None)

    def _folds(self, one: Instruction, unit: str, lanes: int) -> bool:
        return one.unit == unit and bool(one.file) and not (self._pads and lanes < self._port_lanes)

    @property
    def _port_lanes(self) -> float:
        """Of 16 bits."""
        return self.core.port_bytes / 2

    def _blocks_of_columns(self, b: Value) -> Value:
        if (key := (b, "columns")) not in self._converted:
            turned = self.apply("shuffle", b.dtype, b.lanes, b)
            self._converted[key] = self.convert(self._multiply("f32", b.lanes, [turned], None), "bfp16")
        return self._converted[key]

    def _spread(self, value: Value, part: int, lanes: int) -> Value:
        if (key := (value, f"part {part}")) not in self._converted:
            self._converted[key] = self.apply("shuffle", value.dtype, lanes, value)
        return self._converted[key]

    def _add(self, dtype: str, lanes: int, inputs: Iterable[Value]) -> Value:
        """The adder works on accumulators."""
        is_float = dtype in FLOATS
        if is_float and ("float_add" not in self.core.vector or dtype == "f64"):
            return self._by_lanes("float_add", dtype, lanes, inputs)
        wide = "f32" if is_float else dtype
        terms = [self.convert(value, wide) for value in inputs]
        latency = self._latency("float_add" if is_float else "integer_multiply")
        passes = math.ceil(lanes / (self.core.float_lanes if is_float else self.core.port_bytes))
        return self.convert(
            self._emit("vector", passes, latency, kind_of(wide, lanes), wide, lanes, (), terms), dtype
        )

    def _multiply(self, dtype: str, lanes: int, factors: list[Value], total: Value | None) -> Value:
        """The multiplier takes 16 bits of each factor at a time, and gives an accumulator."""
        core, is_float = self.core, dtype in FLOATS
        if all(value.narrow for value in factors):
            for value in factors:
                for part in value.parts:
                    part.is_folded = True
            factors = [value.narrow or value for value in factors]
        widths = [bits(value.dtype) for value in factors] or [16]
        wide = (
            "f32"
            if is_float
            else dtype
            if is_accumulator(dtype)
            else "acc64"
            if max(widths) > 16
            else "acc32"
        )
        totals = [self.convert(total, wide)] if total else []
        name: OpClass = (
            "integer_multiply" if not is_float else "f32_multiply" if max(widths) > 16 else "float_multiply"
        )
        if name not in core.vector or "64" in dtype.removeprefix("acc64"):
            return self._by_lanes(name, dtype, lanes, [*factors, *totals])
        passes = math.ceil(lanes / (core.float_lanes if name == "float_multiply" else self._port_lanes))
        if not is_float:
            pieces = math.prod(math.ceil(width / 16) for width in widths)
            passes = pieces * math.ceil(lanes / (16 if max(widths) > 16 else core.port_bytes))
        return self.convert(self._timed("vector", name, passes, wide, lanes, factors, totals), dtype)

    def _function(self, op: str, dtype: str, lanes: int, inputs: tuple[Value, ...]) -> Value:
        name = FUNCTIONS.get(op) or ("float_divide" if dtype in FLOATS else "integer_divide")
        if name not in self.core.vector or "64" in dtype.removeprefix("acc64"):
            return self._by_lanes(name, dtype, lanes, inputs)
        if self._is_emulated(self.core.vector[name]):
            return self._timed("vector", name, math.ceil(lanes / self._port_lanes), dtype, lanes, inputs)
        # The instruction takes 16 lanes of an accumulator, and gives bf16.
        wide = [self.convert(value, "f32") for value in inputs]
        return self.convert(self._timed("move", name, math.ceil(lanes / 16), "bf16", lanes, wide), dtype)

    def _look_up(self, dtype: str, lanes: int, inputs: tuple[Value, ...]) -> Value:
        """Indices become addresses, each load fetches a few entries, and shuffles put those in order."""
        addresses = self.apply("logic", "i32", lanes, self.apply("shuffle", "i32", lanes, *inputs))
        loads = math.ceil(lanes / _TABLE_LANES)
        found = self._emit("second load", loads, self.core.load_cycles, "vector", "i32", lanes, [addresses])
        found.parts[0].array = ANY_ARRAY
        return self.apply("shuffle", dtype, lanes, self.apply("shuffle", "i32", lanes, found))

    def reduce(
        self, op: str, dtype: str, value: Value, results: int = 1, start: Value | None = None
    ) -> Value:
        """A tree: at each level a shuffle brings the upper half of the lanes to the lower."""
        lanes = value.lanes
        if op == "add" and value.dtype in HALVES:
            value = self.convert(value, "f32")
        while lanes > results:
            lanes = math.ceil(lanes / 2)
            half = value._replace(lanes=max(lanes, 2))
            is_own_register = half.size_bytes >= self.core.vector_bytes
            upper = half if is_own_register else self.apply("shuffle", half.dtype, half.lanes, half)
            value = self.apply(op, half.dtype, half.lanes, half, upper)
        value = self.apply("extract", dtype, results, value)
        return self.apply(op, dtype, results, value, start) if start else value
