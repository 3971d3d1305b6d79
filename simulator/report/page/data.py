"""What the page's script draws from. Its long columns of numbers are packed into one compressed block."""

import base64
import zlib
from typing import Any

import numpy as np

from herdsim.simulator.engine.trace import STATES
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.report.launches import launch_names, turns_of
from herdsim.simulator.report.names import (
    buffer_names,
    family,
    short_place,
    site_location,
    site_name,
    track_name,
)
from herdsim.simulator.report.page.tiles import tile_key
from herdsim.simulator.report.result import Result
from herdsim.simulator.report.timeline import Timeline, live_bytes

MOST_ROWS = 800_000


class _Packer:
    """Each column is stored as its differences, which repeat where the run does."""

    def __init__(self) -> None:
        self._compressor, self._pieces, self._count = zlib.compressobj(), [], 0  # type: ignore[var-annotated]

    def add(self, **columns: Array) -> dict[str, tuple[int, int]]:
        """Where each column begins, and its length."""
        places = {}
        for name, column in columns.items():
            self._pieces.append(self._compressor.compress(np.diff(column, prepend=0).astype("<f8").tobytes()))
            places[name] = self._count, len(column)
            self._count += len(column)
        return places

    def text(self) -> str:
        return base64.b64encode(b"".join([*self._pieces, self._compressor.flush()])).decode()


def chart_data(result: Result, most_bytes: int) -> dict[str, Any]:
    """As much of the run, from its start, as packs into `most_bytes`."""
    rows = MOST_ROWS
    while True:
        data = _describe(result, result._timeline.first(rows))
        if len(data["numbers"]) <= most_bytes or not rows:
            return data
        rows //= 2


def _launches(result: Result, until: int, packer: _Packer) -> dict[str, Any] | None:
    if len(result._launches) < 2:
        return None
    numbers = {launch.name: number for number, launch in enumerate(result._launches)}
    names, turns = launch_names(result.program), turns_of(result._trace)
    rows = [(start, end - start, numbers[names[one]]) for one, start, end in turns if start < until]
    start, length, launch = np.array(rows, np.int64).reshape(-1, 3).T
    return {
        "about": [(one.name, one.bottleneck, short_place(one.location)) for one in result._launches],
        "columns": packer.add(start=start, length=length, launch=launch),
    }


def _describe(result: Result, timeline: Timeline) -> dict[str, Any]:
    program, packer = result.program, _Packer()
    names, bands = buffer_names(program), timeline.bands()
    tracks, carried = [], timeline.carried()
    for track, activity in zip(timeline.tracks, timeline.activity, strict=True):
        start, end, state, site, size, *_ = spans = timeline.spans(track)
        awaited, wait = result._account.waits.of_spans(track, spans)
        tracks.append(
            {
                "name": track_name(program, track),
                "carries": carried.get(activity.name),
                "waits": [(what, short_place(location)) for what, location in awaited],
                "kind": activity.kind,
                "tile": track.tile and tile_key(track.tile),
                "isShim": track.tile is not None and program.device.kind_of(track.tile) == "shim",
                "busy": activity.busy_cycles / max(1, result.cycles),
                "columns": packer.add(
                    start=start, length=end - start, state=state, site=site, bytes=size, wait=wait
                ),
            }
        )
    memories = {}
    for use in result.memory:
        held = bands.get(use.tile, [])
        if len(result._launches) > 1:  # Their addresses overlap, so each launch's buffers stand together.
            held = sorted(held, key=lambda band: program.buffers.index(band.buffer))
        moments, totals = live_bytes(held)
        memories[tile_key(use.tile)] = {
            "level": use.level,
            "peak": use.peak_bytes,
            "reserved": use.reserved_bytes,
            "capacity": use.capacity_bytes,
            "columns": packer.add(start=moments, bytes=totals),
            "bands": [
                {
                    "name": names[band.buffer],
                    "family": family(names[band.buffer]),
                    "copy": f" ({band.copy + 1} of {band.buffer.copies})" * (band.buffer.copies > 1),
                    "part": band.part,
                    "address": band.home.address,
                    "bytes": band.home.size_bytes,
                    "source": short_place(band.buffer.location),
                    "columns": packer.add(start=band.start, length=band.end - band.start),
                }
                for band in held
            ],
        }
    return {
        "cycles": timeline.until,
        "clockHz": program.device.clock_hz,
        "stalled": result._stalled and timeline.until == result.cycles,
        "states": STATES,
        "sites": [(site_name(program, site), short_place(site_location(site))) for site in timeline.sites],
        "launches": _launches(result, timeline.until, packer),
        "tracks": tracks,
        "memories": memories,
        "numbers": packer.text(),
    }
