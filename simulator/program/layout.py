"""A Program seen tile by tile."""

from typing import NamedTuple

from herdsim.simulator.device.model import Tile
from herdsim.simulator.program.model import (
    Acquire,
    Alloc,
    Buffer,
    Configuration,
    CountingLock,
    Herd,
    Home,
    Port,
    Program,
    Release,
    Route,
    Transfer,
    walk,
)


class TileProgram(NamedTuple):
    """What one tile holds and does in one configuration."""

    buffers: list[tuple[Buffer, Home]]
    channels: dict[Port, list[tuple[Transfer, Route]]]
    herds: list[Herd]
    locks: dict[CountingLock, None]

    def reserved_bytes(self, stack_bytes: int) -> int:
        ends = (home.address + home.size_bytes * buffer.copies for buffer, home in self.buffers)
        return max([*ends, stack_bytes if self.herds else 0])


def configurations(program: Program) -> list[Configuration]:
    return [entry for entry in walk(program.body) if isinstance(entry, Configuration)]


def tiles_of(program: Program, configuration: Configuration) -> dict[Tile, TileProgram]:
    tiles: dict[Tile, TileProgram] = {}

    def at(tile: Tile) -> TileProgram:
        return tiles.setdefault(tile, TileProgram([], {}, [], {}))

    for instruction in walk(configuration.body):
        if isinstance(instruction, Alloc):
            for home in program.buffers[instruction.buffer].homes:
                at(home.tile).buffers.append((program.buffers[instruction.buffer], home))
        elif isinstance(instruction, Transfer):
            for route in instruction.routes:
                at(route.port.tile).channels.setdefault(route.port, []).append((instruction, route))
        elif isinstance(instruction, Acquire | Release):
            for lock in (program.locks[use.lock] for use in instruction.locks):
                at(lock.tile).locks[lock] = None
        elif isinstance(instruction, Herd):
            for core in instruction.cores:
                at(core).herds.append(instruction)
    for tile in tiles.values():
        tile.buffers.sort(key=lambda entry: entry[1].address)
    return dict(sorted(tiles.items()))


def reserved_bytes(program: Program) -> dict[Tile, int]:
    """For each memory in use, the most that any configuration sets aside."""
    most: dict[Tile, int] = {}
    for configuration in configurations(program):
        for tile, held in tiles_of(program, configuration).items():
            if held.buffers or held.herds:
                most[tile] = max(most.get(tile, 0), held.reserved_bytes(program.stack_bytes))
    return most
