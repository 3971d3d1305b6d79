"""The parts of tensors and buffers that subscripts and views name."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

from herdsim.compiler.frontend.api import trace
from herdsim.compiler.frontend.api.dtypes import DType, require_signless
from herdsim.compiler.frontend.api.errors import (
    NotOffered,
    WrongRank,
    WrongType,
    WrongValue,
    extents,
    integer,
)
from herdsim.compiler.frontend.api.expressions import BufferExpr, Operand
from herdsim.compiler.frontend.api.index import HasIndex, IndexExpr, as_index, index_of_value
from herdsim.compiler.frontend.api.patterns import Pattern
from herdsim.compiler.frontend.lacking import PublicObject, missing_operator
from herdsim.compiler.ir.ops import Value
from herdsim.compiler.ir.types import DYNAMIC, INDEX, L1, MemRefType, StridedLayout, row_major_strides

if TYPE_CHECKING:
    from herdsim.compiler.frontend.api.memory import Buffer, Memory


def _span(entry: Any, extent: int, where: str) -> tuple[IndexExpr, int]:
    """The offset and size that one subscript selects. A lone index keeps its dimension, with size 1."""
    if not isinstance(entry, slice):
        return as_index(entry), 1
    if entry.step not in (None, 1):
        raise NotOffered.here(
            f"the slice of {where} has a step of {entry.step}",
            "reshape the axis into two, and subscript the inner one",
        )
    start = as_index(0 if entry.start is None else entry.start)
    stop = as_index(extent if entry.stop is None else entry.stop)
    size = (stop - start).as_const()
    if size is None:
        raise WrongValue.here(
            f"the slice {start} : {stop} of {where} has a size that depends on a coordinate",
            "write it as start : start + size, with a constant size",
        )
    if size <= 0:
        raise WrongValue.here(
            f"the slice {start} : {stop} of {where} is empty", "bounds do not count from the end"
        )
    return start, size


def select(whole: Pattern, key: Any, name: str) -> tuple[Pattern, tuple[bool, ...]]:
    """The part of a pattern that a subscript names, and for each axis whether a lone index took it."""
    entries, shape = key if isinstance(key, tuple) else (key,), whole.sizes
    if any(entry is Ellipsis for entry in entries):
        raise NotOffered.here(f"`{name}` cannot be subscripted with `...`", "write `:` for each dimension")
    if len(entries) != len(shape):
        raise WrongRank.here(
            f"`{name}` is {list(shape)}, so it takes {len(shape)} subscripts, not {len(entries)}",
            "write `:` for a whole dimension",
        )
    spans = [_span(entries[i], shape[i], f"dimension {i} of `{name}`") for i in range(len(shape))]
    offsets = tuple(base + offset for base, (offset, _) in zip(whole.offsets, spans, strict=True))
    part = Pattern(offsets, tuple(size for _, size in spans), whole.strides)
    return part, tuple(not isinstance(entry, slice) for entry in entries)


def _spread(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """`reshape(2, 8)` and `reshape([2, 8])` are the same."""
    return tuple(arguments[0]) if len(arguments) == 1 and isinstance(arguments[0], Iterable) else arguments


class Viewable(PublicObject):
    """A tensor, a buffer or a region. Its views move nothing: they change how a transfer walks it."""

    __slots__ = ()
    __iter__ = missing_operator("for ... in")
    __contains__ = missing_operator("in")

    def as_region(self) -> Region:
        """All of it, with every axis spelled out."""
        raise NotImplementedError

    def reshape(self, *shape: Any) -> Region:
        """The same elements in the same order, in another shape."""
        region = self.as_region()
        return region._viewed(region.pattern.reshaped(extents(_spread(shape), "a reshape")))

    def transpose(self, *axes: Any) -> Region:
        """The same elements, walked with the axes in this order."""
        region, order = self.as_region(), [integer(axis, "an axis") for axis in _spread(axes)]
        pattern = region.pattern.transposed(order)
        return region._viewed(pattern, tuple(region.dropped[axis] for axis in order))

    def broadcast_to(self, *shape: Any) -> Region:
        """The elements repeated to fill `shape`, as in NumPy. The view can only be read."""
        region = self.as_region()
        view = region._viewed(region.pattern.broadcast(extents(_spread(shape), "a broadcast")))
        view.readonly = True
        return view

    def broadcast(self, count: Any) -> Region:
        """All the elements, `count` times over."""
        return self.broadcast_to(count, *self.as_region().sizes)


class Region(Viewable):
    """One end of a transfer. `pattern` is how a DMA walks it, and `extents` what the other end must match.

    `dropped` marks the axes that a lone index took. They stay in the pattern, but are no part of `shape`.
    """

    __slots__ = ("dropped", "extents", "is_view", "memory", "pattern", "readonly")

    def __init__(
        self,
        memory: Memory,
        pattern: Pattern,
        dropped: tuple[bool, ...] = (),
        extents: tuple[int, ...] | None = None,
    ) -> None:
        self.memory = memory
        self.pattern = pattern
        self.dropped = dropped or (False,) * len(pattern.sizes)
        self.extents = pattern.sizes if extents is None else extents
        self.is_view = self.readonly = False

    dtype = property(lambda self: self.memory.dtype)
    value = property(lambda self: self.memory.value)
    offsets = property(lambda self: list(self.pattern.offsets))
    sizes = property(lambda self: list(self.pattern.sizes))
    strides = property(lambda self: list(self.pattern.strides))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape that arithmetic sees, which is NumPy's: `buffer[1, :]` has one axis."""
        return tuple(size for size, gone in zip(self.pattern.sizes, self.dropped, strict=True) if not gone)

    def as_region(self) -> Region:
        return self

    def _viewed(self, pattern: Pattern, dropped: tuple[bool, ...] = ()) -> Self:
        trace.note_newer()
        view = type(self)(self.memory, pattern, dropped)
        view.is_view, view.readonly = True, self.readonly
        return view

    def __getitem__(self, key: Any) -> Self:
        """A part of this region. It takes a subscript for every axis of the pattern, dropped or not."""
        part, dropped = select(self.pattern, key, self.memory.name)
        return self._viewed(part, tuple(map(any, zip(self.dropped, dropped, strict=True))))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.memory.name}, {list(self.extents)})"


class TensorSlice(Region):
    """A part of a tensor, to transfer."""

    __slots__ = ()
    tensor = property(lambda self: self.memory)

    def _operator_hint(self, symbol: str) -> str:
        return "a core cannot compute on a tensor; bring it into a buffer with ops.load"


class BufferSlice(Region, Operand, HasIndex):
    """A part of a buffer, to transfer, to compute on or to pass to a kernel."""

    __slots__ = ()
    memory: Buffer
    buffer = property(lambda self: self.memory)

    @property
    def is_plain(self) -> bool:
        """Whether an index into this is an index into the buffer, plus the offsets."""
        return self.pattern.strides == tuple(self.memory.strides) and self.memory.pack is None

    def as_expression(self) -> BufferExpr:
        self.memory.require_core("compute on")
        if not self.is_plain:
            raise WrongType.here(
                f"a reshaped, transposed or packed view of `{self.memory.name}` cannot be computed on",
                "only a transfer can walk a view; load it into a buffer of its own",
            )
        trace.note_newer()
        return BufferExpr.reading(self)

    def as_index(self) -> IndexExpr:
        """One integer of an L1 buffer, which the core reads here, as an offset or a bound."""
        self.as_expression()
        what, dtype = f"an element of `{self.memory.name}` that is used as an index", self.dtype
        tracing = trace.active(what)
        if set(self.pattern.sizes) - {1} or dtype.is_float or tracing.enclosing("herd") is None:
            raise WrongType.here(
                f"{self!r} of {dtype.name} cannot be an index here",
                "a herd's body can use one element of an integer buffer, since only its core can read it",
            )
        require_signless(dtype, what)
        indices = [offset.emit_value() for offset in self.pattern.offsets]
        element = tracing.emit("memref.load", [self.memory.memref(), *indices], dtype.element).result
        return index_of_value(tracing.emit("arith.index_cast", [element], INDEX).result, self.memory.name)

    def memref(self) -> Value:
        """The region as a memref, which is what a kernel takes."""
        self.memory.require_core("pass to a kernel a part of")
        return self.subview() if self.is_plain else self._collapsed()

    def subview(self) -> Value:
        offsets, sizes, strides = self.pattern
        start = sum((offset * stride for offset, stride in zip(offsets, strides, strict=True)), IndexExpr(0))
        first = start.as_const()
        view = self._type(StridedLayout(strides, DYNAMIC if first is None else first))
        operands: dict[str, Any] = {
            "source": self.memory.memref(),
            "offsets": [offset.emit() for offset in offsets],
            "sizes": sizes,
            "strides": [1] * len(sizes),
        }
        return trace.active("a view").emit("memref.subview", operands, view).result

    def _type(self, layout: StridedLayout | None) -> MemRefType:
        dtype: DType = self.dtype
        return MemRefType(self.pattern.sizes, dtype.element, layout, L1, "i32")

    def _collapsed(self) -> Value:
        """The one view that is also a memref: the whole buffer, with neighbouring axes merged."""
        offsets, sizes, strides = self.pattern
        groups = _merged_axes(self.memory.shape, sizes)
        starts_later = any(offset.as_const() != 0 for offset in offsets)
        if groups is None or starts_later or strides != tuple(row_major_strides(sizes)):
            raise WrongType.here(
                f"this view of `{self.memory.name}` cannot be passed to a kernel, which takes a memref",
                "pass a plain slice, or the whole buffer with neighbouring axes merged by reshape",
            )
        source, attributes = self.memory.memref(), {"reassociation": groups}
        return (
            trace.active("a view")
            .emit("memref.collapse_shape", [source], self._type(None), attributes)
            .result
        )


def _merged_axes(shape: tuple[int, ...], merged: tuple[int, ...]) -> tuple[tuple[int, ...], ...] | None:
    """The axes of `shape` that make up each extent of `merged`, or None if one would have to be split."""
    groups: list[list[int]] = []
    axis = 0
    for extent in merged:
        groups.append([])
        count = 1
        while axis < len(shape) and (count < extent or not groups[-1]):
            groups[-1].append(axis)
            count, axis = count * shape[axis], axis + 1
        if count != extent or not groups[-1]:
            return None
    if not groups or set(shape[axis:]) - {1}:
        return None
    groups[-1] += range(axis, len(shape))
    return tuple(map(tuple, groups))
