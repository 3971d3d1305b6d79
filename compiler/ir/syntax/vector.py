"""The vector dialect."""

from typing import Any

from herdsim.compiler.ir.affine import AffineMap
from herdsim.compiler.ir.attributes import Enum
from herdsim.compiler.ir.literals import format_dictionary
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.syntax.arith import drop_default_flags
from herdsim.compiler.ir.syntax.base import Reader, Writer, add_results, each
from herdsim.compiler.ir.syntax.formats import CAST, Element, Parts, element_type, form
from herdsim.compiler.ir.syntax.linalg import name_iterators
from herdsim.compiler.ir.types import ShapedType, TensorType, Type, VectorType
from herdsim.simulator.diagnostics import error

_MAX_RESULTS = 4096
_ADD = Enum("vector.kind", "add")
_TRAITS = ("indexing_maps", "iterator_types", "kind")


def _transfer_defaults(op: Op) -> dict[str, Any]:
    """What `permutation_map` and `in_bounds` are when the text leaves them out."""
    moved = op.results if op.name == "vector.transfer_read" else op.group("value")
    types = [value.type for value in moved + op.group("base")]
    if len(types) != 2 or not all(isinstance(type, ShapedType) for type in types):
        return {}
    vector, base = types
    rank = vector.rank - (base.element.rank if isinstance(base.element, VectorType) else 0)
    map = AffineMap.minor_identity(base.rank, max(0, min(rank, base.rank)))
    return {"permutation_map": map, "in_bounds": (False,) * rank}


def _finish_transfer(op: Op) -> None:
    op.attributes = _transfer_defaults(op) | op.attributes
    if op.name == "vector.transfer_write" and not op.results:
        add_results(op, [base.type for base in op.group("base") if isinstance(base.type, TensorType)])


def _print_transfer_attributes(writer: Writer, op: Op, parts: Parts) -> str:
    defaults = [name for name, value in _transfer_defaults(op).items() if op.attr(name) == value]
    return writer.attributes(op, defaults)[1:]


def _finish_contract(op: Op) -> None:
    op.attributes.setdefault("kind", _ADD)
    name_iterators(op, "vector.iterator_type")
    drop_default_flags(op)


def _parse_traits(reader: Reader, op: Op, parts: Parts) -> None:
    traits = reader.attribute()
    if not isinstance(traits, dict):
        raise reader.reject("expected a dictionary with indexing_maps and iterator_types")
    op.attributes.update(traits)


def _print_traits(writer: Writer, op: Op, parts: Parts) -> str:
    traits = {name: op.attributes[name] for name in _TRAITS if name in op.attributes}
    return format_dictionary(traits | {"iterator_types": op.attr("iterator_types")})


def _parse_extracted(reader: Reader, op: Op, parts: Parts) -> None:
    """result-type `from` type. Older files give only the second."""
    (source,), type = parts["source"], reader.type()
    if reader.accept("from"):
        reader.check_type(source, reader.type())
    else:
        reader.check_type(source, type)
        if isinstance(type, VectorType):
            shape = type.shape[len(op.attr("static_position")) :]
            type = VectorType(shape, type.element) if shape else type.element
    op.results.append(Value(type, op))


def _shuffled_type(op: Op) -> Type:
    type = op.operands[0].type
    if not isinstance(type, VectorType):
        return type
    return VectorType((max(1, len(op.attr("mask"))), *type.shape[1:]), type.element)


def _outer_type(op: Op) -> Type:
    lhs, rhs = (value.type for value in op.operands[:2])
    if isinstance(lhs, VectorType) and isinstance(rhs, VectorType):
        return VectorType(lhs.shape + rhs.shape, lhs.element)
    return lhs


def _finish_elements(op: Op) -> None:
    type = op.operands[0].type if op.operands else None
    if not op.results and isinstance(type, VectorType):
        if type.size > _MAX_RESULTS:
            raise error("limit", f"{op.name} of {type} has more than {_MAX_RESULTS:,} results", op.location)
        add_results(op, [type.element] * type.size)


def _finish_splat(op: Op) -> None:
    """Newer MLIR has only the broadcast."""
    op.name = "vector.broadcast"


def _rest(*shown: str) -> Element:
    return Element(
        lambda reader, op, parts: reader.attributes(op),
        lambda writer, op, parts: writer.attributes(op, shown)[1:],
    )


_OWN = {
    "transfer": Element(lambda reader, op, parts: reader.attributes(op), _print_transfer_attributes),
    "traits": Element(_parse_traits, _print_traits),
    "rest": _rest(*_TRAITS),
    "extracted": Element(
        _parse_extracted, lambda w, op, parts: f"{op.result.type} from {op.operands[0].type}"
    ),
}
_KIND = "<enum kind vector.kind>"
_BASE = "$base[$indices*]"

SYNTAX = {
    "vector.transfer_read": form(
        f"{_BASE}, $padding<?, $mask?> <transfer> : <type base>, <type result>",
        own=_OWN,
        finish=_finish_transfer,
    ),
    "vector.transfer_write": form(
        f"$value, {_BASE}<?, $mask?> <transfer> : <type value>, <type base>",
        own=_OWN,
        finish=_finish_transfer,
    ),
    "vector.load": form(f"{_BASE} {{}} : <type base>, <type result>"),
    "vector.store": form(f"$value, {_BASE} {{}} : <type base>, <type value>"),
    **each(
        "vector",
        "maskedload expandload",
        form(f"{_BASE}, $mask, $other {{}} : <type base>, <type mask>, <type other> into <type result>"),
    ),
    **each(
        "vector",
        "maskedstore compressstore",
        form(f"{_BASE}, $mask, $value {{}} : <type base>, <type mask>, <type value>"),
    ),
    "vector.gather": form(
        f"{_BASE} [$lanes], $mask, $other {{}} : <type base>, <type lanes>, <type mask>, <type other>"
        " into <type result>"
    ),
    "vector.scatter": form(
        f"{_BASE} [$lanes], $mask, $value {{}} : <type base>, <type lanes>, <type mask>, <type value>"
    ),
    **each("vector", "broadcast shape_cast bitcast type_cast", CAST),
    "vector.splat": form("$value {} : <type result>", finish=_finish_splat),
    "vector.fma": form("$a, $b, $c {} : <type a b c result>"),
    "vector.reduction": form(
        f"{_KIND}, $vector<?, $acc*?> <enum fastmath arith.fastmath fastmath> {{}} : <type vector>"
        " into <type result>",
        finish=drop_default_flags,
    ),
    "vector.multi_reduction": form(
        f"{_KIND}, $source, $acc {{}} <integers reduction_dims> : <type source> to <type acc result>"
    ),
    "vector.contract": form(
        "<traits> $lhs, $rhs, $acc <rest> : <type lhs>, <type rhs> into <type acc result>",
        own=_OWN,
        finish=_finish_contract,
    ),
    "vector.outerproduct": form("$lhs, $rhs<?, $acc*?> {} : <type lhs>, <type rhs>", _outer_type),
    "vector.extract": form("$source<mixed position> {} : <extracted>", own=_OWN),
    "vector.insert": form("$value, $dest <mixed position> {} : <type value> into <type dest result>"),
    "vector.extractelement": form(
        "$source[<typed position>] {} : <type source>", lambda op: element_type(op.operands[0])
    ),
    "vector.insertelement": form("$value, $dest[<typed position>] {} : <type dest result>"),
    "vector.extract_strided_slice": CAST,
    "vector.insert_strided_slice": form("$value, $dest {} : <type value> into <type dest result>"),
    "vector.transpose": form("$source, <integers permutation> {} : <type source> to <type result>"),
    "vector.shuffle": form("$a, $b <integers mask> {} : <type a>, <type b>", _shuffled_type),
    "vector.interleave": form("$a, $b {} : <type a b> -> <type result>"),
    "vector.deinterleave": form("$source {} : <type source> -> <type result result>"),
    "vector.from_elements": form("$elements* {} : <type result>"),
    "vector.to_elements": form("$source {} : <type source>", finish=_finish_elements),
    "vector.create_mask": form("$sizes* {} : <type result>"),
    "vector.constant_mask": form("<integers mask_dim_sizes> {} : <type result>"),
    "vector.step": form("{} : <type result>"),
}
