"""The builders' use of the parser and the printer, which are imported only when a script needs them."""

from __future__ import annotations

import linecache
import os
from typing import Any

from herdsim.compiler.frontend import parser
from herdsim.compiler.frontend.builders.errors import expect, wrong
from herdsim.compiler.frontend.outside.verbatim import has_transform_ops, transform_script
from herdsim.compiler.frontend.source import user_location
from herdsim.compiler.ir.ops import Op
from herdsim.simulator.diagnostics import HerdsimError, error
from herdsim.simulator.files import read_text


def parse_module(asm: str | bytes) -> Op:
    """Parse text that a script holds. If it is a literal in triple quotes, its ops get the script's lines."""
    text = (
        asm.decode(errors="replace") if isinstance(asm, bytes) else expect(asm, str, "the text of a module")
    )
    here = user_location()
    script = "".join(linecache.getlines(here.file))
    for quotes in ('"""', "'''"):
        before, literal, _ = script.partition(quotes + text + quotes)
        if literal:
            return _parse("\n" * before.count("\n") + text, here.file)
    return _parse(text, "")


def _parse(text: str, file: str) -> Op:
    """A transform script stays text, for the real compiler to read."""
    here = user_location()
    try:
        return parser.parse(text, file or f"<text parsed at {here}>")
    except HerdsimError:
        if not has_transform_ops(text):
            raise
    return transform_script(text, file, here)


def parse_file(path: str | os.PathLike[str]) -> Op:
    if not isinstance(path, str | os.PathLike):
        raise wrong("`path`", "a file name", path)
    return _parse(read_text(path), os.fspath(path))


def parse_fragment(kind: str, asm: str) -> Any:
    """Parse one type or one attribute."""
    text = expect(asm, str, f"the text of the {kind}")
    try:
        return parser.parse_type(text) if kind == "type" else parser.parse_attribute(text)
    except HerdsimError as problem:
        found = problem.diagnostic
        message = f"cannot read the {kind} `{text}`: {found.message}"
        raise error(found.code, message, user_location(), hint=found.hint) from None
