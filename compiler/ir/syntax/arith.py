"""The arith, math and ub dialects."""

from herdsim.compiler.ir import families
from herdsim.compiler.ir.attributes import DenseElements, Enum, Number, Opaque, plain
from herdsim.compiler.ir.literals import format_attribute
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.syntax.base import Reader, Syntax, Writer, each
from herdsim.compiler.ir.syntax.formats import Element, Parts, attribute_element, form
from herdsim.compiler.ir.types import I1, I32, I64, TensorType, Type, VectorType

_ROUNDING_MODES = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")


def _finish_constant(op: Op) -> None:
    value = op.attributes.get("value")
    if isinstance(value, int):
        op.attributes["value"] = Number(int(value), I1 if isinstance(value, bool) else I64)


def _parse_constant(reader: Reader, op: Op) -> None:
    reader.attributes(op)
    op.attributes["value"] = reader.attribute()
    _finish_constant(op)
    value = op.attributes["value"]
    if not isinstance(value, Number | DenseElements):
        raise reader.reject("arith.constant takes a number or dense elements, with a type")
    op.results.append(Value(value.type, op))


def _print_constant(writer: Writer, op: Op) -> str:
    return f"{writer.attributes(op, ['value'])} {format_attribute(op.attributes['value'])}"


def drop_default_flags(op: Op) -> None:
    """The generic form spells out that no flag is set."""
    if op.attributes:
        for name in ("fastmath", "overflowFlags"):
            flags = op.attributes.get(name)
            if isinstance(flags, Enum) and flags.value == "none":
                del op.attributes[name]


def _form(text: str, **own: Element) -> Syntax:
    return form(text, own=own, finish=drop_default_flags)


def _truth_type(op: Op) -> Type:
    like = op.operands[0].type
    return type(like)(like.shape, I1) if isinstance(like, VectorType | TensorType) else I1


def _comparison(predicates: tuple[str, ...], flags: str = "") -> Syntax:
    def read(reader: Reader) -> int:
        name = reader.peek().strip('"')
        if name not in predicates:
            raise reader.expected(f"a predicate ({', '.join(predicates)})")
        reader.expect(reader.peek())
        return predicates.index(name)

    own = {"predicate": attribute_element("predicate", read, lambda number: predicates[plain(number)])}
    text = f"<predicate>, $lhs, $rhs {flags} {{}} : <type lhs rhs>"
    return form(text, _truth_type, own=own, finish=drop_default_flags)


def _read_rounding(reader: Reader) -> Number | None:
    return Number(_ROUNDING_MODES.index(reader.word()), I32) if reader.peek() in _ROUNDING_MODES else None


def _parse_select_types(reader: Reader, op: Op, parts: Parts) -> None:
    """(condition-type `,`)? type"""
    type = reader.type()
    if reader.accept(","):
        reader.check_type(parts["condition"][0], type)
        type = reader.type()
    reader.check_types(parts["true"] + parts["false"], [type, type])
    op.results.append(Value(type, op))


def _print_select_types(writer: Writer, op: Op, parts: Parts) -> str:
    condition = op.operands[0].type
    return str(op.result.type) if condition == I1 else f"{condition}, {op.result.type}"


def _finish_poison(op: Op) -> None:
    if op.attributes.get("value") == Opaque("#ub.poison"):
        del op.attributes["value"]


_FAST = "<enum fastmath arith.fastmath fastmath>"
_OVERFLOW = "<enum overflowFlags arith.overflow overflow>"
_ROUNDING = attribute_element("roundingmode", _read_rounding, lambda mode: _ROUNDING_MODES[plain(mode)])
_UNARY = _form(f"$a {_FAST} {{}} : <type a result>")
_BINARY = _form(f"$a, $b <flag isExact exact> {_OVERFLOW} {_FAST} {{}} : <type a b result>")
_TERNARY = _form(f"$a, $b, $c {_FAST} {{}} : <type a b c result>")
_CAST = _form(
    f"$a <flag nonNeg nneg> <rounding> {_OVERFLOW} {_FAST} {{}} : <type a> to <type result>",
    rounding=_ROUNDING,
)

SYNTAX = {
    "arith.constant": Syntax(_parse_constant, _print_constant, finish=_finish_constant),
    **dict.fromkeys(families.INTEGER_UNARY + families.FLOAT_UNARY, _UNARY),
    **dict.fromkeys(families.INTEGER_BINARY + families.FLOAT_BINARY, _BINARY),
    **dict.fromkeys(families.FLOAT_TERNARY, _TERNARY),
    **dict.fromkeys(families.CASTS, _CAST),
    **dict.fromkeys(
        families.FLOAT_TESTS, form(f"$a {_FAST} {{}} : <type a>", _truth_type, finish=drop_default_flags)
    ),
    **each("arith", "mulsi_extended mului_extended", form("$a, $b {} : <type a b result result>")),
    "arith.addui_extended": form(
        "$a, $b {} : <type a b result>, <carry>",
        own={
            "carry": Element(
                lambda reader, op, parts: op.results.append(Value(reader.type(), op)),
                lambda writer, op, parts: str(op.results[1].type),
            )
        },
    ),
    "arith.cmpi": _comparison(families.INTEGER_PREDICATES),
    "arith.cmpf": _comparison(families.FLOAT_PREDICATES, _FAST),
    "arith.select": _form(
        "$condition, $true, $false {} : <both>", both=Element(_parse_select_types, _print_select_types)
    ),
    "math.fpowi": _form(f"$a, $b {_FAST} {{}} : <type a result>, <type b>"),
    "math.sincos": _form(f"$a {_FAST} {{}} : <type a result result>"),
    "ub.poison": form("{} : <type result>", finish=_finish_poison),
}
