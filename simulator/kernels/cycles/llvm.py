"""Reads as much of LLVM's textual IR as the schedule of a kernel needs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

# A name such as %5 or @table, a whole number, or None for any other constant.
Value = str | int | None

_NAME = r'(?:"[^"]*"|[-\w.$]+)'
_LIST = r'(?:[^()"\n]|"[^"]*"|\((?:[^()"\n]|"[^"]*"|\([^()]*\))*\))*'
# Its groups are the result, the name, the parameters, the attributes and the body.
DEFINITION = re.compile(rf"^define ([^@\n]*)@({_NAME})\(({_LIST})\)(.*) {{\n((?:.*\n)*?)}}$", re.M)
_TYPE = re.compile(
    rf"(?<![\w(%])(?:<?{{.*}}>?|<\d+ x \w+>|\[.*\]|%{_NAME}|(?:i\d+|ptr|void|b?float|half|double|x86_fp80)\b)"
)
_PIECE = re.compile(r'"[^"]*"|[(\[{<]|[)\]}>]|,')
_ATTACHED = re.compile(r", !([\w.]+) !(\d+)")
_CONSTANT = re.compile(r"splat \(|<[a-z]")
_SCALAR_BYTES = {"ptr": 8, "bfloat": 2, "half": 2, "float": 4, "double": 8, "x86_fp80": 16}


class Instruction(NamedTuple):
    """`type` is the result's, or that of what a store stores. `types` are the operands'.

    `detail` is a comparison's predicate, a call's function, or the type that an address steps through. `labels` are
    the blocks that a branch leads to, or that a phi's operands come from. `attached` has its metadata, and for a call
    the least `align` of its pointers.
    """

    result: str
    opcode: str
    type: str
    operands: list[Value]
    types: list[str]
    detail: str
    labels: list[str]
    attached: dict[str, str]


class Function(NamedTuple):
    """`restricted` are the parameters that are declared `restrict`."""

    parameters: list[str]
    pointers: set[str]
    restricted: set[str]
    blocks: dict[str, list[Instruction]]


def split(text: str) -> list[str]:
    """At the commas that no bracket encloses."""
    pieces, depth, start = [], 0, 0
    for mark in _PIECE.finditer(text):
        depth += (mark[0] in "([{<") - (mark[0] in ")]}>")
        if mark[0] == "," and not depth:
            pieces.append(text[start : mark.start()].strip())
            start = mark.end()
    return [piece for piece in (*pieces, text[start:].strip()) if piece]


def type_in(text: str) -> str:
    """The first type that some words name."""
    found = _TYPE.search(text)
    if found is None:
        raise ValueError(f"no type in {text!r}")
    if found[0][0] not in "[{" and not found[0].startswith("<{"):
        return found[0]
    depth = 0
    for mark in _PIECE.finditer(found[0]):
        depth += (mark[0] in "([{<") - (mark[0] in ")]}>")
        if not depth:
            break
    return found[0][: mark.end()]


def _value(text: str) -> Value:
    word = text.rpartition(" ")[2]
    if word.startswith("%"):
        return word
    if re.fullmatch(r"-?\d+", word):
        return int(word)
    if named := re.search(f"@{_NAME}", text):
        return named[0]
    return {"true": -1, "false": 0, "null": 0}.get(word)


def _instruction(line: str) -> Instruction:
    attached = dict(_ATTACHED.findall(line))
    result, _, rest = (
        _ATTACHED.sub("", line).rpartition(" = ") if line[0] == "%" else ("", "", _ATTACHED.sub("", line))
    )
    opcode, _, rest = re.sub(r"^(tail|musttail|notail) ", "", rest).partition(" ")
    kind, detail, labels = "void", "", list[str]()
    if opcode == "call":
        found = re.search(rf"([@%]{_NAME})\((.*)\)", rest)
        kind, detail, pieces = (
            (type_in(rest), found[1].strip('@"'), split(found[2])) if found else (kind, "", [])
        )
        pieces = [piece for piece in pieces if not piece.startswith("metadata")]
        attached["align"] = min(re.findall(r"\balign (\d+)", rest), key=int, default="1")
    elif opcode == "phi":
        pairs = [split(pair[pair.rindex("[ ") + 2 : -2]) for pair in split(rest)]
        kind, labels = type_in(rest), [label for _, label in pairs]
        pieces = [f"{kind} {value}" for value, _ in pairs]
    elif opcode in ("indirectbr", "callbr"):
        raise ValueError(f"cannot follow {opcode}")
    elif opcode in ("br", "switch"):
        labels = re.findall(f"label (%{_NAME})", rest)
        pieces = re.findall(r"\b(i\d+ [^ ,]+), label", rest)
    elif opcode in ("load", "alloca", "getelementptr"):
        first, *pieces = split(rest)
        kind, detail = "ptr" if opcode != "load" else type_in(first), type_in(first)
    elif " to " in rest:
        source, _, kind = rest.rpartition(" to ")
        pieces = [source]
    else:
        pieces = split(rest) if rest != "void" else []
        if pieces:
            kind = type_in(pieces[opcode == "select"])
        if opcode in ("icmp", "fcmp"):
            detail = rest[: rest.index(f" {kind} ")].split()[-1]
        opcode = "add" if opcode == "or" and rest.startswith("disjoint") else opcode
    pieces = [piece for piece in pieces if not piece.startswith("align ")]
    # The second operand of arithmetic has no type of its own, though a constant vector names that of its lanes.
    types = [type_in(piece) if " " in piece and not _CONSTANT.match(piece) else kind for piece in pieces]
    return Instruction(result, opcode, kind, list(map(_value, pieces)), types, detail, labels, attached)


class Module:
    def __init__(self, text: str) -> None:
        self._files: dict[str, str] = {}
        self._structures = dict(re.findall(rf"^(%{_NAME}) = type (.*)$", text, re.M))
        self._nodes = dict(re.findall(r"^!(\d+) = (?:distinct )?(.*)$", text, re.M))
        self._definitions = {found[2].strip('"'): found for found in DEFINITION.finditer(text)}

    def defines(self, symbol: str) -> bool:
        return symbol in self._definitions

    def function(self, symbol: str) -> Function:
        found = self._definitions[symbol]
        parameters = {piece.rpartition(" ")[2]: piece.split() for piece in split(found[3]) if piece != "..."}
        # The first block has no label, and takes the next number.
        label, blocks = f"%{sum(name[1:].isdecimal() for name in parameters)}", dict[str, list[Instruction]]()
        for line in re.sub(r"\n    (?=i\d)|\n  (?=\])", " ", found[5]).split("\n"):
            if named := re.match(f"({_NAME}):", line):
                label = f"%{named[1]}"
            elif line.strip() and not line.strip().startswith(("#", ";")):
                blocks.setdefault(label, []).append(_instruction(line.strip()))
        pointers = {name for name, words in parameters.items() if words[0] == "ptr"}
        return Function(
            list(parameters), pointers, {n for n in pointers if "noalias" in parameters[n]}, blocks
        )

    def node(self, number: str) -> str:
        return self._nodes.get(number, "")

    def field(self, number: str, name: str) -> str:
        """One field of a node of debug information, without its quotes or its `!`."""
        found = re.search(rf'[( ]{name}: (?:"([^"]*)"|!?([^,)]*))', self.node(number))
        return found[1] or found[2] or "" if found else ""

    def members(self, number: str) -> list[str]:
        """The nodes that a list holds."""
        return [member.lstrip("!") for member in split(self.node(number)[2:-1])]

    def places(self, number: str) -> Iterator[tuple[str, int]]:
        """The file and line of a location, and then of each call that was inlined to put it there."""
        while number:
            yield self.file(self.field(number, "scope")), int(self.field(number, "line") or 0)
            number = self.field(number, "inlinedAt")

    def file(self, scope: str) -> str:
        if (number := self.field(scope, "file")) not in self._files:
            path = os.path.join(self.field(number, "directory"), self.field(number, "filename"))
            raw = re.sub(
                rb"\\(\\|\w\w)", lambda m: bytes.fromhex(m[1].decode()) if m[1][1:] else m[1], path.encode()
            )
            self._files[number] = os.path.normpath(os.fsdecode(raw))
        return self._files[number]

    def fields(self, kind: str) -> list[str]:
        """The types of a structure's members."""
        return split(self._structures.get(kind, kind).strip("<>").strip("{}"))

    def size(self, kind: str) -> int:
        return self.offsets(kind)[-1] if kind[0] in "%{" or kind[1] == "{" else self._shape(kind)[0]

    def offsets(self, kind: str) -> list[int]:
        """Where each member of a structure starts, and then its size."""
        is_packed = self._structures.get(kind, kind).startswith("<")
        found, end = [], 0
        for member in self.fields(kind):
            end += 0 if is_packed else -end % self._shape(member)[1]
            found.append(end)
            end += self.size(member)
        return [*found, end + -end % self._shape(kind, sized=False)[1]]

    def _shape(self, kind: str, *, sized: bool = True) -> tuple[int, int]:
        """A type's size and alignment."""
        if row := re.fullmatch(r"([\[<])(\d+) x (.*)[\]>]", kind):
            size, alignment = self._shape(row[3])
            return int(row[2]) * size, alignment if row[1] == "[" else int(row[2]) * size
        if kind[0] in "%{<":
            members = () if self._structures.get(kind, kind).startswith("<") else self.fields(kind)
            alignment = max((self._shape(member)[1] for member in members), default=1)
            return self.size(kind) if sized else 0, alignment
        size = _SCALAR_BYTES.get(kind) or -(-int(kind[1:]) // 8)
        return size, min(size, 16)
