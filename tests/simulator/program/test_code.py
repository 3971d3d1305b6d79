"""Printing, saving and loading core code."""

import json
import random

import numpy as np
import pytest

from herdsim.simulator.diagnostics import HerdsimError, InputError
from herdsim.simulator.program.code import code_from_json, code_to_json, format_code
from support.core_code import code_of, routine_of
from support.core_code_random import RandomNest


def test_listing():
    body = """%x = arith.constant 0xFF800000 : f32
        scf.for %i = %c0 to %c4 step %c1 {
          memref.store %x, %m[%i] : memref<4xf32>
        }"""
    code = code_of("(%m: memref<4xf32>)", body)
    assert format_code(code) == [
        "code(%0 m: memref<4xf32>):",
        "  %1 c0: index = const [0]  # line 1",
        "  %2 c1: index = const [1]  # line 1",
        "  %5 c4: index = const [4]  # line 1",
        "  %10 x: f32 = const [-inf]  # line 2",
        "  for %1, %5, %2  # line 3",
        "    do(%11 i: index):",
        "      store %10, %0, %11  # line 4",
    ]
    assert code_from_json(json.loads(json.dumps(code_to_json(code), allow_nan=False))) == code


def places(data):
    for key in range(len(data)) if isinstance(data, list) else data if isinstance(data, dict) else ():
        yield data, key
        yield from places(data[key])


@pytest.mark.parametrize("seed", range(6))
def test_damaged_code_is_refused_or_runs(seed):
    rng = random.Random(seed)
    nest = RandomNest(rng, "i32")
    code = code_of(nest.signature, nest.body)
    text = json.dumps(code_to_json(code))
    assert code_from_json(json.loads(text)) == code
    refused = 0
    for _ in range(60):
        data = json.loads(text)
        holder, key = rng.choice(list(places(data)))
        holder[key] = rng.choice([None, -1, 0, 3, 14, 1.5, "tick", "addf", "load", "f32", [], [[]], {}, True])
        try:
            damaged = code_from_json(data)
        except InputError:
            refused += 1
            continue
        assert format_code(damaged)
        if [damaged.types[r] for r in damaged.block.args] == [code.types[r] for r in code.block.args]:
            try:
                routine_of(damaged).run(nest.arguments(0)[1])
            except HerdsimError as problem:
                assert problem.diagnostic.code in ("out-of-bounds", "division-by-zero", "invalid-loop")
    assert refused > 30


def test_a_saved_regroup_that_states_no_groups_still_runs():
    part, split = "memref<6x4xi32, strided<[8, 1]>>", "memref<2x3x2x2xi32, strided<[24, 8, 2, 1]>>"
    body = f"""%p = memref.subview %m[0, 0] [6, 4] [1, 1] : memref<6x8xi32> to {part}
        %s = memref.expand_shape %p [[0, 1], [2, 3]] output_shape [2, 3, 2, 2] : {part} into {split}
        %x = memref.load %s[%c1, %c2, %c1, %c1] : {split}
        return %x : i32"""
    saved = code_to_json(code_of("(%m: memref<6x8xi32>) -> i32", body))
    (regroup,) = (entry for entry in saved["block"][1] if entry[0] == "regroup")
    regroup[3] = []
    numbers = np.arange(48, dtype=np.int32).reshape(6, 8)
    assert routine_of(code_from_json(saved)).run((numbers,))[0] == (numbers[5, 3],)
