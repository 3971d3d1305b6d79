"""The panels of a run with several launches: their names along the time axis, and each one's buffers in a lane."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from herdsim.simulator.device.model import Tile
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.layout import tiles_of
from herdsim.simulator.program.model import Buffer, Configuration, Level
from herdsim.simulator.report.launches import launch_names, turns_of
from herdsim.simulator.report.names import buffer_names, printable
from herdsim.simulator.report.plot import panels
from herdsim.simulator.report.plot.memory import BUFFER_COLOURS, Scale
from herdsim.simulator.report.plot.panels import FAINT, GROUND, LINE_INCHES, Layer, Panel, Window
from herdsim.simulator.report.result import Result
from herdsim.simulator.report.summary import counted, format_bytes
from herdsim.simulator.report.timeline import Band

_MOST_LAUNCHES = 12
_MOST_BUFFERS, _FEWEST_BUFFERS = 8, 2
_MOST_LINES = 40
_NAMES_INCHES = 0.24
_LANE_GAP_INCHES = 0.08
_THINNEST_INCHES = 0.04
_UNNAMED = "#9aa5b1"


class Launch(NamedTuple):
    """`start` and `end` have a cycle for each time that it ran."""

    configuration: Configuration
    name: str
    colour: str
    start: Array
    end: Array


class _Line(NamedTuple):
    """One row of a launch's lane, with its words at each side. Its layers share `painted` inches, the first lowest."""

    left: str
    right: str = ""
    layers: Sequence[Layer] = ()
    painted: float = 0

    @property
    def inches(self) -> float:
        return max(LINE_INCHES, self.painted)


def launches_of(result: Result, until: int) -> list[Launch]:
    """Those that begin before `until`. The longest have a colour, and the others none."""
    turns: dict[Configuration, list[tuple[int, int]]] = {}
    for configuration, start, end in turns_of(result._trace):
        if start < until:
            turns.setdefault(configuration, []).append((start, min(end, until)))
    longest = sorted(turns, key=lambda one: sum(start - end for start, end in turns[one]))[:_MOST_LAUNCHES]
    names, colours = launch_names(result.program), iter(BUFFER_COLOURS)
    return [
        Launch(one, names[one], next(colours) if one in longest else "", *np.array(times).T)
        for one, times in turns.items()
    ]


def name_panel(launches: Sequence[Launch], window: Window) -> Panel:
    """A name stands on its launch if there is room. The lanes below have all the names, in the same colours."""

    def draw(axes: Axes, shown: Window) -> None:
        for launch in launches:
            layer = Layer(launch.start, launch.end, launch.colour or _UNNAMED)
            panels.draw_row(axes, shown, [layer], 0, _NAMES_INCHES, parted=True)

    def label(left: Axes, _: Axes) -> None:
        for launch in (launch for launch in launches if launch.colour):
            start, end = launch.start[0] / window.last, launch.end[0] / window.last
            name = printable(launch.name, panels.LABEL_LENGTH)
            if panels.inches_of(name, 7.5, "bold") + 0.06 <= (end - start) * window.inches:
                style = {"ha": "center", "color": "white", "weight": "bold", "size": 7.5}
                panels.write(left, (start + end) / 2, _NAMES_INCHES / 2, name, points=(0, 0), **style)

    unnamed = sum(not launch.colour for launch in launches)
    remark = f"not named or drawn below: {counted(unnamed, 'shorter launch')}" if unnamed else ""
    return Panel("Launches", remark, _NAMES_INCHES, draw, label)


def memory_panel(
    result: Result,
    level: Level,
    launches: Sequence[Launch],
    bands: Mapping[Tile, list[Band]],
    scale: Scale,
) -> list[Panel]:
    """Each launch has the memory to itself, so each is shown by its own fullest tile."""
    program, names, lanes = result.program, buffer_names(result.program), []
    capacities = {use.tile: use.capacity_bytes for use in result.memory if use.level == level}
    drawn = [launch for launch in launches if launch.colour]
    most = min(_MOST_BUFFERS, max(_FEWEST_BUFFERS, _MOST_LINES // len(drawn) - 1))
    for launch in drawn:
        tiles = tiles_of(program, launch.configuration)
        reserved = {
            tile: held.reserved_bytes(program.stack_bytes)
            for tile, held in tiles.items()
            if held.buffers and tile in capacities
        }
        if reserved:
            tile = max(reserved, key=reserved.__getitem__)
            own = {buffer for buffer, _ in tiles[tile].buffers}
            held = [band for band in bands.get(tile, []) if band.buffer in own]
            name = printable(launch.name, panels.LABEL_LENGTH)
            heading = _Line(
                name + f" ({len(launch.start):,} times)" * (len(launch.start) > 1),
                f"{format_bytes(reserved[tile])} on {tile}",
            )
            lanes.append((launch, [heading, *_buffer_lines(held, names, launch, scale, most)]))
    if not lanes:
        return []
    remark = f"each launch's fullest tile, and what it reserves of {format_bytes(max(capacities.values()))}"
    return [_panel(level, remark, lanes)]


def _buffer_lines(
    bands: list[Band], names: Mapping[Buffer, str], launch: Launch, scale: Scale, most: int
) -> list[_Line]:
    """From the highest address down."""
    copies: dict[Buffer, list[Band]] = {}
    for band in bands:
        copies.setdefault(band.buffer, []).append(band)
    sizes = {buffer: sum(band.home.size_bytes for band in held) for buffer, held in copies.items()}
    shown, lines = sorted(sizes, key=lambda buffer: -sizes[buffer])[: most + (len(sizes) == most + 1)], []
    for buffer in (buffer for buffer in reversed(copies) if buffer in shown):
        held = copies[buffer]
        size = f"{len(held)} × " * (len(held) > 1) + format_bytes(held[0].home.size_bytes)  # noqa: RUF001
        layers = [Layer(band.start, band.end, launch.colour) for band in held]
        painted = max(len(held) * _THINNEST_INCHES, sizes[buffer] * scale.inches_per_byte)
        lines.append(_Line(panels.buffer_label(names[buffer], held[0].part), size, layers, painted))
    if rest := len(copies) - len(shown):
        lines.append(_Line(f"and {rest} smaller"))
    return lines


def _panel(title: str, remark: str, lanes: Sequence[tuple[Launch, list[_Line]]]) -> Panel:
    """Each launch has a lane, the first at the top. All words are in the margins, so none is over another's time."""
    rows, top = [], -_LANE_GAP_INCHES
    for launch, lines in reversed(lanes):
        top += _LANE_GAP_INCHES
        for line in reversed(lines):
            rows.append((launch, line, top + line.inches / 2, line is lines[0]))
            top += line.inches

    def draw(axes: Axes, window: Window) -> None:
        for launch, line, middle, is_heading in rows:
            if is_heading:
                axes.axhline(middle, color=launch.colour, lw=0.6, zorder=1)
            elif line.layers:
                low, high = middle - line.inches / 2 + 0.008, middle + line.inches / 2 - 0.008
                axes.axhspan(low, high, color=GROUND, lw=0, zorder=0)
            edges = middle + line.painted * np.linspace(-0.5, 0.5, len(line.layers) + 1)
            for layer, low, high in zip(line.layers, edges, edges[1:], strict=False):
                panels.draw_row(axes, window, [layer], low + 0.005, high - 0.005, parted=True)

    def label(left: Axes, right: Axes) -> None:
        for launch, line, middle, is_heading in rows:
            colour = launch.colour if is_heading or line.layers else FAINT
            panels.write_left(
                left, middle, line.left, color=colour, weight="bold" if is_heading else "normal"
            )
            panels.write_right(right, middle, line.right, color=colour if is_heading else FAINT)

    return Panel(title, remark, top, draw, label)
