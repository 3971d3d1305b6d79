"""The linalg dialect."""

from herdsim.compiler.ir import families
from herdsim.compiler.ir.affine import AffineMap
from herdsim.compiler.ir.attributes import DenseArray, Enum
from herdsim.compiler.ir.literals import format_attribute, format_dictionary
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.syntax import OLD_NAMES
from herdsim.compiler.ir.syntax.base import (
    Reader,
    Syntax,
    Writer,
    add_results,
    arrow,
    parse_arrow,
    set_groups,
    type_list,
)
from herdsim.compiler.ir.syntax.formats import YIELD, element_type, form
from herdsim.compiler.ir.types import I64, TensorType

_TRAITS = ("doc", "indexing_maps", "iterator_types", "library_call")
# The attribute that each of these ops writes after its operands.
_LISTS = {"linalg.transpose": "permutation", "linalg.broadcast": "dimensions", "linalg.reduce": "dimensions"}
# The attributes that each of these ops writes before its operands.
_LEADING = {
    **dict.fromkeys(
        ("linalg.matmul", "linalg.batch_matmul", "linalg.batch_reduce_matmul", "linalg.contract"),
        ("indexing_maps",),
    ),
    "linalg.elementwise": ("kind", "indexing_maps"),
}


def name_iterators(op: Op, enum: str = "linalg.iterator_type") -> None:
    """The custom form writes iterator types as strings."""
    kinds = op.attributes.get("iterator_types")
    if isinstance(kinds, tuple):
        op.attributes["iterator_types"] = tuple(Enum(enum, k) if isinstance(k, str) else k for k in kinds)


def _parse_operands(reader: Reader, op: Op) -> None:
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
    set_groups(op, *groups)


def _operands(writer: Writer, op: Op) -> str:
    groups = {"ins": op.group("inputs"), "outs": op.group("outputs")}
    return "".join(
        f" {word}({writer.values(group)} : {type_list(group)})" for word, group in groups.items() if group
    )


def _results(op: Op) -> str:
    return f" -> {op.result.type}" if len(op.results) == 1 else arrow(op.results)


def _parse_named(reader: Reader, op: Op) -> None:
    """(name `=` attribute)* attributes? operands attributes? (`->` types)?"""
    for name in _LEADING.get(op.name, ()):
        if reader.accept(name):
            reader.expect("=")
            op.attributes[name] = reader.attribute()
    reader.attributes(op)
    _parse_operands(reader, op)
    reader.attributes(op)
    parse_arrow(reader, op)


def _print_named(writer: Writer, op: Op) -> str:
    leading = [name for name in _LEADING.get(op.name, ()) if name in op.attributes]
    text = "".join(f" {name} = {format_attribute(op.attributes[name])}" for name in leading)
    return text + writer.attributes(op, leading) + _operands(writer, op) + _results(op)


def _finish_named(op: Op) -> None:
    """The generic form spells out the body and the maps that the op's name implies."""
    op.blocks = []
    op.attributes.pop("linalg.memoized_indexing_maps", None)
    if op.name in _LEADING and op.name in families.LINALG_CONTRACTIONS:
        operands = families.LINALG_CONTRACTIONS[op.name]
        loops = [loop for loop in "bmnk" if loop in "".join(operands)]
        usual = tuple(
            AffineMap(len(loops), 0, tuple(f"d{loops.index(d)}" for d in dims)) for dims in operands
        )
        if op.attributes.get("indexing_maps") == usual:
            del op.attributes["indexing_maps"]


def _parse_generic(reader: Reader, op: Op) -> None:
    """traits operands (`attrs` `=` dictionary)? region (`->` types)?"""
    traits = reader.attribute()
    if not isinstance(traits, dict):
        raise reader.reject("expected a dictionary with indexing_maps and iterator_types")
    op.attributes.update(traits)
    _parse_operands(reader, op)
    if reader.accept("attrs"):
        reader.expect("=")
        reader.dictionary(op.attributes)
    reader.region(op)
    parse_arrow(reader, op)


def _print_generic(writer: Writer, op: Op) -> str:
    traits = {name: op.attributes[name] for name in _TRAITS if name in op.attributes}
    text = (
        f" {format_dictionary(traits | {'iterator_types': op.attr('iterator_types')})}{_operands(writer, op)}"
    )
    text += writer.attributes(op, _TRAITS, "attrs =")
    return f"{text} {writer.region(op.body, label=True)}{_results(op)}"


def _parse_implied(reader: Reader, op: Op) -> None:
    """operands (name `=` integers)? attributes?, where the results follow from the outputs."""
    reader.attributes(op)
    _parse_operands(reader, op)
    if name := _LISTS.get(op.name):
        reader.expect(name, "=")
        op.attributes[name] = DenseArray(I64, tuple(reader.enclosed("[", reader.integer)))
    reader.attributes(op)
    add_results(op, [value.type for value in op.group("outputs") if isinstance(value.type, TensorType)])


def _print_implied(writer: Writer, op: Op) -> str:
    name = _LISTS.get(op.name)
    listed = f" {name} = {format_attribute(op.attr(name))}" if name else ""
    return _operands(writer, op) + listed + writer.attributes(op, [name] if name else [])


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
    block = reader.empty_region(op, [element_type(value) for value in op.operands])
    inputs = op.segments[0]
    payload.operands = block.args[:inputs] if op.name == "linalg.map" else block.args[-1:] + block.args[:-1]
    add_results(payload, [value.type for value in block.args[-1:]])
    block.insert(0, payload, Op("linalg.yield", payload.results, location=op.location))


def _print_with_body(writer: Writer, op: Op) -> str:
    return f"{_print_implied(writer, op)} ({writer.arguments(op.body.args)}) {writer.region(op.body)}"


def _finish_map(op: Op) -> None:
    """Older files give the body no argument for the output."""
    if len(op.blocks) == 1 and op.operands and len(op.body.args) == len(op.operands) - 1:
        op.body.add_arg(element_type(op.operands[-1]))


def _finish_packing(op: Op) -> None:
    if op.attr("outer_dims_perm") == ():
        del op.attributes["outer_dims_perm"]
    if not op.results:
        add_results(op, [dest.type for dest in op.group("dest") if isinstance(dest.type, TensorType)])


def _halves(count: int) -> tuple[int, ...]:
    return count // 2, count - count // 2


_NAMED = (
    *families.LINALG_UNARY,
    *families.LINALG_BINARY,
    *families.LINALG_CONTRACTIONS,
    *families.LINALG_WINDOWS,
    *families.LINALG_OTHERS,
)
_PACKING = (
    "<?outer_dims_perm = <integers outer_dims_perm>?> inner_dims_pos = <integers inner_dims_pos>"
    " inner_tiles = <mixed inner_tiles> into $dest {} : <type source> -> <type dest>"
)
_PERMUTING = Syntax(
    _parse_implied, _print_implied, finish=_finish_named, segments=_halves, has_generic_form=False
)

SYNTAX = {
    **dict.fromkeys(_NAMED, Syntax(_parse_named, _print_named, finish=_finish_named, has_generic_form=False)),
    "linalg.generic": Syntax(_parse_generic, _print_generic, finish=name_iterators),
    "linalg.transpose": _PERMUTING,
    "linalg.broadcast": _PERMUTING,
    "linalg.map": Syntax(
        _parse_with_body, _print_with_body, finish=_finish_map, segments=lambda count: (count - 1, 1)
    ),
    "linalg.reduce": Syntax(_parse_with_body, _print_with_body, segments=_halves),
    "linalg.softmax": form(
        "{} dimension(<integer dimension>) ins(<typed inputs>) outs(<typed outputs>) <?-> <types result>?>",
        segments=_halves,
    ),
    "linalg.pack": form(f"$source <?padding_value(<typed padding>)?> {_PACKING}", finish=_finish_packing),
    "linalg.unpack": form(
        f"$source {_PACKING}", finish=_finish_packing, segments=lambda count: (1, 1, count - 2)
    ),
    "linalg.index": form("<integer dim> {} : <type result>"),
    "linalg.yield": YIELD,
}
