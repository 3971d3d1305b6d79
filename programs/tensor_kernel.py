"""Compute relu(A @ B) on tensor values, and leave every buffer and DMA to the compiler.

Each `tensor.empty` in the herd becomes an L1 buffer, and each copy between levels a DMA. The accumulator is
carried through the loop as a value, and stays in one buffer. See docs/bufferization.md.
"""

import sys

import numpy as np
from air.backend.xrt_runner import XRTRunner
from air.dialects import arith, bufferization, linalg, memref, tensor
from air.dialects.air import herd, launch, module_builder, segment
from air.dialects.func import FuncOp
from air.dialects.scf import for_, yield_
from air.extras import types as T
from air.ir import MemRefType, RankedTensorType, ShapedType, Value

M, N, K = 64, 64, 128
TILE = 32


def as_tensor(buffer: Value) -> Value:
    return bufferization.to_tensor(RankedTensorType.get(buffer.type.shape, T.i32()), buffer, restrict=True)


def tile_of(matrix: Value, row: Value, column: Value) -> Value:
    anywhere = [ShapedType.get_dynamic_size()] * 2
    tile_type = RankedTensorType.get([TILE, TILE], T.i32())
    return tensor.extract_slice(tile_type, matrix, [row, column], [], [], anywhere, [TILE, TILE], [1, 1])


@module_builder
def build() -> None:
    @FuncOp.from_py_func(*(MemRefType.get(shape, T.i32()) for shape in ([M, K], [K, N], [M, N])))
    def relu_matmul(a: Value, b: Value, c: Value) -> None:
        a_value, b_value = as_tensor(a), as_tensor(b)

        @launch(operands=[a_value, b_value, c])
        def launch_body(a: Value, b: Value, c: Value) -> None:
            @segment(name="block", operands=[a, b, c])
            def segment_body(a: Value, b: Value, c: Value) -> None:
                @herd(name="cores", sizes=[M // TILE, N // TILE], operands=[a, b, c])
                def herd_body(
                    x: Value, y: Value, size_x: Value, size_y: Value, a: Value, b: Value, c: Value
                ) -> None:
                    step = arith.constant(T.index(), TILE)
                    row, column = arith.muli(x, step), arith.muli(y, step)
                    zero = arith.constant(T.i32(), 0)

                    total = tensor.empty([TILE, TILE], T.i32())
                    start = linalg.fill(zero, outs=[total])
                    for k, partial, product in for_(0, K, TILE, iter_args=[start]):  # noqa: B007
                        a_tile = tensor.empty([TILE, TILE], T.i32())
                        b_tile = tensor.empty([TILE, TILE], T.i32())
                        left = linalg.copy(tile_of(a, row, k), outs=[a_tile])
                        right = linalg.copy(tile_of(b, k, column), outs=[b_tile])
                        yield_([linalg.matmul(left, right, outs=[partial])])

                    zeros = tensor.empty([TILE, TILE], T.i32())
                    result = linalg.max(product, linalg.fill(zero, outs=[zeros]), outs=[product])
                    c_tile = memref.subview(c, [row, column], [TILE, TILE], [1, 1])
                    bufferization.materialize_in_destination(None, result, c_tile, writable=True)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-8, 8, shape, dtype=np.int32) for shape in ((M, K), (K, N)))
    sys.exit(XRTRunner().run_test(build(), inputs=[a, b], expected_outputs=[np.maximum(a @ b, 0)]))
