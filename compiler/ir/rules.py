"""Holds an op to the rules in its record, and has the checks that several records share."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from herdsim.compiler.ir.affine import AffineMap, IntegerSet
from herdsim.compiler.ir.attributes import DenseArray, Enum, Number, Symbol, Unit, plain
from herdsim.compiler.ir.ops import Block, Op, TextLocation, Value
from herdsim.compiler.ir.records import OpRecord
from herdsim.compiler.ir.types import (
    DYNAMIC,
    TOKEN,
    FunctionType,
    MemRefType,
    OpaqueType,
    ScalarType,
    TensorType,
    Type,
    VectorType,
)
from herdsim.simulator.diagnostics import Location

Check = Callable[[Op], None]


class Malformed(Exception):
    """What is wrong, as words to follow the op's name. `op` is set when the fault is in an op inside it."""

    def __init__(self, message: str, hint: str = "", op: Op | None = None) -> None:
        super().__init__(message)
        self.hint = hint
        self.op = op


def is_python(location: Location) -> bool:
    """Whether an op was built by Python code, so that advice about it should be in Python's terms."""
    return not (isinstance(location, TextLocation) or location.file.endswith(".mlir"))


def describe(value: Value) -> str:
    """A value as its source spells it."""
    if value.name:
        return f"`{value.name}`" if is_python(value.location) else f"%{value.name}"
    if value.op is not None:
        return f"the result of {value.op.name}"
    owner = value.block.parent if value.block else None
    return f"an argument of {owner.name}" if owner else "an argument"


def scalar_of(type: Type) -> Type:
    """The elements' type of what arithmetic works on: a scalar, a vector or a tensor."""
    return type.element if isinstance(type, VectorType | TensorType) else type


def is_integer(type: Type) -> bool:
    return isinstance(type, ScalarType) and not type.is_float


def is_float(type: Type) -> bool:
    return isinstance(type, ScalarType) and type.is_float


def width(type: Any) -> int:
    """The bits of a scalar type."""
    if type.name in ("index", "tf32"):
        return 64 if type.name == "index" else 19
    return int(type.name.lstrip("bfsui").partition("E")[0])


def is_unranked(type: Type, kind: str) -> bool:
    return isinstance(type, OpaqueType) and type.text.startswith(f"{kind}<*")


def _named(name: str) -> Callable[[Type], bool]:
    return lambda type: isinstance(type, ScalarType) and type.name == name


# The kinds of value, each with the words for it.
_KINDS: dict[str, tuple[str, Callable[[Type], bool]]] = {
    "any": ("anything", lambda type: True),
    "index": ("an index", _named("index")),
    "i1": ("an i1", _named("i1")),
    "integer": ("an integer", is_integer),
    "integers": ("an integer, or a vector or tensor of them", lambda type: is_integer(scalar_of(type))),
    "floats": ("a float, or a vector or tensor of them", lambda type: is_float(scalar_of(type))),
    "numbers": (
        "a number, or a vector or tensor of them",
        lambda type: isinstance(scalar_of(type), ScalarType),
    ),
    "token": ("an async token", lambda type: type is TOKEN or type == TOKEN),
    "memref": ("a memref", lambda type: isinstance(type, MemRefType)),
    "anymemref": ("a memref", lambda type: isinstance(type, MemRefType) or is_unranked(type, "memref")),
    "tensor": ("a tensor", lambda type: isinstance(type, TensorType)),
    "anytensor": ("a tensor", lambda type: isinstance(type, TensorType) or is_unranked(type, "tensor")),
    "vector": ("a vector", lambda type: isinstance(type, VectorType)),
    "array": ("a memref or a tensor", lambda type: isinstance(type, MemRefType | TensorType)),
}


def _is_integers(attribute: Any) -> bool:
    entries = attribute.values if isinstance(attribute, DenseArray) else plain(attribute)
    return isinstance(entries, tuple) and all(type(entry) is int for entry in entries)


def _is_a(kind: Any) -> Callable[[Any], bool]:
    return lambda attribute: isinstance(attribute, kind)


def _is_list_of(test: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda attribute: isinstance(attribute, tuple) and all(map(test, attribute))


# The kinds of attribute, each with the words for it.
_ATTRIBUTE_KINDS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "any": ("anything", lambda attribute: True),
    "string": ("a string", _is_a(str)),
    "symbol": ("a symbol such as @name", _is_a(Symbol)),
    "flag": ("a name without a value", _is_a(Unit | bool)),
    "integer": ("an integer", lambda a: type(a.value if isinstance(a, Number) else a) is int),
    "integers": ("a list of integers", _is_integers),
    "groups": ("a list of lists of integers", _is_list_of(_is_integers)),
    "truths": ("a list of true and false", _is_list_of(_is_a(bool))),
    "enum": ("an enumeration such as #vector.kind<add>", _is_a(Enum)),
    "enums": ("a list of iterator types", _is_list_of(_is_a(Enum))),
    "map": ("an affine map", _is_a(AffineMap)),
    "maps": ("a list of affine maps", _is_list_of(_is_a(AffineMap))),
    "set": ("an affine set", _is_a(IntegerSet)),
    "type": ("a type", _is_a(Type)),
    "signature": ("a function type", _is_a(FunctionType)),
    "dictionaries": ("a list of dictionaries", _is_list_of(_is_a(dict))),
}


class _Slots:
    """One side of a record's signature, such as `memref index*`."""

    def __init__(self, spec: str, noun: str) -> None:
        self.noun = noun
        mixed = {"mixed": "index*", "mixed_integers": "integer*"}
        words = [mixed.get(kind, kind) for slot in spec.split() for kind in slot.split(":")[-1:]]
        self.marks = [word[-1] if word[-1] in "*?" else "" for word in words]
        self.kinds = [_KINDS[word.rstrip("*?")] for word in words]
        self._least = self.marks.count("")
        self._most = None if "*" in self.marks else len(self.marks)

    def check_flat(self, values: list[Value]) -> None:
        spare = len(values) - self._least
        if spare < 0 or (self._most is not None and len(values) > self._most):
            bound = "" if self._least == self._most else "at least " if spare < 0 else "at most "
            wanted = self._least if spare < 0 else self._most
            raise Malformed(f"needs {bound}{wanted} {self.noun}(s), but has {len(values)}")
        at = 0
        for mark, (words, test) in zip(self.marks, self.kinds, strict=True):
            for _ in range(spare if mark else 1):
                if not test(values[at].type):
                    raise _wrong_kind(f"{self.noun} {at}", words, values[at])
                at += 1

    def check_groups(self, op: Op, groups: tuple[str, ...]) -> None:
        if len(op.segments) != len(groups) or sum(op.segments) != len(op.operands):
            raise Malformed(
                f"has {len(op.operands)} operand(s), which its groups of {op.segments} do not add up to"
            )
        at = 0
        for group, size, mark, (words, test) in zip(groups, op.segments, self.marks, self.kinds, strict=True):
            if mark != "*" and size != 1 and (size or not mark):
                raise Malformed(
                    f"needs {'at most ' if mark else ''}one operand as its {group}, but has {size}"
                )
            if group[-1] == "*":
                static_list(op, group[:-1], size)
            if size:
                for value in op.operands[at : at + size]:
                    if not test(value.type):
                        raise _wrong_kind(f"its {group.rstrip('*')}", words, value)
                at += size


def _wrong_kind(role: str, words: str, value: Value) -> Malformed:
    hint = "convert it with arith.index_cast" if words == "an index" and is_integer(value.type) else ""
    return Malformed(f"needs {words} as {role}, but {describe(value)} is {value.type}", hint)


def static_list(op: Op, name: str, operands: int) -> tuple[int, ...]:
    """The static half of a mixed list, which must leave a place for each of its operands."""
    attribute = op.attributes.get(f"static_{name}", ())
    if isinstance(attribute, DenseArray) and is_integer(attribute.element):
        entries = attribute.values
    elif _is_integers(attribute):
        entries = plain(attribute)
    else:
        raise Malformed(f"needs a list of integers as its attribute static_{name}")
    if entries.count(DYNAMIC) != operands:
        raise Malformed(
            f"has {entries.count(DYNAMIC)} dynamic entries in its {name}, but {operands} operand(s)"
        )
    return entries


@functools.cache
def _parsed(record: OpRecord) -> tuple[_Slots, _Slots, list[tuple[str, bool, str, Callable[[Any], bool]]]]:
    operands, _, results = record.signature.partition("->")
    pairs = [word.split(":") for word in record.attributes.split()]
    attributes = [(name.rstrip("?"), name[-1] != "?", *_ATTRIBUTE_KINDS[kind]) for name, kind in pairs]
    return _Slots(operands, "operand"), _Slots(results, "result"), attributes


def check_op(op: Op) -> None:
    """Raise Malformed if the op breaks a rule of its record."""
    record = op.record
    operands, results, attributes = _parsed(record)
    if record.groups:
        operands.check_groups(op, record.groups)
    else:
        operands.check_flat(op.operands)
    results.check_flat(op.results)
    for name, required, words, test in attributes:
        if not test(op.attributes[name]) if name in op.attributes else required:
            raise Malformed(f"needs {words} as its attribute {name}")
    if record.successors not in (None, len(op.successors)):
        raise Malformed(f"needs {record.successors} successor(s), but has {len(op.successors)}")
    if record.blocks is not None and len(op.blocks[: 1 if record.jumps else None]) != record.blocks:
        raise Malformed(f"needs {record.blocks} region(s), but has {len(op.blocks)}")
    for check in record.checks:
        check(op)


def is_well_formed(op: Op) -> bool:
    try:
        check_op(op)
    except Malformed:
        return False
    return True


def require(holds: object, message: str, hint: str = "") -> None:
    if not holds:
        raise Malformed(message, hint)


def types_of(values: Iterable[Value]) -> list[Any]:
    return [value.type for value in values]


def same_types(
    verb: str, values: Sequence[Value], source: str, types: Sequence[Type], op: Op | None = None
) -> None:
    """For a message such as `yields (i32), but scf.for gives (f32)`."""
    found = [value.type for value in values]
    if found != list(types):
        lists = [", ".join(map(str, each)) for each in (found, types)]
        raise Malformed(f"{verb} ({lists[0]}), but {source} ({lists[1]})", op=op)


def alike(*values: Value) -> None:
    first = values[0].type
    for value in values:
        if value.type is not first and value.type != first:
            raise Malformed(
                f"needs one type, but {describe(values[0])} is {first} and {describe(value)} is {value.type}"
            )


def all_alike(op: Op) -> None:
    alike(*op.operands, *op.results)


def same_elements(first: Any, second: Any) -> None:
    if first.element != second.element:
        raise Malformed(f"cannot change the element type, as it would from {first} to {second}")


def compatible(first: Sequence[int], second: Sequence[int]) -> bool:
    """Whether two shapes may be the same at run time."""
    return len(first) == len(second) and all(
        a == b or DYNAMIC in (a, b) for a, b in zip(first, second, strict=True)
    )


def same_shape(first: Any, second: Any) -> None:
    if not compatible(first.shape, second.shape):
        raise Malformed(f"needs one shape, but has {first} and {second}")


def indexed(array: Value, count: int) -> None:
    if count != array.type.rank:
        raise Malformed(
            f"has {count} indices, but {describe(array)} ({array.type}) has {array.type.rank} dimension(s)"
        )


def holds_element(array: Value, element: Value) -> None:
    if element.type != array.type.element:
        raise Malformed(f"moves {element.type}, but {describe(array)} holds {array.type.element}")


def sized(result: Value, count: int) -> None:
    wanted = result.type.shape.count(DYNAMIC)
    if count != wanted:
        raise Malformed(f"has {count} size operand(s), but {result.type} has {wanted} dynamic size(s)")


def permutation(entries: Sequence[Any], rank: int, name: str = "permutation") -> None:
    require(sorted(entries) == list(range(rank)), f"needs each of its {rank} dimension(s) once in its {name}")


def dimensions(entries: Sequence[int], rank: int, name: str) -> None:
    distinct = len(set(entries)) == len(entries) and all(0 <= entry < rank for entry in entries)
    require(distinct, f"needs different dimensions below {rank} as its {name}, but has {list(entries)}")


def terminator(op: Op, block: Block, name: str = "") -> Op:
    name = name or op.record.ends_with
    if not block.ops or block.ops[-1].name != name:
        found = f"ends with {block.ops[-1].name}" if block.ops else "is empty"
        spelled = "yield_([...])" if name == "scf.yield" and is_python(op.location) else name
        raise Malformed(f"needs {name} at the end of its block, which {found}", f"end it with {spelled}")
    return block.ops[-1]


def body(op: Op, block: Block, arguments: Sequence[Type], yields: Sequence[Type]) -> None:
    """A block takes these arguments, and its terminator gives back these types, unless it is a branch."""
    if block is op.body or not op.record.jumps:
        same_types("has a block that takes", block.args, "it passes", arguments)
    if op.record.jumps and block.ops and block.ops[-1].dialect == "cf" and block.ops[-1].is_terminator:
        return
    last = terminator(op, block)
    same_types("gives", last.operands, f"its {op.name} needs", yields, last)


def gives_results(op: Op) -> None:
    for block in op.blocks:
        body(op, block, [], types_of(op.results))


def if_else(op: Op) -> None:
    body(op, op.body, [], types_of(op.results))
    if op.blocks[1].ops or op.blocks[1].args:
        body(op, op.blocks[1], [], types_of(op.results))
    else:
        require(not op.results, "has results, so it needs an else branch")


def carries(op: Op, inits: list[Value]) -> None:
    same_types("starts from", inits, "its results are", types_of(op.results))


def takes_no_arguments(op: Op) -> None:
    require(not op.body.args, "cannot have block arguments")


def from_elements(op: Op) -> None:
    type = op.result.type
    require(type.is_static and type.size == len(op.operands), f"has {len(op.operands)} operand(s) for {type}")
    for value in op.operands:
        holds_element(op.result, value)
