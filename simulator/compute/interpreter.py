"""The reference evaluator: one instruction at a time, each resolved once into a function of the registers.

A register holds a Python int for an integer scalar, a NumPy scalar for a float, an array for a vector and a
Ref for a memref. Arrays in registers are never written to.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from herdsim.simulator.compute import arithmetic, contraction, lanes, memory
from herdsim.simulator.compute.arithmetic import Function
from herdsim.simulator.compute.fault import Fault
from herdsim.simulator.compute.memory import Caches, Ref
from herdsim.simulator.compute.work import NestSize, trips_left
from herdsim.simulator.program.code import (
    PURE,
    QUERIES,
    VIEWS,
    Block,
    Code,
    Contraction,
    CoreInstruction,
    ValueType,
)
from herdsim.simulator.program.dtypes import Array, bits, is_float, numpy_dtype
from herdsim.simulator.program.opcodes import ELEMENTWISE

Registers = list[Any]
Step = Callable[[Registers], None]
Loop = Callable[[Registers, range], None]
"""Runs some trips of a loop whose carried values are in its block's arguments."""

CLOCK = -1
MAX_WHILE_TRIPS = 5_000_000
_LONG_WHILE = 10_000

# Scalar integers spend most of their time in these, which Python does ten times quicker than NumPy.
_PYTHON: dict[str, Function] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "maxsi": max,
    "minsi": min,
    **{
        f"cmpi_{name}": ELEMENTWISE[f"cmpi_{name}"].function
        for name in ("eq", "ne", "slt", "sle", "sgt", "sge")
    },
}


def getter(registers: Sequence[int]) -> Callable[[Registers], tuple[Any, ...]]:
    if len(registers) > 1:
        return operator.itemgetter(*registers)
    return (lambda r: (r[registers[0]],)) if registers else lambda r: ()


def is_int(type: ValueType) -> bool:
    return type.kind == "scalar" and not is_float(type.dtype)


def to_register(type: ValueType) -> Function:
    """Brings a scalar or a vector from outside into the form that a register holds."""
    stored = numpy_dtype(type.dtype)
    if type.kind == "vector":
        return lambda value: np.asarray(value, stored)
    if is_float(type.dtype):
        return stored.type
    size = 1 << bits(type.dtype)
    half = size >> 1 if stored.kind == "i" else 0
    return lambda value: (int(value) + half) % size - half


def _trips(lower: int, upper: int, step: int) -> range:
    if step <= 0:
        raise Fault(
            "invalid-loop", f"the loop from {lower} to {upper} has the step {step}", "make it positive"
        )
    return range(lower, upper, step)


def check_shapes(name: str, spec: Contraction | None, refs: Sequence[Ref]) -> None:
    """Hold the operands of a matmul to its loops, or those of a copy to one shape."""
    shapes = [list(ref.shape) for ref in refs]
    if spec is None and shapes[0] != shapes[1]:
        raise Fault(
            "size-mismatch", f"{name} copies a memref of shape {shapes[0]} to one of shape {shapes[1]}"
        )
    if spec is not None:
        sizes = set(zip(spec.a + spec.b + spec.c, shapes[0] + shapes[1] + shapes[2], strict=True))
        if len(sizes) != len(dict(sizes)):
            raise Fault("size-mismatch", f"the shapes {', '.join(map(str, shapes))} do not fit {name}")


def _mover(targets: Sequence[int], values: Sequence[int]) -> Step:
    get = getter(values)

    def move(r: Registers) -> None:
        for target, value in zip(targets, get(r), strict=True):
            r[target] = value

    return move


class Interpreter:
    """Resolves blocks of one piece of code. `registers` is what they must start from."""

    def __init__(self, code: Code, kernels: Mapping[int, Any], caches: Caches, *, with_data: bool) -> None:
        self.types = code.types
        self.names = code.names
        self.registers: Registers = [None] * len(code.types) + [0]
        self.caches = caches
        self._kernels = kernels
        self._with_data = with_data

    def block(self, block: Block) -> Step:
        resolved = [(self._resolve(instruction), instruction.location) for instruction in block.body]
        locations = {step: location for step, location in resolved if step}
        steps = list(locations)

        def run(r: Registers) -> None:
            try:
                for step in steps:
                    step(r)
            except Fault as fault:
                fault.location = fault.location or locations[step]
                raise

        return run

    def _resolve(self, instruction: CoreInstruction) -> Step | None:
        opcode = instruction.opcode
        name = "pure" if opcode in PURE else "derived" if opcode in VIEWS or opcode in QUERIES else opcode
        return getattr(self, f"_{name}")(instruction)

    def _const(self, instruction: CoreInstruction) -> None:
        (result,), type = instruction.results, self.types[instruction.results[0]]
        value = arithmetic.literal(instruction.attributes, type.dtype, type.shape)[()]
        self.registers[result] = int(value) if is_int(type) else value

    def _global(self, instruction: CoreInstruction) -> None:
        (result,), type = instruction.results, self.types[instruction.results[0]]
        ref = memory.allocate(type.shape, type.dtype, self.names[result], with_data=self._with_data)
        if self._with_data:
            ref.array()[...] = arithmetic.literal(instruction.attributes, type.dtype, type.shape)
        self.registers[result] = ref

    def _pure(self, instruction: CoreInstruction) -> Step:
        (result,), operands = instruction.results, instruction.operands
        types = [self.types[operand] for operand in operands]
        function, get = lanes.function_of(instruction, self.types), getter(operands)
        if instruction.opcode in _PYTHON and is_int(types[0]) and numpy_dtype(types[0].dtype).kind == "i":
            (a, b), function, half = operands, _PYTHON[instruction.opcode], 1 << bits(types[0].dtype) - 1

            def step(r: Registers) -> None:
                r[result] = (function(r[a], r[b]) + half) % (half + half) - half

        elif any(map(is_int, (*types, self.types[result]))):
            typed = [numpy_dtype(t.dtype).type if is_int(t) else arithmetic.unchanged for t in types]
            finish = int if is_int(self.types[result]) else arithmetic.unchanged

            def step(r: Registers) -> None:
                r[result] = finish(function(*map(operator.call, typed, get(r))))

        else:

            def step(r: Registers) -> None:
                r[result] = function(*get(r))

        return step

    def _derived(self, instruction: CoreInstruction) -> Step:
        # The same operands give the same Ref again, so that what is cached for that Ref is found.
        (result,), get, known = instruction.results, getter(instruction.operands), self.caches.new()

        def step(r: Registers) -> None:
            key = get(r)
            value = known.get(key)
            if value is None:
                value = known.keep(key, memory.derive(instruction, self.types[result], key[0], key[1:]))
            r[result] = value

        return step

    def _alloc(self, instruction: CoreInstruction) -> Step:
        (result,), sizes = instruction.results, getter(instruction.operands)

        def step(r: Registers) -> None:
            ref = memory.allocate(
                sizes(r), self.types[result].dtype, self.names[result], with_data=self._with_data
            )
            r[result] = self.caches.admit(ref)

        return step

    def _load(self, instruction: CoreInstruction) -> Step:
        (result,), (memref, *rest), dims = instruction.results, instruction.operands, instruction.attributes
        type, indices = self.types[result], getter(rest)
        finish: Function = int if is_int(type) else arithmetic.unchanged
        if bits(type.dtype) % 8:  # The bits above it may be those of other lanes.
            finish = to_register(type)

        def scalar(r: Registers) -> None:
            ref = r[memref]
            r[result] = finish(ref.buffer.flat[_checked(ref, indices(r), "read")])

        def vector(r: Registers) -> None:
            r[result] = r[memref].window(indices(r), type.shape, dims, "read").copy()

        return scalar if type.kind == "scalar" else vector

    def _store(self, instruction: CoreInstruction) -> Step:
        (value, memref, *rest), dims = instruction.operands, instruction.attributes
        type, indices = self.types[value], getter(rest)

        def scalar(r: Registers) -> None:
            ref = r[memref]
            ref.buffer.flat[_checked(ref, indices(r), "written")] = r[value]

        def vector(r: Registers) -> None:
            r[memref].window(indices(r), type.shape, dims, "written")[...] = r[value]

        return scalar if type.kind == "scalar" else vector

    def _gather(self, instruction: CoreInstruction) -> Step:
        (result,), get = instruction.results, getter(instruction.operands)

        def step(r: Registers) -> None:
            other, mask, ref, *indices = get(r)
            r[result] = np.array(other)
            r[result][mask] = ref.buffer.flat[_active(ref, indices, mask, "read")]

        return step

    def _scatter(self, instruction: CoreInstruction) -> Step:
        get = getter(instruction.operands)

        def step(r: Registers) -> None:
            value, mask, ref, *indices = get(r)
            ref.buffer.flat[_active(ref, indices, mask, "written")] = value[mask]

        return step

    def _fill(self, instruction: CoreInstruction) -> Step:
        value, target = instruction.operands

        def step(r: Registers) -> None:
            r[target].array("written")[...] = r[value]

        return step

    def _copy(self, instruction: CoreInstruction) -> Step:
        source, target = instruction.operands

        def step(r: Registers) -> None:
            if r[source].shape != r[target].shape:
                check_shapes(instruction.attributes[0], None, (r[source], r[target]))
            r[target].array("written")[...] = r[source].array("read")

        return step

    def _matmul(self, instruction: CoreInstruction) -> Step:
        spec, get = Contraction(*instruction.attributes[:-1]), getter(instruction.operands)
        a_dtype, b_dtype, dtype = (self.types[operand].dtype for operand in instruction.operands)
        sums, add = contraction.products(spec, a_dtype, b_dtype, dtype), contraction.accumulation(dtype)
        known = self.caches.new()

        def arrays(a: Ref, b: Ref, c: Ref) -> tuple[Array, ...]:
            check_shapes(instruction.attributes[-1], spec, (a, b, c))
            return a.array("read"), b.array("read"), c.array("written")

        def step(r: Registers) -> None:
            key = get(r)
            a, b, c = known.get(key) or known.keep(key, arrays(*key))
            c[...] = add(c, sums(a, b))

        return step

    def _call(self, instruction: CoreInstruction) -> Step:
        kernel, get = self._kernels[id(instruction)], getter(instruction.operands)
        types = [self.types[result] for result in instruction.results]
        converters = [memory.ref_of if t.kind == "memref" else to_register(t) for t in types]

        def step(r: Registers) -> None:
            values = kernel.run(tuple([v.array() if type(v) is Ref else v for v in get(r)]))
            for result, convert, value in zip(instruction.results, converters, values, strict=False):
                r[result] = convert(value)

        return step

    _print = _call

    def _assert(self, instruction: CoreInstruction) -> Step:
        def step(r: Registers) -> None:
            if not r[instruction.operands[0]]:
                raise Fault.assertion(*instruction.attributes)

        return step

    def _structured(self, instruction: CoreInstruction) -> Step:
        return self.block(instruction.blocks[0])

    def _switch(self, instruction: CoreInstruction) -> Step:
        (selector,) = instruction.operands
        default, *others = [
            (self.block(b), _mover(instruction.results, b.yields)) for b in instruction.blocks
        ]
        cases = dict(zip(instruction.attributes, others, strict=True))

        def step(r: Registers) -> None:
            run, finish = cases.get(r[selector], default)
            run(r)
            finish(r)

        return step

    def _while(self, instruction: CoreInstruction) -> Step:
        before, after = instruction.blocks
        enter, again = _mover(before.args, instruction.operands), _mover(before.args, after.yields)
        proceed, leave = _mover(after.args, before.yields[1:]), _mover(instruction.results, before.yields[1:])
        test, body = self.block(before), self.block(after)

        def step(r: Registers) -> None:
            enter(r)
            for trip in range(MAX_WHILE_TRIPS):
                try:
                    test(r)
                    if not r[before.yields[0]]:
                        return leave(r)
                    proceed(r)
                    body(r)
                except Fault as fault:
                    fault.trips.append(f"on trip {trip + 1} of the loop at {instruction.location}")
                    raise
                again(r)
                if trip == _LONG_WHILE and (left := trips_left(instruction, r)) > MAX_WHILE_TRIPS:
                    message = (
                        f"the loop makes over {trip + left:,} trips, and the limit is {MAX_WHILE_TRIPS:,}"
                    )
                    raise Fault("limit", message, "check its bound")
            message = f"the loop has not ended after {MAX_WHILE_TRIPS} trips"
            raise Fault("limit", message, "check that the loop's body changes what its condition tests")

        return step

    def _for(self, instruction: CoreInstruction) -> Step:
        carried, bounds = instruction.blocks[0].args[1:], getter(instruction.operands[:3])
        enter, leave = _mover(carried, instruction.operands[3:]), _mover(instruction.results, carried)
        loop, size = self.loop(instruction), NestSize(instruction, self.registers)
        if not carried and size.is_small:
            return lambda r: loop(r, _trips(*bounds(r)))

        def step(r: Registers) -> None:
            if not size.is_small:
                size.check(r)
            enter(r)
            loop(r, _trips(*bounds(r)))
            leave(r)

        return step

    def loop(self, instruction: CoreInstruction) -> Loop:
        (block,), (lower, _, stride) = instruction.blocks, instruction.operands[:3]
        (index, *carried), body = block.args, self.block(block)
        again = _mover(carried, block.yields) if carried else None

        def run(r: Registers, trips: range) -> None:
            try:
                for r[index] in trips:
                    body(r)
                    if again:
                        again(r)
            except Fault as fault:
                trip = (r[index] - r[lower]) // r[stride] + 1
                fault.add_trip(instruction.location, trip, self.names[index], r[index])
                raise

        return run

    def _tick(self, instruction: CoreInstruction) -> Step:
        (cycles,), get = instruction.attributes, getter(instruction.operands)

        def step(r: Registers) -> None:
            r[CLOCK] += cycles(*get(r))

        return step

    def _repeat(self, instruction: CoreInstruction) -> Step:
        bounds, body = getter(instruction.operands[:3]), self.block(instruction.blocks[0])

        def step(r: Registers) -> None:
            trips = _trips(*bounds(r))
            if trips:
                start, r[CLOCK] = r[CLOCK], 0
                body(r)
                r[CLOCK] = start + r[CLOCK] * -((trips.start - trips.stop) // trips.step)

        return step


def _checked(ref: Ref, indices: Sequence[int], verb: str) -> int:
    address = ref.offset + sum(map(operator.mul, indices, ref.strides))
    if not 0 <= address < ref.buffer.flat.size:
        raise ref.out_of_bounds(indices, verb)
    return address


def _active(ref: Ref, indices: Sequence[Array], mask: Array, verb: str) -> Array:
    """The addresses of the lanes that a mask lets through."""
    indices = [index[mask] for index in indices]
    addresses = ref.address(indices) + np.zeros(np.count_nonzero(mask), np.int64)
    outside = np.flatnonzero((addresses < 0) | (addresses >= ref.buffer.flat.size))
    if outside.size:
        raise ref.out_of_bounds([int(index[outside[0]]) for index in indices], verb)
    return addresses
