"""The account of a run's time: its critical path, its lines, its limits and its stalls."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from herdsim.simulator.diagnostics import Location
from herdsim.simulator.engine.trace import STATES, Trace
from herdsim.simulator.program.folding import without_numbers
from herdsim.simulator.program.model import Buffer, Compute
from herdsim.simulator.report.account.critical import COUNTS, Part, Path, critical_path
from herdsim.simulator.report.account.limits import TensorUse, least_cycles, tensor_uses
from herdsim.simulator.report.account.lines import CodeProfiles, Line, profile_by_line, profile_of
from herdsim.simulator.report.launches import LaunchTime
from herdsim.simulator.report.names import listed, starred
from herdsim.simulator.report.timeline import Timeline
from herdsim.simulator.report.waits import Waits


class Stall(NamedTuple):
    """The `cycles` that the `tracks` of one `kind` wait for one thing, summed over them."""

    kind: str
    state: int
    what: str
    location: Location
    cycles: int
    tracks: int


def _place(location: Location) -> dict[str, Any]:
    return {"file": location.file or None, "line": location.line or None}


class Account:
    """Each part is worked out when it is first asked for. `sizes` has the bytes of arguments whose type has none."""

    def __init__(
        self,
        timeline: Timeline,
        trace: Trace,
        launches: Sequence[LaunchTime],
        profiles: CodeProfiles,
        sizes: Mapping[Buffer, int],
    ) -> None:
        self._timeline, self._trace, self._launches = timeline, trace, launches
        self.profiles, self._sizes = profiles, sizes

    @functools.cached_property
    def _path(self) -> Path:
        return critical_path(self._timeline, self._trace, self.profiles)

    @property
    def path(self) -> tuple[Part, ...]:
        """The longest part first."""
        return self._path.parts

    @functools.cached_property
    def runs(self) -> list[tuple[Compute, int, int]]:
        """Each piece of core code, a number of cycles that it took, and how often, over all cores."""
        counts: Counter[tuple[int, int]] = Counter()
        for (_, _, site, cycles), times in self._timeline.tally.runs.items():
            counts[site, cycles] += times
        every = (
            (self._timeline.sites[site], cycles, times) for (site, cycles), times in sorted(counts.items())
        )
        return [(site, cycles, times) for site, cycles, times in every if isinstance(site, Compute)]

    @functools.cached_property
    def lines(self) -> tuple[Line, ...]:
        return profile_by_line(self.runs, self.profiles)

    @functools.cached_property
    def operations(self) -> int:
        """The arithmetic of the cores, in which a multiply-add counts twice."""
        known = ((profile_of(site, cycles, self.profiles), times) for site, cycles, times in self.runs)
        return sum(round(profile.operations) * times for profile, times in known if profile)

    @functools.cached_property
    def tensors(self) -> tuple[TensorUse, ...]:
        return tensor_uses(self._timeline, self._sizes)

    @functools.cached_property
    def bounds(self) -> dict[str, int]:
        return least_cycles(self._timeline, self._trace, self._launches, self.profiles)

    @functools.cached_property
    def waits(self) -> Waits:
        return Waits(self._timeline)

    @functools.cached_property
    def stalls(self) -> tuple[Stall, ...]:
        """Waits for the same line count as one, whichever core's or channel's copy of a buffer they are for."""
        tracks, merged = list(self._trace.tracks), dict[Any, tuple[Counter[str], set[int]]]()
        for (number, site, state, awaited), cycles in sorted(self._timeline.tally.stalls.items()):
            what, location = self.waits.of(tracks[number], site, state, awaited)
            kind = "core" if tracks[number].port is None else "channel"
            key = kind, state, location._replace(column=0), without_numbers(what)
            names, waiting = merged.setdefault(key, (Counter(), set()))
            names[what] += cycles
            waiting.add(number)
        found = (
            Stall(kind, state, starred(list(names))[0], location, names.total(), len(waiting))
            for (kind, state, location, _), (names, waiting) in merged.items()
        )
        return tuple(sorted(found, key=lambda one: (one.kind != "core", -one.cycles / one.tracks, one)))

    def _path_by_line(self) -> list[dict[str, Any]]:
        """Parts that differ only in their instruction are one."""
        names = dict(zip(self._timeline.launches, (launch.name for launch in self._launches), strict=True))
        merged: dict[tuple[str, Location, str], list[Part]] = {}
        for part in self.path:
            merged.setdefault((part.cause, part.location._replace(column=0), names[part.launch]), []).append(
                part
            )
        entries = [
            {
                "cause": cause,
                "what": listed(starred([part.what for part in parts]), 2),
                **_place(location),
                "launch": launch,
            }
            | {key: sum(getattr(part, key) for part in parts) for key in COUNTS}
            for (cause, location, launch), parts in merged.items()
        ]
        return sorted(entries, key=lambda entry: -entry["cycles"])

    @functools.cached_property
    def entry(self) -> dict[str, Any]:
        """`profile` of a run in the JSON report."""
        timeline = self._timeline
        per_second = timeline.program.device.clock_hz / timeline.cycles if timeline.cycles else 0.0
        dram_bytes = sum(use.read_bytes + use.written_bytes for use in self.tensors)
        return {
            "critical_path": self._path_by_line(),
            "rounds": self._path.rounds,
            "lines": [
                {**_place(line.location), "what": line.what, "note": line.note, "cycles": line.cycles}
                for line in self.lines
            ],
            "operations": self.operations,
            "operations_per_second": self.operations * per_second,
            "dram_bytes": dram_bytes,
            "dram_bytes_per_second": dram_bytes * per_second,
            "least_cycles": self.bounds,
            "tensors": [{key: getattr(use, key) for key in _TENSOR_KEYS} for use in self.tensors],
            "stalls": [
                {
                    "kind": kind,
                    "state": STATES[state],
                    "for": what,
                    **_place(location),
                    "cycles": cycles,
                    "count": n,
                }
                for kind, state, what, location, cycles, n in self.stalls
            ],
        }


_TENSOR_KEYS = "name", "size_bytes", "read_bytes", "written_bytes", "times_read", "times_written"
