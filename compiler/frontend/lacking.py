"""What a script is told when it uses a name, a keyword or an operator that herdsim does not have.

MLIR-AIR keeps growing, so such a script is as likely to be newer than herdsim as to be wrong. Each error here
has exit status 3, and is also the built-in exception that Python would have raised.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType
from typing import Any, TypeVar, cast

from herdsim.compiler.frontend.source import user_location
from herdsim.simulator.diagnostics import Diagnostic, UnsupportedError

_Function = TypeVar("_Function", bound=Callable[..., Any])


class MissingAttributeError(UnsupportedError, AttributeError):
    """A script uses a name that herdsim lacks."""


class MissingImportError(UnsupportedError, ImportError):
    """A script imports a name that herdsim lacks."""


class MissingModuleError(UnsupportedError, ModuleNotFoundError):
    """A script imports a module that herdsim lacks."""


class MissingFormError(UnsupportedError, TypeError):
    """A script passes a keyword, or applies an operator, that herdsim lacks."""


def _refusal(missing: str, hint: str) -> Diagnostic:
    message = f"herdsim has no {missing}; it may be newer than herdsim"
    return Diagnostic("error", "unsupported", message, user_location(), hint=hint)


def _nearest(name: str, known: Iterable[str]) -> str:
    # Python and its tools probe for private names all the time, and nobody reads those errors.
    if name.startswith("_"):
        return ""
    import difflib

    near = difflib.get_close_matches(name, [other for other in known if not other.startswith("_")], 1, 0.7)
    return f"did you mean `{near[0]}`?" if near else ""


def lacking(owner: str, name: str, known: Iterable[str] = ()) -> Diagnostic:
    """Say that herdsim has no `owner.name`, and suggest the nearest of the `known` names."""
    return _refusal(f"`{owner}.{name}`", _nearest(name, known))


def refuse_unknown_keywords(owner: str, given: Iterable[str], known: Iterable[str]) -> None:
    """Raise for the first of the `given` keywords that the function `owner` does not take."""
    known = list(known)
    for keyword in given:
        if keyword not in known:
            hint = _nearest(keyword, known) or f"it takes {', '.join(known) or 'no arguments'}"
            raise MissingFormError(_refusal(f"keyword `{keyword}` for `{owner}`", hint)) from None


def check_keywords(function: Callable[..., Any], keywords: Mapping[str, Any]) -> None:
    """After a call has failed to bind: raise if one of its keywords is not in the function's signature."""
    import inspect

    parameters = inspect.signature(function).parameters.values()
    if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters):
        names = [p.name for p in parameters if p.kind is not p.VAR_POSITIONAL and p.name != "self"]
        refuse_unknown_keywords(function.__qualname__.removesuffix(".__init__"), keywords, names)


def public(function: _Function) -> _Function:
    """Mark a function that scripts call, so that a keyword which it does not take is refused as lacking."""

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        try:
            return function(*args, **keywords)
        except TypeError as problem:
            if problem.__traceback__ and not problem.__traceback__.tb_next:
                check_keywords(function, keywords)
            raise

    return cast(_Function, call)


class Named(type):
    """The metaclass of what scripts handle, so that a static method that we lack says so."""

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise MissingAttributeError(lacking(cls.__name__, name, dir(cls)))


class NamedMembers(enum.EnumType):
    """As `Named`, for an enumeration."""

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        members: Mapping[str, Any] = cls.__members__
        if name in members:
            return members[name]
        raise MissingAttributeError(lacking(cls.__name__, name, members))


class Surface(metaclass=Named):
    """The base of the objects that scripts handle. An attribute or an operator that one lacks is refused."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise MissingAttributeError(lacking(type(self).__name__, name, dir(self)))

    def _operator_hint(self, symbol: str) -> str:
        """What to write in place of an operator that this object lacks."""
        return ""


def missing_operator(symbol: str, *, defers: bool = False) -> Callable[..., Any]:
    """A special method that refuses. With `defers`, another of our objects on its right has its turn first."""

    def refuse(self: Surface, *others: Any) -> Any:
        if defers and isinstance(others[0], Surface) and type(others[0]) is not type(self):
            return NotImplemented
        raise MissingFormError(_refusal(f"`{symbol}` for {type(self).__name__}", self._operator_hint(symbol)))

    return refuse


_BINARY = {
    "add": "+", "sub": "-", "mul": "*", "matmul": "@", "truediv": "/", "floordiv": "//", "mod": "%",
    "divmod": "divmod()", "pow": "**", "lshift": "<<", "rshift": ">>", "and": "&", "or": "|", "xor": "^",
}  # fmt: skip
_OTHERS = {
    "neg": "-", "pos": "+", "invert": "~", "abs": "abs()", "round": "round()",
    "lt": "<", "le": "<=", "gt": ">", "ge": ">=",
}  # fmt: skip
for _name, _symbol in _BINARY.items():
    setattr(Surface, f"__{_name}__", missing_operator(_symbol, defers=True))
    setattr(Surface, f"__r{_name}__", missing_operator(_symbol))
for _name, _symbol in _OTHERS.items():
    setattr(Surface, f"__{_name}__", missing_operator(_symbol))


class PublicObject(Surface):
    """A Surface whose constructor and methods are all `public`, and that is no container unless it says so."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        for name, member in list(vars(cls).items()):
            if isinstance(member, FunctionType) and (
                name in ("__init__", "__call__") or not name.startswith("_")
            ):
                setattr(cls, name, public(member))

    __getitem__ = __setitem__ = __delitem__ = missing_operator("[...]")
    __len__ = missing_operator("len()")
    __enter__ = __exit__ = missing_operator("with")

    def __bool__(self) -> bool:
        return True
