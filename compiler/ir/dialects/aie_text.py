"""The spellings that the `aie` and `aiex` dialects share.

In the IR their attributes are plain: a case of an enumeration is its word, a layout is a tuple of (size, stride)
pairs, padding is a tuple of (before, after) pairs, and a packet header is (type, id).
"""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from herdsim.compiler.ir.attributes import DenseArray, Number, Opaque, Symbol, plain
from herdsim.compiler.ir.literals import format_dictionary
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.rules import Check, require
from herdsim.compiler.ir.syntax import Element, Reader, Writer, attribute_element
from herdsim.compiler.ir.types import I32, Type

Pairs = tuple[tuple[int, int], ...]

LAYOUT = "size", "stride"
PADDING = "const_pad_before", "const_pad_after"
_PACKET = "pkt_type", "pkt_id"


def parse_pair(reader: Reader, keys: Sequence[str]) -> tuple[int, int]:
    """`<` key `=` integer `,` key `=` integer `>`"""
    reader.expect("<", keys[0], "=")
    first = reader.integer()
    reader.expect(",", keys[1], "=")
    second = reader.integer()
    reader.expect(">")
    return first, second


def parse_pairs(reader: Reader, keys: Sequence[str]) -> Pairs:
    return tuple(reader.enclosed("[", lambda: parse_pair(reader, keys)))


def _pair(pair: Sequence[int], keys: Sequence[str]) -> str:
    return f"<{keys[0]} = {pair[0]}, {keys[1]} = {pair[1]}>"


def format_pairs(pairs: Iterable[Sequence[int]], keys: Sequence[str]) -> str:
    return f"[{', '.join(_pair(pair, keys) for pair in pairs)}]"


def parse_packet(reader: Reader) -> tuple[int, int]:
    """`<` the type and the id by name, in either order `>`"""

    def field() -> tuple[str, int]:
        key = reader.word()
        reader.expect("=")
        return key, reader.integer()

    reader.accept("#aie.packet_info")
    fields = dict(reader.enclosed("<", field))
    if fields.keys() != set(_PACKET):
        raise reader.reject(f"a packet header has a {_PACKET[0]} and a {_PACKET[1]}")
    return fields[_PACKET[0]], fields[_PACKET[1]]


def parse_wrapped(reader: Reader, wrapper: str) -> Type:
    """The memref in a type such as `!aie.objectfifo<memref<8xi32>>`."""
    reader.accept(wrapper)
    reader.expect("<")
    type = reader.type()
    reader.expect(">")
    return type


def parse_number(reader: Reader) -> Value | int:
    """A value, or an integer in its place."""
    return reader.operand() if reader.peek()[0] == "%" else reader.integer()


def format_number(writer: Writer, number: Value | int) -> str:
    return writer.value(number) if isinstance(number, Value) else str(number)


def parse_case(reader: Reader) -> str:
    """A case of an enumeration, which may stand in quotes."""
    return reader.string() if reader.peek()[0] == '"' else reader.word()


def case(name: str) -> Element:
    return attribute_element(name, parse_case, lambda word: str(plain(word)))


def _as_symbol(name: Any) -> Symbol:
    return Symbol(plain(name))


def _as_padding(pairs: Pairs) -> Opaque:
    return Opaque(f"#aie<bd_pad_layout_array{format_pairs(pairs, PADDING)}>")


# How MLIR writes an attribute in an op's dictionary. Any other integer is an i32.
_WRITTEN: dict[str, Callable[[Any], Any]] = {
    "cons_dma_channels": lambda channels: DenseArray(I32, plain(channels)),
    "metadata": _as_symbol,
    "symbol": _as_symbol,
    "packet": lambda header: Opaque(f"#aie.packet_info{_pair(header, _PACKET)}"),
    "padDimensions": _as_padding,
}
# These only steer herdsim's placement, and mlir-aie has no place for them.
_OURS = ("placer", "cores_per_col")


def format_rest(op: Op, shown: str = "") -> str:
    """The dictionary of the attributes that are not `shown` elsewhere, led by a space; or nothing."""
    wide = op.name == "aiex.npu.dma_memcpy_nd"
    rest = {}
    for name, value in op.attributes.items():
        if name not in shown.split() and value is not None:
            narrow = type(value) is int and not wide
            written = _WRITTEN[name](value) if name in _WRITTEN else Number(value, I32) if narrow else value
            rest[f"herdsim.{name}" if name in _OURS else name] = written
    return f" {format_dictionary(rest)}" if rest else ""


def parse_rest(reader: Reader, op: Op) -> None:
    """An optional dictionary, whose padding and packet header become plain."""
    reader.attributes(op)
    attributes = op.attributes
    for name, keys in (("packet", _PACKET), ("padDimensions", PADDING)):
        if isinstance(attributes.get(name), Opaque):
            columns = (re.findall(rf"{key} *= *(\d{{1,18}})", attributes[name].text) for key in keys)
            pairs = tuple((int(first), int(second)) for first, second in zip(*columns, strict=False))
            attributes[name] = sum(pairs, ()) if name == "packet" else pairs
    for name in _OURS:
        if f"herdsim.{name}" in attributes:
            attributes[name] = attributes.pop(f"herdsim.{name}")


def rest(shown: str = "") -> Element:
    return Element(
        lambda reader, op, parts: parse_rest(reader, op), lambda writer, op, parts: format_rest(op, shown)[1:]
    )


def one_of(name: str, *cases: str) -> Check:
    def check(op: Op) -> None:
        require(op.attr(name) in cases, f"needs {' or '.join(cases)} as its {name}, not {op.attr(name)!r}")

    return check


def at_least(least: int, *names: str) -> Check:
    def check(op: Op) -> None:
        for name in names:
            given = op.attr(name, least)
            require(given >= least, f"has {given} as its {name}, which must be at least {least}")

    return check


def are_pairs(attribute: Any) -> bool:
    return isinstance(attribute, tuple) and all(
        isinstance(pair, tuple) and len(pair) == 2 and all(type(n) is int for n in pair) for pair in attribute
    )


def has_header(op: Op) -> None:
    require(are_pairs((op.attr("packet", (0, 0)),)), "needs a type and an id as its packet")


def made_by(*names: str, operands: slice = slice(None)) -> Check:
    """Tiles, locks and tasks all have the type index, so only the op that makes one tells what it is."""

    def check(op: Op) -> None:
        for value in op.operands[operands]:
            require(value.op is not None and value.op.name in names, f"needs the result of {names[0]}")

    return check


def inside(*names: str) -> Check:
    def check(op: Op) -> None:
        require(op.parent is None or op.enclosing(*names), f"must stand inside {' or '.join(names)}")

    return check


ON_TILES = made_by("aie.tile", "aie.logical_tile")
IN_DEVICE = inside("aie.device")
