"""Give one address to buffers that are never live together.

Sharing makes the later buffer wait for the earlier. That is harmless unless the earlier one waits for a
channel or a lock, whose other end may in turn be waiting for the later one. Those cases are kept apart.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from herdsim.compiler.ir.effects import effects_of
from herdsim.compiler.ir.ops import Op
from herdsim.compiler.ir.types import L1, L2, MemRefType
from herdsim.compiler.passes import buffer_flow
from herdsim.compiler.passes.address_groups import ADDRESS_GROUP, unused_groups
from herdsim.compiler.passes.buffer_flow import Flow
from herdsim.compiler.passes.calls import reachable
from herdsim.compiler.passes.lifetimes.span import Filter, Span, allocations, is_traceable, span_of
from herdsim.simulator.diagnostics import Diagnostic, Related


class _Candidate(NamedTuple):
    alloc: Op
    start: int
    end: int
    span: Span | None

    @property
    def bits(self) -> int:
        type = self.alloc.result.type
        width = re.search(r"\d+", str(type.element))
        return type.size * (int(width[0]) if width else 32)


def share_addresses(module: Op, *, filter: Filter = None) -> list[Diagnostic]:
    """Mark groups of the allocations that pass `filter` with `herdsim.address_group`.

    Each member is then allocated and freed tightly around its uses, so that no two are live at once.
    """
    flow = Flow(module)
    pools: dict[tuple[Op, object], list[Op]] = {}
    for alloc in allocations(flow, filter):
        type, body = alloc.result.type, _body_of(alloc)
        if body and isinstance(type, MemRefType) and type.is_static and ADDRESS_GROUP not in alloc.attributes:
            pools.setdefault((body, type.space), []).append(alloc)
    groups: list[list[_Candidate]] = []
    notes = []
    for (body, space), allocs in pools.items():
        if len(allocs) > 1 and _has_addresses(flow, body, space):
            places = _places(body)
            found = _pack([c for alloc in allocs if (c := _candidate(flow, alloc, body, places))])
            if found and (coupling := _coupling(flow, body)):
                notes.append(_kept_apart(found[0], coupling))
            else:
                groups += found
    for number, group in zip(unused_groups(module), groups, strict=False):
        for member in group:
            member.alloc.attributes[ADDRESS_GROUP] = number
            if member.span is not None:
                member.span.tighten()
    return notes


def _body_of(alloc: Op) -> Op | None:
    """The herd, segment or function that allocates, unless several instances may do so at once."""
    for op in alloc.ancestors():
        if buffer_flow.is_isolated(op) or op.name == "func.func":
            return op
        if op.name not in buffer_flow.LOOPS and effects_of(op).regions != "branch":
            break
    return None


def _has_addresses(flow: Flow, body: Op, space: object) -> bool:
    """Whether each allocation of a body in a memory level is one buffer, at one address."""
    if body.name != "func.func":
        return (body.name, space) in (("air.herd", L1), ("air.segment", L2))
    ops = (op for function in reachable(body) for op in function.walk())
    return not any(op.dialect == "air" or flow.callee(op) is body for op in ops)


def _coupling(flow: Flow, body: Op) -> Op | None:
    """An op through which a segment, which issues its ops without waiting, may wait for a later one."""
    ops = (op for root in reachable(body) for op in root.walk()) if body.name == "air.segment" else ()
    return next(
        (op for op in ops if op.name in ("air.channel.put", "air.channel.get") or _is_shared_l1(flow, op)),
        None,
    )


def _kept_apart(group: list[_Candidate], coupling: Op) -> Diagnostic:
    first, second = (buffer_flow.label(member.alloc.result) for member in group[:2])
    what = "L1 that herds share" if coupling.name == "memref.alloc" else "a channel"
    return Diagnostic(
        "note",
        "buffer-reuse",
        f"{first} and {second} keep their own addresses, because sharing one could deadlock",
        group[0].alloc.location,
        (Related(coupling.location, f"the segment's ops may wait for each other through {what}"),),
        "if one is always finished with before the other is needed, use one buffer for both",
    )


def _is_shared_l1(flow: Flow, op: Op) -> bool:
    if op.name != "memref.alloc" or op.result.type.space != L1 or op.enclosing("air.herd"):
        return False
    herds = [use for use in flow.all_uses(op.result) if use.name == "air.herd"]
    return len({herd.attr("sym_name") or herd for herd in herds}) > 1


def _places(body: Op) -> dict[Op, tuple[int, int]]:
    """The first and the last position of each op and its contents, in the text."""
    places: dict[Op, tuple[int, int]] = {}
    for position, op in reversed(list(enumerate(body.walk()))):
        ends = [places[block.ops[-1]][1] for block in op.blocks if block.ops]
        places[op] = position, max(ends, default=position)
    return places


def _candidate(flow: Flow, alloc: Op, body: Op, places: dict[Op, tuple[int, int]]) -> _Candidate | None:
    is_sent = any(op.name == "air.channel.put" for op in flow.all_uses(alloc.result))
    span = span_of(flow, alloc, descend=not is_sent)
    ends = (span.first, span.last) if span else _yielded_between(flow, alloc)
    if ends is None:
        return None
    start, end = places[ends[0]][0], places[ends[1]][1]
    if is_sent:
        # Nothing says when a put is over, so it holds the buffer to the end, and into the next trip.
        loops = [op for op in alloc.ancestors() if op.name in buffer_flow.LOOPS and op in places]
        start, end = places[loops[-1]][0] if loops else start, places[body][1]
    return _Candidate(alloc, start, end, span)


def _yielded_between(flow: Flow, alloc: Op) -> tuple[Op, Op] | None:
    """The first and last ops that need a buffer which branches yield. None if a loop or a function does."""
    uses, first = flow.uses.get(buffer_flow.origin_at(alloc.result), []), alloc
    while first.parent is not None and buffer_flow.terminator_of(first.parent) in uses:
        outer = first.parent_op
        if outer is None or effects_of(outer).regions != "branch":
            return None
        first = outer
    assert first.parent is not None
    last = buffer_flow.lifted(uses[-1], first.parent) if uses else None
    return (first, last) if last and first is not alloc and is_traceable(flow, alloc) else None


def _pack(candidates: list[_Candidate]) -> list[list[_Candidate]]:
    """Largest first, each into the first group that is free while it lives. A group costs its largest."""
    groups: list[list[_Candidate]] = []
    for new in sorted(candidates, key=lambda candidate: (-candidate.bits, candidate.start)):
        for group in groups:
            if all(new.end < other.start or other.end < new.start for other in group):
                group.append(new)
                break
        else:
            groups.append([new])
    return [group for group in groups if len(group) > 1]
