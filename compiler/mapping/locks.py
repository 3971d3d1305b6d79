"""Gives the sections of a shared L1 buffer their locks."""

from herdsim.compiler.mapping.design import Design, sites, users_of
from herdsim.compiler.mapping.segment_l1 import uses_of
from herdsim.simulator.device.model import Tile
from herdsim.simulator.program.model import Acquire, Configuration, Lock, Release


def insert_locks(design: Design, configuration: Configuration) -> None:
    """Lowering has marked each section with an Acquire and a Release that name no lock yet."""
    marks = [site for site in sites(configuration.body) if site.instruction in design.sections]
    numbers = dict.fromkeys(design.sections[site.instruction].buffer for site in marks)
    stages = {n: _stages(design, configuration, n) for n in numbers if design.buffers[n].locked}
    for site in marks:
        mark, herd = site.instruction, site.herd
        assert herd is not None and isinstance(mark, Acquire | Release)
        number, positions = design.sections.pop(mark)
        turns, register = stages.get(number, []), design.buffers[number].register
        sizes, acquire = tuple(map(len, turns)), isinstance(mark, Acquire)
        site.replace(
            *(
                Lock(register, acquire, stage, sizes, cores, mark.location)
                for stage, members in enumerate(turns)
                if (cores := tuple(at for at in positions if herd.cores[at] in members))
            )
        )


def _stages(design: Design, configuration: Configuration, number: int) -> list[list[Tile]]:
    """The buffer goes to the writing cores of each herd in turn, and then to all the cores that only read."""
    uses = uses_of(design, number, users_of(configuration)[number])
    writers = {use.core: use.herd.name for use in uses if use.touch.writes}
    turns: dict[str | None, list[Tile]] = {name: [] for name in writers.values()}
    for core in dict.fromkeys(use.core for use in uses):
        turns.setdefault(writers.get(core), []).append(core)
    return list(turns.values())
