"""The bundled examples, run by name through the command line."""

import json

import pytest
from click.testing import CliRunner

from herdsim.cli import cli

KIB = 1024

# What each example moves with its default flags, worked out from its sizes.
TRAFFIC = {
    "segment_alloc": {"L3->L2": 32 * KIB, "L2->L1": 32 * KIB, "L1->L3": 32 * KIB},
    "async_tokens": {"L3->L2": 16 * KIB, "L2->L1": 16 * KIB, "L1->L3": 16 * KIB},
    "vector_add": {"L3->L1": 512 * KIB, "L1->L3": 256 * KIB},
    "scale_kernel": {"L3->L1": 128 * KIB, "L1->L3": 128 * KIB},
    "tiled_copy": {"L3->L1": 256 * KIB, "L1->L3": 256 * KIB},
    "transpose": {"L3->L1": 128 * KIB, "L1->L3": 128 * KIB},
    "channel_pipeline": {"L3->L1": 64 * KIB, "L1->L1": 128 * KIB, "L1->L3": 64 * KIB},
    "broadcast": {"L3->L1": (128 + 4 * 4) * KIB, "L1->L3": 128 * KIB},
    "cascade_reduction": {"L3->L1": 16 * KIB, "L1->L1": 12 * KIB, "L1->L3": 4 * KIB},
    "gemm": {"L3->L2": 2048 * KIB, "L2->L1": 8192 * KIB, "L1->L2": 1024 * KIB, "L2->L3": 1024 * KIB},
    "iron_vector_add": {"L3->L1": 512 * KIB, "L1->L3": 256 * KIB},
    "iron_gemm": {"L3->L2": 3072 * KIB, "L2->L1": 12288 * KIB, "L1->L2": 1024 * KIB, "L2->L3": 1024 * KIB},
}
SMALL_GEMM = "--m 64 --n 96 --k 128 --tile-m 16 --tile-n 24 --tile-k 32 --panel-k 64 --herd-m 2 --herd-n 2"


@pytest.fixture
def run(tmp_path):
    def run(name, device, flags=""):
        report = tmp_path / "report.json"
        arguments = ["run", name, "--device", device, "--json", str(report), "--", *flags.split()]
        return CliRunner().invoke(cli, arguments), json.loads(report.read_text())

    return run


def assert_clean(outcome, report):
    assert outcome.exit_code == 0, outcome.output
    assert "PASS!" in outcome.output
    assert [entry["message"] for entry in report["diagnostics"]] == []


@pytest.mark.parametrize("device", ["npu1", "npu2"])
@pytest.mark.parametrize("name", TRAFFIC)
def test_an_example_passes_and_moves_what_it_should(run, name, device):
    outcome, report = run(name, device)
    assert_clean(outcome, report)
    (only_run,) = report["runs"]
    assert only_run["bytes_moved"] == TRAFFIC[name]


@pytest.mark.parametrize(
    ("name", "device", "flags"),
    [
        ("gemm", "npu1", SMALL_GEMM),
        ("gemm", "npu1", f"{SMALL_GEMM} --dtype i8"),
        ("gemm", "npu2", f"{SMALL_GEMM} --dtype i16"),
        ("gemm", "npu2", "--m 256 --n 128 --k 64 --tile-m 32 --tile-n 32 --herd-m 8"),
        (
            "iron_gemm",
            "npu2",
            "--m 192 --n 256 --k 32 --tile-m 16 --tile-n 16 --tile-k 16 --columns 8 --dtype i8",
        ),
        ("tiled_copy", "npu1", "--rows 24 --columns 70 --tile-rows 8 --tile-columns 10"),
        ("transpose", "npu2", "--rows 64 --columns 24 --tile 8"),
        ("channel_pipeline", "npu1", "--chunks 3 --chunk 50"),
        ("broadcast", "npu2", "--cores 8 --rows-per-core 2 --columns 64"),
        ("cascade_reduction", "npu2", "--cores 8 --columns 64"),
    ],
)
def test_other_sizes_pass(run, name, device, flags):
    assert_clean(*run(name, device, flags))


@pytest.mark.parametrize(
    ("flags", "status", "code"),
    [
        ("--m 500", 1, "invalid"),
        ("--tile-m 128 --tile-n 128 --tile-k 128", 1, "out-of-memory"),
        ("--herd-m 8", 1, "does-not-fit"),
        ("--tile-k 0", 2, "input"),
    ],
)
def test_a_gemm_that_cannot_work_is_refused_with_its_reason(run, flags, status, code):
    outcome, report = run("gemm", "npu1", flags)
    assert (outcome.exit_code, report["diagnostics"][0]["code"]) == (status, code)
    assert report["diagnostics"][0]["file"].endswith("gemm.py")
