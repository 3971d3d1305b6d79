"""Multiply two matrices with the library's C++ kernel, in IRON, with every size as a flag.

The cores make one block of C at a time, of which each holds one tile. A row of cores shares its tiles of A, and a
column its tiles of B. All pass through a memtile, whose DMA lays them out for the matrix unit. On all 32 cores of npu2:

    herdsim run iron_gemm --device npu2 -- --m 1024 --n 1024 --k 1024 --columns 8
"""

import argparse
from typing import Any

import aie.iron as iron
import numpy as np
from aie.helpers.taplib import TensorAccessPattern
from aie.iron import CompileTime, In, ObjectFifo, Out, Program, Runtime, TaskGroup, Worker, kernels
from aie.iron.controlflow import range_
from aie.iron.device import Tile
from aie.utils.verify import assert_pass

ROWS = 4
FIRST_ROW = 2
RESULT_TYPES = {"bf16": "f32", "i8": "i32", "i16": "i32"}


def array_of(count: int, dtype: Any) -> Any:
    return np.ndarray[(count,), np.dtype[dtype]]


def in_blocks(height: int, width: int, block_height: int, block_width: int) -> list[tuple[int, int]]:
    """The order that reads a row-major tile one block after another."""
    between = [(height // block_height, block_height * width), (width // block_width, block_width)]
    return [*between, (block_height, width), (block_width, 1)]


def in_rows(height: int, width: int, block_height: int, block_width: int) -> list[tuple[int, int]]:
    """The order that reads a tile of blocks one row after another."""
    down = [(height // block_height, block_height * width), (block_height, block_width)]
    return [*down, (width // block_width, block_height * block_width), (block_width, 1)]


@iron.jit
def gemm(
    a: In,
    b: In,
    c: Out,
    *,
    m: CompileTime[int],
    n: CompileTime[int],
    k: CompileTime[int],
    tile_m: CompileTime[int],
    tile_n: CompileTime[int],
    tile_k: CompileTime[int],
    columns: CompileTime[int],
    dtype: CompileTime[str],
) -> Any:
    narrow, wide = iron.str_to_dtype(dtype), iron.str_to_dtype(RESULT_TYPES[dtype])
    multiply = kernels.mm(tile_m, tile_k, tile_n, narrow, wide)
    r, s, t = multiply.mac_dims
    block_m, block_n, c_size = ROWS * tile_m, columns * tile_n, tile_m * tile_n

    a_in = [ObjectFifo(array_of(tile_m * tile_k, narrow), name=f"a_in{row}") for row in range(ROWS)]
    b_in = [ObjectFifo(array_of(tile_k * tile_n, narrow), name=f"b_in{column}") for column in range(columns)]
    c_out = [
        ObjectFifo(
            array_of(ROWS * c_size, wide), name=f"c_out{column}", dims_to_stream=in_rows(tile_m, tile_n, r, t)
        )
        for column in range(columns)
    ]
    a_tiles = [fifo.cons().forward(dims_to_stream=in_blocks(tile_m, tile_k, r, s)) for fifo in a_in]
    b_tiles = [fifo.cons().forward(dims_to_stream=in_blocks(tile_k, tile_n, s, t)) for fifo in b_in]
    c_tiles = [
        fifo.prod().join([row * c_size for row in range(ROWS)], obj_types=[array_of(c_size, wide)] * ROWS)
        for fifo in c_out
    ]

    def accumulate(from_a: Any, from_b: Any, to_c: Any, clear: Any, multiply: Any) -> None:
        total = to_c.acquire(1)
        clear(total)
        for _ in range_(k // tile_k):
            multiply(from_a.acquire(1), from_b.acquire(1), total)
            from_a.release(1)
            from_b.release(1)
        to_c.release(1)

    def worker(row: int, column: int) -> Worker:
        fifos = a_tiles[row].cons(), b_tiles[column].cons(), c_tiles[column][row].prod()
        return Worker(accumulate, [*fifos, multiply.zero, multiply], tile=Tile(column, FIRST_ROW + row))

    def start_band(a: Any, b: Any, c: Any, top: int) -> TaskGroup:
        """Queue all that the blocks of C from the row `top` down need."""
        group, across, steps = TaskGroup(), n // block_n, k // tile_k
        for column in range(columns):
            left = column * tile_n
            of_c = TensorAccessPattern(
                (m, n), top * n + left, [1, across, block_m, tile_n], [0, block_n, n, 1]
            )
            of_b = TensorAccessPattern(
                (k, n), left, [across, steps, tile_k, tile_n], [block_n, tile_k * n, n, 1]
            )
            c_out[column].cons().drain(c, of_c, wait=True, group=group)
            b_in[column].prod().fill(b, of_b, group=group)
        for row in range(ROWS):
            start = (top + row * tile_m) * k
            of_a = TensorAccessPattern((m, k), start, [across, steps, tile_m, tile_k], [0, tile_k, k, 1])
            a_in[row].prod().fill(a, of_a, group=group)
        return group

    def sequence(a: Any, b: Any, c: Any) -> None:
        # Each band is queued before the one above it is waited for, so that the cores never stand idle.
        running = start_band(a, b, c, 0)
        for top in range(block_m, m, block_m):
            following = start_band(a, b, c, top)
            running.finish()
            running = following
        running.finish()

    runtime = Runtime(sequence, [array_of(m * k, narrow), array_of(k * n, narrow), array_of(m * n, wide)])
    workers = [worker(row, column) for column in range(columns) for row in range(ROWS)]
    return Program(iron.get_current_device(), runtime, workers).resolve_program()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for axis in "mnk":
        parser.add_argument(f"--{axis}", type=int, default=512, help="A is m x k, and B is k x n")
        parser.add_argument(
            f"--tile-{axis}", type=int, default=32 if axis == "n" else 64, help=f"{axis} of a tile in L1"
        )
    parser.add_argument("--columns", type=int, default=4, help="columns of cores, which lie along n")
    parser.add_argument("--dtype", choices=RESULT_TYPES, default="bf16", help="the type of A and B")
    args = parser.parse_args()
    steps = {"m": ROWS * args.tile_m, "n": args.columns * args.tile_n, "k": args.tile_k}
    for axis, step in steps.items():
        if min(step, vars(args)[axis]) < 1 or vars(args)[axis] % step:
            parser.error(f"--{axis} must be a positive multiple of {step}")

    narrow, wide = iron.str_to_dtype(args.dtype), iron.str_to_dtype(RESULT_TYPES[args.dtype])
    # Small whole numbers are exact in every type, so the result does not depend on the order of the sum.
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-8, 8, shape).astype(np.float32) for shape in ((args.m, args.k), (args.k, args.n)))
    c = iron.zeros(args.m, args.n, dtype=wide)
    gemm(
        iron.tensor(a.astype(narrow), dtype=narrow),
        iron.tensor(b.astype(narrow), dtype=narrow),
        c,
        **vars(args),
    )
    assert_pass(c.numpy(), (a @ b).astype(wide))
