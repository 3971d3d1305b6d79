"""Names what a core or a channel waits for: a buffer or a transfer, with its line."""

import functools
from typing import NamedTuple

import numpy as np

from herdsim.simulator.diagnostics import Location
from herdsim.simulator.engine.trace import BARRIER, BUSY, INPUT, ROOM, STATES, Track
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.model import Compute, Instruction, Transfer, operands
from herdsim.simulator.report.names import site_location
from herdsim.simulator.report.timeline import Spans, Timeline, sums_by


class Awaited(NamedTuple):
    """`what` completes "waiting for"."""

    what: str
    location: Location


def _buffers(site: Instruction) -> list[int]:
    return [number for operand in operands(site) for number in operand.view.buffers]


class Waits:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self._sites, self._names = timeline, timeline.sites, timeline.names
        self._known: dict[tuple[bool, int, int, int], Awaited] = {}

    @functools.cached_property
    def _gets(self) -> dict[Instruction, list[Instruction]]:
        """The gets that each put has fed."""
        partners, found = self._timeline.partners, dict[Instruction, list[Instruction]]()
        is_paired = partners >= 0
        own = self._timeline.rows[is_paired, 1]
        for (site, partner), _ in sums_by([own, partners[is_paired]], own):
            if isinstance(put := self._sites[partner], Transfer) and put.put:
                found.setdefault(put, []).append(self._sites[site])
        return found

    def of(self, track: Track, site: int, state: int, awaited: int) -> Awaited:
        """What a span of the timeline waits for."""
        key = track.port is None, site, state, awaited
        if key not in self._known:
            own, other = self._sites[site], self._sites[awaited // 2 - 1] if awaited > 1 else None
            if track.port is None:
                self._known[key] = self._of_core(own, state, other)
            else:
                self._known[key] = self._of_channel(own, state, other, is_ready=bool(awaited % 2))
        return self._known[key]

    def of_spans(self, track: Track, spans: Spans) -> tuple[list[Awaited], Array]:
        """What the spans of a track wait for, and each one's place in that list, or -1 if it is at work."""
        kinds = 2 * len(self._sites) + 2
        keys = (spans.site * len(STATES) + spans.state) * kinds + spans.awaited
        places, waits = np.full(len(keys), -1), np.flatnonzero(spans.state != BUSY)
        _, firsts, places[waits] = np.unique(keys[waits], return_index=True, return_inverse=True)
        columns = (column[waits[firsts]].tolist() for column in (spans.site, spans.state, spans.awaited))
        return [self.of(track, *key) for key in zip(*columns, strict=True)], places

    def _transfer(self, site: Instruction) -> Awaited:
        verb = "be sent" if isinstance(site, Transfer) and site.put else "arrive"
        return Awaited(f"{self._names.of_site(site)} to {verb}", site_location(site))

    def _of_core(self, own: Instruction, state: int, other: Instruction | None) -> Awaited:
        if state == BARRIER:
            return Awaited("the other cores", site_location(own))
        # In a deadlock nothing has ended the wait, and the site is what the core is stuck at.
        if other is None:
            name = Awaited(self._names.of_site(own), site_location(own))
            return self._transfer(own) if isinstance(own, Transfer) else name
        touched = set(_buffers(own))
        ends = [*self._gets.get(other, ()), other] if state == INPUT else [other, *self._gets.get(other, ())]
        other = next((end for end in ends if touched.intersection(_buffers(end))), ends[0])
        if isinstance(other, Transfer):
            return self._transfer(other)
        shared = [number for number in _buffers(other) if number in touched]
        if shared and isinstance(other, Compute):
            verb = "read" if state == ROOM else "written"
            return Awaited(f"{self._names.of_buffers(shared)} to be {verb}", other.location)
        return Awaited(f"another core's {self._names.of_site(other)}", site_location(other))

    def _of_channel(
        self, own: Instruction, state: int, other: Instruction | None, *, is_ready: bool
    ) -> Awaited:
        assert isinstance(own, Transfer)
        name = self._names.of_site(own)
        if is_ready and other is None:
            return Awaited(f"{'a get' if own.put else 'a put'} on {own.channel}", own.location)
        if is_ready and other is not None:
            named = self._names.of_site(other)
            return Awaited(f"room in {named}" if own.put else f"{named} to be sent", site_location(other))
        if other is not None:
            return Awaited(f"the shim's task for {name}", own.location)
        buffer = self._timeline.program.buffers[own.view.buffers[0]]
        if buffer.level == "L3":
            return Awaited(f"what comes before the {'read' if own.put else 'write'} of {name}", own.location)
        return Awaited(f"{name} to be {'written' if state == INPUT else 'free'}", buffer.location)
