"""`ops.load`, `ops.store` and `ops.fill`, and what they share with channels."""

import math
from typing import Any

from herdsim.compiler.frontend.api import trace
from herdsim.compiler.frontend.api.errors import NotOffered, WrongType, WrongValue, integer, kind_of
from herdsim.compiler.frontend.api.expressions import BufferExpr
from herdsim.compiler.frontend.api.memory import Buffer, Memory, Tensor
from herdsim.compiler.frontend.api.packing import PackedShape
from herdsim.compiler.frontend.api.patterns import Pattern
from herdsim.compiler.frontend.api.regions import BufferSlice, Region
from herdsim.compiler.frontend.lacking import PublicObject
from herdsim.compiler.ir.attributes import DenseArray
from herdsim.compiler.ir.ops import Op
from herdsim.compiler.ir.types import I32

_MOST_PADDING = 65535


class Token(PublicObject):
    """What a transfer or a `dot` returns. Dependences follow from program order, and only channels add to them."""

    __slots__ = ("op", "ops")

    def __init__(self, op: Op | None = None, *others: Op) -> None:
        self.op = op
        self.ops = () if op is None else (op, *others)

    def __repr__(self) -> str:
        return "air.api.Token()"


def check_tokens(tokens: Any, what: str = "dependency=") -> list[Token]:
    listed = list(tokens) if isinstance(tokens, list | tuple) else [] if tokens is None else [tokens]
    for token in listed:
        if not isinstance(token, Token):
            raise WrongType.here(f"{what} takes the tokens that transfers return, not {kind_of(token)}")
    return listed


def wait(*tokens: Token) -> Token:
    """Join tokens into one."""
    return Token(*(op for token in check_tokens(tokens, "air.wait") for op in token.ops))


def _wrong_end(value: Any, what: str, wanted: str) -> WrongType:
    hint = "`buffer[:]` is an expression; pass the buffer itself" if isinstance(value, BufferExpr) else ""
    return WrongType.here(f"{what} must be {wanted}, not {kind_of(value)}", hint)


def as_region(value: Any, what: str) -> Region:
    if isinstance(value, Region):
        return value
    if isinstance(value, Memory):
        return Region(value, Pattern(), extents=value.logical_shape)
    raise _wrong_end(value, what, "a buffer, a tensor or a slice of one")


def packed(region: Region, shape: PackedShape) -> Region:
    """A row-major region, walked in the order that an A or B operand holds it."""
    if not region.pattern.sizes:
        name = region.memory.name
        raise WrongType.here(
            f"packing operand {shape.role} needs a slice of `{name}`, not all of it",
            f"give the bounds, as in {name}[0:rows, 0:columns]",
        )
    return Region(region.memory, shape.walk(region.pattern), extents=region.extents)


def side(prefix: str, region: Region) -> dict[str, Any]:
    """The operand groups for the "src" or "dst" side of a transfer."""
    if prefix == "dst" and region.readonly:
        raise WrongValue.here(
            f"a broadcast view of `{region.memory.name}` repeats elements, so it cannot be written"
        )
    if prefix == "dst" and isinstance(region.memory, Tensor):
        region.memory.is_output = True
    offsets, sizes, strides = region.pattern
    return {
        prefix: region.memory.memref(),
        f"{prefix}_offsets": [offset.emit() for offset in offsets],
        f"{prefix}_sizes": sizes,
        f"{prefix}_strides": strides,
    }


def _same_shape(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    """Whether two shapes are equal but for leading or trailing ones."""
    short, long = sorted((a, b), key=len)
    spare = len(long) - len(short)
    return any(long == (1,) * lead + short + (1,) * (spare - lead) for lead in range(spare + 1))


def _padded(source: Region, before: Any, after: Any) -> tuple[Region, dict[str, DenseArray]]:
    """The source as its receiver sees it, with the zeros, and the attributes that ask for them."""
    if before is None and after is None:
        return source, {}
    if not (isinstance(source.memory, Buffer) and source.memory.space == "L2"):
        raise WrongValue.here(
            f"`{source.memory.name}` cannot be padded, because only a memtile's DMA adds zeros",
            "stage the data in L2, and pad from there",
        )
    trace.note_newer()
    pattern = source.pattern if source.pattern.sizes else source.memory.as_region().pattern
    rank, pads = len(pattern.sizes), {}
    for name, given in (("pad_before", before), ("pad_after", after)):
        counts = (
            (0,) * rank if given is None else tuple(integer(count, f"each of {name}=") for count in given)
        )
        if len(counts) != rank or not all(0 <= count <= _MOST_PADDING for count in counts):
            raise WrongValue.here(
                f"{name}={list(counts)} does not go with a source of {list(pattern.sizes)}",
                f"give one count from 0 to {_MOST_PADDING:,} for each of its {rank} axes",
            )
        pads[name] = DenseArray(I32, counts)
    grown = tuple(map(sum, zip(pattern.sizes, *(pad.values for pad in pads.values()), strict=True)))
    seen = Region(source.memory, pattern, extents=grown)
    seen.is_view = source.is_view or rank != len(source.extents)
    return seen, pads


def _dma(what: str, source: Region, destination: Region, pad_before: Any, pad_after: Any) -> Token:
    source, padding = _padded(source, pad_before, pad_after)
    if source.is_view or destination.is_view:
        agree, fix = math.prod(source.extents) == math.prod(destination.extents), "move equally many elements"
    else:
        agree = _same_shape(source.extents, destination.extents)
        fix = "make the shapes equal but for outer dimensions of 1, or reshape one end"
    if not agree or source.dtype is not destination.dtype:
        raise WrongValue.here(
            f"{what} copies {list(source.extents)} of {source.dtype.name} from `{source.memory.name}` into "
            f"{list(destination.extents)} of {destination.dtype.name} in `{destination.memory.name}`",
            "a DMA cannot convert, so use one element type" if agree else fix,
            code="" if agree else "size-mismatch",
        )
    operands = side("dst", destination) | side("src", source)
    return Token(trace.active(what).emit("air.dma_memcpy_nd", operands, None, padding))


def load(dst: Any, src: Any, pad_before: Any = None, pad_after: Any = None, dependency: Any = None) -> Token:
    """Fill a buffer, or a region of one, from a tensor, a buffer or a region.

    A micro-tiled `dst` is packed on the way. A source in L2 can have zeros added around each of its axes.
    """
    check_tokens(dependency)
    if not isinstance(dst, Buffer | BufferSlice):
        raise _wrong_end(dst, "the destination of ops.load", "a buffer or a slice of one")
    source = as_region(src, "the source of ops.load")
    if isinstance(dst, BufferSlice):
        trace.note_newer()
    elif dst.pack is not None and source.memory.pack is None and not source.is_view:
        if dst.pack.role == "C":
            raise NotOffered.here(
                f"the micro-tiled accumulator `{dst.name}` cannot be loaded",
                f"start it from {dst.name}[:] = 0",
            )
        source = packed(source, dst.pack)
    return _dma("ops.load", source, as_region(dst, ""), pad_before, pad_after)


def store(src: Any, dst: Any, pad_before: Any = None, pad_after: Any = None, dependency: Any = None) -> Token:
    """Copy a buffer, or a region of one, to a tensor, a buffer or a region."""
    check_tokens(dependency)
    if not isinstance(src, Buffer | BufferSlice):
        raise _wrong_end(src, "the source of ops.store", "a buffer or a slice of one")
    if isinstance(src, Buffer) and src.pack is not None:
        raise WrongType.here(
            f"storing all of `{src.name}` would leave its elements in micro-tile order",
            f"subscript it, as in {src.name}[{'0, ' * len(src.pack.lead)}:, :], to have it unpacked",
        )
    destination = as_region(dst, "the destination of ops.store")
    return _dma("ops.store", as_region(src, ""), destination, pad_before, pad_after)


def fill(buf: Buffer, value: float) -> Token:
    """Set every element of a buffer. Of one that a herd shares, each core sets its own slab."""
    if not isinstance(buf, Buffer):
        raise _wrong_end(buf, "what ops.fill fills", "a whole buffer")
    trace.note_newer()
    return Token(buf.fill(value))
