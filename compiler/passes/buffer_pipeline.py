"""The buffer passes in the order that every compile runs them.

The passes are imported where they are used, because most programs need none of them.
"""

from herdsim.compiler.ir.effects import has_tensors
from herdsim.compiler.ir.ops import Op
from herdsim.compiler.passes.host_interface import flatten_unranked
from herdsim.simulator.diagnostics import Diagnostic, UnsupportedError

_OWN = "herdsim.own"
"""Marks the program's own allocations during bufferization, which rebuilds the ops."""
_TRANSFERS = ("air.dma_memcpy_nd", "air.channel.put", "air.channel.get")


def manage_buffers(module: Op, *, entry: str, lifetimes: bool = False) -> list[Diagnostic]:
    """Turn tensors into buffers, then free, overlay and hoist the buffers that this makes.

    The program's own buffers stay exactly as they are, unless `lifetimes` asks for the same treatment.
    """
    for function in module.walk():
        if function.name == "func.func" and function.attr("sym_name") == entry:
            flatten_unranked(function)
    tensors = has_tensors(module)
    if not tensors and not lifetimes:
        return []
    from herdsim.compiler.passes.calls import function_named
    from herdsim.compiler.passes.inline import inline_calls
    from herdsim.compiler.passes.transaction import transaction

    function = function_named(module, entry)
    with transaction(module):
        # A buffer's memory level and its neighbours depend on the herd or segment that it ends up in.
        inline_calls(module, entry=entry)
        for op in module.walk():
            if op.name == "memref.alloc":
                op.attributes[_OWN] = True
        notes = _bufferize(module, function) if tensors else []
        own = {op for op in module.walk() if op.attributes.pop(_OWN, False)}
        return notes + _manage(module, function, own, lifetimes)


def _bufferize(module: Op, entry: Op) -> list[Diagnostic]:
    from herdsim.compiler.passes.buffer_flow import Flow
    from herdsim.compiler.passes.bufferize import one_shot_bufferize
    from herdsim.compiler.passes.out_params import buffer_results, obstacle, results_to_out_params

    notes = one_shot_bufferize(module, create_deallocs=False)
    flow = Flow(module)

    def returns_new_buffers(function: Op) -> bool:
        """An out-parameter would add a copy to a result that is an argument, updated in place."""
        results = buffer_results(function)
        origins = [origin for i in results for origin in flow.origins[function.body.ops[-1].operands[i]]]
        makers = [origin.value.op for origin in origins]
        is_new = all(op and op.name == "memref.alloc" and _OWN not in op.attributes for op in makers)
        return is_new and len(set(origins)) == len(origins) and not any(map(obstacle, results.values()))

    called = [function for function in flow.functions if function is not entry and function in flow.calls]
    chosen = set(filter(returns_new_buffers, called))
    return notes + results_to_out_params(module, hoist_static_allocs=True, filter=chosen.__contains__)


def _is_transfer(op: Op) -> bool:
    """A copy between levels becomes a DMA."""
    is_copy = op.name in ("memref.copy", "linalg.copy")
    return op.name in _TRANSFERS or (is_copy and len({getattr(v.type, "space", 0) for v in op.operands}) > 1)


def _manage(module: Op, entry: Op, own: set[Op], lifetimes: bool) -> list[Diagnostic]:
    from herdsim.compiler.passes.buffer_flow import Flow, label
    from herdsim.compiler.passes.deallocate import deallocate_buffers
    from herdsim.compiler.passes.lifetimes import hoist_allocations, share_addresses, shorten_lifetimes
    from herdsim.compiler.passes.lifetimes.span import allocations, is_traceable

    flow = Flow(module)
    made = allocations(flow, lambda op: op not in own)
    wanted = allocations(flow, None) if lifetimes else made
    chosen = {op for op in wanted if is_traceable(flow, op)}
    moved = {op for op in chosen if any(map(_is_transfer, flow.all_uses(op.result)))}

    def deallocate(ops: set[Op]) -> None:
        deallocate_buffers(
            module,
            remove_existing_deallocations=lifetimes,
            filter=ops.__contains__,
            is_private=lambda function: function is not entry,
        )

    try:
        deallocate(chosen.union(made))
    except UnsupportedError:
        # A buffer that is never freed costs no more on the device, so it is no reason to refuse a program.
        deallocate(chosen)
    notes = shorten_lifetimes(module, filter=chosen.__contains__)
    on_device = {op for op in chosen if op.enclosing("air.herd", "air.segment")}
    notes += share_addresses(module, filter=on_device.__contains__)
    # A buffer that transfers fill or drain stays in its loop, where it can be double-buffered.
    notes += hoist_allocations(module, filter=(chosen - moved).__contains__)
    if left := [op for op in wanted if op in own and op not in chosen]:
        others = f", and so do {len(left) - 1} more" if len(left) > 1 else ""
        message = f"{label(left[0].result)} keeps its lifetime and its own address{others}"
        hint = "only a buffer whose every use is a known, synchronous op can be reused"
        notes.append(Diagnostic("note", "buffer-reuse", message, left[0].location, hint=hint))
    return notes
