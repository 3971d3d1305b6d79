"""Numbers, strings and attributes as MLIR writes them."""

import math
import re
import struct
from collections.abc import Callable, Mapping
from typing import Any

from herdsim.compiler.ir.attributes import DenseArray, DenseElements, Enum, Number, Symbol, Unit
from herdsim.compiler.ir.types import F64, I1, I64, ScalarType, Type
from herdsim.simulator.program.expr import wrap

FLOAT_BITS = {"f16": 16, "bf16": 16, "f32": 32, "f64": 64}
_PACKING = {"f16": "<e", "bf16": "<f", "f32": "<f", "f64": "<d"}
_BARE_NAME = re.compile(r"[A-Za-z_][\w$.]*", re.ASCII)


def integer_bits(type: ScalarType) -> int:
    return 64 if type.name == "index" else int(type.name.lstrip("sui"))


def normal_integer(value: int, type: ScalarType) -> int:
    """The one spelling of an integer's bits: signed, but for `i1` and the unsigned types."""
    bits = integer_bits(type)
    return value % (1 << bits) if type.name[0] == "u" or type == I1 else wrap(value, bits)


def float_from_bits(bits: int, name: str) -> float:
    packing = _PACKING[name]
    word = bits << 16 if name == "bf16" else bits
    return float(struct.unpack(packing, word.to_bytes(struct.calcsize(packing), "little"))[0])


def format_scalar(value: Any, type: Type) -> str:
    """A number without its type."""
    if not isinstance(type, ScalarType):
        return str(value)
    if type == I1:
        return "true" if value else "false"
    if not type.is_float:
        return str(value if isinstance(value, float) else normal_integer(int(value), type))
    if math.isfinite(value):
        digits, e, exponent = repr(float(value)).partition("e")
        return f"{digits}{'' if '.' in digits else '.0'}{e}{exponent}"
    if type.name not in _PACKING:
        return "-1.0e+9999" if value < 0 else "1.0e+9999"
    # MLIR has no words for infinity and NaN.
    word = int.from_bytes(struct.pack(_PACKING[type.name], value), "little")
    return f"0x{word >> 16 if type.name == 'bf16' else word:X}"


def format_string(text: str) -> str:
    if not (text.isascii() and text.isprintable()) or '"' in text or "\\" in text:
        data = text.encode(errors="surrogateescape")
        text = "".join(
            chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02X}" for byte in data
        )
    return f'"{text}"'


def _format_name(name: str) -> str:
    return name if _BARE_NAME.fullmatch(name) else format_string(name)


def format_symbol(name: str) -> str:
    return f"@{_format_name(name)}"


def format_dictionary(entries: Mapping[str, Any]) -> str:
    pairs = (
        _format_name(name) + ("" if isinstance(value, Unit) else f" = {format_attribute(value)}")
        for name, value in sorted(entries.items())
    )
    return f"{{{', '.join(pairs)}}}"


def format_elements(elements: DenseElements) -> str:
    """`dense<...>`, without its type."""
    items = [format_scalar(value, elements.type.element) for value in elements.values]
    if len(items) > 1:
        for size in reversed(elements.type.shape):
            items = [f"[{', '.join(items[i : i + size])}]" for i in range(0, len(items), max(size, 1))]
    return f"dense<{', '.join(items)}>"


def _format_array(array: DenseArray) -> str:
    values = ", ".join(format_scalar(value, array.element) for value in array.values)
    return f"array<{array.element}{': ' if values else ''}{values}>"


def _format_number(number: Number) -> str:
    return format_scalar(number.value, number.type) + ("" if number.type == I1 else f" : {number.type}")


def _format_list(items: Any) -> str:
    return f"[{', '.join(format_attribute(item, bare=True) for item in items)}]"


_FORMATS: dict[type, Callable[[Any], str]] = {
    bool: lambda value: "true" if value else "false",
    int: lambda value: f"{value} : i64",
    float: lambda value: _format_number(Number(value, F64)),
    str: format_string,
    tuple: _format_list,
    list: _format_list,
    dict: format_dictionary,
    Number: _format_number,
    Symbol: lambda symbol: format_symbol(symbol.name),
    DenseArray: _format_array,
    DenseElements: lambda elements: f"{format_elements(elements)} : {elements.type}",
    Enum: lambda enum: f"#{enum.name}<{enum.value}>",
    Unit: lambda _: "unit",
}


def format_attribute(attribute: Any, *, bare: bool = False) -> str:
    """An attribute's text. With `bare`, an `i64` goes without its type, as it does in a list."""
    if bare and isinstance(attribute, Number) and attribute.type == I64:
        attribute = attribute.value
    if bare and type(attribute) is int:
        return str(attribute)
    return _FORMATS.get(str if isinstance(attribute, str) else type(attribute), str)(attribute)
