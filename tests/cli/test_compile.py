import json
from pathlib import Path

import pytest

from support.command import herdsim_command, run_with_report

CASES = Path(__file__).parents[1] / "cases"


def test_the_listing_goes_tile_by_tile():
    listing = herdsim_command("compile", CASES / "segment_alloc.mlir", "--device", "npu1").stdout
    for line in (
        "shim (0, 0)\n  MM2S 0: a -> stage (line 15)\n    +0 length 128, <8, 32> <16, 1>\n",
        "memtile (0, 1): 512 of 524,288 bytes\n  0x00000       512  stage: 8x16xi32\n",
        "core (0, 2): 2,048 of 65,536 bytes\n  0x00000     1,024  stack\n  0x00400       512  src: 8x16xi32\n",
    ):
        assert line in listing


def test_a_script_is_compiled_without_being_run():
    done = herdsim_command("compile", "segment_alloc", "--json")
    assert "PASS!" not in done.output
    assert [tile["kind"] for tile in json.loads(done.stdout)["tiles"]] == ["shim", "memtile", "core"]


@pytest.mark.parametrize(
    ("case", "status", "code"),
    [
        ("l1_without_room_for_stack", 1, "out-of-memory"),
        ("shim_channels_exhausted", 0, "channel-limit"),
        ("stranded_data", 0, "stranded-data"),
    ],
)
def test_static_checks_need_no_run(case, status, code):
    done = herdsim_command("compile", CASES / f"{case}.mlir")
    assert done.exit_code == status
    assert f"[{code}]" in done.stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.replace('"format": 2', '"format": 3', 1), "reads formats 1 to 2"),
        (lambda text: text.replace('"size_bytes": 2048', '"size_bytes": 4'), "damaged, or was edited"),
        (lambda text: text[: len(text) // 2], "not valid JSON"),
        (lambda text: '{"format": 1, "runs": []}', "not a saved program"),
    ],
)
def test_a_saved_program_that_was_changed_is_refused(tmp_path, change, cause):
    saved = tmp_path / "program.json"
    herdsim_command("compile", CASES / "segment_alloc.mlir", "-o", saved)
    saved.write_text(change(saved.read_text()))
    done = herdsim_command("run", saved)
    assert done.exit_code == 2
    assert cause in done.stderr


def test_a_saved_program_keeps_its_device(tmp_path):
    saved = tmp_path / "program.json"
    herdsim_command("compile", CASES / "gemm.mlir", "--device", "npu1", "-o", saved)
    assert "on npu1" in herdsim_command("run", saved).stdout
    assert [herdsim_command("run", saved, "--device", name).exit_code for name in ("npu1", "npu2")] == [0, 2]


def test_opt_prints_a_fixed_point_and_runs_passes(tmp_path):
    first = herdsim_command("opt", CASES / "tensors_in_a_core.mlir").stdout
    (tmp_path / "again.mlir").write_text(f"{first}// -----\n{first}")
    assert (
        herdsim_command("opt", "--split-input-file", tmp_path / "again.mlir").stdout
        == f"{first}// -----\n{first}"
    )
    assert (
        "tensor"
        not in herdsim_command("opt", CASES / "tensors_in_a_core.mlir", "--pass", "one-shot-bufferize").stdout
    )
    assert herdsim_command("opt", CASES / "gemm.mlir", "--pass", "nonesuch").exit_code == 2


def test_json_goes_to_the_terminal_or_to_a_file(tmp_path):
    source = CASES / "gemm.mlir"
    assert "memtile (" in herdsim_command("compile", source, "--json", tmp_path / "program.json").stdout
    for words in (["--json", source], [source, "--json"]):
        assert herdsim_command("compile", *words).stdout == (tmp_path / "program.json").read_text()
    assert herdsim_command("compile", "--json").exit_code == 2


def test_a_saved_program_outlives_a_change_of_its_preset(tmp_path):
    (tmp_path / "older.toml").write_text('extends = "npu2"\nname = "npu2"\nclock_hz = 1e9\n')
    saved = tmp_path / "saved.json"
    herdsim_command("compile", "vector_add", "--device", tmp_path / "older.toml", "-o", saved)
    done, report = run_with_report(tmp_path, saved, "--device", "npu2")
    assert (done.exit_code, report["runs"][0]["clock_hz"]) == (0, 1e9)
    assert "device" in [entry["code"] for entry in report["diagnostics"]]
