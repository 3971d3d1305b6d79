"""Carry out a plan: turn the ops on tensors into ops on memrefs."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping

from herdsim.compiler.ir.attributes import Symbol
from herdsim.compiler.ir.effects import effects_of
from herdsim.compiler.ir.ops import Block, Op, Value, constant_of, replace_uses
from herdsim.compiler.ir.types import DYNAMIC, FunctionType
from herdsim.compiler.passes.bufferize.places import Index, Place, Slice
from herdsim.compiler.passes.bufferize.plan import BufferPlan
from herdsim.compiler.passes.bufferize.prepare import drop_results
from herdsim.compiler.passes.bufferize.state import State
from herdsim.compiler.passes.bufferize.uses import YIELDS, carried_by, is_loop, tensors_among

_RENAMED = {
    "tensor.dim": "memref.dim",
    "tensor.extract": "memref.load",
    "tensor.insert": "memref.store",
    "tensor.rank": "memref.rank",
}


def rewrite(plan: BufferPlan, names: Mapping[BufferPlan, str], *, create_deallocs: bool) -> None:
    """Bufferize `plan.function` in place. `names` has the name of each function that it calls."""
    rewriter = _Rewriter(plan, names)
    function = plan.function
    rewriter.block(function.body)
    returned = function.body.ops[-1]
    staying = [i for i in range(len(returned.operands)) if i not in plan.returned_arguments]
    returned.operands = [returned.operands[i] for i in staying]
    if "res_attrs" in function.attributes:
        function.attributes["res_attrs"] = tuple(function.attributes["res_attrs"][i] for i in staying)
    rewriter.finish()
    if create_deallocs:
        rewriter.state.free_all(plan.given_away)
    inputs, results = ([value.type for value in values] for values in (function.body.args, returned.operands))
    function.attributes["function_type"] = FunctionType(tuple(inputs), tuple(results))


class _Rewriter:
    def __init__(self, plan: BufferPlan, names: Mapping[BufferPlan, str]) -> None:
        self.plan = plan
        self.names = names
        self.state = State()
        self.erased: set[Op] = set()
        self.replaced: dict[Value, Value] = {}
        self.dropped: dict[Op, list[int]] = {}

    def block(self, block: Block) -> None:
        self._become_memrefs(block.args)
        for op in block.ops:
            if op in self.plan.kept:
                continue
            for source, target, copies in self.plan.moves.get(op, ()):
                if target.root.kind == "new" and not self.state.is_announced(target.root):
                    shape = target.root.type.shape
                    sizes = self.state.sizes(op, source) if source and DYNAMIC in shape else shape
                    self.state.announce(target.root, op, sizes)
                if source and copies:
                    self._copy(op, source, target)
            _SPECIAL.get(op.name, _Rewriter._by_effects)(self, op)

    def finish(self) -> None:
        function = self.plan.function
        for op, indices in self.dropped.items():
            drop_results(op, indices)
        self._assemble(function.body)
        for old in self.replaced:
            while self.replaced[old] in self.replaced:
                self.replaced[old] = self.replaced[self.replaced[old]]
        replace_uses(function, self.replaced)
        self.state.drop_unused(function)

    def _assemble(self, block: Block) -> None:
        """Put the new ops in their places, leave out the erased ones, and inline the barrier regions."""
        ops: list[Op] = []
        for op in block.ops:
            ops += self.state.before.get(op, ())
            for inner in op.blocks:
                self._assemble(inner)
            if op.name == "iree_gpu.barrier_region":
                ops += op.body.ops
            elif op not in self.erased:
                ops.append(op)
        block.ops = []
        block.insert(0, *ops)

    def _become_memrefs(self, values: list[Value]) -> None:
        for value in values:
            place = self.plan.places.get(value)
            if place is not None and place.memref is value:
                value.type = place.type
                if place.root.kind == "new" and place.root.origin is value:
                    self.state.adopt(place.root, value)

    def _is_tensor(self, value: Value) -> bool:
        """Whether `value` was a tensor. Its type may have changed already."""
        return value in self.plan.places and value not in self.replaced

    def _buffer(self, op: Op, operand: int) -> Value:
        return self.state.buffer(op, self.plan.place_of(op, operand), op.operands[operand].name)

    def _copy(self, op: Op, source: Place, target: Place) -> None:
        if source.key != target.key:
            self.state.emit(op, "memref.copy", [self.state.buffer(op, place) for place in (source, target)])

    def _by_effects(self, op: Op) -> None:
        effects = effects_of(op)
        tensors = tensors_among(op.results)
        if effects.allocates and tensors:
            self._allocation(op)
        elif effects.view and tensors:
            self.erased.add(op)
            self.state.buffer(op, self.plan.places[op.result], op.result.name)
        elif effects.copies and self._is_tensor(op.operands[0]):
            self._copying(op, effects.sliced)
        elif effects.synchronises and op.name != "gpu.barrier":
            self._barrier(op)
        else:
            self._on_memrefs(op, isolated=effects.regions == "isolated")

    def _allocation(self, op: Op) -> None:
        place = self.plan.places[op.result]
        source = self.plan.places.get(op.group("copy")[0]) if op.segments and op.group("copy") else None
        dynamic = iter(op.operands)
        sizes: list[Index] = (
            self.state.sizes(op, source)
            if source
            else [next(dynamic) if size == DYNAMIC else size for size in place.type.shape]
        )
        self.state.announce(place.root, op, sizes)
        if source:
            self._copy(op, source, place)
        self.erased.add(op)

    def _copying(self, op: Op, sliced: bool) -> None:
        source = self.plan.place_of(op, 0)
        target = self.plan.place_of(op, 1)
        if op.operands[0] not in self.plan.undefined:
            self._copy(op, source, target.sliced(Slice.of(op, op.operands[0]) if sliced else None))
        self.erased.add(op)

    def _barrier(self, op: Op) -> None:
        self.state.emit(op, "gpu.barrier")
        self.erased.add(op)
        passed = op.operands
        if op.blocks:
            self._forward(op.body.args, passed)
            last = op.body.ops[-1]
            self.block(op.body)
            self.state.emit(last, "gpu.barrier").location = op.location
            self.erased.add(last)
            passed = last.operands
        self._forward(op.results, passed)

    def _forward(self, values: list[Value], sources: list[Value]) -> None:
        pairs = zip(values, sources, strict=True)
        self.replaced.update((value, source) for value, source in pairs if not self._is_tensor(value))

    def _on_memrefs(self, op: Op, *, isolated: bool = False) -> None:
        """Keep the op, with memrefs for its tensors, without the results that only rename a buffer."""
        gone = _vanishing(op, self.plan.places)
        unused: Container[int] = ()
        if op.name in YIELDS and op.parent_op is not None:
            unused = self.dropped.get(op.parent_op, ())
        elif op.name == "func.return":
            unused = self.plan.returned_arguments
        elif is_loop(op):
            unused = [carried_by(op, i)[0] for i in gone]
        op.operands = [
            self._buffer(op, i) if self._is_tensor(value) and i not in unused else value
            for i, value in enumerate(op.operands)
        ]
        if gone:
            self.dropped[op] = gone
        for block in op.blocks:
            with self.state.scope(isolated=isolated):
                self.block(block)
        self._become_memrefs(op.results)
        op.name = _RENAMED.get(op.name, op.name)

    def _to_tensor(self, op: Op) -> None:
        self.erased.add(op)

    def _to_buffer(self, op: Op) -> None:
        memref = self._buffer(op, 0)
        if memref.type != op.result.type:
            memref = self.state.emit(op, "memref.cast", [memref], [op.result.type]).result
        memref.name = memref.name or op.result.name
        self.replaced[op.result] = memref
        self.erased.add(op)

    def _dim(self, op: Op) -> None:
        dim, place = constant_of(op.operands[1]), self.plan.places[op.operands[0]]
        if dim is None or not 0 <= dim < place.type.rank:
            self._on_memrefs(op)
        else:
            self.replaced[op.result] = self.state.index(op, self.state.size(op, place, dim))
            self.erased.add(op)

    def _call(self, op: Op) -> None:
        self._on_memrefs(op)
        if op in self.plan.calls:
            op.attributes["callee"] = Symbol(self.names[self.plan.calls[op]])

    def _linalg_copy(self, op: Op) -> None:
        """Between memory levels only a DMA can copy, and that is what a `memref.copy` becomes."""
        on_tensors = bool(op.results)
        self._on_memrefs(op)
        source, target = (value.type for value in op.operands)
        if on_tensors and source.space != target.space and source.element == target.element:
            self.state.emit(op, "memref.copy", op.operands)
            self.erased.add(op)


def _vanishing(op: Op, places: Mapping[Value, Place]) -> list[int]:
    return [
        i for i, result in enumerate(op.results) if result in places and places[result].memref is not result
    ]


_SPECIAL: dict[str, Callable[[_Rewriter, Op], None]] = {
    "bufferization.to_tensor": _Rewriter._to_tensor,
    "bufferization.to_buffer": _Rewriter._to_buffer,
    "bufferization.to_memref": _Rewriter._to_buffer,
    "func.call": _Rewriter._call,
    "linalg.copy": _Rewriter._linalg_copy,
    "tensor.dim": _Rewriter._dim,
}
