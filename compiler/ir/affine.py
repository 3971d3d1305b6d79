"""Affine maps and integer sets. Their expressions are `Expr`s over `d0`, `d1`, ... and `s0`, `s1`, ..."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from herdsim.simulator.program.expr import Expr, apply, substitute


def _bind(dims: int, operands: Sequence[Expr]) -> dict[str, Expr]:
    return {f"d{i}" if i < dims else f"s{i - dims}": operand for i, operand in enumerate(operands)}


def _header(dims: int, symbols: int) -> str:
    symbol_list = f"[{', '.join(f's{i}' for i in range(symbols))}]" if symbols else ""
    return f"({', '.join(f'd{i}' for i in range(dims))}){symbol_list}"


def format_affine(expr: Expr, *, nested: bool = False) -> str:
    """An affine expression as MLIR writes it."""
    if not isinstance(expr, tuple):
        return str(expr)
    operator, left, right = expr
    if operator != "+":
        text = f"{format_affine(left, nested=True)} {operator} {format_affine(right, nested=True)}"
    elif isinstance(right, int) and right < 0:
        text = f"{format_affine(left)} - {-right}"
    else:
        is_sum = isinstance(right, tuple) and right[0] == "+"
        text = f"{format_affine(left)} + {format_affine(right, nested=is_sum)}"
    return f"({text})" if nested else text


@dataclass(frozen=True, slots=True)
class AffineMap:
    dims: int
    symbols: int
    results: tuple[Expr, ...]

    @staticmethod
    def identity(rank: int) -> AffineMap:
        return AffineMap.minor_identity(rank, rank)

    @staticmethod
    def minor_identity(dims: int, results: int) -> AffineMap:
        return AffineMap(dims, 0, tuple(f"d{i}" for i in range(dims - results, dims)))

    def apply(self, operands: Sequence[Expr]) -> tuple[Expr, ...]:
        """The results, given the dimensions and then the symbols."""
        values = _bind(self.dims, operands)
        return tuple(substitute(result, values) for result in self.results)

    def __str__(self) -> str:
        results = ", ".join(map(format_affine, self.results))
        return f"affine_map<{_header(self.dims, self.symbols)} -> ({results})>"


@dataclass(frozen=True, slots=True)
class IntegerSet:
    """The points where every constraint is `== 0` (if its flag in `equalities` is set) or `>= 0`."""

    dims: int
    symbols: int
    constraints: tuple[Expr, ...]
    equalities: tuple[bool, ...]

    def condition(self, operands: Sequence[Expr]) -> Expr:
        values = _bind(self.dims, operands)
        holds: Expr = 1
        for constraint, equality in zip(self.constraints, self.equalities, strict=True):
            test = apply("==" if equality else "<=", 0, substitute(constraint, values))
            holds = test if holds == 1 else apply("and", holds, test)
        return holds

    def __str__(self) -> str:
        pairs = zip(self.constraints, self.equalities, strict=True)
        tests = ", ".join(f"{format_affine(e)} {'==' if equal else '>='} 0" for e, equal in pairs)
        return f"affine_set<{_header(self.dims, self.symbols)} : ({tests})>"
