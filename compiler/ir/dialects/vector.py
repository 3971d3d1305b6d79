"""The vector dialect, but for the ops in `vector_memory.py`."""

import functools
from typing import Any

from herdsim.compiler.ir import rules, syntax
from herdsim.compiler.ir.attributes import Enum
from herdsim.compiler.ir.dialects.indexing import format_traits, mapped, name_iterators, parse_traits
from herdsim.compiler.ir.effects import NO_EFFECTS, PURE
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.records import define
from herdsim.compiler.ir.rules import Malformed, require
from herdsim.compiler.ir.syntax import Element, Parts, Reader
from herdsim.compiler.ir.types import DYNAMIC, I1, ScalarType, Type, VectorType
from herdsim.simulator.diagnostics import error

_MAX_RESULTS = 4096
_ADD = Enum("vector.kind", "add")
_TRAITS = ("indexing_maps", "iterator_types", "kind")
_INTEGER_KINDS = ("add", "mul", "minui", "minsi", "maxui", "maxsi", "and", "or", "xor")
# `minf` and `maxf` are older names.
_FLOAT_KINDS = ("add", "mul", "minnumf", "maxnumf", "minimumf", "maximumf", "minf", "maxf")


def lanes_of(type: Type) -> tuple[int, ...]:
    return type.shape if isinstance(type, VectorType) else ()


def has(value: Value, shape: Any, element: Type) -> None:
    """A value has this shape and element type. With no dimensions it may be a scalar."""
    if (lanes_of(value.type), rules.scalar_of(value.type)) != (tuple(shape), element):
        wanted = VectorType(tuple(shape), element) if shape else element
        raise Malformed(f"has {value.type} where its other operands call for {wanted}")


def _combines(op: Op) -> None:
    element, kind = rules.scalar_of(op.result.type), op.attr("kind", "add")
    kinds = _FLOAT_KINDS if getattr(element, "is_float", False) else _INTEGER_KINDS
    require(kind in kinds, f"cannot combine {element} by <{kind}>", f"use one of {', '.join(kinds[:9])}")


def combining_opcode(op: Op, on_floats: bool) -> str:
    """The opcode of core code that an op's `kind` stands for."""
    kind = op.attr("kind", "add")
    if kind in ("add", "mul"):
        return kind + ("f" if on_floats else "i")
    return {"and": "andi", "or": "ori", "xor": "xori", "minf": "minnumf", "maxf": "maxnumf"}.get(kind, kind)


def _broadcast(op: Op) -> None:
    source, result = op.operands[0].type, op.result.type
    pairs = zip(reversed(lanes_of(source)), reversed(result.shape), strict=False)
    fits = len(lanes_of(source)) <= result.rank and all(a in (1, b) for a, b in pairs)
    element = source.element if isinstance(source, VectorType) else source
    require(fits and element == result.element, f"cannot broadcast {source} to {result}")


def _finish_splat(op: Op) -> None:
    """Newer MLIR has only the broadcast."""
    op.name = "vector.broadcast"


def _shape_cast(op: Op) -> None:
    source, result = op.operands[0].type, op.result.type
    rules.same_elements(source, result)
    require(
        source.size == result.size, f"has {source.size} elements in {source}, but {result.size} in {result}"
    )


def _bitcast(op: Op) -> None:
    types = source, result = op.operands[0].type, op.result.type
    require(all(isinstance(type.element, ScalarType) for type in types), "converts only numbers")
    same_bits = source.size * rules.width(source.element) == result.size * rules.width(result.element)
    fits = same_bits and source.rank == result.rank and source.shape[:-1] == result.shape[:-1]
    require(fits, f"needs the same bits in each row of {source} and {result}")


def _reduction(op: Op) -> None:
    require(op.operands[0].type.rank <= 1, f"reduces one dimension, but has {op.operands[0].type}")
    rules.holds_element(op.operands[0], op.result)
    rules.alike(op.result, *op.operands[1:])


def _multi_reduction(op: Op) -> None:
    source, dims = op.operands[0].type, op.attr("reduction_dims")
    rules.dimensions(dims, source.rank, "reduction dimensions")
    has(op.result, [size for i, size in enumerate(source.shape) if i not in dims], source.element)
    rules.alike(op.operands[1], op.result)


def _finish_contract(op: Op) -> None:
    op.attributes.setdefault("kind", _ADD)
    name_iterators(op, "vector.iterator_type")
    syntax.drop_default_flags(op)


def _contract(op: Op) -> None:
    mapped(op, op.operands)
    rules.alike(op.operands[2], op.result)
    plain = all(isinstance(dim, str) for map in op.attributes["indexing_maps"] for dim in map.results)
    require(plain, "needs plain dimensions as the results of its indexing maps")


def _outer_type(op: Op) -> Type:
    lhs, rhs = (value.type for value in op.operands[:2])
    if isinstance(lhs, VectorType) and isinstance(rhs, VectorType):
        return VectorType(lhs.shape + rhs.shape, lhs.element)
    return lhs


def _outer_product(op: Op) -> None:
    lhs, rhs = rules.types_of(op.operands[:2])
    require(lhs.rank == 1 and len(lanes_of(rhs)) <= 1, "needs operands of one dimension")
    has(op.result, lhs.shape + lanes_of(rhs), lhs.element)
    rules.alike(op.result, *op.operands[2:])


def _parse_extracted(reader: Reader, op: Op, parts: Parts) -> None:
    """result-type `from` type. Older files give only the second."""
    (source,), type = parts["source"], reader.type()
    if reader.accept("from"):
        reader.check_type(source, reader.type())
    else:
        reader.check_type(source, type)
        if isinstance(type, VectorType):
            shape = type.shape[len(op.attr("static_position")) :]
            type = VectorType(shape, type.element) if shape else type.element
    op.results.append(Value(type, op))


def _at_position(op: Op) -> None:
    part, whole, *dynamic = op.operands if op.name == "vector.insert" else op.results + op.operands
    position = rules.static_list(op, "position", len(dynamic))
    require(len(position) <= whole.type.rank, f"has {len(position)} indices for {whole.type}")
    inside = all(
        at in (DYNAMIC, -1) or 0 <= at < size for at, size in zip(position, whole.type.shape, strict=False)
    )
    require(inside, f"has a position outside {whole.type}")
    has(part, whole.type.shape[len(position) :], whole.type.element)
    if op.name == "vector.insert":
        rules.alike(whole, op.result)


def _at_element(op: Op) -> None:
    part, whole, *position = op.operands if op.name == "vector.insertelement" else op.results + op.operands
    rules.indexed(whole, len(position))
    rules.holds_element(whole, part)


def _strided(op: Op) -> None:
    offsets = op.attr("offsets")
    require(set(op.attr("strides")) <= {1}, "needs strides of 1")
    if op.name == "vector.extract_strided_slice":
        whole, sizes = op.operands[0].type, op.attr("sizes")
        require(len(offsets) == len(sizes) <= whole.rank, "needs an offset for each size")
        has(op.result, sizes + whole.shape[len(sizes) :], whole.element)
    else:
        part, whole = rules.types_of(op.operands)
        require(part.rank <= len(offsets) == whole.rank, f"needs {whole.rank} offset(s) for {whole}")
        rules.same_elements(part, whole)
        rules.alike(op.operands[1], op.result)
        sizes = (1,) * (whole.rank - part.rank) + part.shape
    inside = all(
        0 <= at <= limit - size for at, size, limit in zip(offsets, sizes, whole.shape, strict=False)
    )
    require(inside, f"has a slice of {list(sizes)} at {list(offsets)}, which leaves {whole}")


def _transpose(op: Op) -> None:
    source, order = op.operands[0].type, op.attr("permutation")
    rules.permutation(order, source.rank)
    has(op.result, [source.shape[dim] for dim in order], source.element)


def _shuffled_type(op: Op) -> Type:
    type = op.operands[0].type
    if not isinstance(type, VectorType):
        return type
    return VectorType((max(1, len(op.attr("mask"))), *type.shape[1:]), type.element)


def _shuffle(op: Op) -> None:
    (first, second), mask = rules.types_of(op.operands), op.attr("mask")
    rules.same_elements(first, second)
    require(
        first.shape[1:] == second.shape[1:] and first.rank == second.rank, f"cannot join {first} and {second}"
    )
    rows = sum(type.shape[0] if type.shape else 1 for type in (first, second))
    require(mask and all(-1 <= row < rows for row in mask), f"needs a mask of entries below {rows}")
    has(op.result, (len(mask), *first.shape[1:]), first.element)


def _interleaves(op: Op) -> None:
    halves, (whole,) = (op.operands, op.results) if len(op.operands) == 2 else (op.results, op.operands)
    rules.alike(*halves)
    *outer, last = halves[0].type.shape or (1,)
    has(whole, (*outer, 2 * last), halves[0].type.element)


def _finish_elements(op: Op) -> None:
    type = op.operands[0].type if op.operands else None
    if not op.results and isinstance(type, VectorType):
        if type.size > _MAX_RESULTS:
            raise error("limit", f"{op.name} of {type} has more than {_MAX_RESULTS:,} results", op.location)
        syntax.add_results(op, [type.element] * type.size)


def _to_elements(op: Op) -> None:
    (source,) = op.operands
    require(len(op.results) == source.type.size, f"needs {source.type.size} results for {source.type}")
    for value in op.results:
        rules.holds_element(source, value)


def _mask(op: Op) -> None:
    type, count = op.result.type, len(op.operands or op.attr("mask_dim_sizes", ()))
    require(type.element == I1 and count == max(type.rank, 1), f"cannot make {type} from {count} size(s)")
    sizes = zip(op.attr("mask_dim_sizes", ()), type.shape, strict=False)
    require(all(0 <= size <= limit for size, limit in sizes), f"has sizes outside {type}")


def _read_punctuation(reader: Reader) -> Enum | None:
    return (
        Enum("vector.punctuation", reader.enclosed("<", reader.word)[0])
        if reader.accept("punctuation")
        else None
    )


_OWN = {
    "punctuation": syntax.attribute_element(
        "punctuation", _read_punctuation, lambda mark: f"punctuation <{mark.value}>"
    ),
    "traits": Element(parse_traits, lambda writer, op, parts: format_traits(op, _TRAITS)),
    "rest": Element(
        lambda reader, op, parts: reader.attributes(op),
        lambda writer, op, parts: writer.attributes(op, _TRAITS)[1:],
    ),
    "extracted": Element(
        _parse_extracted, lambda w, op, parts: f"{op.result.type} from {op.operands[0].type}"
    ),
}
_KIND = "<enum kind vector.kind>"
_STRIDED = "offsets:integers strides:integers"  # The strides can only be 1.
_pure = functools.partial(define, effects=PURE, own=_OWN)

# fmt: off
_pure("vector.broadcast", "any -> vector", _broadcast, syntax=syntax.CAST, builder="vector:type source")
_pure("vector.splat", "any -> vector", _broadcast, syntax="$value {} : <type result>", finish=_finish_splat)
_pure("vector.shape_cast", "vector -> vector", _shape_cast, syntax=syntax.CAST, builder="result:type source:vector")
_pure("vector.bitCast", "vector -> vector", _bitcast, syntax=syntax.CAST, builder="result:type source:vector")
_pure("vector.FMA", "floats floats floats -> vector", rules.all_alike,
    syntax="$a, $b, $c {} : <type a b c result>", builder="lhs:vector rhs:vector acc:vector -> first")
_pure("vector.reduction", "vector any? -> any", _reduction, _combines, attributes="kind:enum fastmath?:enum",
    syntax=f"{_KIND}, $vector<?, $acc*?> <enum fastmath arith.fastmath fastmath> {{}} : <type vector>"
        " into <type result>",
    finish=syntax.drop_default_flags, builder="dest:type kind:kind vector:vector acc? fastmath:fastmath?")
_pure("vector.multi_reduction", "vector any -> any", _multi_reduction, _combines,
    attributes="kind:enum reduction_dims:integers",
    syntax=f"{_KIND}, $source, $acc {{}} <integers reduction_dims> : <type source> to <type acc result>",
    builder="MultiDimReductionOp kind:kind source:vector acc reduction_dims:dense -> second")
_pure("vector.contract", "vector vector any -> any", _contract, _combines,
    attributes="indexing_maps:maps iterator_types:enums kind?:enum", harmless="iterator_types",
    finish=_finish_contract,
    syntax="<traits> $lhs, $rhs, $acc <rest> : <type lhs>, <type rhs> into <type acc result>",
    builder="ContractionOp result:type lhs:vector rhs:vector acc indexing_maps:maps iterator_types:iterators"
        " kind:kind?")
_pure("vector.outerProduct", "vector any vector? -> vector", _outer_product, _combines,
    attributes="kind?:enum", syntax="$lhs, $rhs<?, $acc*?> {} : <type lhs>, <type rhs>", result=_outer_type,
    builder="result:type lhs:vector rhs acc? kind:kind?")
_pure("vector.extract", "vector index* -> any", _at_position, attributes="static_position?:any",
    syntax="$source<mixed position> {} : <extracted>",
    builder="source:vector dynamic_position:indices static_position:dense -> extracted")
_pure("vector.insert", "any vector index* -> vector", _at_position, attributes="static_position?:any",
    syntax="$value, $dest <mixed position> {} : <type value> into <type dest result>",
    builder="valueToStore dest:vector dynamic_position:indices static_position:dense -> second")
_pure("vector.extractelement", "vector integer? -> any", _at_element,
    syntax="$source[<typed position>] {} : <type source>", result=lambda op: syntax.element_type(op.operands[0]))
_pure("vector.insertelement", "any vector integer? -> vector", _at_element,
    lambda op: rules.alike(op.operands[1], op.result),
    syntax="$value, $dest[<typed position>] {} : <type dest result>")
_pure("vector.extract_strided_slice", "vector -> vector", _strided, attributes=f"{_STRIDED} sizes:integers",
    harmless="strides", syntax=syntax.CAST,
    builder="result:type source:vector offsets:ints sizes:ints strides:ints")
_pure("vector.insert_strided_slice", "vector vector -> vector", _strided, attributes=_STRIDED,
    harmless="strides", syntax="$value, $dest {} : <type value> into <type dest result>",
    builder="valueToStore:vector dest:vector offsets:ints strides:ints -> second")
_pure("vector.transpose", "vector -> vector", _transpose, attributes="permutation:integers",
    syntax=f"$source, <integers permutation> {syntax.TO}", builder="result:type vector:vector permutation:dense")
_pure("vector.shuffle", "vector vector -> vector", _shuffle, attributes="mask:integers",
    syntax="$a, $b <integers mask> {} : <type a>, <type b>", result=_shuffled_type,
    builder="v1:vector v2:vector mask:dense -> shuffled")
_pure("vector.interleave", "vector vector -> vector", _interleaves,
    syntax="$a, $b {} : <type a b> -> <type result>", builder="lhs:vector rhs:vector -> doubled")
_pure("vector.deinterleave", "vector -> vector vector", _interleaves,
    syntax="$source {} : <type source> -> <type result result>", builder="source:vector -> halves")
_pure("vector.from_elements", "any* -> vector", rules.from_elements,
    syntax="$elements* {} : <type result>", builder="dest:type elements:values")
_pure("vector.to_elements", "vector -> any*", _to_elements,
    syntax="$source {} : <type source>", finish=_finish_elements, builder="source:vector -> elements")
_pure("vector.create_mask", "index index* -> vector", _mask, attributes="mask_dim_sizes?:integers",
    syntax="$sizes* {} : <type result>", builder="result:type operands_:indices")
_pure("vector.constant_mask", "-> vector", _mask, attributes="mask_dim_sizes:integers",
    syntax="<integers mask_dim_sizes> {} : <type result>", builder="result:type mask_dim_sizes:dense")
_pure("vector.step", "-> vector", syntax="{} : <type result>", builder="result:type")
define("vector.print", "any?", attributes="stringLiteral?:string punctuation?:enum", effects=NO_EFFECTS, own=_OWN,
    syntax="<typed source> <?str <string stringLiteral>?> <punctuation> {}",
    builder="source? punctuation:punctuation? stringLiteral:string?")
