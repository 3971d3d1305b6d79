"""Every way into a launch grid that could never be simulated ends in a `limit`, before the work starts."""

from pathlib import Path

import numpy as np
import pytest

from support.command import codes, herdsim_command, run_with_report
from support.sweeps import rows_of

SIDE = 10**12
GRID = """
func.func @main(%data: memref<64xi64>, %given: index) {{
  %fixed = arith.constant 1000000000000 : index
  %c0 = arith.constant 0 : index
  %first = memref.load %data[%c0] : memref<64xi64>
  %loaded = arith.index_cast %first : i64 to index
  air.launch (%i, %j) in (%rows=%{size}, %columns=%{size}) args(%a=%data) : memref<64xi64> {{
    air.segment args(%b=%a) : memref<64xi64> {{
      %t = memref.alloc() : memref<64xi64, 1>
      air.dma_memcpy_nd (%t[] [] [], %b[] [] []) : (memref<64xi64, 1>, memref<64xi64>)
      memref.dealloc %t : memref<64xi64, 1>
    }}
  }}
  return
}}"""
SCRIPT = """
import numpy as np
from air.backend.xrt import XRTBackend
XRTBackend().compile_and_load(open("fixed.mlir").read())(np.zeros(64, np.int64), 0)
"""


@pytest.fixture(autouse=True)
def _inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for size in ("fixed", "given", "loaded"):
        Path(f"{size}.mlir").write_text(GRID.format(size=size))
    Path("script.py").write_text(SCRIPT)
    np.savez("sizes.npz", arg0=np.full(64, SIDE), arg1=np.int64(SIDE))
    herdsim_command("compile", "given.mlir", "-o", "saved.json")


@pytest.mark.parametrize("mode", ["", "--timing-only"])
@pytest.mark.parametrize(
    "words", ["script.py", "fixed.mlir", "given.mlir --args sizes.npz", "saved.json --args sizes.npz"]
)
def test_a_run_is_refused(tmp_path, words, mode):
    done, report = run_with_report(tmp_path, *words.split(), *mode.split())
    assert (done.exit_code, codes(report)) == (3, ["limit"])


def test_a_size_that_is_read_from_a_buffer_is_refused(tmp_path):
    assert codes(run_with_report(tmp_path, "loaded.mlir", "--args", "sizes.npz")[1]) == ["limit"]


def test_a_point_of_a_sweep_is_refused():
    (row,) = rows_of("given.mlir", "--args", "sizes.npz", "--field", "clock_hz=1e9", "-j", 1).values()
    assert (row["status"], row["code"]) == ("refused", "limit")
