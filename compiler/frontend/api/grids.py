"""Iteration spaces: the ranges that a launch, a segment or a herd is given."""

import gc
import itertools
from typing import Any

from herdsim.compiler.frontend.api.errors import NotOffered, WrongType, WrongValue, extents, kind_of

_AS_LIST = "pass a list of ranges, as in [range(0, M, tile_m), range(0, N, tile_n)]"


def _pools(product: itertools.product) -> tuple[tuple[Any, ...], ...]:
    """What a product was made from, without using it up: it may serve several herds.

    The garbage collector is asked because pickling, the other way in, is gone from Python 3.14.
    """
    for held in gc.get_referents(product):
        if isinstance(held, tuple) and held and all(isinstance(pool, tuple) for pool in held):
            return held
    raise WrongType.here("this itertools.product has no axes", _AS_LIST)


def _as_range(offsets: tuple[Any, ...]) -> range:
    """One axis of a product, which keeps only the values of the range that it was given."""
    if not all(hasattr(offset, "__index__") for offset in offsets):
        raise WrongType.here(f"an axis of a grid must hold integers, not {offsets[:3]}", _AS_LIST)
    if not offsets or offsets[0]:
        return range(offsets[0], offsets[-1] + 1) if offsets else range(0)
    if len(offsets) == 1:
        raise WrongValue.here("an axis of one tile loses its tile size in an itertools.product", _AS_LIST)
    step = offsets[1]
    if not step or offsets != tuple(axis := range(0, len(offsets) * step, step)):
        raise WrongValue.here(f"the axis that begins {list(offsets[:4])} is not evenly spaced", _AS_LIST)
    return axis


def _check_axis(axis: range) -> None:
    if axis.start:
        raise NotOffered.here(
            f"the axis starts at {axis.start}, but a body receives tile numbers, which count from 0",
            "start the range at 0, and add the offset in the body",
        )
    if not axis:
        raise WrongValue.here(f"the axis {axis} is empty")
    if left_over := axis.stop % axis.step:
        raise WrongValue.here(
            f"{axis} ends with a partial tile of {left_over}", f"use a tile size that divides {axis.stop}"
        )


def parse_grid(grid: Any, kind: str) -> list[range]:
    """The axes of a range, a list of ranges or an `itertools.product` of ranges."""
    if isinstance(grid, itertools.product):
        axes = [_as_range(pool) for pool in _pools(grid)]
    else:
        axes = list(grid) if isinstance(grid, list | tuple) else [grid]
    for axis in axes:
        if not isinstance(axis, range):
            raise WrongType.here(
                f"the grid of a {kind} is made of ranges, but holds {kind_of(axis)}", _AS_LIST
            )
        _check_axis(axis)
    if len(axes) > 2 or (kind == "herd" and not axes):
        raise NotOffered.here(
            f"the grid of a {kind} has one or two axes, not {len(axes)}", "use air.sequential for any others"
        )
    return axes


def fold(grid: tuple[int, ...], shape: Any, limits: tuple[int, ...]) -> tuple[int, ...]:
    """The cores for a grid of tiles: `shape`, or else on each axis the largest divisor within its limit."""
    if shape is None:
        pairs = zip(grid, limits, strict=True)
        return tuple(max(n for n in range(1, limit + 1) if tiles % n == 0) for tiles, limit in pairs)
    cores = extents(shape, "shape=")
    if len(cores) != len(grid) or any(tiles % n for tiles, n in zip(grid, cores, strict=True)):
        raise WrongValue.here(
            f"a grid of {grid} tiles cannot be shared evenly among shape={cores} cores",
            "give one extent for each axis of the grid, that divides it",
        )
    return cores
