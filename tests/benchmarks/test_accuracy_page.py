import csv
import runpy
from pathlib import Path

import numpy as np
import pytest

import herdsim
from herdsim.calibrate.runs import read_runs
from herdsim.calibrate.subject import Subject
from herdsim.simulator.device.load import with_fields
from herdsim.simulator.report.accuracy import expected_error


@pytest.fixture(scope="module")
def benchmark():
    return runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "accuracy.py"))


def test_the_page_shows_the_recorded_fit(benchmark):
    assert benchmark["updated_page"]() == benchmark["PAGE"].read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["npu1", "npu2"])
def test_the_preset_records_the_error_of_the_measured_runs(benchmark, name):
    record, errors = herdsim.load_device(name).calibration, benchmark["read_errors"]([name])
    measured = []
    for file in ["strix.csv"] * (name == "npu2") + [f"{name}_iron.csv"]:
        with open(benchmark["DATA"] / file, newline="", encoding="utf-8") as rows:
            measured += [float(row["latency_us"]) for row in csv.DictReader(rows)]
    assert measured == list(errors["measured_us"])
    percentiles = np.percentile(np.abs(errors["unseen_error"]), [50, 90])
    assert (record.median_error, record.p90_error) == pytest.approx(percentiles, abs=2e-4)


def test_the_stated_errors_hold_for_kernels_that_were_left_out(benchmark):
    errors = benchmark["read_errors"]()
    within = np.abs(errors["unseen_kernel_error"]) <= errors["stated_unseen_kernel_error"]
    assert within.mean() >= benchmark["WITHIN_TARGET"]


def test_a_preset_has_its_least_errors_and_no_evidence_for_a_script_s_kernels(benchmark):
    npu1 = herdsim.load_device("npu1")
    fitted = {
        "calibration.parts.dispatch.p90_error": 0.03,
        "calibration.parts": {"kernels.@traced": {"p90_error": 0.1, "runs": 3}},
        "calibration.covers": ["kernels.@traced"],
    }
    assert benchmark["as_preset"](with_fields(npu1, fitted)) == npu1


@pytest.mark.parametrize(("name", "kernel_cycles"), [("npu1", "11981"), ("npu2", "13436")])
def test_the_recorded_error_of_a_run_is_the_one_that_it_states(benchmark, name, kernel_cycles):
    errors, preset = benchmark["read_errors"]([name]), herdsim.load_device(name)
    run = next(
        run for run in read_runs(str(benchmark["DATA"] / f"{name}_iron.csv")) if kernel_cycles in run.flags
    )
    stated = expected_error(preset, Subject(run, preset, ()).basis(preset)).p90
    assert list(errors["stated_error"][errors["measured_us"] == run.latency_us]) == [
        pytest.approx(stated, abs=2e-3)
    ]
