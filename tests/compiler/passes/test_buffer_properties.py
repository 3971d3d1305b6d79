"""On random programs, the buffer passes keep every value, and free every buffer exactly once."""

import numpy as np
import pytest

from herdsim.compiler.frontend.parser import parse
from herdsim.compiler.ir.printer import print_op
from herdsim.compiler.ir.verifier import verify
from herdsim.compiler.passes.registry import run_pass
from support.memref_machine import run
from support.random_memrefs import random_program

DEALLOCATE = "ownership-based-buffer-deallocation"
LIFETIMES = ["optimize-allocation-liveness", "share-buffer-addresses", "buffer-loop-hoisting"]


def observe(module):
    """What the program computes on several paths, and the outcome of each."""
    values, outcomes = [], []
    for path in range(3):
        a, b = np.array([1, 2, 3, 4], np.int32), np.array([10, 30, 50, 70], np.int32)
        outcomes.append(run(module, "main", a, b, path))
        values.append([array.tolist() for array in (a, b, *outcomes[-1].results)])
    return values, outcomes


def check(module, expected):
    verify(module)
    values, outcomes = observe(module)
    assert values == expected
    assert [outcome.leaks for outcome in outcomes] == [[]] * len(outcomes)
    return outcomes


@pytest.mark.parametrize("seed", range(40))
def test_deallocation_and_lifetimes(seed):
    module = parse(random_program(seed), "random.mlir")
    expected, before = observe(module)

    run_pass(module, DEALLOCATE)
    module = parse(print_op(module), "freed.mlir")
    freed = check(module, expected)
    assert [(o.allocations, o.copies) for o in freed] == [(o.allocations, o.copies) for o in before]

    run_pass(module, LIFETIMES[0])
    shortened = check(module, expected)
    assert all(new.peak_bytes <= old.peak_bytes for new, old in zip(shortened, freed, strict=True))

    for name in LIFETIMES[1:]:
        run_pass(module, name)
    check(module, expected)


@pytest.mark.parametrize("seed", range(100, 115))
def test_deallocations_can_be_redone(seed):
    module = parse(random_program(seed), "random.mlir")
    expected, _ = observe(module)
    for name in [DEALLOCATE, "buffer-loop-hoisting", DEALLOCATE + "{remove-existing-deallocations}"]:
        run_pass(module, name)
    check(module, expected)


@pytest.mark.parametrize("seed", range(200, 215))
def test_out_parameters_then_checked_deallocation(seed):
    module = parse(random_program(seed, fresh_results=True), "random.mlir")
    expected, _ = observe(module)
    run_pass(module, "buffer-results-to-out-params{functions=f,g}", hoist_static_allocs=seed % 2 == 0)
    run_pass(module, DEALLOCATE + "{verify-function-boundary-abi}")
    check(module, expected)


def test_the_programs_exercise_flags_and_groups():
    text = ""
    for seed in range(10):
        module = parse(random_program(seed), "random.mlir")
        for name in [DEALLOCATE, *LIFETIMES]:
            run_pass(module, name)
        text += print_op(module)
    for needle in ["herdsim.address_group", "arith.andi", "memref.reinterpret_cast", "scf.while"]:
        assert needle in text
