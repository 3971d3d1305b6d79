"""Function boundaries, the options, and what is refused."""

import pytest

from herdsim.compiler.frontend.parser import parse
from herdsim.compiler.ir.printer import print_op
from herdsim.compiler.passes.bufferize import one_shot_bufferize
from herdsim.simulator.diagnostics import HerdsimError
from support.tensor_text import WRITABLE, check, in_herd, spelled

HALF = "memref<4xi32, strided<[1], offset: 4>>"


def test_an_entry_function_leaves_its_arguments_alone_and_returns_buffers_of_its_own():
    assert check("""
    - func.func @f(%t: t4, %i: index, %x: i32) -> (t4, t4) {
    -   %u = tensor.insert %x into %t[%i] : t4
    -   return %u, %u : t4, t4
    + func.func @f(%t: m4, %i: index, %x: i32) -> (m4, m4) {
    +   %u = memref.alloc() : m4
    +   memref.copy %t, %u : m4 to m4
    +   memref.store %x, %u[%i] : m4
    +   %again = memref.alloc() : m4
    +   memref.copy %u, %again : m4 to m4
    +   return %u, %again : m4, m4
      }""") == [3, 4]


def test_a_private_function_updates_in_place_and_its_caller_copies_if_it_must():
    assert check(f"""
    - func.func private @double(%t: t4) -> t4 {{
    -   %u = linalg.add ins(%t, %t : t4, t4) outs(%t : t4) -> t4
    -   return %u : t4
    + func.func private @double(%t: m4) {{
    +   linalg.add ins(%t, %t : m4, m4) outs(%t : m4)
    +   return
      }}
    - func.func @main(%t: t4 {WRITABLE}) -> t4 {{
    -   %a = call @double(%t) : (t4) -> t4
    -   %b = call @double(%t) : (t4) -> t4
    -   return %a : t4
    + func.func @main(%t: m4 {WRITABLE}) -> m4 {{
    +   %a = memref.alloc() : m4
    +   memref.copy %t, %a : m4 to m4
    +   call @double(%a) : (m4) -> ()
    +   call @double(%t) : (m4) -> ()
    +   return %a : m4
      }}""") == [10]


def test_the_caller_frees_a_new_result():
    assert not check("""
    - func.func private @make(%x: i32) -> t4 {
    -   %t = tensor.splat %x : t4
    -   return %t : t4
    + func.func private @make(%x: i32) -> m4 {
    +   %t = memref.alloc() : m4
    +   linalg.fill ins(%x : i32) outs(%t : m4)
    +   return %t : m4
      }
      func.func @main(%x: i32) {
    -   %t = call @make(%x) : (i32) -> t4
    +   %t = call @make(%x) : (i32) -> m4
    +   memref.dealloc %t : m4
        return
      }""")


CALLS = f"""
    - func.func private @peek(%t: t4) {{ return }}
    + func.func private @peek(%t: m4) {{ return }}
    CLONE
    - func.func @main(%a: t4, %b: t8) {{
    -   call @peek(%a) : (t4) -> ()
    -   %half = tensor.extract_slice %b[4] [4] [1] : t8 to t4
    -   call @peek(%half) : (t4) -> ()
    + func.func @main(%a: m4, %b: m8) {{
    +   call @peek(%a) : (m4) -> ()
    +   %half = memref.subview %b[4] [4] [1] : m8 to {HALF}
    SECOND
        return
      }}"""


def test_a_function_gets_a_version_for_each_layout_that_it_is_called_with():
    text = CALLS.replace("CLONE", f"+ func.func private @peek_1(%t: {HALF}) {{ return }}")
    assert not check(text.replace("SECOND", f"+ call @peek_1(%half) : ({HALF}) -> ()"))


def test_identity_layout_map_copies_a_view_instead():
    second = f"""+ %c = memref.alloc() : m4
                 + memref.copy %half, %c : {HALF} to m4
                 + call @peek(%c) : (m4) -> ()
                 + memref.dealloc %c : m4"""
    text = CALLS.replace("CLONE", "").replace("SECOND", second)
    assert check(text, "function-boundary-type-conversion=identity-layout-map") == [8]


def test_an_external_function_may_write_a_tensor_unless_it_says_that_it_only_reads():
    assert check("""
    - func.func private @kernel(t4 {bufferization.access = "read"}, t4)
    - func.func @main(%a: t4, %b: t4) {
    -   call @kernel(%a, %b) : (t4, t4) -> ()
    + func.func private @kernel(m4 {bufferization.access = "read"}, m4)
    + func.func @main(%a: m4, %b: m4) {
    +   %c = memref.alloc() : m4
    +   memref.copy %b, %c : m4 to m4
    +   call @kernel(%a, %c) : (m4, m4) -> ()
    +   memref.dealloc %c : m4
        return
      }""") == [4]


def test_without_create_deallocs_nothing_is_freed():
    text = """
      func.func @f(%x: i32) {
    -   %t = tensor.splat %x : t4
    +   %t = memref.alloc() : m4
    +   linalg.fill ins(%x : i32) outs(%t : m4)
        return
      }"""
    assert not check(text, "create-deallocs=false")


def test_without_function_boundaries_signatures_keep_their_tensors():
    text = """
      func.func @f(%t: t4) -> t4 {
    -   %r = linalg.add ins(%t, %t : t4, t4) outs(%t : t4) -> t4
    +   %m = bufferization.to_buffer %t read_only : t4 to m4
    +   %new = memref.alloc() : m4
    +   linalg.add ins(%m, %m : m4, m4) outs(%new : m4)
    +   %r = bufferization.to_tensor %new : m4 to t4
        return %r : t4
      }"""
    assert not check(text, "bufferize-function-boundaries=false")


def test_allow_unknown_ops_converts_around_them():
    text = """
    - func.func @f(%t: t4, %i: index) -> i32 {
    + func.func @f(%m: m4, %i: index) -> i32 {
    +   %t = bufferization.to_tensor %m : m4 to t4
        %u = "other.op"(%t) : (t4) -> t4
    -   %x = tensor.extract %u[%i] : t4
    +   %n = bufferization.to_buffer %u read_only : t4 to m4
    +   %x = memref.load %n[%i] : m4
        return %x : i32
      }"""
    assert not check(text, "allow-unknown-ops")


def test_copy_before_write_never_updates_in_place():
    text = f"""
    - func.func @f(%t: t4 {WRITABLE}, %i: index, %x: i32) {{
    -   %u = tensor.insert %x into %t[%i] : t4
    + func.func @f(%t: m4 {WRITABLE}, %i: index, %x: i32) {{
    +   %u = memref.alloc() : m4
    +   memref.copy %t, %u : m4 to m4
    +   memref.store %x, %u[%i] : m4
    +   memref.dealloc %u : m4
        return
      }}"""
    assert check(text, "copy-before-write") == [3]


def function(body):
    return f"func.func @f(%t: t4, %m: m4, %c: i1) {{\n{body}\nreturn }}"


WHILE = """%r = scf.while (%a = %t) : (t4) -> t4 { scf.condition(%c) %a : t4 }
    do { ^bb0(%b: t4): %v = iree_gpu.value_barrier %b : t4 scf.yield %v : t4 }"""
READ_ONLY = """%r = bufferization.to_tensor %m restrict : m4 to t4
    %u = bufferization.materialize_in_destination %t in %r : (t4, t4) -> t4"""
DYNAMIC = "%e = tensor.empty(%x) : t? %u = linalg.copy ins(%e : t?) outs(%e : t?) -> t?"


@pytest.mark.parametrize(
    ("text", "code", "line", "words"),
    [
        (function('"other.op"(%t) : (t4) -> ()'), "unsupported", 2, "other.op cannot be bufferized"),
        (function(WHILE), "unsupported", 2, "scf.while cannot be bufferized"),
        (function("%u = tensor.cast %t : t4 to tensor<*xi32>"), "unsupported", 2, "tensor<*xi32>"),
        (function("func.call @f(%t, %m, %c) : (t4, m4, i1) -> ()"), "unsupported", 2, "recursive"),
        (function("%u = call @g() : () -> t4") + "func.func private @g() -> t4", "unsupported", 2, "no body"),
        (function("%k = air.segment async args(%a=%t) : t4 { }"), "unsupported", 2, "asynchronous"),
        (
            function("%k = air.execute {\n%u = arith.addi %t, %t : t4 }"),
            "unsupported",
            3,
            "outside the air.execute",
        ),
        (function(READ_ONLY), "read-only", 3, "%r, which is read-only"),
        (in_herd(DYNAMIC), "unsupported", 6, "L1 buffer for %e"),
    ],
)
def test_a_refusal_names_the_line_and_leaves_the_module_as_it_was(text, code, line, words):
    module = parse(spelled(text), "in.mlir")
    before = print_op(module)
    with pytest.raises(HerdsimError) as raised:
        one_shot_bufferize(module)
    found = raised.value.diagnostic
    assert (found.code, found.line) == (code, line)
    assert words in found.message
    assert found.hint
    assert print_op(module) == before
