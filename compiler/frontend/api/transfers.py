"""`ops.load` and `ops.store`, and what they share with channels."""

from typing import Any

from herdsim.compiler.frontend.api import trace
from herdsim.compiler.frontend.api.errors import NotOffered, WrongType, WrongValue, kind_of
from herdsim.compiler.frontend.api.expressions import BufferExpr
from herdsim.compiler.frontend.api.memory import Buffer, BufferSlice, Memory, Region, Tensor
from herdsim.compiler.frontend.api.packing import PackedShape, Pattern
from herdsim.compiler.ir.ops import Op


class Token:
    """What a transfer or a `dot` returns. It orders nothing: dependences follow from program order."""

    __slots__ = ("op",)

    def __init__(self, op: Op | None = None) -> None:
        self.op = op

    def __repr__(self) -> str:
        return "air.api.Token()"


def check_tokens(tokens: Any, what: str = "dependency=") -> None:
    for token in tokens if isinstance(tokens, list | tuple) else [] if tokens is None else [tokens]:
        if not isinstance(token, Token):
            raise WrongType.here(f"{what} takes the tokens that transfers return, not {kind_of(token)}")


def wait(*tokens: Token) -> Token:
    """Join tokens into one."""
    check_tokens(tokens, "air.wait")
    return Token()


def _wrong_end(value: Any, what: str, wanted: str) -> WrongType:
    hint = "`buffer[:]` is an expression; pass the buffer itself" if isinstance(value, BufferExpr) else ""
    return WrongType.here(f"{what} must be {wanted}, not {kind_of(value)}", hint)


def as_region(value: Any, what: str) -> Region:
    if isinstance(value, Region):
        return value
    if isinstance(value, Memory):
        return Region(value, value.logical_shape, Pattern())
    raise _wrong_end(value, what, "a buffer, a tensor or a slice of one")


def packed(region: Region, shape: PackedShape) -> Region:
    """A row-major region, walked in the order that an A or B operand holds it."""
    if not region.pattern.sizes:
        name = region.memory.name
        raise WrongType.here(
            f"packing operand {shape.role} needs a slice of `{name}`, not all of it",
            f"give the bounds, as in {name}[0:rows, 0:columns]",
        )
    return Region(region.memory, region.shape, shape.walk(region.pattern))


def side(prefix: str, region: Region) -> dict[str, Any]:
    """The operand groups for the "src" or "dst" side of a transfer."""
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
    """Whether two shapes are equal but for leading ones."""
    rank = max(len(a), len(b))
    return (1,) * (rank - len(a)) + a == (1,) * (rank - len(b)) + b


def _check_options(pad_before: Any, pad_after: Any, dependency: Any) -> None:
    check_tokens(dependency)
    if pad_before is not None or pad_after is not None:
        raise NotOffered.here("air.api's transfers cannot pad", "air.dialects' dma_memcpy_nd can")


def _dma(what: str, source: Region, destination: Region) -> Token:
    shapes_agree = _same_shape(source.shape, destination.shape)
    if not shapes_agree or source.dtype is not destination.dtype:
        raise WrongValue.here(
            f"{what} copies {list(source.shape)} of {source.dtype.name} from `{source.memory.name}` into "
            f"{list(destination.shape)} of {destination.dtype.name} in `{destination.memory.name}`",
            "a DMA cannot convert, so use one element type"
            if shapes_agree
            else "make the shapes equal; only leading dimensions of 1 may differ",
            code="" if shapes_agree else "size-mismatch",
        )
    tracing = trace.active(what)
    return Token(tracing.emit("air.dma_memcpy_nd", side("dst", destination) | side("src", source)))


def load(
    dst: Buffer, src: Any, pad_before: Any = None, pad_after: Any = None, dependency: Any = None
) -> Token:
    """Fill all of `dst` from a tensor, a buffer or a slice. A micro-tiled `dst` is packed on the way."""
    _check_options(pad_before, pad_after, dependency)
    if not isinstance(dst, Buffer):
        raise _wrong_end(dst, "the destination of ops.load", "a whole buffer")
    source = as_region(src, "the source of ops.load")
    if dst.pack is not None and source.memory.pack is None:
        if dst.pack.role == "C":
            raise NotOffered.here(
                f"the micro-tiled accumulator `{dst.name}` cannot be loaded",
                f"start it from {dst.name}[:] = 0",
            )
        source = packed(source, dst.pack)
    return _dma("ops.load", source, as_region(dst, ""))


def store(src: Any, dst: Any, pad_before: Any = None, pad_after: Any = None, dependency: Any = None) -> Token:
    """Copy a buffer, or a slice of one, to a tensor, a buffer or a slice."""
    _check_options(pad_before, pad_after, dependency)
    if not isinstance(src, Buffer | BufferSlice):
        raise _wrong_end(src, "the source of ops.store", "a buffer or a slice of one")
    if isinstance(src, Buffer) and src.pack is not None:
        raise WrongType.here(
            f"storing all of `{src.name}` would leave its elements in micro-tile order",
            f"subscript it, as in {src.name}[{'0, ' * len(src.pack.lead)}:, :], to have it unpacked",
        )
    return _dma("ops.store", as_region(src, ""), as_region(dst, "the destination of ops.store"))
