"""The panels of a run with several launches: their names along the time axis, and each one's buffers in its place."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb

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
_MOST_BUFFERS = 8
_TEXT_POINTS = 7.5
_MARGIN_INCHES = 0.1
_LANE_GAP_INCHES = 0.08
_UNNAMED = "#9aa5b1"
_PLATE = {"boxstyle": "round,pad=0.12", "facecolor": "white", "edgecolor": "none"}


class Launch(NamedTuple):
    """`start` and `end` have a cycle for each time that it ran."""

    configuration: Configuration
    name: str
    colour: str
    start: Array
    end: Array


class _Line(NamedTuple):
    """One labelled row of a launch. Its layers share its height, the first at the bottom."""

    text: str
    inches: float
    layers: Sequence[Layer] = ()


class _Card(NamedTuple):
    """The lines of one launch, from the bottom up. Its text starts at `x`, in inches, or ends there."""

    launch: Launch
    lines: list[_Line]
    x: float
    align: str
    bottom: float = 0

    @property
    def inches(self) -> float:
        return sum(line.inches for line in self.lines)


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
    def lines(launch: Launch) -> list[_Line]:
        layer = Layer(launch.start, launch.end, launch.colour or _UNNAMED)
        name = printable(launch.name, panels.LABEL_LENGTH) + f" ({len(launch.start):,} times)" * (
            len(launch.start) > 1
        )
        return [_Line(name if launch.colour else "", 0.24, [layer])]

    unnamed = sum(not launch.colour for launch in launches)
    remark = f"not named or drawn below: {counted(unnamed, 'shorter launch')}" if unnamed else ""
    return _panel("Launches", remark, [(launch, lines(launch)) for launch in launches], window, "bold")


def memory_panel(
    result: Result,
    level: Level,
    launches: Sequence[Launch],
    bands: Mapping[Tile, list[Band]],
    scale: Scale,
    window: Window,
) -> list[Panel]:
    """Each launch has the memory to itself, so each is shown by its own fullest tile."""
    program, names, cards = result.program, buffer_names(result.program), []
    capacities = {use.tile: use.capacity_bytes for use in result.memory if use.level == level}
    for launch in (launch for launch in launches if launch.colour):
        tiles = tiles_of(program, launch.configuration)
        reserved = {
            tile: held.reserved_bytes(program.stack_bytes)
            for tile, held in tiles.items()
            if held.buffers and tile in capacities
        }
        if reserved:
            tile = max(reserved, key=reserved.__getitem__)
            own = {buffer for buffer, _ in tiles[tile].buffers}
            lines = _buffer_lines(
                [band for band in bands.get(tile, []) if band.buffer in own], names, launch, scale
            )
            heading = f"tile {tile}: {format_bytes(reserved[tile])}, {reserved[tile] / capacities[tile]:.0%}"
            cards.append((launch, [*lines, _Line(heading, LINE_INCHES)]))
    if not cards:
        return []
    remark = f"each launch's fullest tile, and what it reserves of {format_bytes(max(capacities.values()))}"
    return [_panel(level, remark, cards, window, "normal")]


def _buffer_lines(
    bands: list[Band], names: Mapping[Buffer, str], launch: Launch, scale: Scale
) -> list[_Line]:
    copies: dict[Buffer, list[Band]] = {}
    for band in bands:
        copies.setdefault(band.buffer, []).append(band)
    sizes = {buffer: sum(band.home.size_bytes for band in held) for buffer, held in copies.items()}
    shown, lines = sorted(sizes, key=lambda buffer: -sizes[buffer])[:_MOST_BUFFERS], list[_Line]()
    for buffer in (buffer for buffer in copies if buffer in shown):
        held = copies[buffer]
        # Neighbours differ in shade, so that it is plain where one buffer ends.
        colour = _paler(launch.colour) if len(lines) % 2 else launch.colour
        size = f"{len(held)} × " * (len(held) > 1) + format_bytes(held[0].home.size_bytes)  # noqa: RUF001
        layers = [Layer(band.start, band.end, colour) for band in held]
        inches = max(LINE_INCHES, sizes[buffer] * scale.inches_per_byte)
        lines.append(_Line(f"{printable(names[buffer], panels.LABEL_LENGTH)}  {size}", inches, layers))
    if rest := len(copies) - len(shown):
        lines.append(_Line(f"and {rest} smaller", LINE_INCHES))
    return lines


def _paler(colour: str) -> str:
    red, green, blue = (0.6 * part + 0.4 for part in to_rgb(colour))
    return to_hex((red, green, blue))


def _panel(
    title: str, remark: str, launches: Sequence[tuple[Launch, list[_Line]]], window: Window, weight: Any
) -> Panel:
    cards = _in_lanes(launches, window, weight)

    def draw(axes: Axes, shown: Window) -> None:
        for card in cards:
            y = card.bottom
            ground = Layer(card.launch.start, card.launch.end, GROUND)
            panels.draw_row(axes, shown, [ground], y, y + card.inches, parted=True)
            for _, inches, layers in card.lines:
                for number, layer in enumerate(layers):
                    low, high = (y + inches * n / len(layers) for n in (number, number + 1))
                    panels.draw_row(axes, shown, [layer], low + 0.006, high - 0.006, parted=True)
                y += inches

    def label(left: Axes, _: Axes) -> None:
        for card in cards:
            y = card.bottom
            for text, inches, layers in card.lines:
                style = {
                    "bbox": _PLATE,
                    "color": card.launch.colour if layers and card.launch.colour else FAINT,
                    "weight": weight,
                    "zorder": 6,
                }
                panels.write(
                    left,
                    card.x / window.inches,
                    y + inches / 2,
                    text,
                    size=_TEXT_POINTS,
                    ha=card.align,
                    **style,
                )
                y += inches

    return Panel(title, remark, max(card.bottom + card.inches for card in cards), draw, label)


def _in_lanes(launches: Sequence[tuple[Launch, list[_Line]]], window: Window, weight: str) -> list[_Card]:
    """A launch's text stands on it, or beside it if it is narrow. It moves down a lane to clear others."""
    lanes: list[list[tuple[float, float, _Card]]] = []
    for launch, lines in launches:
        left, first_end, right = (
            float(cycle) / window.last * window.inches
            for cycle in (launch.start[0], launch.end[0], launch.end[-1])
        )
        width = max(panels.inches_of(line.text, _TEXT_POINTS, weight) for line in lines)
        needed = width + _MARGIN_INCHES * bool(width)
        # Text on a launch may cover its name's bar, but only half of the time of its buffers.
        x = (
            left
            if left + needed * (1 if len(lines) == 1 else 2) <= first_end
            else first_end
            if first_end + needed <= window.inches
            else max(0, left - needed)
        )
        low, high = min(left, x), max(right, x + needed)
        free = (lane for lane in lanes if all(high <= a or b <= low for a, b, _ in lane))
        if (lane := next(free, None)) is None:
            lanes.append(lane := [])
        place = (x + needed - _MARGIN_INCHES / 2, "right") if x < left else (x + _MARGIN_INCHES / 2, "left")
        lane.append((low, high, _Card(launch, lines, *place)))
    cards, bottom = [], 0.0
    for lane in reversed(lanes):
        cards += [card._replace(bottom=bottom) for *_, card in lane]
        bottom += max(card.inches for *_, card in lane) + _LANE_GAP_INCHES
    return cards
