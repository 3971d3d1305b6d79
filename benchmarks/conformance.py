"""Run MLIR-AIR's own examples and tests, unchanged, through the installed herdsim command.

    python benchmarks/conformance.py MLIR_AIR_CHECKOUT [GROUP]...

An example holds if it checks itself, prints PASS! and gets no error. A `parse` file holds if printing it is a
fixed point. A `runner` test holds if it runs, or gets just the error that the list expects of it.
The programs run in a copy, so the checkout stays clean. The exit status is 1 unless everything holds.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click

from herdsim.simulator.files import replacing

FOLDERS = ("programming_examples", "test/xrt", "mlir/test")
FORMAT = 1


class Failure(Exception):
    """Why one program does not hold."""


class Trial:
    """Runs the command for one program, and keeps the diagnostics that it gave."""

    def __init__(self, tree: Path, scratch: Path, timeout_s: float) -> None:
        self.tree, self.scratch, self.timeout_s = tree, scratch, timeout_s
        self.diagnostics: list[dict[str, Any]] = []
        self.cycles = 0

    def find(self, path: str) -> Path:
        if not (self.tree / path).is_file():
            raise Failure(f"the checkout has no {path}")
        return self.tree / path

    def herdsim(self, folder: Path, *words: str | Path) -> subprocess.CompletedProcess[str]:
        try:
            return subprocess.run(
                [sys.executable, "-P", "-m", "herdsim", *map(str, words)],
                cwd=folder,
                env=os.environ | {"PYTHONUTF8": "1", "OPENBLAS_NUM_THREADS": "1"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=self.timeout_s,
            )
        except subprocess.TimeoutExpired:
            raise Failure(f"no answer in {self.timeout_s:g} s") from None

    def run(self, program: Path, *words: str | Path, refused: str | None = None) -> str:
        """The program's output, if it was simulated or else refused as expected."""
        path = self.scratch / "report.json"
        done = self.herdsim(program.parent, "run", program.name, "--json", path, *words)
        if not path.exists():
            raise Failure(f"no report: {_reason(done)}")
        report = json.loads(path.read_text(encoding="utf-8"))
        self.diagnostics = report["diagnostics"]
        self.cycles = report["runs"][-1]["cycles"] if report["runs"] else 0
        errors = [entry for entry in self.diagnostics if entry["severity"] == "error"]
        if unexpected := [entry for entry in errors if entry["code"] != refused]:
            raise Failure(_one_line(unexpected[0]))
        if refused and not errors:
            raise Failure(f"it should be refused with {refused}")
        if not refused and (done.returncode or not self.cycles):
            raise Failure(_reason(done) if done.returncode else "nothing was simulated")
        return done.stdout

    def reprint(self, path: Path) -> str:
        done = self.herdsim(path.parent, "opt", "--split-input-file", path.name)
        if done.returncode or not done.stdout.strip():
            raise Failure(_reason(done))
        return done.stdout


def _reason(done: subprocess.CompletedProcess[str]) -> str:
    lines = done.stderr.strip().splitlines() or ["no message"]
    return f"exit {done.returncode}: {next((line for line in lines if 'error' in line), lines[-1])}"


def _one_line(entry: dict[str, Any]) -> str:
    place = f" {Path(entry['file']).name}:{entry['line']}" if entry.get("file") else ""
    return f"{entry['severity']}[{entry['code']}]{place}: {entry['message'].splitlines()[0]}"


def check_example(script: str, device: str, arguments: list[str], trial: Trial) -> None:
    path = trial.find(script if script.startswith("test/") else f"programming_examples/{script}")
    output = trial.run(path, "--device", device, "--", *arguments)
    if "PASS!" not in output or "failed." in output:
        raise Failure("the script did not print PASS!")


def check_parse(name: str, trial: Trial) -> None:
    text = trial.reprint(trial.find(f"mlir/test/{name}"))
    printed = trial.scratch / "printed.mlir"
    printed.write_text(text, encoding="utf-8")
    if trial.reprint(printed) != text:
        raise Failure("printing is not a fixed point")


def check_runner(name: str, trial: Trial, function: str = "test", refused: str | None = None) -> None:
    path = trial.find(f"mlir/test/Util/Runner/{name}")
    own = path.with_name("arch.json")
    arch = own if own.exists() else trial.find("mlir/test/Util/Runner/arch.json")
    trial.run(path, "--function", function, "--device", arch, "--timing-only", refused=refused)


class Row(NamedTuple):
    group: str
    name: str
    check: Callable[[Trial], None]


def read_rows(listing: dict[str, Any]) -> Iterator[Row]:
    for group, lines in listing.get("examples", {}).items():
        for devices, script, *arguments in filter(None, map(shlex.split, lines.splitlines())):
            for device in devices.split(","):
                name = shlex.join([device, script, *arguments])
                yield Row(group, name, partial(check_example, script, device, arguments))
    for folder, stems in listing.get("parse", {}).items():
        for name in (f"{folder}/{stem}.mlir" for stem in stems.split()):
            yield Row("parse", name, partial(check_parse, name))
    for stem, options in listing.get("runner", {}).items():
        yield Row("runner", f"{stem}.mlir", partial(check_runner, f"{stem}.mlir", **options))


def attempt(tree: Path, timeout_s: float, row: Row) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        trial, failure = Trial(tree, Path(scratch), timeout_s), None
        try:
            row.check(trial)
        except Failure as problem:
            failure = str(problem)
    found = {"failure": failure, "cycles": trial.cycles, "diagnostics": trial.diagnostics}
    return {"group": row.group, "name": row.name, **found}


def show(outcome: dict[str, Any], severities: tuple[str, ...]) -> None:
    lines = [_one_line(entry) for entry in outcome["diagnostics"] if entry["severity"] in severities]
    lines = list(dict.fromkeys([outcome["failure"], *lines] if outcome["failure"] else lines))
    if lines:
        heading = f"{'FAIL' if outcome['failure'] else 'ok  '} {outcome['group']}: {outcome['name']}"
        click.echo("\n       ".join([heading, *lines]))


def summarise(group: str, outcomes: list[dict[str, Any]]) -> str:
    held = [outcome for outcome in outcomes if not outcome["failure"]]
    counts = Counter(
        kind
        for outcome in held
        for kind in {(entry["severity"], entry["code"]) for entry in outcome["diagnostics"]}
    )
    verbs = {"error": "refused with", "warning": "warned of"}
    remarks = [f"{n} {verbs[level]} {code}" for (level, code), n in sorted(counts.items()) if level in verbs]
    return f"{group}: {len(held)} of {len(outcomes)} hold" + f" ({', '.join(remarks)})" * bool(remarks)


@click.command(help=__doc__)
@click.argument("checkout", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("groups", nargs=-1)
@click.option("--only", default="", metavar="TEXT", help="Only the programs whose line contains this.")
@click.option("--jobs", default=1, type=click.IntRange(1), help="How many programs run at once.")
@click.option("--timeout", default=600.0, type=click.FloatRange(0, min_open=True), help="Seconds for each.")
@click.option("--notes", is_flag=True, help="Print notes as well as warnings.")
@click.option("--json", "json_file", type=click.Path(dir_okay=False), help="Write every outcome here.")
@click.option(
    "--list",
    "list_file",
    type=click.File("rb"),
    default=Path(__file__).with_suffix(".toml"),
    help="Another list of programs than conformance.toml.",
)
def main(
    checkout: Path,
    groups: tuple[str, ...],
    only: str,
    jobs: int,
    timeout: float,
    notes: bool,
    json_file: str | None,
    list_file: Any,
) -> None:
    try:
        listing = tomllib.load(list_file)
        if listing.get("format") != FORMAT:
            raise ValueError(f"it has to say format = {FORMAT}")
        rows = list(read_rows(listing))
    except (ValueError, TypeError, AttributeError) as problem:
        raise click.UsageError(f"cannot read the list {list_file.name}: {problem}") from None
    known = list(dict.fromkeys(row.group for row in rows))
    if unknown := [group for group in groups if group not in known]:
        raise click.UsageError(f"there is no group {unknown[0]!r}; choose from {', '.join(known)}")
    rows = [row for row in rows if row.group in (groups or known) and only in row.name]
    if not rows:
        raise click.UsageError(f"no program matches {only!r}")
    folders = [folder for folder in FOLDERS if (checkout / folder).is_dir()]
    if not folders:
        raise click.UsageError(f"{checkout} is no checkout of MLIR-AIR: it has none of {', '.join(FOLDERS)}")
    if json_file and not Path(json_file).parent.is_dir():
        raise click.UsageError(f"there is no folder {Path(json_file).parent} for --json")

    outcomes = []
    with tempfile.TemporaryDirectory() as tree, ThreadPoolExecutor(jobs) as pool:
        for folder in folders:
            shutil.copytree(checkout / folder, Path(tree, folder), ignore_dangling_symlinks=True)
        for outcome in pool.map(partial(attempt, Path(tree), timeout), rows):
            show(outcome, ("error", "warning", *["note"] * notes))
            outcomes.append(outcome)
    for group in dict.fromkeys(row.group for row in rows):
        click.echo(summarise(group, [outcome for outcome in outcomes if outcome["group"] == group]))
    if json_file:
        with replacing(json_file) as scratch:
            Path(scratch).write_text(json.dumps({"format": FORMAT, "outcomes": outcomes}), encoding="utf-8")
    if any(outcome["failure"] for outcome in outcomes):
        if "commit" in listing:
            click.echo(f"The list was made for commit {listing['commit']}.")
        sys.exit(1)


if __name__ == "__main__":
    main()
