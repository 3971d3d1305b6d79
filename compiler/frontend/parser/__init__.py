"""Reads MLIR text. The syntax of each op is in its record."""

import re
from typing import Any

from herdsim.compiler.frontend.parser.ops import OpParser
from herdsim.compiler.ir.ops import Op
from herdsim.compiler.ir.types import Type
from herdsim.simulator import limits
from herdsim.simulator.diagnostics import error

__all__ = ["SPLIT_MARKER", "parse", "parse_attribute", "parse_type", "split_input"]

SPLIT_MARKER = "// -----"


def parse(text: str, file: str = "<text>") -> Op:
    """The `builtin.module` that the text holds, or a new one around its ops. It is not verified."""
    return OpParser(text, file).module()


def parse_type(text: str, file: str = "<text>") -> Type:
    parser = OpParser(text, file)
    type = parser.type()
    parser.expect_end()
    return type


def parse_attribute(text: str, file: str = "<text>") -> Any:
    parser = OpParser(text, file)
    attribute = parser.attribute()
    parser.expect_end()
    return attribute


def split_input(text: str) -> list[str]:
    """The pieces between `// -----` lines, each led by blank lines that keep its line numbers."""
    parts = re.split(rf"(?m)^[ \t]*{SPLIT_MARKER}(?!-).*", text)
    if len(parts) * text.count("\n") > 4 * limits.MAX_FILE_BYTES:
        message = f"the input has {len(parts):,} pieces, which is too many for its length"
        raise error("limit", message, hint="put the pieces in several files")
    pieces, lines = [], 0
    for part in parts:
        pieces.append("\n" * lines + part)
        lines += part.count("\n")
    return pieces
