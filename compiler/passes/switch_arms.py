"""Gives one address to the L1 buffers that the arms of a switch use for one channel, as MLIR-AIR's air-to-aie does."""

import itertools

from herdsim.compiler.ir.ops import Op
from herdsim.compiler.passes.address_groups import ADDRESS_GROUP, unused_groups


def share_between_arms(function: Op) -> None:
    """A buffer that is both filled and sent goes with the channel that fills it."""
    switches = [op for op in function.walk() if op.name == "scf.index_switch" and _is_in_herd(op)]
    groups = unused_groups(function) if switches else iter(())
    for switch in switches:
        for kind in ("air.channel.get", "air.channel.put"):
            for arms in _allocations_by_channel(switch, kind):
                members = [op for arm in arms for op in arm]
                alike = len({op.result.type for op in members}) == 1
                if len(arms) > 1 and alike and all(map(_take_turns, arms)):
                    group = next(groups)
                    for op in members:
                        op.attributes[ADDRESS_GROUP] = group


def _is_in_herd(op: Op) -> bool:
    return op.parent_op is not None and (op.parent_op.name == "air.herd" or _is_in_herd(op.parent_op))


def _allocations_by_channel(switch: Op, kind: str) -> list[list[list[Op]]]:
    """For each channel, and each arm that uses it, the arm's own allocations that have no group yet, in order."""
    found: dict[str, list[list[Op]]] = {}
    for arm in switch.blocks:
        ops = list(arm.walk())
        channel_of = {
            op.group("dst" if kind.endswith("get") else "src")[0].op: op.attr("chan_name")
            for op in ops
            if op.name == kind
        }
        own: dict[str, list[Op]] = {}
        for op in ops:
            if op.name == "memref.alloc" and op in channel_of and ADDRESS_GROUP not in op.attributes:
                own.setdefault(channel_of[op], []).append(op)
        for channel, allocations in own.items():
            found.setdefault(channel, []).append(allocations)
    return list(found.values())


def _take_turns(allocations: list[Op]) -> bool:
    """Whether they are in one block, where each is done with before the next begins."""
    for earlier, later in itertools.pairwise(allocations):
        block = earlier.parent
        if block is None or block is not later.parent:
            return False
        rest = (inner for op in block.ops[block.ops.index(later) :] for inner in op.walk())
        is_freed = any(op.name == "memref.dealloc" and earlier.result in op.operands for op in block.ops)
        if not is_freed or any(earlier.result in op.operands for op in rest):
            return False
    return True
