"""A relay passes on all that it is sent, whatever its shape and whatever trips are written."""

import numpy as np
import pytest

import herdsim
from herdsim.simulator.dispatch import simulate
from herdsim.simulator.program.model import Ring, walk
from support.air_text import alloc, dealloc, function, get, i32, l2, launch, loop, put, segment
from support.devices import round_device

STAGE, FLAT, DATA = l2(64), i32(256), np.arange(256, dtype=np.int32)
CHANNELS = "".join(f"air.channel @{name} [1]\n" for name in ("in", "out", "on")) + "air.channel @two [2]"
S, T = alloc("s", STAGE), alloc("t", STAGE)


def relay(source="in", target="out", name="s"):
    return get(source, f"%{name}", STAGE) + put(target, f"%{name}", STAGE)


def half(offset):
    return f"%s[{offset}] [32] [1]"


ASYNC = f"%g = {get('in', '%s', STAGE)}%p = {put('out', '%s', STAGE)}"
ASYNC = ASYNC.replace("get @", "get async @").replace("put @", "put async [%g] @")
ON_FIRST = "%first = arith.cmpi eq, %i, %c0 : index\nscf.if %first {{\n{}}} else {{\n{}}}\n"
SHAPES = {
    "plain": S + relay(),
    "in a short loop": S + loop("i", 3, relay()),
    "allocated in its loop": loop("i", 2, S + relay() + dealloc("s", STAGE)),
    "freed after it": S + relay() + dealloc("s", STAGE),
    "async": S + loop("i", 1, ASYNC),
    "put in two": S + get("in", "%s", STAGE) + put("out", half(0), STAGE) + put("out", half(32), STAGE),
    "got in two": S + get("in", half(0), STAGE) + get("in", half(32), STAGE) + put("out", "%s", STAGE),
    "put by a loop": S
    + get("in", "%s", STAGE)
    + loop("i", 2, put("out", "%s[%i, 0] [1, 32] [32, 1]", STAGE)),
    "a slot for each trip": S + loop("i", 2, relay(name="s[%i, 0] [1, 32] [32, 1]")),
    "ping and pong": S + T + relay() + relay(name="t"),
    "ping or pong by a branch": S + T + loop("i", 2, ON_FIRST.format(relay(), relay(name="t"))),
    "two in a row": S + T + relay(target="on") + relay("on", name="t"),
}


def compiled(body, points=None, without=()):
    host = i32(points or 1, 256)
    window = f"[{'%point' if points else 0}, 0] [1, 256] [256, 1]"
    around = put("in", f"%a{window}", host) + segment(body) + get("out", f"%b{window}", host)
    text = function(launch(around, points, a=host, b=host), CHANNELS, a=host, b=host)
    return herdsim.compile(text, device=round_device(control={"wait_cycles": 7}), without=without)


def rings(program):
    return sum(isinstance(entry, Ring) for entry in walk(program.body))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("points", [None, 3])
def test_a_relay_passes_on_everything(shape, points):
    data = np.arange(256 * (points or 1), dtype=np.int32)
    program = compiled(SHAPES[shape], points)
    result = herdsim.run(program, data)
    assert rings(program)
    assert np.array_equal(result.arguments[1].ravel(), data)
    assert {found.code for found in result.diagnostics} <= {"relay", "leak"}


def test_a_relay_that_is_written_for_all_its_data_runs_as_written_in_the_same_cycles():
    written, ring = (compiled(S + loop("i", trips, relay())) for trips in (4, 1))
    assert (rings(written), rings(ring)) == (0, 1)
    assert herdsim.run(written).cycles == herdsim.run(ring).cycles == 4 * (64 + 64)


def test_a_ring_deals_out_to_the_indices_of_its_loop():
    deal = S + get("in", "%s", STAGE) + loop("i", 2, put("two[%i]", "%s[%i, 0] [1, 32] [32, 1]", STAGE))
    drains = "".join(get(f"two[%c{i}]", f"%b[{128 * i}] [128] [1]", FLAT) for i in range(2))
    text = function(
        launch(put("in", "%a", FLAT) + segment(deal) + drains, a=FLAT, b=FLAT), CHANNELS, a=FLAT, b=FLAT
    )
    result = herdsim.run(text, DATA)
    assert np.array_equal(result.arguments[1], DATA.reshape(4, 2, 32).transpose(1, 0, 2).ravel())


@pytest.mark.parametrize(("taken", "code"), [(128, "stranded-data"), (320, "deadlock")])
def test_a_ring_hides_no_imbalance_between_its_sides(taken, code):
    out = i32(taken)
    body = put("in", "%a", FLAT) + segment(S + relay()) + get("out", "%b", out)
    try:
        found = herdsim.run(function(launch(body, a=FLAT, b=out), CHANNELS, a=FLAT, b=out)).diagnostics
    except herdsim.DeadlockError as problem:
        found = problem.diagnostics
    assert {entry.code for entry in found if entry.severity != "note"} == {code}


@pytest.mark.parametrize("shape", ["plain", "allocated in its loop", "two in a row"])
def test_launch_points_are_skipped_while_a_ring_waits(shape):
    def outline(result):
        timeline = result._timeline
        spans = [np.stack(timeline.spans(track)[:5]).tolist() for track in timeline.tracks]
        return result.cycles, result.bytes_moved, result.memory, result.activity, spans

    program = compiled(SHAPES[shape], 60)
    quick = herdsim.run(program, timing_only=True)
    assert quick._trace.repeats
    assert outline(quick) == outline(simulate(program, (), timing_only=True, skip_repeats=False))
