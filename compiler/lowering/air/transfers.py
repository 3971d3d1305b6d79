"""Turns DMAs, copies and channel ops into puts and gets. A DMA is a channel with one put and one get."""

import dataclasses

from herdsim.compiler.ir import effects
from herdsim.compiler.ir.ops import Op, Value, lookup
from herdsim.compiler.lowering.air.packets import Packets, buffer_of, take_out_header
from herdsim.compiler.lowering.emitter import Emitter
from herdsim.compiler.lowering.symbols import row_major
from herdsim.compiler.lowering.touches import is_allocation
from herdsim.compiler.mapping.design import Channel, Touch
from herdsim.simulator.diagnostics import error
from herdsim.simulator.program import dtypes
from herdsim.simulator.program.descriptors import Padding
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.model import ChannelKind, Loop, Transfer, View
from herdsim.simulator.program.queries import element_count

_KINDS: dict[str, ChannelKind] = {
    "dma_stream": "stream",
    "dma_packet": "packet",
    "cascade": "cascade",
    "mmio": "mmio",
}


def _pattern(emitter: Emitter, op: Op, side: str) -> View:
    view = emitter.view(op.group(side)[0], op)
    offsets, sizes, strides = (
        tuple(map(emitter.symbols.integer, op.mixed(f"{side}_{part}")))
        for part in ("offsets", "sizes", "strides")
    )
    if not (offsets or sizes or strides):
        return view
    if not sizes or len(offsets) > len(sizes) or len(strides) not in (0, len(sizes)):
        counts = f"{len(offsets)} offsets, {len(sizes)} sizes and {len(strides)} strides"
        hint = "give as many sizes as strides, and no more offsets than that"
        raise error("invalid", f"the {side} pattern of {op.name} has {counts}", op.location, hint=hint)
    if any(isinstance(size, int) and size < 0 for size in sizes):
        raise error("invalid", f"the {side} pattern of {op.name} has a negative size", op.location)
    strides = strides or (view.strides if len(view.strides) == len(sizes) else row_major(sizes))
    zeros: tuple[Expr, ...] = (0,) * (len(sizes) - len(offsets))
    return view._replace(offsets=zeros + offsets, sizes=sizes, strides=strides)


def _padding(op: Op, view: View) -> Padding:
    rank = len(view.sizes)
    before, after = (op.attr(name) or (0,) * rank for name in ("pad_before", "pad_after"))
    if len(before) != rank or len(after) != rank:
        message = f"the padding of {op.name} needs {rank} entries, as its pattern has"
        raise error("invalid", message, op.location)
    return tuple(zip(before, after, strict=True)) if any((*before, *after)) else ()


def lower_dma(emitter: Emitter, op: Op) -> None:
    source = _pattern(emitter, op, "src")
    _emit_dma(emitter, op, source, _pattern(emitter, op, "dst"), _padding(op, source))


def lower_copy(emitter: Emitter, op: Op) -> None:
    source, destination = (emitter.view(value, op) for value in op.operands)
    _emit_dma(emitter, op, source, destination, ())


def _emit_dma(emitter: Emitter, op: Op, source: View, destination: View, padding: Padding) -> None:
    design, herd = emitter.design, emitter.herd
    ids, shape = (herd.ids, herd.shape) if herd else ((), ())
    names = [design.buffers[view.buffers[0]].name for view in (source, destination)]
    name = design.register("dma ")
    design.channels[name] = Channel(f"{names[0]} -> {names[1]}", shape, shape)
    after, token = emitter.after(op.operands), emitter.token(op)
    put = Transfer(True, name, True, ids, source, op.location, padding, after, "", bool(token))
    get = Transfer(False, name, True, ids, destination, op.location, (), after, token, bool(token))
    sent, taken = element_count(put), element_count(get)
    widths = [dtypes.itemsize(view.dtype) for view in (source, destination)]
    if sent is not None and taken is not None and (sent != taken or widths[0] != widths[1]):
        message = (
            f"the DMA reads {sent:,} {source.dtype} elements of {names[0]} {list(source.sizes)}, "
            f"and writes {taken:,} {destination.dtype} elements of {names[1]} {list(destination.sizes)}"
        )
        hint = "give both sides as many elements, of one width; empty sizes mean the whole buffer"
        raise error("size-mismatch", message, op.location, hint=hint)
    _emit(emitter, op, put)
    _emit(emitter, op, get)


def _emit(emitter: Emitter, op: Op, transfer: Transfer) -> None:
    (memref,) = (effects.reads if transfer.put else effects.writes)(op)
    touch = Touch(transfer.view, transfer.put, not transfer.put, is_allocation(memref))
    emitter.design.touches[transfer] = [touch]
    emitter.emit(transfer)


def _declare(op: Op, name: str, packets: Packets) -> Channel:
    declaration = lookup(op, name)
    if declaration is None or declaration.name != "air.channel":
        raise error("invalid", f"the channel @{name} is not declared", op.location)
    kind = declaration.attr("channel_type", "dma_stream").removeprefix("npu_")
    if kind not in _KINDS:
        raise error("unsupported", f"channels of type {kind} are not modelled", declaration.location)
    size = tuple(declaration.attr("size", ()))
    broadcast = tuple(declaration.attr("broadcast_shape") or size)
    size = (1,) * (len(broadcast) - len(size)) + size
    broadcast = (1,) * (len(size) - len(broadcast)) + broadcast
    if any(n < 1 or m % n or m < 1 for n, m in zip(size, broadcast, strict=True)):
        message = f"the channel @{name} of size {list(size)} cannot broadcast to {list(broadcast)}"
        raise error("invalid", message, declaration.location)
    # With either of these the sender writes a header, which is data like any other unless it chooses the receiver.
    ids, keeps_header = declaration.attr("packet_ids"), "keep_pkt_header" in declaration.attributes
    is_routed = keeps_header or (isinstance(ids, tuple) and ids[1:])
    if name in packets.deliverers:
        if keeps_header or [n for n, m in zip(size, broadcast, strict=True) if n != m] != [1]:
            message = (
                f"dest(...) is modelled only if @{name} broadcasts along one dimension, and drops the header"
            )
            raise error("unsupported", message, declaration.location)
    elif is_routed and max(broadcast, default=1) > 1 and name not in packets.carriers:
        message = f"the channel @{name} is routed by the headers of its packets, which is not modelled"
        raise error("unsupported", message, declaration.location, hint="name the receiver with dest(...)")
    depth = declaration.attr("buffer_resources", 1)
    return Channel(f"@{name}", size, broadcast, _KINDS[kind], depth, name in packets.carriers)


def _sends(op: Op, function: Op) -> int:
    """How often a put sends its buffer: the `air.refeed_count` of the put, its channel or its allocation."""
    buffer = buffer_of(op)
    if buffer.op is not None and "air.refeed_count" in buffer.op.attributes:
        puts = (other for other in function.walk() if other.name == op.name)
        if any(other is not op and buffer_of(other) is buffer for other in puts):
            message = "air.refeed_count on a buffer that several puts send is not modelled"
            raise error("unsupported", message, buffer.op.location, hint="give each put its own count")
    carriers = (op, lookup(op, op.attr("chan_name")), buffer.op)
    counts = [count for each in carriers if each and (count := each.attr("air.refeed_count")) is not None]
    if not all(isinstance(count, int) and count > 0 for count in counts):
        raise error("invalid", "air.refeed_count must be a positive integer", op.location)
    return counts[0] if counts else 1


def lower_channel_op(emitter: Emitter, op: Op, packets: Packets) -> None:
    put, name, channels = op.name == "air.channel.put", f"@{op.attr('chan_name')}", emitter.design.channels
    if name not in channels:
        channels[name] = _declare(op, name[1:], packets)
    shape = channels[name].size if put else channels[name].broadcast_shape
    given: list[Value | int] = [*op.group("indices"), *[0] * len(shape)]
    indices = tuple(
        0 if size == 1 else emitter.symbols.integer(i) for i, size in zip(given, shape, strict=False)
    )
    view = _pattern(emitter, op, "src" if put else "dst")
    padding = _padding(op, view)
    if padding and not put:
        raise error("unsupported", "padding on a get is not modelled; pad on the put", op.location)
    after, token = emitter.after(op.operands), emitter.token(op)
    # air.api gives a token only to add order, and leaves the rest of the order for the compiler to infer.
    is_async = bool(token) and "herdsim.keeps_order" not in op.attributes
    transfer = Transfer(put, name, False, indices, view, op.location, padding, after, token, is_async)
    # Outside a core, a get may stand above the segment that feeds it, so channel ops never block their issuer.
    transfer.ahead = emitter.herd is None
    if channels[name].is_addressed:
        transfer.destination = next(map(emitter.symbols.integer, op.group("dest") if put else ()), None)
        take_out_header(transfer, op, packets)
    if put and (sends := _sends(op, emitter.function)) > 1:
        # A channel keeps its puts in order, so a token needs to stand only for the last.
        loop = Loop(emitter.design.register("i"), 0, sends - bool(token), 1, [], op.location)
        emitter.emit(loop)
        with emitter.into(loop.body):
            _emit(emitter, op, dataclasses.replace(transfer, token=""))
        if not token:
            return
    _emit(emitter, op, transfer)
