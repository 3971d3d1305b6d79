"""The builders of buffer descriptors, and of the programs that chain them on a tile's DMA."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from herdsim.compiler.frontend.builders.errors import as_int, as_ints, expect, is_integer, misuse
from herdsim.compiler.frontend.builders.structure import OperationBase, as_value
from herdsim.compiler.frontend.iron.calls import accepts
from herdsim.compiler.frontend.iron.design import at_users_lines, build, inside
from herdsim.compiler.frontend.iron.dialect.array import Built, Decorator, optional_int
from herdsim.compiler.frontend.iron.dialect.enums import DMAChannelDir, name_in
from herdsim.compiler.frontend.iron.dialect.fifos import pairs
from herdsim.compiler.ir import ops as ir
from herdsim.compiler.ir import types


class Step:
    """One block of a DMA's program. Other blocks jump to it, and a `with` block fills it."""

    def __init__(self, block: ir.Block) -> None:
        self.block, self._point = block, inside(block)

    def __enter__(self) -> None:
        self._point.__enter__()

    def __exit__(self, *problem: object) -> None:
        self._point.__exit__(*problem)


class Steps(dict[Any, Step]):
    """The blocks of one op. The first has the key 0, and any other key makes a block when it is first used."""

    def __init__(self, op: ir.Op) -> None:
        super().__init__({0: Step(op.body)})
        self._op = op

    def __missing__(self, key: Any) -> Step:
        self[key] = _new_step(self._op)
        return self[key]


def _new_step(op: ir.Op) -> Step:
    block = ir.Block()
    block.parent = op
    op.blocks.append(block)
    return Step(block)


@contextmanager
def bds(parent: Any) -> Iterator[Steps]:
    op = expect(parent, OperationBase, "the owner of descriptors", "a task or a tile's DMA").op
    with inside(op.body):
        yield Steps(op)


def _tile_dma(op_name: str, name: str) -> Callable[..., Decorator]:
    def start(tile: Any) -> Decorator:
        program = Built.of(build(op_name, [as_value(tile, "the tile")], [types.INDEX], blocks=1))

        def fill(body: Callable[..., Any]) -> Any:
            with bds(program) as steps, at_users_lines():
                body(*[steps][: len(inspect.signature(body).parameters)])
            return program

        return fill

    start.__name__ = start.__qualname__ = name
    return accepts()(start)


mem = _tile_dma("aie.mem", "mem")
memtile_dma = _tile_dma("aie.memtile_dma", "memtile_dma")
shim_mem = _tile_dma("aie.shim_dma", "shim_mem")


def _jump(op: ir.Op, *targets: Any) -> list[Step]:
    """Give an op its successors. One that is None is a new block."""
    assert op.parent_op is not None
    steps = [
        _new_step(op.parent_op)
        if target is None
        else expect(target, Step, "a successor", "one of the DMA's blocks")
        for target in targets
    ]
    op.successors = [step.block for step in steps]
    return steps


def _channel(channel_dir: Any, channel_index: Any, repeat_count: Any, pad_value: Any) -> dict[str, Any]:
    return {
        "channel_dir": name_in(DMAChannelDir, channel_dir, "the direction"),
        "channel_index": as_int(getattr(channel_index, "value", channel_index), "the channel", 0),
        "repeat_count": optional_int(repeat_count or None, "`repeat_count`"),
        "pad_value": pad_value or None,
    }


@accepts()
def dma_start(
    channel_dir: Any,
    channel_index: Any,
    *,
    dest: Any = None,
    chain: Any = None,
    repeat_count: int = 0,
    pad_value: int = 0,
) -> list[Step]:
    """Start a channel at the descriptor `dest`. `chain` is the block that starts the next channel."""
    attributes = _channel(channel_dir, channel_index, repeat_count, pad_value)
    return _jump(build("aie.dma_start", (), [types.I1], attributes), dest, chain)


@accepts()
def next_bd(dest: Any = None) -> Step:
    return _jump(build("aie.next_bd"), dest)[0]


@accepts(ignored="sym_name")
def dma(
    channel_dir: Any,
    channel_index: Any,
    *,
    num_blocks: int = 1,
    loop: bool | None = None,
    repeat_count: int | None = None,
    pad_value: int = 0,
) -> Decorator:
    """Decorate the function that builds a channel's first descriptor. `another_bd` adds the others."""
    attributes = _channel(channel_dir, channel_index, repeat_count, pad_value) | {"loop": loop}
    count = as_int(num_blocks, "`num_blocks`", 1)
    return another_bd(Built.of(build("aie.dma", (), [types.I1], attributes, blocks=count)))


def another_bd(dma_op: Any) -> Decorator:
    def fill(body: Callable[..., Any]) -> Any:
        block = next((block for block in dma_op.op.blocks if not block.ops), None)
        if block is None:
            raise misuse("this channel has all of its descriptors already", "raise `num_blocks`")
        with inside(block):
            body()
        return dma_op

    return fill


def mixed(entries: Any, what: str) -> list[Any]:
    """Integers as they are, and values for whatever is known only at run time."""
    return [int(entry) if is_integer(entry) else as_value(entry, what) for entry in entries]


def transfer_options(packet: Any, burst_length: Any) -> dict[str, Any]:
    return {
        "packet": None if packet is None else as_ints(packet, "a packet's type and id"),
        "burst_length": optional_int(burst_length or None, "`burst_length`"),
    }


@accepts(len="transfer_len")
def dma_bd(
    buffer: Any,
    sizes: Any = None,
    strides: Any = None,
    offset: Any = None,
    transfer_len: Any = None,
    *,
    dimensions: Any = None,
    pad_dimensions: Any = None,
    bd_id: int | None = None,
    packet: Any = None,
    burst_length: int | None = None,
    iteration: Any = None,
) -> Built:
    """One descriptor. Everything counts elements, and `dimensions` is `sizes` and `strides` as pairs."""
    if dimensions:
        sizes, strides = zip(*dimensions, strict=True)
    operands = {
        "buffer": as_value(buffer, "the buffer of a descriptor"),
        "offset": mixed([] if offset is None else [offset], "`offset`"),
        "len": mixed([] if transfer_len is None else [transfer_len], "the length"),
        "sizes": mixed(() if sizes is None else sizes, "a size"),
        "strides": mixed(() if strides is None else strides, "a stride"),
    }
    attributes = transfer_options(packet, burst_length) | {
        "pad_dimensions": pairs(pad_dimensions, "the padding") or None,
        "bd_id": optional_int(bd_id, "`bd_id`"),
        "iteration": None if iteration is None else as_ints(iteration, "`iteration`"),
    }
    return Built.of(build("aie.dma_bd", operands, (), attributes))


@accepts()
def dma_bd_packet(packet_type: int, packet_id: int) -> None:
    header = {
        "packet_type": as_int(packet_type, "`packet_type`"),
        "packet_id": as_int(packet_id, "`packet_id`"),
    }
    build("aie.dma_bd_packet", attributes=header)
