"""Channels, tokens, launch grids and the limits of a run."""

import numpy as np
import pytest

import herdsim
from herdsim.simulator.dispatch import Interrupted, LoadedDesign, simulate
from support.air_text import (
    add,
    alloc,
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
from support.devices import round_device

DATA = np.arange(256, dtype=np.int32)
FLAT = i32(256)
BUFFERS = {"a": FLAT, "b": FLAT}


def run(body, channels, points=None, **options):
    text = function(launch(body, points, **BUFFERS), channels, **BUFFERS)
    return herdsim.run(herdsim.compile(text, device=round_device(**options)), DATA)


def serious(result):
    return [d.code for d in result.diagnostics if d.severity != "note"]


@pytest.mark.parametrize(("sent", "taken"), [(256, 8), (8, 256), (32, 64), (128, 4), (4, 4)])
def test_a_channel_counts_elements_and_not_operations(sent, taken):
    def side(kind, name, size):
        return (
            f"scf.for %i = %c0 to %c256 step %c{size} {{\n{kind('c', f'%{name}[%i] [{size}] [1]', FLAT)}}}\n"
        )

    result = run(side(get, "b", taken) + side(put, "a", sent), "air.channel @c [1]")
    assert np.array_equal(result.arguments[1], DATA)
    assert (result.cycles, serious(result)) == (256, [])


@pytest.mark.parametrize(("size", "depth", "ends"), [(64, 1, True), (128, 1, False), (128, 2, True)])
def test_a_put_ends_without_a_get_only_if_it_fits_the_channel(size, depth, ends):
    """The get overwrites what the put reads, so it starts only after the put has ended."""
    tile = l1(size)
    core = (
        alloc("p", tile)
        + dma("%p", tile, f"%a[0] [{size}] [1]", FLAT)
        + put("c", "%p", tile)
        + get("c", "%p", tile)
    )
    body = herd(core + dma(f"%b[0] [{size}] [1]", FLAT, "%p", tile), **BUFFERS)
    channel = f"air.channel @c [1] {{buffer_resources = {depth}}}"
    if ends:
        assert np.array_equal(run(body, channel).arguments[1][:size], DATA[:size])
    else:
        with pytest.raises(herdsim.DeadlockError, match="buffer_resources = 2 on @c"):
            run(body, channel)


@pytest.mark.parametrize(
    ("kind", "hop_cycles"), [("npu_dma_stream", 64), ("npu_dma_packet", 64), ("npu_cascade", 4 + 1)]
)
def test_each_kind_of_channel_has_its_own_timing(kind, hop_cycles):
    tile = l1(64)
    first = herd(
        alloc("p", tile) + dma("%p", tile, "%a[0] [64] [1]", FLAT) + put("c", "%p", tile), name="one", a=FLAT
    )
    second = herd(
        alloc("q", tile) + get("c", "%q", tile) + dma("%b[0] [64] [1]", FLAT, "%q", tile), name="two", b=FLAT
    )
    result = run(first + second, f'air.channel @c [1] {{channel_type = "{kind}"}}')
    assert np.array_equal(result.arguments[1][:64], DATA[:64])
    assert result.cycles == 64 + hop_cycles + 64


def test_mmio_writes_a_global_into_l1_a_word_at_a_time():
    declared = 'air.channel @c [1] {channel_type = "npu_mmio"}\n'
    declared += 'memref.global "private" constant @table : memref<4xi32> = dense<[5, 6, 7, 8]>'
    core = alloc("p", l1(4)) + get("c", "%p", l1(4)) + dma("%b[0] [4] [1]", FLAT, "%p", l1(4))
    result = run(
        "%t = memref.get_global @table : memref<4xi32>\n" + put("c", "%t", i32(4)) + herd(core, b=FLAT),
        declared,
    )
    assert (result.arguments[1][:4].tolist(), result.cycles) == ([5, 6, 7, 8], 4 * 10 + 4)


@pytest.mark.parametrize(
    ("kind", "warnings"), [("npu_dma_stream", ["channel-limit"]), ("npu_dma_packet", [])]
)
def test_only_packet_channels_may_share_a_dma_channel_without_a_warning(kind, warnings):
    tile, names = l1(64), "pqr"
    core = "".join(alloc(name, tile) + get(f"c[%c{i}]", f"%{name}", tile) for i, name in enumerate(names))
    feeds = "".join(put(f"c[%c{i}]", "%a[0] [64] [1]", FLAT) for i in range(3))
    result = run(feeds + herd(core), f'air.channel @c [3] {{channel_type = "{kind}"}}')
    assert (serious(result), result.cycles) == (warnings, 128)


def test_a_channel_inside_an_unrolled_segment_is_private_to_each_copy():
    stage, tile = l2(128), l1(128)
    core = alloc("p", tile) + get("c", "%p", tile) + dma("%b[%copy, 0] [1, 128] [128, 1]", FLAT, "%p", tile)
    body = (
        alloc("s", stage) + dma("%s", stage, "%a[%copy, 0] [1, 128] [128, 1]", FLAT) + put("c", "%s", stage)
    )
    result = run(segment(body + herd(core, b=FLAT, copy="index"), copies=2, **BUFFERS), "air.channel @c [1]")
    assert np.array_equal(result.arguments[1], DATA)
    assert result.cycles == 3 * 128


def test_a_core_that_loops_for_ever_ends_with_its_input():
    tile = l1(64)
    core = alloc("p", tile) + loop(
        "i", 2**62, get("in", "%p", tile) + add("p", "p", "p", tile) + put("out", "%p", tile)
    )
    result = run(
        put("in", "%a", FLAT) + get("out", "%b", FLAT) + herd(core),
        "air.channel @in [1]\nair.channel @out [1]",
    )
    assert np.array_equal(result.arguments[1], 2 * DATA)
    assert set(serious(result)) == {"stranded-data"}


def test_a_channel_keeps_its_data_from_one_launch_point_to_the_next():
    first = (
        "%first = arith.cmpi eq, %point, %c0 : index\nscf.if %first {\n"
        + put("c", "%a[0] [32] [1]", FLAT)
        + "}\n"
    )
    result = run(first + get("c", "%b[%point, 0] [1, 8] [8, 1]", FLAT), "air.channel @c [1]", points=4)
    assert np.array_equal(result.arguments[1][:32], DATA[:32])
    assert serious(result) == []


def test_a_channel_index_out_of_range_is_an_error():
    with pytest.raises(herdsim.ProgramError, match=r"index \[2\].*\n.*trip 2"):
        run(loop("i", 3, put("c[%i]", "%a[0] [4] [1]", FLAT)), "air.channel @c [2]")


@pytest.mark.parametrize(("after", "cycles"), [("", 256), ("[%first]", 512)])
def test_a_token_adds_order(after, cycles):
    def copy(token, waits, name, source):
        return (
            alloc(name, l2(256))
            + f"%{token} = "
            + dma(f"%{name}", l2(256), source, FLAT).replace("nd", f"nd async {waits}")
        )

    text = in_segment(copy("first", "", "s", "%a") + copy("second", after, "t", "%b"), **BUFFERS)
    assert herdsim.run(herdsim.compile(text, device=round_device())).cycles == cycles


def grid(points, length=None):
    tile, flat = l1(64), i32(length or 64 * points)
    window = "[%point, 0] [1, 64] [64, 1]"
    core = alloc("p", tile) + dma("%p", tile, f"%a{window}", flat) + dma(f"%b{window}", flat, "%p", tile)
    return function(launch(herd(core, point="index", a=flat, b=flat), points, a=flat, b=flat), a=flat, b=flat)


def test_a_timing_only_run_does_not_simulate_a_launch_point_again():
    device, points = round_device(control={"wait_cycles": 7}), 10**6
    result = herdsim.run(herdsim.compile(grid(points), device=device), timing_only=True)
    assert result.cycles == 128 * points + 7 * (points - 1)
    assert result.bytes_moved == {"L3->L1": 256 * points, "L1->L3": 256 * points}
    assert len(result._trace.rows) < 1000


def test_a_fault_at_a_late_launch_point_is_not_skipped():
    with pytest.raises(herdsim.ProgramError, match="launch point 49"):
        herdsim.run(grid(50, length=64 * 49), timing_only=True)


def test_a_run_of_too_many_events_is_refused_before_it_starts():
    text = in_herd(alloc("p", l1(4)) + loop("i", 10**9, dma("%p", l1(4), "%a", i32(4))), a=i32(4))
    with pytest.raises(herdsim.UnsupportedError, match="limit of 50,000,000"):
        herdsim.run(text)


@pytest.mark.parametrize("timing_only", [False, True])
@pytest.mark.parametrize("scope", ["launch", "loop"])
def test_so_is_a_grid_or_a_loop_whose_size_is_an_argument(scope, timing_only):
    trip = alloc("s", l2(4)) + dma("%s", l2(4), "%a", i32(4))
    if scope == "loop":
        body = launch(
            segment(loop("i", 99, trip).replace("%c99", "%n"), a=i32(4), n="index"), a=i32(4), n="index"
        )
    else:
        body = launch(segment(trip, a=i32(4)), 99, a=i32(4)).replace("%c99", "%n")
    with pytest.raises(herdsim.UnsupportedError, match="over the limit"):
        herdsim.run(function(body, a=i32(4), n="index"), None, 2**62, timing_only=timing_only)


def test_on_chip_memory_outlives_a_dispatch_of_a_loaded_design():
    tile = l1(256)
    body = alloc("p", tile) + alloc("sum", tile) + dma("%p", tile, "%a", FLAT) + add("sum", "sum", "p", tile)
    program = herdsim.compile(in_herd(body + dma("%b", FLAT, "%sum", tile), a=FLAT, b=FLAT))
    design = LoadedDesign(program)
    assert [design.dispatch([DATA]).arguments[1][1] for _ in range(3)] == [1, 2, 3]
    assert [herdsim.run(program, DATA).arguments[1][1] for _ in range(2)] == [1, 1]


def test_a_buffer_that_is_too_large_is_refused():
    with pytest.raises(herdsim.UnsupportedError, match="limit for one buffer"):
        herdsim.compile(function("", a=i32(10**6, 10**6)))


def test_an_interrupt_says_how_far_the_run_got():
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(Interrupted, match=r"cycle [\d,]+, about \d+% of the run"):
        simulate(herdsim.compile(grid(2000)), (), on_progress=interrupt)


@pytest.mark.parametrize("written", [1, 3])
def test_an_l2_relay_passes_on_all_that_both_its_sides_agree_on(written):
    stage = l2(64)
    relay = alloc("s", stage) + loop("i", written, get("in", "%s", stage) + put("out", "%s", stage))
    result = run(
        put("in", "%a", FLAT) + segment(relay) + get("out", "%b", FLAT),
        "air.channel @in [1]\nair.channel @out [1]",
    )
    assert np.array_equal(result.arguments[1], DATA)
    assert [d.message for d in result.diagnostics if f"written for {written} of the 4 trips" in d.message]
