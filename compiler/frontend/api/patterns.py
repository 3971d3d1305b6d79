"""Access patterns, and the views that describe the same elements in another shape or order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from herdsim.compiler.frontend.api.errors import WrongValue
from herdsim.compiler.frontend.api.index import IndexExpr

ZERO = IndexExpr(0)


class Pattern(NamedTuple):
    """What a DMA walks. With no dimensions, it is the whole buffer."""

    offsets: tuple[IndexExpr, ...] = ()
    sizes: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()

    def transposed(self, axes: Sequence[int]) -> Pattern:
        if sorted(axes) != list(range(len(self.sizes))):
            raise WrongValue.here(
                f"transpose{tuple(axes)} does not permute the axes of a region of {list(self.sizes)}",
                f"name each of 0 to {len(self.sizes) - 1} once",
            )
        offsets, sizes, strides = (tuple(part[axis] for axis in axes) for part in self)
        return Pattern(offsets, sizes, strides)  # type: ignore[arg-type]

    def reshaped(self, shape: tuple[int, ...]) -> Pattern:
        """The same elements in the same order. Unlike NumPy's reshape, this never falls back on a copy."""
        what = f"a region of {list(self.sizes)} cannot be reshaped to {list(shape)}"
        if math.prod(shape) != math.prod(self.sizes):
            raise WrongValue.here(f"{what}: it has {math.prod(self.sizes):,} elements")
        runs, left, stride = self._runs(), 1, 1
        strides: list[int] = []
        for extent in reversed(shape):
            if left == 1 and extent > 1:
                left, stride = runs.pop()
            if left % extent:
                raise WrongValue.here(
                    f"{what} without a copy, since its strides are {list(self.strides)}",
                    "split axes freely, but merge only those that are contiguous with each other",
                )
            strides.insert(0, stride)
            left, stride = left // extent, stride * extent
        # Leading axes of 1 usually select a core's part, and keep the stride that their offset counts in.
        for axis, extents in enumerate(zip(self.sizes, shape, strict=False)):
            if extents != (1, 1):
                break
            strides[axis] = self.strides[axis]
        return self._starting_alike(shape, tuple(strides), what)

    def _runs(self) -> list[tuple[int, int]]:
        """The walk as the fewest axes, each a count and a stride."""
        runs: list[tuple[int, int]] = []
        for size, stride in zip(self.sizes, self.strides, strict=True):
            if size > 1 and runs and runs[-1][1] == size * stride:
                runs[-1] = runs[-1][0] * size, stride
            elif size > 1:
                runs.append((size, stride))
        return runs

    def broadcast(self, shape: tuple[int, ...]) -> Pattern:
        """As NumPy's `broadcast_to`: new leading axes, and axes of 1, repeat with a stride of 0."""
        what = f"a region of {list(self.sizes)} cannot be broadcast to {list(shape)}"
        if not stretches_to(self.sizes, shape):
            raise WrongValue.here(what, "aligned on the right, each of its extents must be equal or be 1")
        added = len(shape) - len(self.sizes)
        kept = zip(self.sizes, shape[added:], self.strides, strict=True)
        strides = (0,) * added + tuple(stride if old == new else 0 for old, new, stride in kept)
        return self._starting_alike(shape, strides, what)

    def _starting_alike(self, sizes: tuple[int, ...], strides: tuple[int, ...], what: str) -> Pattern:
        """A pattern with the same first element. Each offset moves to the coarsest axis that can carry it."""
        offsets = [ZERO] * len(sizes)
        for origin, (offset, step) in enumerate(zip(self.offsets, self.strides, strict=True)):
            if offset.as_const() == 0 or not step:
                continue
            able = [axis for axis, stride in enumerate(strides) if stride and step % stride == 0]
            if not able:
                raise WrongValue.here(
                    f"{what}: no axis is left that could carry its offset {offset}",
                    "keep an axis of 1 for it",
                )
            axis = max((strides[axis], axis == origin, sizes[axis], axis) for axis in able)[-1]
            offsets[axis] += offset * (step // strides[axis])
        return Pattern(tuple(offsets), sizes, strides)


def stretches_to(shape: Sequence[int], target: Sequence[int]) -> bool:
    """Whether NumPy would broadcast `shape` to `target`."""
    aligned = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(extent in (1, wanted) for extent, wanted in aligned)
