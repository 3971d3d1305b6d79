"""MLIR's Python classes for values, blocks, regions and operations."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from enum import Enum
from typing import Any, NamedTuple, Self

from herdsim.compiler.frontend.builders.attributes import NamedAttribute, as_attribute, wrap_attribute
from herdsim.compiler.frontend.builders.context import (
    Context,
    InContext,
    Location,
    Placement,
    builder,
    current_location,
)
from herdsim.compiler.frontend.builders.errors import as_int, as_list, expect, misuse, unsupported, wrong
from herdsim.compiler.frontend.builders.types import as_type, as_types, wrap_type
from herdsim.compiler.ir import ops as ir


class _Handle(InContext):
    """A view of a mutable piece of IR. Views of the same piece are equal."""

    ir: Any

    def __init__(self, wrapped: Any) -> None:
        """Takes the IR object, or casts another view as MLIR does: `OpResult(value)`."""
        is_ir = isinstance(wrapped, ir.Value | ir.Block)
        self.ir = wrapped if is_ir else expect(wrapped, _Handle, "what is cast", "a value or a block").ir

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Handle) and self.ir is other.ir

    def __hash__(self) -> int:
        return id(self.ir)


_INSTEAD_OF_OPERATOR = {
    "+": "arith.addi or arith.addf",
    "-": "arith.subi or arith.subf",
    "*": "arith.muli or arith.mulf",
    "/": "arith.divf",
    "//": "arith.divsi or arith.divui",
    "%": "arith.remsi or arith.remui",
    **dict.fromkeys(("<", "<=", ">", ">="), "arith.cmpi or arith.cmpf, and scf.IfOp"),
}


class _NoArithmetic(InContext):
    """MLIR's values have no operators, so a script that used them here would not build for the hardware."""

    def _operator_hint(self, symbol: str) -> str:
        return f"use {_INSTEAD_OF_OPERATOR.get(symbol, 'an op of air.dialects.arith')}"


class OpOperand(NamedTuple):
    owner: Any
    operand_number: int


class Value(_Handle, _NoArithmetic):
    type = property(lambda self: wrap_type(self.ir.type))
    location = property(lambda self: Location(self.ir.location))

    @property
    def owner(self) -> Any:
        return view_of(self.ir.op) if self.ir.op else Block(self.ir.owner)

    @property
    def uses(self) -> Iterator[OpOperand]:
        for op in self.ir.block.walk() if self.ir.block else ():
            yield from (OpOperand(view_of(op), i) for i, used in enumerate(op.operands) if used is self.ir)

    def replace_all_uses_with(self, with_: Any) -> None:
        self.replace_all_uses_except(with_, [])

    def replace_all_uses_except(self, with_: Any, exceptions: Any) -> None:
        replacement = as_value(with_, "the replacement")
        spared = (
            [exceptions] if isinstance(exceptions, OperationBase) else as_list(exceptions, "`exceptions`")
        )
        for user, position in list(self.uses):
            if user not in spared:
                user.op.operands[position] = replacement

    def set_type(self, type: Any) -> None:
        self.ir.type = as_type(type, "`type`")

    def get_name(self, *_: object, **__: object) -> str:
        return f"%{self.ir.name or '_'}"

    def maybe_downcast(self) -> Self:
        return self

    def _describe(self) -> str:
        return f"{f'`{self.ir.name}`, ' if self.ir.name else ''}a value of type {self.ir.type}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.get_name()} : {self.ir.type})"


class OpResult(Value):
    result_number = property(lambda self: self.ir.owner.results.index(self.ir))


class BlockArgument(Value):
    arg_number = property(lambda self: self.ir.owner.args.index(self.ir))


def wrap_value(value: ir.Value) -> Value:
    view = OpResult(value) if value.op else BlockArgument(value)
    context = Context.innermost()
    return view if context is None else context.cast(view)


class ValueList(list[Any]):
    types = property(lambda self: [value.type for value in self])

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return ValueList(found) if isinstance(index, slice) else found


def wrap_values(values: Iterable[ir.Value]) -> ValueList:
    return ValueList(map(wrap_value, values))


class OpOperandList(ValueList):
    def __init__(self, op: ir.Op) -> None:
        super().__init__(map(wrap_value, op.operands))
        self._op = op

    def __setitem__(self, index: Any, value: Any) -> None:
        self._op.operands[index] = as_value(value, "an operand")
        super().__setitem__(index, wrap_value(self._op.operands[index]))


def as_value(given: Any, what: str) -> ir.Value:
    """The IR value behind a value, or behind an op with one result."""
    if isinstance(given, Value):
        return given.ir
    if isinstance(given, ValueList) and len(given) == 1:
        return given[0].ir
    if isinstance(given, OperationBase):
        op = given.op
        if len(op.results) == 1:
            return op.result
        if op.results:
            types = ", ".join(str(result.type) for result in op.results)
            raise misuse(
                f"{what} is the op {op.name}, which has {len(op.results)} results ({types})",
                "pick one, as in `op.results[0]`",
            )
        raise misuse(f"{what} is the op {op.name}, which has no result")
    if isinstance(given, ValueList) and given:
        raise misuse(f"{what} is a list of {len(given)} results", "pick one, as in `results[0]`")
    hint = "make a constant: `arith.constant(type, number)`" if isinstance(given, int | float) else ""
    raise wrong(what, "a value", given, hint)


def as_values(given: Any, what: str, convert: Callable[[Any, str], Any] = as_value) -> list[Any]:
    """The IR values behind a list, or behind all the results of an op."""
    if isinstance(given, OperationBase):
        given = given.results
    return [convert(entry, f"entry {i} of {what}") for i, entry in enumerate(as_list(given, what))]


class _AddedBlock(ir.Block):
    """A block that the user asked for. Without ops, any other block stands for a region that has none."""

    __slots__ = ()


class Block(_Handle):
    arguments = property(lambda self: wrap_values(self.ir.args))
    operations = property(lambda self: [view_of(op) for op in self.ir.ops])
    owner = property(lambda self: view_of(self.ir.parent))
    region = property(lambda self: Region(self.ir.parent, self.ir.parent.blocks.index(self.ir)))

    @staticmethod
    def create_at_start(parent: Region, arg_types: Any = (), arg_locs: Any = None) -> Block:
        return expect(parent, Region, "`parent`").blocks.append(*as_list(arg_types, "`arg_types`"))

    def add_argument(self, type: Any, loc: Any = None) -> Value:
        return BlockArgument(self.ir.add_arg(as_type(type, "`type`")))

    def append(self, operation: OperationBase) -> None:
        self.ir.append(_detached(operation))

    def __iter__(self) -> Iterator[Any]:
        return iter(self.operations)

    def _describe(self) -> str:
        return "a block"

    def __str__(self) -> str:
        return "".join(f"{str(op).rstrip()}\n" for op in self.operations)


class BlockList(list[Block]):
    """The blocks of a region: none or one."""

    def __init__(self, op: ir.Op, position: int) -> None:
        block = op.blocks[position]
        is_there = block.ops or isinstance(block, _AddedBlock) or op.name == "builtin.module"
        super().__init__([Block(block)] if is_there else [])
        self._op, self._position = op, position

    def append(self, *arg_types: Any, arg_locs: Any = None) -> Block:  # type: ignore[override]
        if self:
            raise unsupported(
                f"{self._op.name} already has its block, and regions of several blocks are not modelled",
                "use `.blocks[0]`, and write branches with scf",
            )
        block = self._op.blocks[self._position] = _AddedBlock(as_types(arg_types, "a block's argument types"))
        block.parent = self._op
        super().append(Block(block))
        return self[0]


class Region(InContext):
    def __init__(self, op: ir.Op, position: int) -> None:
        self._op, self._position = op, position

    blocks = property(lambda self: BlockList(self._op, self._position))
    owner = property(lambda self: view_of(self._op))

    def __iter__(self) -> Iterator[Block]:
        return iter(self.blocks)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Region) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self._op, self._position))

    def _describe(self) -> str:
        return f"a region of {self._op.name}"


class OpAttributeMap(MutableMapping[str, Any]):
    def __init__(self, op: ir.Op) -> None:
        self._attributes = op.attributes

    def __getitem__(self, key: str | int) -> Any:
        if isinstance(key, str):
            return wrap_attribute(self._attributes[key])
        name = list(self._attributes)[key]
        return NamedAttribute(name, self[name])

    def __setitem__(self, name: str, attribute: Any) -> None:
        self._attributes[expect(name, str, "an attribute's name")] = as_attribute(attribute, f"`{name}`")

    def __delitem__(self, name: str) -> None:
        del self._attributes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._attributes)

    def __len__(self) -> int:
        return len(self._attributes)


WalkOrder = Enum("WalkOrder", "PRE_ORDER POST_ORDER")
WalkResult = Enum("WalkResult", "ADVANCE INTERRUPT SKIP")


class OperationBase(_NoArithmetic):
    """What `Operation` and `OpView` have in common."""

    op: ir.Op

    @classmethod
    def of(cls, op: ir.Op) -> Self:
        view = object.__new__(cls)
        view.__dict__["op"] = op
        return view

    name = property(lambda self: self.op.name)
    operation = property(lambda self: Operation.of(self.op))
    opview = property(lambda self: view_of(self.op))
    attributes = property(lambda self: OpAttributeMap(self.op))
    operands = property(lambda self: OpOperandList(self.op))
    results = property(lambda self: wrap_values(self.op.results))
    result = property(lambda self: OpResult(as_value(self, "the owner of `.result`")))
    regions = property(lambda self: [Region(self.op, i) for i in range(len(self.op.blocks))])
    location = property(lambda self: Location(self.op.location))
    parent = property(lambda self: self.op.parent_op and Operation.of(self.op.parent_op))
    block = property(lambda self: self.op.parent and Block(self.op.parent))
    attached = property(lambda self: self.op.parent is not None)

    def walk(
        self, callback: Callable[[Operation], Any], walk_order: WalkOrder = WalkOrder.POST_ORDER
    ) -> None:
        def interrupted(op: ir.Op) -> bool:
            if walk_order is WalkOrder.PRE_ORDER:
                verdict = callback(Operation.of(op))
                if verdict in (WalkResult.INTERRUPT, WalkResult.SKIP):
                    return verdict is WalkResult.INTERRUPT
            if any(interrupted(inner) for block in op.blocks for inner in list(block.ops)):
                return True
            return walk_order is WalkOrder.POST_ORDER and callback(Operation.of(op)) is WalkResult.INTERRUPT

        interrupted(self.op)

    def verify(self) -> bool:
        """Check the module that this op is in. A fault raises."""
        from herdsim.compiler.ir.verifier import verify

        verify([self.op, *self.op.ancestors()][-1])
        return True

    def erase(self) -> None:
        if used := next((use for result in self.results for use in result.uses), None):
            raise misuse(
                f"{self.op.name} cannot be erased: {used.owner.op.name} at {used.owner.op.location} uses it"
            )
        _detached(self)

    def detach_from_parent(self) -> Self:
        _detached(self)
        return self

    def move_before(self, other: OperationBase) -> None:
        _attached(other, self).insert_before(_detached(self))

    def move_after(self, other: OperationBase) -> None:
        _attached(other, self).insert_after(_detached(self))

    def is_before_in_block(self, other: OperationBase) -> bool:
        block = _attached(other).parent
        if block is None or block is not self.op.parent:
            raise misuse(f"{self.op.name} and {other.op.name} are in different blocks")
        return block.ops.index(self.op) < block.ops.index(other.op)

    @builder
    def clone(self) -> Any:
        twin = self.op.clone()
        (Placement.innermost() or Placement()).place(twin)
        return view_of(twin)

    def get_asm(self, *_: object, print_generic_op_form: bool = False, **__: object) -> str:
        from herdsim.compiler.frontend.builders.printing import print_as_mlir

        return print_as_mlir(self.op, generic=print_generic_op_form)

    def print(self, *_: object, file: Any = None, **options: Any) -> None:
        print(self.get_asm(**options).rstrip("\n"), file=file or sys.stdout)

    def _describe(self) -> str:
        return f"the op {self.op.name}"

    def __str__(self) -> str:
        return self.get_asm()

    def __repr__(self) -> str:
        return repr(self.op)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OperationBase) and self.op is other.op

    def __hash__(self) -> int:
        return id(self.op)


def _detached(operation: Any) -> ir.Op:
    op = expect(operation, OperationBase, "what is moved", "an op").op
    return op.detach() if op.parent else op


def _attached(operation: Any, moving: OperationBase | None = None) -> ir.Op:
    op = expect(operation, OperationBase, "the place", "an op").op
    if op.parent is None:
        raise misuse(f"{op.name} is in no block")
    if moving is not None and moving.op in (op, *op.ancestors()):
        raise misuse(f"{moving.op.name} cannot be moved next to itself or into itself")
    return op


def emit(op: ir.Op) -> ir.Op:
    """Give a new op its location, and put it at the insertion point."""
    op.location = current_location()
    placement = Placement.innermost()
    if placement is not None:
        placement.place(op)
    elif Context.innermost() is None:
        raise misuse(
            f"{op.name} is built outside any module",
            "build it in a function under `@module_builder`, or under `with InsertionPoint(module.body):`",
        )
    return op


class Operation(OperationBase):
    @staticmethod
    @builder
    def create(
        name: str,
        results: Any = (),
        operands: Any = (),
        attributes: Any = None,
        successors: Any = None,
        regions: int = 0,
        infer_type: bool = False,
    ) -> Any:
        """Build any op by its name, as in MLIR's generic form."""
        if successors is not None and as_list(successors, "`successors`"):
            raise unsupported("branches between blocks are not modelled", "write them with scf")
        op = ir.Op(
            expect(name, str, "an op's name"),
            as_values(() if operands is None else operands, "`operands`"),
            as_types(() if results is None else results, "`results`"),
            as_attribute(
                expect({} if attributes is None else attributes, dict, "`attributes`"), "`attributes`"
            ),
            [ir.Block() for _ in range(as_int(regions, "`regions`", 0))],
        )
        if groups := op.record.groups:
            op.segments = list(op.attr("operandSegmentSizes", (len(op.operands),)))
            op.attributes.pop("operandSegmentSizes", None)
            if len(op.segments) != len(groups) or sum(op.segments) != len(op.operands):
                raise misuse(f"{name} needs an `operandSegmentSizes` that counts its {', '.join(groups)}")
        return view_of(emit(op))


def view_of(op: ir.Op) -> Any:
    """An op as an object of its dialect's class."""
    from herdsim.compiler.frontend.builders.opview import view_class

    return view_class(op.name).of(op)


class InsertionPoint(Placement):
    """The end of a block, or the place before an op."""

    def __init__(self, block_or_op: Block | OperationBase) -> None:
        self._before: ir.Op | None = None
        if isinstance(block_or_op, Block):
            self._block = block_or_op.ir
        elif isinstance(block_or_op, OperationBase):
            self._before = _attached(block_or_op)
            self._block = self._before.parent
        else:
            hints = {Region: "use its `.blocks[0]`", type(None): "an `else` block needs `has_else=True`"}
            raise wrong(
                "an insertion point", "a block or an op", block_or_op, hints.get(type(block_or_op), "")
            )

    block = property(lambda self: Block(self._block))
    ref_operation = property(lambda self: self._before and Operation.of(self._before))

    @staticmethod
    def at_block_begin(block: Block) -> InsertionPoint:
        ops = expect(block, Block, "`block`").ir.ops
        return InsertionPoint(Operation.of(ops[0]) if ops else block)

    @staticmethod
    def at_block_terminator(block: Block) -> InsertionPoint:
        ops = expect(block, Block, "`block`").ir.ops
        if not ops or not ops[-1].is_terminator:
            raise misuse("the block has no terminator yet")
        return InsertionPoint(Operation.of(ops[-1]))

    @staticmethod
    def after(operation: OperationBase) -> InsertionPoint:
        op = _attached(operation)
        following = operation.block.ir.ops[operation.block.ir.ops.index(op) + 1 :]
        return InsertionPoint(Operation.of(following[0]) if following else operation.block)

    def insert(self, operation: OperationBase) -> None:
        self.place(_detached(operation))

    def place(self, op: ir.Op) -> None:
        if self._before is not None:
            _attached(Operation.of(self._before)).insert_before(op)
            return
        ops = self._block.ops
        if ops and ops[-1].is_terminator:
            raise misuse(
                f"{op.name} comes after the {ops[-1].name} at {ops[-1].location}, which ends its block",
                "check the indentation: a block has one terminator, and it comes last",
            )
        self._block.append(op)
