"""Add two vectors, a tile at a time, on four cores. This is `vector_add`, written in IRON."""

from typing import Any

import aie.iron as iron
import numpy as np
from aie.helpers.taplib import TensorTiler2D
from aie.iron import CompileTime, In, ObjectFifo, Out, Program, Runtime, Worker
from aie.iron.controlflow import range_
from aie.utils.verify import assert_pass

CORES = 4


@iron.jit
def vector_add(a: In, b: In, c: Out, *, n: CompileTime[int], tile: CompileTime[int] = 1024) -> Any:
    vector_type = np.ndarray[(n,), np.dtype[np.int32]]
    tile_type = np.ndarray[(tile,), np.dtype[np.int32]]
    a_fifos, b_fifos, c_fifos = (
        [ObjectFifo(tile_type, name=f"{name}{core}") for core in range(CORES)] for name in "abc"
    )

    # A worker runs its function over and over, so this adds as many tiles as it is sent.
    def add(a_tiles: Any, b_tiles: Any, c_tiles: Any) -> None:
        x, y, total = a_tiles.acquire(1), b_tiles.acquire(1), c_tiles.acquire(1)
        for i in range_(tile):
            total[i] = x[i] + y[i]
        for tiles in (a_tiles, b_tiles, c_tiles):
            tiles.release(1)

    def sequence(a: Any, b: Any, c: Any) -> None:
        for core, share in enumerate(TensorTiler2D.simple_tiler((1, n), (1, n // CORES))):
            a_fifos[core].prod().fill(a, share)
            b_fifos[core].prod().fill(b, share)
            c_fifos[core].cons().drain(c, share, wait=True)

    workers = [
        Worker(add, [a_fifos[core].cons(), b_fifos[core].cons(), c_fifos[core].prod()])
        for core in range(CORES)
    ]
    runtime = Runtime(sequence, [vector_type] * 3)
    return Program(iron.get_current_device(), runtime, workers).resolve_program()


if __name__ == "__main__":
    x, y = np.random.default_rng(0).integers(-1000, 1000, (2, 65536), dtype=np.int32)
    result = iron.zeros(x.size, dtype=np.int32)
    vector_add(iron.tensor(x, dtype=np.int32), iron.tensor(y, dtype=np.int32), result, n=x.size)
    assert_pass(result.numpy(), x + y)
