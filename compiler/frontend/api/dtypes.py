"""Element types."""

from typing import Any

import numpy as np

from herdsim.compiler.frontend.api.errors import NotOffered, WrongType, WrongValue
from herdsim.compiler.frontend.builders.types import wrap_type
from herdsim.compiler.frontend.lacking import PublicObject
from herdsim.compiler.ir.types import ScalarType
from herdsim.simulator.program import dtypes


class DType(PublicObject):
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

    @property
    def bits(self) -> int:
        return int(self.name.lstrip("ubif"))

    def width_for(self, target: str) -> int:
        """The default lanes of the newer air.api. Only npu2's compiler takes bf16 vectors of 512 bits."""
        return 32 if (self.name, target) == ("bf16", "npu2") else self.default_vector_width

    def exactly(self, number: float) -> float:
        """A number that is to be a constant of this type."""
        if not self.is_float and isinstance(number, float) and not number.is_integer():
            raise WrongValue.here(
                f"{number} cannot be used as an {self.name} without losing its fraction",
                "use a whole number, or a float type",
            )
        return number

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
i4 = DType("i4", None, 64, False)  # No buffer holds it: it is what ops.bitcast makes of the halves of a byte.

# By whether the source and the result are floats: the op that widens, and the one that narrows.
_CONVERSIONS = {
    (False, False): ("arith.extsi", "arith.trunci"),
    (True, True): ("arith.extf", "arith.truncf"),
    (False, True): ("arith.sitofp", "arith.sitofp"),
    (True, False): ("arith.fptosi", "arith.fptosi"),
}


def conversion(source: DType, result: DType) -> str | None:
    """The op that converts between two types. There is none between two of one kind and one width."""
    if (source.is_float, source.bits) == (result.is_float, result.bits):
        return None
    return _CONVERSIONS[source.is_float, result.is_float][source.bits > result.bits]


def dtype_of(np_dtype: Any) -> DType | None:
    """The element type for a NumPy dtype or scalar type, or None if there is none."""
    scalar = np_dtype.type if isinstance(np_dtype, np.dtype) else np_dtype
    return next((dtype for dtype in _ALL if dtype.np_dtype is scalar), None)


def checked(dtype: Any, what: str, *, in_memory: bool = True) -> DType:
    if dtype is i4 and in_memory:
        raise WrongType.here(f"{what} cannot be i4", "hold the data as i8, and read it with ops.bitcast")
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
