"""Counting locks, rings and the host's waits, in a design that stays loaded. Cycles are worked out by hand."""

import numpy as np
import pytest

import herdsim
from herdsim.simulator.diagnostics import Location
from herdsim.simulator.dispatch import LoadedDesign
from herdsim.simulator.program import model as m
from herdsim.simulator.program.encoding import encode_transfer
from support.air_text import add, alloc, in_herd, l1
from support.devices import round_device

SHIM, CORE, WORDS = (0, 0), (0, 2), 64
MOVE, ADD = WORDS, WORDS // 8


def view(number, offset=0, size=WORDS):
    return m.View(f"b{number}", (number,), "i32", 0, (offset,), (size,), (1,))


def running_sum(*, guards_input=True, waits=True, trips=m.FOREVER, tiles=2, **device):
    """The core adds each tile that comes in to `total`, which it sends back after each."""
    device = round_device(**device)
    lines = (Location("design.py", line) for line in range(1, 99))
    source, result, tile, total = range(4)
    buffers = [
        m.Buffer(name, "L3", "i32", (tiles * WORDS,), tiles * WORDS * 4, next(lines), register=f"b{number}")
        for number, name in enumerate(("source", "result"))
    ]
    for number, name, initial in ((tile, "tile", ()), (total, "total", (0,))):
        home = m.Home(CORE, 1024 * number, WORDS * 4)
        buffers.append(m.Buffer(name, "L1", "i32", (WORDS,), WORDS * 4, next(lines), (home,), shared=True))
        buffers[-1].initial, buffers[-1].register = initial, f"b{number}"
    names = {"tile free": 1, "tile full": 0, "total free": 1, "total full": 0}
    locks = [m.CountingLock(name, CORE, value, next(lines), bool(value)) for name, value in names.items()]

    def lock(kind, name):
        return kind((m.LockUse(None, list(names).index(name)),), 1, next(lines))

    def transfer(put, stream, place):
        on_host = place.buffers[0] in (source, result)
        port = m.Port(SHIM if on_host else CORE, "MM2S" if put else "S2MM", 0)
        made = m.Transfer(
            put, ("in", "out")[stream], False, (), place, next(lines), is_async=on_host, ahead=on_host
        )
        made.routes = (m.Route(None, (), stream, 0, port),)
        made.descriptors = encode_transfer(made, buffers[place.buffers[0]], ((place.sizes[0], 1),), device)
        return made

    def ring(*body):
        return m.Ring("i0", 0, m.FOREVER, 1, list(body), next(lines))

    text = in_herd(alloc("t", l1(WORDS)) + alloc("s", l1(WORDS)) + add("s", "t", "s", l1(WORDS)))
    work = next(i for i in m.walk(herdsim.compile(text, device=device).body) if isinstance(i, m.Compute))
    work.inputs = tuple(entry._replace(view=view(total if entry.writes else tile)) for entry in work.inputs)
    trip = [lock(m.Acquire, "tile full")] * guards_input + [lock(m.Acquire, "total free"), work]
    trip += [lock(m.Release, "tile free"), lock(m.Release, "total full")]
    load = [
        m.Alloc("b2", tile),
        m.Alloc("b3", total),
        m.Herd("worker", (), (), [m.Loop("i1", 0, trips, 1, trip, next(lines))], next(lines), cores=(CORE,)),
        ring(lock(m.Acquire, "tile free"), transfer(False, 0, view(tile)), lock(m.Release, "tile full")),
        ring(lock(m.Acquire, "total full"), transfer(True, 1, view(total)), lock(m.Release, "total free")),
    ]
    fill, drain = (
        transfer(True, 0, view(source, 0, tiles * WORDS)),
        transfer(False, 1, view(result, 0, tiles * WORDS)),
    )
    drain.token = "t0"
    body = [m.Load(load, next(lines)), fill, drain] + [m.Wait(("t0",), next(lines))] * waits
    streams = tuple(m.Stream(name, "stream", (name,), 1, 16) for name in ("in", "out"))
    configuration = m.Configuration(body, next(lines), streams, (result, tile, total))
    arguments = (m.Parameter("b0", "i32", source), m.Parameter("b1", "i32", result))
    return m.Program("running_sum", device, arguments, (), buffers, [configuration], next(lines), locks=locks)


ONES = np.ones(2 * WORDS, np.int32)


def firsts(result):
    return result.arguments[1][::WORDS].tolist()


def test_locks_pace_the_rings_and_the_core():
    """The second tile comes in while the first total goes out."""
    result = herdsim.run(running_sum(), ONES)
    assert firsts(result) == [1, 2]
    assert result.cycles == MOVE + ADD + MOVE + ADD + MOVE
    assert not result.diagnostics
    assert herdsim.run(running_sum(), timing_only=True).cycles == result.cycles


def test_each_lock_costs_the_core_its_cycles():
    """Two acquires before the first add, and two releases and two acquires before the second."""
    assert herdsim.run(running_sum(streams={"lock_cycles": 5}), ONES).cycles == 3 * MOVE + 2 * ADD + 6 * 5


def test_state_outlives_a_dispatch_and_each_has_a_trace_of_its_own():
    design = LoadedDesign(running_sum())
    first, second, third = (design.dispatch([ONES]) for _ in range(3))
    assert [firsts(result) for result in (first, second, third)] == [[1, 2], [3, 4], [5, 6]]
    assert first.to_dict() == second.to_dict() == third.to_dict()
    (core,) = (track for track in third.activity if track.kind == "core")
    assert (core.busy_cycles, core.input_cycles + core.room_cycles) == (2 * ADD, 2 * MOVE)
    assert third.memory[0].peak_bytes == 2 * WORDS * 4
    design.unload()
    assert firsts(design.dispatch([ONES])) == [1, 2]


def test_a_second_dispatch_to_a_core_that_has_ended_hangs_and_the_design_is_then_loaded_afresh():
    design = LoadedDesign(running_sum(trips=2))
    design.dispatch([ONES])
    with pytest.raises(
        herdsim.DeadlockError, match="the acquire of total full waits for 1, and the lock holds 0"
    ):
        design.dispatch([ONES])
    assert firsts(design.dispatch([ONES])) == [1, 2]


def test_an_order_that_the_locks_leave_out_is_a_race_and_is_not_supplied():
    result = herdsim.run(running_sum(guards_input=False), ONES)
    assert firsts(result)[0] == 0
    assert "race" in [found.code for found in result.diagnostics if "tile" in found.message]


def test_a_dispatch_ends_with_its_sequence():
    result = herdsim.run(running_sum(waits=False), ONES)
    assert result.cycles == 0
    assert [found.message[:24] for found in result.diagnostics] == ["the dispatch ends before"]


def test_it_can_be_listed_saved_and_loaded(tmp_path):
    running_sum().save(tmp_path / "design.json")
    program = herdsim.load_program(tmp_path / "design.json")
    assert firsts(herdsim.run(program, ONES)) == [1, 2]
    assert all(words in str(program) for words in ("lock tile free, from 1", "ring", "acquire tile full: 1"))
