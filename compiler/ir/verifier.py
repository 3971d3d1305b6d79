"""Checks that IR is well formed, so that later stages can rely on its shape.

This file has what concerns more than one op: which values are in scope, terminators and symbols. What each op
asks of itself is in its record. Sizes, bounds and all that depends on the device are left to the lowering.
"""

from collections.abc import Callable, Mapping
from functools import partial

from herdsim.compiler.ir.jumps import dominator_tree
from herdsim.compiler.ir.ops import Block, Op, Value
from herdsim.compiler.ir.records import HIERARCHY, records
from herdsim.compiler.ir.rules import Malformed, check_op, describe, is_python, same_types
from herdsim.compiler.ir.types import TOKEN
from herdsim.simulator import limits
from herdsim.simulator.diagnostics import HerdsimError, Related, error

_SYMBOL_OPS = ("func.func", "air.channel", "memref.global")
# The ops that refer to a symbol: the attribute that names it, what it must be, and the word for that.
# Channel ops are not here: upstream takes IR whose channels are not declared, until it is lowered.
_REFERENCES = {
    "func.call": ("callee", "func.func", "function"),
    "memref.get_global": ("name", "memref.global", "global"),
}


def verify(module: Op) -> None:
    """Raise for the first fault: `isolation` for a value that was not passed in, or else `invalid`."""
    verifier = _Verifier()
    verifier.op(module, 0)
    verifier.resolve_references()


class _Verifier:
    def __init__(self) -> None:
        # The isolated ops around the present one, and for each value in scope how many of them it is inside.
        self._isolated: list[Op] = []
        self._levels: dict[Value, int] = {}
        self._symbols: dict[Op, dict[str, Op]] = {}
        self._references: list[Op] = []

    def op(self, op: Op, depth: int) -> None:
        levels, level = self._levels, len(self._isolated)
        for value in op.operands:
            if levels.get(value) != level:
                raise self._out_of_scope(op, value)
        _report(check_op, op)
        if op.name in _REFERENCES:
            self._references.append(op)
        elif op.name in _SYMBOL_OPS:
            self._declare(op)
        if op.blocks:
            if depth > limits.MAX_NESTING:
                raise error("limit", f"ops nest more than {limits.MAX_NESTING} levels deep", op.location)
            if op.record.isolated:
                self._isolated.append(op)
            below = dominator_tree(op.blocks) if op.record.jumps and len(op.blocks) > 1 else {}
            for block in op.blocks[:1] if below else op.blocks:
                self._blocks(op, block, depth + 1, below)
            del self._isolated[level:]
        for value in op.results:
            levels[value] = level

    def _blocks(self, parent: Op, first: Block, depth: int, below: Mapping[Block, list[Block]]) -> None:
        """A block, and then those `below` it: all ways to them lead through it, so they may use its values."""
        levels = self._levels
        pending: list[Block | int] = [first]
        while pending:
            block = pending.pop()
            if isinstance(block, int):  # The number of values that were in scope before a block.
                for _ in range(len(levels) - block):
                    levels.popitem()
                continue
            pending += [len(levels), *reversed(below.get(block, ()))]
            levels.update(dict.fromkeys(block.args, len(self._isolated)))
            for op in block.ops:
                if op.is_terminator:
                    _check_place(op, parent, block)
                self.op(op, depth)

    def _out_of_scope(self, op: Op, value: Value) -> HerdsimError:
        name = describe(value)
        allocated = value.op is not None and value.op.name in ("memref.alloc", "memref.alloca")
        related = [Related(value.location, f"{name} is {'allocated' if allocated else 'defined'} here")]
        if value not in self._levels:
            message = f"{op.name} uses {name}, which is not defined at this point"
            hint = "define it earlier; to use a value from inside a loop or a branch, make it a result"
            return error("invalid", message, op.location, related=related, hint=hint)
        crossed = self._isolated[self._levels[value] :]
        if any(outer.name not in HIERARCHY for outer in crossed):
            message = f"{op.name} uses {name}, which is defined outside its function or module"
            return error("invalid", message, op.location, related=related, hint="pass it as an argument")
        related += [Related(outer.location, f"{_title(outer)} starts here") for outer in crossed]
        message = f"{_title(crossed[-1])} uses {name} ({value.type}), which was not passed to it"
        return error("isolation", message, op.location, related=related, hint=_isolation_hint(value, crossed))

    def _declare(self, op: Op) -> None:
        module = next((outer for outer in op.ancestors() if outer.record.holds_symbols), None)
        if module is not None:
            first = self._symbols.setdefault(module, {}).setdefault(op.attributes["sym_name"], op)
            if first is not op:
                message = f"@{op.attributes['sym_name']} is defined twice"
                related = [Related(first.location, "it is first defined here")]
                raise error("invalid", message, op.location, related=related, hint="rename one of them")

    def resolve_references(self) -> None:
        for op in self._references:
            attribute, kind, word = _REFERENCES[op.name]
            name = op.attr(attribute)
            tables = [self._symbols[outer] for outer in op.ancestors() if outer in self._symbols]
            target = next((table[name] for table in tables if name in table), None)
            if target is None:
                known = [f"@{key}" for table in tables for key, other in table.items() if other.name == kind]
                hint = f"declare it with {kind}" + (
                    f", or use one of {', '.join(known[:8])}" if known else ""
                )
                raise error(
                    "invalid", f"{op.name} names @{name}, but there is no such {word}", op.location, hint=hint
                )
            related = Related(target.location, f"@{name} is declared here")
            if target.name != kind:
                message = f"{op.name} names @{name}, which is not a {word}"
                raise error("invalid", message, op.location, related=[related])
            _report(partial(_check_against, target), op, related)


def _report(check: Callable[[Op], None], op: Op, *related: Related) -> None:
    try:
        check(op)
    except Malformed as fault:
        culprit = fault.op or op
        raise error(
            "invalid", f"{culprit.name} {fault}", culprit.location, related=related, hint=fault.hint
        ) from None


def _check_against(target: Op, op: Op) -> None:
    name = f"@{target.attributes['sym_name']}"
    if op.name == "func.call":
        signature = target.attributes["function_type"]
        same_types("passes", op.operands, f"{name} takes", signature.inputs)
        same_types("expects", op.results, f"{name} returns", signature.results)
    elif op.name == "memref.get_global":
        same_types("gives", op.results, f"{name} is", [target.attributes["type"]])


def _check_place(op: Op, parent: Op, block: Block) -> None:
    if op is not block.ops[-1]:
        hint = "remove it, or the ops after it"
        raise error("invalid", f"{op.name} must be the last op of its block", op.location, hint=hint)
    if parent.name in ("builtin.module", "scf.forall.in_parallel"):
        owners = " or ".join(each.name for each in records() if each.ends_with == op.name) or "scf.while"
        raise error("invalid", f"{op.name} can only end a block of {owners}", op.location)


def _title(op: Op) -> str:
    kind, name = op.mnemonic, op.attributes.get("sym_name")
    return f"{kind} @{name}" if name else f"the {kind}"


def _isolation_hint(value: Value, crossed: list[Op]) -> str:
    name = describe(value)
    lists = " and then of ".join(map(_title, crossed))
    if value.type == TOKEN:
        return f"make {_title(crossed[0])} depend on {name}, and remove this use"
    if is_python(crossed[-1].location):
        hint = f"add {name} to operands=[...] of {lists}, and use the matching argument of the body"
    else:
        hint = f"add {name} to args(...) of {lists}, and use the name that it has inside"
    if value.op is not None and value.op.name == "arith.constant":
        return f"make the constant inside {_title(crossed[-1])}, or {hint}"
    return hint
