"""The arith, math and ub dialects. An op that has the name of an opcode of core code needs no other lowering."""

import operator
from typing import Any

from herdsim.compiler.ir import syntax
from herdsim.compiler.ir.attributes import DenseElements, Number, Opaque, plain
from herdsim.compiler.ir.effects import PURE
from herdsim.compiler.ir.literals import format_attribute
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.records import define
from herdsim.compiler.ir.rules import Check, Malformed, alike, all_alike, require, scalar_of, width
from herdsim.compiler.ir.syntax import Element, Parts, Reader, Syntax, Writer
from herdsim.compiler.ir.types import (
    I1,
    I32,
    I64,
    INDEX,
    ScalarType,
    ShapedType,
    TensorType,
    Type,
    VectorType,
)
from herdsim.simulator.program.opcodes import FLOAT_PREDICATES, INTEGER_PREDICATES, ROUNDING_MODES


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


def _constant(op: Op) -> None:
    value = op.attributes["value"]
    if not isinstance(value, Number | DenseElements):
        raise Malformed("needs a number or dense elements, with a type, as its value")
    if value.type is not op.results[0].type and value.type != op.result.type:
        raise Malformed(f"has a value of type {value.type}, but a result of type {op.result.type}")
    if isinstance(value, DenseElements):
        fits = len(value.values) in (1, value.type.size)
        require(fits, f"has {len(value.values)} values, but {value.type} has {value.type.size} elements")
    elif isinstance(value.value, float) and isinstance(value.type, ScalarType) and not value.type.is_float:
        raise Malformed(f"has the value {value.value}, which is not of type {value.type}")


def _form(type: Type) -> object:
    """What an elementwise op keeps of a type."""
    return (type.__class__, type.shape) if isinstance(type, ShapedType) else None


def _elementwise(op: Op) -> None:
    source, result = op.operands[0].type, op.results[-1].type
    if _form(source) != _form(result):
        raise Malformed(f"cannot change the shape, as it would from {source} to {result}")


def _truth_type(op: Op) -> Type:
    like = op.operands[0].type
    return type(like)(like.shape, I1) if isinstance(like, VectorType | TensorType) else I1


def _gives_truths(op: Op) -> None:
    alike(*op.operands)
    _elementwise(op)
    if scalar_of(op.results[-1].type) != I1:
        raise Malformed(f"gives i1, not {op.results[-1].type}")


def _numbered(name: str, count: int) -> Check:
    return lambda op: require(0 <= op.attr(name, 0) < count, f"has no {name} number {op.attr(name)}")


def _read_rounding(reader: Reader) -> Number | None:
    return Number(ROUNDING_MODES.index(reader.word()), I32) if reader.peek() in ROUNDING_MODES else None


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


def _select(op: Op) -> None:
    condition = op.operands[0].type
    alike(*op.operands[1:], op.result)
    fits = scalar_of(condition) == I1 and _form(condition) in (None, _form(op.result.type))
    require(fits, f"needs i1, alone or in the shape of its result, as its condition, but has {condition}")


def _parse_bounds(reader: Reader, op: Op, parts: Parts) -> None:
    """`to` `[` low `,` high `]`. The first release of herdsim wrote the two after commas instead."""
    if reader.accept(","):
        parts["bounds"] = reader.operands()
    else:
        reader.expect("to")
        parts["bounds"] = reader.enclosed("[", reader.operand)


def _finish_poison(op: Op) -> None:
    if op.attributes.get("value") == Opaque("#ub.poison"):
        del op.attributes["value"]


_FAST = "<enum fastmath arith.fastmath fastmath>"
_OVERFLOW = "<enum overflowFlags arith.overflow overflow>"
_OWN = {
    "rounding": syntax.attribute_element(
        "roundingmode", _read_rounding, lambda mode: ROUNDING_MODES[plain(mode)]
    ),
    "bounds": Element(_parse_bounds, lambda w, op, parts: f"to [{w.values(op.operands[1:])}]", "bounds*"),
    "both": Element(_parse_select_types, _print_select_types),
    "carry": Element(
        lambda reader, op, parts: op.results.append(Value(reader.type(), op)),
        lambda writer, op, parts: str(op.results[1].type),
    ),
}
# By the number of operands.
_UNIFORM = {
    1: f"$a {_FAST} {{}} : <type a result>",
    2: f"$a, $b <flag isExact exact> {_OVERFLOW} {_FAST} {{}} : <type a b result>",
    3: f"$a, $b, $c {_FAST} {{}} : <type a b c result>",
}
_WIDTHS = {"wider than": operator.gt, "narrower than": operator.lt, "as wide as": operator.eq}


def _pure(names: str, signature: str, *checks: Check, attributes: str = "", **fields: Any) -> None:
    fields = {"own": _OWN, "finish": syntax.drop_default_flags, "effects": PURE} | fields
    define(names, signature, *checks, attributes=f"fastmath?:enum overflowFlags?:enum {attributes}", **fields)


def _uniform(names: str, kind: str, operands: str, flags: str = "") -> None:
    """Ops whose operands and result have one type. `operands` and `flags` are their builders' arguments."""
    count, builder = len(operands.split()), f"{operands} {flags} -> first"
    _pure(names, f"{kind} " * count + f"-> {kind}", all_alike, syntax=_UNIFORM[count], builder=builder)


def _cast(names: str, signature: str, builder: str = "in_", result: str = "") -> None:
    """Conversions, whose `result` may have to be `wider than` their operand, for example."""
    relation = _WIDTHS.get(result)

    def check(op: Op) -> None:
        source, target = (syntax.element_type(value) for value in (op.operands[0], op.result))
        require(isinstance(source, ScalarType) and isinstance(target, ScalarType), "converts only numbers")
        of_index = op.name in ("arith.index_cast", "arith.index_castui")
        if (INDEX in (source, target)) != of_index or source == target == INDEX:
            hint = "arith.index_cast converts between an index and an integer, and no other cast does"
            raise Malformed(f"cannot convert {source} to {target}", hint)
        if relation is not None and not relation(width(target), width(source)):
            raise Malformed(f"needs a result {result} its operand, but converts {source} to {target}")

    text = f"$a <flag nonNeg nneg> <rounding> {_OVERFLOW} {_FAST} {{}} : <type a> to <type result>"
    arguments = f"out:type {builder}"
    checks = _elementwise, check, _numbered("roundingmode", len(ROUNDING_MODES))
    _pure(names, signature, *checks, attributes="roundingmode?:integer", syntax=text, builder=arguments)


def _comparison(name: str, kind: str, predicates: tuple[str, ...], flags: str, builder: str) -> None:
    def read(reader: Reader) -> int:
        name = reader.peek().strip('"')
        if name not in predicates:
            raise reader.expected(f"a predicate ({', '.join(predicates)})")
        reader.expect(reader.peek())
        return predicates.index(name)

    _pure(
        name,
        f"{kind} {kind} -> integers",
        _gives_truths,
        _numbered("predicate", len(predicates)),
        attributes="predicate:integer",
        syntax=f"<predicate>, $lhs, $rhs {flags} {{}} : <type lhs rhs>",
        own={
            "predicate": syntax.attribute_element("predicate", read, lambda number: predicates[plain(number)])
        },
        result=_truth_type,
        builder=f"{builder} -> bool",
    )


_FASTMATH = "fastmath:fastmath?"

# fmt: off
# Nothing reads the value of a constant that nothing uses.
define("arith.constant", "-> any", _constant, attributes="value:any", harmless="value", effects=PURE,
    syntax=Syntax(_parse_constant, _print_constant), finish=_finish_constant,
    builder="value:attribute -> of_value")
_uniform("arith.addI subI mulI shLI", "integers", "lhs rhs", "overflowFlags:overflow?")
_uniform("arith.divSI divUI shRSI shRUI", "integers", "lhs rhs", "isExact:unit?")
_uniform("arith.andI orI xOrI remSI remUI maxSI maxUI minSI minUI ceilDivSI ceilDivUI floorDivSI",
    "integers", "lhs rhs")
_uniform("math.absI ctPop", "integers", "operand")
_uniform("math.iPowI", "integers", "lhs rhs")
_uniform("arith.negF", "floats", "operand", _FASTMATH)
_uniform("arith.addF subF mulF divF remF maximumF minimumF maxNumF minNumF", "floats", "lhs rhs", _FASTMATH)
_uniform("math.absF acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expM1 floor log"
    " log10 log1p log2 round roundEven rsqrt sin sinh sqrt tan tanh trunc", "floats", "operand", _FASTMATH)
_uniform("math.atan2 copySign powF", "floats", "lhs rhs", _FASTMATH)
_uniform("math.fma", "floats", "a b c", _FASTMATH)
_pure("math.clampF", "floats floats floats -> floats", all_alike,
    syntax=f"$a <bounds> {_FAST} {{}} : <type a bounds result>", builder=f"value min max {_FASTMATH} -> first")
_pure("math.ctlz", "integers -> integers", all_alike,
    syntax=_UNIFORM[1], builder="CountLeadingZerosOp operand -> first")
_pure("math.cttz", "integers -> integers", all_alike,
    syntax=_UNIFORM[1], builder="CountTrailingZerosOp operand -> first")
_pure("math.isNaN isInf isFinite isNormal", "floats -> integers", _gives_truths,
    syntax=f"$a {_FAST} {{}} : <type a>", result=_truth_type, builder=f"operand {_FASTMATH} -> bool")
_pure("math.fPowI", "floats integers -> floats", lambda op: alike(op.operands[0], op.result),
    syntax=f"$a, $b {_FAST} {{}} : <type a result>, <type b>", builder=f"lhs rhs {_FASTMATH} -> first")
_pure("math.sincos", "floats -> floats floats", all_alike,
    syntax=f"$a {_FAST} {{}} : <type a result result>", builder=f"operand {_FASTMATH} -> twice")
_pure("arith.mulSI_extended mulUI_extended", "integers integers -> integers integers", all_alike,
    syntax="$a, $b {} : <type a b result result>", builder="lhs rhs -> twice")
_pure("arith.addUI_extended", "integers integers -> integers integers", _gives_truths,
    lambda op: alike(op.operands[0], op.results[0]),
    syntax="$a, $b {} : <type a b result>, <carry>", builder="sum:type overflow:type lhs rhs")
_pure("arith.select", "integers any any -> any", _select,
    syntax="$condition, $true, $false {} : <both>", builder="condition true_value false_value -> second")
_comparison("arith.cmpI", "integers", INTEGER_PREDICATES, "", "predicate:integer_predicate lhs rhs")
_comparison("arith.cmpF", "floats", FLOAT_PREDICATES, _FAST, f"predicate:float_predicate lhs rhs {_FASTMATH}")
_cast("arith.extSI extUI", "integers -> integers", result="wider than")
_cast("arith.truncI", "integers -> integers", "in_ overflowFlags:overflow?", "narrower than")
_cast("arith.extF", "floats -> floats", f"in_ {_FASTMATH}", "wider than")
_cast("arith.truncF", "floats -> floats", f"in_ roundingmode:rounding? {_FASTMATH}", "narrower than")
_cast("arith.SIToFP UIToFP", "integers -> floats")
_cast("arith.FPToSI FPToUI", "floats -> integers")
_cast("arith.index_cast index_castUI", "integers -> integers", "in_:bound")
_cast("arith.bitcast", "any -> any", result="as wide as")
define("ub.poison", "-> any", harmless="value", effects=PURE,
    syntax="{} : <type result>", finish=_finish_poison, builder="result:type value:attribute?")
