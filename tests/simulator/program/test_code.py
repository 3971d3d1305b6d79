"""Printing, saving and loading core code."""

import json
import random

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
