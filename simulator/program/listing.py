"""A Program as text: tile by tile, then the code of the controller and of each herd."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from herdsim.simulator.device.model import Tile
from herdsim.simulator.diagnostics import Location
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program import model
from herdsim.simulator.program.code import format_code
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.folding import Block, Folder, unrolled, without_numbers, wrapped
from herdsim.simulator.program.layout import TileProgram, configurations, tiles_of
from herdsim.simulator.program.model import (
    Buffer,
    Configuration,
    Home,
    Instruction,
    Operand,
    Program,
    Route,
    Transfer,
    View,
)
from herdsim.simulator.program.queries import part_of, type_of

_RECEIVER = re.compile(r"\[\d+\](?=: )")


class Remarks(NamedTuple):
    """Words to follow the number of a line, which is a location without its column: in core code, and at a transfer.

    Only a line's first transfer gets them, so that a share is not read as that of each.
    """

    code: Mapping[Location, str] = {}
    transfers: Mapping[Location, str] = {}


class _Untold(NamedTuple):
    """The remarks of one listing. Those of transfers go as they are used."""

    code: Mapping[Location, str]
    transfers: dict[Location, str]


def format_program(program: Program, *, fold: bool = True, remarks: Remarks = Remarks()) -> str:  # noqa: B008
    """With `fold`, the first of several tiles, rings or herds that are alike stands for them all."""
    folder = Folder(program) if fold else None
    untold = _Untold(remarks.code, dict(remarks.transfers))
    arguments = (
        f"{p.register}: {p.dtype}"
        if p.buffer is None
        else f"{program.buffers[p.buffer].name}: {type_of(program.buffers[p.buffer])}"
        for p in program.arguments
    )
    lines = [
        f"program {program.name}({', '.join(arguments)}) for {program.device.name}",
        f"passes: {', '.join(program.passes) or 'none'}",
    ]
    for record in program.kernels:
        lines += [f"native code: {', '.join(record.functions)}"] * bool(record.code)
    every = configurations(program)
    for number, configuration in enumerate(every):
        lines += ["", f"configuration {number} (line {configuration.location.line})"] * (len(every) > 1)
        tiles = (_tile(program, configuration, *pair) for pair in tiles_of(program, configuration).items())
        for block in _folded(tiles, folder):
            lines += ["", *block]
    lines += ["", "controller", *_block(program, program.body, 1, untold, folder)]
    herds = (
        _herd(program, entry, untold) for entry in model.walk(program.body) if isinstance(entry, model.Herd)
    )
    for block in _folded(herds, folder):
        lines += ["", *block]
    return "\n".join(lines)


def buffer_notes(buffer: Buffer, home: Home, copy: int) -> list[str]:
    copies = f"copy {copy + 1} of {buffer.copies}" * (buffer.copies > 1)
    return list(filter(None, ["shared" * buffer.shared, part_of(buffer, home), copies]))


def stream_name(configuration: Configuration, transfer: Transfer, route: Route) -> str:
    stream = configuration.streams[route.stream]
    fanout = f", broadcast to {len(stream.receivers)}" * (len(stream.receivers) > 1)
    return stream.name + fanout if transfer.put else stream.receivers[route.receiver]


def descriptors_text(transfer: Transfer, route: Route) -> str:
    """Lengths and steps are in the DMA's words. A cascade or an mmio end has no DMA, so its size is in bytes."""
    chain = transfer.descriptors
    if route.port.kind != "dma":
        return "no descriptor" + (f": {chain.size_bytes:,} bytes" if chain else "")
    folded = f"; {transfer.trips_per_task} trips a task" * (transfer.trips_per_task > 1)
    return f"{chain or 'descriptors made at run time'}{folded}"


def _folded(blocks: Iterable[Block], folder: Folder | None, indent: str = "  ") -> Iterator[list[str]]:
    for first, *others in folder.groups(blocks) if folder else ([block] for block in blocks):
        opening = f"and {len(others)} alike, but for names and ids:"
        names = list(dict.fromkeys(other.name for other in others))
        yield [*first.lines, *(wrapped(opening, names, indent) if others else ())]


def _herd_name(herd: model.Herd) -> str:
    return f"herd {herd.name} (line {herd.location.line})"


def _herd(program: Program, herd: model.Herd, remarks: _Untold) -> Block:
    code = list(_block(program, herd.body, 1, remarks))
    heading = f"{_herd_name(herd)} as ({', '.join(herd.ids)})"
    return Block(herd.name, [heading, *code], "\n".join([str((herd.location, herd.shape)), *code]))


def _tile(program: Program, configuration: Configuration, tile: Tile, held: TileProgram) -> Block:
    kind = program.device.kind_of(tile)
    capacity = program.device.limits(kind).memory_bytes
    use = f": {held.reserved_bytes(program.stack_bytes):,} of {capacity:,} bytes" * bool(capacity)
    lines, likeness = [f"{kind} {tile}{use}"], [kind + use]

    def add(before: str, name: str = "", after: str = "") -> None:
        lines.append(f"  {before}{name}{after}")
        likeness.append(before + without_numbers(name) + after)

    if held.herds and program.stack_bytes:
        add(f"0x00000 {program.stack_bytes:>9,}  stack")
    for buffer, home in held.buffers:
        for copy in range(buffer.copies):
            place = f"0x{home.address + copy * home.size_bytes:05x} {home.size_bytes:>9,}"
            notes = "".join(f", {note}" for note in buffer_notes(buffer, home, copy))
            add(f"{place}  {buffer.name}: {type_of(buffer)}", notes)
    for lock in held.locks:
        add("lock ", lock.name, f", from {lock.initial}")
    for port, users in sorted(held.channels.items()):
        uses = (
            (
                stream_name(configuration, transfer, route),
                transfer.location.line,
                descriptors_text(transfer, route),
            )
            for transfer, route in users
        )
        for (name, line, descriptors), count in Counter(uses).items():
            stream, comma, fanout = name.partition(", broadcast")
            add(
                f"{port}: ",
                stream,
                f"{comma}{fanout} (line {line})" + f", {count} such transfers" * (count > 1),
            )
            add(f"  {descriptors}")
    for herd in held.herds:
        ids = next(itertools.islice(itertools.product(*map(range, herd.shape)), herd.cores.index(tile), None))
        add("runs ", f"{_herd_name(herd)} as {ids}")
        likeness.append(str(herd.location))
    return Block(str(tile), lines, "\n".join(likeness))


def _text(expr: Expr) -> str:
    source = ex.to_source(expr)
    return source[1:-1] if source.startswith("(") else source


def _list(exprs: tuple[Expr, ...]) -> str:
    return f"[{', '.join(map(_text, exprs))}]"


def _view(program: Program, view: View) -> str:
    name = "|".join(program.buffers[number].name for number in view.buffers)
    start = f" + {_text(view.start_bytes)} bytes" * (view.start_bytes != 0)
    return f"{name}{start} {_list(view.offsets)} {_list(view.sizes)} {_list(view.strides)}"


def _block(
    program: Program, body: list[Instruction], depth: int, remarks: _Untold, folder: Folder | None = None
) -> Iterator[str]:
    for stretch, again in unrolled(program, body) if folder else [(range(len(body)), 0)]:
        # What comes again may have something that comes again inside it.
        write = _block if again else _instructions
        lines = list(write(program, body[stretch.start : stretch.stop], depth, remarks, folder))
        yield from lines
        if again:
            these = f"the last {len(lines)} lines" if len(lines) > 1 else "that"
            yield f"{'  ' * depth}... and {again} more like {these}, but for names, ids and offsets"


def _instructions(
    program: Program, body: list[Instruction], depth: int, remarks: _Untold, folder: Folder | None
) -> Iterator[str]:
    indent = "  " * depth
    for instruction in body:
        token, after = getattr(instruction, "token", ""), getattr(instruction, "after", ())
        line = getattr(instruction, "location", None)
        text = (
            f"{token} = " * bool(token)
            + _heading(program, instruction)
            + f" after {', '.join(after)}" * bool(after)
        )
        text += f"  # line {line.line}" if line else ""
        if isinstance(instruction, Transfer):
            text += remarks.transfers.pop(instruction.location._replace(column=0), "")
        yield indent + text
        if isinstance(instruction, model.Compute):
            yield from (f"{indent}  | {text}" for text in format_code(instruction.code, remarks.code))
        for position, inner in enumerate(
            () if isinstance(instruction, model.Herd) else model.bodies(instruction)
        ):
            yield from [f"{indent}else"] * (position > 0 and bool(inner))
            if folder and isinstance(instruction, model.Load):
                yield from _loaded(program, inner, depth + 1, remarks, folder)
            else:
                yield from _block(program, inner, depth + 1, remarks, folder)


def _loaded(
    program: Program, body: list[Instruction], depth: int, remarks: _Untold, folder: Folder
) -> Iterator[str]:
    """What begins when a design is loaded has no order, so it can be gathered."""
    indent = "  " * depth
    if allocated := sum(isinstance(entry, model.Alloc) for entry in body):
        yield (
            f"{indent}alloc the {allocated} buffers above"
            if allocated > 1
            else f"{indent}alloc the buffer above"
        )
    blocks = []
    for number, entry in enumerate(body):
        if not isinstance(entry, model.Alloc):
            lines = list(_block(program, [entry], depth, remarks))
            if isinstance(entry, model.Ring | model.Herd):
                first = lines[0].replace(entry.name, without_numbers(entry.name), 1)
                likeness = _RECEIVER.sub("", "\n".join([first, *lines[1:]]))
                blocks.append(Block(entry.name, lines, likeness))
            else:
                blocks.append(Block("", lines, str(number)))
    for lines in _folded(blocks, folder, indent + "  "):
        yield from lines


def _heading(program: Program, i: Instruction) -> str:
    def buffer(register: str) -> str:
        return next((entry.name for entry in program.buffers if entry.register == register), register)

    match i:
        case model.Assign():
            return f"{', '.join(i.registers)} = {', '.join(map(_text, i.values))}"
        case model.Await():
            return f"{i.register} = await {i.source}"
        case model.Ring():
            times = f", {_text(i.upper)} times" * (i.upper != model.FOREVER)
            return " ".join(filter(None, ("ring", i.name))) + times
        case model.Loop():
            return f"for {i.variable} from {_text(i.lower)} to {_text(i.upper)} step {_text(i.step)}"
        case model.If():
            return f"if {_text(i.condition)}"
        case model.Alloc() | model.Free():
            return f"{type(i).__name__.lower()} {buffer(i.register)}"
        case model.Acquire() | model.Release():
            verbs = ("acquire", "wait for") if isinstance(i, model.Acquire) else ("release", "set")
            names = dict.fromkeys(program.locks[use.lock].name for use in i.locks)
            return f"{verbs[i.exact]} {', '.join(names)}: {_text(i.count)}"
        case model.Transfer():
            where = i.channel + _list(i.indices) * bool(i.indices)
            where += "" if i.destination is None else f" to {_text(i.destination)}"
            return f"{'put' if i.put else 'get'} {where}: {_view(program, i.view)}" + ", ahead" * i.ahead
        case model.Compute():
            inputs = (_view(program, e.view) if isinstance(e, Operand) else _text(e) for e in i.inputs)
            return f"{', '.join(i.results)} = " * bool(i.results) + f"{i.name}({', '.join(inputs)})"
        case model.Join():
            return "wait" if i.blocking else "join"
        case model.Herd():
            return f"run {_herd_name(i)}"
        case model.Segment():
            return f"segment {i.name}" if i.name else "execute"
        case model.Launch():
            return f"launch {i.name}" + f" for {_list(i.ids)} in {_list(i.shape)}" * bool(i.ids)
    return type(i).__name__.lower()
