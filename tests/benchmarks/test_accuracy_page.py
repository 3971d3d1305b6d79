import csv
import runpy
from pathlib import Path

import numpy as np
import pytest

import herdsim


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
