"""The warnings that need cores, addresses or sizes."""

import numpy as np
import pytest

import herdsim
from support.air_text import (
    add,
    alloc,
    dealloc,
    dma,
    function,
    get,
    herd,
    i32,
    in_herd,
    in_segment,
    l1,
    l2,
    launch,
    loop,
    put,
    segment,
)

ROW, TILE = i32(16), l1(16)


def warnings(text, **options):
    found = herdsim.compile(text, **options).diagnostics
    return [f"{d.code}: {d.message}" for d in found if d.severity == "warning" and d.code != "stranded-data"]


def on_core(x, y, body):
    test = f"affine.if affine_set<()[s0, s1] : (s0 - {x} == 0, s1 - {y} == 0)>()[%x, %y]"
    return f"{test} {{\n{body}}}\n"


def at(text, column, row):
    return text.replace(" {\n", f" attributes {{x_loc = {column}, y_loc = {row}}} {{\n", 1)


LINK = 'air.channel @link [4, 4] {channel_type = "npu_cascade"}'
SEND, TAKE = (alloc("p", TILE) + end("link[%x, %y]", "%p", TILE) for end in (put, get))


@pytest.mark.parametrize(
    ("receiver", "works"), [((2, 1), True), ((1, 0), True), ((0, 1), False), ((1, 2), False), ((2, 0), False)]
)
def test_a_cascade_in_a_herd_goes_east_or_south(receiver, works):
    body = on_core(1, 1, put("link", "%p", TILE)) + on_core(*receiver, get("link", "%p", TILE))
    found = warnings(in_herd(alloc("p", TILE) + body, (3, 3), LINK))
    assert [text.startswith("hardware: the cascade @link cannot go from core [1, 1]") for text in found] == [
        True
    ] * (not works)


def test_herds_that_are_free_to_move_need_only_some_placement_that_works():
    def pair(shape):
        return in_segment(herd(TAKE, shape, "taker") + herd(SEND, shape, "sender"), LINK)

    assert not warnings(pair((1, 1))) + warnings(pair((4, 1))) + warnings(pair((1, 4)))
    (warning,) = warnings(pair((2, 2)))
    assert "no placement of the two herds" in warning


def test_pinned_herds_are_held_to_their_places():
    def pair(row):
        return in_segment(at(herd(SEND, name="sender"), 0, 3) + at(herd(TAKE, name="taker"), 0, row), LINK)

    assert (len(warnings(pair(2))), len(warnings(pair(4)))) == (0, 1)


def test_pairs_of_neighbours_that_use_one_index_have_a_cascade_each():
    row = "memref<2x16xi32>"
    load, store = (
        dma("%p", l1(16), "%a[%x, 0] [1, 16] [16, 1]", row),
        dma("%b[%x, 0] [1, 16] [16, 1]", row, "%p", l1(16)),
    )
    sends, takes = load + put("link", "%p", l1(16)), get("link", "%p", l1(16)) + store
    body = f"%top = arith.cmpi eq, %y, %c1 : index\nscf.if %top {{\n{sends}}} else {{\n{takes}}}\n"
    text = in_herd(alloc("p", l1(16)) + body, (2, 2), LINK, a=row, b=row)
    data = np.arange(32, dtype=np.int32).reshape(2, 16)
    assert not warnings(text)
    assert np.array_equal(herdsim.run(text, data, 0 * data).arguments[1], data)


def test_a_core_has_one_cascade_out():
    body = on_core(0, 1, put("link[%c0]", "%p", TILE) + put("link[%c1]", "%p", TILE))
    body += on_core(1, 1, get("link[%c0]", "%p", TILE)) + on_core(0, 0, get("link[%c1]", "%p", TILE))
    (warning,) = warnings(in_herd(alloc("p", TILE) + body, (2, 2), LINK))
    assert "one cascade in and one out" in warning


WRITE, READ = alloc("p", TILE) + add("s", "p", "p", TILE), alloc("q", TILE) + add("q", "s", "s", TILE)


@pytest.mark.parametrize(
    ("readers", "works"),
    [
        ([(1, 0)], True),
        ([(0, 1)], True),
        ([(1, 0), (2, 1)], True),
        ([(0, 0)], False),
        ([(0, 1), (2, 1)], False),
    ],
)
def test_shared_l1_in_a_herd_is_between_neighbours(readers, works):
    body = on_core(1, 1, WRITE) + "".join(on_core(*reader, READ) for reader in readers)
    found = warnings(in_segment(alloc("s", TILE) + herd(body, (3, 3), s=TILE)))
    assert [text.startswith(f"hardware: {len(readers) + 1} cores share s") for text in found] == [True] * (
        not works
    )


def test_shared_l1_between_herds_is_not_blamed_on_our_own_placement():
    writer, reader = herd(WRITE, name="writer", s=TILE), herd(READ, name="reader", s=TILE)
    between = herd(alloc("p", TILE), name="between")
    assert not warnings(in_segment(alloc("s", TILE) + writer + between + reader))
    assert len(warnings(in_segment(alloc("s", TILE) + at(writer, 0, 2) + at(reader, 2, 2)))) == 1
    assert len(warnings(in_segment(alloc("s", TILE) + writer + herd(READ, (4, 1), "reader", s=TILE)))) == 1


@pytest.mark.parametrize(
    ("end", "index", "kind", "count"),
    [
        (get, "%c0", "stream", 1),
        (get, "%x", "stream", 0),
        (put, "%c0", "stream", 1),
        (put, "%c0", "packet", 0),
    ],
)
def test_several_cores_on_one_index(end, index, kind, count):
    channel = f'air.channel @link [2] {{channel_type = "npu_dma_{kind}"}}'
    found = warnings(in_herd(alloc("p", TILE) + end(f"link[{index}]", "%p", TILE), (2, 1), channel))
    assert [text.startswith("hardware: 2 cores") for text in found] == [True] * count


def chains(*counts):
    """A memtile sends so many different pieces of one buffer on each of its channels."""
    stage = l2(4096)
    puts = (
        put(f"out[%c{i}]", f"%s[{n}] [4] [1]", stage) for i, count in enumerate(counts) for n in range(count)
    )
    return in_segment(alloc("s", stage) + "".join(puts), "air.channel @out [6]")


@pytest.mark.parametrize(
    ("counts", "least"), [((24,), 0), ((25,), 25), ((24, 12, 12), 0), ((16, 16, 16), 32)]
)
def test_a_memtile_s_channel_reaches_half_of_its_descriptors(counts, least):
    expected = f"channel-limit: memtile (0, 1) needs {least} descriptors on its even or its odd channels"
    assert [text.startswith(expected) for text in warnings(chains(*counts))] == [True] * bool(least)


def test_the_points_of_a_launch_have_to_write_different_places():
    def writing(row):
        core = alloc("p", TILE) + dma(f"%a[{row}, 0] [1, 16] [16, 1]", i32(4, 16), "%p", TILE)
        given = {"a": i32(4, 16), "point": "index"}
        return function(launch(segment(herd(core, **given), **given), 4, a=i32(4, 16)), a=i32(4, 16))

    assert not warnings(writing("%point"))
    assert warnings(writing("0")) == [
        "toolchain: MLIR-AIR of August 2026 rejects a launch whose points write the same place in a"
    ]


@pytest.mark.parametrize(
    ("pattern", "words"),
    [("[1, %n] [16, 1]", ""), ("[1, 16] [%n, 1]", "a stride"), ("[%n, %n] [16, 1]", "two sizes")],
)
def test_a_shim_takes_one_size_at_run_time_and_no_stride(pattern, words):
    text = function(
        launch(put("out", f"%a[0, 0] {pattern}", ROW), a=ROW, n="index"),
        "air.channel @out [1]",
        a=ROW,
        n="index",
    )
    assert [words in text for text in warnings(text)] == [True] * bool(words)


def test_padding_needs_constant_sizes():
    padded = "air.channel.put @out[] (%s[0] [%i] [1]) {pad_before = array<i32: 0>, pad_after = array<i32: 1>}"
    (warning,) = warnings(
        in_segment(alloc("s", l2(16)) + loop("i", 4, f"{padded} : ({l2(16)})\n"), "air.channel @out [1]")
    )
    assert "padding on a transfer whose sizes are not constants" in warning


def copying(elements, trips, inside=""):
    tile, row = l1(elements), i32(elements)
    body = alloc("p", tile) + dma("%p", tile, "%a", row) + inside + dma("%b", row, "%p", tile)
    return in_herd(loop("i", trips, body), a=row, b=row, c=ROW)


def test_a_design_that_needs_the_smaller_stack_is_told_so():
    (warning,) = warnings(copying(15873, 1))
    assert "fits under MLIR-AIR of August 2026, and not under MLIR-AIR of December 2026" in warning
    assert "needs 65,540 bytes" in warning
    assert not warnings(copying(15872, 1)) + warnings(copying(15873, 1), stack_bytes=1024)


def test_an_odd_loop_is_doubled_if_that_fits_and_runs_single_if_not():
    assert herdsim.compile(copying(16, 9)).buffers[3].copies == 2
    assert not warnings(copying(7990, 9))
    data = np.arange(9216, dtype=np.int32)
    result = herdsim.run(copying(9216, 9), data)
    assert np.array_equal(result.arguments[1], data) and result.program.buffers[3].copies == 1
    (warning,) = warnings(copying(9216, 9))
    assert "fits under MLIR-AIR of December 2026, and not under MLIR-AIR of August 2026" in warning
    for text in (copying(9216, 8), copying(16129, 9)):
        with pytest.raises(herdsim.FitError):
            herdsim.compile(text)


def inner_loop(fills, trips=4):
    return loop(
        "j", trips, alloc("t", TILE) + (dma("%t", TILE, "%c", ROW) + add("t", "t", "t", TILE)) * fills
    )


def test_a_loop_that_fills_a_buffer_twice_leaves_the_loop_around_it_to_be_doubled():
    def copies(text):
        return [buffer.copies for buffer in herdsim.compile(text).buffers[3:]]

    assert copies(copying(16, 4, inner_loop(1))) == [1, 2]
    assert copies(copying(16, 4, inner_loop(2))) == [2, 1]
    assert copies(copying(8448, 4, inner_loop(2))) == [1, 1]
    (warning,) = warnings(copying(8448, 4, inner_loop(2)))
    assert warning.startswith("toolchain: the design does not fit under MLIR-AIR of August 2026")


def test_the_newer_version_doubles_the_loop_around_an_odd_one():
    (warning,) = warnings(copying(8448, 4, inner_loop(1, trips=3)))
    assert "double-buffers the loop around it" in warning


def test_the_real_compiler_keeps_an_unused_buffer_that_is_freed():
    def spare(elements):
        return in_herd(alloc("spare", l1(elements)) + dealloc("spare", l1(elements)))

    assert not warnings(spare(16))
    (warning,) = warnings(spare(16384))
    assert "it keeps spare, which nothing uses" in warning
