"""Designs with one planted fault: the first advice names it at its line, and mending it gains about what was said."""

import json
import re
from pathlib import Path

import pytest

from support.command import herdsim_command, run_with_report
from support.cxx import CALL_LINE, design

DESIGNS = Path(__file__).parent / "designs"
DEVICE = "--timing-only", "--device", DESIGNS / "device.toml"
FAULTS = {
    "air": {
        "no_ping_pong": "ping-pong",
        "one_output_buffer": "second-buffer",
        "few_cores": "more-cores",
        "few_shims": "another-shim",
        "no_broadcast": "scheduling-pass",
        "waits_between_points": "launch-tile",
        "division": "reciprocal",
        "scalar_loop": "wider-vectors",
        "slow_line": "free-line",
        "aliasing": "no-aliasing",
        "short_runs": "longer-runs",
        "reread": "read-once",
        "overlap": "read-once",
        "prologue": "no-prologue",
    },
    "iron": {
        "depth_one": "deeper-fifo",
        "bursts": "deeper-fifo",
        "early_wait": "later-wait",
        "rolled_loop": "unroll",
        "many_tasks": "fewer-tasks",
        "one_stream": "wider-stream",
        "aliasing": "no-aliasing",
    },
}


def advice_for(folder, *words):
    done = herdsim_command("advise", *DEVICE, "--json", folder / "advice.json", *words)
    assert done.exit_code == 0, done.output
    return json.loads((folder / "advice.json").read_text())


def check_first_advice(report, kind, source, fault, mended_cycles):
    first = report["advice"][0]
    marked = [
        n
        for n, line in enumerate(source.read_text().split("\n"), 1)
        if re.search(rf"fault:.* {fault}\b", line)
    ]
    assert (first["kind"], first["verdict"], Path(first["file"])) == (kind, "advice", source)
    assert {place["line"] for place in (first, *first["also_at"])} <= set(marked)
    real = report["designs"][0]["cycles"] - mended_cycles
    least, most = (0.7, 1.05) if first["is_bound"] else (0.95, 1.05)
    assert least <= real / first["gain_cycles"] <= most


@pytest.mark.parametrize(("front_end", "fault"), [(name, fault) for name in FAULTS for fault in FAULTS[name]])
def test_the_first_advice_names_the_fault_and_its_gain(tmp_path, front_end, fault):
    size, script = 1, DESIGNS / f"{front_end}_faults.py"
    report = advice_for(tmp_path, script, "--", fault, size)
    done, mended = run_with_report(tmp_path, script, *DEVICE, "--", fault, size, "mended")
    assert done.exit_code == 0, done.output
    check_first_advice(report, FAULTS[front_end][fault], script, fault, mended["runs"][0]["cycles"])


def test_a_channel_between_bursts_and_a_steady_core_gets_deeper(tmp_path):
    source, kernels = tmp_path / "bursts.mlir", tmp_path / "kernels.py"
    kernels.write_text(
        "import herdsim\nherdsim.kernel('work', cycles=lambda _, n: n)(lambda tile, _: tile.fill(0))"
    )
    text = (DESIGNS / "bursts.mlir").read_text().replace("ROUNDS", "32")
    source.write_text(text.replace("DEPTH", "1"))
    report = advice_for(tmp_path, source, "--kernels", kernels)
    source.write_text(
        text.replace("DEPTH", re.search(r"buffer_resources = (\d+)", report["advice"][0]["how"])[1])
    )
    _, mended = run_with_report(tmp_path, source, *DEVICE, "--kernels", kernels)
    check_first_advice(report, "deeper-channel", source, "bursts", mended["runs"][0]["cycles"])


@pytest.mark.parametrize("fault", ["reread", "short_runs", "prologue", "division"])
def test_two_simulations_go_to_what_relieves_the_critical_path(tmp_path, fault):
    report = advice_for(tmp_path, DESIGNS / "air_faults.py", "--simulations", 2, "--", fault, 1)
    assert report["advice"][0]["kind"] == FAULTS["air"][fault]


@pytest.mark.parametrize("front_end", FAULTS)
def test_a_tuned_design_gets_no_advice(tmp_path, front_end):
    report = advice_for(tmp_path, DESIGNS / f"{front_end}_faults.py", "--", "tuned", 1)
    assert report["designs"][0]["simulations"] > 0
    assert [entry["title"] for entry in report["advice"] if entry["verdict"] == "advice"] == []


def test_two_faults_that_hide_each_other_are_named_together(tmp_path):
    script = DESIGNS / "air_faults.py"
    report = advice_for(tmp_path, script, "--", "in_balance", 1)
    _, mended = run_with_report(tmp_path, script, *DEVICE, "--", "in_balance", 1, "mended")
    assert report["advice"][0]["with_kind"] == "longer-runs"
    check_first_advice(report, "more-cores", script, "in_balance", mended["runs"][0]["cycles"])


def test_rereads_are_found_in_transfers_that_the_compiler_splits(tmp_path):
    report = advice_for(tmp_path, "gemm", "--", "--m", 512, "--n", 1024, "--k", 256, "--tile-k", 32)
    (entry,) = (entry for entry in report["advice"] if entry["kind"] == "read-once")
    assert entry["gain_cycles"] > 0
    assert "is read 4 times" in entry["how"]


@pytest.mark.parametrize(
    ("function", "fault", "how"),
    [("twice", "in_cxx", "done in software"), ("thrice", "scalar_cxx", "Work on whole vectors")],
)
def test_a_slow_line_of_a_kernel_is_named_in_its_cxx(tmp_path, function, fault, how):
    source, kernel = tmp_path / "calls.mlir", DESIGNS / "slow.cc"
    source.write_text(design(function, trips=200))
    report = advice_for(tmp_path, source, "--kernels", kernel)
    _, mended = run_with_report(tmp_path, source, *DEVICE, "--kernels", f"{kernel} -DMENDED")
    check_first_advice(report, "free-line", kernel, fault, mended["runs"][0]["cycles"])
    assert how in report["advice"][0]["how"]


def test_a_kernel_with_no_slow_line_gets_the_bound_for_its_call(tmp_path):
    (source := tmp_path / "calls.mlir").write_text(design("twice", trips=200))
    report = advice_for(tmp_path, source, "--kernels", f"{DESIGNS / 'slow.cc'} -DMENDED")
    (bound,) = (entry for entry in report["advice"] if entry["kind"] == "main-work")
    assert (bound["line"], bound["title"]) == (CALL_LINE, "make @twice cheaper")
    assert "of it is at slow.cc:" in bound["how"]
