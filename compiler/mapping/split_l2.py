"""Splits an L2 buffer over memtiles when different cores use different parts of it.

A transfer that spans the parts is cut into one for each, so that they run side by side on their own channels.
"""

import copy
from collections.abc import Iterator

from herdsim.compiler.mapping.connections import Connection, End, connect, flow
from herdsim.compiler.mapping.design import Design, Split, allocations, users_of
from herdsim.simulator.limits import MAX_BUFFER_BYTES
from herdsim.simulator.program import dtypes, patterns
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.model import Buffer, Configuration, Join, Transfer, View
from herdsim.simulator.program.queries import address, static_dims

Cuts = dict[Transfer, list[View]]


def split_l2(design: Design, configuration: Configuration) -> None:
    users, allocs = users_of(configuration), allocations(configuration)
    candidates = [
        number
        for number, uses in users.items()
        if design.buffers[number].level == "L2"
        and design.buffers[number].address_group is None
        and number in allocs
        and number not in design.kept_whole
        and all(
            isinstance(use.instruction, Transfer) and use.transfer.view.buffers == (number,) for use in uses
        )
    ]
    connections = connect(design, configuration) if candidates else []
    ends = _ends_by_buffer(connections)
    for number in sorted(candidates, key=lambda number: -design.buffers[number].size_bytes):
        for split in _possible_splits(design, design.buffers[number]):
            cuts = _plan(design, number, split, ends.get(number, []), connections)
            if cuts is not None:
                design.splits[number] = split
                if cuts:
                    _cut_transfers(design, cuts, connections)
                    connections = connect(design, configuration)
                    ends = _ends_by_buffer(connections)
                break


def _ends_by_buffer(connections: list[Connection]) -> dict[int, list[tuple[Connection, End]]]:
    found: dict[int, list[tuple[Connection, End]]] = {}
    for connection in connections:
        for end in connection.ends:
            found.setdefault(end.buffer, []).append((connection, end))
    return found


def _possible_splits(design: Design, buffer: Buffer) -> Iterator[Split]:
    """Equal parts along one dimension, the most parts first."""
    for parts in range(design.columns * design.device.memtile_rows, 1, -1):
        period = buffer.size_bytes
        for size in buffer.shape if period else ():
            if size % parts == 0 and period // parts % design.device.memtile.word_bytes == 0:
                yield Split(parts, period // parts)
            period //= size


def _plan(
    design: Design,
    number: int,
    split: Split,
    own: list[tuple[Connection, End]],
    connections: list[Connection],
) -> Cuts | None:
    """The transfers that a split has to cut, or None if the split is of no use or cannot be done."""
    served: dict[object, int] = {}
    spanning: dict[str, End] = {}
    for connection, end in own:
        part = end.part(*split)
        peers = connection.peers(end)
        cores = tuple(peer.core for peer in peers if design.buffers[peer.buffer].level == "L1")
        if part is None and not cores:
            spanning[connection.channel] = end
        elif part is None or (cores and served.setdefault((end.site.transfer.put, cores), part) != part):
            return None
    if len(set(served.values())) < split.parts:
        return None
    cuts: Cuts = {}
    for channel, end in spanning.items():
        ends = [
            other for connection in connections if connection.channel == channel for other in connection.ends
        ]
        if not _cut_channel(design, number, split, end, ends, cuts):
            return None
    return cuts if _shims_suffice(design, cuts, split.parts, connections) else None


def _cut_channel(design: Design, number: int, split: Split, model: End, ends: list[End], cuts: Cuts) -> bool:
    dims = static_dims(model.site.transfer.view)
    channel = design.channels[model.site.transfer.channel]
    if dims is None or channel.size != channel.broadcast_shape:
        return False
    # How many elements go to one part before the walk moves on to the next.
    slab, inner = split.slab_bytes // dtypes.itemsize(model.site.transfer.view.dtype), 1
    for size, stride in reversed(patterns.merge(dims)):
        if size * stride > slab:
            inner *= max(1, slab // stride)
            break
        inner *= size
    for end in ends:
        transfer = end.site.transfer
        own = static_dims(transfer.view)
        if own is None or transfer.padding or patterns.count(own) != patterns.count(dims):
            return False
        if max(map(abs, patterns.extent(own))) > MAX_BUFFER_BYTES:
            return False
        pieces = _pieces(transfer.view, own, inner, split.parts)
        if pieces is None or not (end.buffer == number or design.buffers[end.buffer].level == "L3"):
            return False
        for piece in pieces if end.buffer == number else ():
            trial = copy.copy(transfer)
            trial.view = piece
            if end._replace(site=end.site._replace(instruction=trial)).part(*split) is None:
                return False
        cuts[transfer] = pieces
    return True


def _pieces(view: View, dims: patterns.Dims, inner: int, parts: int) -> list[View] | None:
    """Deal a walk out to `parts` walks, `inner` elements at a time."""
    first = patterns.split_at(patterns.merge(dims), inner)
    second = patterns.split_at(first[0], parts) if first else None
    if first is None or second is None:
        return None
    kept = (*second[0], *first[1]) or ((1, 1),)
    sizes, strides = zip(*kept, strict=True)
    shifts = patterns.addresses(second[1]) * dtypes.itemsize(view.dtype)
    starts = (ex.add(address(view), shift) for shift in shifts.tolist())
    return [view._replace(start_bytes=start, offsets=(), sizes=sizes, strides=strides) for start in starts]


def _shims_suffice(design: Design, cuts: Cuts, parts: int, connections: list[Connection]) -> bool:
    shims = [shim for shim in design.device.shims() if shim[0] < design.columns]
    for put in (True, False):
        flows = {
            flow(design, connection): parts if end.site.transfer in cuts else 1
            for connection in connections
            for end in connection.ends
            if end.site.transfer.put == put and design.buffers[end.buffer].level == "L3"
        }
        if parts in flows.values() and sum(flows.values()) > len(shims) * design.device.shim.channels:
            return False
    return True


def _cut_transfers(design: Design, cuts: Cuts, connections: list[Connection]) -> None:
    places = {end.site.transfer: end.site for connection in connections for end in connection.ends}
    for transfer, views in cuts.items():
        channel, pieces = design.channels[transfer.channel], []
        for part, view in enumerate(views):
            piece = copy.copy(transfer)
            piece.channel, piece.view = f"{transfer.channel}/{part}", view
            piece.token = design.register("t") if transfer.token else ""
            design.channels[piece.channel] = channel._replace(label=f"{channel.label} (part {part})")
            pieces.append(piece)
        tokens = tuple(piece.token for piece in pieces)
        joined = [Join(transfer.token, tokens, False)] if transfer.token else []
        places[transfer].replace(*pieces, *joined)
