"""The panels of the cores and of the DMA channels."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from herdsim.simulator.engine.trace import BARRIER, BUSY, INPUT, ROOM, Track
from herdsim.simulator.report.account.tables import percent
from herdsim.simulator.report.names import listed, printable, starred, track_name
from herdsim.simulator.report.plot import panels
from herdsim.simulator.report.plot.panels import GROUND, LINE_INCHES, Layer, Panel, Window
from herdsim.simulator.report.plot.sampling import coverage
from herdsim.simulator.report.timeline import Spans, Timeline

STATE_COLOURS = {BUSY: "#23905f", INPUT: "#f6d58e", ROOM: "#ee9c94", BARRIER: "#c3b1e6"}
DMA_COLOUR = "#35597f"
_CORES_INCHES = 1.7
_MOST_CHANNELS = 12
_GROUP_INCHES = 0.22
_LABEL_LENGTH = 36

# In the order in which data passes them.
_GROUPS = {
    ("controller", ""): "controller",
    ("shim", "MM2S"): "shims sending",
    ("memtile", "S2MM"): "into L2",
    ("memtile", "MM2S"): "out of L2",
    ("core", "S2MM"): "into L1",
    ("core", "MM2S"): "out of L1",
    ("shim", "S2MM"): "shims receiving",
}

_DRAM = {"read": "reads", "write": "writes", "total": "reads and writes", "aliased": "aliased runs"}


class _Row(NamedTuple):
    name: str
    tracks: list[Track]


def dram_note(dram_cycles: Mapping[str, float], cycles: int) -> str:
    """A channel's time is not DRAM's, and the heading may quote DRAM's."""
    shares = (
        f"{words} {percent(dram_cycles[link] / max(1, cycles))}"
        for link, words in _DRAM.items()
        if link in dram_cycles
    )
    return f"Use of DRAM's limits: {', '.join(shares)}" if dram_cycles else ""


def activity_panels(
    timeline: Timeline, spans: Mapping[Track, Spans], note: str
) -> tuple[list[Panel], list[Panel]]:
    program = timeline.program
    cores, groups = [], {key: [] for key in _GROUPS}  # type: ignore[var-annotated]
    for track in timeline.tracks:
        if track.tile is None:
            groups["controller", ""].append(track)
        elif track.port is None:
            cores.append(track)
        else:
            groups[program.device.kind_of(track.tile), track.port.direction].append(track)
    busy = {
        track: activity.busy_cycles / max(1, timeline.cycles)
        for track, activity in zip(timeline.tracks, timeline.activity, strict=True)
    }

    def panel(title: str, remark: str, rows: list[_Row], row_inches: float, note: str = "") -> list[Panel]:
        drawn = _Rows(rows, row_inches, spans, busy)
        return [Panel(title, remark, len(rows) * row_inches, drawn.draw, drawn.label, note)] if rows else []

    def singly(tracks: Sequence[Track]) -> list[_Row]:
        return [_row(timeline, track_name(program, track), [track]) for track in tracks]

    core_inches = min(LINE_INCHES, _CORES_INCHES / max(1, len(cores)))
    of_cores = panel("Cores", f"{len(cores)} in use" * (len(cores) > 1), singly(cores), core_inches)
    channels = [track for tracks in groups.values() for track in tracks]
    if len(channels) <= _MOST_CHANNELS:
        return of_cores, panel("DMA channels", "", singly(channels), LINE_INCHES, note)
    rows = [_row(timeline, _GROUPS[key], tracks) for key, tracks in groups.items() if tracks]
    return of_cores, panel(
        "DMA channels", "height is the share of them that is busy", rows, _GROUP_INCHES, note
    )


def _row(timeline: Timeline, name: str, tracks: list[Track]) -> _Row:
    """Channels are named by what they carry, the most bytes first."""
    sizes: Counter[str] = Counter()
    for track in (track for track in tracks if track.port):
        for site, size in timeline.bytes_by_site(track).items():
            sizes[timeline.names.of_site(site)] += size
    carried, room = starred([name for name, _ in sizes.most_common()]), _LABEL_LENGTH - len(name) - 2
    choices = [listed(carried, most) for most in (3, 2, 1)]
    words = next((one for one in choices if len(one) <= room), printable(carried[0], room) if carried else "")
    return _Row(": ".join(filter(None, (name, words))), tracks)


class _Rows(NamedTuple):
    rows: list[_Row]
    row_inches: float
    spans: Mapping[Track, Spans]
    busy: Mapping[Track, float]

    def _layer(self, track: Track, state: int, colour: str) -> Layer:
        spans = self.spans[track]
        chosen = (spans.state == state) & (spans.end > spans.start)
        return Layer(spans.start[chosen], spans.end[chosen], colour)

    def draw(self, axes: Axes, window: Window) -> None:
        margin = 0.1 * self.row_inches
        for position, (_, tracks) in enumerate(reversed(self.rows)):
            bottom, top = position * self.row_inches + margin, (position + 1) * self.row_inches - margin
            axes.axhspan(bottom, top, color=GROUND, lw=0, zorder=0)
            if len(tracks) > 1:
                edges = window.edges
                share = np.mean(
                    [coverage(*self._layer(track, BUSY, "")[:2], edges) for track in tracks], axis=0
                )
                changes = np.flatnonzero(np.diff(share.round(3), prepend=-1))
                heights = bottom + np.append(share[changes], 0) * (top - bottom)
                axes.fill_between(edges[[*changes, -1]], bottom, heights, step="post", color=DMA_COLOUR, lw=0)
            else:
                is_core = tracks[0].tile is not None and tracks[0].port is None
                colours = STATE_COLOURS if is_core else {BUSY: DMA_COLOUR}
                layers = [self._layer(tracks[0], state, colour) for state, colour in colours.items()]
                panels.draw_row(axes, window, layers, bottom, top, parted=True, stacked=True)

    def label(self, left: Axes, right: Axes) -> None:
        """Rows too thin for a line of text share one, which has their mean."""
        step = 2 ** max(0, math.ceil(math.log2(0.8 * LINE_INCHES / self.row_inches)))
        for position in range(0, len(self.rows), step):
            group = self.rows[position : position + step]
            tracks = [track for row in group for track in row.tracks]
            name = group[0].name if len(group) == 1 else f"{tracks[0].tile} to {tracks[-1].tile}"
            y = (len(self.rows) - position - step / 2) * self.row_inches
            share = sum(self.busy[track] for track in tracks) / len(tracks)
            figure = "mean " * (len(tracks) > 1) + percent(share)
            if len(tracks) > 1 and tracks[0].port:
                # As a percentage, this would be taken for the use of DRAM.
                mean = share * len(tracks)
                figure = f"{'<0.1' if 0 < mean < 0.05 else f'{mean:.1f}'} of {len(tracks)}"
            panels.write_left(left, y, name)
            panels.write_right(right, y, f"{figure} busy")
