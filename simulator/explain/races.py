"""Words a race: the two accesses, the elements that they share, and the token or barrier that is missing."""

from typing import Any

import numpy as np

from herdsim.simulator.diagnostics import Diagnostic, Location, Related
from herdsim.simulator.engine.cores import Work
from herdsim.simulator.engine.facts import Party
from herdsim.simulator.engine.trips import Trip, describe, unwind
from herdsim.simulator.explain.wording import elements_of, op_name
from herdsim.simulator.program import dtypes, model
from herdsim.simulator.program.code import QUERIES, VIEWS
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.model import Instruction


def conflict(earlier: Party, later: Party) -> tuple[Party, Party] | None:
    """The two accesses as they were executed. None if a closer look at the code shows that they need not conflict."""
    first, second = _as_executed(earlier), _as_executed(later)
    if first is None or second is None or not (first.writes or second.writes):
        return None
    return (first, second) if first.exact or second.exact or _reads_what_is_written(first, second) else None


def race(program: model.Program, earlier: Party, later: Party) -> Diagnostic | None:
    if (executed := conflict(earlier, later)) is None:
        return None
    earlier, later = executed
    buffer = later.handle.buffer
    shared = _shared_elements(earlier, later, dtypes.itemsize(buffer.dtype))
    theirs, ours = _location(earlier), _location(later)
    other = f"the {_access(earlier)} at line {theirs.line}"
    if theirs == ours:
        other = f"another {'core' if _side_by_side(earlier, later) else 'execution'}'s {_access(earlier)}"
    lines = [
        f"nothing orders this {_access(later)} of {buffer.name} and {other}",
        f"they share {'some of ' * (not (earlier.exact and later.exact))}{elements_of(buffer.shape, shared)}",
        _does(program, later),
    ]
    related = (Related(theirs, _does(program, earlier)),)
    return Diagnostic("warning", "race", "\n".join(lines), ours, related, _fix(program, earlier, later))


def _access(party: Party) -> str:
    return "write" if party.writes else "read"


def _does(program: model.Program, party: Party) -> str:
    task = party.task
    name = op_name(task.site, program) if _location(party) == task.site.location else "the code"
    where = describe(task.issuer.tile, task.trip)
    return f"{name} at line {_location(party).line} {_access(party)}s them" + f", at {where}" * bool(where)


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


def _as_executed(party: Party) -> Party | None:
    """The access as its own arguments make it, or None if it may not happen.

    The compiler has to assume that every branch is taken, and that a kernel writes all its operands.
    """
    work = party.task
    if party.exact or not isinstance(work, Work) or work.code is None:
        return party
    arguments = work.values()
    # A timing-only run does not have the values that earlier code computes.
    if any(argument is None for argument in arguments):
        return party if _uses(work, party, branches=False) else None
    footprints = _footprints(party)
    if any(footprint.written is not None for footprint in footprints):
        return party
    reader = party._replace(writes=False)
    needed = any(footprint.needed is not None for footprint in footprints)
    return reader if needed or _uses(work, reader, branches=False) else None


def _footprints(party: Party) -> list[Any]:
    """What a run of code needs and writes, for each operand that it takes in the party's region."""
    work = party.task
    if not isinstance(work, Work) or work.code is None or any(value is None for value in work.values()):
        return []
    pairs = zip(work.places, work.footprints or work.code.routine.footprint(work.values()), strict=True)
    return [footprint for place, footprint in pairs if place.region is party.region]


def _reads_what_is_written(a: Party, b: Party) -> bool:
    """Of two runs of code that each touch a part of one region, whether one only reads, and needs the other's part."""
    writer, reader = (a, b) if a.writes else (b, a)
    written = [footprint.written for footprint in _footprints(writer) if footprint.written is not None]
    needed = [footprint.needed for footprint in _footprints(reader) if footprint.needed is not None]
    pairs = ((np.ravel(w), np.ravel(n)) for w in written for n in needed)
    return not reader.writes and any(
        (w & n).any() for w, n in pairs if w.size == n.size or 1 in (w.size, n.size)
    )


def _uses(work: Work, party: Party, *, branches: bool) -> list[Location]:
    """Where the ops of a run of code make the party's access."""
    code, found = work.site.code, []
    buffers = [register for register in code.block.args if code.types[register].kind == "memref"]
    aliases = {r for r, place in zip(buffers, work.places, strict=True) if place.region is party.region}
    switches = (step for step in code.block.walk() if step.opcode == "switch" and not branches)
    skipped = {id(inner) for step in switches for inner in step.walk()}
    for step in code.block.walk():
        if step.opcode in VIEWS and step.operands[0] in aliases:
            aliases.update(step.results)
        elif step.opcode not in QUERIES and id(step) not in skipped:
            targets = [r for r in step.operands if code.types[r].kind == "memref"]
            if party.writes and step.opcode != "call":
                targets = [] if step.opcode in ("load", "gather") else targets[-1:]
            found += [step.location] * (not aliases.isdisjoint(targets))
    return found


def _location(party: Party) -> Location:
    """A run of code holds several ops. The one to show is the first that does this to the buffer."""
    task = party.task
    uses = _uses(task, party, branches=True) if isinstance(task, Work) else []
    return next((location for location in uses if location.line), task.site.location)


def _path(body: list[Instruction], site: object) -> list[Any]:
    """The instructions around a site, outermost first, and then the site."""
    for instruction in body:
        if instruction is site:
            return [site]
        for inner in model.bodies(instruction):
            if found := _path(inner, site):
                return [instruction, *found]
    return []


def _outermost(path: list[Any], other: list[Any]) -> Any:
    scopes = (scope for scope in path if isinstance(scope, model.Herd | model.Segment | model.Launch))
    return next((scope for scope in scopes if scope not in other), path[-1])


def _name(site: Any) -> str:
    if isinstance(site, model.Segment) and not site.name:
        return f"the air.execute at line {site.location.line}"
    if isinstance(site, model.Compute) and site.is_async:
        return f"the async op that holds line {site.location.line}"
    return f"{op_name(site)} at line {site.location.line}"


def _fix(program: model.Program, earlier: Party, later: Party) -> str:
    if later.task.issuer.context.races.is_stated:
        return "have one side release a lock after its access, and the other acquire it before its own"
    if _side_by_side(earlier, later):
        if earlier.task.site is later.task.site:
            return "give each core its own elements, by an offset that depends on its ids"
        return "put a gpu.barrier between the two accesses, or give each core its own elements"
    theirs, ours = (_path(program.body, party.task.site) for party in (earlier, later))
    # A token can be named only beside its op, so each access stands for the scopes that the other is not in.
    source, waiter = _outermost(theirs, ours), _outermost(ours, theirs)
    source = next((s for s in theirs[theirs.index(source) :] if getattr(s, "is_async", False)), source)
    if source is waiter or _in_different_trips(earlier.task.trip, later.task.trip):
        return f"carry the token of {_name(source)} round the loop, and have {_name(waiter)} wait for it"
    around = theirs[: theirs.index(source)]
    inner = any(isinstance(scope, model.Loop | model.If) and scope not in ours for scope in around)
    token = f"the token of {_name(source)}" + ", yielded from where it is made," * inner
    if getattr(waiter, "is_async", False):
        return f"add {token} to the dependencies of {_name(waiter)}"
    return f"wait for {token} with an air.wait_all before {_name(waiter)}"


def _in_different_trips(a: Trip, b: Trip) -> bool:
    positions = dict(unwind(a))
    return any(positions.get(scope, position) != position for scope, position in unwind(b))
