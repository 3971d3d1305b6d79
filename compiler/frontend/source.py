"""Where the user's Python program is, and what it calls the thing being built, read from the call stack."""

from __future__ import annotations

import os
import sys
from functools import cache, lru_cache
from types import CodeType, FrameType
from typing import TYPE_CHECKING

from herdsim.simulator.diagnostics import UNKNOWN, Location

if TYPE_CHECKING:
    import ast


@cache
def _own_folders() -> tuple[tuple[str, ...], str]:
    """The folders of herdsim's own code, and the one inside them that holds the bundled examples."""
    package = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    # In a checkout the subpackages are links, so their real paths lie outside the package.
    own = (os.path.realpath(os.path.join(package, part)) + os.sep for part in ("", "compiler", "simulator"))
    return tuple(own), os.path.realpath(os.path.join(package, "programs")) + os.sep


@cache
def is_own_file(filename: str) -> bool:
    """Whether a file is part of herdsim. The bundled examples count as the user's."""
    if filename.startswith("<"):
        return False
    own, examples = _own_folders()
    path = os.path.realpath(filename)
    return path.startswith(own) and not path.startswith(examples)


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


_Span = tuple[int | None, int | None, int | None, int | None]
_spans: dict[int, tuple[CodeType, tuple[_Span, ...]]] = {}


def _span(frame: FrameType) -> _Span:
    """First line, last line, first column and last column of what a frame is executing."""
    # Keyed by identity, because hashing a code object hashes everything nested in it.
    code = frame.f_code
    if id(code) not in _spans:
        if len(_spans) >= 1024:
            _spans.clear()
        _spans[id(code)] = code, tuple(code.co_positions())
    return _spans[id(code)][1][max(frame.f_lasti, 0) // 2]


def user_location() -> Location:
    """The innermost place on the stack that is outside herdsim's own code."""
    frame = _user_frame()
    if frame is None:
        return UNKNOWN
    line, _, column, _ = _span(frame)
    return Location(
        frame.f_code.co_filename, line or frame.f_lineno or 0, 0 if column is None else column + 1
    )


def assigned_name() -> str:
    """The variable that the user's current statement assigns or appends to, or "" if there is none.

    In `return make()`, it is the variable of the caller's statement.
    """
    import ast
    import linecache

    frame = _user_frame()
    while frame is not None and not _is_plumbing(frame.f_code.co_filename):
        line, _, column, _ = _span(frame)
        filename = frame.f_code.co_filename
        statement = _statement_at(
            "".join(linecache.getlines(filename, frame.f_globals)), line or 0, column or 0
        )
        if not isinstance(statement, ast.Return):
            return "" if statement is None else _target_name(statement, (line or 0, column or 0))
        frame = frame.f_back
    return ""


@lru_cache(maxsize=16)
def _lines(text: str) -> list[str]:
    return text.split("\n")


@lru_cache(maxsize=1024)
def _statement_at(text: str, line: int, column: int) -> ast.stmt | None:
    """The simple statement around a place.

    Only the nearby lines are parsed, since parsing a long script takes longer than building its module.
    """
    import ast
    import warnings

    lines = _lines(text)
    if not 0 < line <= len(lines):
        return None
    found = None
    for first, last in _windows(lines, line):
        try:
            with warnings.catch_warnings(action="ignore"):
                # The `if` takes up the indentation, so that columns keep their meaning.
                header = "if 1:" if lines[first - 1][:1].isspace() else ""
                tree = ast.parse("\n".join([header, *lines[first - 1 : last]]))
        except (SyntaxError, ValueError):
            continue
        ast.increment_lineno(tree, first - 2)
        around = [
            node for node in ast.walk(tree) if isinstance(node, ast.stmt) and _holds(node, (line, column))
        ]
        if around:
            found = around[-1]
            # A bare expression may be one line of a longer statement that starts further up.
            if not _may_continue(lines, first):
                break
    return found


_REACH_LINES = 40


def _windows(lines: list[str], line: int) -> list[tuple[int, int]]:
    """Runs of lines around `line` whose brackets balance, the nearest first."""
    windows = []
    for first in range(line, max(line - _REACH_LINES, 0), -1):
        depth = 0
        for last in range(first, min(line + _REACH_LINES, len(lines)) + 1):
            code = lines[last - 1].partition("#")[0].rstrip()
            depth += sum(map(code.count, "([{")) - sum(map(code.count, ")]}"))
            if depth < 0 or (depth == 0 and not code.endswith("\\")):
                if depth == 0 and last >= line:
                    windows.append((first, last))
                break
    return windows


def _may_continue(lines: list[str], line: int) -> bool:
    """Whether a line seems to go on from the code above it."""
    for above in range(line - 1, 0, -1):
        if code := lines[above - 1].partition("#")[0].rstrip():
            return code.endswith(("(", "[", "{", ",", "\\", "else"))
    return False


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
