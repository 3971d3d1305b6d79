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
M, V = "memref<64xbf16>", "vector<16xbf16>"
X = f"%x = vector.load %m[%i] : {M}, {V}"


def routine(signature, body, core=None):
    core = core or CoreCosts(macs={"bf16": 128})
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
    assert cycles(body) == LOOP + 4 * (LOAD + MULTIPLY + CONVERT + ADD + 2 * CONVERT + STORE + TRIP)


def test_independent_work_overlaps_and_unused_work_is_free():
    ops = f"%p = arith.mulf %x, %x : {V} %q = arith.mulf %x, %x : {V} %unused = math.log %x : {V}"
    body = vector_loop(f"{ops} %z = arith.mulf %p, %q : {V}")
    assert cycles(body) == LOOP + 4 * (LOAD + 2 * (MULTIPLY + CONVERT) + STORE + TRIP)


def test_unrolled_code_is_bound_by_its_busiest_slot():
    stores = " ".join(f"vector.store %x, %m[%c16] : {M}, {V}" for _ in range(40))
    assert cycles(f"%x = vector.load %m[%c0] : {M}, {V} {stores}") == 40


def test_an_op_without_a_vector_form_goes_lane_by_lane():
    assert cycles(vector_loop(f"%z = math.log %x : {V}")) == LOOP + 4 * (LOAD + 300 + 15 * 292 + STORE + TRIP)


def test_loops_and_branches_that_follow_an_index_are_counted_exactly():
    body = """affine.for %i = 0 to 4 {
          affine.for %j = 0 to affine_map<(i) -> (i)>(%i) {}
          affine.if affine_set<(i) : (i - 3 == 0)>(%i) { affine.for %k = 0 to 10 {} }
        }"""
    assert cycles(body) == LOOP + 4 * (TRIP + LOOP + BRANCH) + 6 * TRIP + LOOP + 10 * TRIP


def test_counting_does_not_go_through_the_trips():
    made = routine("(%x: f32, %n: index)", "affine.for %i = 0 to %n { affine.for %j = 0 to 1000000 {} }")
    assert made.timing_inputs == {1}
    assert made.cycles((None, 10**6)) == LOOP + 10**6 * (TRIP + LOOP + 10**6 * TRIP)
    assert made.cycles((None, 0)) == LOOP


def test_branches_and_bounds_that_follow_an_index_are_counted_for_all_trips_at_once():
    body = """affine.for %i = 0 to 2000 { affine.for %j = 0 to 2000 {
          affine.if affine_set<(i, j) : (i - j == 0)>(%i, %j) {
            affine.for %k = 0 to affine_map<(i) -> (i)>(%i) {}
          }
        } }"""
    diagonal = 2000 * LOOP + sum(range(2000)) * TRIP
    assert routine("()", body).cycles(()) == LOOP + 2000 * (TRIP + LOOP + 2000 * (TRIP + BRANCH)) + diagonal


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


def test_host_code_is_free():
    host = routine_of(code_of(f"(%m: {M})", vector_loop(f"%z = math.log %x : {V}")), on_core=False)
    assert host.run((array(range(64), "bf16"),)) == ((), 0)


D = "memref<?x?xbf16>"
MATMUL = f"linalg.matmul ins(%a, %a : {D}, {D}) outs(%a : {D})"


def test_a_matmul_runs_at_the_rate_of_the_matrix_unit():
    made = routine(f"(%a: {D})", MATMUL)
    assert [made.cycles((no_data(n, n),)) for n in (16, 32)] == [
        30 + n**3 // 128 + n * n // 16 for n in (16, 32)
    ]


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
