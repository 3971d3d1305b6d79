"""MLIR's Python classes for types."""

from __future__ import annotations

import builtins
from typing import Any, Self

from herdsim.compiler.frontend.builders.context import InContext, builder
from herdsim.compiler.frontend.builders.errors import (
    as_int,
    as_ints,
    as_list,
    expect,
    misuse,
    unsupported,
    wrong,
)
from herdsim.compiler.ir import types as ir
from herdsim.compiler.ir.attributes import Number


class Constant(InContext):
    """A type, an attribute or an affine object: immutable, and compared by value.

    As in MLIR, calling a class casts to it: `MemRefType(value.type)`.
    """

    ir: Any

    def __init__(self, cast_from: Any = None) -> None:
        self.ir = expect(cast_from, type(self), f"what is cast to {type(self).__name__}").ir

    @classmethod
    def of(cls, wrapped: Any) -> Self:
        view = object.__new__(cls)
        view.ir = wrapped
        return view

    @classmethod
    def isinstance(cls, other: object) -> bool:
        return builtins.isinstance(other, cls)

    def maybe_downcast(self) -> Self:
        return self

    def dump(self) -> None:
        import sys

        print(self, file=sys.stderr)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.ir == other.ir

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        return str(self.ir)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self})"


class Type(Constant):
    @staticmethod
    @builder
    def parse(asm: str) -> Any:
        from herdsim.compiler.frontend.builders.parsing import parse_fragment

        return wrap_type(parse_fragment("type", asm))

    def __hash__(self) -> int:
        return hash(self.ir)


def as_type(given: Any, what: str) -> Any:
    """The IR type behind what the user passed."""
    if isinstance(given, Type):
        return given.ir
    is_numpy = "numpy" in (type(given).__module__.partition(".")[0], getattr(given, "__module__", ""))
    hint = "call it, as in `T.i32()` or `F32Type.get()`" if callable(given) else ""
    raise wrong(what, "a type", given, "convert it with `type_mapper`" if is_numpy else hint)


def as_types(given: Any, what: str) -> tuple[Any, ...]:
    return tuple(as_type(entry, f"each of {what}") for entry in as_list(given, what))


_ONLY_INSTANCES: dict[ir.Type, type[Type]] = {}


class _Singleton(Type):
    _ONLY: ir.Type | None = None

    def __init_subclass__(cls, only: ir.Type | None = None) -> None:
        if only is not None:
            cls._ONLY = only
            _ONLY_INSTANCES[only] = cls

    @classmethod
    @builder
    def get(cls) -> Self:
        if cls._ONLY is None:
            raise misuse(f"{cls.__name__} is a family of types", "pick one, such as `F32Type.get()`")
        return cls.of(cls._ONLY)


class IndexType(_Singleton, only=ir.INDEX):
    pass


class NoneType(_Singleton, only=ir.OpaqueType("none")):
    pass


class AsyncTokenType(_Singleton, only=ir.TOKEN):
    pass


class FloatType(_Singleton):
    @property
    def width(self) -> int:
        return int(self.ir.name.lstrip("btf").partition("E")[0])


class F16Type(FloatType, only=ir.F16):
    pass


class BF16Type(FloatType, only=ir.BF16):
    pass


class F32Type(FloatType, only=ir.F32):
    pass


class F64Type(FloatType, only=ir.F64):
    pass


class FloatTF32Type(FloatType, only=ir.ScalarType("tf32")):
    pass


SMALL_FLOATS: dict[str, type[FloatType]] = {
    name: type(f"Float{name[1:]}Type", (FloatType,), {}, only=ir.ScalarType(name))
    for name in [
        "f4E2M1FN",
        "f6E2M3FN",
        "f6E3M2FN",
        "f8E3M4",
        "f8E4M3",
        "f8E4M3B11FNUZ",
        "f8E4M3FN",
        "f8E4M3FNUZ",
        "f8E5M2",
        "f8E5M2FNUZ",
        "f8E8M0FNU",
    ]
}


class IntegerType(Type):
    @staticmethod
    def _get(prefix: str, width: int) -> IntegerType:
        return IntegerType.of(ir.ScalarType(f"{prefix}{as_int(width, 'the width of an integer type', 1)}"))

    @staticmethod
    @builder
    def get_signless(width: int) -> IntegerType:
        return IntegerType._get("i", width)

    @staticmethod
    @builder
    def get_signed(width: int) -> IntegerType:
        return IntegerType._get("si", width)

    @staticmethod
    @builder
    def get_unsigned(width: int) -> IntegerType:
        return IntegerType._get("ui", width)

    get = get_signless
    width = property(lambda self: int(self.ir.name.partition("i")[2]))
    is_signless = property(lambda self: self.ir.name[0] == "i")
    is_signed = property(lambda self: self.ir.name[0] == "s")
    is_unsigned = property(lambda self: self.ir.name[0] == "u")


class ShapedType(Type):
    shape = property(lambda self: list(self.ir.shape))
    rank = property(lambda self: self.ir.rank)
    element_type = property(lambda self: wrap_type(self.ir.element))
    has_static_shape = property(lambda self: self.ir.is_static)
    has_rank = True

    def get_dim_size(self, dim: int) -> int:
        if as_int(dim, "a dimension", 0) >= self.rank:
            raise misuse(f"{self} has no dimension {dim}")
        return self.shape[dim]

    def is_dynamic_dim(self, dim: int) -> bool:
        return self.get_dim_size(dim) == ir.DYNAMIC

    def is_static_dim(self, dim: int) -> bool:
        return not self.is_dynamic_dim(dim)

    @staticmethod
    def get_dynamic_size() -> int:
        return ir.DYNAMIC

    @staticmethod
    def is_dynamic_size(dim_size: int) -> bool:
        return dim_size == ir.DYNAMIC

    @staticmethod
    def is_static_size(dim_size: int) -> bool:
        return dim_size != ir.DYNAMIC

    get_dynamic_stride_or_offset = get_dynamic_size
    is_dynamic_stride_or_offset = is_dynamic_size
    is_static_stride_or_offset = is_static_size


def _shaped(kind: str, shape: Any, element_type: Any) -> tuple[tuple[int, ...], ir.Type]:
    sizes = as_ints(shape, f"a {kind}'s sizes")
    if any(size < 0 and size != ir.DYNAMIC for size in sizes):
        hint = "a size that is known only at run time is `ShapedType.get_dynamic_size()`"
        raise misuse(f"a {kind} cannot have the shape {list(sizes)}", hint)
    element = as_type(element_type, f"a {kind}'s element type")
    if isinstance(element, ir.TensorType | ir.FunctionType):
        raise misuse(f"a {kind} cannot hold elements of type {element}")
    return sizes, element


class VectorType(ShapedType):
    scalable = False

    @staticmethod
    @builder
    def get(shape: Any, element_type: Type, *, scalable: Any = None, scalable_dims: Any = None) -> VectorType:
        if scalable_dims or any(as_list(scalable or (), "`scalable`")):
            raise unsupported("scalable vectors are not modelled")
        sizes, element = _shaped("vector", shape, element_type)
        if any(size <= 0 for size in sizes):
            raise misuse(f"a vector's sizes must be positive constants, not {list(sizes)}")
        return VectorType.of(ir.VectorType(sizes, element))


class RankedTensorType(ShapedType):
    encoding = None

    @staticmethod
    @builder
    def get(shape: Any, element_type: Type, encoding: Any = None) -> RankedTensorType:
        if encoding is not None:
            raise unsupported("tensor encodings are not modelled")
        return RankedTensorType.of(ir.TensorType(*_shaped("tensor", shape, element_type)))


def _space(memory_space: Any) -> tuple[Any, str]:
    from herdsim.compiler.frontend.builders.attributes import as_attribute

    space = ir.L3 if memory_space is None else as_attribute(memory_space, "`memory_space`")
    return (space.value, str(space.type)) if isinstance(space, Number) else (space, "i64")


class MemRefType(ShapedType):
    @staticmethod
    @builder
    def get(shape: Any, element_type: Type, layout: Any = None, memory_space: Any = None) -> MemRefType:
        from herdsim.compiler.frontend.builders.attributes import AffineMapAttr, StridedLayoutAttr

        sizes, element = _shaped("memref", shape, element_type)
        if isinstance(layout, StridedLayoutAttr):
            rank = len(layout.strides)
        elif isinstance(layout, AffineMapAttr):
            rank = layout.ir.dims
        elif layout is not None:
            hint = "pass a memory space by keyword: `memory_space=...`"
            raise wrong("a memref's layout", "a StridedLayoutAttr or an AffineMapAttr", layout, hint)
        if layout is not None and rank != len(sizes):
            raise misuse(f"the layout {layout} has rank {rank}, but the shape {list(sizes)} has {len(sizes)}")
        is_plain = layout is None or (
            isinstance(layout, AffineMapAttr) and layout.ir == layout.ir.identity(rank)
        )
        return MemRefType.of(
            ir.MemRefType(sizes, element, None if is_plain else layout.ir, *_space(memory_space))
        )

    @property
    def memory_space(self) -> Any:
        from herdsim.compiler.frontend.builders.attributes import wrap_attribute

        space, spelling = self.ir.space, self.ir.space_type
        if space == ir.L3:
            return None
        return wrap_attribute(space if spelling == "i64" else Number(space, ir.ScalarType(spelling)))

    @property
    def layout(self) -> Any:
        from herdsim.compiler.frontend.builders.attributes import wrap_attribute
        from herdsim.compiler.ir.affine import AffineMap

        return wrap_attribute(self.ir.layout or AffineMap.identity(self.rank))

    def get_strides_and_offset(self) -> tuple[list[int], int]:
        layout = self.ir.layout or ir.StridedLayout(ir.row_major_strides(self.ir.shape))
        if not isinstance(layout, ir.StridedLayout):
            raise unsupported(f"the strides of {self} are not known", "write its layout as `strided<...>`")
        return list(layout.strides), layout.offset


class UnrankedMemRefType(Type):
    has_rank = False

    @staticmethod
    @builder
    def get(element_type: Type, memory_space: Any = None) -> UnrankedMemRefType:
        scalar = ir.MemRefType((), as_type(element_type, "`element_type`"), None, *_space(memory_space))
        return UnrankedMemRefType.of(ir.OpaqueType(str(scalar).replace("<", "<*x", 1)))


class UnrankedTensorType(Type):
    has_rank = False

    @staticmethod
    @builder
    def get(element_type: Type) -> UnrankedTensorType:
        return UnrankedTensorType.of(ir.OpaqueType(f"tensor<*x{as_type(element_type, '`element_type`')}>"))


class ComplexType(Type):
    @staticmethod
    @builder
    def get(element_type: Type) -> ComplexType:
        return ComplexType.of(ir.OpaqueType(f"complex<{as_type(element_type, '`element_type`')}>"))


class TupleType(Type):
    @staticmethod
    @builder
    def get_tuple(elements: Any) -> TupleType:
        return TupleType.of(ir.OpaqueType(f"tuple<{', '.join(map(str, as_types(elements, '`elements`')))}>"))


class OpaqueType(Type):
    @staticmethod
    @builder
    def get(dialect_namespace: str, buffer: str) -> Type:
        return wrap_type(ir.OpaqueType(f"!{dialect_namespace}.{buffer}"))


class FunctionType(Type):
    @staticmethod
    @builder
    def get(inputs: Any, results: Any) -> FunctionType:
        wrapped = ir.FunctionType(
            as_types(inputs, "a function's inputs"), as_types(results, "a function's results")
        )
        return FunctionType.of(wrapped)

    inputs = property(lambda self: [wrap_type(entry) for entry in self.ir.inputs])
    results = property(lambda self: [wrap_type(entry) for entry in self.ir.results])


_BY_CLASS: dict[type, type[Type]] = {
    ir.MemRefType: MemRefType,
    ir.VectorType: VectorType,
    ir.TensorType: RankedTensorType,
    ir.FunctionType: FunctionType,
}
_BY_PREFIX: dict[str, type[Type]] = {
    "memref": UnrankedMemRefType,
    "tensor": UnrankedTensorType,
    "complex": ComplexType,
    "tuple": TupleType,
}


def wrap_type(wrapped: Any) -> Any:
    view = _BY_CLASS.get(type(wrapped)) or _ONLY_INSTANCES.get(wrapped)
    if view is None and isinstance(wrapped, ir.ScalarType):
        view = FloatType if wrapped.is_float else IntegerType
    return (view or _BY_PREFIX.get(str(wrapped).partition("<")[0], OpaqueType)).of(wrapped)


def type_mapper(np_dtype: Any) -> Any:
    """The MLIR element type for a NumPy one."""
    import numpy as np

    try:
        dtype = None if np_dtype is None else np.dtype(np_dtype)
    except (TypeError, ValueError):
        dtype = None
    if dtype is not None and dtype.name == "bfloat16":
        return BF16Type.get()
    if dtype is None or dtype.kind not in "iuf" or dtype.itemsize > 8:
        raise wrong("the argument of type_mapper", "a NumPy integer or float type, or bfloat16", np_dtype)
    return wrap_type(ir.ScalarType(f"{dtype.kind.replace('u', 'ui')}{8 * dtype.itemsize}"))
