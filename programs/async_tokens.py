"""Double a vector through two L2 buffers that take turns, with the whole schedule spelled out in async tokens.

An async op is ordered only by the tokens that it names. Take any one away, and herdsim reports the race.
"""

import sys
from typing import Any

import numpy as np
from air.backend.xrt_runner import XRTRunner
from air.dialects import linalg
from air.dialects.air import (
    AsyncTokenType,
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
from air.dialects.scf import for_, yield_
from air.extras import types as T
from air.ir import IntegerAttr, MemRefType, Value

CHUNKS, CHUNK = 4, 1024


def chunk_type(space: MemorySpace) -> MemRefType:
    return MemRefType.get([CHUNK], T.i32(), memory_space=IntegerAttr.get(T.i32(), space))


def after(*tokens: Any) -> dict[str, Any]:
    """The keywords that make an op async, and have it wait for some others."""
    return {"async_token": AsyncTokenType.get(), "async_dependencies": list(tokens)}


@module_builder
def build() -> None:
    vector_type = MemRefType.get([CHUNKS * CHUNK], T.i32())
    channel("to_core")
    channel("to_host")

    @FuncOp.from_py_func(vector_type, vector_type)
    def async_tokens(source: Value, result: Value) -> None:
        @launch(operands=[source, result])
        def launch_body(source: Value, result: Value) -> None:
            @segment(name="stage", operands=[source])
            def segment_body(source: Value) -> None:
                ping = AllocOp(chunk_type(MemorySpace.L2), [], [])
                pong = AllocOp(chunk_type(MemorySpace.L2), [], [])
                sent: list[ChannelPut] = []
                for i in range(CHUNKS):
                    stage = pong if i % 2 else ping
                    window = {"src_offsets": [i * CHUNK], "src_sizes": [CHUNK], "src_strides": [1]}
                    # A buffer may be filled again once the chunk before last has left it.
                    filled = dma_memcpy_nd(stage, source, **window, **after(*sent[-2:-1]))
                    sent.append(ChannelPut("to_core", stage, **after(filled)))

                @herd(name="doubler", sizes=[1, 1])
                def herd_body(x: Value, y: Value, size_x: Value, size_y: Value) -> None:
                    for _ in for_(CHUNKS):
                        taken = AllocOp(chunk_type(MemorySpace.L1), [], [])
                        doubled = AllocOp(chunk_type(MemorySpace.L1), [], [])
                        ChannelGet("to_core", taken)
                        linalg.add(taken, taken, outs=[doubled])
                        ChannelPut("to_host", doubled)
                        DeallocOp(taken)
                        DeallocOp(doubled)
                        yield_([])

                DeallocOp(ping)
                DeallocOp(pong)

            ChannelGet("to_host", result)


if __name__ == "__main__":
    x = np.random.default_rng(0).integers(-1000, 1000, CHUNKS * CHUNK, dtype=np.int32)
    sys.exit(XRTRunner().run_test(build(), inputs=[x], expected_outputs=[2 * x]))
