"""Where the user's Python program is, and what it calls the thing being built, read from the call stack."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import CodeType, FrameType
from typing import TYPE_CHECKING

from herdsim.simulator.diagnostics import UNKNOWN, Location

if TYPE_CHECKING:
    import ast


_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_EXAMPLES = os.path.realpath(os.path.join(_PACKAGE, "programs")) + os.sep
# In a checkout the subpackages are links, so their real paths lie outside the package.
OWN_FOLDERS = tuple(os.path.realpath(f"{_PACKAGE}/{part}") + os.sep for part in ("", "compiler", "simulator"))


@cache
def is_own_file(filename: str) -> bool:
    """Whether a file is part of herdsim. The bundled examples count as the user's."""
    path = os.path.realpath(filename)
    return not filename.startswith("<") and path.startswith(OWN_FOLDERS) and not path.startswith(_EXAMPLES)


@cache
def _is_plumbing(filename: str) -> bool:
    """Whether a file only passes calls on, as `contextlib` does for a context manager of ours."""
    folder, name = os.path.split(filename)
    is_library = name in ("contextlib.py", "functools.py") and folder == os.path.dirname(os.__file__)
    return is_library or filename.startswith("<frozen ") or is_own_file(filename)


def _user_frame() -> FrameType | None:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and _is_plumbing(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


class _Code:
    """What is known of one function of the user's, by the position of an instruction in it."""

    def __init__(self, code: CodeType) -> None:
        self.code = code  # Keeps its id from being reused.
        self.positions = tuple(code.co_positions())
        self.names: dict[int, tuple[str, ...] | None] = {}


# Keyed by identity, because hashing a code object hashes everything nested in it.
_known: dict[int, _Code] = {}


def _code_of(frame: FrameType) -> _Code:
    known = _known.get(id(frame.f_code))
    if known is None:
        if len(_known) >= 1024:
            _known.clear()
        known = _known[id(frame.f_code)] = _Code(frame.f_code)
    return known


def _location_of(frame: FrameType) -> Location:
    line, _, column, _ = _code_of(frame).positions[max(frame.f_lasti, 0) // 2]
    return Location(
        frame.f_code.co_filename, line or frame.f_lineno or 0, 0 if column is None else column + 1
    )


_stated_places: list[Location] = []


@contextmanager
def on_behalf_of(place: Location) -> Iterator[None]:
    """Make `place` the user's location, for work that a command does while no program of theirs is running."""
    _stated_places.append(place)
    try:
        yield
    finally:
        _stated_places.pop()


def user_location() -> Location:
    """The innermost place on the stack that is outside herdsim's own code."""
    if _stated_places:
        return _stated_places[-1]
    frame = _user_frame()
    return UNKNOWN if frame is None else _location_of(frame)


def assigned_name() -> str:
    """The variable that the user's current statement assigns or appends to, or "" if there is none.

    In `return make()`, it is the variable of the caller's statement.
    """
    names = assigned_names()
    return names[0] if len(names) == 1 else ""


def assigned_names() -> tuple[str, ...]:
    """As `assigned_name`, but all the variables in `a, b = (make() for _ in range(2))`."""
    frame = _user_frame()
    while frame is not None and not _is_plumbing(frame.f_code.co_filename):
        names = _code_of(frame).names
        if frame.f_lasti not in names:
            names[frame.f_lasti] = _read_name(frame)
        if (name := names[frame.f_lasti]) is not None:
            return name
        frame = frame.f_back
    return ()


def _read_name(frame: FrameType) -> tuple[str, ...] | None:
    """The names in a frame's statement, or None if the statement returns to its caller."""
    import ast

    from executing import Source

    _, line, column = _location_of(frame)
    place = line, max(column - 1, 0)
    with warnings.catch_warnings(action="ignore"):  # Python has given them already, when it read the file.
        on_line = Source.for_frame(frame).statements_at_line(line)
    around = [node for node in on_line if isinstance(node, ast.stmt) and _holds(node, place)]
    statement: ast.stmt | None = max(around, key=lambda inner: (inner.lineno, inner.col_offset), default=None)
    if isinstance(statement, ast.Return):
        return None
    match statement:
        case ast.Assign(
            targets=[ast.Tuple(targets) | ast.List(targets)],
            value=ast.GeneratorExp(made) | ast.ListComp(made),
        ) if _holds(made, place) and all(isinstance(one, ast.Name) for one in targets):
            return tuple(map(ast.unparse, targets))
    return () if statement is None else (_target_name(statement, place),)


def _holds(node: ast.stmt | ast.expr, place: tuple[int, int]) -> bool:
    return (node.lineno, node.col_offset) <= place <= (node.end_lineno or 0, node.end_col_offset or 0)


def _target_name(statement: ast.stmt, place: tuple[int, int]) -> str:
    import ast

    target: ast.expr
    match statement:
        case ast.Assign(targets=[target, *_], value=value):
            while isinstance(target, ast.Tuple | ast.List):
                if not (isinstance(value, ast.Tuple | ast.List) and len(value.elts) == len(target.elts)):
                    return ""
                pairs = [pair for pair in zip(target.elts, value.elts, strict=True) if _holds(pair[1], place)]
                if not pairs:
                    return ""
                target, value = pairs[0]
        case ast.AnnAssign(target=target) | ast.AugAssign(target=target):
            pass
        case ast.Expr(ast.Call(ast.Attribute(target, "append" | "extend" | "insert"))):
            pass
        case _:
            return ""
    while isinstance(target, ast.Subscript):
        target = target.value
    name = target.attr if isinstance(target, ast.Attribute) else getattr(target, "id", "")
    return "" if name == "_" else name
