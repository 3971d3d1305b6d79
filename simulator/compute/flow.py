"""Which registers depend on which."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TypeVar

from herdsim.simulator.program.code import Block, CoreInstruction

Node = TypeVar("Node")

READS_MEMORY = frozenset({"load", "gather", "call"})


def walk(body: Iterable[CoreInstruction]) -> Iterator[CoreInstruction]:
    for instruction in body:
        yield from instruction.walk()


def deciders(instruction: CoreInstruction) -> tuple[int, ...]:
    """The registers that decide which of an instruction's blocks run, and how often."""
    if instruction.opcode == "while":
        return instruction.blocks[0].yields[:1]
    return instruction.operands[: {"for": 3, "repeat": 3, "switch": 1}.get(instruction.opcode, 0)]


def handovers(instruction: CoreInstruction) -> Iterator[tuple[int, int]]:
    """Pairs of a register and one whose value it may take, into and out of an instruction's blocks."""
    opcode, results, operands, _, blocks, _ = instruction
    if opcode == "for":
        pairs = [(to, of) for to in (results, blocks[0].args[1:]) for of in (operands[3:], blocks[0].yields)]
    elif opcode == "while":
        test, body = blocks
        pairs = [(test.args, operands), (test.args, body.yields)]
        pairs += [(body.args, test.yields[1:]), (results, test.yields[1:])]
    else:
        pairs = [(results, block.yields) for block in blocks]
    for targets, values in pairs:
        yield from zip(targets, values, strict=True)


def sources(body: Iterable[CoreInstruction]) -> dict[int, list[int]]:
    """For each register, those that its value is made from."""
    edges: dict[int, list[int]] = defaultdict(list)
    for instruction in walk(body):
        for target, value in handovers(instruction):
            edges[target].append(value)
        for target in (*instruction.results, *(arg for block in instruction.blocks for arg in block.args)):
            edges[target] += deciders(instruction) if instruction.blocks else instruction.operands
    return edges


def reachable(starts: Iterable[Node], edges: Mapping[Node, Iterable[Node]]) -> set[Node]:
    found = set(starts)
    pending = list(found)
    while pending:
        fresh = set(edges.get(pending.pop(), ())) - found
        found |= fresh
        pending += fresh
    return found


def from_memory(body: Iterable[CoreInstruction]) -> set[int]:
    """The registers whose values depend on what these instructions read from memory."""
    body = tuple(body)
    users = defaultdict(list)
    for target, values in sources(body).items():
        for value in values:
            users[value].append(target)
    return reachable((r for i in walk(body) if i.opcode in READS_MEMORY for r in i.results), users)


def first_data_dependence(body: Iterable[CoreInstruction]) -> CoreInstruction | None:
    """The first loop or branch that is decided by what these instructions read from memory."""
    body = tuple(body)
    data = from_memory(body)
    return next((i for i in walk(body) if data.intersection(deciders(i))), None)


def addressing(body: Iterable[CoreInstruction]) -> set[int]:
    """The registers that go into addresses, masks, loop bounds and branches."""
    body = tuple(body)
    first_address = {"load": 0, "store": 1, "gather": 1, "scatter": 1, "fill": 1, "copy": 0, "matmul": 0}
    starts: list[int] = []
    edges = sources(body)
    for instruction in walk(body):
        starts += deciders(instruction)
        if instruction.opcode in first_address:
            starts += instruction.operands[first_address[instruction.opcode] :]
    return reachable(starts, edges)


def free_registers(instruction: CoreInstruction) -> list[int]:
    """The registers from outside that an instruction, or anything inside it, uses."""
    used: set[int] = set()
    defined: set[int] = set()
    for inner in instruction.walk():
        used.update(inner.operands, *(block.yields for block in inner.blocks))
        defined.update(inner.results, *(block.args for block in inner.blocks))
    return sorted(used - defined)


def pruned(block: Block, registers: Collection[int], writes: Collection[int]) -> Block:
    """Only what sets these registers, counts cycles, or is one of the writes whose `id` is given."""
    body = []
    for step in block.body:
        blocks = tuple(pruned(inner, registers, writes) for inner in step.blocks)
        wanted = step.opcode == "tick" or id(step) in writes or any(r in registers for r in step.results)
        if wanted or any(inner.body for inner in blocks):
            body.append(step._replace(blocks=blocks) if blocks else step)
    return block._replace(body=tuple(body))
