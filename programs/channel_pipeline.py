"""Stream a vector through three cores joined by channels: scale, shift, then clamp at zero."""

import argparse
import sys
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from air import api as air
from air.backend.xrt_runner import XRTRunner
from air.ir import Module

STAGES = {"scale": lambda x: x * 3, "shift": lambda x: x - 100, "clamp": air.ops.relu}


def stage(
    name: str,
    function: Callable[[Any], Any],
    inlet: air.Channel,
    outlet: air.Channel,
    chunks: int,
    chunk: int,
) -> None:
    herd = air.herd(range(1), name=name)

    @herd.body
    def _(core: Any) -> None:
        taken = air.alloc([chunk], air.i32, scope=herd.private())
        given = air.alloc([chunk], air.i32, scope=herd.private())
        for _ in air.sequential(chunks):
            inlet.get(taken)
            given[:] = function(taken[:])
            outlet.put(given)


def build(chunks: int = 16, chunk: int = 1024) -> Module:
    samples = air.tensor([chunks * chunk], air.i32)
    result = air.tensor([chunks * chunk], air.i32)
    links = [air.channel(name) for name in ("raw", "scaled", "shifted", "clamped")]
    launch = air.launch(name="channel_pipeline")

    @launch.body
    def _() -> None:
        segment = air.segment(name="pipeline")

        @segment.body
        def _() -> None:
            # A channel is a stream of elements, so this one put feeds every get of the first stage.
            links[0].put(samples)
            for (name, function), (inlet, outlet) in zip(STAGES.items(), pairwise(links), strict=True):
                stage(name, function, inlet, outlet, chunks, chunk)
            links[-1].get(result)

    return launch.build()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chunks", type=int, default=16, help="how many chunks go through")
    parser.add_argument("--chunk", type=int, default=1024, help="elements in each")
    args = parser.parse_args()

    module = build(**vars(args))
    x = np.random.default_rng(0).integers(-1000, 1000, args.chunks * args.chunk, dtype=np.int32)
    sys.exit(XRTRunner().run_test(module, inputs=[x], expected_outputs=[np.maximum(3 * x - 100, 0)]))
