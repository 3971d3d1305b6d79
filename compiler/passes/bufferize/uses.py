"""What becomes of each tensor: who needs its contents, and where they end up."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Set
from typing import NamedTuple

from herdsim.compiler.ir.effects import effects_of
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.types import MemRefType, OpaqueType, TensorType, Type
from herdsim.compiler.passes.bufferize.order import Order
from herdsim.compiler.passes.bufferize.places import Slice

YIELDS = ("scf.yield", "affine.yield", "iree_gpu.yield")


def is_tensor(value: Value) -> bool:
    return isinstance(value.type, TensorType)


def is_opaque_tensor(type: Type) -> bool:
    """An unranked tensor, or one with an encoding."""
    return isinstance(type, OpaqueType) and type.text.startswith("tensor<")


def tensors_among(values: list[Value]) -> list[int]:
    return [i for i, value in enumerate(values) if is_tensor(value)]


def is_loop(op: Op) -> bool:
    """Whether the last operands of `op` become the last arguments of its block, and then its results."""
    effects = effects_of(op)
    return effects.regions in ("loop", "parallel") and any(alias.op is None for _, alias in effects.aliases)


def carried_by(op: Op, index: int) -> tuple[int, Value]:
    """For one result of a loop, the position of its initial value and its block argument."""
    back = len(op.results) - index
    return len(op.operands) - back, op.body.args[-back]


class Demand(NamedTuple):
    """An operand for which a tensor's contents must still be intact: `only` one slice, or all `but` one."""

    op: Op
    operand: int
    only: Slice | None = None
    but: Slice | None = None


class Uses:
    """`kept` ops stay on tensors. `synchronises` tells whether an op is a barrier or calls one."""

    def __init__(self, order: Order, kept: Set[Op], synchronises: Callable[[Op], bool]) -> None:
        self._order = order
        self.demands: defaultdict[Value, list[Demand]] = defaultdict(list)
        self.sinks: dict[Value, tuple[Op, int]] = {}
        """The copy or the yield that takes a tensor at the end of its chain of updates."""
        self.undefined: set[Value] = set()
        self.escaping: set[Value] = set()
        """Memrefs that are freed, or handed on to where their uses cannot be followed."""
        self._previous: dict[Value, Value] = {}
        self._sources: defaultdict[Value, list[Value]] = defaultdict(list)
        ops = list(order.effects)[1:]
        ours = [op for op in ops if op not in kept]
        for op in sorted(ours, key=order.end.__getitem__):
            self._link(op)
        for op in ours:
            self._find_undefined(op)
        for op in reversed(ops):
            self._find_memref_demands(op)
            if op in kept and op.name == "func.return":
                self.escaping.update(v.op.operands[0] for v in op.operands if v.op and v.op in kept)
            if op not in kept:
                self._find_demands(op)
                self._find_sinks(op)
        barriers = [op for op in ours if synchronises(op) or op.name == "iree_gpu.yield"]
        self.published = self._leading_to(value for op in barriers for value in op.operands)
        """The tensors that reach a barrier, as they are or after updates."""
        updated = [op.operands[i] for op in ours for i in order.effects[op].writes if self.publishes(op, i)]
        passed = [value for op in barriers if op.name == "func.call" for value in op.operands]
        self._exchanged = self._leading_to(updated + passed)

    def is_needed(self, op: Op, operand: int) -> bool:
        """Whether the contents of an operand matter to `op`."""
        return any(demand[:2] == (op, operand) for demand in self.demands[op.operands[operand]])

    def redirect(self, demand: Demand, value: Value) -> None:
        """Have a reader use `value` instead."""
        old = demand.op.operands[demand.operand]
        self.demands[old] = [other for other in self.demands[old] if other[:2] != demand[:2]]
        self.demands[value].append(demand)
        demand.op.operands[demand.operand] = value

    def origin(self, value: Value, op: Op) -> Value:
        """The start of the chain of updates in `op` that gives `value`. The two have the same sizes."""
        while value in self._previous and self._order.defines(op, value):
            value = self._previous[value]
        return value

    def origins(self, branch: Op, index: int) -> list[Value]:
        """The origin of what each block yields."""
        return [self.origin(block.ops[-1].operands[index], branch) for block in branch.blocks]

    def keeps_sizes(self, loop: Op, index: int) -> bool:
        arg, last = carried_by(loop, index)[1], loop.body.ops[-1]
        return arg.type.is_static or last.name not in YIELDS or self.origin(last.operands[index], loop) is arg

    def publishes(self, op: Op, operand: int) -> bool:
        """Whether what `op` makes of an operand reaches a barrier."""
        if op.name == "func.call":
            return op.operands[operand] in self.published
        return any(alias in self.published for alias in self._onward(op, operand))

    def is_exchange(self, demand: Demand) -> bool:
        """Whether the demand is only on the way to an update that other cores or iterations are to see."""
        op, operand = demand[:2]
        if operand in self._order.effects[op].writes:
            return not op.results or self.publishes(op, operand)
        return any(alias in self._exchanged for alias in self._onward(op, operand))

    def _onward(self, op: Op, operand: int) -> list[Value]:
        """The values that stand for an operand, or for a view of it, in or after `op`."""
        effects = self._order.effects[op]
        if effects.view:
            return op.results[:1] if operand == 0 else []
        aliases = [alias for i, alias in effects.aliases if i == operand]
        if aliases and effects.regions in ("loop", "parallel") and aliases[0].op is None:
            aliases.append(op.results[operand - len(op.operands)])
        return aliases

    def _leading_to(self, values: Iterable[Value]) -> set[Value]:
        found: set[Value] = set()
        pending = list(values)
        while pending:
            value = pending.pop()
            if value not in found and is_tensor(value):
                found.add(value)
                pending += self._sources[value]
        return found

    def _link(self, op: Op) -> None:
        """Record what the values of `op` are made from. The ops inside it are linked already."""
        effects = self._order.effects[op]
        for i in tensors_among(op.operands):
            for alias in op.results if op.name == "func.call" else self._onward(op, i):
                self._sources[alias].append(op.operands[i])
        for i, alias in effects.aliases:
            if is_tensor(op.operands[i]) and (alias.op is op or effects.synchronises):
                self._previous[alias] = op.operands[i]
        for index in tensors_among(op.results) if op.blocks and op.name != "scf.while" else ():
            result = op.results[index]
            yielded = [block.ops[-1].operands[index] for block in op.blocks if block.ops[-1].name in YIELDS]
            self._sources[result] += yielded
            if effects.regions in ("branch", "once"):
                first, *others = self.origins(op, index)
                if all(other is first for other in others) and not self._order.defines(op, first):
                    self._previous[result] = first
            elif result not in self._previous and effects.aliases:
                operand, arg = carried_by(op, index)
                self._sources[arg] += yielded
                if self.keeps_sizes(op, index):
                    self._previous[result] = op.operands[operand]

    def _find_undefined(self, op: Op) -> None:
        effects = self._order.effects[op]
        if effects.allocates and not effects.reads:
            self.undefined.update(op.results)
        elif effects.view or effects.regions == "isolated":
            for i, value in enumerate(op.operands):
                if value in self.undefined:
                    self.undefined.update(self._onward(op, i))

    def _find_demands(self, op: Op) -> None:
        effects = self._order.effects[op]
        for i in tensors_among(op.operands):
            value = op.operands[i]
            if value in self.undefined or (i in effects.overwrites and i not in effects.reads):
                continue
            if i in effects.writes:
                part = Slice.of(op, op.operands[0]) if effects.sliced else None
                if part is None or not part.covers(value.type.shape):
                    self.demands[value].append(Demand(op, i, but=part))
            elif effects.view:
                if self.demands[op.result]:
                    part = Slice.of(op, op.result) if effects.sliced else None
                    self.demands[value].append(Demand(op, i, only=part))
            elif (
                i in effects.reads
                or op.name in (*YIELDS, "func.return", "scf.while", "scf.condition")
                or any(self.demands[alias] for alias in self._onward(op, i))
            ):
                self.demands[value].append(Demand(op, i))

    def _find_memref_demands(self, op: Op) -> None:
        """A memref that shows a tensor needs it for as long as the memref or a view of it is used."""
        effects = self._order.effects[op]
        for i, value in enumerate(op.operands):
            if not isinstance(value.type, MemRefType):
                continue
            if effects.view and i == 0:
                self.demands[value] += self.demands[op.results[0]]
                escapes = op.results[0] in self.escaping
            else:
                self.demands[value].append(Demand(op, i))
                is_last = op.parent is not None and op is op.parent.ops[-1]
                passes_on = any(isinstance(result.type, MemRefType) for result in op.results)
                escapes = effects.frees or is_last or passes_on
            if escapes:
                self.escaping.add(value)

    def _find_sinks(self, op: Op) -> None:
        effects = self._order.effects[op]
        for i in tensors_among(op.operands):
            value = op.operands[i]
            if (op.name in YIELDS and op.name != "iree_gpu.yield") or (
                effects.copies and effects.copies[0] == i
            ):
                self.sinks.setdefault(value, (op, i))
            elif not effects.view and (onward := self._onward(op, i)) and onward[-1] in self.sinks:
                self.sinks.setdefault(value, self.sinks[onward[-1]])
