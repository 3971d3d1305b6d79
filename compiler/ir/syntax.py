"""What an op's custom form is made of, and what it may ask of the parser and the printer."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from herdsim.compiler.ir.affine import AffineMap
from herdsim.compiler.ir.attributes import DenseArray, DenseElements, Enum
from herdsim.compiler.ir.literals import format_symbol
from herdsim.compiler.ir.ops import Block, Op, Value
from herdsim.compiler.ir.types import TOKEN, FunctionType, ShapedType, Type
from herdsim.simulator.diagnostics import HerdsimError, Location

T = TypeVar("T")
Parts = dict[str, list[Value]]

# A block argument that is not yet defined: where the reader found its name, and its type.
Argument = tuple[int, Type]


class Reader(Protocol):
    """The parser, which describes these methods. Each raises if the text is not what it reads."""

    def peek(self, ahead: int = 0) -> str: ...
    def accept(self, token: str) -> bool: ...
    def expect(self, *tokens: str) -> None: ...
    def expected(self, what: str) -> HerdsimError: ...
    def reject(self, message: str, *, code: str = "syntax", hint: str = "") -> HerdsimError: ...
    def separated(self, item: Callable[[], T]) -> list[T]: ...
    def enclosed(self, opener: str, item: Callable[[], T]) -> list[T]: ...
    def word(self) -> str: ...
    def integer(self) -> int: ...
    def string(self) -> str: ...
    def symbol(self) -> str: ...
    def result_types(self) -> list[Type]: ...
    def function_type(self) -> FunctionType: ...
    def attribute(self) -> Any: ...
    def dictionary(self, into: dict[str, Any] | None = None) -> dict[str, Any]: ...
    def dense_elements(self, type: Type | None = None) -> DenseElements: ...
    def bare_map(self) -> AffineMap: ...
    def skip_location(self) -> None: ...
    def operand(self) -> Value: ...
    def operands(self) -> list[Value]: ...
    def trailing_operands(self) -> list[Value]: ...
    def mixed(self, opener: str = "[") -> tuple[list[Value], DenseArray]: ...
    def subscripts(self) -> tuple[AffineMap, list[Value]]: ...
    def grouped_subscripts(self, combine: str) -> tuple[AffineMap, list[Value], tuple[int, ...]]: ...
    def check_type(self, value: Value, type: Type) -> None: ...
    def check_types(self, values: Sequence[Value], types: Sequence[Type]) -> None: ...
    def types_of(self, values: Sequence[Value]) -> None: ...
    def successor(self) -> Block: ...
    def new_name(self) -> int: ...
    def argument(self) -> Argument: ...
    def attributes(self, op: Op, keyword: str = "") -> None: ...
    def region(self, op: Op, arguments: Sequence[Argument] = ()) -> Block: ...
    def empty_region(self, op: Op, types: Sequence[Type] = ()) -> Block: ...
    def terminate(self, op: Op, block: Block, location: Location) -> None: ...
    def type(self) -> Type: ...


class Writer(Protocol):
    """The printer. Each method gives text."""

    def value(self, value: Value) -> str: ...
    def values(self, values: Iterable[Value]) -> str: ...
    def mixed(self, values: Iterable[Value], static: Iterable[int]) -> str: ...
    def successor(self, block: Block) -> str: ...
    def newline(self) -> str: ...

    def define(self, arguments: Iterable[Value]) -> list[str]:
        """Name block arguments that the op prints ahead of their region."""

    def arguments(self, arguments: Sequence[Value]) -> str:
        """Name block arguments, and list them with their types."""

    def attributes(self, op: Op, shown: Collection[str] = (), keyword: str = "") -> str:
        """The dictionary of the attributes not `shown` elsewhere, led by a space; or nothing."""

    def region(self, block: Block, *, label: bool = False) -> str:
        """A block in braces. With `label`, it lists its own arguments. An op with `jumps` prints all its blocks."""


class Syntax(NamedTuple):
    """One op's custom form."""

    parse: Callable[[Reader, Op], None]
    """Reads what follows the op's name, and fills in an op that has only a name and a location."""
    print: Callable[[Writer, Op], str]
    """Gives that text, with its leading space. It sees only ops that are well formed."""


class Element(NamedTuple):
    """A piece of a format. `operand` names the operands that it reads, with `*` if they are a list."""

    parse: Callable[[Reader, Op, Parts], None]
    print: Callable[[Writer, Op, Parts], str]
    operand: str = ""
    attribute: str = ""


def attribute_element(name: str, read: Callable[[Reader], Any], write: Callable[[Any], str]) -> Element:
    """An attribute with a spelling of its own. `read` gives None if it is not there."""

    def parse(reader: Reader, op: Op, parts: Parts) -> None:
        attribute = read(reader)
        if attribute is not None:
            op.attributes[name] = attribute

    def print(writer: Writer, op: Op, parts: Parts) -> str:
        return write(op.attributes[name]) if name in op.attributes else ""

    return Element(parse, print, attribute=name)


def set_groups(op: Op, *groups: Sequence[Value]) -> None:
    op.operands = [value for group in groups for value in group]
    op.segments = [len(group) for group in groups]


def add_results(op: Op, types: Iterable[Type]) -> None:
    op.results += [Value(type, op) for type in types]


def type_list(values: Iterable[Value]) -> str:
    return ", ".join(str(value.type) for value in values)


def parse_name(reader: Reader, op: Op) -> None:
    if reader.peek()[0] == "@":
        op.attributes["sym_name"] = reader.symbol()


def name_of(op: Op) -> str:
    return f" {format_symbol(op.attributes['sym_name'])}" if "sym_name" in op.attributes else ""


def parse_arrow(reader: Reader, op: Op) -> None:
    """(`->` result-types)?"""
    if reader.accept("->"):
        add_results(op, reader.result_types())


def arrow(results: Sequence[Value]) -> str:
    return f" -> ({type_list(results)})" if results else ""


def parse_bindings(reader: Reader) -> tuple[list[Argument], list[Value]]:
    """`(` (`%argument` `=` `%operand`),* `)`"""

    def binding() -> tuple[int, Value]:
        name = reader.new_name()
        reader.expect("=")
        return name, reader.operand()

    pairs = reader.enclosed("(", binding)
    return [(name, value.type) for name, value in pairs], [value for _, value in pairs]


def bindings(writer: Writer, arguments: Sequence[Value], operands: Sequence[Value], sign: str = " = ") -> str:
    pairs = zip(writer.define(arguments), operands, strict=True)
    return f"({', '.join(name + sign + writer.value(operand) for name, operand in pairs)})"


def parse_carried(reader: Reader, op: Op, keyword: str) -> tuple[list[Argument], list[Value]]:
    """(keyword bindings `->` result-types)?, for the values that a loop carries."""
    if not reader.accept(keyword):
        return [], []
    arguments, inits = parse_bindings(reader)
    parse_arrow(reader, op)
    reader.check_types(inits, [result.type for result in op.results])
    return arguments, inits


def carried(writer: Writer, op: Op, keyword: str) -> str:
    count = len(op.results)
    if not count:
        return ""
    return f" {keyword}{bindings(writer, op.body.args[-count:], op.operands[-count:])}{arrow(op.results)}"


def parse_branches(reader: Reader, op: Op) -> None:
    """(`->` result-types)? region (`else` region)? attributes?"""
    parse_arrow(reader, op)
    reader.region(op)
    if reader.accept("else"):
        reader.region(op)
    else:
        reader.empty_region(op)
    reader.attributes(op)


def branches(writer: Writer, op: Op, shown: Collection[str] = ()) -> str:
    then = writer.region(op.body)
    otherwise = f" else {writer.region(op.blocks[1])}" if op.blocks[1].ops else ""
    return f"{arrow(op.results)} {then}{otherwise}{writer.attributes(op, shown)}"


def parse_dependencies(reader: Reader, op: Op) -> list[Value]:
    if reader.accept("async"):
        op.results.append(Value(TOKEN, op))
    return reader.enclosed("[", reader.operand) if reader.peek() == "[" else []


def dependencies(writer: Writer, op: Op) -> str:
    tokens = op.group("dependencies")
    return (" async" if op.results else "") + (f" [{writer.values(tokens)}]" if tokens else "")


def element_type(value: Value) -> Type:
    """The type of a value's elements. A value that has none is the verifier's to report."""
    return value.type.element if isinstance(value.type, ShapedType) else value.type


def drop_default_flags(op: Op) -> None:
    """The generic form spells out that no flag is set."""
    if op.attributes:
        for name in ("fastmath", "overflowFlags"):
            flags = op.attributes.get(name)
            if isinstance(flags, Enum) and flags.value == "none":
                del op.attributes[name]


YIELD = "{} <typed values>"
TO = "{} : <type source> to <type result>"
CAST = f"$source {TO}"
