"""Turns code into code that counts cycles, which the interpreter then runs.

Two instructions are added for this. `tick` adds to the clock the bill that its one attribute, a function, gives for
its operands. `repeat` runs its block once and counts it for every trip of a loop.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import compress
from typing import Any

from herdsim.simulator.compute import flow, memory
from herdsim.simulator.compute.bill import Bill, Charge
from herdsim.simulator.compute.costs import WHOLE_BUFFER, Prices
from herdsim.simulator.program.code import Block, Code, CoreInstruction
from herdsim.simulator.program.dtypes import is_float


def _tick(bill: Callable[..., Bill], operands: tuple[int, ...] = ()) -> CoreInstruction:
    return CoreInstruction("tick", (), operands, (bill,))


def _fixed(charge: Charge) -> CoreInstruction:
    bill = Bill({charge: 1})
    return _tick(lambda: bill)


def _priced(price: Callable[..., Charge], operands: tuple[int, ...]) -> CoreInstruction:
    """`price` is given the shape of each operand that is a memref."""
    known = memory.Cache()

    def bill(*values: Any) -> Any:
        key = tuple(value.shape if isinstance(value, memory.Ref) else value for value in values)
        return known[key] if key in known else known.keep(key, Bill({price(*key): 1}))

    return _tick(bill, operands)


class Timing:
    """`kernels` has the bound kernel for the `id` of each call."""

    def __init__(self, code: Code, prices: Prices, kernels: Mapping[int, Any]) -> None:
        self._code = code
        self._prices = prices
        self._kernels = kernels
        self._data = flow.from_memory(code.block.body)

    def skeleton(self) -> Block:
        """Only what decides the cycles: for code whose control flow does not depend on data."""
        block = self._code.block
        needed = self.needed(block.body)
        return Block(block.args, (self._pass(block, None), *self._sliced(block.body, needed)), ())

    def metered(self, block: Block, owner: CoreInstruction | None = None) -> Block:
        """The whole block, counting as it goes."""
        body = [self._pass(block, owner)]
        for instruction in block.body:
            by_rate = instruction.opcode == "structured" and self._by_rate
            if instruction.blocks and not by_rate and flow.first_data_dependence([instruction]):
                blocks = tuple(self.metered(inner, instruction) for inner in instruction.blocks)
                body += [self._entry(instruction), instruction._replace(blocks=blocks)]
            else:
                body += [*self._sliced((instruction,), self.needed((instruction,))), instruction]
        return block._replace(body=tuple(body))

    def needed(self, body: tuple[CoreInstruction, ...]) -> set[int]:
        """The registers that the cycles of these instructions depend on."""
        return flow.reachable(self._inputs(body), flow.sources(body))

    @property
    def _by_rate(self) -> bool:
        return self._prices.core.ops_per_cycle is not None

    def _inputs(self, body: tuple[CoreInstruction, ...]) -> Iterator[int]:
        for instruction in body:
            yield from flow.deciders(instruction)
            if instruction.opcode == "structured" and self._by_rate:
                yield from instruction.operands
            elif instruction.opcode == "call" or instruction.opcode in WHOLE_BUFFER:
                yield from filter(lambda operand: self._matters(instruction, operand), instruction.operands)
            else:
                for block in instruction.blocks:
                    yield from self._inputs(block.body)

    def _matters(self, instruction: CoreInstruction, operand: int) -> bool:
        """Whether a price may look at an operand. A run without data must come to the same price."""
        type = self._code.types[operand]
        if type.kind == "memref":
            return not type.is_static
        known = operand in self._prices.constants or not (is_float(type.dtype) or operand in self._data)
        return instruction.opcode == "call" and type.kind == "scalar" and known

    def _pass(self, block: Block, owner: CoreInstruction | None) -> CoreInstruction:
        return _fixed(self._prices.block(block, owner).each)

    def _entry(self, instruction: CoreInstruction) -> CoreInstruction:
        return _fixed(self._prices.entry(instruction))

    def _whole(self, instruction: CoreInstruction) -> CoreInstruction:
        """The tick of a call or of a whole-buffer instruction."""
        known = tuple(r for r in dict.fromkeys(instruction.operands) if self._matters(instruction, r))

        def price(*given: Any) -> Charge:
            types = [self._code.types[operand] for operand in instruction.operands]
            values = dict(zip(known, given, strict=True))
            pairs = [(t, values.get(r)) for r, t in zip(instruction.operands, types, strict=True)]
            shapes = [value if t.kind == "memref" and value is not None else t.shape for t, value in pairs]
            if instruction.opcode != "call":
                return self._prices.whole_buffer(instruction, shapes)
            args = [
                memory.allocate(shape, t.dtype, "", with_data=False).array() if t.kind == "memref" else value
                for (t, value), shape in zip(pairs, shapes, strict=True)
            ]
            return self._prices.call(instruction, self._kernels[id(instruction)], tuple(args))

        return _priced(price, known)

    def _sliced(self, body: tuple[CoreInstruction, ...], needed: set[int]) -> Iterator[CoreInstruction]:
        for instruction in body:
            opcode = instruction.opcode
            if opcode == "structured" and self._by_rate:
                yield self._rated(instruction)
            elif instruction.blocks:
                yield self._entry(instruction)
                yield self._control(instruction, needed)
            elif opcode == "call" or opcode in WHOLE_BUFFER:
                yield self._whole(instruction)
            elif needed.intersection(instruction.results):
                yield instruction

    def _rated(self, instruction: CoreInstruction) -> CoreInstruction:
        name, dtype, work = instruction.attributes
        by_rate = self._prices.by_rate
        return _priced(
            lambda *sizes: by_rate(instruction, name, dtype, work * math.prod(sizes)), instruction.operands
        )

    def _control(self, instruction: CoreInstruction, needed: set[int]) -> CoreInstruction:
        """A loop or a branch with only what is needed. A `while` carries its other values as None."""
        opcode, results, operands, _, _, _ = instruction
        blocks = [
            block._replace(body=(self._pass(block, instruction), *self._sliced(block.body, needed)))
            for block in instruction.blocks
        ]
        keep = [result in needed for result in results]
        if opcode == "for":
            index, *carried = blocks[0].args
            keep = [kept or register in needed for kept, register in zip(keep, carried, strict=True)]
            opcode = "for" if index in needed or any(keep) else "repeat"
            operands = (*operands[:3], *compress(operands[3:], keep))
            blocks = [blocks[0]._replace(args=(index, *compress(carried, keep)))]
        if opcode != "while":
            results = tuple(compress(results, keep))
            blocks = [block._replace(yields=tuple(compress(block.yields, keep))) for block in blocks]
        return instruction._replace(opcode=opcode, results=results, operands=operands, blocks=tuple(blocks))
