"""Looks inside a run of core code: which values it takes, and which elements of which buffers it touches."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from herdsim.compiler.ir import effects
from herdsim.compiler.ir.ops import Block, Op, Value
from herdsim.compiler.ir.types import MemRefType, VectorType
from herdsim.compiler.lowering.symbols import Symbols, branch_conditions, is_integer, loop_bounds
from herdsim.compiler.mapping.design import Design, Site
from herdsim.compiler.mapping.ranges import Ranges, loop_range
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.model import Compute, Operand, Transfer, View
from herdsim.simulator.program.queries import address

CALLS = ("func.call", "air.custom")


def is_literal(value: Value) -> bool:
    return value.op is not None and value.op.name in ("arith.constant", "ub.poison")


def inner_ops(ops: Sequence[Op]) -> Iterator[Op]:
    for op in ops:
        yield from op.walk()


def free_values(ops: Sequence[Op]) -> list[Value]:
    """What the ops use and do not define, constants aside, in the order of first use."""
    inside = set(inner_ops(ops))
    owners = inside | {block for op in inside for block in op.blocks}
    used = (value for op in inner_ops(ops) for value in op.operands)
    return [value for value in dict.fromkeys(used) if value.owner not in owners and not is_literal(value)]


def buffer_effects(ops: Sequence[Op], inputs: Sequence[Value]) -> dict[Value, tuple[bool, bool, bool]]:
    """For each memref input: whether it may be read, may be written, and is certainly touched all over."""
    roots: dict[Value, set[Value]] = {
        value: {value} for value in inputs if isinstance(value.type, MemRefType)
    }
    _spread_roots(ops, roots)
    found = {value: (False, False, True) for value in inputs if value in roots}
    for op in inner_ops(ops):
        whole = op in ops and (op.name.startswith("linalg.") or op.name == "memref.copy")
        for values, writes in ((effects.reads(op), False), (effects.writes(op), True)):
            for value in values:
                for root in roots.get(value, ()):
                    read, written, exact = found[root]
                    found[root] = read or not writes, written or writes, exact and whole and value is root
    return found


def _spread_roots(ops: Sequence[Op], roots: dict[Value, set[Value]]) -> None:
    """A memref that an op defines may be any that the op takes or yields."""
    changed = True
    while changed:
        changed = False
        for op in inner_ops(ops):
            defined = [*op.results, *(arg for block in op.blocks for arg in block.args)]
            yielded = [value for block in op.blocks if block.ops for value in block.ops[-1].operands]
            for value in defined:
                if isinstance(value.type, MemRefType):
                    sources = set().union(*(roots.get(source, ()) for source in (*op.operands, *yielded)))
                    changed |= not sources <= roots.setdefault(value, set())
                    roots[value] |= sources


def headline(ops: Sequence[Op]) -> tuple[str, Op]:
    """A name for the run, and the op whose line stands for it."""
    for op in inner_ops(ops):
        if op.name in CALLS:
            return op.attr("callee") or op.attr("symbol", op.name), op
        if op.name.startswith("linalg.") or op.name == "vector.contract":
            return op.name, op
    op = next((op for op in ops if op.blocks or effects.writes(op)), ops[0])
    return op.name, op


class Touch(NamedTuple):
    """One op's access to a view, under `guards`, for the values in `ranges`."""

    op: Op
    view: View
    reads: bool
    writes: bool
    guards: tuple[Expr, ...]
    ranges: Ranges


def touches(design: Design, site: Site) -> list[Touch]:
    """The accesses of one instruction, in program order. Where one cannot be followed, it is the whole operand."""
    instruction = site.instruction
    if isinstance(instruction, Transfer):
        put = instruction.put
        return [Touch(design.origins[instruction], instruction.view, put, not put, site.guards, site.ranges)]
    if not isinstance(instruction, Compute):
        return []
    ops, values = design.code_sources[instruction]
    symbols = Symbols(lambda _: design.register("unknown"))
    for value, entry in zip(values, instruction.inputs, strict=True):
        if isinstance(entry, Operand):
            symbols.views[value] = entry.view
        elif is_integer(value):
            symbols.integers[value] = entry
    found: list[Touch] = []
    if _collect(design, ops, symbols, site.guards, site.ranges, found):
        return found
    given = (entry for entry in instruction.inputs if isinstance(entry, Operand))
    return [Touch(ops[0], entry.view, True, entry.writes, site.guards, site.ranges) for entry in given]


def _collect(
    design: Design,
    ops: Sequence[Op],
    symbols: Symbols,
    guards: tuple[Expr, ...],
    ranges: Ranges,
    found: list[Touch],
) -> bool:
    for op in ops:
        if symbols.evaluate(op):
            continue
        read, written = effects.reads(op), effects.writes(op)
        if op.name in CALLS:
            # The real compiler takes an external kernel to write its last buffer, and to read the others.
            written = written[-1:]
        for value in dict.fromkeys((*read, *written)):
            if value not in symbols.views:
                return False
            view = _accessed(op, value, symbols)
            found.append(Touch(op, view, value in read, value in written, guards, ranges))
        for block, holds, inner in _regions(design, op, symbols, guards, ranges):
            if not _collect(design, block.ops, symbols, holds, inner, found):
                return False
    return True


def _regions(
    design: Design, op: Op, symbols: Symbols, guards: tuple[Expr, ...], ranges: Ranges
) -> Iterator[tuple[Block, tuple[Expr, ...], Ranges]]:
    branches = branch_conditions(op, symbols.integer)
    for position, condition in branches:
        if position < len(op.blocks):
            yield op.blocks[position], (*guards, condition), ranges
        guards = (*guards, ex.apply("==", condition, 0))
    if branches:
        return
    inner = dict(ranges)
    for position, (lower, upper, step) in enumerate(loop_bounds(op, symbols.integer)):
        symbols.integers[op.body.args[position]] = variable = design.register("inner")
        values = loop_range(lower, upper, step, ranges)
        inner |= {} if values is None else {variable: values}
    for block in op.blocks:
        yield block, guards, inner


_INDEXED = {
    *(f"{dialect}.{name}" for dialect in ("memref", "affine", "vector") for name in ("load", "store")),
    "vector.transfer_read",
    "vector.transfer_write",
}


def _accessed(op: Op, memref: Value, symbols: Symbols) -> View:
    """The part of a memref that one execution of the op touches."""
    view = symbols.views[memref]
    if op.name not in _INDEXED:
        return view
    rank = len(view.sizes)
    following = op.operands[op.operands.index(memref) + 1 :]
    if op.name.startswith("affine."):
        indices = op.attributes["map"].apply([symbols.integer(value) for value in following])
    else:
        indices = tuple(map(symbols.integer, following[:rank]))
    moved = (op.results or op.operands)[0].type
    lanes = moved.shape if isinstance(moved, VectorType) else ()
    order = op.attributes.get("permutation_map")
    names = order.results if order else [f"d{i}" for i in range(rank - len(lanes), rank)]
    along = dict(zip(names, lanes, strict=True))
    sizes = tuple(along.get(f"d{i}", 1) for i in range(rank))
    return view._replace(start_bytes=address(view._replace(offsets=indices)), sizes=sizes)
