"""What every part of the engine shares during a run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from herdsim.simulator.device.model import Device
from herdsim.simulator.engine.backlog import Backlog
from herdsim.simulator.engine.facts import Report
from herdsim.simulator.engine.races import RaceJudge
from herdsim.simulator.engine.tasks import Scheduler
from herdsim.simulator.engine.trace import Trace
from herdsim.simulator.program.model import Compute, Program

Tap = Callable[..., None]
"""Is told of each thing that a dispatch does to its data, as a word and then its details:

    send put size tag       a stream is about to take bytes from a put
    receive get size tag    a get is about to take bytes of that move
    work work               a run of code is about to run
    fresh array value       an array has been given its first contents
    call function           something else has been done, which this function does again

Only one that observes the run from outside the engine is also told:

    done task cycle         a get or a run of code has written its buffers, and ends in this cycle
"""


@dataclass(slots=True, eq=False, repr=False)
class Options:
    timing_only: bool = False
    checks: bool = True
    skips_repeats: bool = False


@dataclass(slots=True, eq=False, repr=False)
class Context:
    """While `recorded` has an entry, no code runs. Each work takes the results and cycles of the next one in it.

    `watched` has the calls of C++ that were found in no order with another access. Each of their runs is watched.
    `taps` are the `observers`, and then the player's tap while it keeps a log.
    """

    program: Program
    options: Options
    scheduler: Scheduler
    trace: Trace
    races: RaceJudge
    report: Report
    watched: set[Compute]
    taps: list[Tap] = field(default_factory=list)
    observers: list[Tap] = field(default_factory=list)
    recorded: list[Iterator[Any]] = field(default_factory=list)
    backlog: Backlog = field(default_factory=Backlog)

    @property
    def device(self) -> Device:
        return self.program.device
