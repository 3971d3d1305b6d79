"""Predicted against measured latency on a Strix NPU.

    python benchmarks/accuracy.py CHECKOUT           simulate every measured run on npu2, and print the error
    python benchmarks/accuracy.py CHECKOUT --refit   make the npu2 preset again, then do as below
    python benchmarks/accuracy.py --docs             redraw the tables and the plot of docs/accuracy.md

CHECKOUT is Xilinx/mlir-air at e972f29, which has the scripts. The latencies in accuracy_data/strix.csv were
measured by the MLIR-AIR authors, and published in its programming_examples/kernel_registry (MIT licence).
"""

import csv
import os
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from herdsim import load_device
from herdsim.calibrate.bench import Trial, open_bench
from herdsim.calibrate.parameters import parameters
from herdsim.calibrate.record import percentiles
from herdsim.calibrate.regression import Floats, rank_correlation
from herdsim.calibrate.runs import read_runs
from herdsim.cli import cli
from herdsim.cli.console import show_diagnostics
from herdsim.simulator.diagnostics import HerdsimError
from herdsim.simulator.files import replacing, write_text

PROJECT = Path(__file__).resolve().parents[1]
RUNS, ERRORS = (PROJECT / "benchmarks" / "accuracy_data" / name for name in ("strix.csv", "strix_errors.csv"))
PRESET = PROJECT / "simulator" / "device" / "presets" / "npu2.toml"
PUBLISHED = PRESET.parent / "published" / "npu2.toml"
PAGE, PLOT = PROJECT / "docs" / "accuracy.md", PROJECT / "docs" / "images" / "accuracy.png"

MEDIAN_TARGET, P90_TARGET = 0.06, 0.18
COMPILER_GENERATED = ("add", "gelu", "rmsnorm")
WORST_RUNS = 8
_SAME_IN_EVERY_RUN = re.compile(r"--(arch|high-precision|method|codegen|compile-mode|perf-iters|dtype) \S+ ?")


def table(*rows: Iterable[object]) -> str:
    lines = [f"| {' | '.join(map(str, row))} |" for row in rows]
    return "\n".join([lines[0], "|---" * (lines[0].count("|") - 1) + "|", *lines[1:]])


def percents(errors: Floats) -> list[str]:
    return [f"{size:.1%}" for size in (*percentiles(errors), np.abs(errors).max())]


def by_kernel(kernels: Sequence[str], measured: Floats, predicted: Floats, errors: Floats) -> str:
    rows: list[Sequence[object]] = [
        ("Kernel", "Runs", "Median", "90th percentile", "Worst", "Rank correlation")
    ]
    for kernel in dict.fromkeys(kernels):
        own = np.array(kernels) == kernel
        rank = rank_correlation(measured[own], predicted[own])
        rows.append((kernel, own.sum(), *percents(errors[own]), "" if rank is None else f"{rank:.3f}"))
    return table(*rows, ("**all**", len(errors), *(f"**{size}**" for size in percents(errors)), ""))


def read_errors() -> dict[str, Any]:
    with open(ERRORS, newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    words = ("kernel", "script", "flags")
    return {name: np.array([row[name] for row in rows], str if name in words else float) for name in rows[0]}


def tables() -> dict[str, str]:
    """What docs/accuracy.md shows of the recorded fit."""
    data, npu2 = read_errors(), load_device("npu2")
    kernels, measured, unseen = data["kernel"], data["measured_us"], data["unseen_error"]
    worst = (
        (
            kernels[row],
            f"`{_SAME_IN_EVERY_RUN.sub('', data['flags'][row].removeprefix(chr(39))).strip()}`",
            f"{measured[row]:,.0f}",
            f"{data['predicted_us'][row]:,.0f}",
            f"{unseen[row]:+.1%}",
        )
        for row in np.argsort(-np.abs(unseen), kind="stable")[:WORST_RUNS]
    )
    assert npu2.calibration is not None
    before, after = (parameters(device, npu2.calibration.covers) for device in (load_device(PUBLISHED), npu2))
    pairs = (pair for pair in zip(before, after, strict=True) if pair[0].name in npu2.calibration.fitted)
    left_out = (
        (name, *percents(data["unseen_kernel_error"][kernels == name])) for name in COMPILER_GENERATED
    )
    return {
        "kernels": by_kernel(list(kernels), measured, data["predicted_us"], unseen),
        "left-out": table(("Kernel left out", "Median", "90th percentile", "Worst"), *left_out),
        "worst": table(("Kernel", "Flags", "Measured, us", "Predicted, us", "Cross-validated error"), *worst),
        "fitted": table(
            ("Field", "Before", "Fitted"),
            *((f"`{a.name}`", f"{a.start:g}", f"{b.start:g}") for a, b in pairs),
        ),
    }


def updated_page() -> str:
    page = PAGE.read_text(encoding="utf-8")
    for name, text in tables().items():
        head, start, rest = page.partition(f"<!-- {name} -->\n")
        page = f"{head}{start}{text}\n{rest[rest.index('<!-- end -->') :]}"
    return page


def plot(path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter, StrMethodFormatter

    data = read_errors()
    figure = Figure(figsize=(11, 4.8), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(1, 1.25))
    measured, errors = data["measured_us"], data["unseen_error"]
    for kernel, marker in zip(dict.fromkeys(data["kernel"]), "osD^vP<X>*", strict=False):
        own = data["kernel"] == kernel
        left.plot(measured[own], measured[own] * (1 + errors[own]), marker, ms=5, alpha=0.8, label=kernel)
        right.plot(measured[own], errors[own], marker, ms=5, alpha=0.8)
    ends = measured.min() * 0.7, measured.max() * 1.4
    left.plot(ends, ends, color="0.6", linewidth=0.8, zorder=0)
    left.set(
        yscale="log", ylim=ends, ylabel="predicted, us", title="Predicted against measured latency on npu2"
    )
    left.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    left.legend(frameon=False)
    right.axhspan(-0.05, 0.05, color="0.92", zorder=0, label="noise of the measurements")
    right.axhline(0, color="0.6", linewidth=0.8, zorder=0)
    right.set(ylabel="error", title="Each run is predicted by a fit that has not seen it")
    right.yaxis.set_major_formatter(PercentFormatter(1, 0))
    right.legend(frameon=False, loc="lower right")
    for axes in (left, right):
        axes.set(xscale="log", xlim=ends, xlabel="measured, us")
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    with replacing(path) as scratch:
        figure.savefig(scratch, format="png", dpi=110)


def holds(checkout: str, jobs: int) -> bool:
    runs, npu2 = read_runs(str(RUNS), checkout), load_device("npu2")
    with open_bench(runs, npu2, (), jobs) as bench:
        predicted = bench.latencies_us([Trial(row, npu2, exact=True) for row in range(len(runs))])
    measured = np.array([run.latency_us for run in runs])
    errors = predicted / measured - 1
    click.echo(by_kernel([run.kernel for run in runs], measured, np.array(predicted), errors))
    drift = np.abs(predicted / read_errors()["predicted_us"] - 1).max()
    click.echo(f"\nPredictions are within {drift:.2%} of those that the preset's fit recorded.")
    median, p90 = percentiles(errors)
    return median <= MEDIAN_TARGET and p90 <= P90_TARGET


@click.command(help="\b\n" + __doc__.replace("\n\n", "\n\n\b\n"))
@click.argument("checkout", required=False, type=click.Path(exists=True, file_okay=False))
@click.option("--refit", is_flag=True, help="Fit the npu2 preset again.")
@click.option("--docs", is_flag=True, help="Redraw docs/accuracy.md from the recorded fit.")
@click.option("--jobs", type=click.IntRange(1), default=min(os.cpu_count() or 1, 8), help="Processes to use.")
def main(checkout: str | None, refit: bool, docs: bool, jobs: int) -> None:
    if checkout is None and (refit or not docs):
        raise click.UsageError("give the path of a checkout of Xilinx/mlir-air")
    if refit:
        words = (
            RUNS,
            "--root",
            checkout,
            "--device",
            PUBLISHED,
            "-o",
            PRESET,
            "--errors",
            ERRORS,
            "--jobs",
            jobs,
        )
        if status := cli(["calibrate", *map(str, words)], standalone_mode=False):
            sys.exit(status)
    if refit or docs:
        write_text(PAGE, updated_page())
        plot(PLOT)
    elif checkout and not holds(checkout, jobs):
        sys.exit(
            f"The error is over {MEDIAN_TARGET:.0%} at the median or {P90_TARGET:.0%} at the 90th percentile."
        )


if __name__ == "__main__":
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        main()
    except HerdsimError as problem:
        show_diagnostics(problem.diagnostics)
        sys.exit(problem.exit_status)
