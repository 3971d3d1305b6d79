"""Who must free a buffer, as formulas over flags.

Every live allocation has one holder: a value whose block must free it or pass it on. At the end of a block,
a holder's buffer goes to the first yielded value that is the same allocation, and is freed if there is none.
A region never takes over a buffer from outside it, and a function never takes over an argument.

MLIR finds "the same allocation" by comparing pointers at run time. Here it follows from the path taken,
so it is one more flag, and a core needs no pointers.
"""

from __future__ import annotations

from herdsim.compiler.ir.effects import view_source
from herdsim.compiler.ir.ops import Block, Op, Value
from herdsim.compiler.passes.buffer_flow import Flow, is_buffer, lifted, terminator_of
from herdsim.compiler.passes.deallocate.flags import FALSE, TRUE, Flag, Flags

_CASTS = ("memref.cast", "memref.assume_alignment")


def _viewed(value: Value) -> Value:
    while value.op is not None and (source := view_source(value.op)) is not None:
        value = source
    return value


def _flag_name(value: Value, suffix: str) -> str:
    return f"{value.name}_{suffix}" if value.name.isidentifier() else suffix


class Ownership:
    """`managed` are the allocations to free. `trusted` are the call results that are taken to be new."""

    def __init__(self, flow: Flow, flags: Flags, managed: set[Value], trusted: set[Value]) -> None:
        self.flow, self.flags, self.managed, self.trusted = flow, flags, managed, trusted
        self._holders: dict[Block, list[Value]] = {}
        self._same: dict[tuple[Value, Value], Flag] = {}

    def holders(self, block: Block) -> list[Value]:
        if block not in self._holders:
            values = [*block.args, *(result for op in block.ops for result in op.results)]
            self._holders[block] = [value for value in values if is_buffer(value) and self._may_hold(value)]
        return self._holders[block]

    def _may_hold(self, value: Value) -> bool:
        if value in self.flow.joins:
            return value in self.trusted or self._may_be_managed(value)
        return value in self.managed

    def _may_be_managed(self, value: Value) -> bool:
        return any(origin.value in self.managed for origin in self.flow.origins[value])

    def owns(self, holder: Value) -> Flag:
        if holder in self.managed or holder in self.trusted:
            return TRUE
        join, position = self.flow.joins[holder]
        name = _flag_name(holder, "owned")
        return self.flags.carried(
            join, position, name, lambda op: self.hands_over(op, position), holder.owner
        )

    def hands_over(self, edge: Op, position: int) -> Flag:
        """Whether an edge passes ownership with its value at `position`."""
        join, block = self.flow.edges[edge], edge.parent
        assert block is not None
        if edge is join.op:
            return FALSE
        *earlier, value = edge.operands[join.edges[edge] :][: position + 1]
        if all(self._is_made_in(block, *origin) for origin in self.flow.origins[value]):
            held = TRUE
        else:
            held = self.flags.either(self._holds(holder, value) for holder in self.holders(block))
        return self.flags.both(held, self._is_none_of(value, earlier))

    def _is_made_in(self, block: Block, buffer: Value, site: Op | None) -> bool:
        return buffer in self.managed and site is not None and lifted(site, block) is not None

    def _holds(self, holder: Value, value: Value) -> Flag:
        same = self.same(holder, value)
        return FALSE if same is FALSE else self.flags.both(self.owns(holder), same)

    def _is_none_of(self, value: Value, others: list[Value]) -> Flag:
        return self.flags.negation(self.flags.either(self.same(value, o) for o in others if is_buffer(o)))

    def must_free(self, holder: Value) -> Flag:
        """Whether the end of the holder's block frees it."""
        assert holder.block is not None
        end = terminator_of(holder.block)
        return self.flags.both(self.owns(holder), self._is_none_of(holder, end.operands if end else []))

    def same(self, a: Value, b: Value) -> Flag:
        """Whether two values that are in scope together show one allocation.

        Two arguments of a function or of a herd count as different, since neither is owned there.
        """
        early, late = sorted((_viewed(a), _viewed(b)), key=self.flow.order.__getitem__)
        if early is late:
            return TRUE
        if late in self.trusted or self.flow.origins[early].isdisjoint(self.flow.origins[late]):
            return FALSE
        if (early, late) not in self._same:
            self._same[early, late] = self._compare(early, late)
        return self._same[early, late]

    def _compare(self, early: Value, late: Value) -> Flag:
        op = late.op
        if op is not None and op.name == "arith.select":
            condition, a, b = op.operands
            return self.flags.choice(self.flags.of(condition), self.same(a, early), self.same(b, early))
        if late not in self.flow.joins:
            return FALSE
        join, _ = self.flow.joins[late]
        if op is None or op.name != "func.call":
            return self._same_on_edges(late, early)
        ways = [self._same_on_edges(late, early)] if early.owner is op else []
        for operand, parameter in zip(op.operands, join.op.body.args, strict=True):
            if is_buffer(operand) and (passed := self.same(operand, early)) is not FALSE:
                ways.append(self.flags.both(self._same_on_edges(late, parameter), passed))
        return self.flags.either(ways)

    def _same_on_edges(self, target: Value, other: Value) -> Flag:
        """`other` is another target beside `target`, or a value that every edge can see."""
        join, position = self.flow.joins[target]
        key = self.flow.joins[other][1] if other.owner is target.owner else other

        def on_edge(op: Op) -> Flag:
            passed = op.operands[join.edges[op] :]
            return self.same(passed[position], passed[key] if isinstance(key, int) else key)

        name = _flag_name(target, f"is_{other.name}" if other.name.isidentifier() else "shared")
        return self.flags.carried(join, (position, key), name, on_edge, target.owner)

    def may_be_view(self, holder: Value) -> bool:
        """Whether the holder, when it owns its buffer, may be a view rather than the allocation itself."""
        if holder in self.managed:
            return False
        join, position = self.flow.joins[holder]
        edges = zip(join.edges, join.incoming(position), strict=True)
        pending = [value for op, value in edges if op is not join.op and self._may_come_from(op, value)]
        seen = {holder, *pending}
        while pending:
            value = pending.pop()
            if value.op is not None and view_source(value.op) is not None and value.op.name not in _CASTS:
                return True
            sources = {source for source in self.flow.sources(value) if self._may_be_managed(source)} - seen
            seen |= sources
            pending += sources
        return False

    def _may_come_from(self, edge: Op, value: Value) -> bool:
        assert edge.parent is not None
        return any(self.flow.may_be(holder, self.flow.origins[value]) for holder in self.holders(edge.parent))
