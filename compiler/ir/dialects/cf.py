"""The cf dialect: branches between the blocks of a function, and assertions."""

from herdsim.compiler.ir.effects import NO_EFFECTS
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.records import define
from herdsim.compiler.ir.rules import require, same_types, types_of


def passed_on(op: Op) -> list[list[Value]]:
    """What a branch gives to the arguments of each of its successors."""
    return [op.group("true"), op.group("false")] if op.segments else [op.operands]


def _branch(op: Op) -> None:
    for block, values in zip(op.successors, passed_on(op), strict=True):
        require(block.parent is not None and block is not block.parent.body, "cannot go to the first block")
        same_types("passes", values, "the block that it goes to takes", types_of(block.args))


# fmt: off
define("cf.br", "any*", _branch, terminator=True, successors=1, effects=NO_EFFECTS,
    syntax="<successor 0><?(<typed values>)?> {}")
define("cf.cond_br", "condition:i1 true:any* false:any*", _branch, terminator=True, successors=2,
    attributes="branch_weights?:integers", harmless="branch_weights", effects=NO_EFFECTS,
    syntax="$condition <?weights(<integers branch_weights>)?>, <successor 0><?(<typed true>)?>,"
        " <successor 1><?(<typed false>)?> {}")
define("cf.assert", "i1", attributes="msg:string", effects=NO_EFFECTS, syntax="$condition, <string msg> {}")
