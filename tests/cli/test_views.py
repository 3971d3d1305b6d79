"""--plot, --trace and --report."""

import json
import subprocess
import sys

import pytest

from support.command import codes, herdsim_command, run_with_report
from support.report_runs import chain, doubling, starved

SCRIPT = """\
import numpy as np
from air.backend.xrt_runner import XRTRunner
from air.ir import Module

a = np.ones((1, 1, 64), np.int32)
for text in {texts!r}:
    XRTRunner().run_test(Module.parse(text), inputs=[a], expected_outputs=[{factor} * a])
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "double.mlir").write_text(doubling())
    (tmp_path / "two.py").write_text(SCRIPT.format(texts=[doubling(1), doubling(5)], factor=2))
    return tmp_path


def written(folder):
    return sorted({path.name for path in folder.iterdir()} - {"double.mlir", "two.py", "bad.mlir", "bad.py"})


def test_all_three_are_written(folder):
    done = herdsim_command("run", "double.mlir", "--plot", "a.png", "--trace", "a.json", "--report", "a.html")
    assert (done.exit_code, written(folder)) == (0, ["a.html", "a.json", "a.png"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--plot", "a.jpg"], ".png, .svg or .pdf"),
        (["--plot", ""], ".png, .svg or .pdf"),
        (["--trace", "a.txt"], ".json or .json.gz"),
        (["--report", "two.py"], ".html or .htm"),
        (["--report", "none/a.html"], "folder does not exist"),
        (["--trace", "a.json", "--save", "a.json"], "overwrite another output"),
        (["--report", "a.html", "--plot", "none/{run}.png"], "folder does not exist"),
    ],
)
def test_a_bad_output_is_refused_before_the_run(folder, options, message):
    done = herdsim_command("run", "two.py", *options)
    assert (done.exit_code, done.stdout, written(folder)) == (2, "", [])
    assert message in done.stderr


def test_a_trace_never_replaces_a_saved_program(folder):
    (folder / "1.json").write_text("{}")
    for name in ("1.json", "{run}.json"):
        assert "overwrite an input" in herdsim_command("run", "1.json", "--trace", name).stderr
    assert (folder / "1.json").read_text() == "{}"


def test_a_file_shows_the_last_run_unless_it_is_numbered(folder):
    def traced(name):
        return json.loads((folder / name).read_text())["otherData"]["cycles"]

    done, report = run_with_report(folder, "two.py", "--trace", "last.json", "--report", "a.html")
    cycles = [run["cycles"] for run in report["runs"]]
    assert traced("last.json") == cycles[1] != cycles[0]
    assert "the last of 2 runs" in done.stderr
    assert "Runs of the script" in (folder / "a.html").read_text(encoding="utf-8")
    herdsim_command("run", "two.py", "--trace", "run{run}.json")
    assert [traced("run1.json"), traced("run2.json")] == cycles


def test_a_numbered_file_never_replaces_another_output(folder):
    done = herdsim_command("run", "two.py", "--trace", "{run}.json", "--json", "2.json")
    assert (done.exit_code, written(folder)) == (2, ["2.json"])
    assert codes(json.loads((folder / "2.json").read_text())) == ["input"]


@pytest.mark.parametrize(
    ("name", "text", "code", "files"),
    [
        ("bad.mlir", chain([20_000]), "out-of-memory", ["a.html"]),
        ("bad.mlir", "func.func <script>", "syntax", ["a.html"]),
        ("bad.mlir", starved(), "deadlock", ["a.html", "a.json"]),
        ("bad.py", SCRIPT.format(texts=[doubling()], factor=3), "mismatch", ["a.html", "a.json"]),
    ],
    ids=["memory", "syntax", "deadlock", "mismatch"],
)
def test_a_failed_run_has_a_report_with_its_verdict_and_source(folder, name, text, code, files):
    (folder / name).write_text(text)
    done = herdsim_command("run", name, "--report", "a.html", "--trace", "a.json")
    page = (folder / "a.html").read_text(encoding="utf-8")
    assert done.exit_code
    assert written(folder) == files
    assert ("a.json is not written" in done.stderr) == ("a.json" not in files)
    assert f"Failed: {code}" in page
    assert '<span class="at">' in page
    assert "<script>" not in page


def test_the_plot_of_a_deadlock_says_that_it_is_one(folder):
    (folder / "bad.mlir").write_text(starved())
    herdsim_command("run", "bad.mlir", "--plot", "a.svg")
    assert "deadlock at cycle" in (folder / "a.svg").read_text(encoding="utf-8")


def test_a_plain_run_does_not_import_the_views():
    check = "import sys, herdsim.cli.run; print([m for m in sys.modules if 'plot' in m or 'report.p' in m])"
    assert subprocess.run([sys.executable, "-c", check], capture_output=True, text=True).stdout == "[]\n"


def test_the_reports_of_more_runs_than_are_kept_whole_have_every_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "import herdsim\nfor n in range(6): herdsim.run('func.func @step%d() { return }' % n)"
    (tmp_path / "steps.py").write_text(text)
    names = [f"step{n}" for n in range(6)]
    herdsim_command("run", "steps.py", "--json", "r.json", "--report", "r.html")
    assert [run["function"] for run in json.loads((tmp_path / "r.json").read_text())["runs"]] == names
    assert all(name in (tmp_path / "r.html").read_text(encoding="utf-8") for name in names)
    herdsim_command("run", "steps.py", "--trace", "t{run}.json")
    traces = [json.loads((tmp_path / f"t{n}.json").read_text()) for n in range(1, 7)]
    assert [trace["otherData"]["function"] for trace in traces] == names
