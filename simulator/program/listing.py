"""A Program as text: tile by tile, then the code of the controller and of each herd."""

import itertools
from collections.abc import Iterator

from herdsim.simulator.device.model import Tile
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program import model
from herdsim.simulator.program.code import format_code
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.layout import TileProgram, configurations, tiles_of
from herdsim.simulator.program.model import Configuration, Instruction, Operand, Program, View
from herdsim.simulator.program.queries import type_of


def format_program(program: Program) -> str:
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
        for tile, held in tiles_of(program, configuration).items():
            lines += ["", *_tile(program, configuration, tile, held)]
    lines += ["", "controller", *_block(program, program.body, 1)]
    for herd in (entry for entry in model.walk(program.body) if isinstance(entry, model.Herd)):
        lines += ["", f"{_herd_name(herd)} as ({', '.join(herd.ids)})", *_block(program, herd.body, 1)]
    return "\n".join(lines)


def _herd_name(herd: model.Herd) -> str:
    return f"herd {herd.name} (line {herd.location.line})"


def _tile(program: Program, configuration: Configuration, tile: Tile, held: TileProgram) -> Iterator[str]:
    kind = program.device.kind_of(tile)
    capacity = program.device.limits(kind).memory_bytes
    yield f"{kind} {tile}" + f": {held.reserved_bytes(program.stack_bytes):,} of {capacity:,} bytes" * bool(
        capacity
    )
    if held.herds and program.stack_bytes:
        yield f"  0x00000 {program.stack_bytes:>9,}  stack"
    for buffer, home in held.buffers:
        notes = ["shared"] * buffer.shared + ["a part"] * (home.size_bytes < buffer.size_bytes)
        for copy in range(buffer.copies):
            remarks = "".join(
                f", {note}" for note in notes + [f"copy {copy + 1} of {buffer.copies}"] * (buffer.copies > 1)
            )
            address = home.address + copy * home.size_bytes
            yield f"  0x{address:05x} {home.size_bytes:>9,}  {buffer.name}: {type_of(buffer)}{remarks}"
    for lock in held.locks:
        yield f"  lock {lock.name}, from {lock.initial}"
    for port, users in sorted(held.channels.items()):
        for transfer, route in users:
            stream = configuration.streams[route.stream]
            name = stream.name if transfer.put else stream.receivers[route.receiver]
            fanout = f", broadcast to {len(stream.receivers)}" * (transfer.put and len(stream.receivers) > 1)
            folded = f"; {transfer.trips_per_task} trips a task" * (transfer.trips_per_task > 1)
            yield f"  {port}: {name}{fanout} (line {transfer.location.line})"
            yield f"    {transfer.descriptors or 'descriptors made at run time'}{folded}"
    for herd in held.herds:
        ids = next(itertools.islice(itertools.product(*map(range, herd.shape)), herd.cores.index(tile), None))
        yield f"  runs {_herd_name(herd)} as {ids}"


def _text(expr: Expr) -> str:
    source = ex.to_source(expr)
    return source[1:-1] if source.startswith("(") else source


def _list(exprs: tuple[Expr, ...]) -> str:
    return f"[{', '.join(map(_text, exprs))}]"


def _view(program: Program, view: View) -> str:
    name = "|".join(program.buffers[number].name for number in view.buffers)
    start = f" + {_text(view.start_bytes)} bytes" * (view.start_bytes != 0)
    return f"{name}{start} {_list(view.offsets)} {_list(view.sizes)} {_list(view.strides)}"


def _block(program: Program, body: list[Instruction], depth: int) -> Iterator[str]:
    indent = "  " * depth
    for instruction in body:
        token, after = getattr(instruction, "token", ""), getattr(instruction, "after", ())
        line = getattr(instruction, "location", None)
        text = (
            f"{token} = " * bool(token)
            + _heading(program, instruction)
            + f" after {', '.join(after)}" * bool(after)
        )
        yield indent + text + (f"  # line {line.line}" if line else "")
        if isinstance(instruction, model.Compute):
            yield from (f"{indent}  | {text}" for text in format_code(instruction.code))
        for position, inner in enumerate(
            () if isinstance(instruction, model.Herd) else model.bodies(instruction)
        ):
            yield from [f"{indent}else"] * (position > 0 and bool(inner))
            yield from _block(program, inner, depth + 1)


def _heading(program: Program, i: Instruction) -> str:
    def buffer(register: str) -> str:
        return next((entry.name for entry in program.buffers if entry.register == register), register)

    match i:
        case model.Assign():
            return f"{', '.join(i.registers)} = {', '.join(map(_text, i.values))}"
        case model.Await():
            return f"{i.register} = await {i.source}"
        case model.Ring():
            return " ".join(filter(None, ("ring", i.name))) + f", {_text(i.upper)} times" * (
                i.upper != model.FOREVER
            )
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
