"""The `with` blocks that builders run inside, and the decorator that every builder goes through."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any, Self, TypeVar

from herdsim.compiler.frontend.builders.errors import View, as_int, expect, misuse, wrong
from herdsim.compiler.frontend.lacking import check_keywords
from herdsim.compiler.frontend.source import user_location
from herdsim.simulator import diagnostics

_R = TypeVar("_R")


class _Open(threading.local):
    def __init__(self) -> None:
        self.scopes: list[Scope] = []


_open = _Open()


class _Current:
    def __get__(self, _: object, owner: type[Scope]) -> Any:
        return owner.innermost()


class Scope(View):
    """Something that holds for the length of a `with` block, in one thread."""

    current = _Current()

    @classmethod
    def innermost(cls) -> Self | None:
        for scope in reversed(_open.scopes):
            if isinstance(scope, cls):
                return scope
        return None

    def __enter__(self) -> Self:
        _open.scopes.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        # A `for_` loop that was left early is a suspended generator, whose scope may still be open above.
        scopes = _open.scopes
        for depth in reversed(range(len(scopes))):
            if scopes[depth] is self:
                del scopes[depth:]
                return

    def _describe(self) -> str:
        return f"an object of the class {type(self).__name__}"


class Placement(Scope):
    """Where new ops go. This base puts them nowhere, which is what `ip=False` asks for."""

    def place(self, op: Any) -> None:
        pass


def builder(function: Callable[..., _R]) -> Callable[..., _R]:
    """Give a function MLIR's `context`, `loc` and `ip` arguments, and report a call that does not fit it."""

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> _R:
        scopes: list[Scope] = []
        if keywords or (args and isinstance(args[-1], Scope)):
            args, scopes = _take_scopes(args, keywords)
        depth = len(_open.scopes)
        _open.scopes += scopes
        try:
            return function(*args, **keywords)
        except TypeError as problem:
            if problem.__traceback__ and problem.__traceback__.tb_next:
                raise
            check_keywords(function, keywords)
            name = function.__qualname__.removesuffix(".__init__")
            raise misfit(name, function, str(problem).partition("() ")[2] or str(problem)) from None
        finally:
            del _open.scopes[depth:]

    return call


def misfit(name: str, function: Callable[..., Any], problem: str) -> Exception:
    """The error for arguments that do not fit a signature."""
    import inspect

    signature = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    shown = inspect.Signature([p for p in parameters if p.name not in ("self", "cls")])
    return misuse(f"{name}: {problem}", f"call it as {name}{shown}")


def _take_scopes(args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[tuple[Any, ...], list[Scope]]:
    scopes: list[Scope] = []
    while args and isinstance(args[-1], Scope):
        scopes.append(args[-1])
        args = args[:-1]
    for name, kind, wanted in _SCOPE_KEYWORDS:
        given = keywords.pop(name, None)
        if given is False and kind is Placement:
            given = Placement()
        if isinstance(given, kind):
            scopes.append(given)
        elif given is not None:
            raise wrong(f"`{name}`", wanted, given)
    return args, scopes


class Context(Scope):
    """MLIR keeps its types and dialects here. herdsim needs nothing of it, so all contexts are alike."""

    allow_unregistered_dialects = False

    def __init__(self, *_: object, **__: object) -> None:
        pass

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Context)

    def __hash__(self) -> int:
        return 0

    def cast(self, value: Any) -> Any:
        """What a script gets for a value. IRON's context gives values operators and subscripts."""
        return value

    def _ignore(self, *_: object, **__: object) -> None:
        """Every dialect is always loaded, and building uses one thread."""

    append_dialect_registry = enable_multithreading = load_all_available_dialects = _ignore


class InContext(View):
    @property
    def context(self) -> Context:
        return Context()


class Location(Scope, InContext):
    """A place in a source file. An op built at an unknown location takes the user's Python line."""

    def __init__(self, ir: diagnostics.Location = diagnostics.UNKNOWN) -> None:
        self.ir = ir

    @staticmethod
    @builder
    def unknown() -> Location:
        return Location()

    @staticmethod
    @builder
    def file(filename: str, line: int, col: int, *_: int) -> Location:
        name = expect(filename, str, "a location's file")
        return Location(diagnostics.Location(name, as_int(line, "`line`", 0), as_int(col, "`col`", 0)))

    @staticmethod
    def name(name: str, childLoc: Location | None = None, context: object = None) -> Location:
        return Location() if childLoc is None else expect(childLoc, Location, "`childLoc`")

    @staticmethod
    def callsite(callee: Location, frames: object, context: object = None) -> Location:
        return expect(callee, Location, "`callee`")

    @staticmethod
    def fused(locations: list[Location], metadata: object = None, context: object = None) -> Location:
        given = expect(locations, list, "`locations`")
        return next((entry for entry in given if isinstance(entry, Location) and entry.ir.file), Location())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Location) and self.ir == other.ir

    def __hash__(self) -> int:
        return hash(self.ir)

    def __repr__(self) -> str:
        return f'loc("{self.ir.file}":{self.ir.line}:{self.ir.column})' if self.ir.file else "loc(unknown)"


_SCOPE_KEYWORDS: tuple[tuple[str, type[Scope], str], ...] = (
    ("context", Context, "a Context"),
    ("loc", Location, "a Location"),
    ("ip", Placement, "an InsertionPoint"),
)


def current_location() -> diagnostics.Location:
    stated = Location.innermost()
    return stated.ir if stated is not None and stated.ir.file else user_location()
