"""Functions that return buffers take them as arguments instead, and their callers allocate."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

from herdsim.compiler.ir.attributes import UNIT
from herdsim.compiler.ir.effects import effects_of, view_source
from herdsim.compiler.ir.ops import Op, Value, lookup, replace_uses, users
from herdsim.compiler.ir.types import DYNAMIC, FunctionType, MemRefType, StridedLayout, row_major_strides
from herdsim.compiler.passes.buffer_flow import (
    LOOPS,
    SPACES,
    Flow,
    Level,
    erase_free,
    is_buffer,
    is_buffer_type,
    is_free,
    is_isolated,
    terminator_of,
)
from herdsim.compiler.passes.calls import call_sites, function_named, functions_in, has_body
from herdsim.compiler.passes.tokens import unfinished
from herdsim.compiler.passes.transaction import transaction
from herdsim.simulator.diagnostics import Diagnostic, Related, error

Allocate = Callable[[MemRefType, Op], Op | Sequence[Op] | str | None]
Copy = Callable[[Value, Value], Op | Sequence[Op] | None]

_COPIES: dict[str, Copy] = {
    "memref.copy": lambda source, target: Op("memref.copy", [source, target]),
    "linalg.copy": lambda source, target: Op("linalg.copy", {"inputs": source, "outputs": target}),
    "dma": lambda source, target: Op("air.dma_memcpy_nd", {"dst": target, "src": source}),
}


def results_to_out_params(
    module: Op,
    *,
    hoist_static_allocs: bool = False,
    add_result_attr: bool = False,
    modify_external_functions: bool = False,
    functions: Sequence[str] | None = None,
    filter: Callable[[Op], bool] | None = None,
    level: Level | None = None,
    allocation_fn: Allocate | None = None,
    copy: Literal["memref.copy", "linalg.copy", "dma"] = "memref.copy",
    copy_fn: Copy | None = None,
) -> list[Diagnostic]:
    """Turn the buffer results of the `functions` that pass `filter` into trailing arguments.

    The code behind an external function stays as it is, so its signature does too, unless it is among the
    `functions`, or `modify_external_functions` is set.

    `allocation_fn(type, call)` returns the op that allocates one result, or the name of a memory level, or
    None if it cannot. `copy_fn(source, target)` returns the op, or ops, that fill an argument. `level` and
    `copy` make the same choices by name.
    """
    if allocation_fn is not None and level is not None:
        raise error("input", "level and allocation_fn both choose the memory", hint="give one of them")
    if copy_fn is not None and copy != "memref.copy":
        raise error("input", "copy and copy_fn both choose the copy", hint="give one of them")
    if functions is None:
        chosen = [f for f in functions_in(module) if has_body(f) or modify_external_functions]
    else:
        chosen = [function_named(module, name) for name in functions]
    chosen = [f for f in dict.fromkeys(chosen) if buffer_results(f) and (filter is None or filter(f))]
    with transaction(module):
        sites = call_sites(module)
        moved: dict[Value, Any] = {}
        # Calls go first, so that a result that is only passed on is an allocation that can be hoisted.
        for function in chosen:
            types = _rewrite_calls(function, sites.get(function, []), allocation_fn, level, moved)
            _rewrite_signature(function, types, add_result_attr)
        defined = [function for function in chosen if has_body(function)]
        flow = Flow(module)
        waits = [_unfinished_writes(flow, function) for function in defined]
        for function, tokens in zip(defined, waits, strict=True):
            _rewrite_body(function, tokens, hoist_static_allocs, copy_fn or _COPIES[copy], moved)
        for buffer, space in moved.items():
            if buffer.block is not None:
                _retype_uses(buffer, space)
    return []


def buffer_results(function: Op) -> dict[int, Any]:
    """The types of a function's buffer results, by position."""
    results = function.attributes["function_type"].results
    return {position: type for position, type in enumerate(results) if is_buffer_type(type)}


def obstacle(type: Any) -> str:
    """Why a caller could not allocate a result of this type, or nothing."""
    if not isinstance(type, MemRefType) or not type.is_static:
        return "a dynamic shape"
    layout = type.layout
    if isinstance(layout, StridedLayout):
        pairs = zip((layout.offset, *layout.strides), (0, *row_major_strides(type.shape)), strict=True)
        layout = None if all(stated in (DYNAMIC, plain) for stated, plain in pairs) else layout
    return "" if layout is None else "a layout that is not row-major"


def _rewrite_calls(
    function: Op, calls: list[Op], allocate: Allocate | None, level: Level | None, moved: dict[Value, Any]
) -> dict[int, MemRefType]:
    """Have each call allocate and pass the results, and return the types of the new arguments."""
    name, types = function.attr("sym_name"), {}
    for position, type in buffer_results(function).items():
        if problem := obstacle(type):
            raise error(
                "unsupported",
                f"a caller cannot allocate result {position} of @{name}: {type} has {problem}",
                calls[0].location if calls else function.location,
                related=[Related(function.location, f"@{name} is defined here")] if calls else [],
                hint="return a static row-major buffer, or leave the function out of 'functions'",
            )
        types[position] = replace(type, layout=None, space=type.space if level is None else SPACES[level])
    wanted = dict(types)
    for call in calls:
        renamed = {}
        for position, type in wanted.items():
            result = call.results[position]
            buffer = _allocate(call, position, type, allocate)
            if call is not calls[0] and buffer.type != types[position]:
                message = f"result {position} of @{name} is a {buffer.type} here, but was a {types[position]}"
                related = [Related(calls[0].location, "at this call")]
                hint = "have the allocation function choose one memory level for all calls of a function"
                raise error("allocation", message, call.location, related=related, hint=hint)
            types[position] = buffer.type
            call.operands.append(buffer)
            renamed[result] = _standing_for(result, buffer, call, moved)
        call.results = [result for result in call.results if result not in renamed]
        assert call.parent is not None
        replace_uses(call.parent, renamed)
    return types


def _new_ops(made: Any) -> list[Op]:
    """What a user's function returned, if it is one or more ops that are in no block yet."""
    ops = list(made) if isinstance(made, list | tuple) else [made]
    return ops if all(isinstance(op, Op) and op.parent is None for op in ops) else []


def _allocate(call: Op, position: int, type: MemRefType, allocate: Allocate | None) -> Value:
    made = None if allocate is None else allocate(type, call)
    if allocate is None or (isinstance(made, str) and made in SPACES):
        space = next((space for name, space in SPACES.items() if name == made), type.space)
        made = Op("memref.alloc", {}, [replace(type, space=space)])
    ops = _new_ops(made)
    buffers = [value for op in ops for value in op.results if isinstance(value.type, MemRefType)]
    if not buffers or replace(buffers[-1].type, space=type.space) != type:
        gave = f"a {buffers[-1].type}" if buffers else repr(made)
        raise error(
            "allocation",
            f"failed to allocate result {position} of @{call.attr('callee')}, a {type}: "
            f"the allocation function gave {gave}",
            call.location,
            hint="return a new op whose result has that shape and element type, or 'L1', 'L2' or 'L3'",
        )
    _place(ops, call)
    buffers[-1].name = call.results[position].name or buffers[-1].name
    return buffers[-1]


def _place(ops: Sequence[Op], before: Op) -> None:
    for op in (inner for outer in ops for inner in outer.walk() if not inner.location.file):
        op.location = before.location
    before.insert_before(*ops)


def _standing_for(old: Value, buffer: Value, before: Op, moved: dict[Value, Any]) -> Value:
    """`buffer` with the layout of `old`. If their memory levels differ, `moved` notes the level of `old`."""
    if old.type.layout != buffer.type.layout:
        cast = Op("memref.cast", [buffer], [replace(buffer.type, layout=old.type.layout)])
        _place([cast], before)
        buffer = cast.result
    if old in moved or old.type.space != buffer.type.space:
        moved[buffer] = moved.pop(old, old.type.space)
    return buffer


def _rewrite_signature(function: Op, types: dict[int, MemRefType], add_result_attr: bool) -> None:
    attributes, signature = function.attributes, function.attributes["function_type"]
    kept = [position for position in range(len(signature.results)) if position not in types]
    results = tuple(signature.results[position] for position in kept)
    attributes["function_type"] = FunctionType((*signature.inputs, *types.values()), results)
    on_results = attributes.pop("res_attrs", None) or [{}] * len(signature.results)
    on_arguments = attributes.pop("arg_attrs", None) or [{}] * len(signature.inputs)
    mark = {"bufferize.result": UNIT} if add_result_attr else {}
    for name, entries in {
        "arg_attrs": (*on_arguments, *(on_results[position] | mark for position in types)),
        "res_attrs": tuple(on_results[position] for position in kept),
    }.items():
        if any(entries):
            attributes[name] = entries
    if has_body(function) or (function.blocks and function.body.args):
        for type in types.values():
            function.body.add_arg(type, "out")


def _unfinished_writes(flow: Flow, function: Op) -> list[list[Value]]:
    returned = filter(is_buffer, function.body.ops[-1].operands)
    return [unfinished(flow, function.body, flow.origins[buffer]) for buffer in returned]


def _rewrite_body(
    function: Op, waits: list[list[Value]], hoist: bool, copy: Copy, moved: dict[Value, Any]
) -> None:
    body, end = function.body, function.body.ops[-1]
    positions = [position for position, value in enumerate(end.operands) if is_buffer(value)]
    for position, wait, target in zip(positions, waits, body.args[-len(positions) :], strict=True):
        source = end.operands[position]
        if hoist and _hoist(source, target, copy, moved):
            continue
        if wait:
            _place([Op("air.wait_all", {"dependencies": wait})], end)
        _copy(copy, source, target, end)
    end.operands = [value for value in end.operands if not is_buffer(value)]
    for op in reversed(body.ops[:-1]):
        if op.name == "memref.cast" and op.result not in users(body):
            op.detach()


def _copy(copy: Copy, source: Value, target: Value, before: Op) -> None:
    made = copy(source, target)
    ops = _new_ops(made)
    if not ops:
        message = f"failed to copy a {source.type} to its out-parameter: the copy function gave {made!r}"
        raise error("allocation", message, before.location, hint="return a new op, or a list of new ops")
    _place(ops, before)


def _hoist(returned: Value, target: Value, copy: Copy, moved: dict[Value, Any]) -> bool:
    """Put the argument in the place of the allocation that is returned, if it is one of the same shape."""
    while returned.op is not None and returned.op.name == "memref.cast":
        returned = returned.op.operands[0]
    outer = alloc = returned.op
    if outer is not None and outer.name == "air.execute" and len(outer.results) == 2:
        alloc = outer.body.ops[-1].operands[0].op
        alloc = alloc if alloc is not None and alloc.parent is outer.body else None
    if outer is None or alloc is None or not (effects_of(alloc).allocates or alloc.name == "gpu.alloc"):
        return False
    if len(alloc.results) != 1 or not isinstance(returned.type, MemRefType):
        return False
    if replace(returned.type, space=target.type.space) != target.type:
        return False
    body = outer.parent
    assert body is not None
    target.name = returned.name or target.name
    for op in [op for op in body.walk() if is_free(op) and returned in op.operands]:
        erase_free(op)
    if alloc.name == "bufferization.clone":
        _copy(copy, alloc.operands[0], target, alloc)
    replace_uses(body, dict.fromkeys((returned, alloc.result), _standing_for(returned, target, alloc, moved)))
    alloc.detach()
    if outer is not alloc:
        outer.results.pop()
        outer.body.ops[-1].operands.pop()
    return True


def _retype_uses(buffer: Value, expected: Any) -> None:
    """Carry a buffer's new memory level into its views, and cast it back where a type is fixed."""
    assert buffer.block is not None
    found = users(buffer.block)
    pending = [buffer]
    for value in pending:
        for op in found.get(value, ()):
            if is_isolated(op):
                renamed = [arg for i, arg in effects_of(op).aliases if op.operands[i] is value]
            else:
                is_view = view_source(op) is value and op.name != "memref.memory_space_cast"
                renamed = op.results[:1] if is_view else []
            for other in renamed:
                other.type = replace(other.type, space=buffer.type.space)
            pending += renamed
            for position in (i for i, operand in enumerate(op.operands) if operand is value):
                space = _space_wanted(op, position, expected)
                if space is not None and space != value.type.space:
                    cast = Op("memref.memory_space_cast", [value], [replace(value.type, space=space)])
                    _place([cast], op)
                    op.operands[position] = cast.result


def _space_wanted(op: Op, position: int, before: Any) -> Any:
    """The memory level that an operand must have, or None if any will do."""
    assert op.parent is not None
    if op.name == "func.call" and (callee := lookup(op, op.attr("callee"))) is not None:
        return callee.attributes["function_type"].inputs[position].space
    return before if op.name in (*LOOPS, "arith.select") or op is terminator_of(op.parent) else None
