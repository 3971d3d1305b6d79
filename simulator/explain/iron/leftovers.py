"""Checks a dispatch that has ended: for data that it leaves on the way, and for descriptors that it wrote too soon."""

from collections.abc import Iterator

import numpy as np

from herdsim.simulator.diagnostics import Diagnostic, Related
from herdsim.simulator.engine.machine import Machine
from herdsim.simulator.engine.streams import Move
from herdsim.simulator.engine.trace import ROW_FIELDS, Trace, Track
from herdsim.simulator.explain.iron.stalls import never_released
from herdsim.simulator.explain.iron.standstill import Standstill
from herdsim.simulator.explain.iron.words import amount, task_name
from herdsim.simulator.explain.wording import counted
from herdsim.simulator.program.fifos import Fifo, FifoEnd, Reuse
from herdsim.simulator.program.model import Transfer

_SIZES = "make the sizes of the fills and drains agree with the objects that the workers acquire"


def loose_ends(machine: Machine) -> Iterator[Diagnostic]:
    """Of the signs that the host moved more or less than the workers did, the others follow from the first."""
    state = Standstill(machine)
    yield from (*_not_acquired(state), *_not_drained(state), *_not_sent(state))[:1]
    if state.design.reuses and machine.controller.sequence is not None:
        yield from _early_reuses(state.design.reuses, machine.controller.sequence)


def unawaited_drain(drain: Transfer) -> Diagnostic:
    message = f"the dispatch ends before {task_name(drain)} has, so the host may read its output too early"
    return Diagnostic("warning", "race", message, drain.location, (), "wait for it, as with wait=True")


def _makes_data(state: Standstill) -> bool:
    """Whether some objects come from no fill. Those wait at the outputs as soon as the design is loaded."""
    consuming = {end.worker for fifo in state.design.fifos for end in fifo.consumers}
    unfed = any(fifo.producer.worker and fifo.producer.worker not in consuming for fifo in state.design.fifos)
    return unfed or any(c.lock.initial and not c.lock.counts_room for c in state.locks)


def _host_sites(state: Standstill, fifo: Fifo, *, put: bool) -> list[Transfer]:
    transfers = (entry for entry in state.sequence if isinstance(entry, Transfer))
    return [entry for entry in transfers if (entry.channel, entry.put) == (fifo.channel, put)]


def _not_drained(state: Standstill) -> Iterator[Diagnostic]:
    for fifo in () if _makes_data(state) else state.design.fifos:
        for drain in _host_sites(state, fifo, put=False)[-1:]:
            stream = state.machine.controller.fabric.streams[drain.routes[0].stream]
            receiver = stream.receivers[drain.routes[0].receiver]
            if receiver.held or (stream.puts and not receiver.gets):
                message = (
                    f"the drains of {fifo.name} have taken {amount(fifo, drain, receiver.taken)}, and the design has "
                    "more to send\nthe next dispatch will get that first"
                )
                yield Diagnostic("warning", "stranded-data", message, drain.location, (), _SIZES)


def _source(state: Standstill, fifo: Fifo) -> Transfer | None:
    """The last fill that feeds a fifo, directly or through a link."""
    upstream = [
        other
        for other in state.design.fifos
        for end in other.consumers
        if {*end.gives} & {*fifo.producer.takes}
    ]
    feeding = [fifo, *([] if fifo.producer.worker else upstream)]
    return next((fill for each in feeding for fill in reversed(_host_sites(state, each, put=True))), None)


def _waiting(state: Standstill, end: FifoEnd) -> int:
    return state.locks[end.takes[0]].value // end.units if end.worker and end.takes else 0


def _not_acquired(state: Standstill) -> Iterator[Diagnostic]:
    for fifo in state.design.fifos:
        for end in fifo.consumers:
            if not _waiting(state, end) or (fill := _source(state, fifo)) is None:
                continue
            if not end.releases and end.acquired_at.line:
                message, location, hint = never_released(fifo, end)
                related: tuple[Related, ...] = (
                    Related(fill.location, "so what this fill sends is not read"),
                )
                yield Diagnostic("warning", "stranded-data", message, location, related, hint)
            else:
                message = (
                    f"{task_name(fill)} sends more than {end.worker} takes: it has acquired "
                    f"{counted(state.acquired(end), 'object')} of {fifo.name}, and more are waiting\n"
                    "the next dispatch will begin with those"
                )
                related = (Related(end.acquired_at, "they are acquired here"),) * bool(end.acquired_at.line)
                yield Diagnostic("warning", "stranded-data", message, fill.location, related, _SIZES)


def _not_sent(state: Standstill) -> Iterator[Diagnostic]:
    for move in state.stuck:
        if isinstance(move, Move) and state.is_host(move) and move.site.put:
            left = amount(state.fifo_of(move), move.site, move.remaining)
            message = f"{task_name(move.site)} still has {left} to send when the dispatch has ended"
            yield Diagnostic("warning", "stranded-data", message, move.site.location, (), _SIZES)


def _early_reuses(reuses: tuple[Reuse, ...], trace: Trace) -> Iterator[Diagnostic]:
    """The tasks whose descriptor was written before the task that had it had moved its last byte."""
    rows = np.frombuffer(trace.rows, np.int64).reshape(-1, len(ROW_FIELDS))
    track, site, _, _, start, end, size, *_ = rows.T
    counts, delays = trace.turns()
    start, end, size = start + delays, end + delays, size * counts
    pushes = track == trace.tracks[Track(None)]
    pushed_at, ended_at, moved = np.zeros((3, len(trace.sites)), np.int64)
    np.maximum.at(pushed_at, site[pushes], start[pushes] + 1)
    np.maximum.at(ended_at, site[~pushes], end[~pushes])
    np.add.at(moved, site[~pushes], size[~pushes])
    tasks = {entry.token: (entry, n) for entry, n in trace.sites.items() if isinstance(entry, Transfer)}
    for reuse in reuses:
        if reuse.token in tasks and reuse.earlier in tasks:
            (later, ours), (earlier, theirs) = tasks[reuse.token], tasks[reuse.earlier]
            unfinished = earlier.descriptors is not None and moved[theirs] < earlier.descriptors.size_bytes
            if pushed_at[ours] and (unfinished or pushed_at[ours] <= ended_at[theirs]):
                yield _reused(reuse, later, earlier)


def _reused(reuse: Reuse, later: Transfer, earlier: Transfer) -> Diagnostic:
    message = (
        f"{task_name(later)} is written over descriptor {reuse.descriptor} of shim {later.routes[0].port.tile}, "
        f"while {task_name(earlier)} at line {earlier.location.line} still uses it\n"
        "on the device, the earlier task may then move the later one's data; here both run as written"
    )
    related = [Related(earlier.location, "the earlier task")]
    hint = "give it another bd_id, or wait for the earlier task first"
    if reuse.freed_at.line:
        related.append(Related(reuse.freed_at, "it is freed here, and a free does not wait"))
        hint = "before the free, wait for that task (wait=True), or for one that cannot end before it"
    return Diagnostic("warning", "race", message, later.location, tuple(related), hint)
