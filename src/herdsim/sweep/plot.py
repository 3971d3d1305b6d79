"""The picture of a sweep: latency against memory, with the best trade-offs marked."""

import os
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

from herdsim.simulator.diagnostics import Location, error
from herdsim.simulator.files import replacing
from herdsim.simulator.report.names import printable
from herdsim.sweep.plan import Sweep
from herdsim.sweep.ranking import MEMORIES, Row, memory_of
from herdsim.sweep.tables import SIGNATURE, expected_error, settings, tally

# For each format, the entry of its metadata that takes the signature.
_FORMATS = {".png": "Software", ".svg": "Title", ".pdf": "Creator"}
_BEST, _OTHER = "#c2410c", "#7b8ba1"
_MOST_NAMED = 10
_LOG_SPREAD = 8


def check_plot_name(path: str) -> None:
    if os.path.splitext(path)[1].lower() not in _FORMATS:
        raise error("input", f"the name of a plot has to end in {', '.join(_FORMATS)}", Location(path))


def save_plot(path: str, sweep: Sweep, rows: Sequence[Row], memory: str) -> None:
    import matplotlib

    suffix = os.path.splitext(path)[1].lower()
    # Between dollar signs, a user's value would be read as a formula.
    style: Any = {"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none", "font.size": 10}
    with matplotlib.rc_context(style), warnings.catch_warnings(), replacing(path) as scratch:
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = draw(sweep, rows, memory)
        metadata = {_FORMATS[suffix]: SIGNATURE}
        figure.savefig(scratch, format=suffix[1:], dpi=140, bbox_inches="tight", metadata=metadata)


def draw(sweep: Sweep, rows: Sequence[Row], memory: str) -> Any:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 5))
    axes = figure.subplots()
    places = {
        row.number: (memory_of(row.outcome.figures, memory) / 1024, row.outcome.figures.latency_us)
        for row in rows
        if row.rank and row.outcome.figures
    }
    unchecked = sum(not row.outcome.checked for row in rows if row.rank)
    caveat = f"; outputs not checked for {unchecked:,}" if unchecked else ""
    name = printable(os.path.basename(sweep.base.program))
    axes.set_title(f"{name}: {tally(row.outcome for row in rows)}{caveat}", loc="left")
    axes.set(xlabel=f"{MEMORIES[memory][1]} (KiB)", ylabel="latency, with host dispatch (\N{MICRO SIGN}s)")
    axes.spines[["top", "right"]].set_visible(False)
    if not places:
        axes.text(0.5, 0.5, "no point ran to its end", ha="center", transform=axes.transAxes)
        axes.set(xticks=[], yticks=[])
        return figure
    # Of points that tie, the first stands for all.
    front: dict[tuple[float, float], Row] = {}
    for row in rows:
        if row.best:
            front.setdefault(places[row.number], row)
    if others := [places[row.number] for row in rows if row.rank and not row.best]:
        sizes, latencies = zip(*others, strict=True)
        axes.scatter(sizes, latencies, s=20, color=_OTHER, alpha=0.6, lw=0, label="other points")
    corners = zip(*sorted(front), strict=True)
    axes.plot(*corners, "o-", drawstyle="steps-post", color=_BEST, ms=6, lw=1.2, label="best trade-offs")
    for which, values in zip("xy", zip(*places.values(), strict=True), strict=True):
        _scale(axes, which, values)
    axes.margins(0.08)
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)
    axes.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)
    _name_best(axes, sweep, list(front.items()), textwrap.fill(expected_error(rows), 100))
    return figure


def _scale(axes: Any, which: str, values: Sequence[float]) -> None:
    from matplotlib import ticker

    axis = getattr(axes, f"{which}axis")
    if min(values) > 0 and max(values) / min(values) > _LOG_SPREAD:
        axes.set(**{f"{which}scale": "log"})
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axis.set_minor_formatter(ticker.NullFormatter())
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))


def _name_best(axes: Any, sweep: Sweep, front: list[tuple[tuple[float, float], Row]], caveat: str) -> None:
    """Put its rank by each, and its settings underneath. Nothing lies below and left of a best trade-off."""
    if len(front) > _MOST_NAMED:
        front = [front[step * (len(front) - 1) // (_MOST_NAMED - 1)] for step in range(_MOST_NAMED)]
    lines = []
    for place, row in front:
        axes.annotate(
            str(row.rank),
            place,
            (-4, -4),
            textcoords="offset points",
            ha="right",
            va="top",
            color=_BEST,
            size=9,
        )
        text = textwrap.shorten(settings(sweep.axes, row.values), 100, placeholder=" ...")
        lines.append(f"{row.rank:>4}  {place[1]:>10,.2f} \N{MICRO SIGN}s  {place[0]:>8,.1f} KiB  {text}")
    key = "\n".join(["rank", *lines, "", caveat])
    axes.text(0, -0.14, key, transform=axes.transAxes, va="top", family="monospace", size=8)
