"""Whether a write may go to a place, and where it goes if not.

A write conflicts with a tensor if their places overlap and the tensor's contents are needed afterwards. Every
such tensor is defined before the write, so one walk in program order settles them all.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NoReturn

from herdsim.compiler.ir.attributes import UNIT
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.types import L1
from herdsim.compiler.passes.bufferize import notes
from herdsim.compiler.passes.bufferize.memrefs import Memrefs, is_memref
from herdsim.compiler.passes.bufferize.notes import Reason
from herdsim.compiler.passes.bufferize.order import Order
from herdsim.compiler.passes.bufferize.places import NEVER, Place, Root, Slice, buffer_type, level_at
from herdsim.compiler.passes.bufferize.plan import BufferPlan, Callees, Move
from herdsim.compiler.passes.bufferize.uses import Demand, Uses, is_tensor
from herdsim.simulator.diagnostics import Diagnostic

_SAVED = "herdsim.saved"
"""Marks a `to_buffer` that has been given a copy already."""


class Rewritten(Exception):
    """The function has gained copies, which these notes explain, and has to be analysed afresh."""

    def __init__(self, notes: list[Diagnostic]) -> None:
        self.notes = notes


def copy_of(value: Value, name: str, user: Op) -> Op:
    copy = Op("bufferization.alloc_tensor", {"copy": value}, [value.type], location=user.location)
    copy.result.name = f"{value.name}_{name}" if value.name else ""
    return copy


class Conflicts:
    def __init__(self, plan: BufferPlan, callees: Callees) -> None:
        self.plan = plan
        self.callees = callees
        self.order = Order(plan.function)
        self.uses = Uses(self.order, plan.kept, callees.synchronises)
        plan.undefined = self.uses.undefined
        self.memrefs = Memrefs(self.order, plan.places, plan.kept, plan.signature.aliased)
        self.destinations: dict[tuple[Op, int], Place] = {}
        """Where each operand of a yield has to end up."""
        self.saves: list[Diagnostic] = []
        """The notes on copies that were added behind the walk, which leave its earlier decisions in doubt."""
        self._horizons: dict[Value, int] = {}

    def level(self, op: Op) -> int:
        return level_at(op, self.plan.signature.level)

    def define(self, value: Value, place: Place) -> None:
        self.plan.places[value] = place
        for demand in self.uses.demands[value]:
            last = self.order.loop_around(demand.op, demand.op, value) or demand.op
            self._horizons[value] = max(self._horizons.get(value, 0), self.order.end[last])

    def new_place(self, op: Op, value: Value, space: Any = None) -> Place:
        """A new buffer for `value`, made just before `op`."""
        root = Root("new", buffer_type(value, self.level(op) if space is None else space), value)
        root.block = self.order.home_of(op)
        return Place(root, root.type, owner=self.order.owner_at(op))

    def record_write(self, place: Place) -> None:
        self.plan.written.update(choice.root for choice in place.candidates)

    def move(self, op: Op, operand: int, target: Place, reason: Reason) -> Place:
        """Have `op` find an operand in `target`, with its contents if it needs them."""
        value = op.operands[operand]
        copies = self.uses.is_needed(op, operand)
        self.plan.moves[op].append(Move(self.plan.place_of(op, operand), target, copies))
        self.plan.operands[op, operand] = target
        self.record_write(target)
        if copies:
            self.plan.notes.append(notes.copy_note(op, value, target.type.space, reason))
        return target

    def set_aside(self, op: Op, operand: int, reason: Reason, space: Any = None) -> Place:
        return self.move(op, operand, self.new_place(op, op.operands[operand], space), reason)

    def readers(
        self, op: Op, written: Place, *, inside: bool = True
    ) -> Iterator[tuple[Value, Demand, Reason]]:
        """The tensors that a write at `op` would spoil. With `inside`, it comes before the ops in `op`."""
        for value, horizon in list(self._horizons.items()):
            if horizon < self.order.start[op]:
                del self._horizons[value]
                continue
            place = self.plan.places[value]
            for demand in self.uses.demands[value] if place.overlaps(written) else ():
                if not place.sliced(demand.only).overlaps(written):
                    continue
                spared = demand.but is not None and place.sliced(demand.but).holds(written)
                if not spared and self.order.follows(demand.op, op, inside=inside):
                    yield value, demand, notes.read_later(value, demand.op)
                elif loop := self.order.loop_around(op, demand.op, value):
                    # On another trip, the same slice operands may mean another slice.
                    varies = demand.but and any(
                        self.order.defines(loop, entry) for entry in demand.but.values
                    )
                    if varies or not spared:
                        yield value, demand, notes.read_later(value, demand.op, loop)

    def obstacle(self, op: Op, written: Place, *, inside: bool = True) -> Reason | None:
        """Why `op` may not write a place, leaving aside its own operands."""
        for _, _, reason in self.readers(op, written, inside=inside):
            return reason
        owner = self.order.owner_at(op)
        if written.owner is not owner:
            return notes.from_outside(owner)
        return notes.read_only(written) if self.order.start[op] >= written.writable_until else None

    def clashes(self, op: Op, operand: int, written: Place, *, early: bool = False) -> Iterator[int]:
        """The other operands that are in the way of a write. An `early` one comes before the op has begun."""
        effects = self.order.effects[op]
        for i, value in enumerate(op.operands):
            if i == operand or not (is_tensor(value) or is_memref(value)):
                continue
            place = self.plan.place_of(op, i) if is_tensor(value) else self.memrefs.place(value)
            is_output = (op, i) in self.plan.operands or (is_memref(value) and i in effects.writes)
            is_input = value not in self.uses.undefined and (i in effects.reads or early)
            in_step = effects.copies or (i in effects.elementwise and operand in effects.elementwise)
            if in_step and place.key == written.key and not (is_output or early):
                continue
            if (is_input or is_output) and place.overlaps(written):
                yield i

    def is_shared(self, op: Op, place: Place) -> bool:
        """Whether `op` is on a core, and the other cores see the place too."""
        if self.level(op) != L1:
            return False
        herd = op.enclosing("air.herd")
        outside = herd and any(
            not self.order.defines(herd, choice.root.origin) for choice in place.candidates
        )
        return bool(outside or place.type.space != L1)

    def must_share(self, op: Op, place: Place) -> bool:
        """Whether an update that reaches a barrier is to stay in `place`, for the other cores to see."""
        if not self.is_shared(op, place):
            return False
        if place.writable_until == NEVER and place.entry is not None:
            herd, operand = place.entry
            note = notes.copy_note(herd, herd.operands[operand], self.level(herd), notes.read_only(place))
            self._copy_operand(herd, operand, "shared", note)
        return place.writable_until != NEVER

    def save_readers(
        self, op: Op, written: Place, *, inside: bool = True, own: bool = False, through_memref: bool = False
    ) -> None:
        """Make way for a write that cannot go elsewhere, by giving its later readers a copy.

        With `own`, the tensor operands of `op` count as readers.
        """
        exchanges = op.name == "tensor.parallel_insert_slice" or (
            self.is_shared(op, written) and not through_memref
        )
        found = []
        for value, demand, reason in self.readers(op, written, inside=inside):
            if is_memref(value):
                self._save_memref(value, op, reason, through_memref)
            elif not (exchanges and self.uses.is_exchange(demand)):
                found.append((value, demand, reason))
        for i, value in enumerate(op.operands if own else ()):
            if is_tensor(value) and self.plan.places[value].overlaps(written):
                found.append((value, Demand(op, i), notes.read_later(value, op)))
        copies: dict[Value, Op] = {}
        for value, demand, reason in found:
            if value not in copies:
                copies[value] = self._save(value, op, exchanges)
                self.saves.append(notes.copy_note(op, value, self.level(copies[value]), reason))
            self.uses.redirect(demand, copies[value].result)
        for copy in copies.values():
            self.define(copy.result, self.new_place(copy, copy.result))

    def _save_memref(self, memref: Value, writer: Op, reason: Reason, through_memref: bool) -> None:
        """Give a result of `to_buffer` a buffer of its own, unless the write is meant for it."""
        op = memref.op
        assert op is not None
        is_meant = (
            self.memrefs.is_through(writer, memref) if through_memref else "read_only" not in op.attributes
        )
        if not is_meant and _SAVED not in op.attributes:
            op.attributes[_SAVED] = UNIT
            self._copy_operand(op, 0, "old", notes.copy_note(writer, op.operands[0], self.level(op), reason))

    def _copy_operand(self, op: Op, operand: int, suffix: str, note: Diagnostic) -> NoReturn:
        copy = copy_of(op.operands[operand], suffix, op)
        op.insert_before(copy)
        op.operands[operand] = copy.result
        raise Rewritten([*self.saves, note])

    def _save(self, value: Value, writer: Op, exchanges: bool) -> Op:
        block = value.block
        assert block is not None and block.parent is not None
        ops = [copy_of(value, "old", writer)]
        # No core may start the update until all have their copy, but only code that all cores run can wait.
        has_barrier = any(map(self.callees.synchronises, [block.parent, *block.ops]))
        is_uniform = has_barrier or block.parent.name == "air.herd"
        if exchanges and is_uniform and self.is_shared(block.ops[0], self.plan.places[value]):
            ops.append(Op("gpu.barrier", location=writer.location))
        self.order.insert_after(value, ops)
        return ops[0]

    def wish(self, op: Op, result: Value | None) -> Place | None:
        """The place that `result` is copied to in the end, if it can be made there in the first place."""
        if (
            result not in self.uses.sinks
            or not result.type.is_static
            or self.callees.options.copy_before_write
        ):
            return None
        sink, operand = self.uses.sinks[result]
        if sink.parent is not op.parent:
            return None
        copies = self.order.effects[sink].copies
        place = (
            self._copied_to(op, sink, sink.operands[copies[1]])
            if copies
            else self.destinations.get((sink, operand))
        )
        if place is None or (place.type.shape, place.type.space) != (result.type.shape, self.level(op)):
            return None
        return None if self.is_shared(op, place) else place._replace(is_lent=True)

    def _copied_to(self, op: Op, sink: Op, target: Value) -> Place | None:
        part = Slice.of(sink, sink.operands[0]) if self.order.effects[sink].sliced else None
        if not all(
            self.order.is_defined_before(value, op) for value in [target, *(part.values if part else ())]
        ):
            return None
        if is_tensor(target):
            return self.plan.places[target].sliced(part)
        if not is_memref(target) or not self.memrefs.is_untouched(
            place := self.memrefs.place(target), op, sink
        ):
            return None
        return place._replace(writable_until=self.order.start[sink], owner=self.order.owner_at(op))

    def update(
        self, op: Op, operand: int, result: Value | None, *, pinned: bool = False, space: Any = None
    ) -> Place:
        """Decide where `op` writes an operand, which becomes `result`.

        A `pinned` write stays in place. `space` is the memory level of a new buffer, if not the usual one.
        """
        effects, value = self.order.effects[op], op.operands[operand]
        place = self.plan.place_of(op, operand)
        written = place.sliced(Slice.of(op, op.operands[0]) if effects.sliced else None)
        is_done = effects.copies and self.plan.place_of(op, effects.copies[0]).key == written.key
        pinned = pinned or (self.uses.publishes(op, operand) and self.must_share(op, place))
        clashes = list(self.clashes(op, operand, written))
        can_set_aside = all(is_tensor(op.operands[i]) and (op, i) not in self.plan.operands for i in clashes)
        reason = None
        if pinned and can_set_aside:
            if not is_done:
                self.save_readers(op, written)
        elif self.callees.options.copy_before_write:
            reason = notes.ALWAYS_COPY
        elif not is_done:
            reason = self.obstacle(op, written)
            if clashes and not (effects.copies and can_set_aside):
                reason = reason or notes.used_twice(op, op.operands[clashes[0]])
        is_blank = value in self.uses.undefined and not place.steps and place.root not in self.plan.written
        is_movable = is_blank and not pinned and not is_done and _is_empty(place.root.origin)
        wish = self.wish(op, result) if reason or is_movable else None
        if wish and self._can_move(op, operand, wish):
            return self.move(op, operand, wish, reason or notes.OTHER_TYPE)
        if reason:
            return self.move(op, operand, self.new_place(op, _named(result, value), space), reason)
        for i in clashes:
            self.set_aside(op, i, notes.used_twice(op, value))
        self.plan.operands[op, operand] = place
        if not is_done:
            self.record_write(place)
        return place

    def _can_move(self, op: Op, operand: int, target: Place) -> bool:
        effects, copies = self.order.effects[op], self.uses.is_needed(op, operand)
        if copies and target.overlaps(self.plan.place_of(op, operand)):
            return False
        early = copies or effects.sliced or bool(op.blocks and not effects.writes)
        return not any(True for _ in self.clashes(op, operand, target, early=early)) and not self.obstacle(
            op, target
        )


def _is_empty(value: Value) -> bool:
    return value.op is not None and value.op.name == "tensor.empty"


def _named(result: Value | None, operand: Value) -> Value:
    return result if result is not None and is_tensor(result) else operand
