"""The time of one run, launch by launch. Launches that are on the device together count as one."""

from typing import Any, NamedTuple

from herdsim.simulator.diagnostics import Location
from herdsim.simulator.engine.trace import Trace
from herdsim.simulator.program.layout import configurations
from herdsim.simulator.program.model import Configuration, Herd, Launch, Program, Segment, walk
from herdsim.simulator.report.bottleneck import name_bottleneck
from herdsim.simulator.report.names import told_apart
from herdsim.simulator.report.timeline import Timeline


class LaunchTime(NamedTuple):
    """`cycles` is the sum over the `times` that a loop on the host ran the launch, and so are `dram_cycles`."""

    name: str
    cycles: int
    times: int
    bottleneck: str
    location: Location
    dram_cycles: dict[str, float]

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "cycles": self.cycles, "times": self.times, "bottleneck": self.bottleneck}


class Turn(NamedTuple):
    """The cycles for which one configuration was on the device."""

    configuration: Configuration
    start: int
    end: int


def turns_of(trace: Trace) -> list[Turn]:
    ends = [end.cycle for end in trace.configuration_ends]
    return list(map(Turn, trace.configurations, [0, *ends], ends))


def launch_names(program: Program) -> dict[Configuration, str]:
    """The launch's own name, or else its segment's or its herd's. Those that would share a name are numbered."""
    every = configurations(program)
    return dict(zip(every, told_apart([_name(program, one) for one in every]), strict=True))


def _name(program: Program, configuration: Configuration) -> str:
    if configuration.is_resident:
        return program.name
    scopes = [entry for entry in walk(configuration.body) if isinstance(entry, Launch | Segment | Herd)]
    for kind in (Launch, Segment, Herd):
        # Lowering calls a scope by its kind if the program gives it no name.
        given = (scope.name for scope in scopes if isinstance(scope, kind))
        if names := [name for name in dict.fromkeys(given) if name not in ("", kind.__name__.lower())]:
            return "+".join(names)
    return "launch" if scopes else "transfers"


def launch_times(timeline: Timeline, trace: Trace) -> tuple[LaunchTime, ...]:
    """Each launch that ran, in the order in which they began."""
    turns, names = turns_of(trace), launch_names(timeline.program)
    numbers = {configuration: n for n, configuration in enumerate(timeline.launches)}
    cycles, times = [0] * len(numbers), [0] * len(numbers)
    dram: list[dict[str, float]] = [{} for _ in numbers]
    dram_before: dict[str, float] = {}
    for turn, end in zip(turns, trace.configuration_ends, strict=False):
        number = numbers[turn.configuration]
        cycles[number] += turn.end - turn.start
        times[number] += 1
        for link, total in end.dram_cycles.items():
            dram[number][link] = dram[number].get(link, 0) + total - dram_before.get(link, 0)
        dram_before = end.dram_cycles
    return tuple(
        LaunchTime(
            names[configuration],
            cycles[n],
            times[n],
            name_bottleneck([*timeline.activity_of(n, cycles[n])], dram[n], cycles[n], timeline.carried(n)),
            configuration.location,
            dram[n],
        )
        for configuration, n in numbers.items()
    )
