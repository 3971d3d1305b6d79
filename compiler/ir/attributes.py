"""Attributes.

Plain Python stands for itself: `str`, `bool`, `tuple` for an array, `dict` for a dictionary, and `int` for an
`i64`. A Type, an AffineMap, an IntegerSet and a StridedLayout are attributes as they are. The rest are here.
"""

from dataclasses import dataclass
from typing import Any

from herdsim.compiler.ir.types import ShapedType, Type


@dataclass(frozen=True, slots=True)
class Number:
    """An integer or a float with its type: `7 : i32`, `0 : index`, `1.5 : bf16`."""

    value: int | float
    type: Type


@dataclass(frozen=True, slots=True)
class Symbol:
    """`@name`."""

    name: str


@dataclass(frozen=True, slots=True)
class DenseArray:
    """`array<i64: 1, 2>`."""

    element: Type
    values: tuple[Any, ...]


@dataclass(frozen=True, slots=True)
class DenseElements:
    """`dense<...> : type`. `values` is flat and row-major, or has one entry that stands for all."""

    type: ShapedType
    values: tuple[int | float, ...]

    def expanded(self) -> tuple[int | float, ...]:
        """One entry for each element."""
        return self.values * self.type.size if len(self.values) == 1 else self.values


@dataclass(frozen=True, slots=True)
class Enum:
    """A dialect's enumeration: `#vector.kind<add>` is Enum("vector.kind", "add")."""

    name: str
    value: str


@dataclass(frozen=True, slots=True)
class Opaque:
    """An attribute that is only ever compared and printed."""

    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class Unit:
    """An attribute that means something by being there."""


UNIT = Unit()


def plain(attribute: Any) -> Any:
    """An attribute without its types: a number, a name, or a tuple of those."""
    if isinstance(attribute, Number | Enum):
        return attribute.value
    if isinstance(attribute, Symbol):
        return attribute.name
    if isinstance(attribute, DenseArray | DenseElements):
        return attribute.values
    if isinstance(attribute, tuple):
        return tuple(map(plain, attribute))
    return attribute
