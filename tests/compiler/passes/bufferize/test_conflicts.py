"""When an update stays in place, and what the note says when it does not."""

import re
from pathlib import Path

import numpy as np
import pytest

from herdsim.compiler.frontend.parser import parse
from herdsim.compiler.passes.bufferize import one_shot_bufferize
from support.memref_machine import run
from support.tensor_text import WRITABLE, bufferized, check

UPDATE = "%u = tensor.insert %x into %t[%i] : t8"
READ = "%y = tensor.extract %t[%i] : t8"


def slice_of(name, where):
    return f"%{name} = tensor.extract_slice %t{where} : t8 to t4"


def update_then_read(written, read):
    return f"""{slice_of("a", written)} {slice_of("b", read)}
        %u = tensor.insert %x into %a[%i] : t4 %y = tensor.extract %b[%i] : t4"""


def notes_for(body):
    head = f"func.func @f(%t: t8 {WRITABLE}, %q: t2x2 {WRITABLE}, %m: m8, %i: index, %x: i32, %c: i1) {{"
    return bufferized(f"{head}\n{body}\nreturn }}")[1]


@pytest.mark.parametrize(
    "body",
    [
        f"{READ} {UPDATE}",
        f"scf.if %c {{ {UPDATE} }} else {{ {READ} }}",
        f"{UPDATE} %d = tensor.dim %t, %i : t8",
        f"{UPDATE} %z = linalg.fill ins(%x : i32) outs(%t : t8) -> t8",
        f"{UPDATE} {slice_of('unread', '[0] [4] [1]')}",
        "%u = linalg.add ins(%t, %t : t8, t8) outs(%t : t8) -> t8",
        update_then_read("[0] [4] [1]", "[4] [4] [1]"),
        update_then_read("[0] [4] [2]", "[1] [4] [2]"),
        f"%z = linalg.fill ins(%x : i32) outs(%t : t8) -> t8 {READ}",
    ],
)
def test_no_copy_is_made(body):
    assert notes_for(body) == []


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (f"{UPDATE} {READ}", "tensor.extract on line 2 reads the old value later"),
        (f"scf.if %c {{ {UPDATE} }} {READ}", "reads the old value later"),
        (f"scf.for %j = %i to %i step %i {{ {UPDATE} }}", "on the loop's next trip"),
        (update_then_read("[0] [4] [1]", "[3] [4] [1]"), "reads the old value later"),
        (update_then_read("[%i] [4] [1]", "[4] [4] [1]"), "reads the old value later"),
        ("%u = linalg.matmul ins(%q, %q : t2x2, t2x2) outs(%q : t2x2) -> t2x2", "also uses %q"),
        (
            "%r = bufferization.to_tensor %m restrict : m8 to t8 %u = tensor.insert %x into %r[%i] : t8",
            "read-only",
        ),
        (
            f"%b = bufferization.to_buffer %t read_only : t8 to m8 {UPDATE} %y = memref.load %b[%i] : m8",
            "memref.load",
        ),
        (
            f"{slice_of('a', '[0] [4] [1]')} %u = tensor.insert_slice %a into %t[1] [4] [1] : t4 into t8",
            "same buffer",
        ),
    ],
)
def test_one_copy_is_made(body, reason):
    (note,) = notes_for(body)
    assert reason in note.message
    assert note.hint


def test_the_note_names_the_write_the_read_and_the_definition():
    (note,) = notes_for(f"{UPDATE}\n\n{READ}")
    assert str(note).splitlines() == [
        "in.mlir:2: note[copy]: %t is copied for tensor.insert, because tensor.extract on line 4 reads the "
        "old value later",
        "the copy is a tensor<8xi32> in L3",
        "in.mlir:4: tensor.extract needs the old contents of %t",
        "in.mlir:1: %t is defined here",
        "fix: read the old value before the update, or read the updated one instead",
    ]


def test_an_empty_tensor_that_is_used_twice_gets_two_buffers_and_no_copy():
    assert not check("""
    - func.func @f(%x: i32, %i: index) -> (t4, t4) {
    -   %e = tensor.empty() : t4
    -   %a = tensor.insert %x into %e[%i] : t4
    -   %b = tensor.insert %x into %e[%i] : t4
    -   return %a, %b : t4, t4
    + func.func @f(%x: i32, %i: index) -> (m4, m4) {
    +   %a = memref.alloc() : m4
    +   memref.store %x, %a[%i] : m4
    +   %b = memref.alloc() : m4
    +   memref.store %x, %b[%i] : m4
    +   return %a, %b : m4, m4
      }""")


def test_a_tensor_keeps_its_value_when_its_memref_is_written():
    assert check("""
      func.func @f(%m: m4, %x: i32, %i: index) -> i32 {
    -   %t = bufferization.to_tensor %m : m4 to t4
    +   %t = memref.alloc() : m4
    +   memref.copy %m, %t : m4 to m4
        memref.store %x, %m[%i] : m4
    -   %y = tensor.extract %t[%i] : t4
    +   %y = memref.load %t[%i] : m4
    +   memref.dealloc %t : m4
        return %y : i32
      }""") == [6]


@pytest.mark.parametrize(
    ("between", "allocations"),
    [("", 0), ("%y = memref.load %m[%i] : m4", 1), ("air.wait_all [%token]", 1)],
)
def test_a_result_is_computed_in_its_memref_unless_that_may_still_be_in_use(between, allocations):
    module, _ = bufferized(f"""func.func @f(%m: m4, %x: i32, %i: index, %token: !air.async.token) {{
      %t = tensor.splat %x : t4
      {between}
      bufferization.materialize_in_destination %t in writable %m : (t4, m4) -> ()
      return
    }}""")
    assert sum(op.name == "memref.alloc" for op in module.walk()) == allocations


def test_the_manuals_example_gives_the_note_that_it_shows():
    page = (Path(__file__).parents[4] / "docs" / "bufferization.md").read_text()
    source, shown = re.findall(r"```\w+\n(.*?)\n```", page, re.DOTALL)
    assert [str(note) for note in one_shot_bufferize(parse(source, "swap.mlir"))] == [shown]


COMPUTED_IN_PLACE = """func.func @f(%m: m2, %other: t2, %x: i32, %i: index) -> i32 {{
  %t = tensor.splat %x : t2
  {before}
  bufferization.materialize_in_destination %t in writable %m : (t2, m2) -> ()
  {after}
  return %y : i32
}}"""


def test_a_memref_that_lends_its_buffer_is_not_written_for_the_tensor_afterwards():
    after = """%u = bufferization.materialize_in_destination %other in %t : (t2, t2) -> t2
      %y = tensor.extract %u[%i] : t2"""
    module, _ = bufferized(COMPUTED_IN_PLACE.format(before="", after=after))
    memref = np.int32([0, 0])
    assert (run(module, "f", memref, np.int32([1, 2]), 7, 0).results, memref.tolist()) == ([1], [7, 7])


def test_a_tensors_buffer_keeps_its_contents_when_the_memref_under_it_is_written():
    before = "%b = bufferization.to_buffer %t read_only : t2 to m2"
    after = "%zero = arith.constant 0 : i32 memref.store %zero, %m[%i] : m2 %y = memref.load %b[%i] : m2"
    module, _ = bufferized(COMPUTED_IN_PLACE.format(before=before, after=after))
    memref = np.int32([0, 0])
    assert (run(module, "f", memref, np.int32([1, 2]), 7, 0).results, memref.tolist()) == ([7], [0, 7])
