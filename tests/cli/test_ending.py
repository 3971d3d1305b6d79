"""A command's files and exit status, when its output is closed or full, or a signal comes."""

import json
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from herdsim.cli import compare, run
from herdsim.simulator import files
from herdsim.simulator.report.result import Result
from support.command import codes, herdsim_command, run_with_report

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals and modes")

EMPTY = "func.func @main() { return }"
RUNS_ONCE = f"import herdsim, os, signal, time\nherdsim.run({EMPTY!r})\n"
needs_full = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("empty.mlir").write_text(EMPTY)
    Path("report.json").write_text("old")
    # A shell starts a background job with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def started(*words, **streams):
    return subprocess.run([sys.executable, "-m", "herdsim", *words], timeout=60, **streams)


def report():
    return json.loads(Path("report.json").read_text())


@pytest.mark.parametrize(("ending", "status"), [("", 0), ("raise ValueError", 1)])
def test_a_reader_that_leaves_changes_neither_the_files_nor_the_status(ending, status):
    Path("loud.py").write_text(f"print('x' * 200_000)\n{RUNS_ONCE}{ending}")
    reader, writer = os.pipe()
    os.close(reader)
    done = started("run", "loud.py", "--json", "report.json", stdout=writer, stderr=writer)
    os.close(writer)
    assert (done.returncode, report()["exit_status"], len(report()["runs"])) == (status, status, 1)


def test_no_standard_output_at_all():
    done = started("run", "empty.mlir", "--json", "report.json", preexec_fn=lambda: os.close(1))
    assert (done.returncode, report()["exit_status"]) == (0, 0)


@needs_full
@pytest.mark.parametrize("command", ["run", "compile"])
def test_a_full_standard_output_is_an_error_and_the_files_are_written(command):
    with open("/dev/full", "w") as full:
        done = started(command, "empty.mlir", "--json", "report.json", stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, report().get("exit_status", 2)) == (2, 2)
    assert done.stderr == b"error[input]: cannot write to standard output: No space left on device\n"


@pytest.mark.parametrize("stop", ["SIGTERM", "SIGINT"])
def test_a_stopped_script_leaves_the_runs_that_it_finished(tmp_path, stop):
    Path("slow.py").write_text(f"{RUNS_ONCE}signal.raise_signal(signal.{stop})\ntime.sleep(60)")
    done, written = run_with_report(tmp_path, "slow.py", "--trace", "trace.json")
    assert (done.exit_code, written["exit_status"], codes(written)) == (130, 130, ["interrupted"])
    assert len(written["runs"]) == 1 and Path("trace.json").exists()


def signalled(function, times=1):
    def call(*arguments, **options):
        for _ in range(times):
            signal.raise_signal(signal.SIGINT)
        return function(*arguments, **options)

    return call


@pytest.mark.parametrize(("times", "plot"), [(1, "new"), (2, "old")])
def test_one_late_ctrl_c_waits_for_the_files_and_a_second_does_not(tmp_path, monkeypatch, times, plot):
    Path("plot.svg").write_text("old")
    monkeypatch.setattr(Result, "plot", signalled(lambda _, path: files.write_text(path, "new"), times))
    done, written = run_with_report(tmp_path, "empty.mlir", "--plot", "plot.svg")
    assert (done.exit_code, written["exit_status"], Path("plot.svg").read_text()) == (130, 130, plot)


@pytest.mark.parametrize(("step", "status"), [("show", 130), ("write_json", 0)])
def test_the_report_has_the_status_that_the_command_ends_with(tmp_path, monkeypatch, step, status):
    monkeypatch.setattr(run, step, signalled(getattr(run, step)))
    done, written = run_with_report(tmp_path, "empty.mlir")
    assert (done.exit_code, written["exit_status"]) == (status, status)


def test_other_commands_finish_their_files_too(tmp_path, monkeypatch):
    run_with_report(tmp_path, "empty.mlir")
    monkeypatch.setattr(compare, "write_json", signalled(files.write_json))
    assert herdsim_command("compare", "report.json", "report.json", "--json", "out.json").exit_code == 130
    assert json.loads(Path("out.json").read_text())


@pytest.mark.parametrize(("problem", "code"), [(KeyError("x"), "internal"), (MemoryError(), "limit")])
def test_a_fault_of_ours_or_a_lack_of_memory_ends_any_command_plainly(monkeypatch, problem, code):
    def fail(*_):
        raise problem

    monkeypatch.setattr(compare, "compare", fail)
    done = herdsim_command("compare", "a.json", "b.json")
    assert (done.exit_code, done.stderr.partition(":")[0]) == (3, f"error[{code}]")


@pytest.mark.parametrize("mode", [0o600, 0o755, 0o444])
def test_a_replaced_file_keeps_its_mode(mode):
    os.chmod("report.json", mode)
    files.write_text("report.json", "new")
    assert (stat.S_IMODE(os.stat("report.json").st_mode), Path("report.json").read_text()) == (mode, "new")


def test_a_new_file_has_the_usual_mode_and_a_failed_one_leaves_nothing():
    files.write_text("new.txt", "new")
    assert os.stat("new.txt").st_mode == os.stat("empty.mlir").st_mode
    with pytest.raises(TypeError):
        files.write_json("report.json", [1, object()])
    assert (sorted(os.listdir()), Path("report.json").read_text()) == (
        ["empty.mlir", "new.txt", "report.json"],
        "old",
    )


@pytest.mark.parametrize(("length", "status"), [(253, 0), (255, 0), (300, 2)])
def test_a_name_may_be_as_long_as_the_system_allows(length, status):
    name = "r" * (length - 5) + ".json"
    done = herdsim_command("run", "empty.mlir", "--json", name)
    assert (done.exit_code, name in os.listdir(), "cycles" in done.stdout) == (status, not status, not status)


def test_a_script_s_forked_worker_still_dies_of_sigterm():
    Path("forks.py").write_text(
        "import os, signal\n"
        "if not (child := os.fork()):\n"
        "    try: signal.raise_signal(signal.SIGTERM)\n"
        "    finally: os._exit(1)\n"
        "print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))"
    )
    assert started("run", "forks.py", capture_output=True).stdout == b"-15\n"
