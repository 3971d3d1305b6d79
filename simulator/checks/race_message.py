"""Words a race: the two accesses, the elements that they share, and the token or barrier that is missing."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from herdsim.simulator.checks.context import describe
from herdsim.simulator.checks.wording import elements_of, op_name
from herdsim.simulator.diagnostics import Diagnostic, Location, Related
from herdsim.simulator.engine.cores import Work
from herdsim.simulator.program import dtypes
from herdsim.simulator.program.code import QUERIES, VIEWS
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.model import Herd, If, Instruction, Loop, Segment, bodies

if TYPE_CHECKING:
    from herdsim.simulator.checks.races import Party


def race(earlier: Party, later: Party) -> Diagnostic | None:
    """None if a closer look at the code shows that neither writes."""
    earlier, later = (party._replace(writes=_writes(party)) for party in (earlier, later))
    if not (earlier.writes or later.writes):
        return None
    buffer = later.handle.buffer
    shared = _shared_elements(earlier, later, dtypes.itemsize(buffer.dtype))
    theirs, ours = _location(earlier), _location(later)
    other = f"the {_access(earlier)} at line {theirs.line}"
    if theirs == ours:
        other = f"another {'core' if _side_by_side(earlier, later) else 'execution'}'s {_access(earlier)}"
    lines = [
        f"nothing orders this {_access(later)} of {buffer.name} and {other}",
        f"they share {'some of ' * (not (earlier.exact and later.exact))}{elements_of(buffer.shape, shared)}",
        _does(later),
    ]
    related = (Related(theirs, _does(earlier)),)
    return Diagnostic("warning", "race", "\n".join(lines), ours, related, _fix(earlier, later))


def _access(party: Party) -> str:
    return "write" if party.writes else "read"


def _does(party: Party) -> str:
    task = party.task
    name = op_name(task.site) if _location(party) == task.site.location else "the code"
    where = describe(task.issuer.tile, task.trip)
    return f"{name} {_access(party)}s them" + f", at {where}" * bool(where)


def _side_by_side(earlier: Party, later: Party) -> bool:
    first, second = earlier.task, later.task
    return first.group is not None and first.group is second.group and first.issuer is not second.issuer


def _shared_elements(a: Party, b: Party, itemsize: int) -> Array:
    low = min(a.region.low, b.region.low) // itemsize * itemsize
    length = -(-(max(a.region.high, b.region.high) + 1 - low) // itemsize) * itemsize
    masks = [np.zeros(length, np.bool_), np.zeros(length, np.bool_)]
    for mask, region in zip(masks, (a.region, b.region), strict=True):
        sizes, strides = zip(*region.cells or ((1, 1),), strict=True)
        np.ndarray(sizes, np.bool_, mask, region.low - low, strides)[...] = True
    return low // itemsize + np.flatnonzero((masks[0] & masks[1]).reshape(-1, itemsize).any(axis=1))


def _operand(work: Work, party: Party) -> int:
    """Which of the buffers that a run of code takes is the party's."""
    return next(i for i, place in enumerate(work.places) if place.region is party.region)


def _writes(party: Party) -> bool:
    """The compiler has to assume that a kernel writes all its operands. Its stand-in knows better."""
    work = party.task
    if not party.writes or party.exact or not isinstance(work, Work) or work.code is None or work.cells:
        return party.writes
    footprints = work.code.routine.footprint(tuple(work.arguments))
    pairs = zip(work.places, footprints, strict=True)
    return any(place.region is party.region and footprint.written is not None for place, footprint in pairs)


def _location(party: Party) -> Location:
    """A run of code holds several ops. The one to show is the first that does this to the buffer."""
    work = party.task
    if not isinstance(work, Work):
        return work.site.location
    code = work.site.code
    buffers = [register for register in code.block.args if code.types[register].kind == "memref"]
    aliases = {buffers[_operand(work, party)]}
    for step in code.block.walk():
        if step.opcode in VIEWS and step.operands[0] in aliases:
            aliases.update(step.results)
        elif step.opcode not in QUERIES and step.location.line:
            targets = [r for r in step.operands if code.types[r].kind == "memref"]
            if party.writes and step.opcode != "call":
                targets = [] if step.opcode in ("load", "gather") else targets[-1:]
            if not aliases.isdisjoint(targets):
                return step.location
    return work.site.location


def _path(body: list[Instruction], site: object) -> list[Any]:
    """The instructions around a site, outermost first, and then the site."""
    for instruction in body:
        if instruction is site:
            return [site]
        for inner in bodies(instruction):
            if found := _path(inner, site):
                return [instruction, *found]
    return []


def _name(site: Any) -> str:
    if isinstance(site, Segment) and not site.name:
        return f"the air.execute at line {site.location.line}"
    return f"{op_name(site)} at line {site.location.line}"


def _fix(earlier: Party, later: Party) -> str:
    if _side_by_side(earlier, later):
        if earlier.task.site is later.task.site:
            return "give each core its own elements, by an offset that depends on its ids"
        return "put a gpu.barrier between the two accesses, or give each core its own elements"
    body = later.task.issuer.machine.program.body
    theirs, ours = (_path(body, party.task.site) for party in (earlier, later))
    # A token can be named only beside its op, so each access stands for the scopes that the other is not in.
    source, waiter = (
        next(
            (
                s
                for s in path
                if s not in other and (getattr(s, "token", "") or isinstance(s, Herd | Segment))
            ),
            path[-1],
        )
        for path, other in ((theirs, ours), (ours, theirs))
    )
    source = next((s for s in theirs[theirs.index(source) :] if getattr(s, "is_async", False)), source)
    if source is waiter or _in_different_trips(earlier.task.trip, later.task.trip):
        return f"carry the token of {_name(source)} round the loop, and have {_name(waiter)} wait for it"
    around = theirs[: theirs.index(source)]
    inner = any(isinstance(scope, Loop | If) and scope not in ours for scope in around)
    token = f"the token of {_name(source)}" + ", yielded from where it is made," * inner
    if getattr(waiter, "is_async", False):
        return f"add {token} to the dependencies of {_name(waiter)}"
    return f"wait for {token} with an air.wait_all before {_name(waiter)}"


def _in_different_trips(a: Any, b: Any) -> bool:
    positions: dict[object, object] = {}
    for trip in (a, b):
        while trip is not None:
            trip, scope, position = trip
            if positions.setdefault(scope, position) != position:
                return True
    return False
