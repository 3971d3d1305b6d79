"""The affine dialect."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from herdsim.compiler.ir.affine import AffineMap, IntegerSet, format_affine
from herdsim.compiler.ir.attributes import UNIT, DenseElements, Number
from herdsim.compiler.ir.families import ATOMIC_KINDS
from herdsim.compiler.ir.literals import format_string
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.syntax.base import (
    Reader,
    Syntax,
    Writer,
    arrow,
    branches,
    carried,
    each,
    parse_arrow,
    parse_branches,
    parse_carried,
    set_groups,
)
from herdsim.compiler.ir.syntax.formats import YIELD, Element, Parts, element_type, form
from herdsim.compiler.ir.types import I32, INDEX, TensorType
from herdsim.simulator.program.expr import Expr

_SYMBOL = AffineMap(0, 1, ("s0",))
_PARALLEL_ATTRIBUTES = (
    *("lowerBoundsMap", "lowerBoundsGroups", "upperBoundsMap", "upperBoundsGroups"),
    *("steps", "reductions"),
)


def _parse_applied(reader: Reader, kind: type[AffineMap | IntegerSet]) -> tuple[Any, list[Value]]:
    """(map | set) `(` dimensions `)` (`[` symbols `]`)?"""
    function = reader.attribute()
    if not isinstance(function, kind):
        raise reader.reject(f"expected an affine {'map' if kind is AffineMap else 'set'}")
    assert isinstance(function, AffineMap | IntegerSet)
    dims = reader.enclosed("(", reader.operand)
    symbols = reader.enclosed("[", reader.operand) if reader.peek() == "[" else []
    if (len(dims), len(symbols)) != (function.dims, function.symbols):
        raise reader.reject(
            f"{function} takes {function.dims} dimension(s) and {function.symbols} symbol(s), "
            f"but is given {len(dims)} and {len(symbols)}"
        )
    return function, dims + symbols


def _applied(writer: Writer, function: AffineMap | IntegerSet, operands: Sequence[Value]) -> str:
    symbols = f"[{writer.values(operands[function.dims :])}]" if function.symbols else ""
    return f"{function}({writer.values(operands[: function.dims])}){symbols}"


def _parse_application(reader: Reader, op: Op, parts: Parts) -> None:
    op.attributes["map"], parts["indices"] = _parse_applied(reader, AffineMap)


def _print_application(writer: Writer, op: Op, parts: Parts) -> str:
    return _applied(writer, op.attributes["map"], parts["indices"])


def _parse_subscripts(reader: Reader, op: Op, parts: Parts) -> None:
    op.attributes["map"], parts["indices"] = reader.subscripts()


def _spelled(writer: Writer, map: AffineMap, operands: Sequence[Value]) -> list[str]:
    """A map's results in terms of its operands."""
    names = [writer.value(value) for value in operands]
    spelled: list[Expr] = [name if i < map.dims else f"symbol({name})" for i, name in enumerate(names)]
    return [format_affine(result) for result in map.apply(spelled)]


def _print_subscripts(writer: Writer, op: Op, parts: Parts) -> str:
    return f"[{', '.join(_spelled(writer, op.attributes['map'], parts['indices']))}]"


def _parse_bound(reader: Reader, keyword: str) -> tuple[AffineMap, list[Value]]:
    """integer | value | (`max` | `min`)? applied-map"""
    combined = reader.accept(keyword)
    first = reader.peek()[0]
    if first == "%":
        return _SYMBOL, [reader.operand()]
    if first.isdigit() or first == "-":
        return AffineMap(0, 0, (reader.integer(),)), []
    map, operands = _parse_applied(reader, AffineMap)
    if len(map.results) > 1 and not combined:
        raise reader.reject(f"a bound with several results needs `{keyword}` before it")
    return map, operands


def _bound(writer: Writer, map: AffineMap, operands: Sequence[Value], keyword: str) -> str:
    if map == _SYMBOL:
        return writer.value(operands[0])
    if len(map.results) > 1:
        return f"{keyword} {_applied(writer, map, operands)}"
    constant = not operands and isinstance(map.results[0], int)
    return str(map.results[0]) if constant else _applied(writer, map, operands)


def _parse_for(reader: Reader, op: Op) -> None:
    """`%i` `=` bound `to` bound (`step` integer)? (`iter_args` bindings `->` types)? region"""
    counter = reader.new_name()
    reader.expect("=")
    op.attributes["lowerBoundMap"], lower = _parse_bound(reader, "max")
    reader.expect("to")
    op.attributes["upperBoundMap"], upper = _parse_bound(reader, "min")
    op.attributes["step"] = Number(reader.integer() if reader.accept("step") else 1, INDEX)
    arguments, inits = parse_carried(reader, op, "iter_args")
    set_groups(op, lower, upper, inits)
    reader.region(op, [(counter, INDEX), *arguments])
    reader.attributes(op)


def _print_for(writer: Writer, op: Op) -> str:
    lower = _bound(writer, op.attributes["lowerBoundMap"], op.group("lower"), "max")
    upper = _bound(writer, op.attributes["upperBoundMap"], op.group("upper"), "min")
    text = f" {writer.define(op.body.args[:1])[0]} = {lower} to {upper}"
    text += "" if op.attr("step") == 1 else f" step {op.attr('step')}"
    text += f"{carried(writer, op, 'iter_args')} {writer.region(op.body)}"
    return text + writer.attributes(op, ("lowerBoundMap", "upperBoundMap", "step"))


def _parse_parallel(reader: Reader, op: Op) -> None:
    """`(` ids `)` `=` lowers `to` uppers (`step` integers)? (`reduce` strings `->` types)? region"""

    def kind() -> int:
        if (name := reader.string()) not in ATOMIC_KINDS:
            raise reader.reject(f"{name!r} is not a kind of reduction")
        return ATOMIC_KINDS.index(name)

    ids = reader.enclosed("(", reader.new_name)
    for keyword, side in (("=", "lower"), ("to", "upper")):
        reader.expect(keyword)
        map, operands, groups = reader.grouped_subscripts("max" if side == "lower" else "min")
        op.attributes[f"{side}BoundsMap"] = map
        op.attributes[f"{side}BoundsGroups"] = DenseElements(TensorType((len(groups),), I32), groups)
        op.operands += operands
    steps = reader.enclosed("(", reader.integer) if reader.accept("step") else [1] * len(ids)
    op.attributes["steps"] = tuple(steps)
    op.attributes["reductions"] = tuple(reader.enclosed("(", kind)) if reader.accept("reduce") else ()
    parse_arrow(reader, op)
    reader.region(op, [(name, INDEX) for name in ids])
    reader.attributes(op)


def _print_parallel(writer: Writer, op: Op) -> str:
    text, operands = f" ({', '.join(writer.define(op.body.args))})", op.operands
    for keyword, side, combine in (("=", "lower", "max"), ("to", "upper", "min")):
        map = op.attributes[f"{side}BoundsMap"]
        results = iter(_spelled(writer, map, operands[: map.dims + map.symbols]))
        operands = operands[map.dims + map.symbols :]
        groups = [list(islice(results, size)) for size in op.attributes[f"{side}BoundsGroups"].expanded()]
        bounds = [group[0] if len(group) == 1 else f"{combine}({', '.join(group)})" for group in groups]
        text += f" {keyword} ({', '.join(bounds)})"
    if set(op.attr("steps")) - {1}:
        text += f" step ({', '.join(str(step) for step in op.attr('steps'))})"
    if kinds := [format_string(ATOMIC_KINDS[kind]) for kind in op.attr("reductions")]:
        text += f" reduce ({', '.join(kinds)})"
    return f"{text}{arrow(op.results)} {writer.region(op.body)}{writer.attributes(op, _PARALLEL_ATTRIBUTES)}"


def _parse_if(reader: Reader, op: Op) -> None:
    op.attributes["condition"], op.operands = _parse_applied(reader, IntegerSet)
    parse_branches(reader, op)


def _print_if(writer: Writer, op: Op) -> str:
    return (
        f" {_applied(writer, op.attributes['condition'], op.operands)}{branches(writer, op, ['condition'])}"
    )


def _finish_linearize(op: Op) -> None:
    if op.attributes.get("disjoint") is False:
        del op.attributes["disjoint"]
    elif "disjoint" in op.attributes:
        op.attributes["disjoint"] = UNIT


_OWN = {
    "application": Element(_parse_application, _print_application, "indices*", "map"),
    "subscripts": Element(_parse_subscripts, _print_subscripts, "indices*", "map"),
}
_ACCESS = "$memref<subscripts> {} : <type memref>"

SYNTAX = {
    **each("affine", "apply min max", form("<application> {}", lambda op: INDEX, own=_OWN)),
    "affine.load": form(_ACCESS, lambda op: element_type(op.operands[0]), own=_OWN),
    "affine.store": form(f"$value, {_ACCESS}", own=_OWN),
    "affine.vector_load": form(f"{_ACCESS}, <type result>", own=_OWN),
    "affine.vector_store": form(f"$value, {_ACCESS}, <type value>", own=_OWN),
    "affine.for": Syntax(_parse_for, _print_for),
    "affine.parallel": Syntax(_parse_parallel, _print_parallel),
    "affine.if": Syntax(_parse_if, _print_if),
    "affine.yield": YIELD,
    "affine.delinearize_index": form("$index into <mixed basis (> {} : <types result>"),
    "affine.linearize_index": form(
        "<flag disjoint> [$indices*] by <mixed basis (> {} : <type result>",
        finish=_finish_linearize,
        has_generic_form=False,
    ),
}
