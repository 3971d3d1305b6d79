"""Goes through a loop nest once, with an array axis for each loop, and builds its dataflow graph.

Whatever follows from loop indices and constants is computed now. Both sides of a branch that differs from
trip to trip are evaluated, and the results selected.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from herdsim.simulator.compute import arithmetic, contraction, lanes, trips
from herdsim.simulator.compute.fault import Fault
from herdsim.simulator.compute.interpreter import CLOCK, Step, is_int
from herdsim.simulator.compute.loops import recurrence
from herdsim.simulator.compute.loops.cells import Cell, Refused, check_independent
from herdsim.simulator.compute.loops.graph import Node, Schedule, apply
from herdsim.simulator.compute.loops.recurrence import Axis, Carried
from herdsim.simulator.compute.memory import Buffer, Ref, Shape
from herdsim.simulator.program.code import (
    PURE,
    QUERIES,
    VIEWS,
    Block,
    Contraction,
    CoreInstruction,
    ValueType,
)
from herdsim.simulator.program.dtypes import Array, is_float
from herdsim.simulator.program.opcodes import DIVISIONS

PLANNABLE = PURE | VIEWS | QUERIES | {"load", "store", "gather", "scatter", "for", "switch", "structured"}
PLANNABLE |= {"tick", "repeat"}

MAX_ELEMENTS = 1 << 19


class TooLarge(Exception):
    """The nest's arrays would be `factor` times too large."""

    def __init__(self, elements: int) -> None:
        self.factor = math.ceil(elements / MAX_ELEMENTS)


class NestPlan(NamedTuple):
    """The schedule takes the cells, the searched buffers and the inputs, and gives the stores, the
    results, and last the time that has passed.

    A buffer is searched if it is read at addresses that only the data or a mask can settle.
    """

    schedule: Schedule
    cells: list[Cell]
    searched: list[int]
    inputs: list[tuple[int, ValueType]]
    results: list[tuple[int, ValueType]]
    depth: int

    def bind(self, fixed: Sequence[Any]) -> Step:
        memory = [cell.bind(fixed[cell.source].buffer) for cell in self.cells]
        memory += [fixed[source].buffer for source in self.searched]
        writers = [cell.writer(fixed[cell.source].buffer) for cell in self.cells if cell.written]
        run, inputs, results, depth = self.schedule.run, self.inputs, self.results, self.depth

        def execute(r: list[Any]) -> None:
            values = run(memory + [trips.lifted(r[register], type, depth) for register, type in inputs])
            for (register, type), value in zip(results, values[len(writers) :], strict=False):
                r[register] = int(value.item()) if is_int(type) else value.reshape(type.shape).copy()[()]
            for (write, index), value in zip(writers, values, strict=False):
                write(index, value)
            r[CLOCK] += values[-1]

        return execute


class _Scope:
    """The cells that one loop's body has touched so far."""

    def __init__(self, axis: Axis) -> None:
        self.axis = axis
        self.values: dict[Cell, Any] = {}
        self.carried: dict[Cell, tuple[Node, Any]] = {}
        self.written: dict[Cell, None] = {}


def _with_lanes(value: Any, shape: Shape) -> Any:
    return apply(lambda x: x.reshape(x.shape + (1,) * len(shape)), value) if shape else value


def _both(a: Any, b: Any) -> Any:
    """The lanes and trips that two masks let through. None lets all through."""
    mask = b if a is None else a if b is None else apply(np.logical_and, a, b)
    return None if trips.uniform(mask) else mask


class Planner:
    def __init__(
        self,
        loop: CoreInstruction,
        types: Sequence[ValueType],
        constants: Mapping[int, Any],
        inputs: Sequence[int],
    ) -> None:
        self._loop = loop
        self._types = types
        self._depth = trips.depth_of([loop])
        self._inputs = {register: Node() for register in inputs}
        self._values: dict[int, Any] = {
            r: trips.lifted(v, types[r], self._depth) for r, v in constants.items()
        }
        self._values |= self._inputs
        self._sources: dict[Buffer, int] = {}
        self._cells: dict[Any, Cell] = {}
        self._searched: dict[Buffer, Node] = {}
        self._scopes = [_Scope(Axis(-1, 1))]
        self._may_fault: list[Any] = []
        self._mask: Any = None
        self._points = 1
        self._repeats: Any = np.ones((1,) * self._depth, np.int64)
        self._clock: Any = 0

    def plan(self, fixed: Mapping[int, Any], span: range) -> NestPlan:
        for source, (register, value) in enumerate(fixed.items()):
            if isinstance(value, Ref):
                self._sources.setdefault(value.buffer, source)
                self._values[register] = value
            else:
                self._values[register] = trips.lifted(value, self._types[register], self._depth)
        carried = self._loop.blocks[0].args[1:]
        finals = self._trips(self._loop.blocks[0], span, [self._values[register] for register in carried])
        cells = list(self._cells.values())
        check_independent(cells, list(self._searched))
        for cell in cells:
            cell.close()
        leaves = [*(cell.leaf for cell in cells), *self._searched.values(), *self._inputs.values()]
        stores = [self._scopes[0].values[cell] for cell in cells if cell.written]
        return NestPlan(
            Schedule(leaves, [*stores, *finals, *self._may_fault, self._clock]),
            cells,
            [self._sources[buffer] for buffer in self._searched],
            [(register, self._types[register]) for register in self._inputs],
            [(register, self._types[register]) for register in carried],
            self._depth,
        )

    def _block(self, block: Block) -> list[Any]:
        for instruction in block.body:
            opcode, results, operands, _, _, _ = instruction
            types = [self._types[register] for register in results + operands]
            self._check_size(max((t.size for t in types if t.kind == "vector"), default=1))
            name = "pure" if opcode in PURE else "derived" if opcode in VIEWS | QUERIES else opcode
            handler: Callable[..., Sequence[Any]] = getattr(self, f"_{name}")
            values = handler(instruction, *(self._values[operand] for operand in operands))
            self._values.update(zip(results, values, strict=True))
        return [self._values[register] for register in block.yields]

    def _check_size(self, lanes: int) -> None:
        if self._points * lanes > MAX_ELEMENTS:
            raise TooLarge(self._points * lanes)

    def _pure(self, instruction: CoreInstruction, *operands: Any) -> list[Any]:
        opcode, dtype = instruction.opcode, self._types[instruction.results[0]].dtype
        # These two are split, so that the half that does not depend on the accumulator is done once.
        if opcode == "fma":
            product = apply(lambda a, b: arithmetic.widen(a) * arithmetic.widen(b), *operands[:2])
            return [apply(recurrence.fused_add(dtype), operands[2], product, tag=("fused", dtype))]
        if opcode == "contract":
            spec = Contraction(*instruction.attributes)
            a, b = (self._types[register].dtype for register in instruction.operands[:2])
            sums = apply(
                contraction.products(spec, a, b, dtype), *operands[:2], tag=("products", spec, a, b, dtype)
            )
            plain = contraction.accumulator_of(dtype) == dtype
            tag = ("addf" if is_float(dtype) else "addi", dtype) if plain else ("",)
            return [apply(contraction.accumulation(dtype), operands[2], sums, tag=tag)]
        value = apply(lanes.function_of(instruction, self._types), *operands, tag=(opcode, dtype))
        if opcode in DIVISIONS or opcode == "pick":
            self._may_fault += [value] * isinstance(value, Node)
        return [value]

    def _derived(self, instruction: CoreInstruction, *operands: Any) -> list[Any]:
        value = trips.derived(instruction, self._types[instruction.results[0]], operands, self._depth)
        if value is None:
            raise Refused
        return [value]

    def _structured(self, instruction: CoreInstruction, *_: Any) -> list[Any]:
        return self._block(instruction.blocks[0])

    def _switch(self, instruction: CoreInstruction, selector: Any) -> list[Any]:
        cases, (default, *others) = instruction.attributes, instruction.blocks
        if (known := trips.uniform(selector)) is not None:
            return self._block(dict(zip(cases, others, strict=True)).get(known, default))
        types = [self._types[result] for result in instruction.results]
        if any(type.kind == "memref" for type in types):
            raise Refused
        outer = self._mask
        self._mask = _both(outer, apply(lambda x: ~np.isin(x, cases), selector))
        results = self._block(default)
        for case, block in dict(zip(cases, others, strict=True)).items():
            taken = apply(lambda x, case=case: x == case, selector)
            self._mask = _both(outer, taken)
            choices = zip(types, self._block(block), results, strict=True)
            results = [apply(np.where, _with_lanes(taken, t.shape), new, old) for t, new, old in choices]
        self._mask = outer
        return results

    def _for(self, instruction: CoreInstruction, *operands: Any) -> Sequence[Any]:
        span = trips.range_of(operands[:3])
        if span is None:
            raise Refused
        return self._trips(instruction.blocks[0], span, operands[3:]) if span else operands[3:]

    def _tick(self, instruction: CoreInstruction, *operands: Any) -> list[Any]:
        known = [trips.uniform(operand) for operand in operands]
        if None in known:
            raise Refused
        price, points = instruction.attributes[0](*known), self._points
        counts = self._repeats if self._mask is None else apply(np.multiply, self._repeats, self._mask)
        time = apply(lambda x: price * int(x.sum()) * (points // x.size), counts)
        self._clock = apply(operator.add, self._clock, time)
        return []

    def _repeat(self, instruction: CoreInstruction, *bounds: Any) -> list[Any]:
        if any(isinstance(bound, Node) for bound in bounds) or bounds[2].min() <= 0:
            raise Refused
        lower, upper, step = (bound.astype(np.int64) for bound in bounds)
        count, outer = np.maximum(-((lower - upper) // step), 0), self._repeats
        if int(count.max()) * int(outer.max()) * MAX_ELEMENTS >= 1 << 62:
            raise Refused
        self._repeats = outer * count
        self._block(instruction.blocks[0])
        self._repeats = outer
        return []

    def _trips(self, block: Block, span: range, starts: Sequence[Any]) -> list[Any]:
        """Evaluate a loop that has at least one trip, and return its results."""
        if any(isinstance(start, Ref) for start in starts):
            raise Refused
        axis = Axis(len(self._scopes) - 1, len(span))
        self._points *= axis.trips
        self._check_size(1)
        index, *registers = block.args
        self._values[index] = trips.counter(span, axis.number, self._depth, self._types[index].dtype)
        befores = [Node() for _ in registers]
        for position, register in enumerate(registers):
            counted = self._counted(block, position, starts[position], axis)
            self._values[register] = befores[position] if counted is None else counted
        scope = _Scope(axis)
        self._scopes.append(scope)
        carried = [Carried(*parts) for parts in zip(befores, starts, self._block(block), strict=True)]
        self._scopes.pop()
        self._points //= axis.trips

        carried += [Carried(*scope.carried[cell], scope.values[cell]) for cell in scope.carried]
        finals = recurrence.resolve(axis, carried)
        of_cells = dict(zip(scope.carried, finals[len(registers) :], strict=True))
        for cell in scope.written:
            value = scope.values[cell]
            self._write(cell, of_cells.get(cell, value if cell.shape[axis.number] > 1 else axis.last(value)))
        return finals[: len(registers)]

    def _counted(self, block: Block, position: int, start: Any, axis: Axis) -> Array | None:
        """The values of a carried index that goes up by a known step, as a pointer does."""
        register, after = block.args[position + 1], block.yields[position]
        add = next((i for i in block.body if i.results == (after,) and i.opcode == "addi"), None)
        if add is None or register not in add.operands or self._types[register] != ("scalar", "index", ()):
            return None
        other = add.operands[add.operands[0] == register]
        step = None if other in block.args else self._values.get(other)
        if isinstance(start, np.ndarray) and isinstance(step, np.ndarray):
            return start + step * trips.counter(range(axis.trips), axis.number, self._depth)
        return None

    def _read(self, cell: Cell, level: int) -> Any:
        scope = self._scopes[level]
        if cell not in scope.values:
            value = self._read(cell, level - 1) if level else cell.initial
            if scope.axis.trips > 1 and cell.shape[scope.axis.number] == 1:
                scope.carried[cell] = Node(), value
                value = scope.carried[cell][0]
            scope.values[cell] = value
        return scope.values[cell]

    def _write(self, cell: Cell, value: Any) -> None:
        cell.written = True
        self._scopes[-1].values[cell] = value
        self._scopes[-1].written[cell] = None

    def _cell(self, ref: Ref, indices: Sequence[Any], shape: Shape, dims: Shape | None) -> Cell | None:
        """The cell of an access whose addresses are known and inside the buffer."""
        if ref.buffer not in self._sources:
            raise Refused
        if any(isinstance(index, Node) for index in indices):
            return None
        terms = trips.address_terms(ref, indices, shape, dims, self._depth)
        cell = Cell(self._sources[ref.buffer], ref.buffer, terms, self._depth, shape)
        return self._cells.setdefault(cell.key, cell) if cell.in_bounds else None

    def _active(self, shape: Shape, mask: Any) -> Any:
        return _both(None if self._mask is None else _with_lanes(self._mask, shape), mask)

    def _fetch(self, ref: Ref, indices: Sequence[Any], shape: Shape, dims: Shape | None, mask: Any) -> Any:
        cell = self._cell(ref, indices, shape, dims)
        if cell is not None:
            return self._read(cell, len(self._scopes) - 1)
        depth, strides, sizes = self._depth, ref.strides, ref.shape

        def search(buffer: Buffer, active: Any, offset: Any, *indices: Array) -> Array:
            terms = trips.address_terms(Ref(buffer, offset, sizes, strides), indices, shape, dims, depth)
            addresses = sum(terms, np.zeros((1,) * depth + shape, np.int64))
            addresses = addresses if active is None else np.where(active, addresses, 0)
            if addresses.min() < 0 or addresses.max() >= buffer.flat.size:
                raise Fault("out-of-bounds", "")
            return buffer.flat[addresses]

        buffer = self._searched.setdefault(ref.buffer, Node())
        self._may_fault.append(Node(search, buffer, self._active(shape, mask), ref.offset, *indices))
        return self._may_fault[-1]

    def _put(self, value: Any, cell: Cell | None, shape: Shape, mask: Any) -> list[Any]:
        if cell is None:
            raise Refused
        active = self._active(shape, mask)
        if active is not None:
            value = apply(np.where, active, value, self._read(cell, len(self._scopes) - 1))
        self._write(cell, value)
        return []

    def _load(self, instruction: CoreInstruction, ref: Ref, *indices: Any) -> list[Any]:
        shape = self._types[instruction.results[0]].shape
        return [self._fetch(ref, indices, shape, instruction.attributes, None)]

    def _gather(
        self, instruction: CoreInstruction, other: Any, mask: Any, ref: Ref, *indices: Any
    ) -> list[Any]:
        value = self._fetch(ref, indices, self._types[instruction.results[0]].shape, None, mask)
        return [value if trips.uniform(mask) else apply(np.where, mask, value, other)]

    def _store(self, instruction: CoreInstruction, value: Any, ref: Ref, *indices: Any) -> list[Any]:
        shape = self._types[instruction.operands[0]].shape
        return self._put(value, self._cell(ref, indices, shape, instruction.attributes), shape, None)

    def _scatter(
        self, instruction: CoreInstruction, value: Any, mask: Any, ref: Ref, *indices: Any
    ) -> list[Any]:
        shape = self._types[instruction.operands[0]].shape
        return self._put(value, self._cell(ref, indices, shape, None), shape, mask)
