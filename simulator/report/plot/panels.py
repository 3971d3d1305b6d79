"""What every panel of the plot is made with: its colours, its text, and rows of intervals."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb, to_rgba
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.report.names import printable
from herdsim.simulator.report.plot.sampling import coverage

INK, FAINT, RULE, GROUND, ALERT = "#1f2933", "#66727f", "#c5ccd3", "#f1f3f5", "#c62f3e"
LINE_INCHES = 0.17
LABEL_LENGTH = 24
_COLUMNS_PER_INCH = 130
_HEADING_INCHES = 0.36


class Window(NamedTuple):
    """The cycles that one column of the figure shows."""

    first: float
    last: float
    inches: float

    @property
    def edges(self) -> Array:
        return np.linspace(self.first, self.last, int(self.inches * _COLUMNS_PER_INCH) + 1)


class Panel(NamedTuple):
    """`draw` and `label` work on axes whose y runs from 0 to `inches`."""

    title: str
    remark: str
    inches: float
    draw: Callable[[Axes, Window], None]
    label: Callable[[Axes, Axes], None]
    note: str = ""

    @property
    def heading_inches(self) -> float:
        """The title and the remark share a line, and a note has its own below them."""
        return _HEADING_INCHES + LINE_INCHES * bool(self.note)


class Layer(NamedTuple):
    start: Array
    end: Array
    colour: str


def write(
    axes: Axes, x: float, y: float, text: str, *, points: tuple[float, float] = (0, 0), **style: Any
) -> Any:
    """Text at a share `x` of the width and `y` inches up. It is never read as mathematics."""
    style = {"size": 8, "color": INK, "va": "center", "xycoords": axes.get_yaxis_transform(), **style}
    return axes.annotate(
        printable(text),
        (x, y),
        points,
        textcoords="offset points",
        annotation_clip=False,
        parse_math=False,
        **style,
    )


def inches_of(text: str, points: float, weight: Any = "normal") -> float:
    font = FontProperties(size=points, weight=weight)
    return float(text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]) / 72 if text else 0


def buffer_label(name: str, part: str) -> str:
    return ", ".join(filter(None, (printable(name, LABEL_LENGTH), part.partition(" (")[0])))


def write_left(axes: Axes, y: float, text: str, **style: Any) -> Any:
    return write(axes, 0, y, text, points=(-5, 0), ha="right", **style)


def write_right(axes: Axes, y: float, text: str, **style: Any) -> Any:
    return write(axes, 1, y, text, points=(5, 0), **{"color": FAINT} | style)


def draw_row(
    axes: Axes,
    window: Window,
    layers: Sequence[Layer],
    bottom: float,
    top: float,
    *,
    parted: bool = False,
    stacked: bool = False,
) -> None:
    """Intervals as boxes. If they are too many to tell apart, a column shows the share of its time that each layer has.

    It does so by the height of each colour if `stacked`, and otherwise by the strength of the only layer's.
    """
    seen = []
    for start, end, colour in layers:
        inside = (end >= window.first) & (start <= window.last)
        seen.append(Layer(start[inside], end[inside], colour))
    edges = window.edges
    pixel = edges[1] - edges[0]
    # Many boxes that are each widened to a pixel would make a row look far busier than it is.
    widening = sum(np.maximum(0, 1 - (layer.end - layer.start) / pixel).sum() for layer in seen)
    if sum(len(layer.start) for layer in seen) > len(edges) // 3 or widening > len(edges) // 20:
        shares = np.array([coverage(layer.start, layer.end, edges) for layer in seen])
        if stacked:
            rows = max(1, round((top - bottom) * _COLUMNS_PER_INCH))
            heights = (np.arange(rows)[::-1, None, None] + 0.5) / rows
            palette = np.array([*(to_rgba(layer.colour) for layer in seen), (0, 0, 0, 0)])
            pixels = palette[(heights > shares.cumsum(axis=0)).sum(axis=1)]
        else:
            pixels = np.column_stack([np.tile(to_rgb(seen[0].colour), (shares.shape[1], 1)), shares[0]])[None]
        extent = (window.first, window.last, bottom, top)
        axes.imshow(pixels, extent=extent, aspect="auto", interpolation="nearest", zorder=2)
        return
    for start, end, colour in seen:
        if len(start):
            # A box is never thinner than a pixel, and a wide one gives one up to show where the next begins.
            end = np.maximum(end - pixel * parted * (end - start > 5 * pixel), start + pixel)
            x = np.column_stack([start, start, end, end])
            corners = np.stack([x, np.broadcast_to([bottom, top, top, bottom], x.shape)], axis=2)
            axes.add_collection(
                PolyCollection(list(corners), facecolors=colour, linewidths=0, zorder=2), autolim=False
            )
