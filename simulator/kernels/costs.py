"""Cost families of the shipped stand-ins, and their rates where the device file gives none.

A call costs, for each family that it uses, `cycles_per_call` plus `cycles_per_unit` times its units of work.
"""

import math
from typing import NamedTuple


class Rate(NamedTuple):
    cycles_per_unit: float
    cycles_per_call: float = 0


class Family(NamedTuple):
    unit: str
    aie2: Rate
    aie2p: Rate


# Assumed: the call, the loop set-up, and filling and draining the core's pipeline.
_CALL = 30

FAMILIES = {
    # Straight lines through the single-core GEMM traces of Taka et al. (arXiv:2512.13282, tables 1 to 3):
    # an output takes K MACs and one `matmul_output`, which loads and stores the accumulator.
    # On aie2p, bf16 goes through the bfp16 datapath. These rates give 954 cycles for the 64x64x32 call that
    # vegah/Npu-Embeddings traced at 954.7.
    "matmul_bf16": Family("MAC", Rate(1 / 128, _CALL), Rate(0.0058, _CALL)),
    "matmul_i8": Family("MAC", Rate(1 / 256, _CALL), Rate(1 / 512, _CALL)),
    "matmul_output": Family("output element", Rate(0.125), Rate(0.08)),
    # The peak of AMD AM020 table 14. Assumed for aie2p: one 8x2x8 instruction a cycle.
    "matmul_i16": Family("MAC", Rate(1 / 64, _CALL), Rate(1 / 128, _CALL)),
    # Assumed: one 8x8x8 instruction a cycle, as for i8. Only aie2p has the type.
    "matmul_bfp16": Family("MAC", Rate(1 / 512, _CALL), Rate(1 / 512, _CALL)),
    # Assumed: bound by loads, since each weight is used once. Two cycles for each full-width load of weights.
    "matvec": Family("byte of weights", Rate(2 / 32, _CALL), Rate(2 / 64, _CALL)),
    # Assumed: five or six dependent steps of shuffle and add.
    "reduce": Family("vector summed across its lanes", Rate(40), Rate(40)),
    # Assumed: one full-width store a cycle, or every second cycle with a load before it.
    "fill": Family("byte", Rate(1 / 32, _CALL), Rate(1 / 64, _CALL)),
    "copy": Family("byte", Rate(2 / 32, _CALL), Rate(2 / 64, _CALL)),
    # Assumed: the C++ converts one lane at a time.
    "cast": Family("element", Rate(1, _CALL), Rate(1, _CALL)),
    # A vector loop of one or two ops. aie2: mlir-aie's programming guide, section 4c (495 cycles for 1024
    # elements). aie2p: vegah/Npu-Embeddings (335 cycles for 4096).
    "elementwise": Family("element", Rate(0.48, _CALL), Rate(0.082, _CALL)),
    # mlir-aie's programming guide, section 4c: 10,250 cycles for 1024 trips. Assumed to hold on aie2p.
    "scalar": Family("trip of a scalar loop", Rate(10, _CALL), Rate(10, _CALL)),
    # Assumed: load, unpack, subtract and convert take about 8 cycles for 32 weights.
    "dequantize": Family("weight", Rate(0.25, _CALL), Rate(0.25, _CALL)),
    # From one-core latencies on a Strix NPU published by the MLIR-AIR authors: 28.8 cycles for 16 elements of
    # RoPE in rows of 64, 54.3 for SiLU and multiply, and 65 for GELU. Assumed to hold on aie2.
    "rope": Family("element", Rate(1.3, _CALL), Rate(1.3, _CALL)),
    "silu_mul": Family("element", Rate(3.4, _CALL), Rate(3.4, _CALL)),
    "gelu_mul": Family("element", Rate(4.1, _CALL), Rate(4.1, _CALL)),
    # Assumed: two table look-ups on aie2, and the exp2 instruction on aie2p.
    "exp": Family("element", Rate(2, _CALL), Rate(1, _CALL)),
    # Assumed: a scalar range reduction, then a polynomial on 8 or 16 lanes.
    "sincos": Family("element", Rate(20, _CALL), Rate(20, _CALL)),
}


def default_rate(family: str, architecture: str) -> Rate:
    """No shipped kernel was written for aie1, so it takes the rates of aie2."""
    return FAMILIES[family].aie2p if architecture == "aie2p" else FAMILIES[family].aie2


def estimate(
    architecture: str, loaded_bytes: int, stored_bytes: int, vector_ops: int, scalar_accesses: int
) -> int:
    """The cycles of C++ that belongs to no family, from what one call does. Nothing is taken to overlap.

    A full-width load, a store and a vector instruction take a cycle each. A trip of a scalar loop has two accesses.
    """
    width_bytes = 64 if architecture == "aie2p" else 32
    scalar_cycles = scalar_accesses * default_rate("scalar", architecture).cycles_per_unit / 2
    return math.ceil(_CALL + (loaded_bytes + stored_bytes) / width_bytes + vector_ops + scalar_cycles)
