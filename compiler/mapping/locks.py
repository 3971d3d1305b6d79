"""Gives the sections of a shared L1 buffer their locks."""

from herdsim.compiler.mapping.design import Design, sites, users_of
from herdsim.compiler.mapping.segment_l1 import uses_of
from herdsim.simulator.device.model import Tile
from herdsim.simulator.program.model import Acquire, Configuration, CountingLock, LockUse, Release


def insert_locks(design: Design, configuration: Configuration) -> None:
    """Lowering has marked each section with an Acquire and a Release that name no lock yet."""
    marks = [site for site in sites(configuration.body) if site.instruction in design.sections]
    numbers = dict.fromkeys(design.sections[site.instruction].buffer for site in marks)
    stages = {n: _stages(design, configuration, n) for n in numbers if design.buffers[n].locked}
    for site in marks:
        mark, herd = site.instruction, site.herd
        assert herd is not None and isinstance(mark, Acquire | Release)
        number, positions = design.sections.pop(mark)
        turns, steps = stages.get(number, []), list[Acquire | Release]()
        for stage, members in enumerate(turns):
            if not (cores := [herd.cores[at] for at in positions if herd.cores[at] in members]):
                continue
            if isinstance(mark, Acquire):
                uses = tuple(LockUse(core, members[core]) for core in cores)
                steps.append(Acquire(uses, len(turns[stage - 1]), mark.location))
            else:
                following = turns[(stage + 1) % len(turns)].values()
                uses = tuple(LockUse(core, lock) for core in cores for lock in following)
                steps.append(Release(uses, 1, mark.location, register=design.buffers[number].register))
        site.replace(*steps)


def _stages(design: Design, configuration: Configuration, number: int) -> list[dict[Tile, int]]:
    """The buffer goes to the writing cores of each herd in turn, and then to all the cores that only read.

    Each core has a lock of its own, which counts the cores of the stage before that have handed the buffer on.
    """
    uses = uses_of(design, number, users_of(configuration)[number])
    writers = {use.core: use.herd.name for use in uses if use.touch.writes}
    turns: dict[str | None, list[Tile]] = {name: [] for name in writers.values()}
    for core in dict.fromkeys(use.core for use in uses):
        turns.setdefault(writers.get(core), []).append(core)
    buffer, locks, stages = design.buffers[number], design.program.locks, list(turns.values())
    numbered = []
    for stage, cores in enumerate(stages):
        numbered.append({core: len(locks) + at for at, core in enumerate(cores)})
        initial = 0 if stage else len(stages[-1])
        locks += (
            CountingLock(buffer.name, core, initial, buffer.location, not stage, (number,)) for core in cores
        )
    return numbered
