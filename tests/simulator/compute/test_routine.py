"""Faults, footprints and external kernels."""

import numpy as np
import pytest

from herdsim.simulator.compute import memory
from herdsim.simulator.diagnostics import HerdsimError
from herdsim.simulator.kernels import kernel, registry_scope
from support.core_code import array, code_of, routine_of, run

M, V = "memref<8xi32>", "vector<4xi32>"


def fault(signature, body, *args):
    with pytest.raises(HerdsimError) as caught:
        routine_of(code_of(signature, body)).run(args)
    return caught.value.diagnostic


def test_out_of_bounds_shows_the_arithmetic_and_the_trips():
    body = """affine.for %row = 0 to 2 {
          affine.for %column = 0 to 6 step 2 {
            affine.store %x, %tile[%row, %column] : memref<2x4xi32>
          }
        }"""
    tile = np.zeros((2, 4), np.int32)
    diagnostic = fault("(%tile: memref<2x4xi32>, %x: i32)", body, tile, 1)
    assert (diagnostic.code, diagnostic.line) == ("out-of-bounds", 4)
    assert diagnostic.message.split("\n") == [
        "element 8 of tile is written, but it has 8 elements",
        "the indices [1, 4] give 1*4 + 4*1 = 8",
        "dimension 1 has size 4, and its index is 4",
        "on trip 3 of the loop at k.mlir:3, where column is 4",
        "on trip 2 of the loop at k.mlir:2, where row is 1",
    ]
    assert tile.tolist() == [[1, 0, 1, 0]] * 2


@pytest.mark.parametrize(
    ("op", "code", "words"),
    [
        (f"%y = memref.load %m[%j] : {M}", "out-of-bounds", "element -1 of m is read"),
        (f"%y = vector.load %m[%i] : {M}, {V}", "out-of-bounds", "element 8 of m is read"),
        (f"%y = arith.remsi %x, %x : i32 memref.store %y, %m[%c0] : {M}", "division-by-zero", "on trip 7"),
        ('%ok = arith.cmpi sge, %j, %c0 : index cf.assert %ok, "negative"', "assertion", "negative"),
        ("scf.for %k = %c0 to %c4 step %j {}", "invalid-loop", "has the step 0"),
    ],
)
def test_faults_that_data_causes(op, code, words):
    body = f"""scf.for %i = %c0 to %c8 step %c1 {{
          %x = memref.load %m[%i] : {M}
          %j = arith.index_cast %x : i32 to index
          {op}
        }}"""
    diagnostic = fault(f"(%m: {M})", body, array([6, 5, 4, 3, 2, 1, 0, -1], "i32"))
    assert (diagnostic.code, diagnostic.line) == (code, 5)
    assert words in diagnostic.message


def test_a_read_may_leave_its_subview_but_not_its_buffer():
    view = "memref<1xi32, strided<[1], offset: ?>>"
    first = routine_of(
        code_of(
            f"(%m: {M}, %i: index) -> {view}",
            f"%v = memref.subview %m[%i] [1] [1] : {M} to {view}\nreturn %v : {view}",
        )
    )
    signature, body = f"(%v: {view}) -> {V}", f"%x = vector.load %v[%c0] : {view}, {V}\nreturn %x : {V}"
    whole = np.arange(8, dtype=np.int32)
    assert routine_of(code_of(signature, body)).run(first.run((whole, 4))[0])[0][0].tolist() == [4, 5, 6, 7]
    assert "5 (the view's offset) + 3*1 = 8" in fault(signature, body, *first.run((whole, 5))[0]).message


def test_a_plan_serves_other_arrays_only_if_they_overlap_alike(monkeypatch):
    monkeypatch.setattr(memory, "_MAX_KEPT_ARRAYS", 3)
    body = f"affine.for %i = 0 to 8 {{ %x = affine.load %a[%i] : {M} affine.store %x, %b[%i] : {M} }}"
    routine = routine_of(code_of(f"(%a: {M}, %b: {M})", body))
    for shift in (8, 1, 9, 0, 2, 1):
        whole = np.arange(20, dtype=np.int32)
        routine.run((whole[:8], whole[shift : shift + 8]))
        assert whole[shift : shift + 8].tolist() == [i % (shift or 8) for i in range(8)]


def test_a_guarded_read_past_the_edge_is_no_fault():
    body = f"""affine.for %i = 0 to 8 {{
          affine.if affine_set<(i) : (i - 1 >= 0)>(%i) {{
            %x = affine.load %a[%i - 1] : {M}
            affine.store %x, %b[%i] : {M}
          }}
        }}"""
    out = np.full(8, -1, np.int32)
    run(f"(%a: {M}, %b: {M})", body, np.arange(8, dtype=np.int32), out)
    assert out.tolist() == [-1, 0, 1, 2, 3, 4, 5, 6]


def drawn(mask):
    return "none" if mask is None else "all" if mask is True else "".join(".x"[int(bit)] for bit in mask)


DOUBLE = f"%y = arith.addi %x, %x : i32 affine.store %y, %b[%i] : {M}"


@pytest.mark.parametrize(
    ("body", "a_needed", "b_needed", "b_written"),
    [
        (f"affine.for %i = 0 to 8 {{ %x = affine.load %a[%i] : {M} {DOUBLE} }}", "all", "none", "all"),
        (
            f"affine.for %i = %n to 8 step 2 {{ %x = affine.load %b[%i] : {M} {DOUBLE} }}",
            "none",
            "...x.x.x",
            "...x.x.x",
        ),
        # Only the first element is read before an earlier trip has written it.
        (
            f"affine.for %i = 1 to 8 {{ %x = affine.load %b[%i - 1] : {M} {DOUBLE} }}",
            "none",
            "x.......",
            ".xxxxxxx",
        ),
        # Moved, and loaded but ignored.
        (f"memref.copy %a, %b : {M} to {M}", "none", "none", "all"),
        (
            f"%x = vector.load %a[%c0] : {M}, {V} vector.store %x, %b[%n] : {M}, {V}",
            "none",
            "none",
            "...xxxx.",
        ),
        (
            f"""%x = vector.load %a[%c0] : {M}, {V}
            %y = arith.addi %x, %x : {V}
            %z = vector.extract %y[0] : i32 from {V}
            memref.store %z, %b[%c0] : {M}""",
            "none",
            "none",
            "x.......",
        ),
        # Where data decides, a read may not happen and a write may.
        (
            f"""%t = memref.load %a[%c0] : {M}
            %i = arith.index_cast %t : i32 to index
            %c = arith.cmpi eq, %i, %n : index
            scf.if %c {{ %x = memref.load %a[%c1] : {M} {DOUBLE} }}""",
            "x.......",
            "none",
            "all",
        ),
        (
            f"""%k = arith.constant 0 : i32
            linalg.fill ins(%k : i32) outs(%b : {M})
            linalg.add ins(%a, %b : {M}, {M}) outs(%b : {M})""",
            "all",
            "none",
            "all",
        ),
    ],
)
def test_footprints(body, a_needed, b_needed, b_written):
    routine = routine_of(code_of(f"(%n: index, %a: {M}, %b: {M})", body))
    a, b = routine.footprint((3, np.zeros(8, np.int32), np.zeros(8, np.int32)))
    assert (a.index, drawn(a.needed), a.written) == (1, a_needed, None)
    assert (b.index, drawn(b.needed), drawn(b.written)) == (2, b_needed, b_written)


def test_a_footprint_names_the_first_op_that_needs_the_data():
    m = "memref<2x2xi32>"
    body = f"""%k = arith.constant 0 : i32
        linalg.fill ins(%k : i32) outs(%a : {m})
        linalg.matmul ins(%a, %a : {m}, {m}) outs(%c : {m})"""
    a, c = routine_of(code_of(f"(%a: {m}, %c: {m})", body)).footprint(tuple(np.zeros((2, 2, 2), np.int32)))
    assert (a.needed, c.needed, c.location.line) == (None, True, 4)


def test_an_unknown_kernel_is_refused_before_anything_runs():
    code = code_of("()", "func.call @mystery() : () -> ()", before="func.func private @mystery()")
    with pytest.raises(HerdsimError) as caught:
        routine_of(code)
    assert (caught.value.diagnostic.code, caught.value.diagnostic.line) == ("unknown-kernel", 2)


def test_a_kernel_gets_views_and_scalars_and_gives_its_cost_and_footprint():
    view = "memref<2xi32, strided<[1], offset: ?>>"
    body = f"""scf.for %i = %c2 to %n step %c2 {{
          %v = memref.subview %m[%i] [2] [1] : {M} to {view}
          func.call @scale(%v, %i) : ({view}, index) -> ()
        }}"""
    code = code_of(f"(%m: {M}, %n: index)", body, before=f"func.func private @scale({view}, index)")
    with registry_scope():

        @kernel(cycles=lambda part, by: 100 * by, reads=[0])
        def scale(part, by):
            part *= by

        routine = routine_of(code, "npu1")
    ones = np.ones(8, np.int32)
    (footprint,) = routine.footprint((ones, 6))
    assert (drawn(footprint.needed), drawn(footprint.written)) == ("..xxxx..", "..xxxx..")
    loop_and_trips = 6 + 2 * (6 + 1)
    assert routine.run((ones, 6))[1] == routine.cycles((None, 6)) == 200 + 400 + loop_and_trips
    assert ones.tolist() == [1, 1, 2, 2, 4, 4, 1, 1]
