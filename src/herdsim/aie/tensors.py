"""The host's buffers. A tensor is a NumPy array that a dispatch reads and writes in place."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from ml_dtypes import bfloat16
from numpy.typing import NDArray

from herdsim.compiler.frontend.builders.errors import View, misuse, wrong
from herdsim.compiler.frontend.iron.calls import accepts, flattened

_PLACES = ("npu", "cpu")


class Tensor(View):
    """The host and the NPU share one memory, so `device` only says who was last given the data."""

    @accepts(ignored="flags group_id xrt_device")
    def __init__(self, shape_or_data: Any, dtype: Any = np.uint32, device: str | None = "npu") -> None:
        if isinstance(shape_or_data, tuple):
            self.data: NDArray[Any] = np.zeros(shape_or_data, dtype)
        else:
            self.data = np.array(shape_or_data, dtype, order="C")
        self.dtype = dtype
        self.to(device or "npu")

    shape = property(lambda self: self.data.shape)
    size = property(lambda self: self.data.size)
    nbytes = property(lambda self: self.data.nbytes)
    element_size = property(lambda self: self.data.itemsize)
    _data = property(lambda self: self.data)

    def to(self, target_device: str) -> Self:
        if target_device not in _PLACES:
            raise wrong("a tensor's device", '"npu" or "cpu"', target_device)
        self.device = target_device
        return self

    def _sync_to_device(self) -> None:
        """There is nothing to copy."""

    _sync_from_device = _sync_to_device

    def numpy(self) -> NDArray[Any]:
        return self.data

    def numel(self) -> int:
        return self.data.size

    def fill_(self, value: Any) -> None:
        self.data.fill(value)

    @contextmanager
    def mutate(self) -> Iterator[NDArray[Any]]:
        yield self.data

    overwrite = mutate

    def subview(self, offset: int, shape: Any, dtype: Any = None) -> Self:
        """A tensor that shares the memory from the byte `offset` on."""
        part = type(self)((0,), self.dtype if dtype is None else dtype, self.device)
        sizes = flattened(shape)
        end = offset + math.prod(sizes) * part.element_size
        if not 0 <= offset <= end <= self.nbytes:
            raise misuse(f"the bytes from {offset:,} to {end:,} are not inside a tensor of {self.nbytes:,}")
        part.data = bytes_of(self.data)[offset:end].view(part.dtype).reshape(sizes)
        return part

    def to_torch(self) -> Any:
        import torch

        if self.data.dtype == bfloat16:
            return torch.from_numpy(self.data.view(np.uint16)).view(torch.bfloat16)
        return torch.from_numpy(self.data)

    torch_view = to_torch

    @classmethod
    def from_torch(cls, torch_tensor: Any, device: str | None = None) -> Self:
        import torch

        plain = torch_tensor.detach().cpu().contiguous()
        array = (
            plain.view(torch.uint16).numpy().view(bfloat16)
            if plain.dtype == torch.bfloat16
            else plain.numpy()
        )
        return cls(array, array.dtype, device)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.data, dtype, copy=copy or None)

    def __getitem__(self, index: Any) -> Any:
        return self.data[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self.data[index] = value

    def __len__(self) -> int:
        return len(self.data)

    def __repr__(self) -> str:
        return f"tensor({np.array2string(self.data, separator=', ')}, device={self.device!r})"

    def _describe(self) -> str:
        return "a tensor"


def bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    return array.reshape(-1).view(np.uint8)


def _holding(values: Any, dtype: Any, device: str | None = None, out: Tensor | None = None) -> Tensor:
    if out is None:
        return Tensor(np.asarray(values), dtype, device)
    if out.shape != np.shape(values) or out.data.dtype != dtype:
        raise misuse(f"`out` must have the shape {np.shape(values)} and the type {np.dtype(dtype)}")
    out[...] = values
    return out


@accepts()
def tensor(shape_or_data: Any, dtype: Any = None, device: str | None = None) -> Tensor:
    """A copy of some data, or zeros for a shape. An array keeps its type unless it is given another."""
    if not isinstance(shape_or_data, np.ndarray):
        return Tensor(shape_or_data, np.uint32 if dtype is None else dtype, device)
    return Tensor(shape_or_data, shape_or_data.dtype.type if dtype is None else dtype, device)


@accepts()
def full(size: Any, fill_value: Any, *, out: Any = None, dtype: Any = None, device: Any = None) -> Tensor:
    dtype = np.float32 if dtype is None else dtype
    return _holding(np.full(flattened(size), fill_value, dtype), dtype, device, out)


def zeros(*size: Any, **options: Any) -> Tensor:
    return full(size, 0, **options)


def ones(*size: Any, **options: Any) -> Tensor:
    return full(size, 1, **options)


@accepts()
def zeros_like(other: Any, dtype: Any = None, device: str | None = None) -> Tensor:
    return Tensor(tuple(other.shape), other.dtype if dtype is None else dtype, device or other.device)


@accepts()
def arange(
    start: Any = 0,
    end: Any = None,
    step: Any = 1,
    *,
    shape: Any = None,
    out: Any = None,
    dtype: Any = None,
    device: Any = None,
) -> Tensor:
    bounds = (0, start, step) if end is None else (start, end, step)
    if dtype is None:
        dtype = np.float32 if any(isinstance(bound, float) for bound in bounds) else np.int64
    return _holding(np.arange(*bounds, dtype=dtype).reshape(shape or -1), dtype, device, out)


@accepts()
def randint(
    low: int,
    high: int,
    size: Any,
    *,
    out: Any = None,
    dtype: Any = None,
    device: Any = None,
    generator: Any = None,
) -> Tensor:
    """Drawn from NumPy's global state, unless there is a `generator`."""
    dtype = np.int64 if dtype is None else dtype
    draw = np.random.randint if generator is None else generator.integers
    return _holding(draw(low, high, size=size, dtype=dtype), dtype, device, out)


@accepts()
def rand(*size: Any, out: Any = None, dtype: Any = None, device: Any = None, generator: Any = None) -> Tensor:
    """Uniform from 0 to just under 1, also after rounding to `dtype`."""
    dtype = np.float32 if dtype is None else dtype
    values = (np.random if generator is None else generator).uniform(0.0, 1.0, flattened(size)).astype(dtype)
    if values.dtype.kind not in "iu":
        one = np.ones((), dtype)
        values = np.minimum(values, np.nextafter(one, np.zeros_like(one)))
    return _holding(values, dtype, device, out)


FACTORIES: dict[str, Any] = {
    maker.__name__: maker for maker in (full, zeros, ones, zeros_like, arange, randint, rand)
}
for _name, _maker in FACTORIES.items():
    setattr(Tensor, _name, staticmethod(_maker))
