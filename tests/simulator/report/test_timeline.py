import numpy as np
import pytest

import herdsim
from herdsim.simulator.engine.trace import BUSY
from support.devices import round_device
from support.report_runs import doubling, run_text, starved


def lifetimes(timeline):
    return [(band.start.tolist(), band.end.tolist()) for held in timeline.bands().values() for band in held]


def test_skipped_repeats_are_written_out_as_a_full_run_has_them():
    full, quick = (run_text(doubling(points=12), timing_only=mode) for mode in (False, True))
    assert quick._trace.repeats
    assert quick.activity == full.activity
    assert lifetimes(quick._timeline) == lifetimes(full._timeline)
    for track in full._timeline.tracks:
        one, other = (np.stack(result._timeline.spans(track))[[0, 1, 2, 4]] for result in (full, quick))
        np.testing.assert_array_equal(one, other)


def test_a_run_of_a_million_points_is_cut_without_writing_it_out():
    result = run_text(doubling(points=1_000_000), timing_only=True)
    head = result._timeline.first(500)
    spans = [head.spans(track) for track in head.tracks]
    assert 400 < sum(int((one.state == BUSY).sum()) for one in spans) <= 500
    assert max(one.end.max() for one in spans) == head.until < result.cycles / 10_000
    assert max(max(ends) for _, ends in lifetimes(head)) <= head.until


def test_a_short_run_is_not_cut():
    timeline = run_text(doubling())._timeline
    assert timeline.first(1000) is timeline


def test_a_buffer_that_a_stalled_core_allocated_ahead_is_not_live():
    with pytest.raises(herdsim.DeadlockError) as raised:
        run_text(starved(), device=round_device(control={"read_start_cycles": 100}))
    starts = sorted(start for begun, _ in lifetimes(raised.value.result._timeline) for start in begun)
    assert starts == [100, 164]
