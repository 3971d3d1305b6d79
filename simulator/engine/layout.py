"""How the bytes of a transfer, or of a core's operand, lie in their buffer."""

import math

import numpy as np

from herdsim.simulator.program import dtypes, patterns
from herdsim.simulator.program.descriptors import Chain
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.patterns import Dims


class Layout:
    """A walk over bytes, relative to an address. It reaches from `low` to `high`, and visits the set `cells`."""

    __slots__ = ("cells", "high", "low", "padding", "revisits", "shape", "size_bytes", "strides")

    def __init__(self, dims: Dims, padding: tuple[tuple[int, int], ...] = ()) -> None:
        self.shape = tuple(size for size, _ in dims)
        self.strides = tuple(stride for _, stride in dims)
        self.padding = padding
        self.size_bytes = (
            math.prod(map(sum, zip(self.shape, map(sum, padding), strict=True)))
            if padding
            else math.prod(self.shape)
        )
        self.low, self.high = patterns.extent(dims)
        self.cells = patterns.as_set(dims)
        nested = all(
            stride > patterns.extent(self.cells[i + 1 :])[1] for i, (_, stride) in enumerate(self.cells)
        )
        self.revisits = not nested or patterns.count(self.cells) < patterns.count(dims)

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

    def view(self, flat: Array, address: int) -> Array:
        return np.ndarray(self.shape, flat.dtype, flat, address if self.size_bytes else 0, self.strides)

    def gather(self, view: Array, fill: int = 0) -> Array:
        """The bytes in the order that they are sent. This may alias the buffer."""
        return (np.pad(view, self.padding, constant_values=fill) if self.padding else view).reshape(-1)

    def scatter(self, flat: Array, address: int, data: Array) -> None:
        if self.revisits:
            # NumPy may reorder the axes of a strided assignment, and here the last write has to win.
            flat[patterns.addresses(tuple(zip(self.shape, self.strides, strict=True)), address)] = data
        else:
            self.view(flat, address)[...] = data.reshape(self.shape)
