"""Ops, blocks and values.

An op has the name, operand order, attribute names and block arguments of MLIR's generic form, with two
differences: `Op.blocks` has a block for each region (an absent `else` is a block without ops), or for an op with
`jumps` the blocks of its one region, and `operandSegmentSizes` is kept in `Op.segments`.
Every block that MLIR ends with a terminator has it here too.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from herdsim.compiler.ir.attributes import DenseArray, plain
from herdsim.compiler.ir.records import OpRecord, record_of
from herdsim.compiler.ir.types import DYNAMIC, I64, Type
from herdsim.simulator.diagnostics import UNKNOWN, Location


class TextLocation(Location):
    """A place in MLIR text. Its file may still be a script, which holds the text as a string."""

    __slots__ = ()


class Value:
    """The result of an op or the argument of a block. `name` is what the user's source calls it, if known.

    An argument that the source declares at a line of its own has that line as `declared`.
    """

    __slots__ = ("declared", "name", "owner", "type")

    def __init__(self, type: Type, owner: Op | Block, name: str = "") -> None:
        self.type: Any = type
        self.owner = owner
        self.name = name
        self.declared: Location | None = None

    @property
    def op(self) -> Op | None:
        """The op whose result this is."""
        return self.owner if isinstance(self.owner, Op) else None

    @property
    def block(self) -> Block | None:
        return self.owner.parent if isinstance(self.owner, Op) else self.owner

    @property
    def location(self) -> Location:
        op = self.owner if isinstance(self.owner, Op) else self.owner.parent
        return self.declared or (op.location if op else UNKNOWN)

    def __repr__(self) -> str:
        return f"<%{self.name or '_'}: {self.type}>"


class Block:
    __slots__ = ("args", "ops", "parent")

    def __init__(self, arg_types: Iterable[Type] = (), ops: Iterable[Op] = ()) -> None:
        self.args = [Value(type, self) for type in arg_types]
        self.ops: list[Op] = []
        self.parent: Op | None = None
        self.insert(0, *ops)

    def add_arg(self, type: Type, name: str = "") -> Value:
        self.args.append(Value(type, self, name))
        return self.args[-1]

    def append(self, op: Op) -> Op:
        op.parent = self
        self.ops.append(op)
        return op

    def insert(self, index: int, *ops: Op) -> None:
        for op in ops:
            op.parent = self
        self.ops[index:index] = ops

    def walk(self) -> Iterator[Op]:
        """Every op inside, parents first. The caller may erase or insert ops on the way."""
        for op in list(self.ops):
            yield from op.walk()

    def clone(self, mapping: dict[Value, Value]) -> Block:
        twin = Block()
        for arg in self.args:
            mapping[arg] = twin.add_arg(arg.type, arg.name)
            mapping[arg].declared = arg.declared
        twin.insert(0, *(op.clone(mapping) for op in self.ops))
        return twin


Operands = Value | Sequence[Value | int] | None


class Op:
    """One operation.

    `operands` is a flat list, or for an op whose record has groups a mapping from group to operands. Groups that are
    left out are empty, and a mixed group takes ints beside values.
    """

    __slots__ = (
        "attributes",
        "blocks",
        "location",
        "name",
        "operands",
        "parent",
        "results",
        "segments",
        "successors",
    )

    def __init__(
        self,
        name: str,
        operands: Sequence[Value] | Mapping[str, Operands] = (),
        result_types: Iterable[Type] = (),
        attributes: Mapping[str, Any] | None = None,
        blocks: Iterable[Block] = (),
        location: Location = UNKNOWN,
    ) -> None:
        self.name = name
        self.attributes: dict[str, Any] = dict(attributes or {})
        self.results = [Value(type, self) for type in result_types]
        self.blocks = list(blocks)
        self.location = location
        self.parent: Block | None = None
        self.operands: list[Value] = []
        self.segments: list[int] = []
        self.successors: Sequence[Block] = ()
        for block in self.blocks:
            block.parent = self
        if isinstance(operands, Mapping):
            groups = [group.rstrip("*") for group in self.record.groups]
            assert set(operands) <= set(groups), f"{name} has the operand groups {groups}"
            self.segments = [0] * len(groups)
            for group in groups:
                self.set_group(group, operands.get(group))
        else:
            self.operands = list(operands)

    @property
    def record(self) -> OpRecord:
        return record_of(self.name)

    @property
    def dialect(self) -> str:
        return self.name.partition(".")[0]

    @property
    def mnemonic(self) -> str:
        """The name without its dialect."""
        return self.name.partition(".")[2]

    @property
    def is_terminator(self) -> bool:
        return self.record.terminator

    @property
    def result(self) -> Value:
        (only,) = self.results
        return only

    @property
    def body(self) -> Block:
        return self.blocks[0]

    @property
    def parent_op(self) -> Op | None:
        return self.parent.parent if self.parent else None

    def attr(self, name: str, default: Any = None) -> Any:
        """An attribute as plain Python."""
        return plain(self.attributes.get(name, default))

    def _span(self, group: str) -> tuple[int, slice, bool]:
        groups = self.record.groups
        mixed = f"{group}*" in groups
        index = groups.index(f"{group}*" if mixed else group)
        start = sum(self.segments[:index])
        return index, slice(start, start + self.segments[index]), mixed

    def group(self, name: str) -> list[Value]:
        return self.operands[self._span(name)[1]]

    def mixed(self, name: str) -> list[Value | int]:
        """A mixed group, with its constants and its operands in their places."""
        dynamic = iter(self.group(name))
        return [next(dynamic) if entry == DYNAMIC else entry for entry in self.attr(f"static_{name}", ())]

    def set_group(self, name: str, operands: Operands) -> None:
        entries = [] if operands is None else [operands] if isinstance(operands, Value) else list(operands)
        index, span, mixed = self._span(name)
        values = [entry for entry in entries if isinstance(entry, Value)]
        if mixed:
            static = tuple(DYNAMIC if isinstance(entry, Value) else entry for entry in entries)
            self.attributes[f"static_{name}"] = DenseArray(I64, static)
        else:
            assert len(values) == len(entries), f"{name} of {self.name} takes only values"
        self.operands[span] = values
        self.segments[index] = len(values)

    def ancestors(self) -> Iterator[Op]:
        """The enclosing ops, innermost first."""
        op = self.parent_op
        while op is not None:
            yield op
            op = op.parent_op

    def enclosing(self, *names: str) -> Op | None:
        return next((op for op in self.ancestors() if op.name in names), None)

    def walk(self) -> Iterator[Op]:
        """This op and every op inside it, parents first."""
        yield self
        for block in self.blocks:
            yield from block.walk()

    def insert_before(self, *ops: Op) -> None:
        assert self.parent is not None
        self.parent.insert(self.parent.ops.index(self), *ops)

    def insert_after(self, *ops: Op) -> None:
        assert self.parent is not None
        self.parent.insert(self.parent.ops.index(self) + 1, *ops)

    def detach(self) -> Op:
        """Take the op out of its block, to erase it or to put it elsewhere."""
        assert self.parent is not None
        self.parent.ops.remove(self)
        self.parent = None
        return self

    def clone(self, mapping: dict[Value, Value] | None = None) -> Op:
        """A deep copy. Operands go through `mapping`, which gains the copy's results and block arguments."""
        mapping = {} if mapping is None else mapping
        operands = [mapping.get(value, value) for value in self.operands]
        blocks = [block.clone(mapping) for block in self.blocks]
        twin = Op(self.name, operands, [r.type for r in self.results], self.attributes, blocks, self.location)
        twin.segments, twin.successors = list(self.segments), self.successors
        if self.record.jumps:
            for last in (block.ops[-1] for block in blocks if block.ops):
                last.successors = [blocks[self.blocks.index(target)] for target in last.successors]
        for old, new in zip(self.results, twin.results, strict=True):
            new.name = old.name
            mapping[old] = new
        return twin

    def __repr__(self) -> str:
        return f"<{self.name} at {self.location}>"


def replace_uses(root: Op | Block, mapping: Mapping[Value, Value]) -> None:
    for op in root.walk():
        op.operands = [mapping.get(value, value) for value in op.operands]


def users(root: Op | Block) -> dict[Value, list[Op]]:
    """The ops under `root` that use each value, in program order."""
    found: dict[Value, list[Op]] = {}
    for op in root.walk():
        for value in dict.fromkeys(op.operands):
            found.setdefault(value, []).append(op)
    return found


def constant_of(value: Value | int) -> Any:
    """The number behind an int or an `arith.constant`, or else None."""
    if isinstance(value, int):
        return value
    op = value.op
    return op.attr("value") if op is not None and op.name == "arith.constant" else None


def trip_count(loop: Op) -> int | None:
    """The trips of an `scf.for` whose bounds are constants."""
    bounds: list[Any] = (
        [constant_of(value) for value in loop.operands[:3]] if loop.name == "scf.for" else [None]
    )
    if None in bounds or bounds[2] <= 0:
        return None
    lower, upper, step = bounds
    return int(max(0, -(-(upper - lower) // step)))


def lookup(op: Op, name: str) -> Op | None:
    """The function, channel or global called `name` in the nearest module around `op`."""
    for scope in (op, *op.ancestors()):
        if scope.record.holds_symbols:
            for candidate in scope.body.ops:
                if candidate.attributes.get("sym_name") == name:
                    return candidate
    return None
