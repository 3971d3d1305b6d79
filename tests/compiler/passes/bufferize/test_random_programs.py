"""Random tensor programs give the values of the reference, and treat their buffers properly."""

from functools import partial

import numpy as np
import pytest

from herdsim.compiler.frontend.parser import parse
from herdsim.compiler.ir.effects import has_tensors
from herdsim.compiler.ir.printer import print_op
from herdsim.compiler.ir.verifier import verify
from herdsim.compiler.passes.buffer_pipeline import manage_buffers
from herdsim.compiler.passes.bufferize import one_shot_bufferize
from support.memref_machine import run
from support.tensor_programs import random_program
from support.tensor_reference import evaluate

TRANSFORMS = {
    "alone": (one_shot_bufferize, range(120)),
    "identity-layouts": (
        partial(one_shot_bufferize, function_boundary_type_conversion="identity-layout-map"),
        range(200, 215),
    ),
    "copy-before-write": (partial(one_shot_bufferize, copy_before_write=True), range(300, 315)),
    "pipeline": (partial(manage_buffers, entry="main"), range(400, 440)),
    "pipeline-with-lifetimes": (partial(manage_buffers, entry="main", lifetimes=True), range(500, 520)),
}


def arguments(flags):
    rng = np.random.default_rng(1)
    return [*(rng.integers(-99, 99, shape, np.int32) for shape in (8, 4, (2, 2), 8, 4)), *flags]


def expected(module, flags):
    args = [arg.astype(object) if isinstance(arg, np.ndarray) else arg for arg in arguments(flags)]
    return [array.astype(float) for array in (*evaluate(module, "main", *args), *args[:5])]


def check(text, transform):
    original, module = parse(text, "random.mlir"), parse(text, "random.mlir")
    transform(module)
    verify(module)
    assert not has_tensors(module)
    for flags in ((True, False), (False, True)):
        args = arguments(flags)
        outcome = run(module, "main", *args)
        assert not outcome.leaks
        for actual, wanted in zip([*outcome.results, *args[:5]], expected(original, flags), strict=True):
            assert actual.shape == wanted.shape
            assert np.all((actual == wanted) | np.isnan(wanted)), f"{text}\n{print_op(module)}"


@pytest.mark.parametrize("name", TRANSFORMS)
def test_values_match_the_reference_with_no_leak_or_bad_free(name):
    transform, seeds = TRANSFORMS[name]
    for seed in seeds:
        check(random_program(seed, size=4 + seed % 9), transform)
