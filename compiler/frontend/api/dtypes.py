"""Element types."""

from typing import Any

import numpy as np

from herdsim.compiler.frontend.api.errors import NotOffered, WrongType
from herdsim.compiler.frontend.builders.types import wrap_type
from herdsim.compiler.ir.types import ScalarType
from herdsim.simulator.program import dtypes


class DType:
    """An element type, and the number of lanes that whole-tile expressions use on it by default.

    `name` is MLIR's. With `np_dtype` None the NumPy type is looked up when first asked for, which spares
    integer kernels the import of ml_dtypes.
    """

    def __init__(
        self, name: str, np_dtype: Any, default_vector_width: int, is_float: bool, is_unsigned: bool = False
    ) -> None:
        self.name = name
        self.default_vector_width = default_vector_width
        self.is_float = is_float
        self.is_unsigned = is_unsigned
        self.element = ScalarType(name)
        self._np_dtype = np_dtype

    @property
    def np_dtype(self) -> Any:
        return self._np_dtype or dtypes.numpy_dtype(self.name).type

    @property
    def itemsize(self) -> int:
        return dtypes.itemsize(self.name)

    def mlir(self) -> Any:
        """The type, for the builders of air.dialects."""
        return wrap_type(self.element)

    def __repr__(self) -> str:
        return f"air.api.{self.name}"


# The widths are upstream's (python/air/api/types.py). They decide the trip counts of the emitted loops.
bf16, f16, f32 = (DType(name, None, 16, is_float=True) for name in ("bf16", "f16", "f32"))
_INTEGER_LANES = {"i8": 32, "i16": 16, "i32": 16}
i8, i16, i32 = (DType(name, None, lanes, False) for name, lanes in _INTEGER_LANES.items())
ui8, ui16, ui32 = (DType(f"u{name}", None, lanes, False, True) for name, lanes in _INTEGER_LANES.items())
_ALL = (i8, i16, i32, ui8, ui16, ui32, f16, f32, bf16)


def dtype_of(np_dtype: Any) -> DType | None:
    """The element type for a NumPy dtype or scalar type, or None if there is none."""
    scalar = np_dtype.type if isinstance(np_dtype, np.dtype) else np_dtype
    return next((dtype for dtype in _ALL if dtype.np_dtype is scalar), None)


def checked(dtype: Any, what: str) -> DType:
    if isinstance(dtype, DType):
        return dtype
    match = dtype_of(dtype)
    hint = f"use {match}" if match else f"choose from {', '.join(known.name for known in _ALL)}"
    raise WrongType.here(f"{what} must be one of air.api's element types, not {dtype!r}", hint)


def require_signless(dtype: DType, what: str) -> None:
    """Unsigned data can be moved, but MLIR's arithmetic takes only signless integers."""
    if dtype.is_unsigned:
        raise NotOffered.here(
            f"{what} cannot be {dtype.name}: unsigned data can be moved and copied, but not computed on",
            f"declare it as air.api.{dtype.name[1:]}, or hand the buffer to an air.extern kernel",
        )
