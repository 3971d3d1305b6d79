"""`herdsim calibrate` on runs that were simulated on a known board."""

import csv
import json

import pytest

import herdsim
from herdsim.calibrate.runs import Run
from herdsim.calibrate.subject import Subject
from herdsim.simulator.device.load import with_fields
from herdsim.simulator.diagnostics import Location
from support.command import herdsim_command

SCRIPT = """
import sys
import herdsim
import numpy as np
from air import api as air
from air.backend.xrt_runner import XRTRunner

trips, tile = map(int, sys.argv[1:])

@herdsim.kernel(object="mine.o", cycles=lambda x, y: x.size)
def twice(x, y):
    y[:] = 2 * x

kernel = air.extern("twice", object="mine.o")
X, Y = air.tensor([trips * tile], air.i32), air.tensor([trips * tile], air.i32)
launch = air.launch(name="double")

@launch.body
def _():
    herd = air.herd(range(0, trips * tile, tile), shape=[1])

    @herd.body
    def _(i):
        x, y = (air.alloc([tile], air.i32, scope=herd.private()) for _ in "xy")
        air.ops.load(x, X[i * tile : (i + 1) * tile])
        kernel(x, y)
        air.ops.store(y, Y[i * tile : (i + 1) * tile])

data = np.arange(trips * tile, dtype=np.int32)
sys.exit(XRTRunner().run_test(launch.build(), inputs=[data], expected_outputs=[2 * data]))
"""
BOARD = """extends = "npu1"
control.dispatch_us = 31
kernels."@twice" = {cycles_per_unit = 2.5, cycles_per_call = 900}
"""
SIZES = [(2, 64), (4, 2048), (8, 64), (8, 1024), (12, 256), (10, 4096), (16, 32), (3, 512)]


def last_run(folder, device, *flags):
    report = folder / "report.json"
    done = herdsim_command("run", folder / "double.py", "--device", device, "--json", report, "--", *flags)
    assert done.exit_code == 0, done.output
    return json.loads(report.read_text())["runs"][-1]


def calibrate(folder, *options, runs="runs.csv", jobs=1):
    return herdsim_command("calibrate", folder / runs, "--device", "npu1", "--jobs", jobs, *options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    (folder / "double.py").write_text(SCRIPT)
    (folder / "true.toml").write_text(BOARD)
    rows = (
        f"double.py;{t} {n};{last_run(folder, folder / 'true.toml', t, n)['latency_us']:.4f}"
        for t, n in SIZES
    )
    (folder / "runs.csv").write_text(
        "My runs\n\nscript;flags;latency (us)\n" + "\n".join(rows).replace(".", ",").replace(",py", ".py")
    )
    return folder


@pytest.fixture(scope="module")
def printed(folder):
    done = calibrate(folder, "-o", folder / "board.toml", "--errors", folder / "errors.csv")
    assert done.exit_code == 0, done.output
    return done.stdout


def test_the_board_is_recovered(folder, printed):
    board = herdsim.load_device(folder / "board.toml")
    assert board.control.dispatch_us == pytest.approx(31, rel=0.01)
    assert board.kernels["@twice"].cycles_per_unit == pytest.approx(2.5, rel=0.01)
    assert board.kernels["@twice"].cycles_per_call == pytest.approx(900, rel=0.02)
    assert (board.name, board.calibration.runs, board.calibration.covers) == ("board", 8, ("kernels.@twice",))
    assert board.calibration.p90_error < 0.01
    assert "Cross-validated error: 0." in printed


def test_what_the_runs_do_not_determine_is_left_alone(folder, printed):
    board, base = herdsim.load_device(folder / "board.toml"), herdsim.load_device("npu1")
    assert (board.dram, board.core, board.control.push_cycles) == (
        base.dram,
        base.core,
        base.control.push_cycles,
    )
    assert "dram.read_bytes_per_cycle" in printed.partition("Left alone")[2]


def test_a_run_on_the_written_file_gives_the_reported_latency_and_its_error(folder, printed):
    with open(folder / "errors.csv", newline="") as file:
        row = list(csv.DictReader(file))[3]
    run = last_run(folder, folder / "board.toml", *SIZES[3])
    assert run["latency_us"] == pytest.approx(float(row["predicted_us"]), abs=0.006)
    assert run["expected_error"]["known"]


def test_the_fit_repeats_on_any_number_of_processes(folder, printed, tmp_path):
    assert calibrate(folder, "-o", tmp_path / "board.toml", jobs=2).exit_code == 0
    assert (tmp_path / "board.toml").read_text() == (folder / "board.toml").read_text()


def test_a_kept_field_stays(folder, tmp_path):
    kept = "control.*", "dram.*", "core.vector.exp"
    assert (
        calibrate(folder, "-o", tmp_path / "kept.toml", *(f"--keep={field}" for field in kept)).exit_code == 0
    )
    assert herdsim.load_device(tmp_path / "kept.toml").control == herdsim.load_device("npu1").control


@pytest.mark.parametrize(
    ("rows", "options", "status", "words"),
    [
        (["2 64", "4 64", "4 64"], (), 2, "at least 3 different runs"),
        (["2 64", "4 64", "8 65536"], (), 1, "bad.csv:4: while simulating this run"),
        (["2 64", "4 64", "8 64"], ("--keep", "dramm"), 2, "matches no parameter"),
    ],
)
def test_a_failure_leaves_the_output_as_it_was(folder, tmp_path, rows, options, status, words):
    (folder / "bad.csv").write_text(
        "script,flags,latency_us\n" + "".join(f"double.py,{row},90\n" for row in rows)
    )
    (tmp_path / "old.toml").write_text("old")
    done = calibrate(folder, "-o", tmp_path / "old.toml", *options, runs="bad.csv")
    assert (done.exit_code, (tmp_path / "old.toml").read_text()) == (status, "old")
    assert words in done.stderr


def test_no_input_is_overwritten(folder):
    for name in ("runs.csv", "double.py"):
        assert "would overwrite an input" in calibrate(folder, "-o", folder / name).stderr


def test_the_sketch_of_a_long_run_agrees_with_the_whole(folder):
    run = Run(folder / "double.py", ("2000", "32"), 1, "double", "", Location())
    subject = Subject(run, herdsim.load_device("npu1"), ())
    assert len(subject._sketch) == 2
    slower = with_fields(herdsim.load_device("npu1"), {"streams.bytes_per_cycle": 1})
    whole_us = subject.basis(slower).cycles / slower.clock_hz * 1e6
    assert subject.latency_us(slower) == pytest.approx(whole_us, rel=0.005)
