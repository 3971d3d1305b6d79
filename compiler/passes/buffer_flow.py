"""Where each memref value may come from, through views, branches, loops and calls."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from herdsim.compiler.ir.effects import effects_of, view_source
from herdsim.compiler.ir.ops import Block, Op, Value, users
from herdsim.compiler.ir.types import L1, L2, L3, MemRefType, OpaqueType, Type
from herdsim.compiler.passes.calls import call_sites, functions_in, has_body

Level = Literal["L1", "L2", "L3"]
SPACES: dict[Level, int] = {"L1": L1, "L2": L2, "L3": L3}
LOOPS = ("scf.for", "affine.for", "scf.while")

_BRANCHES = ("scf.if", "scf.index_switch", "scf.execute_region", "affine.if")


def is_buffer_type(type: Type) -> bool:
    return isinstance(type, MemRefType) or (isinstance(type, OpaqueType) and type.text.startswith("memref<"))


def is_buffer(value: Value) -> bool:
    return is_buffer_type(value.type)


def is_free(op: Op) -> bool:
    return op.name == "gpu.dealloc" or effects_of(op).frees


def is_isolated(op: Op) -> bool:
    """Whether the op is a launch, a segment or a herd, whose body sees only what is passed to it."""
    return bool(op.blocks) and effects_of(op).regions == "isolated"


def terminator_of(block: Block) -> Op | None:
    return block.ops[-1] if block.ops and block.ops[-1].is_terminator else None


def lifted(op: Op, block: Block) -> Op | None:
    """The op of `block` that is `op` or holds it."""
    return next((outer for outer in (op, *op.ancestors()) if outer.parent is block), None)


def label(buffer: Value) -> str:
    """A buffer, as a diagnostic names it."""
    return f"'{buffer.name}' ({buffer.type})" if buffer.name else f"a {buffer.type}"


def values_of(owner: Op | Block) -> list[Value]:
    return owner.args if isinstance(owner, Block) else owner.results


class Join:
    """A place where control flow brings values together, and where more can be added.

    Position `i` receives `op.operands[start + i]` from one of the `edges`, and appears as value `start + i`
    of each of the `targets`. The targets of a function's join are its calls.
    """

    def __init__(self, op: Op, edges: dict[Op, int], targets: dict[Op | Block, int]) -> None:
        self.op, self.edges, self.targets = op, edges, targets

    def incoming(self, position: int) -> list[Value]:
        return [op.operands[start + position] for op, start in self.edges.items()]


def _joins(op: Op) -> Iterator[Join]:
    ends = [block.ops[-1] for block in op.blocks if block.ops]
    if op.name in _BRANCHES or op.name == "air.execute":
        yield Join(op, dict.fromkeys(ends, 0), {op: int(op.name == "air.execute")})
    elif op.name == "scf.while":
        yield Join(op, {op: 0, ends[1]: 0}, {op.blocks[0]: 0})
        yield Join(op, {ends[0]: 1}, {op.blocks[1]: 0, op: 0})
    elif op.name in LOOPS:
        yield Join(op, {op: len(op.operands) - len(op.results), ends[0]: 0}, {op.body: 1, op: 0})


class Origin(NamedTuple):
    """A buffer that is no view of another: an allocation, a global or a function's argument."""

    value: Value
    site: Op | None
    """The op that brings it into the function at hand, which may be a call. None for an argument."""


class Flow:
    """The flow of buffers through a module, as the module stands when this is made."""

    def __init__(self, module: Op) -> None:
        self.calls = call_sites(module)
        self.functions = [function for function in functions_in(module) if has_body(function)]
        self.joins: dict[Value, tuple[Join, int]] = {}
        """The join and the position of each value that is the target of one."""
        self.edges: dict[Op, Join] = {}
        self.order: dict[Value, int] = {}
        """Of two values that are in scope together, the one that is defined later has the larger number."""
        self.origins: dict[Value, set[Origin]] = {}
        self.uses: dict[Origin, list[Op]] = {}
        """The ops that have an operand that may be the buffer, in program order."""
        for function in self.functions:
            self._add(
                Join(function, {function.body.ops[-1]: 0}, dict.fromkeys(self.calls.get(function, ()), 0))
            )
            self._number(function.body)
        self._trace()
        for op in (op for function in self.functions for op in function.walk()):
            for origin in {origin for value in op.operands for origin in self.origins.get(value, ())}:
                self.uses.setdefault(origin, []).append(op)
        self._instances: dict[Value, list[Origin]] = {}
        for origin in self.uses:
            self._instances.setdefault(origin.value, []).append(origin)
        self._callees = {
            call: function for function in self.functions for call in self.calls.get(function, ())
        }

    def _add(self, join: Join) -> None:
        self.edges.update(dict.fromkeys(join.edges, join))
        for owner, start in join.targets.items():
            self.joins.update((value, (join, i)) for i, value in enumerate(values_of(owner)[start:]))

    def _number(self, block: Block) -> None:
        for value in filter(is_buffer, block.args):
            self.order[value] = len(self.order)
        for op in block.ops:
            for join in _joins(op):
                self._add(join)
            for inner in op.blocks:
                self._number(inner)
            for value in filter(is_buffer, op.results):
                self.order[value] = len(self.order)

    def sources(self, value: Value) -> list[Value]:
        """The values that `value` may be a view or another name of. For a call, those are in the callee."""
        if value in self.joins:
            join, position = self.joins[value]
            return join.incoming(position)
        if isinstance(value.owner, Block):
            op = value.owner.parent
            assert op is not None
            return [op.operands[i] for i, arg in effects_of(op).aliases if arg is value and is_isolated(op)]
        if value.owner.name == "arith.select":
            return value.owner.operands[1:]
        source = view_source(value.owner)
        return [] if source is None else [source]

    def _trace(self) -> None:
        sources = {value: self.sources(value) for value in self.order}
        self.origins = {value: set() if sources[value] else {origin_at(value)} for value in sources}
        changed = True
        while changed:
            changed = False
            for value, found in self.origins.items():
                before = len(found)
                for source in sources[value]:
                    found |= self._seen_from(value.op, self.origins.get(source, set()))
                changed |= len(found) > before

    def _seen_from(self, op: Op | None, origins: set[Origin]) -> set[Origin]:
        if op is None or op.name != "func.call":
            return origins
        seen: set[Origin] = set()
        for origin in origins:
            position = parameter_position(origin.value)
            seen |= {Origin(origin.value, op)} if position is None else self.origins[op.operands[position]]
        return seen

    def callee(self, op: Op) -> Op | None:
        return self._callees.get(op)

    def roots(self, value: Value) -> set[Value]:
        """The buffers that `value` may be, following a function's arguments up to its callers."""
        found: set[Value] = set()
        pending = [value]
        while pending:
            for root in {origin.value for origin in self.origins.get(pending.pop(), ())} - found:
                found.add(root)
                if (position := parameter_position(root)) is not None:
                    assert isinstance(root.owner, Block) and root.owner.parent is not None
                    pending += [call.operands[position] for call in self.calls.get(root.owner.parent, ())]
        return found

    def passed(self, call: Op, origins: set[Origin]) -> set[Origin]:
        """What the callee of `call` knows `origins` as: its arguments, and what it makes and returns."""
        callee = self._callees[call]
        pairs = zip(call.operands, callee.body.args, strict=True)
        made = {origin.value for origin in origins if origin.site is call}
        returned = (
            origin for value in callee.body.ops[-1].operands for origin in self.origins.get(value, ())
        )
        return {
            *(origin_at(arg) for operand, arg in pairs if self.may_be(operand, origins)),
            *(origin for origin in returned if origin.value in made),
        }

    def may_be(self, value: Value, origins: set[Origin]) -> bool:
        return not origins.isdisjoint(self.origins.get(value, ()))

    def touches(self, op: Op, origins: set[Origin]) -> bool:
        """Whether the op, or one inside it, names one of the buffers."""
        return any(self.may_be(v, origins) for inner in op.walk() for v in (*inner.operands, *inner.results))

    def instances(self, buffer: Value) -> list[Origin]:
        """An allocation as its own function sees it, and as each call that returns it does."""
        return list(self._instances.get(buffer, ()))

    def all_uses(self, buffer: Value) -> list[Op]:
        """The uses of an allocation, in every function that it is passed or returned to."""
        origins, found = self.instances(buffer), []
        for origin in origins:
            for op in self.uses.get(origin, ()):
                found.append(op)
                if op in self._callees:
                    origins += [inner for inner in self.passed(op, {origin}) if inner not in origins]
        return found

    def hides(self, op: Op) -> bool:
        """Whether the op may pass a buffer that it is given to somewhere that this analysis cannot follow."""
        if op in self.edges or op.name in ("func.call", "arith.select") or is_isolated(op):
            return False
        if op.name in ("memref.store", "affine.store"):
            return is_buffer(op.operands[0])
        effects = effects_of(op)
        if effects.view or effects.allocates:
            return False
        made = [*op.results, *(arg for block in op.blocks for arg in block.args)]
        return bool(effects.aliases) or op.is_terminator or any(map(is_buffer, made))


def origin_at(value: Value) -> Origin:
    return Origin(value, value.op)


def parameter_position(value: Value) -> int | None:
    block = value.owner
    if isinstance(block, Block) and block.parent is not None and block.parent.name == "func.func":
        return block.args.index(value)
    return None


def erase_free(op: Op) -> None:
    """Erase a deallocation, with the ops that were there only for its sake."""
    block, base = op.parent, op.operands[0].op if op.operands else None
    assert block is not None and block.parent is not None
    op.detach()
    if (
        base
        and base.parent
        and base.name == "memref.reinterpret_cast"
        and base.result not in users(base.parent)
    ):
        base.detach()
    holder = block.parent
    if all(len(inner.ops) <= 1 for inner in holder.blocks):
        if holder.name == "scf.if" and not holder.results:
            erase_free(holder)
        elif holder.name == "air.execute" and len(holder.results) == 1:
            holder.name, holder.blocks = "air.wait_all", []
