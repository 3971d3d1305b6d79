"""The whole-array product of programs/iron_gemm.py, on tiles of 64 x 64 x 32, with a kernel of given cycles."""

import argparse
from typing import Any

import aie.iron as iron

import herdsim
from herdsim.programs.iron_gemm import gemm

parser = argparse.ArgumentParser(description=__doc__)
for flag in ("--m", "--k", "--n", "--columns", "--cycles"):
    parser.add_argument(flag, type=int, required=True)
sizes = vars(parser.parse_args())


@herdsim.kernel("matmul_bf16_f32", cycles=sizes.pop("cycles"), reads=(0, 1, 2), writes=(2,))
def traced(a: Any, b: Any, c: Any) -> None:
    """Only its time matters here."""


@herdsim.kernel("zero_f32", cycles=64 * 32 * 4 // 64, reads=(), writes=(0,))
def clear(c: Any) -> None:
    c[...] = 0


narrow, wide = iron.str_to_dtype("bf16"), iron.str_to_dtype("f32")
m, k, n = (sizes[axis] for axis in "mkn")
matrices = iron.zeros(m, k, dtype=narrow), iron.zeros(k, n, dtype=narrow), iron.zeros(m, n, dtype=wide)
gemm(*matrices, **sizes, tile_m=64, tile_k=64, tile_n=32, dtype="bf16")
