"""Follows docs/tutorial.md, and checks what it claims. HERDSIM_UPDATE_DOCS=1 writes the outputs into the page."""

import contextlib
import json
import os
import re
import shlex
from itertools import pairwise
from pathlib import Path

import pytest

from support.command import herdsim_command
from support.manual import DOCS, blocks

PAGE = DOCS / "tutorial.md"
FLAGS = {"more-cores": "cores", "longer-runs": "width", "fewer-tasks": "width", "wider-vectors": "lanes"}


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
def rounds(folder):
    """Follow the first advice while it gains a tenth, and the page has a flag for it."""
    flags, found = {}, []
    for _ in range(6):
        words = " ".join(f"--{name} {value}" for name, value in flags.items())
        with contextlib.chdir(folder):
            herdsim_command("advise", "blend.py", "--json", "advice.json", "--", *words.split())
        found.append((words, report := json.loads((folder / "advice.json").read_text())))
        first = next(iter(report["advice"]), None)
        if (
            not first
            or first["verdict"] != "advice"
            or first["kind"] not in FLAGS
            or first["gain_share"] < 0.1
        ):
            return found
        for name in (FLAGS[kind] for kind in (first["kind"], first["with_kind"]) if kind):
            flags[name] = (
                4 * flags.get(name, 16) if name == "width" else int(re.search(r"\d+", first["title"])[0])
            )
    pytest.fail("the advice does not come to an end")


@pytest.fixture(scope="module")
def commands(rounds):
    """Those of each block. The flags of the tuned design come from the advice, and not from the page."""
    found = [[shown.split("\n")[0]] for shown in blocks(PAGE, "console")]
    found[3] = [f"$ herdsim advise blend.py -- {flags}" for flags, _ in rounds[1:]]
    found[4] = [f"{found[4][0].partition(' -- ')[0]} -- {rounds[-1][0]}"]
    return found


@pytest.fixture(scope="module")
def outcomes(folder, commands):
    with contextlib.chdir(folder):
        return [[herdsim_command(*shlex.split(command)[2:]) for command in block] for block in commands]


@pytest.fixture(scope="module")
def steps(outcomes):
    return [block[-1] for block in outcomes]


def test_the_page_shows_the_real_output(commands, outcomes):
    real = []
    for shown, given, dones in zip(blocks(PAGE, "console"), commands, outcomes, strict=True):
        # Three dots stand for the standard output, before the diagnostics.
        outputs = (f"...\n{done.stderr}" if shown.split("\n")[1] == "..." else done.output for done in dones)
        real.append("\n".join(f"{command}\n{output}" for command, output in zip(given, outputs, strict=True)))
        if os.environ.get("HERDSIM_UPDATE_DOCS"):
            PAGE.write_text(PAGE.read_text().replace(f"console\n{shown}```", f"console\n{real[-1]}```"))
    assert blocks(PAGE, "console") == real


def test_only_the_broken_kernels_fail(steps):
    assert [done.exit_code for done in steps] == [0, 1, 0, 0, 0, 0, 0, 0, 1]
    assert [step for step, done in enumerate(steps) if done.stdout.startswith("PASS!")] == [0, 2, 3, 4, 7]
    assert "blend.cc:7: error[out-of-bounds]: @blend_tile writes element 128" in steps[8].stderr


def test_each_round_gains_what_the_one_before_promised(rounds):
    assert len(rounds) > 1
    for (_, before), (_, after) in pairwise(rounds):
        first, real = before["advice"][0], before["designs"][0]["cycles"] - after["designs"][0]["cycles"]
        # A wider tile also means fewer trips on the cores, which the bound for longer runs leaves out.
        assert real >= 0.7 * first["gain_cycles"]
        assert first["is_bound"] or real == pytest.approx(first["gain_cycles"], rel=0.02)
    assert all(entry["kind"] == "main-work" or entry["gain_share"] < 0.1 for entry in rounds[-1][1]["advice"])


def test_tensors_with_the_same_fault_share_a_sentence(rounds):
    first = rounds[0][1]["advice"][0]
    assert len(first["also_at"]) > first["how"].count("The runs of") == 1


def test_the_diagnosis_names_the_store_and_the_columns_that_it_misses(folder, steps):
    line = 1 + (folder / "broken.py").read_text().partition("C[rows, 0:W]")[0].count("\n")
    assert f"broken.py:{line}: error[mismatch]" in steps[1].stderr
    assert re.search(r"note\[unwritten-output\].*\[0:512, 16:512\] of the output C\n", steps[1].stderr)


def test_the_tuned_design_is_within_the_expected_error_of_the_sweep_s_fastest(folder, steps):
    latencies = re.findall(r"^[ *]+\d+ +\d+ +\d+ +([\d.]+) .* passed$", steps[6].stdout, re.MULTILINE)
    tuned = run_of(folder / "after.json")
    assert tuned["latency_us"] <= min(map(float, latencies)) * (1 + (tuned["expected_error"]["p90"] or 0.1))
    assert re.search(r"refused +512 .*L1", steps[6].stdout)
    assert (folder / "sweep.png").read_bytes().startswith(b"\x89PNG")


def test_the_tuned_design_is_faster(folder, steps):
    before, after = (run_of(folder / name) for name in ("before.json", "after.json"))
    assert before["cycles"] / after["cycles"] > 1.5
    assert f"{before['cycles'] - after['cycles']:,} fewer cycles" in steps[5].stdout
    page = (folder / "after.html").read_text("utf-8")
    assert f"{after['cycles']:,}" in page
    assert after["expected_error"]["text"] in page
    waits = [track["input_cycles"] for track in after["activity"] if track["kind"] == "core"]
    assert waits[-1] > 1.5 * waits[0]


def run_of(report: Path):
    return json.loads(report.read_text())["runs"][0]
