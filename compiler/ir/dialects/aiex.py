"""mlir-aie's `aiex` dialect: what a runtime sequence tells the shims and the tiles to do."""

from herdsim.compiler.ir.dialects.aie_text import (
    at_least,
    format_number,
    format_rest,
    has_header,
    inside,
    made_by,
    one_of,
    parse_case,
    parse_number,
    parse_packet,
    parse_rest,
    rest,
)
from herdsim.compiler.ir.effects import Effects
from herdsim.compiler.ir.literals import format_symbol
from herdsim.compiler.ir.ops import Op, Value, constant_of
from herdsim.compiler.ir.records import define
from herdsim.compiler.ir.rules import require
from herdsim.compiler.ir.syntax import Reader, Syntax, Writer, add_results
from herdsim.compiler.ir.types import INDEX

_PATTERN = ("offsets", "sizes", "strides")
_SYNC = ("column", "row", "direction", "channel", "column_num", "row_num")


def _parse_memcpy(reader: Reader, op: Op) -> None:
    """`(` memref offsets sizes strides (`,` `packet` `=` header)? `)` attributes `:` type"""
    reader.expect("(")
    while reader.peek().isdigit():  # Older text begins with a column and a row, which nothing reads.
        reader.integer()
        reader.expect(",")
    memref = reader.operand()
    op.segments = [0] * (1 + len(_PATTERN))
    op.set_group("memref", memref)
    for name in _PATTERN:
        op.set_group(name, reader.enclosed("[", lambda: parse_number(reader)))
    if reader.accept(","):
        reader.expect("packet", "=")
        op.attributes["packet"] = parse_packet(reader)
    reader.expect(")")
    parse_rest(reader, op)
    reader.expect(":")
    reader.check_type(memref, reader.type())


def _print_memcpy(writer: Writer, op: Op) -> str:
    memref = op.operands[0]
    lists = "".join(f"[{writer.mixed(op.group(name), op.attr(f'static_{name}'))}]" for name in _PATTERN)
    shown = " ".join(f"static_{name}" for name in _PATTERN)
    return f"({writer.value(memref)}{lists}){format_rest(op, shown)} : {memref.type}"


def _memcpy(op: Op) -> None:
    require(
        all(len(op.mixed(name)) == 4 for name in _PATTERN), "needs four offsets, four sizes and four strides"
    )


def _parse_task(reader: Reader, op: Op) -> None:
    """(name | `(` tile `,` direction `,` channel (`,` header)? `)`) (`repeat` value `:` type)? region attributes?"""
    if op.name == "aiex.dma_configure_task_for":
        op.attributes["alloc"] = reader.symbol()
    else:
        reader.expect("(")
        op.operands = [reader.operand()]
        reader.expect(",")
        op.attributes["direction"] = parse_case(reader)
        reader.expect(",")
        op.attributes["channel"] = reader.integer()
        if reader.accept(","):
            op.attributes["packet"] = parse_packet(reader)
        reader.expect(")")
    if reader.accept("repeat"):
        op.operands.append(reader.operand())
        reader.expect(":")
        reader.types_of(op.operands[-1:])
    reader.region(op)
    parse_rest(reader, op)
    add_results(op, [INDEX])


def _print_task(writer: Writer, op: Op) -> str:
    if op.name == "aiex.dma_configure_task_for":
        text, repeats = f" {format_symbol(op.attr('alloc'))}", op.operands
    else:
        tile, *repeats = op.operands
        text = f"({writer.value(tile)}, {op.attr('direction')}, {op.attr('channel')})"
    text += "".join(f" repeat {writer.value(count)} : {count.type}" for count in repeats)
    return f"{text} {writer.region(op.body)}{format_rest(op, 'alloc direction channel')}"


def _parse_sync(reader: Reader, op: Op) -> None:
    """Six numbers, as attributes or, from release 1.4 on, as constants: `(` values `)` `:` types"""
    values = reader.enclosed("(", reader.operand) if reader.peek() == "(" else []
    parse_rest(reader, op)
    if values:
        reader.expect(":")
        reader.types_of(values)
    for name, value in zip(_SYNC, values, strict=False):
        if constant_of(value) is None:
            raise reader.reject(
                f"{op.name} with a {name} that is not a constant is not modelled", code="unsupported"
            )
        op.attributes[name] = constant_of(value)


def _parse_write(reader: Reader, op: Op) -> None:
    """`(` buffer `,` index `,` number `)` attributes? (`:` type)?"""
    reader.expect("(")
    op.attributes["buffer"] = reader.symbol()
    reader.expect(",")
    op.attributes["index"] = reader.integer()
    reader.expect(",")
    number = parse_number(reader)
    reader.expect(")")
    parse_rest(reader, op)
    if isinstance(number, Value):
        op.operands = [number]
        reader.expect(":")
        reader.types_of(op.operands)
    else:
        op.attributes["value"] = number


def _print_write(writer: Writer, op: Op) -> str:
    number = format_number(writer, op.operands[0] if op.operands else op.attr("value"))
    text = f"({format_symbol(op.attr('buffer'))}, {op.attr('index')}, {number})"
    return text + format_rest(op, "buffer index value") + "".join(f" : {v.type}" for v in op.operands)


def _write(op: Op) -> None:
    require(len(op.operands) + ("value" in op.attributes) == 1, "needs one value to write")


_IN_SEQUENCE = inside("aie.runtime_sequence")
_TASK = _IN_SEQUENCE, has_header, at_least(0, "repeat_count")
_SYNCHRONISES = Effects(synchronises=True)

# fmt: off
define("aiex.npu.dma_memcpy_nd", "memref:memref offsets:mixed_integers sizes:mixed_integers strides:mixed_integers",
    _IN_SEQUENCE, _memcpy, has_header, at_least(0, "id"), attributes="metadata:any id:integer",
    syntax=Syntax(_parse_memcpy, _print_memcpy),
    harmless="burst_length issue_token")
define("aiex.npu.dma_wait", "", _IN_SEQUENCE, attributes="symbol:any", effects=_SYNCHRONISES,
    syntax="<rest>", own={"rest": rest()})
define("aiex.npu.sync", "", _IN_SEQUENCE, effects=_SYNCHRONISES,
    attributes="column:integer row:integer direction:integer channel:integer column_num?:integer row_num?:integer",
    syntax=Syntax(_parse_sync, lambda writer, op: format_rest(op)))
define("aiex.npu.rtp_write", "integer?", _IN_SEQUENCE, _write, at_least(0, "index"), effects=_SYNCHRONISES,
    attributes="buffer:any index:integer value?:integer", syntax=Syntax(_parse_write, _print_write))
define("aiex.set_lock", "index", _IN_SEQUENCE, made_by("aie.lock"), at_least(0, "value"),
    attributes="value:integer", effects=_SYNCHRONISES, syntax="($lock, <integer value>) {}")
define("aiex.dma_configure_task_for", "integer? -> index", *_TASK, blocks=1, jumps=True,
    attributes="alloc:any repeat_count?:integer", syntax=Syntax(_parse_task, _print_task))
define("aiex.dma_configure_task", "index integer? -> index", *_TASK, one_of("direction", "MM2S", "S2MM"),
    made_by("aie.tile", "aie.logical_tile", operands=slice(1)), blocks=1, jumps=True,
    attributes="direction:string channel:integer repeat_count?:integer", syntax=Syntax(_parse_task, _print_task),
    harmless="packet")
define("aiex.dma_start_task dma_await_task dma_free_task", "index", _IN_SEQUENCE, effects=_SYNCHRONISES,
    syntax="($task) {}")
# fmt: on
