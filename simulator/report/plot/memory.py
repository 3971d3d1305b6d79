"""The panels of one memory: its buffers by address over time, and the total that is live."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from herdsim.simulator.device.model import Tile
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.model import Buffer, Program
from herdsim.simulator.report.names import buffer_names, family, printable
from herdsim.simulator.report.plot import panels
from herdsim.simulator.report.plot.panels import ALERT, FAINT, GROUND, INK, LINE_INCHES, Layer, Panel, Window
from herdsim.simulator.report.plot.sampling import extremes
from herdsim.simulator.report.summary import format_bytes
from herdsim.simulator.report.timeline import Band, MemoryUse, live_bytes

BUFFER_COLOURS = (
    *("#3b7dd8", "#e8833a", "#8e63ce", "#1fa2b8", "#d65a9c", "#9a9a2e", "#8c6144", "#2b3a8f"),
    *("#b5361c", "#0f6b6b", "#c79400", "#6d2a7a", "#5a7d1a", "#96234f", "#5f7f9e", "#b07aa1"),
)
_MOST_TILES = 3
_MOST_NAMES = 16
_SCALED_INCHES = 1.1
_THINNEST_INCHES = 0.04
_FREE_INCHES = 0.24
_TOTAL_INCHES = 0.3
_CHARACTER_INCHES = 0.07


class _Block(NamedTuple):
    """A range of addresses, and the buffers that use it. The stack has none."""

    low: int
    high: int
    buffers: list[Buffer]


class _Row(NamedTuple):
    """A block's place in its panel, in inches. Its bytes take `painted` of those, in the middle."""

    block: _Block
    bottom: float
    top: float
    painted: float

    def height_of(self, address: int) -> float:
        share = (address - self.block.low) / max(1, self.block.high - self.block.low)
        return (self.bottom + self.top) / 2 + (share - 0.5) * self.painted


class Scale(NamedTuple):
    """What all panels of one level share, in every run of a figure: the most bytes of buffers, and the highest peak."""

    buffer_bytes: int
    peak_bytes: int

    @staticmethod
    def of(uses: Sequence[tuple[Program, MemoryUse]]) -> "Scale":
        sizes = (use.reserved_bytes - program.stack_bytes * (use.level == "L1") for program, use in uses)
        return Scale(max([1, *sizes]), max([1, *(use.peak_bytes for _, use in uses)]))

    @property
    def inches_per_byte(self) -> float:
        return _SCALED_INCHES / self.buffer_bytes


def memory_panels(
    program: Program,
    uses: Sequence[MemoryUse],
    bands: Mapping[Tile, list[Band]],
    colours: dict[str, str],
    scale: Scale,
) -> list[Panel]:
    """One panel for each of the fullest layouts among `uses`. A name keeps the colour that `colours` has for it."""
    names, alike = buffer_names(program), {}  # type: ignore[var-annotated]
    for use in sorted(uses, key=lambda use: (-use.reserved_bytes, -use.peak_bytes)):
        layout = tuple(
            (re.sub(r"\d+", "", band.buffer.name), *band.home[1:]) for band in bands.get(use.tile, [])
        )
        alike.setdefault(layout, []).append(use)
    groups, found = list(alike.values()), []
    for use, *others in groups[:_MOST_TILES]:
        held = bands.get(use.tile, [])
        for band in held:
            colours.setdefault(family(names[band.buffer]), BUFFER_COLOURS[len(colours) % len(BUFFER_COLOURS)])
        stack_bytes = program.stack_bytes if use.level == "L1" else 0
        memory = _Memory(use, held, stack_bytes, names, colours, scale)
        remark = f"one of {len(others) + 1} tiles with such buffers" if others else ""
        unnamed = len(memory.sizes) - len(memory.named)
        note = f"{unnamed} small buffers are not named" if unnamed else ""
        title = f"{use.level} of tile {use.tile}"
        found.append(Panel(title, remark, memory.inches, memory.draw, memory.label, note))
    if hidden := sum(map(len, groups[_MOST_TILES:])):
        note = "; ".join(filter(None, [found[-1].note, f"not shown: {hidden} more tiles, none fuller"]))
        found[-1] = found[-1]._replace(note=note)
    return found


def _blocks(bands: Sequence[Band], stack_bytes: int) -> list[_Block]:
    """The copies of a buffer, and buffers that take turns at an address, make one block."""
    blocks: list[_Block] = []
    for band in bands:
        low, high = band.home.address, band.home.address + band.home.size_bytes
        if blocks and (low < blocks[-1].high or band.buffer in blocks[-1].buffers):
            first, last, buffers = blocks.pop()
            blocks.append(_Block(first, max(last, high), list(dict.fromkeys([*buffers, band.buffer]))))
        else:
            blocks.append(_Block(low, high, [band.buffer]))
    has_stack = stack_bytes and (not blocks or blocks[0].low >= stack_bytes)
    return [_Block(0, stack_bytes, []), *blocks] if has_stack else blocks


class _Memory:
    """Bands are to scale, in rows that have room for their names. The stack and free memory are cut short."""

    def __init__(
        self,
        use: MemoryUse,
        bands: list[Band],
        stack_bytes: int,
        names: Mapping[Buffer, str],
        colours: Mapping[str, str],
        shared: Scale,
    ) -> None:
        self.peak_bytes = shared.peak_bytes
        self.use, self.bands, self.names, self.colours = use, bands, names, colours
        self.blocks = _blocks(bands, stack_bytes)
        self.sizes = {band.buffer: band.home.size_bytes for band in bands}
        self.named = set(
            sorted(self.sizes, key=lambda buffer: -self.sizes[buffer] * buffer.copies)[:_MOST_NAMES]
        )
        self.parts = {band.buffer: band.part for band in bands}
        scale = shared.inches_per_byte
        self.rows: list[_Row] = []
        address, top = 0, _TOTAL_INCHES + 0.07
        for block in self.blocks:
            bottom, size = top + (block.low - address) * scale, block.high - block.low
            named = self.named.intersection(block.buffers)
            thinnest = max((buffer.copies * _THINNEST_INCHES for buffer in named), default=0.02)
            painted = max(size * scale, thinnest) if block.buffers else 0.8 * LINE_INCHES
            address, top = block.high, bottom + max(painted, len(named) * LINE_INCHES)
            self.rows.append(_Row(block, bottom, top, painted))
        self.reserved_inches = top + (use.reserved_bytes - address) * scale
        self.free_bytes = use.capacity_bytes - use.reserved_bytes
        # Free memory fills a panel up to the height of the fullest, so that their floors are level.
        fullest = _TOTAL_INCHES + 0.07 + _SCALED_INCHES + 0.8 * LINE_INCHES * bool(stack_bytes)
        room = _FREE_INCHES + max(0, fullest - self.reserved_inches)
        self.is_cut = self.free_bytes * scale > room
        self.inches = self.reserved_inches + min(max(0, self.free_bytes) * scale, room)

    @functools.cached_property
    def _live(self) -> tuple[Array, Array]:
        return live_bytes(self.bands)

    def draw(self, axes: Axes, window: Window) -> None:
        rows = {buffer: row for row in self.rows for buffer in row.block.buffers}
        for row in self.rows:
            colour = GROUND if row.block.buffers else "#d5dae0"
            axes.axhspan(row.bottom + 0.008, row.top - 0.008, color=colour, lw=0, zorder=0)
        for band in self.bands:
            row, home = rows[band.buffer], band.home
            is_shared = len(row.block.buffers) > 1
            bottom = row.height_of(home.address) + 0.005
            least = _THINNEST_INCHES - 0.01 if band.buffer in self.named else 0.008
            top = max(bottom + least, row.height_of(home.address + home.size_bytes) - 0.005)
            layer = Layer(band.start, band.end, self.colours[family(self.names[band.buffer])])
            panels.draw_row(axes, window, [layer], bottom, top, parted=True)
            if is_shared and top - bottom > 0.7 * LINE_INCHES:
                self._name_inside(axes, window, band, (bottom + top) / 2)
        axes.axhline(self.inches, color=ALERT, lw=1.3, clip_on=False, zorder=3)
        axes.axhline(self.reserved_inches, color=INK, lw=1, ls=(0, (4, 2)), clip_on=False, zorder=4)
        edges = window.edges
        axes.axhspan(0, _TOTAL_INCHES, color=GROUND, lw=0, zorder=0)
        for values, colour in zip(extremes(*self._live, edges)[::-1], ("#b3bdc8", "#7b8794"), strict=True):
            changes = np.flatnonzero(np.diff(values, prepend=-1))
            heights = values[changes] * _TOTAL_INCHES / self.peak_bytes
            x, y = edges[[*changes, -1]], np.append(heights, 0)
            axes.fill_between(x, y, step="post", color=colour, lw=0)

    def _name_inside(self, axes: Axes, window: Window, band: Band, y: float) -> None:
        """Where buffers take turns, the name at the side does not say which is which."""
        name = printable(self.names[band.buffer], panels.LABEL_LENGTH)
        start, end = (
            (np.clip(edge, window.first, window.last) - window.first) / (window.last - window.first)
            for edge in (band.start, band.end)
        )
        for life in np.flatnonzero((end - start) * window.inches > len(name) * _CHARACTER_INCHES)[:1]:
            panels.write(axes, (start[life] + end[life]) / 2, y, name, ha="center", color="white", size=7.5)

    def label(self, left: Axes, right: Axes) -> None:
        use = self.use
        for (low, high, buffers), bottom, top, _ in self.rows:
            named = [buffer for buffer in buffers if buffer in self.named]
            if not buffers:
                panels.write_left(left, (bottom + top) / 2, "stack", color=FAINT)
                panels.write_right(right, (bottom + top) / 2, format_bytes(high - low))
            for position, buffer in enumerate(named):
                name, middle = self.names[buffer], bottom + (top - bottom) * (position + 0.5) / len(named)
                text = panels.buffer_label(name, self.parts[buffer])
                panels.write_left(left, middle, text, color=self.colours[family(name)], weight="bold")
                copies = f"{buffer.copies} × " * (buffer.copies > 1)  # noqa: RUF001
                panels.write_right(right, middle, copies + format_bytes(self.sizes[buffer]))
        panels.write_left(left, _TOTAL_INCHES / 2, "total live", color=FAINT)
        panels.write_right(right, _TOTAL_INCHES / 2, f"peak {format_bytes(use.peak_bytes)}")
        capacity = f"capacity {format_bytes(use.capacity_bytes)}"
        above = {"ha": "right", "va": "bottom"}
        mark = panels.write(right, 1, self.inches, capacity, points=(0, 2), color=ALERT, **above)
        share = 100 * use.reserved_bytes / max(1, use.capacity_bytes)
        reserved = f"reserved {format_bytes(use.reserved_bytes)} ({share:.3g}%)"
        if self.inches - self.reserved_inches < LINE_INCHES:
            panels.write(right, 0, 0, reserved, points=(-8, 0), xycoords=mark, **above)
        else:
            panels.write(right, 1, self.reserved_inches, reserved, points=(0, 2), **above)
        if self.is_cut:
            note, y = f"{format_bytes(self.free_bytes)} free, not to scale", self.inches - _FREE_INCHES / 2
            panels.write(left, 0, y, note, points=(4, 0), color=FAINT, size=7.5, style="italic")
