import json

import pytest

import herdsim
from support.command import herdsim_command
from support.report_runs import doubling, run_text


def a_run(cycles, waiting, route, reserved):
    states = {"busy": 400, "input": waiting, "room": 0, "barrier": 0, "idle": cycles - 400 - waiting}
    return {
        "function": "main",
        "device": "npu2",
        "cycles": cycles,
        "latency_us": cycles / 100,
        "bytes_moved": {route: 2048},
        "memory": [{"level": "L1", "peak_bytes": 512, "reserved_bytes": size} for size in (reserved, 1024)],
        "activity": [{"name": "(0, 2) core", "kind": "core"} | {f"{k}_cycles": n for k, n in states.items()}],
        "a_key_from_the_future": True,
    }


SLOW, FAST = a_run(1000, 600, "L3->L1", 2048), a_run(500, 100, "L3->L2", 4096)


def report(*runs, diagnostics=(), version=1):
    return json.dumps({"format": version, "diagnostics": diagnostics, "runs": runs})


@pytest.fixture
def compare(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def compare(before, after, *options):
        (tmp_path / "a.json").write_text(before)
        (tmp_path / "b.json").write_text(after)
        return herdsim_command("compare", "a.json", "b.json", *options)

    return compare


def test_the_table(compare):
    done = compare(report(SLOW), report(FAST, diagnostics=[{"severity": "warning", "code": "race"}]))
    assert [" ".join(line.split()) for line in done.stdout.splitlines()] == [
        "main on npu2: 500 fewer cycles, 0.50 times as many",
        "before after change",
        "cycles 1,000 500 -500 -50.0%",
        "latency, us 10.00 5.00 -5.00 -50.0%",
        "cores (cycles are the mean of a core)",
        "in use 1 1 same",
        "busy 400 400 same",
        "waiting for input 600 100 -500 -83.3%",
        "stall cycles that changed most",
        "(0, 2) core 600 100 -500 -83.3%",
        "traffic",
        "L3->L1 2 KiB 0 B -2 KiB -100.0%",
        "L3->L2 0 B 2 KiB +2 KiB",
        "memory (the fullest tile)",
        "L1 peak 512 B 512 B same",
        "L1 reserved 2 KiB 4 KiB +2 KiB +100.0%",
        "",
        "warning[race]: 0 before, 1 after",
    ]


def test_several_runs_are_paired_in_order(compare, tmp_path):
    done = compare(report(SLOW, FAST, FAST), report(FAST, FAST), "--json", "c.json")
    data = json.loads((tmp_path / "c.json").read_text())
    assert (data["format"], data["run_count"]) == (1, {"before": 3, "after": 2})
    assert [run["time"]["cycles"]["change"] for run in data["runs"]] == [-500, 0]
    assert "run 2: main on npu2: the same number of cycles" in done.stdout
    assert "the rest are left out" in done.stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("<html>", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ("[1]", "no report"),
        ('{"traceEvents": []}', "no report"),
        (report(SLOW, version=2), "has format 2, and this herdsim reads format 1"),
        (report(SLOW | {"cycles": "many"}), "damaged at runs.0.cycles"),
        (report(SLOW | {"latency_us": float("nan")}), "damaged at runs.0.latency_us"),
        (report(), "its script ran no program"),
        (report(diagnostics=[{"severity": "error", "code": "deadlock"}]), "failed with deadlock"),
    ],
    ids=lambda text: text[:24],
)
def test_a_file_that_is_no_report_is_named(compare, tmp_path, text, message):
    done = compare(report(SLOW), text, "--json", "c.json")
    assert (done.exit_code, done.stdout, (tmp_path / "c.json").exists()) == (2, "", False)
    assert done.stderr.startswith("b.json: error[input]")
    assert message in done.stderr


def test_a_report_is_never_overwritten(compare, tmp_path):
    assert compare(report(SLOW), report(FAST), "--json", "a.json").exit_code == 2
    assert (tmp_path / "a.json").read_text() == report(SLOW)


def test_names_cannot_steer_the_terminal(compare):
    assert "?[2J on npu2 -> main" in compare(report(SLOW | {"function": "\x1b[2J"}), report(FAST)).stdout


def test_results_compare_as_their_reports_do(tmp_path):
    single, double = run_text(doubling(), without=["double-buffer"]), run_text(doubling())
    (tmp_path / "a.json").write_text(report(single.to_dict()))
    data = herdsim.compare(single, double).to_dict()
    assert data == herdsim.compare(tmp_path / "a.json", double).to_dict()
    assert data["runs"][0]["memory"]["L1_reserved_bytes"] == {"before": 1536, "after": 2048, "change": 512}
    with pytest.raises(herdsim.InputError, match="a list cannot be compared"):
        herdsim.compare([single], double)


def test_long_reports_are_paired_by_name_and_their_totals_are_compared(compare, tmp_path):
    """Runs that went alike stand where the last of them ran, so one more dispatch changes their order."""
    up, down = SLOW | {"function": "up", "count": 100}, FAST | {"function": "down", "count": 100}

    def long_report(runs, dispatches):
        total = {"latency_us": 10.0 * dispatches, "dispatches": dispatches, "design_changes": dispatches - 1}
        total["expected_error"] = {"text": f"up to {dispatches // 10}%"}
        return json.dumps(json.loads(report(*runs)) | {"total": total})

    done = compare(long_report([up, down], 200), long_report([down, up], 400), "--json", "change.json")
    change = json.loads((tmp_path / "change.json").read_text())
    assert [list(run["function"].values()) for run in change["runs"]] == [["up", "up"], ["down", "down"]]
    assert change["run_count"] == {"before": 200, "after": 400}
    assert "latency, us 2,000.00 4,000.00 +2,000.00 +100.0%" in " ".join(done.stdout.split())
    assert "\nerror:  up to 20%; then up to 40%\n" in done.stdout
    assert list(change["total"]) == ["latency_us", "dispatches", "design_changes"]
