"""Add a bias to every row of a matrix. The bias is read from L3 once, and broadcast to all the cores."""

import argparse
import sys
from typing import Any

import numpy as np
from air import api as air
from air.backend.xrt_runner import XRTRunner
from air.ir import Module


def build(cores: int = 4, rows_per_core: int = 8, columns: int = 1024) -> Module:
    matrix = air.tensor([cores * rows_per_core, columns], air.i32)
    bias = air.tensor([columns], air.i32)
    result = air.tensor(matrix.shape, air.i32)
    # One sender, and `cores` receivers that each get every element.
    to_all = air.channel("to_all", size=[1, 1], broadcast_shape=[cores, 1])
    launch = air.launch(name="broadcast")

    @launch.body
    def _() -> None:
        segment = air.segment(name="bias_add")

        @segment.body
        def _() -> None:
            to_all.put(bias)
            herd = air.herd(range(cores), name="adder", shape=[cores])

            @herd.body
            def _(core: Any) -> None:
                own_bias = air.alloc([columns], air.i32, scope=herd.private())
                row = air.alloc([columns], air.i32, scope=herd.private())
                total = air.alloc([columns], air.i32, scope=herd.private())
                to_all.get(own_bias, indices=[core, 0])
                for i in air.sequential(rows_per_core):
                    air.ops.load(row, matrix[core * rows_per_core + i, :])
                    total[:] = row[:] + own_bias[:]
                    air.ops.store(total, result[core * rows_per_core + i, :])

    return launch.build()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cores", type=int, default=4)
    parser.add_argument("--rows-per-core", type=int, default=8)
    parser.add_argument("--columns", type=int, default=1024)
    args = parser.parse_args()

    module = build(**vars(args))
    rng = np.random.default_rng(0)
    x = rng.integers(-1000, 1000, (args.cores * args.rows_per_core, args.columns), dtype=np.int32)
    b = rng.integers(-1000, 1000, args.columns, dtype=np.int32)
    sys.exit(XRTRunner().run_test(module, inputs=[x, b], expected_outputs=[x + b]))
