"""Access patterns, which give the order in which a transfer visits a host buffer, and the tilers that make them."""

from __future__ import annotations

import itertools
import math
from collections import UserList
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from herdsim.compiler.frontend.builders.errors import View, as_int, as_ints, expect, misuse
from herdsim.compiler.frontend.iron.calls import accepts, refused

_Counts = NDArray[np.int32]
_Dimension = tuple[int, int]
"""A size and its stride."""


def _tensor_dims(given: Any) -> list[int]:
    """A tensor's sizes. A vector counts as one row."""
    dims = list(as_ints(given, "a tensor's sizes"))
    if min(dims, default=0) < 1:
        raise misuse(f"a tensor needs sizes of at least 1, and is given {dims}")
    return [1, *dims] if len(dims) == 1 else dims


class _Accesses:
    """What can be told from the addresses that are visited."""

    tensor_dims: list[int]

    def _addresses(self) -> NDArray[np.int64]:
        raise NotImplementedError

    def access_order(self) -> _Counts:
        """For each element, the number of the last access to it, or -1."""
        order, addresses = np.full(math.prod(self.tensor_dims), -1, np.int32), self._addresses()
        np.maximum.at(order, addresses, np.arange(addresses.size, dtype=np.int32))
        return order.reshape(self.tensor_dims)

    def access_count(self) -> _Counts:
        counts = np.bincount(self._addresses(), minlength=math.prod(self.tensor_dims))
        return counts.astype(np.int32).reshape(self.tensor_dims)

    def accesses(self) -> tuple[_Counts, _Counts]:
        return self.access_order(), self.access_count()

    @accepts(ignored="show_arrows show_plot")
    def visualize(
        self, *, title: str | None = None, file_path: Any = None, plot_access_count: bool = False
    ) -> None:
        """Save a picture of the order of the accesses, if there is a `file_path`. No window is opened."""
        if file_path is None:
            return
        from matplotlib.figure import Figure

        maps: dict[str, Any] = {"order of the last access": np.ma.masked_less(self.access_order(), 0)}
        if plot_access_count:
            maps["number of accesses"] = self.access_count()
        figure = Figure(figsize=(6, 4 * len(maps)), layout="constrained")
        figure.suptitle(title or "", parse_math=False)
        for axes, label in zip(figure.subplots(len(maps), squeeze=False).flat, maps, strict=True):
            image = axes.imshow(
                maps[label].reshape(-1, self.tensor_dims[-1]), aspect="auto", interpolation="none"
            )
            axes.set(xlabel="column", ylabel="row")
            figure.colorbar(image, label=label)
        figure.savefig(file_path)


class TensorAccessPattern(_Accesses, View):
    """An offset, and a size and a stride for each dimension, outermost first. All count elements."""

    @accepts()
    def __init__(self, tensor_dims: Any, offset: int, sizes: Any, strides: Any) -> None:
        self.tensor_dims, self.offset = _tensor_dims(tensor_dims), as_int(offset, "`offset`", 0)
        self._sizes, self._strides = list(as_ints(sizes, "`sizes`")), list(as_ints(strides, "`strides`"))
        if self.offset >= math.prod(self.tensor_dims):
            raise misuse(
                f"the offset {self.offset:,} is outside a tensor of {math.prod(self.tensor_dims):,} elements"
            )
        if not self._sizes or len(self._sizes) != len(self._strides):
            raise misuse(f"a pattern has {len(self._sizes)} sizes and {len(self._strides)} strides")
        if min(self._sizes) < 1 or min(self._strides) < 0:
            raise misuse(
                f"sizes start at 1 and strides at 0, and this pattern has {self._sizes} and {self._strides}"
            )
        unused = len(list(itertools.takewhile(lambda size: size == 1, self._sizes[:-1])))
        self._strides[:unused] = [0] * unused

    sizes = property(lambda self: list(self._sizes))
    strides = property(lambda self: list(self._strides))
    transformation_dims = property(lambda self: list(zip(self._sizes, self._strides, strict=True)))

    def _addresses(self) -> NDArray[np.int64]:
        addresses = np.array([self.offset], np.int64)
        for size, stride in self.transformation_dims:
            addresses = np.add.outer(addresses, stride * np.arange(size)).reshape(-1)
        return addresses % math.prod(self.tensor_dims)

    def access_generator(self) -> Iterator[int]:
        return iter(self._addresses().tolist())

    def compare_access_orders(self, other: TensorAccessPattern) -> bool:
        return np.array_equal(self._addresses(), expect(other, TensorAccessPattern, "the other")._addresses())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorAccessPattern) and vars(self) == vars(other)

    def __repr__(self) -> str:
        parts = f"offset={self.offset}, sizes={self._sizes}, strides={self._strides}"
        return f"TensorAccessPattern({self.tensor_dims}, {parts})"


class TensorAccessSequence(_Accesses, UserList[TensorAccessPattern]):
    """Patterns over one tensor. Each part is fixed, or comes from a function of the step and its last value."""

    @accepts()
    def __init__(
        self,
        tensor_dims: Any,
        num_steps: int,
        offset: Any = None,
        sizes: Any = None,
        strides: Any = None,
        offset_fn: Callable[[int, Any], Any] | None = None,
        sizes_fn: Callable[[int, Any], Any] | None = None,
        strides_fn: Callable[[int, Any], Any] | None = None,
    ) -> None:
        super().__init__()
        self.tensor_dims = _tensor_dims(tensor_dims)
        parts, rules = [offset, sizes, strides], (offset_fn, sizes_fn, strides_fn)
        for step in range(as_int(num_steps, "`num_steps`", 0)):
            parts = [rule(step, last) if rule else last for rule, last in zip(rules, parts, strict=True)]
            self.append(TensorAccessPattern(self.tensor_dims, *parts))

    @classmethod
    def from_taps(cls, taps: Sequence[TensorAccessPattern]) -> TensorAccessSequence:
        if not taps or any(tap.tensor_dims != taps[0].tensor_dims for tap in taps):
            raise misuse("a sequence needs one pattern or more, all over tensors of one shape")
        sequence = cls(taps[0].tensor_dims, 0)
        sequence.extend(taps)
        return sequence

    def __getitem__(self, index: Any) -> Any:
        return self.data[index]

    def _addresses(self) -> NDArray[np.int64]:
        return np.concatenate([np.zeros(0, np.int64), *(tap._addresses() for tap in self.data)])

    def compare_access_orders(self, other: TensorAccessSequence) -> bool:
        return len(self) == len(other) and all(map(TensorAccessPattern.compare_access_orders, self, other))

    animate = refused("animate", "is not modelled", "visualize() saves one picture of all the patterns")


def _groups_along(tiles: int, repeats: int, step: int) -> list[tuple[int, int]]:
    """The first tile and the number of tiles of each group, when a group takes `repeats` tiles `step` apart."""
    blocks = range(0, tiles, repeats * step)
    firsts = [first for block in blocks for first in range(block, min(block + step, tiles))]
    return [(first, min(repeats, len(range(first, tiles, step)))) for first in firsts]


def _pair(given: Any, what: str) -> list[int]:
    dims = _tensor_dims((1, 1) if given is None else given)
    if len(dims) != 2:
        raise misuse(f"{what} must have one or two entries, not {len(dims)}")
    return dims


class TensorTiler2D(View):
    """Cuts a matrix into tiles, and gives one pattern for each tile or for each group of tiles."""

    @staticmethod
    @accepts()
    def simple_tiler(
        tensor_dims: Any,
        tile_dims: Any = None,
        tile_col_major: bool = False,
        iter_col_major: bool = False,
        pattern_repeat: int = 1,
        prune_step: bool = True,
    ) -> TensorAccessSequence:
        tile = tensor_dims if tile_dims is None else tile_dims
        orders = tile_col_major, False, iter_col_major
        return TensorTiler2D.step_tiler(
            tensor_dims, tile, None, None, *orders, False, pattern_repeat, prune_step
        )

    @staticmethod
    @accepts()
    def group_tiler(
        tensor_dims: Any,
        tile_dims: Any,
        tile_group_dims: Any = None,
        tile_col_major: bool = False,
        tile_group_col_major: bool = False,
        iter_col_major: bool = False,
        pattern_repeat: int = 1,
        allow_partial: bool = False,
        prune_step: bool = True,
    ) -> TensorAccessSequence:
        """Groups of tiles that touch."""
        orders = tile_col_major, tile_group_col_major, iter_col_major
        rest = allow_partial, pattern_repeat, prune_step
        return TensorTiler2D.step_tiler(tensor_dims, tile_dims, tile_group_dims, None, *orders, *rest)

    @staticmethod
    @accepts()
    def step_tiler(
        tensor_dims: Any,
        tile_dims: Any,
        tile_group_repeats: Any,
        tile_group_steps: Any = None,
        tile_col_major: bool = False,
        tile_group_col_major: bool = False,
        iter_col_major: bool = False,
        allow_partial: bool = False,
        pattern_repeat: int = 1,
        prune_step: bool = True,
    ) -> TensorAccessSequence:
        """Groups that take `tile_group_repeats` tiles down and across, `tile_group_steps` tiles apart.

        With `prune_step`, tiles that continue one another share a dimension of the pattern.
        """
        shape, tile = _pair(tensor_dims, "`tensor_dims`"), _pair(tile_dims, "`tile_dims`")
        repeats, steps = (
            _pair(tile_group_repeats, "a group's size"),
            _pair(tile_group_steps, "a group's steps"),
        )
        for axis, name in enumerate(("rows", "columns")):
            span = tile[axis] * (1 if allow_partial else repeats[axis] * steps[axis])
            if shape[axis] % span:
                raise misuse(
                    f"the tensor's {shape[axis]} {name} do not divide into tiles or groups of {span}"
                )
        down, across = (
            _groups_along(shape[axis] // tile[axis], repeats[axis], steps[axis]) for axis in (0, 1)
        )
        groups = [(row, column) for row in down for column in across]
        if iter_col_major:
            groups = [(row, column) for column in across for row in down]
        pitches, patterns = (shape[1], 1), []
        for group in groups:
            within = [(tile[axis], pitches[axis]) for axis in (0, 1)]
            between = [(group[axis][1], steps[axis] * tile[axis] * pitches[axis]) for axis in (0, 1)]
            dims = _joined(
                between[::-1] if tile_group_col_major else between,
                within[::-1] if tile_col_major else within,
                prune_step and tile_col_major != tile_group_col_major,
                as_int(pattern_repeat, "`pattern_repeat`", 1),
            )
            offset = sum(group[axis][0] * tile[axis] * pitches[axis] for axis in (0, 1))
            patterns.append(TensorAccessPattern(shape, offset, *zip(*dims, strict=True)))
        return TensorAccessSequence.from_taps(patterns)


def _joined(
    between: list[_Dimension], within: list[_Dimension], may_merge: bool, repeats: int
) -> list[_Dimension]:
    """The four dimensions of a group: its repeats, the steps between its tiles, and the steps within one."""
    (count, step), (size, stride) = between[1], within[0]
    if may_merge and step == size * stride:
        between, within = between[:1], [(count * size, stride), within[1]]
    outer = [dimension for dimension in between if dimension[0] > 1]
    if len(outer) == 2 and repeats > 1:
        raise misuse(
            "this group takes all four dimensions of a pattern, which leaves none for `pattern_repeat`"
        )
    return [*[(repeats, 0), (1, 0)][: 2 - len(outer)], *outer, *within]
