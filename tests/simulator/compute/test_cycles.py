"""Cycle counts small enough to work out by hand, on a core with round numbers."""

import numpy as np
import pytest

from herdsim.simulator.compute.routine import Routine
from herdsim.simulator.device.core import CoreCosts, core_costs_from_arch
from herdsim.simulator.device.load import load_device
from herdsim.simulator.diagnostics import UnsupportedError
from support.core_code import array, code_of, routine_of

LOAD, STORE, TRIP, LOOP, BRANCH = 7, 1, 1, 6, 6
ADD, MULTIPLY, CONVERT = 5, 4, 2
# A loop that holds other loops or branches also jumps.
OUTER = BRANCH + TRIP
M, V = "memref<64xbf16>", "vector<16xbf16>"
X = f"%x = vector.load %m[%i] : {M}, {V}"


def routine(signature, body, core=None):
    core = core or CoreCosts(macs={"bf16": 128}, port_bytes=64)
    return Routine(
        code_of(signature, body), load_device("npu1").model_copy(update={"core": core}), on_core=True
    )


def no_data(*shape):
    return np.broadcast_to(array(0, "bf16"), shape)


def cycles(body, **options):
    """Those of a run, which a timing-only run must equal."""
    made = routine(f"(%m: {M})", body, **options)
    assert made.data_dependence is None
    timed = made.cycles((no_data(64),))
    assert made.run((array(range(64), "bf16"),))[1] == timed
    return timed


def vector_loop(ops):
    return f"scf.for %i = %c0 to %c64 step %c16 {{ {X} {ops} vector.store %z, %m[%i] : {M}, {V} }}"


def test_a_trip_takes_its_chain_of_dependences():
    body = vector_loop(f"%y = arith.mulf %x, %x : {V} %z = arith.addf %y, %x : {V}")
    assert cycles(body) == LOOP + 4 * (LOAD + MULTIPLY + ADD + 3 * CONVERT + STORE + TRIP)


def test_independent_work_overlaps_and_unused_work_is_free():
    ops = f"%p = arith.mulf %x, %x : {V} %q = arith.mulf %x, %x : {V} %unused = math.log %x : {V}"
    body = vector_loop(f"{ops} %z = arith.mulf %p, %q : {V}")
    # The second product starts a cycle after the first.
    assert cycles(body) == LOOP + 4 * (LOAD + 1 + 2 * (MULTIPLY + CONVERT) + STORE + TRIP)


def test_unrolled_code_is_bound_by_its_busiest_slot():
    stores = " ".join(f"vector.store %x, %m[%c16] : {M}, {V}" for _ in range(40))
    assert cycles(f"%x = vector.load %m[%c0] : {M}, {V} {stores}") == LOAD + 40


def test_an_op_without_a_vector_form_goes_lane_by_lane():
    assert cycles(vector_loop(f"%z = math.log %x : {V}")) == LOOP + 4 * (LOAD + 16 * 300 + STORE + TRIP)


@pytest.mark.parametrize(("divisor", "expected"), [(4.0, 50), (3.0, 150)])
def test_a_division_by_a_power_of_two_is_a_multiply(divisor, expected):
    body = f"%k = arith.constant {divisor} : f32 %y = arith.divf %x, %k : f32 memref.store %y, %m[] : memref<f32>"
    assert routine("(%x: f32, %m: memref<f32>)", body).cycles((None, None)) == expected + STORE


def test_loops_and_branches_that_follow_an_index_are_counted_exactly():
    body = """affine.for %i = 0 to 4 {
          affine.for %j = 0 to affine_map<(i) -> (i)>(%i) {}
          affine.if affine_set<(i) : (i - 3 == 0)>(%i) { affine.for %k = 0 to 10 {} }
        }"""
    assert cycles(body) == LOOP + 4 * (OUTER + LOOP + BRANCH) + 6 * TRIP + LOOP + 10 * TRIP


def test_counting_does_not_go_through_the_trips():
    made = routine("(%x: f32, %n: index)", "affine.for %i = 0 to %n { affine.for %j = 0 to 1000000 {} }")
    assert made.timing_inputs == {1}
    assert made.cycles((None, 10**6)) == LOOP + 10**6 * (OUTER + LOOP + 10**6 * TRIP)
    assert made.cycles((None, 0)) == LOOP


def test_branches_and_bounds_that_follow_an_index_are_counted_for_all_trips_at_once():
    body = """affine.for %i = 0 to 2000 { affine.for %j = 0 to 2000 {
          affine.if affine_set<(i, j) : (i - j == 0)>(%i, %j) {
            affine.for %k = 0 to affine_map<(i) -> (i)>(%i) {}
          }
        } }"""
    diagonal = 2000 * LOOP + sum(range(2000)) * TRIP
    assert routine("()", body).cycles(()) == LOOP + 2000 * (OUTER + LOOP + 2000 * (OUTER + BRANCH)) + diagonal


def test_control_flow_that_data_decides_counts_what_was_executed():
    body = """affine.for %i = 0 to 3 {
          %n = affine.load %m[%i] : memref<3xindex>
          scf.for %j = %c0 to %n step %c1 {}
        }"""
    made = routine("(%m: memref<3xindex>)", body)
    assert made.data_dependence.line == 4
    assert made.run((array([5, 0, 2], "index"),))[1] == LOOP + 3 * (TRIP + LOAD + LOOP) + 7 * TRIP
    with pytest.raises(UnsupportedError, match=r"k\.mlir:4"):
        made.cycles((array([5, 0, 2], "index"),))


def test_an_index_from_memory_is_waited_for_and_its_arithmetic_is_not_free():
    table = "memref<64xindex>"
    body = f"""%r = scf.for %i = %c0 to %c64 step %c1 iter_args(%p = %c0) -> (index) {{
          %x = memref.load %m[%p] : {table} %q = arith.remui %x, %n : index scf.yield %q : index }}
        memref.store %r, %m[%c0] : {table}"""
    made = routine(f"(%m: {table}, %n: index)", body)
    assert made.cycles((None, 5)) == LOOP + 64 * (LOAD + 36 + TRIP) + STORE
    lookup = f"""%x = memref.load %m[%c0] : {table} %y = memref.load %m[%x] : {table}
        memref.store %y, %m[%c1] : {table}"""
    assert routine(f"(%m: {table})", lookup).cycles((None,)) == 2 * LOAD + STORE


@pytest.mark.parametrize(("dim", "expected"), [("j", LOAD + STORE), ("i", LOAD + 16 * 2 + STORE)])
def test_a_column_is_read_a_lane_at_a_time(dim, expected):
    tile = "memref<16x16xbf16>"
    body = f"""%zero = arith.constant 0.0 : bf16
        %x = vector.transfer_read %t[%c0, %c0], %zero {{permutation_map = affine_map<(i, j) -> ({dim})>}} : {tile}, {V}
        vector.store %x, %m[%c0] : {M}, {V}"""
    assert routine(f"(%t: {tile}, %m: {M})", body).cycles((None, None)) == expected


def test_host_code_is_free():
    host = routine_of(code_of(f"(%m: {M})", vector_loop(f"%z = math.log %x : {V}")), on_core=False)
    assert host.run((array(range(64), "bf16"),)) == ((), 0)


D = "memref<?x?xbf16>"
MATMUL = f"linalg.matmul ins(%a, %a : {D}, {D}) outs(%a : {D})"


def test_a_product_of_packed_tiles_runs_at_the_rate_of_the_matrix_unit():
    tile, loops = "memref<4x4x8x8xbf16>", "(m, n, k, i, j, l)"
    maps = ", ".join(
        f"affine_map<{loops} -> ({dims})>" for dims in ("k, m, i, l", "n, k, l, j", "n, m, i, j")
    )
    kinds = ", ".join(['"parallel", "parallel", "reduction"'] * 2)
    packed = f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
        ins(%a, %a : {tile}, {tile}) outs(%a : {tile}) {{ ^bb0(%x: bf16, %y: bf16, %z: bf16):
          %p = arith.mulf %x, %y : bf16 %s = arith.addf %z, %p : bf16 linalg.yield %s : bf16 }}"""
    assert (
        routine(f"(%a: {tile})", packed).cycles((no_data(4, 4, 8, 8),))
        == 30 + 32**3 // 128 + 32 * 32 * 2 // 64
    )


def test_a_product_of_row_major_tiles_costs_what_its_scalar_loops_do():
    tile = "memref<16x16xi32>"
    loops = f"""scf.for %i = %c0 to %c16 step %c1 {{ scf.for %j = %c0 to %c16 step %c1 {{
          scf.for %k = %c0 to %c16 step %c1 {{
            %x = memref.load %a[%i, %k] : {tile} %y = memref.load %a[%k, %j] : {tile}
            %z = memref.load %c[%i, %j] : {tile} %p = arith.muli %x, %y : i32 %s = arith.addi %z, %p : i32
            memref.store %s, %c[%i, %j] : {tile} }} }} }}"""
    written, named = (
        routine(f"(%a: {tile}, %c: {tile})", body)
        for body in (loops, f"linalg.matmul ins(%a, %a : {tile}, {tile}) outs(%c : {tile})")
    )
    cycles = named.cycles((None, None))
    assert cycles == 16**3 * (LOAD + 2 + 1 + TRIP) + 16**2 * (LOOP + LOAD + STORE)
    assert cycles == pytest.approx(written.cycles((None, None)), rel=0.01)
    assert "not packed" in "".join(named.bills.profile(cycles).notes.values())


def test_a_sum_that_stays_at_one_address_is_kept_in_a_register():
    wide = "vector<16xf32>"
    body = f"""%t = memref.alloc() : memref<16xf32> scf.for %i = %c0 to %c64 step %c16 {{ {X}
        %w = arith.extf %x : {V} to {wide} %s = vector.load %t[%c0] : memref<16xf32>, {wide}
        %z = arith.addf %s, %w : {wide} vector.store %z, %t[%c0] : memref<16xf32>, {wide} }}
        %r = vector.load %t[%c0] : memref<16xf32>, {wide} %n = arith.truncf %r : {wide} to {V}
        vector.store %n, %m[%c0] : {M}, {V}"""
    # Only the last trip waits for its sum.
    assert cycles(body) == LOOP + 4 * (LOAD + CONVERT + 1 + TRIP) + ADD - 1 + LOAD + CONVERT + STORE


def test_the_profile_gives_each_line_its_cycles_and_says_why_it_is_slow():
    made = routine(f"(%m: {M})", vector_loop(f"\n%y = arith.mulf %x, %x : {V}\n%z = math.log %y : {V}\n"))
    profile = made.bills.profile(total := made.cycles((no_data(64),)))
    (slow,) = profile.notes
    assert "one lane at a time" in profile.notes[slow]
    assert profile.by_line[slow] == pytest.approx(4 * 16 * 300)
    assert sum(profile.by_line.values()) == pytest.approx(total) == sum(profile.by_part.values())
    assert (profile.operations, profile.least_cycles) == (2 * 64, 4)


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        (MATMUL, 16**3 // 16),
        (f"linalg.add ins(%a, %a : {D}, {D}) outs(%a : {D})", 256 // 4),
        (f"linalg.copy ins(%a : {D}) outs(%a : {D})", 256 // 8),
    ],
)
def test_an_air_runner_architecture_gives_a_rate_for_each_op(op, expected):
    core = core_costs_from_arch(
        {
            "linalg.matmul": {"datatypes": {"bf16": {"macs_per_core_per_cycle": 32, "efficiency": 0.5}}},
            "linalg.add": {"datatypes": {"bf16": {"ops_per_core_per_cycle": 4, "efficiency": 1}}},
        }
    )
    assert routine(f"(%a: {D})", op, core).cycles((no_data(16, 16),)) == expected


def test_an_architecture_without_a_rate_is_refused():
    with pytest.raises(ValueError, match=r"linalg\.fill on f32 needs"):
        core_costs_from_arch({"linalg.fill": {"datatypes": {"f32": {"efficiency": 1}}}})


def test_a_product_across_lanes_multiplies():
    wide, tile = "vector<16xf32>", "memref<16xf32>"

    def reduced(kind):
        body = f"""%x = vector.load %t[%c0] : {tile}, {wide} %r = vector.reduction <{kind}>, %x : {wide} into f32
            memref.store %r, %t[%c0] : {tile}"""
        return routine(f"(%t: {tile})", body).cycles((None,))

    # Each of four levels has an emulated multiply in place of an add.
    assert reduced("mul") - reduced("add") >= 4 * (30 - ADD)
