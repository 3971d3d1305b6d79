import pytest

from herdsim.compiler.passes.address_groups import ADDRESS_GROUP
from herdsim.simulator.diagnostics import InputError, UnsupportedError
from support.pass_text import assert_adds, assert_unchanged, transformed

PASS = "inline{entry=main}"


def calling(*bodies):
    """`main` calls `f0`, and each function has one of the bodies."""
    functions = [f"func.func @f{i}() {{\n{body}\nreturn\n}}" for i, body in enumerate(bodies)]
    return "\n".join([*functions, f"func.func @main() {{\nair.wait_all\n{call(0)}\nreturn\n}}"])


def call(number):
    return f"func.call @f{number}() : () -> ()\n"


def test_calls_are_inlined_transitively():
    assert_adds(
        """
        func.func private @kernel(index)
        func.func @twice(%x: index) -> index {
          air.wait_all
          %y = arith.addi %x, %x : index
          return %y : index
        }
        func.func @outer(%x: index) -> index {
          %y = func.call @twice(%x) : (index) -> index
          return %y : index
        }
        func.func @main(%a: index) -> index {
        - %b = func.call @outer(%a) : (index) -> index
        - %c = func.call @twice(%b) : (index) -> index
        + air.wait_all
        + %b = arith.addi %a, %a : index
        + air.wait_all
        + %c = arith.addi %b, %b : index
          func.call @kernel(%c) : (index) -> ()
          return %c : index
        }""",
        PASS,
    )


def test_host_code_keeps_its_calls():
    assert_unchanged(calling(call(0)).replace("air.wait_all", ""), PASS)


def test_each_copy_keeps_names_and_lines_and_gets_its_own_address_group():
    allocs = "".join(
        f"%{name} = memref.alloc() {{{ADDRESS_GROUP} = 0}} : memref<4xi32, 2>\n" for name in "ab"
    )
    module, _ = transformed(calling(call(1) * 2, allocs), PASS)
    ops = [op for op in module.body.ops[-1].walk() if op.name == "memref.alloc"]
    found = [(op.result.name, op.location.line, op.attr(ADDRESS_GROUP)) for op in ops]
    assert found == [("a", 8, 1), ("b", 9, 1), ("a", 8, 2), ("b", 9, 2)]


def test_recursion_is_refused():
    with pytest.raises(UnsupportedError, match="@f0 is recursive") as caught:
        transformed(calling(call(1), call(0)), PASS)
    assert (caught.value.diagnostic.line, caught.value.diagnostic.related[0].location.line) == (7, 2)


@pytest.mark.parametrize(("width", "depth"), [(2, 30), (1, 120)])
def test_runaway_inlining_is_a_limit(width, depth):
    with pytest.raises(UnsupportedError) as caught:
        transformed(calling(*(call(i + 1) * width for i in range(depth)), ""), PASS)
    assert caught.value.diagnostic.code == "limit"


def test_an_unknown_entry():
    with pytest.raises(InputError, match="choose from f0, main"):
        transformed(calling(""), "inline{entry=mian}")
