"""Micro-tiled layouts for the matrix intrinsic.

A packed buffer is contiguous, with a shape of `[*lead, column blocks, row blocks, rows, columns]`. The
reordering from a row-major matrix, and back, is done by the access pattern of a DMA.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from herdsim.compiler.frontend.api.errors import WrongValue, extents, integer
from herdsim.compiler.frontend.api.patterns import ZERO, Pattern
from herdsim.compiler.frontend.lacking import PublicObject

# The axes of the intrinsic that each operand's rows and columns run along.
_AXES = {"A": "mk", "B": "kn", "C": "mn"}


class MicroTile(PublicObject):
    """The shape that the intrinsic multiplies at once: `m` x `k` by `k` x `n`."""

    __slots__ = ("k", "m", "n")

    def __init__(self, m: Any, k: Any, n: Any) -> None:
        self.m, self.k, self.n = extents((m, k, n), "a micro-tile")

    def a(self, M: Any, K: Any, lead: Sequence[Any] = (1, 1)) -> PackedShape:
        """The packed shape of a left operand."""
        return self._packed("A", (M, K), lead)

    def b(self, K: Any, N: Any, lead: Sequence[Any] = (1, 1)) -> PackedShape:
        """The packed shape of a right operand."""
        return self._packed("B", (K, N), lead)

    def c(self, M: Any, N: Any, lead: Sequence[Any] = (1, 1)) -> PackedShape:
        """The packed shape of an accumulator. One that a herd shares has the herd's shape as `lead`."""
        return self._packed("C", (M, N), lead)

    def _packed(self, role: str, matrix: tuple[Any, Any], lead: Sequence[Any]) -> PackedShape:
        logical, outer = extents(matrix, f"operand {role}"), extents(lead, "lead")
        (row_blocks, rows), (column_blocks, columns) = self.blocks(role, logical)
        return PackedShape((*outer, column_blocks, row_blocks, rows, columns), role, self, logical, outer)

    def blocks(self, role: str, matrix: Sequence[int]) -> list[tuple[int, int]]:
        """The number of blocks and their size, along the rows and along the columns of an operand."""
        found = []
        for axis, extent in zip(_AXES[role], matrix, strict=True):
            unit = getattr(self, axis)
            if extent % unit:
                raise WrongValue.here(
                    f"operand {role} is {extent} long in {axis.upper()}, which does not split into "
                    f"micro-tiles with {axis}={unit}",
                    f"use a multiple of {unit}",
                )
            found.append((extent // unit, unit))
        return found

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MicroTile) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return f"MicroTile(m={self.m}, k={self.k}, n={self.n})"


def micro_tile(m: Any, k: Any, n: Any) -> MicroTile:
    """The operand shape of the matrix intrinsic, such as (4, 8, 4) for bf16 on npu1."""
    return MicroTile(m, k, n)


class PackedShape(tuple[int, ...]):
    """A shape for `air.alloc` that remembers the matrix it holds. Subscripts refer to `lead + logical`."""

    role: str
    micro: MicroTile
    logical: tuple[int, ...]
    lead: tuple[int, ...]

    def __new__(
        cls, extents: Sequence[int], role: str, micro: MicroTile, logical: Sequence[int], lead: Sequence[int]
    ) -> PackedShape:
        self = super().__new__(cls, (integer(extent, "an extent") for extent in extents))
        self.role, self.micro, self.logical, self.lead = role, micro, tuple(logical), tuple(lead)
        return self

    def __repr__(self) -> str:
        return f"PackedShape({list(self)}: {self.role} of {list(self.logical)} in {self.micro})"

    def walk(self, region: Pattern) -> Pattern:
        """The pattern for a region whose last two dimensions are the matrix.

        For A and B, it reads a row-major buffer block by block. For C, it reads the packed buffer row by row.
        """
        offsets, sizes, strides = self._with_lead(region)
        (row_blocks, rows), (column_blocks, columns) = self.micro.blocks(self.role, sizes[-2:])
        row, column = offsets[-2:]
        if self.role == "C":
            block = rows * columns
            inner = Pattern(
                (ZERO, row, ZERO, column),
                (row_blocks, rows, column_blocks, columns),
                (block, columns, self[-3] * block, 1),
            )
        else:
            down, across = strides[-2:]
            inner = Pattern(
                (ZERO, ZERO, row, column),
                (column_blocks, row_blocks, rows, columns),
                (columns * across, rows * down, down, across),
            )
        return Pattern(offsets[:-2] + inner.offsets, sizes[:-2] + inner.sizes, strides[:-2] + inner.strides)

    def _with_lead(self, region: Pattern) -> Pattern:
        """A bare matrix stands for one with leading dimensions, if those are all 1."""
        offsets, sizes, strides = region
        count = len(self.lead)
        if len(sizes) == 2 and set(self.lead) <= {1}:
            span = sizes[0] * strides[0]
            return Pattern((ZERO,) * count + offsets, (1,) * count + sizes, (span,) * count + strides)
        if len(sizes) != count + 2:
            raise WrongValue.here(
                f"a region of {list(sizes)} cannot be packed as operand {self.role} with lead={self.lead}",
                f"slice a region of rank {count + 2}, with the matrix in its last two dimensions",
            )
        return region
