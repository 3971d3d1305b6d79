"""Follows docs/tutorial.md, and checks what it claims. HERDSIM_UPDATE_DOCS=1 writes the outputs into the page."""

import contextlib
import json
import os
import re
import shlex
from pathlib import Path

import pytest

from support.command import herdsim_command
from support.manual import DOCS, blocks

PAGE = DOCS / "tutorial.md"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorial")
    (script,), (kernel,) = blocks(PAGE, "python"), blocks(PAGE, "cpp")
    (folder / "blend.py").write_text(script)
    (folder / "blend.cc").write_text(kernel)
    for name, edit in zip(("broken.py", "calling.py"), blocks(PAGE, "diff"), strict=True):
        old, new = (line[1:] for line in edit.splitlines())
        (folder / name).write_text(script.replace(old, new))
    return folder


@pytest.fixture(scope="module")
def steps(folder):
    with contextlib.chdir(folder):
        return [herdsim_command(*shlex.split(shown.split("\n")[0])[2:]) for shown in blocks(PAGE, "console")]


def test_the_page_shows_the_real_output(steps):
    real = []
    for shown, done in zip(blocks(PAGE, "console"), steps, strict=True):
        command, following = shown.split("\n")[:2]
        # Three dots stand for the standard output, before the diagnostics.
        real.append(f"{command}\n" + (f"...\n{done.stderr}" if following == "..." else done.output))
        if os.environ.get("HERDSIM_UPDATE_DOCS"):
            PAGE.write_text(PAGE.read_text().replace(shown, real[-1]))
    assert blocks(PAGE, "console") == real


def test_only_the_broken_kernels_fail(steps):
    assert [done.exit_code for done in steps] == [0, 1, 0, 0, 0, 0, 1]
    assert [step for step, done in enumerate(steps) if done.stdout.startswith("PASS!")] == [0, 3, 5]
    assert "blend.cc:7: error[out-of-bounds]: @blend_tile writes element 128" in steps[6].stderr


def test_the_diagnosis_names_the_store_and_the_columns_that_it_misses(folder, steps):
    line = 1 + (folder / "broken.py").read_text().partition("C[rows, 0:W]")[0].count("\n")
    assert f"broken.py:{line}: error[mismatch]" in steps[1].stderr
    assert re.search(r"note\[unwritten-output\].*\[0:512, 16:512\] of the output C\n", steps[1].stderr)


def test_the_chosen_point_is_within_the_expected_error_of_the_fastest(folder, steps):
    rows = re.findall(r"^[ *]+\d+ +(\d+) +(\d+) +([\d.]+) .* passed$", steps[2].stdout, re.MULTILINE)
    latencies = {(int(width), int(cores)): float(latency) for width, cores, latency in rows}
    chosen = run_of(folder / "after.json")
    assert latencies[64, 8] == pytest.approx(chosen["latency_us"], abs=0.01)
    assert latencies[64, 8] <= min(latencies.values()) * (1 + chosen["expected_error"]["p90"])
    assert re.search(r"refused +512 .*L1", steps[2].stdout)
    assert (folder / "sweep.png").read_bytes().startswith(b"\x89PNG")


def test_the_tuned_design_is_faster_but_not_four_times(folder, steps):
    before, after = (run_of(folder / name) for name in ("before.json", "after.json"))
    assert 1.5 < before["cycles"] / after["cycles"] < 4
    assert f"{before['cycles'] - after['cycles']:,} fewer cycles" in steps[4].stdout
    page = (folder / "after.html").read_text("utf-8")
    assert f"{after['cycles']:,}" in page
    assert after["expected_error"]["text"] in page
    waits = [track["input_cycles"] for track in after["activity"] if track["kind"] == "core"]
    assert waits[-1] > 2 * waits[0]


def run_of(report: Path):
    return json.loads(report.read_text())["runs"][0]
