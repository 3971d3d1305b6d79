"""What users declare for external functions: stand-ins, and the C++ that an object file comes from."""

from __future__ import annotations

import contextlib
import math
import numbers
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from herdsim.simulator.diagnostics import UNKNOWN, Location, error

Function = TypeVar("Function", bound=Callable[..., Any])

CXX_SUFFIXES = (".cc", ".cpp", ".cxx", ".c")
OBJECT_SUFFIXES = (".o", ".a")


class StandIn(NamedTuple):
    """One use of the `kernel` decorator."""

    function: Callable[..., Any]
    cycles: float | Callable[..., float]
    reads: tuple[int, ...]
    writes: tuple[int, ...] | None
    location: Location


class Source(NamedTuple):
    """Where the code of `object_file` is: at `path`, which is C++ or an object built from it, or in `text`.

    Without an `object_file`, it serves every function that it defines. The name in a call is `prefix` and then
    the function's symbol.
    """

    object_file: str = ""
    path: str = ""
    text: str | None = None
    flags: tuple[str, ...] = ()
    prefix: str = ""
    location: Location = UNKNOWN


class Registry(NamedTuple):
    """`stand_ins` are by function name and object file, where the empty object file stands for any."""

    stand_ins: dict[tuple[str, str], StandIn]
    sources: dict[str, Source]

    def copy(self) -> Registry:
        return Registry(dict(self.stand_ins), dict(self.sources))

    def stand_in(self, name: str, object_file: str) -> StandIn | None:
        """One that names the object file wins over one that names none."""
        return self.stand_ins.get((name, object_file)) or self.stand_ins.get((name, ""))


# A decorator has no other place to write to. Everything else is handed a copy of the innermost registry.
_scopes = [Registry({}, {})]


def current() -> Registry:
    """A copy of what has been declared so far."""
    return _scopes[-1].copy()


def declare_source(source: Source) -> None:
    """Programs that are compiled from here on take their functions from this source."""
    source = source._replace(object_file=file_name(source.object_file))
    _scopes[-1].sources[source.object_file or source.path] = source


def kernel(
    name: str | None = None,
    *,
    object: str | None = None,
    cycles: float | Callable[..., float] | None = None,
    reads: Iterable[int] = (),
    writes: Iterable[int] | None = None,
) -> Callable[[Function], Function]:
    """Make a Python function the stand-in for an external kernel.

    The function gets a NumPy view for each memref and a Python number for each scalar. It writes in place,
    and returns the kernel's results if there are any. It wins over a stand-in that herdsim ships.

    Args:
        name: The external function. Defaults to the Python function's name.
        object: The object file (`link_with`), where one name means different code in different files.
        cycles: Required. The cost of one call: a number, or a function of the same arguments that looks
            only at scalars and shapes.
        reads: Positions of the operands that are wholly read, for the `uninitialized-read` check.
        writes: Positions of the operands that are written. The others are passed read-only. Defaults to
            every memref.
    """
    caller = sys._getframe(1)
    location = Location(caller.f_code.co_filename, caller.f_lineno)

    def refuse(message: str, hint: str) -> Exception:
        return error("input", f"herdsim.kernel: {message}", location, hint=hint)

    def positions(keyword: str, given: Iterable[int]) -> tuple[int, ...]:
        found = tuple(given) if isinstance(given, Iterable) else (given,)
        if not all(isinstance(i, numbers.Integral) and i >= 0 for i in found):
            raise refuse(f"{keyword} is {given!r}", f"list operand positions from 0, as in {keyword}=(0, 1)")
        return tuple(sorted({int(i) for i in found}))

    if cycles is None:
        raise refuse(
            "a stand-in needs a cost", "give the cycles of one call, as in @herdsim.kernel(cycles=100)"
        )
    if not callable(cycles) and not is_cycle_count(cycles):
        raise refuse(
            f"cycles is {cycles!r}", "give a number that is 0 or more, or a function of the arguments"
        )
    for keyword, text in (("the name", name), ("object", object)):
        if text is not None and not (isinstance(text, str) and text):
            raise refuse(
                f"{keyword} is {text!r}", 'give a string, as in @herdsim.kernel("f", object="f.o", ...)'
            )
    read = positions("reads", reads)
    written = None if writes is None else positions("writes", writes)

    def register(function: Function) -> Function:
        symbol = name or getattr(function, "__name__", "")
        if not callable(function) or not symbol or symbol == "<lambda>":
            raise refuse(
                f"{function!r} is not a named function", "give the kernel's name as the first argument"
            )
        key = symbol.removeprefix("@"), file_name(object or "")
        _scopes[-1].stand_ins[key] = StandIn(function, cycles, read, written, location)
        return function

    return register


def kernel_source(
    path: str | os.PathLike[str], *, object: str | None = None, flags: str | Iterable[str] = ()
) -> None:
    """Name the C++ of external kernels, which programs that are compiled from here on build and run.

    Args:
        path: A C++ source, or an object file that was built under `herdsim exec`.
        object: The object file (`link_with`) that it is for. Without it, a source serves every call of a
            function that it defines, and an object file serves its own name.
        flags: Options for the compiler, such as "-DDIM_M=64 -Iinclude".
    """
    caller = sys._getframe(1)
    _name_source(os.fspath(path), object, flags, Location(caller.f_code.co_filename, caller.f_lineno))


def declare_option(text: str) -> bool:
    """Declare a value of --kernels that is C++ with its flags, or an object file. False for any other."""
    suffixes = "|".join(map(re.escape, CXX_SUFFIXES + OBJECT_SUFFIXES))
    if found := re.fullmatch(rf"""(['"]?)(.*?(?:{suffixes}))\1(\s+-.*)?""", text.strip(), re.DOTALL):
        _name_source(found[2], None, found[3] or "", Location(found[2]))
    return bool(found)


def _name_source(path: str, object_file: str | None, flags: str | Iterable[str], location: Location) -> None:
    """Check and declare a file that the user has named, at `location`."""
    if not path.endswith(CXX_SUFFIXES + OBJECT_SUFFIXES):
        hint = f"its name has to end in one of {', '.join(CXX_SUFFIXES + OBJECT_SUFFIXES)}"
        raise error("input", f"{path} is neither C++ nor an object file", location, hint=hint)
    if not os.path.isfile(path):
        raise error("input", f"there is no file {path}", location)
    try:
        words = tuple(shlex.split(flags) if isinstance(flags, str) else map(str, flags))
    except ValueError as problem:
        raise error("input", f"the flags {flags!r} cannot be read: {problem}", location) from None
    object_file = object_file or (path if path.endswith(OBJECT_SUFFIXES) else "")
    declare_source(Source(object_file, os.path.abspath(path), flags=words, location=location))


@contextlib.contextmanager
def registry_scope(registry: Registry | None = None) -> Iterator[None]:
    """Start from `registry`, or from what is declared so far. What is declared inside is forgotten on leaving."""
    _scopes.append(current() if registry is None else registry.copy())
    try:
        yield
    finally:
        _scopes.pop()


def registered() -> dict[tuple[str, str], StandIn]:
    return current().stand_ins


def file_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def is_cycle_count(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and 0 <= float(value) < math.inf
