"""Which allocations one run of the deallocation pass manages."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.types import L3
from herdsim.compiler.passes.buffer_flow import SPACES, Flow, Level, is_buffer, is_free, parameter_position

NEVER_FREED = ("memref.alloca", "memref.get_global")
_FREES = "herdsim.frees"
"""On a guarded deallocation: the only ops whose buffers reach it."""


class Kind(NamedTuple):
    """The allocations and the deallocation that the options name."""

    alloc_ops: Sequence[str]
    dealloc_op: str
    levels: Sequence[Level] | None
    filter: Callable[[Op], bool] | None

    def has_level(self, buffer: Value) -> bool:
        return self.levels is None or getattr(buffer.type, "space", L3) in map(SPACES.get, self.levels)

    def includes(self, buffer: Value) -> bool:
        op = buffer.op
        if op is None or op.name not in self.alloc_ops or not self.has_level(buffer):
            return False
        return self.filter is None or bool(self.filter(op))


class Selection(NamedTuple):
    managed: set[Value]
    removed: list[Op]
    """Deallocations that the pass replaces."""
    kept: list[Op]
    left: dict[Value, Op]
    """Allocations of the chosen kind that the program frees itself, each with a deallocation that may."""


def freed_by(op: Op) -> Value:
    return next(filter(is_buffer, op.operands))


def _may_free(flow: Flow, op: Op) -> set[Value]:
    roots, names = flow.roots(freed_by(op)), op.attr(_FREES)
    return roots if names is None else {root for root in roots if root.op and root.op.name in names}


def marks(flow: Flow, managed: set[Value], holder: Value) -> dict[str, Any]:
    """The attributes of a holder's deallocation, which tell a run for another kind that it is not theirs."""
    makers = {
        root: root.op.name for root in flow.roots(holder) if root.op and root.op.name not in NEVER_FREED
    }
    ours = {name for root, name in makers.items() if root in managed}
    return {} if ours.issuperset(makers.values()) else {_FREES: tuple(sorted(ours))}


def select(flow: Flow, kind: Kind, remove_existing: bool) -> Selection:
    """One deallocation may free any of several buffers, so those are all managed or all left alone."""
    managed = {buffer for buffer in flow.order if not flow.sources(buffer) and kind.includes(buffer)}
    ops = (op for function in flow.functions for op in function.walk())
    frees = [
        op for op in ops if (is_free(op) or op.name == kind.dealloc_op) and any(map(is_buffer, op.operands))
    ]
    roots = {op: _may_free(flow, op) for op in frees}

    def is_replaceable(op: Op) -> bool:
        allocations = (root for root in roots[op] if parameter_position(root) is None)
        return op.name == kind.dealloc_op and kind.has_level(freed_by(op)) and managed.issuperset(allocations)

    removed = frees if remove_existing else []
    left: dict[Value, Op] = {}
    while True:
        removed = list(filter(is_replaceable, removed))
        gone = set(removed)
        kept = [op for op in frees if op not in gone]
        claimed = {root: op for op in kept for root in roots[op] & managed}
        if not claimed:
            return Selection(managed, removed, kept, left)
        left |= claimed
        managed -= claimed.keys()
