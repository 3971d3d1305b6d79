"""A Program under construction, with what its front end asks of the mapping and what the passes find out."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from herdsim.simulator.device.model import Tile
from herdsim.simulator.diagnostics import Diagnostic
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program import model
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.model import Configuration, Instruction
from herdsim.simulator.program.ranges import Ranges, bounds, every_byte, loop_range

if TYPE_CHECKING:
    from herdsim.compiler.mapping.connections import Connection

_NO_RANGES: Ranges = {}


class Channel(NamedTuple):
    """A declared channel, or the one that stands for a DMA. Puts index `size`, and gets `broadcast_shape`."""

    label: str
    size: tuple[int, ...]
    broadcast_shape: tuple[int, ...]
    kind: model.ChannelKind = "stream"
    depth: int = 1
    is_addressed: bool = False
    """Whether each put is a packet for one destination, even if there are several receivers."""


class Split(NamedTuple):
    """An L2 buffer dealt out to `parts` memtiles in turn, `slab_bytes` at a time."""

    parts: int
    slab_bytes: int


class Pin(NamedTuple):
    """A given tile, and for a transfer its DMA channel. Whatever is None is left to the mapping."""

    column: int | None = None
    row: int | None = None
    channel: int | None = None

    @property
    def tile(self) -> Tile | None:
        return None if self.column is None or self.row is None else (self.column, self.row)

    def allows(self, tile: Tile) -> bool:
        return self.column in (None, tile[0]) and self.row in (None, tile[1])


class Region(NamedTuple):
    """The lowest corner and the size of the cores that a segment's herds may take, as far as they are given."""

    column: int | None = None
    row: int | None = None
    columns: int | None = None
    rows: int | None = None


class Copy(NamedTuple):
    """One of the `total` copies of an unrolled segment."""

    first: model.Segment
    number: int
    total: int


class Holders(NamedTuple):
    """The cores, by their positions in their herd, that hold a shared buffer in a section."""

    buffer: int
    cores: tuple[int, ...]


InnerLoop = tuple[str, Expr, Expr, Expr]
"""A loop inside core code: its variable, bounds and step."""


class Touch(NamedTuple):
    """One op's access to a view, under the `guards` and in the `loops` that its own instruction holds.

    It `is_direct` if the op is no external kernel, and names an allocation itself and not a view of it.
    """

    view: model.View
    reads: bool
    writes: bool
    is_direct: bool = False
    guards: tuple[Expr, ...] = ()
    loops: tuple[InnerLoop, ...] = ()

    def every_byte(self, site: Site) -> tuple[Expr, Ranges]:
        ranges = dict(site.ranges)
        for variable, lower, upper, step in self.loops:
            if (values := loop_range(lower, upper, step, ranges)) is not None:
                ranges[variable] = values
        return every_byte(self.view, ranges)


class Design:
    """Buffers are known by their numbers in the Program. A design may take the first `columns` of the device."""

    def __init__(self, program: model.Program, columns: int) -> None:
        self.program = program
        self.device = program.device
        self.buffers = program.buffers
        self.columns = columns
        self.diagnostics: list[Diagnostic] = []
        self._numbers = itertools.count()

        # What lowering says of the code. Only `channels` is needed by every design.
        self.channels: dict[str, Channel] = {}
        self.touches: dict[Instruction, list[Touch]] = {}
        self.sections: dict[Instruction, Holders] = {}
        self.copies: dict[Instruction, Copy] = {}

        # What the program asks for. A herd's pin is its lowest corner, and a launch tile of 0 has no bound.
        self.is_stack_given = False
        self.pins: dict[int | model.Herd | model.Transfer, Pin] = {}
        self.regions: dict[model.Segment, Region] = {}
        self.kept_whole: set[int] = set()
        self.single_buffered: set[model.Loop | model.Herd] = set()
        self.launch_tiles: dict[model.Launch, tuple[int, ...]] = {}
        self.padded: set[model.Launch] = set()

        # What one pass leaves for later ones. `connections` are those of the configuration in hand.
        self.l1_slices: dict[int, dict[Tile, int]] = {}
        self.splits: dict[int, Split] = {}
        self.connections: list[Connection] = []
        self.dropped: set[int] = set()
        self.part_tiles: dict[tuple[int, int], Tile] = {}

    def declare(self, buffer: model.Buffer) -> tuple[int, str]:
        """Add a buffer to the Program, and return its number and its register."""
        buffer.register = f"b{len(self.buffers)}"
        self.buffers.append(buffer)
        return len(self.buffers) - 1, buffer.register

    def cores(self) -> list[Tile]:
        """The cores that the design may take, column by column."""
        first_row = 1 + self.device.memtile_rows
        rows = range(first_row, first_row + self.device.core_rows)
        return list(itertools.product(range(self.columns), rows))

    def buffer_numbers(self) -> dict[str, int]:
        return {buffer.register: number for number, buffer in enumerate(self.buffers)}

    def copy_around(self, site: Site) -> tuple[int, ...]:
        """Which copy of each unrolled segment an instruction is in."""
        return tuple(self.copies[parent].number for parent in site.parents if parent in self.copies)

    def register(self, stem: str) -> str:
        return f"{stem}{next(self._numbers)}"

    def level(self, view: model.View) -> model.Level:
        return self.buffers[view.buffers[0]].level

    def report(self, diagnostic: Diagnostic) -> None:
        """Keep a warning or a note, once, however many copies of its op there are."""
        if diagnostic not in self.diagnostics:
            self.diagnostics.append(diagnostic)


class Site(NamedTuple):
    """An instruction in its place. `guards` are the conditions that hold whenever it runs."""

    instruction: Instruction
    block: list[Instruction]
    parents: tuple[Instruction, ...]
    guards: tuple[Expr, ...]
    ranges: Ranges

    @property
    def transfer(self) -> model.Transfer:
        assert isinstance(self.instruction, model.Transfer)
        return self.instruction

    @property
    def herd(self) -> model.Herd | None:
        return next((parent for parent in self.parents if isinstance(parent, model.Herd)), None)

    @property
    def loops(self) -> list[model.Loop]:
        return [parent for parent in self.parents if isinstance(parent, model.Loop)]

    @property
    def segment(self) -> model.Segment | None:
        segments = (parent for parent in self.parents if isinstance(parent, model.Segment))
        return next((segment for segment in segments if segment.name), None)

    def issuers(self) -> Iterator[tuple[Tile | None, dict[str, Expr]]]:
        """Each core that may get here, with its ids. Outside a herd, the controller."""
        herd = self.herd
        if herd is None:
            yield from [(None, {})] if may_hold(self.guards, {}) else []
        else:
            for position, ids in where_may_hold(self.guards, tuple(herd.ids), tuple(herd.shape)):
                yield herd.cores[position], dict(zip(herd.ids, ids, strict=True))

    def replace(self, *instructions: Instruction) -> None:
        at = self.block.index(self.instruction)
        self.block[at : at + 1] = instructions


@functools.lru_cache(maxsize=1024)
def where_may_hold(
    guards: tuple[Expr, ...], names: tuple[str, ...], shape: tuple[int, ...]
) -> list[tuple[int, tuple[int, ...]]]:
    """The position and the ids of each point of a grid that may pass some guards. Many ops stand under the same."""
    grid = enumerate(itertools.product(*map(range, shape)))
    return [(at, ids) for at, ids in grid if may_hold(guards, dict(zip(names, ids, strict=True)))]


def may_hold(guards: tuple[Expr, ...], values: dict[str, Expr]) -> bool:
    return all(ex.substitute(guard, values) != 0 for guard in guards)


def sites(
    block: list[Instruction],
    parents: tuple[Instruction, ...] = (),
    guards: tuple[Expr, ...] = (),
    ranges: Ranges = _NO_RANGES,
) -> Iterator[Site]:
    """Every instruction in program order, parents first."""
    for instruction in list(block):
        yield Site(instruction, block, parents, guards, ranges)
        inner = dict(ranges)
        if isinstance(instruction, model.Loop):
            values = loop_range(instruction.lower, instruction.upper, instruction.step, ranges)
            inner |= {} if values is None else {instruction.variable: values}
        elif isinstance(instruction, model.Herd | model.Launch):
            grid = zip(instruction.ids, instruction.shape, strict=True)
            inner |= {name: range(size) for name, size in grid if isinstance(size, int)}
        for position, body in enumerate(model.bodies(instruction)):
            holds = guards
            if isinstance(instruction, model.If):
                holds += (ex.apply("==", instruction.condition, 0) if position else instruction.condition,)
            yield from sites(body, (*parents, instruction), holds, inner)


def transfers(configuration: Configuration) -> list[Site]:
    return [site for site in sites(configuration.body) if isinstance(site.instruction, model.Transfer)]


def users_of(configuration: Configuration) -> dict[int, list[Site]]:
    """The instructions that read or write each buffer, in program order."""
    found: dict[int, list[Site]] = {}
    for site in sites(configuration.body):
        used = (number for operand in model.operands(site.instruction) for number in operand.view.buffers)
        for number in dict.fromkeys(used):
            found.setdefault(number, []).append(site)
    return found


def allocations(configuration: Configuration) -> dict[int, Site]:
    every = sites(configuration.body)
    return {site.instruction.buffer: site for site in every if isinstance(site.instruction, model.Alloc)}


def returned(design: Design) -> set[int]:
    """The buffers that the function returns."""
    results = (entry for _, entry in design.program.results if isinstance(entry, model.Operand))
    return {number for result in results for number in result.view.buffers}


def written_by(instructions: Iterable[Instruction]) -> set[int]:
    accesses = (operand for instruction in instructions for operand in model.operands(instruction))
    return {number for operand in accesses if operand.writes for number in operand.view.buffers}


def stays_inside(design: Design, site: Site) -> bool:
    """Whether every address of a transfer is certain to be in its buffer."""
    view = site.transfer.view
    reach = bounds(*every_byte(view, site.ranges))
    size_bytes = min(design.buffers[number].size_bytes for number in view.buffers)
    return reach is not None and reach[0] >= 0 and reach[1] < size_bytes
