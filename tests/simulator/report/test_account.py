"""The critical path, the limits, the tensors and the stalls. A stream here moves 4 bytes a cycle."""

import json
import os
import random
import re
from collections import Counter

import numpy as np
import pytest

import herdsim
from herdsim.simulator.dispatch import simulate
from herdsim.simulator.engine import array
from herdsim.simulator.engine.trace import ROW_FIELDS, Repeat, Trace
from herdsim.simulator.report.account import critical
from herdsim.simulator.report.account.chain import chain_of
from support import air_text as air
from support import iron_designs as iron
from support.command import herdsim_command, run_with_report
from support.devices import round_device
from support.manual import DOCS, blocks
from support.report_runs import HOSTILE, broadcast, doubling, hostile_run, launches, run_text, starved


def path(result):
    return {(part["cause"], part["what"]): part["cycles"] for part in profile(result)["critical_path"]}


def profile(result):
    return result.profile.to_dict()


def line_of(text, words):
    return next(n for n, line in enumerate(text.split("\n"), 1) if words in line)


def test_every_cause_of_one_trip_by_hand():
    control = {"push_cycles": 100, "read_start_cycles": 30, "write_start_cycles": 7}
    device = round_device(streams={"hop_cycles": 5, "lock_cycles": 3}, control=control)
    assert path(run_text(doubling(1), device=device)) == {
        ("shim programming", "a"): 100,
        ("shim start", "a"): 30,
        ("stream", "a to source"): 64,
        ("stream latency", "a to source"): 15,
        ("locks", "linalg.add"): 3,
        ("compute", "linalg.add"): 8,
        ("stream", "twice to b"): 64,
        ("stream latency", "twice to b"): 15,
    }


def test_a_move_that_dram_holds_back_is_put_down_to_it():
    result = run_text(doubling(10), device=round_device(dram={"read_bytes_per_cycle": 2}))
    assert path(result) == {
        ("dram read", "a to source"): 1280,
        ("compute", "linalg.add"): 8,
        ("stream", "twice to b"): 64,
    }
    least = profile(result)["least_cycles"]
    assert (least["dram"], least["dram_at_peak"], least["streams"], least["compute"]) == (1280, 1280, 640, 80)
    assert "a is read 10 times: 45% of DRAM's traffic has been read before." in str(result)
    # The core is at work long before the path reaches it.
    assert sum(part["prologue_cycles"] for part in profile(result)["critical_path"]) == 128


def test_the_runs_of_a_strided_read_are_not_called_latency():
    body = air.alloc("column", air.l1(64)) + air.dma(
        "%column", air.l1(64), "%a[0, 0] [8, 8] [64, 1]", air.i32(8, 64)
    )
    result = run_text(
        air.in_herd(body, a=air.i32(8, 64)), device=round_device(control={"read_run_cycles": 10})
    )
    assert path(result) == {("strided read", "a to column"): 80, ("stream", "a to column"): 64}


def test_each_launch_point_has_a_prologue_and_a_wait():
    result = run_text(doubling(1, points=5), device=round_device(control={"wait_cycles": 1000}))
    parts = profile(result)["critical_path"]
    assert path(result)["host wait", "twice to b"] == 4000
    assert profile(result)["rounds"] == 5
    assert [sum(part[f"{end}_cycles"] for part in parts) for end in ("prologue", "epilogue")] == [320, 320]


def test_a_prologue_is_told_though_compute_is_the_bottleneck():
    whole, small = air.l1(2000), air.l1(800)
    body = air.alloc("weights", whole) + air.dma("%weights", whole, "%a", air.i32(2000))
    body += air.add("weights", "weights", "weights", whole) * 24
    body += air.alloc("spare", small)
    text = air.in_herd(body, a=air.i32(2000))
    summary = str(run_text(text))
    assert "Compute is the bottleneck: core (0, 2) is busy 75% of the time." in summary
    assert (
        "The prologue takes 2,000 cycles (25%) before the cores work, 100% of that moving a to weights"
        in summary
    )
    assert f":{line_of(text, 'air.dma_memcpy_nd')})." in summary


def test_each_launch_has_the_path_that_it_has_alone():
    whole = profile(run_text(launches(3, rounds=2)))["critical_path"]
    for n in range(3):
        own = {(one["cause"], one["what"]): one["cycles"] for one in whole if one["launch"] == f"stage{n}"}
        assert own == {key: 2 * cycles for key, cycles in path(run_text(launches(3, only=n))).items()}


def test_one_run_of_code_is_divided_among_its_lines():
    tile = "memref<256xf32, 2>"
    trip = f"""%v = memref.load %row[%i] : {tile}
        %sum = arith.addf %v, %v : f32
        %ratio = arith.divf %sum, %v : f32
        memref.store %ratio, %row[%i] : {tile}
    """
    body = air.alloc("row", tile) + air.dma("%row", tile, "%a", "memref<256xf32>") + air.loop("i", 256, trip)
    text = air.in_herd(body, a="memref<256xf32>")
    result = run_text(text, device="npu2", timing_only=True)
    lines, least = profile(result)["lines"], profile(result)["least_cycles"]
    assert (lines[0]["line"], lines[0]["what"]) == (line_of(text, "arith.divf"), "divf")
    assert line_of(text, "arith.addf") in [line["line"] for line in lines]
    on_path = [part["cycles"] for part in profile(result)["critical_path"] if part["cause"] == "compute"]
    assert on_path == [line["cycles"] for line in lines]
    assert profile(result)["operations"] == 2 * 256
    assert least["arithmetic"] == 0 < least["compute"] < result.cycles


def test_a_matrix_product_has_its_operations_and_a_bound_at_the_peak(tmp_path):
    _, report = run_with_report(tmp_path, "gemm", "--timing-only")
    entry = report["runs"][0]["profile"]
    assert entry["operations"] == 2 * 512**3
    assert 0 < entry["least_cycles"]["arithmetic"] < entry["least_cycles"]["compute"]


def test_a_broadcast_reads_its_tensor_once():
    (tensor,) = profile(run_text(broadcast()))["tensors"]
    assert (tensor["name"], tensor["read_bytes"], tensor["times_read"], tensor["written_bytes"]) == (
        "a",
        256,
        1,
        0,
    )


def test_a_tensor_of_open_size_is_measured_against_its_argument():
    text = air.in_herd(
        air.alloc("row", air.l1(8)) + air.dma("%row", air.l1(8), "%a[0] [8] [1]", air.i32("?")),
        a=air.i32("?"),
    )
    (tensor,) = profile(herdsim.run(text, np.zeros(32, np.int32)))["tensors"]
    assert (tensor["size_bytes"], tensor["times_read"]) == (128, 0.25)


def stalls(result, kind):
    return {
        (one["for"], one["line"]): one["cycles"] for one in profile(result)["stalls"] if one["kind"] == kind
    }


def test_stalls_name_what_they_wait_for():
    text = doubling(2)
    load, store = line_of(text, "air.dma_memcpy_nd (%source"), line_of(text, "air.dma_memcpy_nd (%b")
    result = run_text(text, without=["double-buffer"])
    assert stalls(result, "core") == {("source to arrive", load): 64, ("twice to be sent", store): 64}
    assert stalls(result, "channel")["twice to be written", line_of(text, "%twice = ")] > 0
    assert stalls(result, "channel")["twice to be sent", store] > 0
    carried = {track["name"]: track["carries"] for track in result.to_dict()["activity"]}
    assert (carried["(0, 2) S2MM 0"], carried["(0, 0) S2MM 0"], carried["(0, 2) core"]) == (
        "source",
        "b",
        None,
    )


def test_a_deadlock_has_an_account_up_to_the_stall():
    with pytest.raises(herdsim.DeadlockError) as caught:
        run_text(starved())
    assert sum(path(caught.value.result).values()) == caught.value.result.cycles


def test_each_dispatch_of_an_iron_design_has_its_own_path():
    source, middle, sink = iron.fifo("in"), iron.fifo("middle"), iron.fifo("out")
    workers = [
        iron.Worker(iron.adder, [source.cons(), middle.prod()]),
        iron.Worker(iron.adder, [middle.cons(), sink.prod()]),
    ]
    program = iron.through(workers, source, sink, 8 * iron.N, placer=iron.SequentialPlacer())
    for result in iron.dispatches(program, *[iron.counting(8 * iron.N)] * 3):
        assert sum(path(result).values()) == result.cycles
        assert {cause for cause, _ in path(result)} >= {"compute", "shim programming", "shim start", "stream"}
        assert "host wait" not in {cause for cause, _ in path(result)}
        assert {what for what, _ in stalls(result, "core")} >= {"in_cons to arrive", "middle to be written"}


def test_the_path_adds_up_and_is_the_same_with_skipped_repeats(monkeypatch):
    # A small window lets short loops settle, so that the test is quick.
    monkeypatch.setattr(array, "WINDOW", 12)
    skipped = 0
    for seed in range(30):
        pick = random.Random(seed).choice
        trips, points = pick([(pick(range(40, 90)), None), (pick([1, 3]), pick(range(10, 30))), (50, 4)])
        device = round_device(
            streams={"hop_cycles": pick([0, 4]), "lock_cycles": pick([0, 3])},
            control={
                "push_cycles": pick([0, 90]),
                "read_start_cycles": pick([0, 50]),
                "wait_cycles": pick([0, 77]),
            },
            dram={"read_bytes_per_cycle": pick([1000, 7.3, 3])},
            core={"ops_per_cycle": pick([{}, {"linalg.add": {"i32": 0.7}}])},
        )
        text = doubling(trips, (pick([1, 2, 3]), 1), points, pick([8, 100]))
        program = herdsim.compile(text, device=device, without=pick([[], ["double-buffer"], ["overlap"]]))
        quick = herdsim.run(program, timing_only=True)
        assert profile(quick) == profile(simulate(program, (), timing_only=True, skip_repeats=False)), seed
        causes = Counter[str]()
        for part in quick._account.path:
            causes[part.cause] += part.cycles
            assert 0 <= part.prologue_cycles + part.epilogue_cycles <= part.cycles > 0
        assert causes.total() == quick.cycles
        # Any hole in the chain of causes would show as a wait.
        assert causes["host wait"] == device.control.wait_cycles * ((points or 1) - 1), seed
        skipped += bool(quick._trace.repeats)
    assert skipped >= 15


def test_several_launches_have_the_same_path_with_skipped_repeats():
    program = herdsim.compile(
        launches(3, trips=200, rounds=3), device=round_device(control={"push_cycles": 90})
    )
    quick = herdsim.run(program, timing_only=True)
    assert quick._trace.repeats
    assert profile(quick) == profile(simulate(program, (), timing_only=True, skip_repeats=False))
    for launch in quick.to_dict()["launches"]:
        parts = [part for part in profile(quick)["critical_path"] if part["launch"] == launch["name"]]
        assert sum(part["cycles"] for part in parts) == launch["cycles"]
        assert "host wait" not in {part["cause"] for part in parts}


@pytest.mark.parametrize("back", [1, 2, 3, 5])
def test_repeats_inside_repeats_are_walked_as_if_written_out(back):
    """Rows come 10 cycles apart, and each lasts until the one `back` after it begins."""
    trace, inner, outer = (
        Trace(),
        Repeat(range(8, 11), range(0), 30, 1000),
        Repeat(range(6, 13), range(0), 0, 10**6),
    )
    outer = outer._replace(period=10 * (7 + 3 * inner.times))
    trace.repeats += [inner, outer]
    for row in range(20):
        start = 10 * row + sum(one.period * one.times for one in trace.repeats if row >= one.rows.stop)
        cause = max(row - back + 1, 0) * len(ROW_FIELDS)
        trace.rows.extend((0, 0, 0, 0, start, start + 10 * back, 0, 0, cause, 0))
    trace.end_configuration(start + 10 * back, len(trace.rows))
    chain = chain_of(trace)
    assert len(chain.row) < 2000
    assert chain.times[chain.row >= 0].sum() == start // 10 // back + 1
    assert not chain.gap[1:].any()


def test_the_command_prints_the_profile_that_the_report_has(tmp_path):
    done, report = run_with_report(tmp_path, "vector_add", "--profile")
    (run,) = report["runs"]
    assert sum(part["cycles"] for part in run["profile"]["critical_path"]) == run["cycles"]
    for title in (
        "Critical path",
        "Core cycles by line",
        "Least cycles",
        "Tensors in DRAM",
        "Stalls of cores",
    ):
        assert f"\n{title}\n" in done.output
    assert f"{run['profile']['lines'][0]['cycles']:,}" in done.output
    assert "Critical path" not in herdsim_command("run", "vector_add").output


def test_the_manual_shows_real_output_and_has_every_cause_and_key():
    """HERDSIM_UPDATE_DOCS=1 writes the output into the page."""
    page = DOCS / "reports.md"
    (shown,) = blocks(page, "console")
    command = shown.partition("\n")[0]
    printed = herdsim_command(*command.split()[2:]).stdout
    real = (
        f"{command}\n...\n{printed[printed.index('profile of') : printed.index('Stalls of channels')]}...\n"
    )
    if os.environ.get("HERDSIM_UPDATE_DOCS"):
        page.write_text(page.read_text("utf-8").replace(shown, real), "utf-8")
    assert blocks(page, "console") == [real]
    entry = profile(run_text(doubling()))
    keys = {
        *entry,
        *entry["least_cycles"],
        *(key for one in entry.values() if isinstance(one, list) for key in one[0]),
    }
    assert keys | set(critical._CAUSES) <= set(re.findall(r"`([\w ]+)`", page.read_text("utf-8")))


def test_names_cannot_steer_the_terminal():
    result = hostile_run()
    assert "\x07" not in str(result.profile) + str(result).split("\n")[-1]
    assert HOSTILE in json.loads(json.dumps(profile(result)))["tensors"][0]["name"]


def test_a_run_without_the_device_has_an_empty_account():
    result = herdsim.run(air.function("", a=air.i32(4)))
    assert (profile(result)["critical_path"], str(result.profile).count("\n")) == ([], 0)
