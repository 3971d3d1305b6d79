"""Makes a task wait for the earlier ones that touch its elements, where either writes."""

from __future__ import annotations

from herdsim.simulator.engine.memory import Entry, Handle, Region
from herdsim.simulator.engine.tasks import ON_ITS_OWN, Access


def order_access(
    task: Access, region: Region, handle: Handle, writes: bool, exact: bool, chain: object
) -> None:
    """Accesses of one `chain` are in order already. The cores of one herd run never wait for each other."""
    group, issuer, judged = task.group, task.issuer, task.after is not None
    raced = False
    for other in region.overlaps:
        for table in (other.writers, other.readers) if writes else (other.writers,):
            for key in table:
                if key is chain:
                    continue
                earlier = table[key][0]
                # A DMA within one buffer must not wait for its own first half.
                if earlier is task or earlier is issuer.open_put:
                    continue
                if earlier.group is group and group is not None and earlier.issuer is not issuer:
                    raced = True
                    _suspect(table[key], other, table is other.writers, (task, handle, exact), region, writes)
                    continue
                if not earlier.order:
                    task.waiting += 1
                    earlier.successors.append(task)
                if not judged:
                    continue
                if _in_program_order(earlier, task):
                    task.after.append(earlier)  # type: ignore[union-attr]
                else:
                    _suspect(table[key], other, table is other.writers, (task, handle, exact), region, writes)
    if not writes:
        region.readers[chain] = task, handle, exact
        return
    # Whatever waits for this write then waits for those before it too.
    for other in () if raced else region.covered:
        other.readers.clear()
        other.writers.clear()
    region.writers[chain] = task, handle, exact


def _in_program_order(earlier: Access, later: Access) -> bool:
    """Whether the earlier op is synchronous, as seen from the later one."""
    issuer = later.issuer
    if earlier.strand in issuer.strands:
        return True
    same_core = earlier.issuer is issuer and issuer.core is not None
    return same_core and (earlier.strand is not ON_ITS_OWN or earlier.group is not later.group)


def _suspect(earlier: Entry, theirs: Region, wrote: bool, later: Entry, ours: Region, writes: bool) -> None:
    """Hand a pair to the race check, if the two certainly share an element of one lifetime."""
    (first, lifetime, certain), (second, handle, exact) = earlier, later
    if lifetime is handle and (
        (certain and (exact or theirs.covers(ours))) or (exact and ours.covers(theirs))
    ):
        second.issuer.machine.races.suspect(first, theirs, wrote, second, ours, writes, handle)
