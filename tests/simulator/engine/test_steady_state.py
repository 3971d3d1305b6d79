"""A timing-only run that skips the steady state of a loop equals one that simulates every trip."""

import random

import numpy as np
import pytest

import herdsim
from herdsim.simulator.dispatch import simulate
from herdsim.simulator.engine import array
from support.air_text import add, alloc, dealloc, dma, i32, in_herd, l1, loop
from support.devices import round_device


def streaming(trips, cores=1, width=64, adds=1, inner=1, frees=True, loops=1, gap=1, write_stride=None):
    """Each core streams its own rows. An output that is wider than its rows needs a shim task for every few trips."""
    tile, row = l1(width), width * gap
    host = i32(cores, trips * inner, row)

    def window(name, stride):
        return f"%{name}[%x, %i, %j, 0] [1, 1, 1, {width}] [{trips * inner * row}, {stride}, {row}, 1]"

    def one(output):
        trip = alloc("p", tile) + alloc("q", tile) + dma("%p", tile, window("a", inner * row), host)
        trip += add("q", "p", "p", tile) * adds + dma(
            window(output, inner * row if write_stride is None else write_stride), host, "%q", tile
        )
        return loop("i", trips, loop("j", inner, trip + (dealloc("p", tile) + dealloc("q", tile)) * frees))

    return in_herd(alloc("kept", tile) + "".join(map(one, "bc"[:loops])), (cores, 1), a=host, b=host, c=host)


def outline(result):
    timeline = result._timeline
    spans = [np.stack(timeline.spans(track)[:5]).tolist() for track in timeline.tracks]
    bands = [
        (band.start.tolist(), band.end.tolist()) for bands in timeline.bands().values() for band in bands
    ]
    return result.cycles, result.bytes_moved, result.memory, result.activity, result.diagnostics, spans, bands


DESIGNS = {
    "trips": range(40, 121),
    "cores": range(1, 5),
    "width": [8, 100, 512],
    "adds": [1, 12],
    "inner": [1, 1, 3],
    "frees": [True, False],
    "loops": [1, 2],
    "gap": [1, 3],
}
DEVICES = {
    "streams": {"hop_cycles": [0, 4], "lock_cycles": [0, 3]},
    "control": {"push_cycles": [0, 90], "read_start_cycles": [0, 50]},
    "dram": {"read_bytes_per_cycle": [1000, 7.3, 3]},
    "shim": {"max_length": [2**31, 2048], "max_iterations": [1]},
}


def pick(rng, choices):
    return (
        {key: pick(rng, value) for key, value in choices.items()}
        if isinstance(choices, dict)
        else rng.choice(choices)
    )


def test_skipping_changes_nothing(monkeypatch):
    # Small batches let short loops settle, so that the test is quick.
    monkeypatch.setattr(array, "BATCH", 12)
    skipped = []
    for seed in range(40):
        rng = random.Random(seed)
        text, device = streaming(**pick(rng, DESIGNS)), round_device(**pick(rng, DEVICES))
        program = herdsim.compile(
            text, device=device, without=rng.choice([[], ["double-buffer"], ["overlap"]])
        )
        quick = herdsim.run(program, timing_only=True)
        assert outline(quick) == outline(simulate(program, (), timing_only=True, skip_repeats=False)), seed
        skipped.append(bool(quick._trace.repeats))
    assert sum(skipped) >= 10


def test_a_long_loop_costs_no_more_than_a_short_one():
    def run(trips):
        return herdsim.run(herdsim.compile(streaming(trips), device=round_device()), timing_only=True)

    short, long = run(2000), run(2_000_000)
    assert long.cycles - short.cycles == 64 * (2_000_000 - 2000)
    assert len(long._trace.rows) < 2 * len(short._trace.rows)


@pytest.mark.parametrize(("write_stride", "code"), [(64 + 1, "race"), (10**6, "out-of-bounds")])
def test_a_fault_at_a_late_trip_is_not_skipped(write_stride, code):
    """With a stride one too long, the last trips of the first core run into the rows of the second."""
    text = streaming(1000, cores=2, write_stride=write_stride).replace("2x1000x64", "3x1000x64")
    try:
        found = herdsim.run(text, timing_only=True).diagnostics
    except herdsim.ProgramError as problem:
        found = problem.diagnostics
    assert code in [diagnostic.code for diagnostic in found]
