import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from herdsim import InputError
from herdsim.sweep import reads
from herdsim.sweep.grid import flag_axis
from herdsim.sweep.job import Job, Outcome
from herdsim.sweep.journal import Journal
from herdsim.sweep.plan import Sweep
from support.sweeps import invoke, rows_of, wait_until, write_script

MAIN = "from herdsim.sweep import reads; reads.own_digest = lambda: 'fixed'; from herdsim.cli import main; main()"


def planned(values="1,2", device="device.toml", **changes):
    base = Job(os.path.abspath("s.py"), os.getcwd(), **changes)
    return Sweep(base, "script", [flag_axis(f"a={values}")], device)


def finish(sweep, outcome_of=lambda number: Outcome(status="wrong")):
    return list(sweep.run(lambda jobs, _: ((n, outcome_of(n)) for n in jobs), Journal("journal"), None))


def reused(sweep, timeout=None):
    return sweep.resume(Journal("journal"), timeout)


@pytest.fixture
def saved():
    Path("s.py").write_text("pass")
    Path("base.toml").write_text('extends = "npu1"')
    Path("device.toml").write_text('extends = "base.toml"')
    finish(planned())


def test_a_larger_grid_reuses_the_points_that_it_shares(saved):
    assert reused(planned("2,3,1")) == 2


@pytest.mark.parametrize(
    "change",
    [{"arguments": ("--n", "2")}, {"timing_only": True}, {"device": "npu1"}, {"without": ("overlap",)}],
)
def test_other_settings_reuse_nothing(saved, change):
    assert reused(planned(**change)) == 0


@pytest.mark.parametrize("name", ["s.py", "device.toml", "base.toml"])
def test_changed_files_reuse_nothing(saved, name):
    Path(name).write_text(Path(name).read_text() + "\nclock_hz = 5e8")
    assert reused(planned()) == 0


def test_another_herdsim_reuses_nothing(saved, monkeypatch):
    monkeypatch.setattr(reads, "own_digest", lambda: "newer")
    assert reused(planned()) == 0


def test_a_line_that_was_cut_short_costs_only_itself(saved):
    Path("journal").write_bytes(Path("journal").read_bytes()[:-9])
    sweep = planned()
    assert (reused(sweep), len(finish(sweep)), reused(planned())) == (1, 1, 2)


def test_crashes_are_retried_and_timeouts_only_with_more_time(saved):
    finish(planned(), [Outcome(status="crashed"), Outcome(status="timeout", seconds=5)].__getitem__)
    assert [reused(planned(), timeout) for timeout in (5, 6, None)] == [1, 0, 0]


def test_a_file_that_changes_during_the_sweep_stops_the_ranking(saved):
    with pytest.raises(InputError, match="changed during the sweep"):
        finish(planned(), lambda number: Outcome(status="wrong", reads={"helper.py": str(number)}))


def test_a_newer_journal_is_left_alone():
    Path("journal").write_text('{"kind": "herdsim sweep journal", "format": 2}\n')
    with pytest.raises(InputError, match="format 2"):
        Journal("journal")


def test_rows_depend_on_the_modules_data_and_variables_that_a_script_reads(monkeypatch):
    Path("helper.py").write_text("N = 1")
    Path("data.txt").write_text("1")
    extra = """
import helper
if args.do == "data": open("data.txt").read()
if args.do == "variable": os.environ.get("SWEEP_KNOB")
if args.do == "optional":
    try: open("optional.txt")
    except OSError: pass
"""
    words = [write_script(".", extra), "--flag", "do=data,variable,optional,plain", "-j", 1]
    rows_of(*words)
    assert "4 of 4 points are taken" in invoke(*words).output
    Path("data.txt").write_text("2")
    Path("optional.txt").write_text("here now")
    monkeypatch.setenv("SWEEP_KNOB", "a secret")
    assert "1 of 4 points are taken" in invoke(*words).output
    assert "a secret" not in Path("copy_tiles.sweep.jsonl").read_text()
    Path("helper.py").write_text("raise ValueError('edited')")
    assert all("edited" in row["reason"] for row in rows_of(*words).values())


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
@pytest.mark.parametrize(("name", "status"), [("SIGKILL", -9), ("SIGTERM", 130)])
def test_a_stopped_sweep_leaves_no_process_and_resumes(tmp_path, name, status):
    log, gate = tmp_path / "log", tmp_path / "gate"
    extra = f"""
with open({str(log)!r}, "a") as file: print(args.tile, file=file)
while args.tile == 256 and not os.path.exists({str(gate)!r}): time.sleep(0.05)
"""
    words = [str(write_script(".", extra)), "--flag", "tile=64..512x2", "-j", "1"]
    with subprocess.Popen(
        [sys.executable, "-c", MAIN, "sweep", *words], stdout=subprocess.DEVNULL
    ) as process:
        try:
            journal = Path("copy_tiles.sweep.jsonl")
            wait_until(
                lambda: log.exists() and "256" in log.read_text() and journal.read_text().count("\n") == 3
            )
            children = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.send_signal(getattr(signal, name))
    assert process.returncode == status

    def has_ended(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(has_ended, children)))
    gate.touch()
    assert [row["status"] for row in rows_of(*words).values()] == ["ok"] * 4
    assert log.read_text().split() == ["64", "128", "256", "256", "512"]
