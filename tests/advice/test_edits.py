"""A change that herdsim makes itself has to compute what the program did."""

import numpy as np
import pytest

import herdsim
from herdsim.advice import core_code, settings
from herdsim.advice.subject import Recorder
from herdsim.advice.trials import Trials, edited
from herdsim.session import Session

KERNEL = """
func.func @rows(%in: memref<8x128xTYPE>, %out: memref<8x128xTYPE>) {
  %one = arith.constant 1 : index
  air.herd tile (%x, %y) in (%w=%one, %h=%one) args(%x3 = %in, %y3 = %out) : memref<8x128xTYPE>, memref<8x128xTYPE> {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    %c16 = arith.constant 16 : index
    %c127 = arith.constant 127 : index
    %c128 = arith.constant 128 : index
    scf.for %row = %c0 to %c8 step %c1 {
      %a = memref.alloc() : memref<128xTYPE, 2>
      air.dma_memcpy_nd (%a[] [] [], %x3[%row, 0] [1, 128] [128, 1]) : (memref<128xTYPE, 2>, memref<8x128xTYPE>)
      BODY
      air.dma_memcpy_nd (%y3[%row, 0] [1, 128] [128, 1], %a[] [] []) : (memref<8x128xTYPE>, memref<128xTYPE, 2>)
      memref.dealloc %a : memref<128xTYPE, 2>
    }
  }
  return
}
"""
NORMALISE = """
%low = arith.constant dense<2.0> : vector<16xbf16>
%top = scf.for %i = %c0 to %c128 step %c16 iter_args(%most = %low) -> vector<16xbf16> {
  %v = vector.load %a[%i] : memref<128xbf16, 2>, vector<16xbf16>
  %m = arith.maximumf %most, %v : vector<16xbf16>
  scf.yield %m : vector<16xbf16>
}
%peak = vector.reduction <maximumf>, %top : vector<16xbf16> into bf16
%all = vector.broadcast %peak : bf16 to vector<16xbf16>
scf.for %i = %c0 to %c128 step %c16 {
  %v = vector.load %a[%i] : memref<128xbf16, 2>, vector<16xbf16>
  %q = arith.divf %v, %all : vector<16xbf16>
  vector.store %q, %a[%i] : memref<128xbf16, 2>, vector<16xbf16>
}
"""
ADD_THE_SUM = """
%seven = arith.constant 7 : i32
%sum = scf.for %i = %c0 to %c128 step %c1 iter_args(%s = %seven) -> i32 {
  %v = memref.load %a[%i] : memref<128xi32, 2>
  %t = arith.addi %s, %v : i32
  scf.yield %t : i32
}
scf.for %i = %c0 to %c128 step %c1 {
  %v = memref.load %a[%i] : memref<128xi32, 2>
  %p = arith.muli %v, %seven : i32
  %t = arith.addi %p, %sum : i32
  memref.store %t, %a[%i] : memref<128xi32, 2>
}
"""
LINALG = "linalg.add ins(%a, %a : memref<128xi32, 2>, memref<128xi32, 2>) outs(%a : memref<128xi32, 2>)"
RUNNING_SUM = """
%zero = arith.constant 0 : i32
%sum = scf.for %i = %c0 to %c128 step %c1 iter_args(%s = %zero) -> i32 {
  %v = memref.load %a[%i] : memref<128xi32, 2>
  %t = arith.addi %s, %v : i32
  memref.store %t, %a[%i] : memref<128xi32, 2>
  scf.yield %t : i32
}
%c65 = arith.constant 65 : index
scf.for %i = %c1 to %c65 step %c1 {
  %before = arith.subi %i, %c1 : index
  %v = memref.load %a[%before] : memref<128xi32, 2>
  memref.store %v, %a[%i] : memref<128xi32, 2>
}
"""


@pytest.mark.parametrize(
    ("body", "dtype", "counts"),
    [
        (NORMALISE, "bf16", {"reciprocal": 1, "wider-vectors": 2, "unroll": 4, "more-cores": 3}),
        (ADD_THE_SUM, "i32", {"wider-vectors": 2, "unroll": 4, "more-cores": 3}),
        (LINALG, "i32", {"wider-vectors": 1, "more-cores": 3}),
        (RUNNING_SUM, "i32", {"unroll": 4, "more-cores": 3}),
    ],
    ids=["vectors", "scalars", "linalg", "trips that depend on each other"],
)
def test_each_change_keeps_the_outputs(tmp_path, body, dtype, counts):
    (path := tmp_path / "rows.mlir").write_text(KERNEL.replace("BODY", body).replace("TYPE", dtype))
    session = Session()
    recorder = Recorder(session)
    program = session.compile(path)
    given = np.random.default_rng(0).integers(1, 50, (8, 128))
    given = given.astype(session.run(program, ()).arguments[0].dtype)
    expected = session.run(program, [given]).arguments[1].astype(float)
    baseline = Trials(*recorder.subjects.values(), simulations=0).baseline
    whatifs = [*core_code.loop_changes(baseline), *settings.recompilations(baseline)]
    kinds = [whatif.kind.name for whatif in whatifs]
    assert {kind: kinds.count(kind) for kind in kinds} == counts
    for whatif in whatifs:
        result = herdsim.run(edited(baseline, [whatif]), given)
        tolerance = 0.01 * (whatif.kind is core_code.RECIPROCAL)
        np.testing.assert_allclose(
            result.arguments[1].astype(float), expected, rtol=tolerance, err_msg=whatif.title
        )
        assert result.cycles != baseline.cycles
    assert herdsim.run(program, given).cycles == baseline.cycles
