"""Hands a run of core instructions to the model of the core, less what the core compiler would drop."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from herdsim.simulator.compute.flow import from_memory
from herdsim.simulator.device.core import CoreCosts
from herdsim.simulator.program.code import PURE, Block, Code, Contraction, CoreInstruction
from herdsim.simulator.program.dtypes import bits
from herdsim.simulator.program.opcodes import CASTS, ELEMENTWISE
from herdsim.simulator.schedule import Graph, Value

Shape = tuple[int, ...]

_BY_CLASS = {
    "integer": "logic",
    "integer_multiply": "mul",
    "integer_divide": "div",
    "float_add": "add",
    "float_multiply": "mul",
    "float_divide": "div",
}
_BY_NAME = {
    **dict.fromkeys(CASTS, "convert"),
    **dict.fromkeys(("reshape", "repack", "bitcast"), "cast"),
    **dict.fromkeys(("shli", "shrsi", "shrui"), "shift"),
    **{name: name for name in ("fma", "exp2", "broadcast", "shuffle")},
    "pick": "extract",
}


def count_macs(spec: Contraction, shapes: Sequence[Shape]) -> int:
    return math.prod(dict(zip(spec.a + spec.b, shapes[0] + shapes[1], strict=True)).values())


def plain(dtype: str) -> str:
    """The model of the core knows no signs."""
    return "i32" if dtype == "index" else dtype.lstrip("su")


def _place(access: CoreInstruction) -> tuple[object, ...]:
    """The memref comes first."""
    return *access.operands[access.opcode == "store" :], access.attributes


def varying_part(block: Block) -> list[CoreInstruction]:
    """The instructions of a loop's body, less those that give the same on every trip, which are done before it."""
    written = {r for i in block.walk() if i.opcode not in PURE and i.opcode != "load" for r in i.operands}
    varying, body = set(block.args), []
    for one in block.body:
        is_pure = not one.blocks and one.opcode in (*PURE, "const")
        is_fixed = is_pure or (one.opcode == "load" and one.operands[0] not in written)
        if not (is_fixed and varying.isdisjoint(one.operands)):
            varying.update(one.results)
            body.append(one)
    return body


class Translation:
    """The `graph` of a run. If that is all of a `loop`, the graph carries its values round. `operations` counts
    the arithmetic on elements, with a multiply and add as two.
    """

    def __init__(
        self,
        code: Code,
        core: CoreCosts,
        constants: Mapping[int, Any],
        run: Sequence[CoreInstruction],
        loop: Block | None = None,
    ) -> None:
        self.graph, self.operations = Graph(core, pads=True), 0
        self._types, self._constants = code.types, constants
        self._values: dict[int, Value] = {}
        self._in_memory: dict[tuple[object, ...], Value] = {}
        self._kept = self._kept_in_registers(run, loop) if loop else set()
        self._carried: dict[tuple[object, ...], Value] = {}
        carried = list(zip(loop.args[1:], loop.yields, strict=True)) if loop else []
        self._data = from_memory(run)
        self._data |= {register for register, following in carried if following in self._data}
        for register, _ in carried:
            self._values[register] = self.graph.carried(*self._kind(register))
        for one in run:
            self.graph.tag = one.location
            if (value := self._translate(one)) is not None:
                self._values[one.results[0]] = value
        for register, following in carried:
            self.graph.carry(self._values[register], self._value(following))
        for place, value in self._carried.items():
            self.graph.carry(value, self._in_memory.get(place, value))

    @staticmethod
    def _kept_in_registers(run: Sequence[CoreInstruction], loop: Block) -> set[tuple[object, ...]]:
        """Places that the loop does not move, in a memref of which it touches nothing else."""
        varying = {*loop.args, *(result for one in run for result in one.results)}
        places = {_place(one) for one in run if one.opcode in ("load", "store")}
        uses = Counter(place[0] for place in places)
        uses.update(
            register for one in run if one.opcode in ("gather", "scatter") for register in one.operands
        )
        return {place for place in places if uses[place[0]] == 1 and varying.isdisjoint(place[:-1])}

    def _kind(self, register: int) -> tuple[str, int]:
        type = self._types[register]
        return plain(type.dtype), type.size if type.kind == "vector" else 1

    def _value(self, register: int) -> Value:
        if register not in self._values:
            self._values[register] = self.graph.input(*self._kind(register))
        return self._values[register]

    def _translate(self, one: CoreInstruction) -> Value | None:
        if one.opcode == "load":
            return self._load(one)
        if one.opcode == "store":
            self._store(one)
        elif one.opcode in ("gather", "scatter"):
            return self._masked(one)
        elif one.opcode in PURE and not self._is_addressing(one):
            return self._compute(one, list(map(self._value, one.operands)))
        return None

    def _is_addressing(self, one: CoreInstruction) -> bool:
        """Index arithmetic is left to the address generators, unless it works on what the run has loaded."""
        is_index = any(
            self._types[register].dtype == "index" for register in (*one.results, *one.operands[:1])
        )
        return is_index and self._data.isdisjoint(one.operands)

    def _address(self, indices: Sequence[int]) -> Value | None:
        """What an access has to wait for."""
        loaded = [self._value(register) for register in indices if register in self._data]
        return self.graph.apply("cast", "i32", 1, *loaded) if loaded else None

    def _is_strided(self, access: CoreInstruction, vector: int, memref: int) -> bool:
        """Whether the lanes of a vector lie apart in memory, as those of a column do."""
        lanes, shape = self._types[vector].shape, self._types[memref].shape
        dims = [dim for dim, size in zip(access.attributes, lanes, strict=True) if size > 1 and dim >= 0]
        return bool(dims) and any(size != 1 for size in shape[max(dims) + 1 :])

    def _load(self, one: CoreInstruction) -> Value:
        """What the run has loaded or stored already is still in its register."""
        place, kind = _place(one), self._kind(one.results[0])
        if place in self._in_memory and self._in_memory[place][:2] == kind:
            return self._in_memory[place]
        if place in self._kept:
            value = self._carried[place] = self.graph.carried(*kind)
        else:
            is_strided = self._is_strided(one, one.results[0], one.operands[0])
            address = self._address(one.operands[1:])
            value = (
                self._load_lanes(self.graph.input(*kind), 1, address)
                if is_strided
                else self.graph.load(*kind, address=address)
            )
        self._in_memory[place] = value
        return value

    def _store(self, one: CoreInstruction) -> None:
        place = _place(one)
        value = self._in_memory[place] = self._value(one.operands[0])
        if place not in self._kept:
            address = self._address(one.operands[2:])
            if self._is_strided(one, *one.operands[:2]):
                self._store_lanes(value, 1, address)
            else:
                self.graph.store(value, address=address)

    def _masked(self, one: CoreInstruction) -> Value | None:
        """Lanes that are not next to each other in memory go one by one."""
        value, address = self._value(one.operands[0]), self._address(one.operands[3:])
        size = value.lanes if one.attributes[0] else 1
        if one.opcode == "gather":
            return self._load_lanes(value, size, address)
        self._store_lanes(value, size, address)
        return None

    def _load_lanes(self, value: Value, size: int, address: Value | None) -> Value:
        """Fills a vector, `size` lanes at a time."""
        graph, (dtype, lanes) = self.graph, value[:2]
        for _ in range(lanes // size):
            value = graph.apply("insert", dtype, lanes, value, graph.load(dtype, size, address=address))
        return value

    def _store_lanes(self, value: Value, size: int, address: Value | None) -> None:
        for _ in range(value.lanes // size):
            self.graph.store(self.graph.apply("extract", value.dtype, size, value), address=address)

    def _compute(self, one: CoreInstruction, inputs: list[Value]) -> Value:
        graph, (dtype, lanes) = self.graph, self._kind(one.results[0])
        if one.opcode == "contract":
            spec = Contraction(*one.attributes)
            macs = count_macs(spec, [self._types[register].shape for register in one.operands])
            self.operations += 2 * macs
            narrow = plain(spec.dtype)
            a, b = (
                value.narrow if value.narrow and value.narrow.dtype == narrow else value
                for value in inputs[:2]
            )
            in_blocks = narrow == "bf16" and "bfp16" in graph.core.macs
            product = graph.matmul("bfp16" if in_blocks else narrow, lanes, macs // lanes, 1, a, b, inputs[2])
            return graph.convert(product, dtype) if bits(dtype) < 32 else product._replace(dtype=dtype)
        if one.opcode == "reduce":
            self.operations += inputs[0].lanes
            op = {"addf": "add", "addi": "add", "mulf": "mul", "muli": "mul"}.get(one.attributes[0], "logic")
            return graph.apply("cast", dtype, lanes, graph.reduce(op, dtype, inputs[0], lanes, *inputs[1:]))
        op = _BY_NAME.get(one.opcode) or _BY_CLASS.get(name := ELEMENTWISE[one.opcode].cost, name)
        if op == "div" and (by := self._constants.get(one.operands[1])) is not None:
            # Division by a constant is a multiply and a shift. A float's is exact only for a power of two.
            op = "mul" if dtype[0] == "i" or abs(math.frexp(by)[0]) == 0.5 else op
        if op == "convert" and dtype == inputs[0].dtype:
            op = "cast"  # An index has 32 bits on a core.
        if one.opcode in ELEMENTWISE and op not in ("convert", "cast"):
            self.operations += lanes * (1 + (op == "fma"))
            dtype = inputs[-1].dtype if dtype == "i1" else dtype
        return graph.apply(op, dtype, lanes, *inputs)
