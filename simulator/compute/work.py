"""Counts the trips that core code certainly makes, so that a run which would take days is refused at once."""

from collections.abc import Callable, Sequence
from typing import Any

from herdsim.simulator.compute import flow
from herdsim.simulator.compute.fault import Fault
from herdsim.simulator.limits import MAX_TRIPS
from herdsim.simulator.program.code import Code, CoreInstruction

_BELOW = ("cmpi_slt", "cmpi_sle", "cmpi_ult", "cmpi_ule", "cmpi_ne")


def too_many_trips(count: int) -> Fault:
    message = f"the loops of core code make {count:,} trips, and the limit is {MAX_TRIPS:,}"
    return Fault(
        "limit", message, "check their bounds, or use --timing-only, which counts trips without making them"
    )


def _trips(body: Sequence[CoreInstruction], value_of: Callable[[int], Any]) -> int:
    """The trips of the innermost loops. One whose bounds are not known, or that is in a branch, counts for none."""
    total = 0
    for instruction in body:
        if instruction.opcode == "structured":
            total += _trips(instruction.blocks[0].body, value_of)
        elif instruction.opcode == "for":
            lower, upper, step = bounds = [value_of(register) for register in instruction.operands[:3]]
            if None not in bounds and step > 0:
                total += max(-((lower - upper) // step), 0) * max(
                    _trips(instruction.blocks[0].body, value_of), 1
                )
    return total


def constant_trips(code: Code) -> int:
    constants = {i.results[0]: i.attributes[0] for i in code.block.body if i.opcode == "const"}
    return _trips(code.block.body, constants.get)


def trips_left(loop: CoreInstruction, registers: Sequence[Any]) -> int:
    """How many more trips a running `while` is sure to make, if it counts up to a fixed bound. For any other, 0."""
    test, body = loop.blocks
    makers = {result: inner for inner in loop.walk() for result in inner.results}
    fixed = {*flow.free_registers(loop), *(r for r, inner in makers.items() if inner.opcode == "const")}
    compare = makers.get(test.yields[0])
    if compare is None or compare.opcode not in _BELOW or compare.operands[0] not in test.args:
        return 0
    counter, bound = compare.operands
    add = makers.get(body.yields[test.args.index(counter)])
    if add is None or add.opcode != "addi" or bound not in fixed:
        return 0
    copies = [arg for arg, passed in zip(body.args, test.yields[1:], strict=True) if passed == counter]
    for copy, step in (add.operands, add.operands[::-1]):
        if copy in copies and step in fixed and registers[step] > 0:
            return (int(registers[bound]) - int(registers[counter])) // int(registers[step])
    return 0


class NestSize:
    """One loop and those inside it. `is_small` says that constants keep it within the limit."""

    def __init__(self, loop: CoreInstruction, constants: Sequence[Any]) -> None:
        self._loop = loop
        bounds = {
            register for inner in loop.walk() if inner.opcode == "for" for register in inner.operands[:3]
        }
        self._outside = bounds.intersection(flow.free_registers(loop))
        are_constant = all(constants[register] is not None for register in self._outside)
        self.is_small = are_constant and self._count(constants) <= MAX_TRIPS

    def _count(self, registers: Sequence[Any]) -> int:
        return _trips(
            [self._loop], lambda register: registers[register] if register in self._outside else None
        )

    def check(self, registers: Sequence[Any]) -> None:
        if (count := self._count(registers)) > MAX_TRIPS:
            raise too_many_trips(count)
