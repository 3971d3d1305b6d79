"""The state of turning a function's ops into instructions: registers, buffers, and the run of core code."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from herdsim.compiler.ir.affine import AffineMap
from herdsim.compiler.ir.ops import Op, Value, users
from herdsim.compiler.ir.types import L1, L2, L3, TOKEN, MemRefType, StridedLayout
from herdsim.compiler.lowering import attributes, code_runs
from herdsim.compiler.lowering.code_runs import ALLOCS
from herdsim.compiler.lowering.core_code import lower_code
from herdsim.compiler.lowering.symbols import Symbols, dtype_of, row_major
from herdsim.compiler.lowering.touches import touches_of
from herdsim.compiler.lowering.whole_buffers import rebuilt_views
from herdsim.compiler.mapping.design import Design
from herdsim.simulator.diagnostics import Diagnostic, Location, error, not_modelled
from herdsim.simulator.limits import MAX_BUFFER_BYTES
from herdsim.simulator.program import dtypes
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.model import (
    Alloc,
    Await,
    Buffer,
    Compute,
    Free,
    Herd,
    Instruction,
    Level,
    Operand,
    View,
)

LEVELS: dict[int, Level] = {L1: "L1", L2: "L2", L3: "L3"}


def is_memref(value: Value) -> bool:
    return isinstance(value.type, MemRefType) or str(value.type).startswith("memref<*")


class Emitter:
    """Integers and views are symbolic, `data` has the registers that core code fills, and a token is a set."""

    def __init__(self, design: Design, function: Op) -> None:
        self.design, self.function = design, function
        self.symbols = Symbols(self._await)
        self.data: dict[Value, Expr] = {}
        self.tokens: dict[Value, tuple[str, ...]] = {}
        self.herd: Herd | None = None
        self.link_with = ""
        self.on_device = False
        self.host_only = False
        self.unrolled = 1
        self.allocations: dict[int, Op] = {}
        self._users = users(function)
        self._block: list[Instruction] = design.program.body
        self._run: list[Op] = []

    def emit(self, instruction: Instruction) -> None:
        self.flush()
        self._block.append(instruction)

    @contextmanager
    def into(self, block: list[Instruction]) -> Iterator[None]:
        self.flush()
        outer, self._block = self._block, block
        yield
        self.flush()
        self._block = outer

    def defer(self, op: Op) -> None:
        """Add an op to the current run of core code."""
        self._run.append(op)
        # An unrolled body is lowered again and again, and an earlier copy may have known these as numbers.
        for result in op.results:
            self.symbols.integers.pop(result, None)

    def view(self, value: Value, user: Op) -> View:
        if value not in self.symbols.views:
            message = f"{user.name} on a buffer that is known only once core code has run is not modelled"
            raise error("unsupported", message, user.location)
        return self.symbols.views[value]

    def after(self, values: Sequence[Value]) -> tuple[str, ...]:
        """The registers of the tokens among `values`."""
        return tuple(dict.fromkeys(name for value in values for name in self.tokens.get(value, ())))

    def token(self, op: Op) -> str:
        """A register for the token of an async op, or nothing for any other."""
        if not op.results or op.results[0].type != TOKEN:
            return ""
        self.tokens[op.results[0]] = (self.design.register("t"),)
        return self.tokens[op.results[0]][0]

    def scalar(self, value: Value) -> Expr:
        """A scalar or a vector, to be handed on without looking at it."""
        if self.symbols.knows(value):
            return self.symbols.integer(value)
        self.flush()
        if code_runs.is_literal(value):
            assert value.op is not None
            self._compute([value.op], [value])
        return self.data[value]

    def _await(self, value: Value) -> Expr:
        source, register = self.scalar(value), self.design.register("v")
        self.emit(Await(register, str(source), value.location))
        return register

    def buffer(self, type: MemRefType, name: str, sizes: Sequence[Expr], location: Location) -> View:
        """Declare a buffer. A size that is not a constant leaves its length to the caller."""
        if type.space not in LEVELS:
            raise not_modelled(f"memory space {type.space}", location)
        dtype = dtype_of(type, location)
        strides, offset = row_major(sizes), 0
        if isinstance(type.layout, StridedLayout) and min((*type.layout.strides, type.layout.offset)) >= 0:
            strides, offset = type.layout.strides, type.layout.offset
        elif not isinstance(type.layout, StridedLayout | None) and type.layout != AffineMap.identity(
            type.rank
        ):
            raise not_modelled(f"a buffer with the layout {type.layout}", location)
        shape = tuple(size if isinstance(size, int) else -1 for size in sizes)
        last = sum((n - 1) * step for n, step in zip(shape, strides, strict=True) if isinstance(step, int))
        size_bytes = 0 if min(shape, default=1) <= 0 else (offset + last + 1) * dtypes.itemsize(dtype)
        if max(size_bytes, math.prod(shape)) > MAX_BUFFER_BYTES:
            message = f"{name} is {size_bytes:,} bytes, and the limit for one buffer is {MAX_BUFFER_BYTES:,}"
            raise error("limit", message, location)
        buffer = Buffer(name, LEVELS[type.space], dtype, shape, size_bytes, location)
        number, register = self.design.declare(buffer)
        return View(register, (number,), dtype, offset * dtypes.itemsize(dtype), (), tuple(sizes), strides)

    def allocate(self, op: Op) -> Alloc:
        type, dynamic = op.result.type, iter(op.operands)
        sizes = [size if size >= 0 else self.symbols.integer(next(dynamic)) for size in type.shape]
        if not all(isinstance(size, int) and size >= 0 for size in sizes):
            message = (
                f"{op.name} with a size that is not a constant is not modelled: device buffers are static"
            )
            raise error("unsupported", message, op.location)
        name = op.result.name or f"buffer at line {op.location.line}"
        view = self.symbols.views[op.result] = self.buffer(type, name, sizes, op.location)
        (number,) = view.buffers
        attributes.read_allocation(self.design, op, number)
        self.allocations[number] = op
        return Alloc(view.register, number)

    def flush(self) -> None:
        """End the current run of core code."""
        ops, self._run = self._run, []
        if ops:
            inside = set(code_runs.inner_ops(ops))
            results = (result for op in ops for result in op.results if result.type != TOKEN)
            used_later = [value for value in results if not inside.issuperset(self._users.get(value, ()))]
            self._compute(ops, used_later)

    def _compute(self, ops: list[Op], outputs: list[Value]) -> None:
        inner = list(code_runs.inner_ops(ops))
        # Device buffers are static, so one that is allocated inside the code exists around the whole run.
        hoisted = [op for op in inner if op.name in ALLOCS and self.on_device]
        self._block.extend(map(self.allocate, hoisted))
        values = [value for value in code_runs.free_values(ops) if value.type != TOKEN]
        values += [op.result for op in hoisted]
        name, main = code_runs.headline(ops)
        for op in rebuilt_views(ops, values, self.symbols, self.design.buffers):
            ops, values = [op, *ops], [*(value for value in values if value is not op.result), *op.operands]
        effects = code_runs.buffer_effects(ops, values)
        inputs = tuple(
            Operand(self.symbols.views[value], *effects.get(value, (True, True, False)))
            if value in self.symbols.views
            else self.scalar(value)
            for value in values
        )
        for value in outputs:
            if is_memref(value) and not self.host_only:
                message = (
                    f"a buffer that comes out of {value.op.name if value.op else 'code'} is not modelled here"
                )
                raise error("unsupported", message, value.location)
        results = tuple(self.design.register("r") for _ in outputs)
        self.data.update(zip(outputs, results, strict=True))
        code = lower_code(ops, values, outputs, link_with=self.link_with)
        compute = Compute(name, code, inputs, results, main.location)
        if not self.host_only:
            self.design.touches[compute] = touches_of(ops, dict(zip(values, inputs, strict=True)))
        self._block.append(compute)
        for op in inner:
            if op.name == "memref.dealloc" and op.operands[0].op in hoisted:
                self._block.append(Free(self.symbols.views[op.operands[0]].register, op.location))
        self._check_scope(compute, ops, values)

    def _check_scope(self, compute: Compute, ops: list[Op], values: list[Value]) -> None:
        for value, entry in zip(values, compute.inputs, strict=True):
            if not self.on_device or not isinstance(entry, Operand) or not (entry.reads or entry.writes):
                continue
            buffer = self.design.buffers[entry.view.buffers[0]]
            if self.herd is not None and (buffer.level == "L1" or buffer.initial):
                continue
            op = next(op for op in code_runs.inner_ops(ops) if value in op.operands or op is value.op)
            if self.herd is None:
                message = f"{op.name} works on {buffer.name} outside a herd, where there is no processor"
                hint = "move it into a herd; here it is executed, and costs no cycles"
            else:
                message = (
                    f"{op.name} works on {buffer.name}, which is in {buffer.level}; a core reaches only L1"
                )
                hint = "copy the data to an L1 buffer with a DMA"
            self.design.report(Diagnostic("warning", "scope", message, op.location, hint=hint))
            return
