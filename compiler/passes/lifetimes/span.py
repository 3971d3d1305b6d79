"""The run of ops over which a buffer's contents matter."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from herdsim.compiler.ir.effects import effects_of, is_pure, overwrites, view_source
from herdsim.compiler.ir.ops import Block, Op
from herdsim.compiler.passes.buffer_flow import (
    LOOPS,
    Flow,
    erase_free,
    is_free,
    lifted,
    origin_at,
    terminator_of,
)
from herdsim.compiler.passes.tokens import is_async

Filter = Callable[[Op], bool] | None


def allocations(flow: Flow, filter: Filter, names: tuple[str, ...] = ("memref.alloc",)) -> list[Op]:
    ops = (op for function in flow.functions for op in function.walk() if op.name in names)
    return [op for op in ops if filter is None or filter(op)]


def is_traceable(flow: Flow, alloc: Op) -> bool:
    """Whether every use of the buffer is known, and program order says when it happens."""
    around = set(alloc.ancestors())
    own = {op for origin in flow.instances(alloc.result) for op in flow.uses[origin]}
    for op in flow.all_uses(alloc.result):
        if flow.hides(op) or op.name == "memref.extract_aligned_pointer_as_index":
            return False
        if is_async(op) or any(is_async(outer) for outer in op.ancestors() if outer not in around):
            return False
        if op.name == "air.execute_terminator" or (is_free(op) and op not in own):
            return False
    return True


class Span(NamedTuple):
    """The ops of one block, from `first` to `last`, that hold every use of a buffer."""

    alloc: Op
    first: Op
    last: Op
    views: list[Op]
    """Views that are taken before `first`. They touch no element, so they move with the allocation."""
    frees: list[Op]

    def free_after(self, op: Op) -> None:
        """Replace the buffer's deallocations by one."""
        location = (self.frees[-1] if self.frees else self.alloc).location
        op.insert_after(Op("memref.dealloc", [self.alloc.result], location=location))
        for free in self.frees:
            erase_free(free)

    def tighten(self) -> None:
        """Allocate just before the span, and free just after it."""
        if self.first is not self.alloc:
            self.first.insert_before(*(op.detach() for op in (self.alloc, *self.views)))
        self.free_after(self.last)


def span_of(flow: Flow, alloc: Op, *, descend: bool = False) -> Span | None:
    """The span of a buffer that stays in its block and is freed on its own. None for any other.

    With `descend`, the span is in the innermost block that needs nothing from the buffer when it starts.
    """
    origin, block = origin_at(alloc.result), alloc.parent
    assert block is not None
    uses = flow.uses.get(origin, [])
    frees = [op for op in uses if is_free(op)]
    if terminator_of(block) in uses or any(flow.origins[op.operands[0]] != {origin} for op in frees):
        return None
    if not is_traceable(flow, alloc):
        return None
    accesses = [op for op in uses if not is_free(op)]
    views = []
    while accesses and accesses[0].parent is block and _is_plain_view(accesses[0]):
        views.append(accesses.pop(0))
    if not accesses:
        return Span(alloc, alloc, (views or [alloc])[-1], [], frees)
    if descend:
        block = _innermost(flow, alloc, accesses)
    first, last = lifted(accesses[0], block), lifted(accesses[-1], block)
    assert first is not None and last is not None
    return Span(alloc, first, last, views, frees)


def _is_plain_view(op: Op) -> bool:
    return view_source(op) is not None and is_pure(op) and len(op.results) == 1


def _innermost(flow: Flow, alloc: Op, accesses: list[Op]) -> Block:
    first, block = accesses[0], alloc.parent
    assert block is not None
    best, repeats = block, False
    while (outer := lifted(first, block)) is not None and outer is not first:
        block = next(inner for inner in outer.blocks if lifted(first, inner))
        if outer.name not in LOOPS and effects_of(outer).regions != "branch":
            break
        if terminator_of(block) in accesses or not all(lifted(op, block) for op in accesses):
            break
        repeats |= outer.name in LOOPS
        if not repeats or _starts_afresh(
            flow, alloc, [op for op in accesses if not _is_plain_view(op)], block
        ):
            best = block
    return best


def _starts_afresh(flow: Flow, alloc: Op, accesses: list[Op], block: Block) -> bool:
    """Whether the first thing that `block` does to the buffer is to write all of it."""
    if not accesses or accesses[0].parent is not block or alloc.result not in overwrites(accesses[0]):
        return False
    origins = {origin_at(alloc.result)}
    return sum(flow.may_be(value, origins) for op in accesses[0].walk() for value in op.operands) == 1
