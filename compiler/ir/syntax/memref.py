"""The memref dialect, and global variables."""

from herdsim.compiler.ir.attributes import UNIT, DenseArray, Number, Unit, plain
from herdsim.compiler.ir.literals import format_elements, format_string, format_symbol
from herdsim.compiler.ir.ops import Op
from herdsim.compiler.ir.syntax.base import Reader, Syntax, Writer, each
from herdsim.compiler.ir.syntax.formats import (
    CAST,
    SLICE,
    YIELD,
    Element,
    attribute_element,
    element_type,
    form,
)
from herdsim.compiler.ir.types import I32, I64, INDEX, ShapedType, TensorType


def _parse_global(reader: Reader, op: Op) -> None:
    """string? `constant`? name `:` type (`=` (`uninitialized` | dense-elements))? attributes?"""
    if reader.peek()[0] == '"':
        op.attributes["sym_visibility"] = reader.string()
    if reader.accept("constant"):
        op.attributes["constant"] = UNIT
    op.attributes["sym_name"] = reader.symbol()
    reader.expect(":")
    type = op.attributes["type"] = reader.type()
    if reader.accept("="):
        if reader.accept("uninitialized"):
            op.attributes["initial_value"] = UNIT
        elif reader.peek() == "dense" and isinstance(type, ShapedType):
            op.attributes["initial_value"] = reader.dense_elements(TensorType(type.shape, type.element))
        else:
            op.attributes["initial_value"] = reader.attribute()
    reader.attributes(op)


def _print_global(writer: Writer, op: Op) -> str:
    attributes = op.attributes
    text = f" {format_string(attributes['sym_visibility'])}" if "sym_visibility" in attributes else ""
    text += " constant" if "constant" in attributes else ""
    text += f" {format_symbol(attributes['sym_name'])} : {attributes['type']}"
    if (value := attributes.get("initial_value")) is not None:
        text += " = uninitialized" if isinstance(value, Unit) else f" = {format_elements(value)}"
    return text + writer.attributes(op, ("sym_visibility", "constant", "sym_name", "type", "initial_value"))


def _finish_expand(op: Op) -> None:
    """Older files leave `output_shape` to the result's type."""
    if (
        "static_output_shape" not in op.attributes
        and op.results
        and isinstance(op.results[0].type, ShapedType)
    ):
        op.attributes["static_output_shape"] = DenseArray(I64, op.results[0].type.shape)


def _finish_access(op: Op) -> None:
    if op.attributes.get("nontemporal") is False:
        del op.attributes["nontemporal"]


def _read_visibility(reader: Reader) -> str | None:
    return reader.word() if reader.peek() in ("public", "private", "nested") else None


def _either(name: str, no: str, yes: str) -> Element:
    def read(reader: Reader) -> bool:
        if reader.peek() not in (no, yes):
            raise reader.expected(f"{no!r} or {yes!r}")
        return reader.word() == yes

    return attribute_element(name, read, lambda truth: yes if truth else no)


def _read_locality(reader: Reader) -> Number:
    reader.expect("locality", "<")
    level = reader.integer()
    reader.expect(">")
    return Number(level, I32)


_PREFETCH = {
    "access": _either("isWrite", "read", "write"),
    "locality": attribute_element("localityHint", _read_locality, lambda level: f"locality<{plain(level)}>"),
    "cache": _either("isDataCache", "instr", "data"),
}
_RESHAPE = "{} : <type source> into <type result>"
COLLAPSE_SHAPE = form(f"$source <attribute reassociation> {_RESHAPE}")
EXPAND_SHAPE = form(
    f"$source <attribute reassociation> <?output_shape <mixed output_shape>?> {_RESHAPE}",
    finish=_finish_expand,
)
DIM = form("{} $source, $index : <type source>", lambda op: INDEX)
RANK = form("$source {} : <type source>", lambda op: INDEX)
RESHAPE = form("$source($shape) {} : <signature>")

_TO = "{} : <type source> to <type result>"
_ACCESS = "$memref[$indices*] {} : <type memref>"
_PERMUTATION = attribute_element(
    "permutation", lambda r: r.bare_map(), lambda map: str(map)[len("affine_map<") : -1]
)
_ALIGNMENT = attribute_element("alignment", lambda r: Number(r.integer(), I32), lambda n: str(plain(n)))

SYNTAX = {
    **each("memref", "alloc alloca", form("($sizes*)<?[$symbols*]?> {} : <type result>")),
    "memref.alloca_scope": form("<arrow> <region> {}"),
    "memref.alloca_scope.return": YIELD,
    "memref.dealloc": form("$memref {} : <type memref>"),
    "memref.load": form(_ACCESS, lambda op: element_type(op.operands[0]), finish=_finish_access),
    "memref.store": form(f"$value, {_ACCESS}", finish=_finish_access),
    "memref.realloc": form(f"$source<?($size*)?> {_TO}"),
    "memref.prefetch": form(
        "$memref[$indices*], <access>, <locality>, <cache> {} : <type memref>", own=_PREFETCH
    ),
    "memref.copy": form("$source, $target {} : <type source> to <type target>"),
    **each("memref", "cast memory_space_cast", CAST),
    "memref.subview": form(f"$source{SLICE} {_TO}"),
    "memref.view": form(f"$source[$shift][$sizes*] {_TO}"),
    "memref.reinterpret_cast": form(
        f"$source to offset: <mixed offsets>, sizes: <mixed sizes>, strides: <mixed strides> {_TO}"
    ),
    "memref.transpose": form(f"$source <permutation> {_TO}", own={"permutation": _PERMUTATION}),
    "memref.collapse_shape": COLLAPSE_SHAPE,
    "memref.expand_shape": EXPAND_SHAPE,
    "memref.reshape": RESHAPE,
    "memref.dim": DIM,
    "memref.rank": RANK,
    "memref.extract_strided_metadata": form("$source : <type source> -> <types result> {}"),
    "memref.extract_aligned_pointer_as_index": form("$source : <type source> -> <type result> {}"),
    "memref.assume_alignment": form(
        "$memref, <alignment> {} : <type memref result>", own={"alignment": _ALIGNMENT}
    ),
    "memref.global": Syntax(_parse_global, _print_global),
    "memref.get_global": form("<symbol name> : <type result> {}"),
    "ml_program.global": form(
        "<visibility> <flag is_mutable mutable> <name sym_name><?(<attribute value>)?> : <attribute type> {}",
        own={"visibility": attribute_element("sym_visibility", _read_visibility, str)},
    ),
}
