import numpy as np
import pytest

import herdsim
from herdsim.simulator.program.model import Transfer, walk
from support.air_text import add, alloc, dealloc, dma, herd, i32, in_herd, in_segment, l1, l2, loop
from support.devices import round_device

TILE, ROWS = l1(64), i32(4, 64)
ROW = "[%i, 0] [1, 64] [64, 1]"
LOAD, STORE = dma("%p", TILE, f"%a{ROW}", ROWS), dma(f"%b{ROW}", ROWS, "%q", TILE)
ALLOCS, FREES = alloc("p", TILE) + alloc("q", TILE), dealloc("p", TILE) + dealloc("q", TILE)
DATA = np.arange(256, dtype=np.int32).reshape(4, 64)


def copies(text, **options):
    program = herdsim.compile(text, device="npu1", **options)
    return {buffer.name: buffer.copies for buffer in program.buffers if buffer.level != "L3"}


def transfers(program):
    return [entry for entry in walk(program.body) if isinstance(entry, Transfer)]


@pytest.mark.parametrize("inside", [True, False])
def test_buffers_that_each_trip_overwrites_are_doubled(inside):
    trip = LOAD + add("q", "p", "p", TILE) + STORE
    text = in_herd(
        loop("i", 4, ALLOCS + trip + FREES) if inside else ALLOCS + loop("i", 4, trip) + FREES, a=ROWS, b=ROWS
    )
    assert copies(text) == {"p": 2, "q": 2}
    assert (
        copies(text, without=["double-buffer"])
        == copies(text, without=["double-buffer-l1"])
        == {"p": 1, "q": 1}
    )
    assert np.array_equal(herdsim.run(text, DATA).arguments[1], 2 * DATA)


def test_a_buffer_that_is_filled_a_part_on_each_trip_stays_single():
    whole = l1(4, 64)
    body = dma(f"%w{ROW}", whole, f"%a{ROW}", ROWS) + dma("%b", ROWS, "%w", whole)
    text = in_herd(alloc("w", whole) + loop("i", 4, body) + dealloc("w", whole), a=ROWS, b=ROWS)
    assert copies(text) == {"w": 1}
    assert np.array_equal(herdsim.run(text, DATA).arguments[1], DATA)


def test_a_buffer_that_is_filled_on_the_first_trip_only_stays_single():
    fill = f"%first = arith.cmpi eq, %i, %c0 : index\nscf.if %first {{\n{LOAD}}}\n"
    text = in_herd(loop("i", 4, ALLOCS + fill + add("q", "p", "p", TILE) + STORE + FREES), a=ROWS, b=ROWS)
    assert copies(text) == {"p": 1, "q": 1}
    assert np.array_equal(herdsim.run(text, DATA).arguments[1], np.tile(2 * DATA[0], (4, 1)))


def test_l2_is_doubled_in_a_segment_loop():
    stage = l2(64)
    trip = (
        alloc("s", stage)
        + dma("%s", stage, f"%a{ROW}", ROWS)
        + dma(f"%b{ROW}", ROWS, "%s", stage)
        + dealloc("s", stage)
    )
    text = in_segment(loop("i", 4, trip), a=ROWS, b=ROWS)
    assert (copies(text), copies(text, without=["double-buffer-l2"])) == ({"s": 2}, {"s": 1})
    # Eight transfers of 64 cycles: one after the other, or five deep once reading overlaps writing.
    runs = (herdsim.compile(text, device=round_device(), without=off) for off in ([], ["double-buffer-l2"]))
    assert [herdsim.run(program).cycles for program in runs] == [5 * 64, 8 * 64]


def test_independent_transfers_overlap_unless_the_pass_is_off():
    text = in_herd(
        ALLOCS + dma("%p", TILE, "%a", i32(64)) + dma("%q", TILE, "%b", i32(64)), a=i32(64), b=i32(64)
    )
    runs = (herdsim.compile(text, device=round_device(), without=off) for off in ([], ["overlap"]))
    assert [herdsim.run(program).cycles for program in runs] == [64, 128]


@pytest.mark.parametrize(("row", "streams"), [("%x", 2), ("%y", 3), ("%c1", 1)])
def test_identical_reads_become_one_broadcast(row, streams):
    text = in_herd(alloc("p", TILE) + dma("%p", TILE, f"%a[{row}, 0] [1, 64] [64, 1]", ROWS), (2, 3), a=ROWS)
    for off, expected in (([], streams), (["broadcast"], 6)):
        result = herdsim.run(herdsim.compile(text, without=off))
        assert sum(track.bytes_moved for track in result.activity if "MM2S" in track.name) == expected * 256
        assert result.bytes_moved == {"L3->L1": 6 * 256}
    assert "broadcast to" in str(herdsim.compile(text))


def test_a_read_that_only_some_cores_make_is_not_broadcast():
    read = dma("%p", TILE, "%a[0, 0] [1, 64] [64, 1]", ROWS)
    text = in_herd(
        alloc("p", TILE) + f"%some = arith.cmpi ne, %x, %c0 : index\nscf.if %some {{\n{read}}}",
        (3, 1),
        a=ROWS,
    )
    assert herdsim.run(text).bytes_moved == {"L3->L1": 2 * 256}


def staged(width):
    stage, rows = l2(4, width), i32(4, width)
    core = alloc("p", TILE) + dma("%p", TILE, f"%s[%x, 0] [1, 64] [{width}, 1]", stage)
    return in_segment(alloc("s", stage) + dma("%s", stage, "%a", rows) + herd(core, (4, 1), s=stage), a=rows)


def test_l2_is_split_over_the_columns_that_use_it():
    split, whole = (
        herdsim.compile(staged(1024), device=round_device(), without=off) for off in ([], ["split-l2"])
    )
    assert [(home.tile, home.size_bytes) for home in split.buffers[1].homes] == [
        ((x, 1), 4096) for x in range(4)
    ]
    assert len(whole.buffers[1].homes) == 1
    assert (herdsim.run(split).cycles, herdsim.run(whole).cycles) == (1024 + 64, 4096 + 64)


def test_l2_that_no_memtile_holds_fits_only_when_split():
    assert len(herdsim.compile(staged(40960), device="npu1").buffers[1].homes) == 4
    with pytest.raises(herdsim.FitError, match="655,360 bytes and has 524,288"):
        herdsim.compile(staged(40960), device="npu1", without=["split-l2"])


def test_l3_traffic_is_spread_over_the_shims():
    def shims(**options):
        program = herdsim.compile(staged(1024), device="npu1", **options)
        return {
            route.port.tile
            for entry in transfers(program)
            for route in entry.routes
            if route.port.tile[1] == 0
        }

    assert (len(shims()), len(shims(without=["spread-shims"]))) == (4, 1)


def test_an_unknown_pass_lists_the_choices():
    with pytest.raises(herdsim.InputError, match="spread-shims"):
        herdsim.compile(staged(64), without=["pingpong"])
