"""Sum the rows of a matrix: each core adds its row to a running total that it passes on over the cascade.

air.api has neither cascade channels nor branches, so this is written with the air.dialects builders.
"""

import argparse
import sys

import numpy as np
from air.backend.xrt_runner import XRTRunner
from air.dialects import arith, linalg, scf
from air.dialects.air import (
    ChannelGet,
    ChannelPut,
    MemorySpace,
    channel,
    dma_memcpy_nd,
    herd,
    launch,
    module_builder,
    segment,
)
from air.dialects.func import FuncOp
from air.dialects.memref import AllocOp, DeallocOp
from air.extras import types as T
from air.ir import InsertionPoint, IntegerAttr, MemRefType, Value


def unless_equal(x: Value, number: int, has_else: bool = False) -> scf.IfOp:
    differs = arith.cmpi(arith.CmpIPredicate.ne, x, arith.ConstantOp.create_index(number))
    return scf.IfOp(differs, has_else=has_else)


@module_builder
def build(cores: int = 4, columns: int = 1024) -> None:
    row_type = MemRefType.get([columns], T.i32(), memory_space=IntegerAttr.get(T.i32(), MemorySpace.L1))
    # Link i joins core i to its neighbour i + 1.
    channel("running_total", size=[cores - 1], channel_type="npu_cascade")
    channel("final_total", size=[1])

    @FuncOp.from_py_func(MemRefType.get([cores, columns], T.i32()), MemRefType.get([columns], T.i32()))
    def cascade_reduction(matrix: Value, result: Value) -> None:
        @launch(operands=[matrix, result])
        def launch_body(matrix: Value, result: Value) -> None:
            @segment(name="chain", operands=[matrix])
            def segment_body(matrix: Value) -> None:
                @herd(name="adder", sizes=[cores, 1], operands=[matrix])
                def herd_body(x: Value, y: Value, size_x: Value, size_y: Value, matrix: Value) -> None:
                    total = AllocOp(row_type, [], [])
                    received = AllocOp(row_type, [], [])
                    dma_memcpy_nd(
                        total, matrix, src_offsets=[x, 0], src_sizes=[1, columns], src_strides=[columns, 1]
                    )

                    with InsertionPoint(unless_equal(x, 0).then_block):
                        west = arith.subi(x, arith.ConstantOp.create_index(1))
                        ChannelGet("running_total", received, indices=[west])
                        linalg.add(total, received, outs=[total])
                        scf.yield_([])

                    not_last = unless_equal(x, cores - 1, has_else=True)
                    with InsertionPoint(not_last.then_block):
                        ChannelPut("running_total", total, indices=[x])
                        scf.yield_([])
                    with InsertionPoint(not_last.else_block):
                        ChannelPut("final_total", total)
                        scf.yield_([])

                    DeallocOp(received)
                    DeallocOp(total)

            ChannelGet("final_total", result)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cores", type=int, default=4, help="one for each row")
    parser.add_argument("--columns", type=int, default=1024)
    args = parser.parse_args()
    if args.cores < 2 or args.columns < 1:
        parser.error("a cascade needs at least two cores and one column")

    rows = np.random.default_rng(0).integers(-1000, 1000, (args.cores, args.columns), dtype=np.int32)
    expected = rows.sum(axis=0, dtype=np.int32)
    sys.exit(XRTRunner().run_test(build(**vars(args)), inputs=[rows], expected_outputs=[expected]))
