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


def counting(bound, body, predicate="slt"):
    """An scf.while whose %i goes up from 0."""
    return f"""
        %end = scf.while (%k = %c0) : (index) -> index {{
          %more = arith.cmpi {predicate}, %k, %c{bound} : index
          scf.condition(%more) %k : index
        }} do {{
        ^bb0(%i: index):
          {body}
          %next = arith.addi %c1, %i : index
          scf.yield %next : index
        }}
    """


@pytest.mark.parametrize("timing_only", [False, True])
def test_a_while_that_counts_too_far_is_refused_long_before_its_limit(timing_only):
    with pytest.raises(HerdsimError, match="makes over 1,000,000,000,000 trips") as caught:
        herdsim.run(on_core(counting(10**12 + 1, nest())), timing_only=timing_only)
    assert caught.value.diagnostic.code == "limit"
    assert herdsim.run(on_core(counting(10_100, nest())), timing_only=timing_only).cycles > 10_100


@pytest.mark.parametrize("timing_only", [False, True])
def test_a_while_that_runs_past_its_buffer_needs_no_data(timing_only):
    def squares(predicate):
        body = "%at = arith.addi %i, %row : index\n" + nest().replace("[%c0]", "[%at]")
        return on_core(loop("row", 2, counting(3, body, predicate)))

    assert herdsim.run(squares("slt"), timing_only=timing_only).cycles
    with pytest.raises(HerdsimError, match=r"(?s)element 4 of t.*on trip 4 of.*on trip 2 of"):
        herdsim.run(squares("sle"), timing_only=timing_only)
