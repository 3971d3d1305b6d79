"""The element types of `air.api`."""

from herdsim.air._exports import publish as _publish
from herdsim.compiler.frontend.api.dtypes import (
    DType,
    bf16,
    dtype_of,
    f16,
    f32,
    i4,
    i8,
    i16,
    i32,
    ui8,
    ui16,
    ui32,
)

__all__ = ["DType", "bf16", "dtype_of", "f16", "f32", "i4", "i8", "i16", "i32", "ui8", "ui16", "ui32"]

__getattr__ = _publish(globals())
