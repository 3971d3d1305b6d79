"""Random tiled designs: no pass changes a value, and no short cut changes a cycle."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import herdsim
from herdsim.compiler.pipeline import SCHEDULING_PASSES
from herdsim.simulator.dispatch import simulate
from support.random_designs import designs, write


def outline(result):
    timeline = result._timeline
    spans = [[column.tolist() for column in timeline.spans(track)[:3]] for track in timeline.tracks]
    return result.cycles, result.bytes_moved, result.memory, result.activity, result.bottleneck, spans


@settings(derandomize=True, deadline=None, max_examples=40)
@given(designs, st.sets(st.sampled_from(SCHEDULING_PASSES)), st.sampled_from(["npu1", "npu2", "xcve2802"]))
def test_values_and_cycles(design, without, device):
    text, inputs, expected = write(**design)
    program = herdsim.compile(text, device=device, without=without)
    full = herdsim.run(program, *inputs)
    assert np.array_equal(full.arguments[2], expected)
    assert {d.code for d in full.diagnostics if d.severity != "note"} <= {"channel-limit"}
    assert all(use.peak_bytes <= use.reserved_bytes <= use.capacity_bytes for use in full.memory)
    assert all(min(track[3:8]) >= 0 and sum(track[3:8]) == full.cycles for track in full.activity)
    assert outline(herdsim.run(program, *inputs, checks=False)) == outline(full)
    assert outline(simulate(program, (), timing_only=True, skip_repeats=False)) == outline(full)
    assert outline(herdsim.run(program, timing_only=True)) == outline(full)
