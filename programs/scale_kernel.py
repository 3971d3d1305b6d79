"""Scale a signal on four cores, with the C++ kernel in scale_kernel.cc. It needs `herdsim[cxx]` or a compiler."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from air import api as air
from air.backend.xrt_runner import XRTRunner
from air.ir import Module

import herdsim

SAMPLES, TILE, GAIN = 65536, 1024, 700


def build() -> Module:
    signal, scaled = air.tensor([SAMPLES], air.i16), air.tensor([SAMPLES], air.i16)
    scale = air.extern("scale", object="scale.o", scalars=[air.i32])
    launch = air.launch(name="scale_kernel")

    @launch.body
    def _() -> None:
        herd = air.herd(range(0, SAMPLES, TILE), shape=[4])

        @herd.body
        def _(i: Any) -> None:
            before = air.alloc([TILE], air.i16, scope=herd.private())
            after = air.alloc([TILE], air.i16, scope=herd.private())
            window = slice(i * TILE, (i + 1) * TILE)
            air.ops.load(before, signal[window])
            scale(before, after, GAIN)
            air.ops.store(after, scaled[window])

    return launch.build()


if __name__ == "__main__":
    # A project with a Makefile needs no such line: `herdsim exec -- make run` builds its objects.
    herdsim.kernel_source(Path(__file__).with_suffix(".cc"), object="scale.o", flags=f"-DTILE={TILE}")
    x = np.random.default_rng(0).integers(-20000, 20000, SAMPLES, dtype=np.int16)
    expected = np.clip((x.astype(np.int32) * GAIN + 128) >> 8, -32768, 32767).astype(np.int16)
    sys.exit(XRTRunner().run_test(build(), inputs=[x], expected_outputs=[expected]))
