"""A Program seen tile by tile."""

from typing import NamedTuple

from herdsim.simulator.device.model import Tile
from herdsim.simulator.program import model
from herdsim.simulator.program.model import Configuration


class TileProgram(NamedTuple):
    """What one tile holds and does in one configuration."""

    buffers: list[tuple[model.Buffer, model.Home]]
    channels: dict[model.Port, list[tuple[model.Transfer, model.Route]]]
    herds: list[model.Herd]
    locks: dict[model.CountingLock, None]

    def reserved_bytes(self, stack_bytes: int) -> int:
        ends = (home.address + home.size_bytes * buffer.copies for buffer, home in self.buffers)
        return max([*ends, stack_bytes if self.herds else 0])


def configurations(program: model.Program) -> list[Configuration]:
    return [entry for entry in model.walk(program.body) if isinstance(entry, Configuration)]


def tiles_of(program: model.Program, configuration: Configuration) -> dict[Tile, TileProgram]:
    tiles: dict[Tile, TileProgram] = {}

    def at(tile: Tile) -> TileProgram:
        return tiles.setdefault(tile, TileProgram([], {}, [], {}))

    for instruction in model.walk(configuration.body):
        if isinstance(instruction, model.Alloc):
            for home in program.buffers[instruction.buffer].homes:
                at(home.tile).buffers.append((program.buffers[instruction.buffer], home))
        elif isinstance(instruction, model.Transfer):
            for route in instruction.routes:
                at(route.port.tile).channels.setdefault(route.port, []).append((instruction, route))
        elif isinstance(instruction, model.Acquire | model.Release):
            for lock in (program.locks[use.lock] for use in instruction.locks):
                at(lock.tile).locks[lock] = None
        elif isinstance(instruction, model.Herd):
            for core in instruction.cores:
                at(core).herds.append(instruction)
    for tile in tiles.values():
        tile.buffers.sort(key=lambda entry: entry[1].address)
    return dict(sorted(tiles.items()))


def reserved_bytes(program: model.Program) -> dict[Tile, int]:
    """For each memory in use, the most that any configuration sets aside."""
    most: dict[Tile, int] = {}
    for configuration in configurations(program):
        for tile, held in tiles_of(program, configuration).items():
            if held.buffers or held.herds:
                most[tile] = max(most.get(tile, 0), held.reserved_bytes(program.stack_bytes))
    return most
