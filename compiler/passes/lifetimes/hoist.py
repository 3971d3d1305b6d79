"""Move allocations out of loops, when no trip needs a buffer of its own."""

from herdsim.compiler.ir.effects import is_pure
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.passes.address_groups import ADDRESS_GROUP
from herdsim.compiler.passes.buffer_flow import LOOPS, Flow
from herdsim.compiler.passes.lifetimes.span import Filter, allocations, span_of
from herdsim.simulator.diagnostics import Diagnostic
from herdsim.simulator.program.opcodes import DIVISIONS


def hoist_allocations(module: Op, *, filter: Filter = None) -> list[Diagnostic]:
    """Hoist the allocations that pass `filter` out of the sequential loops directly around them.

    A buffer stays if a trip passes it on, if its size varies, or if it shares its address.
    """
    flow = Flow(module)
    spans = [span_of(flow, alloc) for alloc in allocations(flow, filter, ("memref.alloc", "memref.alloca"))]
    for span in spans:
        if span is None or ADDRESS_GROUP in span.alloc.attributes:
            continue
        alloc, outermost = span.alloc, None
        while (loop := alloc.parent_op) is not None and loop.name in LOOPS:
            sizes = _invariant(alloc.operands, loop)
            if sizes is None:
                break
            loop.insert_before(*(op.detach() for op in (*sizes, alloc)))
            outermost = loop
        if outermost is not None and span.frees:
            span.free_after(outermost)
    return []


def _invariant(values: list[Value], loop: Op) -> list[Op] | None:
    """The ops in `loop` that compute `values`, in order, or None if they may vary or fail."""
    ops: list[Op] = []
    for value in values:
        if value.block not in loop.blocks:
            continue
        op = value.op
        # A division may be by zero when the loop does not run.
        if op is None or not is_pure(op) or op.mnemonic in (*DIVISIONS, "divf", "remf"):
            return None
        if (before := _invariant(op.operands, loop)) is None:
            return None
        ops += [*before, op]
    return list(dict.fromkeys(ops))
