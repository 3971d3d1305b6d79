"""IRON workers that each stream tiles from DRAM through a kernel of given cycles, and back.

With one column this is the shape of mlir-aie's kernel checks. With more it is that of amd/IRON's matrix-vector
product, less the vector, which is a thousandth of the traffic.
"""

import argparse
from typing import Any

import aie.iron as iron
import numpy as np
from aie.helpers.taplib import TensorAccessPattern
from aie.iron import In, Kernel, ObjectFifo, Out, Program, Runtime, Worker
from aie.iron.device import Tile

import herdsim

parser = argparse.ArgumentParser(description=__doc__)
for flag in ("--in-bytes", "--out-bytes", "--calls", "--cycles"):
    parser.add_argument(flag, type=int, required=True, help="for one worker's kernel")
parser.add_argument("--columns", type=int, default=1)
args = parser.parse_args()
TILE_WORDS = args.in_bytes // 4, args.out_bytes // 4


@herdsim.kernel(cycles=args.cycles, reads=(0,), writes=(1,))
def traced(given: Any, made: Any) -> None:
    made[:] = 0


def words(count: int) -> Any:
    return np.ndarray[(count,), np.dtype[np.int32]]


def share(tile_words: int, column: int) -> Any:
    size = tile_words * args.calls
    return TensorAccessPattern((size * args.columns,), size * column, [1, 1, 1, size], [0, 0, 0, 1])


@iron.jit
def stream(a: In, b: Out) -> Any:
    kernel = Kernel("traced", "traced.o", [words(count) for count in TILE_WORDS])
    fifos = [[ObjectFifo(words(count)) for count in TILE_WORDS] for _ in range(args.columns)]

    def work(inputs: Any, outputs: Any, kernel: Any) -> None:
        kernel(inputs.acquire(1), outputs.acquire(1))
        inputs.release(1)
        outputs.release(1)

    def sequence(a: Any, b: Any) -> None:
        for column, (inputs, outputs) in enumerate(fifos):
            inputs.prod().fill(a, share(TILE_WORDS[0], column))
            outputs.cons().drain(b, share(TILE_WORDS[1], column), wait=True)

    workers = [Worker(work, [i.cons(), o.prod(), kernel], tile=Tile(n, 2)) for n, (i, o) in enumerate(fifos)]
    runtime = Runtime(sequence, [words(count * args.calls * args.columns) for count in TILE_WORDS])
    return Program(iron.get_current_device(), runtime, workers).resolve_program()


stream(*(iron.zeros(count * args.calls * args.columns, dtype=np.int32) for count in TILE_WORDS))
