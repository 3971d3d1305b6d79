"""Allocate each buffer just before its first use, and free it just after its last."""

from herdsim.compiler.ir.effects import is_pure
from herdsim.compiler.ir.ops import Op
from herdsim.compiler.ir.types import I1
from herdsim.compiler.passes.buffer_flow import Flow, is_free
from herdsim.compiler.passes.lifetimes.span import Filter, allocations, is_traceable, span_of
from herdsim.simulator.diagnostics import Diagnostic


def shorten_lifetimes(module: Op, *, filter: Filter = None) -> list[Diagnostic]:
    """Shorten the lifetimes of the allocations that pass `filter`, within their own blocks.

    A buffer that leaves its block has its deallocations moved up, with the flags that guard them.
    """
    flow = Flow(module)
    spans = {alloc: span_of(flow, alloc) for alloc in allocations(flow, filter)}
    passed_on = {alloc.result for alloc, span in spans.items() if span is None and is_traceable(flow, alloc)}
    frees = [op for function in flow.functions for op in function.walk() if is_free(op) and op.operands]
    for free in frees:
        origins = flow.origins.get(free.operands[0], set())
        allocated = {origin.value for origin in origins if origin.value.op in spans}
        if not allocated.isdisjoint(passed_on) and all(is_traceable(flow, v.op) for v in allocated if v.op):
            _move_up(flow, free)
    for span in spans.values():
        if span is not None:
            span.tighten()
    return []


def _only_frees(op: Op) -> bool:
    """Whether the op is a branch around one deallocation."""
    effectful = [inner for block in op.blocks for inner in block.ops[:-1] if not is_pure(inner)]
    return op.name == "scf.if" and not op.results and len(effectful) == 1 and is_free(effectful[0])


def _move_up(flow: Flow, free: Op) -> None:
    guard = free.parent_op
    moving = [guard if guard is not None and _only_frees(guard) else free]
    block = moving[0].parent
    assert block is not None
    needed = {value for op in moving[0].walk() for value in op.operands}
    origins = {origin for value in needed for origin in flow.origins.get(value, ())}
    index = block.ops.index(moving[0])
    while index:
        op = block.ops[index - 1]
        if not needed.isdisjoint(op.results):
            is_flag = is_pure(op) and all(result.type == I1 for result in op.results)
            if not is_flag and op.name != "memref.reinterpret_cast":
                break
            moving.insert(0, op)
            needed.update(op.operands)
        elif flow.touches(op, origins) and not (is_free(op) or _only_frees(op)):
            break
        index -= 1
    block.insert(index, *[op.detach() for op in moving])
