"""Follows the packets of puts with `dest(...)` to the channel that delivers them.

Such a put starts with a word of header. A channel with one receiver passes a packet on: the get at the start of a
buffer keeps the header, and the puts from that buffer send it further. A broadcast channel gives each packet to the one
receiver that its header names, without the header. These are the rules of MLIR-AIR's air-annotate-packet-ids.
"""

import math
from typing import NamedTuple

from herdsim.compiler.ir import effects
from herdsim.compiler.ir.ops import Op, Value, lookup
from herdsim.simulator.diagnostics import HerdsimError, error
from herdsim.simulator.program import dtypes
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.model import Transfer
from herdsim.simulator.program.queries import address, element_count

_HEADER_BYTES = 4


class Packets(NamedTuple):
    """The names of the channels that carry addressed packets, and of those among them that deliver."""

    carriers: frozenset[str] = frozenset()
    deliverers: frozenset[str] = frozenset()


def _refusal(op: Op, what: str) -> HerdsimError:
    return error("unsupported", f"{what}, which is not modelled for packets with dest(...)", op.location)


def buffer_of(op: Op) -> Value:
    """The whole buffer behind what a put or a get moves."""
    (value,) = op.group("src" if op.name == "air.channel.put" else "dst")
    while value.op is not None and (source := effects.view_source(value.op)) is not None:
        value = source
    return value


def _fans_out(op: Op) -> bool:
    declaration = lookup(op, op.attr("chan_name"))
    if declaration is None or declaration.name != "air.channel":
        raise error("invalid", f"the channel @{op.attr('chan_name')} is not declared", op.location)
    if not declaration.attr("channel_type", "").endswith("dma_packet"):
        raise _refusal(op, f"@{op.attr('chan_name')} is no npu_dma_packet channel")
    return math.prod(declaration.attr("broadcast_shape") or ()) > math.prod(declaration.attr("size", ()))


def follow_packets(function: Op) -> Packets:
    puts = [op for op in function.walk() if op.name == "air.channel.put"]
    senders = [op for op in puts if op.group("dest")]
    if not senders:
        return Packets()
    gets = [op for op in function.walk() if op.name == "air.channel.get"]
    fans_out: dict[str, bool] = {}
    for sender in senders:  # The list grows as packets are passed on.
        if (name := sender.attr("chan_name")) in fans_out:
            continue
        fans_out[name] = _fans_out(sender)
        if not fans_out[name]:
            filled = {buffer_of(get) for get in gets if get.attr("chan_name") == name}
            if not (onward := [put for put in puts if buffer_of(put) in filled]):
                raise _refusal(sender, f"nothing sends what @{name} carries on to a broadcast channel")
            senders += onward
    for put in puts:
        if put.attr("chan_name") in fans_out and put not in senders:
            raise _refusal(put, "this put writes its own header")
    return Packets(frozenset(fans_out), frozenset(name for name in fans_out if fans_out[name]))


def take_out_header(transfer: Transfer, op: Op, packets: Packets) -> None:
    """Leave only the payload in a transfer on a channel that carries packets. The engine carries the header."""
    view, start = transfer.view, ex.simplify(address(transfer.view))
    if not transfer.put:
        if op.attr("chan_name") in packets.deliverers:
            return
        if not isinstance(start, int):
            raise _refusal(op, "the offset of this get is not constant")
        if start:
            return
        transfer.keeps_header = True
    elif transfer.destination is None and start != 0:
        raise _refusal(op, "this put does not start at the header that its buffer holds")
    count, itemsize = element_count(transfer), dtypes.itemsize(view.dtype)
    skipped, reach = _HEADER_BYTES // itemsize, 1
    for size, stride in zip(reversed(view.sizes), reversed(view.strides), strict=True):
        if count is None or transfer.padding or (size != 1 and stride != reach):
            raise _refusal(op, "this transfer is not one run of a constant size")
        reach *= size  # type: ignore[assignment]
    if not 0 < skipped < reach:
        raise _refusal(op, f"this transfer has no room for a header of {_HEADER_BYTES} bytes and a payload")
    first = ex.add(skipped, *map(ex.mul, view.offsets, view.strides))
    transfer.view = view._replace(offsets=(first,), sizes=(reach - skipped,), strides=(1,))
