"""The kinds of argument that an op's builder takes, and how each becomes IR."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any

from herdsim.compiler.frontend.builders.attributes import Attribute, as_attribute, as_number
from herdsim.compiler.frontend.builders.errors import as_bool, as_int, as_list, expect, is_integer, wrong
from herdsim.compiler.frontend.builders.structure import OperationBase, as_value, as_values, emit, wrap_value
from herdsim.compiler.frontend.builders.types import as_type, as_types
from herdsim.compiler.frontend.lacking import NamedMembers
from herdsim.compiler.ir import affine, types
from herdsim.compiler.ir.attributes import UNIT, DenseArray, DenseElements, Enum, Number, Symbol, plain
from herdsim.compiler.ir.ops import Op, Value

Converter = Callable[[Any, str], Any]


def constant(type: types.Type, number: Any) -> Value:
    return emit(Op("arith.constant", (), [type], {"value": Number(as_number(type, number), type)})).result


def as_index(given: Any, what: str) -> Value:
    """A value, or a new index constant for a Python integer."""
    if is_integer(given):
        return constant(types.INDEX, given)
    if isinstance(given, float):
        raise wrong(what, "an integer or a value", given, "divide with `//`")
    return as_value(given, what)


def _typed(
    wanted: str, test: Callable[[Any], bool], convert: Converter = as_value, hint: str = ""
) -> Converter:
    def check(given: Any, what: str) -> Value:
        value = convert(given, what)
        if not test(value.type):
            raise wrong(what, wanted, wrap_value(value), hint)
        return value

    return check


def _each(convert: Converter) -> Converter:
    return lambda given, what: as_values(given, what, convert)


def _one(convert: Converter) -> Converter:
    return lambda given, what: [convert(given, what)]


_index = _typed(
    "an index", lambda t: t == types.INDEX, as_index, "convert it: `arith.index_cast(T.index(), value)`"
)
_token = _typed(
    "an async token", lambda t: t == types.TOKEN, hint="an op has one if built with `async_token=`"
)
as_memref = _typed("a memref", lambda t: isinstance(t, types.MemRefType))
as_shaped = _typed("a memref or a tensor", lambda t: isinstance(t, types.MemRefType | types.TensorType))

OPERANDS: dict[str, Converter] = {
    "value": _one(as_value),
    "values": as_values,
    "bound": _one(as_index),
    "condition": _one(_typed("an i1", lambda t: t == types.I1, hint="compare with arith.cmpi or arith.cmpf")),
    "index": _one(_index),
    "indices": _each(_index),
    "tokens": _each(_token),
    "memref": _one(as_memref),
    "buffer": _one(_typed("a memref", lambda t: str(t).startswith("memref<"))),
    "tensor": _one(_typed("a tensor", lambda t: isinstance(t, types.TensorType))),
    "vector": _one(_typed("a vector", lambda t: isinstance(t, types.VectorType))),
    "shaped": _one(as_shaped),
}


def _token_type(given: Any, what: str) -> list[types.Type]:
    if given is not None and as_type(given, what) != types.TOKEN:
        raise wrong(what, "`AsyncTokenType.get()` or None", given)
    return [] if given is None else [types.TOKEN]


def _type_of(kind: type, wanted: str) -> Converter:
    def convert(given: Any, what: str) -> list[types.Type]:
        if not isinstance(as_type(given, what), kind):
            raise wrong(what, wanted, given)
        return [given.ir]

    return convert


RESULTS: dict[str, Converter] = {
    "type": _one(as_type),
    "memref_type": _type_of(types.MemRefType, "a MemRefType"),
    "tensor_type": _type_of(types.TensorType, "a RankedTensorType"),
    "types": as_types,
    "maybe_type": lambda given, what: [] if given is None else [as_type(given, what)],
    "token_type": _token_type,
}


def split_mixed(given: Any, what: str) -> tuple[list[Any], list[int]]:
    """The values in a list of values and integers, and the list with DYNAMIC in their places."""
    entries = as_values(
        () if given is None else given, what, lambda e, w: int(e) if is_integer(e) else _index(e, w)
    )
    values = [wrap_value(entry) for entry in entries if isinstance(entry, Value)]
    return values, [types.DYNAMIC if isinstance(entry, Value) else entry for entry in entries]


def _bare(given: Any) -> Any:
    return plain(given.ir) if isinstance(given, Attribute) else given


def _int(given: Any, what: str) -> int:
    return as_int(_bare(given), what)


def _instance(kind: type, wanted: str) -> Converter:
    def convert(given: Any, what: str) -> Any:
        wrapped = getattr(given, "ir", None) if not isinstance(given, OperationBase) else None
        if not isinstance(wrapped, kind):
            raise wrong(what, wanted, given)
        return wrapped

    return convert


def _array(convert: Converter) -> Converter:
    return lambda given, what: tuple(convert(entry, f"each of {what}") for entry in as_list(given, what))


def _string(given: Any, what: str) -> str:
    return expect(_bare(given), str, what, "a string")


def _symbol(given: Any, what: str) -> Symbol:
    """A reference by name, or to the op that defines the name."""
    defined = given.op.attributes.get("sym_name", given) if isinstance(given, OperationBase) else given
    return Symbol(_string(defined, what))


def _bool(given: Any, what: str) -> bool:
    return as_bool(_bare(given), what)


_ints = _array(_int)
_map = _instance(affine.AffineMap, "an AffineMap")


def _elements(element: types.Type) -> Converter:
    def convert(given: Any, what: str) -> DenseElements:
        values = _ints(given, what)
        return DenseElements(types.TensorType((len(values),), element), values)

    return convert


# A converter that returns None leaves the attribute out.
ATTRIBUTES: dict[str, Converter] = {
    "attribute": as_attribute,
    "bool": _bool,
    "bools": _array(_bool),
    "unit": lambda given, what: UNIT if isinstance(given, Attribute) or _bool(given, what) else None,
    "int": _int,
    "ints": _ints,
    "int_lists": _array(_ints),
    "int32": lambda given, what: Number(_int(given, what), types.I32),
    "index_number": lambda given, what: Number(_int(given, what), types.INDEX),
    "dense": lambda given, what: DenseArray(types.I64, _ints(given, what)),
    "dense32": lambda given, what: DenseArray(types.I32, _ints(given, what)),
    "elements": _elements(types.I64),
    "elements32": _elements(types.I32),
    "string": _string,
    "symbol": _symbol,
    "type_attribute": _instance(types.Type, "a type"),
    "map": _map,
    "maps": _array(_map),
    "set": _instance(affine.IntegerSet, "an IntegerSet"),
}


_SPELLINGS = {"AlwaysFalse": "false", "AlwaysTrue": "true", "NoPunctuation": "no_punctuation"}


class Keyword(enum.IntEnum, metaclass=NamedMembers):
    """An enumeration whose members print as MLIR spells them."""

    def __str__(self) -> str:
        return _SPELLINGS.get(self.name, self.name.lower())


class Flags(enum.IntFlag):
    def __str__(self) -> str:
        return (self.name or "none").replace("|", ",")


def keywords(name: str, members: str) -> Any:
    """A new enumeration, numbered from 0."""
    return Keyword(name, members, start=0)  # type: ignore[call-arg, arg-type]


def enumeration(members: type[Keyword] | type[Flags], attribute: str | types.Type) -> Converter:
    """The converter for an enumeration, which MLIR keeps as the attribute so named or as a typed integer."""

    def convert(given: Any, what: str) -> Any:
        bare = _bare(given)
        if isinstance(given, Attribute) and isinstance(given.ir, Enum) and given.ir.name == attribute:
            return given.ir
        member: Keyword | Flags | None = None
        if isinstance(bare, members):
            member = bare
        elif type(bare) in (int, str):
            member = next((m for m in members.__members__.values() if bare in (m.value, str(m))), None)
        elif hasattr(bare, "__name__"):  # OpDSL's functions stand for the members of the same name.
            member = members.__members__.get(bare.__name__)
        if member is None:
            raise wrong(what, f"a {members.__name__} ({', '.join(members.__members__)})", given)
        if isinstance(attribute, str):
            return Enum(attribute, str(member))
        return int(member) if attribute == types.I64 else Number(int(member), attribute)

    return convert


def enumerations(members: type[Keyword], attribute: str | types.Type) -> Converter:
    return _array(enumeration(members, attribute))
