import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from herdsim import InputError
from herdsim.sweep import grid
from herdsim.sweep.job import Figures, Outcome
from herdsim.sweep.ranking import rank


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("m=1, 2,1", [["--m", "1"], ["--m", "2"]]),
        ("-m=1..2", [["-m", "1"], ["-m", "2"]]),
        ("--m=16..50+16", [["--m", "16"], ["--m", "32"], ["--m", "48"]]),
        ("m=3..30x3", [["--m", "3"], ["--m", "9"], ["--m", "27"]]),
        ("herd-shape=8 2,4 4", [["--herd-shape", "8", "2"], ["--herd-shape", "4", "4"]]),
        ("s='1,2',\"a b\"", [["--s", "1,2"], ["--s", "a b"]]),
        (r"s=C:\data,it's", [["--s", r"C:\data"], ["--s", "it's"]]),
        ("s=,-O2", [[], ["--s=-O2"]]),
    ],
)
def test_values_of_a_flag_become_words(spec, words):
    axis = grid.flag_axis(spec)
    assert [axis.words(value) for value in axis.values] == words


def test_values_of_a_field_are_toml():
    values = grid.field_axis("x=[0, 1],1e9,true,aie2").values
    assert list(map(grid.field_value, values)) == [[0, 1], 1e9, True, "aie2"]


@pytest.mark.parametrize(
    "spec", ["m", "m=", "=1", "--=1", "m=4..1", "m=1..4+0", "m=1..4x1", "m=0..4x2", "m=1..9999999"]
)
def test_bad_axes_are_refused(spec):
    with pytest.raises(InputError):
        grid.flag_axis(spec)


def test_a_huge_grid_is_refused_before_it_is_built():
    with pytest.raises(InputError, match="1,000,000,000 points"):
        grid.points([grid.flag_axis(f"{name}=1..1000") for name in "abc"])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.integers(1, 5), st.integers(1, 5), st.booleans()), max_size=12))
def test_best_trade_offs_are_the_working_points_that_nothing_beats(points):
    def outcome(latency, size, works):
        rest = {"cycles": 1, "l1_bytes": 0, "l2_bytes": 0, "dram_bytes": 0, "runs": 1, "bottleneck": ""}
        figures = Figures(latency_us=latency, memory_bytes=size, **rest)
        return Outcome(status="ok" if works else "wrong", figures=figures)

    rows = rank([()] * len(points), {n: outcome(*point) for n, point in enumerate(points)}, "total")
    costs = {n: point[:2] for n, point in enumerate(points) if point[2]}
    beaten = {n for n, a in costs.items() for b in costs.values() if b != a and b[0] <= a[0] and b[1] <= a[1]}
    assert {row.number for row in rows if row.best} == costs.keys() - beaten
    assert [costs[row.number] for row in rows if row.rank] == sorted(costs.values())
    assert len(rows) == len(points)
