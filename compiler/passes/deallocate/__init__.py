"""Ownership-based deallocation: free each buffer exactly once on every path, without cloning any."""

from collections.abc import Callable, Iterator, Sequence

from herdsim.compiler.ir.ops import Block, Op, Value
from herdsim.compiler.ir.types import TOKEN, MemRefType
from herdsim.compiler.passes.buffer_flow import (
    Flow,
    Join,
    Level,
    erase_free,
    is_buffer,
    is_isolated,
    label,
    parameter_position,
    terminator_of,
)
from herdsim.compiler.passes.deallocate.flags import FALSE, TRUE, Flag, Flags
from herdsim.compiler.passes.deallocate.ownership import Ownership
from herdsim.compiler.passes.deallocate.selection import NEVER_FREED, Kind, Selection, freed_by, marks, select
from herdsim.compiler.passes.tokens import is_async, unfinished, untracked
from herdsim.compiler.passes.transaction import transaction
from herdsim.simulator.diagnostics import Diagnostic, Related, error


def deallocate_buffers(
    module: Op,
    *,
    remove_existing_deallocations: bool = False,
    verify_function_boundary_abi: bool = False,
    private_function_dynamic_ownership: bool | None = None,
    alloc_ops: Sequence[str] = ("memref.alloc", "bufferization.clone", "func.call"),
    dealloc_op: str = "memref.dealloc",
    levels: Sequence[Level] | None = None,
    filter: Callable[[Op], bool] | None = None,
    is_private: Callable[[Op], bool] | None = None,
) -> list[Diagnostic]:
    """Free the buffers of `alloc_ops` in `levels` that pass `filter`, each where its owning block ends.

    `func.call` among `alloc_ops` stands for the results of external functions. A buffer that the program
    already frees is left to it, unless `remove_existing_deallocations` is set.

    A function never frees its arguments and owns what it returns; `verify_function_boundary_abi` asserts both
    at run time. With `private_function_dynamic_ownership`, the default unless that check is on, a private
    function may return a buffer that it does not own, and returns flags that say so. `is_private` overrides
    the functions' own visibility.
    """
    if fixed := [name for name in alloc_ops if name in NEVER_FREED]:
        raise error("input", f"a buffer from {fixed[0]} cannot be freed", hint="leave it out of alloc-ops")
    if private_function_dynamic_ownership is None:
        private_function_dynamic_ownership = not verify_function_boundary_abi
    kind = Kind(alloc_ops, dealloc_op, levels, filter)
    is_private = is_private or (lambda function: function.attr("sym_visibility") == "private")
    with transaction(module):
        flow = Flow(module)
        selection = select(flow, kind, remove_existing_deallocations)
        for op in selection.removed:
            erase_free(op)
        flow = Flow(module) if selection.removed else flow
        sealed = [f for f in flow.functions if not (private_function_dynamic_ownership and is_private(f))]
        return _Run(flow, kind, selection, sealed, verify_function_boundary_abi).rewrite()


class _Run:
    """`sealed` are the functions whose signatures cannot gain flags."""

    def __init__(self, flow: Flow, kind: Kind, selection: Selection, sealed: list[Op], verify: bool) -> None:
        self.flow, self.kind, self.selection, self.sealed, self.verify = flow, kind, selection, sealed, verify
        self.promises = [
            (function, position)
            for function in sealed
            for position, value in enumerate(function.body.ops[-1].operands)
            if is_buffer(value) and self._concerns(value)
        ]
        checked = self.promises if verify else []
        trusted = {call.results[i] for function, i in checked for call in flow.calls.get(function, ())}
        self.flags = Flags(self._check_extensible)
        self.ownership = Ownership(flow, self.flags, selection.managed, trusted)
        self.has_async = any(is_async(op) for function in flow.functions for op in function.walk())

    def _concerns(self, returned: Value) -> bool:
        """Whether a result is this run's business, and not always a buffer of another kind."""

        def is_foreign(buffer: Value) -> bool:
            op = buffer.op
            if op is None or op.name in NEVER_FREED:
                return not self.kind.has_level(buffer)
            return buffer not in self.selection.managed

        return not all(is_foreign(origin.value) for origin in self.flow.origins[returned])

    def rewrite(self) -> list[Diagnostic]:
        self._refuse_hidden()
        blocks = [block for function in self.flow.functions for op in function.walk() for block in op.blocks]
        frees = [
            (holder, self.ownership.must_free(holder)) for b in blocks for holder in self.ownership.holders(b)
        ]
        rules = list(self._rules())
        self.flags.solve()
        waits = [(h, flag, self._tokens(h)) for h, flag in frees if self.flags.fold(flag) is not FALSE]
        broken = [(op, flag, message) for op, flag, message in rules if self.flags.fold(flag) is not TRUE]
        views = {holder for holder, _, _ in waits if self.ownership.may_be_view(holder)}
        notes = self._left_notes()
        for op, flag, message in broken:
            if self.verify:
                op.insert_before(
                    Op("cf.assert", [self.flags.emit(flag, op)], [], {"msg": message}, [], op.location)
                )
            else:
                doubt = "" if self.flags.fold(flag) is FALSE else "on some paths, "
                hint = "a function must own what it returns, and must not free its arguments"
                notes.append(Diagnostic("note", "ownership", doubt + message, op.location, hint=hint))
        for holder, flag, tokens in waits:
            self._free(holder, flag, tokens, holder in views)
        self.flags.connect()
        return notes

    def _refuse_hidden(self) -> None:
        for op in (op for function in self.flow.functions for op in function.walk()):
            buffers = [value for value in op.operands if is_buffer(value)]
            if buffers and self.flow.hides(op):
                hidden = {
                    root for value in buffers for root in self.flow.roots(value)
                } & self.selection.managed
                for buffer in sorted(hidden, key=self.flow.order.__getitem__):
                    is_tensor = op.dialect == "bufferization"
                    raise error(
                        "unsupported",
                        f"cannot follow {label(buffer)} through {op.name}, so cannot tell when to free it",
                        op.location,
                        related=[Related(buffer.location, "allocated here")],
                        hint="run one-shot-bufferize first" if is_tensor else "free it with your own dealloc",
                    )

    def _rules(self) -> Iterator[tuple[Op, Flag, str]]:
        """Each op that could break the rule for function boundaries, when it does not, and what to say."""
        for function, position in self.promises:
            end = function.body.ops[-1]
            what = f"result {position}, {label(end.operands[position])}"
            message = f"@{function.attr('sym_name')} does not own its {what}"
            yield end, self.ownership.hands_over(end, position), message
        for op in self.selection.kept:
            buffer = freed_by(op)
            name = next(outer.attr("sym_name") for outer in op.ancestors() if outer.name == "func.func")
            origins = self.flow.origins[buffer]
            for origin in sorted(origins, key=lambda origin: self.flow.order[origin.value]):
                index = parameter_position(origin.value)
                if index is None or not self.kind.has_level(buffer):
                    continue
                if any(map(is_isolated, op.ancestors())):
                    frees = TRUE if len(origins) == 1 else FALSE
                else:
                    frees = self.ownership.same(buffer, origin.value)
                message = f"@{name} frees its argument {index}, {label(origin.value)}"
                yield op, self.flags.negation(frees), message

    def _check_extensible(self, join: Join) -> None:
        if join.op in self.sealed:
            name = join.op.attr("sym_name")
            raise error(
                "ownership",
                f"@{name} may return a buffer that it does not own, and its callers cannot tell when",
                join.op.body.ops[-1].location,
                related=[Related(call.location, "called here") for call in self.flow.calls[join.op][:3]],
                hint="make it private, so that private-function-dynamic-ownership can add a flag; or run "
                "buffer-results-to-out-params first; or check it with verify-function-boundary-abi",
            )

    def _left_notes(self) -> list[Diagnostic]:
        left = sorted(self.selection.left, key=self.flow.order.__getitem__)
        if not left:
            return []
        others = f", and so are {len(left) - 1} more" if len(left) > 1 else ""
        message = f"{label(left[0])} is left to the program's own deallocation{others}"
        related = (Related(self.selection.left[left[0]].location, "may be freed here"),)
        hint = "set remove-existing-deallocations to have this pass manage it"
        return [Diagnostic("note", "ownership", message, left[0].location, related, hint)]

    def _tokens(self, holder: Value) -> list[Value]:
        if not self.has_async:
            return []
        block, origins = holder.block, self.flow.origins[holder]
        assert block is not None and block.parent is not None
        if holder.op is not None:
            return unfinished(self.flow, block, origins)
        # The buffer comes from an earlier trip, whose tokens are out of reach.
        for body in block.parent.blocks:
            for token in unfinished(self.flow, body, origins):
                raise untracked(token, block.parent)
        return []

    def _free(self, holder: Value, flag: Flag, tokens: list[Value], is_view: bool) -> None:
        block, location = holder.block, holder.location
        assert block is not None
        base = [_base_of(holder)] if is_view else []
        attributes = marks(self.flow, self.selection.managed, holder)
        ops = [Op(self.kind.dealloc_op, [base[0].result if base else holder], [], attributes, [], location)]
        # A block without a terminator still needs a place before which flags are computed.
        end = terminator_of(block) or block.append(Op("herdsim.end", location=location))
        if self.flags.fold(flag) is not TRUE:
            guarded = Block([], [*ops, Op("scf.yield", location=location)])
            ops = [Op("scf.if", [self.flags.emit(flag, end)], blocks=[guarded, Block()], location=location)]
        if tokens:
            body = Block([], [*ops, Op("air.execute_terminator", location=location)])
            ops = [Op("air.execute", {"dependencies": tokens}, [TOKEN], blocks=[body], location=location)]
        end.insert_before(*base, *ops)
        if end.name == "herdsim.end":
            end.detach()


def _base_of(view: Value) -> Op:
    """The allocation behind a view. MLIR reads it from the strided metadata, which is dearer."""
    type = view.type
    if not isinstance(type, MemRefType):
        message = f"cannot free {label(view)}: it is unranked and may be a view"
        raise error("unsupported", message, view.location, hint="pass it on as a ranked memref")
    base = MemRefType((), type.element, None, type.space, type.space_type)
    return Op("memref.reinterpret_cast", {"source": view, "offsets": [0]}, [base], location=view.location)
