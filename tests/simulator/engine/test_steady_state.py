"""A run that skips the steady state of a loop equals one that simulates every trip."""

import pytest

import herdsim
from herdsim.simulator.engine import array, cuts
from support import random_fifos, random_pipelines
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
from support.devices import round_device
from support.random_programs import RandomProgram
from support.twins import twin_dispatches


def streaming(trips, cores=1, width=64, adds=1, inner=1, frees=True, loops=1, gap=1, write_stride=None):
    """Each core streams its own rows. An output that is wider than its rows needs a shim task for every few trips."""
    tile, row = l1(width), width * gap
    host = i32(cores, trips * inner, row)

    def window(name, stride):
        return f"%{name}[%x, %i, %j, 0] [1, 1, 1, {width}] [{trips * inner * row}, {stride}, {row}, 1]"

    def one(output):
        trip = alloc("p", tile) + alloc("q", tile) + dma("%p", tile, window("a", inner * row), host)
        trip += add("q", "p", "p", tile) * adds + dma(
            window(output, inner * row if write_stride is None else write_stride), host, "%q", tile
        )
        return loop("i", trips, loop("j", inner, trip + (dealloc("p", tile) + dealloc("q", tile)) * frees))

    return in_herd(alloc("kept", tile) + "".join(map(one, "bc"[:loops])), (cores, 1), a=host, b=host, c=host)


@pytest.fixture
def short_loops_settle(monkeypatch):
    """A small window and small cuts, so that the tests are quick."""
    monkeypatch.setattr(array, "WINDOW", 12)
    monkeypatch.setattr(cuts, "FEWEST_EVENTS", 10)


def has_skipped(results):
    traces = (getattr(getattr(result, "result", result), "_trace", None) for result in results)
    return any(trace and trace.repeats for trace in traces)


@pytest.mark.parametrize("timing_only", [True, False])
def test_skipping_changes_nothing_in_air(short_loops_settle, timing_only):
    skipped = 0
    for seed in range(50) if timing_only else range(50, 70):
        design, device, without = random_pipelines.random_design(seed)
        program = herdsim.compile(random_pipelines.pipeline(**design), device=device, without=without)
        skipped += has_skipped(twin_dispatches(program, timing_only=timing_only))
    assert skipped >= (15 if timing_only else 2)


@pytest.mark.parametrize("timing_only", [True, False])
def test_skipping_changes_nothing_in_iron(short_loops_settle, timing_only):
    skipped = 0
    for seed in range(2, 11) if timing_only else range(13, 19):
        program = random_fifos.streaming(**random_fifos.random_design(seed))
        skipped += has_skipped(twin_dispatches(program, 1 + seed % 2, timing_only=timing_only))
    assert skipped >= 3


@pytest.mark.parametrize("seed", [86, 216, 227, 339, 407, 411, 669])
def test_skipping_changes_nothing_in_programs_of_any_shape(short_loops_settle, seed):
    """These have branches, and loops that carry tokens and buffers. The seeds are ones whose loops settle."""
    program = herdsim.compile(RandomProgram(seed, long_trips=60).text, device="npu2")
    assert has_skipped(twin_dispatches(program, timing_only=seed % 2 == 0))


def test_a_buffer_that_is_freed_after_its_herd_is_not_used_after_that():
    """The controller gets to the dealloc while the core has most of its trips still to issue."""
    tile, host = l1(8), i32(8)
    trips = loop("i", 400, dma("%p", tile, "%a", host) + dma("%b", host, "%p", tile))
    body = alloc("p", tile) + herd(trips, p=tile, a=host, b=host) + dealloc("p", tile)
    assert herdsim.run(in_segment(body, a=host, b=host)).diagnostics == ()


@pytest.mark.parametrize("way", ["whole", "each", "ring", "blocks", "resident", "tokens", "shared"])
def test_a_long_loop_on_channels_has_few_events(way):
    text = random_pipelines.pipeline(trips=6000, way_in=way, way_out="ring")
    result = herdsim.run(herdsim.compile(text, device=round_device()), timing_only=True)
    assert len(result._timeline.rows) < 2000


def test_a_long_loop_on_fifos_has_few_events():
    result = herdsim.run(random_fifos.streaming(objects=10**6, stages=2, lanes=2), timing_only=True)
    assert result.bytes_moved["L3->L2"] == 64 * 10**6
    assert len(result._timeline.rows) < 4000


def test_a_long_loop_costs_no_more_than_a_short_one():
    def run(trips):
        return herdsim.run(herdsim.compile(streaming(trips), device=round_device()), timing_only=True)

    short, long = run(2000), run(2_000_000)
    assert long.cycles - short.cycles == 64 * (2_000_000 - 2000)
    assert len(long._trace.rows) < 2 * len(short._trace.rows)


@pytest.mark.parametrize(("write_stride", "code"), [(64 + 1, "race"), (10**6, "out-of-bounds")])
def test_a_fault_at_a_late_trip_is_not_skipped(write_stride, code):
    """With a stride one too long, the last trips of the first core run into the rows of the second."""
    text = streaming(1000, cores=2, write_stride=write_stride).replace("2x1000x64", "3x1000x64")
    try:
        found = herdsim.run(text, timing_only=True).diagnostics
    except herdsim.ProgramError as problem:
        found = problem.diagnostics
    assert code in [diagnostic.code for diagnostic in found]


def test_a_fault_after_a_race_with_a_skipped_loop_is_shown_with_that_race():
    tile, host = l1(8), i32(8)
    put = "%sent = " + dma("%b", host, "%p", tile).replace("nd ", "nd async ")
    divide = f"%v = memref.load %q[%c0] : {tile}\n%r = arith.divsi %v, %v : i32\nmemref.store %r, %q[%c0] : {tile}\n"
    body = alloc("p", tile) + alloc("q", tile) + dma("%p", tile, "%a", host) + loop("i", 600, put)
    body += dma("%p", tile, "%a", host) + dma("%q", tile, "%b", host) + divide
    program = herdsim.compile(in_herd(body, a=host, b=host))
    (problem,) = twin_dispatches(program, arguments=lambda *_: [None, None])
    assert "by zero" in str(problem) and "race" in [found.code for found in problem.diagnostics]


def test_a_skip_of_a_loop_is_not_taken_for_a_period_of_the_launch_inside_it():
    """Its points leave no rows to show that a skip lies between two. The channel keeps all in one configuration."""
    host, stage = i32(8), l2(8)
    fetch = alloc("p", stage) + get("c", "%p", stage) + dma("%a", host, "%p", stage)
    body = put("c", "%a", host) + loop("i", 31, launch("", 10)) + launch(segment(fetch, a=host), a=host)
    program = herdsim.compile(function(body, "air.channel @c []", a=host), device="npu2")
    assert has_skipped(twin_dispatches(program, timing_only=True))


def test_each_trip_of_a_loop_on_the_host_counts_as_a_load():
    """An empty launch leaves nothing on the device to tell one load from the next."""
    program = herdsim.compile(function(loop("i", 31, loop("j", 2, launch("", 10)))), device="npu2")
    (result,) = twin_dispatches(program, timing_only=True)
    assert [entry["times"] for entry in result.to_dict()["launches"]] == [62]
