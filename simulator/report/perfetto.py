"""A run in the JSON form of the Trace Event Format, which Perfetto and chrome://tracing open."""

from __future__ import annotations

import gzip
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from herdsim.simulator.device.model import Tile
from herdsim.simulator.engine.trace import BUSY, STATES, Track
from herdsim.simulator.files import StrPath, replacing
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.report.formats import suffix_of
from herdsim.simulator.report.launches import launch_names, turns_of
from herdsim.simulator.report.names import site_location, site_name
from herdsim.simulator.report.summary import counted, total_headline
from herdsim.simulator.report.timeline import live_bytes
from herdsim.simulator.report.total import Total

if TYPE_CHECKING:
    from herdsim.simulator.report.result import Result

TRACE_FORMAT = 1
# About 150 MB of JSON, which is as much as a viewer in a browser loads with ease.
MOST_ROWS = 400_000
_MOST_DESIGNS = 100


def write_trace(result: Result, path: StrPath, total: Total | None = None) -> int:
    """Returns how many cycles, from the start of the run, the trace covers. `total` is that of the run's script."""
    opener: Any = gzip.open if suffix_of("trace", path) == "json.gz" else open
    events = _Events(result, total)
    about = {
        "format": TRACE_FORMAT,
        "function": result.program.name,
        "device": result.program.device.name,
        "clock_hz": result.program.device.clock_hz,
        "cycles": result.cycles,
        "traced_cycles": events.timeline.until,
        "launches": [launch.to_json() for launch in result._launches],
    } | ({"total": total} if total else {})
    with replacing(path) as scratch, opener(scratch, "wt", encoding="ascii") as file:
        file.write(f'{{"displayTimeUnit":"ns","otherData":{_json(about)},"traceEvents":[\n')
        for number, event in enumerate(events):
            file.write(f",\n{event}" if number else event)
        file.write("\n]}\n")
    return events.timeline.until


def lanes_of(start: Array, end: Array) -> list[int]:
    """A lane for each interval, so that none in a lane overlap. They are in order of their start."""
    if (start[1:] >= end[:-1]).all():
        return [0] * len(start)
    free_from: list[int] = []
    lanes = []
    for begins, ends in zip(start.tolist(), end.tolist(), strict=True):
        lane = next((lane for lane, free in enumerate(free_from) if free <= begins), len(free_from))
        free_from[lane : lane + 1] = [ends]
        lanes.append(lane)
    return lanes


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


class _Events:
    """A tile is a process, and each of its tracks a thread. The many events are put together as text, for speed."""

    def __init__(self, result: Result, total: Total | None) -> None:
        self.result, self.program, self.total = result, result.program, total
        self.timeline = timeline = result._timeline.first(MOST_ROWS)
        tiles = {track.tile for track in timeline.tracks} | {use.tile for use in result.memory}
        self.processes = {tile: pid for pid, tile in enumerate(sorted(tiles, key=lambda tile: tile or ()), 1)}
        # A viewer takes a thread with the number of a process for its main thread.
        self.last_thread = len(self.processes)
        self.sites = [
            (_json(site_name(self.program, site)), _json(str(site_location(site)))) for site in timeline.sites
        ]
        self.carried = timeline.carried()
        self.puts: dict[int, tuple[str, int]] = {}
        self.gets: list[tuple[int, str, int]] = []

    def _nanoseconds(self, cycles: Any) -> Array:
        """Viewers count whole nanoseconds. Rounding both ends of a slice here keeps neighbours from overlapping."""
        return np.rint(np.asarray(cycles) * (1e9 / self.program.device.clock_hz))

    def __iter__(self) -> Iterator[str]:
        for tile, pid in self.processes.items():
            name = "controller" if tile is None else f"{self.program.device.kind_of(tile)} {tile}"
            yield from _naming("process", name, pid, 0)
        for track in self.timeline.tracks:
            yield from self._slices(track)
        yield from self._arrows()
        if self.total:
            yield from self._script(self.total)
        if len(self.result._trace.configurations) > 1:
            yield from self._launches()
        bands = self.timeline.bands()
        for use in self.result.memory:
            yield from self._counter(use.tile, f"{use.level} live", *live_bytes(bands.get(use.tile, [])))
            ends = np.array([0, self.timeline.until])
            yield from self._counter(use.tile, f"{use.level} reserved", ends, np.full(2, use.reserved_bytes))
        is_cut = self.timeline.until < self.result.cycles
        if is_cut or self.result._stalled:
            name = "the trace stops here, and the run goes on" if is_cut else "deadlock"
            moment = float(self._nanoseconds(self.timeline.until)) / 1000
            yield _json({"ph": "i", "s": "g", "name": name, "pid": 1, "tid": 0, "ts": moment})

    def _next_number(self) -> int:
        self.last_thread += 1
        return self.last_thread

    def _script(self, total: Total) -> Iterator[str]:
        """The other dispatches lie outside this run's time, so each design is a mark at its start."""
        pid = self._next_number()
        yield from _naming("process", f"script: {total_headline(total)}", pid, 0, order=-2)
        for design in total["designs"][:_MOST_DESIGNS]:
            tid, dispatches = self._next_number(), counted(design["dispatches"], "dispatch")
            name = f"{design['name']}: {design['latency_us']:,.1f} us in {dispatches}"
            yield from _naming("thread", name, pid, tid)
            yield _json({"ph": "i", "s": "t", "name": name, "pid": pid, "tid": tid, "ts": 0, "args": design})

    def _launches(self) -> Iterator[str]:
        pid, tid, until = self._next_number(), self._next_number(), self.timeline.until
        yield from _naming("process", "launches", pid, 0, order=-1)
        yield from _naming("thread", "on the device", pid, tid)
        names = launch_names(self.program)
        limits = {launch.name: launch.bottleneck for launch in self.result._launches}
        for configuration, start, end in turns_of(self.result._trace):
            if start < until:
                name, (begins, ends) = names[configuration], self._nanoseconds([start, min(end, until)])
                about = {"source": str(configuration.location), "cycle": start, "cycles": end - start}
                place = {"pid": pid, "tid": tid, "ts": begins / 1000, "dur": (ends - begins) / 1000}
                arguments = about | {"bottleneck": limits[name]}
                yield _json({"ph": "X", **place, "name": name, "cat": "launch", "args": arguments})

    def _slices(self, track: Track) -> Iterator[str]:
        """Slices of one thread have to nest, so streams that share a channel at the same time get a thread each."""
        spans, pid = self.timeline.spans(track), self.processes[track.tile]
        lanes = lanes_of(spans.start, spans.end)
        kind = "controller" if track.tile is None else "core" if track.port is None else "dma"
        carries = f": {self.carried[str(track)]}" if track.port else ""
        awaited, places = self.result._account.waits.of_spans(track, spans)
        waits = [f',"for":{_json(what)},"for_source":{_json(str(place))}' for what, place in awaited]
        threads = []
        for lane in range(max(lanes, default=0) + 1):
            self.last_thread += 1
            name = str(track.port or kind) + carries + f", shared ({lane + 1})" * (lane > 0)
            yield from _naming("thread", name, pid, self.last_thread)
            threads.append(f'"pid":{pid},"tid":{self.last_thread}')
        sends = track.port is not None and track.port.direction == "MM2S"
        columns = (
            column.tolist()
            for column in (self._nanoseconds(spans.start), self._nanoseconds(spans.end), *spans[:-1], places)
        )
        for lane, begins, ends, start, end, state, site, size, flow, wait in zip(
            lanes, *columns, strict=True
        ):
            name, source = self.sites[site]
            if state == BUSY:
                what, more = f'"name":{name},"cat":"{kind}"', f',"bytes":{size}' if size else ""
            else:
                what, more = f'"name":"{STATES[state]}","cat":"stall"', f',"delays":{name}{waits[wait]}'
            yield (
                f'{{"ph":"X",{threads[lane]},"ts":{begins / 1000},"dur":{(ends - begins) / 1000},{what},'
                f'"args":{{"source":{source},"cycle":{start},"cycles":{end - start}{more}}}}}'
            )
            if flow and sends:
                self.puts[flow] = threads[lane], begins
            elif flow:
                self.gets.append((flow, threads[lane], (begins + ends) // 2))

    def _arrows(self) -> Iterator[str]:
        """An arrow has one head, so a broadcast has one for each receiver."""
        for number, (flow, thread, moment) in enumerate(self.gets, 1):
            if flow in self.puts:
                sender, sent = self.puts[flow]
                arrow = f'"name":"data","cat":"dma","id":{number}'
                yield f'{{"ph":"s",{sender},"ts":{sent / 1000},{arrow}}}'
                yield f'{{"ph":"f","bp":"e",{thread},"ts":{moment / 1000},{arrow}}}'

    def _counter(self, tile: Tile, name: str, cycles: Array, values: Array) -> Iterator[str]:
        points = {0.0: 0} | dict(zip(self._nanoseconds(cycles).tolist(), values.tolist(), strict=True))
        for moment, value in points.items():
            yield (
                f'{{"ph":"C","pid":{self.processes[tile]},"tid":0,"ts":{moment / 1000},"name":"{name}",'
                f'"args":{{"bytes":{value}}}}}'
            )


def _naming(what: str, name: str, pid: int, tid: int, order: int = 0) -> Iterator[str]:
    for key, arguments in (("name", {"name": name}), ("sort_index", {"sort_index": order or tid or pid})):
        yield _json({"ph": "M", "name": f"{what}_{key}", "pid": pid, "tid": tid, "args": arguments})
