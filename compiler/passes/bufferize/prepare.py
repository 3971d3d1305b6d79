"""Bring a function into the form that the analysis expects, and refuse what cannot be bufferized."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from herdsim.compiler.ir.attributes import UNIT, DenseElements, Symbol
from herdsim.compiler.ir.effects import effects_of
from herdsim.compiler.ir.ops import Block, Op, Value, lookup, replace_uses
from herdsim.compiler.ir.types import L1, L3, TOKEN, MemRefType
from herdsim.compiler.passes.bufferize import notes, uses
from herdsim.compiler.passes.bufferize.analysis import argument_attribute
from herdsim.compiler.passes.bufferize.expand import TensorBuilder, expansion_of
from herdsim.compiler.passes.bufferize.places import LEVELS, buffer_type, level_at
from herdsim.compiler.passes.bufferize.plan import Options
from herdsim.compiler.passes.calls import has_body
from herdsim.simulator.diagnostics import HerdsimError, error

Constants = Callable[[Op, MemRefType], str]
"""Gives the name of a global that holds a constant op's value."""


def drop_results(op: Op, indices: Sequence[int]) -> None:
    """Remove results, with the operands, block arguments and yielded values that lead to them."""
    is_carried = uses.is_loop(op)
    yields = [block.ops[-1] for block in op.blocks if block.ops and block.ops[-1].name in uses.YIELDS]
    for index in sorted(indices, reverse=True):
        if is_carried:
            operand, arg = uses.carried_by(op, index)
            op.body.args.remove(arg)
            del op.operands[operand]
            if op.segments:
                op.segments[-1] -= 1
        for last in yields:
            del last.operands[index]
        del op.results[index]


def prepare(function: Op, level: int, options: Options, constants: Constants) -> set[Op]:
    """Returns the ops that stay on tensors, because of the options."""
    preparation = _Preparation(function, level, options, constants)
    preparation.expand(function.body)
    replace_uses(function, preparation.replaced)
    _forward_unchanged(function)
    for op in function.body.walk():
        preparation.check(op)
    if not options.function_boundaries:
        preparation.keep_signature()
    return preparation.kept


def _forward_unchanged(op: Op) -> None:
    """A tensor that comes out of a loop or a branch as it went in need not go through it."""
    for inner in (inner for block in op.blocks for inner in block.ops):
        _forward_unchanged(inner)
    if not op.blocks or not uses.tensors_among(op.results) or op.body.ops[-1].name not in uses.YIELDS:
        return
    same: dict[Value, Value] = {}
    for index in uses.tensors_among(op.results):
        first, *others = (block.ops[-1].operands[index] for block in op.blocks)
        if uses.is_loop(op):
            operand, arg = uses.carried_by(op, index)
            if first is arg:
                same[arg] = same[op.results[index]] = op.operands[operand]
        elif others and all(other is first for other in others):
            same[op.results[index]] = first
    if same and op.parent is not None:
        drop_results(op, [index for index, result in enumerate(op.results) if result in same])
        replace_uses(op.parent, same)


def _refusal(op: Op, problem: str, hint: str) -> HerdsimError:
    return error("unsupported", f"{op.name} cannot be bufferized: {problem}", op.location, hint=hint)


class _Preparation:
    def __init__(self, function: Op, level: int, options: Options, constants: Constants) -> None:
        self.function = function
        self.level = level
        self.options = options
        self.constants = constants
        self.replaced: dict[Value, Value] = {}
        self.kept: set[Op] = set()

    def expand(self, block: Block) -> None:
        ops: list[Op] = []
        for op in block.ops:
            for inner in op.blocks:
                self.expand(inner)
            op.operands = [self.replaced.get(value, value) for value in op.operands]
            is_constant = op.name == "arith.constant" and uses.is_tensor(op.result)
            if expansion := self._constant if is_constant else expansion_of(op):
                builder = TensorBuilder(op)
                self.replaced[op.result] = expansion(builder, op)
                self.replaced[op.result].name = (
                    self.replaced[op.result].name if not builder.ops else op.result.name
                )
                ops += builder.ops
            elif op.name == "scf.forall.in_parallel":
                ops += [*op.body.ops, op]
                op.body.ops = []
            elif op.name != "bufferization.dealloc_tensor":
                ops.append(op)
        block.ops = []
        block.insert(0, *ops)

    def _constant(self, b: TensorBuilder, op: Op) -> Value:
        value, type = op.attributes["value"], op.result.type
        if not isinstance(value, DenseElements):
            raise _refusal(op, "its value is not given element by element", "write it as dense<...>")
        level = level_at(op, self.level)
        can_compute = level == L1 or (level == L3 and not op.enclosing(*LEVELS))
        if len(value.values) == 1 and can_compute:
            return b.fill(b.constant(value.values[0], type.element), b.empty())
        buffer = buffer_type(op.result, level)
        memref = b.emit(
            "memref.get_global", (), [buffer], {"name": Symbol(self.constants(op, buffer))}
        ).result
        memref.name = op.result.name
        return b.emit("bufferization.to_tensor", [memref], [type], {"restrict": UNIT}).result

    def check(self, op: Op) -> None:
        values = [*op.operands, *op.results, *(arg for block in op.blocks for arg in block.args)]
        for value in values:
            if uses.is_opaque_tensor(value.type):
                raise _refusal(op, f"{value.type} is not modelled", "use a ranked tensor without an encoding")
        if not any(map(uses.is_tensor, values)):
            return
        self._check_order(op)
        effects = effects_of(op)
        explained = {alias for _, alias in effects.aliases}
        if (
            effects.allocates
            or effects.view
            or effects.regions == "branch"
            or uses.is_loop(op)
            or effects.synchronises
        ):
            explained.update(op.results)
        if not isinstance(op.attr("memory_space", 0), int):
            raise _refusal(op, "its memory space is not a number", "use 0 for L3, 1 for L2 or 2 for L1")
        if op.name == "func.call":
            self._check_call(op)
        elif op.name == "scf.while":
            if any(inner.dialect == "iree_gpu" for inner in op.walk()):
                raise _refusal(op, "it carries tensors past a barrier", "use scf.for, or carry a memref")
        elif not effects.known or any(
            uses.is_tensor(value) and value not in explained for value in values[len(op.operands) :]
        ):
            if op.blocks:
                raise _refusal(op, "tensors cannot go through it", "carry a memref, or use an op of scf")
            if not self.options.allow_unknown_ops:
                raise _refusal(
                    op, "what it does to tensors is not modelled", "use it on memrefs, or another op"
                )
            self._keep(op)

    def _check_order(self, op: Op) -> None:
        """The user's tokens cannot order the reuse of buffers, so no tensor may cross an async op."""
        hint = "use memrefs here: bufferization.to_buffer before the op, or to_tensor inside it"
        if (
            any(result.type == TOKEN for result in op.results)
            and not uses.is_loop(op)
            and effects_of(op).regions != "branch"
        ):
            raise _refusal(op, "it is asynchronous, and takes or gives a tensor", hint)
        execute = op.enclosing("air.execute")
        for value in op.operands:
            scope = value.block.parent if value.block else None
            if execute and scope and uses.is_tensor(value) and execute not in (scope, *scope.ancestors()):
                raise _refusal(
                    op, f"{notes.name_of(value)} comes from outside the air.execute around it", hint
                )

    def _check_call(self, op: Op) -> None:
        callee = lookup(op, op.attr("callee"))
        if not self.options.function_boundaries:
            self._keep(op)
        elif callee is None or not has_body(callee):
            if uses.tensors_among(op.results):
                problem = f"@{op.attr('callee')} has no body, so nothing says which buffer its result is in"
                raise _refusal(op, problem, "pass a memref for it to write")
            for i in uses.tensors_among(op.operands):
                access = callee and argument_attribute(callee, i, "bufferization.access")
                op.operands[i] = self._to_buffer(op, op.operands[i], read_only=access in ("read", "none"))

    def _to_buffer(self, user: Op, tensor: Value, *, read_only: bool) -> Value:
        type = buffer_type(tensor, level_at(user, self.level))
        flags = {"read_only": UNIT} if read_only else {}
        conversion = Op("bufferization.to_buffer", [tensor], [type], flags, location=user.location)
        user.insert_before(conversion)
        return conversion.result

    def _keep(self, op: Op) -> None:
        """Leave `op` on tensors, with conversions from and to buffers around it."""
        self.kept.add(op)
        for i in uses.tensors_among(op.operands):
            memref = self._to_buffer(op, op.operands[i], read_only=True)
            tensor = Op("bufferization.to_tensor", [memref], [op.operands[i].type], location=op.location)
            op.insert_before(tensor)
            self.kept.add(tensor)
            op.operands[i] = tensor.result
        assert op.parent is not None
        self._take_over(op.results, op.parent, op.parent.ops.index(op) + 1, level_at(op, self.level))

    def _take_over(self, values: list[Value], block: Block, position: int, level: int) -> None:
        """Have the rest of the function read tensors that stay as they are through their buffers."""
        for value in reversed([value for value in values if uses.is_tensor(value)]):
            location, type = value.location, buffer_type(value, level)
            memref = Op("bufferization.to_buffer", [value], [type], {"read_only": UNIT}, location=location)
            tensor = Op("bufferization.to_tensor", memref.results, [value.type], location=location)
            memref.result.name = tensor.result.name = value.name
            replace_uses(block, {value: tensor.result})
            block.insert(position, memref, tensor)
            self.kept.add(memref)

    def keep_signature(self) -> None:
        body = self.function.body
        self._take_over(body.args, body, 0, self.level)
        if uses.tensors_among(body.ops[-1].operands):
            self._keep(body.ops[-1])
