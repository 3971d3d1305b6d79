"""Explains an address, a channel index or a size that turns out wrong as the program runs."""

import math
from typing import Any

from herdsim.simulator.diagnostics import HerdsimError, Related, error
from herdsim.simulator.engine.facts import BadAddress, BadIndex, SizesDiffer
from herdsim.simulator.explain.wording import op_name
from herdsim.simulator.program import dtypes
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.model import Buffer, Compute, Program, Transfer, View
from herdsim.simulator.program.queries import type_of, view_registers


def explain(program: Program, fault: BadAddress | BadIndex | SizesDiffer) -> HerdsimError:
    has_edge_tiles = any(found.code == "edge-tiles" for found in program.diagnostics)
    if isinstance(fault, BadAddress) and has_edge_tiles and -1 in fault.buffer.shape:
        message = f"only air.actual_sizes could keep this inside {fault.buffer.name}, and it is not modelled"
        return error("unsupported", message, fault.site.location, hint="pad the buffer to whole tiles")
    if isinstance(fault, BadAddress):
        return _out_of_bounds(program, *fault)
    return _bad_index(*fault) if isinstance(fault, BadIndex) else _sizes_differ(*fault)


def _out_of_bounds(
    program: Program,
    site: Transfer | Compute,
    view: View,
    buffer: Buffer,
    size_bytes: int,
    values: tuple[int, ...],
) -> HerdsimError:
    registers = dict(zip(view_registers(view), values, strict=True))

    def numbers(exprs: Any) -> list[Any]:
        return [ex.substitute(expr, registers) for expr in exprs]

    itemsize = dtypes.itemsize(view.dtype)
    sizes, strides = numbers(view.sizes), numbers(view.strides)
    offsets = numbers(view.offsets) or [0] * len(sizes)
    start, length = numbers([view.start_bytes])[0] // itemsize, size_bytes // itemsize
    # A subview's offsets were folded into its start. Those along the buffer's own dimensions can be had back.
    for span in _spans(buffer.shape)[1:] if start > 0 else ():
        if span in strides:
            offsets[strides.index(span)] += start // span
            start %= span
    dims = list(zip(offsets, sizes, strides, strict=True))
    highest = start + sum(max(offset * stride, (offset + size - 1) * stride) for offset, size, stride in dims)
    # The step along each dimension that goes furthest in the direction of the fault.
    steps = [size - 1 if (stride > 0) == (highest >= length) else 0 for _, size, stride in dims]
    terms = [(offset + step) * stride for (offset, _, stride), step in zip(dims, steps, strict=True)]
    reached = start + sum(terms)
    written = [
        f"({offset} + {step}) x {stride}" for (offset, _, stride), step in zip(dims, steps, strict=True)
    ]
    if min(sizes, default=0) < 0:
        message = f"a view of {buffer.name} has the sizes {sizes}"
        return error("out-of-bounds", message, site.location, hint="check what the sizes are computed from")
    verb = "takes a view up to" if isinstance(site, Compute) else "reads" if site.put else "writes"
    shape = type_of(buffer)
    lines = [
        f"{op_name(site, program)} {verb} element {reached:,} of {buffer.name}, which has {length:,} ({shape})",
        f"(offset + index) x stride: {' + '.join([str(start)] * bool(start or not dims) + written)} = {reached:,}",
    ]
    hint = "check the offset of the view against the buffer's shape"
    if (worst := _culprit(terms, strides, start, buffer.shape, length)) is not None:
        offset, size, stride = dims[worst]
        lines.append(
            f"dimension {worst} (offset {offset}, size {size}, stride {stride}) pushes it out, with {terms[worst]:,}"
        )
        hint = f"check the size and the stride of dimension {worst}"
        if offset:
            hint = f"check the offset of dimension {worst}, which is multiplied by its stride, and what it comes from"
    related = [Related(buffer.location, f"{buffer.name} is declared here")]
    return error("out-of-bounds", "\n".join(lines), site.location, related=related, hint=hint)


def _spans(shape: tuple[int, ...]) -> list[int]:
    """The elements in the whole buffer, in one of its outermost rows, and so on down to 1."""
    return [math.prod(shape[i:]) for i in range(len(shape) + 1)] if min(shape, default=0) > 0 else []


def _culprit(
    terms: list[int], strides: list[int], start: int, shape: tuple[int, ...], length: int
) -> int | None:
    """The dimension to blame, or None if it is the start of the view.

    The largest term is often innocent: in the last row of a matrix, it is a column that runs off the end.
    """
    sign = -1 if start + sum(terms) < 0 else 1
    by_size = sorted(range(len(terms)), key=lambda i: -sign * terms[i])
    if sign > 0 and start < length:
        for i in by_size:
            if terms[i] >= min((span for span in _spans(shape) if span > abs(strides[i])), default=length):
                return i
    return by_size[0] if by_size and sign * terms[by_size[0]] >= sign * start else None


def _bad_index(transfer: Transfer, indices: tuple[int, ...]) -> HerdsimError:
    side, bound = ("put", "size") if transfer.put else ("get", "broadcast_shape, or its size if it has none")
    channel = transfer.channel.split("/")[0]
    message = f"the {side} uses the index {list(indices)}, which {channel} does not have"
    return error("out-of-bounds", message, transfer.location, hint=f"a {side} indexes the channel's {bound}")


def _sizes_differ(put: Transfer, sent_bytes: int, get: Transfer, taken_bytes: int) -> HerdsimError:
    sent, taken = (
        f"{size // dtypes.itemsize(end.view.dtype):,} {end.view.dtype} elements"
        for end, size in ((put, sent_bytes), (get, taken_bytes))
    )
    hint = "give both sides as many elements, of one width"
    return error("size-mismatch", f"the DMA reads {sent} and writes {taken}", put.location, hint=hint)
