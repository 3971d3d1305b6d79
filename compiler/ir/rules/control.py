"""Modules, functions, and the scf, cf and affine dialects."""

from herdsim.compiler.ir.attributes import DenseElements
from herdsim.compiler.ir.families import ATOMIC_KINDS
from herdsim.compiler.ir.ops import Op, Value, constant_of
from herdsim.compiler.ir.rules.base import (
    YIELD,
    Malformed,
    Rule,
    alike,
    body,
    each,
    holds_element,
    indexed,
    require,
    same_elements,
    same_types,
    static_list,
    terminator,
    types_of,
)
from herdsim.compiler.ir.types import INDEX, VectorType


def _function(op: Op) -> None:
    signature = op.attributes["function_type"]
    visibility = op.attr("sym_visibility", "public")
    require(visibility in ("public", "private", "nested"), f"has the unknown visibility {visibility!r}")
    for name, types in (("arg_attrs", signature.inputs), ("res_attrs", signature.results)):
        require(
            len(op.attributes.get(name, types)) == len(types), f"needs {len(types)} entries in its {name}"
        )
    if op.body.ops:
        body(op, op.body, signature.inputs, signature.results)


def _carries(op: Op, inits: list[Value]) -> None:
    same_types("starts from", inits, "its results are", types_of(op.results))


def _for(op: Op) -> None:
    alike(*op.operands[:3])
    _carries(op, op.operands[3:])
    body(op, op.body, types_of(op.operands[2:]), types_of(op.results))


def _branches(op: Op) -> None:
    body(op, op.body, [], types_of(op.results))
    if op.blocks[1].ops or op.blocks[1].args:
        body(op, op.blocks[1], [], types_of(op.results))
    else:
        require(not op.results, "has results, so it needs an else branch")


def _grid(op: Op, *bounds: list[Value] | list[Value | int]) -> int:
    rank = len(bounds[0])
    require(all(len(bound) == rank for bound in bounds), "needs as many lower bounds, upper bounds and steps")
    steps = [constant_of(step) for step in bounds[2]]
    require(all(step is None or step > 0 for step in steps), "needs steps above zero")
    return rank


def _parallel(op: Op) -> None:
    rank = _grid(op, op.group("lower"), op.group("upper"), op.group("steps"))
    require(rank, "needs at least one dimension")
    _carries(op, op.group("inits"))
    body(op, op.body, [INDEX] * rank, types_of(op.results))


def _reduce(op: Op) -> None:
    require(len(op.blocks) == len(op.operands), "needs one region for each value that it reduces")
    for value, block in zip(op.operands, op.blocks, strict=True):
        body(op, block, [value.type] * 2, [value.type])


def _forall(op: Op) -> None:
    rank = _grid(op, op.mixed("lowerBound"), op.mixed("upperBound"), op.mixed("step"))
    _carries(op, op.group("outputs"))
    body(op, op.body, [INDEX] * rank + types_of(op.results), [])


def _while(op: Op) -> None:
    same_types("has a block that takes", op.body.args, "it passes", types_of(op.operands))
    condition = terminator(op, op.body, "scf.condition")
    same_types("gives", condition.operands[1:], "its scf.while needs", types_of(op.results), condition)
    body(op, op.blocks[1], types_of(op.results), types_of(op.operands))


def _switch(op: Op) -> None:
    cases = op.attr("cases")
    require(len(op.blocks) == len(cases) + 1, "needs a default region, and one for each case")
    require(len(set(cases)) == len(cases), f"has the same case twice in {list(cases)}")
    gives_results(op)


def gives_results(op: Op) -> None:
    for block in op.blocks:
        body(op, block, [], types_of(op.results))


def _takes_no_arguments(op: Op) -> None:
    require(not op.body.args, "cannot have block arguments")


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


def _affine_access(op: Op) -> None:
    moved, memref, *indices = op.results + op.operands
    _applies(op, "map", len(indices))
    indexed(memref, len(op.attributes["map"].results))
    if "vector" in op.name and isinstance(moved.type, VectorType):
        same_elements(memref.type, moved.type)
    else:
        holds_element(memref, moved)


def _affine_for(op: Op) -> None:
    for side in ("lower", "upper"):
        _applies(op, f"{side}BoundMap", len(op.group(side)))
        require(op.attributes[f"{side}BoundMap"].results, f"needs a result in the map of its {side} bound")
    require(op.attr("step") > 0, "needs a step above zero")
    _carries(op, op.group("inits"))
    body(op, op.body, [INDEX, *types_of(op.results)], types_of(op.results))


def _affine_parallel(op: Op) -> None:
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
    body(op, op.body, [INDEX] * rank, types_of(op.results))


def _basis(op: Op) -> None:
    spread = op.name == "affine.delinearize_index"
    count = len(op.results if spread else op.group("indices"))
    basis = static_list(op, "basis", len(op.operands) - (1 if spread else count))
    require(len(basis) in (count, count - 1), f"has {count} indices, but a basis of {len(basis)}")
    require(all(size != 0 for size in basis), "cannot have zero in its basis")


_MAP = "map:map"

RULES = {
    "builtin.module": Rule("", _takes_no_arguments, attributes="sym_name?:string", blocks=1),
    "builtin.unrealized_conversion_cast": Rule("any* -> any any*"),
    "func.func": Rule(
        "",
        _function,
        attributes="sym_name:string function_type:signature sym_visibility?:string arg_attrs?:dictionaries "
        "res_attrs?:dictionaries",
        blocks=1,
    ),
    "func.call": Rule("any* -> any*", attributes="callee:symbol"),
    **dict.fromkeys(("func.return", "scf.yield", "affine.yield"), YIELD),
    "scf.for": Rule("integer integer integer any* -> any*", _for, blocks=1),
    "scf.if": Rule("i1 -> any*", _branches, blocks=2),
    "scf.parallel": Rule("index* index* index* any* -> any*", _parallel, blocks=1),
    "scf.reduce": Rule("any*", _reduce, blocks=None),
    "scf.reduce.return": Rule("any"),
    "scf.forall": Rule("index* index* index* tensor* -> tensor*", _forall, blocks=1),
    "scf.forall.in_parallel": Rule("", _takes_no_arguments, blocks=1),
    "scf.while": Rule("any* -> any*", _while, blocks=2),
    "scf.condition": Rule("i1 any*"),
    "scf.index_switch": Rule("index -> any*", _switch, attributes="cases:integers", blocks=None),
    "scf.execute_region": Rule("-> any*", gives_results, blocks=1),
    "cf.assert": Rule("i1", attributes="msg:string"),
    **each("affine", "apply min max", Rule("index* -> index", _apply, attributes=_MAP)),
    "affine.load": Rule("memref index* -> any", _affine_access, attributes=_MAP),
    "affine.store": Rule("any memref index*", _affine_access, attributes=_MAP),
    "affine.vector_load": Rule("memref index* -> vector", _affine_access, attributes=_MAP),
    "affine.vector_store": Rule("vector memref index*", _affine_access, attributes=_MAP),
    "affine.for": Rule(
        "index* index* any* -> any*",
        _affine_for,
        attributes="lowerBoundMap:map upperBoundMap:map step:integer",
        blocks=1,
    ),
    "affine.parallel": Rule(
        "index* -> any*",
        _affine_parallel,
        attributes="lowerBoundsMap:map upperBoundsMap:map lowerBoundsGroups:integers "
        "upperBoundsGroups:integers steps:integers reductions:integers",
        blocks=1,
    ),
    "affine.if": Rule(
        "index* -> any*",
        lambda op: _applies(op, "condition", len(op.operands)),
        _branches,
        attributes="condition:set",
        blocks=2,
    ),
    "affine.delinearize_index": Rule("index index* -> index index*", _basis),
    "affine.linearize_index": Rule("index* index* -> index", _basis),
}
