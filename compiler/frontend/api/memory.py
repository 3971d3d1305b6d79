"""Tensors in L3, and buffers in L2 and L1."""

from __future__ import annotations

import math
from typing import Any

from herdsim.compiler.frontend.api import elementwise, trace
from herdsim.compiler.frontend.api.dtypes import DType, checked, require_signless
from herdsim.compiler.frontend.api.errors import NotOffered, WrongType, WrongValue, extents, kind_of
from herdsim.compiler.frontend.api.expressions import BufferExpr, Readable, as_expression
from herdsim.compiler.frontend.api.index import IndexExpr
from herdsim.compiler.frontend.api.packing import PackedShape
from herdsim.compiler.frontend.api.parameters import RuntimeScalar
from herdsim.compiler.frontend.api.patterns import ZERO, Pattern
from herdsim.compiler.frontend.api.regions import BufferSlice, TensorSlice, Viewable, select
from herdsim.compiler.frontend.builders.structure import wrap_value
from herdsim.compiler.frontend.lacking import PublicObject
from herdsim.compiler.frontend.source import user_location
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.types import L1, L2, MemRefType, row_major_strides
from herdsim.simulator.diagnostics import Location, Related


class Scope(PublicObject):
    """Where a buffer lives: what `herd.private()` and a segment's `private`, `shared` and `per_core` return."""

    __slots__ = ("kind", "owner")

    def __init__(self, kind: str, owner: Any) -> None:
        self.kind = kind
        self.owner = owner

    @property
    def space(self) -> str:
        return "L2" if (self.owner.kind, self.kind) == ("segment", "private") else "L1"

    def __repr__(self) -> str:
        return f"{self.owner.kind}.{self.kind}()"


class Memory(Viewable):
    """What tensors and buffers have in common."""

    is_passed_on_use = False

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

    def _pattern(self, shape: tuple[int, ...]) -> Pattern:
        return Pattern((ZERO,) * len(shape), shape, tuple(self.strides[: len(shape)]))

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


class Tensor(Memory):
    """An array in L3, and so an argument of the kernel. It is an output once something is stored to it.

    One that is `inout` is both given and returned, and may stand anywhere among the arguments.
    """

    is_scalar = False

    def __init__(self, shape: Any, dtype: DType, name: str | None = None, inout: bool = False) -> None:
        super().__init__(shape, dtype, name or "tensor")
        self.is_output = False
        self.inout = bool(inout)

    @property
    def type(self) -> MemRefType:
        return MemRefType(self.shape, self.dtype.element)

    def as_region(self) -> TensorSlice:
        return TensorSlice(self, self._pattern(self.shape))

    def __getitem__(self, key: Any) -> TensorSlice:
        return TensorSlice(self, *select(self._pattern(self.shape), key, self.name))

    def __setitem__(self, key: Any, value: Any) -> None:
        raise WrongType.here(
            f"the tensor `{self.name}` is in L3, where a core cannot write",
            f"compute into a buffer, then ops.store(buffer, {self.name}[...])",
        )

    def _operator_hint(self, symbol: str) -> str:
        return "a core cannot compute on a tensor; bring it into a buffer with ops.load"

    def unreachable(self, body: str) -> tuple[str, str]:
        return (
            f"the tensor `{self.name}` is not an argument of this launch",
            "a launch takes the tensors declared between the previous air.launch(...) and its own",
        )

    def __repr__(self) -> str:
        return f"Tensor({self.name}, {self.describe()})"


class ScalarTensor(Tensor, RuntimeScalar):
    """A tensor of no dimensions. It is a plain number among the arguments, unless a transfer moves it."""

    is_moved = False

    def memref(self) -> Value:
        self.is_moved = True
        return self._one_or_the_other()

    def emit(self) -> Value:
        tracing = trace.active(f"`{self.name}`")
        tracing.newer = self.is_scalar = True
        value = self._one_or_the_other()
        tracing.retype(self, self.dtype.element)
        return value

    def _one_or_the_other(self) -> Value:
        if self.is_moved and self.is_scalar:
            raise WrongType.here(
                f"`{self.name}` is used both as a number and as an end of a transfer",
                "declare a tensor of shape [1] for the transfer",
            )
        return super().memref()

    value = property(lambda self: wrap_value(self.emit()))


def _selects_all(key: Any) -> bool:
    entries = key if isinstance(key, tuple) else (key,)
    return all(isinstance(entry, slice) and entry == slice(None) for entry in entries)


class Buffer(Memory, Readable):
    """A tile in L1 or L2. `buffer[:]` is its value in an expression; any other subscript is a region."""

    def __init__(self, shape: Any, dtype: DType, scope: Scope, vector_width: int | None, name: str) -> None:
        super().__init__(shape, dtype, name)
        self.scope = scope
        self.space = scope.space
        self.vector_width_explicit = vector_width is not None
        self.vector_width = self.dtype.default_vector_width if vector_width is None else vector_width
        self.released: Location | None = None

    @property
    def type(self) -> MemRefType:
        return MemRefType(self.shape, self.dtype.element, None, L1 if self.space == "L1" else L2, "i32")

    @property
    def charged_bytes(self) -> int:
        """The least that it takes in one memory. The cores of a herd divide a shared buffer among them."""
        lead = () if self.scope.kind != "shared" else self.pack.lead if self.pack else self.shape[:2]
        return math.prod(self.shape) * self.dtype.itemsize // math.prod(lead)

    def memref(self) -> Value:
        if self.released:
            raise WrongValue.here(
                f"`{self.name}` is used after air.dealloc released it",
                "release it later, or leave the air.dealloc out",
                related=[Related(self.released, "released here")],
            )
        return super().memref()

    def unreachable(self, body: str) -> tuple[str, str]:
        return (
            f"the buffer `{self.name}` does not exist at this point of the {body}",
            "a buffer ends with the body, loop or branch that allocates it. Allocate it further out",
        )

    def require_core(self, action: str) -> None:
        if self.space != "L1":
            raise WrongType.here(
                f"cannot {action} `{self.name}`: it is in {self.space}, and a memtile has no core",
                "move the data through an L1 buffer with ops.load and ops.store. To transfer all of a "
                "buffer, pass it without a subscript",
            )

    def _operator_hint(self, symbol: str) -> str:
        return f"the value of the buffer is written {self.name}[:]"

    def as_region(self) -> BufferSlice:
        return BufferSlice(self, self._pattern(self.shape))

    def as_expression(self) -> BufferExpr:
        self.require_core("compute on")
        return BufferExpr.reading(self.as_region())

    def __getitem__(self, key: Any) -> Any:
        if _selects_all(key):
            return self.as_expression()
        part, dropped = select(self._pattern(self.logical_shape), key, self.name)
        if self.pack:
            return BufferSlice(self, self.pack.walk(part), extents=part.sizes)
        return BufferSlice(self, part, dropped)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.require_core("assign to")
        if self.pack is None and _selects_all(key):
            elementwise.assign(self.as_region(), as_expression(value))
        elif self.pack is None:
            trace.note_newer()
            elementwise.assign(self[key], as_expression(value))
        elif _selects_all(key) and isinstance(value, int | float):
            self.fill(value)
        else:
            raise NotOffered.here(
                f"`{self.name}` is micro-tiled, so it can be assigned only a number, and only as a whole",
                "accumulate into it with ops.dot",
            )

    def fill(self, number: Any) -> Op:
        """Set every element with one `linalg.fill`. Of a buffer that a herd shares, a core sets only its own slab."""
        require_signless(self.dtype, f"`{self.name}`, which is filled,")
        if isinstance(number, bool) or not isinstance(number, int | float):
            raise WrongType.here(
                f"`{self.name}` can be filled with a number, not {kind_of(number)}",
                f"assign an expression, as in {self.name}[:] = a[:] + 1",
            )
        in_slabs = self.pack is not None or self.scope.kind == "shared"
        tracing = trace.active("a fill")
        filler = tracing.constant(number, self.dtype.element)
        return tracing.emit(
            "linalg.fill", {"inputs": filler, "outputs": self.slab() if in_slabs else self.memref()}
        )

    def slab(self) -> Value:
        """A view of the running core's part: the buffer has one leading dimension for each axis of the herd."""
        what = f"one core's part of `{self.name}`"
        core = trace.active(what).require("herd", what).coordinates
        lead = len(self.pack.lead) if self.pack else len(core)
        if len(core) > lead or lead >= len(self.shape):
            raise WrongValue.here(
                f"`{self.name}` has too few dimensions to give each core of a {len(core)}-D herd a slab",
                "pass the herd's shape as lead=" if self.pack else "begin its shape with the herd's",
            )
        is_divided = self.pack is not None or self.scope.kind == "shared"
        offsets = (*map(IndexExpr, core if is_divided else ()), *[ZERO] * len(self.shape))
        pattern = Pattern(offsets[: len(self.shape)], (1,) * lead + self.shape[lead:], tuple(self.strides))
        return BufferSlice(self, pattern).subview()

    def __repr__(self) -> str:
        return f"Buffer({self.name}, {self.describe()}, {self.space})"
