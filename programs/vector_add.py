"""Add two vectors, a tile at a time, on four cores."""

import sys

import numpy as np
from air import api as air
from air.backend.xrt_runner import XRTRunner


def build(n=65536, tile=1024):
    A, B, C = air.tensor([n], air.i32), air.tensor([n], air.i32), air.tensor([n], air.i32)
    launch = air.launch(name="vector_add")

    @launch.body
    def _():
        herd = air.herd(range(0, n, tile), shape=[4])

        @herd.body
        def _(i):
            a = air.alloc([tile], air.i32, scope=herd.private())
            b = air.alloc([tile], air.i32, scope=herd.private())
            c = air.alloc([tile], air.i32, scope=herd.private())
            window = slice(i * tile, (i + 1) * tile)
            air.ops.load(a, A[window])
            air.ops.load(b, B[window])
            c[:] = a[:] + b[:]
            air.ops.store(c, C[window])

    return launch.build()


if __name__ == "__main__":
    x, y = np.random.default_rng(0).integers(-1000, 1000, (2, 65536), dtype=np.int32)
    sys.exit(XRTRunner().run_test(build(), inputs=[x, y], expected_outputs=[x + y]))
