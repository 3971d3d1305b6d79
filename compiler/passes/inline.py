"""Inline the calls in a function that uses the device, so that lowering sees one body."""

from collections import defaultdict
from collections.abc import Iterator

from herdsim.compiler.ir.ops import Op, Value, replace_uses
from herdsim.compiler.passes.address_groups import ADDRESS_GROUP, unused_groups
from herdsim.compiler.passes.calls import callee_of, function_named, reachable
from herdsim.simulator.diagnostics import Diagnostic, Related, error
from herdsim.simulator.limits import MAX_NESTING

MAX_INLINED_OPS = 1_000_000


def inline_calls(module: Op, *, entry: str) -> list[Diagnostic]:
    """Replace every call in `entry` to a function with a body by that body, transitively.

    Nothing changes unless `entry` holds or reaches an `air` op: host code keeps its calls.
    """
    root = function_named(module, entry)
    calls = _calls_in(root)
    if not calls or not any(op.dialect == "air" for f in reachable(root) for op in f.walk()):
        return []
    _measure(root, [], {})
    groups = unused_groups(module)
    while calls:
        results: dict[Value, Value] = {}
        for call, callee in calls:
            _inline(call, callee, results, groups)
        replace_uses(root, results)
        calls = _calls_in(root)
    return []


def _calls_in(function: Op) -> list[tuple[Op, Op]]:
    return [(op, callee) for op in function.walk() if (callee := callee_of(op)) is not None]


def _measure(function: Op, path: list[Op], sizes: dict[Op, int]) -> int:
    """The number of ops in `function` once it is inlined. `path` is the calls that lead to it."""
    if function not in sizes:
        size = sum(1 for _ in function.walk())
        for call, callee in _calls_in(function):
            chain = [*path, call]
            callers = [link.enclosing("func.func") for link in chain]
            if callee in callers:
                cycle = chain[callers.index(callee) : -1]
                raise error(
                    "unsupported",
                    f"func.call to @{call.attr('callee')} is recursive, in a program that uses the device",
                    call.location,
                    related=[Related(link.location, f"calls @{link.attr('callee')}") for link in cycle],
                    hint="write the recursion as a loop",
                )
            if len(chain) > MAX_NESTING:
                message = f"calls are nested more than {MAX_NESTING} deep"
                raise error("limit", message, call.location, hint="merge some of the functions")
            size += _measure(callee, chain, sizes)
            if size > MAX_INLINED_OPS:
                message = f"inlining @{call.attr('callee')} would make more than {MAX_INLINED_OPS:,} ops"
                raise error("limit", message, call.location, hint="put repeated calls in a loop")
        sizes[function] = size
    return sizes[function]


def _inline(call: Op, callee: Op, results: dict[Value, Value], groups: Iterator[int]) -> None:
    """Put a copy of the body in the place of `call`. `results` gains what stands for its results."""
    operands = [results.get(value, value) for value in call.operands]
    mapping = dict(zip(callee.body.args, operands, strict=True))
    *body, returned = (op.clone(mapping) for op in callee.body.ops)
    # Each copy is a body of its own, so it must not share an address with another copy.
    renumbered: defaultdict[int, int] = defaultdict(groups.__next__)
    for op in (inner for outer in body for inner in outer.walk() if ADDRESS_GROUP in inner.attributes):
        op.attributes[ADDRESS_GROUP] = renumbered[op.attr(ADDRESS_GROUP)]
    for result, value in zip(call.results, returned.operands, strict=True):
        value.name = value.name or result.name
        results[result] = value
    call.insert_before(*body)
    call.detach()
