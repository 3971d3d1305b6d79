"""Tensors and symbols. Both wait here, in order, for the next `air.launch` to claim them."""

from __future__ import annotations

import itertools
import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from herdsim.compiler.frontend.api.dtypes import DType
from herdsim.compiler.frontend.api.errors import WrongType, WrongValue, integer
from herdsim.compiler.frontend.api.index import INTEGER_PREDICATES, Indexable, comparison
from herdsim.compiler.frontend.api.memory import ScalarTensor, Tensor
from herdsim.compiler.frontend.lacking import PublicObject
from herdsim.compiler.frontend.source import assigned_names


class _Unclaimed:
    """The declarations of one script. One process may run many, and a script may fail before its launch."""

    latest: ClassVar[_Unclaimed | None] = None

    def __init__(self) -> None:
        self.script = sys.modules.get("__main__")
        self.tensors: list[Tensor] = []
        self.symbols: list[Symbol] = []

    @classmethod
    def current(cls) -> _Unclaimed:
        if cls.latest is None or cls.latest.script is not sys.modules.get("__main__"):
            cls.latest = cls()
        return cls.latest


def claim_declarations() -> tuple[list[Tensor], list[Symbol]]:
    """Take everything that has been declared since the last call."""
    claimed, _Unclaimed.latest = _Unclaimed.current(), None
    return claimed.tensors, claimed.symbols


def _unused(stem: str, taken: Iterable[Tensor | Symbol]) -> str:
    """The user's variable, numbered if there is none or, as in a loop, it is already in use."""
    names, variables = {other.name for other in taken}, assigned_names() or ("",)
    name = next((variable for variable in variables if variable not in names), variables[0])
    numbered = (f"{name or stem}{i}" for i in itertools.count(1 if name else len(names)))
    return next(candidate for candidate in itertools.chain([name], numbered) if candidate not in {"", *names})


def tensor(shape: Any, dtype: DType, name: str | None = None, inout: bool = False) -> Tensor:
    """An array in L3, which becomes the next argument of the next launch. Declare inputs before outputs.

    One that is `inout` is both. With an empty shape it is a scalar argument, which may be used as an index.
    """
    tensors = _Unclaimed.current().tensors
    kind = ScalarTensor if isinstance(shape, list | tuple) and not shape else Tensor
    tensors.append(kind(shape, dtype, name or _unused("t", tensors), inout))
    return tensors[-1]


def _arithmetic(
    operation: Callable[[Any, Any], Any], *, reflected: bool = False
) -> Callable[[Symbol, Any], Any]:
    def method(self: Symbol, other: Any) -> Any:
        other = other if isinstance(other, Indexable) else integer(other, "what a symbol is combined with")
        return operation(other, self.value) if reflected else operation(self.value, other)

    return method


class Symbol(PublicObject):
    """A named integer, fixed before tracing: `hint`, or else the first of `choices`, or else `default`.

    Nothing is searched. The value is reported in the launch's `search_space`, and arithmetic gives ints.
    """

    def __init__(
        self, choices: Any = None, hint: Any = None, default: int = 64, name: str | None = None
    ) -> None:
        if hint is not None and not isinstance(hint, int):
            raise WrongType.here(f"hint= is one integer, not {hint!r}", "pass candidates as choices=")
        if choices is not None:
            choices = _candidates(choices)
            if hint is not None and hint not in choices:
                raise WrongValue.here(f"hint={hint} is not among choices={choices}")
        self.choices = choices
        self.hint = hint
        self.value = integer(hint if hint is not None else choices[0] if choices else default, "default=")
        symbols = _Unclaimed.current().symbols
        self.name: str = name or _unused("sym", symbols)
        symbols.append(self)

    def __index__(self) -> int:
        return self.value

    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, reflected=True)
    __mod__, __rmod__ = _arithmetic(operator.mod), _arithmetic(operator.mod, reflected=True)
    __floordiv__, __rfloordiv__ = (
        _arithmetic(operator.floordiv),
        _arithmetic(operator.floordiv, reflected=True),
    )

    __ne__, __lt__, __le__, __gt__, __ge__ = map(comparison, list(INTEGER_PREDICATES)[1:])

    def __eq__(self, other: object) -> Any:
        return other == self.value if isinstance(other, float) else comparison("eq")(self, other)

    def __hash__(self) -> int:
        return hash(self.value)

    def __repr__(self) -> str:
        return f"air.api.symbol({self.name}={self.value})"


def _candidates(choices: Any) -> list[int]:
    listed = list(choices) if isinstance(choices, Iterable) else None
    if listed is None or not all(isinstance(choice, int) for choice in listed):
        raise WrongType.here(f"choices= is a list of integers, not {choices!r}", "pass one value as hint=")
    if not listed:
        raise WrongValue.here("choices= is empty")
    return listed


def symbol(choices: Any = None, hint: Any = None, default: int = 64, name: str | None = None) -> Symbol:
    """A named integer, such as a tile size. Without `name`, it is called after its variable."""
    return Symbol(choices, hint, default, name)
