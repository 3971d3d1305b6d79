"""Looks inside a run of core code: which values it takes, and which buffers it reads and writes."""

from collections.abc import Iterator, Sequence

from herdsim.compiler.ir import effects
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.types import MemRefType

ALLOCS = ("memref.alloc", "memref.alloca")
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
    roots = roots_of(ops, inputs)
    found = {value: (False, False, True) for value in inputs if value in roots}
    for op in inner_ops(ops):
        whole = op in ops and (op.dialect == "linalg" or op.name == "memref.copy")
        for values, writes in ((effects.reads(op), False), (effects.writes(op), True)):
            for value in values:
                for root in roots.get(value, ()):
                    read, written, exact = found[root]
                    found[root] = read or not writes, written or writes, exact and whole and value is root
    return found


def roots_of(ops: Sequence[Op], inputs: Sequence[Value]) -> dict[Value, set[Value]]:
    """The inputs that each memref may be a view of. One that an op defines may be any that it takes or yields."""
    roots = {value: {value} for value in inputs if isinstance(value.type, MemRefType)}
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
    return roots


def headline(ops: Sequence[Op]) -> tuple[str, Op]:
    """A name for the run, and the op whose line stands for it."""
    for op in inner_ops(ops):
        if op.name in CALLS:
            return op.attr("callee") or op.attr("symbol", op.name), op
        if op.dialect == "linalg" or op.name == "vector.contract":
            return op.name, op
    op = next((op for op in ops if op.blocks or effects.writes(op)), ops[0])
    return op.name, op
