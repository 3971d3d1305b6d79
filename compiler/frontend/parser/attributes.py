"""Attributes."""

import re
from collections.abc import Callable
from typing import Any

from herdsim.compiler.frontend.parser.affine import parse_map, parse_set
from herdsim.compiler.frontend.parser.tokens import shorten
from herdsim.compiler.frontend.parser.types import TypeParser
from herdsim.compiler.ir.affine import AffineMap
from herdsim.compiler.ir.attributes import UNIT, DenseArray, DenseElements, Enum, Number, Opaque, Symbol
from herdsim.compiler.ir.literals import (
    FLOAT_BITS,
    float_from_bits,
    format_symbol,
    integer_bits,
    normal_integer,
)
from herdsim.compiler.ir.types import DYNAMIC, F64, I1, I64, ScalarType, ShapedType, StridedLayout, Type

_ENUM = re.compile(r"#([\w.]+)<([A-Za-z_]\w*(?:, ?\w+)*)>", re.ASCII)
_CONSTANTS = {"true": True, "false": False, "unit": UNIT}


class AttributeParser(TypeParser):
    def attribute(self) -> Any:
        token = self.tokens[self.at]
        first = token[0]
        if "0" <= first <= "9" or token == "-":
            return self._typed_number()
        if first == '"':
            text = self.string()
            if self.accept(":"):
                self.type()
            return text
        if token in _CONSTANTS:
            self.at += 1
            return _CONSTANTS[token]
        if first == "#" and "." not in token and self.peek(1) != "<":
            return self.alias()
        read = _READERS.get(token) or _READERS.get(first)
        if read is None:
            if not (first.isalpha() or first in "(!"):
                raise self.expected("an attribute")
            return self.type()
        self.enter()
        attribute = read(self)
        self.depth -= 1
        return attribute

    def dictionary(self, into: dict[str, Any] | None = None) -> dict[str, Any]:
        """`{` (name (`=` attribute)?),* `}`"""
        entries = {} if into is None else into

        def entry() -> None:
            at = self.at
            name = self.string() if self.peek()[0] == '"' else self.word()
            if name in entries:
                raise self.fail(f"the attribute {shorten(name)!r} is given twice", at)
            entries[name] = self.attribute() if self.accept("=") else UNIT

        self.enclosed("{", entry)
        return entries

    def bare_map(self) -> AffineMap:
        """An affine map without `affine_map<...>` around it."""
        return parse_map(self)

    def skip_location(self) -> None:
        if self.tokens[self.at] == "loc" and self.peek(1) == "(":
            self.at += 1
            self.skip_brackets()

    def _location(self) -> Opaque:
        self.expect("loc")
        if self.peek() != "(":
            raise self.expected("'('")
        self.skip_brackets()
        return Opaque("loc(unknown)")

    def _literal(self) -> int:
        """Pass over a number or a truth value, whose type comes later, and give the index of its token."""
        self.accept("-")
        token = self.tokens[self.at]
        if not "0" <= token[0] <= "9" and token not in ("true", "false"):
            raise self.expected("a number")
        self.at += 1
        return self.at - 1

    def _scalar(self, at: int, type: Type) -> int | float:
        token, negative = self.tokens[at], self.tokens[at - 1] == "-"
        if not isinstance(type, ScalarType):
            raise self.fail(f"a number cannot have the type {type}", at)
        if token in ("true", "false"):
            if type != I1 or negative:
                raise self.fail(f"{token} is not a value of type {type}", at)
            return int(token == "true")
        if type.is_float:
            value = self._float_bits(self.number(token, at), type, at) if token[:2] == "0x" else float(token)
            return -value if negative else value
        if "." in token:
            raise self.fail(f"{shorten(token)} is not a value of type {type}", at)
        whole, bits = self.number(token, at) * (-1 if negative else 1), integer_bits(type)
        lowest = 0 if type.name[0] == "u" else -(1 << bits - 1)
        if not lowest <= whole < 1 << (bits - 1 if type.name[0] == "s" else bits):
            raise self.fail(f"{whole} does not fit in {type}", at)
        return normal_integer(whole, type)

    def _float_bits(self, bits: int, type: ScalarType, at: int) -> float:
        if type.name not in FLOAT_BITS:
            raise self.fail(f"bit patterns of type {type} are not modelled", at, code="unsupported")
        if bits >> FLOAT_BITS[type.name]:
            raise self.fail(f"{bits:#x} has more bits than {type}", at)
        return float_from_bits(bits, type.name)

    def _typed_number(self) -> int | float | Number:
        at = self._literal()
        type = self.type() if self.accept(":") else F64 if "." in self.tokens[at] else I64
        value = self._scalar(at, type)
        return value if type == I64 else Number(value, type)

    def _symbol_reference(self) -> Symbol | Opaque:
        path = [self.symbol()]
        while self.peek() == ":" and self.peek(1) == ":":
            self.at += 2
            path.append(self.symbol())
        return Symbol(path[0]) if len(path) == 1 else Opaque("::".join(map(format_symbol, path)))

    def _dialect_attribute(self) -> Enum | Opaque:
        text = self.opaque_text()
        if self.accept(":"):
            return Opaque(f"{text} : {self.type()}")
        match = _ENUM.fullmatch(text)
        return Enum(match[1], match[2].replace(" ", "")) if match else Opaque(text)

    def _bracketed(self, read: Callable[["AttributeParser"], Any]) -> Any:
        self.at += 1
        self.expect("<")
        attribute = read(self)
        self.expect(">")
        return attribute

    def _extent(self) -> int:
        return DYNAMIC if self.accept("?") else self.integer()

    def _strided(self) -> StridedLayout:
        """`[` strides `]` (`,` `offset` `:` offset)?"""
        strides = tuple(self.enclosed("[", self._extent))
        if not self.accept(","):
            return StridedLayout(strides)
        self.expect("offset", ":")
        return StridedLayout(strides, self._extent())

    def _dense_array(self) -> DenseArray:
        """type (`:` numbers)?"""
        element = self.type()
        literals = self.separated(self._literal) if self.accept(":") else []
        return DenseArray(element, tuple(self._scalar(at, element) for at in literals))

    def _nested_literals(self, literals: list[int]) -> tuple[int, ...]:
        """Gather a nested list of numbers, and give its shape."""
        if self.peek() == "(":
            raise self.fail("complex numbers are not modelled", code="unsupported")
        if self.peek() != "[":
            literals.append(self._literal())
            return ()
        start = self.at
        self.enter()
        shapes = self.enclosed("[", lambda: self._nested_literals(literals))
        self.depth -= 1
        if len(set(shapes)) > 1:
            raise self.fail("the rows of this list differ in length", start)
        return (len(shapes), *(shapes[0] if shapes else ()))

    def dense_elements(self, type: Type | None = None) -> DenseElements:
        """`dense<` (number | nested list | hexadecimal string) `>`, then `:` type unless that is given."""
        start = self.at
        self.expect("dense", "<")
        literals: list[int] = []
        raw = self.string() if self.peek()[0] == '"' else None
        shape = () if self.peek() == ">" else self._nested_literals(literals)
        self.expect(">")
        if type is None:
            self.expect(":")
            type = self.type()
        if not isinstance(type, ShapedType) or not type.is_static:
            raise self.fail(f"dense elements need a type of static shape, not {type}", start)
        if raw is not None:
            return DenseElements(type, self._unpack(raw, type, start))
        if (shape and shape != type.shape and (literals or type.size)) or (type.size and not literals):
            found = "x".join(map(str, shape)) or "0"
            raise self.fail(f"the list has {found} elements, which is not the shape of {type}", start)
        return DenseElements(type, tuple(self._scalar(at, type.element) for at in literals))

    def _unpack(self, raw: str, type: ShapedType, at: int) -> tuple[int | float, ...]:
        """Elements from their little-endian bytes."""
        element = type.element
        if not isinstance(element, ScalarType) or not re.fullmatch(r"0x(?:[0-9a-fA-F]{2})*+", raw):
            raise self.fail(
                "dense strings other than hexadecimal data are not modelled", at, code="unsupported"
            )
        data = bytes.fromhex(raw[2:])
        if element == I1 and len(data) == -(-type.size // 8) != type.size:  # Older MLIR packs bits.
            return tuple(data[i // 8] >> i % 8 & 1 for i in range(type.size))
        width = -(-(FLOAT_BITS.get(element.name, 8) if element.is_float else integer_bits(element)) // 8)
        if len(data) not in (width, width * type.size):
            raise self.fail(f"the data has {len(data)} bytes, but {type} needs {width * type.size}", at)
        words = (int.from_bytes(data[i : i + width], "little") for i in range(0, len(data), width))
        if element.is_float:
            return tuple(self._float_bits(word, element, at) for word in words)
        return tuple(normal_integer(word, element) for word in words)

    def _unmodelled_elements(self) -> Any:
        hint = "write the data out as dense<...>"
        raise self.fail(f"{self.peek()}<...> data is not modelled", code="unsupported", hint=hint)


# By an attribute's first token, or else by that token's first character.
_READERS: dict[str, Callable[[AttributeParser], Any]] = {
    "[": lambda parser: tuple(parser.enclosed("[", parser.attribute)),
    "{": AttributeParser.dictionary,
    "@": AttributeParser._symbol_reference,
    "#": AttributeParser._dialect_attribute,
    "affine_map": lambda parser: parser._bracketed(parse_map),
    "affine_set": lambda parser: parser._bracketed(parse_set),
    "array": lambda parser: parser._bracketed(AttributeParser._dense_array),
    "strided": lambda parser: parser._bracketed(AttributeParser._strided),
    "dense": AttributeParser.dense_elements,
    "dense_resource": AttributeParser._unmodelled_elements,
    "sparse": AttributeParser._unmodelled_elements,
    "loc": AttributeParser._location,
}
