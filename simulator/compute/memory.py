"""Memrefs at run time: a flat buffer, and an offset, sizes and strides into it.

Bounds are those of the buffer, not of the view or of one dimension. Programs that pass on hardware read
whole vectors through narrower subviews.
"""

from __future__ import annotations

import math
import operator
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from herdsim.simulator.compute.fault import Fault
from herdsim.simulator.limits import MAX_BUFFER_BYTES
from herdsim.simulator.program.code import CoreInstruction, ValueType
from herdsim.simulator.program.dtypes import Array, numpy_dtype
from herdsim.simulator.program.views import GEOMETRY, Geometry, row_major

Shape = tuple[int, ...]

_MAX_KEPT_ARRAYS = 8192
_MAX_KEPT_BYTES = 256 << 20
_MAX_CACHE_ENTRIES = 4096


class Buffer:
    __slots__ = ("end", "flat", "name", "start")

    def __init__(self, flat: Array, name: str) -> None:
        self.flat = flat
        self.name = name
        self.start: int = flat.ctypes.data
        self.end = self.start + flat.nbytes

    def overlaps(self, other: Buffer) -> bool:
        return self.start < other.end and other.start < self.end

    def window(self, offset: int, shape: Shape, strides: Shape) -> Array:
        """A view, in elements. Raises ValueError if it leaves the buffer."""
        flat, size = self.flat, self.flat.itemsize
        if 0 in shape:
            return np.empty(shape, flat.dtype)
        if not 0 <= offset < flat.size:
            raise ValueError(offset)
        return np.ndarray(shape, flat.dtype, flat, offset * size, [stride * size for stride in strides])


class Ref:
    """One memref. Two are equal only if they are the same object, which makes them cheap keys for a cache.

    While loops are evaluated whole, `offset` may be an array with an entry for each trip.
    """

    __slots__ = ("_array", "buffer", "offset", "shape", "strides")

    def __init__(self, buffer: Buffer, offset: Any, shape: Shape, strides: Shape) -> None:
        self.buffer = buffer
        self.offset = offset
        self.shape = shape
        self.strides = strides
        self._array: Array | None = None

    def array(self, verb: str = "accessed") -> Array:
        if self._array is None:
            self._array = self.window([0] * len(self.shape), self.shape, range(len(self.shape)), verb)
        return self._array

    def address(self, indices: Sequence[Any]) -> Any:
        address = self.offset
        for index, stride in zip(indices, self.strides, strict=True):
            address = address + index * stride
        return address

    def lane_strides(self, dims: Sequence[int]) -> Shape:
        return tuple([self.strides[dim] if dim >= 0 else 0 for dim in dims])

    def window(self, indices: Sequence[int], shape: Shape, dims: Sequence[int], verb: str) -> Array:
        """The elements of a vector that starts at `indices` and runs along `dims`."""
        try:
            return self.buffer.window(self.address(indices), shape, self.lane_strides(dims))
        except (ValueError, TypeError, OverflowError):
            last = list(indices)
            for size, dim in zip(shape, dims, strict=True):
                if dim >= 0:
                    last[dim] += size - 1
            inside = 0 <= self.address(indices) < self.buffer.flat.size
            raise self.out_of_bounds(last if inside else indices, verb) from None

    def out_of_bounds(self, indices: Sequence[int], verb: str) -> Fault:
        address, name = self.address(indices), self.buffer.name or "a buffer"
        terms = [f"{index}*{stride}" for index, stride in zip(indices, self.strides, strict=True)]
        arithmetic = (
            " + ".join(([f"{self.offset} (the view's offset)"] if self.offset else []) + terms) or "0"
        )
        lines = [
            f"element {address} of {name} is {verb}, but it has {self.buffer.flat.size} elements",
            f"the indices {list(indices)} give {arithmetic} = {address}",
        ]
        for dim, (index, size) in enumerate(zip(indices, self.shape, strict=True)):
            if not 0 <= index < size:
                lines.append(f"dimension {dim} has size {size}, and its index is {index}")
        return Fault(
            "out-of-bounds", "\n".join(lines), "check the loop bounds and offsets against the buffer's shape"
        )


class _Exported(np.ndarray[Any, Any]):
    """A memref that leaves a routine. It remembers its buffer, for the routine that it enters next."""

    ref: Ref | None = None


def export(ref: Ref) -> Array:
    array = ref.array().view(_Exported)
    array.ref = ref
    return array


def extent(shape: Shape, strides: Shape) -> tuple[int, int]:
    """The lowest and the highest offset from the first element."""
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(reach for reach in reaches if reach < 0), sum(reach for reach in reaches if reach > 0)


def ref_of(array: Array, name: str = "") -> Ref:
    if isinstance(array, _Exported) and array.ref is not None:
        return array.ref
    if array.flags.c_contiguous:
        return Ref(Buffer(np.asarray(array).reshape(-1), name), 0, array.shape, row_major(array.shape))
    strides = tuple(stride // array.itemsize for stride in array.strides)
    low, high = extent(array.shape, strides)
    lowest = array[tuple(slice(-1, None) if stride < 0 else slice(1) for stride in strides)]
    raw = np.lib.stride_tricks.as_strided(
        lowest.view(f"u{array.itemsize}"), (high - low + 1,), (array.itemsize,)
    )
    return Ref(Buffer(raw.view(array.dtype), name), -low, array.shape, strides)


def allocate(shape: Shape, dtype: str, name: str, *, with_data: bool) -> Ref:
    element = numpy_dtype(dtype)
    if min(shape, default=0) < 0:
        raise Fault("out-of-bounds", f"{name or 'a buffer'} is allocated with the sizes {list(shape)}")
    if (size_bytes := math.prod(shape) * element.itemsize) > MAX_BUFFER_BYTES:
        raise Fault(
            "limit", f"{name or 'a buffer'} takes {size_bytes} bytes, and the limit is {MAX_BUFFER_BYTES}"
        )
    return ref_of(
        np.zeros(shape, element) if with_data else np.broadcast_to(np.zeros((), element), shape), name
    )


class Cache(dict[Any, Any]):
    def keep(self, key: Any, value: Any) -> Any:
        if len(self) >= _MAX_CACHE_ENTRIES:
            self.clear()
        self[key] = value
        return value


class Caches:
    """The caches of one routine that hold on to buffers. They are emptied together when those grow large."""

    def __init__(self) -> None:
        self._caches: list[Cache] = []
        self._arrays = self._bytes = 0

    def new(self) -> Cache:
        self._caches.append(Cache())
        return self._caches[-1]

    def admit(self, ref: Ref) -> Ref:
        if self._arrays > _MAX_KEPT_ARRAYS or self._bytes > _MAX_KEPT_BYTES:
            self._arrays = self._bytes = 0
            for cache in self._caches:
                cache.clear()
        self._arrays += 1
        self._bytes += ref.buffer.flat.nbytes
        return ref


def geometry(values: Sequence[Any]) -> tuple[Any, ...]:
    """Memrefs and integers without the identity of their buffers, but with how those overlap."""
    key: list[Any] = []
    buffers: list[Buffer] = []
    for value in values:
        if isinstance(value, Ref):
            own = value.buffer
            shared = [(i, b is own, b.start - own.start) for i, b in enumerate(buffers) if b.overlaps(own)]
            buffers.append(own)
            value = (value.offset, value.shape, value.strides, own.flat.size, *shared)
        key.append(value)
    return tuple(key)


def _even_groups(old: Shape, new: Shape) -> list[list[int]]:
    """The groups of a `regroup` that states none, as in the first saved format: the finest that both shapes allow."""
    products = [list(accumulate(shape, operator.mul)) for shape in (old, new)]
    ends = sorted({*products[0]} & {*products[1]})
    return [[bisect_left(ends, product) for product in side] for side in products]


def _check_regroup(source: Ref, shape: Shape, groups: Sequence[int]) -> None:
    if math.prod(shape) != math.prod(source.shape) or min(shape, default=0) < 0:
        raise Fault("size-mismatch", f"a memref of shape {list(source.shape)} is reshaped to {list(shape)}")
    dims = [dim for dim in zip(groups, source.shape, source.strides, strict=True) if dim[1] != 1]
    if 0 not in shape and any(a[0] == b[0] and a[2] != b[1] * b[2] for a, b in pairwise(dims)):
        message = f"a view with strides {list(source.strides)} cannot take the shape {list(shape)}"
        raise Fault("size-mismatch", message, "copy it into a buffer of its own first")


def _retyped(source: Buffer, start: int, dtype: str, shape: Shape, strides: Shape) -> Ref:
    """The bytes of a buffer as another type. They are a buffer of their own, since offsets count from `start`."""
    element, raw = numpy_dtype(dtype), source.flat
    if not raw.flags.writeable and raw.size == 1:  # A stand-in for a buffer, in a run without data.
        return allocate(shape, dtype, source.name, with_data=False)
    if start < 0:
        raise Fault("out-of-bounds", f"a view starts at byte {start} of {source.name or 'a buffer'}")
    end = start + max(raw.size - start, 0) // element.itemsize * element.itemsize
    return Ref(Buffer(raw[start:end].view(element), source.name), 0, shape, strides)


def derive(instruction: CoreInstruction, result: ValueType, source: Ref, numbers: Sequence[Any]) -> Any:
    """The result of a view or a query."""
    opcode, attributes = instruction.opcode, instruction.attributes
    if opcode == "offset":
        return source.offset
    if opcode not in GEOMETRY:
        if not 0 <= numbers[0] < len(source.shape):
            raise Fault(
                "out-of-bounds", f"a memref of rank {len(source.shape)} has no dimension {numbers[0]}"
            )
        return (source.shape if opcode == "size" else source.strides)[numbers[0]]
    if opcode == "regroup":
        attributes = attributes or tuple(_even_groups(source.shape, tuple(numbers)))
        _check_regroup(source, tuple(numbers), attributes[0])
    whole = Geometry(0, source.shape, source.strides)
    shift, shape, strides = GEOMETRY[opcode](whole, numbers, attributes, operator.add, operator.mul)
    if min(shape, default=0) < 0:
        raise Fault(
            "out-of-bounds", f"a {'subview' if opcode == 'subview' else 'view'} has the sizes {list(shape)}"
        )
    if opcode == "view":
        return _retyped(source.buffer, source.offset + shift, result.dtype, shape, strides)
    buffer = (
        Buffer(source.buffer.flat.view(np.int8), source.buffer.name) if opcode == "bytes" else source.buffer
    )
    return Ref(buffer, source.offset + shift, shape, strides)
