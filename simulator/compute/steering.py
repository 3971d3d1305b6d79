"""What a timing-only run still has to compute: the values that steer its loops, branches, addresses and costs.

A core may keep a counter in L1, or read a parameter that the host wrote. Such values are followed back, through core
code, buffers and channels, to all that they are made from. If that takes in no buffer that the caller passes, it is
computed, and nothing else is.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from herdsim.simulator.compute import flow
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.code import Block, CoreInstruction
from herdsim.simulator.program.model import Assign, Await, Buffer, Compute, Operand, Program, Transfer, walk

if TYPE_CHECKING:
    from herdsim.simulator.compute.routine import Routine

Node = object
"""A register of the Program, a Buffer's contents, or a tuple: of a channel, or of a run of code and a part of it."""

_WRITE_THEIR_LAST = frozenset({"store", "scatter", "fill", "copy", "matmul"})


class Slice(NamedTuple):
    """The registers of a run of code that are computed, and the `id` of each write to memory that is done."""

    registers: frozenset[int]
    writes: frozenset[int]


class Steering(NamedTuple):
    """`buffers` are those that hold data. `blind` are the runs of code whose branches the arguments decide.

    If it `is_whole`, nothing at all that steers the run comes from the arguments' data. If it `is_visible`, nothing
    comes from a kernel either, whose statics cannot be compared.
    """

    buffers: frozenset[Buffer]
    slices: dict[Compute, Slice]
    blind: list[Compute]
    is_whole: bool
    is_visible: bool = True


def find_steering(program: Program, routines: Mapping[Compute, Routine]) -> Steering:
    if not any(compute.results or routine.data_dependence for compute, routine in routines.items()):
        return Steering(frozenset(), {}, [], True)
    needs: dict[Node, list[Node]] = defaultdict(list)
    wanted: list[Node] = []
    for entry in walk(program.body):
        if isinstance(entry, Await):
            needs[entry.register].append(entry.source)
            wanted.append(entry.source)
        elif isinstance(entry, Assign):
            for register, value in zip(entry.registers, entry.values, strict=True):
                needs[register] += ex.variables(value)
        elif isinstance(entry, Transfer):
            for buffer in (program.buffers[number] for number in entry.view.buffers):
                needs[(entry.channel,) if entry.put else buffer].append(
                    buffer if entry.put else (entry.channel,)
                )
        elif isinstance(entry, Compute):
            for node, sources in _code_needs(program, entry, routines[entry]):
                needs[node] += sources
            wanted += ((entry, register) for register in routines[entry].timed_registers)
    users = defaultdict(list)
    for node, sources in needs.items():
        for source in sources:
            users[source].append(node)
    given = [
        program.buffers[argument.buffer] for argument in program.arguments if argument.buffer is not None
    ]
    unknown = flow.reachable(given, users)
    known = flow.reachable((node for node in wanted if node not in unknown), needs)
    parts: dict[Compute, tuple[set[int], set[int]]] = defaultdict(lambda: (set(), set()))
    for node in known:
        if isinstance(node, tuple) and isinstance(node[0], Compute) and node[1] != "contents":
            parts[node[0]][node[1] == "write"].add(node[-1])
    slices = {
        compute: Slice(frozenset(registers), frozenset(writes))
        for compute, (registers, writes) in parts.items()
        if writes or routines[compute].data_dependence or registers.intersection(compute.code.block.yields)
    }
    blind = [
        compute
        for compute, routine in routines.items()
        if routine.data_dependence
        and any((compute, register) in unknown for register in routine.timed_registers)
    ]
    buffers = frozenset(node for node in known if isinstance(node, Buffer))
    calls = ((step, *parts[one]) for one in parts for step in one.code.block.walk() if step.opcode == "call")
    is_hidden = any(id(step) in writes or used.intersection(step.results) for step, used, writes in calls)
    return Steering(buffers, slices, blind, unknown.isdisjoint(wanted), not is_hidden)


def _code_needs(
    program: Program, compute: Compute, routine: Routine
) -> Iterator[tuple[Node, Sequence[Node]]]:
    """Each register, result and write of a run of code, with what it is made from."""
    code, sources = compute.code, flow.sources(compute.code.block.body)
    inputs = dict(zip(code.block.args, compute.inputs, strict=True))

    def registers(numbers: Collection[int]) -> list[Node]:
        return [(compute, number) for number in numbers]

    def contents(numbers: Collection[int]) -> list[Node]:
        """The memory behind those of the registers that are memrefs: an operand's buffers, or the code's own."""
        found: list[Node] = []
        memrefs = {to: [r for r in of if code.types[r].kind == "memref"] for to, of in sources.items()}
        for root in flow.reachable((r for r in numbers if code.types[r].kind == "memref"), memrefs):
            entry = inputs.get(root)
            if isinstance(entry, Operand):
                found += (program.buffers[number] for number in entry.view.buffers)
            else:
                found.append((compute, "contents", root))
        return found

    yield from (((compute, target), registers(values)) for target, values in sources.items())
    for register, entry in inputs.items():
        if not isinstance(entry, Operand):
            yield (compute, register), [*ex.variables(entry)]
    yield from ((name, [(compute, r)]) for name, r in zip(compute.results, code.block.yields, strict=True))
    for step, deciders in _with_deciders(code.block):
        if step.opcode in flow.READS_MEMORY:
            yield from (((compute, result), contents(step.operands)) for result in step.results)
        memrefs = [r for r in step.operands if code.types[r].kind == "memref"]
        written = memrefs[-1:] * (step.opcode in _WRITE_THEIR_LAST)
        if step.opcode == "call":
            written = [step.operands[position] for position in routine.written_by(step)]
        if written:
            write = compute, "write", id(step)
            yield write, registers((*step.operands, *deciders)) + contents(memrefs)
            yield from ((memory, [write]) for memory in contents(written))


def _with_deciders(
    block: Block, outer: tuple[int, ...] = ()
) -> Iterator[tuple[CoreInstruction, tuple[int, ...]]]:
    """Each instruction, with the registers that decide whether it runs and how often."""
    for step in block.body:
        yield step, outer
        for inner in step.blocks:
            yield from _with_deciders(inner, outer + flow.deciders(step))
