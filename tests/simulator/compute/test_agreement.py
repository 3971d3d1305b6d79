"""The whole-loop evaluator against the reference, on random loop nests. A rehearsal fails only where they do."""

import random

import numpy as np
import pytest

from herdsim.simulator.compute.loops import planner
from herdsim.simulator.compute.rehearsal import Rehearsals
from herdsim.simulator.diagnostics import HerdsimError
from support.core_code import code_of, routine_of, same_bits
from support.core_code_random import BUFFERS, DTYPES, RandomNest

PROGRAMS = 30


def outcome(routine, args):
    try:
        return routine.run(args)
    except HerdsimError as problem:
        return (), problem.diagnostic


def fails_in_rehearsal(code, args):
    rehearsals = Rehearsals(code)
    try:
        if rehearsals.needed:
            memrefs = tuple((array.shape, array.strides) for array in args[:BUFFERS])
            rehearsals.check(tuple(args[i] for i in rehearsals.inputs), memrefs)
    except HerdsimError:
        return True
    return False


def check(seed, dtype):
    nest = RandomNest(random.Random(seed), dtype)
    code = code_of(nest.signature, nest.body)
    on_core = seed % 2 == 0
    reference, fast = (routine_of(code, on_core=on_core, whole_loops=whole) for whole in (False, True))
    for data_seed in (seed, seed + 1):
        (expected, args), (memory, fast_args), (before, _) = (nest.arguments(data_seed) for _ in range(3))
        footprints = fast.footprint(fast_args)
        (outputs, ending), (fast_outputs, fast_ending) = outcome(reference, args), outcome(fast, fast_args)
        assert ending == fast_ending, nest.body
        assert not isinstance(ending, int) or not fails_in_rehearsal(code, args), nest.body
        assert all(map(same_bits, (expected, *outputs), (memory, *fast_outputs))), nest.body

        for footprint in footprints[:BUFFERS]:
            written = np.broadcast_to(
                False if footprint.written is None else footprint.written, args[0].shape
            )
            start = (fast_args[footprint.index].ctypes.data - memory.ctypes.data) // memory.itemsize
            assert same_bits(args[footprint.index][~written], before[start : start + written.size][~written])


@pytest.fixture
def plans(monkeypatch):
    made, plan = [], planner.Planner.plan
    monkeypatch.setattr(planner.Planner, "plan", lambda *args: made.append(plan(*args)) or made[-1])
    return made


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_evaluators_agree_bit_for_bit(dtype, plans):
    first = DTYPES.index(dtype) * PROGRAMS
    for seed in range(first, first + PROGRAMS):
        check(seed, dtype)
    assert len(plans) > PROGRAMS
    assert any(plan.depth > 1 for plan in plans)


def test_they_agree_when_loops_are_taken_in_pieces(monkeypatch, plans):
    monkeypatch.setattr(planner, "MAX_ELEMENTS", 9)
    for seed in range(PROGRAMS):
        check(seed, "f32")
    assert plans
