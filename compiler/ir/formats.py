"""Formats: one line that says both how an op is read and how it is printed.

A format is the op's text after its name. Words and punctuation stand for themselves, spaces are printed as
written, and the rest is:

    $x                 an operand; `$x*` any number of them. For an op with operand groups, x is the group
    {}                 the attributes that are not shown elsewhere, if there are any
    <? ... ?>          optional: read if its first word is there, printed if its first variable part is
    <directive a b>    one of `_DIRECTIVES` or of the record's own, with its arguments

An op that has no groups takes its operands in the order of the text, and has at most one list of them.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

from herdsim.compiler.ir import syntax
from herdsim.compiler.ir.attributes import UNIT, DenseArray, Enum, Symbol
from herdsim.compiler.ir.literals import format_attribute, format_symbol
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.records import OpRecord
from herdsim.compiler.ir.syntax import Element, Parts, Reader, Syntax, Writer
from herdsim.compiler.ir.types import I64, FunctionType


def _literal(token: str) -> Element:
    return Element(lambda reader, op, parts: reader.expect(token), lambda writer, op, parts: token)


def _operand(spec: str) -> Element:
    name = spec.rstrip("*")

    def parse_one(reader: Reader, op: Op, parts: Parts) -> None:
        parts[name] = [reader.operand()]

    def parse_many(reader: Reader, op: Op, parts: Parts) -> None:
        parts[name] = reader.operands()

    parse = parse_one if name == spec else parse_many
    return Element(parse, lambda writer, op, parts: writer.values(parts[name]), spec)


def _type(*names: str) -> Element:
    """The one type of the named operands. `result` among them adds a result of that type."""

    def parse(reader: Reader, op: Op, parts: Parts) -> None:
        type = reader.type()
        for name in names:
            if name == "result":
                op.results.append(Value(type, op))
            else:
                for value in parts.get(name, ()):
                    reader.check_type(value, type)

    return Element(parse, lambda writer, op, parts: syntax.type_list(parts[names[0]][:1]))


def _types(name: str) -> Element:
    """A type for each of the named operands, or any number of `result` types."""

    def parse(reader: Reader, op: Op, parts: Parts) -> None:
        if name == "result":
            syntax.add_results(op, reader.separated(reader.type))
        else:
            reader.types_of(parts.get(name, ()))

    return Element(parse, lambda writer, op, parts: syntax.type_list(parts[name]))


def _typed(name: str) -> Element:
    """(operands `:` types)?"""

    def parse(reader: Reader, op: Op, parts: Parts) -> None:
        parts[name] = reader.trailing_operands()
        if parts[name]:
            reader.expect(":")
            reader.types_of(parts[name])

    def print(writer: Writer, op: Op, parts: Parts) -> str:
        return f"{writer.values(parts[name])} : {syntax.type_list(parts[name])}" if parts[name] else ""

    return Element(parse, print, f"{name}*")


def _signature() -> Element:
    """The types of all operands and results, as a function type."""

    def parse(reader: Reader, op: Op, parts: Parts) -> None:
        signature = reader.function_type()
        reader.check_types([value for values in parts.values() for value in values], signature.inputs)
        syntax.add_results(op, signature.results)

    def print(writer: Writer, op: Op, parts: Parts) -> str:
        return str(FunctionType(tuple(v.type for v in op.operands), tuple(v.type for v in op.results)))

    return Element(parse, print)


def _mixed(name: str, opener: str = "[") -> Element:
    """Values and integers in brackets. The integers go to the attribute `static_<name>`."""
    static, closer = f"static_{name}", "]" if opener == "[" else ")"

    def parse(reader: Reader, op: Op, parts: Parts) -> None:
        parts[name], op.attributes[static] = reader.mixed(opener)

    def print(writer: Writer, op: Op, parts: Parts) -> str:
        return f"{opener}{writer.mixed(parts[name], op.attr(static, ()))}{closer}"

    return Element(parse, print, f"{name}*", static)


def _asynchronous() -> Element:
    """`async`? (`[` tokens `]`)?"""

    def parse(reader: Reader, op: Op, parts: Parts) -> None:
        parts["dependencies"] = syntax.parse_dependencies(reader, op)

    return Element(parse, lambda writer, op, parts: syntax.dependencies(writer, op).lstrip(), "dependencies*")


def _region() -> Element:
    """A region that lists its own arguments."""

    def parse(reader: Reader, op: Op, parts: Parts) -> None:
        reader.region(op)

    return Element(parse, lambda writer, op, parts: writer.region(op.body, label=True))


def _successor(position: str = "0") -> Element:
    """The label of a block that may come next."""

    def parse(reader: Reader, op: Op, parts: Parts) -> None:
        op.successors = [*op.successors, reader.successor()]

    return Element(parse, lambda writer, op, parts: writer.successor(op.successors[int(position)]))


def _integers(name: str) -> Element:
    """`[1, 2]`, for an `array<i64: 1, 2>`."""

    def write(array: Any) -> str:
        return format_attribute(tuple(array.values if isinstance(array, DenseArray) else array), bare=True)

    return syntax.attribute_element(name, lambda r: DenseArray(I64, tuple(r.enclosed("[", r.integer))), write)


def _enumeration(name: str, enum: str, keyword: str = "") -> Element:
    """`<case>`, which is optional if a keyword leads it."""

    def read(reader: Reader) -> Any:
        if keyword and not reader.accept(keyword):
            return None
        if reader.peek()[0] == "#":
            return reader.attribute()
        return Enum(enum, ",".join(reader.enclosed("<", reader.word)))

    return syntax.attribute_element(name, read, lambda case: f"{keyword}<{case.value}>")


def _flag(name: str, keyword: str = "") -> Element:
    """A word that is there or not."""
    word = keyword or name
    return syntax.attribute_element(
        name, lambda reader: UNIT if reader.accept(word) else None, lambda _: word
    )


_DIRECTIVES: dict[str, Callable[..., Element]] = {
    "type": _type,
    "types": _types,
    "typed": _typed,
    "signature": _signature,
    "mixed": _mixed,
    "async": _asynchronous,
    "region": _region,
    "successor": _successor,
    "arrow": lambda: Element(
        lambda reader, op, parts: syntax.parse_arrow(reader, op),
        lambda writer, op, parts: syntax.arrow(op.results)[1:],
    ),
    "integers": _integers,
    "enum": _enumeration,
    "flag": _flag,
    "attribute": lambda name: syntax.attribute_element(
        name, lambda r: r.attribute(), lambda attribute: format_attribute(attribute, bare=True)
    ),
    "integer": lambda name: syntax.attribute_element(
        name, lambda r: r.integer(), lambda number: str(getattr(number, "value", number))
    ),
    "string": lambda name: syntax.attribute_element(name, lambda r: r.string(), format_attribute),
    "name": lambda name: syntax.attribute_element(name, lambda r: r.symbol(), format_symbol),
    "symbol": lambda name: syntax.attribute_element(name, lambda r: Symbol(r.symbol()), format_attribute),
}

_Spaced = list[tuple[str, Element]]


def _print_all(elements: _Spaced, writer: Writer, op: Op, parts: Parts) -> str:
    text = ""
    for space, element in elements:
        if piece := element.print(writer, op, parts):
            text += space + piece
    return text


class _Format:
    def __init__(self, record: OpRecord, text: str) -> None:
        self._result = record.result
        self._own = record.own
        self._operands: list[str] = []
        self._shown: set[str] = set()
        self._groups = [group.rstrip("*") for group in record.groups]
        text = text if text[0] == "(" else f" {text}"
        pieces = re.findall(r"( ?)(<\?|\?>|->|<[^>]+>|\{\}|\$\w+\*?|\w+|\S)", text)
        self._elements = [(space, element) for space, _, element in self._compile(iter(pieces))]

    def _compile(self, pieces: Iterator[tuple[str, str]]) -> list[tuple[str, str, Element]]:
        elements = []
        for space, piece in pieces:
            if piece == "?>":
                break
            element = self._optional(self._compile(pieces)) if piece == "<?" else self._element(piece)
            if element.operand:
                self._operands.append(element.operand)
            self._shown.add(element.attribute)
            elements.append((space, piece, element))
        return elements

    def _element(self, piece: str) -> Element:
        if piece == "{}":
            return Element(
                lambda reader, op, parts: reader.attributes(op),
                lambda writer, op, parts: writer.attributes(op, self._shown - {""})[1:],
            )
        if piece[0] == "<":
            directive, *arguments = piece[1:-1].split()
            return self._own.get(directive) or _DIRECTIVES[directive](*arguments)
        return _operand(piece[1:]) if piece[0] == "$" else _literal(piece)

    @staticmethod
    def _optional(inside: list[tuple[str, str, Element]]) -> Element:
        first = inside[0][1]
        anchor = next(element for _, piece, element in inside if piece[0] in "$<")
        elements = [(space, element) for space, _, element in inside]

        def parse(reader: Reader, op: Op, parts: Parts) -> None:
            if reader.peek() == first:
                for _, element in elements:
                    element.parse(reader, op, parts)

        def print(writer: Writer, op: Op, parts: Parts) -> str:
            return _print_all(elements, writer, op, parts) if anchor.print(writer, op, parts) else ""

        return Element(parse, print)

    def parse(self, reader: Reader, op: Op) -> None:
        parts: Parts = {}
        for _, element in self._elements:
            element.parse(reader, op, parts)
        if self._groups:
            for group in self._groups:
                values = parts.get(group, ())
                op.operands += values
                op.segments.append(len(values))
        else:
            for values in parts.values():
                op.operands += values
        if self._result is not None:
            op.results.append(Value(self._result(op), op))

    def print(self, writer: Writer, op: Op) -> str:
        names, sizes = self._groups, op.segments
        if not names:
            spare = len(op.operands) - sum(spec[-1] != "*" for spec in self._operands)
            names = [spec.rstrip("*") for spec in self._operands]
            sizes = [spare if spec[-1] == "*" else 1 for spec in self._operands]
        parts, start = {"result": op.results}, 0
        for name, size in zip(names, sizes, strict=True):
            parts[name] = op.operands[start : start + size]
            start += size
        return _print_all(self._elements, writer, op, parts)


@functools.cache
def syntax_of(record: OpRecord) -> Syntax | None:
    if not isinstance(record.syntax, str):
        return record.syntax
    format = _Format(record, record.syntax)
    return Syntax(format.parse, format.print)
