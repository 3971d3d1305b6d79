"""Tensors in L3, buffers in L2 and L1, and the regions of them that subscripts name."""

from __future__ import annotations

import math
from typing import Any

from herdsim.compiler.frontend.api import elementwise, trace
from herdsim.compiler.frontend.api.dtypes import DType, checked, require_signless
from herdsim.compiler.frontend.api.errors import (
    NotOffered,
    WrongRank,
    WrongType,
    WrongValue,
    extents,
)
from herdsim.compiler.frontend.api.expressions import BufferExpr, Readable, as_expression
from herdsim.compiler.frontend.api.index import IndexExpr, as_index
from herdsim.compiler.frontend.api.packing import PackedShape, Pattern
from herdsim.compiler.frontend.builders.structure import wrap_value
from herdsim.compiler.frontend.source import user_location
from herdsim.compiler.ir.ops import Value
from herdsim.compiler.ir.types import DYNAMIC, L1, L2, MemRefType, StridedLayout, row_major_strides
from herdsim.simulator.diagnostics import Location, Related


class Scope:
    """Where a buffer lives: what `herd.private()`, `segment.private()` and `segment.shared()` return."""

    __slots__ = ("kind", "owner")

    def __init__(self, kind: str, owner: Any) -> None:
        self.kind = kind
        self.owner = owner

    @property
    def space(self) -> str:
        return "L2" if (self.owner.kind, self.kind) == ("segment", "private") else "L1"

    def __repr__(self) -> str:
        return f"{self.owner.kind}.{self.kind}()"


def _span(entry: Any, extent: int, where: str) -> tuple[IndexExpr, int]:
    """The offset and size that one subscript selects. A lone index keeps its dimension, with size 1."""
    if not isinstance(entry, slice):
        return as_index(entry), 1
    if entry.step not in (None, 1):
        raise NotOffered.here(
            f"the slice of {where} has a step of {entry.step}",
            "air.dialects' dma_memcpy_nd takes any strides",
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


class Memory:
    """What tensors and buffers have in common."""

    def __init__(self, shape: Any, dtype: DType, name: str) -> None:
        self.name = name
        self.location = user_location()
        self.shape = extents(shape, f"the shape of `{name}`")
        self.dtype = checked(dtype, f"the type of `{name}`")
        self.strides = row_major_strides(self.shape)
        self.pack = shape if isinstance(self, Buffer) and isinstance(shape, PackedShape) else None

    @property
    def logical_shape(self) -> tuple[int, ...]:
        """The shape that subscripts refer to."""
        return self.shape if self.pack is None else self.pack.lead + self.pack.logical

    def memref(self) -> Value:
        """What this is in the body being traced."""
        return trace.active(f"`{self.name}`").value(self)

    @property
    def value(self) -> Any:
        """The memref, for handing to the builders of air.dialects."""
        return wrap_value(self.memref())

    def unreachable(self, body: str) -> tuple[str, str]:
        raise NotImplementedError

    def describe(self) -> str:
        return f"{list(self.shape)} of {self.dtype.name}"

    def _select(self, key: Any) -> Pattern:
        entries = key if isinstance(key, tuple) else (key,)
        shape = self.logical_shape
        if any(entry is Ellipsis for entry in entries):
            raise NotOffered.here(
                f"`{self.name}` cannot be subscripted with `...`", "write `:` for each dimension"
            )
        if len(entries) != len(shape):
            raise WrongRank.here(
                f"`{self.name}` is {list(shape)}, so it takes {len(shape)} subscripts, not {len(entries)}",
                "write `:` for a whole dimension",
            )
        spans = [_span(entries[i], shape[i], f"dimension {i} of `{self.name}`") for i in range(len(shape))]
        offsets, sizes = tuple(span[0] for span in spans), tuple(span[1] for span in spans)
        return Pattern(offsets, sizes, self.strides[: len(shape)])


class Region:
    """One end of a transfer. `shape` is the region as the user sees it, and `pattern` how a DMA walks it."""

    __slots__ = ("memory", "pattern", "shape")

    def __init__(self, memory: Memory, shape: tuple[int, ...], pattern: Pattern) -> None:
        self.memory = memory
        self.shape = shape
        self.pattern = pattern

    @property
    def dtype(self) -> DType:
        return self.memory.dtype

    @property
    def sizes(self) -> list[int]:
        return list(self.pattern.sizes)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.memory.name}, {list(self.shape)})"


class TensorSlice(Region):
    """A part of a tensor, to transfer."""

    __slots__ = ()


class BufferSlice(Region):
    """A part of a buffer, to transfer."""

    __slots__ = ()


class Tensor(Memory):
    """An array in L3, and so an argument of the kernel. It is an output once something is stored to it."""

    def __init__(self, shape: Any, dtype: DType, name: str | None = None) -> None:
        super().__init__(shape, dtype, name or "tensor")
        self.is_output = False

    @property
    def type(self) -> MemRefType:
        return MemRefType(self.shape, self.dtype.element)

    def __getitem__(self, key: Any) -> TensorSlice:
        pattern = self._select(key)
        return TensorSlice(self, pattern.sizes, pattern)

    def __setitem__(self, key: Any, value: Any) -> None:
        raise WrongType.here(
            f"the tensor `{self.name}` is in L3, where a core cannot write",
            f"compute into a buffer, then ops.store(buffer, {self.name}[...])",
        )

    def unreachable(self, body: str) -> tuple[str, str]:
        return (
            f"the tensor `{self.name}` is not an argument of this launch",
            "a launch takes the tensors declared between the previous air.launch(...) and its own",
        )

    def __repr__(self) -> str:
        return f"Tensor({self.name}, {self.describe()})"


def _selects_all(key: Any) -> bool:
    entries = key if isinstance(key, tuple) else (key,)
    return all(isinstance(entry, slice) and entry == slice(None) for entry in entries)


class Buffer(Memory, Readable):
    """A tile in L1 or L2. `buffer[:]` is its value in an expression; any other subscript is a region."""

    def __init__(self, shape: Any, dtype: DType, scope: Scope, vector_width: int | None, name: str) -> None:
        super().__init__(shape, dtype, name)
        self.scope = scope
        self.space = scope.space
        self.vector_width = self.dtype.default_vector_width if vector_width is None else vector_width
        self.released: Location | None = None

    @property
    def type(self) -> MemRefType:
        return MemRefType(self.shape, self.dtype.element, None, L1 if self.space == "L1" else L2, "i32")

    @property
    def charged_bytes(self) -> int:
        """Its size in one memory. Of a buffer that a herd shares, each core holds only its own slab."""
        slabs = math.prod(self.pack.lead) if self.pack and self.scope.kind == "shared" else 1
        return math.prod(self.shape) * self.dtype.itemsize // slabs

    def memref(self) -> Value:
        if self.released:
            raise WrongValue.here(
                f"`{self.name}` is used after air.dealloc released it",
                "release it later, or leave the air.dealloc out. A herd counts as using every buffer of "
                "its segment",
                related=[Related(self.released, "released here")],
            )
        return super().memref()

    def unreachable(self, body: str) -> tuple[str, str]:
        return (
            f"the buffer `{self.name}` does not exist at this point of the {body}",
            "a buffer ends with the body or loop that allocates it, and a herd takes every buffer of its "
            "segment. Allocate it further out",
        )

    def require_core(self, action: str) -> None:
        if self.space != "L1":
            raise WrongType.here(
                f"cannot {action} `{self.name}`: it is in {self.space}, and a memtile has no core",
                "move the data through an L1 buffer with ops.load and ops.store. To transfer all of a "
                "buffer, pass it without a subscript",
            )

    def __getitem__(self, key: Any) -> Any:
        if _selects_all(key):
            self.require_core("compute on")
            return BufferExpr("read", self)
        region = self._select(key)
        return BufferSlice(self, region.sizes, self.pack.walk(region) if self.pack else region)

    def __setitem__(self, key: Any, value: Any) -> None:
        if not _selects_all(key):
            raise NotOffered.here(
                f"only the whole of `{self.name}` can be assigned to",
                f"write {self.name}[:] = ..., or fill a part of it with ops.store",
            )
        self.require_core("assign to")
        if self.pack is None:
            elementwise.assign(self, as_expression(value))
            return
        require_signless(self.dtype, f"`{self.name}`, which is filled,")
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise NotOffered.here(
                f"`{self.name}` is micro-tiled, so it can be assigned only a number, not {value!r}",
                "accumulate into it with ops.dot",
            )
        tracing = trace.active("a fill")
        filler = tracing.constant(value, self.dtype.element)
        tracing.emit("linalg.fill", {"inputs": filler, "outputs": self.slab()})

    def slab(self) -> Value:
        """A view of the part of a micro-tiled buffer that belongs to the running core."""
        assert self.pack is not None
        what = f"the micro-tiled buffer `{self.name}`"
        tracing = trace.active(what)
        core = tracing.require("herd", what).coordinates
        lead, rank = len(self.pack.lead), len(self.shape)
        if len(core) > lead:
            raise WrongValue.here(
                f"`{self.name}` has lead={self.pack.lead}, too few dimensions to give each core of a "
                f"{len(core)}-D herd a slab",
                "pass the herd's shape as lead=",
            )
        sizes = (1,) * lead + self.shape[lead:]
        offsets = [IndexExpr(axis).emit() for axis in core] + [0] * (rank - len(core))
        view = MemRefType(sizes, self.dtype.element, StridedLayout(self.strides, DYNAMIC), L1, "i32")
        operands: dict[str, Any] = {
            "source": self.memref(),
            "offsets": offsets,
            "sizes": sizes,
            "strides": [1] * rank,
        }
        return tracing.emit("memref.subview", operands, view).result

    def __repr__(self) -> str:
        return f"Buffer({self.name}, {self.describe()}, {self.space})"
