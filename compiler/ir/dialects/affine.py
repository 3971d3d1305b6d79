"""The affine dialect."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from herdsim.compiler.ir import rules, syntax
from herdsim.compiler.ir.affine import AffineMap, IntegerSet, format_affine
from herdsim.compiler.ir.attributes import UNIT, DenseElements, Number
from herdsim.compiler.ir.effects import BRANCHES, LOADS, NO_EFFECTS, PURE, STORES, Effects, looping
from herdsim.compiler.ir.literals import format_string
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.records import define
from herdsim.compiler.ir.rules import Malformed, require
from herdsim.compiler.ir.syntax import Element, Parts, Reader, Syntax, Writer
from herdsim.compiler.ir.types import I32, INDEX, TensorType
from herdsim.simulator.program.expr import Expr

# In the order of MLIR's numbers for them.
ATOMIC_KINDS = (
    *("addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxs", "maxu"),
    *("minimumf", "minnumf", "mins", "minu", "mulf", "muli", "ori", "xori"),
)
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


def _applies(op: Op, name: str, operands: int) -> None:
    function = op.attributes[name]
    if function.dims + function.symbols != operands:
        raise Malformed(
            f"has {operands} operand(s) for {function}, which takes {function.dims + function.symbols}"
        )


def _apply(op: Op) -> None:
    _applies(op, "map", len(op.operands))
    count = len(op.attributes["map"].results)
    if count != 1 and (op.name == "affine.apply" or not count):
        raise Malformed(f"cannot use a map with {count} results")


def _parse_subscripts(reader: Reader, op: Op, parts: Parts) -> None:
    op.attributes["map"], parts["indices"] = reader.subscripts()


def _spelled(writer: Writer, map: AffineMap, operands: Sequence[Value]) -> list[str]:
    """A map's results in terms of its operands."""
    names = [writer.value(value) for value in operands]
    spelled: list[Expr] = [name if i < map.dims else f"symbol({name})" for i, name in enumerate(names)]
    return [format_affine(result) for result in map.apply(spelled)]


def _print_subscripts(writer: Writer, op: Op, parts: Parts) -> str:
    return f"[{', '.join(_spelled(writer, op.attributes['map'], parts['indices']))}]"


def _access(op: Op) -> None:
    moved, memref, *indices = op.results + op.operands
    _applies(op, "map", len(indices))
    rules.indexed(memref, len(op.attributes["map"].results))
    if op.name in ("affine.vector_load", "affine.vector_store"):
        rules.same_elements(memref.type, moved.type)
    else:
        rules.holds_element(memref, moved)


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
    arguments, inits = syntax.parse_carried(reader, op, "iter_args")
    syntax.set_groups(op, lower, upper, inits)
    reader.region(op, [(counter, INDEX), *arguments])
    reader.attributes(op)


def _print_for(writer: Writer, op: Op) -> str:
    lower = _bound(writer, op.attributes["lowerBoundMap"], op.group("lower"), "max")
    upper = _bound(writer, op.attributes["upperBoundMap"], op.group("upper"), "min")
    text = f" {writer.define(op.body.args[:1])[0]} = {lower} to {upper}"
    text += "" if op.attr("step") == 1 else f" step {op.attr('step')}"
    text += f"{syntax.carried(writer, op, 'iter_args')} {writer.region(op.body)}"
    return text + writer.attributes(op, ("lowerBoundMap", "upperBoundMap", "step"))


def _for(op: Op) -> None:
    for side in ("lower", "upper"):
        _applies(op, f"{side}BoundMap", len(op.group(side)))
        require(op.attributes[f"{side}BoundMap"].results, f"needs a result in the map of its {side} bound")
    require(op.attr("step") > 0, "needs a step above zero")
    rules.carries(op, op.group("inits"))
    rules.body(op, op.body, [INDEX, *rules.types_of(op.results)], rules.types_of(op.results))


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
    syntax.parse_arrow(reader, op)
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
    return f"{text}{syntax.arrow(op.results)} {writer.region(op.body)}{writer.attributes(op, _PARALLEL_ATTRIBUTES)}"


def _parallel(op: Op) -> None:
    rank, operands = len(op.attr("steps")), 0
    for side in ("lower", "upper"):
        map, groups = op.attributes[f"{side}BoundsMap"], op.attributes[f"{side}BoundsGroups"]
        sizes = groups.expanded() if isinstance(groups, DenseElements) and groups.type.size == rank else (0,)
        require(
            all(size > 0 for size in sizes) and sum(sizes) == len(map.results),
            f"needs {rank} {side} bound(s)",
        )
        operands += map.dims + map.symbols
    require(
        operands == len(op.operands), f"has {len(op.operands)} operand(s), but its bounds take {operands}"
    )
    require(all(step > 0 for step in op.attr("steps")), "needs steps above zero")
    known = [kind for kind in op.attr("reductions") if 0 <= kind < len(ATOMIC_KINDS)]
    require(
        len(known) == len(op.attr("reductions")) == len(op.results), "needs one reduction for each result"
    )
    rules.body(op, op.body, [INDEX] * rank, rules.types_of(op.results))


def _parse_if(reader: Reader, op: Op) -> None:
    op.attributes["condition"], op.operands = _parse_applied(reader, IntegerSet)
    syntax.parse_branches(reader, op)


def _print_if(writer: Writer, op: Op) -> str:
    return f" {_applied(writer, op.attributes['condition'], op.operands)}{syntax.branches(writer, op, ['condition'])}"


def _finish_linearize(op: Op) -> None:
    if op.attributes.get("disjoint") is False:
        del op.attributes["disjoint"]
    elif "disjoint" in op.attributes:
        op.attributes["disjoint"] = UNIT


def _basis(op: Op) -> None:
    spread = op.name == "affine.delinearize_index"
    count = len(op.results if spread else op.group("indices"))
    basis = rules.static_list(op, "basis", len(op.operands) - (1 if spread else count))
    require(len(basis) in (count, count - 1), f"has {count} indices, but a basis of {len(basis)}")
    require(all(size != 0 for size in basis), "cannot have zero in its basis")


_OWN = {
    "application": Element(_parse_application, _print_application, "indices*", "map"),
    "subscripts": Element(_parse_subscripts, _print_subscripts, "indices*", "map"),
}
_MAPPED: dict[str, Any] = {"attributes": "map:map", "own": _OWN}
_ACCESS, _PLACE = "$memref<subscripts> {} : <type memref>", "memref:memref indices:indices map:map"

# fmt: off
define("affine.apply", "index* -> index", _apply, effects=PURE, **_MAPPED,
    syntax="<application> {}", result=lambda op: INDEX, builder="map:map mapOperands:indices -> index")
define("affine.min max", "index* -> index", _apply, effects=PURE, **_MAPPED,
    syntax="<application> {}", result=lambda op: INDEX, builder="map:map operands_:indices -> index")
define("affine.load", "memref index* -> any", _access, effects=LOADS, **_MAPPED,
    syntax=_ACCESS, result=lambda op: syntax.element_type(op.operands[0]), builder=f"result:type {_PLACE}")
define("affine.store", "any memref index*", _access, effects=STORES, **_MAPPED,
    syntax=f"$value, {_ACCESS}", builder=f"value {_PLACE}")
define("affine.vector_load", "memref index* -> vector", _access, effects=LOADS, **_MAPPED,
    syntax=f"{_ACCESS}, <type result>", builder=f"result:type {_PLACE}")
define("affine.vector_store", "vector memref index*", _access, effects=STORES, **_MAPPED,
    syntax=f"$value, {_ACCESS}, <type value>", builder=f"value:vector {_PLACE}")
define("affine.for", "lower:index* upper:index* inits:any* -> any*", _for, effects=looping,
    attributes="lowerBoundMap:map upperBoundMap:map step:integer", blocks=1, ends_with="affine.yield?",
    syntax=Syntax(_parse_for, _print_for),
    builder="results_:types lowerBoundOperands:indices upperBoundOperands:indices inits:values"
        " lowerBoundMap:map upperBoundMap:map step:index_number region:region")
define("affine.parallel", "index* -> any*", _parallel, effects=Effects(regions="parallel"),
    attributes="lowerBoundsMap:map upperBoundsMap:map lowerBoundsGroups:integers upperBoundsGroups:integers"
        " steps:integers reductions:integers",
    blocks=1, ends_with="affine.yield?", syntax=Syntax(_parse_parallel, _print_parallel),
    builder="results_:types reductions:attribute lowerBoundsMap:map lowerBoundsGroups:elements32"
        " upperBoundsMap:map upperBoundsGroups:elements32 steps:ints mapOperands:indices region:region")
define("affine.if", "index* -> any*", lambda op: _applies(op, "condition", len(op.operands)), rules.if_else,
    attributes="condition:set", blocks=2, ends_with="affine.yield?", effects=BRANCHES,
    syntax=Syntax(_parse_if, _print_if),
    builder="results_:types operands_:indices condition:set thenRegion:region elseRegion:region")
define("affine.yield", "any*", terminator=True, effects=NO_EFFECTS, syntax=syntax.YIELD, builder="operands_:values")
define("affine.delinearize_index", "index index* -> index index*", _basis, effects=PURE,
    attributes="static_basis?:any", syntax="$index into <mixed basis (> {} : <types result>",
    builder="multi_index:types linear_index:index dynamic_basis:indices static_basis:dense")
define("affine.linearize_index", "indices:index* basis:mixed -> index", _basis, effects=PURE,
    syntax="<flag disjoint> [$indices*] by <mixed basis (> {} : <type result>",
    finish=_finish_linearize, has_generic_form=False, harmless="disjoint",
    builder="multi_index:indices dynamic_basis:indices static_basis:dense disjoint:unit -> index")
