"""Turns the entry function into instructions: control for the sequencers, and runs of code for the cores."""

import itertools
import math
from collections.abc import Callable, Sequence

from herdsim.compiler.ir.ops import Block, Op, Value, lookup, replace_uses
from herdsim.compiler.ir.types import L1, L3, TOKEN, MemRefType
from herdsim.compiler.lowering.air import code_runs, control_flow, transfers
from herdsim.compiler.lowering.air.emitter import ALLOCS, Emitter, is_memref
from herdsim.compiler.lowering.symbols import INTEGER_OPS, dtype_of, is_integer
from herdsim.compiler.mapping.design import Design
from herdsim.simulator.diagnostics import error
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.model import (
    Alloc,
    Assign,
    Barrier,
    Compute,
    Free,
    Herd,
    Instruction,
    Join,
    Launch,
    Lock,
    Operand,
    Parameter,
    Segment,
    View,
)

HIERARCHY = ("air.launch", "air.segment", "air.herd")
LOCK = "herdsim.lock"
_COPIES = ("memref.copy", "linalg.copy")
_LARGEST_EXPRESSION = 50


def dissolve_boundaries(function: Op) -> None:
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
    _FunctionLowering(design, function).lower()
    control_flow.complete_carried_views(design.program)


class _FunctionLowering:
    def __init__(self, design: Design, function: Op) -> None:
        self.design, self.function = design, function
        self.emitter = Emitter(design, function)
        self.symbols = self.emitter.symbols
        self.globals: dict[object, View] = {}
        self.scopes: list[Instruction] = []
        self.unnamed: dict[str, list[Op]] = {}
        self.handlers: dict[str, Callable[[Op], None]] = {
            "air.launch": self._launch,
            "air.segment": self._segment,
            "air.herd": self._herd,
            "air.execute": self._execute,
            "air.wait_all": self._wait_all,
            "air.custom": self._custom,
            "air.dma_memcpy_nd": lambda op: transfers.lower_dma(self.emitter, op),
            "air.channel.put": lambda op: transfers.lower_channel_op(self.emitter, op),
            "air.channel.get": lambda op: transfers.lower_channel_op(self.emitter, op),
            "gpu.barrier": self._barrier,
            "memref.alloc": lambda op: self.emitter.emit(self.emitter.allocate(op)),
            "memref.alloca": lambda op: self.emitter.emit(self.emitter.allocate(op)),
            "memref.dealloc": self._dealloc,
            "memref.get_global": self._global,
            LOCK: self._lock,
        }

    def lower(self) -> None:
        emitter, program, body = self.emitter, self.design.program, self.function.body
        program.arguments = tuple(self._argument(position, arg) for position, arg in enumerate(body.args))
        emitter.host_only = not any(op.name.startswith("air.") or self._is_dma(op) for op in body.walk())
        if emitter.host_only:
            for op in body.ops[:-1]:
                emitter.defer(op)
        else:
            self._block(body)
        emitter.flush()
        for value in body.ops[-1].operands:
            if value.type == TOKEN:
                raise error(
                    "unsupported", "a function that returns a token is not modelled", self.function.location
                )
            view = self.symbols.views.get(value)
            entry = emitter.scalar(value) if view is None else Operand(view, True, False, True)
            program.results += ((dtype_of(value.type, value.location), entry),)

    def _argument(self, position: int, arg: Value) -> Parameter:
        location, register = self.function.location, f"a{position}"
        dtype = dtype_of(arg.type, location)
        if isinstance(arg.type, MemRefType):
            sizes = [size if size >= 0 else f"{register}n{i}" for i, size in enumerate(arg.type.shape)]
            view = self.emitter.buffer(arg.type, arg.name or f"arg{position}", sizes, location)
            self.symbols.views[arg] = view
            # An argument exists once, whatever its level.
            self.design.buffers[view.buffers[0]].shared = arg.type.space == L1
            dynamic = tuple(size for size in sizes if isinstance(size, str))
            return Parameter(view.register, dtype, view.buffers[0], dynamic)
        if str(arg.type) != dtype:
            raise error("unsupported", f"an argument of type {arg.type} is not modelled", location)
        (self.symbols.integers if is_integer(arg) else self.emitter.data)[arg] = register
        return Parameter(register, dtype)

    def _block(self, block: Block) -> Sequence[Value]:
        """Lower the ops of a block, and return what it yields."""
        for op in block.ops[:-1]:
            if op.name in self.handlers:
                self.handlers[op.name](op)
            elif op.name in ("arith.constant", "ub.poison"):
                continue
            elif self._is_dma(op):
                transfers.lower_copy(self.emitter, op)
            elif self.symbols.evaluate(op):
                self._keep_small(op)
            elif op.name == "arith.select" and is_memref(op.result):
                control_flow.select_buffer(self.emitter, op)
            elif op.name in control_flow.FLOW_OPS and self._is_control(op):
                control_flow.FLOW_OPS[op.name](self.emitter, op, self._block)
            elif op.name.startswith("air."):
                raise error("unsupported", f"{op.name} is not modelled", op.location)
            else:
                self.emitter.defer(op)
        return block.ops[-1].operands if block.ops else ()

    def _keep_small(self, op: Op) -> None:
        """Expressions are trees, so a long chain of arithmetic is cut with a register."""
        for result in op.results:
            value = self.symbols.integers.get(result)
            if isinstance(value, tuple) and ex.to_source(value).count("(") > _LARGEST_EXPRESSION:
                self.symbols.integers[result] = register = self.design.register("v")
                self.emitter.emit(Assign((register,), (value,)))

    def _is_dma(self, op: Op) -> bool:
        """Whether a copy is one that no core or host could do with loads and stores."""
        if op.name not in _COPIES or not all(isinstance(value.type, MemRefType) for value in op.operands):
            return False
        source, destination = (value.type for value in op.operands)
        scope = op.enclosing(*HIERARCHY)
        local = source.space == destination.space and (
            scope is None or (scope.name, source.space) == ("air.herd", L1)
        )
        return not local and source.element == destination.element

    def _is_control(self, op: Op) -> bool:
        """Whether the sequencer has to run a loop or a branch, because it cannot be left whole to a core."""
        inside = list(op.walk())
        if any(map(is_memref, op.results)) or any(v.type == TOKEN for inner in inside for v in inner.results):
            return True
        if self._chooses_numbers(op, inside):
            return True
        for inner in inside:
            if inner.name.startswith("air.") or inner.name in (LOCK, "gpu.barrier") or self._is_dma(inner):
                return True
            if inner.name == "memref.dealloc" and inner.operands[0].op not in inside:
                return True
            if inner.name in ALLOCS and self.emitter.on_device and self._escapes(inner, inside):
                return True
        return False

    def _chooses_numbers(self, op: Op, inside: list[Op]) -> bool:
        """Whether a branch only picks integers, by conditions that need no data."""
        branches = all(inner.name.endswith(("if", "switch")) for inner in inside if inner.blocks)
        pure = all(
            inner.name in INTEGER_OPS or inner.blocks or inner.name.endswith("yield") for inner in inside
        )
        integers = bool(op.results) and all(map(is_integer, op.results))
        return branches and pure and integers and all(map(self.symbols.knows, code_runs.free_values([op])))

    @staticmethod
    def _escapes(alloc: Op, ops: list[Op]) -> bool:
        carried = (result for op in ops if op.blocks for result in op.results if is_memref(result))
        return any(alloc.result in control_flow.buffer_origins(result) for result in carried)

    def _constant_sizes(self, op: Op) -> tuple[int, ...]:
        sizes = [self.symbols.integer(size) for size in op.group("sizes")]
        known = tuple(size for size in sizes if isinstance(size, int))
        if len(known) < len(sizes):
            raise error(
                "unsupported", f"{op.name} with a size that is not a constant is not modelled", op.location
            )
        if min(known, default=1) < 1:
            raise error(
                "invalid", f"{op.name} has the sizes {list(known)}, which have to be positive", op.location
            )
        return known

    def _enter(
        self, op: Op, scope: Launch | Segment | Herd, ids: Sequence[ex.Expr], sizes: Sequence[ex.Expr]
    ) -> None:
        emitter = self.emitter
        transfers.refuse_attributes(op)
        outer = op.enclosing(*HIERARCHY)
        if outer is not None and (outer.name == "air.herd" or op.name == "air.launch"):
            raise error("unsupported", f"{op.name} inside {outer.name} is not modelled", op.location)
        emitter.emit(scope, op)
        self.symbols.integers.update(zip(op.body.args, (*ids, *sizes), strict=False))
        saved = emitter.herd, emitter.on_device
        emitter.herd, emitter.on_device = scope if isinstance(scope, Herd) else None, True
        self.scopes.append(scope)
        with emitter.into(scope.body):
            self._block(op.body)
        self.scopes.pop()
        emitter.herd, emitter.on_device = saved

    def _launch(self, op: Op) -> None:
        sizes = tuple(map(self.symbols.integer, op.group("sizes")))
        ids = [0 if size == 1 else self.design.register("p") for size in sizes]
        grid = {name: size for name, size in zip(ids, sizes, strict=True) if isinstance(name, str)}
        launch = Launch(op.attr("sym_name", "launch"), tuple(grid), tuple(grid.values()), [], op.location)
        launch.after, launch.token = self.emitter.after(op.operands), self.emitter.token(op)
        self._enter(op, launch, ids, sizes)

    def _segment(self, op: Op) -> None:
        sizes, tokens = self._constant_sizes(op), []
        if math.prod(sizes) > self.design.device.columns * self.design.device.core_rows:
            message = (
                f"the segment has {math.prod(sizes):,} copies, more than {self.design.device.name} has cores"
            )
            raise error("does-not-fit", message, op.location)
        for copy in itertools.product(*map(range, sizes)):
            token = self.emitter.token(op)
            after = self.emitter.after(op.operands)
            segment = Segment(op.attr("sym_name", "segment"), [], op.location, after, token, bool(token))
            self.design.copy_of[segment] = copy if math.prod(sizes) > 1 else ()
            self._enter(op, segment, copy, sizes)
            tokens.append(token)
        if op.results:
            self.emitter.tokens[op.result] = tuple(tokens)

    def _herd(self, op: Op) -> None:
        sizes = self._constant_sizes(op)
        ids = tuple(self.design.register("x") for _ in sizes)
        name = op.attr("sym_name") or self._name_for(op)
        after, token = self.emitter.after(op.operands), self.emitter.token(op)
        herd = Herd(name, ids, sizes, [], op.location, after, token, bool(token))
        self._enter(op, herd, [0 if size == 1 else id for id, size in zip(ids, sizes, strict=True)], sizes)

    def _name_for(self, herd: Op) -> str:
        """Each unnamed herd has cores of its own, even where one line of a script makes several."""
        name = f"herd at {herd.location.line}:{herd.location.column}"
        peers = self.unnamed.setdefault(name, [])
        peers += [herd] * (herd not in peers)
        return f"{name} ({peers.index(herd) + 1})" if peers.index(herd) else name

    def _execute(self, op: Op) -> None:
        self._asynchronously(op, lambda: self._block(op.body))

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

    def _lock(self, op: Op) -> None:
        self.emitter.emit(
            Lock(self.emitter.view(op.operands[0], op).register, **op.attributes, location=op.location)
        )

    def _dealloc(self, op: Op) -> None:
        self.emitter.emit(Free(self.emitter.view(op.operands[0], op).register, op.location))

    def _global(self, op: Op) -> None:
        """A global in L1 or L2 is a static buffer with contents, so each core that names it has its own."""
        name, type, herd = op.attr("name"), op.result.type, self.emitter.herd
        # Herds of one name are the same cores, but one that stands by itself is placed alone.
        around = self.scopes[:-1] or self.scopes
        key = name if type.space == L3 else (name, herd and herd.name, *(around if herd else self.scopes))
        if key not in self.globals:
            declaration = lookup(op, name)
            initial = declaration.attr("initial_value") if declaration else None
            if not isinstance(initial, tuple):
                raise error("unsupported", f"the global @{name} has no initial value", op.location)
            self.globals[key] = view = self.emitter.buffer(type, name, type.shape, op.location)
            self.design.buffers[view.buffers[0]].initial = initial
        view = self.symbols.views[op.result] = self.globals[key]
        if type.space != L3:
            self.design.allocations.setdefault(view.buffers[0], op)
            self.emitter.emit(Alloc(view.register, view.buffers[0]))
