"""Control flow, memrefs, calls and refusals."""

import numpy as np
import pytest

from herdsim.compiler.frontend.parser import parse
from herdsim.compiler.lowering.core_code import lower_code
from herdsim.simulator.diagnostics import HerdsimError
from support.core_code import array, code_of, routine_of, run

M = "memref<8xi32>"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            "%r = affine.apply affine_map<(d) -> (-d floordiv 3 * 100 + -d mod 3 + d ceildiv 2)>(%n)",
            -196,
        ),
        ("%r = affine.min affine_map<(d)[s] -> (d * 2, s + 4, 11)>(%n)[%n]", 9),
        ("%q, %r = affine.delinearize_index %n into (2, 3) : index, index", 2),
        ("%r = affine.linearize_index [%n, %c1] by (8, 4) : index", 21),
        (
            """%r = affine.if affine_set<(d) : (d - 5 == 0, 3 >= 0, -d + 7 >= 0)>(%n) -> index {
              affine.yield %c1 : index } else { affine.yield %c2 : index }""",
            1,
        ),
        (
            """%r = scf.index_switch %n -> index case 4 { scf.yield %c1 : index }
              case 5 { scf.yield %c2 : index } default { scf.yield %c3 : index }""",
            2,
        ),
        (
            """%r = scf.while (%x = %n) : (index) -> index {
              %more = arith.cmpi slt, %x, %c64 : index
              scf.condition(%more) %x : index
            } do { ^bb0(%y: index):
              %z = arith.muli %y, %c2 : index
              scf.yield %z : index }""",
            80,
        ),
        (
            """%r = scf.parallel (%i, %j) = (%c0, %c1) to (%n, %c4) step (%c2, %c1) init (%c64) -> index {
              %p = arith.muli %i, %j : index
              scf.reduce(%p : index) { ^bb0(%a: index, %b: index):
                %s = arith.addi %a, %b : index
                scf.reduce.return %s : index } }""",
            100,
        ),
        (
            """%r, %q = affine.for %i = 0 to %n iter_args(%a = %c0, %b = %c1) -> (index, index) {
              %c = arith.addi %a, %b : index
              affine.yield %b, %c : index, index }""",
            5,
        ),
        (
            """%r, %q = affine.parallel (%i, %j) = (0, 1) to (min(%n, 3), %n) step (1, 2)
              reduce ("addi", "mins") -> (index, index) { affine.yield %j, %i : index, index }""",
            12,
        ),
        ("%r = scf.execute_region -> index { scf.yield %n : index }", 5),
        ("%r = func.call @twice(%n) : (index) -> index", 10),
    ],
)
def test_control_flow_and_index_arithmetic(body, expected):
    twice = "func.func @twice(%x: index) -> index { %y = arith.addi %x, %x : index return %y : index }"
    assert run("(%n: index) -> index", f"{body}\nreturn %r : index", 5, before=twice) == (expected,)


def test_a_carried_index_addresses_memory():
    body = f"""%one = arith.constant 1 : i32
        %end = scf.for %i = %c0 to %c3 step %c1 iter_args(%p = %c1) -> index {{
          memref.store %one, %m[%p] : {M}
          %next = arith.addi %p, %c2 : index
          scf.yield %next : index
        }}
        scf.forall (%j) in (2) {{ memref.store %one, %m[%j] : {M} }}
        return %end : index"""
    memory = np.zeros(8, np.int32)
    assert run(f"(%m: {M}) -> index", body, memory) == (7,)
    assert memory.tolist() == [1, 1, 0, 1, 0, 1, 0, 0]


GRID = "memref<4x6xi32>"
CELLS = np.arange(24, dtype=np.int32).reshape(4, 6)


@pytest.mark.parametrize(
    ("op", "type", "expected"),
    [
        (
            f"subview %m[1, %c2] [2, 2] [2, 1] : {GRID} to",
            "2x2xi32, strided<[12, 1], offset: ?>",
            CELLS[1::2, 2:4],
        ),
        (f"subview %m[0, 3] [4, 1] [1, 1] : {GRID} to", "4xi32, strided<[6], offset: 3>", CELLS[:, 3]),
        (f"subview %m[0, 0] [1, %c2] [1, 1] : {GRID} to", "?xi32, strided<[1]>", CELLS[0, :2]),
        (f"collapse_shape %m [[0, 1]] : {GRID} into", "24xi32", CELLS.ravel()),
        (
            f"expand_shape %m [[0], [1, 2]] output_shape [4, 2, 3] : {GRID} into",
            "4x2x3xi32",
            CELLS.reshape(4, 2, 3),
        ),
        (f"transpose %m (i, j) -> (j, i) : {GRID} to", "6x4xi32, strided<[1, 6]>", CELLS.T),
        (f"cast %m : {GRID} to", "?x6xi32", CELLS),
        (
            f"reinterpret_cast %m to offset: [2], sizes: [3], strides: [7] : {GRID} to",
            "3xi32, strided<[7], offset: 2>",
            [2, 9, 16],
        ),
    ],
)
def test_views_alias_their_source(op, type, expected):
    body = f"%v = memref.{op} memref<{type}>\nreturn %v : memref<{type}>"
    (view,) = run(f"(%m: {GRID}) -> memref<{type}>", body, CELLS)
    assert np.array_equal(view, expected)
    assert np.shares_memory(view, CELLS)


def test_a_strided_argument_is_reshaped_in_place():
    source, result = "memref<2x6xi32, strided<[12, 1]>>", "memref<2x2x3xi32, strided<[12, 3, 1]>>"
    body = f"""%v = memref.expand_shape %m [[0], [1, 2]] output_shape [2, 2, 3] : {source} into {result}
        return %v : {result}"""
    assert np.array_equal(
        run(f"(%m: {source}) -> {result}", body, CELLS[::2])[0], CELLS[::2].reshape(2, 2, 3)
    )


def test_bytes_are_viewed_as_another_type():
    body = """%v = memref.view %m[%c2][] : memref<6xi8> to memref<2xbf16>
        %x = arith.constant 1.5 : f32
        linalg.fill ins(%x : f32) outs(%v : memref<2xbf16>)"""
    raw = np.zeros(6, np.int8)
    run("(%m: memref<6xi8>)", body, raw)
    assert raw.view(np.uint8).tolist() == [0, 0, 0xC0, 0x3F, 0xC0, 0x3F]


def test_fresh_buffers_are_zero_and_can_be_carried_and_returned():
    d = "memref<?xi32>"
    body = f"""%new = memref.alloc(%n) : {d}
        %a, %b = scf.for %i = %c0 to %c3 step %c1 iter_args(%x = %new, %y = %m) -> ({d}, {d}) {{
          scf.yield %y, %x : {d}, {d}
        }}
        return %a, %b : {d}, {d}"""
    a, b = run(f"(%m: {d}, %n: index) -> ({d}, {d})", body, array([7], "i32"), 3)
    assert (a.tolist(), b.tolist()) == ([7], [0, 0, 0])


def test_an_alloc_among_the_inputs_uses_that_buffer_and_constants_come_from_anywhere():
    text = f"""func.func @f() {{
        %x = arith.constant 7 : i32
        affine.for %i = 0 to 8 {{
          %m = memref.alloc() : {M}
          affine.store %x, %m[%i] : {M}
          memref.dealloc %m : {M}
        }}
        return }}"""
    loop = parse(text).body.ops[0].body.ops[1]
    memory = np.zeros(8, np.int32)
    routine_of(lower_code([loop], [loop.body.ops[0].result], [])).run((memory,))
    assert memory.tolist() == [7] * 8


def test_a_global_keeps_what_is_written_to_it():
    body = """%g = memref.get_global @g : memref<2xi32>
        %x = memref.load %g[%c1] : memref<2xi32>
        %y = arith.addi %x, %x : i32
        memref.store %y, %g[%c1] : memref<2xi32>
        return %y : i32"""
    routine = routine_of(
        code_of("() -> i32", body, before="memref.global @g : memref<2xi32> = dense<[1, 3]>")
    )
    assert [routine.run(())[0] for _ in range(2)] == [(6,), (12,)]


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ('"other.op"() : () -> ()', "unsupported", "the op other.op"),
        ("%t = tensor.empty() : tensor<4xf32>", "unsupported", "tensor.empty"),
        ("%x = arith.constant 1 : i128", "unsupported", "element type i128"),
        (f"func.call @f(%m) : ({M}) -> ()", "unsupported", "recursive call to @f"),
        ("func.call @nowhere() : () -> ()", "syntax", "@nowhere"),
        (f'%x = "memref.load"(%m, %c0, %c0) : ({M}, index, index) -> i32', "syntax", "load cannot take"),
        (f'"memref.copy"(%m) : ({M}) -> ()', "syntax", "copy cannot take"),
    ],
)
def test_refusals_name_the_op_and_the_line(body, code, words):
    with pytest.raises(HerdsimError) as caught:
        code_of(f"(%m: {M})", body)
    diagnostic = caught.value.diagnostic
    assert (diagnostic.code, diagnostic.file, diagnostic.line) == (code, "k.mlir", 2)
    assert words in diagnostic.message


def test_a_kernel_takes_its_own_object_file_before_the_herds():
    declarations = 'func.func private @a() attributes {link_with = "a.o"} func.func private @b()'
    code = code_of(
        "()", "func.call @a() : () -> ()\nfunc.call @b() : () -> ()", before=declarations, link_with="h.o"
    )
    assert [instruction.attributes for instruction in code.block.body] == [("a", "a.o"), ("b", "h.o")]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("", [1.0, -1.0, 1.015625, np.inf, 0.0]),
        ("to_nearest_away", [1.0078125, -1.0, 1.015625, np.inf, 0.0]),
        ("toward_zero", [1.0, -1.0, 1.0078125, 2.0**128 - 2.0**120, 0.0]),
        ("upward", [1.0078125, -1.0, 1.015625, np.inf, 2.0**-133]),
        ("downward", [1.0, -1.0078125, 1.0078125, 2.0**128 - 2.0**120, 0.0]),
    ],
)
def test_truncf_rounds_as_its_mode_says(mode, expected):
    # A tie, a number near -1, one that is just past a tie in f64 only, one too large, and one too small.
    numbers = np.array([1 + 2.0**-8, -1.001, 1 + 3 * 2.0**-8 + 2.0**-40, 1e39, 1e-60])
    body = f"%y = arith.truncf %x {mode} : vector<5xf64> to vector<5xbf16>\nreturn %y : vector<5xbf16>"
    (found,) = run("(%x: vector<5xf64>) -> vector<5xbf16>", body, numbers)
    assert found.astype(np.float64).tolist() == expected


@pytest.mark.parametrize("bounds", [" to [%low, %high]", ", %low, %high"])
def test_clampf(bounds):
    body = f"%y = math.clampf %x{bounds} : vector<3xf32>\nreturn %y : vector<3xf32>"
    signature = "(%x: vector<3xf32>, %low: vector<3xf32>, %high: vector<3xf32>) -> vector<3xf32>"
    assert run(signature, body, *np.float32([[-4, 1, 5], [0] * 3, [2] * 3]))[0].tolist() == [0, 1, 2]


def test_an_allocation_has_the_layout_of_its_type():
    type = "memref<2x2xi32, strided<[8, 2], offset: 3>>"
    body = f"""%a = memref.alloc() : {type}
        memref.store %x, %a[%c1, %c1] : {type}
        %flat = memref.reinterpret_cast %a to offset: [13], sizes: [], strides: []
          : {type} to memref<i32, strided<[], offset: 13>>
        %y = memref.load %flat[] : memref<i32, strided<[], offset: 13>>
        return %y : i32"""
    assert run("(%x: i32) -> i32", body, 7) == (7,)
