"""mlir-aie's `aie` dialect: the device, its tiles, cores, buffers and locks, and object fifos."""

from herdsim.compiler.ir.attributes import DenseElements
from herdsim.compiler.ir.dialects.aie_text import (
    IN_DEVICE,
    LAYOUT,
    ON_TILES,
    Pairs,
    are_pairs,
    at_least,
    format_number,
    format_pairs,
    format_rest,
    inside,
    made_by,
    one_of,
    parse_case,
    parse_number,
    parse_pairs,
    parse_rest,
    parse_wrapped,
    rest,
)
from herdsim.compiler.ir.effects import NO_EFFECTS, Effects
from herdsim.compiler.ir.literals import format_attribute, format_elements, format_symbol
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.records import define
from herdsim.compiler.ir.rules import body, require
from herdsim.compiler.ir.syntax import Reader, Syntax, Writer, add_results, attribute_element
from herdsim.compiler.ir.types import INDEX, MemRefType, OpaqueType, TensorType, Type

_FIFO, _SUBVIEW = "!aie.objectfifo", "!aie.objectfifosubview"
_SYNCHRONISES = Effects(synchronises=True)


def _name(op: Op, attribute: str = "sym_name") -> str:
    return f" {format_symbol(op.attr(attribute))}" if attribute in op.attributes else ""


def _parse_name(reader: Reader, op: Op) -> None:
    if reader.peek()[0] == "@":
        op.attributes["sym_name"] = reader.symbol()


def _parse_device(reader: Reader, op: Op) -> None:
    """`(` device `)` name? region attributes?"""
    reader.expect("(")
    op.attributes["device"] = parse_case(reader)
    reader.expect(")")
    _parse_name(reader, op)
    reader.region(op)
    parse_rest(reader, op)


def _print_device(writer: Writer, op: Op) -> str:
    name = _name(op) if op.attr("sym_name") != "main" else ""
    return f"({op.attr('device')}){name} {writer.region(op.body)}{format_rest(op, 'device sym_name')}"


def _parse_logical_tile(reader: Reader, op: Op) -> None:
    """`<` type `>` `(` (column | `?`) `,` (row | `?`) `)` attributes?"""
    reader.expect("<")
    op.attributes["tile_type"] = parse_case(reader)
    reader.expect(">", "(")
    for name, after in (("col", ","), ("row", ")")):
        if not reader.accept("?"):
            op.attributes[name] = reader.integer()
        reader.expect(after)
    parse_rest(reader, op)
    add_results(op, [INDEX])


def _print_logical_tile(writer: Writer, op: Op) -> str:
    place = f"{op.attr('col', '?')}, {op.attr('row', '?')}"
    return f"<{op.attr('tile_type')}>({place}){format_rest(op, 'tile_type col row')}"


def _parse_contents(reader: Reader, type: Type) -> DenseElements:
    if not isinstance(type, MemRefType):
        raise reader.reject(f"initial values need a memref, not {type}")
    return reader.dense_elements(TensorType(type.shape, type.element))


def _parse_buffer(reader: Reader, op: Op) -> None:
    """`(` tile `)` attributes? `:` type (`=` elements)?"""
    op.operands = reader.enclosed("(", reader.operand)
    parse_rest(reader, op)
    reader.expect(":")
    add_results(op, [reader.type()])
    if reader.accept("="):
        op.attributes["initial_value"] = _parse_contents(reader, op.result.type)


def _print_buffer(writer: Writer, op: Op) -> str:
    initial = op.attributes.get("initial_value")
    text = f"({writer.values(op.operands)}){format_rest(op, 'initial_value')} : {op.result.type}"
    return text + (f" = {format_elements(initial)}" if initial else "")


def _fills(contents: object, type: MemRefType) -> bool:
    return isinstance(contents, DenseElements) and len(contents.values) in (1, type.size)


def _is_plain(type: object) -> bool:
    return isinstance(type, MemRefType) and type.is_static and type.size > 0


def _ends_each_block(op: Op) -> None:
    for block in op.blocks if op.blocks[1:] else ():
        body(op, block, [], [])


def _buffer(op: Op) -> None:
    require(_is_plain(op.result.type), f"needs a static shape with some elements, not {op.result.type}")
    initial = op.attributes.get("initial_value")
    require(initial is None or _fills(initial, op.result.type), "needs an initial value for each element")


def _parse_use_lock(reader: Reader, op: Op) -> None:
    """`(` lock `,` action (`,` number)? (`,` blocking)? `)` attributes?"""
    reader.expect("(")
    op.operands = [reader.operand()]
    reader.expect(",")
    op.attributes["action"] = parse_case(reader)
    while reader.accept(","):
        if reader.peek().strip('"').endswith("Blocking"):
            op.attributes["blocking"] = parse_case(reader)
        elif isinstance(number := parse_number(reader), Value):
            op.operands.append(number)
        else:
            op.attributes["value"] = number
    reader.expect(")")
    parse_rest(reader, op)


def _print_use_lock(writer: Writer, op: Op) -> str:
    number = format_number(writer, op.operands[1] if op.operands[1:] else op.attr("value", 1))
    parts = [writer.value(op.operands[0]), op.attr("action"), number, op.attr("blocking")]
    return f"({', '.join(filter(None, parts))}){format_rest(op, 'action value blocking')}"


def _parse_fifo(reader: Reader, op: Op) -> None:
    """name `(` end `,` `{` ends `}` `,` depths `)` attributes? `:` type (`->` type)? (`=` contents)?"""

    def end(keyword: str) -> Pairs:
        op.operands.append(reader.operand())
        return parse_pairs(reader, LAYOUT) if reader.accept(keyword) else ()

    op.attributes["sym_name"] = reader.symbol()
    reader.expect("(")
    if sent := end("dimensionsToStream"):
        op.attributes["dimensionsToStream"] = sent
    reader.expect(",")
    if any(received := reader.enclosed("{", lambda: end("dimensionsFromStream"))):
        op.attributes["dimensionsFromStreamPerConsumer"] = tuple(received)
    reader.expect(",")
    op.attributes["elemNumber"] = reader.attribute()
    reader.expect(")")
    parse_rest(reader, op)
    reader.expect(":")
    op.attributes["elemType"] = parse_wrapped(reader, _FIFO)
    if reader.accept("->"):
        op.attributes["consumerElemType"] = parse_wrapped(reader, _FIFO)
    if reader.accept("="):
        op.attributes["initValues"] = tuple(reader.enclosed("[", reader.attribute))


def _print_fifo(writer: Writer, op: Op) -> str:
    def end(tile: Value, keyword: str, layout: Pairs) -> str:
        return writer.value(tile) + (f" {keyword} {format_pairs(layout, LAYOUT)}" if layout else "")

    producer, *consumers = op.operands
    layouts = op.attr("dimensionsFromStreamPerConsumer") or [()] * len(consumers)
    ends = (end(tile, "dimensionsFromStream", each) for tile, each in zip(consumers, layouts, strict=True))
    depth, type = op.attr("elemNumber"), op.attr("elemType")
    depths = f"[{', '.join(f'{n} : i32' for n in depth)}]" if isinstance(depth, tuple) else f"{depth} : i32"
    shown = "sym_name dimensionsToStream dimensionsFromStreamPerConsumer elemNumber elemType consumerElemType"
    text = (
        f"{_name(op)}({end(producer, 'dimensionsToStream', op.attr('dimensionsToStream'))}, "
        f"{{{', '.join(ends)}}}, {depths}){format_rest(op, f'{shown} initValues')} : {_FIFO}<{type}>"
    )
    if "consumerElemType" in op.attributes:
        text += f" -> {_FIFO}<{op.attr('consumerElemType')}>"
    if contents := op.attributes.get("initValues"):
        objects = (format_elements(DenseElements(type, each.values)) for each in contents)
        text += f" = [{', '.join(f'{each} : {type}' for each in objects)}]"
    return text


def _fifo(op: Op) -> None:
    ends, depth, type = len(op.operands), op.attr("elemNumber"), op.attr("elemType")
    require(ends > 1, "needs a producer and at least one consumer")
    depths = depth if isinstance(depth, tuple) else (depth,) * ends
    require(
        len(depths) == ends and all(isinstance(n, int) and n >= 0 for n in depths),
        f"needs one depth, or one for each of its {ends} ends, and none negative",
    )
    part = op.attr("consumerElemType", type)
    require(_is_plain(type) and _is_plain(part), "needs memrefs of static shape as its objects")
    require(
        part.element == type.element and type.size % part.size == 0,
        f"cannot divide the producer's {type} into the consumer's {part}",
    )
    layouts = op.attr("dimensionsFromStreamPerConsumer") or ((),) * (ends - 1)
    require(isinstance(layouts, tuple) and len(layouts) == ends - 1, "needs one layout for each consumer")
    for pairs in (*layouts, op.attr("dimensionsToStream", ()), op.attr("padDimensions", ())):
        require(are_pairs(pairs), "needs pairs of integers as its layouts and its padding")
    require(len(op.attr("cons_dma_channels", ())) in (0, ends - 1), "needs one channel for each consumer")
    if (contents := op.attributes.get("initValues")) is not None:
        whole = isinstance(contents, tuple) and all(_fills(each, type) for each in contents)
        require(
            whole and len(contents) == depths[0], f"needs initial values for all {depths[0]} of its objects"
        )


def _parse_link(reader: Reader, op: Op) -> None:
    """fifos `->` fifos `(` (offsets offsets)? `)` attributes?"""
    op.attributes["fifoIns"] = reader.attribute()
    reader.expect("->")
    op.attributes["fifoOuts"] = tuple(reader.enclosed("[", reader.attribute))
    reader.expect("(")
    for name in ("src_offsets", "dst_offsets"):
        op.attributes[name] = tuple(reader.enclosed("[", reader.integer)) if reader.peek() == "[" else ()
    reader.expect(")")
    parse_rest(reader, op)


def _print_link(writer: Writer, op: Op) -> str:
    ins, outs = (", ".join(map(format_symbol, op.attr(name))) for name in ("fifoIns", "fifoOuts"))
    offsets = " ".join(format_attribute(op.attr(name, ())) for name in ("src_offsets", "dst_offsets"))
    return f" [{ins}] -> [{outs}]({offsets}){format_rest(op, 'fifoIns fifoOuts src_offsets dst_offsets')}"


def _link(op: Op) -> None:
    sides = op.attr("fifoIns"), op.attr("fifoOuts")
    named = all(side and isinstance(side, tuple) and all(isinstance(n, str) for n in side) for side in sides)
    require(named, "needs a list of fifos on each side")
    require(min(map(len, sides)) == 1, "cannot join and split at once", "use two links")
    for side, name in zip(sides, ("src_offsets", "dst_offsets"), strict=True):
        require(len(side) in (1, len(op.attr(name, ()))), f"needs {len(side)} {name}, one for each fifo")


def _parse_access(reader: Reader, op: Op) -> None:
    """subview `[` index `]` attributes? `:` type `->` type"""
    op.operands = [reader.operand()]
    reader.expect("[")
    op.attributes["index"] = reader.integer()
    reader.expect("]")
    parse_rest(reader, op)
    reader.expect(":")
    parse_wrapped(reader, _SUBVIEW)
    reader.expect("->")
    add_results(op, [reader.type()])


def _print_access(writer: Writer, op: Op) -> str:
    (subview,) = op.operands
    return f" {writer.value(subview)}[{op.attr('index')}] : {subview.type} -> {op.result.type}"


def _access(op: Op) -> None:
    acquire = op.operands[0].op
    assert acquire is not None
    size = acquire.attr("size")
    require(0 <= op.attr("index") < size, f"takes object {op.attr('index')} of an acquire of {size}")


def _parse_acquire(reader: Reader, op: Op) -> None:
    """attributes? fifo `(` port `,` count `)`, and for an acquire `:` type"""
    parse_rest(reader, op)
    op.attributes["objFifo_name"] = reader.symbol()
    reader.expect("(")
    op.attributes["port"] = parse_case(reader)
    reader.expect(",")
    op.attributes["size"] = reader.integer()
    reader.expect(")")
    if op.name == "aie.objectfifo.acquire":
        reader.expect(":")
        add_results(op, [OpaqueType(f"{_SUBVIEW}<{parse_wrapped(reader, _SUBVIEW)}>")])


def _print_acquire(writer: Writer, op: Op) -> str:
    text = f"{_name(op, 'objFifo_name')}({op.attr('port')}, {op.attr('size')})"
    return format_rest(op, "objFifo_name port size") + text + (f" : {op.result.type}" if op.results else "")


def _parse_sequence(reader: Reader, op: Op) -> None:
    """name? `(` arguments `)` (`attributes` dictionary)? region"""
    _parse_name(reader, op)
    arguments = reader.enclosed("(", reader.argument)
    reader.attributes(op, "attributes")
    reader.region(op, arguments)


def _print_sequence(writer: Writer, op: Op) -> str:
    head = f"{_name(op)}({writer.arguments(op.body.args)})"
    return f"{head}{writer.attributes(op, ['sym_name'], 'attributes')} {writer.region(op.body)}"


def _index(op: Op) -> Type:
    return INDEX


_WINDOW = one_of("port", "Produce", "Consume"), at_least(1, "size"), inside("aie.core")
_WINDOW_ATTRIBUTES = "objFifo_name:any port:string size:integer"
_FIFO_NAME = attribute_element(
    "objFifo_name", lambda r: r.symbol(), lambda n: format_symbol(getattr(n, "name", n))
)

# fmt: off
define("aie.device", "", lambda op: require(op.attr("device"), "needs the name of a device"),
    at_least(1, "cores_per_col"),
    attributes="device:string sym_name?:string placer?:string cores_per_col?:integer",
    blocks=1, ends_with="aie.end?", holds_symbols=True, syntax=Syntax(_parse_device, _print_device))
define("aie.end", "", terminator=True, effects=NO_EFFECTS, syntax="{}")
define("aie.tile", "-> index", attributes="col:integer row:integer", effects=NO_EFFECTS,
    syntax="(<integer col>, <integer row>) <rest>", own={"rest": rest("col row")}, result=_index,
    harmless="controller_id allocation_scheme")
define("aie.logical_tile", "-> index", attributes="tile_type:string col?:integer row?:integer",
    effects=NO_EFFECTS, syntax=Syntax(_parse_logical_tile, _print_logical_tile),
    harmless="controller_id allocation_scheme")
define("aie.core", "index -> index", ON_TILES, IN_DEVICE, at_least(0, "stack_size"), _ends_each_block,
    attributes="link_with?:string stack_size?:integer", blocks=1, jumps=True, ends_with="aie.end",
    syntax="($tile) <region> <rest>", own={"rest": rest()}, result=_index,
    harmless="dynamic_objfifo_lowering link_files emit_parameter_sync_preamble")
define("aie.buffer", "index -> memref", ON_TILES, _buffer, attributes="sym_name?:string", effects=NO_EFFECTS,
    syntax=Syntax(_parse_buffer, _print_buffer),
    harmless="address mem_bank aligned use_write_rtp")
define("aie.lock", "index -> index", ON_TILES, at_least(0, "init", "lockID"),
    attributes="lockID?:integer init?:integer sym_name?:string", effects=NO_EFFECTS,
    syntax="($tile<?, <integer lockID>?>) <rest>", own={"rest": rest("lockID")}, result=_index,
    harmless="lockID")
define("aie.use_lock", "index integer?", made_by("aie.lock", operands=slice(1)), at_least(0, "value"),
    one_of("action", "Acquire", "AcquireGreaterEqual", "Release"),
    attributes="action:string value?:integer blocking?:string", effects=_SYNCHRONISES,
    syntax=Syntax(_parse_use_lock, _print_use_lock))
define("aie.event", "", attributes="val:integer", effects=NO_EFFECTS, syntax="(<integer val>) {}",
    harmless="val")
define("aie.objectfifo", "index*", ON_TILES, IN_DEVICE, _fifo, at_least(1, "repeat_count", "iter_count"),
    attributes="sym_name:string elemNumber:any elemType:type consumerElemType?:type repeat_count?:integer"
        " iter_count?:integer padValue?:integer prod_dma_channel?:integer cons_dma_channels?:integers",
    effects=NO_EFFECTS, syntax=Syntax(_parse_fifo, _print_fifo),
    harmless="elemNumber via_DMA iter_count padDimensions padValue prod_dma_channel cons_dma_channels"
        " disable_synchronization")
define("aie.objectfifo.link", "", IN_DEVICE, _link, effects=NO_EFFECTS,
    attributes="fifoIns:any fifoOuts:any src_offsets?:integers dst_offsets?:integers",
    syntax=Syntax(_parse_link, _print_link),
    harmless="src_offsets dst_offsets")
define("aie.objectfifo.allocate", "index", ON_TILES, IN_DEVICE, attributes="objFifo_name:any",
    effects=NO_EFFECTS, syntax="<fifo>($tile) {}", own={"fifo": _FIFO_NAME})
define("aie.objectfifo.acquire", "-> any", *_WINDOW, attributes=_WINDOW_ATTRIBUTES, effects=_SYNCHRONISES,
    syntax=Syntax(_parse_acquire, _print_acquire))
define("aie.objectfifo.release", "", *_WINDOW, attributes=_WINDOW_ATTRIBUTES, effects=_SYNCHRONISES,
    syntax=Syntax(_parse_acquire, _print_acquire))
define("aie.objectfifo.subview.access", "any -> memref", made_by("aie.objectfifo.acquire"), _access,
    attributes="index:integer", harmless="index",
    effects=NO_EFFECTS, syntax=Syntax(_parse_access, _print_access))
define("aie.runtime_sequence", "", IN_DEVICE, attributes="sym_name?:string", blocks=1,
    syntax=Syntax(_parse_sequence, _print_sequence),
    harmless="emit_parameter_sync_preamble")
# fmt: on
