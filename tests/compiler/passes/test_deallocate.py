import numpy as np
import pytest

from herdsim.compiler.ir.printer import print_op
from herdsim.simulator.diagnostics import InputError, ProgramError, UnsupportedError
from support.memref_machine import Fault, run
from support.pass_text import assert_adds, assert_becomes, assert_unchanged, transformed

PASS = "ownership-based-buffer-deallocation"
M = "memref<4xi32>"
T = "!air.async.token"


def count(module, name):
    return sum(op.name == name for op in module.walk())


def test_each_block_frees_what_it_allocates_and_does_not_pass_on():
    notes = assert_adds(
        f"""
        func.func @f(%in: {M}, %c: i1) -> {M} {{
          %kept = memref.alloc() : {M}
          %scratch = memref.alloc() : {M}
          %stack = memref.alloca() : {M}
          scf.if %c {{
            %inner = memref.alloc() : {M}
        +   memref.dealloc %inner : {M}
          }}
        + memref.dealloc %scratch : {M}
          return %kept : {M}
        }}""",
        PASS,
    )
    assert notes == []


def test_a_branch_yields_a_flag_when_only_one_side_allocates():
    assert_adds(
        f"""
        func.func @f(%in: {M}, %c: i1) {{
        - %r = scf.if %c -> ({M}) {{
        + %r, %owned = scf.if %c -> ({M}, i1) {{
            %new = memref.alloc() : {M}
        -   scf.yield %new : {M}
        +   %true = arith.constant true
        +   scf.yield %new, %true : {M}, i1
          }} else {{
        -   scf.yield %in : {M}
        +   %false = arith.constant false
        +   scf.yield %in, %false : {M}, i1
          }}
        + scf.if %owned {{
        +   memref.dealloc %r : {M}
        + }}
          return
        }}""",
        PASS,
    )


def test_no_flag_when_every_path_allocates():
    assert_adds(
        f"""
        func.func @f(%c: i1) {{
          %r = scf.if %c -> ({M}) {{
            %a = memref.alloc() : {M}
            scf.yield %a : {M}
          }} else {{
            %b = memref.alloc() : {M}
            scf.yield %b : {M}
          }}
        + memref.dealloc %r : {M}
          return
        }}""",
        PASS,
    )


@pytest.mark.parametrize(
    ("loop", "end"),
    [("scf.for %i = %n to %n step %n", "scf.yield"), ("affine.for %i = 0 to 4", "affine.yield")],
)
def test_a_loop_frees_the_previous_trips_buffer(loop, end):
    assert_adds(
        f"""
        func.func @f(%in: {M}, %n: index) {{
        - %r = {loop} iter_args(%old = %in) -> ({M}) {{
        + %false = arith.constant false
        + %r, %r_owned = {loop} iter_args(%old = %in, %owned = %false) -> ({M}, i1) {{
            %new = memref.alloc() : {M}
            memref.copy %old, %new : {M} to {M}
        -   {end} %new : {M}
        +   scf.if %owned {{
        +     memref.dealloc %old : {M}
        +   }}
        +   %true = arith.constant true
        +   {end} %new, %true : {M}, i1
          }}
        + scf.if %r_owned {{
        +   memref.dealloc %r : {M}
        + }}
          return
        }}""",
        PASS,
    )


def test_the_buffer_that_is_not_selected_is_freed():
    notes = assert_adds(
        f"""
        func.func @f(%c: i1) -> {M} {{
          %a = memref.alloc() : {M}
          %b = memref.alloc() : {M}
          %r = arith.select %c, %a, %b : {M}
        + %true = arith.constant true
        + %not = arith.xori %c, %true : i1
        + scf.if %not {{
        +   memref.dealloc %a : {M}
        + }}
        + scf.if %c {{
        +   memref.dealloc %b : {M}
        + }}
          return %r : {M}
        }}""",
        PASS,
    )
    assert notes == []


def test_a_returned_view_is_freed_through_its_base():
    half = "memref<2xi32, strided<[1], offset: 2>>"
    assert_adds(
        f"""
        func.func @half() -> {half} {{
          %a = memref.alloc() : {M}
          %v = memref.subview %a[2] [2] [1] : {M} to {half}
          return %v : {half}
        }}
        func.func @f() {{
          %r = func.call @half() : () -> {half}
        + %base = memref.reinterpret_cast %r to offset: [0], sizes: [], strides: [] : {half} to memref<i32>
        + memref.dealloc %base : memref<i32>
          return
        }}""",
        PASS,
    )


def test_the_caller_frees_what_an_external_function_returns():
    text = f"""
        func.func private @make() -> {M}
        func.func @f() {{
          %r = func.call @make() : () -> {M}
        + memref.dealloc %r : {M}
          return
        }}"""
    assert_adds(text, PASS)
    assert_adds(text.replace("+ ", "// "), PASS + "{alloc-ops=memref.alloc}")


SOMETIMES_NEW = f"""
    func.func private @pick(%in: {M}, %c: i1) -> {M} {{
      %new = memref.alloc() : {M}
      memref.copy %in, %new : {M} to {M}
      %r = arith.select %c, %new, %in : {M}
      return %r : {M}
    }}
    func.func @main(%in: {M}, %c: i1) {{
      %r = func.call @pick(%in, %c) : ({M}, i1) -> {M}
      linalg.add ins(%r, %r : {M}, {M}) outs(%in : {M})
      return
    }}"""


@pytest.mark.parametrize("condition", [True, False])
def test_a_private_function_returns_its_flag(condition):
    module, notes = transformed(SOMETIMES_NEW, PASS)
    assert str(module.body.ops[0].attributes["function_type"]) == f"({M}, i1) -> ({M}, i1)"
    data = np.arange(4, dtype=np.int32)
    outcome = run(module, "main", data, condition)
    assert (data.tolist(), outcome.leaks, outcome.allocations, notes) == ([0, 2, 4, 6], [], 1, [])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (SOMETIMES_NEW.replace("private ", ""), ""),
        (SOMETIMES_NEW, "{private-function-dynamic-ownership=false}"),
    ],
)
def test_a_flag_that_cannot_be_returned_is_an_error(text, options):
    with pytest.raises(ProgramError, match="@pick may return a buffer that it does not own") as caught:
        transformed(text, PASS + options)
    diagnostic = caught.value.diagnostic
    assert (diagnostic.line, diagnostic.related[0].location.line) == (6, 9)


def test_the_boundary_check_asserts_that_a_result_is_owned():
    module, _ = transformed(SOMETIMES_NEW, PASS + "{verify-function-boundary-abi}")
    assert str(module.body.ops[0].attributes["function_type"]) == f"({M}, i1) -> {M}"
    assert run(module, "main", np.arange(4, dtype=np.int32), True).leaks == []
    with pytest.raises(Fault, match="@pick does not own its result 0"):
        run(module, "main", np.arange(4, dtype=np.int32), False)


def test_the_boundary_check_spares_a_function_that_returns_flags():
    module, _ = transformed(
        SOMETIMES_NEW, PASS + "{verify-function-boundary-abi private-function-dynamic-ownership}"
    )
    assert count(module, "cf.assert") == 0


def test_the_boundary_check_asserts_that_no_argument_is_freed():
    assert_adds(
        f"""
        func.func @f(%in: {M}, %c: i1) {{
          %a = memref.alloc() : {M}
          %r = arith.select %c, %a, %in : {M}
        + cf.assert %c, "@f frees its argument 0, 'in' ({M})"
          memref.dealloc %r : {M}
          return
        }}""",
        PASS + "{verify-function-boundary-abi}",
    )


def test_a_public_function_that_returns_its_argument_gets_a_note_and_no_clone():
    text = f"""
        func.func @same(%in: {M}) -> {M} {{
          return %in : {M}
        }}
        func.func @main() {{
          %a = memref.alloc() : {M}
          %r = func.call @same(%a) : ({M}) -> {M}
        + memref.dealloc %a : {M}
          return
        }}"""
    (note,) = assert_adds(text, PASS)
    assert (note.line, note.message) == (3, f"@same does not own its result 0, 'in' ({M})")


def test_recursion():
    text = f"""
        func.func private @down(%in: {M}, %n: index) -> {M} {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %done = arith.cmpi eq, %n, %c0 : index
          %r = scf.if %done -> ({M}) {{
            scf.yield %in : {M}
          }} else {{
            %twice = memref.alloc() : {M}
            linalg.add ins(%in, %in : {M}, {M}) outs(%twice : {M})
            %less = arith.subi %n, %c1 : index
            %rest = func.call @down(%twice, %less) : ({M}, index) -> {M}
            scf.yield %rest : {M}
          }}
          return %r : {M}
        }}
        func.func @main(%in: {M}, %n: index) {{
          %r = func.call @down(%in, %n) : ({M}, index) -> {M}
          memref.copy %r, %in : {M} to {M}
          return
        }}"""
    module, _ = transformed(text, PASS)
    for depth in range(4):
        data = np.ones(4, np.int32)
        assert (run(module, "main", data, depth).leaks, data[0]) == ([], 2**depth)


FREED_ON_ONE_PATH = f"""
    func.func @f(%in: {M}, %c: i1) {{
      %a = memref.alloc() : {M}
    - scf.if %c {{
    -   memref.dealloc %a : {M}
    - }}
    - memref.dealloc %in : {M}
    + memref.dealloc %a : {M}
      return
    }}"""


def test_existing_deallocations_are_replaced_on_request():
    assert assert_adds(FREED_ON_ONE_PATH, PASS + "{remove-existing-deallocations}") == []


def test_existing_deallocations_are_otherwise_left_with_a_note():
    left, argument = assert_unchanged(FREED_ON_ONE_PATH.replace("+ ", "// ").replace("- ", ""), PASS)
    assert (left.line, left.related[0].location.line, argument.line) == (3, 5, 7)
    assert "remove-existing-deallocations" in left.hint


def test_a_buffer_that_a_callee_frees_is_not_freed_again():
    assert_unchanged(
        f"""
        func.func private @drop(%in: {M}) {{
          memref.dealloc %in : {M}
          return
        }}
        func.func @f() {{
          %a = memref.alloc() : {M}
          func.call @drop(%a) : ({M}) -> ()
          return
        }}""",
        PASS,
    )


def test_a_second_run_changes_nothing():
    once, _ = transformed(SOMETIMES_NEW, PASS)
    assert_unchanged(print_op(once), PASS)


LEVELS = """
    func.func @f() {
      %a = memref.alloc() : memref<4xi32, 2>
      %b = memref.alloc() : memref<4xi32, 1>
      %c = memref.alloc() : memref<4xi32>
    + memref.dealloc %a : memref<4xi32, 2>
    + memref.dealloc %c : memref<4xi32>
      return
    }"""


def test_levels():
    assert_adds(LEVELS, PASS + "{levels=L1,L3}")


def test_a_filter():
    assert_adds(LEVELS, PASS, filter=lambda op: str(op.result.type) != "memref<4xi32, 1>")


def test_removal_keeps_to_the_chosen_level():
    assert_adds(
        """
        func.func @f() {
          %a = memref.alloc() : memref<4xi32, 2>
          %b = memref.alloc() : memref<4xi32, 1>
        - memref.dealloc %a : memref<4xi32, 2>
          memref.dealloc %b : memref<4xi32, 1>
        + memref.dealloc %a : memref<4xi32, 2>
          return
        }""",
        PASS + "{levels=L1 remove-existing-deallocations}",
    )


@pytest.mark.parametrize("condition", [True, False])
def test_two_runs_manage_two_kinds_that_meet_in_one_value(condition):
    text = f"""
        func.func @main(%c: i1) {{
          %r = scf.if %c -> ({M}) {{
            %a = memref.alloc() : {M}
            scf.yield %a : {M}
          }} else {{
            %b = "gpu.alloc"() : () -> {M}
            scf.yield %b : {M}
          }}
          return
        }}"""
    module, _ = transformed(text, PASS, PASS + "{alloc-ops=gpu.alloc dealloc-op=gpu.dealloc}")
    assert run(module, "main", condition).leaks == []


def test_stack_buffers_cannot_be_chosen():
    with pytest.raises(InputError, match="cannot be freed"):
        transformed(LEVELS.replace("+ ", "// "), PASS + "{alloc-ops=memref.alloca}")


def test_a_herd_frees_its_own_buffers_and_not_its_operands():
    assert_adds(
        """
        func.func @f() {
          air.segment @s {
            %c1 = arith.constant 1 : index
            %staged = memref.alloc() : memref<4xi32, 1>
            air.herd @h tile (%x, %y) in (%nx=%c1, %ny=%c1) args(%in=%staged) : memref<4xi32, 1> {
              %tile = memref.alloc() : memref<4xi32, 2>
              air.dma_memcpy_nd (%tile[] [] [], %in[] [] []) : (memref<4xi32, 2>, memref<4xi32, 1>)
        +     memref.dealloc %tile : memref<4xi32, 2>
            }
        +   memref.dealloc %staged : memref<4xi32, 1>
          }
          return
        }""",
        PASS,
    )


def asynchronous(yielded, ending=""):
    return f"""
        func.func @f(%in: {M}, %n: index) {{
          %made, %a = air.execute -> ({M}) {{
            %new = memref.alloc() : {M}
            air.execute_terminator %new : {M}
          }}
          %all = scf.for %i = %n to %n step %n iter_args(%before = %made) -> ({T}) {{
            %moved = air.dma_memcpy_nd async [%before] (%a[] [] [], %in[] [] []) : ({M}, {M})
            scf.yield {yielded} : {T}
          }}
          {ending}
          return
        }}"""


def test_a_deallocation_waits_for_asynchronous_uses():
    free = f"%freed = air.execute [%all] {{ memref.dealloc %a : {M} }}"
    assert_becomes(asynchronous("%moved"), PASS, asynchronous("%moved", free))


def test_tokens_that_trade_places_are_all_waited_for():
    assert_adds(
        f"""
        func.func @f(%in: {M}, %n: index, %start: {T}) {{
          %a = memref.alloc() : {M}
          %x, %y = scf.for %i = %n to %n step %n iter_args(%ping = %start, %pong = %start) -> ({T}, {T}) {{
            %moved = air.dma_memcpy_nd async [%ping] (%a[] [] [], %in[] [] []) : ({M}, {M})
            scf.yield %pong, %moved : {T}, {T}
          }}
        + %freed = air.execute [%x, %y] {{ memref.dealloc %a : {M} }}
          return
        }}""",
        PASS,
    )


def test_uses_that_were_waited_for_need_no_token():
    wait = "air.wait_all [%all]\n"
    assert_becomes(
        asynchronous("%moved", wait), PASS, asynchronous("%moved", f"{wait} memref.dealloc %a : {M}")
    )


def test_an_asynchronous_use_that_no_token_covers_is_refused():
    with pytest.raises(UnsupportedError, match=r"asynchronous air\.dma_memcpy_nd") as caught:
        transformed(asynchronous("%before"), PASS)
    assert caught.value.diagnostic.line == 8


def test_a_removed_asynchronous_deallocation_keeps_its_token():
    old = f"%old = air.execute [%made] {{ memref.dealloc %a : {M} }}"
    new = f"%old = air.wait_all async [%made]\n %freed = air.execute [%all] {{ memref.dealloc %a : {M} }}"
    assert_becomes(
        asynchronous("%moved", old), PASS + "{remove-existing-deallocations}", asynchronous("%moved", new)
    )


@pytest.mark.parametrize(
    "use",
    [f'%r = "other.keep"(%a) : ({M}) -> {M}', f"%t = bufferization.to_tensor %a : {M} to tensor<4xi32>"],
)
def test_a_buffer_that_cannot_be_followed_is_refused(use):
    with pytest.raises(UnsupportedError, match="cannot follow 'a'") as caught:
        transformed(f"func.func @f() {{\n %a = memref.alloc() : {M}\n {use}\n return\n}}", PASS)
    assert caught.value.diagnostic.line == 3
