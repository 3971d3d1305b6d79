"""Pass rows round a ring of cores, through a tensor in L2 that they update in a barrier region.

On each step, every core adds its neighbour's row to its own. The region's first barrier keeps a core from
overwriting a row that is still being read, and the second from reading one that is not yet written.
"""

import sys
from typing import Any

import numpy as np
from air.backend.xrt_runner import XRTRunner
from air.dialects import arith, bufferization, iree_gpu, linalg, memref, tensor
from air.dialects.air import herd, launch, module_builder, segment
from air.dialects.func import FuncOp
from air.dialects.scf import for_, yield_
from air.extras import types as T
from air.ir import MemRefType, RankedTensorType, ShapedType, Value

CORES, WIDTH, STEPS = 4, 256, 3


def row_window(row: Value) -> tuple[list[Any], ...]:
    """The dynamic, then the static offsets, sizes and strides of one row."""
    return [row], [], [], [ShapedType.get_dynamic_size(), 0], [1, WIDTH], [1, 1]


def fetch_row(rows: Value, row: Value) -> Value:
    """One row of a tensor, in the core's own memory."""
    local = tensor.empty([1, WIDTH], T.i32())
    return linalg.copy(tensor.extract_slice(local.type, rows, *row_window(row)), outs=[local])


def exchange(board: Value, row: Value, x: Value) -> Value:
    """The board, once every core has put its row on it."""

    @iree_gpu.barrier_region(inputs=[board])
    def filled(shared: Value) -> Value:
        return tensor.insert_slice(row, shared, *row_window(x))

    return filled


@module_builder
def build() -> None:
    rows_type = MemRefType.get([CORES, WIDTH], T.i32())

    @FuncOp.from_py_func(rows_type, rows_type)
    def ring(source: Value, result: Value) -> None:
        rows = bufferization.to_tensor(RankedTensorType.get([CORES, WIDTH], T.i32()), source, restrict=True)

        @launch(operands=[rows, result])
        def launch_body(rows: Value, result: Value) -> None:
            @segment(name="ring", operands=[rows, result])
            def segment_body(rows: Value, result: Value) -> None:
                # Made in the segment, so it is one L2 buffer for all the cores.
                board = tensor.empty([CORES, WIDTH], T.i32())

                @herd(name="cores", sizes=[CORES, 1], operands=[rows, result, board])
                def herd_body(
                    x: Value, y: Value, size_x: Value, size_y: Value, rows: Value, result: Value, board: Value
                ) -> None:
                    neighbour = arith.remui(arith.addi(x, arith.constant(T.index(), 1)), size_x)
                    for _, (mine, shared), final in for_(STEPS, iter_args=[fetch_row(rows, x), board]):  # noqa: B007
                        filled = exchange(shared, mine, x)
                        yield_([linalg.add(mine, fetch_row(filled, neighbour), outs=[mine]), filled])

                    own_row = memref.subview(result, [x, 0], [1, WIDTH], [1, 1])
                    bufferization.materialize_in_destination(None, final[0], own_row, writable=True)


if __name__ == "__main__":
    rows = np.random.default_rng(0).integers(-1000, 1000, (CORES, WIDTH), dtype=np.int32)
    expected = rows
    for _ in range(STEPS):
        expected = expected + np.roll(expected, -1, axis=0)
    sys.exit(XRTRunner().run_test(build(), inputs=[rows], expected_outputs=[expected]))
