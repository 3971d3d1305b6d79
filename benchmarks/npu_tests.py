"""Count the tests that MLIR-AIR runs on real NPUs and that hold under `herdsim exec`.

    python benchmarks/npu_tests.py MLIR_AIR_CHECKOUT [--only TEXT]...

The tests are the checkout's .lit files that require an NPU. Each runs by its own RUN lines, in a fresh folder,
except for the lines that build or start a C++ host program, as `make profile` does. It holds if they all succeed, and
no stand-in ran in place of its C++. The tests need `make` and LLVM's FileCheck, and those with passes need `air-opt`.
The exit status is 1 if a test that was run fails.
"""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click

from herdsim.simulator.files import write_json

FORMAT = 1
FOLDERS = ("programming_examples", "test")
HOLDS = "holds"

# Why a test is not run, by a pattern for its REQUIRES, XFAIL and RUN lines. The first that matches counts.
NOT_RUN = {
    "needs the licensed Chess compiler": r"REQUIRES:.*chess",
    "needs a language model's weights": r"REQUIRES:.*\bhf",
    "upstream expects it to fail": r"XFAIL: *\*",
    "only a C++ host program checks it": r"\A(?![\s\S]*RUN:.*%run_on_npu.% %python)[\s\S]*RUN:.*\./test\.exe",
}
# Why a test failed, by a pattern for its first error.
FAILURES = {
    "takes longer than the limit": r"^no answer",
    "its air-opt lacks a pass or an op": r"air-opt",
    "its Makefile builds a C++ host program": r"^make.*exe\]",
    "uses something that is not modelled": r"error\[(unsupported|unknown-kernel)\]",
    "herdsim finds a fault in it": r"error\[",
    "something else goes wrong": "",
}
_CXX_HOST = re.compile(r"\bg\+\+|test\.exe|Makefile profile\b")


class Test(NamedTuple):
    name: str
    path: Path
    directives: str

    @property
    def device(self) -> str:
        return "npu1" if re.search(r"REQUIRES:.*ryzen_ai_npu1", self.directives) else "npu2"

    @property
    def obstacle(self) -> str | None:
        return next((kind for kind, sign in NOT_RUN.items() if re.search(sign, self.directives)), None)

    def script(self, file_check: str) -> str:
        """The RUN lines for bash, with lit's substitutions made."""
        words = {
            "%run_on_npu1%": "true",
            "%run_on_npu2%": "true",
            f"%run_on_{self.device}%": "",
            "%PEANO_INSTALL_DIR": '"$PEANO_INSTALL_DIR"',
            "%peano_flags": "-O2 -std=c++20 -DNDEBUG",
            "%XRT_DIR": "no-xrt",
            "%PYTHON": "python3",
            "%python": "python3",
            "%S": shlex.quote(str(self.path.parent)),
            "%s": shlex.quote(str(self.path)),
            "%t": "scratch",
            "FileCheck": shlex.quote(file_check),
        }
        lines = [line for line in re.findall(r"RUN: *(.*)", self.directives) if not _CXX_HOST.search(line)]
        steps = "".join(f"{{ {line}; }} || exit\n" for line in lines)
        steps = re.sub("|".join(words), lambda found: words[found[0]], steps)
        return f'set -o pipefail\nnot() {{ ! "$@"; }}\n{steps}'


class Outcome(NamedTuple):
    name: str
    kind: str
    reason: str = ""
    dispatches: int = 0


def find_tests(checkout: Path) -> list[Test]:
    tests = []
    for path in sorted(path for folder in FOLDERS for path in (checkout / folder).rglob("*.lit")):
        text = path.read_text(encoding="utf-8", errors="replace")
        directives = "\n".join(re.findall(r"(?m)^\s*(?://|#)\s*((?:REQUIRES|XFAIL|RUN):.*)$", text))
        if re.search(r"REQUIRES:.*ryzen_ai", directives):
            tests.append(Test(path.relative_to(checkout).as_posix(), path, directives))
    return tests


def find_file_check() -> str:
    """Debian puts the version in the name."""
    numbered = (path for folder in os.get_exec_path() for path in Path(folder).glob("FileCheck-*"))
    return shutil.which("FileCheck") or str(max(numbered, default="FileCheck"))


def _first_error(log: Path, status: int) -> str:
    lines = log.read_text(encoding="utf-8", errors="replace").splitlines() or [f"exit {status}"]
    return next((line for line in lines if re.search(r"[Ee]rror\b", line)), lines[-1])


def _run(test: Test, scratch: Path, timeout_s: float) -> tuple[str, int]:
    """Why it failed, or nothing; and how many dispatches were simulated."""
    report, log, work = scratch / "report.json", scratch / "log", scratch / "work"
    work.mkdir()
    command = [sys.executable, "-P", "-m", "herdsim", "exec", "--device", test.device, "--json", str(report)]
    with log.open("w") as sink:
        child = subprocess.Popen(
            [*command, "--", "bash", "-c", test.script(find_file_check())],
            cwd=work,
            stdin=subprocess.DEVNULL,
            stdout=sink,
            stderr=sink,
            start_new_session=True,
        )
    try:
        status = child.wait(timeout_s)
    except subprocess.TimeoutExpired:
        return f"no answer in {timeout_s:g} s", 0
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()
    if status:
        return _first_error(log, status), 0
    runs = json.loads(report.read_text(encoding="utf-8"))["runs"] if report.exists() else []
    stand_ins = {kernel["name"] for run in runs for kernel in run["kernels"] if kernel["by"] == "stand-in"}
    return f"the C++ of {', '.join(sorted(stand_ins))} did not run" * bool(stand_ins), len(runs)


def attempt(timeout_s: float, test: Test) -> Outcome:
    if test.obstacle:
        return Outcome(test.name, f"not run: {test.obstacle}")
    with tempfile.TemporaryDirectory() as scratch:
        reason, dispatches = _run(test, Path(scratch), timeout_s)
    if not reason:
        return Outcome(test.name, HOLDS, "", dispatches)
    kind = next(kind for kind, sign in FAILURES.items() if re.search(sign, reason))
    return Outcome(test.name, f"fails: {kind}", reason.replace(f"{test.path.parent}/", "")[:300])


def summary(outcomes: list[Outcome]) -> str:
    counts = Counter(outcome.kind for outcome in outcomes)
    idle = sum(outcome.kind == HOLDS and not outcome.dispatches for outcome in outcomes)
    heading = f"{counts.pop(HOLDS, 0)} of {len(outcomes)} hold ({idle} of them only compile)"
    return "\n".join([heading, *(f"{count:5}  {kind}" for kind, count in counts.most_common())])


@click.command(help=__doc__)
@click.argument("checkout", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--only", multiple=True, metavar="TEXT", help="Only the tests whose path contains this.")
@click.option("--jobs", default=1, type=click.IntRange(1), help="How many tests run at once.")
@click.option("--timeout", default=600.0, type=click.FloatRange(0, min_open=True), help="Seconds for each.")
@click.option("--json", "json_file", type=click.Path(dir_okay=False), help="Write every outcome here.")
def main(checkout: Path, only: tuple[str, ...], jobs: int, timeout: float, json_file: str | None) -> None:
    def chosen(root: Path) -> list[Test]:
        return [test for test in find_tests(root) if any(text in test.name for text in only or [""])]

    if not chosen(checkout):
        raise click.UsageError(f"{checkout} has no test that requires an NPU" + " and matches" * bool(only))
    if json_file and not Path(json_file).parent.is_dir():
        raise click.UsageError(f"there is no folder {Path(json_file).parent} for --json")
    outcomes = []
    # Some tests write beside their sources, so they run in a copy.
    with tempfile.TemporaryDirectory() as tree, ThreadPoolExecutor(jobs) as pool:
        for folder in (folder for folder in FOLDERS if (checkout / folder).is_dir()):
            shutil.copytree(checkout / folder, Path(tree, folder), ignore_dangling_symlinks=True)
        for outcome in pool.map(partial(attempt, timeout), chosen(Path(tree))):
            if not outcome.kind.startswith("not run"):
                click.echo(
                    f"FAIL {outcome.name}: {outcome.reason}" if outcome.reason else f"ok   {outcome.name}"
                )
            outcomes.append(outcome)
    click.echo(summary(outcomes))
    if json_file:
        write_json(json_file, {"format": FORMAT, "outcomes": [outcome._asdict() for outcome in outcomes]})
    sys.exit(any(outcome.reason for outcome in outcomes))


if __name__ == "__main__":
    main()
