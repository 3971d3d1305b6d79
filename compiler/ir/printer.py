"""Prints IR as text that MLIR reads. Parsing that text and printing it again gives the same text."""

import re
from collections.abc import Collection, Iterable, Sequence

from herdsim.compiler.ir.attributes import DenseArray
from herdsim.compiler.ir.formats import syntax_of
from herdsim.compiler.ir.literals import format_dictionary, format_string
from herdsim.compiler.ir.ops import Block, Op, Value
from herdsim.compiler.ir.rules import is_well_formed
from herdsim.compiler.ir.types import DYNAMIC, I32, FunctionType

_ILLEGAL = re.compile(r"[^\w$.-]", re.ASCII)
_SHORT_NAMES = {"builtin.module": "module", "func.return": "return"}


def print_op(op: Op, *, generic: bool = False) -> str:
    """An op and all that is in it, with no final newline.

    An op is in generic form if `generic` asks for that, if it is unknown, or if it is malformed.
    """
    return Printer(op, generic).op(op)


def _legal(name: str) -> str:
    name = _ILLEGAL.sub("_", name)
    return f"_{name}" if name[:1].isdigit() and not name.isdigit() else name


class _Names:
    """Gives each value the user's name for it where that is free, and else the nearest thing."""

    def __init__(self, root: Op) -> None:
        self.of: dict[Value, str] = {}
        self.in_scope: dict[str, None] = {}
        self._suffixes: dict[str, int] = {}
        # A name that is made up must not be one that a later value has a right to.
        self._wanted = {
            value.name.partition("#")[0]
            for op in root.walk()
            for values in (op.results, *(block.args for block in op.blocks))
            for value in values
        }

    def take(self, wish: str, unnamed: str = "") -> str:
        """A free name. A value that has none, or only a number, gets `unnamed` and a count."""
        name = _legal(wish)
        if not name or name in self.in_scope:
            stem = unnamed if not name or name.isdigit() else f"{name}_"
            while not name or name in self.in_scope or name in self._wanted:
                number = self._suffixes[stem] = self._suffixes.get(stem, -1 if stem == unnamed else 0) + 1
                name = f"{stem}{number}"
        self.in_scope[name] = None
        return f"%{name}"

    def release(self, kept: int) -> None:
        for _ in range(len(self.in_scope) - kept):
            self.in_scope.popitem()

    def define_results(self, results: Sequence[Value]) -> str:
        """Name an op's results. Those that were read as `%name:2` stay together."""
        heads, first = [], 0
        while first < len(results):
            base, mark, _ = results[first].name.partition("#")
            count = 0
            while mark and first + count < len(results) and results[first + count].name == f"{base}#{count}":
                count += 1
            name = self.take(base)
            if count > 1:
                self.of.update((results[first + i], f"{name}#{i}") for i in range(count))
            else:
                self.of[results[first]] = name
            heads.append(f"{name}:{count}" if count > 1 else name)
            first += max(count, 1)
        return ", ".join(heads)


class Printer:
    """What a Syntax prints with: see `syntax.Writer`."""

    def __init__(self, root: Op, generic: bool) -> None:
        self._names = _Names(root)
        self._generic = generic
        self._indent = ""

    def value(self, value: Value) -> str:
        name = self._names.of.get(value)
        if name is None:  # It is defined outside the op that is being printed.
            name = self._names.of[value] = self._names.take(value.name)
        return name

    def values(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.value, values))

    def mixed(self, values: Iterable[Value], static: Iterable[int]) -> str:
        dynamic = iter(values)
        return ", ".join(self.value(next(dynamic)) if entry == DYNAMIC else str(entry) for entry in static)

    def define(self, arguments: Iterable[Value]) -> list[str]:
        names = self._names
        defined = {value: names.take(value.name.partition("#")[0], "arg") for value in arguments}
        names.of.update(defined)
        return list(defined.values())

    def arguments(self, arguments: Sequence[Value]) -> str:
        pairs = zip(self.define(arguments), arguments, strict=True)
        return ", ".join(f"{name}: {value.type}" for name, value in pairs)

    def attributes(self, op: Op, shown: Collection[str] = (), keyword: str = "") -> str:
        rest = {name: value for name, value in op.attributes.items() if name not in shown}
        return f"{keyword and ' '}{keyword} {format_dictionary(rest)}" if rest else ""

    def newline(self) -> str:
        return f"\n{self._indent}"

    def successor(self, block: Block) -> str:
        return f"^bb{block.parent.blocks.index(block) if block.parent else ''}"

    def region(self, block: Block, *, label: bool = False, generic: bool = False) -> str:
        kept, outer = len(self._names.in_scope), self._indent
        lines = ["{"]
        self._indent = inner = f"{outer}  "
        blocks = block.parent.blocks if block.parent and block.parent.record.jumps else [block]
        for at, each in enumerate(blocks):
            if at or (label and each.args):
                arguments = f"({self.arguments(each.args)})" if each.args else ""
                lines.append(f"{outer}^bb{at}{arguments}:")
            for op in each.ops if generic or len(blocks) > 1 or not _ends_implicitly(each) else each.ops[:-1]:
                lines.append(inner + self.op(op))
        self._indent = outer
        self._names.release(kept)
        lines.append(f"{outer}}}")
        return "\n".join(lines)

    def op(self, op: Op) -> str:
        head = f"{self._names.define_results(op.results)} = " if op.results else ""
        kept = len(self._names.in_scope)
        syntax = syntax_of(op.record)
        if syntax is not None and not (self._generic and op.record.has_generic_form) and is_well_formed(op):
            text = _SHORT_NAMES.get(op.name, op.name) + syntax.print(self, op)
        else:
            text = self._generic_form(op)
        if op.blocks:
            self._names.release(kept)
        return head + text

    def _generic_form(self, op: Op) -> str:
        spelling = {ours: theirs for theirs, ours in op.record.renamed.items()}
        attributes = {spelling.get(name, name): value for name, value in op.attributes.items()}
        if op.segments and not op.record.segments:
            attributes["operandSegmentSizes"] = DenseArray(I32, tuple(op.segments))
        text = f"{format_string(op.name)}({self.values(op.operands)})"
        text += f"[{', '.join(map(self.successor, op.successors))}]" if op.successors else ""
        regions = []
        for block in op.blocks[:1] if op.record.jumps else op.blocks:
            if block.ops or op.name not in ("builtin.module", "scf.forall.in_parallel"):
                declaration = op.name == "func.func" and not block.ops
                regions.append(self.region(block, label=not declaration, generic=True))
            else:
                regions.append(f"{{{self.newline()}^bb0:{self.newline()}}}")
        if regions:
            text += f" ({', '.join(regions)})"
        if attributes:  # MLIR finds an op's properties among these.
            text += f" {format_dictionary(attributes)}"
        signature = FunctionType(tuple(v.type for v in op.operands), tuple(v.type for v in op.results))
        return f"{text} : {signature}"


def _ends_implicitly(block: Block) -> bool:
    """Whether the parser would put back the block's last op, were it left out."""
    if not block.ops or block.parent is None:
        return False
    if block.parent.name == "scf.index_switch":  # MLIR adds no terminator to an empty case.
        return False
    last = block.ops[-1]
    if last.name != block.parent.record.ends_with or not block.parent.record.end_is_implicit:
        return False
    return not (last.operands or last.results or last.attributes or any(inner.ops for inner in last.blocks))
