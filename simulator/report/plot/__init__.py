"""The occupancy plot. It draws on a bare Figure, so it needs no display and leaves pyplot alone."""

from __future__ import annotations

import io
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from herdsim.simulator.diagnostics import error
from herdsim.simulator.engine.trace import BUSY, STATES
from herdsim.simulator.files import StrPath, replacing
from herdsim.simulator.program.model import Level
from herdsim.simulator.report.formats import suffix_of
from herdsim.simulator.report.names import printable
from herdsim.simulator.report.plot import panels
from herdsim.simulator.report.plot.activity import DMA_COLOUR, STATE_COLOURS, activity_panels, dram_note
from herdsim.simulator.report.plot.launches import launches_of, memory_panel, name_panel
from herdsim.simulator.report.plot.memory import Scale, memory_panels
from herdsim.simulator.report.plot.panels import ALERT, FAINT, GROUND, INK, RULE, Panel, Window
from herdsim.simulator.report.result import Result

_MOST_ROWS = 1_000_000
_MOST_RESULTS = 8
_MOST_BOUNDARIES = 60
_LEVELS: tuple[Level, ...] = ("L2", "L1")
# A run whose buffers have more lifetimes than this gets a close-up, of about _CLOSE_LIVES of them.
_DENSE_LIVES, _CLOSE_LIVES = 120, 14

# In inches.
_LEFT, _RIGHT, _TOP, _BOTTOM, _GAP = 2.3, 1.35, 0.8, 0.8, 0.25
_WIDE, _NARROW, _CLOSE = 7.4, 4.8, 3.0

_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "herdsim", "pdf.fonttype": 42, "figure.dpi": 130}
_UNDATED: dict[str, Any] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


@contextmanager
def _own_style() -> Iterator[None]:
    """The user's settings, such as a dark style or TeX, would spoil a layout that is made by hand."""
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with matplotlib.rc_context(defaults | _STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph .* missing|Matplotlib currently does not support")
        yield


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows a plain Figure only once pyplot has been used."""
        picture = io.BytesIO()
        with _own_style():
            self.savefig(picture, format="png")
        return picture.getvalue()


class _Column:
    """The panels of one run, in five sections: launches, L2, L1, cores and DMA channels."""

    def __init__(self, result: Result, label: str | None) -> None:
        self.result, self.label = result, label
        timeline = result._timeline.first(_MOST_ROWS)
        self.until = timeline.until
        bands, spans = timeline.bands(), {track: timeline.spans(track) for track in timeline.tracks}
        self.states = {
            int(s)
            for track, one in spans.items()
            if track.tile and not track.port
            for s in np.unique(one.state)
        }
        self._bands, self._launches = bands, launches_of(result, self.until)
        self._activity = activity_panels(timeline, spans, dram_note(result._trace.dram_cycles, result.cycles))
        self.boundaries = [int(cycle) for launch in self._launches for cycle in launch.start if cycle]
        self.births = max(
            (band.start for held in bands.values() for band in held), key=len, default=np.zeros(0)
        )

    def sections(
        self, window: Window, scales: Mapping[Level, Scale], colours: dict[str, str]
    ) -> list[list[Panel]]:
        result, bands, launches = self.result, self._bands, self._launches
        if len(result._launches) > 1 and launches:
            memories = [memory_panel(result, level, launches, bands, scales[level]) for level in _LEVELS]
            return [[name_panel(launches, window)], *memories, *self._activity]
        uses = {level: [use for use in result.memory if use.level == level] for level in _LEVELS}
        memories = [
            memory_panels(result.program, uses[level], bands, colours, scales[level]) for level in _LEVELS
        ]
        return [[], *memories, *self._activity]

    def close_up(self) -> Window | None:
        if len(self.births) <= _DENSE_LIVES:
            return None
        # Of the stretches of usual length, the one nearest the middle. A longer one may be mostly a pause.
        lengths = self.births[_CLOSE_LIVES:] - self.births[:-_CLOSE_LIVES]
        usual = np.flatnonzero(lengths <= np.median(lengths))
        middle = usual[np.abs(usual - len(self.births) // 2).argmin()]
        first, last = self.births[[middle, middle + _CLOSE_LIVES]].tolist()
        return Window(first, last, _CLOSE) if last > first else None

    def heading(self, figure: Figure, x: float, inches: float) -> None:
        result, (width, height) = self.result, figure.get_size_inches()
        name = self.label or f"{result.program.name} on {result.program.device.name}"
        time = f"{result.cycles:,} cycles, {result.latency_us - result.dispatch_us:,.1f} µs"
        title = f"{printable(name, 40)}: " + (
            f"deadlock at cycle {result.cycles:,}" if result._stalled else time
        )
        remark = result.bottleneck + f" Only the first {self.until:,} cycles are drawn." * (
            self.until < result.cycles
        )
        place: dict[str, Any] = {"x": (x + 0.15) / width, "va": "top", "parse_math": False}
        figure.text(y=1 - 0.13 / height, s=title, size=12, weight="bold", color=INK, **place)
        remarks = (
            [remark]
            if result._stalled or not result.cycles
            else [remark, f"Expected error: {result.expected_error}."]
        )
        text = "\n".join(textwrap.fill(printable(line, 400), int(inches * 15)) for line in remarks)
        figure.text(y=1 - 0.39 / height, s=text, size=8.5, color=FAINT, **place)


def plot(
    results: Result | Iterable[Result], path: StrPath | None = None, *, labels: Sequence[str] | None = None
) -> Figure:
    """Draw when each buffer is live, with the activity of cores and DMA channels, and return the figure.

    Several results stand side by side under their `labels`, on the same scales. `path` ends in .png, .svg or .pdf.
    """
    runs = list(results) if isinstance(results, Iterable) else [results]
    if not 0 < len(runs) <= _MOST_RESULTS or not all(isinstance(run, Result) for run in runs):
        raise error("input", f"plot takes a Result, or a list of 1 to {_MOST_RESULTS} of them")
    if labels is not None and len(labels) != len(runs):
        raise error("input", f"there are {len(labels)} labels for {len(runs)} results")
    suffix = "" if path is None else suffix_of("plot", path)
    with _own_style():
        figure = _lay_out([_Column(run, str(labels[n]) if labels else None) for n, run in enumerate(runs)])
        if path is not None:
            with replacing(path) as scratch:
                figure.savefig(scratch, format=suffix, metadata=_UNDATED[suffix])
    return figure


def _lay_out(columns: list[_Column]) -> Figure:
    close_up = columns[0].close_up() if len(columns) == 1 else None
    inches = _NARROW if len(columns) > 1 else _WIDE - 1 if close_up else _WIDE
    window = Window(0, max(1, *(column.until for column in columns)), inches)
    windows = [window, close_up] if close_up else [window]
    column_inches = _LEFT + sum(one.inches + _GAP for one in windows) - _GAP + _RIGHT
    uses = [(column.result.program, use) for column in columns for use in column.result.memory]
    scales = {level: Scale.of([pair for pair in uses if pair[1].level == level]) for level in _LEVELS}
    colours: dict[str, str] = {}
    sections = [column.sections(window, scales, colours) for column in columns]
    section_inches = [
        max(sum(panel.heading_inches + panel.inches for panel in section) for section in row)
        for row in zip(*sections, strict=True)
    ]
    height = _TOP + sum(section_inches) + _BOTTOM
    figure = _Figure(figsize=(column_inches * len(columns), height))
    for number, column in enumerate(columns):
        column.heading(figure, number * column_inches, column_inches)
        drawn = []
        for position, section in enumerate(sections[number]):
            y = height - _TOP - sum(section_inches[:position])
            for panel in section:
                y -= panel.heading_inches + panel.inches
                drawn.append(_draw(figure, panel, windows, number * column_inches + _LEFT, y, column))
        for axes, name in zip(
            drawn[-1] if drawn else (), ("cycles", "close-up of the framed cycles"), strict=False
        ):
            axes.tick_params(labelbottom=True, length=3)
            axes.spines["bottom"].set_visible(True)
            axes.set_xlabel(name, size=8, color=FAINT, labelpad=2)
    if any(section_inches):
        _legend(figure, set().union(*(column.states for column in columns)))
    return figure


def _draw(
    figure: Figure, panel: Panel, windows: list[Window], x: float, y: float, column: _Column
) -> list[Axes]:
    width, height = figure.get_size_inches()
    row = []
    for window in windows:
        axes = figure.add_axes((x / width, y / height, window.inches / width, panel.inches / height))
        panel.draw(axes, window)
        for cycle in column.boundaries if len(column.boundaries) <= _MOST_BOUNDARIES else ():
            axes.axvline(cycle, color=FAINT, lw=0.5, ls=(0, (2, 2)), zorder=3)
        axes.set(xlim=(window.first, window.last), ylim=(0, panel.inches), yticks=[])
        axes.spines[:].set(visible=False, color=RULE)
        axes.xaxis.set_major_locator(MaxNLocator(int(window.inches * 1.2), integer=True, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda cycle, _: f"{cycle:,.0f}"))
        axes.tick_params(labelbottom=False, length=0, labelsize=8, colors=FAINT)
        row.append(axes)
        x += window.inches + _GAP
    for first, last, _ in windows[1:]:
        row[0].axvspan(first, last, fill=False, edgecolor=INK, lw=0.8, zorder=5)
    if column.result._stalled:
        row[0].axvline(column.result.cycles, color=ALERT, lw=2, clip_on=False, zorder=5)
    elif column.until < windows[0].last:
        row[0].axvspan(column.until, windows[0].last, color="white", lw=0, zorder=1)
    panels.write(row[0], 0, panel.inches, panel.note, points=(0, 3), va="bottom", color=FAINT)
    top = panel.inches + panels.LINE_INCHES * bool(panel.note)
    title = panels.write(row[0], 0, top, panel.title, points=(0, 3), va="bottom", size=9.5, weight="bold")
    panels.write(row[0], 1, 0, panel.remark, points=(6, 0), xycoords=title, va="bottom", color=FAINT)
    panel.label(row[0], row[-1])
    return row


def _legend(figure: Figure, states: set[int]) -> None:
    entries = {"core busy": STATE_COLOURS[BUSY]} if BUSY in states else {}
    entries |= {STATES[state]: colour for state, colour in STATE_COLOURS.items() if state in states - {BUSY}}
    entries |= {"DMA busy": DMA_COLOUR, "idle, or reserved but not live": GROUND}
    handles = [
        Patch(facecolor=colour, edgecolor=RULE, lw=0.4, label=name) for name, colour in entries.items()
    ]
    figure.legend(
        handles=handles, loc="lower center", ncols=len(handles), frameon=False, fontsize=8, labelcolor=INK,
        handlelength=1.2, columnspacing=1.6,
    )  # fmt: skip
