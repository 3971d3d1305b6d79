"""Integer expressions, as plain data. Affine maps in the IR and addresses in a Program are made of them.

An expression is an int, a variable's name, or a tuple of an operator and its operands.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

Expr: TypeAlias = int | str | tuple[Any, ...]


def truncating_div(a: int, b: int) -> int:
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def truncating_rem(a: int, b: int) -> int:
    return a - b * truncating_div(a, b)


def wrap(value: int, bits: int) -> int:
    """The signed integer with the same low `bits` bits."""
    half = 1 << (bits - 1)
    return (value + half) % (2 * half) - half


HELPERS: dict[str, Any] = {
    "min": min,
    "max": max,
    "truncating_div": truncating_div,
    "truncating_rem": truncating_rem,
    "wrap": wrap,
}

# Each operator as Python source, in terms of HELPERS. `evaluate` and the engine both read this one table.
SOURCE: dict[str, str] = {
    "+": "({} + {})",
    "*": "({} * {})",
    "floordiv": "({} // {})",
    "ceildiv": "(-(-{} // {}))",
    "mod": "({} % {})",
    "div": "truncating_div({}, {})",
    "rem": "truncating_rem({}, {})",
    "min": "min({}, {})",
    "max": "max({}, {})",
    "and": "({} & {})",
    "or": "({} | {})",
    "xor": "({} ^ {})",
    "shl": "({} << ({} & 63))",
    "shr": "({} >> ({} & 63))",
    "wrap": "wrap({}, {})",
    "==": "({} == {})",
    "!=": "({} != {})",
    "<": "({} < {})",
    "<=": "({} <= {})",
    "select": "({1} if {0} else {2})",
}

_FUNCTIONS: dict[str, Callable[..., int]] = {}


def _function(operator: str) -> Callable[..., int]:
    if operator not in _FUNCTIONS:
        _FUNCTIONS[operator] = eval(f"lambda a, b, c=0: {SOURCE[operator].format(*'abc')}", dict(HELPERS))
    return _FUNCTIONS[operator]


def apply(operator: str, *operands: Expr) -> Expr:
    """Build an expression, folding constants, zeros and ones."""
    a, b = operands[:2]
    if operator == "select" and isinstance(a, int):
        return b if a else operands[2]
    if isinstance(a, int) and isinstance(b, int) and isinstance(operands[-1], int):
        try:
            return int(_function(operator)(*operands))
        except ZeroDivisionError:  # An error only if it is ever executed.
            return (operator, *operands)
    if operator == "+" and 0 in (a, b):
        return b if a == 0 else a
    if operator == "*" and (a in (0, 1) or b in (0, 1)):
        return 0 if 0 in (a, b) else b if a == 1 else a
    if operator in ("floordiv", "ceildiv", "div") and b == 1:
        return a
    return (operator, *operands)


def add(*terms: Expr) -> Expr:
    total: Expr = 0
    for term in terms:
        total = apply("+", total, term)
    return total


def mul(a: Expr, b: Expr) -> Expr:
    return apply("*", a, b)


def sub(a: Expr, b: Expr) -> Expr:
    return add(a, mul(b, -1))


def substitute(expr: Expr, values: Mapping[str, Expr]) -> Expr:
    """Replace variables and fold. With a number for every variable, this evaluates."""
    if isinstance(expr, int):
        return expr
    if isinstance(expr, str):
        return values.get(expr, expr)
    return apply(expr[0], *[substitute(operand, values) for operand in expr[1:]])


def variables(*exprs: Expr) -> set[str]:
    found: set[str] = set()
    for expr in exprs:
        if isinstance(expr, str):
            found.add(expr)
        elif not isinstance(expr, int):
            found |= variables(*expr[1:])
    return found


def linear(expr: Expr) -> tuple[dict[Expr, int], int]:
    """Write an expression as coefficients of terms, and a constant. A term is a variable or is not linear."""
    if isinstance(expr, int):
        return {}, expr
    if isinstance(expr, tuple) and expr[0] in ("+", "*"):
        (left, a), (right, b) = linear(expr[1]), linear(expr[2])
        if expr[0] == "+":
            sums = {term: left.get(term, 0) + right.get(term, 0) for term in left | right}
            return {term: factor for term, factor in sums.items() if factor}, a + b
        if not left or not right:
            terms, scale = (left, b) if left else (right, a)
            return {term: factor * scale for term, factor in terms.items() if scale}, a * b
    return {expr: 1}, 0


def from_linear(terms: Mapping[Expr, int], constant: int) -> Expr:
    return add(*(mul(term, factor) for term, factor in terms.items()), constant)


def simplify(expr: Expr) -> Expr:
    return from_linear(*linear(expr))


def to_source(expr: Expr, name: Callable[[str], str] = str) -> str:
    """Python source for an expression. `name` spells the variables."""
    if isinstance(expr, int):
        return str(int(expr))
    if isinstance(expr, str):
        return name(expr)
    return SOURCE[expr[0]].format(*(to_source(operand, name) for operand in expr[1:]))
