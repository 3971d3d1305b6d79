"""The memref dialect, and global variables."""

from herdsim.compiler.ir import effects, rules, syntax
from herdsim.compiler.ir.attributes import UNIT, DenseElements, Number, Unit, plain
from herdsim.compiler.ir.dialects import shapes
from herdsim.compiler.ir.effects import Effects
from herdsim.compiler.ir.literals import format_elements, format_string, format_symbol
from herdsim.compiler.ir.ops import Op
from herdsim.compiler.ir.records import define
from herdsim.compiler.ir.rules import Malformed, require
from herdsim.compiler.ir.syntax import Element, Reader, Syntax, Writer
from herdsim.compiler.ir.types import I8, I32, INDEX, MemRefType, ShapedType, TensorType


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


def _global(op: Op) -> None:
    type, value = op.attributes["type"], op.attributes.get("initial_value")
    require(
        isinstance(type, MemRefType) and type.is_static, f"needs a memref of static shape, but has {type}"
    )
    if value is not None and not isinstance(value, Unit):
        given = (value.type.shape, value.type.element) if isinstance(value, DenseElements) else None
        fits = given == (type.shape, type.element)
        require(fits, f"needs dense elements with the shape and element type of {type} as its value")


def _ml_global(op: Op) -> None:
    require(op.attr("sym_visibility") in (None, "public", "private", "nested"), "has an unknown visibility")


def _read_visibility(reader: Reader) -> str | None:
    return reader.word() if reader.peek() in ("public", "private", "nested") else None


def _finish_access(op: Op) -> None:
    if op.attributes.get("nontemporal") is False:
        del op.attributes["nontemporal"]


def _either(name: str, no: str, yes: str) -> Element:
    def read(reader: Reader) -> bool:
        if reader.peek() not in (no, yes):
            raise reader.expected(f"{no!r} or {yes!r}")
        return reader.word() == yes

    return syntax.attribute_element(name, read, lambda truth: yes if truth else no)


def _read_locality(reader: Reader) -> Number:
    reader.expect("locality", "<")
    level = reader.integer()
    reader.expect(">")
    return Number(level, I32)


def _reinterpret(op: Op) -> None:
    sizes = shapes.slice_sizes(op, op.result.type.rank)
    if not rules.compatible(sizes, op.result.type.shape):
        raise Malformed(
            f"has the sizes {shapes.shape_text(sizes)}, which are not the shape of {op.result.type}"
        )


def _resized(op: Op) -> None:
    require(all(type.rank == 1 for type in shapes.ends(op)), "takes and gives buffers of one dimension")
    rules.sized(op.result, len(op.operands) - 1)


def _view(op: Op) -> None:
    source = op.operands[0].type
    require(source.rank == 1 and source.element == I8, f"needs a flat buffer of i8, but has {source}")
    rules.sized(op.result, len(op.operands) - 2)


def _transpose(op: Op) -> None:
    source, result = shapes.ends(op)
    map = op.attributes["permutation"]
    order = [int(dim[1:]) if isinstance(dim, str) and dim[0] == "d" else -1 for dim in map.results]
    rules.permutation(order, source.rank)
    shape = tuple(source.shape[dim] for dim in order)
    require(shape == result.shape, f"gives the shape {shapes.shape_text(shape)}, not that of {result}")


def _metadata(op: Op) -> None:
    wanted = 2 + 2 * op.operands[0].type.rank
    require(len(op.results) == wanted, f"needs {wanted} results for {op.operands[0].type}")


_OWN = {
    "access": _either("isWrite", "read", "write"),
    "locality": syntax.attribute_element(
        "localityHint", _read_locality, lambda level: f"locality<{plain(level)}>"
    ),
    "cache": _either("isDataCache", "instr", "data"),
    "permutation": syntax.attribute_element(
        "permutation", lambda r: r.bare_map(), lambda map: str(map)[len("affine_map<") : -1]
    ),
    "alignment": syntax.attribute_element(
        "alignment", lambda r: Number(r.integer(), I32), lambda n: str(plain(n))
    ),
    "visibility": syntax.attribute_element("sym_visibility", _read_visibility, str),
}
_ACCESS = "$memref[$indices*] {} : <type memref>"
_PLACE = "memref:memref indices:indices nontemporal:bool? alignment:int?"

# fmt: off
shapes.define_reshapes("memref", "type", "buffer")
define("memref.alloc alloca", "sizes:index* symbols:index* -> memref",
    lambda op: rules.sized(op.result, op.segments[0]), effects=effects.ALLOCATES,
    syntax="($sizes*)<?[$symbols*]?> {} : <type result>",
    builder="memref:memref_type dynamicSizes:indices symbolOperands:indices alignment:int?")
define("memref.alloca_scope", "-> any*", rules.gives_results, blocks=1, ends_with="memref.alloca_scope.return?",
    syntax="<arrow> <region> {}", builder="results_:types bodyRegion:region")
define("memref.alloca_scope.return", "any*", terminator=True, syntax=syntax.YIELD, builder="results_:values")
define("memref.dealloc", "anymemref", effects=Effects(frees=True),
    syntax="$memref {} : <type memref>", builder="memref:buffer")
define("memref.load", "memref index* -> any", shapes.access, effects=effects.LOADS, finish=_finish_access,
    syntax=_ACCESS, result=lambda op: syntax.element_type(op.operands[0]), builder=f"{_PLACE} -> element")
define("memref.store", "any memref index*", shapes.access, effects=effects.STORES, finish=_finish_access,
    syntax=f"$value, {_ACCESS}", builder=f"value {_PLACE}")
define("memref.realloc", "memref index? -> memref", shapes.keeps_elements, shapes.same_space, _resized,
    syntax=f"$source<?($size*)?> {syntax.TO}",
    builder="result:memref_type source:memref dynamicResultSize:index? alignment:int?")
define("memref.prefetch", "memref index*", lambda op: rules.indexed(op.operands[0], len(op.operands) - 1),
    attributes="isWrite:flag localityHint:integer isDataCache:flag", harmless="isWrite localityHint isDataCache",
    syntax="$memref[$indices*], <access>, <locality>, <cache> {} : <type memref>", own=_OWN,
    builder="memref:memref indices:indices isWrite:bool localityHint:int32 isDataCache:bool")
define("memref.copy", "anymemref anymemref", shapes.same_contents, effects=effects.copying,
    syntax="$source, $target {} : <type source> to <type target>", builder="source:buffer target:buffer")
define("memref.cast", "anymemref -> anymemref", shapes.same_contents, shapes.same_space, effects=effects.VIEW,
    syntax=syntax.CAST, builder="dest:type source:buffer")
define("memref.memory_space_cast", "anymemref -> anymemref", shapes.same_contents, effects=effects.VIEW,
    syntax=syntax.CAST, builder="dest:type source:buffer")
define("memref.subView", f"source:memref {shapes.SLICE} -> memref", shapes.takes_slice, shapes.same_space,
    effects=effects.SLICED_VIEW, syntax=f"$source{shapes.SLICE_TEXT} {syntax.TO}",
    builder=f"result:memref_type source:memref {shapes.SLICE_ARGUMENTS}")
define("memref.view", "memref index index* -> memref", _view, shapes.same_space, effects=effects.VIEW,
    syntax=f"$source[$shift][$sizes*] {syntax.TO}",
    builder="result:memref_type source:memref byte_shift:index sizes:indices")
define("memref.reinterpret_cast", f"source:anymemref {shapes.SLICE} -> memref", shapes.keeps_elements,
    shapes.same_space, _reinterpret, effects=effects.VIEW,
    builder=f"result:memref_type source:buffer {shapes.SLICE_ARGUMENTS}",
    syntax=f"$source to offset: <mixed offsets>, sizes: <mixed sizes>, strides: <mixed strides> {syntax.TO}")
define("memref.transpose", "memref -> memref", shapes.keeps_elements, _transpose, effects=effects.VIEW,
    attributes="permutation:map", syntax=f"$source <permutation> {syntax.TO}", own=_OWN,
    builder="result:memref_type in_:memref permutation:map")
define("memref.rank", "anymemref -> index", effects=effects.PURE,
    syntax="$source {} : <type source>", result=lambda op: INDEX, builder="memref:buffer -> index")
define("memref.extract_strided_metadata", "memref -> memref index index*", _metadata, effects=effects.VIEW,
    syntax="$source : <type source> -> <types result> {}", builder="source:memref -> metadata")
define("memref.extract_aligned_pointer_as_index", "anymemref -> index", effects=effects.PURE,
    syntax="$source : <type source> -> <type result> {}", builder="source:buffer -> index")
define("memref.assume_alignment", "memref -> memref?", rules.all_alike, attributes="alignment:integer",
    effects=effects.VIEW, syntax="$memref, <alignment> {} : <type memref result>", own=_OWN,
    builder="memref:memref alignment:int32 -> first")
define("memref.global", "", _global, harmless="type constant", effects=effects.NO_EFFECTS,
    attributes="sym_name:string type:type sym_visibility?:string initial_value?:any constant?:flag",
    syntax=Syntax(_parse_global, _print_global),
    builder="sym_name:string sym_visibility:string? type_:type_attribute initial_value:attribute?"
        " constant:unit? alignment:int?")
define("memref.get_global", "-> memref", attributes="name:symbol", effects=effects.PURE,
    syntax="<symbol name> : <type result> {}", builder="result:memref_type name:symbol")
define("ml_program.global", "", _ml_global, attributes="sym_name:string type:type", own=_OWN,
    syntax="<visibility> <flag is_mutable mutable> <name sym_name><?(<attribute value>)?>"
        " : <attribute type> {}")
