"""The short names for types that scripts know as `T`."""

from __future__ import annotations

from functools import partial
from typing import Any

from herdsim.compiler.frontend.builders import types
from herdsim.compiler.frontend.builders.context import builder
from herdsim.compiler.frontend.builders.errors import misuse


def _split(shape: tuple[Any, ...], element_type: Any) -> tuple[tuple[Any, ...], Any]:
    """The sizes and the element type, which comes last or by keyword."""
    if element_type is not None:
        return shape, element_type
    if not shape:
        raise misuse("a shaped type needs an element type", "put it last, as in `T.memref(8, 16, T.f32())`")
    return shape[:-1], shape[-1]


@builder
def vector(
    *shape: Any, element_type: Any = None, scalable: Any = None, scalable_dims: Any = None
) -> types.Type:
    return types.VectorType.get(*_split(shape, element_type), scalable=scalable, scalable_dims=scalable_dims)


@builder
def tensor(*shape: Any, element_type: Any = None, encoding: Any = None) -> types.Type:
    sizes, element = _split(shape, element_type)
    return (
        types.RankedTensorType.get(sizes, element, encoding)
        if sizes
        else types.UnrankedTensorType.get(element)
    )


@builder
def memref(*shape: Any, element_type: Any = None, memory_space: Any = None, layout: Any = None) -> types.Type:
    sizes, element = _split(shape, element_type)
    if not sizes:
        return types.UnrankedMemRefType.get(element, memory_space)
    return types.MemRefType.get(sizes, element, layout, memory_space)


_INTEGERS = {
    "i": types.IntegerType.get_signless,
    "si": types.IntegerType.get_signed,
    "ui": types.IntegerType.get_unsigned,
}

NAMES: dict[str, Any] = {
    **_INTEGERS,
    **{
        f"{prefix}{width}": partial(get, width)
        for prefix, get in _INTEGERS.items()
        for width in (8, 16, 32, 64)
    },
    **{name: kind.get for name, kind in types.SMALL_FLOATS.items()},
    "bool": partial(_INTEGERS["i"], 1),
    "index": types.IndexType.get,
    "f16": types.F16Type.get,
    "bf16": types.BF16Type.get,
    "f32": types.F32Type.get,
    "tf32": types.FloatTF32Type.get,
    "f64": types.F64Type.get,
    "none": types.NoneType.get,
    "complex": types.ComplexType.get,
    "opaque": types.OpaqueType.get,
    "function": types.FunctionType.get,
    "tuple": lambda *elements: types.TupleType.get_tuple(elements),
    "vector": vector,
    "tensor": tensor,
    "memref": memref,
}
