"""Explains a dispatch that cannot end: the chain of waits from the host, and what lies at its far end."""

from collections.abc import Callable
from typing import NamedTuple

from herdsim.simulator.diagnostics import Diagnostic, Location, Related
from herdsim.simulator.engine.locks import Acquiring
from herdsim.simulator.engine.machine import Machine
from herdsim.simulator.engine.streams import Move
from herdsim.simulator.explain.iron.depths import depths_that_clear
from herdsim.simulator.explain.iron.standstill import Cause, Standstill
from herdsim.simulator.explain.iron.words import amount, task_name, waits_for, who
from herdsim.simulator.explain.wording import counted
from herdsim.simulator.program.fifos import Fifo, FifoEnd
from herdsim.simulator.program.model import Herd, Ring, Transfer

_MOST_SHOWN = 8


class Verdict(NamedTuple):
    message: str
    location: Location
    hint: str


def hang(machine: Machine) -> Diagnostic:
    """The machine is of no further use."""
    state, cycles = Standstill(machine), machine.cycles
    cause = state.cause()
    if not cause.parties:
        return Diagnostic(
            "error", "deadlock", "the host waits, and nothing is under way", machine.program.location
        )
    # A ring only passes on the waits of others, so it is named only where the design wrote it out.
    shown = [party for party in cause.parties if not party.issuer.is_ring or not state.design.fifos]
    related = [Related(party.site.location, waits_for(state, party)) for party in shown]
    message, location, hint = _unreleased(state, cause) or _VERDICTS[cause.kind](state, cause)
    if cause.kind == "cycle" and (depths := depths_that_clear(machine)):
        hint = f"{depths}; or {hint}"
    related = [other for other in related if other.location != location or other.message not in message]
    message += f"\ndispatch {machine.dispatches} stops at cycle {cycles:,}"
    return Diagnostic("error", "deadlock", message, location, tuple(related[:_MOST_SHOWN]), hint)


def _locks_in(cause: Cause) -> set[int]:
    return {party.counter.number for party in cause.parties if isinstance(party, Acquiring)}


def _unreleased(state: Standstill, cause: Cause) -> Verdict | None:
    """A worker that holds objects which the chain waits for, and has no release of them anywhere."""
    for fifo, end in state.ends():
        if end.worker and not end.releases and not _locks_in(cause).isdisjoint(end.gives):
            return _never_acquired(fifo, end) if not end.acquired_at.line else never_released(fifo, end)
    return None


def never_released(fifo: Fifo, end: FifoEnd) -> Verdict:
    outcome = (
        "nothing is ever sent"
        if end is fifo.producer
        else "each later acquire gives it the same object again"
    )
    message = f"{end.worker} acquires {fifo.name} and never releases it, so {outcome}"
    return Verdict(
        message, end.acquired_at, f"add a release of {fifo.name} after the last use of each object"
    )


def _never_acquired(fifo: Fifo, end: FifoEnd) -> Verdict:
    message = f"{end.worker} is at one end of {fifo.name}, and never acquires it"
    return Verdict(message, fifo.location, "have it acquire and release each object, or take that end away")


def _cycle(state: Standstill, cause: Cause) -> Verdict:
    parties = cause.parties[cause.start :]
    workers = [party for party in parties if party.issuer.tile is not None]
    names = ", ".join(dict.fromkeys(state.name_of(party) for party in parties))
    first = (workers or parties)[0]
    lines = [f"the waits on {names} form a cycle: {waits_for(state, first)}"]
    for party in parties:
        if isinstance(party, Acquiring) and party.counter.lock.counts_room and party.counter.lock.buffers:
            lock = party.counter.lock
            place = f"{state.machine.program.device.kind_of(lock.tile)} {lock.tile}"
            lines.append(
                f"{state.name_of(party)} has {counted(len(lock.buffers), 'buffer')} on {place}, and too few are free"
            )
    hint = "change the order of the acquires, so that each worker releases what another needs before it waits"
    return Verdict("\n".join(lines), first.site.location, hint)


def _host_wait(state: Standstill) -> Location:
    site = getattr(state.machine.controller.blocked_on, "site", None)
    return site.location if site else state.machine.program.location


def _later(state: Standstill, cause: Cause) -> Verdict:
    first, culprit = cause.parties[0], cause.culprit
    awaited = task_name(first.site) if isinstance(first, Move) else "a task"
    needed = task_name(culprit) if isinstance(culprit, Transfer) else "the setting of a lock"
    line = getattr(culprit, "location", Location()).line
    message = (
        f"the host waits for {awaited}, which needs {needed} at line {line}, and that comes after the wait"
    )
    hint = "start both before the wait, by putting them in one task group; or check that their sizes agree"
    return Verdict(message, _host_wait(state), hint)


def _host(state: Standstill, cause: Cause) -> Verdict:
    last, culprit = cause.parties[-1], cause.culprit
    if not isinstance(last, Move) or not isinstance(culprit, Transfer):
        hint = (
            "have the runtime sequence set what the worker waits for, once for each of its passes, "
            "and finish the task group of one pass before the setting for the next"
        )
        return Verdict(
            f"{waits_for(state, last)}; the host has made all its writes", last.site.location, hint
        )
    fifo, first = state.fifo_of(last), cause.parties[0]
    moved = last.endpoint.stream.sent if culprit.put else min(r.taken for r in last.endpoint.stream.receivers)
    total = amount(fifo, culprit, moved) + " since the design was loaded" * (state.machine.dispatches > 1)
    need = "too little for" if culprit.put else "and more is waiting, which holds up"
    goal = task_name(first.site) if isinstance(first, Move) else "the host"
    message = (
        f"the {'fills' if culprit.put else 'drains'} of {culprit.channel} come to {total}, {need} {goal}"
    )
    hint = "make the sizes of the fills and drains agree with the objects that the workers acquire"
    return Verdict(message, culprit.location, hint)


def _ended(state: Standstill, cause: Cause) -> Verdict:
    scope, waited_on = cause.culprit, state.name_of(cause.parties[-1])
    assert isinstance(scope, Herd | Ring)
    if isinstance(scope, Ring):
        message = f"the DMA for {scope.name} has made all its trips ({scope.upper}), and more are needed"
        return Verdict(message, scope.location, "raise its iter_count or its repeats, or let it run for ever")
    counts = [
        f"{state.acquired(end)} of {fifo.name}" for fifo, end in state.ends() if end.worker == scope.name
    ]
    lines = [f"{scope.name} has run to its end, and {waited_on} still waits for it"]
    lines += [f"it acquired {' and '.join(counts)} in all"] * bool(counts)
    hint = "make its loops take as many objects as the host sends and expects"
    if state.machine.dispatches > 1:
        lines.append("a core starts when the design is loaded, and a later dispatch does not start it again")
        hint = (
            "have it loop for ever: leave while_true=True, or put its body in `for _ in range_(sys.maxsize)`"
        )
    return Verdict("\n".join(lines), scope.location, hint)


def _nobody(state: Standstill, cause: Cause) -> Verdict:
    last = cause.parties[-1]
    if isinstance(last, Acquiring):
        hint = "set it in the runtime sequence, or release it on another core or in a descriptor"
        if state.is_idle(last):
            hint = f"check the bounds and conditions around the releases of {who(state, last)}"
        return Verdict(f"{waits_for(state, last)}; nothing ever changes that", last.site.location, hint)
    fifo, channel = state.fifo_of(last), last.site.channel
    verb = "drain" if last.site.put else "fill"
    if fifo is None:
        message = f"nothing {'receives from' if last.site.put else 'sends on'} {channel}"
        return Verdict(message, last.site.location, "give it a flow, and a descriptor at the other end")
    return Verdict(f"the runtime sequence has no {verb} of {channel}", fifo.location, f"add a {verb} of it")


_VERDICTS: dict[str, Callable[[Standstill, Cause], Verdict]] = {
    "cycle": _cycle,
    "later": _later,
    "host": _host,
    "ended": _ended,
    "nobody": _nobody,
}
