"""Checks that core code is well formed and well typed, so that the evaluators can take it on trust."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from herdsim.simulator.diagnostics import HerdsimError, Location, error
from herdsim.simulator.limits import MAX_NESTING
from herdsim.simulator.program.code import DYNAMIC_SIZE, Block, Code, Contraction, CoreInstruction, ValueType
from herdsim.simulator.program.dtypes import bits, is_float
from herdsim.simulator.program.opcodes import ELEMENTWISE, FLOAT_FOLDS, INTEGER_FOLDS

MAX_LANES = 1 << 24
MAX_RANK = 24

Types = Sequence[ValueType]
Attributes = tuple[Any, ...]


def _indices(types: Types, count: int, kind: str = "scalar") -> bool:
    return len(types) == count and all(t.kind == kind and not is_float(t.dtype) for t in types)


def _values(*types: ValueType) -> bool:
    """Whether these are scalars or vectors of one element type."""
    return all(t.kind != "memref" and t.dtype == types[0].dtype for t in types)


def _memrefs(*types: ValueType) -> bool:
    return all(t.kind == "memref" for t in types)


def _are(attributes: Attributes, *kinds: type) -> bool:
    return tuple(map(type, attributes)) == kinds


def _below(attributes: Attributes, limit: int, least: int = 0) -> bool:
    return all(type(entry) is int and least <= entry < limit for entry in attributes)


def _elementwise(letters: str, types: Types) -> bool:
    bound: dict[str, str] = {"b": "i1"}
    return all(
        t.kind != "memref"
        and (t.kind, t.shape) == (types[0].kind, types[0].shape)
        and bound.setdefault(letter, t.dtype) == t.dtype
        and (letter in "xX" or is_float(t.dtype) == (letter in "fF"))
        for letter, t in zip(letters, types, strict=True)
    ) and ("X" not in letters or bits(types[0].dtype) == bits(types[1].dtype))


def _literal(result: ValueType, values: Attributes) -> bool:
    kind = float if is_float(result.dtype) else int
    return result.is_static and len(values) in (1, result.size) and all(type(v) is kind for v in values)


def _broadcasts(source: ValueType, result: ValueType) -> bool:
    pairs = zip(source.shape[::-1], result.shape[::-1], strict=False)
    return len(source.shape) <= len(result.shape) and all(a in (1, b) for a, b in pairs)


def _contraction(attributes: Attributes, operands: Types) -> bool:
    spec = Contraction(*attributes)
    extents: dict[int, int] = {}
    for loops, t in zip(spec[:3], operands, strict=True):
        if not _below(loops, MAX_RANK) or len(set(loops)) != len(loops):
            return False
        for loop, size in zip(loops, t.shape, strict=True):
            if size != DYNAMIC_SIZE and extents.setdefault(loop, size) != size:
                return False
    a, b, c = map(set, spec[:3])
    return _are(attributes[3:], bool, bool, str) and bits(spec.dtype) > 0 and a ^ b <= c <= a | b


def _access(value: ValueType, operands: Types, dims: Attributes) -> bool:
    memref, rank = operands[0], len(operands[0].shape)
    fits = _memrefs(memref) and _values(value) and value.dtype == memref.dtype
    return fits and _indices(operands[1:], rank) and len(dims) == len(value.shape) and _below(dims, rank, -1)


def _indexed(operands: Types, attributes: Attributes) -> bool:
    value, mask, memref, *indices = operands
    fits = _memrefs(memref) and value.dtype == memref.dtype and mask.dtype == "i1" and _are(attributes, bool)
    lanes = all(t.kind == "vector" and t.shape == value.shape for t in (value, mask, *indices))
    return fits and lanes and _indices(indices, len(memref.shape), "vector")


def _view(result: ValueType, operands: Types, count: int, *, retyped: bool = False) -> bool:
    same = retyped or result.dtype == operands[0].dtype
    return same and _memrefs(result, operands[0]) and _indices(operands[1:], count)


def _query(result: ValueType, operands: Types, count: int) -> bool:
    return _memrefs(operands[0]) and _indices([result, *operands[1:]], 1 + count)


# Each rule takes the one result (if there is one), the operands and the attributes.
_WITH_RESULT: dict[str, Callable[[ValueType, Types, Attributes], bool]] = {
    "const": lambda r, o, a: not o and _values(r) and _literal(r, a),
    "global": lambda r, o, a: not o and _memrefs(r) and _literal(r, a),
    "broadcast": lambda r, o, a: len(o) == 1 and _values(r, *o) and _broadcasts(o[0], r),
    "reshape": lambda r, o, a: len(o) == 1 and _values(r, *o) and r.size == o[0].size,
    "repack": lambda r, o, a: (
        [t.kind for t in (r, *o)] == ["vector"] * 2
        and r.shape[:-1] == o[0].shape[:-1]
        and r.shape[-1] * bits(r.dtype) == o[0].shape[-1] * bits(o[0].dtype)
    ),
    "shuffle": lambda r, o, a: _values(r, *o) and len(a) == r.size and _below(a, sum(t.size for t in o)),
    "pick": lambda r, o, a: (
        _values(r, o[0]) and o[0].shape == (o[0].shape[0], *r.shape) and _indices(o[1:], 1)
    ),
    "reduce": lambda r, o, a: (
        _values(r, *o)
        and o[0].shape == (*r.shape, o[0].shape[-1])
        and list(o[1:]) in ([], [r])
        and len(a) == 1
        and a[0] in (FLOAT_FOLDS if is_float(r.dtype) else INTEGER_FOLDS)
    ),
    "contract": lambda r, o, a: all(map(_values, o)) and r == o[2] and _contraction(a, o),
    "load": _access,
    "gather": lambda r, o, a: r == o[0] and _indexed(o, a),
    "alloc": lambda r, o, a: _memrefs(r) and _indices(o, len(r.shape)),
    "subview": lambda r, o, a: (
        _view(r, o, 3 * len(o[0].shape)) and len(a) == len(r.shape) and _below(a, len(o[0].shape))
    ),
    "regroup": lambda r, o, a: (
        _view(r, o, len(r.shape)) and [*map(len, a)] in ([], [len(o[0].shape), len(r.shape)])
    ),
    "reinterpret": lambda r, o, a: _view(r, o, 1 + 2 * len(r.shape)),
    "view": lambda r, o, a: _view(r, o, 1 + len(r.shape), retyped=True) and bits(o[0].dtype) == 8,
    "permute": lambda r, o, a: (
        _view(r, o, 0) and _below(a, len(a)) and len(set(a)) == len(a) == len(r.shape) == len(o[0].shape)
    ),
    "bytes": lambda r, o, a: (
        _view(r, o, 0, retyped=True) and r == o[0]._replace(dtype="i8") and bits(o[0].dtype) < 8
    ),
    "size": lambda r, o, a: _query(r, o, 1),
    "stride": lambda r, o, a: _query(r, o, 1),
    "offset": lambda r, o, a: _query(r, o, 0),
}
_WITHOUT_RESULT: dict[str, Callable[[Types, Attributes], bool]] = {
    "store": lambda o, a: _access(o[0], o[1:], a) and -1 not in a,
    "scatter": _indexed,
    "fill": lambda o, a: _memrefs(*o[1:]) and list(o) == [("scalar", o[1].dtype, ()), o[1]] and _are(a, str),
    "copy": lambda o, a: len(o) == 2 and _memrefs(*o) and o[0].dtype == o[1].dtype and _are(a, str),
    "matmul": lambda o, a: _memrefs(*o) and _contraction(a[:-1], o) and _are(a[-1:], str),
    "print": lambda o, a: len(o) <= 1 and not any(t.kind == "memref" for t in o) and _are(a, str),
    "assert": lambda o, a: _indices(o, 1) and _are(a, str),
}


def _alike(*lists: Types) -> bool:
    """Whether values can pass between these lists of types. A cast may hide or show a memref's sizes."""
    keys = [[t._replace(shape=(0,) * len(t.shape)) if _memrefs(t) else t for t in types] for types in lists]
    return all(key == keys[0] for key in keys)


def _control(instruction: CoreInstruction, types: Types) -> bool:
    def of(registers: tuple[int, ...]) -> list[ValueType]:
        return [types[register] for register in registers]

    opcode, attributes = instruction.opcode, instruction.attributes
    results, operands = of(instruction.results), of(instruction.operands)
    args, yields = [of(b.args) for b in instruction.blocks], [of(b.yields) for b in instruction.blocks]
    if opcode == "for":
        counted = len(args) == 1 and _indices([*operands[:3], *args[0][:1]], 4)
        return counted and _alike(results, operands[3:], args[0][1:], yields[0])
    if opcode == "switch":
        cases = len(args) == len(attributes) + 1 and _below(attributes, 1 << 63, -(1 << 63))
        return cases and _indices(operands, 1) and not any(args) and _alike(results, *yields)
    if opcode == "while":
        tested = len(args) == 2 and _indices(yields[0][:1], 1)
        return tested and _alike(operands, args[0], yields[1]) and _alike(results, yields[0][1:], args[1])
    plain = opcode == "structured" and args == yields == [[]] and not results
    return plain and _indices(operands, len(operands)) and _are(attributes, str, str, int)


def _well_typed(instruction: CoreInstruction, types: Types) -> bool:
    opcode, attributes = instruction.opcode, instruction.attributes
    results, operands = [types[r] for r in instruction.results], [types[r] for r in instruction.operands]
    try:
        if instruction.blocks:
            return _control(instruction, types)
        if opcode == "call":
            return _are(attributes, str, str)
        if opcode in _WITHOUT_RESULT:
            return not results and _WITHOUT_RESULT[opcode](operands, attributes)
        (result,) = results
        if opcode in ELEMENTWISE:
            return _elementwise(ELEMENTWISE[opcode].signature, [*operands, result])
        return _WITH_RESULT[opcode](result, operands, attributes)
    except (LookupError, TypeError, ValueError):  # Too few or too many of something.
        return False


def check(code: Code, diagnostic_code: str) -> None:
    """Raise an error of the given code at the first instruction that makes no sense."""
    defined: set[int] = set()

    def define(registers: tuple[int, ...], scope: set[int], location: Location) -> None:
        for register in registers:
            if register in defined or not 0 <= register < len(code.types):
                raise error(diagnostic_code, f"register %{register} cannot be defined here", location)
            defined.add(register)
            scope.add(register)

    def use(registers: tuple[int, ...], scope: set[int], location: Location) -> None:
        if missing := set(registers) - scope:
            raise error(diagnostic_code, f"register %{min(missing)} is used but not defined", location)

    def visit(block: Block, outer: set[int], location: Location) -> None:
        scope = set(outer)
        define(block.args, scope, location)
        for instruction in block.body:
            use(instruction.operands, scope, instruction.location)
            for inner in instruction.blocks:
                visit(inner, scope, instruction.location)
            define(instruction.results, scope, instruction.location)
            if not _well_typed(instruction, code.types):
                operands, results = (
                    ", ".join(str(code.types[register]) for register in registers)
                    for registers in (instruction.operands, instruction.results)
                )
                message = f"{instruction.opcode} cannot take ({operands}) and give ({results})"
                hint = "check the op's element types, shapes and number of indices"
                raise error(diagnostic_code, message, instruction.location, hint=hint)
        use(block.yields, scope, location)

    visit(code.block, set(), Location())


def _exactly(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        raise ValueError(f"expected {kind.__name__}, found {type(value).__name__}")
    return value


def _list_of(kind: type, values: Any) -> tuple[Any, ...]:
    return tuple(_exactly(kind, value) for value in _exactly(list, values))


def _read_attribute(value: Any) -> Any:
    if isinstance(value, list):
        return _list_of(int, value)
    return float(_exactly(str, value["float"])) if isinstance(value, dict) else value


def _read_block(data: list[Any], depth: int) -> Block:
    if depth > 2 * MAX_NESTING:
        raise ValueError("it is nested too deeply")
    args, entries, yields = data
    body = tuple(
        CoreInstruction(
            _exactly(str, opcode),
            _list_of(int, results),
            _list_of(int, operands),
            tuple(map(_read_attribute, _exactly(list, attributes))),
            tuple(_read_block(block, depth + 1) for block in _list_of(list, blocks)),
            Location(_exactly(str, file), _exactly(int, line), _exactly(int, column)),
        )
        for opcode, results, operands, attributes, blocks, (file, line, column) in _list_of(list, entries)
    )
    return Block(_list_of(int, args), body, _list_of(int, yields))


def is_valid_type(t: ValueType) -> bool:
    least = {"scalar": None, "vector": 1, "memref": DYNAMIC_SIZE}[t.kind]
    if least is None or not t.shape:
        return not t.shape
    return min(t.shape) >= least and len(t.shape) <= MAX_RANK and (t.kind == "memref" or t.size <= MAX_LANES)


def read(data: dict[str, Any]) -> Code:
    """Code from JSON that nobody has vouched for."""
    try:
        entries = _list_of(list, data["types"])
        types = tuple(ValueType(kind, _exactly(str, dtype), _list_of(int, s)) for kind, dtype, s in entries)
        code = Code(_read_block(_exactly(list, data["block"]), 0), types, _list_of(str, data["names"]))
        if len(code.names) != len(types) or not all(is_valid_type(t) and bits(t.dtype) for t in types):
            raise ValueError("its table of types is not valid")
        check(code, "input")
    except (HerdsimError, KeyError, TypeError, ValueError) as problem:
        reason = problem.diagnostic.message if isinstance(problem, HerdsimError) else problem
        message = f"the saved core code is damaged: {reason}"
        raise error("input", message, hint="compile the program again") from None
    return code
