"""`herdsim sweep`."""

import functools
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import click

from herdsim import launcher
from herdsim.cli.console import say, show
from herdsim.cli.ending import INTERRUPTED, finishing
from herdsim.cli.options import check_outputs, lowering_options, simulation_options
from herdsim.compiler.frontend import ambient
from herdsim.simulator.device.load import PRESETS
from herdsim.simulator.diagnostics import error
from herdsim.simulator.files import write_text
from herdsim.sweep import grid, tables
from herdsim.sweep.job import Job
from herdsim.sweep.journal import Journal
from herdsim.sweep.plan import Runner, Sweep
from herdsim.sweep.plot import check_plot_name, save_plot
from herdsim.sweep.pool import local_cores, run_locally
from herdsim.sweep.ranking import MEMORIES, rank

_LOG_EVERY_SECONDS = 30
_WEEK_SECONDS = 7 * 24 * 3600


@click.command("sweep")
@click.argument("program")
@click.argument("script_args", nargs=-1, metavar="[-- FIXED SCRIPT ARGUMENTS]")
@click.option("--flag", "flags", metavar="NAME=A,B", multiple=True, help="Values for a flag of the script.")
@click.option("--switch", "switches", metavar="NAME", multiple=True, help="A flag to try off and on.")
@click.option(
    "--field", "fields", metavar="NAME=A,B", multiple=True, help="Values for a field of the device."
)
@click.option(
    "--device", "devices", metavar="X", multiple=True, help="A preset or a device file. Repeat to try each."
)
@lowering_options
@simulation_options
@click.option("--csv", "csv_file", metavar="FILE", help="Write every row as CSV.")
@click.option("--json", "json_file", metavar="FILE", help="Write every row as JSON.")
@click.option("--plot", metavar="FILE", help="Draw latency against memory, as .png, .svg or .pdf.")
@click.option(
    "--memory", type=click.Choice(list(MEMORIES)), default="total", help="The memory to trade against."
)
@click.option(
    "--top",
    type=click.IntRange(min=0),
    default=20,
    metavar="N",
    help="Rows to print; 0 is all. [default: 20]",
)
@click.option(
    "--journal", "journal_file", metavar="FILE", help="Save points here. [default: PROGRAM.sweep.jsonl]"
)
@click.option("--fresh", is_flag=True, help="Run every point, also those that are saved.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, _WEEK_SECONDS),
    default=600,
    metavar="SECONDS",
    help="For each point; 0 is no limit. [default: 600]",
)
@click.option(
    "-j", "--jobs", type=click.IntRange(min=1), metavar="N", help="Points at once. [default: all cores]"
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
@click.option("--send", metavar="PATH", multiple=True, help="Another file or folder that the cluster needs.")
def command(
    program: str,
    csv_file: str | None,
    json_file: str | None,
    plot: str | None,
    memory: str,
    top: int,
    journal_file: str | None,
    fresh: bool,
    timeout: float,
    jobs: int | None,
    scheduler: str | None,
    send: tuple[str, ...],
    **design: Any,
) -> None:
    """Run a program over a grid of its flags, of device fields, or both, and rank the points.

    \b
    herdsim sweep gemm --flag tile-m=32,64 --flag tile-k=16..128x2 --plot gemm.png
    herdsim sweep run.py --flag "herd-shape=8 2,4 4" --switch fused -- --m 1024
    herdsim sweep design.mlir --field dram.read_bytes_per_cycle=8..32+8

    Points are saved as they come, and the same command resumes. Exit status: 0 if some point is ok, else 1.
    """
    sweep, runner = _plan(program, **design), _runner(jobs, scheduler, send)
    journal_file = journal_file or f"{_short(Path(program).stem)}.sweep.jsonl"
    check_outputs([journal_file, csv_file, json_file, plot], [*sweep.base.files, *design["devices"]])
    if plot:
        check_plot_name(plot)
    for path in filter(None, (csv_file, json_file, plot)):
        tables.check_replaceable(path)
    journal, limit = Journal(journal_file), timeout if timeout > 0 else None
    if not fresh and (saved := sweep.resume(journal, limit)):
        say(
            f"{saved:,} of {len(sweep.points):,} points are taken from {journal_file}; --fresh runs them again."
        )
    try:
        with _progress(sweep) as advance, closing(sweep.run(runner, journal, limit)) as outcomes:
            for _ in outcomes:
                advance()
    except KeyboardInterrupt:
        if rows := rank(sweep.points, sweep.outcomes, memory):
            show(tables.format_table(sweep, rows, memory, top))
        say(f"Stopped. The same command resumes, from {journal_file}.")
        sys.exit(INTERRUPTED)
    with finishing():
        rows = rank(sweep.points, sweep.outcomes, memory)
        if csv_file:
            write_text(csv_file, tables.format_csv(sweep, rows))
        if json_file:
            write_text(json_file, tables.format_json(sweep, rows, memory))
        if plot:
            save_plot(plot, sweep, rows, memory)
    show(tables.format_table(sweep, rows, memory, top))
    sys.exit(int(not rows[0].rank))


def _short(stem: str) -> str:
    """Leave room for a suffix within the 255 bytes of a file's name."""
    return os.fsencode(stem)[:240].decode(errors="ignore")


def _plan(
    program: str,
    *,
    script_args: tuple[str, ...],
    flags: tuple[str, ...],
    switches: tuple[str, ...],
    fields: tuple[str, ...],
    devices: tuple[str, ...],
    kernels: tuple[str, ...],
    args_file: str | None,
    no_checks: bool,
    **options: Any,
) -> Sweep:
    path, kind = launcher.locate(program)
    devices = tuple(dict.fromkeys(devices))
    axes = [grid.Axis("device", "device", devices)] if len(devices) > 1 else []
    axes += [*map(grid.flag_axis, flags), *map(grid.switch_axis, switches), *map(grid.field_axis, fields)]
    base = Job(
        program=os.path.abspath(path),
        directory=os.getcwd(),
        arguments=script_args,
        default_device=ambient.default_device(),
        kernels=tuple(map(os.path.abspath, kernels)),
        args_file=args_file and os.path.abspath(args_file),
        checks=not no_checks,
        **options,
    )
    if not devices and base.default_device not in PRESETS:
        # A device file has to be read here: it may change, and a cluster may not have it.
        devices = (ambient.default_device(),)
    return Sweep(base, kind, axes, devices[0] if devices else None)


def _runner(jobs: int | None, scheduler: str | None, send: tuple[str, ...]) -> Runner:
    if scheduler is None:
        if send:
            raise error("input", "--send is for a cluster, and there is no --scheduler")
        return functools.partial(run_locally, processes=jobs or local_cores())
    if not scheduler.strip():
        raise error("input", "the address after --scheduler is empty", hint="write tcp://HOST:PORT")
    if jobs:
        raise error("input", "--jobs is for this machine; a cluster runs a point on each of its threads")
    from herdsim.sweep.cluster import run_on_cluster

    return functools.partial(run_on_cluster, address=scheduler, send=send, say=say)


@contextmanager
def _progress(sweep: Sweep) -> Iterator[Callable[[], None]]:
    """Yield what to call after each point: it moves a bar on a terminal, and now and then adds a line to a log."""
    done, total, logged = sweep.outcomes.values(), len(sweep.points), time.monotonic()

    def log() -> None:
        nonlocal logged
        if time.monotonic() - logged > _LOG_EVERY_SECONDS:
            logged = time.monotonic()
            say(f"{len(done):,} of {total:,} points: {tables.tally(done)}")

    if not sys.stderr.isatty():
        yield log
        return
    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn())
    remaining = (progress.TimeRemainingColumn(), "left  {task.description}")
    with progress.Progress(*columns, *remaining, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(tables.tally(done), total=total, completed=len(done))
        yield lambda: bar.update(task, completed=len(done), description=tables.tally(done))
