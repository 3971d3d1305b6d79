"""Element types, by their MLIR names: `i8`, `ui8`, `bf16`, `index` and so on."""

import functools
from typing import Any

import numpy as np

from herdsim.simulator.diagnostics import error

Array = np.ndarray[Any, np.dtype[Any]]

_FLOAT_BITS = {"f16": 16, "bf16": 16, "f32": 32, "f64": 64}


def is_float(dtype: str) -> bool:
    return dtype in _FLOAT_BITS


@functools.cache
def bits(dtype: str) -> int:
    if dtype == "index":
        return 64
    if dtype in _FLOAT_BITS:
        return _FLOAT_BITS[dtype]
    prefix, _, width = dtype.partition("i")
    if prefix in ("", "s", "u") and width.isdecimal() and 0 < int(width) <= 64:
        return int(width)
    raise error("unsupported", f"the element type {dtype} is not modelled")


@functools.cache
def itemsize(dtype: str) -> int:
    """Bytes for one element in an array. An integer of odd width takes the next size up."""
    return next(size for size in (1, 2, 4, 8) if bits(dtype) <= 8 * size)


@functools.cache
def numpy_dtype(dtype: str) -> np.dtype[Any]:
    if dtype == "bf16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    if dtype == "i1":
        return np.dtype(np.bool_)
    kind = "f" if is_float(dtype) else "u" if dtype.startswith("u") else "i"
    return np.dtype(f"{kind}{itemsize(dtype)}")
