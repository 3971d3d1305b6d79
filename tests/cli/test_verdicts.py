"""What each run's page says of it, when a script makes several."""

import re
import sys
from html import unescape
from pathlib import Path

import pytest

import herdsim
from support.command import herdsim_command
from support.report_runs import chain, doubling

CASES = Path(__file__).parents[1] / "cases"
OPENING = f"""
import numpy as np
from air.backend.xrt import XRTBackend
from air.backend.xrt_runner import XRTRunner
from air.ir import Module
ones = np.ones((1, 1, 64), np.int32)
def check(factor): XRTRunner().run_test(Module.parse({doubling()!r}), [ones], [ones * factor])
def unchecked(): XRTBackend().compile_and_load(Module.parse({doubling()!r}))(ones, ones)
def too_large(): XRTBackend().compile(Module.parse({chain([20_000])!r}))
"""


@pytest.fixture
def pages(tmp_path, monkeypatch):
    """Runs the lines as a script, and gives its pages in order."""
    monkeypatch.chdir(tmp_path)

    def pages(lines, name="page{run}.html", command="run", options=()):
        Path("script.py").write_text(OPENING + lines)
        program = ["script.py"] if command == "run" else ["--", sys.executable, "script.py"]
        herdsim_command(command, "--report", name, *options, *program)
        return [unescape(path.read_text(encoding="utf-8")) for path in sorted(tmp_path.glob("*.html"))]

    return pages


def verdict(page):
    return re.search('id="verdict"[^>]*>(.*?)<', page)[1]


@pytest.mark.parametrize(
    ("lines", "options", "verdicts"),
    [
        ("check(2)", [], ["Passed"]),
        ("check(2)", ["--timing-only"], ["Outputs not checked"]),
        ("check(2); unchecked()", [], ["Passed", "Outputs not checked"]),
        ("unchecked(); unchecked(); assert False", [], ["Outputs not checked", "Failed: script"]),
        ("check(3); check(3)", [], ["Failed: mismatch"] * 2),
        ("check(2); too_large()", [], ["Passed", "Failed: out-of-memory"]),
        ("check(2); check(2)", ["--max-cycles", 1], ["Failed: over-budget"] * 2),
    ],
)
def test_each_run_has_its_own_verdict(pages, lines, options, verdicts):
    assert list(map(verdict, pages(lines, options=options))) == verdicts


@pytest.mark.parametrize("command", ["run", "exec"])
def test_an_error_is_shown_on_the_page_of_its_run_and_named_on_the_others(pages, command):
    found = pages("check(2); check(3); check(2)", command=command)
    assert list(map(verdict, found)) == ["Passed", "Failed: mismatch", "Passed"]
    assert ["error: mismatch" in page for page in found] == [False, True, False]
    assert ["Run 2 failed (mismatch)" in page for page in found] == [True, False, True]


def test_the_only_page_hides_no_error_of_an_earlier_run(pages):
    (page,) = pages("check(3); check(2)", "page.html")
    assert verdict(page) == "Passed"
    assert "The script failed" in page
    assert page.index("Elsewhere in the script") < page.index("error: mismatch")


def test_a_failed_compile_does_not_stand_over_the_figures_of_an_earlier_run(pages):
    (page,) = pages("check(2); too_large()", "page.html")
    assert verdict(page) == "Failed: out-of-memory"
    assert "<dl>" not in page
    assert "Runs of the script" in page


def test_a_command_that_fails_by_itself_fails_its_page(pages):
    (page,) = pages("unchecked(); raise SystemExit(4)", command="exec")
    assert verdict(page) == "Failed: the command ended with status 4"


def test_a_race_comes_before_the_bottleneck_and_names_its_lines(tmp_path):
    result = herdsim.run(CASES / "missing_token.mlir")
    result.write_report(tmp_path / "a.html")
    page = unescape((tmp_path / "a.html").read_text(encoding="utf-8"))
    assert page.index("warning: race") < page.index(result.bottleneck)
    assert re.search(r"at line \d+ reads them", page) and re.search(r"at line \d+ writes them", page)
