import csv
import runpy
from pathlib import Path

from click.testing import CliRunner

import herdsim
from herdsim.simulator.device.write import format_toml
from support.devices import round_device

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "dma_patterns.py"


def test_the_benchmark_writes_a_table_a_csv_and_a_plot(tmp_path):
    device = round_device(name="=round", dram={"read_bytes_per_cycle": 4, "full_rate_run_bytes": 64})
    (tmp_path / "round.toml").write_text(format_toml(device))
    options = ["--quick", "--device", str(tmp_path / "round.toml"), "--out", str(tmp_path / "out")]
    outcome = CliRunner().invoke(runpy.run_path(str(BENCHMARK))["main"], options)
    assert outcome.exit_code == 0, outcome.output
    with (tmp_path / "out" / "dma_patterns.csv").open(newline="") as file:
        rows = {
            (r["route"], r["pattern"], int(r["run_bytes"]), int(r["channels"])): r
            for r in csv.DictReader(file)
            if r["stride_bytes"] == "3072"
        }
    assert len(rows) == 2 * 7 * 3 + 3
    assert {row["device"] for row in rows.values()} == {"'=round"}
    rates = {
        ("L3->L2", "contiguous", 16, 1): 4,
        ("L3->L2", "transposed", 16, 1): 1,
        ("L3->L2", "tiled", 256, 2): 4,
        ("L2->L1", "tiled", 256, 2): 8,
    }
    assert {key: float(rows[key]["gb_per_second"]) for key in rates} == rates
    assert [rows[route, "padded", 256, 1]["verdict"] for route in ("L3->L2", "L2->L1")] == [
        "impossible",
        "legal",
    ]
    assert (tmp_path / "out" / "dma_patterns.md").read_text() in outcome.output
    assert [path.read_bytes()[:4] for path in (tmp_path / "out").glob("*.png")] == [b"\x89PNG"]


def test_the_sweep_of_strides_meets_aliasing():
    measure, device = runpy.run_path(str(BENCHMARK))["measure_stride"], herdsim.load_device("npu2")
    aliased, padded = (measure(device, 256, stride).gb_per_second for stride in (4096, 4352))
    assert aliased < padded / 2
