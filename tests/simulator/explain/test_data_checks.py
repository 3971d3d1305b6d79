"""Uninitialised reads, unwritten outputs, lifetimes, and addresses that leave their buffer."""

import random

import numpy as np
import pytest

import herdsim
from herdsim.simulator.explain.wording import elements_of
from support import air_text as air
from support.faults import changed, findings, herd, in_segment, line_of, only

L3, L2, L1 = "memref<64xi32>", "memref<64xi32, 1>", "memref<64xi32, 2>"
ADD = f"linalg.add ins(%tile, %tile : {L1}, {L1}) outs(%tile : {L1})"


def staged(filled, work="", kept=64):
    """`filled` elements of L2 are written. All of it goes to a core, and `kept` elements on to L3."""
    body = f"""%tile = memref.alloc() : {L1}
        air.channel.get @c[] (%tile[] [] []) : ({L1})
        {work}
        air.dma_memcpy_nd (%b[0] [{kept}] [1], %tile[0] [{kept}] [1]) : ({L3}, {L1}) // out"""
    return in_segment(
        f"""%stage = memref.alloc() : {L2}
        air.dma_memcpy_nd (%stage[0] [{filled}] [1], %a[0] [{filled}] [1]) : ({L2}, {L3})
        air.channel.put @c[] (%stage[] [] []) : ({L2})
        {herd(body, b=L3)}""",
        "air.channel @c [1]",
    )


def test_never_written_data_is_followed_through_l2_and_a_channel_to_its_use():
    text = staged(48, ADD)
    found = only("uninitialized-read", text)
    assert found.line == line_of(text, "linalg.add")
    assert found.message.split("\n")[1:] == ["16 elements, [48:64], which came from stage", "at core (0, 2)"]
    assert [other.location.line for other in found.related] == [
        line_of(text, "%stage ="),
        line_of(text, "channel.put"),
    ]
    assert found.hint.startswith("fill stage first")
    assert findings(staged(64, ADD)) == []


def test_never_written_data_that_reaches_l3():
    text = staged(48)
    found = only("uninitialized-read", text)
    assert found.line == line_of(text, "// out")
    assert found.message.startswith("never-written data from stage reaches out\n16 elements, [48:64] of out")


def test_never_written_lanes_may_be_moved_and_ignored():
    assert findings(staged(48, kept=48)) == []
    assert findings(staged(48, f"linalg.fill ins(%zero : i32) outs(%tile : {L1})\n{ADD}")) == []


def test_a_buffer_that_is_overwritten_is_not_blamed_on_what_it_held():
    again = f"air.dma_memcpy_nd (%tile[] [] [], %b[] [] []) : ({L1}, {L3})\n{ADD}"
    assert findings(staged(48, again)) == []


@pytest.mark.parametrize("option", [{"checks": False}, {"timing_only": True}])
def test_data_is_not_followed_without_checks_or_without_data(option):
    assert findings(staged(48, ADD), **option) == []


def notes(code, text):
    return [d for d in findings(text, notes=True) if d.code == code and d.severity == "note"]


def test_an_output_that_is_written_in_part_gets_a_note():
    (note,) = notes("unwritten-output", staged(48, kept=48))
    assert note.message == "nothing wrote 16 elements, [48:64] of the output out"
    assert notes("unwritten-output", staged(64)) == []


@pytest.mark.parametrize("seed", range(20))
def test_the_note_names_just_the_elements_that_no_transfer_wrote(seed):
    rng, flat, stage = random.Random(seed), air.i32(96), air.l2(96)
    grain, body = rng.choice([1, 2, 3, 8]), air.alloc("s", stage) + air.dma("%s", stage, "%a", flat)
    for _ in range(rng.randint(1, 4)):
        rows, start = rng.randint(1, 3), grain * rng.randint(0, 3)
        run, pitch = grain * rng.randint(1, 3), grain * rng.randint(0, 3)
        window = f"%b[0, {start}] [{rows}, {run}] [{pitch}, 1]"
        body += air.dma(window, flat, f"%s[0] [{rows * run}] [1]", stage)
    result = herdsim.run(herdsim.compile(air.in_segment(body, a=flat, b=flat)), np.ones(96, np.int32))
    missing = np.flatnonzero(result.arguments[1] == 0)
    expected = [f"nothing wrote {elements_of((96,), missing)} of the output b"] if missing.size else []
    assert [found.message for found in result.diagnostics if found.code == "unwritten-output"] == expected


def test_lifetimes_get_notes():
    text = staged(64, f"memref.dealloc %tile : {L1}")
    (used,), (leak,) = notes("use-after-free", text), notes("leak", text)
    assert (used.line, used.related[0].location.line) == (line_of(text, "// out"), line_of(text, "dealloc"))
    assert leak.message == "stage is never freed"


MATRIX = "memref<8x8xi32>"


def reading(region):
    return f"""func.func @main(%m: {MATRIX}) {{
      %n = arith.constant 2 : index
      air.launch (%p) in (%np=%n) args(%l=%m) : {MATRIX} {{
        %c1 = arith.constant 1 : index  %c2 = arith.constant 2 : index
        air.herd tile (%x, %y) in (%nx=%c2, %ny=%c1) args(%a=%l, %point=%p) : {MATRIX}, index {{
          %c0 = arith.constant 0 : index  %one = arith.constant 1 : index  %c3 = arith.constant 3 : index
          %t = memref.alloc() : memref<8xi32, 2>
          scf.for %i = %c0 to %c3 step %one {{
            %row = affine.apply affine_map<()[s0, s1, s2] -> (s0 * 4 + s1 * 2 + s2)>()[%point, %x, %i]
            air.dma_memcpy_nd (%t[] [] [], %a{region}) : (memref<8xi32, 2>, {MATRIX})
          }}
        }}
      }}
      return
    }}"""


def test_out_of_bounds_shows_the_arithmetic_the_dimension_and_the_place():
    text = reading("[%row, 0] [1, 8] [8, 1]")
    assert only("out-of-bounds", text).message.split("\n") == [
        "the DMA reads element 71 of m, which has 64 (8x8xi32)",
        "(offset + index) x stride: (8 + 0) x 8 + (0 + 7) x 1 = 71",
        "dimension 0 (offset 8, size 1, stride 8) pushes it out, with 64",
        f"at core (1, 2), launch point 1, trip 2 of the loop at line {line_of(text, 'scf.for')}",
    ]
    assert findings(changed(text, "to %c3", "to %one")) == []


@pytest.mark.parametrize(
    ("region", "blamed"),
    [
        ("[7, 4] [1, 8] [8, 1]", "dimension 1 (offset 4, size 8, stride 1)"),
        ("[0, 0] [8, 1] [16, 1]", "dimension 0 (offset 0, size 8, stride 16)"),
        ("[0, -1] [1, 8] [8, 1]", "dimension 1 (offset -1, size 8, stride 1)"),
    ],
)
def test_the_dimension_to_blame_need_not_be_the_largest(region, blamed):
    assert blamed in only("out-of-bounds", reading(region), checks=False).message


def test_the_offsets_of_a_subview_are_shown_by_dimension():
    view = "memref<2x4xi32, strided<[8, 1], offset: ?>>"
    text = changed(
        reading("[] [] []"),
        "air.dma_memcpy_nd",
        f"%v = memref.subview %a[%row, 4] [2, 4] [1, 1] : {MATRIX} to {view}\nair.dma_memcpy_nd",
    )
    text = changed(
        text, f"%a[] [] []) : (memref<8xi32, 2>, {MATRIX})", f"%v[] [] []) : (memref<8xi32, 2>, {view})"
    )
    message = only("out-of-bounds", text).message
    assert "(7 + 1) x 8 + (4 + 3) x 1 = 71\ndimension 0 (offset 7, size 2, stride 8)" in message


def test_a_channel_index_that_does_not_exist():
    body = f"%t = memref.alloc() : {L1}\nair.channel.get @c[%x] (%t[] [] []) : ({L1})"
    found = only("out-of-bounds", in_segment(herd(body, (3, 1)), "air.channel @c [2]"))
    assert found.message == "the get uses the index [2], which @c does not have\nat core (2, 2)"
