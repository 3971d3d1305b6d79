"""Finds races from the order that the program states, whatever order the run happened to take.

The sequencers find the pairs of accesses that share an element, where one writes. A pair that program order does
not settle is a race unless tokens, channels and barriers lead from one to the other.

A resident design has no program order between its issuers. There, each access is paired with those that ended
before it, and it is locks, streams and the host's waits that have to lead from one to the other.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from herdsim.simulator.engine.facts import Party, Race, Report
from herdsim.simulator.engine.regions import Entry, Region
from herdsim.simulator.engine.tasks import Access, Task
from herdsim.simulator.program import patterns
from herdsim.simulator.program.model import Acquire, Configuration, Herd, Program, Transfer, operands, walk

# Bounds on the searches that only unusual programs need. Past them a race is missed, and never invented.
_MOST_DOUBTS = 32
_MOST_REPLACED = 1024


def party_of(entry: Entry, region: Region, writes: bool) -> Party:
    return Party(entry[0], region, writes, entry[2], entry[1])


class RaceJudge:
    """`replaced` has, for a core's access to a buffer that cores share, its own accesses that it stands for.

    A pair that nothing orders is let off if it `is_harmless`, and the next pair of the same two ops is still judged.
    """

    def __init__(self, report: Report, is_harmless: Callable[[Race], bool], *, enabled: bool) -> None:
        self.replaced: dict[Task, list[Party]] = {}
        self._report, self._is_harmless, self._enabled = report, is_harmless, enabled
        self._settled = 0
        self._found: set[object] = set()
        self._doubts: dict[object, list[Race]] = {}
        self._has_synchronous_gets = False
        self.is_stated = False

    def needs_order(self, program: Program, configuration: Configuration) -> bool:
        """Whether anything but program order can put two conflicting accesses in order."""
        self.is_stated = self._enabled and configuration.is_resident
        if self.is_stated:
            return True
        instructions = list(walk(configuration.body)) if self._enabled else []
        herds = [entry for entry in instructions if isinstance(entry, Herd)]
        has_tokens = any(getattr(entry, "is_async", False) for entry in instructions)
        needed = has_tokens or any(_cores_talk(program, herd) for herd in herds)
        self._has_synchronous_gets = needed and any(map(_is_synchronous_get, walk(herds)))
        return needed

    def suspect(self, earlier: Party, later: Party) -> None:
        first, second = earlier.task, later.task
        if not self._enabled or 0 < first.order <= self._settled:
            return
        pair = Race(earlier, later)
        if pair.conflicts and pair.key not in self._found:
            for task in (second,) if first.order else (first, second):
                task.conflicts = task.conflicts or []
                task.conflicts.append(pair)

    def judge(self, task: Task) -> None:
        """Called when a task ends. A pair is judged when the second of its two does."""
        pairs, task.conflicts = task.conflicts or [], None
        if self.is_stated:
            for party, chain in pairs:
                self._judge_stated(party, chain)
            return
        for pair in pairs:
            first = pair.earlier.task if pair.later.task is task else pair.later.task
            if first.order <= self._settled:
                continue
            ordered = first in (task.after or ())
            if not ordered and pair.key not in self._found and not _leads_to(first, task):
                self._doubt(pair)
            elif task is pair.earlier.task:
                self._judge_replaced(pair)

    def _judge_stated(self, ours: Party, chain: object) -> None:
        """Hold an access that has ended against the last of each other chain, if its own chain has not done so."""
        task, region = ours.task, ours.region
        own = region.writers if ours.writes else region.readers
        judged = max(self._settled, own[chain][0].order if chain in own else 0)
        for other in region.overlaps:
            for table in (other.writers, other.readers) if ours.writes else (other.writers,):
                for key, entry in table.items():
                    if key is not chain and entry[0].order > judged:
                        pair = Race(party_of(entry, other, table is other.writers), ours)
                        suspect = pair.key not in self._found and (other is region or pair.conflicts)
                        if suspect and not _leads_to(entry[0], task):
                            self._doubt(pair)
        own[chain] = task, ours.handle, ours.exact

    def _judge_replaced(self, pair: Race) -> None:
        """One core's access came before another's latest. It also has to fall between two of that core's others."""
        ours, frontier = pair.later, [pair.earlier]
        for party in frontier:
            for theirs in self.replaced.get(party.task, ()) if len(frontier) < _MOST_REPLACED else ():
                older, ended = Race(theirs, ours), theirs.task.order
                if ended > ours.task.order:
                    frontier.append(theirs)
                if ended <= self._settled or older.key in self._found or not (theirs.writes or ours.writes):
                    continue
                shift = ours.region.low - theirs.region.low
                overlaps = older.conflicts and patterns.overlap(theirs.region.cells, ours.region.cells, shift)
                if overlaps and not _leads_to(*_as_they_ended(older)):
                    self._doubt(older)

    def _doubt(self, pair: Race) -> None:
        if self._is_harmless(pair):
            return
        doubts = self._doubts.setdefault(pair.key, [])
        doubts.append(pair)
        if len(doubts) == (_MOST_DOUBTS if self._has_synchronous_gets else 1):
            self._found.add(pair.key)

    def settle(self, ended: int, tasks: Iterable[Task] | None) -> None:
        """Report the races so far. What has `ended` comes before all that follows; `tasks` are in issue order."""
        self._settled = ended
        self.replaced.clear()
        doubts, self._doubts = self._doubts, {}
        before = _core_order(tasks or ()) if self._has_synchronous_gets else {}
        for key, pairs in doubts.items():
            for pair in pairs:
                if not (before and _follows(*_as_they_ended(pair), before)):
                    self._found.add(key)
                    self._report(pair)
                    break


def _cores_talk(program: Program, herd: Herd) -> bool:
    inside = list(walk(herd.body)) if len(herd.cores) > 1 else []
    written = (program.buffers[o.view.buffers[0]] for entry in inside for o in operands(entry) if o.writes)
    talks = any(isinstance(e, Acquire) or (isinstance(e, Transfer) and not e.is_dma) for e in inside)
    return talks and any(buffer.level != "L1" or buffer.shared for buffer in written)


def _is_synchronous_get(site: object) -> bool:
    return isinstance(site, Transfer) and not site.put and not site.is_async


def _as_they_ended(pair: Race) -> tuple[Access, Access]:
    a, b = pair.earlier.task, pair.later.task
    return (a, b) if a.order < b.order else (b, a)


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


def _core_order(tasks: Iterable[Any]) -> dict[Task, Task]:
    """For each op of a core, the last synchronous get or computation before it.

    A core runs in order, but its transfers may start early, so the run's own dependences leave these out.
    """
    before: dict[Task, Task] = {}
    last: dict[object, Task] = {}
    for task in tasks:
        issuer = getattr(task, "issuer", None)
        if issuer is None or issuer.core is None:
            continue
        if issuer in last:
            before[task] = last[issuer]
        if not getattr(task.site, "put", False) and not getattr(task.site, "is_async", False):
            last[issuer] = task
    return before


def _follows(first: Task, second: Task, before: dict[Task, Task]) -> bool:
    """The search of `_leads_to`, with each core's own order and without its short cut."""
    seen, frontier = {second}, [second]
    for task in frontier:
        for earlier in filter(None, (*(task.after or ()), before.get(task))):
            if earlier is first:
                return True
            if earlier not in seen:
                seen.add(earlier)
                frontier.append(earlier)
    return False
