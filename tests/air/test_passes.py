"""PassManager and run_transform, with Debian's mlir-opt as the tool."""

import subprocess

import numpy as np
import pytest

import herdsim
from herdsim.air.backend.xrt_runner import XRTRunner
from herdsim.air.compiler.util import run_transform
from herdsim.air.ir import Module
from herdsim.air.passmanager import PassManager
from herdsim.simulator.diagnostics import HerdsimError, UnsupportedError
from support.air_text import alloc, dma, in_herd
from support.command import codes, run_with_report
from support.real_mlir import OPT, needs_mlir

pytestmark = needs_mlir
HOST, TILE = "memref<8x8xi32>", "memref<8x8xi32, 2>"
SQUARE = in_herd(
    alloc("tile", TILE)
    + dma("%tile", TILE, "%a", HOST)
    + f"linalg.mul ins(%tile, %tile : {TILE}, {TILE}) outs(%tile : {TILE})\n"
    + dma("%b", HOST, "%tile", TILE),
    a=HOST,
    b=HOST,
)
DATA = np.arange(64, dtype=np.int32).reshape(8, 8)
TILING = """module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %mul = transform.structured.match ops{["linalg.mul"]} in %root : (!transform.any_op) -> !transform.any_op
    %tiled, %loop = transform.structured.tile_using_for %mul tile_sizes [2, 0]
      : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.yield
  }
}"""


@pytest.fixture(autouse=True)
def only_mlir_opt(monkeypatch):
    monkeypatch.setenv("HERDSIM_AIR_OPT", OPT)


def transformed(text, pipeline):
    module = Module.parse(text)
    PassManager.parse(pipeline).run(module.operation)
    return module


def test_passes_change_the_module_in_place_and_it_still_runs():
    module = transformed(SQUARE, "builtin.module(func.func(convert-linalg-to-loops),canonicalize,cse)")
    assert "linalg.mul" not in str(module) and "arith.muli" in str(module)
    assert XRTRunner().run_test(module, [DATA], [DATA * DATA]) == 0


def test_a_transform_script_is_applied():
    module = Module.parse(SQUARE)
    run_transform(Module.parse(TILING), module)
    assert "scf.for" in str(module) and "memref<2x8xi32" in str(module)
    assert XRTRunner().run_test(module, [DATA], [DATA * DATA]) == 0


SCRIPT = """import numpy as np
from air.backend.xrt import XRTBackend
from air.dialects import arith, func, memref
from air.ir import *
from air.passmanager import PassManager
with Context(), Location.unknown():
    module, i32 = Module.create(), IntegerType.get_signless(32)
    with InsertionPoint(module.body):
        @func.FuncOp.from_py_func(MemRefType.get([4], i32))
        def main(out):
            at = arith.addi(arith.ConstantOp.create_index(2), arith.ConstantOp.create_index(3))
            memref.store(arith.constant(i32, 1), out, [at])
    PassManager.parse("builtin.module(PASSES)").run(module.operation)
XRTBackend().compile_and_load(module)(np.zeros(4, np.int32))
"""


def script_report(folder, passes):
    (folder / "script.py").write_text(SCRIPT.replace("PASSES", passes))
    done, report = run_with_report(folder, folder / "script.py")
    return done.exit_code, codes(report), report["diagnostics"][0]


def test_a_fault_in_what_comes_back_is_at_the_line_that_built_the_op(tmp_path):
    status, errors, found = script_report(tmp_path, "canonicalize")
    assert (status, errors, found["line"]) == (1, ["out-of-bounds"], 12)


def test_a_pass_that_the_tool_lacks_is_refused_where_it_is_run(tmp_path):
    status, errors, found = script_report(tmp_path, "canonicalise")
    assert (status, errors, found["line"]) == (3, ["unsupported"], 13)
    assert "canonicalise" in found["message"]


def test_the_tool_s_error_is_at_the_line_of_the_transform_script(tmp_path):
    path = tmp_path / "tiling.mlir"
    path.write_text(TILING.replace("linalg.mul", "air.herd"))
    with pytest.raises(HerdsimError) as raised:
        run_transform(Module.parseFile(str(path)), Module.parse(SQUARE))
    found = raised.value.diagnostic
    assert (found.code, found.location.file, found.location.line) == ("toolchain", str(path), 4)


def test_an_answer_is_worked_out_once(monkeypatch, tmp_path):
    monkeypatch.setenv("HERDSIM_CACHE", str(tmp_path))
    started, start = [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda *a, **k: started.append(a) or start(*a, **k))
    first, second = (str(transformed(SQUARE, "builtin.module(cse)")) for _ in range(2))
    assert first == second and len(started) == 1
    transformed(SQUARE.replace("linalg.mul", "linalg.add"), "builtin.module(cse)")
    assert len(started) == 2


def test_a_pass_of_air_needs_air_opt():
    with pytest.raises(UnsupportedError, match="`air-dependency` is part of MLIR-AIR's own compiler"):
        transformed(SQUARE, "builtin.module(cse,air-dependency)")


def test_with_no_tool_the_refusal_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.delenv("HERDSIM_AIR_OPT")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UnsupportedError) as raised:
        transformed(SQUARE, "builtin.module(cse)")
    assert "mlir-22-tools" in raised.value.diagnostic.hint


def test_a_module_that_herdsim_cannot_read_is_refused_only_when_it_is_run():
    text = "func.func @main(%a: i32) -> i32 { %b = arith.addi %a, %a : i32\n return %b : i32 }"
    module = transformed(text, "builtin.module(convert-arith-to-llvm)")
    assert "llvm.add" in str(module)
    with pytest.raises(UnsupportedError, match=r"llvm\.add"):
        herdsim.run(module, 1)
