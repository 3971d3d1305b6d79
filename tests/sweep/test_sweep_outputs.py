import csv
import io
import os
from pathlib import Path
from xml.etree import ElementTree

import pytest

from herdsim import InputError
from herdsim.sweep import plot, tables
from herdsim.sweep.grid import Axis
from herdsim.sweep.job import Figures, Job, Outcome
from herdsim.sweep.plan import Sweep
from herdsim.sweep.ranking import rank

VALUES = ("=1+1", r"$\nope{$ <b>&", "-4", "@x\x1b[2J", "-1+1")


@pytest.fixture
def swept():
    def working(latency, kib):
        rest = {"cycles": 9, "l1_bytes": 1024, "l2_bytes": 0, "dram_bytes": 0, "runs": 1, "bottleneck": ""}
        return Outcome(status="ok", figures=Figures(latency_us=latency, memory_bytes=kib << 10, **rest))

    Path("s.py").write_text("pass")
    sweep = Sweep(
        Job(os.path.abspath("s.py"), os.getcwd()), "script", [Axis("flag", "--cycles", VALUES)], None
    )
    outcomes = [
        working(1, 4),
        working(3, 1),
        working(2, 8),
        working(2, 9),
        Outcome(status="wrong", reason=" +A1"),
    ]
    return sweep, rank(sweep.points, dict(enumerate(outcomes)), "total")


def test_text_stays_text_in_the_csv(swept):
    rows = list(csv.DictReader(io.StringIO(tables.format_csv(*swept))))
    assert [row["flag:--cycles"] for row in rows] == ["'=1+1", "-4", "'@x?[2J", VALUES[1], "'-1+1"]
    assert (rows[0]["cycles"], rows[-1]["rank"], rows[-1]["reason"]) == ("9", "", "' +A1")


def test_a_short_table_keeps_the_best_trade_offs_and_cannot_steer_the_terminal(swept):
    lines = tables.format_table(*swept, "total", 1).split("\n")
    assert [line.split()[:2] for line in lines[1:4]] == [["*", "1"], ["*", "4"], ["and", "2"]]
    assert "\x1b" not in tables.format_table(*swept, "total", 0)


def test_the_plot_marks_the_best_trade_offs_and_keeps_text_as_text(swept):
    (axes,) = plot.draw(*swept, "total").axes
    assert axes.lines[0].get_xydata().tolist() == [[1, 3], [4, 1]]
    assert axes.collections[0].get_offsets().tolist() == [[8, 2], [9, 2]]
    plot.save_plot("plot.svg", *swept, "total")
    assert VALUES[1] in "".join(ElementTree.parse("plot.svg").getroot().itertext())


def test_the_table_and_the_plot_state_the_expected_error(swept):
    assert "\nExpected error: unknown" in tables.format_table(*swept, "total", 0)
    swept[1][0].outcome.figures.expected_error = "3% median"
    assert "\nExpected error of the fastest: 3% median" in tables.format_table(*swept, "total", 0)
    assert plot.draw(*swept, "total").axes[0].texts[-1].get_text().endswith("3% median")


def test_a_sweep_replaces_only_what_a_sweep_wrote(swept):
    sweep, rows = swept
    Path("a.csv").write_text(tables.format_csv(*swept))
    Path("a.json").write_text(tables.format_json(*swept, "total"))
    for name in ("a.png", "a.svg", "a.pdf"):
        plot.save_plot(name, sweep, rows[-1:], "total")
    for path in Path().glob("a.*"):
        tables.check_replaceable(str(path))
    Path("notes.csv").write_text("notes on herdsim sweep")
    with pytest.raises(InputError, match="left alone"):
        tables.check_replaceable("notes.csv")
