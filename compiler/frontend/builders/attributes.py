"""MLIR's Python classes for attributes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from herdsim.compiler.frontend.builders.affine_maps import AffineMap, IntegerSet
from herdsim.compiler.frontend.builders.context import builder
from herdsim.compiler.frontend.builders.errors import (
    as_bool,
    as_int,
    as_ints,
    as_list,
    expect,
    is_integer,
    misuse,
    unsupported,
    wrong,
)
from herdsim.compiler.frontend.builders.types import (
    Constant,
    FloatType,
    IndexType,
    IntegerType,
    ShapedType,
    Type,
    as_type,
    type_mapper,
    wrap_type,
)
from herdsim.compiler.ir import affine, types
from herdsim.compiler.ir import attributes as ir
from herdsim.simulator.program.expr import wrap


class Attribute(Constant):
    @staticmethod
    @builder
    def parse(asm: str) -> Any:
        from herdsim.compiler.frontend.builders.parsing import parse_fragment

        return wrap_attribute(parse_fragment("attribute", asm))

    def get_named(self, name: str) -> NamedAttribute:
        return NamedAttribute(name, self)

    def __str__(self) -> str:
        from herdsim.compiler.ir.literals import format_attribute

        return format_attribute(self.ir)


class NamedAttribute(NamedTuple):
    name: str
    attr: Any


def as_attribute(given: Any, what: str) -> Any:
    """The IR attribute behind what the user passed. Plain Python stands for itself."""
    if isinstance(given, Attribute | Type | AffineMap | IntegerSet):
        return given.ir
    if isinstance(given, str | bool):
        return given
    if is_integer(given):
        return as_int(given, what)
    if isinstance(given, list | tuple):
        return tuple(as_attribute(entry, f"each entry of {what}") for entry in given)
    if isinstance(given, dict):
        return {expect(key, str, f"each key of {what}"): as_attribute(given[key], what) for key in given}
    raise wrong(what, "an attribute", given)


def as_number(element: types.Type, given: Any) -> int | float:
    """A number as an element type holds it. Integers wrap, as they do in MLIR."""
    kind, what = wrap_type(element), f"a constant of type {element}"
    if isinstance(kind, FloatType):
        if not hasattr(type(given), "__float__") or getattr(given, "ndim", 0) != 0:
            raise wrong(what, "a number", given)
        return float(given)
    if not isinstance(kind, IntegerType | IndexType):
        raise misuse(f"a number cannot have the type {element}")
    number = as_int(given, what)
    if isinstance(kind, IndexType):
        return wrap(number, 64)
    return number % 2**kind.width if kind.is_unsigned or kind.width == 1 else wrap(number, kind.width)


class _Scalar(Attribute):
    value = property(lambda self: ir.plain(self.ir))

    @property
    def type(self) -> Any:
        return wrap_type(self.number.type)

    @property
    def number(self) -> ir.Number:
        if isinstance(self.ir, ir.Number):
            return self.ir
        return ir.Number(int(self.ir), types.I1 if isinstance(self.ir, bool) else types.I64)

    def __float__(self) -> float:
        return float(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Scalar) and self.number == other.number

    def __hash__(self) -> int:
        return hash(self.number)


class IntegerAttr(_Scalar):
    @staticmethod
    @builder
    def get(type: Type, value: int) -> IntegerAttr:
        element = as_type(type, "the type of an IntegerAttr")
        if not isinstance(type, IntegerType | IndexType):
            raise wrong("the type of an IntegerAttr", "an integer type or index", type)
        number = as_number(element, value)
        if element == types.I1:
            return BoolAttr.get(number)
        return IntegerAttr.of(number if element == types.I64 else ir.Number(number, element))

    def __int__(self) -> int:
        return int(self.value)


class BoolAttr(IntegerAttr):
    @staticmethod
    @builder
    def get(value: bool) -> BoolAttr:
        return BoolAttr.of(as_bool(value, "the value of a BoolAttr"))

    def __bool__(self) -> bool:
        return bool(self.value)


class FloatAttr(_Scalar):
    @staticmethod
    @builder
    def get(type: Type, value: float) -> FloatAttr:
        element = expect(type, FloatType, "the type of a FloatAttr", "a float type").ir
        return FloatAttr.of(ir.Number(as_number(element, value), element))

    @staticmethod
    @builder
    def get_f32(value: float) -> FloatAttr:
        return FloatAttr.get(wrap_type(types.F32), value)

    @staticmethod
    @builder
    def get_f64(value: float) -> FloatAttr:
        return FloatAttr.get(wrap_type(types.F64), value)


class StringAttr(Attribute):
    value = property(lambda self: self.ir)

    @staticmethod
    @builder
    def get(value: str | bytes) -> StringAttr:
        text = value.decode(errors="replace") if isinstance(value, bytes) else value
        return StringAttr.of(expect(text, str, "the value of a StringAttr"))


class UnitAttr(Attribute):
    @staticmethod
    @builder
    def get() -> UnitAttr:
        return UnitAttr.of(ir.UNIT)


class TypeAttr(Attribute):
    value = property(lambda self: wrap_type(self.ir))

    @staticmethod
    @builder
    def get(value: Type) -> TypeAttr:
        return TypeAttr.of(as_type(value, "the value of a TypeAttr"))


class SymbolRefAttr(Attribute):
    @staticmethod
    @builder
    def get(symbols: list[str]) -> FlatSymbolRefAttr:
        names = as_list(symbols, "`symbols`")
        if len(names) != 1:
            raise unsupported("references into nested symbol tables are not modelled")
        return FlatSymbolRefAttr.get(names[0])


class FlatSymbolRefAttr(SymbolRefAttr):
    value = property(lambda self: self.ir.name)

    @staticmethod
    @builder
    def get(value: str) -> FlatSymbolRefAttr:
        return FlatSymbolRefAttr.of(ir.Symbol(expect(value, str, "a symbol's name")))


class AffineMapAttr(Attribute):
    value = property(lambda self: AffineMap.of(self.ir))

    @staticmethod
    @builder
    def get(affine_map: AffineMap) -> AffineMapAttr:
        return AffineMapAttr.of(expect(affine_map, AffineMap, "the value of an AffineMapAttr").ir)


class IntegerSetAttr(Attribute):
    value = property(lambda self: IntegerSet.of(self.ir))

    @staticmethod
    @builder
    def get(integer_set: IntegerSet) -> IntegerSetAttr:
        return IntegerSetAttr.of(expect(integer_set, IntegerSet, "the value of an IntegerSetAttr").ir)


class StridedLayoutAttr(Attribute):
    offset = property(lambda self: self.ir.offset)
    strides = property(lambda self: list(self.ir.strides))

    @staticmethod
    @builder
    def get(offset: int, strides: Any) -> StridedLayoutAttr:
        start = as_int(offset, "a layout's offset")
        return StridedLayoutAttr.of(types.StridedLayout(as_ints(strides, "a layout's strides"), start))

    @staticmethod
    @builder
    def get_fully_dynamic(rank: int) -> StridedLayoutAttr:
        return StridedLayoutAttr.get(types.DYNAMIC, [types.DYNAMIC] * as_int(rank, "`rank`", 0))


class _Listed(Attribute):
    def _entries(self) -> list[Any]:
        return list(self.ir.values)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._entries())

    def __len__(self) -> int:
        return len(self._entries())

    def __getitem__(self, index: int) -> Any:
        return self._entries()[index]

    def __add__(self, more: Any) -> Any:
        return self.get([*self, *as_list(more, "what is added to an array")])


class ArrayAttr(_Listed):
    @staticmethod
    @builder
    def get(attributes: Any) -> ArrayAttr:
        return ArrayAttr.of(as_attribute(as_list(attributes, "an ArrayAttr's entries"), "an ArrayAttr"))

    def _entries(self) -> list[Any]:
        return [wrap_attribute(entry) for entry in self.ir]


class DictAttr(Attribute):
    @staticmethod
    @builder
    def get(value: dict[str, Any] | None = None) -> DictAttr:
        return DictAttr.of(
            as_attribute(expect({} if value is None else value, dict, "a DictAttr's entries"), "a DictAttr")
        )

    def __len__(self) -> int:
        return len(self.ir)

    def __contains__(self, name: str) -> bool:
        return name in self.ir

    def __getitem__(self, key: str | int) -> Any:
        if isinstance(key, str):
            return wrap_attribute(self.ir[key])
        name = sorted(self.ir)[key]
        return NamedAttribute(name, self[name])


class _DenseArray(_Listed):
    _ELEMENT: types.Type

    @classmethod
    @builder
    def get(cls, values: Any) -> Any:
        numbers = [as_number(cls._ELEMENT, value) for value in as_list(values, f"a {cls.__name__}'s values")]
        return cls.of(
            ir.DenseArray(cls._ELEMENT, tuple(map(bool, numbers) if cls._ELEMENT == types.I1 else numbers))
        )


DENSE_ARRAYS: dict[types.Type, type[_DenseArray]] = {
    element: type(
        f"Dense{'Bool' if element == types.I1 else element.name.upper()}ArrayAttr",
        (_DenseArray,),
        {"_ELEMENT": element},
    )
    for element in (types.I1, types.I8, types.I16, types.I32, types.I64, types.F32, types.F64)
}


class DenseElementsAttr(_Listed):
    type = property(lambda self: wrap_type(self.ir.type))
    is_splat = property(lambda self: len(set(self.ir.values)) == 1)

    @staticmethod
    @builder
    def get(array: Any, signless: bool = True, type: Any = None, shape: Any = None) -> DenseElementsAttr:
        """From a list of attributes, or from an array's bytes, which `type` reads as its own elements."""
        if isinstance(signless, Type):  # The form for a list takes the type second.
            signless, type = True, signless
        stated = None if type is None else as_type(type, "`type`")
        element = stated.element if isinstance(stated, types.ShapedType) else stated
        element, sizes, values = (
            _from_attributes(array, element)
            if isinstance(array, list)
            else _from_buffer(array, element, signless)
        )
        if not isinstance(stated, types.ShapedType):
            stated = types.TensorType(sizes if shape is None else as_ints(shape, "`shape`"), element)
        if not stated.is_static or len(values) not in (1, stated.size):
            raise misuse(f"{len(values)} values do not fill {stated}")
        return wrap_attribute(ir.DenseElements(stated, values))

    @staticmethod
    @builder
    def get_splat(shaped_type: ShapedType, element_attr: Attribute) -> DenseElementsAttr:
        return DenseElementsAttr.get([element_attr], type=expect(shaped_type, ShapedType, "`shaped_type`"))

    def get_splat_value(self) -> Any:
        if not self.is_splat:
            raise misuse("the elements of this attribute are not all the same")
        return wrap_attribute(ir.Number(self.ir.values[0], self.ir.type.element))

    def _entries(self) -> list[Any]:
        return list(self.ir.values) * (self.ir.type.size if len(self.ir.values) == 1 else 1)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        import numpy as np

        from herdsim.simulator.program.dtypes import numpy_dtype

        return np.array(self._entries(), dtype or numpy_dtype(str(self.ir.type.element))).reshape(
            self.ir.type.shape
        )


class DenseIntElementsAttr(DenseElementsAttr):
    pass


class DenseFPElementsAttr(DenseElementsAttr):
    pass


_Elements = tuple[types.Type, tuple[int, ...], tuple[int | float, ...]]


def _from_attributes(entries: list[Any], element: types.Type | None) -> _Elements:
    numbers = [
        expect(entry, _Scalar, "each element", "an IntegerAttr or a FloatAttr").number for entry in entries
    ]
    if not numbers:
        raise misuse("a DenseElementsAttr needs at least one element")
    element = element or numbers[0].type
    return element, (len(numbers),), tuple(as_number(element, number.value) for number in numbers)


def _from_buffer(array: Any, element: types.Type | None, signless: bool) -> _Elements:
    import numpy as np

    from herdsim.simulator.program.dtypes import numpy_dtype

    try:
        data = array if isinstance(array, np.ndarray) else np.asarray(memoryview(array))
    except TypeError:
        raise wrong("the data of a DenseElementsAttr", "an array or a list of attributes", array) from None
    if element is None:
        name = "i1" if data.dtype == bool else str(type_mapper(data.dtype))
        element = types.ScalarType(name.lstrip("u") if signless else name)
    wanted = numpy_dtype(str(element))
    if data.nbytes % wanted.itemsize or data.dtype.hasobject:
        raise misuse(f"{math.prod(data.shape)} elements of {data.dtype} cannot be read as {element}")
    flat = np.ascontiguousarray(data).reshape(-1).view(wanted)
    is_float = isinstance(wrap_type(element), FloatType)
    return element, data.shape, tuple(flat.astype(float).tolist() if is_float else map(int, flat.tolist()))


_CLASSES: dict[type, type[Attribute]] = {
    bool: BoolAttr,
    int: IntegerAttr,
    str: StringAttr,
    tuple: ArrayAttr,
    dict: DictAttr,
    ir.Unit: UnitAttr,
    ir.Symbol: FlatSymbolRefAttr,
    affine.AffineMap: AffineMapAttr,
    affine.IntegerSet: IntegerSetAttr,
    types.StridedLayout: StridedLayoutAttr,
}


def wrap_attribute(wrapped: Any) -> Any:
    view: type[Attribute]
    match wrapped:
        case ir.Number(type=element):
            view = FloatAttr if isinstance(wrap_type(element), FloatType) else IntegerAttr
        case ir.DenseElements(type=shaped):
            view = (
                DenseFPElementsAttr
                if isinstance(wrap_type(shaped.element), FloatType)
                else DenseIntElementsAttr
            )
        case ir.DenseArray(element=element):
            view = DENSE_ARRAYS.get(element, Attribute)
        case types.Type():
            view = TypeAttr
        case _:
            view = _CLASSES.get(type(wrapped), Attribute)
    return view.of(wrapped)
