"""IRON's types: `np.ndarray[(8, 16), np.dtype[np.int32]]` for a buffer, and `np.int32` for a scalar."""

from __future__ import annotations

from typing import Any, get_args, get_origin

import numpy as np
from ml_dtypes import bfloat16

from herdsim.compiler.frontend.builders.attributes import DenseElementsAttr
from herdsim.compiler.frontend.builders.errors import as_ints, misuse, unsupported, wrong
from herdsim.compiler.frontend.builders.types import Type, type_mapper, wrap_type
from herdsim.compiler.ir import types
from herdsim.compiler.ir.attributes import DenseElements

_ARRAY_TYPE = "an array type, such as np.ndarray[(16,), np.dtype[np.int32]]"
_SHORT_NAMES: dict[str, Any] = {
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "bf16": bfloat16,
    "f32": np.float32,
}


class v8bfp16ebs8(np.generic):
    """Eight block floating-point numbers with one exponent. Scripts may import it, and its use is refused."""


class v16bfp16ebs16(np.generic):
    """Sixteen block floating-point numbers with one exponent."""


def str_to_dtype(dtype_str: str) -> Any:
    if dtype_str not in _SHORT_NAMES:
        raise wrong("the name of an element type", f"one of {', '.join(_SHORT_NAMES)}", dtype_str)
    return _SHORT_NAMES[dtype_str]


def dtype_to_str(dtype: Any) -> str:
    for name, known in _SHORT_NAMES.items():
        if known == dtype:
            return name
    raise misuse(f"the element type {dtype} has no short name")


def array_type(shape: Any, dtype: Any) -> Any:
    """The array type that a script would write for this shape, or for this count of elements."""
    sizes = tuple(shape) if isinstance(shape, list | tuple) else (shape,)
    return np.ndarray[sizes, np.dtype[np.dtype(dtype).type]]  # type: ignore[misc, valid-type]


def is_array_type(given: Any) -> bool:
    return get_origin(given) is np.ndarray


def is_type(given: Any) -> bool:
    is_scalar = isinstance(given, type) and issubclass(given, np.generic)
    return is_scalar or is_array_type(given) or isinstance(given, Type)


def _parts(given: Any) -> tuple[tuple[int, ...], Any]:
    parts = get_args(given) if is_array_type(given) else ()
    if len(parts) != 2 or not isinstance(parts[0], tuple) or not get_args(parts[1]):
        raise wrong("this type", _ARRAY_TYPE, str(given))
    return as_ints(parts[0], "the sizes of an array type"), get_args(parts[1])[0]


def shape_of(ndarray_type: Any) -> tuple[int, ...]:
    return _parts(ndarray_type)[0]


def dtype_of(ndarray_type: Any) -> Any:
    return _parts(ndarray_type)[1]


def _element(dtype: Any) -> Any:
    if dtype is v8bfp16ebs8 or dtype is v16bfp16ebs16:
        raise unsupported(f"buffers of the block floating-point type {dtype.__name__} are not modelled")
    return type_mapper(dtype).ir


def ir_type(given: Any, what: str) -> Any:
    """The IR type for one of NumPy's or of MLIR's."""
    if isinstance(given, Type):
        return given.ir
    if is_array_type(given):
        shape, dtype = _parts(given)
        if min(shape, default=1) < 0:
            raise misuse(f"{what} has the shape {shape}, and no size can be negative")
        return types.MemRefType(shape, _element(dtype))
    if is_type(given) or isinstance(given, np.dtype):
        return _element(given)
    raise wrong(what, f"{_ARRAY_TYPE}, or a scalar type, such as np.int32", given)


def memref_type(given: Any, what: str) -> types.MemRefType:
    found = ir_type(given, what)
    if not isinstance(found, types.MemRefType):
        raise wrong(what, _ARRAY_TYPE, given)
    return found


def mlir_type(given: Any) -> Any:
    """The same, as scripts hold MLIR's types."""
    return wrap_type(ir_type(given, "a type"))


def initial_contents(array: Any, memref: types.MemRefType) -> DenseElements:
    """What a buffer holds when its design is loaded: the bytes of an array, read as the buffer's elements."""
    tensor = wrap_type(types.TensorType(memref.shape, memref.element))
    return DenseElementsAttr.get(np.asarray(array), type=tensor).ir
