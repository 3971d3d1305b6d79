"""The AIR dialect."""

from herdsim.compiler.ir import syntax
from herdsim.compiler.ir.effects import NO_EFFECTS, Effects, shaped, trailing_arguments
from herdsim.compiler.ir.ops import Op, Value, constant_of
from herdsim.compiler.ir.records import define
from herdsim.compiler.ir.rules import Malformed, alike, body, require, types_of
from herdsim.compiler.ir.syntax import Reader, Syntax, Writer
from herdsim.compiler.ir.types import INDEX, TOKEN, MemRefType, OpaqueType

_GRID_KEYWORDS = {"air.herd": "tile", "air.segment": "unroll"}
_CHANNEL_TYPES = ("dma_stream", "dma_packet", "cascade", "mmio")


def _parse_grid(reader: Reader, op: Op) -> tuple[list[syntax.Argument], list[Value]]:
    """keyword `(` ids `)` `in` bindings"""
    keyword = _GRID_KEYWORDS.get(op.name)
    if keyword and not reader.accept(keyword):
        if op.name == "air.herd":
            raise reader.expected("'tile'")
        return [], []
    ids = reader.enclosed("(", reader.new_name)
    reader.expect("in")
    arguments, sizes = syntax.parse_bindings(reader)
    reader.check_types(sizes, [INDEX] * len(sizes))
    if len(ids) != len(sizes):
        raise reader.reject(f"{op.name} has {len(ids)} id(s) but {len(sizes)} size(s)")
    return [*((name, INDEX) for name in ids), *arguments], sizes


def _parse_hierarchy(reader: Reader, op: Op) -> None:
    """name? async (`universe(` value `)`)? grid (`args` bindings `:` types)? attributes? region"""
    syntax.parse_name(reader, op)
    groups = [syntax.parse_dependencies(reader, op)]
    if op.name == "air.rank":
        groups.append(reader.enclosed("(", reader.operand) if reader.accept("universe") else [])
    grid, sizes = _parse_grid(reader, op)
    arguments, operands = syntax.parse_bindings(reader) if reader.accept("args") else ([], [])
    if operands:
        reader.expect(":")
        # Upstream ignores types that are left over, and some of its programs have them.
        reader.check_types(operands, reader.separated(reader.type)[: len(operands)])
    syntax.set_groups(op, *groups, sizes, operands)
    reader.attributes(op, "attributes")
    if reader.peek() == "{" or "sym_name" not in op.attributes:
        reader.region(op, grid + arguments)
    else:  # Upstream prints no region for an op that has a name and an empty body.
        reader.terminate(op, reader.empty_region(op, [type for _, type in grid + arguments]), op.location)


def _print_hierarchy(writer: Writer, op: Op) -> str:
    sizes, operands, arguments = op.group("sizes"), op.group("operands"), op.body.args
    rank = len(sizes)
    text = syntax.name_of(op) + syntax.dependencies(writer, op)
    if op.name == "air.rank" and op.group("universe"):
        text += f" universe({writer.values(op.group('universe'))})"
    if rank or op.name != "air.segment":
        keyword = f" {_GRID_KEYWORDS[op.name]}" if op.name in _GRID_KEYWORDS else ""
        text += f"{keyword} ({', '.join(writer.define(arguments[:rank]))})"
        text += f" in {syntax.bindings(writer, arguments[rank : 2 * rank], sizes, '=')}"
    if operands:
        text += f" args{syntax.bindings(writer, arguments[2 * rank :], operands, '=')} : {syntax.type_list(operands)}"
    return f"{text}{writer.attributes(op, ['sym_name'], 'attributes')} {writer.region(op.body)}"


def _hierarchy(op: Op) -> None:
    body(op, op.body, [INDEX] * (2 * len(op.group("sizes"))) + types_of(op.group("operands")), [])


def _passing_operands(op: Op) -> Effects:
    return Effects(aliases=trailing_arguments(op, len(op.group("operands"))), regions="isolated")


def _parse_execute(reader: Reader, op: Op) -> None:
    """(`[` tokens `]`)? (`->` types)? region attributes?"""
    syntax.set_groups(op, reader.enclosed("[", reader.operand) if reader.peek() == "[" else [])
    syntax.add_results(op, [TOKEN])
    syntax.parse_arrow(reader, op)
    reader.region(op)
    reader.attributes(op)


def _print_execute(writer: Writer, op: Op) -> str:
    tokens = f" [{writer.values(op.operands)}]" if op.operands else ""
    return f"{tokens}{syntax.arrow(op.results[1:])} {writer.region(op.body)}{writer.attributes(op)}"


def _execute(op: Op) -> None:
    body(op, op.body, [], types_of(op.results[1:]))


def _parse_custom(reader: Reader, op: Op) -> None:
    """name? async (`operands` `(` values `)` `:` types)? (`attributes` dictionary)?"""
    syntax.parse_name(reader, op)
    tokens = syntax.parse_dependencies(reader, op)
    operands = reader.enclosed("(", reader.operand) if reader.accept("operands") else []
    if operands:
        reader.expect(":")
        reader.types_of(operands)
    syntax.set_groups(op, tokens, operands)
    reader.attributes(op, "attributes")


def _print_custom(writer: Writer, op: Op) -> str:
    operands = op.group("operands")
    listed = f" operands ({writer.values(operands)}) : {syntax.type_list(operands)}" if operands else ""
    return (
        syntax.name_of(op)
        + syntax.dependencies(writer, op)
        + listed
        + writer.attributes(op, ["sym_name"], "attributes")
    )


class Respelt(str):
    """A channel type that was written as older versions of MLIR-AIR spell it, without its prefix."""


def _finish_channel(op: Op) -> None:
    op.attributes.setdefault("size", ())
    if op.attributes.get("channel_type") in _CHANNEL_TYPES:
        op.attributes["channel_type"] = Respelt(f"npu_{op.attributes['channel_type']}")


def _channel(op: Op) -> None:
    size, shape = op.attr("size", ()), op.attr("broadcast_shape")
    kind = op.attr("channel_type", "npu_dma_stream")
    if kind.removeprefix("npu_") not in _CHANNEL_TYPES and kind != "gpu_symmetric_heap":
        hint = f"use one of {', '.join(f'npu_{name}' for name in _CHANNEL_TYPES)}"
        raise Malformed(f"has the unknown channel_type {kind!r}", hint)
    require(min(size, default=0) >= 0, f"cannot have the size {list(size)}")
    if shape is not None:
        fits = len(size) == len(shape) and all(a == b or a == 1 < b for a, b in zip(size, shape, strict=True))
        hint = "give both as many dimensions, and make each size 1 or equal to its broadcast size"
        require(fits, f"cannot broadcast the size {list(size)} to {list(shape)}", hint)


def _patterns(op: Op) -> None:
    for side in ("dst", "src"):
        sizes, strides = op.attr(f"static_{side}_sizes", ()), op.attr(f"static_{side}_strides", ())
        if len(sizes) != len(strides):
            message = f"has {len(sizes)} {side} size(s) but {len(strides)} stride(s)"
            raise Malformed(message, "give one stride for each size")
    if "pad_before" in op.attributes or "pad_after" in op.attributes:
        before, after = op.attr("pad_before"), op.attr("pad_after")
        paired = before is not None and after is not None and len(before) == len(after)
        require(paired, "needs both pad_before and pad_after, of one length")
        require(min(before + after, default=0) >= 0, "cannot have negative padding")


def _covers(op: Op, side: str) -> bool:
    """Whether one side of a transfer certainly reaches every element of its buffer."""
    offsets, sizes, strides = (
        [constant_of(entry) for entry in op.mixed(f"{side}_{part}")]
        for part in ("offsets", "sizes", "strides")
    )
    if any(offset != 0 for offset in offsets) or None in sizes + strides or len(sizes) != len(strides):
        return False
    reached = 1
    for stride, size in sorted(zip(strides, sizes, strict=True)):
        if size != 1 and stride != reached:
            return False
        reached *= size
    type = op.group(side)[0].type
    is_plain = isinstance(type, MemRefType) and type.is_static and type.layout is None
    return not sizes or (is_plain and reached == type.size)


def _receiving(op: Op) -> Effects:
    buffers = shaped(op)
    return Effects(buffers[1:], buffers[:1], buffers[:1] if _covers(op, "dst") else ())


def _sides(template: str) -> list[str]:
    """What a record says of a transfer's destination and of its source. `@` stands for the side."""
    return [template.replace("@", side) for side in ("dst", "src")]


_DST, _SRC = _sides("@:anymemref @_offsets:mixed @_sizes:mixed @_strides:mixed")
_DST_TEXT, _SRC_TEXT = _sides("$@<mixed @_offsets> <mixed @_sizes> <mixed @_strides>")
_DST_VALUES, _SRC_VALUES = _sides(
    "@:buffer dynamic_@_offsets:indices dynamic_@_sizes:indices dynamic_@_strides:indices"
)
_DST_NUMBERS, _SRC_NUMBERS = _sides("static_@_offsets:dense static_@_sizes:dense static_@_strides:dense")
_PADDING = "pad_before?:integers pad_after?:integers"
_PADDING_ARGUMENTS = "pad_before:dense32? pad_after:dense32?"
_ASYNC = "async_token:token_type async_dependencies:tokens"
_ON_CHANNEL = f"{_ASYNC} chan_name:symbol indices:indices"


# fmt: off
def _define_hierarchy(kind: str, argument: str = "", group: str = "") -> None:
    define(f"air.{kind}", f"dependencies:token* {group} sizes:index* operands:any* -> token?", _hierarchy,
        attributes="sym_name?:string link_with?:string", effects=_passing_operands,
        blocks=1, ends_with=f"air.{kind}_terminator?", isolated=True,
        syntax=Syntax(_parse_hierarchy, _print_hierarchy),
        builder=f"{_ASYNC} sym_name:string? {argument} sizes:indices {kind}_operands:values body:region")
    define(f"air.{kind}_terminator", "", terminator=True, syntax="{}", effects=NO_EFFECTS, builder="")


_define_hierarchy("rank", "universe?", "universe:any?")
_define_hierarchy("launch")
_define_hierarchy("segment")
_define_hierarchy("herd", "link_with:string?")
define("air.execute", "dependencies:token* -> token any*", _execute, effects=Effects(regions="once"),
    blocks=1, ends_with="air.execute_terminator?",
    syntax=Syntax(_parse_execute, _print_execute), segments=lambda count: (count,),
    builder="async_token:type results_:types async_dependencies:tokens region:region")
define("air.execute_terminator", "any*", terminator=True, effects=NO_EFFECTS,
    syntax=syntax.YIELD, builder="results_:values")
define("air.wait_all", "dependencies:token* -> token?", effects=NO_EFFECTS,
    syntax="<async> {}", segments=lambda count: (count,), builder=_ASYNC)
define("air.custom", "dependencies:token* operands:any* -> token?", attributes="sym_name?:string",
    harmless="symbol",
    syntax=Syntax(_parse_custom, _print_custom), builder=f"{_ASYNC} symbol:symbol? custom_operands:values")
define("air.dma_memcpy_nd", f"dependencies:token* {_DST} {_SRC} -> token?", _patterns,
    attributes=f"{_PADDING} src_rank?:any dst_rank?:any", effects=_receiving,
    syntax=f"<async> ({_DST_TEXT}, {_SRC_TEXT}) {{}} : (<type dst>, <type src>)",
    builder=f"{_ASYNC} {_DST_VALUES} {_SRC_VALUES} {_DST_NUMBERS} {_SRC_NUMBERS} {_PADDING_ARGUMENTS}"
        " src_rank:int? dst_rank:int?")
define("air.channel", "", _channel, effects=NO_EFFECTS,
    attributes="sym_name:string size:integers broadcast_shape?:integers channel_type?:string"
        " buffer_resources?:integer packet_ids?:any keep_pkt_header?:any",
    syntax="<name sym_name> <attribute size> {}", finish=_finish_channel,
    builder="sym_name:string size:ints? channel_type:string?")
define("air.channel.put", f"dependencies:token* indices:index* {_SRC} dest:index? -> token?", _patterns,
    attributes=f"chan_name:symbol {_PADDING}", effects=lambda op: Effects(reads=shaped(op)),
    syntax=f"<async> <symbol chan_name>[$indices*] ({_SRC_TEXT}) <?dest($dest)?> {{}} : (<type src>)",
    builder=f"{_ON_CHANNEL} {_SRC_VALUES} dest:index? {_SRC_NUMBERS} {_PADDING_ARGUMENTS}")
define("air.channel.get", f"dependencies:token* indices:index* {_DST} -> token?", _patterns,
    attributes=f"chan_name:symbol {_PADDING}", effects=_receiving,
    syntax=f"<async> <symbol chan_name>[$indices*] ({_DST_TEXT}) {{}} : (<type dst>)",
    builder=f"{_ON_CHANNEL} {_DST_VALUES} {_DST_NUMBERS} {_PADDING_ARGUMENTS}")
define("air.universe.alloc", "index -> any", builder="capacity:index -> universe",
    syntax="($capacity) {}", result=lambda op: OpaqueType("!air.universe"))
define("air.translate", "memref index index memref -> memref", lambda op: alike(op.operands[0], op.result),
    syntax="$source, $from, $to, $bases {} : <type source result>, <type bases>",
    builder="source:memref from_rank:index to_rank:index heap_bases:memref -> first")
