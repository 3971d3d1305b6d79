"""The arith, math and ub dialects."""

import operator
from collections.abc import Callable
from typing import Any

from herdsim.compiler.ir import families
from herdsim.compiler.ir.attributes import DenseElements, Number
from herdsim.compiler.ir.ops import Op
from herdsim.compiler.ir.rules.base import Check, Malformed, Rule, alike, all_alike, each, require, scalar_of
from herdsim.compiler.ir.types import I1, INDEX, ScalarType, ShapedType, Type


def width(type: Any) -> int:
    """The bits of a scalar type."""
    if type.name in ("index", "tf32"):
        return 64 if type.name == "index" else 19
    return int(type.name.lstrip("bfsui").partition("E")[0])


def _form(type: Type) -> object:
    """What an elementwise op keeps of a type."""
    return (type.__class__, type.shape) if isinstance(type, ShapedType) else None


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


def _elementwise(op: Op) -> None:
    source, result = op.operands[0].type, op.results[-1].type
    if _form(source) != _form(result):
        raise Malformed(f"cannot change the shape, as it would from {source} to {result}")


def _gives_truths(op: Op) -> None:
    alike(*op.operands)
    _elementwise(op)
    if scalar_of(op.results[-1].type) != I1:
        raise Malformed(f"gives i1, not {op.results[-1].type}")


def _numbered(name: str, count: int) -> Check:
    return lambda op: require(0 <= op.attr(name, 0) < count, f"has no {name} number {op.attr(name)}")


def _select(op: Op) -> None:
    condition = op.operands[0].type
    alike(*op.operands[1:], op.result)
    fits = scalar_of(condition) == I1 and _form(condition) in (None, _form(op.result.type))
    require(fits, f"needs i1, alone or in the shape of its result, as its condition, but has {condition}")


def _cast(signature: str, words: str = "", relation: Callable[[int, int], bool] | None = None) -> Rule:
    def check(op: Op) -> None:
        source, result = (getattr(value.type, "element", value.type) for value in (op.operands[0], op.result))
        require(isinstance(source, ScalarType) and isinstance(result, ScalarType), "converts only numbers")
        if (INDEX in (source, result)) != op.name.startswith("arith.index_cast") or source == result == INDEX:
            hint = "arith.index_cast converts between an index and an integer, and no other cast does"
            raise Malformed(f"cannot convert {source} to {result}", hint)
        if relation is not None and not relation(width(result), width(source)):
            raise Malformed(f"needs a result {words} its operand, but converts {source} to {result}")

    return Rule(
        signature,
        _elementwise,
        check,
        _numbered("roundingmode", 5),
        attributes=f"{_FLAGS} roundingmode?:integer",
    )


_FLAGS = "fastmath?:enum overflowFlags?:enum"


def _uniform(kind: str, operands: int, results: int = 1) -> Rule:
    return Rule(f"{f'{kind} ' * operands}->{f' {kind}' * results}", all_alike, attributes=_FLAGS)


def _comparison(kind: str, predicates: tuple[str, ...]) -> Rule:
    numbered = _numbered("predicate", len(predicates))
    return Rule(
        f"{kind} {kind} -> integers", _gives_truths, numbered, attributes=f"predicate:integer {_FLAGS}"
    )


RULES = {
    "arith.constant": Rule("-> any", _constant, attributes="value:any"),
    **dict.fromkeys(families.INTEGER_UNARY, _uniform("integers", 1)),
    **dict.fromkeys(families.INTEGER_BINARY, _uniform("integers", 2)),
    **dict.fromkeys(families.FLOAT_UNARY, _uniform("floats", 1)),
    **dict.fromkeys(families.FLOAT_BINARY, _uniform("floats", 2)),
    **dict.fromkeys(families.FLOAT_TERNARY, _uniform("floats", 3)),
    **dict.fromkeys(families.FLOAT_TESTS, Rule("floats -> integers", _gives_truths, attributes=_FLAGS)),
    **each("arith", "mulsi_extended mului_extended", _uniform("integers", 2, 2)),
    "arith.addui_extended": Rule(
        "integers integers -> integers integers",
        _gives_truths,
        lambda op: alike(op.operands[0], op.results[0]),
    ),
    "arith.cmpi": _comparison("integers", families.INTEGER_PREDICATES),
    "arith.cmpf": _comparison("floats", families.FLOAT_PREDICATES),
    "arith.select": Rule("integers any any -> any", _select),
    **each("arith", "extsi extui", _cast("integers -> integers", "wider than", operator.gt)),
    "arith.trunci": _cast("integers -> integers", "narrower than", operator.lt),
    "arith.extf": _cast("floats -> floats", "wider than", operator.gt),
    "arith.truncf": _cast("floats -> floats", "narrower than", operator.lt),
    **each("arith", "sitofp uitofp", _cast("integers -> floats")),
    **each("arith", "fptosi fptoui", _cast("floats -> integers")),
    **each("arith", "index_cast index_castui", _cast("integers -> integers")),
    "arith.bitcast": _cast("any -> any", "as wide as", operator.eq),
    "math.fpowi": Rule(
        "floats integers -> floats", lambda op: alike(op.operands[0], op.result), attributes=_FLAGS
    ),
    "math.sincos": _uniform("floats", 1, 2),
    "ub.poison": Rule("-> any"),
}
