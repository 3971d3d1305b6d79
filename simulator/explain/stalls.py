"""Explains a machine in which nothing can advance: a deadlock, or data that is left over."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from herdsim.simulator.diagnostics import Diagnostic, Location, Related, error
from herdsim.simulator.engine.locks import Acquiring
from herdsim.simulator.engine.machine import Machine
from herdsim.simulator.engine.streams import Move, Receiver, StreamProcess
from herdsim.simulator.engine.tasks import Access
from herdsim.simulator.engine.trips import describe
from herdsim.simulator.explain.waits import WaitGraph, full_receivers
from herdsim.simulator.explain.wording import counted, op_name
from herdsim.simulator.program import dtypes
from herdsim.simulator.program.model import Barrier, Herd, Transfer, Wait, walk

_MOST_SHOWN = 8


class Imbalance(NamedTuple):
    """A receiver that is offered more than its gets take, or less. `move` is the first that goes unserved."""

    move: Move
    receiver: Receiver
    offered_bytes: int
    wanted_bytes: int

    @property
    def surplus(self) -> int:
        return _elements(self.move, abs(self.offered_bytes - self.wanted_bytes))


def _name(party: Any) -> str:
    return f"{op_name(party.site)} at line {party.site.location.line}"


def _elements(move: Move, size_bytes: int) -> int:
    return size_bytes // dtypes.itemsize(move.site.view.dtype)


def _where(task: Access) -> str:
    where = describe(task.issuer.tile, task.trip)
    if task.issuer.tile or not isinstance(task, Move):
        return where or "the host"
    return f"tile {task.endpoint.port.tile}" + f", {where}" * bool(where)


def _party(graph: WaitGraph, party: Any) -> list[str]:
    """What one party waits for, and then the details. Those that are stuck alike are counted with it."""
    if not isinstance(party, Move):
        absent, tile = counted(graph.absent(party), "core"), None
        what = f"the barrier waits for {absent} that will never reach it"
        if isinstance(party, Acquiring):
            lock, tile = party.counter.lock, party.issuer.tile
            what = f"the access to {lock.name} waits for {absent} that will never hand it on"
            if graph.machine.controller.loaded is not None:
                what = f"the acquire of {lock.name} waits for {party.count}, and the lock holds {party.counter.value}"
        elif not isinstance(party.site, Barrier):
            what = "the herd waits for data to decide what it does next"
        where = describe(tile, party.trip)
        return [what, *[f"at {where}"] * bool(where)]
    endpoint, stream = party.endpoint, party.endpoint.stream
    receivers = full_receivers(stream) if endpoint.put else [endpoint.receiver]
    receiver = min(receivers or stream.receivers, key=lambda receiver: receiver.taken)
    amount = counted(_elements(party, party.remaining), "element")
    alike = {other.issuer for other in graph.stuck if isinstance(other, Move) and other.site is party.site}
    totals = f"{_elements(party, stream.sent):,} sent, {_elements(party, receiver.taken):,} taken"
    return [
        f"{op_name(party.site)} waits for {'room for ' * endpoint.put}{amount}",
        f"at {_where(party)}" + f"; {len(alike)} cores are stuck alike" * (len(alike) > 1),
        f"elements on {receiver.name}: {totals}"
        + f", room for {_elements(party, stream.room_bytes):,}" * endpoint.put,
    ]


def _held_back(graph: WaitGraph, party: Any, blocker: Any) -> list[Access]:
    """The transfer that would serve a party, if it has yet to start because of `blocker`."""
    return [s for s in graph.servers(party) if s is not blocker and blocker in graph.roots(s)][:1]


def _cycle(graph: WaitGraph, parties: list[Any]) -> tuple[list[str], list[Related], str]:
    """Each party, and then the transfer that would serve it, in the order of the waits."""
    headline, *details = _party(graph, parties[0])
    size = f"{len(parties)} transfers wait for each other in a cycle"
    cause = size if len(parties) > 1 else "a transfer holds up the one that would serve it"
    related: list[Related] = []
    swaps: list[tuple[Move, Move]] = []
    shown: set[object] = set()
    for party, blocker in zip(parties, parties[1:] + parties[:1], strict=True):
        if party.site in shown or len(related) >= _MOST_SHOWN:
            continue
        if shown:
            related.append(Related(party.site.location, "\n".join(_party(graph, party))))
        shown.add(party.site)
        for server in _held_back(graph, party, blocker):
            text = f"{op_name(server.site)} would serve it, but has to wait for {_name(blocker)}"
            related.append(Related(server.site.location, f"{text}\nat {_where(server)}"))
            if isinstance(server, Move) and isinstance(blocker, Move):
                swaps.append((server, blocker))
    return [f"{cause}: {headline}", *details], related, _way_out(swaps)


def _way_out(swaps: list[tuple[Move, Any]]) -> str:
    """What to change, given each transfer that cannot start and the one that it waits for."""
    apart = [
        (server, blocker) for server, blocker in swaps if server.handle.buffer is not blocker.handle.buffer
    ]
    if movable := [(server, blocker) for server, blocker in apart if server.issuer is blocker.issuer]:
        # Data seldom has to flow into a get that is moved up, so such a swap is the likeliest to be possible.
        server, blocker = min(movable, key=lambda swap: swap[0].site.put or swap[0].site.is_dma)
        return f"move {_name(server)} ahead of {_name(blocker)}, if it does not depend on that"
    if apart or not swaps:
        return "change the order on one side, so that it serves the other before it waits"
    server, blocker = swaps[0]
    if server.site.put:
        return f"send something first: {_name(server)} only hands on what {_name(blocker)} brings"
    return f"have {_name(server)} use another buffer than {_name(blocker)}"


def _starved(graph: WaitGraph, parties: list[Any]) -> tuple[list[str], list[Related], str]:
    """The op that nothing will serve, the other end of its channel, and the ops that wait behind it."""
    first = parties[0]
    headline, *details = _party(graph, first)
    related, hint = [], "have every core get there as many times as the others"
    if isinstance(first, Acquiring):
        hint = "cores that share a buffer take turns, once a trip; give the loops around their accesses as many trips"
    elif isinstance(first, Move):
        machine, other = graph.machine, "get" if first.endpoint.put else "put"
        headline += f", and no {other} is left to serve it"
        hint = "make the puts and the gets of the channel add up to as many elements"
        ends = dict.fromkeys(
            entry.location
            for entry in walk(machine.controller.fabric.configuration.body)
            if isinstance(entry, Transfer)
            and (entry.channel, entry.put) == (first.site.channel, other == "put")
        )
        related = [Related(location, f"a {other} of the channel") for location in list(ends)[:2]]
        if not ends:
            hint = f"the channel has no {other} in this launch; add one, or check the channel's name"
        for found in _imbalances(machine) if _all_issued(machine) else ():
            if found.move.site.channel == first.site.channel and found.move.site.put != first.site.put:
                fate = "are never taken" if found.move.site.put else "never come"
                surplus = counted(found.surplus, "element")
                details.append(f"meanwhile {surplus} on {found.receiver.name} {fate}")
                hint = "check the indices: the puts and the gets of each have to add up to as many elements"
                break
    behind = {party.site.location: party for party in reversed(parties[1:])}
    related += [
        Related(location, "so " + "\n".join(_party(graph, party)))
        for location, party in reversed(behind.items())
        if location != first.site.location
    ]
    return [headline, *details], related[:_MOST_SHOWN], hint


def deadlock(machine: Machine) -> Diagnostic:
    """Explain the stall. Raises `unsupported` if it comes from how the controller issues, and not from the program."""
    graph, controller = WaitGraph(machine), machine.controller
    parties, is_cycle = graph.cause()
    site = getattr(controller.blocked_on, "site", None)
    if site is not None and not isinstance(site, Wait) and not is_cycle:
        subject = "a herd that shares buffers" if isinstance(site, Herd) else "a segment"
        message = f"{subject} branches on data that has not arrived, with ops still to be issued after it"
        hint = "put the ops that feed it above it"
        raise error("unsupported", f"{message}, which is not modelled", site.location, hint=hint)
    if not parties:
        message = f"ops remain, and each waits for a token, a lock or a barrier\n{_output_so_far(machine)}"
        hint = "check that the cores take their shared buffers and barriers in the same order"
        return Diagnostic("error", "deadlock", message, _first_open(machine), (), hint)
    if is_cycle:
        # A get is the likelier mistake in a cycle, so one goes first.
        start = next((i for i, p in enumerate(parties) if isinstance(p, Move) and not p.endpoint.put), 0)
        parties = parties[start:] + parties[:start]
    else:
        parties = parties[::-1]
    lines, related, hint = (_cycle if is_cycle else _starved)(graph, parties)
    message = "\n".join([*lines, _output_so_far(machine)])
    return Diagnostic("error", "deadlock", message, parties[0].site.location, tuple(related), hint)


def _first_open(machine: Machine) -> Location:
    sites = (getattr(task, "site", None) for task in machine.scheduler.open)
    return next((site.location for site in sites if site), machine.program.location)


def _output_so_far(machine: Machine) -> str:
    written = sum(size for route, size in machine.context.trace.bytes_moved.items() if route.endswith("L3"))
    moves = (task for task in machine.scheduler.open if isinstance(task, Move))
    missing = sum(move.remaining for move in moves if move.endpoint.level == "L3" and not move.endpoint.put)
    return (
        f"by cycle {machine.cycles:,}, {f'{written:,} bytes of output were' if written else 'no output was'} "
        "written" + f", and transfers are waiting to write {missing:,} bytes" * bool(missing)
    )


def _all_issued(machine: Machine) -> bool:
    """A core issues only so far ahead of its work. Until it has issued everything, totals are not known."""
    return not any(core.runs for core in machine.controller.array.cores.values())


def _imbalances(machine: Machine) -> Iterator[Imbalance]:
    puts: dict[StreamProcess, list[Move]] = {}
    gets: dict[Receiver, list[Move]] = {}
    for task in machine.controller.array.busy_tasks():
        if isinstance(task, Move) and task.endpoint.put:
            puts.setdefault(task.endpoint.stream, []).append(task)
        elif isinstance(task, Move):
            gets.setdefault(task.endpoint.receiver, []).append(task)
    for stream in machine.controller.fabric.streams:
        for receiver in stream.receivers:
            coming = [put for put in puts.get(stream, ()) if stream.is_for(put, receiver)]
            offered = receiver.taken + receiver.held + sum(put.remaining for put in coming)
            wanted = receiver.taken + sum(get.remaining for get in gets.get(receiver, ()))
            if offered > wanted:
                move = receiver.fifo[0].put if receiver.fifo else coming[0]
            elif offered < wanted:
                move = gets[receiver][0]
            if offered != wanted and not move.site.is_dma:
                yield Imbalance(move, receiver, offered, wanted)


def stranded(machine: Machine) -> Iterator[Diagnostic]:
    """One warning for each op that is left with data that nobody takes, or waits for data that never comes."""
    found: dict[Location, list[Imbalance]] = {}
    has_totals = _all_issued(machine)
    for imbalance in _imbalances(machine):
        if has_totals or not imbalance.move.waiting:
            found.setdefault(imbalance.move.site.location, []).append(imbalance)
    for location, entries in found.items():
        first, move, receiver = entries[0], entries[0].move, entries[0].receiver
        offered, wanted = (_elements(move, size) for size in (first.offered_bytes, first.wanted_bytes))
        amount = counted(first.surplus, "element")
        totals = f"the puts add up to {offered:,} elements, and the gets to {wanted:,}"
        if not has_totals:
            amount = f"the next {counted(_elements(move, move.remaining or receiver.held), 'element')}"
            totals = f"{_elements(move, receiver.taken):,} elements were taken, and a core has many trips still to make"
        amount += f" on {receiver.name}"
        lines = [
            f"no get takes {amount} from this put"
            if move.site.put
            else f"no put sends {amount} for this get",
            totals,
            f"left over from {_where(move)}" + f"; {len(entries)} indices are alike" * (len(entries) > 1),
        ]
        hint = "make the puts and the gets add up; no output is missing, but a second run would start out of step"
        yield Diagnostic("warning", "stranded-data", "\n".join(lines), location, (), hint)
    if not found and (stuck := (graph := WaitGraph(machine)).stuck):
        message = "no output is missing, but " + "\n".join(_party(graph, stuck[0]))
        hint = "remove what is left over, or reorder it so that it can finish"
        yield Diagnostic("warning", "stranded-data", message, stuck[0].site.location, (), hint)
