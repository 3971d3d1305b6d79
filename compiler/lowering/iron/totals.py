"""Compares what the host moves through each fifo in one dispatch with the size of the fifo's objects."""

from collections.abc import Iterable, Iterator

from herdsim.simulator.diagnostics import Diagnostic, Related
from herdsim.simulator.program import dtypes
from herdsim.simulator.program.fifos import Fifo
from herdsim.simulator.program.model import Instruction, Transfer, bodies, walk
from herdsim.simulator.program.queries import element_count


def partial_objects(fifos: Iterable[Fifo], sequence: list[Instruction]) -> Iterator[Diagnostic]:
    """A stream has no object boundaries, so only the total of a fifo's fills, or of its drains, has to be whole."""
    transfers: dict[tuple[str, bool], list[Transfer]] = {}
    for entry in sequence:
        if isinstance(entry, Transfer):
            transfers.setdefault((entry.channel, entry.put), []).append(entry)
    rolled = (inner for entry in sequence for body in bodies(entry) for inner in walk(body))
    uncounted = {entry.channel for entry in rolled if isinstance(entry, Transfer)}
    for fifo in fifos:
        for put, end in ((True, fifo.consumers[0]), (False, fifo.producer)):
            moves = transfers.get((fifo.channel, put), [])
            counts = [element_count(move) for move in moves]
            if None in counts or fifo.channel in uncounted or not end.buffers:
                continue
            total = sum(
                (n or 0) * dtypes.itemsize(move.view.dtype) for n, move in zip(counts, moves, strict=True)
            )
            if total % end.object_bytes:
                yield _partial(fifo, moves, total, end.object_bytes)


def _partial(fifo: Fifo, moves: list[Transfer], total: int, object_bytes: int) -> Diagnostic:
    put, size = moves[0].put, dtypes.itemsize(fifo.dtype)
    what = ("fill" if put else "drain") + ("s" if moves[1:] else "")
    outcome = "is never handed on" if put else "is left in the stream, for the next dispatch to take first"
    message = (
        f"the {what} of {fifo.name} come{'' if moves[1:] else 's'} to {total / size:,g} {fifo.dtype} elements, "
        f"which is {total / object_bytes:,.4g} objects of {object_bytes // size:,}\n"
        f"{'' if put else 'the rest of '}the last object {outcome}"
    )
    related = (Related(fifo.location, f"{fifo.name} is made here"),)
    hint = f"move a multiple of {object_bytes // size:,} elements, or change the fifo's object type"
    return Diagnostic("warning", "size-mismatch", message, moves[-1].location, related, hint)
