"""Turns an AIR function into instructions."""

import itertools
import math
from collections.abc import Callable, Sequence

from herdsim.compiler.ir.ops import Op, Value, replace_uses
from herdsim.compiler.ir.types import L1, TOKEN, MemRefType
from herdsim.compiler.lowering import attributes, control_flow
from herdsim.compiler.lowering.air import transfers
from herdsim.compiler.lowering.air.packets import follow_packets
from herdsim.compiler.lowering.air.sections import HIERARCHY, Section, find_sections
from herdsim.compiler.lowering.blocks import BlockLowering
from herdsim.compiler.lowering.symbols import dtype_of
from herdsim.compiler.mapping.configurations import form_configurations
from herdsim.compiler.mapping.design import Copy, Design, Holders
from herdsim.simulator.diagnostics import error, not_modelled
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.model import (
    Acquire,
    Alloc,
    Assign,
    Barrier,
    Compute,
    Free,
    Herd,
    Instruction,
    Join,
    Launch,
    Operand,
    Release,
    Segment,
)

_COPIES = ("memref.copy", "linalg.copy")


def _dissolve_boundaries(function: Op) -> None:
    """Let ops use outer values directly, where they took them as operands of a hierarchy op or of an execute."""
    outer: dict[Value, Value] = {}
    for op in function.walk():
        if op.name in HIERARCHY:
            given = op.group("operands")
            outer.update(zip(op.body.args[len(op.body.args) - len(given) :], given, strict=True))
        elif op.name == "air.execute":
            for result, inner in zip(op.results[1:], op.body.ops[-1].operands, strict=True):
                outer[result] = inner
                if inner.op is not None and inner.op.parent is op.body:
                    inner.name = result.name or inner.name
    for value, source in outer.items():
        while source in outer:
            source = outer[source]
        outer[value] = source
    replace_uses(function, outer)


def lower_function(design: Design, function: Op) -> None:
    """Fill in an empty design. This changes the function, which is of no further use."""
    _dissolve_boundaries(function)
    _FunctionLowering(design, function).lower()
    control_flow.complete_carried_views(design)
    form_configurations(design)


class _FunctionLowering(BlockLowering):
    def __init__(self, design: Design, function: Op) -> None:
        super().__init__(design, function)
        self.function = function
        self.scopes: list[Instruction] = []
        self.unnamed: dict[str, list[Op]] = {}
        self.sections: dict[Op, list[Section]] = {}
        packets = follow_packets(function)
        self.handlers |= {
            "air.launch": self._launch,
            "air.segment": self._segment,
            "air.herd": self._herd,
            "air.execute": self._execute,
            "air.wait_all": self._wait_all,
            "air.custom": self._custom,
            "air.dma_memcpy_nd": lambda op: transfers.lower_dma(self.emitter, op),
            "air.channel.put": lambda op: transfers.lower_channel_op(self.emitter, op, packets),
            "air.channel.get": lambda op: transfers.lower_channel_op(self.emitter, op, packets),
            "gpu.barrier": self._barrier,
        }

    def lower(self) -> None:
        emitter, program, body = self.emitter, self.design.program, self.function.body
        program.arguments = tuple(
            self.argument(position, arg, self.function.location) for position, arg in enumerate(body.args)
        )
        emitter.host_only = not any(op.dialect == "air" or self._is_dma(op) for op in body.walk())
        if emitter.host_only:
            for op in body.ops[:-1]:
                emitter.defer(op)
        else:
            self.block(body)
        emitter.flush()
        for value in body.ops[-1].operands:
            if value.type == TOKEN:
                raise not_modelled("a function that returns a token", self.function.location)
            view = self.symbols.views.get(value)
            entry = emitter.scalar(value) if view is None else Operand(view, True, False, True)
            program.results += ((dtype_of(value.type, value.location), entry),)

    def is_sequenced(self, op: Op) -> bool:
        return op.dialect == "air" or op.name == "gpu.barrier" or self._is_dma(op)

    def is_control(self, op: Op) -> bool:
        firsts = (section.first for found in self.sections.values() for section in found)
        return any(op in first.ancestors() for first in firsts) or super().is_control(op)

    def memory_in_reach(self) -> object:
        """Herds of one name are the same cores, but one that stands by itself is placed alone."""
        herd = self.emitter.herd
        return (herd.name, *(self.scopes[:-1] or self.scopes)) if herd else tuple(self.scopes)

    def op(self, op: Op) -> None:
        self._mark_sections(op, entering=True)
        if self._is_dma(op):
            transfers.lower_copy(self.emitter, op)
        else:
            super().op(op)
        self._mark_sections(op, entering=False)

    def _mark_sections(self, op: Op, *, entering: bool) -> None:
        """Emit an Acquire for each section that begins with an op, or a Release for each that ends with it."""
        every = [(allocation, section) for allocation, found in self.sections.items() for section in found]
        for allocation, section in every if entering else reversed(every):
            if op is (section.first if entering else section.last):
                mark = (Acquire if entering else Release)((), 1, section.first.location)
                (number,) = self.symbols.views[allocation.result].buffers
                self.design.sections[mark] = Holders(number, section.cores)
                self.emitter.emit(mark)

    def _is_dma(self, op: Op) -> bool:
        """Whether a copy is one that no core or host could do with loads and stores."""
        if op.name not in _COPIES or not all(isinstance(value.type, MemRefType) for value in op.operands):
            return False
        source, destination = (value.type for value in op.operands)
        scope = op.enclosing(*HIERARCHY)
        in_reach = scope is None or (scope.name, source.space) == ("air.herd", L1)
        local = source.space == destination.space and in_reach
        return not local and source.element == destination.element

    def _constant_sizes(self, op: Op) -> tuple[int, ...]:
        sizes = [self.symbols.integer(size) for size in op.group("sizes")]
        known = tuple(size for size in sizes if isinstance(size, int))
        if len(known) < len(sizes):
            raise not_modelled(f"{op.name} with a size that is not a constant", op.location)
        if min(known, default=1) < 1:
            message = f"{op.name} has the sizes {list(known)}, which have to be positive"
            raise error("invalid", message, op.location)
        return known

    def _enter(
        self, op: Op, scope: Launch | Segment | Herd, ids: Sequence[ex.Expr], sizes: Sequence[ex.Expr]
    ) -> None:
        emitter = self.emitter
        outer = op.enclosing(*HIERARCHY)
        if outer is not None and (outer.name == "air.herd" or op.name == "air.launch"):
            raise not_modelled(f"{op.name} inside {outer.name}", op.location)
        emitter.emit(scope)
        self.symbols.integers.update(zip(op.body.args, (*ids, *sizes), strict=False))
        saved = emitter.herd, emitter.on_device, emitter.link_with
        emitter.herd, emitter.on_device = scope if isinstance(scope, Herd) else None, True
        emitter.link_with = op.attr("link_with", "") if isinstance(scope, Herd) else ""
        self.scopes.append(scope)
        with emitter.into(scope.body):
            self.block(op.body)
        self.scopes.pop()
        emitter.herd, emitter.on_device, emitter.link_with = saved

    def _launch(self, op: Op) -> None:
        sizes = tuple(map(self.symbols.integer, op.group("sizes")))
        ids = [0 if size == 1 else self.design.register("p") for size in sizes]
        grid = {name: size for name, size in zip(ids, sizes, strict=True) if isinstance(name, str)}
        launch = Launch(op.attr("sym_name", "launch"), tuple(grid), tuple(grid.values()), [], op.location)
        launch.after, launch.token = self.emitter.after(op.operands), self.emitter.token(op)
        attributes.read_launch(self.design, op, launch, sizes)
        self._enter(op, launch, ids, sizes)

    def _segment(self, op: Op) -> None:
        sizes, copies = self._constant_sizes(op), list[Segment]()
        device, total = self.design.device, math.prod(sizes)
        if total > device.columns * device.core_rows:
            message = f"the segment has {total:,} copies, more than {device.name} has cores"
            raise error("does-not-fit", message, op.location)
        for copy in itertools.product(*map(range, sizes)):
            token = self.emitter.token(op)
            after = self.emitter.after(op.operands)
            segment = Segment(op.attr("sym_name", "segment"), [], op.location, after, token, bool(token))
            copies.append(segment)
            if total > 1:
                self.design.copies[segment] = Copy(copies[0], len(copies) - 1, total)
            attributes.read_segment(self.design, op, segment)
            self._enter(op, segment, copy, sizes)
        if op.results:
            self.emitter.tokens[op.result] = tuple(segment.token for segment in copies)

    def _herd(self, op: Op) -> None:
        sizes = self._constant_sizes(op)
        ids = tuple(self.design.register("x") for _ in sizes)
        after, token = self.emitter.after(op.operands), self.emitter.token(op)
        herd = Herd(self._name_of(op), ids, sizes, [], op.location, after, token, bool(token))
        attributes.read_herd(self.design, op, herd)
        self._enter(op, herd, [0 if size == 1 else id for id, size in zip(ids, sizes, strict=True)], sizes)

    def _name_of(self, herd: Op) -> str:
        """Each unnamed herd has cores of its own, even where one line of a script makes several."""
        if name := herd.attr("sym_name"):
            return name
        name = f"herd at {herd.location.line}:{herd.location.column}"
        peers = self.unnamed.setdefault(name, [])
        peers += [herd] * (herd not in peers)
        return f"{name} ({peers.index(herd) + 1})" if peers.index(herd) else name

    def _execute(self, op: Op) -> None:
        self._asynchronously(op, lambda: self.block(op.body))

    def _custom(self, op: Op) -> None:
        if op.results:
            self._asynchronously(op, lambda: self.emitter.defer(op))
        else:
            self.emitter.defer(op)

    def _asynchronously(self, op: Op, lower: Callable[[], object]) -> None:
        emitter, body = self.emitter, list[Instruction]()
        with emitter.into(body):
            lower()
        after = emitter.after(op.operands)
        working = [entry for entry in body if not isinstance(entry, Alloc | Free | Assign)]
        if not working:
            emitter.tokens[op.results[0]] = after
        elif len(working) == 1 and isinstance(working[0], Compute):
            working[0].after, working[0].token, working[0].is_async = after, emitter.token(op), True
        else:
            body = [Segment("", body, op.location, after, emitter.token(op), True)]
        for entry in body:
            emitter.emit(entry)

    def _wait_all(self, op: Op) -> None:
        after = self.emitter.after(op.operands)
        if op.results:
            self.emitter.tokens[op.result] = after
        elif after:
            self.emitter.emit(Join("", after, True))

    def _barrier(self, op: Op) -> None:
        if self.emitter.herd is not None:
            self.emitter.emit(Barrier(op.location))

    def alloc(self, op: Op) -> None:
        super().alloc(op)
        if op.result.type.space == L1 and self.emitter.herd is None:
            self.sections[op] = find_sections(self.emitter, op, self._name_of)
