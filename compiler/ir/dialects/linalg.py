"""The linalg dialect. The ops whose name says what they compute are in `linalg_named.py`."""

import functools
from collections.abc import Sequence
from typing import Any

from herdsim.compiler.ir import rules, syntax
from herdsim.compiler.ir.attributes import DenseArray
from herdsim.compiler.ir.dialects import indexing
from herdsim.compiler.ir.effects import NO_EFFECTS, PURE, Effects, copying, shaped, updated
from herdsim.compiler.ir.literals import format_attribute
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.records import OLD_NAMES, define
from herdsim.compiler.ir.rules import Malformed, require
from herdsim.compiler.ir.syntax import Reader, Syntax, Writer
from herdsim.compiler.ir.types import DYNAMIC, I64, MemRefType, TensorType, Type

_TRAITS = ("doc", "indexing_maps", "iterator_types", "library_call")
# The attribute that each of these ops writes after its operands.
_LISTS = {"linalg.transpose": "permutation", "linalg.broadcast": "dimensions", "linalg.reduce": "dimensions"}


def parse_operands(reader: Reader, op: Op) -> None:
    """(`ins(` values `:` types `)`)? (`outs(` values `:` types `)`)?"""
    groups: list[list[Value]] = []
    for keyword in ("ins", "outs"):
        groups.append([])
        if reader.accept(keyword):
            reader.expect("(")
            groups[-1] = reader.operands()
            if groups[-1]:
                reader.expect(":")
                reader.types_of(groups[-1])
            reader.expect(")")
    syntax.set_groups(op, *groups)


def format_operands(writer: Writer, op: Op) -> str:
    groups = {"ins": op.group("inputs"), "outs": op.group("outputs")}
    return "".join(
        f" {word}({writer.values(group)} : {syntax.type_list(group)})"
        for word, group in groups.items()
        if group
    )


def format_results(op: Op) -> str:
    return f" -> {op.result.type}" if len(op.results) == 1 else syntax.arrow(op.results)


def _parse_generic(reader: Reader, op: Op) -> None:
    """traits operands (`attrs` `=` dictionary)? region (`->` types)?"""
    indexing.parse_traits(reader, op)
    parse_operands(reader, op)
    if reader.accept("attrs"):
        reader.expect("=")
        reader.dictionary(op.attributes)
    reader.region(op)
    syntax.parse_arrow(reader, op)


def _print_generic(writer: Writer, op: Op) -> str:
    text = f" {indexing.format_traits(op, _TRAITS)}{format_operands(writer, op)}"
    text += writer.attributes(op, _TRAITS, "attrs =")
    return f"{text} {writer.region(op.body, label=True)}{format_results(op)}"


def _parse_implied(reader: Reader, op: Op) -> None:
    """operands (name `=` integers)? attributes?, where the results follow from the outputs."""
    reader.attributes(op)
    parse_operands(reader, op)
    if name := _LISTS.get(op.name):
        reader.expect(name, "=")
        op.attributes[name] = DenseArray(I64, tuple(reader.enclosed("[", reader.integer)))
    reader.attributes(op)
    syntax.add_results(
        op, [value.type for value in op.group("outputs") if isinstance(value.type, TensorType)]
    )


def _print_implied(writer: Writer, op: Op) -> str:
    name = _LISTS.get(op.name)
    listed = f" {name} = {format_attribute(op.attr(name))}" if name else ""
    return format_operands(writer, op) + listed + writer.attributes(op, [name] if name else [])


def _parse_with_body(reader: Reader, op: Op) -> None:
    """`{` op-name attributes? `}` implied | implied `(` arguments `)` region"""
    if not reader.accept("{"):
        _parse_implied(reader, op)
        reader.region(op, reader.enclosed("(", reader.argument))
        return
    name = reader.word()
    payload = Op(OLD_NAMES.get(name, name), location=op.location)
    reader.attributes(payload)
    reader.expect("}")
    _parse_implied(reader, op)
    block = reader.empty_region(op, [syntax.element_type(value) for value in op.operands])
    inputs = op.segments[0]
    payload.operands = block.args[:inputs] if op.name == "linalg.map" else block.args[-1:] + block.args[:-1]
    syntax.add_results(payload, [value.type for value in block.args[-1:]])
    block.insert(0, payload, Op("linalg.yield", payload.results, location=op.location))


def _print_with_body(writer: Writer, op: Op) -> str:
    return f"{_print_implied(writer, op)} ({writer.arguments(op.body.args)}) {writer.region(op.body)}"


def drop_implied_parts(op: Op) -> None:
    """The generic form spells out the body and the maps that the op's name implies."""
    op.blocks = []
    op.attributes.pop("linalg.memoized_indexing_maps", None)


def _finish_map(op: Op) -> None:
    """Older files give the body no argument for the output."""
    if len(op.blocks) == 1 and op.operands and len(op.body.args) == len(op.operands) - 1:
        op.body.add_arg(syntax.element_type(op.operands[-1]))


def _finish_packing(op: Op) -> None:
    if op.attr("outer_dims_perm") == ():
        del op.attributes["outer_dims_perm"]
    if not op.results:
        syntax.add_results(op, [dest.type for dest in op.group("dest") if isinstance(dest.type, TensorType)])


def _halves(count: int) -> tuple[int, ...]:
    return count // 2, count - count // 2


def _elements(values: Sequence[Value]) -> list[Type]:
    return [
        type.element if isinstance(type, MemRefType | TensorType) else type for type in rules.types_of(values)
    ]


def _results(op: Op) -> None:
    tensors = [type for type in rules.types_of(op.group("outputs")) if isinstance(type, TensorType)]
    rules.same_types("gives", op.results, "its tensor outputs are", tensors)


def counts(inputs: int | None) -> rules.Check:
    def check(op: Op) -> None:
        if op.segments[1] != 1 or inputs not in (None, op.segments[0]):
            wanted = "" if inputs is None else f"{inputs} input(s) and "
            raise Malformed(f"needs {wanted}one output, but has {op.segments[0]} and {op.segments[1]}")

    return check


def elementwise(op: Op) -> None:
    if "indexing_maps" in op.attributes:
        indexing.mapped(op, op.operands)
        return
    loops = [f"d{i}" for i in range(len(indexing.shape_of(op.operands[-1])))]
    # Named ops take an operand of no dimensions for every element.
    indexing.agree(op.operands, [loops if indexing.shape_of(value) else () for value in op.operands])


def _computes(op: Op) -> None:
    rules.body(op, op.body, _elements(op.operands), _elements(op.group("outputs")))


def _generic(op: Op) -> None:
    indexing.mapped(op, op.operands)
    maps = op.attributes["indexing_maps"]
    for loop in range(len(op.attr("iterator_types"))):
        require(
            any(f"d{loop}" in map.results for map in maps),
            f"has no operand that gives the size of loop d{loop}",
        )


def _map(op: Op) -> None:
    inputs = op.segments[0]
    # Until 2025 the body had no argument for the output.
    taken = op.operands[:inputs] if len(op.body.args) == inputs else op.operands
    rules.body(op, op.body, _elements(taken), _elements(op.operands[inputs:]))


def _without(op: Op, larger: Sequence[Value], smaller: Sequence[Value]) -> None:
    rank, dropped = len(indexing.shape_of(larger[0])), op.attr("dimensions")
    rules.dimensions(dropped, rank, "dimensions")
    loops = [f"d{i}" for i in range(rank)]
    kept = [loop for i, loop in enumerate(loops) if i not in dropped]
    indexing.agree([*larger, *smaller], [loops] * len(larger) + [kept] * len(smaller))


def _reduce(op: Op) -> None:
    require(op.segments[0] == op.segments[1] > 0, "needs one output for each input, and at least one")
    _without(op, op.group("inputs"), op.group("outputs"))


def _transpose(op: Op) -> None:
    order, rank = op.attr("permutation"), len(indexing.shape_of(op.operands[0]))
    rules.permutation(order, rank)
    indexing.agree(op.operands, [[f"d{i}" for i in range(rank)], [f"d{i}" for i in order]])


def _softmax(op: Op) -> None:
    rules.dimensions([op.attr("dimension")], len(indexing.shape_of(op.operands[0])), "dimension")


def _index(op: Op) -> None:
    owner = op.enclosing("linalg.generic", "linalg.map", "linalg.reduce")
    if owner is None:
        raise Malformed("can only stand in the body of a linalg op")
    loops = owner.attributes.get("iterator_types")
    if not isinstance(loops, tuple):
        loops = max(map(indexing.shape_of, owner.operands), key=len, default=())
    rules.dimensions([op.attr("dim")], len(loops), "dim")


def _packing(op: Op) -> None:
    source, dest = rules.types_of(op.operands[:2])
    plain, packed = (source, dest) if op.name == "linalg.pack" else (dest, source)
    positions, tiles = op.attr("inner_dims_pos"), op.attr("static_inner_tiles", ())
    order = op.attr("outer_dims_perm") or range(plain.rank)
    rules.dimensions(positions, plain.rank, "inner_dims_pos")
    rules.permutation(order, plain.rank, "outer_dims_perm")
    require(len(tiles) == len(positions), "needs a tile size for each entry of inner_dims_pos")
    require(all(tile > 0 or tile == DYNAMIC for tile in tiles), "needs tile sizes above zero")
    outer = list(plain.shape)
    for position, tile in zip(positions, tiles, strict=True):
        outer[position] = DYNAMIC if DYNAMIC in (tile, outer[position]) else -(-outer[position] // tile)
    fits = (
        rules.compatible([*(outer[dim] for dim in order), *tiles], packed.shape)
        and plain.element == packed.element
    )
    require(fits, f"has tiles that do not make {packed} out of {plain}")
    rules.same_types(
        "gives", op.results, "its destination calls for", [dest] if isinstance(dest, TensorType) else []
    )


def structured_effects(op: Op, *, in_step: bool = False, accumulates: bool = False) -> Effects:
    """`in_step` is for an op that walks all its operands alike. One with a body shows whether it accumulates."""
    arrays, first_output = shaped(op), op.segments[0]
    inputs = tuple(i for i in arrays if i < first_output)
    outputs = covered = tuple(i for i in arrays if i >= first_output)
    walked, accumulated = arrays if in_step else (), outputs if accumulates else ()
    if op.blocks:
        used = {value for inner in op.body.walk() for value in inner.operands}
        accumulated = tuple(i for i in outputs if i < len(op.body.args) and op.body.args[i] in used)
    if op.name == "linalg.generic":
        maps = op.attributes["indexing_maps"]
        loops = {f"d{i}" for i in range(len(op.attributes["iterator_types"]))}
        covered = tuple(i for i in outputs if len(maps[i].results) == len(loops & set(maps[i].results)))
        if covered and len(maps[covered[0]].results) == len(loops):
            walked = tuple(i for i in arrays if maps[i] == maps[covered[0]])
    whole = tuple(i for i in covered if i not in accumulated)
    return Effects(inputs + accumulated, outputs, whole, updated(op, outputs), walked, regions="parallel")


def define_structured(name: str, *checks: rules.Check, attributes: str = "", **fields: Any) -> None:
    # The loops run in order whatever their kinds, and a library call computes what the op does.
    fields["harmless"] = f"iterator_types doc library_call {fields.get('harmless', '')}"
    fields.setdefault("effects", structured_effects)
    attributes = f"indexing_maps?:maps iterator_types?:enums cast?:enum fun?:enum {attributes}"
    define(name, "inputs:any* outputs:array* -> tensor*", *checks, _results, attributes=attributes, **fields)


_PERMUTING: dict[str, Any] = {
    "syntax": Syntax(_parse_implied, _print_implied),
    "finish": drop_implied_parts,
    "segments": _halves,
    "has_generic_form": False,
}
_PACKING: dict[str, Any] = {
    "attributes": "inner_dims_pos:integers outer_dims_perm?:integers",
    "effects": lambda op: copying(op)._replace(copies=None),
    "harmless": "static_inner_tiles",  # The packed operand's shape has them.
    "finish": _finish_packing,
}
_TILES_TEXT = (
    "<?outer_dims_perm = <integers outer_dims_perm>?> inner_dims_pos = <integers inner_dims_pos>"
    " inner_tiles = <mixed inner_tiles> into $dest {} : <type source> -> <type dest>"
)
_TILES = "outer_dims_perm:dense? inner_dims_pos:dense inner_tiles:indices static_inner_tiles:dense -> packed"

# fmt: off
define_structured("linalg.generic", _generic, _computes, attributes="indexing_maps:maps iterator_types:enums",
    blocks=1, ends_with="linalg.yield", syntax=Syntax(_parse_generic, _print_generic), finish=indexing.name_iterators,
    builder="result_tensors:types inputs:values outputs:values indexing_maps:maps iterator_types:iterators"
        " doc:string? library_call:string? region:region")
define_structured("linalg.map", counts(None), elementwise, _map, blocks=1, ends_with="linalg.yield",
    effects=functools.partial(structured_effects, in_step=True),
    syntax=Syntax(_parse_with_body, _print_with_body), finish=_finish_map,
    segments=lambda count: (count - 1, 1), builder="result:types inputs:values init:shaped mapper:region")
define_structured("linalg.reduce", _reduce, _computes, attributes="dimensions:integers",
    blocks=1, ends_with="linalg.yield", syntax=Syntax(_parse_with_body, _print_with_body), segments=_halves,
    builder="result:types inputs:values inits:values dimensions:dense combiner:region")
define_structured("linalg.transpose", counts(1), _transpose, attributes="permutation:integers", **_PERMUTING,
    builder="result:types input:shaped init:shaped permutation:dense")
define_structured("linalg.broadcast", counts(1), lambda op: _without(op, op.operands[1:], op.operands[:1]),
    attributes="dimensions:integers", **_PERMUTING,
    builder="result:types input:shaped init:shaped dimensions:dense")
define_structured("linalg.softmax", counts(1), elementwise, _softmax, attributes="dimension:integer",
    syntax="{} dimension(<integer dimension>) ins(<typed inputs>) outs(<typed outputs>)"
        " <?-> <types result>?>",
    segments=_halves, builder="result:types input:shaped output:shaped dimension:int")
define("linalg.pack", "source:array dest:array padding:any? inner_tiles:mixed -> tensor?", _packing,
    **_PACKING, syntax=f"$source <?padding_value(<typed padding>)?> {_TILES_TEXT}",
    builder=f"source:shaped dest:shaped padding_value? {_TILES}")
define("linalg.unPack", "source:array dest:array inner_tiles:mixed -> tensor?", _packing,
    **_PACKING, syntax=f"$source {_TILES_TEXT}", segments=lambda count: (1, 1, count - 2),
    builder=f"source:shaped dest:shaped {_TILES}")
define("linalg.index", "-> index", _index, attributes="dim:integer", effects=PURE,
    syntax="<integer dim> {} : <type result>", builder="dim:int -> index")
define("linalg.yield", "any*", terminator=True, effects=NO_EFFECTS, syntax=syntax.YIELD, builder="values:values")
