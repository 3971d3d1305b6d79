"""Values that MLIR 22 gives, on the host and on a core. `test_against_mlir.py` searches more widely where it can."""

import pytest

from support.real_mlir import our_values

BYTES = """%c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c16 = arith.constant 16 : index
    %raw = memref.alloc() : memref<20xi8SPACE>
    %steps = vector.step : vector<20xindex>
    %bytes = arith.index_cast %steps : vector<20xindex> to vector<20xi8>
    vector.store %bytes, %raw[%c0] : memref<20xi8SPACE>, vector<20xi8>
"""
LOOSE = "memref<2xi8, strided<[1], offset: ?>SPACE>"
FIXED = "memref<1xi8, strided<[1], offset: 2>SPACE>"
CASES = {
    "an unsigned loop passes 127": (
        """%lower = arith.constant 100 : i8
        %upper = arith.constant 140 : i8
        %step = arith.constant 10 : i8
        %x = scf.for unsigned %i = %lower to %upper step %step iter_args(%last = %step) -> i8 : i8 {
          scf.yield %i : i8
        }""",
        130 - 256,
    ),
    "an offset counts from the shift of a view": (
        f"""%view = memref.view %raw[%c16][] : memref<20xi8SPACE> to memref<4xi8SPACE>
        %part = memref.subview %view[%c1] [2] [1] : memref<4xi8SPACE> to {LOOSE}
        %x = scf.execute_region -> i8 {{
          %at = memref.reinterpret_cast %part to offset: [2], sizes: [1], strides: [1] : {LOOSE} to {FIXED}
          %y = memref.load %at[%c0] : {FIXED}
          scf.yield %y : i8
        }}""",
        18,
    ),
    "four bytes hold eight lanes": (
        """%view = memref.view %raw[%c16][] : memref<20xi8SPACE> to memref<8xi4SPACE>
        %lanes = vector.load %view[%c0] : memref<8xi4SPACE>, vector<8xi4>
        %low = vector.extract %lanes[6] : i4 from vector<8xi4>
        %x = arith.extsi %low : i4 to i8""",
        19 % 16,
    ),
}


@pytest.mark.parametrize("on_core", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_a_value(case, on_core):
    body, expected = CASES[case]
    ending = "\n%wide = arith.extsi %x : i8 to i64\nmemref.store %wide, %out[%c0] : memref<1xi64>\n"
    assert our_values(BYTES + body + ending, 1, on_core=on_core) == [expected]
