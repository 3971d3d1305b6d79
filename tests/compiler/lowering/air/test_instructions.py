"""Control flow around transfers, and the arithmetic that addresses are made of."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import herdsim
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.ranges import bounds, phase_bounds
from support.air_text import add, alloc, dealloc, dma, function, herd, i32, in_herd, l1, launch, loop

TILE, ROWS = l1(16), i32(4, 16)
DATA = np.arange(64, dtype=np.int32).reshape(4, 16)


def load(name, index):
    return dma(f"%{name}", TILE, f"%a[{index}, 0] [1, 16] [16, 1]", ROWS)


def store(name, index):
    return dma(f"%b[{index}, 0] [1, 16] [16, 1]", ROWS, f"%{name}", TILE)


def output(body, data=DATA, **options):
    return herdsim.run(in_herd(alloc("p", TILE) + body, a=ROWS, b=ROWS), data, **options).arguments[1]


def test_a_loop_carries_an_offset():
    body = (
        load("p", "%i") + store("p", "%at") + "%next = arith.subi %at, %c1 : index\nscf.yield %next : index\n"
    )
    assert np.array_equal(
        output(f"scf.for %i = %c0 to %c4 step %c1 iter_args(%at = %c3) -> index {{\n{body}}}"), DATA[::-1]
    )


def test_a_loop_carries_a_value_from_core_code_to_core_code():
    body = load("p", "%i") + f"%v = memref.load %p[%c1] : {TILE}\n%f = arith.sitofp %v : i32 to f32\n"
    body += "%more = arith.addf %sum, %f : f32\nscf.yield %more : f32\n"
    text = "%zero = arith.constant 0.5 : f32\n"
    text += f"%total = scf.for %i = %c0 to %c4 step %c1 iter_args(%sum = %zero) -> f32 {{\n{body}}}\n"
    text += f"%t = arith.fptosi %total : f32 to i32\nlinalg.fill ins(%t : i32) outs(%p : {TILE})\n" + store(
        "p", 0
    )
    assert output(text)[0, 0] == DATA[:, 1].sum()
    assert herdsim.run(in_herd(alloc("p", TILE) + text, a=ROWS, b=ROWS), timing_only=True).cycles > 0


def test_a_loop_swaps_two_buffers():
    body = (
        load("new", "%i")
        + add("old", "old", "new", TILE)
        + store("old", "%i")
        + f"scf.yield %old, %new : {TILE}, {TILE}\n"
    )
    text = alloc("q", TILE) + load("q", 0)
    text += (
        f"scf.for %i = %c0 to %c4 step %c1 iter_args(%new = %p, %old = %q) -> ({TILE}, {TILE}) {{\n{body}}}"
    )
    assert np.array_equal(output(text), DATA + DATA[[0, 0, 1, 2]])


def test_a_buffer_that_outlives_its_trip_is_not_overwritten_by_the_next():
    body = alloc("new", TILE) + load("new", "%i") + add("old", "old", "new", TILE) + store("old", "%i")
    body += dealloc("old", TILE) + f"scf.yield %new : {TILE}\n"
    text = load("p", 0) + f"scf.for %i = %c0 to %c4 step %c1 iter_args(%old = %p) -> {TILE} {{\n{body}}}"
    assert np.array_equal(output(text), DATA + DATA[[0, 0, 1, 2]])


def test_a_while_loop_holds_transfers():
    text = """scf.while (%i = %c0) : (index) -> index {
      %go = arith.cmpi ult, %i, %c3 : index
      scf.condition(%go) %i : index
    } do {
    ^bb0(%j: index):
    """
    text += (
        load("p", "%j") + store("p", "%j") + "%next = arith.addi %j, %c1 : index\nscf.yield %next : index\n}"
    )
    assert np.array_equal(output(text), DATA * [[1], [1], [1], [0]])


def test_a_switch_picks_an_offset():
    pick = "%r = scf.index_switch %i -> index\ncase 0 { scf.yield %c2 : index }\ncase 2 { scf.yield %c0 : index }\n"
    pick += "default { scf.yield %i : index }\n"
    assert np.array_equal(output(loop("i", 4, pick + load("p", "%r") + store("p", "%i"))), DATA[[2, 1, 0, 3]])


GATHER = load("p", 0) + f"%v = memref.load %p[%c2] : {TILE}\n%r = arith.index_cast %v : i32 to index\n"
GATHER += load("p", "%r") + store("p", 0)


def test_an_address_may_come_from_data():
    assert np.array_equal(output(GATHER)[0], DATA[2])


def test_a_timing_only_run_refuses_an_address_that_comes_from_data():
    with pytest.raises(herdsim.UnsupportedError, match="depends on data"):
        output(GATHER, timing_only=True)


def test_sizes_may_vary_from_trip_to_trip():
    body = "%n = affine.apply affine_map<()[i] -> (4 * i)>()[%i]\n" + dma(
        "%p[0] [%n] [1]", TILE, "%a[%i, 0] [1, %n] [16, 1]", ROWS
    )
    body += dma("%b[%i, 0] [1, %n] [16, 1]", ROWS, "%p[0] [%n] [1]", TILE)
    assert np.array_equal(output(loop("i", 4, body)), DATA * (np.arange(16) < 4 * np.arange(4)[:, None]))
    with pytest.raises(herdsim.ProgramError, match="reads 0 i32 elements and writes 16"):
        output(loop("i", 4, body.replace("%p[0] [%n] [1], %a", "%p[] [] [], %a")))


def test_a_transfer_of_a_view_follows_its_strides():
    view = "memref<4x4xi32, strided<[16, 2], offset: 1>>"
    text = f"%v = memref.subview %a[0, 1] [4, 4] [1, 2] : {ROWS} to {view}\nmemref.copy %v, %q : {view} to {l1(4, 4)}\n"
    text = alloc("q", l1(4, 4)) + text + dma("%b[0] [16] [1]", ROWS, "%q", l1(4, 4))
    assert np.array_equal(output(text)[0], DATA[:, 1:9:2].ravel())


def test_host_code_runs_between_launches_and_costs_nothing():
    core = alloc("p", l1(4, 16)) + dma("%p", l1(4, 16), "%a", ROWS) + dma("%b", ROWS, "%p", l1(4, 16))
    copy = launch(herd(core, a=ROWS, b=ROWS), a=ROWS, b=ROWS)
    result = herdsim.run(function(loop("i", 3, copy + add("a", "b", "b", ROWS)), a=ROWS, b=ROWS), DATA)
    assert np.array_equal(result.arguments[0], 8 * DATA)
    assert result.cycles == 3 * herdsim.run(function(copy, a=ROWS, b=ROWS)).cycles


def test_scalar_and_dynamic_arguments():
    rows = "memref<?x16xi32>"
    core = (
        alloc("p", TILE)
        + "scf.for %i = %c0 to %n step %c1 {\n"
        + load("p", "%i")
        + "%at = arith.addi %i, %k : index\n"
    )
    core = (core + store("p", "%at") + "}").replace(f"{TILE}, {ROWS}", f"{TILE}, {rows}")
    operands = {"a": rows, "b": ROWS, "k": "index"}
    text = function(f"%n = memref.dim %a, %c0 : {rows}\n" + herd(core, n="index", **operands), **operands)
    assert np.array_equal(herdsim.run(text, DATA[:2], None, 2).arguments[1][2:], DATA[:2])


def test_an_op_that_is_not_modelled_is_refused_at_its_line():
    text = in_herd('"vendor.thing"() : () -> ()', a=ROWS)
    with pytest.raises(herdsim.UnsupportedError, match=r"vendor\.thing") as caught:
        herdsim.compile(text)
    assert "vendor.thing" in text.split("\n")[caught.value.diagnostic.line - 1]


INTEGER_OPS = (
    "addi subi muli divsi remsi floordivsi ceildivsi minsi maxsi andi ori xori divui remui minui maxui"
)


@pytest.mark.parametrize("op", INTEGER_OPS.split())
def test_control_code_and_core_code_agree_on_integers(op):
    """The same op, once on an argument, which the sequencer evaluates, and once on a load, which a core does."""
    cell = "memref<4xi8, 2>"
    body = alloc("p", cell) + f"%known = arith.{op} %u, %v : i8\nmemref.store %u, %p[%c1] : {cell}\n"
    body += f"%w = memref.load %p[%c1] : {cell}\n%loaded = arith.{op} %w, %v : i8\n"
    body += f"memref.store %known, %p[%c0] : {cell}\nmemref.store %loaded, %p[%c1] : {cell}\n"
    program = herdsim.compile(
        in_herd(body + dma("%a", "memref<4xi8>", "%p", cell), a="memref<4xi8>", u="i8", v="i8")
    )
    for u, v in [(100, 77), (-100, 7), (100, -7), (-128, -3), (5, 127)]:
        known, loaded, _, _ = herdsim.run(program, None, u, v, checks=False).arguments[0]
        assert known == loaded


expressions = st.recursive(
    st.sampled_from(["i", "j"]) | st.integers(-9, 9),
    lambda inner: (
        st.tuples(st.sampled_from(["+", "*", "min", "max"]), inner, inner)
        | st.tuples(st.sampled_from(["mod", "floordiv", "rem", "div", "ceildiv"]), inner, st.integers(1, 7))
    ),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(expressions, st.integers(1, 24))
def test_bounds_hold_every_value(expr, period):
    ranges = {"i": range(-2, 9, 2), "j": range(4)}
    values = [ex.substitute(expr, {"i": i, "j": j}) for i in ranges["i"] for j in ranges["j"]]
    for interval, seen in (
        (bounds(expr, ranges), values),
        (phase_bounds(expr, ranges, period), [v % period for v in values]),
    ):
        assert interval is None or interval[0] <= min(seen) <= max(seen) <= interval[1]
