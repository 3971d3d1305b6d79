import json
import os
import re
from pathlib import Path

import pytest

from support.air_text import alloc, dma, in_herd
from support.command import herdsim_command
from support.manual import DOCS, blocks
from support.real_mlir import OPT, needs_mlir

HOST, TILE = "memref<4x8xi32>", "memref<8xi32, 2>"
GOOD = in_herd(
    alloc("p", TILE)
    + "".join(
        dma("%p", TILE, f"%a[{row}, 0] [1, 8] [8, 1]", HOST)
        + f"linalg.add ins(%p, %p : {TILE}, {TILE}) outs(%p : {TILE})\n"
        + dma(f"%b[{row}, 0] [1, 8] [8, 1]", HOST, "%p", TILE)
        for row in range(4)
    ),
    a=HOST,
    b=HOST,
)
WRONG_ROW = GOOD.replace("%a_h[2, 0]", "%a_h[1, 0]")
PAST_THE_END = GOOD.replace("%a_h[3, 0]", "%a_h[4, 0]")
UNREADABLE = GOOD.replace("linalg.add", "airrt.add")
TWO_ROWS = """!host = memref<2x8xi32>
!tile = memref<8xi32, 2>
func.func @copy(%a: !host, %b: !host) {
  %c1 = arith.constant 1 : index
  air.herd tile (%x, %y) in (%nx=%c1, %ny=%c1) args(%in=%a, %out=%b) : !host, !host {
    %p = memref.alloc() : !tile
    air.dma_memcpy_nd (%p[] [] [], %in[0, 0] [1, 8] [8, 1]) : (!tile, !host)
    air.dma_memcpy_nd (%out[0, 0] [1, 8] [8, 1], %p[] [] []) : (!host, !tile)
    air.dma_memcpy_nd (%p[] [] [], %in[ROW, 0] [1, 8] [8, 1]) : (!tile, !host)
    air.dma_memcpy_nd (%out[1, 0] [1, 8] [8, 1], %p[] [] []) : (!host, !tile)
    memref.dealloc %p : !tile
  }
  return
}
"""


def bisect(folder, *words):
    done = herdsim_command("bisect", *words, "--json", folder / "report.json")
    return done, json.loads((folder / "report.json").read_text())


def bisect_dumps(folder, *texts):
    """The files are numbered so that their order as text is not their order."""
    (folder / "dumps").mkdir()
    for number, text in enumerate(texts):
        (folder / "dumps" / f"pass_{number + 8}.mlir").write_text(text)
    return bisect(folder, folder / "dumps")


def test_the_stage_that_is_broken_on_purpose_is_named_with_its_elements_and_lines(tmp_path):
    done, report = bisect_dumps(tmp_path, GOOD, GOOD, WRONG_ROW, WRONG_ROW)
    assert (done.exit_code, report["first_change"]) == (1, 2)
    assert "The first change is at stage 2, pass_10.mlir" in done.output
    (found,) = report["stages"][2]["diagnostics"]
    assert "8 of 32 elements of argument 1 (b) differ" in found["message"] and "[2, 0] is" in found["message"]
    lines = WRONG_ROW.split("\n")
    assert "[2, 0]" in lines[found["line"] - 1] and "[1, 0]" in lines[found["related"][0]["line"] - 1]
    assert report["stages"][3]["change"] is None


def test_a_change_of_verdict_counts(tmp_path):
    done, report = bisect_dumps(tmp_path, GOOD, PAST_THE_END)
    assert (done.exit_code, report["stages"][1]["verdict"]) == (1, ["error[out-of-bounds]"])


def test_a_new_warning_is_named_and_does_not_hide_a_later_fault(tmp_path):
    def pinned(text):
        return re.sub(r"(air\.herd.*) \{", r"\1 attributes {x_loc = 0, y_loc = 99} {", text)

    done, report = bisect_dumps(tmp_path, GOOD, pinned(GOOD), pinned(WRONG_ROW))
    assert (done.exit_code, report["first_change"]) == (1, 1)
    assert "A worse one follows at stage 2" in done.output
    (tmp_path / "dumps" / "pass_10.mlir").unlink()
    assert bisect(tmp_path, tmp_path / "dumps")[0].exit_code == 0


def test_stages_that_cannot_run_are_listed_and_passed_over(tmp_path):
    done, report = bisect_dumps(tmp_path, GOOD, UNREADABLE, WRONG_ROW)
    assert report["first_change"] == 2 and "airrt.add" in report["stages"][1]["not_run"]["message"]
    assert "Stages that could not run: 1." in done.output and "the cause may lie there" in done.output


@pytest.mark.parametrize(("last", "status"), [(GOOD, 0), (UNREADABLE, 3)])
def test_no_change_needs_two_stages_that_ran(last, status, tmp_path):
    assert bisect_dumps(tmp_path, GOOD, last)[0].exit_code == status


def test_a_log_of_dumps_keeps_its_line_numbers(tmp_path):
    stages = {"CSE (cse)": GOOD, "Broken (broken)": PAST_THE_END}
    log = "".join(f"// -----// IR Dump After {name} //----- //\n{text}" for name, text in stages.items())
    (tmp_path / "log.mlir").write_text(log)
    stage = bisect(tmp_path, tmp_path / "log.mlir")[1]["stages"][1]
    assert stage["name"] == "After Broken (broken)"
    assert "[4, 0]" in log.split("\n")[stage["diagnostics"][0]["line"] - 1]


@needs_mlir
def test_each_pass_of_a_pipeline_is_a_stage(tmp_path, monkeypatch):
    """The tool is mlir-opt, with a fault put into its pass cse."""
    tool = tmp_path / "mlir-opt"
    tool.write_text(
        f'#!/bin/sh\n{OPT} "$@" || exit\ncase "$*" in *"(cse)"*) sed -i s/arith.addi/arith.muli/ "$3";; esac\n'
    )
    tool.chmod(0o755)
    monkeypatch.setenv("HERDSIM_AIR_OPT", str(tool))
    (tmp_path / "double.mlir").write_text(GOOD)
    pipeline = "builtin.module(func.func(convert-linalg-to-loops,cse),canonicalize)"
    done, report = bisect(tmp_path, tmp_path / "double.mlir", "--pipeline", pipeline)
    names = ["the input", "func.func(convert-linalg-to-loops)", "func.func(cse)", "canonicalize"]
    assert [stage["name"] for stage in report["stages"]] == names
    assert (done.exit_code, report["first_change"]) == (1, 2)
    changed = report["stages"][2]["diagnostics"][0]["related"]
    assert any("linalg.add" in GOOD.split("\n")[place["line"] - 1] for place in changed)


def test_one_module_needs_a_pipeline(tmp_path):
    (tmp_path / "double.mlir").write_text(GOOD)
    done = herdsim_command("bisect", tmp_path / "double.mlir")
    assert done.exit_code == 2 and "--pipeline" in done.output


def test_the_manual_shows_real_output(tmp_path, monkeypatch):
    """HERDSIM_UPDATE_DOCS=1 writes the output into the page."""
    monkeypatch.chdir(tmp_path)
    Path("dumps").mkdir()
    for name, row in {"1_input": 1, "2_cse": 1, "3_fold": 0}.items():
        Path("dumps", f"{name}.mlir").write_text(TWO_ROWS.replace("ROW", str(row)))
    page, real = (
        DOCS / "real-compiler.md",
        f"$ herdsim bisect dumps\n{herdsim_command('bisect', 'dumps').output}",
    )
    if os.environ.get("HERDSIM_UPDATE_DOCS"):
        page.write_text(page.read_text("utf-8").replace(blocks(page, "console")[0], real), "utf-8")
    assert blocks(page, "console") == [real]


SCRIPT = """import numpy as np
from air.backend.xrt_runner import XRTRunner
from air.ir import Module
from air.passmanager import PassManager
module, data = Module.parse(open("double.mlir").read()), np.arange(32, dtype=np.int32).reshape(4, 8)
PassManager.parse("builtin.module(cse,canonicalize)").run(module.operation)
XRTRunner().run_test(module, [data], [2 * data])
"""


@needs_mlir
def test_a_script_s_own_passes_are_stages(tmp_path, monkeypatch):
    monkeypatch.setenv("HERDSIM_AIR_OPT", OPT)
    monkeypatch.chdir(tmp_path)
    Path("double.mlir").write_text(GOOD)
    Path("run.py").write_text(SCRIPT)
    done, report = bisect(tmp_path, "run.py", "--pipeline", "convert-linalg-to-loops")
    names = ["the input", "cse", "canonicalize", "convert-linalg-to-loops"]
    assert [stage["name"] for stage in report["stages"] if stage["cycles"]] == names
    assert (done.exit_code, report["first_change"]) == (0, None)


@needs_mlir
@pytest.mark.parametrize(("lacking", "advice"), [("air-dependency", "install"), ("nonsense", "spelling")])
def test_a_pass_that_the_tool_lacks_clears_none_of_the_later_ones(lacking, advice, tmp_path, monkeypatch):
    monkeypatch.setenv("HERDSIM_AIR_OPT", OPT)
    monkeypatch.chdir(tmp_path)
    Path("double.mlir").write_text(GOOD)
    done, report = bisect(tmp_path, "double.mlir", "--pipeline", f"cse,{lacking},canonicalize")
    assert done.exit_code == 3 and advice in done.output
    assert [stage["not_run"]["file"] for stage in report["stages"][2:]] == ["double.mlir"] * 2


@needs_mlir
def test_a_script_s_pass_that_fails_is_shown_at_its_line(tmp_path, monkeypatch):
    monkeypatch.setenv("HERDSIM_AIR_OPT", OPT)
    monkeypatch.chdir(tmp_path)
    Path("double.mlir").write_text(GOOD)
    Path("run.py").write_text(SCRIPT.replace("canonicalize", "transform-interpreter"))
    done, report = bisect(tmp_path, "run.py")
    assert (done.exit_code, report["first_change"]) == (1, 2)
    assert "run.py:6" in done.output and "click" not in done.output


def test_the_report_cannot_replace_a_dump(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.mlir").write_text(GOOD)
    done = herdsim_command("bisect", tmp_path, "--json", tmp_path / "b.mlir")
    assert (done.exit_code, (tmp_path / "b.mlir").read_text()) == (2, GOOD)
