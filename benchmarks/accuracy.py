"""Predicted against measured latency on npu1 and npu2.

    python benchmarks/accuracy.py CHECKOUT           simulate every measured run, and print the error
    python benchmarks/accuracy.py CHECKOUT --refit   make the presets again, then do as below
    python benchmarks/accuracy.py --docs             redraw the tables and the plot of docs/accuracy.md

CHECKOUT is Xilinx/mlir-air at e972f29, which has the scripts for accuracy_data/strix.csv. The other runs are IRON
designs, which accuracy_data restates. Each row credits those who measured it.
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
import tomli_w

from herdsim import load_device
from herdsim.calibrate import record
from herdsim.calibrate.bench import open_bench
from herdsim.calibrate.fit import fit
from herdsim.calibrate.parameters import parameters
from herdsim.calibrate.record import percentiles
from herdsim.calibrate.regression import Floats, rank_correlation
from herdsim.calibrate.runs import Run, read_runs
from herdsim.cli.console import show_diagnostics
from herdsim.simulator.device.model import Device
from herdsim.simulator.diagnostics import HerdsimError
from herdsim.simulator.files import replacing, write_text
from herdsim.simulator.report.accuracy import expected_error
from herdsim.simulator.report.evidence import OWN_KERNELS, PARTS, part_named

PROJECT = Path(__file__).resolve().parents[1]
DATA, PRESETS = PROJECT / "benchmarks" / "accuracy_data", PROJECT / "simulator" / "device" / "presets"
PAGE, PLOT = PROJECT / "docs" / "accuracy.md", PROJECT / "docs" / "images" / "accuracy.png"
DEVICES = ("npu2", "npu1")

HELD = {
    "npu2": ("dram.*_per_cycle", "control.wait_cycles", "core.*", "kernels.*"),
    "npu1": ("dram.*_per_cycle", "control.*_cycles", "core.*", "kernels.*"),
}
"""What has been measured directly, or comes from the core compiler's tables."""

LEAST_ERRORS = {"dispatch": 0.18, "dram": 0.1}
"""A preset stands for every host and board, and those differ by more than the few that ran these programs."""

MEDIAN_TARGET, P90_TARGET, WITHIN_TARGET = 0.05, 0.12, 0.8
WORST_RUNS = 8
_SAME_IN_EVERY_RUN = re.compile(r"--(arch|high-precision|method|codegen|compile-mode|perf-iters|dtype) \S+ ?")


def runs_on(device: str, checkout: str) -> list[Run]:
    registry = read_runs(str(DATA / "strix.csv"), checkout) if device == "npu2" else []
    return registry + read_runs(str(DATA / f"{device}_iron.csv"))


def as_preset(device: Device) -> Device:
    """With `LEAST_ERRORS`, and no evidence for a script's own kernels: a user's may share only their names."""
    own = device.calibration
    assert own is not None
    parts = {
        name: part.model_copy(update={"p90_error": max(part.p90_error, LEAST_ERRORS.get(name, 0))})
        for name, part in own.parts.items()
        if "@" not in name
    }
    lists = {
        key: tuple(one for one in getattr(own, key) if "@" not in one) for key in ("covers", "checksums")
    }
    return device.model_copy(update={"calibration": own.model_copy(update={"parts": parts, **lists})})


def refit(device: str, checkout: str, jobs: int) -> None:
    runs, base = runs_on(device, checkout), load_device(PRESETS / "published" / f"{device}.toml")
    with open_bench(runs, base, (), jobs) as bench:
        parts = frozenset().union(*bench.parts)
        present = {one.name: one.start for one in parameters(load_device(device), parts)}
        outcome = fit(bench, runs, base, parameters(base, parts, HELD[device]), click.echo, present)
    fields = as_preset(record.calibrated(outcome)).model_dump()
    del fields["core"]  # That table comes with the architecture.
    write_text(PRESETS / f"{device}.toml", record.HEADING + tomli_w.dumps(fields))
    write_text(DATA / f"{device}_errors.csv", record.errors_csv(outcome, as_preset))
    click.echo("\n".join(record.summary(outcome)))


def holds(device: str, checkout: str, jobs: int) -> bool:
    runs, preset = runs_on(device, checkout), load_device(device)
    with open_bench(runs, preset, (), jobs) as bench:
        bases = bench.bases(preset)
    predicted = np.array([basis.cycles for basis in bases]) / preset.clock_hz * 1e6
    errors = predicted / [run.latency_us for run in runs] - 1
    within = np.mean(np.abs(errors) <= np.array([expected_error(preset, basis).p90 for basis in bases]))
    drift = np.abs(predicted / read_errors([device])["predicted_us"] - 1).max()
    median, p90 = percentiles(errors)
    click.echo(
        f"{device}: {median:.1%} median and {p90:.1%} at the 90th percentile over {len(runs)} runs, {within:.0%} "
        f"within their stated error. Predictions are within {drift:.2%} of those that the fit recorded."
    )
    return bool(median <= MEDIAN_TARGET and p90 <= P90_TARGET and within >= WITHIN_TARGET)


def read_errors(devices: Sequence[str] = DEVICES) -> dict[str, Any]:
    rows = []
    for device in devices:
        with open(DATA / f"{device}_errors.csv", newline="", encoding="utf-8") as file:
            rows += [row | {"kernel": f"{device} {row['kernel']}"} for row in csv.DictReader(file)]
    words = ("kernel", "script", "flags")
    return {name: np.array([row[name] for row in rows], str if name in words else float) for name in rows[0]}


def table(*rows: Iterable[object]) -> str:
    lines = [f"| {' | '.join(map(str, row))} |" for row in rows]
    return "\n".join([lines[0], "|---" * (lines[0].count("|") - 1) + "|", *lines[1:]])


def by_kernel(data: dict[str, Any], errors: Floats, stated: Floats, *, ranks: bool) -> str:
    def figures(own: Any) -> list[str]:
        sizes = (*percentiles(errors[own]), np.abs(errors[own]).max())
        within = np.mean(np.abs(errors[own]) <= stated[own])
        return [
            str(own.sum()),
            *(f"{size:.1%}" for size in sizes),
            f"{np.median(stated[own]):.0%}",
            f"{within:.0%}",
        ]

    head = ["Family", "Runs", "Median", "90th percentile", "Worst", "Stated", "Within it"]
    rows = [head + ["Rank correlation"] * ranks]
    for kernel in dict.fromkeys(data["kernel"]):
        own = data["kernel"] == kernel
        rank = rank_correlation(data["measured_us"][own], data["predicted_us"][own])
        rows.append([kernel, *figures(own), *["" if rank is None else f"{rank:.3f}"] * ranks])
    return table(*rows, [*(f"**{cell}**" for cell in ("all", *figures(data["kernel"] != ""))), *[""] * ranks])


def written_preset(name: str) -> Device:
    """Loading by name would give the preset from before a refit, which is kept."""
    return load_device(PRESETS / f"{name}.toml")


def fitted_fields() -> Iterable[Sequence[str]]:
    for name in DEVICES:
        preset, base = written_preset(name), load_device(PRESETS / "published" / f"{name}.toml")
        assert preset.calibration is not None
        pairs = zip(*(parameters(one, preset.calibration.covers) for one in (base, preset)), strict=True)
        for before, after in pairs:
            if before.name in preset.calibration.fitted:
                yield name, f"`{before.name}`", f"{before.start:g}", f"{after.start:g}"


def part_errors() -> Iterable[Sequence[str]]:
    records = [calibration.parts for name in DEVICES if (calibration := written_preset(name).calibration)]
    for name in dict.fromkeys([*PARTS, *records[0]]):
        part, found = part_named(name), [parts.get(name) for parts in records]
        cells = (f"{one.p90_error:.0%} ({one.runs:g})" if one else "" for one in found)
        yield part.words[0].upper() + part.words[1:], f"`{name}`", f"{part.assumed:.0%}", *cells
    for part in OWN_KERNELS.values():
        words = part.words.format("your kernel")
        yield words[0].upper() + words[1:], "`kernels.@NAME`", f"{part.assumed:.0%}", "", ""


def tables() -> dict[str, str]:
    """What docs/accuracy.md shows of the recorded fits."""
    data = read_errors()
    unseen = data["unseen_error"]
    worst = (
        (
            data["kernel"][row],
            f"`{_SAME_IN_EVERY_RUN.sub('', data['flags'][row].removeprefix(chr(39))).strip()}`",
            f"{data['measured_us'][row]:,.0f}",
            f"{unseen[row]:+.0%}",
            f"{data['stated_error'][row]:.0%}",
        )
        for row in np.argsort(-np.abs(unseen), kind="stable")[:WORST_RUNS]
    )
    return {
        "kernels": by_kernel(data, unseen, data["stated_error"], ranks=True),
        "left-out": by_kernel(
            data, data["unseen_kernel_error"], data["stated_unseen_kernel_error"], ranks=False
        ),
        "worst": table(("Family", "Flags", "Measured, us", "Error", "Stated"), *worst),
        "fitted": table(("Device", "Field", "Before", "Fitted"), *fitted_fields()),
        "parts": table(("Part", "In the JSON report", "Assumed", *DEVICES), *part_errors()),
    }


def updated_page() -> str:
    page = PAGE.read_text(encoding="utf-8")
    for name, text in tables().items():
        head, start, rest = page.partition(f"<!-- {name} -->\n")
        page = f"{head}{start}{text}\n{rest[rest.index('<!-- end -->') :]}"
    return page


def plot(path: Path) -> None:
    from matplotlib import colormaps
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter, StrMethodFormatter

    data = read_errors()
    figure = Figure(figsize=(12, 5.2), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(1, 1.15))
    measured, errors, stated = data["measured_us"], data["unseen_error"], data["stated_error"]
    right.vlines(
        measured, -stated, stated, color="0.88", linewidth=2.5, zorder=0, label="the error that it states"
    )
    for number, kernel in enumerate(dict.fromkeys(data["kernel"])):
        own = data["kernel"] == kernel
        style = {"marker": "osD^v"[number // 3 % 5], "color": colormaps["tab10"](number % 10), "ms": 4.5}
        left.plot(measured[own], measured[own] * (1 + errors[own]), ls="", alpha=0.8, label=kernel, **style)
        right.plot(measured[own], errors[own], ls="", alpha=0.8, **style)
    ends = measured.min() * 0.7, measured.max() * 1.4
    left.plot(ends, ends, color="0.6", linewidth=0.8, zorder=0)
    left.set(yscale="log", ylim=ends, ylabel="predicted, us", title="Predicted against measured latency")
    left.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    figure.legend(*left.get_legend_handles_labels(), frameon=False, loc="outside right center")
    right.axhline(0, color="0.6", linewidth=0.8, zorder=0)
    right.set(ylabel="error", title="Each run is predicted by a fit that has not seen it")
    right.yaxis.set_major_formatter(PercentFormatter(1, 0))
    right.legend(frameon=False, loc="upper right")
    for axes in (left, right):
        axes.set(xscale="log", xlim=ends, xlabel="measured, us")
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    with replacing(path) as scratch:
        figure.savefig(scratch, format="png", dpi=110)


@click.command(help="\b\n" + __doc__.replace("\n\n", "\n\n\b\n"))
@click.argument("checkout", required=False, type=click.Path(exists=True, file_okay=False))
@click.option("--refit", "refits", is_flag=True, help="Fit the presets again.")
@click.option("--docs", is_flag=True, help="Redraw docs/accuracy.md from the recorded fits.")
@click.option(
    "--device", "devices", type=click.Choice(DEVICES), multiple=True, default=DEVICES, help="Only this."
)
@click.option("--jobs", type=click.IntRange(1), default=min(os.cpu_count() or 1, 8), help="Processes to use.")
def main(checkout: str | None, refits: bool, docs: bool, devices: tuple[str, ...], jobs: int) -> None:
    if checkout is None and (refits or not docs):
        raise click.UsageError("give the path of a checkout of Xilinx/mlir-air")
    for device in devices if checkout and refits else ():
        refit(device, str(checkout), jobs)
    if refits or docs:
        write_text(PAGE, updated_page())
        plot(PLOT)
    elif checkout and not all([holds(device, checkout, jobs) for device in devices]):
        sys.exit(
            f"The error is over {MEDIAN_TARGET:.0%} at the median or {P90_TARGET:.0%} at the 90th percentile, "
            f"or fewer than {WITHIN_TARGET:.0%} of the runs are within their stated error."
        )


if __name__ == "__main__":
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        main()
    except HerdsimError as problem:
        show_diagnostics(problem.diagnostics)
        sys.exit(problem.exit_status)
