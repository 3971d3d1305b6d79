"""Small .mlir programs with known answers, through the command line."""

import json
from pathlib import Path

import numpy as np
import pytest

from support.command import codes, herdsim_command, run_with_report

CASES = Path(__file__).parent / "cases"
ROWS = {row["id"]: row for row in json.loads((CASES / "expected.json").read_text())}
WORKING = [name for name, row in ROWS.items() if row["exit"] == 0]


def write_inputs(row, folder):
    inputs = {}
    for i, argument in enumerate(row["args"]):
        ramp = np.arange(np.prod(argument["shape"])) % 113 * (i in row["ramp"])
        inputs[f"arg{i}"] = ramp.astype(argument["dtype"]).reshape(argument["shape"])
    np.savez(folder / "in.npz", **inputs)
    return inputs, ("--args", folder / "in.npz", "--save", folder / "out.npz")


@pytest.mark.parametrize("name", ROWS)
def test_case(name, tmp_path):
    row = ROWS[name]
    inputs, options = write_inputs(row, tmp_path)
    done, report = run_with_report(tmp_path, CASES / f"{name}.mlir", "--device", row["device"], *options)
    assert done.exit_code == (row["exit"] or 0)
    serious = [entry for entry in report["diagnostics"] if entry["severity"] != "note"]
    if "code" in row:
        found = [entry for entry in serious if entry["code"] == row["code"]]
        assert found
        assert set(row.get("lines", [])) <= {
            place["line"] for entry in found for place in (entry, *entry["related"])
        }
    else:
        assert not (codes(report) if row.get("warnings_allowed") else serious)
    expected = row.get("values", {}) | {key: inputs[source] for key, source in row.get("same_as", {}).items()}
    for key, values in expected.items():
        assert np.array_equal(np.load(tmp_path / "out.npz")[key].ravel(), np.ravel(values))
    for run in report["runs"]:
        low, high = row.get("cycles", (0, np.inf))
        assert low <= run["cycles"] <= high
        assert row.get("bytes_moved", {}).items() <= run["bytes_moved"].items()
        for level, size in row.get("peak_bytes", {}).items():
            assert sum(use["peak_bytes"] for use in run["memory"] if use["level"] == level) == size


@pytest.mark.parametrize("name", WORKING)
def test_a_saved_program_and_a_timing_only_run_give_the_same_run(name, tmp_path):
    source, device = CASES / f"{name}.mlir", ("--device", ROWS[name]["device"])
    _, options = write_inputs(ROWS[name], tmp_path)
    _, direct = run_with_report(tmp_path, source, *device, *options)
    values = dict(np.load(tmp_path / "out.npz"))
    assert herdsim_command("compile", source, *device, "-o", tmp_path / "saved.json").exit_code == 0
    _, saved = run_with_report(tmp_path, tmp_path / "saved.json", *options)
    assert saved == direct
    assert all(np.array_equal(array, values[key]) for key, array in np.load(tmp_path / "out.npz").items())
    _, timed = run_with_report(tmp_path, source, *device, "--timing-only")
    assert timed["runs"] == [run | {"timing_only": True} for run in direct["runs"]]
