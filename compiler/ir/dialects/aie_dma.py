"""The explicit layer of the `aie` dialect: flows between DMA channels, and the descriptors that a channel runs."""

from herdsim.compiler.ir.dialects.aie_text import (
    IN_DEVICE,
    LAYOUT,
    ON_TILES,
    PADDING,
    are_pairs,
    at_least,
    case,
    format_number,
    format_pairs,
    format_rest,
    has_header,
    inside,
    one_of,
    parse_case,
    parse_number,
    parse_packet,
    parse_pairs,
    parse_rest,
    rest,
)
from herdsim.compiler.ir.effects import NO_EFFECTS
from herdsim.compiler.ir.literals import format_symbol
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.records import define
from herdsim.compiler.ir.rules import require
from herdsim.compiler.ir.syntax import Reader, Syntax, Writer, add_results
from herdsim.compiler.ir.types import I1, INDEX

_TILE_DMAS = ("aie.mem", "aie.memtile_dma")
_NUMBERS = ("offset", "len", "sizes", "strides")


def _parse_descriptor(reader: Reader, op: Op) -> None:
    """`(` buffer `:` type, then the numbers, by name or as releases before 1.4 list them, `)` attributes?"""
    reader.expect("(")
    buffer = reader.operand()
    reader.expect(":")
    reader.check_type(buffer, reader.type())
    numbers: dict[str, list[Value | int]] = {name: [] for name in _NUMBERS}
    while reader.accept(","):
        if reader.peek() != "[":
            numbers["len" if numbers["offset"] else "offset"] = [reader.integer()]
        elif reader.peek(2) == PADDING[0]:
            op.attributes["pad_dimensions"] = parse_pairs(reader, PADDING)
        else:
            layout = parse_pairs(reader, LAYOUT)
            numbers |= {"sizes": [size for size, _ in layout], "strides": [stride for _, stride in layout]}
    for name in _NUMBERS:
        if reader.accept(name):
            reader.expect("=")
            listed = name in ("sizes", "strides")
            numbers[name] = (
                reader.enclosed("[", lambda: parse_number(reader)) if listed else [parse_number(reader)]
            )
    if reader.accept("pad"):
        op.attributes["pad_dimensions"] = parse_pairs(reader, PADDING)
    reader.expect(")")
    parse_rest(reader, op)
    op.segments = [0] * (1 + len(numbers))
    op.set_group("buffer", buffer)
    for name, entries in numbers.items():
        op.set_group(name, entries)


def _print_descriptor(writer: Writer, op: Op) -> str:
    buffer = op.operands[0]
    text = f"({writer.value(buffer)} : {buffer.type}"
    for name in _NUMBERS:
        if entries := ", ".join(format_number(writer, entry) for entry in op.mixed(name)):
            text += f" {name} = [{entries}]" if name in ("sizes", "strides") else f" {name} = {entries}"
    if padding := op.attr("pad_dimensions"):
        text += f" pad {format_pairs(padding, PADDING)}"
    return f"{text}){format_rest(op, ' '.join(['pad_dimensions', *(f'static_{name}' for name in _NUMBERS)]))}"


def _descriptor(op: Op) -> None:
    offset, length, sizes, strides = (len(op.mixed(name)) for name in _NUMBERS)
    require(offset <= 1 and length <= 1, "needs at most one offset and one length")
    require(sizes == strides, f"has {sizes} size(s) but {strides} stride(s)")
    require(are_pairs(op.attr("pad_dimensions", ())), "needs pairs of integers as its padding")


def _parse_channel(reader: Reader, op: Op) -> None:
    """`(` direction `,` number"""
    reader.expect("(")
    op.attributes["channel_dir"] = parse_case(reader)
    reader.expect(",")
    op.attributes["channel_index"] = reader.integer()
    add_results(op, [I1])


def _parse_start(reader: Reader, op: Op) -> None:
    """channel `,` first-descriptor `,` next-start (`,` `repeat_count` `=` integer)? `)` attributes?"""
    _parse_channel(reader, op)
    for _ in range(2):
        reader.expect(",")
        op.successors = [*op.successors, reader.successor()]
    if reader.accept(","):
        reader.expect("repeat_count", "=")
        op.attributes["repeat_count"] = reader.integer()
    reader.expect(")")
    parse_rest(reader, op)


def _print_start(writer: Writer, op: Op) -> str:
    parts = [op.attr("channel_dir"), str(op.attr("channel_index")), *map(writer.successor, op.successors)]
    parts += [f"repeat_count = {op.attr('repeat_count')}"] if op.attr("repeat_count") else []
    return f"({', '.join(parts)}){format_rest(op, 'channel_dir channel_index repeat_count')}"


def _parse_dma(reader: Reader, op: Op) -> None:
    """channel `)` attributes? `[` a region for each descriptor `]`"""
    _parse_channel(reader, op)
    reader.expect(")")
    parse_rest(reader, op)
    reader.enclosed("[", lambda: reader.region(op))


def _print_dma(writer: Writer, op: Op) -> str:
    head = f"({op.attr('channel_dir')}, {op.attr('channel_index')}){format_rest(op, 'channel_dir channel_index')}"
    return f"{head} [{', '.join(map(writer.region, op.blocks))}]"


def _parse_port(reader: Reader, op: Op) -> None:
    """`<` tile `,` bundle `:` channel `>` attributes?"""
    reader.expect("<")
    op.operands = [reader.operand()]
    reader.expect(",")
    op.attributes["bundle"] = parse_case(reader)
    reader.expect(":")
    op.attributes["channel"] = reader.integer()
    reader.expect(">")
    parse_rest(reader, op)


def _print_port(writer: Writer, op: Op) -> str:
    port = f"{writer.values(op.operands)}, {op.attr('bundle')} : {op.attr('channel')}"
    return f"<{port}>{format_rest(op, 'bundle channel')}"


def _parse_allocation(reader: Reader, op: Op) -> None:
    """name `(` tile `,` direction `,` channel (`,` packet)? `)`. Older text has a column last, and no tile."""
    op.attributes["sym_name"] = reader.symbol()
    reader.expect("(")
    op.operands = reader.operands()
    if op.operands:
        reader.expect(",")
    op.attributes["channel_dir"] = parse_case(reader)
    reader.expect(",")
    op.attributes["channel_index"] = reader.integer()
    if not op.operands:
        reader.expect(",")
        op.attributes["col"] = reader.integer()
    if reader.accept(","):
        op.attributes["packet"] = parse_packet(reader)
    reader.expect(")")
    parse_rest(reader, op)


def _print_allocation(writer: Writer, op: Op) -> str:
    channel = f"{op.attr('channel_dir')}, {op.attr('channel_index')}"
    place = f"{writer.values(op.operands)}, {channel}" if op.operands else f"{channel}, {op.attr('col')}"
    shown = "sym_name channel_dir channel_index col"
    return f" {format_symbol(op.attr('sym_name'))}({place}){format_rest(op, shown)}"


_CHANNEL = one_of("channel_dir", "MM2S", "S2MM"), at_least(0, "channel_index", "repeat_count")
_CHANNEL_ATTRIBUTES = "channel_dir:string channel_index:integer repeat_count?:integer pad_value?:integer"
_FLOW_ATTRIBUTES = "source_bundle:string source_channel:integer dest_bundle:string dest_channel:integer"

# fmt: off
define("aie.flow", "index index", ON_TILES, IN_DEVICE, attributes=_FLOW_ATTRIBUTES, effects=NO_EFFECTS,
    syntax="($source, <from> : <integer source_channel>, $dest, <to> : <integer dest_channel>) {}",
    own={"from": case("source_bundle"), "to": case("dest_bundle")})
define("aie.packet_flow", "", IN_DEVICE, attributes="ID:integer", blocks=1, ends_with="aie.end?",
    effects=NO_EFFECTS, syntax="(<integer ID>) <region> <rest>", own={"rest": rest("ID")},
    harmless="priority_route")
define("aie.packet_source packet_dest", "index", ON_TILES, inside("aie.packet_flow"),
    attributes="bundle:string channel:integer", effects=NO_EFFECTS, syntax=Syntax(_parse_port, _print_port))
define("aie.cascade_flow", "index index", ON_TILES, effects=NO_EFFECTS, syntax="($source, $dest) {}")
define("aie.shim_dma_allocation", "index?", ON_TILES, IN_DEVICE, *_CHANNEL, has_header,
    lambda op: require(op.operands or "col" in op.attributes, "needs a tile"),
    attributes="sym_name:string channel_dir:string channel_index:integer col?:integer", effects=NO_EFFECTS,
    syntax=Syntax(_parse_allocation, _print_allocation))
define("aie.mem memtile_dma", "index -> index", ON_TILES, IN_DEVICE, blocks=1, jumps=True,
    syntax="($tile) <region> {}", result=lambda op: INDEX)
define("aie.dma_start", "-> i1?", *_CHANNEL, inside(*_TILE_DMAS), successors=2,
    attributes=_CHANNEL_ATTRIBUTES, terminator=True, syntax=Syntax(_parse_start, _print_start),
    harmless="repeat_count")
define("aie.dma", "-> i1?", *_CHANNEL, inside(*_TILE_DMAS), attributes=_CHANNEL_ATTRIBUTES, blocks=None,
    syntax=Syntax(_parse_dma, _print_dma),
    harmless="repeat_count")
define("aie.next_bd", "", terminator=True, successors=1, syntax="<successor 0> {}")
define("aie.dma_bd", "buffer:memref " + " ".join(f"{name}:mixed_integers" for name in _NUMBERS),
    _descriptor, has_header, at_least(0, "bd_id"), attributes="bd_id?:integer",
    syntax=Syntax(_parse_descriptor, _print_descriptor),
    harmless="bd_id next_bd_id burst_length")
define("aie.dma_bd_packet", "", attributes="packet_type:integer packet_id:integer", effects=NO_EFFECTS,
    syntax="(<integer packet_type>, <integer packet_id>) {}",
    harmless="packet_type")
# fmt: on
