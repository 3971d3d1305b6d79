"""A run with data that plays the periods which it skips equals one that simulates every trip."""

import itertools
import random

import numpy as np
import pytest

import herdsim
from herdsim.simulator.compute.sharing import Sharing
from herdsim.simulator.dispatch import simulate
from herdsim.simulator.engine import array
from herdsim.simulator.engine.arguments import InPlace
from herdsim.simulator.engine.cuts import Miscut
from herdsim.simulator.engine.machine import Machine
from support.air_text import add, alloc, dma, function, herd, i32, in_herd, l1, launch, loop
from support.devices import round_device
from support.random_loops import random_design, write
from support.twins import random_arguments, twin_dispatches


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """They let short loops settle, so that the tests are quick."""
    monkeypatch.setattr(array, "WINDOW", 12)


def test_random_designs():
    played = 0
    for seed in range(24):
        rng = random.Random(seed)
        text, device = random_design(rng)
        program = herdsim.compile(
            text, device=device, without=rng.choice([[], ["double-buffer"], ["overlap"]])
        )
        (result,) = twin_dispatches(program)
        played += bool(result._trace.repeats)
    assert played >= 8


@pytest.mark.parametrize("size", [(1, 200), (20, 3)])
def test_a_fault_in_a_played_trip_names_its_core_and_its_trip(size):
    def with_a_zero(program, rng):
        a, c = random_arguments(program, rng)
        a[1, 8 * (size[0] * size[1] * 3 // 4)] = 0
        return a, c

    program = herdsim.compile(write((2, 1), size, 8, "direct", "divide", True, 0), device=round_device())
    assert twin_dispatches(program)[0]._trace.repeats
    (problem,) = twin_dispatches(program, arguments=with_a_zero)
    assert "by zero" in str(problem)
    assert ("trip 150 of" if size[0] == 1 else "launch point 15, trip 0 of") in str(problem)


def test_a_long_loop_has_no_more_events_than_a_short_one():
    def rows(trips):
        data = np.arange(2 * 8 * trips, dtype=np.int32)[None]
        text = write((1, 1), (1, trips), 8, "direct", "add", True, 0)
        result = herdsim.run(herdsim.compile(text, device=round_device()), data)
        assert np.array_equal(result.arguments[1].ravel(), 2 * data[0, : 8 * trips])
        return len(result._trace.rows)

    assert rows(10_000) < 2 * rows(200)


def test_a_dispatch_that_starts_again_shows_no_sign_of_it(capsys, monkeypatch):
    """It has printed, and has added to the caller's own array, by the time that it is told to."""
    tile, host, starts = l1(8), i32(40, 8), []
    row = "%a[%i, 0] [1, 8] [8, 1]"
    trip = dma("%p", tile, row, host) + add("p", "p", "p", tile) + "vector.print %i : index\n"
    program = herdsim.compile(
        in_herd(alloc("p", tile) + loop("i", 40, trip + dma(row, host, "%p", tile)), a=host)
    )
    finish = Machine.finish

    def twice(machine, *details):
        starts.append(finish(machine, *details))
        if len(starts) == 1:
            raise Miscut
        return starts[-1]

    monkeypatch.setattr(Machine, "finish", twice)
    data = np.ones((40, 8), np.int32)
    simulate(program, [data.view(InPlace)])
    assert len(starts) == 2 and (data == 2).all()
    assert capsys.readouterr().out.splitlines() == [f"[core (0, 2)] {trip}" for trip in range(40)]


@pytest.mark.parametrize("work", ["add", "stale sum", "unwritten"])
def test_cores_share_calls_where_nothing_repeats(work, monkeypatch):
    """One point of a dozen trips is too short to skip any."""
    sizes, bind = [], Sharing._stacked
    monkeypatch.setattr(Sharing, "_stacked", lambda *given: sizes.append(given[-1]) or bind(*given))
    text = write((2, 2), (1, 14), 8, "staged", work, True, 0)
    (result,) = twin_dispatches(herdsim.compile(text, device=round_device()))
    assert not result._trace.repeats and max(sizes) == 4


def counting(size, wrap, sends_more):
    """A core counts its trips in L1, and does more each time that the count wraps: more code, or another transfer."""
    (points, trips), tile, count = size, l1(8), l1(1)
    host, row = i32(points, trips, 8), f"[%point, %i, 0] [1, 1, 8] [{8 * trips}, 8, 1]"
    step = f"""%old = memref.load %n[%c0] : {count}
    %one = arith.constant 1 : i32
    %last = arith.constant {wrap} : i32
    %more = arith.addi %old, %one : i32
    %new = arith.remui %more, %last : i32
    memref.store %new, %n[%c0] : {count}
    memref.store %new, %p[%c0] : {tile}
    %wraps = arith.cmpi eq, %more, %last : i32
    scf.if %wraps {{ {dma("%p", tile, "%a" + row, host) if sends_more else add("p", "p", "p", tile)} }}
    """
    trip = dma("%p", tile, "%a" + row, host) + step + dma("%b" + row, host, "%p", tile)
    core = alloc("n", count) + alloc("p", tile) + loop("i", trips, trip)
    return function(launch(herd(core, point="index", a=host, b=host), points, a=host, b=host), a=host, b=host)


@pytest.mark.parametrize("sends_more", [False, True])
@pytest.mark.parametrize(("size", "wrap"), [((1, 200), 70), ((40, 1), 17), ((30, 2), 25), ((9, 40), 150)])
def test_a_count_that_steers_the_run_is_played_up_to_where_it_wraps(size, wrap, sends_more):
    result, _ = twin_dispatches(herdsim.compile(counting(size, wrap, sends_more), device=round_device()), 2)
    assert result._trace.repeats or (sends_more and size[0] == 1)


def test_no_core_goes_on_in_the_cycle_in_which_another_fails(capsys):
    """The cores get one broadcast, so they start together. A tape stops at the first fault, and so must the engine."""
    tile, host = l1(8), i32(8)
    divide = f"""%v = memref.load %p[%c0] : {tile}
    vector.print %v : i32
    %q = arith.divsi %v, %v : i32
    memref.store %q, %p[%c0] : {tile}
    """
    program = herdsim.compile(
        in_herd(alloc("p", tile) + dma("%p", tile, "%a", host) + divide, (3, 1), a=host)
    )
    values = itertools.cycle([1, 1, 1, 1, 0])
    *fine, problem = twin_dispatches(program, 5, lambda *_: [np.full(8, next(values), np.int32)])
    assert not fine[-1]._was_simulated and "by zero" in str(problem)
    assert [line[-1] for line in capsys.readouterr().out.splitlines()] == 2 * [*"1" * 12, "0"]
