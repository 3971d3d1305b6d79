"""`air.alloc` and `air.dealloc`: where a buffer may begin, what it may cost, and where it ends."""

from typing import Any

from herdsim.compiler.frontend.api import trace
from herdsim.compiler.frontend.api.dtypes import DType
from herdsim.compiler.frontend.api.errors import (
    NotOffered,
    OverBudget,
    WrongPlace,
    WrongType,
    WrongValue,
    integer,
    kind_of,
)
from herdsim.compiler.frontend.api.memory import Buffer, Scope
from herdsim.compiler.frontend.source import assigned_name
from herdsim.compiler.ir.attributes import UNIT, Number
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.types import I32
from herdsim.simulator.diagnostics import Related

_SCOPES = "pass scope=herd.private() for L1, or scope=segment.private() for L2"


def alloc(
    shape: Any,
    dtype: DType,
    scope: Scope | None = None,
    vector: Any = None,
    column: Any = None,
    split: bool = True,
) -> Buffer:
    """A buffer in the memory that `scope` names. It is freed after its last use.

    `vector` is the number of lanes for expressions assigned to it, and 0 makes them scalar. An L2 buffer may
    name the `column` of its memtile, and with `split` false it is kept in one.
    """
    if scope is None:
        raise WrongValue.here("air.alloc needs to be told which memory to use", _SCOPES)
    if not isinstance(scope, Scope):
        raise NotOffered.here(f"air.alloc cannot use {scope!r} as a scope", _SCOPES)
    lanes = None if vector is None else integer(vector, "vector=")
    if lanes is not None and lanes < 0:
        raise WrongValue.here(f"vector={lanes} is negative", "use 0 for scalar loops")
    buffer = Buffer(shape, dtype, scope, lanes, assigned_name() or "buffer")
    attributes = _placement(buffer, column, split)
    tracing = trace.active("air.alloc")
    holder = _holder(tracing, buffer)
    _check_budget(tracing, holder, buffer)
    in_segments_l1 = buffer.space == "L1" and holder.kind == "segment" and buffer.pack is None
    in_herds_loop = holder.kind == "herd" and bool(holder.open_loops)
    tracing.newer |= bool(attributes) or in_segments_l1 or in_herds_loop
    value = tracing.emit("memref.alloc", {}, buffer.type, attributes).result
    value.name = buffer.name
    tracing.frame.values[buffer] = value
    holder.buffers.append((buffer, value))
    return buffer


def _placement(buffer: Buffer, column: Any, split: bool) -> dict[str, Any]:
    attributes: dict[str, Any] = {} if split else {"air.no_split": UNIT}
    if column is not None:
        attributes["air.memtile_col"] = Number(integer(column, "column="), I32)
    if attributes and buffer.space != "L2":
        raise WrongValue.here(
            f"column= and split= place a buffer among the memtiles, but `{buffer.name}` is in L1",
            "leave them out, or pass scope=segment.private()",
        )
    return attributes


def _holder(tracing: trace.Trace, buffer: Buffer) -> trace.Frame:
    """The body that a new buffer belongs to."""
    scope = buffer.scope
    holder = tracing.require(scope.owner.kind, f"air.alloc(scope={scope})")
    if holder.owner is not scope.owner:
        raise WrongPlace.here(
            f"`{buffer.name}` asks for the memory of another {holder.kind} than the one it is in",
            f"take the scope from the {holder.kind} whose body this is",
            related=[Related(scope.owner.location, f"the scope is this {holder.kind}'s")],
        )
    return holder


def _check_budget(tracing: trace.Trace, holder: trace.Frame, new: Buffer) -> None:
    """Refuse what no placement could fit. Lowering has the last word, with stacks and double buffers."""
    target = tracing.target
    capacity = target.l1_bytes if new.space == "L1" else target.l2_bytes
    buffers = [buffer for buffer, _ in holder.buffers if buffer.space == new.space and tracing.find(buffer)]
    total = sum(buffer.charged_bytes for buffer in [*buffers, new])
    if capacity is None or total <= capacity:
        return
    memory = f"a core of {target.name} has" if new.space == "L1" else f"{target.name}'s memtiles have"
    raise OverBudget.here(
        f"`{new.name}` ({new.describe()}, {new.charged_bytes:,} bytes) brings this {holder.kind}'s "
        f"{new.space} to {total:,} bytes, but {memory} {capacity:,}",
        f"use smaller tiles, to save at least {total - capacity:,} bytes",
        related=[Related(b.location, f"`{b.name}` takes {b.charged_bytes:,} bytes") for b in buffers],
    )


def dealloc(buffer: Buffer) -> None:
    """End a buffer here, and not after its last use."""
    if not isinstance(buffer, Buffer):
        raise WrongType.here(f"air.dealloc takes a buffer from air.alloc, not {kind_of(buffer)}")
    if buffer.released:
        first = Related(buffer.released, "first released here")
        raise WrongValue.here(f"`{buffer.name}` is released twice", "remove one air.dealloc", related=[first])
    tracing = trace.active("air.dealloc")
    value = buffer.memref()
    if value.op is None or value.block is not tracing.block:
        raise WrongValue.here(
            f"`{buffer.name}` is released in a loop or body other than the one that allocates it",
            "release it at the same level as its air.alloc",
            related=[Related(buffer.location, "allocated here")],
        )
    buffer.released = tracing.emit("memref.dealloc", [value]).location


def _last_use(allocated: Value) -> Op:
    """The last op beside an allocation that uses it or a view of it, at any depth."""
    assert allocated.op is not None and allocated.block is not None
    last, aliases = allocated.op, {allocated}
    for sibling in allocated.block.ops[allocated.block.ops.index(last) :]:
        for op in sibling.walk():
            if not aliases.isdisjoint(op.operands):
                last = sibling
                if op.name in ("memref.subview", "memref.collapse_shape"):
                    aliases.add(op.result)
    return last


def release_buffers(frame: trace.Frame) -> None:
    """Free whatever a finished body still holds, each buffer straight after its last use."""
    held = [allocated for buffer, allocated in frame.buffers if not buffer.released]
    for allocated in [*held, *frame.scratch.values()]:
        last = _last_use(allocated)
        last.insert_after(Op("memref.dealloc", [allocated], location=last.location))
