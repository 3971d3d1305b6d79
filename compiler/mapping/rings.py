"""Gives a relay to its memtile, as a ring of descriptors.

A relay is a set of L2 buffers that channels alone fill and drain. On the hardware its descriptors go round for ever,
whatever trip counts and tokens are written around them, and working designs rely on that. Where the written trips
are sure to pass on all that matters, a ring would move the same data, so the relay runs as it is written.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator
from typing import NamedTuple

from herdsim.compiler.mapping.balance import total_bytes
from herdsim.compiler.mapping.connections import Connection, End, connect
from herdsim.compiler.mapping.design import Design, Site, sites, users_of
from herdsim.simulator.diagnostics import Diagnostic
from herdsim.simulator.program.model import (
    FOREVER,
    Alloc,
    Break,
    Configuration,
    Free,
    If,
    Instruction,
    Join,
    Launch,
    Loop,
    Ring,
    Segment,
    Transfer,
    bodies,
    captured,
    walk,
)
from herdsim.simulator.program.queries import static_trips


class Border(NamedTuple):
    """One channel index into or out of a relay: the relay's own ends of it, and those of one party opposite."""

    own: list[End]
    opposite: list[End]


class Relay(NamedTuple):
    buffers: frozenset[int]
    inputs: list[Border]
    outputs: list[Border]


def form_rings(design: Design, configuration: Configuration) -> None:
    users = users_of(configuration)
    relayed = {number for number, uses in users.items() if _is_relayed(design, number, uses)}
    relays = _relays(relayed, connect(design, configuration)) if relayed else []
    for relay in [r for r in relays if _has_more(r, relays, "inputs") and _has_more(r, relays, "outputs")]:
        uses = {site.instruction: site for number in relay.buffers for site in users[number]}
        _make_ring(design, configuration, relay, [uses[i] for i in walk(configuration.body) if i in uses])


def _is_relayed(design: Design, number: int, uses: list[Site]) -> bool:
    buffer, ends = design.buffers[number], [site.instruction for site in uses if site.herd is None]
    transfers = [end for end in ends if isinstance(end, Transfer) and not end.is_dma]
    ways = [transfer.put for transfer in transfers if transfer.view.register == buffer.register]
    return buffer.level == "L2" and len(ways) == len(uses) and len(set(ways)) == 2


def _relays(relayed: set[int], connections: list[Connection]) -> list[Relay]:
    """Buffers that take turns on one end of a channel are one relay. It is none if anything else uses that end."""
    borders: list[Border] = []
    for connection in connections:
        for gets in connection.gets.values():
            borders += [Border(gets, connection.puts), Border(connection.puts, gets)]
    groups = {number: frozenset([number]) for number in relayed}
    for border in borders:
        merged = frozenset().union(*(groups.get(end.buffer, {end.buffer}) for end in border.own))
        groups |= dict.fromkeys(merged, merged)
    relays = []
    for buffers in dict.fromkeys(groups.values()):
        own = [border for border in borders if border.own and border.own[0].buffer in buffers]
        inputs, outputs = ([b for b in own if b.own[0].site.transfer.put == put] for put in (False, True))
        relays += [Relay(buffers, inputs, outputs)] * (buffers <= relayed)
    return relays


def _bytes(ends: list[End]) -> int | None:
    totals = [total_bytes(end) for end in ends]
    return None if None in totals else sum(filter(None, totals))


def _has_more(relay: Relay, relays: list[Relay], side: str) -> bool:
    """Whether those at one side of a relay, or beyond a further relay there, may move more than it is written for."""
    others = [other for other in relays if other is not relay]
    for own, opposite in getattr(relay, side):
        written, theirs = _bytes(own), _bytes(opposite)
        beyond = (other for other in others if any(end.buffer in other.buffers for end in opposite))
        further = (_has_more(other, others, side) for other in beyond)
        if written and (theirs is None or theirs > written or any(further)):
            return True
    return False


def _make_ring(design: Design, configuration: Configuration, relay: Relay, uses: list[Site]) -> None:
    """One trip of the ring is the innermost block that holds all the transfers, and all that they depend on."""
    first, registers = uses[0], {design.buffers[number].register for number in relay.buffers}
    tokens = {token for use in uses for token in use.transfer.after}
    common = [parent for parent in first.parents if all(parent in use.parents for use in uses)]
    for scope in (*reversed(common), configuration):
        block = next((body for body in bodies(scope) if all(u.instruction in walk(body) for u in uses)), None)
        inside = [
            site
            for site in sites(block or [])
            if isinstance(site.instruction, Alloc | Free) and site.instruction.register in registers
        ]
        members = {site.instruction for site in (*uses, *inside)}
        body = [*_only(block or [], members)]
        ring = Ring(design.register("i"), 0, FOREVER, 1, body, first.transfer.location)
        holds_all = not any(isinstance(entry, Break) for entry in walk(body))
        if body and holds_all and set(captured(ring)) <= registers | tokens:
            break
        if isinstance(scope, Launch | Configuration):
            return
    _note(design, relay, scope)
    # The real compiler gives second copies only to a loop, and tokens spell out a schedule of their own.
    has_tokens = any(use.transfer.is_async for use in uses)
    if not isinstance(scope, Loop) or scope in design.single_buffered or has_tokens:
        design.single_buffered.update(entry for entry in walk([ring]) if isinstance(entry, Loop))
    assert block is not None
    block.insert(next(at for at, entry in enumerate(block) if first.instruction in walk([entry])), ring)
    for site in inside:
        site.replace()
    for use in uses:
        transfer = use.transfer
        use.replace(*[Join(transfer.token, transfer.after, False)] * bool(transfer.token))
        transfer.after, transfer.token, transfer.is_async = (), "", False


def _only(block: list[Instruction], members: Collection[Instruction]) -> Iterator[Instruction]:
    """A copy of a block with nothing but these instructions, and the loops and branches around them.

    A Break stands for whatever a ring cannot hold.
    """
    for entry in block:
        if entry in members:
            yield entry
        elif any(inner in members for inner in walk([entry])):
            inner = [[*_only(body, members)] for body in bodies(entry)]
            if isinstance(entry, Segment):
                yield from inner[0]
            elif isinstance(entry, If):
                yield dataclasses.replace(entry, body=inner[0], otherwise=inner[1])
            elif isinstance(entry, Loop) and not any(isinstance(other, Break) for other in walk(entry.body)):
                yield dataclasses.replace(entry, body=inner[0])
            else:
                yield Break()


def _note(design: Design, relay: Relay, scope: Instruction) -> None:
    (own, opposite), put = relay.inputs[0], relay.outputs[0].own[0].site.transfer
    get, written, sent = own[0].site.transfer, _bytes(own), _bytes(opposite)
    trips = (static_trips(scope) if isinstance(scope, Loop) else None) or 1
    if written and sent and sent > written:
        needed = -(-sent * trips // written)
        message = (
            f"the relay from {get.channel} to {put.channel} is written for {trips:,} of the "
            f"{needed:,} trips that its data needs; a memtile's descriptors loop, so it does them all"
        )
        hint = f"write a loop of {needed:,} trips"
        design.report(Diagnostic("note", "relay", message, get.location, hint=hint))
