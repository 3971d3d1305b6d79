"""What the engine proves of the trips of a loop holds for every trip."""

import random

import pytest

import herdsim
from herdsim.simulator.engine import array, uniform
from herdsim.simulator.engine.trips import Countdown
from herdsim.simulator.program import expr as ex
from support.air_text import add, alloc, dma, i32, in_herd, l1, loop
from support.devices import round_device
from support.twins import twin_dispatches

WITH_A_CONSTANT = (
    "+",
    "*",
    "floordiv",
    "ceildiv",
    "mod",
    "div",
    "rem",
    "min",
    "max",
    "and",
    "shl",
    "shr",
    "<",
    "==",
)
WITH_ANOTHER = "+", "+", "<", "<=", "!=", "min", "*", "xor"


def random_expression(rng, depth):
    if not depth:
        return rng.choice(["i", "i", "i", "x"])
    if rng.random() < 0.25:
        return rng.choice(WITH_ANOTHER), random_expression(rng, depth - 1), random_expression(rng, depth - 1)
    operator = rng.choice(WITH_A_CONSTANT)
    constants = [1, 2] if operator.startswith("sh") else [1, 2, 3, 7, 40, 255, -1, -20]
    return operator, random_expression(rng, depth - 1), rng.choice(constants)


def test_a_value_that_is_proved_to_come_round_does():
    proved = broken = 0
    for seed in range(1500):
        rng = random.Random(seed)
        expr, values = (
            random_expression(rng, rng.randint(1, 4)),
            range(rng.choice([0, 25, -9]), 90, rng.choice([1, 3])),
        )
        breaks = []
        try:
            period = uniform._period(expr, {"i"}, {"i": values, "x": range(3)}, breaks)
        except uniform._Unlike:
            continue
        alike, run = uniform.Alike(period, breaks, 1), Countdown(None, values, None)
        for x in range(3):
            for trips in alike.stretches(run):
                found = [ex.substitute(expr, {"i": values[trip], "x": x}) for trip in trips]
                assert found[alike.multiple(run) :] == found[: -alike.multiple(run)], (expr, values)
        proved, broken = proved + 1, broken + bool(breaks)
    assert proved > 250
    assert broken > 50


@pytest.mark.parametrize("inner", [0, 5])
def test_two_accesses_to_a_row_that_moves_keep_their_order(monkeypatch, inner):
    """A core may pause in the loop between the two, and the second must still wait for the first after a skip."""
    monkeypatch.setattr(array, "WINDOW", 40)
    rows, row, host = l1(200, 8), "memref<8xi32, strided<[1], offset: ?>, 2>", i32(200 * 8)
    trip = f"%row = memref.subview %p[%i, 0] [1, 8] [1, 1] : {rows} to {row}\n" + add(
        "row", "row", "row", row
    )
    trip += dma("%q", l1(8), "%a[0] [8] [1]", host) + loop(
        "j", inner, dma("%q", l1(8), "%a[0] [8] [1]", host)
    ) * bool(inner)
    trip += dma("%b[%i, 0] [1, 8] [8, 1]", host, "%row", row)
    text = in_herd(alloc("p", rows) + alloc("q", l1(8)) + loop("i", 200, trip), a=host, b=host)
    (result,) = twin_dispatches(herdsim.compile(text, device=round_device()), timing_only=True)
    assert bool(result._trace.repeats) == (not inner)
