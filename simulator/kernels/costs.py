"""Cost families of the shipped stand-ins, and their rates where the device file gives none.

A call costs, for each family that it uses, `cycles_per_call` plus `cycles_per_unit` times its units of work.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from herdsim.simulator.kernels.call import Profile

if TYPE_CHECKING:
    from herdsim.simulator.device.model import Device


class Rate(NamedTuple):
    cycles_per_unit: float
    cycles_per_call: float = 0


class Family(NamedTuple):
    """`operations` is the arithmetic in a unit of work."""

    unit: str
    aie2: Rate
    aie2p: Rate
    operations: float = 1


# Assumed: the call, the loop set-up, and filling and draining the core's pipeline.
_CALL = 30

# Unless it says otherwise, a rate is that of the schedule of MLIR-AIR's C++ for the kernel, which
# `benchmarks/kernel_cycles.py stand-ins` prints. Where that has no version for aie2, the rate of aie2p is assumed.
FAMILIES = {
    # An output takes K MACs and one `matmul_output`: loading and storing its accumulator, and filling the pipeline.
    # On aie2p, bf16 goes through the bfp16 datapath. These rates give 955 cycles for the 64x64x32 call that
    # vegah/Npu-Embeddings traced at 954.7.
    "matmul_bf16": Family("MAC", Rate(1 / 128, _CALL), Rate(0.0035, _CALL), 2),
    "matmul_i8": Family("MAC", Rate(1 / 256, _CALL), Rate(1 / 512, _CALL), 2),
    "matmul_output": Family("output element", Rate(0.2), Rate(0.2275), 0),
    # The peak of AMD AM020 table 14. Assumed for aie2p: one 8x2x8 instruction a cycle.
    "matmul_i16": Family("MAC", Rate(1 / 64, _CALL), Rate(1 / 128, _CALL), 2),
    # Assumed: one 8x8x8 instruction a cycle, as for i8. Only aie2p has the type.
    "matmul_bfp16": Family("MAC", Rate(1 / 512, _CALL), Rate(1 / 512, _CALL), 2),
    "matvec": Family("byte of weights", Rate(0.11, _CALL), Rate(0.07, _CALL)),
    "reduce": Family("vector summed across its lanes", Rate(47), Rate(41), 0),
    "fill": Family("byte", Rate(1 / 32, _CALL), Rate(1 / 64, _CALL), 0),
    # Each store waits for its load, and the next load for that store.
    "copy": Family("byte", Rate(8 / 32, _CALL), Rate(8 / 64, _CALL), 0),
    # The C++ converts one lane at a time.
    "cast": Family("element", Rate(6.1, _CALL), Rate(6.1, _CALL), 0),
    # A vector loop of one or two ops. aie2: mlir-aie's programming guide, section 4c (495 cycles for 1024
    # elements). aie2p: vegah/Npu-Embeddings (335 cycles for 4096).
    "elementwise": Family("element", Rate(0.48, _CALL), Rate(0.082, _CALL)),
    # mlir-aie's programming guide, section 4c: 10,250 cycles for 1024 trips. Assumed to hold on aie2p.
    "scalar": Family("trip of a scalar loop", Rate(10, _CALL), Rate(10, _CALL)),
    # Assumed for aie2: half as fast, as its ports are half as wide.
    "dequantize": Family("weight", Rate(0.22, _CALL), Rate(0.11, _CALL), 2),
    "rope": Family("element", Rate(0.66, 37), Rate(0.66, 37), 3),
    "silu_mul": Family("element", Rate(3.0, _CALL), Rate(3.0, _CALL), 6),
    "gelu_mul": Family("element", Rate(4.4, _CALL), Rate(4.4, _CALL), 10),
    # Attention's passes over a tile: each row's maximum or sum, each row times its factor, one tile into another.
    "row_fold": Family("element", Rate(0.53, _CALL), Rate(0.22, _CALL)),
    "row_scale": Family("element", Rate(1.05, _CALL), Rate(0.53, _CALL)),
    "tile_update": Family("element", Rate(0.69, _CALL), Rate(0.31, _CALL)),
    "exp": Family("element", Rate(3.05, _CALL), Rate(0.8, _CALL), 2),
    "sincos": Family("element", Rate(8.5, _CALL), Rate(8.5, _CALL)),
}
# Operations a cycle on aie2 and on aie2p (AMD AM020 table 14, amd/xdna-driver). The other families work lane by lane.
_PEAKS = {
    "matmul_bf16": (256, 1024),
    "matmul_i8": (512, 1024),
    "matmul_bfp16": (1024, 1024),
    "matmul_i16": (128, 256),
}
_LANES = (16, 64)


def profile_of(work: Mapping[str, float], architecture: str) -> Profile:
    """Of a call that does these units of each family."""
    operations = {family: FAMILIES[family].operations * max(units, 0) for family, units in work.items()}
    least = sum(
        count / _PEAKS.get(family, _LANES)[architecture == "aie2p"] for family, count in operations.items()
    )
    return Profile({}, sum(operations.values()), least)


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


def set_by_user(device: Device, families: Iterable[str]) -> bool:
    """Whether a device has a rate for one of these that no preset has."""
    from herdsim.simulator.device.load import PRESETS, load_device

    rates = [(family, device.kernels[family]) for family in families if family in device.kernels]
    return any(
        all(load_device(name).kernels.get(family) != rate for name in PRESETS) for family, rate in rates
    )
