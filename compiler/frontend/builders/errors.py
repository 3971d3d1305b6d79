"""The errors that builders raise, and the checks of plain Python arguments."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any, TypeVar

from herdsim.compiler.frontend import ambient
from herdsim.compiler.frontend.lacking import Surface
from herdsim.compiler.frontend.source import user_location
from herdsim.simulator.diagnostics import Diagnostic, ProgramError, UnsupportedError

_T = TypeVar("_T")


class BuilderError(ProgramError, ValueError, TypeError):
    """A builder was given something it cannot use. Scripts for MLIR catch it by the other bases."""


def misuse(message: str, hint: str = "") -> BuilderError:
    return BuilderError(Diagnostic("error", "invalid", message, user_location(), hint=hint))


def unsupported(message: str, hint: str = "") -> UnsupportedError:
    refusal = Diagnostic("error", "unsupported", message, user_location(), hint=hint)
    ambient.record(refusal)
    return UnsupportedError(refusal)


class View(Surface):
    """The base of everything that stands for a piece of IR."""

    def _describe(self) -> str:
        return f"the {type(self).__name__} {self}"


def describe(thing: object) -> str:
    """What the user passed, in a few words."""
    if isinstance(thing, View):
        return thing._describe()
    if thing is None:
        return "None"
    if callable(thing):
        return f"`{getattr(thing, '__name__', type(thing).__name__)}` itself"
    text = " ".join(repr(thing).split())
    return f"the {type(thing).__name__} {text if len(text) <= 40 else text[:37] + '...'}"


def wrong(what: str, wanted: str, given: object, hint: str = "") -> BuilderError:
    return misuse(f"{what} must be {wanted}, not {describe(given)}", hint)


def expect(given: object, kind: type[_T], what: str, wanted: str = "") -> _T:
    if not isinstance(given, kind):
        name = kind.__name__
        raise wrong(what, wanted or f"{'an' if name[0] in 'AEIO' else 'a'} {name}", given)
    return given


def _rank(given: Any) -> int | None:
    return given.ndim if type(given).__name__ == "ndarray" else None


def is_integer(given: object) -> bool:
    """Whether this is a Python or NumPy integer."""
    return hasattr(type(given), "__index__") and not _rank(given) and _converts(given)


def _converts(given: Any) -> bool:
    try:
        operator.index(given)
    except TypeError:
        return False
    return True


def as_int(given: Any, what: str, minimum: int = -(2**63)) -> int:
    if not is_integer(given):
        raise wrong(what, "an integer", given, "divide with `//`" if isinstance(given, float) else "")
    number = int(given)
    if not minimum <= number < 2**64:
        raise wrong(what, "an integer of 64 bits" if number >= minimum else f"at least {minimum}", given)
    return number


def as_bool(given: Any, what: str) -> bool:
    is_numpy_bool = type(given).__module__ == "numpy" and type(given).__name__ == "bool"
    if not is_numpy_bool and not is_integer(given):
        raise wrong(what, "True or False", given)
    return bool(given)


def as_list(given: Any, what: str) -> list[Any]:
    if isinstance(given, str | bytes | dict) or not isinstance(given, Iterable) or _rank(given) == 0:
        raise wrong(what, "a list", given)
    return list(given)


def as_ints(given: Any, what: str) -> tuple[int, ...]:
    return tuple(as_int(entry, f"each of {what}") for entry in as_list(given, what))
