"""What straight-line core code costs.

The AIE compiler does not overlap the trips of the loops that it generates. So a run of instructions takes as
long as its longest chain of dependences, or as its busiest issue slot if that is longer. Loops around the
matrix unit are pipelined, and take only the latter.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from herdsim.simulator.device.core import AIR_RUNNER_OPS_PER_CYCLE, CoreCosts, OpClass
from herdsim.simulator.program.code import PURE, Block, Code, Contraction, CoreInstruction, ValueType
from herdsim.simulator.program.dtypes import bits, is_float
from herdsim.simulator.program.opcodes import ELEMENTWISE, FLOAT_FOLDS

Shape = tuple[int, ...]

WHOLE_BUFFER = frozenset({"fill", "copy", "matmul"})

_FREE = frozenset({"reshape", "repack", "bitcast"})


class Cost(NamedTuple):
    """How long an instruction holds its issue slot, and how long its result takes."""

    slot: str = ""
    busy: float = 0
    latency: float = 0


def _bytes(dtype: str, shape: Shape) -> float:
    return math.prod(shape) * bits(dtype) / 8


def count_macs(spec: Contraction, shapes: Sequence[Shape]) -> int:
    return math.prod(dict(zip(spec.a + spec.b, shapes[0] + shapes[1], strict=True)).values())


class Prices:
    """The cycles of the parts of one piece of code."""

    def __init__(self, code: Code, core: CoreCosts) -> None:
        self.core = core
        self._types = code.types
        self._definitions = {result: i for i in code.block.walk() for result in i.results}

    def block(self, block: Block, *, in_loop: bool) -> float:
        """One pass through a block, without its loops, branches, calls and whole-buffer instructions."""
        varying = set(block.args)
        body = []
        for instruction in block.body:
            hoisted = in_loop and instruction.opcode in PURE and varying.isdisjoint(instruction.operands)
            if not hoisted:
                varying.update(instruction.results)
                body.append(instruction)
        runs = groupby(body, lambda i: bool(i.blocks) or i.opcode == "call" or i.opcode in WHOLE_BUFFER)
        return sum(self._straight(list(run), in_loop) for apart, run in runs if not apart)

    def _straight(self, run: list[CoreInstruction], in_loop: bool) -> float:
        ready: dict[int, float] = defaultdict(float)
        slots: dict[str, float] = defaultdict(float)
        stored: dict[tuple[object, ...], int] = {}
        longest = 0.0
        for instruction in run:
            opcode, results, operands, attributes, _, _ = instruction
            if opcode == "store":
                stored[operands[1:], attributes, self._types[operands[0]]] = operands[0]
            elif opcode == "load" and (key := (operands, attributes, self._types[results[0]])) in stored:
                ready[results[0]] = ready[stored[key]]  # The compiler keeps the value in its register.
                continue
            cost = self._cost(instruction)
            slots[cost.slot] += cost.busy
            done = max((ready[operand] for operand in operands), default=0) + cost.latency
            ready.update(dict.fromkeys(results, done))
            longest = max(longest, done)
        busiest = max(slots.values(), default=0)
        return busiest if in_loop and "matrix" in slots else max(longest, busiest)

    def _cost(self, instruction: CoreInstruction) -> Cost:
        opcode = instruction.opcode
        types = [self._types[register] for register in (*instruction.results, *instruction.operands)]
        if opcode in ("load", "store", "gather", "scatter"):
            return self._access(instruction, types[0])
        # Index arithmetic is left to the address generators.
        if opcode not in PURE or opcode in _FREE or any(t.dtype == "index" for t in types[:2]):
            return Cost()
        if opcode == "contract":
            spec = Contraction(*instruction.attributes)
            busy = self._matrix(spec.dtype, count_macs(spec, [t.shape for t in types[1:]]))
            return Cost("matrix", busy, busy + self._vector("float_multiply"))
        if opcode == "reduce":
            return self._reduction(instruction.attributes[0], types[1])
        widest = (
            max(types, key=lambda t: (t.kind == "vector", bits(t.dtype)))
            if opcode in ELEMENTWISE
            else types[0]
        )
        name = self._class_of(instruction, widest)
        return self._operation(name, widest, self._conversions(name, widest))

    def _access(self, instruction: CoreInstruction, value: ValueType) -> Cost:
        core, opcode = self.core, instruction.opcode
        one_by_one = opcode in ("gather", "scatter") and not instruction.attributes[0]
        words = value.size if one_by_one else math.ceil(_bytes(value.dtype, value.shape) / core.port_bytes)
        if opcode in ("load", "gather"):
            return Cost(
                "load", words / core.load_ports, core.load_cycles + math.ceil(words / core.load_ports) - 1
            )
        return Cost(
            "store", words / core.store_ports, core.store_cycles + math.ceil(words / core.store_ports) - 1
        )

    def _class_of(self, instruction: CoreInstruction, type: ValueType) -> OpClass:
        opcode, operands = ELEMENTWISE.get(instruction.opcode), instruction.operands
        if opcode is None:
            return "shuffle"
        if opcode.cost == "integer_divide" and self._made_by(operands[1], "const"):
            return "integer_multiply"  # Division by a constant is a multiply and a shift.
        if opcode.cost == "float_multiply" and bits(type.dtype) > 16:
            return "float_multiply" if all(self._made_by(r, "extf") for r in operands[:2]) else "f32_multiply"
        return "integer" if opcode.signature == "iI" and type.kind != "vector" else opcode.cost

    def _made_by(self, register: int, opcode: str) -> bool:
        return register in self._definitions and self._definitions[register].opcode == opcode

    def _conversions(self, name: OpClass, type: ValueType) -> int:
        """The adder takes and gives float32. The multiplier takes 16-bit floats and gives float32."""
        return {"float_add": 2, "float_multiply": 1}.get(name, 0) if type.dtype in ("f16", "bf16") else 0

    def _vector(self, name: OpClass) -> float:
        return self.core.vector.get(name, self.core.scalar[name])

    def _passes(self, type: ValueType, name: OpClass) -> int:
        if is_float(type.dtype) and name not in ("integer", "shuffle"):
            return math.ceil(type.size / self.core.float_lanes)
        return math.ceil(_bytes(type.dtype, type.shape) / self.core.vector_bytes)

    def _operation(self, name: OpClass, type: ValueType, conversions: int) -> Cost:
        core = self.core
        native = type.kind == "vector" and name in core.vector
        table, passes = (core.vector, self._passes(type, name)) if native else (core.scalar, type.size)
        # What takes longer than the pipeline is a sequence of instructions, which holds the slot meanwhile.
        busy = max(1, table[name] - core.pipeline_cycles)
        latency = table[name] + conversions * table.get("convert", 0) + (passes - 1) * busy
        unit = "move" if name in ("convert", "shuffle") else "vector" if native else "scalar"
        return Cost(unit, passes * busy, latency)

    def _reduction(self, opcode: str, source: ValueType) -> Cost:
        """A tree: at each level a shuffle brings the upper half of the lanes to the lower."""
        name: OpClass = ELEMENTWISE[opcode].cost if opcode in FLOAT_FOLDS else "integer"
        level = self._operation(name, source, 0)
        levels = math.ceil(math.log2(source.shape[-1]))
        latency = levels * (self._vector("shuffle") + self._vector(name)) + level.busy
        return Cost(
            "vector", levels + level.busy, latency + self._conversions(name, source) * self._vector("convert")
        )

    def _matrix(self, dtype: str, macs: int) -> float:
        core = self.core
        peak = core.macs.get(dtype.lstrip("su"))
        if peak is None:
            return macs * core.scalar["f32_multiply" if is_float(dtype) else "integer_multiply"]
        return macs / (peak * core.matrix_efficiency)

    def by_rate(self, name: str, dtype: str, ops: int) -> int:
        """The cycles of a linalg op on a device that only says how many operations it does in a cycle."""
        rates = (self.core.ops_per_cycle or {}).get(name, {})
        return math.ceil(ops / rates.get(dtype, AIR_RUNNER_OPS_PER_CYCLE))

    def whole_buffer(self, instruction: CoreInstruction, shapes: Sequence[Shape]) -> float:
        """A fill, copy or matmul, done as a library would: at the rate of the ports or the matrix unit."""
        core, types = self.core, [self._types[operand] for operand in instruction.operands]
        spec = Contraction(*instruction.attributes[:-1]) if instruction.opcode == "matmul" else None
        macs = count_macs(spec, shapes) if spec else 0
        if core.ops_per_cycle is not None:
            return self.by_rate(
                instruction.attributes[-1], types[0].dtype, 2 * macs if spec else math.prod(shapes[-1])
            )
        stores = _bytes(types[-1].dtype, shapes[-1]) / core.port_bytes / core.store_ports
        operands = zip(types, shapes, strict=True) if spec else [(types[0], shapes[0])]
        loads = sum(_bytes(t.dtype, shape) for t, shape in operands) / core.port_bytes / core.load_ports
        if spec is None:
            return core.loop_cycles + max(loads, stores)
        return core.call_cycles + max(loads, self._matrix(spec.dtype, macs)) + stores
