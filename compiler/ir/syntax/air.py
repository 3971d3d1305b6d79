"""The AIR dialect."""

from herdsim.compiler.ir.literals import format_symbol
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.syntax.base import (
    Argument,
    Reader,
    Syntax,
    Writer,
    add_results,
    arrow,
    bindings,
    each,
    parse_arrow,
    parse_bindings,
    set_groups,
    type_list,
)
from herdsim.compiler.ir.syntax.formats import YIELD, dependencies, form, parse_dependencies
from herdsim.compiler.ir.types import INDEX, TOKEN, OpaqueType

_GRID_KEYWORDS = {"air.herd": "tile", "air.segment": "unroll"}
_OLD_CHANNEL_TYPES = ("dma_stream", "dma_packet", "cascade", "mmio")


def _parse_name(reader: Reader, op: Op) -> None:
    if reader.peek()[0] == "@":
        op.attributes["sym_name"] = reader.symbol()


def _name(op: Op) -> str:
    return f" {format_symbol(op.attributes['sym_name'])}" if "sym_name" in op.attributes else ""


def _parse_grid(reader: Reader, op: Op) -> tuple[list[Argument], list[Value]]:
    """keyword `(` ids `)` `in` bindings"""
    keyword = _GRID_KEYWORDS.get(op.name)
    if keyword and not reader.accept(keyword):
        if op.name == "air.herd":
            raise reader.expected("'tile'")
        return [], []
    ids = reader.enclosed("(", reader.new_name)
    reader.expect("in")
    arguments, sizes = parse_bindings(reader)
    reader.check_types(sizes, [INDEX] * len(sizes))
    if len(ids) != len(sizes):
        raise reader.reject(f"{op.name} has {len(ids)} id(s) but {len(sizes)} size(s)")
    return [*((name, INDEX) for name in ids), *arguments], sizes


def _parse_hierarchy(reader: Reader, op: Op) -> None:
    """name? async (`universe(` value `)`)? grid (`args` bindings `:` types)? attributes? region"""
    _parse_name(reader, op)
    groups = [parse_dependencies(reader, op)]
    if op.name == "air.rank":
        groups.append(reader.enclosed("(", reader.operand) if reader.accept("universe") else [])
    grid, sizes = _parse_grid(reader, op)
    arguments, operands = parse_bindings(reader) if reader.accept("args") else ([], [])
    if operands:
        reader.expect(":")
        # Upstream ignores types that are left over, and some of its programs have them.
        reader.check_types(operands, reader.separated(reader.type)[: len(operands)])
    set_groups(op, *groups, sizes, operands)
    reader.attributes(op, "attributes")
    if reader.peek() == "{" or "sym_name" not in op.attributes:
        reader.region(op, grid + arguments)
    else:  # Upstream prints no region for an op that has a name and an empty body.
        reader.terminate(op, reader.empty_region(op, [type for _, type in grid + arguments]), op.location)


def _print_hierarchy(writer: Writer, op: Op) -> str:
    sizes, operands, arguments = op.group("sizes"), op.group("operands"), op.body.args
    rank = len(sizes)
    text = _name(op) + dependencies(writer, op)
    if op.name == "air.rank" and op.group("universe"):
        text += f" universe({writer.values(op.group('universe'))})"
    if rank or op.name != "air.segment":
        keyword = f" {_GRID_KEYWORDS[op.name]}" if op.name in _GRID_KEYWORDS else ""
        text += f"{keyword} ({', '.join(writer.define(arguments[:rank]))})"
        text += f" in {bindings(writer, arguments[rank : 2 * rank], sizes, '=')}"
    if operands:
        text += f" args{bindings(writer, arguments[2 * rank :], operands, '=')} : {type_list(operands)}"
    return f"{text}{writer.attributes(op, ['sym_name'], 'attributes')} {writer.region(op.body)}"


def _parse_execute(reader: Reader, op: Op) -> None:
    """(`[` tokens `]`)? (`->` types)? region attributes?"""
    set_groups(op, reader.enclosed("[", reader.operand) if reader.peek() == "[" else [])
    add_results(op, [TOKEN])
    parse_arrow(reader, op)
    reader.region(op)
    reader.attributes(op)


def _print_execute(writer: Writer, op: Op) -> str:
    tokens = f" [{writer.values(op.operands)}]" if op.operands else ""
    return f"{tokens}{arrow(op.results[1:])} {writer.region(op.body)}{writer.attributes(op)}"


def _parse_custom(reader: Reader, op: Op) -> None:
    """name? async (`operands` `(` values `)` `:` types)? (`attributes` dictionary)?"""
    _parse_name(reader, op)
    tokens = parse_dependencies(reader, op)
    operands = reader.enclosed("(", reader.operand) if reader.accept("operands") else []
    if operands:
        reader.expect(":")
        reader.types_of(operands)
    set_groups(op, tokens, operands)
    reader.attributes(op, "attributes")


def _print_custom(writer: Writer, op: Op) -> str:
    operands = op.group("operands")
    listed = f" operands ({writer.values(operands)}) : {type_list(operands)}" if operands else ""
    return _name(op) + dependencies(writer, op) + listed + writer.attributes(op, ["sym_name"], "attributes")


def _finish_channel(op: Op) -> None:
    op.attributes.setdefault("size", ())
    if op.attributes.get("channel_type") in _OLD_CHANNEL_TYPES:
        op.attributes["channel_type"] = f"npu_{op.attributes['channel_type']}"


def _pattern(side: str) -> str:
    return f"${side}<mixed {side}_offsets> <mixed {side}_sizes> <mixed {side}_strides>"


def _one_group(count: int) -> tuple[int, ...]:
    return (count,)


_CHANNEL = "<async> <symbol chan_name>[$indices*]"

SYNTAX = {
    **each("air", "rank launch segment herd", Syntax(_parse_hierarchy, _print_hierarchy)),
    **each("air", "rank_terminator launch_terminator segment_terminator herd_terminator", form("{}")),
    "air.execute": Syntax(_parse_execute, _print_execute, segments=_one_group),
    "air.execute_terminator": YIELD,
    "air.wait_all": form("<async> {}", segments=_one_group),
    "air.custom": Syntax(_parse_custom, _print_custom),
    "air.dma_memcpy_nd": form(
        f"<async> ({_pattern('dst')}, {_pattern('src')}) {{}} : (<type dst>, <type src>)"
    ),
    "air.channel": form("<name sym_name> <attribute size> {}", finish=_finish_channel),
    "air.channel.put": form(f"{_CHANNEL} ({_pattern('src')}) <?dest($dest)?> {{}} : (<type src>)"),
    "air.channel.get": form(f"{_CHANNEL} ({_pattern('dst')}) {{}} : (<type dst>)"),
    "air.universe.alloc": form("($capacity) {}", lambda op: OpaqueType("!air.universe")),
    "air.translate": form("$source, $from, $to, $bases {} : <type source result>, <type bases>"),
}
