"""Copy a matrix in 2-D tiles. Narrow tiles make short runs in DRAM, which cost bandwidth."""

import argparse
import sys
from typing import Any

import numpy as np
from air import api as air
from air.backend.xrt_runner import XRTRunner
from air.ir import Module


def build(rows: int = 256, columns: int = 256, tile_rows: int = 32, tile_columns: int = 64) -> Module:
    source = air.tensor([rows, columns], air.i32)
    copy = air.tensor([rows, columns], air.i32)
    launch = air.launch(name="tiled_copy")

    @launch.body
    def _() -> None:
        # With no shape=, the grid of tiles is folded onto as many cores as the device's shims can feed.
        herd = air.herd([range(0, rows, tile_rows), range(0, columns, tile_columns)], name="copier")

        @herd.body
        def _(i: Any, j: Any) -> None:
            top, left = i * tile_rows, j * tile_columns
            window = slice(top, top + tile_rows), slice(left, left + tile_columns)
            tile = air.alloc([tile_rows, tile_columns], air.i32, scope=herd.private())
            air.ops.load(tile, source[window])
            air.ops.store(tile, copy[window])

    return launch.build()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=256)
    parser.add_argument("--columns", type=int, default=256)
    parser.add_argument("--tile-rows", type=int, default=32)
    parser.add_argument("--tile-columns", type=int, default=64)
    args = parser.parse_args()

    module = build(**vars(args))
    matrix = np.random.default_rng(0).integers(-1000, 1000, (args.rows, args.columns), dtype=np.int32)
    sys.exit(XRTRunner().run_test(module, inputs=[matrix], expected_outputs=[matrix]))
