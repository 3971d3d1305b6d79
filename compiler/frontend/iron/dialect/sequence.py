"""The builders of the runtime sequence: the transfers that the shims make between host memory and the array."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from herdsim.compiler.frontend.builders.dialects import arith
from herdsim.compiler.frontend.builders.errors import as_int, is_integer, misuse, unsupported
from herdsim.compiler.frontend.builders.structure import as_value
from herdsim.compiler.frontend.builders.types import wrap_type
from herdsim.compiler.frontend.iron.calls import accepts
from herdsim.compiler.frontend.iron.design import build, inside
from herdsim.compiler.frontend.iron.dialect.array import Built, Decorator, end, symbol_of
from herdsim.compiler.frontend.iron.dialect.descriptors import bds, dma_bd, mixed, transfer_options
from herdsim.compiler.frontend.iron.dialect.enums import DMAChannelDir, name_in
from herdsim.compiler.frontend.iron.functions import call_body
from herdsim.compiler.frontend.iron.types import ir_type
from herdsim.compiler.frontend.iron.values import index_cast, traced
from herdsim.compiler.ir import ops as ir
from herdsim.compiler.ir import types

_DIMENSIONS = 4


def empty_sequence(inputs: Any, name: str) -> ir.Op:
    op = build("aie.runtime_sequence", attributes={"sym_name": name}, blocks=1)
    for given in inputs:
        op.body.add_arg(ir_type(given, "an argument of the runtime sequence"))
    return op


@accepts()
def runtime_sequence(*inputs: Any, sym_name: str | None = None) -> Decorator:
    """Decorate the function that runs once for each dispatch. `inputs` are the types of the host's buffers."""

    def fill(body: Callable[..., Any]) -> None:
        op = empty_sequence(inputs, sym_name or body.__name__)
        with inside(op.body):
            arguments = [traced(argument) for argument in op.body.args]
            call_body(body, arguments, "the runtime sequence", "give it one parameter for each type")

    return fill


def _pattern(tap: Any, offset: Any, sizes: Any, strides: Any) -> tuple[Any, list[Any], list[Any]]:
    """The offset, the four sizes and the four strides of a transfer, from a pattern or from those parts."""
    if tap is not None:
        if any(part is not None for part in (offset, sizes, strides)):
            raise misuse("a transfer takes either a pattern, or an offset, sizes and strides")
        offset, sizes, strides = tap.offset, tap.sizes, tap.strides
    sizes = [0] * _DIMENSIONS if sizes is None else list(sizes)
    strides = [1] if strides is None else list(strides)
    if max(len(sizes), len(strides)) > _DIMENSIONS:
        raise misuse(f"a shim's transfer has at most {_DIMENSIONS} dimensions, and this has {len(sizes)}")
    return offset, _padded(sizes, 1), _padded(strides, 0)


def _padded(entries: list[Any], filler: int) -> list[Any]:
    return [filler] * (_DIMENSIONS - len(entries)) + entries


def _no_scratchpad(offset_parameter: Any) -> None:
    if offset_parameter is not None:
        raise unsupported("`offset_parameter` reads a scratchpad parameter, which is not modelled")


@accepts()
def npu_dma_memcpy_nd(
    metadata: Any,
    bd_id: int,
    mem: Any,
    tap: Any = None,
    offsets: Any = None,
    sizes: Any = None,
    strides: Any = None,
    issue_token: bool | None = None,
    burst_length: int = 0,
    packet: Any = None,
    offset_parameter: Any = None,
) -> Built:
    """Queue one transfer, in the descriptor `bd_id` of the shim that serves the fifo `metadata`."""
    _no_scratchpad(offset_parameter)
    if strides is not None and len(strides) == _DIMENSIONS - 1:  # Until mid-2024 the last stride was implied.
        strides = [*strides, 1]
    start, sizes, strides = _pattern(tap, offsets, sizes, strides)
    operands = {
        "memref": as_value(mem, "`mem`"),
        "offsets": mixed(_padded([start or 0] if offsets is None else list(offsets), 0), "an offset"),
        "sizes": mixed(sizes, "a size"),
        "strides": mixed(strides, "a stride"),
    }
    attributes = transfer_options(packet, burst_length) | {
        "metadata": symbol_of(metadata, "`metadata`"),
        "id": as_int(bd_id, "`bd_id`", 0),
        "issue_token": bool(issue_token) or None,
    }
    return Built.of(build("aiex.npu.dma_memcpy_nd", operands, (), attributes))


@accepts()
def dma_wait(*fifos: Any) -> None:
    """Wait for the next token of each fifo's channel."""
    if not fifos:
        raise misuse("dma_wait needs a fifo to wait for")
    for fifo in fifos:
        build("aiex.npu.dma_wait", attributes={"symbol": symbol_of(fifo, "what is waited for")})


@accepts()
def npu_dma_wait(symbol: Any) -> None:
    dma_wait(symbol)


@accepts()
def npu_sync(
    column: int, row: int, direction: int, channel: int, column_num: int = 1, row_num: int = 1
) -> None:
    given = {"column": column, "row": row, "direction": direction, "channel": channel}
    given |= {"column_num": column_num, "row_num": row_num}
    build("aiex.npu.sync", attributes={name: as_int(given[name], f"`{name}`", 0) for name in given})


def _task(name: str, operands: list[Any], place: dict[str, Any], repeats: Any, issue_token: Any) -> Built:
    attributes = place | {"issue_token": bool(issue_token) or None}
    if repeats is None or is_integer(repeats):
        attributes["repeat_count"] = as_int(repeats or 0, "`repeat_count`", 0) or None
    else:
        operands = [*operands, as_value(repeats, "`repeat_count`")]
    return Built.of(build(name, operands, [types.INDEX], attributes, blocks=1))


@accepts(repeat_count_val="repeat_count")
def dma_configure_task_for(alloc: Any, *, repeat_count: Any = None, issue_token: bool | None = None) -> Built:
    """A task on the shim's end of a fifo. `with bds(task)` gives it its descriptors."""
    place = {"alloc": symbol_of(alloc, "the fifo of a task")}
    return _task("aiex.dma_configure_task_for", [], place, repeat_count, issue_token)


@accepts(repeat_count_val="repeat_count")
def dma_configure_task(
    tile: Any, direction: Any, channel: int, *, repeat_count: Any = None, issue_token: bool | None = None
) -> Built:
    place = {
        "direction": name_in(DMAChannelDir, direction, "the direction"),
        "channel": as_int(channel, "the channel", 0),
    }
    return _task("aiex.dma_configure_task", [as_value(tile, "the tile")], place, repeat_count, issue_token)


@accepts()
def shim_dma_bd(
    mem: Any,
    tap: Any = None,
    offset: Any = None,
    sizes: Any = None,
    strides: Any = None,
    transfer_len: Any = None,
    burst_length: int = 0,
    packet: Any = None,
    offset_parameter: Any = None,
) -> None:
    """A shim's descriptor. One run of it covers the inner three dimensions, and the outer one steps between runs."""
    _no_scratchpad(offset_parameter)
    is_flat = tap is None and sizes is None and transfer_len is not None
    offset, sizes, strides = _pattern(tap, offset, sizes, strides)
    if transfer_len is None:
        transfer_len = functools.reduce(operator.mul, sizes[1:])
    if is_flat:
        sizes, strides = [], []
    start = 0 if offset is None else offset
    dma_bd(mem, sizes, strides, start, transfer_len, burst_length=burst_length, packet=packet)


def _as_word(value: Any) -> Any:
    if value.ir.type == types.INDEX:
        return index_cast(value, to=wrap_type(types.I32))
    return value if value.ir.type == types.I32 else arith.DIALECT.names["trunci"](wrap_type(types.I32), value)


@accepts()
def shim_dma_single_bd_task(
    alloc: Any,
    mem: Any,
    tap: Any = None,
    offset: Any = None,
    sizes: Any = None,
    strides: Any = None,
    transfer_len: Any = None,
    issue_token: bool = False,
    burst_length: int = 0,
    packet: Any = None,
    offset_parameter: Any = None,
) -> Built:
    """A task of one descriptor, which runs once for each step of the outermost dimension."""
    _, all_sizes, _ = _pattern(tap, offset, sizes, strides)
    runs = all_sizes[0]
    repeats = max(runs - 1, 0) if is_integer(runs) else _as_word(traced(runs)) - 1
    if transfer_len is None:  # Arithmetic on run-time sizes has to stand outside the task.
        transfer_len = functools.reduce(operator.mul, all_sizes[1:])
    task = dma_configure_task_for(alloc, repeat_count=repeats, issue_token=issue_token)
    with bds(task):
        shim_dma_bd(mem, tap, offset, sizes, strides, transfer_len, burst_length, packet, offset_parameter)
        end()
    return task


def _on_tasks(name: str) -> Callable[..., None]:
    def apply(*tasks: Any, task: Any = None) -> None:
        if not tasks and task is None:
            raise misuse(f"{name} needs a task")
        for one in tasks or [task]:
            build(f"aiex.{name}", [as_value(one, "a task")])

    apply.__name__ = apply.__qualname__ = name
    return accepts()(apply)


dma_start_task = _on_tasks("dma_start_task")
dma_await_task = _on_tasks("dma_await_task")
dma_free_task = _on_tasks("dma_free_task")


@accepts()
def set_lock(lock: Any, value: int) -> None:
    """Overwrite the count of a lock."""
    build(
        "aiex.set_lock", [as_value(lock, "the lock")], (), {"value": as_int(value, "the value of a lock", 0)}
    )
