"""What each view instruction of core code makes of the sizes and strides of its source.

The compiler follows views with expressions, and the evaluators with integers or with arrays of them. So each
function here is given the addition and the multiplication to use.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

Numbers = Sequence[Any]
Binary = Callable[[Any, Any], Any]


class Geometry(NamedTuple):
    """`shift` is the distance from the source's first element to the view's, in elements of the source."""

    shift: Any
    sizes: tuple[Any, ...]
    strides: tuple[Any, ...]


def row_major(sizes: Numbers, mul: Binary = operator.mul) -> tuple[Any, ...]:
    return tuple([reduce(mul, sizes[dim + 1 :], 1) for dim in range(len(sizes))])


def _subview(source: Geometry, numbers: Numbers, kept: Numbers, add: Binary, mul: Binary) -> Geometry:
    rank = len(source.sizes)
    return Geometry(
        reduce(add, map(mul, numbers[:rank], source.strides), 0),
        tuple([numbers[rank + dim] for dim in kept]),
        tuple([mul(numbers[2 * rank + dim], source.strides[dim]) for dim in kept]),
    )


def _regroup(source: Geometry, sizes: Numbers, groups: Numbers, _: Binary, mul: Binary) -> Geometry:
    """`groups` numbers the dimensions of the source, and then those of the view. Each group is one even run."""
    steps: dict[int, Any] = {}
    for group, size, stride in zip(groups[0], source.sizes, source.strides, strict=True):
        if size != 1 or group not in steps:
            steps[group] = stride
    strides = []
    for group, size in zip(groups[1][::-1], sizes[::-1], strict=True):
        strides.append(steps.get(group, 1))
        steps[group] = mul(size, strides[-1])
    return Geometry(0, tuple(sizes), tuple(strides[::-1]))


def _reinterpret(_: Geometry, numbers: Numbers, *__: object) -> Geometry:
    rank = len(numbers) // 2
    return Geometry(numbers[0], tuple(numbers[1 : 1 + rank]), tuple(numbers[1 + rank :]))


def _view(_: Geometry, numbers: Numbers, __: Numbers, ___: Binary, mul: Binary) -> Geometry:
    return Geometry(numbers[0], tuple(numbers[1:]), row_major(numbers[1:], mul))


def _permute(source: Geometry, _: Numbers, dims: Numbers, *__: object) -> Geometry:
    sizes, strides = source.sizes, source.strides
    return Geometry(0, tuple([sizes[dim] for dim in dims]), tuple([strides[dim] for dim in dims]))


# Each takes the source, the instruction's other operands, its attributes, and the addition and multiplication.
GEOMETRY: dict[str, Callable[[Geometry, Numbers, Numbers, Binary, Binary], Geometry]] = {
    "subview": _subview,
    "regroup": _regroup,
    "reinterpret": _reinterpret,
    "view": _view,
    "permute": _permute,
    "bytes": lambda source, *_: source,
}
