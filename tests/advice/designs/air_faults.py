"""AIR designs with one planted fault each: air_faults.py FAULT SIZE [mended].

A comment `fault: NAME` marks the line that the advice has to name. The kernel is a stand-in of a stated cost, so that
only the designs about core code depend on what core code costs.
"""

import sys

import numpy as np
from air import api as air
from air.backend.xrt import XRTBackend

import herdsim

fault, size, mended = sys.argv[1], int(sys.argv[2]), sys.argv[3:] == ["mended"]


@herdsim.kernel(cycles=lambda a, c, cycles: cycles, reads=(0,), writes=(1,))
def work(a, c, cycles):
    c[...] = a


def copy(a, c, cycles):
    air.ops.fill(c, 0)  # The compiler doubles only buffers that it can see being overwritten.
    air.extern("work", object="work.o", scalars=[air.i32])(a, c, cycles)


def buffers(scope, *shapes, dtype=air.i32, **more):
    return [air.alloc(shape, dtype, scope=scope.private(), **more) for shape in shapes]


def span(tile, length):
    return slice(tile * length, (tile + 1) * length)


def tiled(shape, tile, cores, cycles, padding=0):
    """Copy a matrix tile by tile."""
    A, C = (air.tensor([shape[0], shape[1] + padding], air.i32) for _ in range(2))
    launch = air.launch(name="tiled")

    @launch.body
    def _():
        grid = [range(shape[0] // tile[0]), range(shape[1] // tile[1])]
        herd = air.herd(grid, shape=cores)  # fault: few_cores

        @herd.body
        def _(i, j):
            a = air.alloc(tile, air.i32, scope=herd.private())  # fault: no_ping_pong
            c = air.alloc(tile, air.i32, scope=herd.private(), vector=min(16, tile[1]))
            air.ops.load(a, A[span(i, tile[0]), span(j, tile[1])])  # fault: aliasing short_runs few_shims
            copy(a, c, cycles)
            air.ops.store(c, C[span(i, tile[0]), span(j, tile[1])])  # fault: aliasing short_runs

    return launch


def tuned():
    return tiled([size * 64, 2048], [1, 2048], [8, 1], 1000), {}


def no_ping_pong():
    return tiled([size * 64, 2048], [1, 2048], [1, 1], 1000), {"omit_pingpong": "" if mended else "all"}


def few_cores():
    return tiled([size * 64, 256], [1, 256], [8 if mended else 2, 1], 8000), {}


def few_shims():
    return tiled([size * 64, 4096], [1, 1024], [1, 4], 10), {"num_device_cols": 0 if mended else 1}


def aliasing():
    return tiled([size * 256, 1024], [32, 64], [8, 1], 10, padding=16 * mended), {}


def short_runs():
    return tiled([size * 512 * 31, 4] if mended else [size * 512, 4 * 31], [128, 4], [4, 1], 10), {}


def in_balance():
    """Four cores take as long as the short runs do."""
    down, across = size * 8, 124
    A = air.tensor([down * across * 128, 4] if mended else [down * 128, across * 4], air.i32)
    C = air.tensor([down, across, 16], air.i32)
    launch = air.launch(name="balanced")

    @launch.body
    def _():
        herd = air.herd([range(down), range(across)], shape=[4, 4 if mended else 1])  # fault: in_balance

        @herd.body
        def _(i, j):
            a, c = buffers(herd, [128, 4], [16])
            tile = A[span(i * across + j, 128), :] if mended else A[span(i, 128), span(j, 4)]
            air.ops.load(a, tile)  # fault: in_balance
            c[:] = 0
            air.extern("head", object="work.o")(a, c)
            air.ops.store(c, C[i, j, :])

    herdsim.kernel("head", cycles=1530, writes=(1,))(lambda a, c: c.fill(a[0, 0]))
    return launch, {}


def waits_between_points():
    A, C = (air.tensor([size * 16, 4, 512], air.i32) for _ in range(2))
    launch = air.launch([range(size * 16)], name="points")  # fault: waits_between_points

    @launch.body
    def _(point):
        segment = air.segment(name="seg")

        @segment.body
        def _():
            herd = air.herd(range(4))

            @herd.body
            def _(core):
                a, c = buffers(herd, [512], [512])
                air.ops.load(a, A[point, core, :])
                copy(a, c, 500)
                air.ops.store(c, C[point, core, :])

    return launch, {"runtime_loop_tiling_sizes": [size * 16 if mended else 1]}


def one_output_buffer():
    """The inner loop has the second buffers, so the outer loop's result has none."""
    rows = size * 32
    A, C = air.tensor([rows, 4, 64], air.i32), air.tensor([rows, 4096], air.i32)
    launch, spread = air.launch(name="nested"), air.extern("spread", object="work.o")

    @launch.body
    def _():
        herd = air.herd(range(1))

        @herd.body
        def _(core):
            for first in air.sequential(0, rows, 1 + mended):
                for turn in range(1 + mended):
                    c = air.alloc([4096], air.i32, scope=herd.private())  # fault: one_output_buffer
                    for k in air.sequential(4):
                        (a,) = buffers(herd, [64])
                        air.ops.load(a, A[first + turn, k, :])
                        spread(a, c)
                    air.ops.store(c, C[first + turn, :])

    herdsim.kernel("spread", cycles=600)(lambda a, c: c.fill(a[0]))
    return launch, {}


def reread():
    """Each core loads its own weights again for every row."""
    rows = size * 16
    A, W = air.tensor([8, rows, 64], air.i32), air.tensor([8, 4096], air.i32)
    C = air.tensor([8, rows, 64], air.i32)
    launch = air.launch(name="weights")

    @launch.body
    def _():
        herd = air.herd(range(8))

        @herd.body
        def _(core):
            (w,) = buffers(herd, [4096])
            if mended:
                air.ops.load(w, W[core, :])
            for row in air.sequential(rows):
                a, c = buffers(herd, [64], [64])
                if not mended:
                    air.ops.load(w, W[core, :])  # fault: reread
                air.ops.load(a, A[core, row, :])
                air.extern("weigh", object="work.o")(a, w, c)
                air.ops.store(c, C[core, row, :])

    herdsim.kernel("weigh", cycles=2200, writes=(2,))(lambda a, w, c: np.copyto(c, a * w[:64]))
    return launch, {}


def overlap():
    """Each tile comes with three quarters of the one before."""
    rows, window = size * 32, 1024 if mended else 4096
    A, C = air.tensor([8, rows * 1024 + 3072], air.i32), air.tensor([8, rows, 16], air.i32)
    launch = air.launch(name="windows")

    @launch.body
    def _():
        herd = air.herd(range(8))

        @herd.body
        def _(core):
            for row in air.sequential(rows):
                a, c = buffers(herd, [window], [16])
                air.ops.load(a, A[core, row * 1024 : row * 1024 + window])  # fault: overlap
                c[:] = 0
                air.extern("head", object="work.o")(a, c)
                air.ops.store(c, C[core, row, :])

    herdsim.kernel("head", cycles=2200, writes=(1,))(lambda a, c: np.copyto(c, a[:16]))
    return launch, {}


def no_broadcast():
    rows = size * 16
    A, C = air.tensor([rows, 2048], air.i32), air.tensor([8, rows, 16], air.i32)
    launch = air.launch(name="shared")

    @launch.body
    def _():
        herd = air.herd(range(8))

        @herd.body
        def _(core):
            for row in air.sequential(rows):
                a, c = buffers(herd, [2048], [16])
                air.ops.load(a, A[row, :])  # fault: no_broadcast
                air.extern("head", object="work.o")(a, c)
                air.ops.store(c, C[core, row, :])

    herdsim.kernel("head", cycles=100, writes=(1,))(lambda a, c: np.copyto(c, a[:16]))
    return launch, {"omit_auto_broadcast": not mended}


def prologue():
    """All of the input is staged in L2 before the core sees any of it."""
    rows = size * 48
    A, C = (air.tensor([rows, 1024], air.i32) for _ in range(2))
    launch, feed = air.launch(name="staged"), air.channel("feed")

    @launch.body
    def _():
        segment, piece = air.segment(name="seg"), 2 if mended else rows

        @segment.body
        def _():
            for first in air.sequential(0, rows, piece):
                (staged,) = buffers(segment, [piece, 1024])
                air.ops.load(staged, A[first : first + piece, :])  # fault: prologue
                feed.put(staged)
            herd = air.herd(range(1))

            @herd.body
            def _(core):
                for row in air.sequential(rows):
                    a, c = buffers(herd, [1024], [1024])
                    feed.get(a)
                    copy(a, c, 650)
                    air.ops.store(c, C[row, :])

    return launch, {}


def elementwise(compute, dtype, **more):
    A, C = (air.tensor([size * 64, 2048], dtype) for _ in range(2))
    launch = air.launch(name="elementwise")

    @launch.body
    def _():
        herd = air.herd(range(1))

        @herd.body
        def _(core):
            for row in air.sequential(size * 64):
                a, c = buffers(herd, [2048], [2048], dtype=dtype, **more)
                air.ops.load(a, A[row, :])
                compute(a, c)
                air.ops.store(c, C[row, :])

    return launch, {}


def division():
    def compute(a, c):
        c[:] = a[:] * 0.2 if mended else a[:] / 5.0  # fault: division

    return elementwise(compute, air.bf16, vector=32)


def scalar_loop():
    def compute(a, c):
        c[:] = a[:] + 1  # fault: scalar_loop

    return elementwise(compute, air.i32, vector=16 * mended)


def slow_line():
    """The table is built again for every row."""

    def compute(a, c):
        copy(a, c, 3000)
        if not mended:
            air.extern("build_table", object="work.o")(c)  # fault: slow_line

    herdsim.kernel("build_table", cycles=4000)(lambda c: c.fill(0))
    return elementwise(compute, air.i32)


launch, options = globals()[fault]()
backend = XRTBackend(output_format="none", **options)
artifact = backend.compile(launch.build())
sizes = (artifact.program.buffers[argument.buffer].size_bytes for argument in artifact.program.arguments)
backend.load(artifact)(*(np.zeros(size_bytes, np.uint8) for size_bytes in sizes))
