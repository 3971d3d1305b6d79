"""Core code that would run for days, or whose cycles no clock can count, is refused at once."""

import pytest

import herdsim
from herdsim.simulator.diagnostics import HerdsimError
from support.air_text import alloc, dma, function, i32, in_herd, l1, loop

SQUARE = "%v = memref.load %t[%c0] : {0}\n%w = arith.muli %v, %v : i32\nmemref.store %w, %t[%c0] : {0}\n"
IN, OUT = dma("%t", l1(4), "%a", i32(4)), dma("%a", i32(4), "%t", l1(4))


def on_core(body):
    return in_herd(alloc("t", l1(4)) + IN + body + OUT, a=i32(4))


def nest(*trips, type=l1(4)):  # noqa: B008
    return loop(f"i{len(trips)}", trips[0], nest(*trips[1:], type=type)) if trips else SQUARE.format(type)


FROM_THE_ID = f"%n = arith.addi %c{10**6}, %x : index\n" + nest(7, 7).replace("%c7", "%n")


@pytest.mark.parametrize(
    ("text", "timing_only"),
    [
        (on_core(nest(10**12)), False),
        (on_core(nest(10**4, 10**4, 10**4)), False),
        (on_core(loop("outer", 10**6, IN + nest(10**6))), False),
        (in_herd(alloc("t", l1(4)) + IN + FROM_THE_ID + OUT, (2, 1), a=i32(4)), False),
        (function(nest(10**12, type=i32(4)), t=i32(4)), False),
        (on_core(nest(2**63 - 1)), True),
        (on_core(nest(2**40, 2**40)), True),
        (on_core(loop("outer", 10**5, IN + nest(10**13))), True),
    ],
    ids=["one", "nest", "around transfers", "from the id", "host", "overflow", "nested overflow", "sum"],
)
def test_a_quick_refusal(text, timing_only):
    with pytest.raises(HerdsimError) as caught:
        herdsim.run(text, timing_only=timing_only)
    assert (caught.value.diagnostic.code, bool(caught.value.diagnostic.line)) == ("limit", True)


def test_a_timing_only_run_counts_trips_that_a_full_run_could_not_make():
    few, many = (herdsim.run(on_core(nest(trips)), timing_only=True).cycles for trips in (10**12, 2 * 10**12))
    assert few > 10**12 and many / few == pytest.approx(2)
