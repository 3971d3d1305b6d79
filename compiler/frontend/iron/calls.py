"""How a call of IRON's is taken: in the spelling of any version, or else refused by the name of what is unknown."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

from herdsim.compiler.frontend.builders.context import builder
from herdsim.compiler.frontend.builders.errors import unsupported

_Function = TypeVar("_Function", bound=Callable[..., Any])


def accepts(*, ignored: str = "", **other_spellings: str) -> Callable[[_Function], _Function]:
    """Decorate a function that scripts call. It takes MLIR's `loc` and `ip`, and refuses a keyword that it lacks.

    `other_spellings` maps a keyword of another version to the parameter that it means. `ignored` lists keywords
    that only steer the real compiler, and change nothing that is modelled.
    """
    dropped = {*ignored.split()}

    def decorate(function: _Function) -> _Function:
        checked = builder(function)

        @functools.wraps(function)
        def call(*args: Any, **given: Any) -> Any:
            keywords = {other_spellings.get(name, name): given[name] for name in given if name not in dropped}
            return checked(*args, **keywords)

        return cast(_Function, call)

    return decorate


def refused(name: str, reason: str, hint: str = "") -> Callable[..., NoReturn]:
    """A name that a script may import, and that is refused when it is called."""

    def refuse(*_: object, **__: object) -> NoReturn:
        raise unsupported(f"`{name}` {reason}", hint)

    refuse.__name__ = refuse.__qualname__ = name
    return refuse


def flattened(arguments: Any) -> list[Any]:
    """The leaves of lists and tuples that nest to any depth."""
    if not isinstance(arguments, list | tuple):
        return [arguments]
    return [leaf for argument in arguments for leaf in flattened(argument)]


def listed(given: Any) -> list[Any]:
    """A list, from one thing or from several."""
    return list(given) if isinstance(given, list | tuple) else [given]
