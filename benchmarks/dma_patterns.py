"""The bandwidth of common DMA patterns on every route, over run length and over concurrent channels.

Every figure comes from `herdsim.dma`, which runs the compiler and the engine. docs/dma.md describes the patterns.
"""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click
from matplotlib.figure import Figure

import herdsim
from herdsim.simulator.device.model import Device
from herdsim.simulator.files import replacing, write_text

ROUTES = ("L3->L2", "L3->L1", "L3->L3", "L2->L3", "L2->L1", "L2->L2", "L1->L3", "L1->L2", "L1->L1")
RUN_BYTES = (4, 8, 16, 32, 64, 128, 256, 512, 1024)
CHANNELS = (1, 2, 4, 8, 16)
USUAL_RUN_BYTES = 256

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


class Sweep(NamedTuple):
    """The rows in which `field` varies and the other of run length and channels is fixed."""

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
    case = device.name, route, pattern, run_bytes, channels
    try:
        cost = herdsim.dma((rows, WIDTH), route=route, channels=channels, device=device, **options)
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


def plot(sweep: Sweep, path: Path) -> None:
    lines = _lines(sweep)
    routes = list(dict.fromkeys(route for route, _ in lines))
    across = min(3, len(routes))
    down = -(-len(routes) // across)
    figure = Figure(figsize=(max(8, 3.6 * across), 2.4 * down + 0.9), layout="constrained")
    panels = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).ravel()
    for axes, route in zip(panels, routes, strict=False):
        # Patterns often tie, so each has a marker a little smaller than the one before.
        for number, (pattern, marker) in enumerate(zip(PATTERNS, "osD^vx.", strict=True)):
            rates = [row.gb_per_second or float("nan") for row in lines[route, pattern]]
            axes.plot(sweep.values, rates, marker=marker, ms=11 - number, mfc="none", lw=1, label=pattern)
        axes.set_title(route.replace("->", " → "), size=10)
        axes.set_xscale("log", base=2)
        axes.set_xticks(sweep.values, map(str, sweep.values), size=8)
        axes.grid(color="0.92")
    panels[0].set_ylim(0, 1.1 * max(row.gb_per_second or 1 for row in sweep.rows))
    figure.suptitle(sweep.title)
    figure.supylabel("GB/s", size=10)
    for axes in panels[-across:]:
        axes.set_xlabel(sweep.label)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=7, frameon=False)
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=90)


def run(device: Device, routes: Sequence[str], runs: Sequence[int], counts: Sequence[int], out: Path) -> None:
    cases = [(route, pattern) for route in routes for pattern in PATTERNS]
    by_run = [measure(device, *case, run_bytes, 1) for case in cases for run_bytes in runs]
    by_count = [measure(device, *case, USUAL_RUN_BYTES, count) for case in cases for count in counts]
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
    )
    tables = "\n".join(line for sweep in sweeps for line in table(sweep))
    write_text(out / "dma_patterns.md", tables)
    # A spreadsheet would take a name that starts like a formula for one.
    name = f"'{device.name}" if device.name.startswith(("=", "+", "-", "@", "\t", "\r")) else device.name
    sheet = io.StringIO()
    csv.writer(sheet).writerows(
        [Row._fields, *dict.fromkeys(row._replace(device=name) for row in by_run + by_count)]
    )
    write_text(out / "dma_patterns.csv", sheet.getvalue())
    for sweep in sweeps:
        plot(sweep, out / f"dma_by_{sweep.field}.png")
    click.echo(f"{tables}\nThe table, the CSV and the plots are in {out}")


@click.command(help=__doc__)
@click.option("--device", default="npu2", show_default=True, help="A preset or a device file.")
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), default="build/dma", show_default=True
)
@click.option("--quick", is_flag=True, help="Only two routes, two run lengths and two counts of channels.")
def main(device: str, out: Path, quick: bool) -> None:
    try:
        loaded = herdsim.load_device(device)
        out.mkdir(parents=True, exist_ok=True)
        if quick:
            run(loaded, ("L3->L2", "L2->L1"), (16, USUAL_RUN_BYTES), (1, 2), out)
        else:
            run(loaded, ROUTES, RUN_BYTES, CHANNELS, out)
    except (herdsim.HerdsimError, OSError) as problem:
        raise click.ClickException(str(problem)) from None


if __name__ == "__main__":
    main()
