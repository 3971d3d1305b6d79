"""The enumerations of the `aie` dialect. Ops hold their members by name."""

from __future__ import annotations

import enum
from typing import Any

from herdsim.compiler.frontend.builders.errors import is_integer, wrong


class Named(enum.IntEnum):
    def __str__(self) -> str:
        return self.name


def _members(name: str, members: str, start: int = 0) -> Any:
    return Named(name, members, start=start)  # type: ignore[call-arg, arg-type]


def _narrowed(family: str, most: int) -> str:
    return " ".join(f"{family}_{columns}col" for columns in range(1, most + 1))


AIEDevice = _members(
    "AIEDevice",
    f"xcvc1902 xcve2302 xcve2802 npu1 {_narrowed('npu1', 3)} npu2 {_narrowed('npu2', 7)} npu1_4col",
    start=1,
)
AIEArch = _members("AIEArch", "AIE1 AIE2 AIE2p", start=1)
AIETileType = _members("AIETileType", "CoreTile MemTile ShimNOCTile ShimPLTile")
DMAChannelDir = _members("DMAChannelDir", "S2MM MM2S")
LockAction = _members("LockAction", "Acquire Release AcquireGreaterEqual")
ObjectFifoPort = _members("ObjectFifoPort", "Produce Consume")
TraceMode = _members("TraceMode", "EventTime EventPC Execution")
WireBundle = _members("WireBundle", "Core DMA FIFO South West North East PLIO NOC Trace TileControl")

ENUMERATIONS = (
    AIEDevice,
    AIEArch,
    AIETileType,
    DMAChannelDir,
    LockAction,
    ObjectFifoPort,
    TraceMode,
    WireBundle,
)


def name_in(members: Any, given: Any, what: str) -> str:
    """The name of a member, which may also be given as its number."""
    is_other = isinstance(given, Named) and not isinstance(given, members)
    if is_other or not is_integer(given) or given not in list(members):
        raise wrong(what, f"one of {members.__name__} ({', '.join(members.__members__)})", given)
    return members(given).name
