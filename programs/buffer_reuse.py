"""Fit a chain of five L1 buffers into a core that has room for three, by reusing addresses.

Each stage is dead once the next is computed, so `reuse_buffers=True` needs only two addresses. With
`--plot FILE`, the occupancy is drawn as written (on a core with more L1) and with reuse. See docs/passes.md.
"""

import argparse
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

import herdsim

SIZE, TILE = 16384, 4096


@module_builder
def build() -> None:
    vector_type = MemRefType.get([SIZE], T.i32())
    tile_type = MemRefType.get([TILE], T.i32(), memory_space=IntegerAttr.get(T.i32(), MemorySpace.L1))

    @FuncOp.from_py_func(vector_type, vector_type)
    def chain(source: Value, result: Value) -> None:
        @launch(operands=[source, result])
        def launch_body(source: Value, result: Value) -> None:
            @segment(name="block", operands=[source, result])
            def segment_body(source: Value, result: Value) -> None:
                @herd(name="worker", sizes=[1, 1], operands=[source, result])
                def herd_body(
                    x: Value, y: Value, size_x: Value, size_y: Value, source: Value, result: Value
                ) -> None:
                    loaded = AllocOp(tile_type, [], [])
                    doubled = AllocOp(tile_type, [], [])
                    squared = AllocOp(tile_type, [], [])
                    scaled = AllocOp(tile_type, [], [])
                    final = AllocOp(tile_type, [], [])
                    for start in for_(0, SIZE, TILE):
                        dma_memcpy_nd(loaded, source, src_offsets=[start], src_sizes=[TILE], src_strides=[1])
                        linalg.add(loaded, loaded, outs=[doubled])
                        linalg.mul(doubled, doubled, outs=[squared])
                        linalg.add(squared, squared, outs=[scaled])
                        linalg.mul(scaled, scaled, outs=[final])
                        dma_memcpy_nd(result, final, dst_offsets=[start], dst_sizes=[TILE], dst_strides=[1])
                        yield_([])
                    for buffer in (loaded, doubled, squared, scaled, final):
                        DeallocOp(buffer)


def compare(data: np.ndarray, path: str) -> None:
    """Draw both designs. The one as written runs only on a core with three times the L1."""
    device = herdsim.compile(build(), reuse_buffers=True).device
    core = device.core_tile.model_copy(update={"memory_bytes": 3 * device.core_tile.memory_bytes})
    roomy = device.model_copy(update={"core_tile": core})
    as_written = herdsim.run(herdsim.compile(build(), device=roomy), data)
    reused = herdsim.run(herdsim.compile(build(), reuse_buffers=True), data)
    herdsim.plot([as_written, reused], path, labels=["As written, with 3x the L1", "With reuse"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", metavar="FILE", help="draw the two occupancy plots side by side")
    path = parser.parse_args().plot
    data = np.random.default_rng(0).integers(-40, 40, SIZE, dtype=np.int32)
    try:
        herdsim.compile(build())
    except herdsim.FitError as problem:
        print("As written:", problem.diagnostic.message.splitlines()[0])
    if path:
        compare(data, path)
    expected = (2 * (2 * data) ** 2) ** 2
    sys.exit(XRTRunner(reuse_buffers=True).run_test(build(), inputs=[data], expected_outputs=[expected]))
