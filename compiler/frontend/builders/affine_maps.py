"""MLIR's Python classes for affine expressions, affine maps and integer sets."""

from __future__ import annotations

from typing import Any

from herdsim.compiler.frontend.builders.context import builder
from herdsim.compiler.frontend.builders.errors import (
    as_bool,
    as_int,
    as_ints,
    as_list,
    expect,
    is_integer,
    misuse,
    wrong,
)
from herdsim.compiler.frontend.builders.types import Constant
from herdsim.compiler.ir import affine as ir
from herdsim.simulator.program.expr import Expr, apply, mul, substitute, variables


def _as_expr(given: Any, what: str) -> Expr:
    if isinstance(given, AffineExpr):
        return given.ir
    if is_integer(given):
        return int(given)
    raise wrong(what, "an AffineExpr or an integer", given)


def _binary(operator: str) -> Any:
    def get(lhs: Any, rhs: Any) -> AffineExpr:
        left, right = (_as_expr(side, f"each side of an affine `{operator}`") for side in (lhs, rhs))
        if operator in "+*" and isinstance(left, int):  # MLIR keeps constants on the right.
            left, right = right, left
        return _wrap(apply(operator, left, right))

    return builder(get)


_add, _mul, _mod, _floor_div, _ceil_div = map(_binary, ("+", "*", "mod", "floordiv", "ceildiv"))


class AffineExpr(Constant):
    get_add = staticmethod(_add)
    get_mul = staticmethod(_mul)
    get_mod = staticmethod(_mod)
    get_floor_div = staticmethod(_floor_div)
    get_ceil_div = staticmethod(_ceil_div)
    __add__ = __radd__ = _add
    __mul__ = __rmul__ = _mul
    __mod__ = _mod

    @staticmethod
    @builder
    def get_constant(value: int) -> AffineExpr:
        return _wrap(as_int(value, "an affine constant"))

    @staticmethod
    @builder
    def get_dim(position: int) -> AffineExpr:
        return _wrap(f"d{as_int(position, 'the position of a dimension', 0)}")

    @staticmethod
    @builder
    def get_symbol(position: int) -> AffineExpr:
        return _wrap(f"s{as_int(position, 'the position of a symbol', 0)}")

    def __sub__(self, other: Any) -> AffineExpr:
        return self + _wrap(mul(_as_expr(other, "each side of an affine `-`"), -1))

    def __rsub__(self, other: Any) -> AffineExpr:
        return self * -1 + other

    def __rmod__(self, other: Any) -> AffineExpr:
        return _mod(other, self)

    def compose(self, map: AffineMap) -> AffineExpr:
        results = expect(map, AffineMap, "`map`").ir.results
        return _wrap(substitute(self.ir, {f"d{i}": result for i, result in enumerate(results)}))

    def __str__(self) -> str:
        return ir.format_affine(self.ir)


class AffineConstantExpr(AffineExpr):
    get = staticmethod(AffineExpr.get_constant)
    value = property(lambda self: self.ir)


class _Variable(AffineExpr):
    position = property(lambda self: int(self.ir[1:]))


class AffineDimExpr(_Variable):
    get = staticmethod(AffineExpr.get_dim)


class AffineSymbolExpr(_Variable):
    get = staticmethod(AffineExpr.get_symbol)


class AffineBinaryExpr(AffineExpr):
    lhs = property(lambda self: _wrap(self.ir[1]))
    rhs = property(lambda self: _wrap(self.ir[2]))


class AffineAddExpr(AffineBinaryExpr):
    get = staticmethod(_add)


class AffineMulExpr(AffineBinaryExpr):
    get = staticmethod(_mul)


class AffineModExpr(AffineBinaryExpr):
    get = staticmethod(_mod)


class AffineFloorDivExpr(AffineBinaryExpr):
    get = staticmethod(_floor_div)


class AffineCeilDivExpr(AffineBinaryExpr):
    get = staticmethod(_ceil_div)


_CLASSES: dict[str, type[AffineExpr]] = {
    "d": AffineDimExpr,
    "s": AffineSymbolExpr,
    "+": AffineAddExpr,
    "*": AffineMulExpr,
    "mod": AffineModExpr,
    "floordiv": AffineFloorDivExpr,
    "ceildiv": AffineCeilDivExpr,
}


def _wrap(expr: Expr) -> AffineExpr:
    return (AffineConstantExpr if isinstance(expr, int) else _CLASSES[expr[0]]).of(expr)


def _over(dim_count: Any, symbol_count: Any, exprs: Any) -> tuple[int, int, tuple[Expr, ...]]:
    dims, symbols = (
        as_int(dim_count, "the number of dimensions", 0),
        as_int(symbol_count, "the number of symbols", 0),
    )
    results = tuple(_as_expr(entry, "each of `exprs`") for entry in as_list(exprs, "`exprs`"))
    for name in sorted(variables(*results)):
        if int(name[1:]) >= (dims if name[0] == "d" else symbols):
            raise misuse(
                f"an expression uses {name}, but only {dims} dimensions and {symbols} symbols are declared",
                "the first argument counts the dimensions, and the second the symbols",
            )
    return dims, symbols, results


class _OverInputs(Constant):
    n_dims = property(lambda self: self.ir.dims)
    n_symbols = property(lambda self: self.ir.symbols)
    n_inputs = property(lambda self: self.ir.dims + self.ir.symbols)

    def __str__(self) -> str:
        return str(self.ir).partition("<")[2][:-1]


class AffineMap(_OverInputs):
    @staticmethod
    @builder
    def get(dim_count: int, symbol_count: int, exprs: Any) -> AffineMap:
        return AffineMap.of(ir.AffineMap(*_over(dim_count, symbol_count, exprs)))

    @staticmethod
    @builder
    def get_constant(value: int) -> AffineMap:
        return AffineMap.get(0, 0, [value])

    @staticmethod
    @builder
    def get_empty() -> AffineMap:
        return AffineMap.get(0, 0, [])

    @staticmethod
    @builder
    def get_identity(n_dims: int) -> AffineMap:
        return AffineMap.get_minor_identity(n_dims, n_dims)

    @staticmethod
    @builder
    def get_minor_identity(n_dims: int, n_results: int) -> AffineMap:
        results = as_int(n_results, "the number of results", 0)
        return AffineMap.of(ir.AffineMap.minor_identity(as_int(n_dims, "`n_dims`", results), results))

    @staticmethod
    @builder
    def get_permutation(permutation: Any) -> AffineMap:
        order = as_ints(permutation, "`permutation`")
        if sorted(order) != list(range(len(order))):
            raise misuse(f"{list(order)} is not a permutation of 0 to {len(order) - 1}")
        return AffineMap.of(ir.AffineMap(len(order), 0, tuple(f"d{dim}" for dim in order)))

    results = property(lambda self: [_wrap(result) for result in self.ir.results])

    @property
    def is_projected_permutation(self) -> bool:
        dims = {f"d{i}" for i in range(self.n_dims)}
        return not self.n_symbols and len(dims.intersection(self.ir.results)) == len(self.ir.results)

    @property
    def is_permutation(self) -> bool:
        return self.is_projected_permutation and len(self.ir.results) == self.n_dims

    def get_submap(self, result_positions: Any) -> AffineMap:
        results, positions = self.results, as_ints(result_positions, "`result_positions`")
        if not all(0 <= position < len(results) for position in positions):
            raise misuse(f"{self} does not have the results {list(positions)}")
        return AffineMap.get(self.n_dims, self.n_symbols, [results[position] for position in positions])

    def get_major_submap(self, n_results: int) -> AffineMap:
        return self.get_submap(range(as_int(n_results, "`n_results`", 0)))

    def get_minor_submap(self, n_results: int) -> AffineMap:
        count = len(self.ir.results)
        return self.get_submap(range(count - as_int(n_results, "`n_results`", 0), count))


class IntegerSet(_OverInputs):
    @staticmethod
    @builder
    def get(num_dims: int, num_symbols: int, exprs: Any, eq_flags: Any) -> IntegerSet:
        dims, symbols, constraints = _over(num_dims, num_symbols, exprs)
        flags = tuple(as_bool(flag, "each of `eq_flags`") for flag in as_list(eq_flags, "`eq_flags`"))
        if len(flags) != len(constraints) or not flags:
            raise misuse(
                f"an integer set has {len(constraints)} constraints and {len(flags)} flags",
                "give at least one constraint, and for each a flag: True for `== 0`, False for `>= 0`",
            )
        return IntegerSet.of(ir.IntegerSet(dims, symbols, constraints, flags))

    @staticmethod
    @builder
    def get_empty(num_dims: int, num_symbols: int) -> IntegerSet:
        return IntegerSet.get(num_dims, num_symbols, [1], [True])
