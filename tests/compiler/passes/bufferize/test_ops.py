"""Each tensor op, as text in and text out."""

import numpy as np
import pytest

from support.memref_machine import run
from support.tensor_text import WRITABLE, bufferized, check


def test_extract_and_insert_load_and_store_in_place():
    assert not check(f"""
    - func.func @f(%t: t4 {WRITABLE}, %i: index, %x: i32) -> i32 {{
    -   %u = tensor.insert %x into %t[%i] : t4
    -   %y = tensor.extract %u[%i] : t4
    + func.func @f(%t: m4 {WRITABLE}, %i: index, %x: i32) -> i32 {{
    +   memref.store %x, %t[%i] : m4
    +   %y = memref.load %t[%i] : m4
        return %y : i32
      }}""")


def test_an_empty_tensor_is_allocated_only_if_used_and_freed_at_the_end_of_its_block():
    assert not check("""
      func.func @f(%i: index, %x: i32) -> i32 {
    -   %unused = tensor.empty() : t8
    -   %e = tensor.empty(%i) : t?
    -   %t = linalg.fill ins(%x : i32) outs(%e : t?) -> t?
    -   %y = tensor.extract %t[%i] : t?
    +   %e = memref.alloc(%i) : m?
    +   linalg.fill ins(%x : i32) outs(%e : m?)
    +   %y = memref.load %e[%i] : m?
    +   memref.dealloc %e : m?
        return %y : i32
      }""")


def test_alloc_tensor_copies_into_the_level_that_it_names():
    assert not check("""
    - func.func @f(%t: t4) -> t4 {
    -   %u = bufferization.alloc_tensor() copy(%t) {memory_space = 1 : i32} : t4
    -   return %u : t4
    + func.func @f(%t: m4) -> m4@1 {
    +   %u = memref.alloc() : m4@1
    +   memref.copy %t, %u : m4 to m4@1
    +   return %u : m4@1
      }""")


def test_an_updated_slice_that_goes_back_where_it_came_from_needs_no_copy():
    assert not check("""
      func.func @f(%m: m8, %i: index, %x: i32) {
    -   %t = bufferization.to_tensor %m restrict writable : m8 to t8
    -   %s = tensor.extract_slice %t[%i] [4] [1] : t8 to t4
    -   %r = linalg.fill ins(%x : i32) outs(%s : t4) -> t4
    -   %u = tensor.insert_slice %r into %t[%i] [4] [1] : t4 into t8
    -   bufferization.materialize_in_destination %u in writable %m : (t8, m8) -> ()
    +   %s = memref.subview %m[%i] [4] [1] : m8 to memref<4xi32, strided<[1], offset: ?>>
    +   linalg.fill ins(%x : i32) outs(%s : memref<4xi32, strided<[1], offset: ?>>)
        return
      }""")


def test_a_value_is_computed_in_the_slice_that_it_is_inserted_into():
    assert not check("""
    - func.func @f(%x: i32) -> t2x4 {
    -   %whole = tensor.empty() : t2x4
    -   %e = tensor.empty() : t4
    -   %r = linalg.fill ins(%x : i32) outs(%e : t4) -> t4
    -   %u = tensor.insert_slice %r into %whole[1, 0] [1, 4] [1, 1] : t4 into t2x4
    -   return %u : t2x4
    + func.func @f(%x: i32) -> m2x4 {
    +   %whole = memref.alloc() : m2x4
    +   %s = memref.subview %whole[1, 0] [1, 4] [1, 1] : m2x4 to memref<4xi32, strided<[1], offset: 4>>
    +   linalg.fill ins(%x : i32) outs(%s : memref<4xi32, strided<[1], offset: 4>>)
    +   return %whole : m2x4
      }""")


def test_reshapes_and_casts_are_views():
    assert not check("""
    - func.func @f(%t: t2x4, %i: index) -> i32 {
    -   %flat = tensor.collapse_shape %t [[0, 1]] : t2x4 into t8
    -   %tall = tensor.expand_shape %flat [[0, 1]] output_shape [4, 2] : t8 into t4x2
    -   %any = tensor.cast %tall : t4x2 to t?x2
    -   %x = tensor.extract %any[%i, %i] : t?x2
    + func.func @f(%t: m2x4, %i: index) -> i32 {
    +   %flat = memref.collapse_shape %t [[0, 1]] : m2x4 into m8
    +   %tall = memref.expand_shape %flat [[0, 1]] output_shape [4, 2] : m8 into m4x2
    +   %any = memref.cast %tall : m4x2 to m?x2
    +   %x = memref.load %any[%i, %i] : m?x2
        return %x : i32
      }""")


def test_collapsing_a_slice_with_gaps_takes_a_copy():
    assert check("""
    - func.func @f(%t: t2x4, %i: index) -> i32 {
    -   %s = tensor.extract_slice %t[0, 0] [2, 2] [1, 1] : t2x4 to t2x2
    -   %flat = tensor.collapse_shape %s [[0, 1]] : t2x2 into t4
    -   %x = tensor.extract %flat[%i] : t4
    + func.func @f(%t: m2x4, %i: index) -> i32 {
    +   %s = memref.subview %t[0, 0] [2, 2] [1, 1] : m2x4 to memref<2x2xi32, strided<[4, 1]>>
    +   %dense = memref.alloc() : m2x2
    +   memref.copy %s, %dense : memref<2x2xi32, strided<[4, 1]>> to m2x2
    +   %flat = memref.collapse_shape %dense [[0, 1]] : m2x2 into m4
    +   %x = memref.load %flat[%i] : m4
    +   memref.dealloc %dense : m2x2
        return %x : i32
      }""") == [4]


def test_from_elements_stores_each_one():
    assert not check("""
    - func.func @f(%x: i32, %y: i32) -> t2 {
    -   %t = tensor.from_elements %x, %y : t2
    -   return %t : t2
    + func.func @f(%x: i32, %y: i32) -> m2 {
    +   %t = memref.alloc() : m2
    +   %c0 = arith.constant 0 : index
    +   memref.store %x, %t[%c0] : m2
    +   %c1 = arith.constant 1 : index
    +   memref.store %y, %t[%c1] : m2
    +   return %t : m2
      }""")


def test_generate_is_a_loop_of_stores():
    assert not check("""
    - func.func @f(%n: index) -> t? {
    -   %t = tensor.generate %n {
    -   ^bb0(%i: index):
    + func.func @f(%n: index) -> m? {
    +   %t = memref.alloc(%n) : m?
    +   %c0 = arith.constant 0 : index
    +   %c1 = arith.constant 1 : index
    +   scf.for %i = %c0 to %n step %c1 {
          %x = arith.index_cast %i : index to i32
    -     tensor.yield %x : i32
    -   } : t?
    -   return %t : t?
    +     memref.store %x, %t[%i] : m?
    +   }
    +   return %t : m?
      }""")


def test_vector_transfers_use_the_buffer():
    assert not check("""
      func.func @f(%m: m8, %i: index, %x: i32) {
    -   %t = bufferization.to_tensor %m restrict writable : m8 to t8
    -   %v = vector.transfer_read %t[%i], %x : t8, vector<4xi32>
    +   %v = vector.transfer_read %m[%i], %x : m8, vector<4xi32>
        %w = arith.addi %v, %v : vector<4xi32>
    -   %u = vector.transfer_write %w, %t[%i] : vector<4xi32>, t8
    +   vector.transfer_write %w, %m[%i] : vector<4xi32>, m8
        return
      }""")


def test_a_constant_is_a_read_only_global():
    assert not check("""
    + memref.global "private" constant @constant : m2 = dense<[3, 4]>
      func.func @f(%i: index) -> i32 {
    -   %t = arith.constant dense<[3, 4]> : t2
    -   %x = tensor.extract %t[%i] : t2
    +   %t = memref.get_global @constant : m2
    +   %x = memref.load %t[%i] : m2
        return %x : i32
      }""")


def test_dim_is_the_size_that_the_tensor_was_made_with():
    assert not check("""
      func.func @f(%n: index) -> index {
        %c0 = arith.constant 0 : index
    -   %t = tensor.empty(%n) : t?
    -   %d = tensor.dim %t, %c0 : t?
    -   return %d : index
    +   return %n : index
      }""")


def test_to_buffer_is_the_buffer_itself_or_a_cast_of_it():
    assert not check("""
    - func.func @f(%t: t4, %i: index) -> i32 {
    -   %m = bufferization.to_buffer %t read_only : t4 to memref<4xi32, strided<[?], offset: ?>>
    + func.func @f(%t: m4, %i: index) -> i32 {
    +   %m = memref.cast %t : m4 to memref<4xi32, strided<[?], offset: ?>>
        %x = memref.load %m[%i] : memref<4xi32, strided<[?], offset: ?>>
        return %x : i32
      }""")


def test_to_buffer_copies_if_the_memref_may_be_written_or_is_in_another_level():
    assert check("""
    - func.func @f(%t: t4, %i: index, %x: i32) {
    -   %m = bufferization.to_buffer %t : t4 to m4
    -   %staged = bufferization.to_buffer %t read_only : t4 to m4@1
    + func.func @f(%t: m4, %i: index, %x: i32) {
    +   %m = memref.alloc() : m4
    +   memref.copy %t, %m : m4 to m4
    +   %staged = memref.alloc() : m4@1
    +   memref.copy %t, %staged : m4 to m4@1
        memref.store %x, %m[%i] : m4
    +   memref.dealloc %m : m4
    +   memref.dealloc %staged : m4@1
        return
      }""") == [3, 4]


def test_a_buffer_that_the_user_frees_is_not_freed_again():
    assert not check("""
      func.func @f(%x: i32) {
    -   %t = tensor.splat %x : t4
    -   %m = bufferization.to_buffer %t : t4 to m4
    +   %m = memref.alloc() : m4
    +   linalg.fill ins(%x : i32) outs(%m : m4)
        memref.dealloc %m : m4
        return
      }""")


def test_materializing_in_a_tensor_writes_its_buffer_and_saves_the_old_value():
    assert check("""
    - func.func @f(%new: t4, %old: t4, %i: index) -> i32 {
    -   %r = bufferization.materialize_in_destination %new in %old : (t4, t4) -> t4
    -   %x = tensor.extract %old[%i] : t4
    + func.func @f(%new: m4, %old: m4, %i: index) -> i32 {
    +   %saved = memref.alloc() : m4
    +   memref.copy %old, %saved : m4 to m4
    +   memref.copy %new, %old : m4 to m4
    +   %x = memref.load %saved[%i] : m4
    +   memref.dealloc %saved : m4
        return %x : i32
      }""") == [3]


PAD = "tensor.pad %t low[1] high[2] { ^bb0(%i: index): BODY } : t? to t?"


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        (PAD.replace("BODY", "tensor.yield %x : i32"), [9, 1, 2, 9, 9]),
        (
            PAD.replace("BODY", "%y = arith.index_cast %i : index to i32 tensor.yield %y : i32"),
            [0, 1, 2, 3, 4],
        ),
        ("tensor.concat dim(0) %t, %t : (t?, t?) -> t?", [1, 2, 1, 2]),
        ("arith.muli %t, %t : t?", [1, 4]),
    ],
)
def test_ops_that_are_spelled_out_give_their_values(op, expected):
    module, notes = bufferized(f"func.func @f(%t: t?, %x: i32) -> t? {{ %r = {op} return %r : t? }}")
    outcome = run(module, "f", np.int32([1, 2]), 9)
    assert (outcome.results[0].tolist(), outcome.allocations, notes) == (expected, 1, [])


def test_buffers_keep_the_users_names_and_new_ops_their_lines():
    module, _ = bufferized("""func.func @f(%t: t8, %x: i32, %i: index) -> t4 {
      %half = tensor.extract_slice %t[0] [4] [1] : t8 to t4
      %patched = tensor.insert %x into %half[%i] : t4
      return %patched : t4
    }""")
    ops = module.body.ops[0].body.ops
    assert [(op.name, op.location.line, *(result.name for result in op.results)) for op in ops] == [
        ("memref.subview", 2, "half"),
        ("memref.alloc", 3, "patched"),
        ("memref.copy", 3),
        ("memref.store", 3),
        ("func.return", 4),
    ]
