"""Misuse of `air.api`.

Each error is a HerdsimError at the user's line, and also the built-in exception that upstream raises for
the same mistake, so a script's `except ValueError` behaves alike on both.
"""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, NoReturn, Self

from herdsim.compiler.frontend.source import user_location
from herdsim.simulator.diagnostics import (
    Diagnostic,
    FitError,
    HerdsimError,
    Location,
    ProgramError,
    Related,
    UnsupportedError,
)


class _Misuse(HerdsimError):
    default_code: ClassVar[str] = "invalid"

    @classmethod
    def here(
        cls,
        message: str,
        hint: str = "",
        *,
        code: str = "",
        at: Location | None = None,
        related: Iterable[Related] = (),
    ) -> Self:
        """The error at the line that the user's program has reached, unless `at` names another."""
        location = at or user_location()
        return cls(Diagnostic("error", code or cls.default_code, message, location, tuple(related), hint))


class WrongType(_Misuse, ProgramError, TypeError):
    """An argument is the wrong kind of thing."""


class WrongValue(_Misuse, ProgramError, ValueError):
    """An argument is the right kind of thing, with numbers that do not work."""


class WrongRank(_Misuse, ProgramError, IndexError):
    """A subscript has too many or too few entries."""


class WrongPlace(_Misuse, ProgramError, RuntimeError):
    """Something is used where, or when, it cannot be."""


class OverBudget(_Misuse, FitError, ValueError):
    """The buffers of one body cannot fit, however they are placed."""

    default_code = "out-of-memory"


class NotOffered(_Misuse, UnsupportedError, NotImplementedError):
    """`air.api` cannot express this, here or in the upstream that herdsim follows."""

    default_code = "unsupported"


def reserved(name: str, hint: str) -> Callable[..., NoReturn]:
    """A name that upstream has set aside. It can be imported, and refuses to be called."""

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotOffered.here(
            f"air.api.{name} is a reserved name, whose implementation may be newer than herdsim", hint
        )

    refuse.__name__ = refuse.__qualname__ = name.rpartition(".")[2]
    return refuse


def kind_of(value: object) -> str:
    """A value's class, with its article."""
    name = type(value).__name__
    return f"{'an' if name[0] in 'aeioAEIO' else 'a'} {name}"


def integer(value: Any, what: str) -> int:
    """An int, from anything that `int` takes without loss."""
    try:
        if int(value) == value:
            return int(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise WrongType.here(f"{what} must be an integer, not {value!r}")


def extents(values: Any, what: str) -> tuple[int, ...]:
    """A shape: a sequence of positive integers."""
    if not isinstance(values, Iterable):
        raise WrongType.here(f"{what} must be a list of extents, not {values!r}", f"write [{values!r}]")
    shape = tuple(integer(value, f"each extent of {what}") for value in values)
    if any(extent <= 0 for extent in shape):
        raise WrongValue.here(f"the extents of {what} must be positive, but are {list(shape)}")
    return shape
