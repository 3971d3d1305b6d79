"""The time of a whole script, by design and by launch."""

import json

import pytest

import herdsim
from herdsim.session import Session
from herdsim.simulator.report.summary import summarise_total
from herdsim.simulator.report.total import MOST_LISTED_RUNS, Design, Dispatch, listed_runs, total_of
from support.command import herdsim_command, run_with_report
from support.devices import round_device
from support.report_runs import doubling, launches, run_text

SCRIPT = """
import herdsim
texts = {"a": %r, "b": %r}
for name in %r:
    herdsim.run(texts[name].replace("@main", "@" + name))
"""


def script(folder, order):
    path = folder / "script.py"
    path.write_text(SCRIPT % (doubling(2), launches(2), order))
    return path


@pytest.mark.parametrize("timing_only", [False, True])
def test_each_launch_has_the_cycles_and_the_bottleneck_that_it_has_alone(timing_only):
    whole = run_text(launches(3, trips=200), timing_only=timing_only)
    alone = [run_text(launches(3, trips=200, only=n), timing_only=timing_only) for n in range(3)]
    assert whole.to_dict()["launches"] == [
        {"name": f"stage{n}", "cycles": run.cycles, "times": 1, "bottleneck": run.bottleneck}
        for n, run in enumerate(alone)
    ]
    assert sum(run.cycles for run in alone) == whole.cycles
    assert len({run.bottleneck for run in alone}) > 1
    assert f"stage2  {alone[2].cycles:,} cycles  {alone[2].bottleneck}" in str(whole)


def test_a_launch_in_a_loop_stands_once():
    once, thrice = (run_text(launches(2, rounds=n)).to_dict()["launches"] for n in (1, 3))
    assert thrice == [launch | {"cycles": 3 * launch["cycles"], "times": 3} for launch in once]


@pytest.mark.parametrize(("order", "changes"), [("a", 0), ("aaa", 0), ("aabb", 1), ("ababa", 4)])
def test_a_change_of_design_costs_time(tmp_path, order, changes):
    done, report = run_with_report(tmp_path, script(tmp_path, order))
    total, runs = report["total"], report["runs"]
    control = herdsim.load_device(runs[0]["device"]).control
    cost = changes * (control.reconfigure_us + control.switch_core_us)  # Each design has one core.
    assert total["latency_us"] == pytest.approx(sum(run["latency_us"] for run in runs) + cost)
    assert (total["dispatches"], total["design_changes"], len(runs)) == (len(order), changes, len(order))
    assert [(one["name"], one["dispatches"]) for one in total["designs"]] == [
        (name, order.count(name)) for name in sorted(set(order))
    ]
    assert (f"total: {total['latency_us']:,.1f} us" in done.output) == (len(order) > 1)


def test_designs_of_one_name_are_told_apart_by_what_they_do():
    with Session(round_device()).opened() as session:
        for text in (doubling(), doubling(), doubling().replace("linalg.add", "linalg.sub")):
            herdsim.run(text)
    assert [(one["name"], one["dispatches"]) for one in session.runs.total()["designs"]] == [
        ("main #1", 2),
        ("main #2", 1),
    ]


def test_the_page_and_the_trace_have_the_total(tmp_path):
    page, trace = tmp_path / "a.html", tmp_path / "a.json"
    _, report = run_with_report(tmp_path, script(tmp_path, "aab"), "--report", page, "--trace", trace)
    assert f"{report['total']['latency_us']:,.1f} µs in 3 dispatches of 2 designs" in page.read_text()
    written = json.loads(trace.read_text())
    assert written["otherData"]["total"] == report["total"]
    slices = [event for event in written["traceEvents"] if event.get("cat") == "launch"]
    assert [(event["name"], event["args"]["cycles"]) for event in slices] == [
        (launch["name"], launch["cycles"]) for launch in report["runs"][-1]["launches"]
    ]


def test_exec_sums_over_processes(tmp_path):
    path, report = script(tmp_path, "aaba"), tmp_path / "exec.json"
    herdsim_command("exec", "--json", report, "--", "sh", "-c", 'python "$0" && python "$0"', path)
    total, once = json.loads(report.read_text())["total"], run_with_report(tmp_path, path)[1]["total"]
    assert (total["dispatches"], total["design_changes"], len(total["designs"])) == (8, 4, 2)
    assert total["latency_us"] == pytest.approx(2 * once["latency_us"])


def test_ten_thousand_dispatches_stay_one_screen_and_a_short_list():
    entry = run_text(launches(7)).to_dict()
    kinds = [Dispatch(Design(n, 40), entry | {"function": f"f{n}"}) for n in range(20)]
    dispatches = [*kinds * 500, kinds[3]]
    runs = listed_runs(dispatches)
    assert (len(runs), sum(run["count"] for run in runs), runs[-1]["function"]) == (20, 10_001, "f3")
    assert len(summarise_total(total_of(dispatches)).split("\n")) < 36


def test_of_many_runs_that_differ_each_design_keeps_its_last():
    entry = run_text(doubling()).to_dict()
    dispatches = [Dispatch(Design(n > 1, 40), entry | {"cycles": n}) for n in range(1000)]
    assert [run["cycles"] for run in listed_runs(dispatches)] == [1, *range(1000 - MOST_LISTED_RUNS, 1000)]
    assert total_of(dispatches)["designs"][1]["cycles"] == sum(range(2, 1000))


@pytest.mark.parametrize("ending", ["raise SystemExit(1)", "assert False"])
def test_a_script_that_fails_after_a_timing_only_run_is_told_the_likely_cause(tmp_path, ending):
    path = script(tmp_path, "a")
    path.write_text(path.read_text() + ending)
    hints = [
        run_with_report(tmp_path, path, *flags)[1]["diagnostics"][-1]["hint"]
        for flags in (["--timing-only"], [])
    ]
    assert ["computes no outputs" in hint for hint in hints] == [True, False]
