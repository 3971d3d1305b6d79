"""Finds the faults of core code that need no data, for a timing-only run.

It goes through the code once, with an array axis for each loop, and computes only what follows from loop indices,
constants and integer inputs. It reports a fault only on a trip that certainly runs. Of a long loop it takes the first
and the last trips, which is where an index that steps evenly leaves its buffer. A `while` is followed trip by trip,
for only so long.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from herdsim.simulator.compute import flow, interpreter, lanes, memory, trips
from herdsim.simulator.compute.fault import Fault
from herdsim.simulator.compute.memory import Buffer, Ref, Shape
from herdsim.simulator.program.code import PURE, QUERIES, VIEWS, Block, Code, Contraction, CoreInstruction
from herdsim.simulator.program.dtypes import Array, numpy_dtype
from herdsim.simulator.program.opcodes import DIVISIONS

_MOST_POINTS = 1 << 16
_MOST_REHEARSALS = 512
_MOST_WHILE_TRIPS = 4096
# For each access, the position of its memref among its operands, and what it does.
_ACCESSES = {"load": (0, "read"), "store": (1, "written"), "gather": (2, "read"), "scatter": (2, "written")}
_MAY_FAULT = frozenset({*_ACCESSES, *DIVISIONS, *VIEWS, "assert", "copy", "matmul"})


class _Loop(NamedTuple):
    instruction: CoreInstruction
    trip: Array
    counter: Array


def _blank(count: int, dtype: str, name: str) -> Buffer:
    """A buffer that is never touched, so that the system gives it no memory."""
    return Buffer(np.empty(count, numpy_dtype(dtype)), name)


class Rehearsals:
    """`needed` says whether the code has anything to check. `inputs` are the scalars that its checks depend on."""

    def __init__(self, code: Code) -> None:
        self._code = code
        risky = [i for i in code.block.walk() if i.opcode in _MAY_FAULT]
        tested = [i.operands[-1] for i in risky if i.opcode == "assert" or i.opcode in DIVISIONS]
        self.needed = any(i.opcode not in ("copy", "matmul") for i in risky) or not all(
            t.is_static for t in code.types
        )
        if self.needed:
            self._wanted = flow.addressing(code.block.body) | flow.reachable(
                tested, flow.sources(code.block.body)
            )
            args = enumerate(code.block.args)
            self.inputs = [i for i, r in args if r in self._wanted and interpreter.is_int(code.types[r])]
        self._seen: set[object] = set()
        self._skipped = 0
        self._while_trips = iter(range(_MOST_WHILE_TRIPS))

    def check(self, scalars: tuple[int | None, ...], memrefs: tuple[tuple[Shape, Shape], ...]) -> None:
        """Takes the `inputs`, and the shape and the strides in bytes of each memref.

        Code that meets very many different inputs is checked for fewer and fewer of them.
        """
        if (scalars, memrefs) in self._seen:
            return
        self._skipped += 1
        if self._skipped <= len(self._seen) - _MOST_REHEARSALS:
            return
        self._seen.add((scalars, memrefs))
        self._skipped = 0
        code = self._code
        walk = _Walk(code, self._wanted, self._while_trips)
        for position, value in zip(self.inputs, scalars, strict=True):
            if value is not None:
                register = code.block.args[position]
                type = code.types[register]
                walk.values[register] = trips.lifted(interpreter.to_register(type)(value), type, walk.depth)
        registers = [r for r in code.block.args if code.types[r].kind == "memref"]
        for register, (shape, steps) in zip(registers, memrefs, strict=False):
            dtype = code.types[register].dtype
            strides = tuple(step // numpy_dtype(dtype).itemsize for step in steps)
            low, high = memory.extent(shape, strides)
            buffer = _blank(high - low + 1 if all(shape) else 0, dtype, code.names[register])
            walk.values[register] = Ref(buffer, -low, shape, strides)
        try:
            with np.errstate(all="ignore"):
                walk.block(code.block, np.ones((1,) * walk.depth, np.bool_))
        except Fault as fault:
            raise fault.as_error() from None


class _Walk:
    """A register that is not known is None. `runs` says on which trips of the loops around it a block runs."""

    def __init__(self, code: Code, wanted: set[int], while_trips: Iterator[int]) -> None:
        """Every trip of a `while` takes one of `while_trips`, which all the walks of the code share."""
        self._code, self._wanted, self._while_trips = code, wanted, while_trips
        self.depth = trips.depth_of(code.block.body)
        self.values: dict[int, Any] = {}
        self._loops: list[_Loop] = []

    def block(self, block: Block, runs: Array) -> None:
        for instruction in block.body if runs.any() else ():
            values = [self.values.get(operand) for operand in instruction.operands]
            try:
                if instruction.blocks:
                    self._control(instruction, values, runs)
                else:
                    self._check(instruction, values, runs)
                    self._compute(instruction, values)
            except Fault as fault:
                if fault.location is None and not fault.trips:
                    self._place(fault, instruction, runs)
                raise

    def _control(self, instruction: CoreInstruction, values: list[Any], runs: Array) -> None:
        opcode, results, _, cases, blocks, _ = instruction
        if opcode == "structured":
            self.block(blocks[0], runs)
        elif opcode == "for" and all(value is not None for value in values[:3]):
            self._loop(instruction, values, runs)
        elif opcode == "while":
            self._while(instruction, values, runs)
        elif opcode == "switch" and values[0] is not None:
            arms = [~np.isin(values[0], cases), *(values[0] == case for case in cases)]
            for block, taken in zip(blocks, arms, strict=True):
                self.block(block, runs & taken)
                if taken.all():
                    self.values.update(zip(results, map(self.values.get, block.yields), strict=True))

    def _loop(self, instruction: CoreInstruction, values: list[Any], runs: Array) -> None:
        (block,), (lower, upper, step) = instruction.blocks, (x.astype(np.int64) for x in values[:3])
        counts = np.where(step > 0, np.maximum(-((lower - upper) // np.maximum(step, 1)), 0), 0)
        longest, axis = int(counts.max()), len(self._loops)
        room = _MOST_POINTS // np.prod([loop.trip.size for loop in self._loops], dtype=int)
        # The loops inside need their share of the points.
        half = max(int(room ** (1 / trips.depth_of([instruction]))) // 2, 1)
        taken = [range(longest)] if longest <= 2 * half else [range(half), range(longest - half, longest)]
        if not longest or not room:
            return
        trip = np.concatenate([trips.counter(part, axis, self.depth) for part in taken], axis)
        index, (counter, *carried) = lower + step * trip, block.args
        self.values[counter] = index.astype(numpy_dtype(self._code.types[counter].dtype))
        for register, after, start in zip(carried, block.yields, values[3:], strict=True):
            self.values[register] = self._stepping(block, register, after, start, trip)
        self._loops.append(_Loop(instruction, trip, index))
        self.block(block, runs & (trip < counts))
        self._loops.pop()

    def _while(self, instruction: CoreInstruction, values: list[Any], runs: Array) -> None:
        test, body = instruction.blocks
        made = [result for inner in instruction.walk() for result in inner.results]
        for trip, _ in enumerate(self._while_trips, 1):
            # What the last trip worked out may be unknown on this one.
            self.values.update(dict.fromkeys(made))
            self.values.update(zip(test.args, values, strict=True))
            try:
                self.block(test, runs)
                goes_on, *passed = map(self.values.get, test.yields)
                if goes_on is None or not (runs := runs & goes_on).any():
                    return
                self.values.update(zip(body.args, passed, strict=True))
                self.block(body, runs)
            except Fault as fault:
                where = f"on trip {trip} of the loop at {instruction.location}"
                fault.trips.insert(len(fault.trips) - len(self._loops), where)
                raise
            values = [self.values.get(register) for register in body.yields]

    def _stepping(self, block: Block, register: int, after: int, start: Any, trip: Array) -> Any:
        """The values of a carried index that goes up by a known step, as a pointer does."""
        add = next((i for i in block.body if i.results == (after,) and i.opcode == "addi"), None)
        if (
            add is None
            or register not in add.operands
            or self._code.types[register] != ("scalar", "index", ())
        ):
            return None
        other = add.operands[add.operands[0] == register]
        step = None if other in block.args else self.values.get(other)
        return None if start is None or step is None else start + step * trip

    def _compute(self, instruction: CoreInstruction, values: list[Any]) -> None:
        opcode, results = instruction.opcode, instruction.results
        if len(results) != 1 or results[0] not in self._wanted or any(value is None for value in values):
            return
        type, name = self._code.types[results[0]], self._code.names[results[0]]
        value: Any = None
        if opcode == "const":
            value = trips.constant(instruction, type, self.depth)
        elif opcode in ("alloc", "global"):
            shape: Any = tuple(map(trips.uniform, values)) if opcode == "alloc" else type.shape
            if None not in shape:
                size = memory.allocate(shape, type.dtype, name, with_data=False).array().size
                value = Ref(_blank(size, type.dtype, name), 0, shape, memory.row_major(shape))
        elif opcode in VIEWS or opcode in QUERIES:
            value = trips.derived(instruction, type, values, self.depth)
        elif (
            opcode in PURE
            and type.size * np.prod([loop.trip.size for loop in self._loops]) <= _MOST_POINTS << 6
        ):
            try:
                value = np.asarray(lanes.function_of(instruction, self._code.types)(*values))
            except Fault:  # It would fail only on trips that do not run.
                value = None
        self.values[results[0]] = value

    def _check(self, instruction: CoreInstruction, values: list[Any], runs: Array) -> None:
        opcode, attributes = instruction.opcode, instruction.attributes
        if opcode in _ACCESSES:
            self._check_access(instruction, values, runs)
        elif (opcode == "assert" or opcode in DIVISIONS) and values[-1] is not None:
            fails = runs & (values[-1] == 0).any(tuple(range(self.depth, values[-1].ndim)))
            if fails.any():
                fault = Fault.assertion(*attributes) if opcode == "assert" else Fault.division_by_zero()
                raise self._place(fault, instruction, fails)
        elif opcode in ("copy", "matmul") and all(value is not None for value in values):
            spec = Contraction(*attributes[:-1]) if opcode == "matmul" else None
            interpreter.check_shapes(attributes[-1], spec, values)
        if opcode in ("fill", "copy", "matmul"):
            for position, ref in enumerate(values):
                if isinstance(ref, Ref) and all(ref.shape):
                    verb, origin = (
                        "written" if position == len(values) - 1 else "read",
                        [runs * 0] * len(ref.shape),
                    )
                    self._check_ends(instruction, ref, origin, ref.shape, range(len(ref.shape)), verb, runs)

    def _check_access(self, instruction: CoreInstruction, values: list[Any], runs: Array) -> None:
        position, verb = _ACCESSES[instruction.opcode]
        ref, *indices = values[position:]
        shape = self._code.types[(instruction.results or instruction.operands)[0]].shape
        if ref is None or any(index is None for index in indices):
            return
        if instruction.opcode in ("load", "store"):
            self._check_ends(instruction, ref, indices, shape, instruction.attributes, verb, runs)
        elif values[1] is not None:
            addresses = sum(trips.address_terms(ref, indices, shape, None, self.depth))
            active = runs.reshape(runs.shape + (1,) * len(shape)) & values[1]
            self._check_addresses(instruction, ref, indices, addresses, verb, active)

    def _check_ends(
        self,
        instruction: CoreInstruction,
        ref: Ref,
        indices: list[Array],
        shape: Shape,
        dims: Sequence[int],
        verb: str,
        runs: Array,
    ) -> None:
        """The first and the last lane of an access that runs along `dims`."""
        first = [index.astype(np.int64) for index in indices]
        last = list(first)
        for size, dim in zip(shape, dims, strict=True):
            if dim >= 0:
                last[dim] = last[dim] + size - 1
        for end in (first, last) if shape else (first,):
            self._check_addresses(instruction, ref, end, ref.address(end), verb, runs)

    def _check_addresses(
        self,
        instruction: CoreInstruction,
        ref: Ref,
        indices: list[Array],
        addresses: Any,
        verb: str,
        runs: Array,
    ) -> None:
        outside = runs & ((addresses < 0) | (addresses >= ref.buffer.flat.size))
        if outside.any():
            there = Ref(ref.buffer, _first(ref.offset, outside), ref.shape, ref.strides)
            fault = there.out_of_bounds([_first(index, outside) for index in indices], verb)
            raise self._place(fault, instruction, outside)

    def _place(self, fault: Fault, instruction: CoreInstruction, fails: Array) -> Fault:
        fault.location = instruction.location
        for loop, trip, index in reversed(self._loops):
            name = self._code.names[loop.blocks[0].args[0]]
            fault.add_trip(loop.location, _first(trip, fails) + 1, name, _first(index, fails))
        return fault


def _first(value: Any, fails: Array) -> int:
    """A value on the first trip, and in the first lane, that fails."""
    point = np.unravel_index(np.argmax(fails), fails.shape)
    return int(
        np.asarray(value)[tuple(min(at, size - 1) for at, size in zip(point, np.shape(value), strict=False))]
    )
