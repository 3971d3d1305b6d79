"""The words of OpDSL. They only record what a definition says; `definition.py` builds the op."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from herdsim.compiler.frontend.builders.dialects.linalg import BINARY, UNARY
from herdsim.compiler.frontend.builders.errors import as_ints, expect, is_integer, misuse, wrong
from herdsim.compiler.frontend.lacking import Named, Surface
from herdsim.simulator.program.expr import Expr, apply


class IndexExpr(Surface):
    """An affine expression. Its variables are `D.<name>` for dimensions and `S.<name>` for symbols."""

    def __init__(self, expr: Expr) -> None:
        self.expr = expr

    def _apply(self, operator: str, other: Any) -> IndexExpr:
        return IndexExpr(apply(operator, self.expr, _index_expr(other)))

    def __add__(self, other: Any) -> IndexExpr:
        return self._apply("+", other)

    def __sub__(self, other: Any) -> IndexExpr:
        return self + IndexExpr(_index_expr(other)) * -1

    def __mul__(self, other: Any) -> IndexExpr:
        return self._apply("*", other)

    def __mod__(self, other: Any) -> IndexExpr:
        return self._apply("mod", other)

    def __floordiv__(self, other: Any) -> IndexExpr:
        return self._apply("floordiv", other)

    def __truediv__(self, other: Any) -> IndexExpr:
        return self._apply("ceildiv", other)

    __radd__, __rmul__ = __add__, __mul__


def _index_expr(given: Any) -> Expr:
    return (
        int(given)
        if is_integer(given)
        else expect(given, IndexExpr, "an index", "made of `D.`, `S.` and ints").expr
    )


class DimDef(IndexExpr):
    def __init__(self, dimname: str) -> None:
        super().__init__(f"D.{dimname}")


class SymbolDef(IndexExpr):
    def __init__(self, symname: str) -> None:
        super().__init__(f"S.{symname}")


class TypeVar:
    """An element type, bound when the op is used."""

    def __init__(self, name: str) -> None:
        self.name = name


class _Names:
    def __init__(self, make: Callable[[str], Any]) -> None:
        self._make = make

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self._make(name)


D, S, TV = _Names(DimDef), _Names(SymbolDef), _Names(TypeVar)


def dimension_names(dims: Any) -> tuple[str, ...]:
    entries = dims if isinstance(dims, tuple) else (dims,)
    return tuple(str(expect(dim, DimDef, "a dimension", "one such as `D.m`").expr) for dim in entries)


class TensorExpression(Surface):
    """A scalar, computed at each point of the op's domain."""

    arguments: tuple[TensorExpression, ...] = ()

    def walk(self) -> Iterator[TensorExpression]:
        yield self
        for argument in self.arguments:
            yield from argument.walk()

    def __add__(self, other: Any) -> TensorExpression:
        return BinaryFn.add(self, other)

    def __sub__(self, other: Any) -> TensorExpression:
        return BinaryFn.sub(self, other)

    def __mul__(self, other: Any) -> TensorExpression:
        return BinaryFn.mul(self, other)

    def __truediv__(self, other: Any) -> TensorExpression:
        return BinaryFn.div(self, other)


def _expression(given: Any) -> TensorExpression:
    if not isinstance(given, TensorExpression):
        hint = "index a tensor, as in `A[D.m]`, and write a number as `const(2)`"
        raise wrong("each part of an OpDSL expression", "a scalar", given, hint)
    return given


class TensorUse(TensorExpression):
    """An element of a tensor. Without indices, it is the element at the current point, whatever the rank."""

    def __init__(self, tensor: TensorDef, indices: tuple[Expr, ...]) -> None:
        self.tensor, self.indices = tensor, indices

    def __iadd__(self, other: Any) -> TensorExpression:
        return Reduction(BinaryFn.add, None, other)


class TensorFn(TensorExpression):
    def __init__(self, function: Function, *arguments: Any, type_var: TypeVar | None = None) -> None:
        self.function, self.type_var = function, type_var
        self.arguments = tuple(map(_expression, arguments))


class Reduction(TensorFn):
    """Combines its argument into the output, over `dims`, or else over those that the output lacks."""

    def __init__(self, function: Function, dims: tuple[str, ...] | None, argument: Any) -> None:
        super().__init__(function, argument)
        self.dims = dims


class const(TensorExpression):
    """An i64 or f64 constant."""

    def __init__(self, value: int | float) -> None:
        self.value = (
            value if isinstance(value, float) else expect(value, int, "a constant", "an int or a float")
        )


class index(TensorExpression):
    """The current position along a dimension."""

    def __init__(self, dim: DimDef) -> None:
        (self.dim,) = dimension_names((dim,))


class Function:
    """A scalar function, or a parameter of the op that stands for one."""

    arity: int
    default: Function | None = None

    def __init__(self, fn_name: str) -> None:
        self.__name__ = fn_name

    def __call__(self, *arguments: Any) -> TensorExpression:
        if len(arguments) != self.arity:
            raise misuse(f"`{self.__name__}` takes {self.arity} arguments, not {len(arguments)}")
        return self._apply(*arguments)

    def _apply(self, *arguments: Any) -> TensorExpression:
        return TensorFn(self, *arguments)


class UnaryFnType(Function):
    arity = 1


class BinaryFnType(Function):
    arity = 2

    def __getitem__(self, dims: Any) -> Callable[[Any], TensorExpression]:
        return lambda argument: Reduction(self, dimension_names(dims), argument)


class TernaryFnType(Function):
    arity = 3


class TypeFnType(Function):
    arity = 2

    def _apply(self, *arguments: Any) -> TensorExpression:
        target = expect(arguments[0], TypeVar, "the target of a cast", "a type variable such as `TV.U`")
        return TensorFn(self, arguments[1], type_var=target)


def _functions(family: str, kind: type[Function], names: str) -> Any:
    return Named(family, (), {name: kind(name) for name in names.split()})


UnaryFn = _functions("UnaryFn", UnaryFnType, UNARY)
BinaryFn = _functions("BinaryFn", BinaryFnType, BINARY)
TernaryFn = _functions("TernaryFn", TernaryFnType, "select")
TypeFn = _functions("TypeFn", TypeFnType, "cast_signed cast_unsigned")
ReduceFn = _functions("ReduceFn", BinaryFnType, "add mul max_signed min_signed max_unsigned min_unsigned")


def _parameter(kind: type[Function]) -> Any:
    def define(default: Function) -> Function:
        parameter = kind("the function parameter")
        parameter.default = expect(default, kind, "`default`")
        return parameter

    return define


UnaryFnAttrDef, BinaryFnAttrDef, TernaryFnAttrDef, TypeFnAttrDef = map(
    _parameter, (UnaryFnType, BinaryFnType, TernaryFnType, TypeFnType)
)


class IndexAttrDef:
    """A parameter of the op that gives numbers to symbols, such as a convolution's strides."""

    def __init__(self, *sizes: SymbolDef, default: Any) -> None:
        self.symbols = [
            str(expect(size, SymbolDef, "each size", "a symbol such as `S.SH`").expr) for size in sizes
        ]
        self.default = as_ints(default, "`default`")


class ScalarDef(TensorExpression):
    """A scalar input."""

    def __init__(self, type_var: TypeVar) -> None:
        self.type_var = expect(type_var, TypeVar, "an operand's type", "a type variable such as `TV.T1`")


class TensorDef:
    """An input or output tensor. One that is never read has `index_dims`, and only lends its shape."""

    def __init__(self, type_var: TypeVar, *shape: Any, index_dims: Any = None, output: bool = False) -> None:
        self.type_var = expect(type_var, TypeVar, "an operand's type", "a type variable such as `TV.T1`")
        self.index_dims = None if index_dims is None else dimension_names(tuple(index_dims))
        self.output = output
        self.assignments: list[tuple[TensorUse, TensorExpression]] = []

    def __getitem__(self, dims: Any) -> TensorUse:
        indices = () if dims is None else dims if isinstance(dims, tuple) else (dims,)
        return TensorUse(self, tuple(map(_index_expr, indices)))

    def __setitem__(self, dims: Any, value: Any) -> None:
        self.assignments.append((self[dims], _expression(value)))
