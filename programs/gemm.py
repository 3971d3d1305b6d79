"""Multiply two matrices, staged through L2, with every size as a flag.

Each launch point makes one block of C, of which each core holds one tile. Panels of A and B go to L2, and
from there in smaller steps to L1, laid out for the matrix intrinsic by the DMA. On all 32 cores of npu2:

    herdsim run gemm --device npu2 -- --m 2048 --n 2048 --k 2048 --herd-m 8
"""

import argparse
import sys
from typing import Any

import numpy as np
from air import api as air
from air.backend.xrt_runner import XRTRunner
from air.ir import Module

# The types of the operands and of the result, and the intrinsic's (m, k, n) on npu1 and on npu2.
FORMATS = {
    "bf16": (air.bf16, air.f32, (4, 8, 4), (8, 8, 8)),
    "i8": (air.i8, air.i32, (4, 8, 8), (8, 8, 8)),
    "i16": (air.i16, air.i32, (4, 4, 4), (8, 2, 8)),
}


def span(start: Any, size: int) -> slice:
    return slice(start, start + size)


def build(
    m: int = 512,
    n: int = 512,
    k: int = 512,
    tile_m: int = 64,
    tile_n: int = 64,
    tile_k: int = 64,
    panel_k: int = 256,
    herd_m: int = 4,
    herd_n: int = 4,
    dtype: str = "bf16",
) -> Module:
    narrow, wide, on_npu1, on_npu2 = FORMATS[dtype]
    block_m, block_n, panel_k = herd_m * tile_m, herd_n * tile_n, min(panel_k, k)
    A, B, C = air.tensor([m, k], narrow), air.tensor([k, n], narrow), air.tensor([m, n], wide)
    launch = air.launch([range(0, m, block_m), range(0, n, block_n)], name="gemm")

    def cores() -> air.HerdContext:
        # Herds of one name are the same cores, so the accumulator stays in place between them.
        return air.herd([range(herd_m), range(herd_n)], name="cores", shape=[herd_m, herd_n])

    def accumulate(
        herd: air.HerdContext,
        micro: air.MicroTile,
        a_panel: air.Buffer,
        b_panel: air.Buffer,
        c_tile: air.Buffer,
    ) -> None:
        @herd.body
        def _(x: Any, y: Any) -> None:
            a_tile = air.alloc(micro.a(tile_m, tile_k), narrow, scope=herd.private())
            b_tile = air.alloc(micro.b(tile_k, tile_n), narrow, scope=herd.private())
            for step in air.sequential(0, panel_k, tile_k):
                air.ops.load(a_tile, a_panel[span(x * tile_m, tile_m), span(step, tile_k)])
                air.ops.load(b_tile, b_panel[span(step, tile_k), span(y * tile_n, tile_n)])
                air.ops.dot(a_tile, b_tile, acc=c_tile)

    @launch.body
    def _(i: Any, j: Any) -> None:
        micro = air.micro_tile(*(on_npu2 if launch.target == "npu2" else on_npu1))
        rows, columns = span(i * block_m, block_m), span(j * block_n, block_n)
        segment = air.segment(name="block")

        @segment.body
        def _() -> None:
            a_panel = air.alloc([block_m, panel_k], narrow, scope=segment.private())
            b_panel = air.alloc([panel_k, block_n], narrow, scope=segment.private())
            c_block = air.alloc([block_m, block_n], wide, scope=segment.private())
            c_tile = air.alloc(micro.c(tile_m, tile_n, lead=[herd_m, herd_n]), wide, scope=segment.shared())

            @cores().body
            def clear(x: Any, y: Any) -> None:
                c_tile[:] = 0

            for panel in air.sequential(0, k, panel_k):
                air.ops.load(a_panel, A[rows, span(panel, panel_k)])
                air.ops.load(b_panel, B[span(panel, panel_k), columns])
                accumulate(cores(), micro, a_panel, b_panel, c_tile)

            @cores().body
            def drain(x: Any, y: Any) -> None:
                air.ops.store(c_tile[x, y, :, :], c_block[span(x * tile_m, tile_m), span(y * tile_n, tile_n)])

            air.ops.store(c_block, C[rows, columns])

    return launch.build()


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for axis in "mnk":
        parser.add_argument(f"--{axis}", type=positive, default=512, help="A is m x k, and B is k x n")
        parser.add_argument(f"--tile-{axis}", type=positive, default=64, help=f"{axis} of a tile in L1")
    parser.add_argument("--panel-k", type=positive, default=256, help="k of a panel in L2")
    parser.add_argument(
        "--herd-m", type=positive, default=4, help="cores along m, which are columns of the array"
    )
    parser.add_argument("--herd-n", type=positive, default=4, help="cores along n, which are its rows")
    parser.add_argument("--dtype", choices=FORMATS, default="bf16", help="the type of A and B")
    args = parser.parse_args()

    module = build(**vars(args))
    narrow, wide = (dtype.np_dtype for dtype in FORMATS[args.dtype][:2])
    # Small whole numbers are exact in every type, so the result does not depend on the order of the sum.
    rng = np.random.default_rng(0)
    a, b = (
        rng.integers(-8, 8, shape, np.int8).astype(np.float32)
        for shape in ((args.m, args.k), (args.k, args.n))
    )
    inputs = [a.astype(narrow), b.astype(narrow)]
    sys.exit(XRTRunner().run_test(module, inputs=inputs, expected_outputs=[(a @ b).astype(wide)]))
