"""Affine expressions, maps and sets."""

from collections.abc import Callable

from herdsim.compiler.frontend.parser.tokens import Tokens
from herdsim.compiler.ir.affine import AffineMap, IntegerSet
from herdsim.simulator import limits
from herdsim.simulator.program.expr import Expr, apply, variables

_PRODUCTS = ("*", "floordiv", "ceildiv", "mod")

# An expression and the height of its tree. A long sum is a tall tree, though its text does not nest.
_Node = tuple[Expr, int]


class AffineParser:
    """Reads expressions. `variable` reads one dimension or symbol, and gives its name in the map."""

    def __init__(self, tokens: Tokens, variable: Callable[[], str]) -> None:
        self._tokens = tokens
        self._variable = variable

    def expression(self) -> Expr:
        return self._sum()[0]

    def constraint(self) -> tuple[Expr, bool]:
        """expression (`>=` | `<=` | `==`) expression"""
        left = self._sum()
        relation = self._tokens.peek()
        if relation not in (">", "<", "=") or self._tokens.peek(1) != "=":
            raise self._tokens.expected("'>=', '<=' or '=='")
        self._tokens.at += 2
        right = self._sum()
        larger, smaller = (right, left) if relation == "<" else (left, right)
        return self._join("+", larger, self._negate(smaller))[0], relation == "="

    def _sum(self) -> _Node:
        total = self._product()
        while (sign := self._tokens.peek()) in ("+", "-"):
            self._tokens.at += 1
            term = self._product()
            total = self._join("+", total, term if sign == "+" else self._negate(term))
        return total

    def _product(self) -> _Node:
        left = self._factor()
        while (operator := self._tokens.peek()) in _PRODUCTS:
            at = self._tokens.at
            self._tokens.at += 1
            right = self._factor()
            if _has_dimension(right[0]) and (operator != "*" or _has_dimension(left[0])):
                side = "one side" if operator == "*" else "the right side"
                message = (
                    f"the expression is not affine: {side} of {operator!r} must be a constant or a symbol"
                )
                raise self._tokens.fail(message, at)
            left = self._join(operator, left, right)
        return left

    def _factor(self) -> _Node:
        tokens = self._tokens
        token = tokens.peek()
        if "0" <= token[0] <= "9":
            return tokens.integer(), 0
        if token not in ("(", "-"):
            return self._variable(), 0
        tokens.enter()
        tokens.at += 1
        if token == "-":
            node = self._negate(self._factor())
        else:
            node = self._sum()
            tokens.expect(")")
        tokens.depth -= 1
        return node

    def _negate(self, node: _Node) -> _Node:
        return self._join("*", node, (-1, 0))

    def _join(self, operator: str, left: _Node, right: _Node) -> _Node:
        expr = apply(operator, left[0], right[0])
        if isinstance(expr, int) and abs(expr) >> 63:
            raise self._tokens.fail(f"the constant {expr} does not fit in 64 bits", self._tokens.at - 1)
        height = 1 + max(left[1], right[1]) if isinstance(expr, tuple) else 0
        if height > limits.MAX_NESTING:
            message = f"the affine expression is more than {limits.MAX_NESTING} operations deep"
            raise self._tokens.fail(message, self._tokens.at - 1, code="limit")
        return expr, height


def _has_dimension(expr: Expr) -> bool:
    return not isinstance(expr, int) and any(name[0] == "d" for name in variables(expr))


def _header(tokens: Tokens) -> tuple[int, int, AffineParser]:
    """`(` dimensions `)` (`[` symbols `]`)?"""
    dims = tokens.enclosed("(", tokens.word)
    symbols = tokens.enclosed("[", tokens.word) if tokens.peek() == "[" else []
    names = {name: f"d{i}" for i, name in enumerate(dims)} | {name: f"s{i}" for i, name in enumerate(symbols)}
    if len(names) != len(dims) + len(symbols):
        raise tokens.fail("two dimensions or symbols have the same name", tokens.at - 1)

    def variable() -> str:
        if tokens.peek() not in names:
            raise tokens.expected("a number, or a dimension or symbol that is declared")
        return names[tokens.word()]

    return len(dims), len(symbols), AffineParser(tokens, variable)


def parse_map(tokens: Tokens) -> AffineMap:
    """header `->` `(` expressions `)`"""
    dims, symbols, parser = _header(tokens)
    tokens.expect("->")
    return AffineMap(dims, symbols, tuple(tokens.enclosed("(", parser.expression)))


def parse_set(tokens: Tokens) -> IntegerSet:
    """header `:` `(` constraints `)`"""
    dims, symbols, parser = _header(tokens)
    tokens.expect(":")
    tests = tokens.enclosed("(", parser.constraint) or [(0, True)]
    return IntegerSet(dims, symbols, tuple(expr for expr, _ in tests), tuple(equal for _, equal in tests))
