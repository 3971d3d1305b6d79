"""The outcome of one run."""

from __future__ import annotations

import copy
import functools
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from herdsim.simulator.diagnostics import Diagnostic
from herdsim.simulator.engine.trace import Trace
from herdsim.simulator.program.model import Buffer, Configuration, Program
from herdsim.simulator.report.account import Account
from herdsim.simulator.report.account.lines import CodeProfiles
from herdsim.simulator.report.accuracy import ExpectedError, basis_of, expected_error
from herdsim.simulator.report.bottleneck import name_bottleneck
from herdsim.simulator.report.exposure import Exposure, Mixes, exposures
from herdsim.simulator.report.host import loading_us
from herdsim.simulator.report.launches import LaunchTime, launch_times
from herdsim.simulator.report.timeline import Activity, MemoryUse, Timeline

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from herdsim.simulator.engine.streams import Move
    from herdsim.simulator.files import StrPath
    from herdsim.simulator.report.account.text import Profile

REPORT_FORMAT = 1


class Result:
    """What a run gave. `herdsim.run` makes it.

    `arguments` holds every argument after the run, and `results` what the function returned. Both are empty after
    a timing-only run. `diagnostics` holds the warnings and notes; an error is raised instead.
    """

    def __init__(
        self,
        program: Program,
        trace: Trace,
        *,
        cycles: int,
        loads: tuple[Configuration, ...],
        arguments: tuple[Any, ...],
        results: tuple[Any, ...],
        diagnostics: tuple[Diagnostic, ...],
        timing_only: bool,
        checked: bool,
        host_writes: list[Move],
        kernels: Collection[dict[str, str]] = (),
        profiles: CodeProfiles,
        sizes: Mapping[Buffer, int],
        mixes: Mixes,
        rough: Collection[str],
    ) -> None:
        self.program = program
        self.cycles = cycles
        self.arguments = arguments
        self.results = results
        self.diagnostics = diagnostics
        self.timing_only = timing_only
        self.bytes_moved = dict(sorted(trace.bytes_moved.items(), key=lambda route: _ROUTES.index(route[0])))
        self._loads = loads
        self._loading_us = loading_us(program, loads)
        on_device = bool(trace.configuration_ends)
        self.dispatch_us = program.device.control.dispatch_us * on_device + self._loading_us
        self._trace = trace
        self._checked = checked
        self._host_writes = host_writes
        self._kernels = kernels
        self._was_simulated = True
        self._given: tuple[Any, ...] = ()
        self._profiles, self._sizes = profiles, sizes
        self._mixes, self._rough = mixes, rough

    def _without_data(self) -> Result:
        """A copy that every report can be made from, and that keeps no buffer of the run alive."""
        light = copy.copy(self)
        light.arguments, light.results, light._host_writes = (), (), []
        light._given = ()
        return light

    def _work_out(self) -> None:
        """Read the trace now, so that copies of this result share what comes of it."""
        _ = self.activity, self.memory, self.expected_error, self._launches, self._account.entry

    @property
    def latency_us(self) -> float:
        """What a stopwatch on the host would show."""
        return self.dispatch_us + self.cycles / self.program.device.clock_hz * 1e6

    @functools.cached_property
    def expected_error(self) -> ExpectedError:
        """How far the latency may be from the hardware's, or why that is not known."""
        return expected_error(self.program.device, basis_of(self))

    @functools.cached_property
    def _exposures(self) -> list[Exposure]:
        return exposures(self._timeline, self._launches, self._account.path, self._mixes)

    @functools.cached_property
    def _timeline(self) -> Timeline:
        return Timeline(self.program, self._trace, self.cycles)

    @property
    def memory(self) -> tuple[MemoryUse, ...]:
        """Peak and reserved bytes of each L2 and L1 in use."""
        return self._timeline.memory

    @property
    def activity(self) -> tuple[Activity, ...]:
        """Every cycle of each core and channel in use."""
        return self._timeline.activity

    @functools.cached_property
    def _launches(self) -> tuple[LaunchTime, ...]:
        return launch_times(self._timeline, self._trace)

    @functools.cached_property
    def _account(self) -> Account:
        return Account(self._timeline, self._trace, self._launches, self._profiles, self._sizes)

    @property
    def profile(self) -> Profile:
        """Where the time went: the critical path, core cycles by line, the limits, each tensor's reads, and stalls."""
        from herdsim.simulator.report.account.text import Profile

        return Profile(self.to_dict())

    @property
    def _stalled(self) -> bool:
        """Whether this is the part of a run that came before a deadlock."""
        return any(diagnostic.code == "deadlock" for diagnostic in self.diagnostics)

    @property
    def bottleneck(self) -> str:
        if self._stalled:
            return "The run did not finish: from its last cycle on, nothing can advance."
        return name_bottleneck(self.activity, self._trace.dram_cycles, self.cycles, self._timeline.carried())

    def to_dict(self) -> dict[str, Any]:
        """The run's entry in the JSON report."""
        carried = self._timeline.carried()
        return {
            "function": self.program.name,
            "device": self.program.device.name,
            "timing_only": self.timing_only,
            "cycles": self.cycles,
            "clock_hz": self.program.device.clock_hz,
            "dispatch_us": self.dispatch_us,
            "latency_us": self.latency_us,
            "expected_error": self.expected_error.to_json(),
            "bottleneck": self.bottleneck,
            "launches": [launch.to_json() for launch in self._launches],
            "kernels": list(self._kernels),
            "bytes_moved": dict(self.bytes_moved),
            "memory": [use._asdict() | {"tile": list(use.tile)} for use in self.memory],
            "activity": [
                track._asdict()
                | {"tile": track.tile and list(track.tile), "carries": carried.get(track.name)}
                for track in self.activity
            ],
            "profile": self._account.entry,
        }

    def plot(self, path: StrPath | None = None) -> Figure:
        """Draw the occupancy of L2 and L1 over time, save it if `path` (.png, .svg or .pdf) is given, and return it."""
        from herdsim.simulator.report.plot import plot

        return plot(self, path)

    def write_trace(self, path: StrPath) -> None:
        """Write a trace for Perfetto, as .json or .json.gz."""
        from herdsim.simulator.report.perfetto import write_trace

        write_trace(self, path)

    def write_report(self, path: StrPath) -> None:
        """Write the report as one .html file, which works offline."""
        from herdsim.simulator.report.page import Script, write_page
        from herdsim.simulator.report.verdicts import Verdict

        write_page(path, self, Verdict(self.diagnostics), Script())

    def _repr_html_(self) -> str:
        from herdsim.simulator.report.page import framed_page

        return framed_page(self)

    def __str__(self) -> str:
        from herdsim.simulator.report.summary import summarise

        return summarise(self)

    def __repr__(self) -> str:
        return f"<Result of {self.program.name} on {self.program.device.name}: {self.cycles:,} cycles>"


_ROUTES = ("L3->L2", "L3->L1", "L2->L1", "L1->L1", "L2->L2", "L3->L3", "L1->L2", "L2->L3", "L1->L3")
