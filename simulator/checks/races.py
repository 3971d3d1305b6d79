"""Finds races from the order that the program states, whatever order the run happened to take.

The sequencers find the pairs of accesses that share an element, where one writes. A pair that program order does
not settle is a race unless tokens, channels and barriers lead from one to the other.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from herdsim.simulator.checks.context import describe
from herdsim.simulator.checks.wording import elements_of, op_name
from herdsim.simulator.diagnostics import Diagnostic, Related
from herdsim.simulator.program import dtypes, patterns
from herdsim.simulator.program.model import Configuration, Herd, Lock, Program, Transfer, operands, walk

if TYPE_CHECKING:
    from herdsim.simulator.engine.memory import Handle, Region
    from herdsim.simulator.engine.tasks import Access, Task


class Party(NamedTuple):
    task: Access
    region: Region
    writes: bool


class RaceJudge:
    def __init__(self, report: Callable[[Diagnostic], None], *, enabled: bool) -> None:
        self.settled = 0
        self._report, self._enabled = report, enabled
        self._found: set[tuple[object, object]] = set()

    def needs_order(self, program: Program, configuration: Configuration) -> bool:
        """Whether anything but program order can put two conflicting accesses in order."""
        for instruction in walk(configuration.body) if self._enabled else ():
            if getattr(instruction, "is_async", False):
                return True
            if isinstance(instruction, Herd) and len(instruction.cores) > 1:
                inside = list(walk(instruction.body))
                written = (
                    program.buffers[o.view.buffers[0]]
                    for entry in inside
                    for o in operands(entry)
                    if o.writes
                )
                talks = any(isinstance(e, Lock) or (isinstance(e, Transfer) and not e.is_dma) for e in inside)
                if talks and any(buffer.level != "L1" or buffer.shared for buffer in written):
                    return True
        return False

    def suspect(
        self,
        earlier: Access,
        theirs: Region,
        wrote: bool,
        later: Access,
        ours: Region,
        writes: bool,
        handle: Handle,
    ) -> None:
        if not self._enabled or 0 < earlier.order <= self.settled or (later.after and earlier in later.after):
            return
        if (earlier.site, later.site) not in self._found:
            pair = Party(earlier, theirs, wrote), Party(later, ours, writes), handle
            for task in (later,) if earlier.order else (earlier, later):
                task.conflicts = task.conflicts or []
                task.conflicts.append(pair)

    def judge(self, task: Task) -> None:
        """Called when a task ends. A pair is judged when the second of its two does."""
        pairs, task.conflicts = task.conflicts or [], None
        for earlier, later, handle in pairs:
            other = earlier.task if later.task is task else later.task
            sites = earlier.task.site, later.task.site
            if other.order and sites not in self._found and not _leads_to(other, task):
                self._found.add(sites)
                self._report(_race(earlier, later, handle))


def _leads_to(first: Task, second: Task) -> bool:
    """Search back from `second`. Nothing that ended before `first` can lie on a path from it."""
    seen, frontier = {second}, [second]
    for task in frontier:
        for earlier in task.after or ():
            if earlier is first or earlier.known_after is first:
                second.known_after = task.known_after = first
                return True
            if earlier.order > first.order and earlier not in seen:
                seen.add(earlier)
                frontier.append(earlier)
    return False


def _race(earlier: Party, later: Party, handle: Handle) -> Diagnostic:
    buffer = handle.buffer
    itemsize = dtypes.itemsize(buffer.dtype)
    theirs, ours = (patterns.addresses(p.region.cells, p.region.low) // itemsize for p in (earlier, later))
    shared = np.intersect1d(theirs, ours)

    def does(party: Party) -> str:
        where = describe(party.task.issuer.tile, party.task.trip)
        return f"{op_name(party.task.site)} {'writes' if party.writes else 'reads'}" + f" ({where})" * bool(
            where
        )

    first, second = earlier.task, later.task
    message = (
        f"nothing orders this {'write' if later.writes else 'read'} of {buffer.name} and the "
        f"{'write' if earlier.writes else 'read'} at line {first.site.location.line}\n"
        f"they share {elements_of(buffer.shape, shared)}\nhere {does(later)}"
    )
    if first.group is not None and first.group is second.group and first.issuer is not second.issuer:
        hint = "give each core its own elements, or put a gpu.barrier or a channel between the two accesses"
    else:
        hint = f"make this wait for the token of the async op at or around line {first.site.location.line}"
    related = (Related(first.site.location, f"here {does(earlier)}"),)
    return Diagnostic("warning", "race", message, second.site.location, related, hint)
