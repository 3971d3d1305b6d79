"""What a rule is."""

from collections.abc import Callable
from typing import NamedTuple

from herdsim.compiler.ir.ops import Op
from herdsim.simulator.device.model import Device

AIE2 = ("aie2", "aie2p")

BF16_EMULATION = "herdsim.bf16_emulation"
"""The attribute by which the backend marks a module that is compiled with its option `bf16_emulation`."""


class Target(NamedTuple):
    """With `bf16_emulation`, the core compiler turns arithmetic on f32 vectors into bf16."""

    device: Device
    bf16_emulation: bool = False


class Rule(NamedTuple):
    """`ops` lists the names that it is about, or none for every op. In `message`, {op} is the op's name."""

    ops: str
    is_broken: Callable[[Op, Target], object]
    message: str
    hint: str
    architectures: tuple[str, ...] = ("aie1", *AIE2)
    code: str = "toolchain"
