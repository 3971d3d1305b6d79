"""Explains an address, a channel index or a size that turns out wrong as the program runs."""

import traceback
from typing import Any

from herdsim.simulator.diagnostics import HerdsimError, Related, error
from herdsim.simulator.program import dtypes
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.model import Buffer, Compute, Transfer, View


class BadAddress(Exception):
    """A view leaves its buffer. The hot path passes only the total address, so the terms are recovered here."""

    def explain(self) -> HerdsimError:
        site, view, buffer, size_bytes = self.args
        # The innermost driver on the stack has the program's registers as its locals.
        frames = [
            frame for frame, _ in traceback.walk_tb(self.__traceback__) if frame.f_code.co_name == "drive"
        ]
        registers = {name: value for name, value in frames[-1].f_locals.items() if isinstance(value, int)}
        return _out_of_bounds(site, view, buffer, size_bytes, registers)


def _out_of_bounds(
    site: Transfer | Compute, view: View, buffer: Buffer, size_bytes: int, registers: dict[str, int]
) -> HerdsimError:
    def numbers(exprs: Any) -> list[Any]:
        return [ex.substitute(expr, registers) for expr in exprs]

    itemsize = dtypes.itemsize(view.dtype)
    sizes, strides = numbers(view.sizes), numbers(view.strides)
    offsets = numbers(view.offsets) or [0] * len(sizes)
    start, length = numbers([view.start_bytes])[0] // itemsize, size_bytes // itemsize
    dims = list(zip(offsets, sizes, strides, strict=True))
    highest = start + sum(max(offset * stride, (offset + size - 1) * stride) for offset, size, stride in dims)
    # The step along each dimension that goes furthest in the direction of the fault.
    steps = [size - 1 if (stride > 0) == (highest >= length) else 0 for _, size, stride in dims]
    terms = [(offset + step) * stride for (offset, _, stride), step in zip(dims, steps, strict=True)]
    reached = start + sum(terms)
    written = [
        f"({offset} + {step}) x {stride}" for (offset, _, stride), step in zip(dims, steps, strict=True)
    ]
    verb = "takes a view up to" if isinstance(site, Compute) else "reads" if site.put else "writes"
    subject = (
        site.name
        if isinstance(site, Compute)
        else "the DMA"
        if site.is_dma
        else f"the {'put' if site.put else 'get'}"
    )
    lines = [
        f"{subject} {verb} element {reached:,} of {buffer.name}, which has {length:,} elements {list(buffer.shape)}",
        f"(offset + index) x stride: {' + '.join([str(start)] * bool(start or not dims) + written)} = {reached:,}",
    ]
    hint = "check the offset of the view against the buffer's shape"
    if dims and max(map(abs, terms)) >= abs(start):
        worst = max(range(len(dims)), key=lambda i: terms[i] if reached >= 0 else -terms[i])
        offset, size, stride = dims[worst]
        lines.append(
            f"dimension {worst} (offset {offset}, size {size}, stride {stride}) pushes it out, with {terms[worst]:,}"
        )
        hint = f"check the size and the stride of dimension {worst}"
        if offset:
            hint = "each offset is multiplied by its own stride; check which dimension it is on, and its loop"
    related = [Related(buffer.location, f"{buffer.name} is declared here")]
    return error("out-of-bounds", "\n".join(lines), site.location, related=related, hint=hint)


def bad_index(transfer: Transfer, indices: tuple[int, ...]) -> HerdsimError:
    side, bound = ("put", "size") if transfer.put else ("get", "broadcast_shape, or its size if it has none")
    message = f"the {side} uses the index {list(indices)}, which the channel {transfer.channel} does not have"
    return error("out-of-bounds", message, transfer.location, hint=f"a {side} indexes the channel's {bound}")


def sizes_differ(put: Transfer, sent_bytes: int, get: Transfer, taken_bytes: int) -> HerdsimError:
    sent, taken = (
        sent_bytes // dtypes.itemsize(put.view.dtype),
        taken_bytes // dtypes.itemsize(get.view.dtype),
    )
    message = (
        f"the DMA reads {sent:,} {put.view.dtype} elements and writes {taken:,} {get.view.dtype} elements"
    )
    return error(
        "size-mismatch", message, put.location, hint="give both sides as many elements, of one width"
    )
