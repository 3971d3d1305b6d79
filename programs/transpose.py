"""Transpose a matrix with DMA strides alone; the cores compute nothing.

air.api has no strided slices, so this is written with the air.dialects builders.
"""

import argparse
import sys

import numpy as np
from air.backend.xrt_runner import XRTRunner
from air.dialects import arith
from air.dialects.air import MemorySpace, dma_memcpy_nd, herd, module_builder
from air.dialects.func import FuncOp
from air.dialects.memref import AllocOp, DeallocOp
from air.dialects.scf import for_, yield_
from air.extras import types as T
from air.ir import IntegerAttr, MemRefType, Value

CORES = 4


@module_builder
def build(rows: int = 128, columns: int = 256, tile: int = 32) -> None:
    # A DMA steps in 32-bit words, so it cannot transpose narrower elements.
    source_type = MemRefType.get([rows, columns], T.i32())
    result_type = MemRefType.get([columns, rows], T.i32())
    square = [tile, tile]
    tile_type = MemRefType.get(square, T.i32(), memory_space=IntegerAttr.get(T.i32(), MemorySpace.L1))

    @FuncOp.from_py_func(source_type, result_type)
    def transpose(source: Value, result: Value) -> None:
        @herd(name="turner", sizes=[CORES, 1], operands=[source, result])
        def herd_body(x: Value, y: Value, size_x: Value, size_y: Value, source: Value, result: Value) -> None:
            own_rows = arith.muli(x, arith.ConstantOp.create_index(tile))
            for band in for_(0, rows, CORES * tile):
                top = arith.addi(band, own_rows)
                for left in for_(0, columns, tile):
                    turned = AllocOp(tile_type, [], [])
                    # Rows are read from DRAM, where long runs matter, and land in L1 as columns.
                    dma_memcpy_nd(
                        turned,
                        source,
                        dst_offsets=[0, 0],
                        dst_sizes=square,
                        dst_strides=[1, tile],
                        src_offsets=[top, left],
                        src_sizes=square,
                        src_strides=[columns, 1],
                    )
                    dma_memcpy_nd(
                        result, turned, dst_offsets=[left, top], dst_sizes=square, dst_strides=[rows, 1]
                    )
                    DeallocOp(turned)
                    yield_([])
                yield_([])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=128)
    parser.add_argument("--columns", type=int, default=256)
    parser.add_argument("--tile", type=int, default=32)
    args = parser.parse_args()
    if min(vars(args).values()) < 1 or args.rows % (CORES * args.tile) or args.columns % args.tile:
        parser.error(f"--rows must be a positive multiple of {CORES} tiles, and --columns of one")

    matrix = np.random.default_rng(0).integers(-1000, 1000, (args.rows, args.columns), dtype=np.int32)
    sys.exit(XRTRunner().run_test(build(**vars(args)), inputs=[matrix], expected_outputs=[matrix.T.copy()]))
