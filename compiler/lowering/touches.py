"""Follows ops symbolically, to find which elements of which buffers each one touches, and under which conditions."""

import itertools
from collections.abc import Iterator, Sequence

from herdsim.compiler.ir import effects
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.types import VectorType
from herdsim.compiler.lowering.code_runs import ALLOCS, CALLS
from herdsim.compiler.lowering.symbols import Symbols, branch_conditions, is_integer, loop_bounds
from herdsim.compiler.mapping.design import InnerLoop, Touch
from herdsim.simulator.diagnostics import UnsupportedError
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.model import Operand, View
from herdsim.simulator.program.queries import address

_INDEXED = {
    *(f"{dialect}.{name}" for dialect in ("memref", "affine", "vector") for name in ("load", "store")),
    "vector.transfer_read",
    "vector.transfer_write",
}


def fresh_symbols() -> Symbols:
    """Symbols in which every value that depends on data is a variable of its own."""
    numbers = itertools.count()
    return Symbols(lambda _: f"unknown{next(numbers)}")


def is_allocation(value: Value) -> bool:
    return value.op is not None and value.op.name in ALLOCS


def accesses(op: Op) -> list[tuple[Value, bool, bool]]:
    """Each memref that an op uses, with whether it reads and whether it writes it."""
    read, written = effects.reads(op), effects.writes(op)
    if op.name in CALLS:
        # The real compiler takes an external kernel to write its last buffer, and to read the others.
        written = written[-1:]
    return [(value, value in read, value in written) for value in dict.fromkeys((*read, *written))]


def follow(
    ops: Sequence[Op], symbols: Symbols, guards: tuple[Expr, ...] = (), loops: tuple[InnerLoop, ...] = ()
) -> Iterator[tuple[Op, tuple[Expr, ...], tuple[InnerLoop, ...]]]:
    """Every op that is neither index arithmetic nor a view, parents first, with the conditions and loops around it."""
    for op in ops:
        if symbols.evaluate(op):
            continue
        yield op, guards, loops
        branches, failed = branch_conditions(op, symbols.integer), guards
        for position, condition in branches:
            if position < len(op.blocks):
                yield from follow(op.blocks[position].ops, symbols, (*failed, condition), loops)
            failed = (*failed, ex.apply("==", condition, 0))
        inner = loops
        for position, bounds in enumerate(loop_bounds(op, symbols.integer)):
            symbols.integers[op.body.args[position]] = variable = f"inner{len(inner)}"
            inner = (*inner, (variable, *bounds))
        for block in () if branches else op.blocks:
            yield from follow(block.ops, symbols, guards, inner)


def touches_of(ops: Sequence[Op], inputs: dict[Value, Operand | Expr]) -> list[Touch]:
    """The accesses of a run of core code. If one cannot be followed, they are the whole of every operand."""
    symbols, found = fresh_symbols(), []
    for value, entry in inputs.items():
        if isinstance(entry, Operand):
            symbols.views[value] = entry.view
        elif is_integer(value):
            symbols.integers[value] = entry
    whole = [Touch(entry.view, True, entry.writes) for entry in inputs.values() if isinstance(entry, Operand)]
    try:
        for op, guards, loops in follow(ops, symbols):
            for value, reads, writes in accesses(op):
                if value not in symbols.views:
                    return whole
                is_direct = is_allocation(value) and op.name not in CALLS
                found.append(Touch(_accessed(op, value, symbols), reads, writes, is_direct, guards, loops))
    except UnsupportedError:
        return whole
    return found


def _accessed(op: Op, memref: Value, symbols: Symbols) -> View:
    """The part of a memref that one execution of the op touches."""
    view = symbols.views[memref]
    if op.name not in _INDEXED:
        return view
    rank = len(view.sizes)
    following = op.operands[op.operands.index(memref) + 1 :]
    if op.dialect == "affine":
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
