"""Tensors that loops and branches carry."""

import numpy as np
import pytest

from support.memref_machine import run
from support.tensor_text import WRITABLE, bufferized, check

ROW = "memref<4xi32, strided<[1], offset: ?>>"


def test_a_tiled_loop_updates_one_buffer_and_carries_only_its_scalars():
    assert not check(f"""
    - func.func @f(%t: t2x4 {WRITABLE}, %n: index, %x: i32) -> i32 {{
    -   %r, %last = scf.for %i = %n to %n step %n iter_args(%a = %t, %s = %x) -> (t2x4, i32) {{
    -     %row = tensor.extract_slice %a[%i, 0] [1, 4] [1, 1] : t2x4 to t4
    -     %new = linalg.add ins(%row, %row : t4, t4) outs(%row : t4) -> t4
    -     %b = tensor.insert_slice %new into %a[%i, 0] [1, 4] [1, 1] : t4 into t2x4
    -     scf.yield %b, %s : t2x4, i32
    + func.func @f(%t: m2x4 {WRITABLE}, %n: index, %x: i32) -> i32 {{
    +   %last = scf.for %i = %n to %n step %n iter_args(%s = %x) -> (i32) {{
    +     %row = memref.subview %t[%i, 0] [1, 4] [1, 1] : m2x4 to {ROW}
    +     linalg.add ins(%row, %row : {ROW}, {ROW}) outs(%row : {ROW})
    +     scf.yield %s : i32
        }}
        return %last : i32
      }}""")


def test_nested_loops_share_their_accumulator():
    assert not check("""
    - func.func @f(%q: t2x2, %n: index, %x: i32) -> t2x2 {
    -   %zero = tensor.splat %x : t2x2
    -   %r = scf.for %i = %n to %n step %n iter_args(%a = %zero) -> (t2x2) {
    -     %s = affine.for %j = 0 to 4 iter_args(%b = %a) -> (t2x2) {
    -       %c = linalg.matmul ins(%q, %q : t2x2, t2x2) outs(%b : t2x2) -> t2x2
    -       affine.yield %c : t2x2
    -     }
    -     scf.yield %s : t2x2
    + func.func @f(%q: m2x2, %n: index, %x: i32) -> m2x2 {
    +   %r = memref.alloc() : m2x2
    +   linalg.fill ins(%x : i32) outs(%r : m2x2)
    +   scf.for %i = %n to %n step %n {
    +     affine.for %j = 0 to 4 {
    +       linalg.matmul ins(%q, %q : m2x2, m2x2) outs(%r : m2x2)
    +     }
        }
    -   return %r : t2x2
    +   return %r : m2x2
      }""")


def test_a_new_value_that_cannot_be_made_in_the_loops_buffer_is_copied_there():
    assert check(f"""
    - func.func @f(%t: t2x2 {WRITABLE}, %n: index) {{
    -   %r = scf.for %i = %n to %n step %n iter_args(%a = %t) -> (t2x2) {{
    -     %e = tensor.empty() : t2x2
    -     %b = linalg.transpose ins(%a : t2x2) outs(%e : t2x2) permutation = [1, 0]
    -     scf.yield %b : t2x2
    + func.func @f(%t: m2x2 {WRITABLE}, %n: index) {{
    +   scf.for %i = %n to %n step %n {{
    +     %e = memref.alloc() : m2x2
    +     linalg.transpose ins(%t : m2x2) outs(%e : m2x2) permutation = [1, 0]
    +     memref.copy %e, %t : m2x2 to m2x2
    +     memref.dealloc %e : m2x2
        }}
        return
      }}""") == [6]


def test_ping_and_pong_trade_buffers_without_a_copy():
    assert not check(f"""
    - func.func @f(%t: t2x2 {WRITABLE}, %n: index) {{
    -   %e = tensor.empty() : t2x2
    -   %r:2 = scf.for %i = %n to %n step %n iter_args(%ping = %t, %pong = %e) -> (t2x2, t2x2) {{
    -     %new = linalg.transpose ins(%ping : t2x2) outs(%pong : t2x2) permutation = [1, 0]
    -     scf.yield %new, %ping : t2x2, t2x2
    + func.func @f(%t: m2x2 {WRITABLE}, %n: index) {{
    +   %e = memref.alloc() : m2x2
    +   %r:2 = scf.for %i = %n to %n step %n iter_args(%ping = %t, %pong = %e) -> (m2x2, m2x2) {{
    +     linalg.transpose ins(%ping : m2x2) outs(%pong : m2x2) permutation = [1, 0]
    +     scf.yield %pong, %ping : m2x2, m2x2
        }}
    +   memref.dealloc %e : m2x2
        return
      }}""")


def test_a_conditional_update_stays_in_place():
    assert not check(f"""
    - func.func @f(%t: t4 {WRITABLE}, %c: i1, %i: index, %x: i32) -> i32 {{
    -   %r = scf.if %c -> t4 {{
    -     %u = tensor.insert %x into %t[%i] : t4
    -     scf.yield %u : t4
    -   }} else {{
    -     scf.yield %t : t4
    -   }}
    -   %y = tensor.extract %r[%i] : t4
    + func.func @f(%t: m4 {WRITABLE}, %c: i1, %i: index, %x: i32) -> i32 {{
    +   scf.if %c {{
    +     memref.store %x, %t[%i] : m4
    +   }} else {{
    +   }}
    +   %y = memref.load %t[%i] : m4
        return %y : i32
      }}""")


def test_branches_that_make_new_tensors_make_them_in_one_buffer():
    assert not check("""
    - func.func @f(%i: index, %x: i32, %y: i32) -> t4 {
    -   %r = scf.index_switch %i -> t4 case 1 {
    -     %a = tensor.splat %x : t4
    -     scf.yield %a : t4
    + func.func @f(%i: index, %x: i32, %y: i32) -> m4 {
    +   %r = memref.alloc() : m4
    +   scf.index_switch %i case 1 {
    +     linalg.fill ins(%x : i32) outs(%r : m4)
        } default {
    -     %b = tensor.splat %y : t4
    -     scf.yield %b : t4
    +     linalg.fill ins(%y : i32) outs(%r : m4)
        }
    -   return %r : t4
    +   return %r : m4
      }""")


def test_a_choice_between_two_tensors_is_a_choice_between_their_buffers():
    assert not check("""
    - func.func @f(%a: t4, %b: t4, %c: i1, %i: index) -> i32 {
    -   %r = arith.select %c, %a, %b : t4
    -   %y = tensor.extract %r[%i] : t4
    + func.func @f(%a: m4, %b: m4, %c: i1, %i: index) -> i32 {
    +   %r = scf.if %c -> m4 { scf.yield %a : m4 } else { scf.yield %b : m4 }
    +   %y = memref.load %r[%i] : m4
        return %y : i32
      }""")


def test_forall_writes_its_slices_in_place():
    assert not check(f"""
    - func.func @f(%t: t2x4 {WRITABLE}) {{
    -   %r = scf.forall (%i) in (2) shared_outs(%o = %t) -> (t2x4) {{
    -     %row = tensor.extract_slice %o[%i, 0] [1, 4] [1, 1] : t2x4 to t4
    -     %new = linalg.add ins(%row, %row : t4, t4) outs(%row : t4) -> t4
    -     scf.forall.in_parallel {{
    -       tensor.parallel_insert_slice %new into %o[%i, 0] [1, 4] [1, 1] : t4 into t2x4
    -     }}
    + func.func @f(%t: m2x4 {WRITABLE}) {{
    +   scf.forall (%i) in (2) {{
    +     %row = memref.subview %t[%i, 0] [1, 4] [1, 1] : m2x4 to {ROW}
    +     linalg.add ins(%row, %row : {ROW}, {ROW}) outs(%row : {ROW})
        }}
        return
      }}""")


def test_parallel_iterations_do_not_share_a_scratch_tensor():
    assert not check("""
      func.func @f(%x: i32) {
    -   %e = tensor.empty() : t4
        scf.forall (%i) in (2) {
    -     %t = linalg.fill ins(%x : i32) outs(%e : t4) -> t4
    +     %t = memref.alloc() : m4
    +     linalg.fill ins(%x : i32) outs(%t : m4)
    +     memref.dealloc %t : m4
        }
        return
      }""")


@pytest.mark.parametrize("trips", [0, 1, 3])
def test_a_tensor_that_grows_gets_a_new_buffer_on_each_trip(trips):
    module, _ = bufferized("""func.func @f(%t: t?, %n: index) -> t? {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %r = scf.for %i = %c0 to %n step %c1 iter_args(%a = %t) -> (t?) {
        %b = tensor.concat dim(0) %a, %t : (t?, t?) -> t?
        scf.yield %b : t?
      }
      return %r : t?
    }""")
    outcome = run(module, "f", np.int32([1, 2]), trips)
    assert outcome.results[0].tolist() == [1, 2] * (trips + 1)
    assert (outcome.allocations, outcome.leaks) == (trips + 1, [])


def test_an_initial_value_that_nothing_reads_is_not_copied():
    module, notes = bufferized("""func.func @f(%t: t?, %n: index, %x: i32) {
      %r = scf.for %i = %n to %n step %n iter_args(%a = %t) -> (t?) {
        %b = tensor.splat %x[%i] : t?
        scf.yield %b : t?
      }
      return
    }""")
    assert not notes
    assert "memref.copy" not in [op.name for op in module.walk()]
