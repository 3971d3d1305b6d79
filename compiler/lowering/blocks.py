"""Lowers the ops that every front end shares: control for the sequencers, and runs of code for the cores."""

from collections.abc import Callable, Sequence

from herdsim.compiler.ir.ops import Block, Op, Value, lookup
from herdsim.compiler.ir.types import L1, L3, TOKEN, MemRefType
from herdsim.compiler.lowering import code_runs, control_flow
from herdsim.compiler.lowering.code_runs import ALLOCS
from herdsim.compiler.lowering.emitter import Emitter, is_memref
from herdsim.compiler.lowering.symbols import INTEGER_OPS, dtype_of, is_integer
from herdsim.compiler.lowering.unread import never_runs
from herdsim.compiler.mapping.design import Design
from herdsim.simulator.diagnostics import Location, error
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.model import Alloc, Assign, Free, Parameter, View

_LARGEST_EXPRESSION = 50


class BlockLowering:
    """A front end adds `handlers` for its own ops, and says with `is_sequenced` which those are."""

    def __init__(self, design: Design, root: Op) -> None:
        self.design = design
        self.emitter = Emitter(design, root)
        self.symbols = self.emitter.symbols
        self.globals: dict[object, View] = {}
        self.handlers: dict[str, Callable[[Op], None]] = {
            **dict.fromkeys(ALLOCS, self.alloc),
            "memref.dealloc": self._dealloc,
            "memref.get_global": self._global,
        }

    def is_sequenced(self, op: Op) -> bool:
        """Whether a sequencer has to run an op, which can therefore be no part of core code."""
        raise NotImplementedError

    def memory_in_reach(self) -> object:
        """Stands for the tiles whose code is being lowered. Each has its own copy of a global in L1 or L2."""
        return self.emitter.herd

    def block(self, block: Block) -> Sequence[Value]:
        """Lower the ops of a block, and return what it yields."""
        for op in block.ops[:-1]:
            self.op(op)
        return block.ops[-1].operands if block.ops else ()

    def op(self, op: Op) -> None:
        if op.name in self.handlers:
            self.handlers[op.name](op)
        elif op.name in ("arith.constant", "ub.poison"):
            return
        elif self.symbols.evaluate(op):
            self._keep_small(op)
        elif op.name == "arith.select" and is_memref(op.result):
            control_flow.select_buffer(self.emitter, op)
        elif op.name in control_flow.FLOW_OPS and self.is_control(op):
            self._control(op)
        elif self.is_sequenced(op):
            raise error("unsupported", f"{op.name} is not modelled", op.location)
        else:
            self.emitter.defer(op)

    def _control(self, op: Op) -> None:
        skipped = set(op.blocks)

        def lower(block: Block) -> Sequence[Value]:
            skipped.discard(block)
            return self.block(block)

        control_flow.FLOW_OPS[op.name](self.emitter, op, lower)
        for block in skipped:
            never_runs(block)

    def argument(self, position: int, arg: Value, location: Location) -> Parameter:
        register = f"a{position}"
        dtype = dtype_of(arg.type, location)
        if isinstance(arg.type, MemRefType):
            sizes = [size if size >= 0 else f"{register}n{i}" for i, size in enumerate(arg.type.shape)]
            view = self.emitter.buffer(
                arg.type, arg.name or f"arg{position}", sizes, arg.declared or location
            )
            self.symbols.views[arg] = view
            # An argument exists once, whatever its level.
            self.design.buffers[view.buffers[0]].shared = arg.type.space == L1
            dynamic = tuple(size for size in sizes if isinstance(size, str))
            return Parameter(view.register, dtype, view.buffers[0], dynamic)
        if str(arg.type) != dtype:
            raise error("unsupported", f"an argument of type {arg.type} is not modelled", location)
        (self.symbols.integers if is_integer(arg) else self.emitter.data)[arg] = register
        return Parameter(register, dtype)

    def _keep_small(self, op: Op) -> None:
        """Expressions are trees, so a long chain of arithmetic is cut with a register."""
        for result in op.results:
            value = self.symbols.integers.get(result)
            if isinstance(value, tuple) and ex.to_source(value).count("(") > _LARGEST_EXPRESSION:
                self.symbols.integers[result] = register = self.design.register("v")
                self.emitter.emit(Assign((register,), (value,)))

    def is_control(self, op: Op) -> bool:
        """Whether the sequencer has to run a loop or a branch, because it cannot be left whole to a core."""
        inside = list(op.walk())
        if any(map(is_memref, op.results)) or any(v.type == TOKEN for inner in inside for v in inner.results):
            return True
        if self._chooses_numbers(op, inside):
            return True
        for inner in inside:
            if self.is_sequenced(inner):
                return True
            if inner.name == "memref.dealloc" and inner.operands[0].op not in inside:
                return True
            if inner.name in ALLOCS and self.emitter.on_device and self._escapes(inner, inside):
                return True
        return False

    def _chooses_numbers(self, op: Op, inside: list[Op]) -> bool:
        """Whether a branch only picks integers, by conditions that need no data."""
        branches = all(
            inner.name in ("scf.if", "affine.if", "scf.index_switch") for inner in inside if inner.blocks
        )
        pure = all(inner.name in INTEGER_OPS or inner.blocks or inner.is_terminator for inner in inside)
        integers = bool(op.results) and all(map(is_integer, op.results))
        return branches and pure and integers and all(map(self.symbols.knows, code_runs.free_values([op])))

    @staticmethod
    def _escapes(alloc: Op, ops: list[Op]) -> bool:
        carried = (result for op in ops if op.blocks for result in op.results if is_memref(result))
        return any(alloc.result in control_flow.buffer_origins(result) for result in carried)

    def _dealloc(self, op: Op) -> None:
        self.emitter.emit(Free(self.emitter.view(op.operands[0], op).register, op.location))

    def alloc(self, op: Op) -> None:
        self.emitter.emit(self.emitter.allocate(op))

    def _global(self, op: Op) -> None:
        """A global in L1 or L2 is a static buffer with contents, so each core that names it has its own."""
        name, type = op.attr("name"), op.result.type
        key = name if type.space == L3 else (name, self.memory_in_reach())
        if key not in self.globals:
            declaration = lookup(op, name)
            initial = declaration.attr("initial_value") if declaration else None
            if not isinstance(initial, tuple):
                raise error("unsupported", f"the global @{name} has no initial value", op.location)
            self.globals[key] = view = self.emitter.buffer(type, name, type.shape, op.location)
            self.design.buffers[view.buffers[0]].initial = initial
        view = self.symbols.views[op.result] = self.globals[key]
        if type.space != L3:
            self.emitter.emit(Alloc(view.register, view.buffers[0]))
