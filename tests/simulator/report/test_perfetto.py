import gzip
import itertools
import json
from collections import Counter, defaultdict

import numpy as np

from herdsim.simulator.report import perfetto
from support.devices import round_device
from support.report_runs import HOSTILE, broadcast, doubling, hostile_run, run_text


class Loaded:
    """A trace as a viewer sees it, in whole nanoseconds."""

    def __init__(self, result, folder):
        result.write_trace(folder / "trace.json")
        self.data = json.loads((folder / "trace.json").read_text())
        self.events, self.slices = defaultdict(list), defaultdict(list)
        for event in self.data["traceEvents"]:
            event["ns"] = round(event.get("ts", 0) * 1000)
            self.events[event["ph"]].append(event)
        self.names = {
            (e["pid"], e["tid"]): e["args"]["name"] for e in self.events["M"] if "name" in e["args"]
        }
        for event in self.events["X"]:
            event["end"] = event["ns"] + round(event["dur"] * 1000)
            self.slices[self.track(event)].append(event)

    def track(self, event):
        return self.names[event["pid"], 0], self.names[event["pid"], event["tid"]]

    def enclosing(self, event):
        (found,) = (one for one in self.slices[self.track(event)] if one["ns"] <= event["ns"] < one["end"])
        return found

    def arrows(self):
        tails = {event["id"]: event for event in self.events["s"]}
        assert all(tails[head["id"]]["ns"] <= head["ns"] for head in self.events["f"])
        return [(self.enclosing(tails[head["id"]]), self.enclosing(head)) for head in self.events["f"]]


def test_slices_have_true_times_causes_and_source_lines(tmp_path):
    source = tmp_path / "double.mlir"
    source.write_text(doubling(trips=1))
    line = 1 + next(n for n, text in enumerate(source.read_text().split("\n")) if "linalg.add" in text)
    trace = Loaded(run_text(source, device=round_device(clock_hz=5e8)), tmp_path)
    stall, work = trace.slices["core (0, 2)", "core"]
    # 256 bytes take 64 cycles, of 2 ns each.
    assert (stall["name"], stall["ts"], stall["dur"]) == ("waiting for input", 0, 0.128)
    assert (stall["args"]["delays"], work["name"], work["ts"]) == ("linalg.add", "linalg.add", 0.128)
    assert work["args"]["source"] == f"{source}:{line}"


def test_streams_that_share_a_channel_never_overlap_on_a_track(tmp_path):
    result = run_text(doubling(3, (4, 4)), device=round_device(clock_hz=1.8e9))
    trace = Loaded(result, tmp_path)
    assert any("shared" in thread for _, thread in trace.slices)
    for slices in trace.slices.values():
        assert all(one["end"] <= other["ns"] for one, other in itertools.pairwise(slices))
    received = sum(
        event["args"].get("bytes", 0) for event in trace.events["X"] if event["name"].startswith("get")
    )
    assert received == sum(result.bytes_moved.values())


def test_a_broadcast_has_an_arrow_to_each_receiver(tmp_path):
    trace = Loaded(run_text(broadcast()), tmp_path)
    assert [(put["name"], get["name"], trace.track(get)[0]) for put, get in trace.arrows()] == [
        ("put a on @fan", "get copy on @fan", f"core ({column}, 2)") for column in (0, 1)
    ]


def test_arrows_of_skipped_repeats_stay_in_their_own_turn(tmp_path):
    arrows = Loaded(run_text(doubling(2, points=9), timing_only=True), tmp_path).arrows()
    assert Counter((put["name"], get["name"]) for put, get in arrows) == {
        ("put a", "get source"): 18,
        ("put twice", "get b"): 18,
    }
    assert all(put["end"] == get["end"] for put, get in arrows)


def test_counters_reach_the_peak_and_the_reserved_total(tmp_path):
    result = run_text(doubling())
    values = defaultdict(list)
    for event in Loaded(result, tmp_path).events["C"]:
        values[event["name"]].append(event["args"]["bytes"])
    (use,) = result.memory
    assert (max(values["L1 live"]), values["L1 live"][-1]) == (use.peak_bytes, 0)
    assert set(values["L1 reserved"]) == {1024 + 4 * 256}


def test_a_trace_that_is_cut_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(perfetto, "MOST_ROWS", 100)
    trace = Loaded(run_text(doubling(points=1000), timing_only=True), tmp_path)
    about, (mark,) = trace.data["otherData"], trace.events["i"]
    assert mark["ns"] == about["traced_cycles"] < about["cycles"]
    assert "the run goes on" in mark["name"]


def test_names_stay_text_in_a_compressed_trace(tmp_path):
    hostile_run().write_trace(tmp_path / "trace.json.gz")
    data = json.loads(gzip.decompress((tmp_path / "trace.json.gz").read_bytes()))
    assert f"get source{HOSTILE}" in {event["name"] for event in data["traceEvents"]}


def test_lanes_are_used_again():
    assert perfetto.lanes_of(np.array([0, 1, 3, 5]), np.array([5, 3, 9, 6])) == [0, 1, 1, 0]
