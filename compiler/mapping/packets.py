"""Finds the streams between L3 and cores that MLIR-AIR's compiler turns into packet streams unasked.

Its pass air-dma-to-channel counts such channels for each segment and direction. When there are more of them than
one shim has DMA channels, it switches them all to packets, which can share a DMA channel at both ends.
"""

import math
from collections import Counter

from herdsim.compiler.mapping.connections import End
from herdsim.compiler.mapping.design import Design
from herdsim.simulator.program.model import Configuration, Segment


def switch_to_packets(design: Design, configuration: Configuration) -> None:
    # For each segment and direction, its channels, and whether each stands for a DMA.
    groups: dict[tuple[Segment | None, bool], dict[str, bool]] = {}
    for connection in design.connections:
        if design.channels[connection.channel].kind not in ("stream", "packet"):
            continue
        outside = {end.site.transfer.put for end in connection.ends if _is_shim_end(design, end)}
        for end in connection.ends if outside else ():
            transfer, segment = end.site.transfer, end.site.segment
            in_core = end.site.herd is not None and design.buffers[end.buffer].level == "L1"
            if in_core and (not transfer.put) in outside and (transfer.is_dma or segment is not None):
                groups.setdefault((segment, transfer.put), {})[connection.channel] = transfer.is_dma
    crowded = [group for group in groups.values() if _pressure(design, group) > design.device.shim.channels]
    for name in (name for group in crowded for name in group):
        design.channels[name] = design.channels[name]._replace(kind="packet")


def _is_shim_end(design: Design, end: End) -> bool:
    """The pass counts a declared channel only if its L3 end stands outside the segment, where it puts a DMA's."""
    hoisted = end.site.transfer.is_dma or (end.site.herd is None and end.site.segment is None)
    return hoisted and design.buffers[end.buffer].level == "L3"


def _pressure(design: Design, group: dict[str, bool]) -> int:
    """How many of the channels fall on one shim. Broadcasts spread over the columns that they reach."""
    by_columns: Counter[int] = Counter()
    for name, is_dma in group.items():
        channel = design.channels[name]
        if channel.size == channel.broadcast_shape:
            by_columns[1] += 1
        elif is_dma:
            # The compiler gives each row or column that such a DMA reaches a channel of its own.
            by_columns[channel.broadcast_shape[0] // channel.size[0]] += math.prod(channel.size)
        else:
            by_columns[channel.broadcast_shape[0]] += 1
    return sum(-(-count // columns) for columns, count in by_columns.items())
