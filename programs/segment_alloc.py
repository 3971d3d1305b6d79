"""Allocate an L2 buffer in a segment, and use it as a DMA target in the segment's herd."""

import sys

import numpy as np
from air.backend.xrt_runner import XRTRunner
from air.dialects import linalg
from air.dialects.air import MemorySpace, dma_memcpy_nd, herd, launch, module_builder, segment
from air.dialects.func import FuncOp
from air.dialects.memref import AllocOp, DeallocOp
from air.dialects.scf import for_, yield_
from air.extras import types as T
from air.ir import IntegerAttr, MemRefType, Value

ROWS, COLUMNS = 64, 128
STRIP_ROWS = 16


def buffer_type(shape: list[int], space: MemorySpace) -> MemRefType:
    return MemRefType.get(shape, T.i32(), memory_space=IntegerAttr.get(T.i32(), space))


@module_builder
def build() -> None:
    image_type = MemRefType.get([ROWS, COLUMNS], T.i32())

    @FuncOp.from_py_func(image_type, image_type)
    def segment_alloc(image: Value, result: Value) -> None:
        @launch(operands=[image, result])
        def launch_body(image: Value, result: Value) -> None:
            @segment(name="stage", operands=[image, result])
            def segment_body(image: Value, result: Value) -> None:
                staged = AllocOp(buffer_type([ROWS, COLUMNS], MemorySpace.L2), [], [])

                # A herd sees only its operands, so the L2 buffer has to be one of them.
                @herd(name="worker", sizes=[1, 1], operands=[image, result, staged])
                def herd_body(
                    x: Value,
                    y: Value,
                    size_x: Value,
                    size_y: Value,
                    image: Value,
                    result: Value,
                    staged: Value,
                ) -> None:
                    dma_memcpy_nd(staged, image)

                    shape, strides = [STRIP_ROWS, COLUMNS], [COLUMNS, 1]
                    for row in for_(0, ROWS, STRIP_ROWS):
                        strip = AllocOp(buffer_type(shape, MemorySpace.L1), [], [])
                        doubled = AllocOp(buffer_type(shape, MemorySpace.L1), [], [])
                        dma_memcpy_nd(
                            strip, staged, src_offsets=[row, 0], src_sizes=shape, src_strides=strides
                        )
                        linalg.add(strip, strip, outs=[doubled])
                        DeallocOp(strip)
                        dma_memcpy_nd(
                            result, doubled, dst_offsets=[row, 0], dst_sizes=shape, dst_strides=strides
                        )
                        DeallocOp(doubled)
                        yield_([])

                DeallocOp(staged)


if __name__ == "__main__":
    image = np.random.default_rng(0).integers(-1000, 1000, (ROWS, COLUMNS), dtype=np.int32)
    sys.exit(XRTRunner().run_test(build(), inputs=[image], expected_outputs=[2 * image]))
