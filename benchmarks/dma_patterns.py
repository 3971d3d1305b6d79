"""The bandwidth of common DMA patterns on every route, over run length, concurrent channels and stride.

Every figure comes from `herdsim.dma`, which runs the compiler and the engine. docs/dma.md describes the patterns.
"""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import herdsim
from herdsim.simulator.device.model import Device
from herdsim.simulator.files import replacing, write_text

ROUTES = ("L3->L2", "L3->L1", "L3->L3", "L2->L3", "L2->L1", "L2->L2", "L1->L3", "L1->L2", "L1->L1")
RUN_BYTES = (4, 8, 16, 32, 64, 128, 256, 512, 1024)
CHANNELS = (1, 2, 4, 8, 16)
USUAL_RUN_BYTES = 256
STRIDE_BYTES = (1024, 2048, 3072, 4096, 4352, 6144, 8192, 8448, 12288)
STRIDED_RUN_BYTES = (1024, 512, 256)
STRIDED_CHANNELS = 4

# The buffer is a matrix of i32, with as many rows as suit its memory. Its 3 KiB rows keep clear of DRAM aliasing.
WIDTH = 768
ROWS = {"L1": 8, "L2": 32, "L3": 256}


def _tiled(rows: int, run: int) -> dict[str, Any]:
    return {"sizes": (rows // 4, WIDTH // run, 4, run), "strides": (4 * WIDTH, run, WIDTH, 1)}


def _transposed(rows: int, run: int) -> dict[str, Any]:
    return {"sizes": (WIDTH // run, rows, run), "strides": (run, WIDTH, 1)}


def _blocked(rows: int, run: int) -> dict[str, Any]:
    panel = WIDTH // 3
    return {"sizes": (3, rows // 4, panel // run, 4, run), "strides": (panel, 4 * WIDTH, run, WIDTH, 1)}


PATTERNS: dict[str, Callable[[int, int], dict[str, Any]]] = {
    "contiguous": lambda rows, run: {"sizes": (rows * WIDTH // run, run), "strides": (run, 1)},
    "tiled": _tiled,
    "transposed": _transposed,
    "blocked": _blocked,
    "repeated": lambda rows, run: _transposed(rows, run) | {"strides": (0, WIDTH, 1)},
    "padded": lambda rows, run: _transposed(rows, run) | {"pad_after": (0, 0, 1)},
    "broadcast": lambda rows, run: _tiled(rows, run) | {"broadcast": 4},
}


# Patterns of one run length all but tie, and so do the routes on the chip, so the plot has one line for each kind.
DRAWN = {
    ("L2->L1", "tiled"): ("on the chip", "#23905f"),
    ("L2->L3", "tiled"): ("writing DRAM", "#e8833a"),
    ("L3->L2", "tiled"): ("reading DRAM", "#3b7dd8"),
    ("L3->L3", "tiled"): ("reading and writing DRAM", "#8e63ce"),
}
STRIDED_COLOURS = ("#a9c7ef", "#3b7dd8", "#1b3a66")


class Row(NamedTuple):
    device: str
    route: str
    pattern: str
    run_bytes: int
    channels: int
    verdict: str
    descriptors: int | None = None
    size_bytes: int | None = None
    cycles: int | None = None
    gb_per_second: float | None = None
    share_of_peak: float | None = None
    warnings: str = ""
    stride_bytes: int = 4 * WIDTH


class Sweep(NamedTuple):
    """The rows in which `field` varies and the others of run length, channels and stride are fixed."""

    field: str
    label: str
    title: str
    values: Sequence[int]
    rows: list[Row]


def measure(device: Device, route: str, pattern: str, run_bytes: int, channels: int) -> Row:
    """The pattern is on the L3 side if there is one, because run length matters there. Only a sender can pad."""
    source, destination = route.split("->")
    on_source = source == "L3" or destination != "L3" or pattern == "padded"
    rows = ROWS[source if on_source else destination]
    options = PATTERNS[pattern](rows, run_bytes // 4)
    options["side"] = "source" if on_source else "destination"
    return _cost(device, (rows, WIDTH), route, pattern, run_bytes, channels, options)


def measure_stride(device: Device, run_bytes: int, stride_bytes: int) -> Row:
    """Read the first KiB of each row of a matrix in DRAM, down its columns."""
    rows, run, width = 2 * ROWS["L3"], run_bytes // 4, stride_bytes // 4
    walk = {"sizes": (1024 // run_bytes, rows, run), "strides": (run, width, 1)}
    row = _cost(
        device, (rows, width), "L3->L2", f"runs of {run_bytes:,} B", run_bytes, STRIDED_CHANNELS, walk
    )
    return row._replace(stride_bytes=stride_bytes)


def _cost(
    device: Device,
    shape: tuple[int, int],
    route: str,
    pattern: str,
    run_bytes: int,
    channels: int,
    options: Any,
) -> Row:
    case = device.name, route, pattern, run_bytes, channels
    try:
        cost = herdsim.dma(shape, route=route, channels=channels, device=device, **options)
    except herdsim.FitError as problem:
        return Row(*case, problem.diagnostic.code)
    warnings = " ".join(found.code for found in cost.diagnostics if found.severity == "warning")
    figures = cost.descriptors, cost.size_bytes, cost.cycles, cost.gb_per_second, cost.share_of_peak
    return Row(*case, cost.verdict, *figures, warnings)


def _cell(row: Row) -> str:
    if row.gb_per_second is None:
        return row.verdict
    return (
        f"{row.gb_per_second:.3g}"
        + f" ({row.descriptors})" * (row.verdict == "split")
        + " !" * bool(row.warnings)
    )


def _lines(sweep: Sweep) -> dict[tuple[str, str], list[Row]]:
    lines: dict[tuple[str, str], list[Row]] = {}
    for row in sweep.rows:
        lines.setdefault((row.route, row.pattern), []).append(row)
    return lines


def table(sweep: Sweep) -> Iterator[str]:
    yield f"## {sweep.title}\n"
    yield "A number in brackets counts the descriptors of a split. `!` marks a `channel-limit` warning.\n"
    cells = [["route", "pattern", *map(str, sweep.values)]]
    cells += [[*key, *map(_cell, rows)] for key, rows in _lines(sweep).items()]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line in (cells[0], ["-" * width for width in widths], *cells[1:]):
        yield "| " + " | ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)) + " |"
    yield ""


def _rates(rows: Sequence[Row]) -> list[float]:
    return [row.gb_per_second or float("nan") for row in rows]


def _draw_routes(axes: Axes, sweep: Sweep) -> None:
    lines = _lines(sweep)
    # Where lines meet, each later one is thinner and leaves the earlier in sight.
    for number, (key, (label, colour)) in enumerate(DRAWN.items()):
        if key in lines:
            style = {"lw": 4 - number, "marker": "o", "ms": 8 - 1.5 * number}
            axes.plot(sweep.values, _rates(lines[key]), color=colour, label=label, **style)
    axes.set_xscale("log", base=2)
    axes.set_xticks(sweep.values, [f"{value:,}" for value in sweep.values], size=8)
    axes.set_ylim(bottom=0)


def _draw_strides(axes: Axes, sweep: Sweep, aliasing_bytes: int) -> None:
    """Aliasing comes and goes from one stride to the next, so these are bars."""
    for number, ((_, label), rows) in enumerate(_lines(sweep).items()):
        places = [place + 0.27 * (number - 1) for place in range(len(rows))]
        axes.bar(places, _rates(rows), 0.27, color=STRIDED_COLOURS[number], label=label)
    axes.set_xticks(range(len(sweep.values)), [f"{value:,}" for value in sweep.values], size=8)
    for value, tick in zip(sweep.values, axes.get_xticklabels(), strict=True):
        if aliasing_bytes and value % aliasing_bytes == 0:
            tick.set(color="#c62f3e", weight="bold")


def plot(device: Device, sweeps: Sequence[Sweep], path: Path) -> None:
    """One panel for each of the three things that cost bandwidth."""
    figure = Figure(figsize=(10.5, 7.4), layout="constrained")
    panels = list(figure.subplot_mosaic("ab;cc").values())
    runs, channels, strides = panels
    dram = device.dram
    _draw_routes(runs, sweeps[0])
    _draw_routes(channels, sweeps[1])
    _draw_strides(strides, sweeps[2], dram.aliasing_stride_bytes)
    limit = dram.read_bytes_per_cycle * device.clock_hz / 1e9
    limits = [("reads", limit, "--")]
    limits += [("strided reads", limit * dram.strided_efficiency, ":")] * (dram.strided_efficiency < 1)
    for axes in (channels, strides):
        for name, rate, style in limits:
            axes.axhline(rate, color="0.3", lw=1, ls=style, label=f"limit of {name}, {rate:.3g}")
    # The chip's own streams add up without a limit, and would flatten the rest.
    channels.set_ylim(0, 1.3 * limit)
    strides.set_ylim(0, 1.2 * limit)
    titles = (
        "Short runs are slow in DRAM (one channel)",
        f"DRAM saturates (runs of {USUAL_RUN_BYTES} B)",
        f"Short runs at an aliasing stride, in red, crowd into a part of DRAM (reading on {STRIDED_CHANNELS} channels)",
    )
    for axes, sweep, title in zip(panels, sweeps, titles, strict=True):
        axes.set_title(title, size=10.5, loc="left", weight="bold")
        axes.set(xlabel=sweep.label, ylabel="GB/s", axisbelow=True)
        axes.grid(axis="y", color="0.92")
        axes.spines[["top", "right"]].set_visible(False)
    runs.legend(loc="lower right", frameon=False, fontsize=9)
    channels.legend(handles=channels.lines[-len(limits) :], loc="lower right", frameon=False, fontsize=9)
    strides.legend(loc="upper center", ncols=5, frameon=False, fontsize=9)
    figure.suptitle(f"Simulated DMA bandwidth on {device.name}", parse_math=False)
    with replacing(path) as scratch:
        figure.savefig(scratch, format="png", dpi=100)


def run(
    device: Device,
    routes: Sequence[str],
    runs: Sequence[int],
    counts: Sequence[int],
    strides: Sequence[int],
    out: Path,
) -> None:
    cases = [(route, pattern) for route in routes for pattern in PATTERNS]
    by_run = [measure(device, *case, run_bytes, 1) for case in cases for run_bytes in runs]
    by_count = [measure(device, *case, USUAL_RUN_BYTES, count) for case in cases for count in counts]
    by_stride = [
        measure_stride(device, run_bytes, stride) for run_bytes in STRIDED_RUN_BYTES for stride in strides
    ]
    title = f"Simulated GB/s on {device.name}"
    sweeps = (
        Sweep(
            "run_bytes",
            "contiguous run, bytes",
            f"{title} by run length in bytes, on one channel",
            runs,
            by_run,
        ),
        Sweep(
            "channels",
            "concurrent channels",
            f"{title} by concurrent channels, with runs of {USUAL_RUN_BYTES} bytes",
            counts,
            by_count,
        ),
        Sweep(
            "stride_bytes",
            "stride between runs, bytes",
            f"{title} by stride in bytes, reading on {STRIDED_CHANNELS} channels",
            strides,
            by_stride,
        ),
    )
    tables = "\n".join(line for sweep in sweeps for line in table(sweep))
    write_text(out / "dma_patterns.md", tables)
    # A spreadsheet would take a name that starts like a formula for one.
    name = f"'{device.name}" if device.name.startswith(("=", "+", "-", "@", "\t", "\r")) else device.name
    sheet = io.StringIO()
    csv.writer(sheet).writerows(
        [Row._fields, *dict.fromkeys(row._replace(device=name) for row in by_run + by_count + by_stride)]
    )
    write_text(out / "dma_patterns.csv", sheet.getvalue())
    plot(device, sweeps, out / "dma_patterns.png")
    click.echo(f"{tables}\nThe table, the CSV and the plot are in {out}")


@click.command(help=__doc__)
@click.option("--device", default="npu2", show_default=True, help="A preset or a device file.")
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), default="build/dma", show_default=True
)
@click.option("--quick", is_flag=True, help="Only two routes, and two values in each sweep.")
def main(device: str, out: Path, quick: bool) -> None:
    try:
        loaded = herdsim.load_device(device)
        out.mkdir(parents=True, exist_ok=True)
        if quick:
            run(loaded, ("L3->L2", "L2->L1"), (16, USUAL_RUN_BYTES), (1, 2), (3072, 4096), out)
        else:
            run(loaded, ROUTES, RUN_BYTES, CHANNELS, STRIDE_BYTES, out)
    except (herdsim.HerdsimError, OSError) as problem:
        raise click.ClickException(str(problem)) from None


if __name__ == "__main__":
    main()
