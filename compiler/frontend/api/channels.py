"""`air.channel`: a named stream, whose two ends may be in different bodies and move different amounts."""

from collections.abc import Iterable
from typing import Any

from herdsim.compiler.frontend.api import trace
from herdsim.compiler.frontend.api.errors import (
    NotOffered,
    WrongPlace,
    WrongType,
    WrongValue,
    extents,
    kind_of,
)
from herdsim.compiler.frontend.api.index import as_index
from herdsim.compiler.frontend.api.memory import Tensor
from herdsim.compiler.frontend.api.packing import PackedShape
from herdsim.compiler.frontend.api.transfers import Token, as_region, check_tokens, packed, side
from herdsim.compiler.frontend.builders.structure import wrap_value
from herdsim.compiler.frontend.lacking import PublicObject
from herdsim.compiler.frontend.source import user_location
from herdsim.compiler.ir.attributes import Number, Symbol
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.types import INDEX
from herdsim.simulator.diagnostics import Related

_TYPES = ("npu_dma_stream", "npu_dma_packet", "npu_cascade")


class Channel(PublicObject):
    """One stream, or with `size` an array of them. `broadcast_shape` is the larger array that receives."""

    def __init__(
        self, name: str, size: Any = None, broadcast_shape: Any = None, channel_type: str | None = None
    ) -> None:
        if not isinstance(name, str) or not name:
            raise WrongType.here(f"a channel's name must be a non-empty string, not {name!r}")
        if channel_type not in (None, *_TYPES):
            raise NotOffered.here(
                f"herdsim's air.api has no channel_type={channel_type!r}; it may be newer than herdsim",
                f"choose from {', '.join(_TYPES)}",
            )
        if channel_type == "npu_cascade" and broadcast_shape is not None:
            raise WrongValue.here(f"the cascade {name!r} joins two neighbours, so it cannot broadcast")
        self.name = name
        self.channel_type = channel_type
        self.location = user_location()
        self.size, self.broadcast_shape = (
            None if shape is None else list(extents(shape, keyword))
            for keyword, shape in (("size=", size), ("broadcast_shape=", broadcast_shape))
        )
        if self.broadcast_shape is not None:
            self._check_broadcast(self.size, self.broadcast_shape)

    def _check_broadcast(self, size: list[int] | None, shape: list[int]) -> None:
        if size is None or len(size) != len(shape) or any(b % s for s, b in zip(size, shape, strict=True)):
            raise WrongValue.here(
                f"channel {self.name!r} cannot broadcast from size={size} to broadcast_shape={shape}",
                f"give a size of the same rank that divides it, such as size={[1] * len(shape)}",
            )

    def put(
        self, obj: Any, indices: Any = None, dependency: Any = None, pack: Any = None, extent: Any = None
    ) -> Token:
        """Send a tensor, a buffer or a region, after the puts and gets whose tokens are in `dependency`.

        `pack` sends a slice in the order of a micro-tiled operand. `extent` sends only that many rows of a buffer.
        """
        return self._transfer("put", obj, indices, dependency, pack, extent)

    def get(
        self, obj: Any, indices: Any = None, dependency: Any = None, pack: Any = None, extent: Any = None
    ) -> Token:
        """Fill a tensor, a buffer or a region with the next elements of the stream."""
        return self._transfer("get", obj, indices, dependency, pack, extent)

    def _transfer(self, verb: str, end: Any, indices: Any, dependency: Any, pack: Any, extent: Any) -> Token:
        earlier = [op for token in check_tokens(dependency) for op in token.ops]
        what = f"a {verb} on channel {self.name!r}"
        tracing = trace.active(what)
        region = as_region(end, f"the data of {what}")
        if isinstance(region.memory, Tensor) and tracing.enclosing("segment") is None:
            if tracing.frame.kind == "herd":
                raise WrongPlace.here(
                    f"{what} reaches the tensor `{region.memory.name}` from a herd outside any segment, where "
                    "the hardware's compiler finds no shim DMA for it",
                    "put an air.segment around the herd, or move this to the body of the launch",
                )
            tracing.newer = tracing.needs_launch = True
        if pack is not None:
            region = packed(region, _operand_shape(pack))
        self._declare()
        prefix = "src" if verb == "put" else "dst"
        operands = side(prefix, region if extent is None else end.as_region())
        if extent is not None:
            operands[f"{prefix}_sizes"] = [
                _rows(extent, operands[f"{prefix}_sizes"], what),
                *end.as_region().sizes[1:],
            ]
        operands["indices"] = tracing.indices(self._position(verb, indices))
        op = tracing.emit(f"air.channel.{verb}", operands, None, {"chan_name": Symbol(self.name)})
        tracing.dependencies += [(other, op) for other in earlier if other.name.startswith("air.channel.")]
        return Token(op)

    def _declare(self) -> None:
        """Channels stand together above the function, in the order of their first use."""
        tracing = trace.active(f"channel {self.name!r}")
        if tracing.declaration(self.name, self):
            return
        attributes: dict[str, Any] = {"sym_name": self.name, "size": tuple(self.size or ())}
        if self.broadcast_shape is not None:
            attributes["broadcast_shape"] = tuple(Number(extent, INDEX) for extent in self.broadcast_shape)
        if self.channel_type is not None:
            attributes["channel_type"], tracing.newer = self.channel_type, True
        ends = [i for i, op in enumerate(tracing.module.body.ops, 1) if op.name == "air.channel"]
        tracing.declare(self, Op("air.channel", (), (), attributes, (), self.location), max(ends, default=0))

    def _indices(self, indices: Any, direction: str) -> list[Any]:
        """With `_declare`, what upstream's programs call to use a channel from the builders of air.dialects."""
        return [i if isinstance(i, int) else wrap_value(i) for i in self._position(direction, indices)]

    def _position(self, verb: str, indices: Any) -> list[Value | int]:
        is_list = isinstance(indices, Iterable) and not isinstance(indices, PublicObject)
        listed = [] if indices is None else list(indices) if is_list else [indices]
        if not listed:
            return []
        receives = verb == "get" and self.broadcast_shape
        keyword, bounds = ("broadcast_shape", self.broadcast_shape) if receives else ("size", self.size)
        if bounds is None or len(bounds) != len(listed):
            raise WrongValue.here(
                f"channel {self.name!r} has {keyword}={bounds}, which does not go with indices={listed}",
                "give one index for each extent of the channel's size=",
                related=[self._declared_here()],
            )
        position = [as_index(index).emit() for index in listed]
        for axis, (index, bound) in enumerate(zip(position, bounds, strict=True)):
            if isinstance(index, int) and index not in range(bound):
                raise WrongValue.here(
                    f"index {index} is outside channel {self.name!r}, whose {keyword} is {bounds}",
                    f"use 0 to {bound - 1} on axis {axis}",
                    code="out-of-bounds",
                    related=[self._declared_here()],
                )
        return position

    def _declared_here(self) -> Related:
        return Related(self.location, "the channel is declared here")

    def __repr__(self) -> str:
        return f"air.api.channel({self.name!r}, size={self.size}, broadcast_shape={self.broadcast_shape})"


def _rows(extent: Any, sizes: tuple[int, ...], what: str) -> Value | int:
    """The size that `extent=` gives the outermost axis."""
    trace.note_newer()
    rows = as_index(extent).emit()
    if not sizes or (isinstance(rows, int) and not 0 < rows <= sizes[0]):
        raise WrongValue.here(f"extent={extent} of {what} does not fit data of {list(sizes)}")
    return rows


def _operand_shape(pack: Any) -> PackedShape:
    if not isinstance(pack, PackedShape):
        raise WrongType.here(
            f"pack= takes a micro-tiled shape, not {kind_of(pack)}", "use air.micro_tile(...).a or .b"
        )
    if pack.role == "C":
        raise NotOffered.here(
            "pack= cannot be an accumulator's shape", "put a slice of the accumulator, which unpacks it"
        )
    return pack


def channel(
    name: str, size: Any = None, broadcast_shape: Any = None, channel_type: str | None = None
) -> Channel:
    """A channel. It enters a kernel's module when that kernel first uses it."""
    return Channel(name, size, broadcast_shape, channel_type)
