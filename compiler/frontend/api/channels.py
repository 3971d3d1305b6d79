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
from herdsim.compiler.frontend.source import user_location
from herdsim.compiler.ir.attributes import Number, Symbol
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.types import INDEX
from herdsim.simulator.diagnostics import Related

_DIALECT_ONLY = {"channel_type", "buffer_resources", "dest", "packet_ids", "pad_before", "pad_after"}


def _refuse_options(options: dict[str, Any]) -> None:
    for keyword in options:
        if keyword in _DIALECT_ONLY:
            raise NotOffered.here(
                f"air.api's channels have no {keyword}=", "write this kernel with air.dialects, which has it"
            )
        raise WrongType.here(f"a channel takes no keyword {keyword!r}")


class Channel:
    """One stream, or with `size` an array of them. `broadcast_shape` is the larger array that receives."""

    def __init__(self, name: str, size: Any = None, broadcast_shape: Any = None, **unsupported: Any) -> None:
        if not isinstance(name, str) or not name:
            raise WrongType.here(f"a channel's name must be a non-empty string, not {name!r}")
        _refuse_options(unsupported)
        self.name = name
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
        self, obj: Any, indices: Any = None, dependency: Any = None, pack: Any = None, **unsupported: Any
    ) -> Token:
        """Send a tensor, a buffer or a slice. `pack` sends a slice in the order of a micro-tiled operand."""
        _refuse_options(unsupported)
        return self._transfer("put", obj, indices, dependency, pack)

    def get(
        self, obj: Any, indices: Any = None, dependency: Any = None, pack: Any = None, **unsupported: Any
    ) -> Token:
        """Fill a tensor, a buffer or a slice with the next elements of the stream."""
        _refuse_options(unsupported)
        return self._transfer("get", obj, indices, dependency, pack)

    def _transfer(self, verb: str, end: Any, indices: Any, dependency: Any, pack: Any) -> Token:
        check_tokens(dependency)
        what = f"a {verb} on channel {self.name!r}"
        tracing = trace.active(what)
        region = as_region(end, f"the data of {what}")
        if isinstance(region.memory, Tensor) and tracing.enclosing("segment") is None:
            raise WrongPlace.here(
                f"{what} reaches the tensor `{region.memory.name}` from outside any segment, where the "
                "hardware's compiler finds no shim DMA for it",
                "move it into the body of an air.segment",
            )
        if pack is not None:
            region = packed(region, _operand_shape(pack))
        self._declare(tracing)
        operands = side("src" if verb == "put" else "dst", region)
        operands["indices"] = tracing.indices(self._position(verb, indices))
        return Token(tracing.emit(f"air.channel.{verb}", operands, None, {"chan_name": Symbol(self.name)}))

    def _declare(self, tracing: trace.Trace) -> None:
        """Channels stand together above the function, in the order of their first use."""
        if tracing.declaration(self.name, self):
            return
        attributes: dict[str, Any] = {"sym_name": self.name, "size": tuple(self.size or ())}
        if self.broadcast_shape is not None:
            attributes["broadcast_shape"] = tuple(Number(extent, INDEX) for extent in self.broadcast_shape)
        ends = [i for i, op in enumerate(tracing.module.body.ops, 1) if op.name == "air.channel"]
        tracing.declare(self, Op("air.channel", (), (), attributes, (), self.location), max(ends, default=0))

    def _position(self, verb: str, indices: Any) -> list[Value | int]:
        listed = [] if indices is None else list(indices) if isinstance(indices, Iterable) else [indices]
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


def channel(name: str, size: Any = None, broadcast_shape: Any = None, **unsupported: Any) -> Channel:
    """A channel. It enters a kernel's module when that kernel first uses it."""
    return Channel(name, size, broadcast_shape, **unsupported)
