"""A timing-only run computes the values that steer it, unless they come from the arguments."""

import numpy as np
import pytest

import herdsim
from herdsim.simulator.dispatch import LoadedDesign, simulate
from support.air_text import add, alloc, dma, function, herd, i32, l1, launch, loop, segment

TILE, HOST, COUNT = l1(64), i32(64), l1(4)
WORK = add("p", "p", "p", TILE)
LOAD = dma("%p", TILE, "%a", HOST)
READ = f"%value = memref.load %n[%c0] : {COUNT}\n%trips = arith.index_cast %value : i32 to index\n"
TABLE = 'memref.global "private" constant @table : memref<4xi32> = dense<[5, 0, 0, 0]>'


def count(modulus=99):
    return f"""
        %old = memref.load %n[%c0] : {COUNT}
        %one = arith.constant 1 : i32
        %most = arith.constant {modulus} : i32
        %more = arith.addi %old, %one : i32
        %new = arith.remsi %more, %most : i32
        memref.store %new, %n[%c0] : {COUNT}
    """


def as_often(body):
    return READ + loop("i", 99, body).replace("%c99", "%trips")


def program(core, points=4):
    """`n` is a buffer of each core, which outlives a launch point."""
    body = alloc("p", TILE) + core + dma("%b", HOST, "%p", TILE)
    table = "%t = memref.get_global @table : memref<4xi32>\n"
    given = {"a": HOST, "b": HOST, "t": i32(4)}
    inner = segment(alloc("n", COUNT) + herd(body, n=COUNT, **given), **given)
    return herdsim.compile(function(table + launch(inner, points, **given), TABLE, a=HOST, b=HOST))


def outline(result):
    return result.cycles, result.bytes_moved, result.activity


STEERED = {
    "a counter bounds a loop of code": LOAD + count() + as_often(WORK),
    "a counter bounds a loop of transfers": count() + LOAD + as_often(LOAD + WORK),
    "the count is made in another run of code": count() + LOAD + WORK + LOAD + as_often(WORK),
    "a table is brought from L3": dma("%n", COUNT, "%t", i32(4)) + LOAD + as_often(WORK),
}


@pytest.mark.parametrize("core", STEERED.values(), ids=STEERED)
def test_it_takes_the_cycles_of_the_full_run(core):
    compiled = program(core)
    assert outline(herdsim.run(compiled, timing_only=True)) == outline(herdsim.run(compiled))


def test_only_the_buffers_that_steer_hold_data():
    design = LoadedDesign(program(LOAD + count() + as_often(WORK)), timing_only=True)
    first, second = design.dispatch(()), design.dispatch(())
    assert [buffer.name for buffer in design._loaded[0].steering.buffers] == ["n"]
    assert second.cycles > first.cycles


@pytest.mark.parametrize(("modulus", "skips"), [(3, True), (99, False)])
def test_launch_points_are_skipped_only_when_the_counter_comes_round(modulus, skips):
    compiled = program(LOAD + count(modulus) + as_often(WORK), points=40)
    quick = herdsim.run(compiled, timing_only=True)
    assert bool(quick._trace.repeats) == skips
    assert outline(quick) == outline(simulate(compiled, (), timing_only=True, skip_repeats=False))


@pytest.mark.parametrize("body", [WORK, LOAD])
def test_a_count_that_comes_from_an_argument_is_refused(body):
    compiled = program(dma("%n", COUNT, "%a[0] [4] [1]", HOST) + LOAD + count() + as_often(body))
    assert herdsim.run(compiled, np.ones(64, np.int32)).cycles
    with pytest.raises(herdsim.UnsupportedError, match="depends on data from the arguments"):
        herdsim.run(compiled, timing_only=True)
