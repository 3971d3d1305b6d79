"""Whether a Program whose buffers were given more copies still fits its tiles."""

from collections import Counter

from herdsim.simulator.device.model import Tile
from herdsim.simulator.program.layout import TileProgram, configurations, tiles_of
from herdsim.simulator.program.model import Program


def shortage(edited: Program, original: Program) -> str:
    """The first thing that a tile lacks because of the edit, or an empty string."""
    if edited.buffers is original.buffers:
        return ""
    for new, old in zip(configurations(edited), configurations(original), strict=True):
        before = tiles_of(original, old)
        for tile, held in tiles_of(edited, new).items():
            had = _needs(original, tile, before[tile], old.is_resident)
            for what, (needed, available) in _needs(edited, tile, held, new.is_resident).items():
                if needed > max(available, had[what][0]):
                    return (
                        f"{edited.device.kind_of(tile)} {tile} needs {needed:,} {what} and has {available:,}"
                    )
    return ""


def _needs(program: Program, tile: Tile, held: TileProgram, is_resident: bool) -> dict[str, tuple[int, int]]:
    kind = program.device.kind_of(tile)
    if kind == "shim":
        return {}
    limits = program.device.limits(kind)
    by_address: dict[int, int] = {}
    for buffer, home in held.buffers:
        by_address[home.address] = max(by_address.get(home.address, 0), home.size_bytes * buffer.copies)
    stack_bytes = program.stack_bytes if kind == "core" else 0
    needs = {"bytes": (stack_bytes + sum(by_address.values()), limits.memory_bytes)}

    # A memtile's even channels reach one half of its descriptors. Only a resident design fixes their numbers.
    shares = 2 if kind == "memtile" and is_resident else 1
    descriptors = Counter(dict.fromkeys(range(shares), 0))
    for port, users in held.channels.items():
        chains = {
            transfer if is_resident else (transfer.view, transfer.descriptors): transfer
            for transfer, _ in users
        }
        for transfer in chains.values():
            if transfer.descriptors and port.kind == "dma":
                copies = program.buffers[transfer.view.buffers[0]].copies
                descriptors[port.number % shares] += transfer.descriptors.size * copies
    what = "descriptors" + " for its even or its odd channels" * (shares > 1)
    return needs | {what: (max(descriptors.values()), limits.descriptors // shares)}
