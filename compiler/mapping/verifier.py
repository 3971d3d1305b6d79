"""Checks what must hold of a Design between any two passes. A failure is a fault of herdsim, never of the program.

Whatever a pass has not filled in yet is not checked, unless the Design is said to be complete.
"""

import itertools
import math
from collections.abc import Iterator

from herdsim.compiler.mapping.design import Design, Site, allocations, sites, users_of
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program import model
from herdsim.simulator.program.layout import configurations, tiles_of
from herdsim.simulator.program.model import Configuration


def verify(design: Design, *, complete: bool = False) -> None:
    """Raise an AssertionError that lists everything that is wrong."""
    problems = list(_registers(design))
    for configuration in configurations(design.program):
        problems += _memory(design, configuration, complete)
        for site in sites(configuration.body):
            place = f"{type(site.instruction).__name__} at {getattr(site.instruction, 'location', 'no line')}"
            problems += (
                f"{place} {problem}" for problem in _instruction(design, configuration, site, complete)
            )
    if problems:
        raise AssertionError("\n".join(problems))


def _registers(design: Design) -> Iterator[str]:
    """Every register is set before it is used, and a buffer's own register holds no other buffer."""
    program, numbers = design.program, design.buffer_numbers()
    known = {name for argument in program.arguments for name in (argument.register, *argument.sizes)}
    known |= {"", *(buffer.register for buffer in program.buffers if buffer.initial and buffer.level == "L3")}
    for instruction, *_ in sites(program.body):
        for name in sorted(ex.variables(*model.expressions(instruction)) - known):
            yield f"{type(instruction).__name__} uses {name}, which nothing has set"
        known.update(model.definitions(instruction))
        for view, *_ in model.operands(instruction):
            own = (numbers[view.register],) if view.register in numbers else view.buffers
            if not view.buffers or view.buffers != own or max(view.buffers) >= len(program.buffers):
                yield f"a view in {view.register} names the buffers {view.buffers}"


def _instruction(design: Design, configuration: Configuration, site: Site, complete: bool) -> Iterator[str]:
    instruction, device = site.instruction, design.device
    if isinstance(instruction, model.Herd) and (instruction.cores or complete):
        cores = set(instruction.cores).intersection(design.cores())
        if len(cores) != math.prod(instruction.shape):
            yield f"has the shape {instruction.shape} and the cores {instruction.cores}"
    elif isinstance(instruction, model.Acquire | model.Release):
        if any(use.lock >= len(design.program.locks) for use in instruction.locks):
            yield "names a lock that the Program lacks"
        if complete and not instruction.locks:
            yield "was never given its locks"
    elif isinstance(instruction, model.Transfer):
        if instruction.channel not in design.channels:
            yield f"is on {instruction.channel}, which is not declared"
        for route in instruction.routes:
            streams, port = configuration.streams, route.port
            if route.stream >= len(streams) or route.receiver >= len(streams[route.stream].receivers):
                yield f"is routed to receiver {route.receiver} of stream {route.stream}, which does not exist"
            if not 0 <= port.number < device.limits(device.kind_of(port.tile)).channels:
                yield f"is routed to {port} of {port.tile}, which does not exist"
            if (port.direction == "MM2S") != instruction.put:
                yield f"is routed the wrong way, to {port}"


def _memory(design: Design, configuration: Configuration, complete: bool) -> Iterator[str]:
    """Buffers lie inside their tile's memory, and overlap only within an address group."""
    for tile, held in tiles_of(design.program, configuration).items():
        spans = dict.fromkeys(
            (home.address, home.address + home.size_bytes * buffer.copies, buffer)
            for buffer, home in held.buffers
        )
        capacity = design.device.limits(design.device.kind_of(tile)).memory_bytes
        yield from (
            f"{buffer.name} ends past the memory of {tile}" for _, end, buffer in spans if end > capacity
        )
        for (_, end, first), (start, last, second) in itertools.combinations(spans, 2):
            grouped = first.address_group is not None and first.address_group == second.address_group
            if start < min(end, last) and not grouped:
                yield f"{first.name} and {second.name} overlap in {tile}"
    allocated = allocations(configuration)
    for number, uses in users_of(configuration).items() if complete else ():
        buffer = design.buffers[number]
        runs = any(next(use.issuers(), None) for use in uses)
        if number in allocated and buffer.level != "L3" and runs and not buffer.homes:
            yield f"{buffer.name} is used, and has no address"
