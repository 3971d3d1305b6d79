"""`lower_linalg_to_func`, from the backend."""

import numpy as np
import pytest

import herdsim
from herdsim.air.backend.xrt import XRTBackend
from herdsim.air.ir import Module
from herdsim.session import Session
from herdsim.simulator.kernels import registry_scope

TEXT = """func.func @main(%data: memref<8xi32>) {
  %one = arith.constant 1 : index
  air.herd tile (%x, %y) in (%nx=%one, %ny=%one) args(%a=%data) : memref<8xi32> {
    %two = arith.constant 2 : i32
    %tile = memref.alloc() : memref<8xi32, 2>
    linalg.fill ins(%two : i32) outs(%tile : memref<8xi32, 2>)
    linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
        outs(%tile : memref<8xi32, 2>) {
    ^bb0(%value: i32):
      %square = arith.muli %value, %value : i32
      linalg.yield %square : i32
    }
    air.dma_memcpy_nd (%a[] [] [], %tile[] [] []) : (memref<8xi32>, memref<8xi32, 2>)
    memref.dealloc %tile : memref<8xi32, 2>
  }
  return
}"""
KERNELS = """extern "C" {
void linalg_fill_i32_view8xi32as2(int value, int *out) { for (int i = 0; i < 8; i++) out[i] = value + 1; }
void op_has_no_registered_library_name(int *tile) { for (int i = 0; i < 8; i++) tile[i] *= 10; }
}"""


@pytest.mark.parametrize(
    ("has_cxx", "derive", "value", "findings"),
    [
        (True, False, 30, []),
        (True, True, 9, [("warning", "linalg_generic_view8xi32as2")]),
        (False, False, 4, [("note", "did not run")]),
    ],
)
def test_the_ops_that_the_object_defines_run_as_its_cxx(tmp_path, has_cxx, derive, value, findings):
    (tmp_path / "ops.cc").write_text(KERNELS)
    with registry_scope(), Session().opened() as session:
        if has_cxx:
            herdsim.kernel_source(tmp_path / "ops.cc", object="ops.o")
        backend = XRTBackend(lower_linalg_to_func="ops.o", derive_library_call=derive)
        (result,) = backend.compile_and_load(Module.parse(TEXT))(np.zeros(8, np.int32))
    assert result.tolist() == [value] * 8
    found = [entry for entry in session.diagnostics if entry.code in ("kernel", "stand-in")]
    assert len(found) == len(findings)
    assert all(
        e.severity == severity and words in e.message
        for e, (severity, words) in zip(found, findings, strict=True)
    )
