"""What the device wrote to L3: the ranges that it left out, and which transfer wrote an element last."""

from collections.abc import Iterator

import numpy as np

from herdsim.simulator.diagnostics import Diagnostic, Related
from herdsim.simulator.engine.streams import Move
from herdsim.simulator.engine.tasks import Access
from herdsim.simulator.engine.trips import describe
from herdsim.simulator.explain.wording import elements_of, op_name
from herdsim.simulator.program import dtypes, patterns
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
        written = np.zeros(moves[0].place.contents.size_bytes, np.bool_)
        for move in moves:
            move.place.layout.last_pass.view(written, move.place.address)[...] = True
        # The host may pass more bytes than the type has, and those are not the program's to write.
        itemsize = dtypes.itemsize(buffer.dtype)
        written = written[: min(buffer.size_bytes or written.size, written.size // itemsize * itemsize)]
        if not written.all():
            missing = np.flatnonzero(~written.reshape(-1, itemsize).all(axis=1))
            message = f"nothing wrote {elements_of(buffer.shape, missing)} of the output {buffer.name}"
            hint = "if they are meant to be written, check the offsets, the sizes and the loop bounds"
            yield Diagnostic("note", "unwritten-output", message, moves[0].site.location, (), hint)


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
