"""The scheduled cycles of C++ kernels, against published traces and against the shipped stand-ins.

    python benchmarks/kernel_cycles.py published FOLDER
    python benchmarks/kernel_cycles.py library
    python benchmarks/kernel_cycles.py stand-ins SCRIPT [ARGUMENT...]

docs/kernel-accuracy.md has the figures.
"""

import csv
import itertools
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import click

import herdsim
from herdsim.cli import cli
from herdsim.simulator.diagnostics import Location
from herdsim.simulator.kernels.cxx import build, flags, paths
from herdsim.simulator.kernels.cycles.binding import ScheduledCall
from herdsim.simulator.kernels.cycles.outline import read_outline
from herdsim.simulator.kernels.cycles.pricing import Pricing
from herdsim.simulator.kernels.examples.binding import bind_shipped

Row = dict[str, str]

DATA, KERNELS = Path(__file__).parent / "accuracy_data", paths.LIBRARY / "aie_kernels"
TARGET = 0.25


@click.group(help=__doc__)
def main() -> None:
    pass


def traced_cycles(row: Row, source: Path, words: Sequence[str]) -> int:
    """The cycles of a row's call, less the call itself, which lies outside the markers of a trace."""
    device = herdsim.load_device(row["device"])
    unit = build.compile_unit(str(source), flags.parse(words), device.architecture)
    name = row["function"]
    (function,) = build.link([unit], {name: unit.symbols[name]}, Location(str(source))).functions
    if not function.outline or not (outline := read_outline(function.outline)):
        raise click.ClickException(f"{source} cannot be scheduled: pip install 'herdsim[cxx]'")
    scalars, addresses = map(int, row["scalars"].split()), itertools.count(1 << 32, 1 << 32)
    numbers = [next(addresses if kind == "pointer" else scalars) for kind in function.parameters or ()]
    return round(Pricing(outline, device.core).price(numbers, 0).cycles - device.core.call_cycles)


def summary(title: str, errors: Sequence[float]) -> str:
    sizes = sorted(map(abs, errors))
    within = sum(size <= TARGET for size in sizes)
    return (
        f"{title}: {len(sizes)} rows, median {statistics.median(sizes):.0%}, "
        f"90th percentile {sizes[(9 * len(sizes) - 1) // 10]:.0%}, {within} within {TARGET:.0%}"
    )


def score(name: str, source_of: Callable[[Row], tuple[Path, list[str]]], only: str, *groups: str) -> None:
    """Print each row of a table, and the errors of all and of each group. Ends with 1 if the median is too high."""
    errors: dict[str, list[float]] = {}
    with (DATA / name).open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if only in row["id"] and source_of(row)[0].is_file()]
    if not rows:
        raise click.ClickException("no row has a source")
    for row in rows:
        cycles = traced_cycles(row, *source_of(row))
        error = cycles / float(row["cycles"]) - 1
        click.echo(f"{row['id']:44} {float(row['cycles']):8.0f} {cycles:8} {error:+6.0%}")
        for group in ("all", *(row[column] for column in groups)):
            errors.setdefault(group, []).append(error)
    click.echo("\n".join(summary(*group) for group in errors.items()))
    raise SystemExit(statistics.median(map(abs, errors["all"])) > TARGET)


only_option = click.option("--only", default="", help="Only the rows whose id has this text.")


@main.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@only_option
def published(folder: Path, only: str) -> None:
    """Score each row of accuracy_data/kernels.csv on FOLDER/ID.cc, which is yours to supply."""
    words = ["-DNDEBUG", "-I", str(KERNELS), "-I", str(paths.LIBRARY / "aie_runtime_lib" / "AIE2")]
    score("kernels.csv", lambda row: (folder / f"{row['id']}.cc", words), only, "device", "part", "code")


@main.command()
@only_option
def library(only: str) -> None:
    """Score herdsim's versions of mlir-aie's library kernels on traces of the real ones that they do not use."""

    def source_of(row: Row) -> tuple[Path, list[str]]:
        name, *words = row["library"].split()
        return KERNELS / name, words

    score("library_kernels.csv", source_of, only, "device")


def _compared(calls: dict[str, tuple[int, int]]) -> Iterator[str]:
    yield f"{'stand-in':>9} {'scheduled':>9}"
    for call, (stood_in, scheduled) in calls.items():
        yield f"{stood_in:9} {scheduled:9} {stood_in / scheduled - 1:+6.0%}  {call}"


@main.command("stand-ins", context_settings={"ignore_unknown_options": True})
@click.argument("words", nargs=-1, required=True, type=click.UNPROCESSED)
def stand_ins(words: tuple[str, ...]) -> None:
    """Run `herdsim run --timing-only WORDS`, and compare each call of compiled C++ with the shipped stand-in for it.

    The C++ is found as in any run: name it with --kernels, or build it under `herdsim exec` first.
    """
    calls, scheduled = {}, ScheduledCall.cycles

    def compare(site: ScheduledCall, args: Any) -> int | None:
        cycles = scheduled(site, args)
        try:
            stood_in = bind_shipped(site.call._replace(warnings=[]), {}).cycles(args)
        except herdsim.HerdsimError:
            return cycles
        if cycles:
            calls[f"{site.call} ({', '.join(map(str, site.call.operands))})"] = stood_in, cycles
        return cycles

    with mock.patch.object(ScheduledCall, "cycles", compare):
        try:
            cli(["run", "--timing-only", *words], prog_name="herdsim")
        finally:
            click.echo("\n".join(_compared(calls)))


if __name__ == "__main__":
    main()
