"""The linalg dialect, on memrefs. Fills, copies and sums of products are instructions; the rest are loops."""

from collections.abc import Callable, Sequence

from herdsim.compiler.ir.affine import AffineMap
from herdsim.compiler.ir.dialects.linalg_named import CONTRACTIONS, CONVOLUTIONS, POOLS, QUANTIZED, WINDOWS
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.lowering.core_code.writer import CodeWriter, Handler, loops_of
from herdsim.compiler.lowering.unread import never_runs
from herdsim.simulator.program import expr
from herdsim.simulator.program.code import DYNAMIC_SIZE, Contraction, ValueType
from herdsim.simulator.program.dtypes import is_float
from herdsim.simulator.program.opcodes import CASTS, ELEMENTWISE

Body = Callable[[list[int]], list[int]]

_PRODUCTS = CONTRACTIONS | CONVOLUTIONS

# Each named function's opcode on floats, and on integers.
_FUNCTIONS = {
    **{name: (f"{name}f", f"{name}i") for name in ("add", "sub", "mul", "abs")},
    **{name: (name, name) for name in ("exp", "log", "ceil", "floor", "negf", "round")},
    **{name: (name, name) for name in ("sqrt", "rsqrt", "tanh", "erf", "powf", "select")},
    **{
        f"{name}{suffix}": (f"{name}imumf", f"{name}si")
        for name in ("max", "min")
        for suffix in ("", "_signed")
    },
    **{f"{name}_unsigned": (f"{name}imumf", f"{name}ui") for name in ("max", "min")},
    "div": ("divf", "divsi"),
    "div_unsigned": ("divf", "divui"),
}
_UNSIGNED = ("max_unsigned", "min_unsigned")
# The function of each of these ops, unless it states another.
_ELEMWISE = {"linalg.elemwise_unary": "exp", "linalg.elemwise_binary": "add"}


def _function(e: CodeWriter, name: str, *operands: int) -> int:
    type = e.types[operands[-1]]
    if name == "square":
        return _function(e, "mul", *operands * 2)
    if name == "reciprocal":
        return _function(e, "div", e.constant(1, type), *operands)
    if type.dtype == "i1" and name in ("add", "mul"):
        return e.compute("ori" if name == "add" else "andi", *operands)
    return e.compute(_FUNCTIONS[name][not is_float(type.dtype)], *operands)


def operands_of(e: CodeWriter, op: Op) -> list[int]:
    if op.results:
        raise e.unsupported(f"{op.name} on tensors", "bufferize the program first")
    return e.read(op.operands)


def _rank(op: Op, operand: int = -1) -> int:
    return len(getattr(op.operands[operand].type, "shape", ()))


def _picking(rank: int, dims: Sequence[int]) -> AffineMap:
    return AffineMap(rank, 0, tuple(f"d{dim}" for dim in dims))


def _without(rank: int, dropped: Sequence[int]) -> AffineMap:
    return _picking(rank, [dim for dim in range(rank) if dim not in dropped])


def _pointwise_maps(op: Op) -> Sequence[AffineMap]:
    usual = [_picking(_rank(op), range(_rank(op, i))) for i in range(len(op.operands))]
    return op.attributes.get("indexing_maps") or usual


def _lettered_maps(op: Op, letters: str) -> Sequence[AffineMap]:
    if op.attributes.get("indexing_maps"):
        return op.attributes["indexing_maps"]
    operands = letters.split(",")
    loops = list(dict.fromkeys(operands[2] + operands[1] + operands[0].lower()))
    windows = [letter for letter in operands[0] if letter in WINDOWS]

    def index(letter: str) -> expr.Expr:
        if letter not in WINDOWS:
            return f"d{loops.index(letter)}"
        factors = [op.attr(name) or (1,) for name in ("strides", "dilations")]
        pairs = zip(WINDOWS[letter], factors, strict=True)
        return expr.add(*(expr.mul(index(loop), f[windows.index(letter) % len(f)]) for loop, f in pairs))

    return [AffineMap(len(loops), 0, tuple(map(index, operand))) for operand in operands]


def _extents(e: CodeWriter, op: Op, operands: list[int], maps: Sequence[AffineMap]) -> list[int]:
    """The trip count of each loop, from the operand dimensions that it alone indexes."""
    found: dict[expr.Expr, tuple[int, int, int]] = {}
    for operand, map in zip(operands, maps, strict=True):
        for dim, (result, size) in enumerate(zip(map.results, e.types[operand].shape, strict=True)):
            known = found.get(result, (DYNAMIC_SIZE,))[0]
            if known == DYNAMIC_SIZE:
                found[result] = size, operand, dim
            elif isinstance(result, str) and size not in (known, DYNAMIC_SIZE):
                raise e.invalid(f"the operands of {op.name} give loop {result} the sizes {known} and {size}")
    return [e.size(*found[f"d{loop}"][1:]) for loop in range(maps[0].dims)]


def _loops(e: CodeWriter, op: Op, maps: Sequence[AffineMap], body: Body) -> None:
    operands, first_output = operands_of(e, op), len(op.group("inputs"))
    extents = _extents(e, op, operands, maps)

    def point(indices: list[int], _: list[int]) -> list[int]:
        places = [[operand, *e.apply(map, indices)] for operand, map in zip(operands, maps, strict=True)]
        values = [
            e.value("load", place, ValueType("scalar", e.types[place[0]].dtype))
            if e.types[place[0]].kind == "memref"
            else place[0]
            for place in places
        ]
        e.implicit_loads.update(set(values) - set(operands))
        outer, e.loop_indices = e.loop_indices, indices
        for value, place in zip(body(values), places[first_output:], strict=True):
            e.emit("store", [value, *place])
        e.loop_indices = outer
        return []

    ranges = [(e.constant(0), extent, e.constant(1)) for extent in extents]
    block = e.block((), lambda _: e.loops(ranges, [], point))
    work = sum(i.opcode in ELEMENTWISE and e.types[i.operands[-1]].dtype != "index" for i in block.walk())
    e.emit("structured", extents, (), [op.name, e.types[operands[0]].dtype, max(work, 1)], [block])


def _matmul(e: CodeWriter, op: Op, maps: Sequence[AffineMap], unsigned: Sequence[bool]) -> bool:
    """Emit a sum of products as one instruction, if its maps allow that."""
    operands = operands_of(e, op)
    a, b, c = map(loops_of, maps)
    types = [e.types[operand] for operand in operands]
    if a is None or b is None or c is None or any(t.kind != "memref" or t.dtype == "i1" for t in types):
        return False
    if not set(a) ^ set(b) <= set(c) < {*a, *b}:
        return False
    _extents(e, op, operands, maps)
    e.emit("matmul", operands, (), [*Contraction(a, b, c, unsigned[0], unsigned[1], types[0].dtype), op.name])
    return True


def _multiply_add(op: Op) -> list[bool] | None:
    """For a body that is `c + a * b`, casts aside, whether each of a and b is read as unsigned."""

    def defined_by(value: Value, *names: str) -> list[Value]:
        return value.op.operands if value.op and value.op.name in names else []

    if len(op.body.args) != 3 or len(op.group("inputs")) != 2:
        return None
    a, b, c = op.body.args
    terms = defined_by(op.body.ops[-1].operands[0], "arith.addf", "arith.addi")
    products = [term for term in terms if term is not c]
    factors = defined_by(products[0], "arith.mulf", "arith.muli") if len(products) == 1 else []
    casts = [f"arith.{name}" for name in CASTS - {"bitcast"}]
    unsigned = {
        (defined_by(factor, *casts) or [factor])[0]: bool(
            defined_by(factor, "arith.extui", "arith.uitofp", "arith.fptoui")
        )
        for factor in factors
    }
    nothing_else = all(
        inner.dialect == "arith" and not inner.attr("roundingmode") for inner in op.body.ops[:-1]
    )
    return [unsigned[a], unsigned[b]] if nothing_else and set(unsigned) == {a, b} else None


def _generic(e: CodeWriter, op: Op) -> None:
    maps, unsigned = op.attributes["indexing_maps"], _multiply_add(op)
    if unsigned is None or not _matmul(e, op, maps, unsigned):
        _loops(e, op, maps, lambda values: e.inline(op.body, values))
    else:
        never_runs(op.body)


def _casts(e: CodeWriter, op: Op, values: list[int]) -> list[int]:
    """The inputs' elements as the output's type."""
    unsigned = op.attr("cast") == "cast_unsigned" or POOLS.get(op.mnemonic, ("", ""))[1] in _UNSIGNED
    return [e.convert(value, e.types[values[-1]].dtype, unsigned=unsigned) for value in values[:-1]]


def _product(e: CodeWriter, op: Op) -> None:
    maps = _lettered_maps(op, _PRODUCTS[op.mnemonic])
    if not _matmul(e, op, maps, [op.attr("cast") == "cast_unsigned"] * 2):
        _loops(e, op, maps, lambda v: [_function(e, "add", v[2], _function(e, "mul", *_casts(e, op, v)))])


def _quantized(e: CodeWriter, op: Op) -> None:
    def body(values: list[int]) -> list[int]:
        a, b, a_zero, b_zero = _casts(e, op, values)
        product = _function(e, "mul", _function(e, "sub", a, a_zero), _function(e, "sub", b, b_zero))
        return [_function(e, "add", values[-1], product)]

    a, b, c = _lettered_maps(op, _PRODUCTS[QUANTIZED[op.mnemonic]])
    _loops(e, op, [a, b, _picking(a.dims, ()), _picking(a.dims, ()), c], body)


def _pool(e: CodeWriter, op: Op) -> None:
    letters, name = POOLS[op.mnemonic]
    _loops(e, op, _lettered_maps(op, letters), lambda v: [_function(e, name, v[2], _casts(e, op, v[::2])[0])])


def _pointwise(e: CodeWriter, op: Op) -> None:
    name = op.attr("kind") or op.attr("fun") or _ELEMWISE.get(op.name, op.mnemonic)
    if op.name in _ELEMWISE:
        _loops(e, op, _pointwise_maps(op), lambda values: [_function(e, name, *_casts(e, op, values))])
    else:
        _loops(e, op, _pointwise_maps(op), lambda values: [_function(e, name, *values[:-1])])


def _fill(e: CodeWriter, op: Op) -> None:
    value, target = operands_of(e, op)
    e.emit("fill", [*_casts(e, op, [value, target]), target], (), [op.name])


def _copy(e: CodeWriter, op: Op) -> None:
    source, target = operands = operands_of(e, op)
    if e.types[source][:2] == e.types[target][:2]:
        _extents(e, op, operands, _pointwise_maps(op))
        e.emit("copy", operands, (), [op.name])
    else:
        _loops(e, op, _pointwise_maps(op), lambda values: _casts(e, op, values))


def _transpose(e: CodeWriter, op: Op) -> None:
    maps = AffineMap.identity(_rank(op)), _picking(_rank(op), op.attr("permutation"))
    _loops(e, op, maps, lambda values: values[:1])


def _broadcast(e: CodeWriter, op: Op) -> None:
    maps = _without(_rank(op), op.attr("dimensions")), AffineMap.identity(_rank(op))
    _loops(e, op, maps, lambda values: values[:1])


def _reduce(e: CodeWriter, op: Op) -> None:
    rank, count = _rank(op, 0), len(op.group("inputs"))
    maps = [AffineMap.identity(rank)] * count + [_without(rank, op.attr("dimensions"))] * count
    _loops(e, op, maps, lambda values: e.inline(op.body, values))


def _map(e: CodeWriter, op: Op) -> None:
    _loops(e, op, _pointwise_maps(op), lambda values: e.inline(op.body, values[: len(op.body.args)]))


_POINTWISE = (*_FUNCTIONS, "square", "reciprocal", "elementwise", "elemwise_unary", "elemwise_binary")

HANDLERS: dict[str, Handler] = {
    **{f"linalg.{name}": _product for name in _PRODUCTS},
    **{f"linalg.{name}": _pool for name in POOLS},
    **{f"linalg.{name}": _pointwise for name in _POINTWISE},
    **{f"linalg.{name}": _quantized for name in QUANTIZED},
    "linalg.generic": _generic,
    "linalg.fill": _fill,
    "linalg.copy": _copy,
    "linalg.transpose": _transpose,
    "linalg.broadcast": _broadcast,
    "linalg.reduce": _reduce,
    "linalg.map": _map,
    "linalg.index": lambda e, op: e.loop_indices[op.attr("dim")],
}
