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


def test_the_preset_records_the_error_of_the_measured_runs(benchmark):
    record, errors = herdsim.load_device("npu2").calibration, benchmark["read_errors"]()
    with open(benchmark["RUNS"], newline="", encoding="utf-8") as file:
        assert [float(row["latency_us"]) for row in csv.DictReader(file)] == list(errors["measured_us"])
    percentiles = np.percentile(np.abs(errors["unseen_error"]), [50, 90])
    assert (record.median_error, record.p90_error) == pytest.approx(percentiles, abs=2e-4)
    assert record.median_error <= benchmark["MEDIAN_TARGET"] and record.p90_error <= benchmark["P90_TARGET"]
