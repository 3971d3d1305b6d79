"""How the bytes of a transfer, or of a core's operand, lie in their buffer."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from herdsim.simulator.program import dtypes, patterns
from herdsim.simulator.program.descriptors import Chain
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.model import View
from herdsim.simulator.program.patterns import Dims


def dims_of(view: View, given: tuple[int, ...]) -> Dims:
    """A view's sizes and strides, which are `given` one after the other unless they are constants."""
    numbers: Any = given or (*view.sizes, *view.strides)
    return tuple(zip(numbers[: len(view.sizes)], numbers[len(view.sizes) :], strict=True))


class Form(NamedTuple):
    """The type, the shape and the strides of a NumPy view."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def packed(self) -> "Form":
        """The same elements, one after the other."""
        size = self.dtype.itemsize
        return self._replace(
            strides=tuple(size * math.prod(self.shape[i + 1 :]) for i in range(len(self.shape)))
        )


class Layout:
    """A walk over bytes, relative to an address. It reaches from `low` to `high`, and visits the set `cells`.

    `last_pass` is the walk without the dimensions that only repeat it from outside.
    """

    def __init__(self, dims: Dims, padding: tuple[tuple[int, int], ...] = ()) -> None:
        self.shape = tuple(size for size, _ in dims)
        self.strides = tuple(stride for _, stride in dims)
        self.padding, self.is_contiguous = padding, self.strides == (1,)
        self.size_bytes = patterns.padded_count(dims, padding) if padding else math.prod(self.shape)
        self.low, self.high = patterns.extent(dims)
        self.cells = patterns.as_set(dims)
        nested = all(
            stride > patterns.extent(self.cells[i + 1 :])[1] for i, (_, stride) in enumerate(self.cells)
        )
        self.revisits = not nested or patterns.count(self.cells) < patterns.count(dims)
        repeats = len(dims) > 1 and dims[0][0] > 1 and not dims[0][1] and not padding
        self.last_pass: Layout = Layout(dims[1:]).last_pass if repeats else self

    @staticmethod
    def of_descriptors(chain: Chain) -> "Layout":
        """The walk that a DMA channel makes when it executes a chain."""
        if not chain.body:
            return Layout(((0, 1),))
        first, word = chain.body[0], chain.word_bytes
        # A body of several descriptors is one contiguous run, cut to the length field.
        walk = first.walk if len(chain.body) == 1 else ((sum(part.length for part in chain.body), 1),)
        if not first.padding:
            return Layout(patterns.in_bytes((*chain.loops, *walk), word))
        dims = (*((size, step * word) for size, step in (*chain.loops, *walk)), (word, 1))
        return Layout(dims, (*((0, 0),) * (len(dims) - len(first.padding) - 1), *first.padding, (0, 0)))

    @staticmethod
    def of_elements(dims: Dims, dtype: str) -> "Layout":
        """One dimension for each of the operand's, and a last one for the bytes of an element."""
        itemsize = dtypes.itemsize(dtype)
        return Layout((*((size, stride * itemsize) for size, stride in dims), (itemsize, 1)))

    @functools.cached_property
    def form(self) -> Form:
        """Each run of a strided walk is one element, because NumPy copies short rows of bytes several times slower."""
        if len(self.shape) < 2 or self.strides[-1] != 1 or self.padding or not self.size_bytes:
            return Form(np.dtype(np.uint8), self.shape, self.strides)
        return Form(np.dtype(f"V{self.shape[-1]}"), self.shape[:-1], self.strides[:-1])

    def matches(self, other: "Layout") -> bool:
        """Whether one assignment copies between this walk and another with as many bytes."""
        return self.shape == other.shape or self.is_contiguous or other.is_contiguous

    def forms_with(self, source: "Layout") -> tuple[Form, Form]:
        """Forms of this walk and of one that it `matches`, which have the same shape and type."""
        if self.shape == source.shape:
            return self.form, source.form
        if self.is_contiguous:
            return source.form.packed(), source.form
        return self.form, self.form.packed()

    def view(self, flat: Array, address: int) -> Array:
        return np.ndarray(self.shape, flat.dtype, flat, address if self.size_bytes else 0, self.strides)

    def gather(self, view: Array, fill: int = 0) -> Array:
        """The bytes in the order that they are sent. This may alias the buffer."""
        if self.padding:
            return np.pad(view, self.padding, constant_values=fill).reshape(-1)
        if self.is_contiguous or len(self.form.shape) == view.ndim:
            return view.reshape(-1)
        return view.view(self.form.dtype).ravel().view(view.dtype)

    def gather_part(self, view: Array, start: int, stop: int, fill: int = 0) -> Array:
        """`gather(view)[start:stop]`, without building the rest."""
        padding = self.padding[len(self.shape) - view.ndim :]
        padded = any(map(any, padding))
        if view.ndim == 1 or (padded and any(padding[0])):
            return (np.pad(view, padding, constant_values=fill) if padded else view).reshape(-1)[start:stop]
        row = math.prod(size + sum(padding[i] if padded else ()) for i, size in enumerate(view.shape) if i)
        first, last = start // row, (stop - 1) // row
        if first >= last:
            return self.gather_part(view[first], start - first * row, stop - first * row, fill)
        rows = view[first + 1 : last]
        head = self.gather_part(view[first], start - first * row, row, fill)
        middle = (np.pad(rows, padding, constant_values=fill) if padded else rows).reshape(-1)
        return np.concatenate([head, middle, self.gather_part(view[last], 0, stop - last * row, fill)])

    def addresses(self, address: int) -> Array:
        """Every byte that the walk visits, in order."""
        return patterns.addresses(tuple(zip(self.shape, self.strides, strict=True)), address)

    def scatter(self, flat: Array, address: int, data: Array) -> None:
        if self.revisits:
            # NumPy may reorder the axes of a strided assignment, and here the last write has to win.
            flat[self.addresses(address)] = data
        else:
            self.view(flat, address)[...] = data.reshape(self.shape)
