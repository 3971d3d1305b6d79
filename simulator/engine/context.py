"""What every part of the engine shares during a run."""

from typing import Any, NamedTuple

from herdsim.simulator.device.model import Device
from herdsim.simulator.engine.facts import Report
from herdsim.simulator.engine.races import RaceJudge
from herdsim.simulator.engine.tasks import Scheduler
from herdsim.simulator.engine.trace import Trace
from herdsim.simulator.program.model import Program

Log = list[tuple[Any, ...]]
"""Each thing that a dispatch did to its data, in order: the name of a method of `Tape`, and its arguments."""


class Options(NamedTuple):
    """Only a timing-only run can skip repeats."""

    timing_only: bool = False
    checks: bool = True
    skips_repeats: bool = False


class Context(NamedTuple):
    program: Program
    options: Options
    scheduler: Scheduler
    trace: Trace
    races: RaceJudge
    report: Report
    log: Log | None

    @property
    def device(self) -> Device:
        return self.program.device
