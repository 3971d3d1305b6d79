"""The time that the host and the driver add to a run's cycles: its dispatch, and loading designs."""

from collections.abc import Sequence

from herdsim.simulator.program.layout import configurations
from herdsim.simulator.program.model import Configuration, Herd, Program, walk


def loading_us(program: Program, loads: Sequence[Configuration]) -> float:
    """Within one dispatch that ran `loads` in turn. An ELF loads even its first, and an xclbin finds that in place."""
    control = program.device.control
    paid = loads if program.reloads else loads[1:]
    cores = {one: _cores(one) for one in set(paid)}
    return sum((control.reconfigure_us + control.load_core_us * cores[one] for one in paid), 0.0)


def switching_us(program: Program) -> float:
    """Before a dispatch that follows another design's. An ELF pays nothing, since it loads itself."""
    control, first = program.device.control, configurations(program)[:1]
    if program.reloads or not first:
        return 0.0
    return control.reconfigure_us + control.switch_core_us * _cores(first[0])


def _cores(configuration: Configuration) -> int:
    return len({core for herd in walk(configuration.body) if isinstance(herd, Herd) for core in herd.cores})
