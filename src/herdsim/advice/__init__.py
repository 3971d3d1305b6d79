"""Says what to change in a design, and how much it would gain, by simulating each change.

`subject` records what a script ran. The modules that `search` lists propose what-ifs,
`search` chooses among them, `trials` simulates them, and `report` words the outcome.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

from herdsim.advice.report import Advice, Entry, design_entry
from herdsim.advice.search import search
from herdsim.advice.subject import Recorder, Subject
from herdsim.advice.trials import OnProgress, Trials
from herdsim.session import Session
from herdsim.simulator.device.model import Device
from herdsim.simulator.diagnostics import ProgramError, UnsupportedError, error
from herdsim.simulator.files import StrPath
from herdsim.simulator.program.model import Program

_MOST_DESIGNS = 3
# Without a number from the user: the most simulations of a design, and the CPU time for all the designs.
_SIMULATIONS = 40
_SECONDS = 15


def advise(program: Any, *arguments: Any, device: Device | StrPath | None = None) -> Advice:
    """Rank the changes that would make a program faster. It takes what `herdsim.run` takes, and a `device`.

    Give it the source and not a Program if you can, since some changes need compiling again. Raises a HerdsimError.
    """
    own = Session(default_device=Session.current().default_device, journal=None)
    recorder = Recorder(own)
    if not isinstance(program, Program):
        program = own.compile(program, device=device)
    try:
        own.run(program, arguments, timing_only=True)
    except UnsupportedError:
        own.run(program, arguments)
    return Advice(*examine(recorder.subjects.values()))


def examine(
    subjects: Collection[Subject], simulations: int | None = None, on_progress: OnProgress | None = None
) -> tuple[list[Entry], int]:
    """The entries of the designs that took the most cycles, and how many others there are."""
    running = [subject for subject in subjects if subject.total_cycles]
    chosen, entries = sorted(running, key=lambda subject: -subject.total_cycles)[:_MOST_DESIGNS], []
    for subject in chosen:
        seconds = math.inf if simulations else _SECONDS / len(chosen)
        trials = _trials_of(subject, simulations or _SIMULATIONS, seconds, on_progress)
        entries.append(design_entry(subject, trials, search(trials)))
    return entries, len(running) - len(entries)


def _trials_of(subject: Subject, simulations: int, seconds: float, on_progress: OnProgress | None) -> Trials:
    """The design has run, so a fault in running it again is not to be reported as the design's."""
    try:
        return Trials(subject, simulations, seconds, on_progress)
    except ProgramError as problem:
        reason = problem.diagnostic.message.partition("\n")[0]
        message = f"the longest dispatch of {subject.program.name} does not run by itself: {reason}"
        hint = "advice needs a dispatch that relies on nothing which earlier ones leave on the device"
        raise error("unsupported", message, problem.diagnostic.location, hint=hint) from None
