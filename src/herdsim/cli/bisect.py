"""`herdsim bisect`."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from herdsim import launcher
from herdsim.bisect import stages
from herdsim.bisect.changes import Change, Tolerance, change_at
from herdsim.bisect.trials import Bench, Trial
from herdsim.cli.console import show_diagnostics
from herdsim.cli.ending import finishing
from herdsim.cli.options import check_outputs, device_option
from herdsim.session import Session
from herdsim.simulator.device.load import load_device
from herdsim.simulator.diagnostics import Location, error
from herdsim.simulator.files import write_json
from herdsim.sources import module_of

_REPORT_FORMAT = 1


@click.command("bisect")
@click.argument("program")
@click.argument("script_args", nargs=-1, metavar="[-- SCRIPT ARGUMENTS]")
@click.option(
    "--pipeline", metavar="PASSES", help="The passes to try, as air-opt's --pass-pipeline takes them."
)
@device_option
@click.option("--function", metavar="NAME", help="The entry function, when there are several.")
@click.option(
    "--args", "args_file", metavar="IN.npz", help="arg0, arg1, ...; by default a script's, or else random."
)
@click.option("--seed", type=click.IntRange(min=0), default=0, help="For the random inputs.")
@click.option(
    "--from", "first", type=click.IntRange(min=0), default=0, metavar="N", help="Leave out earlier stages."
)
@click.option(
    "--rtol", type=click.FloatRange(min=0), help="For floats. [default: a few last bits of the type]"
)
@click.option("--atol", type=click.FloatRange(min=0), default=0.0, help="For floats.")
@click.option("--kernels", metavar="FILE", multiple=True, help="A Python file of stand-ins for kernels.")
@click.option("--json", "json_file", metavar="FILE", help="Write the stages and the answer as JSON too.")
def command(
    program: str,
    script_args: tuple[str, ...],
    pipeline: str | None,
    device: str | None,
    function: str | None,
    args_file: str | None,
    seed: int,
    first: int,
    rtol: float | None,
    atol: float,
    kernels: tuple[str, ...],
    json_file: str | None,
) -> None:
    """Find the pass of the real compiler at which a program's values or verdict change.

    PROGRAM is a .mlir file with --pipeline; a script, whose own passes are stages too; a folder of IR dumps;
    or a log of them. Each stage runs on the same inputs.

    Exit status: 0 no stage changes the values or adds an error; 1 one does;
    2 the input cannot be read; 3 too few stages could run, or no tool has one of the passes.
    """
    dumps = map(str, Path(program).rglob("*.mlir")) if Path(program).is_dir() else ()
    check_outputs([json_file], [program, *dumps, device, args_file, *kernels])
    session = Session(load_device(device) if device else None)
    options = {"device": session.device_for(), "without": (), "reuse_buffers": False}
    inputs: Sequence[Any] | None = _inputs_in(args_file) if args_file else None
    with session.opened(), launcher.stand_ins(session, kernels):
        steps = [] if pipeline is None else stages.pipeline_steps(pipeline, Location(program))
        if not Path(program).is_dir() and (found := launcher.locate(program))[1] == "script":
            with stages.ScriptWatcher(session.device).opened() as watcher:
                assert isinstance(watcher, stages.ScriptWatcher)
                watcher.watch(found[0], script_args)
            options, inputs = options | watcher.compile_options, inputs or watcher.inputs
            every_stage: Iterable[stages.Stage] = watcher.stages(steps)
        elif script_args:
            raise error("input", f"only a script takes arguments, and {program} got {' '.join(script_args)}")
        else:
            every_stage = _stages_of_files(Path(program), steps)
        bench = Bench(session, options | ({"function": function} if function else {}), inputs, seed)
        trials = (bench.attempt(number, stage) for number, stage in enumerate(every_stage) if number >= first)
        rows = list(_compared(trials, Tolerance(rtol, atol)))
    named = _worth_naming([change for _, change in rows if change])
    judged = sum(trial.obstacle is None for trial, _ in rows)
    is_incomplete = judged < 2 or any(trial.stage.is_untried for trial, _ in rows)
    status = 1 if any(change.is_grave for change in named) else 3 if is_incomplete else 0
    if json_file:
        with finishing():
            write_json(json_file, _report(rows, named, status))
    _show(rows, named, judged)
    sys.exit(status)


def _inputs_in(path: str) -> list[Any]:
    arrays = launcher.read_arrays(path)
    if odd := [name for name in arrays if not re.fullmatch(r"(arg|result)\d{1,4}", name)]:
        raise error(
            "input", f"the array {odd[0]!r} is no argument", Location(path), hint="call them arg0, arg1, ..."
        )
    count = max((int(name[3:]) + 1 for name in arrays if name.startswith("arg")), default=0)
    return [arrays.get(f"arg{position}") for position in range(count)] or [None]


def _stages_of_files(path: Path, steps: Sequence[stages.Step]) -> Iterable[stages.Stage]:
    dumps = stages.from_folder(path) if path.is_dir() else stages.from_log(path)
    if bool(dumps) == bool(steps):
        problem = "dumps are stages already, and take no" if steps else "one module has no stages without a"
        raise error("input", f"{problem} --pipeline", Location(str(path)))
    if dumps:
        return dumps
    module = module_of(path)
    return [stages.Stage("the input", module), *stages.after_each(module, steps)]


def _compared(trials: Iterable[Trial], tolerance: Tolerance) -> Iterator[tuple[Trial, Change | None]]:
    """Each trial without its data, and how it differs from those before it."""
    previous = with_values = None
    for trial in trials:
        change = None
        if trial.obstacle is None:
            change = previous and change_at(trial, previous, with_values, tolerance)
            previous, with_values = trial, trial if trial.result else with_values
        light = trial._replace(result=trial.result and trial.result._without_data())
        yield light, change and change._replace(trial=light)


def _worth_naming(changes: Sequence[Change]) -> list[Change]:
    """The first change, and if it is a mild one, the first that adds a finding and the first that is grave."""
    firsts = [
        changes[:1],
        [each for each in changes if each.breaks][:1],
        [each for each in changes if each.is_grave][:1],
    ]
    return list({change.trial.number: change for found in firsts for change in found}.values())


def _outcome(trial: Trial, change: Change | None) -> str:
    if trial.obstacle is not None:
        return f"could not run: {trial.obstacle.message.splitlines()[0]} ({trial.obstacle.location})"
    words = [f"{trial.result.cycles:,} cycles"] if trial.result else []
    return ", ".join([*words, *trial.verdict]) + (f"; {change.summary}" if change else "")


def _show(rows: Sequence[tuple[Trial, Change | None]], named: Sequence[Change], judged: int) -> None:
    width = min(60, max((len(trial.stage.name) for trial, _ in rows), default=0))
    for trial, change in rows:
        click.echo(f"{trial.number:3}  {trial.stage.name:{width}}  {_outcome(trial, change)}")
    skipped = [trial.number for trial, _ in rows if trial.obstacle is not None]
    click.echo()
    if skipped:
        click.echo(f"Stages that could not run: {', '.join(map(str, skipped))}.")
    show_diagnostics([trial.obstacle for trial, _ in rows if trial.obstacle and trial.stage.is_untried][:1])
    if not named:
        click.echo(
            f"No change over the {judged} stages that ran."
            if judged > 1
            else "Too few stages ran to compare."
        )
    for change in named:
        number, lead = (
            change.trial.number,
            "The first change is" if change is named[0] else "A worse one follows",
        )
        click.echo(f"{lead} at stage {number}, {change.trial.stage.name}: {change.summary}.")
        if number - 1 in skipped:
            click.echo("The stage before it could not run, so the cause may lie there.")
        show_diagnostics(change.diagnostics)


def _report(
    rows: Sequence[tuple[Trial, Change | None]], named: Sequence[Change], status: int
) -> dict[str, Any]:
    entries = [
        {
            "number": trial.number,
            "name": trial.stage.name,
            "not_run": trial.obstacle and trial.obstacle.to_json(),
            "cycles": trial.result and trial.result.cycles,
            "verdict": trial.verdict,
            "change": change and change.summary,
            "diagnostics": [found.to_json() for found in (change.diagnostics if change else ())],
        }
        for trial, change in rows
    ]
    first = named[0].trial.number if named else None
    return {"format": _REPORT_FORMAT, "stages": entries, "first_change": first, "exit_status": status}
