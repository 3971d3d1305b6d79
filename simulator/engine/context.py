"""What every part of the engine shares during a run."""

from typing import NamedTuple

from herdsim.simulator.device.model import Device
from herdsim.simulator.engine.facts import Report
from herdsim.simulator.engine.races import RaceJudge
from herdsim.simulator.engine.tasks import Scheduler
from herdsim.simulator.engine.trace import Trace
from herdsim.simulator.program.model import Program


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

    @property
    def device(self) -> Device:
        return self.program.device
