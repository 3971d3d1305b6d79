"""Give every tensor of a function a place.

Ops without regions are handled by what `effects.py` says of them. A buffer never leaves the block that made
it, unless it is returned or its size varies: loops and branches keep their results in buffers from outside.
"""

from __future__ import annotations

from collections.abc import Callable, Set

from herdsim.compiler.ir.ops import Block, Op
from herdsim.compiler.ir.types import Type
from herdsim.compiler.passes.bufferize import notes
from herdsim.compiler.passes.bufferize.conflicts import Conflicts, Rewritten
from herdsim.compiler.passes.bufferize.control_flow import ControlFlow
from herdsim.compiler.passes.bufferize.memrefs import is_memref
from herdsim.compiler.passes.bufferize.places import ALWAYS, NEVER, Place, Root, Slice, can_cast
from herdsim.compiler.passes.bufferize.plan import BufferPlan, Callees, Signature
from herdsim.compiler.passes.bufferize.uses import is_tensor, tensors_among
from herdsim.simulator.diagnostics import Diagnostic, Related, error


def analyse(
    function: Op, signature: Signature, kept: Set[Op], callees: Callees, *, internal: bool
) -> BufferPlan:
    """Plan `function`. An `internal` one may overwrite its arguments, and need not return them."""
    earlier: list[Diagnostic] = []
    while True:
        plan = BufferPlan(function, signature, kept)
        try:
            _Analysis(plan, callees, internal).run()
        except Rewritten as rewritten:
            earlier += rewritten.notes
        else:
            plan.notes += earlier
            return plan


def argument_attribute(function: Op, index: int, name: str) -> object:
    attributes = function.attributes.get("arg_attrs")
    return attributes[index].get(name) if attributes else None


class _Analysis:
    def __init__(self, plan: BufferPlan, callees: Callees, internal: bool) -> None:
        self.plan = plan
        self.callees = callees
        self.internal = internal
        self.conflicts = Conflicts(plan, callees)
        self.flow = ControlFlow(self.conflicts, self.block)
        self.order, self.memrefs = self.conflicts.order, self.conflicts.memrefs
        self.define = self.conflicts.define

    def run(self) -> None:
        function = self.plan.function
        for i, (arg, type) in enumerate(zip(function.body.args, self.plan.signature.inputs, strict=True)):
            if is_tensor(arg) and type != arg.type:
                marked = argument_attribute(function, i, "bufferization.writable")
                until = ALWAYS if (self.internal if marked is None else marked) else NEVER
                self.define(arg, Place(Root("argument", type, arg), type, memref=arg, writable_until=until))
        self.block(function.body)
        if self.conflicts.saves:
            raise Rewritten(self.conflicts.saves)

    def block(self, block: Block) -> None:
        for op in list(block.ops):
            if op not in self.plan.kept:
                self._protect_tensors(op)
                _SPECIAL.get(op.name, _Analysis._by_effects)(self, op)

    def _protect_tensors(self, op: Op) -> None:
        """A tensor is a value, so it keeps its contents when the memref that it was made from is written."""
        effects = self.order.effects[op]
        for place in self.memrefs.changed_by(op):
            if effects.copies and is_tensor(op.operands[0]):
                source, self.plan.operands[op, 1] = self.plan.places[op.operands[0]], place
                if source.key == place.key:
                    return
                if source.overlaps(place):
                    self.conflicts.set_aside(op, 0, notes.used_twice(op, op.operands[1]))
            self.conflicts.save_readers(op, place, own=not effects.copies, through_memref=True)
            self.conflicts.record_write(place)

    def _by_effects(self, op: Op) -> None:
        effects = self.order.effects[op]
        if effects.allocates and tensors_among(op.results):
            self.define(op.result, self.conflicts.new_place(op, op.result, op.attr("memory_space")))
        elif effects.view and is_tensor(op.operands[0]):
            self._view(op)
        elif op.blocks and not effects.writes:
            self.flow.visit(op)
        else:
            results = {i: result for i, result in effects.aliases if is_tensor(result)}
            for i in effects.writes:
                if is_tensor(op.operands[i]):
                    self.conflicts.update(op, i, results.get(i), pinned=self._is_pinned(op, i))
            for block in op.blocks:
                self.block(block)
            for i, result in results.items():
                self.define(result, self.plan.place_of(op, i))

    def _is_pinned(self, op: Op, operand: int) -> bool:
        """Whether the user asks for a write to this very buffer."""
        if op.name != "bufferization.materialize_in_destination":
            return op.name == "tensor.parallel_insert_slice"
        value = op.operands[operand]
        place = self.plan.places[value]
        origin, function = place.root.origin, self.plan.function
        if place.root.kind == "argument":
            index = function.body.args.index(origin)
            is_read_only = argument_attribute(function, index, "bufferization.writable") is False
        else:
            is_read_only = place.writable_until == NEVER
        if is_read_only:
            message = f"{op.name} has to write the buffer of {notes.name_of(value)}, which is read-only"
            related = [Related(origin.location, f"the buffer is that of {notes.name_of(origin)}")]
            hint = "mark it writable, or materialize into a memref"
            raise error("read-only", message, op.location, related=related, hint=hint)
        return not place.is_lent

    def _view(self, op: Op) -> None:
        source = self.plan.places[op.operands[0]]
        place = (
            source.sliced(Slice.of(op, op.result)) if self.order.effects[op].sliced else source.reshaped(op)
        )
        place = place or self.conflicts.set_aside(op, 0, notes.NOT_CONTIGUOUS).reshaped(op)
        assert place is not None
        self.define(op.result, place)

    def _to_tensor(self, op: Op) -> None:
        if not is_memref(op.operands[0]):
            raise error(
                "unsupported", f"{op.name} of {op.operands[0].type}", op.location, hint="use a ranked memref"
            )
        place = self.memrefs.place(op.operands[0])
        until = self.memrefs.next_change(place, op) if "writable" in op.attributes else NEVER
        self.define(
            op.result, place._replace(writable_until=until, owner=self.order.owner_at(op), entry=None)
        )

    def _to_buffer(self, op: Op) -> None:
        wanted = op.result.type
        place = self.plan.places[op.operands[0]]
        if op.result in self.conflicts.uses.escaping:
            place = self.flow.hand_over(op, 0, wanted.space)
        elif not can_cast(place.type, wanted):
            place = self.conflicts.set_aside(op, 0, notes.OTHER_TYPE, wanted.space)
        elif self.order.effects[op].writes:
            place = self.conflicts.update(op, 0, op.result, space=wanted.space)
        if not can_cast(place.type, wanted):
            message = f"{op.name} asks for {wanted}, but the tensor is in a {place.type}"
            raise error("unsupported", message, op.location, hint="leave the layout out")
        self.define(op.result, place)

    def _call(self, op: Op) -> None:
        if not self.callees.has_plan(op):
            return
        tensors = tensors_among(op.operands)
        for i in tensors if self.callees.options.identity_layouts else ():
            if (place := self.plan.places[op.operands[i]]).type.layout is not None:
                self.conflicts.set_aside(op, i, notes.OTHER_TYPE, place.type.space)
        # A copy has another type than a view, and the callee is planned for the types that it gets.
        updated: set[int] = set()
        while True:
            callee = self.callees.plan_call(op, self._signature(op))
            pending = [i for i in tensors if i not in updated and callee.writes_argument(i)]
            if not pending:
                break
            results = {argument: op.results[i] for i, argument in callee.returned_arguments.items()}
            for i in pending:
                self.conflicts.update(op, i, results.get(i))
            updated.update(pending)
        self.plan.calls[op] = callee
        for i in tensors_among(op.results):
            if i in callee.returned_arguments:
                self.define(op.results[i], self.plan.place_of(op, callee.returned_arguments[i]))
            else:
                space = callee.place_of(callee.function.body.ops[-1], i).type.space
                self.flow.receive(op, op.results[i], space)

    def _signature(self, op: Op) -> Signature:
        inputs: list[Type] = [
            self.plan.place_of(op, i).type if is_tensor(value) else value.type
            for i, value in enumerate(op.operands)
        ]
        places = [self.memrefs.place(value) for value in op.operands if is_memref(value)]
        aliased = any(a.overlaps(b) for i, a in enumerate(places) for b in places[:i]) or any(
            place.root.kind == "unknown" or place.root in self.memrefs.variables for place in places
        )
        return Signature(self.conflicts.level(op), tuple(inputs), aliased)

    def _return(self, op: Op) -> None:
        for i in tensors_among(op.operands):
            place = self.plan.places[op.operands[i]]
            if self.internal and place.root.kind == "argument" and not place.steps:
                self.plan.returned_arguments[i] = self.plan.function.body.args.index(place.root.origin)
            else:
                self.flow.hand_over(op, i, place.type.space if place.root.kind == "new" else None)


_SPECIAL: dict[str, Callable[[_Analysis, Op], None]] = {
    "bufferization.to_tensor": _Analysis._to_tensor,
    "bufferization.to_buffer": _Analysis._to_buffer,
    "bufferization.to_memref": _Analysis._to_buffer,
    "func.call": _Analysis._call,
    "func.return": _Analysis._return,
}
