"""Evaluates integer arithmetic and views symbolically, so that addresses are expressions over ids and loops."""

from collections.abc import Callable, Sequence
from functools import reduce

from herdsim.compiler.ir.ops import Op, Value, constant_of
from herdsim.compiler.ir.types import DYNAMIC, INDEX, ScalarType
from herdsim.compiler.lowering.views import CASTS, VIEW_STEPS, Source, static_offset, static_strides
from herdsim.simulator.diagnostics import Location, error, not_modelled
from herdsim.simulator.program import dtypes, views
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.model import View

_SIGNED = {
    "addi": "+",
    "muli": "*",
    "divsi": "div",
    "remsi": "rem",
    "floordivsi": "floordiv",
    "ceildivsi": "ceildiv",
    "minsi": "min",
    "maxsi": "max",
    "andi": "and",
    "ori": "or",
    "xori": "xor",
    "shli": "shl",
    "shrsi": "shr",
}
_UNSIGNED = {
    "divui": "floordiv",
    "remui": "mod",
    "ceildivui": "ceildiv",
    "minui": "min",
    "maxui": "max",
    "shrui": "shr",
}
_CASTS = {"index_cast": False, "extsi": False, "trunci": False, "index_castui": True, "extui": True}
# By MLIR's predicate number: the operator, whether its operands swap, and whether they are unsigned.
_COMPARISONS = [("==", False, False), ("!=", False, False)] + [
    (operator, swapped, unsigned)
    for unsigned in (False, True)
    for swapped in (False, True)
    for operator in ("<", "<=")
]
INTEGER_OPS = frozenset(
    [f"arith.{name}" for name in (*_SIGNED, *_UNSIGNED, *_CASTS, "subi", "cmpi", "select", "constant")]
    + ["affine.apply", "affine.min", "affine.max", "affine.delinearize_index"]
)


def is_integer(value: Value) -> bool:
    return isinstance(value.type, ScalarType) and not value.type.is_float


def dtype_of(type: object, location: Location) -> str:
    """The element type of a scalar or a memref, if it is modelled."""
    name = str(getattr(type, "element", type))
    if not dtypes.is_float(name) and name != "index" and not name.lstrip("su").removeprefix("i").isdecimal():
        raise not_modelled(f"the type {type}", location)
    return name


def row_major(sizes: Sequence[Expr]) -> tuple[Expr, ...]:
    return views.row_major(sizes, ex.mul)


def _narrow(value: Expr, bits: int) -> Expr:
    """Integers are held signed, except that i1 is 0 or 1."""
    return ex.apply("and", value, 1) if bits == 1 else ex.apply("wrap", value, bits)


def _unsigned(value: Expr, bits: int) -> Expr:
    return value if bits == 1 else ex.apply("and", value, (1 << bits) - 1)


def integer_results(op: Op, operands: list[Expr]) -> Sequence[Expr]:
    """The results of one of INTEGER_OPS."""
    name = op.mnemonic
    if name == "delinearize_index":
        dynamic = iter(operands[1:])
        basis = [next(dynamic) if size == DYNAMIC else size for size in op.attr("static_basis")]
        basis = [1, *basis][-len(op.results) :]
        digits = [ex.apply("floordiv", operands[0], stride) for stride in row_major(basis)]
        return digits[:1] + [
            ex.apply("mod", digit, size) for digit, size in zip(digits[1:], basis[1:], strict=True)
        ]
    if op.dialect == "affine":
        results = op.attributes["map"].apply(operands)
        return [reduce(lambda a, b: ex.apply(name, a, b), results)]
    bits = dtypes.bits(op.result.type.name)
    if name == "constant":
        return [_narrow(int(op.attr("value")), bits)]
    if name == "select":
        return [ex.apply("select", *operands)]
    operand_bits = dtypes.bits(op.operands[0].type.name)
    operator, swapped, unsigned = _COMPARISONS[op.attr("predicate")] if name == "cmpi" else ("", False, False)
    if name in _CASTS and bits == operand_bits:
        return operands
    if name in ("divui", "ceildivui") and operands[1] == 1:
        return operands[:1]
    if unsigned or name in _UNSIGNED or _CASTS.get(name):
        operands = [_unsigned(operand, operand_bits) for operand in operands]
    elif operand_bits == 1 and name not in ("andi", "ori", "xori"):
        operands = [ex.mul(operand, -1) for operand in operands]
    if operator:
        return [ex.apply(operator, *(operands[::-1] if swapped else operands))]
    if name in _CASTS:
        return operands if bits > operand_bits else [_narrow(operands[0], bits)]
    result = (
        ex.sub(*operands) if name == "subi" else ex.apply(_SIGNED.get(name) or _UNSIGNED[name], *operands)
    )
    # An index is taken not to overflow, which keeps addresses linear.
    linear = op.result.type == INDEX and name not in _UNSIGNED and not isinstance(result, int)
    return [result if linear else _narrow(result, bits)]


Integers = Callable[[Value | int], Expr]


class Symbols:
    """The values that are known as expressions, and the memrefs that are known as views."""

    def __init__(self, unknown: Callable[[Value], Expr]) -> None:
        self.integers: dict[Value, Expr] = {}
        self.views: dict[Value, View] = {}
        self._unknown = unknown
        # The byte from which a view's offset counts. Only `memref.view` moves it off the start of the buffer.
        self._origins: dict[Value, Expr] = {}
        self._is_shifted = False

    def knows(self, value: Value) -> bool:
        return value in self.integers or (is_integer(value) and constant_of(value) is not None)

    def integer(self, value: Value | int) -> Expr:
        if isinstance(value, int):
            return value
        if value in self.integers:
            return self.integers[value]
        if value.op is not None and value.op.name == "arith.constant":
            return integer_results(value.op, [])[0]
        return self._unknown(value)

    def evaluate(self, op: Op) -> bool:
        """Bind the op's results, if it is arithmetic on known integers or a view of a known memref."""
        if op.name in INTEGER_OPS:
            if not (all(map(is_integer, op.results)) and all(map(self.knows, op.operands))):
                return False
            results = integer_results(op, [self.integer(operand) for operand in op.operands])
            self.integers.update(zip(op.results, map(ex.simplify, results), strict=True))
            return True
        source = self.views.get(op.operands[0]) if op.operands else None
        if source is not None and op.results and (op.name in VIEW_STEPS or op.name in CASTS):
            self.views[op.result] = view = self._view(op, source)
            if op.name == "memref.view":
                self._is_shifted |= view.start_bytes != 0
            elif self._knows_origin(op.operands[0]):
                self._origins[op.result] = self.origin(op.operands[0])
            return True
        if source is not None and op.name == "memref.extract_strided_metadata":
            base, *numbers = op.results
            self._origins[base] = origin = self.origin(op.operands[0])
            self.views[base] = source._replace(start_bytes=origin, sizes=(), strides=())
            pairs = zip(static_strides(op.operands[0]), source.strides, strict=True)
            strides = [stride if stated is None else stated for stated, stride in pairs]
            known = self.offset(op.operands[0]), *source.sizes, *strides
            self.integers.update(zip(numbers, known, strict=True))
            return True
        if source is not None and op.name == "memref.dim":
            dimension = constant_of(op.operands[1])
            if dimension in range(len(source.sizes)):
                self.integers[op.result] = source.sizes[dimension]
                return True
        return False

    def _knows_origin(self, memref: Value) -> bool:
        return memref in self._origins or static_offset(memref) is not None or not self._is_shifted

    def origin(self, memref: Value) -> Expr:
        view, offset = self.views[memref], static_offset(memref)
        if not self._knows_origin(memref):
            message = "the offset of a carried view is not modelled where a memref.view may have shifted it"
            raise error("unsupported", message, memref.location, hint="carry the indices instead of the view")
        if offset is None:
            return self._origins.get(memref, 0)
        return ex.simplify(ex.sub(view.start_bytes, offset * dtypes.itemsize(view.dtype)))

    def offset(self, memref: Value) -> Expr:
        """A view's offset as MLIR counts it, in elements."""
        view = self.views[memref]
        terms, constant = ex.linear(ex.sub(view.start_bytes, self.origin(memref)))
        size = dtypes.itemsize(view.dtype)
        if any(factor % size for factor in (constant, *terms.values())):
            return ex.apply("floordiv", ex.from_linear(terms, constant), size)
        return ex.from_linear({term: factor // size for term, factor in terms.items()}, constant // size)

    def _view(self, op: Op, source: View) -> View:
        def element(*_: object) -> Expr:
            raise not_modelled(f"{op.name} to a shape that is not known", op.location)

        if op.name in CASTS:
            pairs = zip(getattr(op.result.type, "shape", source.sizes), source.sizes, strict=True)
            return source._replace(sizes=tuple(known if size == DYNAMIC else size for size, known in pairs))
        asked = Source(self.integer, source.sizes.__getitem__, lambda: self.offset(op.operands[0]), element)
        opcode, numbers, attributes = VIEW_STEPS[op.name](op, asked)
        whole = views.Geometry(0, source.sizes, source.strides)
        shift, sizes, strides = views.GEOMETRY[opcode](whole, numbers, attributes, ex.add, ex.mul)
        start = ex.simplify(ex.add(source.start_bytes, ex.mul(shift, dtypes.itemsize(source.dtype))))
        return View(
            source.register, source.buffers, dtype_of(op.result.type, op.location), start, (), sizes, strides
        )


def loop_bounds(op: Op, integer: Integers) -> list[tuple[Expr, Expr, Expr]]:
    """Lower bound, upper bound and step of each dimension of a counted loop. Nothing for any other op."""
    if op.name == "scf.for":
        lower, upper, step = map(integer, op.operands[:3])
        return [(lower, upper, step)]
    if op.name == "affine.for":
        lower, upper = (
            reduce(
                lambda a, b: ex.apply(pick, a, b),
                op.attributes[f"{side}BoundMap"].apply([integer(value) for value in op.group(side)]),
            )
            for side, pick in (("lower", "max"), ("upper", "min"))
        )
        return [(lower, upper, op.attr("step", 1))]
    if op.name == "scf.parallel":
        groups: list[Sequence[Value | int]] = [op.group(name) for name in ("lower", "upper", "steps")]
    elif op.name == "scf.forall":
        groups = [op.mixed(name) for name in ("lowerBound", "upperBound", "step")]
    else:
        return []
    return [(integer(a), integer(b), integer(c)) for a, b, c in zip(*groups, strict=True)]


def branch_conditions(op: Op, integer: Integers) -> list[tuple[int, Expr]]:
    """A branching op's blocks in the order that they are tried, each with its condition. The last is 1."""
    if op.name == "scf.if":
        return [(0, integer(op.operands[0])), (1, 1)]
    if op.name == "affine.if":
        return [(0, op.attributes["condition"].condition([integer(value) for value in op.operands])), (1, 1)]
    if op.name == "scf.index_switch":
        chosen = integer(op.operands[0])
        return [*((i + 1, ex.apply("==", chosen, case)) for i, case in enumerate(op.attr("cases"))), (0, 1)]
    return []
