"""The commands and snippets on the manual's reference pages run as they are printed."""

import csv
import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import herdsim
from herdsim.air.dialects.air import dma_memcpy_nd
from herdsim.air.ir import Module
from support.command import herdsim_command
from support.manual import DOCS, blocks

RETURNS_A_BUFFER = """
func.func private @make() -> memref<8xi32, 2> {
  %made = memref.alloc() : memref<8xi32, 2>
  return %made : memref<8xi32, 2>
}
func.func @main() {
  %got = func.call @make() : () -> memref<8xi32, 2>
  return
}
"""

RELU = """
import numpy as np
from air import api as air
from air.backend.xrt_runner import XRTRunner

A, B = (air.tensor([256], air.bf16) for _ in range(2))
launch = air.launch(name="relu")
relu = air.extern("relu_bf16", object="relu.o", scalars=[air.i32])


@launch.body
def _():
    herd = air.herd(range(1), shape=[1])

    @herd.body
    def _(i):
        a = air.alloc([256], air.bf16, scope=herd.private())
        b = air.alloc([256], air.bf16, scope=herd.private())
        air.ops.load(a, A[:])
        relu(a, b, 256)
        air.ops.store(b, B[:])


x = np.arange(-128, 128).astype(air.bf16.np_dtype)
XRTRunner().run_test(launch.build(), inputs=[x], expected_outputs=[np.where(x > 0, x, 0 * abs(x))])
"""

GEMM = """
import numpy as np
from ml_dtypes import bfloat16
from herdsim.programs.gemm import build

a = b = np.ones((512, 512), bfloat16)
c = np.full((512, 512), 512, np.float32)
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def follow(page):
    """Run the shell commands of a page, and return what the last one printed."""
    for line in "".join(blocks(DOCS / page, "sh")).splitlines():
        done = herdsim_command(*shlex.split(line)[1:])
        assert done.exit_code == 0, done.output
    return done.stdout


def test_the_sweep():
    assert "8 points" in follow("sweeps.md")
    rows = list(csv.DictReader(Path("gemm.csv").read_text().splitlines()))
    assert rows[0]["checked"] == "true"
    assert [
        name for name in rows[0] if ":" not in name and f"`{name}`" not in (DOCS / "sweeps.md").read_text()
    ] == ["format"]


def test_the_comparison():
    follow("reports.md")
    assert json.loads(Path("change.json").read_text())["runs"][0]["time"]["cycles"]["change"] < 0


def test_the_budget_of_one_program():
    assert follow("ci.md").startswith("PASS!")


def test_the_budget_of_a_test():
    Path("test_gemm.py").write_text(GEMM + blocks(DOCS / "ci.md", "python")[0])
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--herdsim"], capture_output=True, text=True, check=False
    )
    assert "1 passed" in done.stdout, done.stdout


def test_the_stand_in_and_the_costs():
    Path("design.py").write_text(RELU)
    Path("stand_ins.py").write_text(blocks(DOCS / "kernels.md", "python")[0])
    Path("mine.toml").write_text('extends = "npu2"\n' + blocks(DOCS / "kernels.md", "toml")[0])
    assert "error[unknown-kernel]" in herdsim_command("run", "design.py").stderr
    done = herdsim_command("run", "design.py", "--kernels", "stand_ins.py", "--device", "mine.toml")
    assert (done.exit_code, done.stdout[:5]) == (0, "PASS!")


def test_the_passes():
    Path("design.mlir").write_text(RETURNS_A_BUFFER)
    assert "memref.dealloc" in follow("passes.md")
    module = Module.parse(RETURNS_A_BUFFER)
    exec(
        blocks(DOCS / "passes.md", "python")[0],
        {"herdsim": herdsim, "module": module, "dma_memcpy_nd": dma_memcpy_nd},
    )
    assert "-> memref" not in str(module)
