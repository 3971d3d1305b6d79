"""What the device wrote to L3: the ranges that it left out, and which transfer wrote an element last."""

import math
from collections.abc import Iterator

import numpy as np

from herdsim.simulator.diagnostics import Diagnostic, Related
from herdsim.simulator.engine.memory import Place
from herdsim.simulator.engine.streams import Move
from herdsim.simulator.engine.tasks import Access
from herdsim.simulator.engine.trips import describe
from herdsim.simulator.explain.wording import elements_of, op_name
from herdsim.simulator.program import dtypes, patterns
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.model import Buffer, Compute, Program, operands, walk


def unawaited_output(get: Access) -> Diagnostic:
    message = f"the dispatch ends before {op_name(get.site)} has, so the host may read its output too early"
    hint = "wait for it before the sequence ends"
    return Diagnostic("warning", "race", message, get.site.location, hint=hint)


def unwritten_outputs(program: Program, writes: list[Move]) -> Iterator[Diagnostic]:
    """A note for each argument that transfers write in part, and that nothing else uses."""
    by_buffer: dict[Buffer, list[Move]] = {}
    for move in writes:
        by_buffer.setdefault(move.handle.buffer, []).append(move)
    for entry in walk(program.body):
        for operand in operands(entry):
            if operand.reads or isinstance(entry, Compute):
                by_buffer.pop(program.buffers[operand.view.buffers[0]], None)
    for buffer, moves in by_buffer.items():
        # The host may pass more bytes than the type has, and those are not the program's to write.
        itemsize, given = dtypes.itemsize(buffer.dtype), moves[0].place.contents.size_bytes
        size = min(buffer.size_bytes or given, given // itemsize * itemsize)
        written, grain = _written_grains([move.place for move in moves], given)
        if not written[: -(-size // grain)].all():
            missing = np.flatnonzero(~written.repeat(grain)[:size].reshape(-1, itemsize).all(axis=1))
            message = f"nothing wrote {elements_of(buffer.shape, missing)} of the output {buffer.name}"
            hint = "if they are meant to be written, check the offsets, the sizes and the loop bounds"
            yield Diagnostic("note", "unwritten-output", message, moves[0].site.location, (), hint)


def _written_grains(places: list[Place], size_bytes: int) -> tuple[Array, int]:
    """Which grains some places cover, and the bytes in a grain. Each run of bytes is made of whole ones."""
    walks = {}
    for layout in {place.layout for place in places if place.layout.size_bytes}:
        is_run = bool(layout.cells) and layout.cells[-1][1] == 1
        walks[layout] = (layout.cells[:-1], layout.cells[-1][0]) if is_run else (layout.cells, 1)
    starts = [
        (place.address + place.layout.low, *walks[place.layout]) for place in places if place.layout in walks
    ]
    steps = (step for rows, run in walks.values() for step in (run, *(stride for _, stride in rows)))
    grain = math.gcd(size_bytes, *steps, *(start for start, _, _ in starts)) or 1
    written = np.zeros(size_bytes // grain, np.bool_)
    for start, rows, run in starts:
        shape, strides = (
            [*(size for size, _ in rows), run // grain],
            [*(stride // grain for _, stride in rows), 1],
        )
        np.ndarray(shape, np.bool_, written, start // grain, strides)[...] = True
    return written, grain


def last_writer(writes: list[Move], buffer: Buffer, byte: int) -> Related | None:
    """The transfer that wrote a byte of an L3 buffer last."""
    for move in reversed(writes):
        layout, shift = move.place.layout, byte - move.place.address - move.place.layout.low
        inside = move.handle.buffer is buffer and 0 <= shift <= layout.high - layout.low
        if inside and patterns.overlap(layout.cells, (), shift):
            text = f"{op_name(move.site)} wrote it last"
            if sender := _sender(move, byte):
                text += f", from {sender.handle.buffer.name} on tile {sender.endpoint.port.tile}"
                if sender.site.location != move.site.location:
                    text += f" (sent at line {sender.site.location.line})"
            where = describe(move.issuer.tile, move.trip)
            return Related(move.site.location, text + f", at {where}" * bool(where))
    return None


def is_computed(program: Program, buffer: Buffer) -> bool:
    """Whether code, and not only transfers, writes an L3 buffer."""
    runs = (entry for entry in walk(program.body) if isinstance(entry, Compute))
    written = (operand.view for run in runs for operand in operands(run) if operand.writes)
    return any(program.buffers[number] is buffer for view in written for number in view.buffers)


def _sender(get: Move, byte: int) -> Move | None:
    """The put that a byte came from, among the several that may feed one get."""
    if get.senders and len(get.senders) == 1:
        return get.senders[0][1]
    visited = get.place.layout.last_pass.addresses(get.place.address)
    passed_over = sum(size for size, _ in get.senders or ()) - visited.size
    position = passed_over + int(np.flatnonzero(visited == byte)[-1])
    for size, put in get.senders or ():
        position -= size
        if position < 0:
            return put
    return None
