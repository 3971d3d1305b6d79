"""What-ifs that give data more room to wait in: a second buffer in AIR, and a deeper fifo in IRON."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence

from herdsim.advice.subject import Baseline
from herdsim.advice.whatif import Kind, WhatIf, line_of, rewritten
from herdsim.compiler.mapping.design import Site
from herdsim.simulator.program import dtypes
from herdsim.simulator.program.fifos import Fifo, FifoEnd
from herdsim.simulator.program.model import (
    Alloc,
    Compute,
    Free,
    Herd,
    Instruction,
    Loop,
    Program,
    Ring,
    Transfer,
    operands,
)
from herdsim.simulator.program.queries import element_count, static_trips

SECOND_BUFFER = Kind("second-buffer", weight=0.75, relieves="waits")
"""Written out by hand. It ranks after an option that makes the compiler do the same."""
DEEPER_FIFO = Kind("deeper-fifo", relieves="waits")


def second_buffers(baseline: Baseline) -> Iterator[WhatIf]:
    """Buffers that a DMA fills or drains in each trip of a loop, and that have one copy."""
    program = baseline.program
    if program.iron:
        return
    uses: dict[int, list[Site]] = {}
    for site in baseline.sites:
        for number in {number for operand in operands(site.instruction) for number in operand.view.buffers}:
            uses.setdefault(number, []).append(site)
    allocs = {site.instruction.buffer: site for site in baseline.sites if isinstance(site.instruction, Alloc)}
    groups: dict[object, dict[int, Loop | Herd]] = {}
    for number, alloc in allocs.items():
        buffer = program.buffers[number]
        is_plain = not (buffer.shared or buffer.locked or buffer.initial) and buffer.address_group is None
        if is_plain and buffer.copies == 1 and buffer.level != "L3" and number in uses:
            scope = _scope_of(uses[number])
            if scope and _is_renewed(program, number, scope, alloc, uses[number]):
                groups.setdefault((line_of(buffer.location), buffer.level), {})[number] = scope
    for scopes in groups.values():
        buffers, scope = [program.buffers[number] for number in scopes], next(iter(scopes.values()))
        first = uses[next(iter(scopes))][0].instruction
        how = (
            "The compiler does not double it here. Allocate two, and use them in turn. "
            f"For that, unroll the loop at line {scope.location.line} by two."
        )
        if isinstance(first, Compute) and any(step.opcode == "call" for step in first.code.block.walk()):
            how += " The kernel must keep nothing in it from one trip to the next."
        yield WhatIf(
            SECOND_BUFFER,
            buffers[0].location,
            "give {names} a second buffer",
            how,
            baseline.slack_cycles,
            names=tuple(buffer.name for buffer in buffers),
            about=frozenset(("copies", line_of(buffer.location)) for buffer in buffers),
            on_program=functools.partial(_doubled, {n: _key(scope) for n, scope in scopes.items()}),
            spoils_data=True,
        )


def _scope_of(uses: Sequence[Site]) -> Loop | Herd | None:
    """What goes round once for each use of a buffer: the innermost loop around all of them, or a herd in a loop."""
    common = [parent for parent in uses[0].parents if all(parent in use.parents for use in uses)]
    loops = [parent for parent in common if isinstance(parent, Loop) and static_trips(parent) not in (0, 1)]
    if not loops or (isinstance(loops[-1], Ring) and len(uses) < 2):
        return None
    inner = common[common.index(loops[-1]) + 1 :]
    return next((parent for parent in inner if isinstance(parent, Herd)), loops[-1])


def _is_renewed(program: Program, number: int, scope: Loop | Herd, alloc: Site, uses: Sequence[Site]) -> bool:
    """Whether a DMA moves the buffer, and no trip needs what the trip before left in it."""
    buffer, first = program.buffers[number], uses[0].instruction
    own = [entry for use in uses for entry in operands(use.instruction) if number in entry.view.buffers]
    transfers = [use.instruction for use in uses if isinstance(use.instruction, Transfer)]
    if not transfers or any(entry.view.register != buffer.register for entry in own):
        return False
    if scope in alloc.parents:
        return True
    if isinstance(first, Transfer):
        size_bytes = (element_count(first) or 0) * dtypes.itemsize(first.view.dtype)
        # Several gets may each fill a part, before anything reads it.
        fills = sum(not transfer.put for transfer in transfers) > 1 or uses[0].loops[-1] is not scope
        return not first.put and (size_bytes >= buffer.size_bytes or fills)
    assert isinstance(first, Compute)
    is_called = any(step.opcode == "call" for step in first.code.block.walk())
    return own[0].writes and (not own[0].reads or is_called) and all(transfer.put for transfer in transfers)


def _key(scope: Loop | Herd) -> object:
    return scope.variable if isinstance(scope, Loop) else (scope.ids, scope.location)


def _doubled(scopes: Mapping[int, object], program: Program) -> Program:
    """Each buffer gets a second copy, and a lifetime for each trip of its scope."""
    registers = {program.buffers[number].register for number in scopes}

    def edit(instruction: Instruction, _: object) -> Sequence[Instruction]:
        if isinstance(instruction, Alloc | Free) and instruction.register in registers:
            return []
        for number, key in scopes.items():
            if isinstance(instruction, Loop | Herd) and key == _key(instruction):
                buffer = program.buffers[number]
                instruction.body[:0] = [Alloc(buffer.register, number)]
                instruction.body.append(Free(buffer.register, buffer.location))
        return [instruction]

    return _with_copies(rewritten(program, edit), dict.fromkeys(scopes, 1))


def _with_copies(program: Program, more: Mapping[int, int]) -> Program:
    buffers = [
        dataclasses.replace(buffer, copies=buffer.copies + more[number]) if number in more else buffer
        for number, buffer in enumerate(program.buffers)
    ]
    return dataclasses.replace(program, buffers=buffers)


def deeper_fifos(baseline: Baseline) -> Iterator[WhatIf]:
    """The fifos of one line, on one kind of tile, with one more buffer, twice as many, or four times."""
    program = baseline.program
    groups: dict[object, list[tuple[Fifo, FifoEnd]]] = {}
    for fifo in program.iron.fifos if program.iron else ():
        # The two ends of a fifo in shared memory have one set of buffers.
        for end in fifo.ends if fifo.channel else fifo.ends[:1]:
            if end.owner == fifo.name and _rooms(program, end):
                is_counted = bool(end.worker and fifo.channel)
                side = is_counted and end is fifo.producer
                groups.setdefault((line_of(fifo.location), end.buffers, is_counted, side), []).append(
                    (fifo, end)
                )
    for ends in groups.values():
        fifo, end = ends[0]
        for step, count in enumerate((end.buffers + 1, max(4, 2 * end.buffers), max(8, 4 * end.buffers))):
            yield WhatIf(
                DEEPER_FIFO,
                fifo.location,
                f"give {{names}} {count} buffers, not {end.buffers}",
                _how_to_deepen(fifo, end, count),
                baseline.slack_cycles,
                names=tuple(fifo.name for fifo, _ in ends),
                step=step,
                about=frozenset([("copies", line_of(fifo.location))]),
                on_program=functools.partial(_deepened, [end for _, end in ends], count),
                spoils_data=True,
            )


def _rooms(program: Program, end: FifoEnd) -> list[int]:
    """The locks that count an end's free objects. A fifo that starts full has none to add to."""
    locks = ((number, program.locks[number]) for number in (*end.takes, *end.gives))
    return [number for number, lock in locks if lock.counts_room and lock.initial]


def _how_to_deepen(fifo: Fifo, end: FifoEnd, count: int) -> str:
    if not (end.worker and fifo.channel) or count == 2:
        return f"Write depth={count}."
    handle = "prod" if end is fifo.producer else "cons"
    return (
        f"Give the worker {handle}(depth={count}), and leave the other end as it is: where all ends have one depth, "
        "a core gets only one buffer more than it acquires."
    )


def _deepened(ends: Sequence[FifoEnd], count: int, program: Program) -> Program:
    """Only locks order a resident design, so for timing a further object is one more in the count of free ones.

    The first object gets further copies too, which nothing uses but which have to fit.
    """
    locks, more = list(program.locks), {}
    for end in ends:
        for number in _rooms(program, end):
            lock = locks[number]
            locks[number] = lock._replace(initial=lock.initial + (count - end.buffers) * end.units)
            more[lock.buffers[0]] = count - end.buffers
    return _with_copies(dataclasses.replace(program, locks=locks), more)
