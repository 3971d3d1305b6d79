"""Cores that share one call get, bit for bit, what each gets alone."""

import random

import numpy as np
import pytest

from herdsim.simulator.diagnostics import HerdsimError
from herdsim.simulator.program.dtypes import numpy_dtype
from support.core_code import code_of, routine_of, same_bits
from support.core_code_random import BUFFERS, DTYPES, RandomNest

CORES = 3


def shared_and_alone(routine, memory, arguments):
    """`memory` has a row for each core, and `arguments` takes a core's from its row."""
    shared, alone = memory.copy(), memory.copy()
    for row in alone:
        routine.run(arguments(row))
    rows = [arguments(row) for row in shared]
    assert routine.sharing.fits(rows[0])
    with np.errstate(all="ignore"):
        routine.sharing.bind(rows)(0)
    return shared, alone


@pytest.mark.parametrize("dtype", DTYPES)
def test_random_loop_nests(dtype):
    compared = 0
    for seed in range(24):
        nest = RandomNest(random.Random(seed), dtype)
        code = code_of(nest.signature, nest.body)
        routine = routine_of(code._replace(block=code.block._replace(yields=())))
        whole, first = nest.arguments(seed)
        starts = [(array.ctypes.data - whole.ctypes.data) // whole.itemsize for array in first[:BUFFERS]]

        def arguments(row, starts=starts, first=first):
            return (*(row[start:][: first[0].size] for start in starts), *first[BUFFERS:])

        if routine.sharing is None:
            continue
        try:
            routine.run(first)
        except HerdsimError:
            continue
        memory = np.array([nest.arguments(seed + 100 * core)[0] for core in range(CORES)])
        assert same_bits(*shared_and_alone(routine, memory, arguments)), nest.body
        compared += 1
    assert compared >= 3


@pytest.mark.parametrize("dtype", ["i8", "i32", "bf16", "f32"])
@pytest.mark.parametrize("size", [1, 8, 24])
def test_fills_copies_and_products(dtype, size):
    tile = f"memref<{size}x{size}x{dtype}>"
    routine = routine_of(
        code_of(
            f"(%a: {tile}, %b: {tile}, %c: {tile}, %v: {dtype})",
            f"""linalg.fill ins(%v : {dtype}) outs(%c : {tile})
            scf.for %i = %c0 to %c2 step %c1 {{
              linalg.matmul ins(%a, %b : {tile}, {tile}) outs(%c : {tile})
              memref.copy %c, %a : {tile} to {tile}
            }}""",
        )
    )
    memory = (np.random.default_rng(0).normal(size=(CORES, 3, size, size)) * 30).astype(numpy_dtype(dtype))
    assert same_bits(*shared_and_alone(routine, memory, lambda row: (*row, 3)))


@pytest.mark.parametrize(
    "use",
    [
        "%w = arith.divsi %v, %v : i32",
        "%i = arith.index_cast %v : i32 to index\n%w = memref.load %a[%i] : memref<8xi32>",
    ],
)
def test_code_that_data_can_make_fail_is_not_shared(use):
    body = f"%v = memref.load %a[%c0] : memref<8xi32>\n{use}\nmemref.store %w, %a[%c1] : memref<8xi32>"
    assert routine_of(code_of("(%a: memref<8xi32>)", body)).sharing is None
