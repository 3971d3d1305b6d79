"""`herdsim calibrate`."""

import os
from pathlib import Path

import click

from herdsim.calibrate import record
from herdsim.calibrate.bench import open_bench
from herdsim.calibrate.fit import FEWEST_RUNS, fit
from herdsim.calibrate.parameters import parameters
from herdsim.calibrate.runs import read_runs
from herdsim.cli.console import say
from herdsim.cli.ending import finishing
from herdsim.cli.options import check_outputs, device_option
from herdsim.simulator.device.load import DEFAULT_DEVICE, load_device
from herdsim.simulator.diagnostics import Location, error
from herdsim.simulator.files import write_text


@click.command("calibrate")
@click.argument("runs_file", metavar="RUNS.csv")
@device_option
@click.option("-o", "--output", metavar="FILE", required=True, help="The device file to write.")
@click.option("--root", metavar="FOLDER", help="Where the scripts' paths start. [default: the CSV's folder]")
@click.option("--kernels", metavar="FILE.py", multiple=True, help="Load stand-ins for external kernels.")
@click.option("--keep", metavar="FIELD", multiple=True, help="Leave a field alone. 'core.*' matches several.")
@click.option(
    "--decimal", type=click.Choice([".", ","]), help="The decimal mark, if the CSV does not show it."
)
@click.option(
    "--errors", "errors_file", metavar="FILE.csv", help="Write each run's predicted latency and error."
)
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="Processes to use. [default: one a core, at most 8]",
)
def command(
    runs_file: str,
    device: str | None,
    output: str,
    root: str | None,
    kernels: tuple[str, ...],
    keep: tuple[str, ...],
    decimal: str | None,
    errors_file: str | None,
    jobs: int | None,
) -> None:
    """Fit a device's timing to latencies that you measured, and write it as a device file.

    RUNS.csv has the columns script, flags and latency_us, and may have kernel and source. Each script is run once.
    """
    base_name = device or DEFAULT_DEVICE
    base, runs = load_device(base_name), read_runs(runs_file, root, decimal)
    inputs = [runs_file, base_name, *kernels, *(str(run.script) for run in runs)]
    check_outputs([output, errors_file], inputs)
    if (different := len({(run.script, run.flags) for run in runs})) < FEWEST_RUNS:
        message = f"a fit and its error take at least {FEWEST_RUNS} different runs, and there are {different}"
        raise error("input", message, Location(runs_file), hint="measure each kernel at several sizes")
    say(f"compiling {len(runs)} runs")
    with open_bench(
        runs, base, [*map(os.path.abspath, kernels)], jobs or min(os.cpu_count() or 1, 8)
    ) as bench:
        outcome = fit(bench, runs, base, parameters(base, frozenset().union(*bench.parts), keep), say)
    with finishing():
        write_text(output, record.device_file(outcome, Path(output).stem))
        if errors_file:
            write_text(errors_file, record.errors_csv(outcome))
    for line in (*record.summary(outcome), f"Wrote {output}"):
        click.echo("".join(c if c.isprintable() or c == "\n" else "?" for c in line))
