"""Draws the order in which a pattern visits the elements of its buffer."""

import math

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from herdsim.dma_cost.request import Request
from herdsim.simulator.files import StrPath, replacing
from herdsim.simulator.program import patterns
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.report.formats import suffix_of

_MOST_STEPS = 1 << 22
_MOST_PIXELS = 400
_MOST_LINKS = 512
_MOST_LABELLED_SIDE = 16
_MOST_POINTS = 4096


def _first_addresses(request: Request) -> Array:
    """The addresses of the walk, or of its beginning if it is very long."""
    dims: patterns.Dims = ()
    for size, stride in reversed(request.dims):
        dims = ((min(size, max(1, _MOST_STEPS // patterns.count(dims))), stride), *dims)
    return patterns.addresses(dims, request.start)


def draw_order(request: Request) -> Figure:
    addresses, total = _first_addresses(request), math.prod(request.sizes)
    figure = Figure(figsize=(11, 4.8), layout="constrained")
    buffer, timeline = figure.subplots(1, 2)
    parts = (f"{name} {list(getattr(request, name))}" for name in ("offsets", "sizes", "strides"))
    figure.suptitle(f"{request.memref}: {', '.join(parts)}")
    _draw_buffer(figure, buffer, request.shape, addresses)
    shown = addresses[:_MOST_POINTS]
    timeline.plot(shown, color="0.8", linewidth=0.5, zorder=1)
    steps = np.arange(len(shown))
    timeline.scatter(
        steps, shown, c=steps, vmin=0, vmax=max(1, len(addresses) - 1), s=14 if total < 600 else 2
    )
    timeline.set(xlabel="step", ylabel="address, in elements")
    for axes, title, drawn in (
        (buffer, "First visit to each element", addresses),
        (timeline, "Addresses", shown),
    ):
        axes.set_title(
            title + f" (the first {len(drawn):,} of {total:,} steps)" * (len(drawn) < total), size=10
        )
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
            axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return figure


def _draw_buffer(figure: Figure, axes: Axes, shape: tuple[int, ...], addresses: Array) -> None:
    """The last dimension runs across. A flat buffer is folded into rows."""
    width = (
        shape[-1] if len(shape) > 1 else min(shape[0], max(16, 1 << math.isqrt(shape[0] - 1).bit_length()))
    )
    places, spans, scales = np.divmod(addresses, width), [], []
    for place, size in zip(places, (-(-math.prod(shape) // width), width), strict=True):
        low, high = int(place.min()), int(place.max()) + 1
        # Zoom in on a walk that would be a speck.
        zoomed = size > max(64, 16 * (high - low))
        spans.append((low, high) if zoomed else (min(low, 0), max(high, size)))
        scales.append(-(-(spans[-1][1] - spans[-1][0]) // _MOST_PIXELS))
    first = np.full(
        [-(-(high - low) // scale) for (low, high), scale in zip(spans, scales, strict=True)], np.inf
    )
    cells = tuple(
        (place - low) // scale for place, (low, _), scale in zip(places, spans, scales, strict=True)
    )
    np.minimum.at(first, cells, np.arange(len(addresses), dtype=float))
    (top, bottom), (left, right) = spans
    image = axes.imshow(
        first,
        cmap=colormaps["viridis"].with_extremes(bad="0.93"),
        vmin=0,
        vmax=max(1, len(addresses) - 1),
        extent=(left - 0.5, right - 0.5, bottom - 0.5, top - 0.5),
        aspect="auto",
        interpolation="nearest",
    )
    figure.colorbar(image, ax=axes, label="step", format="{x:,.0f}", ticks=MaxNLocator(integer=True))
    axes.set(xlabel="column", ylabel="row" if len(shape) > 1 else f"row of {width} elements")
    if max(first.shape) <= _MOST_LABELLED_SIDE:
        for row, column in np.argwhere(np.isfinite(first)):
            step = int(first[row, column])
            colour = "white" if step < 0.6 * len(addresses) else "black"
            axes.text(left + column, top + row, str(step), ha="center", va="center", size=7, color=colour)
    elif len(addresses) <= _MOST_LINKS:
        axes.plot(places[1], places[0], color="tab:red", linewidth=0.5)


def save(figure: Figure, path: StrPath) -> None:
    suffix = suffix_of("plot", path)
    with replacing(path) as scratch:
        figure.savefig(scratch, format=suffix, dpi=120)
