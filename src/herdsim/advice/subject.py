"""What advice is given on: each design that a session dispatched, with all that it takes to run it again."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from herdsim.compiler.ir.ops import Op
from herdsim.compiler.mapping.design import Site, sites
from herdsim.compiler.pipeline import Options, compile_module
from herdsim.session import Session
from herdsim.simulator.compute.bill import Item
from herdsim.simulator.kernels import registry
from herdsim.simulator.program.model import Instruction, Program, Transfer
from herdsim.simulator.report.account.lines import profile_of
from herdsim.simulator.report.result import Result
from herdsim.simulator.report.total import design_of

Cost = Literal["cores", "dram", "shims", "streams", "waits", "any"]
"""What a change relieves. With fewer `waits`, the same work overlaps better."""

_MOST_COPIED_BYTES = 16 << 20
# How the causes on the critical path begin.
_CAUSES: dict[Cost, tuple[str, ...]] = {
    "cores": ("compute", "locks"),
    "dram": ("dram", "strided read", "stream latency"),
    "shims": ("shim",),
    "streams": ("stream", "shared channel"),
    "any": ("",),
}


class Source(NamedTuple):
    """The IR and the options that a Program was compiled from."""

    module: Op
    options: Options

    def compile_like(self, program: Program) -> Program:
        """Compile for the device of `program`, and with its kernels, so that no C++ is built again."""
        twin = compile_module(self.module, program.device, self.options)
        twin.kernels = program.kernels
        return twin


@dataclass(eq=False)
class Subject:
    """A design, and the arguments of its longest dispatch. A program that was read from a file has no `source`."""

    program: Program
    source: Source | None
    arguments: tuple[Any, ...]
    stand_ins: registry.Registry
    longest_cycles: int = 0
    dispatches: int = 0
    total_cycles: int = 0


class Recorder:
    """Keeps the subjects of a session."""

    def __init__(self, session: Session) -> None:
        self.subjects: dict[int, Subject] = {}
        self._sources: dict[int, Source] = {}
        session.on_lower, session.on_result = self._lowered, self._ran

    def _lowered(self, program: Program, module: Op, options: Options) -> None:
        # A script may go on to change its module, and may run the program from the files that it wrote.
        self._sources[design_of(program).checksum] = Source(module.clone(), options)

    def _ran(self, result: Result) -> None:
        key = design_of(result.program).checksum
        if key not in self.subjects:
            self.subjects[key] = Subject(result.program, self._sources.get(key), (), registry.current())
        subject = self.subjects[key]
        subject.dispatches += 1
        subject.total_cycles += result.cycles
        if result.cycles > subject.longest_cycles:
            subject.longest_cycles, subject.arguments = result.cycles, tuple(map(_kept, result._given))


def _kept(argument: Any) -> Any:
    """A script may go on to reuse an array whose data steers the design. No simulation may work on it in place."""
    if not isinstance(argument, np.ndarray):
        return argument
    return np.array(argument) if argument.nbytes <= _MOST_COPIED_BYTES else np.asarray(argument)


class Baseline:
    """The run that every what-if is compared with. Its figures say which what-ifs are worth a simulation."""

    def __init__(self, subject: Subject, result: Result) -> None:
        self.program, self.source, self.result = subject.program, subject.source, result
        self.cycles = result.cycles
        self.sites: list[Site] = list(sites(self.program.body))
        self.moved_bytes: dict[Instruction, int] = result._timeline.bytes_by_site()

    @functools.cached_property
    def core_cycles(self) -> list[int]:
        """How long each core in use was busy."""
        return [track.busy_cycles for track in self.result.activity if track.kind == "core"]

    @property
    def slack_cycles(self) -> int:
        """The most that any change to the transfers can gain."""
        return self.cycles - min(self.core_cycles, default=0)

    def cycles_of(self, cost: Cost) -> int:
        """How much of the run one cost accounts for: about the most that relieving it alone can gain."""
        account = self.result._account
        if cost == "waits":
            return self.cycles - max(account.bounds.values(), default=0)
        return sum(part.cycles for part in account.path if part.cause.startswith(_CAUSES[cost]))

    def cycles_at(self, lines: Collection[tuple[str, int]]) -> float:
        """The cycles of some lines of core code, with the kernels that they call, over all cores."""
        own = sum(line.cycles for line in self.result._account.lines if line.location[:2] in lines)
        called = self.in_kernels.items()
        return own + sum(
            cycles
            for item, cycles in called
            if item.call and item.call[:2] in lines and item.location[:2] not in lines
        )

    @functools.cached_property
    def in_kernels(self) -> dict[Item, float]:
        """The cycles of the lines of external kernels, over all cores."""
        account, found = self.result._account, defaultdict[Item, float](float)
        for site, cycles, times in account.runs:
            profile = profile_of(site, cycles, account.profiles)
            for item, spent in profile.in_kernels.items() if profile else ():
                found[item] += spent * times
        return found

    @functools.cached_property
    def shim_sites(self) -> list[Site]:
        """The transfers to and from L3 that moved something."""
        moved = (site for site in self.sites if self.moved_bytes.get(site.instruction))
        return [site for site in moved if is_on_shim(self.program, site.instruction)]

    def name_of(self, transfer: Transfer) -> str:
        return self.program.buffers[transfer.view.buffers[0]].name


def is_on_shim(program: Program, instruction: Instruction) -> bool:
    return (
        isinstance(instruction, Transfer)
        and program.buffers[instruction.view.buffers[0]].level == "L3"
        and any(route.port.kind == "dma" for route in instruction.routes)
    )
