"""Types. They are immutable, compare by value, and print as MLIR writes them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

DYNAMIC = -(2**63)
"""A size, stride or offset that is known only at run time. MLIR uses the same number."""

L3, L2, L1 = 0, 1, 2


def _extent(value: int) -> str:
    return "?" if value == DYNAMIC else str(value)


class Type:
    __slots__ = ()


@dataclass(frozen=True, slots=True)
class ScalarType(Type):
    """`index`, an integer or a float, by its MLIR name."""

    name: str

    @property
    def is_float(self) -> bool:
        return self.name.startswith(("f", "bf", "tf"))

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True)
class OpaqueType(Type):
    """A type that is only ever compared and printed, such as `!air.async.token` or `memref<*xf32>`."""

    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class ShapedType(Type):
    shape: tuple[int, ...]
    element: Type

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_static(self) -> bool:
        return DYNAMIC not in self.shape

    @property
    def size(self) -> int:
        """The number of elements of a static shape."""
        return math.prod(self.shape)

    def _body(self) -> str:
        return "".join(f"{_extent(size)}x" for size in self.shape) + str(self.element)


@dataclass(frozen=True, slots=True)
class VectorType(ShapedType):
    def __str__(self) -> str:
        return f"vector<{self._body()}>"


@dataclass(frozen=True, slots=True)
class TensorType(ShapedType):
    def __str__(self) -> str:
        return f"tensor<{self._body()}>"


@dataclass(frozen=True, slots=True)
class StridedLayout:
    strides: tuple[int, ...]
    offset: int = 0

    def __str__(self) -> str:
        offset = f", offset: {_extent(self.offset)}" if self.offset else ""
        return f"strided<[{', '.join(map(_extent, self.strides))}]{offset}>"


@dataclass(frozen=True, slots=True)
class MemRefType(ShapedType):
    """A buffer, or a view of one.

    `layout` is None for row-major, a StridedLayout, or another attribute. `space` is L3, L2 or L1, or an
    attribute when it is not a number. `space_type` keeps the spelling `2 : i32`, which MLIR holds to be a
    different type from `2`; here the two are equal.
    """

    layout: Any = None
    space: Any = L3
    space_type: str = "i64"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MemRefType) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[Any, ...]:
        return self.shape, self.element, self.layout, self.space

    def __str__(self) -> str:
        layout = "" if self.layout is None else f", {self.layout}"
        typed = "" if self.space_type == "i64" else f" : {self.space_type}"
        space = "" if self.space == L3 else f", {self.space}{typed}"
        return f"memref<{self._body()}{layout}{space}>"


@dataclass(frozen=True, slots=True)
class FunctionType(Type):
    inputs: tuple[Type, ...]
    results: tuple[Type, ...]

    def __str__(self) -> str:
        results = ", ".join(map(str, self.results))
        bare = len(self.results) == 1 and not isinstance(self.results[0], FunctionType)
        return f"({', '.join(map(str, self.inputs))}) -> {results if bare else f'({results})'}"


def row_major_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    strides = [1] * len(shape)
    for i in range(len(shape) - 1, 0, -1):
        strides[i - 1] = DYNAMIC if DYNAMIC in (shape[i], strides[i]) else strides[i] * shape[i]
    return tuple(strides)


INDEX = ScalarType("index")
I1, I8, I16, I32, I64 = (ScalarType(f"i{width}") for width in (1, 8, 16, 32, 64))
F16, BF16, F32, F64 = map(ScalarType, ("f16", "bf16", "f32", "f64"))
TOKEN = OpaqueType("!air.async.token")
