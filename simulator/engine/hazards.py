"""Makes a task wait for the earlier ones that touch its elements, where either writes."""

from __future__ import annotations

from herdsim.simulator.engine.facts import Party
from herdsim.simulator.engine.memory import Handle
from herdsim.simulator.engine.races import party_of
from herdsim.simulator.engine.regions import Region
from herdsim.simulator.engine.tasks import ON_ITS_OWN, Access


def order_access(
    task: Access, region: Region, handle: Handle, writes: bool, exact: bool, chain: object
) -> None:
    """Accesses of one `chain` are in order already. The cores of one herd run never wait for each other."""
    group, issuer, raced = task.group, task.issuer, False
    if region.table.is_crowded:
        region.table.tend(region, issuer, writes, task.after is not None)
    for table in region.met_by_write if writes else region.met_by_read:
        for key in table:
            if key is not chain:
                earlier = table[key][0]
                if earlier.issuer is not issuer and earlier.group is group and group is not None:
                    raced = True
                # A DMA within one buffer must not wait for its own first half.
                elif not earlier.order and earlier is not task and earlier is not issuer.open_put:
                    task.waiting += 1
                    earlier.successors.append(task)
    if raced or task.after is not None:
        _note_for_races(task, region, handle, writes, exact, chain)
        is_shared = group is not None and (handle.buffer.level != "L1" or handle.buffer.shared)
        if is_shared and task.after is not None:
            _keep_replaced(task, region, writes, chain, raced)
    if not writes:
        region.readers[chain] = task, handle, exact
        return
    # Whatever waits for this write then waits for those before it too.
    for other in () if raced else region.covered:
        other.readers.clear()
        other.writers.clear()
    region.writers[chain] = task, handle, exact


def _note_for_races(
    task: Access, region: Region, handle: Handle, writes: bool, exact: bool, chain: object
) -> None:
    """Note which earlier accesses the program puts before this one, and have the others judged."""
    group, issuer, after, suspects = task.group, task.issuer, task.after, []
    for other in region.overlaps:
        for table in (other.writers, other.readers) if writes else (other.writers,):
            for key in table:
                if key is chain or (earlier := table[key][0]) is task or earlier is issuer.open_put:
                    continue
                # These are the ones that `order_access` has made it wait for.
                if earlier.issuer is issuer or earlier.group is not group or group is None:
                    if after is None:
                        continue
                    if _in_program_order(earlier, task):
                        after.append(earlier)
                        continue
                if table[key][1] is handle and earlier not in (after or ()):
                    suspects.append(party_of(table[key], other, table is other.writers))
    if suspects:
        # The first is the one that is reported, which must not depend on when the regions were linked.
        suspects.sort(key=lambda party: (not party.writes, party.region.low, party.region.cells))
        for party in suspects:
            issuer.context.races.suspect(party, Party(task, region, writes, exact, handle))


def watch_access(
    task: Access, region: Region, handle: Handle, writes: bool, exact: bool, chain: object
) -> None:
    """Takes the place of `order_access` in a design that states its own order. It only has the access judged."""
    if task.after is not None:
        task.conflicts = [*(task.conflicts or ()), (Party(task, region, writes, exact, handle), chain)]


def _in_program_order(earlier: Access, later: Access) -> bool:
    """Whether the earlier op is synchronous, as seen from the later one."""
    issuer = later.issuer
    if earlier.strand in issuer.strands:
        return True
    same_core = earlier.issuer is issuer and issuer.core is not None
    return same_core and (earlier.strand is not ON_ITS_OWN or earlier.group is not later.group)


def _keep_replaced(task: Access, region: Region, writes: bool, chain: object, raced: bool) -> None:
    """Cores are issued one after another, so the next one may yet fall between two accesses of this one."""
    clears = writes and not raced
    parties = [
        party_of(entry, other, table is other.writers)
        for other in (region.covered if clears else (region,))
        for table in (other.writers, other.readers)
        for key, entry in table.items()
        if (clears or (key is chain and (table is other.writers) == writes))
        and entry[0].group is task.group
        and entry[0] is not task
    ]
    if parties:
        task.issuer.context.races.replaced.setdefault(task, []).extend(parties)
