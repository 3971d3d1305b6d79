"""Explains a machine in which nothing can advance: a deadlock, or data that is left over."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from herdsim.simulator.checks.context import describe
from herdsim.simulator.checks.waits import WaitGraph as WaitGraph
from herdsim.simulator.checks.waits import full_receivers
from herdsim.simulator.checks.wording import counted, op_name
from herdsim.simulator.diagnostics import Diagnostic, Location, Related
from herdsim.simulator.engine.streams import Move, Receiver, StreamProcess
from herdsim.simulator.engine.tasks import Task
from herdsim.simulator.program import dtypes
from herdsim.simulator.program.model import Barrier, Lock, Transfer, walk

if TYPE_CHECKING:
    from herdsim.simulator.engine.machine import Machine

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


def _site(party: Any) -> Any:
    return party.site if isinstance(party, Move) else party.site[0]


def _name(party: Task) -> str:
    return f"{op_name(_site(party))} at line {_site(party).location.line}"


def _elements(move: Move, size_bytes: int) -> int:
    return size_bytes // dtypes.itemsize(move.site.view.dtype)


def _where(move: Move) -> str:
    where = describe(move.issuer.tile, move.trip)
    return where if move.issuer.tile else f"tile {move.endpoint.port.tile}" + f", {where}" * bool(where)


def _party(graph: WaitGraph, party: Task) -> list[str]:
    """What one party waits for, and then the details. Those that are stuck alike are counted with it."""
    if not isinstance(party, Move):
        site, tile, trip, buffer = party.site  # type: ignore[attr-defined]
        absent = counted(party.waiting - len(graph.earlier.get(party, ())), "core")
        what = f"the barrier waits for {absent} that will never reach it"
        if isinstance(site, Lock):
            what = f"the access to {buffer.name} waits for {absent} that will never hand it on"
        elif not isinstance(site, Barrier):
            what = "the herd waits for data to decide what it does next"
        where = describe(tile, trip)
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


def _held_back(graph: WaitGraph, party: Task, blocker: Task) -> list[Move]:
    """The transfer that would serve a party, if it has yet to start because of `blocker`."""
    return [s for s in graph.servers(party) if s is not blocker and blocker in graph.roots(s)][:1]


def _cycle(graph: WaitGraph, parties: list[Task]) -> tuple[list[str], list[Related], str]:
    """Each party, and then the transfer that would serve it, in the order of the waits."""
    headline, *details = _party(graph, parties[0])
    size = f"{len(parties)} transfers wait for each other in a cycle"
    headline = (
        f"{size if len(parties) > 1 else 'a transfer holds up the one that would serve it'}: {headline}"
    )
    related: list[Related] = []
    swaps: list[tuple[Move, Task]] = []
    shown: set[object] = set()
    for party, blocker in zip(parties, parties[1:] + parties[:1], strict=True):
        if _site(party) in shown or len(related) >= _MOST_SHOWN:
            continue
        if shown:
            related.append(Related(_site(party).location, "\n".join(_party(graph, party))))
        shown.add(_site(party))
        for server in _held_back(graph, party, blocker):
            text = f"{op_name(server.site)} would serve it, but has to wait for {_name(blocker)}"
            related.append(Related(server.site.location, f"{text}\nat {_where(server)}"))
            swaps += [(server, blocker)] * isinstance(blocker, Move)
    return [headline, *details], related, _way_out(swaps)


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


def _starved(graph: WaitGraph, parties: list[Task]) -> tuple[list[str], list[Related], str]:
    """The op that nothing will serve, the other end of its channel, and the ops that wait behind it."""
    first = parties[0]
    headline, *details = _party(graph, first)
    related, hint = [], "have every core get there as many times as the others"
    if isinstance(_site(first), Lock):
        hint = "cores that share a buffer take turns, once a trip; give the loops around their accesses as many trips"
    elif isinstance(first, Move):
        machine, other = graph.machine, "get" if first.endpoint.put else "put"
        headline += f", and no {other} is left to serve it"
        hint = "make the puts and the gets of the channel add up to as many elements"
        ends = dict.fromkeys(
            entry.location
            for entry in walk(machine.configuration.body if machine.configuration else [])
            if isinstance(entry, Transfer)
            and (entry.channel, entry.put) == (first.site.channel, other == "put")
        )
        related = [Related(location, f"a {other} of the channel") for location in list(ends)[:2]]
        if not ends:
            hint = f"the channel has no {other} in this launch; add one, or check the channel's name"
        for found in _imbalances(machine) if _all_issued(machine) else ():
            if found.move.site.channel == first.site.channel and found.move.site.put != first.site.put:
                fate = "are never taken" if found.move.site.put else "never come"
                details.append(
                    f"meanwhile {counted(found.surplus, 'element')} on {found.receiver.name} {fate}"
                )
                hint = "check the indices: the puts and the gets of each have to add up to as many elements"
                break
    behind = {_site(party).location: party for party in reversed(parties[1:])}
    related += [
        Related(location, "so " + "\n".join(_party(graph, party)))
        for location, party in reversed(behind.items())
        if location != _site(first).location
    ]
    return [headline, *details], related[:_MOST_SHOWN], hint


def deadlock(machine: Machine, graph: WaitGraph) -> Diagnostic:
    """Explain the stall. The races up to it are reported first, since no launch point will end to do that."""
    machine.settle()
    parties, is_cycle = graph.cause()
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
    return Diagnostic("error", "deadlock", message, _site(parties[0]).location, tuple(related), hint)


def _first_open(machine: Machine) -> Location:
    sites = (getattr(task, "site", None) for task in machine.scheduler.open)
    places = ((site[0] if isinstance(site, tuple) else site).location for site in sites if site)
    return next(places, machine.program.location)


def _output_so_far(machine: Machine) -> str:
    written = sum(size for route, size in machine.trace.bytes_moved.items() if route.endswith("L3"))
    moves = (task for task in machine.scheduler.open if isinstance(task, Move))
    missing = sum(move.remaining for move in moves if move.endpoint.level == "L3" and not move.endpoint.put)
    return (
        f"by cycle {machine.scheduler.now:,}, {f'{written:,} bytes of output were' if written else 'no output was'} "
        "written" + f", and transfers are waiting to write {missing:,} bytes" * bool(missing)
    )


def _all_issued(machine: Machine) -> bool:
    """A core issues only so far ahead of its work. Until it has issued everything, totals are not known."""
    return not any(core.runs for core in machine.cores.values())


def _imbalances(machine: Machine) -> Iterator[Imbalance]:
    puts: dict[StreamProcess, list[Move]] = {}
    gets: dict[Receiver, list[Move]] = {}
    for task in machine.scheduler.open:
        if isinstance(task, Move) and task.endpoint.put:
            puts.setdefault(task.endpoint.stream, []).append(task)
        elif isinstance(task, Move):
            gets.setdefault(task.endpoint.receiver, []).append(task)
    for stream in machine.streams:
        offered = stream.sent + sum(put.remaining for put in puts.get(stream, ()))
        for receiver in stream.receivers:
            wanted = receiver.taken + sum(get.remaining for get in gets.get(receiver, ()))
            if offered > wanted:
                move = receiver.fifo[0].put if receiver.fifo else puts[stream][0]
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
        yield Diagnostic("warning", "stranded-data", message, _site(stuck[0]).location, (), hint)
