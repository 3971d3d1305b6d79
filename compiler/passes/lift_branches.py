"""Turns blocks that branch to one another into one block of `scf.if` and `scf.while`.

The blocks are copied out in the order in which they run. The arms of a branch go on to its join, the first block
that every way onward passes through. Blocks that can reach one another are a loop, whose header is the one at which
it is entered. A block that several arms need before their join is copied into each, so any graph can be lifted.

The region's values are treated as variables. A `Values` table says which new value each of them holds at one point.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from herdsim.compiler.ir.dialects.cf import passed_on
from herdsim.compiler.ir.jumps import reachable_blocks, successors
from herdsim.compiler.ir.ops import Block, Op, Value
from herdsim.compiler.ir.types import (
    DYNAMIC,
    I1,
    INDEX,
    TOKEN,
    MemRefType,
    ScalarType,
    TensorType,
    VectorType,
)
from herdsim.compiler.passes.building import Builder
from herdsim.simulator.diagnostics import error
from herdsim.simulator.limits import MAX_BLOCKS, MAX_NESTING

Values = dict[Value, Value]
Leave = Callable[[Builder, Block, Values], None]
"""Called where control goes to a block that is outside a part, or back to the header of its loop."""


def _defined(blocks: Iterable[Block]) -> list[Value]:
    return [value for block in blocks for value in chain(block.args, *(op.results for op in block.ops))]


class _Part:
    """Some blocks, without the edges into `header`. None stands for the end, where all edges that leave them go."""

    def __init__(
        self, blocks: Sequence[Block], header: Block | None, leave: Leave, kept: Sequence[Value]
    ) -> None:
        self.leave, self.kept = leave, kept
        self.inside = set(blocks) - {header}
        reached = {block: self._reached_from(block) for block in blocks}
        self.loops = {a: [b for b in blocks if b in reached[a] and a in reached[b]] for a in blocks}
        self.joins: dict[Block, Block | None] = {}
        for block in sorted(blocks, key=lambda block: len(reached[block] | {block})):
            first, *others = [self._onward(target) for target in self.exits(block)] or [{}]
            self.joins[block] = next((join for join in first if all(join in other for other in others)), None)

    def _reached_from(self, start: Block) -> set[Block]:
        found, pending = set[Block](), [start]
        while pending:
            fresh = self.inside.intersection(successors(pending.pop())) - found
            found |= fresh
            pending += fresh
        return found

    def exits(self, block: Block) -> list[Block]:
        """Where control can go after a block, or after the loop that it is in."""
        loop = self.loops[block]
        targets = (target for member in loop or [block] for target in successors(member))
        return [target for target in dict.fromkeys(targets) if target not in loop]

    def _onward(self, block: Block | None) -> dict[Block, None]:
        """A block, its join, the join of that, and so on."""
        found: dict[Block, None] = {}
        while block is not None and block in self.inside:
            found[block], block = None, self.joins[block]
        return found


class _Lifter:
    def __init__(self, op: Op) -> None:
        self._op, self._blocks = op, reachable_blocks(op.body)
        self._live = self._liveness()
        self._last = next((block.ops[-1] for block in self._blocks if not successors(block)), None)
        signature = op.attributes.get("function_type")
        types = signature.results if signature else [result.type for result in op.results]
        self._results = [Value(type, op) for type in (types if op.name != "aie.core" else ())]
        self._copies = self._depth = 0

    def lift(self) -> None:
        op, b = self._op, Builder(self._op)
        values = {arg: arg for arg in op.body.args}
        self._run(b, _Part(self._blocks, None, lambda *_: None, self._results), op.body, None, values)
        returned = self._read(b, self._results, values)
        b.emit(op.record.ends_with, returned).location = (self._last or op).location
        del op.blocks[1:]
        op.body.ops = []
        op.body.insert(0, *b.ops)

    def _liveness(self) -> dict[Block, list[Value]]:
        """For each block, its arguments, and the values from other blocks that it or a later block uses."""
        order = {value: position for position, value in enumerate(_defined(self._blocks))}
        own = {block: set(_defined([block])) for block in self._blocks}
        live = {b: {v for op in b.walk() for v in op.operands if v in order} - own[b] for b in self._blocks}
        changed = True
        while changed:
            changed = False
            for block in reversed(self._blocks):
                fresh = set().union(*(live[later] for later in successors(block))) - own[block] - live[block]
                live[block] |= fresh
                changed |= bool(fresh)
        return {block: [*block.args, *sorted(live[block], key=order.__getitem__)] for block in self._blocks}

    def _run(self, b: Builder, part: _Part, block: Block | None, stop: Block | None, values: Values) -> None:
        """Emit what runs from `block` until `stop`, and bring `values` up to date."""
        while block is not None and block is not stop:
            (self._loop if part.loops[block] else self._block)(b, part, block, values)
            block = part.joins[block]

    def _go(self, b: Builder, part: _Part, target: Block, stop: Block | None, values: Values) -> None:
        if target in part.inside:
            self._run(b, part, target, stop, values)
        else:
            part.leave(b, target, values)

    def _block(self, b: Builder, part: _Part, block: Block, values: Values) -> None:
        self._copies += 1
        if self._copies > 10 * MAX_BLOCKS:
            raise self._too_tangled()
        *ops, last = block.ops
        mapping = dict(values)
        b.ops += [op.clone(mapping) for op in ops]
        values.update((result, mapping[result]) for op in ops for result in op.results)
        b.op = last

        def arm(target: Block, passed: list[Value]) -> tuple[Block, Values]:
            return target, {
                arg: values.get(value, value) for arg, value in zip(target.args, passed, strict=True)
            }

        if not last.successors:
            values.update(zip(self._results, (values.get(v, v) for v in last.operands), strict=True))
        else:
            arms = list(map(arm, last.successors, passed_on(last)))
            condition = values.get(last.operands[0], last.operands[0]) if arms[1:] else None
            self._choose(b, part, part.joins[block], condition, arms, values)

    def _choose(
        self,
        b: Builder,
        part: _Part,
        join: Block | None,
        selector: Value | None,
        arms: Sequence[tuple[Block, Values]],
        values: Values,
    ) -> None:
        """Go to one of the arms' blocks, after its assignments, and on to `join`. An i1 picks the first if true."""
        if selector is None:
            for target, assigned in arms:
                values.update(assigned)
                if target is not join:
                    self._go(b, part, target, join, values)
            return
        builders, ends = [Builder(b.op) for _ in arms], [values | assigned for _, assigned in arms]
        self._enter()
        for inner, (target, _), end in zip(builders, arms, ends, strict=True):
            self._go(inner, part, target, join, end)
        self._depth -= 1
        needed = part.kept if join is None else self._live[join]
        changed = [value for value in needed if any(end.get(value) is not values.get(value) for end in ends)]
        for inner, end in zip(builders, ends, strict=True):
            inner.emit("scf.yield", self._read(inner, changed, end))
        blocks, types = [Block((), inner.ops) for inner in builders], [value.type for value in changed]
        if selector.type == I1:
            choice = b.emit("scf.if", [selector], types, blocks=blocks)
        else:
            choice = b.emit(
                "scf.index_switch", [selector], types, {"cases": tuple(range(1, len(arms)))}, blocks
            )
        self._assign(values, changed, choice.results)

    def _loop(self, b: Builder, part: _Part, header: Block, values: Values) -> None:
        """One trip is the first block of an `scf.while`. It ends by saying whether to go on, or else to which exit."""
        blocks, exits = part.loops[header], part.exits(header)
        again, chosen = Value(I1, header), Value(INDEX, header)
        changing = {*_defined(blocks), *(arg for target in exits for arg in target.args)}
        outgoing = [value for target in exits for value in self._live[target] if value in changing]
        state = list(dict.fromkeys([*header.args, *outgoing, *[chosen] * (len(exits) > 1)]))

        def leave(b: Builder, target: Block, values: Values) -> None:
            values[again] = b.constant(target is header, I1)
            if target is not header and chosen in state:
                values[chosen] = b.constant(exits.index(target), INDEX)

        b.op = header.ops[0]
        inner, inside = Builder(b.op), dict(values)
        before, after = Block(arg.type for arg in header.args), Block(value.type for value in state)
        self._assign(inside, header.args, before.args)
        self._enter()
        self._run(inner, _Part(blocks, header, leave, [again, *state]), header, None, inside)
        self._depth -= 1
        inner.emit("scf.condition", self._read(inner, [again, *state], inside))
        before.insert(0, *inner.ops)
        after.append(Op("scf.yield", after.args[: len(header.args)], location=b.op.location))
        starts, types = self._read(b, header.args, values), [value.type for value in state]
        self._assign(values, state, b.emit("scf.while", starts, types, blocks=[before, after]).results)
        self._choose(b, part, part.joins[header], values.get(chosen), [(exit, {}) for exit in exits], values)

    @staticmethod
    def _assign(values: Values, variables: Sequence[Value], new: Sequence[Value]) -> None:
        for variable, value in zip(variables, new, strict=True):
            values[variable], value.name = value, variable.name

    def _read(self, b: Builder, variables: Sequence[Value], values: Values) -> list[Value]:
        return [values.get(variable) or self._stand_in(b, variable, values) for variable in variables]

    def _stand_in(self, b: Builder, variable: Value, values: Values) -> Value:
        """Something of a variable's type, for a way on which nothing sets the variable, and nothing will use it."""
        type = variable.type
        if isinstance(type, ScalarType | VectorType):
            return b.constant(0, type)
        if type == TOKEN:
            return b.emit("air.wait_all", {}, [TOKEN]).result
        if isinstance(type, TensorType):
            return b.emit("tensor.empty", [b.index(0)] * type.shape.count(DYNAMIC), [type]).result
        if same := [value for value in values.values() if value.type == type]:
            return same[0]
        if isinstance(type, MemRefType):
            sizes = [b.index(0) for _ in range(type.shape.count(DYNAMIC))]
            plain = MemRefType(type.shape, type.element, None, type.space, type.space_type)
            buffer = b.emit("memref.alloca", {"sizes": sizes}, [plain]).result
            return buffer if plain == type else b.emit("memref.cast", [buffer], [type]).result
        message = f"a value of type {type} that leaves a loop of blocks is not modelled"
        raise error("unsupported", message, variable.location, hint="write the loop with scf.while")

    def _enter(self) -> None:
        self._depth += 1
        if self._depth > MAX_NESTING // 2:
            raise self._too_tangled()

    def _too_tangled(self) -> Exception:
        message = (
            f"the branches of this {self._op.name} are too tangled to be written as loops and conditionals"
        )
        return error("limit", message, self._op.location, hint="write them with scf.if and scf.for")


def lift_branches(op: Op) -> None:
    """Leave an op that has `jumps` with one block."""
    if len(op.blocks) > MAX_BLOCKS:
        raise error(
            "limit", f"{op.name} has {len(op.blocks):,} blocks, and the limit is {MAX_BLOCKS}", op.location
        )
    _Lifter(op).lift()
