"""Source locations, diagnostics, and the exceptions that carry them. Every layer may import this."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

Severity = Literal["error", "warning", "note"]


class Location(NamedTuple):
    """A place in the user's source. Lines and columns count from 1, and 0 means not known."""

    file: str = ""
    line: int = 0
    column: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file or "<unknown>"


UNKNOWN = Location()


class Related(NamedTuple):
    """A second place that a diagnostic is about."""

    location: Location
    message: str


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """One finding.

    The first line of `message` stands alone; later lines give the numbers. `hint` is the likely fix.
    """

    severity: Severity
    code: str
    message: str
    location: Location = UNKNOWN
    related: tuple[Related, ...] = ()
    hint: str = ""

    @property
    def file(self) -> str:
        return self.location.file

    @property
    def line(self) -> int:
        return self.location.line

    def __str__(self) -> str:
        place = f"{self.location}: " if self.location.file else ""
        lines = [f"{place}{self.severity}[{self.code}]: {self.message}"]
        lines += [f"{other.location}: {other.message}" for other in self.related]
        return "\n".join(lines + ([f"fix: {self.hint}"] if self.hint else []))

    def to_json(self) -> dict[str, Any]:
        return {
            "severity": self.severity,
            "code": self.code,
            "message": self.message,
            **self.location._asdict(),
            "related": [{**other.location._asdict(), "message": other.message} for other in self.related],
            "hint": self.hint,
        }

    @staticmethod
    def from_json(data: dict[str, Any]) -> Diagnostic:
        def place(entry: dict[str, Any]) -> Location:
            return Location(entry["file"], entry["line"], entry["column"])

        related = tuple(Related(place(entry), entry["message"]) for entry in data["related"])
        return Diagnostic(data["severity"], data["code"], data["message"], place(data), related, data["hint"])


class HerdsimError(Exception):
    """Base of every error that herdsim raises on purpose.

    `diagnostics` holds the error first, then anything else that was found before it.
    """

    exit_status = 1

    # Everything is in `args`, because SimPy and pickle rebuild an exception from them.
    def __init__(self, diagnostic: Diagnostic, *others: Diagnostic) -> None:
        super().__init__(diagnostic, *others)

    @property
    def diagnostic(self) -> Diagnostic:
        return self.diagnostics[0]

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return self.args

    def __str__(self) -> str:
        return str(self.diagnostic)


class ProgramError(HerdsimError):
    """The program is wrong."""


class DeadlockError(ProgramError):
    """Ops remain, nothing can advance, and output is missing. `result` is the run up to the stall."""

    result: Any = None


class FitError(ProgramError):
    """The design needs more tiles or memory than the device has."""


class InputError(HerdsimError):
    """A file, an option or an argument cannot be read."""

    exit_status = 2


class UnsupportedError(HerdsimError):
    """The program uses something that is not modelled or is past a limit, or herdsim itself failed."""

    exit_status = 3


_ERROR_TYPES: dict[str, type[HerdsimError]] = {
    "syntax": InputError,
    "input": InputError,
    "deadlock": DeadlockError,
    "does-not-fit": FitError,
    "out-of-memory": FitError,
    "unsupported": UnsupportedError,
    "unknown-kernel": UnsupportedError,
    "limit": UnsupportedError,
    "internal": UnsupportedError,
}


def exception_for(diagnostic: Diagnostic, *others: Diagnostic) -> HerdsimError:
    """The typed exception that goes with a diagnostic's code."""
    return _ERROR_TYPES.get(diagnostic.code, ProgramError)(diagnostic, *others)


def error(
    code: str, message: str, location: Location = UNKNOWN, *, related: Iterable[Related] = (), hint: str = ""
) -> HerdsimError:
    """Build the exception for one error: `raise error("isolation", ...)`."""
    return exception_for(Diagnostic("error", code, message, location, tuple(related), hint))


def not_modelled(what: str, location: Location, hint: str = "") -> HerdsimError:
    return error("unsupported", f"{what} is not modelled", location, hint=hint)
