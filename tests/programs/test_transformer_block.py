import pytest

from support.command import run_with_report

BLOCK = ["project", "attention", "merge", "widen", "narrow"]


@pytest.mark.parametrize(("device", "blocks"), [("npu1", 1), ("npu2", 3)])
def test_it_agrees_with_numpy_and_leaves_no_files(tmp_path, monkeypatch, device, blocks):
    monkeypatch.chdir(tmp_path)
    done, report = run_with_report(
        tmp_path, "transformer_block", "--device", device, "--", "--blocks", blocks
    )
    assert (done.exit_code, "PASS!" in done.output, report["diagnostics"]) == (0, True, [])
    assert [run["function"] for run in report["runs"]] == BLOCK * blocks
    assert [path.name for path in tmp_path.iterdir()] == ["report.json"]


def test_a_timing_only_run_checks_nothing_and_takes_as_long(tmp_path):
    _, full = run_with_report(tmp_path, "transformer_block", "--", "--blocks", 1)
    done, timed = run_with_report(tmp_path, "transformer_block", "--timing-only", "--", "--blocks", 1)
    assert (done.exit_code, "PASS!" in done.output) == (0, False)
    assert timed["total"] == full["total"]
