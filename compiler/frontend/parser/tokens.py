"""Cuts text into tokens, and walks over them.

A token is its own text, and its first character tells its kind. Places are worked out only when asked for.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from typing import TypeVar

from herdsim.compiler.ir.ops import TextLocation
from herdsim.simulator import limits
from herdsim.simulator.diagnostics import HerdsimError, Location, Related, error

T = TypeVar("T")

END = " end"
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
# A shaped type of the usual kind is one token, so that reading it again is one look-up. Any other starts
# with a token that runs to the end of its shape, because `4x4xf32` does not split where words do.
_TOKEN = re.compile(
    rf"""\s*+(
      [,()\[\]=:{{}}]
    | %(?:\d+|[A-Za-z$._-][\w$.-]*)(?:\#\d+)?
    | (?:memref|tensor|vector)(?:
        <(?:\d+x)*+[a-z]\w*(?:,\ ?\d+(?:\ :\ i\d\d)?)?>
      | \s*<(?:\s*(?:\d+|[?*]|\[\d+\])\s*x)*+ )
    | [A-Za-z_][\w$.]*
    | 0x[0-9a-fA-F]+ | \d+(?:\.\d*(?:[eE][-+]?\d+)?)?
    | -> | [@\#!^][\w$.]+(?:-[\w$.]+)* | @?{_STRING} | //.* | \S
    )""",
    re.VERBOSE | re.ASCII,
)
_SPACE = " \t\f\v"
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_ESCAPES = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}
_MAX_DIGITS = 80


def shorten(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:57]}..."


def opens_shaped_type(token: str) -> bool:
    return token.startswith(("memref", "tensor", "vector")) and "<" in token


class Tokens:
    """A cursor. `tokens[at]` is the next token, and after the last comes END."""

    def __init__(self, text: str, file: str) -> None:
        if len(text) > limits.MAX_FILE_BYTES:
            message = f"the text has {len(text):,} characters, and the limit is {limits.MAX_FILE_BYTES:,}"
            raise error("limit", message, Location(file))
        self.file = file
        self.at = 0
        self.depth = self.deepest = 0
        self.tokens: list[str] = []
        # For each line that has tokens: the index of its first, and its number and text.
        self._firsts: list[int] = []
        self._lines: list[tuple[int, str]] = []
        self._columns: dict[int, list[int]] = {}
        self._scan(text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))

    def _scan(self, text: str) -> None:
        tokens, find = self.tokens, _TOKEN.findall
        body = text.lstrip("\n")
        for number, line in enumerate(body.split("\n"), 1 + len(text) - len(body)):
            code = line.strip(_SPACE)
            if code and code[:2] != "//":
                self._firsts.append(len(tokens))
                self._lines.append((number, line))
                tokens += find(code)
                if "//" in code and tokens[-1][:2] == "//":
                    tokens.pop()
        tokens += [END] * 3

    def location(self, index: int | None = None) -> Location:
        """Where a token stands; by default, the next one."""
        index = self.at if index is None else index
        row = bisect_right(self._firsts, index) - 1
        if row < 0:
            return TextLocation(self.file, 1, 1)
        number, line = self._lines[row]
        nth = index - self._firsts[row]
        if nth == 0:
            return TextLocation(self.file, number, len(line) - len(line.lstrip(_SPACE)) + 1)
        if row not in self._columns:
            self._columns[row] = [match.start(1) + 1 for match in _TOKEN.finditer(line.rstrip(_SPACE))]
        columns = self._columns[row]
        return TextLocation(self.file, number, columns[nth] if nth < len(columns) else len(line) + 1)

    def fail(
        self,
        message: str,
        index: int | None = None,
        *,
        code: str = "syntax",
        hint: str = "",
        related: Iterable[Related] = (),
    ) -> HerdsimError:
        return error(code, message, self.location(index), hint=hint, related=related)

    def reject(self, message: str, *, code: str = "syntax", hint: str = "") -> HerdsimError:
        """The error for what has just been read."""
        return self.fail(message, self.at - 1, code=code, hint=hint)

    def expected(self, what: str) -> HerdsimError:
        token = self.peek()
        found = "the end of the text" if token is END else repr(shorten(token))
        # What is missing from the end of a line is a fault of that line, not of the next.
        if self.at and self.location().line > self.location(self.at - 1).line and token[0] in "%}":
            after = shorten(self.tokens[self.at - 1])
            return self.fail(f"expected {what} after {after!r}, found {found}", self.at - 1)
        return self.fail(f"expected {what}, found {found}")

    def peek(self, ahead: int = 0) -> str:
        return self.tokens[self.at + ahead]

    def accept(self, token: str) -> bool:
        if self.tokens[self.at] == token:
            self.at += 1
            return True
        return False

    def expect(self, *tokens: str) -> None:
        for token in tokens:
            if self.tokens[self.at] != token:
                raise self.expected(repr(token))
            self.at += 1

    def expect_end(self) -> None:
        if self.peek() is not END:
            raise self.expected("the end of the text")

    def enter(self, levels: int = 1) -> None:
        """Go deeper into anything that nests. The caller takes `levels` off `depth` when it comes out."""
        self.depth += levels
        if self.depth > self.deepest:
            self.deepest = self.depth
            if self.depth > limits.MAX_NESTING:
                raise self.fail(f"the text nests more than {limits.MAX_NESTING} levels deep", code="limit")

    def separated(self, item: Callable[[], T]) -> list[T]:
        """item (`,` item)*"""
        items = [item()]
        while self.tokens[self.at] == ",":
            self.at += 1
            items.append(item())
        return items

    def enclosed(self, opener: str, item: Callable[[], T]) -> list[T]:
        """A list between brackets, which may be empty."""
        self.expect(opener)
        closer = _CLOSERS[opener]
        items = [] if self.tokens[self.at] == closer else self.separated(item)
        if not self.accept(closer):
            raise self.expected(f"',' or {closer!r}")
        return items

    def word(self) -> str:
        token = self.peek()
        if not (token.isascii() and (token[0].isalpha() or token[0] == "_")) or "<" in token:
            raise self.expected("a name")
        self.at += 1
        return token

    def number(self, digits: str, index: int | None = None) -> int:
        """The value of decimal or hexadecimal digits, which stand in the token at `index`."""
        if len(digits) > _MAX_DIGITS:
            raise self.fail(
                f"the number {shorten(digits)} has more than {_MAX_DIGITS} digits", index, code="limit"
            )
        return int(digits, 16 if digits[:2] == "0x" else 10)

    def integer(self) -> int:
        """A signed integer of 64 bits. The lowest is kept back, because it stands for `?`."""
        negative = self.accept("-")
        token = self.tokens[self.at]
        if not "0" <= token[0] <= "9" or "." in token:
            raise self.expected("an integer")
        value = self.number(token)
        if value >> 63:
            raise self.fail(f"the integer {token} does not fit in 64 bits")
        self.at += 1
        return -value if negative else value

    def string(self) -> str:
        if self.peek()[0] != '"':
            raise self.expected("a string")
        return self._unquote(self.peek())

    def symbol(self) -> str:
        """`@name` or `@"any name"`"""
        token = self.peek()
        if token[0] != "@" or len(token) == 1:
            raise self.expected("a symbol such as @name")
        if token[1] == '"':
            return self._unquote(token[1:])
        self.at += 1
        return token[1:]

    def _unquote(self, token: str) -> str:
        def unescape(match: re.Match[bytes]) -> bytes:
            if len(match[1]) == 2:
                return bytes([int(match[1], 16)])
            if match[1] not in _ESCAPES:
                raise self.fail(f"the string {shorten(token)} has an unknown escape, or no closing quote")
            return _ESCAPES[match[1]]

        if len(token) < 2 or token[-1] != '"':
            raise self.fail(f"the string {shorten(token)} has no closing quote")
        text = token[1:-1]
        if "\\" in text:
            raw = re.sub(rb"\\([0-9a-fA-F]{2}|.?)", unescape, text.encode(errors="replace"))
            text = raw.decode(errors="surrogateescape")
        self.at += 1
        return text

    def skip_brackets(self) -> None:
        """Pass from an opening bracket to just after its partner."""
        start = self.at
        waiting: list[str] = []
        while True:
            token = self.peek()
            if token in _CLOSERS:
                waiting.append(_CLOSERS[token])
            elif opens_shaped_type(token) and token[-1] != ">":
                waiting.append(">")
            elif token is END:
                raise self.fail(f"this {self.tokens[start]!r} is never closed", start)
            elif token[0] == '"':
                self.string()
                continue
            elif waiting and token == waiting[-1]:
                waiting.pop()
            elif token in (")", "]", "}"):
                raise self.expected(repr(waiting[-1]))
            self.at += 1
            if not waiting:
                return
