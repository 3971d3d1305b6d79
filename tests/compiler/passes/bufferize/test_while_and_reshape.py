"""`scf.while` and `tensor.reshape`."""

import numpy as np
import pytest

import herdsim
from support.memref_machine import run
from support.tensor_text import bufferized, check, spelled

DOUBLING = """%c0 = arith.constant 0 : index
    %limit = arith.constant 100 : i32
    %r = scf.while (%a = %t) : (t4) -> t4 {
      %first = tensor.extract %a[%c0] : t4
      %more = arith.cmpi slt, %first, %limit : i32
      scf.condition(%more) %a : t4
    } do {
    ^bb0(%b: t4):
      %twice = linalg.add ins(%b, %b : t4, t4) outs(%b : t4) -> t4
      scf.yield %twice : t4
    }
    %sum = arith.addi %r, %t : t4"""
NUMBERS = np.arange(3, 7, dtype=np.int32)


def test_a_while_updates_its_tensor_in_place_and_keeps_the_first_for_a_later_use():
    text = f"func.func @main(%t: t4) -> t4 {{ {DOUBLING} return %sum : t4 }}"
    module, notes = bufferized(text)
    assert len(notes) == [op.name for op in module.walk()].count("memref.copy") == 1
    assert run(module, "main", NUMBERS).results[0].tolist() == (65 * NUMBERS).tolist()
    assert herdsim.run(spelled(text), NUMBERS).results[0].tolist() == (65 * NUMBERS).tolist()


def test_a_while_on_a_core():
    text = f"""func.func @main(%io: m4) {{
      %one = arith.constant 1 : index
      air.herd tile (%x, %y) in (%nx=%one, %ny=%one) args(%h=%io) : m4 {{
        %local = memref.alloc() : m4@2
        air.dma_memcpy_nd (%local[] [] [], %h[] [] []) : (m4@2, m4)
        %t = bufferization.to_tensor %local restrict : m4@2 to t4
        {DOUBLING}
        bufferization.materialize_in_destination %sum in writable %h : (t4, m4) -> ()
      }}
      return
    }}"""
    assert herdsim.run(spelled(text), NUMBERS).arguments[0].tolist() == (65 * NUMBERS).tolist()


def test_a_tensor_may_grow_on_every_trip():
    module, _ = bufferized("""func.func @main(%t: t?) -> t? {
      %c0 = arith.constant 0 : index
      %c9 = arith.constant 9 : index
      %r = scf.while (%a = %t) : (t?) -> t? {
        %size = tensor.dim %a, %c0 : t?
        %more = arith.cmpi slt, %size, %c9 : index
        scf.condition(%more) %a : t?
      } do {
      ^bb0(%b: t?):
        %longer = tensor.concat dim(0) %b, %t : (t?, t?) -> t?
        scf.yield %longer : t?
      }
      return %r : t?
    }""")
    outcome = run(module, "main", NUMBERS)
    assert (outcome.results[0].tolist(), outcome.leaks) == (NUMBERS.tolist() * 3, [])


def test_a_reshape_is_a_view():
    assert not check("""
    - func.func @f(%t: t2x3, %shape: t2, %i: index) -> i32 {
    -   %r = tensor.reshape %t(%shape) : (t2x3, t2) -> t3x2
    -   %x = tensor.extract %r[%i, %i] : t3x2
    + func.func @f(%t: m2x3, %shape: m2, %i: index) -> i32 {
    +   %flat = memref.collapse_shape %t [[0, 1]] : m2x3 into m6
    +   %r = memref.expand_shape %flat [[0, 1]] output_shape [3, 2] : m6 into m3x2
    +   %x = memref.load %r[%i, %i] : m3x2
        return %x : i32
      }""")


@pytest.mark.parametrize(
    ("source", "result", "shape"),
    [("t2x3", "t?x?", [3, 2]), ("t?x3", "t6", [6]), ("t?x?", "t1x?x2", [1, 3, 2]), ("t2x3", "t?", [6])],
)
def test_a_reshape_of_a_slice_takes_its_sizes_from_a_tensor(source, result, shape):
    text = f"""func.func @main(%whole: t3x4, %shape: t{len(shape)}) -> {result} {{
      %part = tensor.extract_slice %whole[1, 1] [2, 3] [1, 1] : t3x4 to t2x3
      %t = tensor.cast %part : t2x3 to {source}
      %r = tensor.reshape %t(%shape) : ({source}, t{len(shape)}) -> {result}
      return %r : {result}
    }}"""
    whole = np.arange(12, dtype=np.int32).reshape(3, 4)
    (found,) = herdsim.run(spelled(text), whole, np.array(shape, np.int32)).results
    assert found.tolist() == whole[1:, 1:].reshape(shape).tolist()
