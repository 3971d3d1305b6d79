"""What the files beside a program say about an object file, where the operands leave it open.

C++ kernels take sizes from `-D` flags, and one object file's name is built from different sources.
"""

from __future__ import annotations

import argparse
import ast
import functools
import re
from collections.abc import Sequence
from pathlib import Path

from herdsim.simulator.kernels.examples import PAIRS_HALVES

_LARGEST_SOURCE_BYTES = 1 << 20
_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)


def read_setting(name: str, object_file: str, folder: Path, command_line: Sequence[str]) -> int | str:
    """The setting's value, or the reason that it is not known. `command_line` is a script and its arguments."""
    return _pairs_halves(folder) if name == PAIRS_HALVES else _macro(name, object_file, folder, command_line)


def _pairs_halves(folder: Path) -> int | str:
    """Two kernels share the name `rope`, an object file and a signature, so only the C++ tells them apart."""
    paths = (path for pattern in ("*.cc", "*.cpp") for path in folder.glob(pattern))
    found = {
        (bool(re.search(r"\bfilter_even\b", text)), bool(re.search(r"\+\s*half\b", text)))
        for text in (_COMMENT.sub("", _read(path)) for path in paths)
        if re.search(r"\bvoid\s+rope\s*\([^()]*\)\s*\{", text)
    }
    if found in ({(True, False)}, {(False, True)}):
        return int(found.pop()[1])
    return (
        "it may pair neighbouring elements (rope.cc) or the two halves of a row (rope_halfsplit.cc), "
        "and the C++ files beside the program do not say which"
    )


def _macro(name: str, object_file: str, folder: Path, command_line: Sequence[str]) -> int | str:
    """The value that the Makefile would give a macro: a literal, or a variable.

    A variable that the Makefile also passes to a script as an option has that option's value.
    """
    unknown = f"its C++ takes {name} from a -D flag, which the operands do not show, and"
    path = folder / "Makefile"
    lines = [line.partition("#")[0] for line in _read(path).replace("\\\n", " ").splitlines()]
    builds = re.compile(rf"(?<![\w.]){re.escape(object_file)}\b")
    flag = re.compile(rf"-D\s*{name}=([^\s;]+)")
    given = {text for line in lines if builds.search(line) for text in flag.findall(line)}
    if len(given) != 1:
        return f"{unknown} no Makefile beside the program builds {object_file} with one -D{name}=N"
    text = given.pop()
    if variable := re.fullmatch(r"\$[({](\w+)[)}]", text):
        passed = re.compile(rf"(?<!\S)(--?[a-zA-Z][\w-]*)[\s=]+{re.escape(text)}")
        options = {option for line in lines for option in passed.findall(line) if option != f"-D{name}"}
        assigned = re.compile(rf"\s*{variable[1]}\s*[?:]?=\s*(.*?)\s*")
        if not options:
            values = {found[1] for line in lines if (found := assigned.fullmatch(line))}
        elif command_line and Path(command_line[0]).resolve().parent == folder.resolve():
            values = _option_values(options, Path(command_line[0]), command_line[1:])
        else:
            values = set()
        text = values.pop() if len(values) == 1 else text
    if not text.isdecimal() or int(text) == 0:
        return f"{unknown} {path} sets it to {text}, whose value in this run is not known"
    return int(text)


class _QuietParser(argparse.ArgumentParser):
    def error(self, message: str) -> None:  # type: ignore[override]
        raise argparse.ArgumentError(None, message)


@functools.lru_cache(maxsize=1)
def _calls_and_assignments(source: str) -> list[ast.AST]:
    try:
        return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call | ast.Assign)]
    except (SyntaxError, ValueError, RecursionError):
        return []


def _option_values(options: set[str], script: Path, arguments: Sequence[str]) -> set[str]:
    """What a script's `add_argument` calls make of its arguments, for some of its options."""
    nodes = _calls_and_assignments(_read(script))
    parser, wanted = _QuietParser(add_help=False, conflict_handler="resolve"), []
    for node in nodes:
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "add_argument":
            names = [str(word.value) for word in node.args if isinstance(word, ast.Constant)]
            if not names or not all(re.match(r"--?\w", name) for name in names):
                continue
            default = next((keyword.value for keyword in node.keywords if keyword.arg == "default"), None)
            action = parser.add_argument(*names, nargs="?", default=_constant(default, nodes))
            wanted += [action.dest] * (not options.isdisjoint(names))
    try:
        parsed = vars(parser.parse_known_args(arguments)[0])
    except argparse.ArgumentError:
        return set()
    return {str(parsed[name]) for name in wanted if parsed[name] is not None}


def _constant(node: ast.expr | None, nodes: list[ast.AST]) -> object:
    """The value of a literal, or of a name that the script only ever sets to one literal."""
    if isinstance(node, ast.Name):
        assignments = (other for other in nodes if isinstance(other, ast.Assign))
        values = [
            part
            for assignment in assignments
            for target in assignment.targets
            for name, part in _pairs(target, assignment.value)
            if getattr(name, "id", "") == node.id
        ]
        # `M = args.m` only hands the option's own value on.
        values = [value for value in values if not isinstance(value, ast.Attribute)]
        node = values[0] if len(set(map(ast.dump, values))) == 1 else None
    return node.value if isinstance(node, ast.Constant) else None


def _pairs(target: ast.expr, value: ast.expr) -> list[tuple[ast.expr, ast.expr]]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        return list(zip(target.elts, value.elts, strict=False))
    return [(target, value)]


def _read(path: Path) -> str:
    """A file that cannot be read says nothing, and the caller then refuses to guess."""
    try:
        if path.is_file() and path.stat().st_size <= _LARGEST_SOURCE_BYTES:
            return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        pass
    return ""
