"""Random programs give the values that they would if their ops ran one by one, under any passes."""

import random

import numpy as np
import pytest

import herdsim
from herdsim.compiler.pipeline import SCHEDULING_PASSES
from support.random_programs import LARGE, RandomProgram

INPUTS = [np.arange(LARGE, dtype=np.int32) * 7 + 1000 * i for i in range(3)]


@pytest.mark.parametrize("seed", range(30))
def test_values_are_those_of_program_order(seed):
    source, rng = RandomProgram(seed), random.Random(seed)
    without = [name for name in SCHEDULING_PASSES if rng.random() < 0.2]
    program = herdsim.compile(source.text, device="npu2", without=without, reuse_buffers=seed % 5 == 0)
    result = herdsim.run(program, *INPUTS)
    assert np.array_equal(result.arguments, source.expected(INPUTS))
    allowed = {"channel-limit", "race"} if "async" in source.text else {"channel-limit"}
    # The generator lets the points of a launch overwrite each other, which the real compiler rejects.
    found = [d for d in result.diagnostics if "points write the same place" not in d.message]
    assert {d.code for d in found if d.severity != "note"} <= allowed
