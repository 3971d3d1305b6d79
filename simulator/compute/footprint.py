"""Which elements of its arguments a piece of code computes on before writing them, and which it writes.

A false alarm is worse than a miss. So data that is only moved is not needed, a read that may not happen is
not needed, and a write that may happen counts as written.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from herdsim.simulator.compute import flow, lanes, memory, trips
from herdsim.simulator.compute.fault import Fault
from herdsim.simulator.compute.interpreter import getter, is_int
from herdsim.simulator.compute.memory import Buffer, Caches, Ref
from herdsim.simulator.diagnostics import UNKNOWN, Location
from herdsim.simulator.program.code import PURE, QUERIES, VIEWS, Block, Code, CoreInstruction
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.opcodes import CASTS, ELEMENTWISE

_MAX_ADDRESSES = 1 << 22
_NEVER = 1 << 62
_MOVES = CASTS | {"broadcast", "reshape", "repack"}


class Footprint(NamedTuple):
    """`needed` and `written` are None, True for all, or a mask of the argument's shape.

    If compiled C++ needs some, `locate` gives its line that reads the first element of a mask.
    """

    index: int  # type: ignore[assignment]
    needed: Array | bool | None
    written: Array | bool | None
    location: Location
    locate: Callable[[Array], Location] | None = None


class _Access(NamedTuple):
    """`terms` sum to its addresses, or are None for the whole buffer. `time` orders it among the others."""

    buffer: Buffer
    writes: bool
    terms: list[Any] | None
    time: Any
    location: Location


def _computed_on(code: Code) -> set[int]:
    """The registers whose every lane goes into an address, a decision, or arithmetic whose result is kept."""
    used: list[int] = []
    kept = list(code.block.yields)
    moves: dict[int, list[int]] = defaultdict(list)
    arithmetic: dict[int, tuple[int, ...]] = {}
    for instruction in code.block.walk():
        opcode, results, operands, attributes, _, _ = instruction
        used += flow.deciders(instruction)
        for target, value in flow.handovers(instruction):
            moves[target].append(value)
        keeps_all = opcode == "shuffle" and len(set(attributes)) == sum(code.types[r].size for r in operands)
        if opcode in _MOVES or keeps_all:
            moves[results[0]] += operands
        elif opcode in ("store", "fill"):
            kept.append(operands[0])
            used += operands[1:]
        elif opcode in ("load", "call", "assert") or opcode in VIEWS:
            used += operands
        elif opcode in ELEMENTWISE or opcode in ("reduce", "contract"):
            arithmetic[results[0]] = operands[:1] if opcode == "select" else operands
    for result in flow.reachable(kept + used, {**moves, **arithmetic}):
        used += arithmetic.get(result, ())
    return flow.reachable(used, moves)


class Footprints:
    def __init__(self, code: Code, kernels: Mapping[int, Any], caches: Caches) -> None:
        self.code = code
        self.kernels = kernels
        self.used = _computed_on(code)
        self.addressing = flow.addressing(code.block.body)
        operands = [r for i in code.block.walk() if i.opcode == "call" for r in i.operands]
        memrefs = [r for r in operands if code.types[r].kind == "memref"]
        self.addressing |= flow.reachable(memrefs, flow.sources(code.block.body))
        self._inputs = [
            i
            for i, r in enumerate(code.block.args)
            if code.types[r].kind == "memref" or (r in self.addressing and is_int(code.types[r]))
        ]
        self._key = getter(self._inputs)
        self._by_identity = caches.new()
        self._by_geometry = memory.Cache()

    def of(self, values: list[Any]) -> list[Footprint]:
        key = self._key(values)
        found = self._by_identity.get(key)
        if found is None:
            shape = memory.geometry(key)
            found = self._by_geometry.get(shape) or self._by_geometry.keep(shape, self._find(values))
            self._by_identity.keep(key, found)
        return found

    @np.errstate(all="ignore")
    def _find(self, values: list[Any]) -> list[Footprint]:
        walk = _Walk(self, {self.code.block.args[i]: values[i] for i in self._inputs})
        accesses, _ = walk.block(self.code.block, 0, 1, True)
        own: dict[Buffer, list[_Access]] = {}
        for access in accesses:
            own.setdefault(access.buffer, []).append(access)
        written = {access.buffer for access in accesses if access.writes}
        refs = ((i, ref) for i, ref in enumerate(values) if isinstance(ref, Ref))
        return [_summary(i, ref, own.get(ref.buffer, ()), written) for i, ref in refs]


class _Walk:
    """Goes through the code once, with an axis for each loop. A register that is not known is None."""

    def __init__(self, owner: Footprints, inputs: dict[int, Any]) -> None:
        self.owner = owner
        self.types = owner.code.types
        self.depth = trips.depth_of(owner.code.block.body)
        self.buffers = [value.buffer for value in inputs.values() if isinstance(value, Ref)]
        self.values: dict[int, Any] = {
            r: value if isinstance(value, Ref) else trips.lifted(value, self.types[r], self.depth)
            for r, value in inputs.items()
        }
        self.local: set[int] = set()

    def block(self, block: Block, level: int, points: int, certain: bool) -> tuple[list[_Access], int]:
        """The accesses of one pass through a block, timed from its start, and how long it lasts."""
        accesses: list[_Access] = []
        now = 0
        for instruction in block.body:
            values = [self.values.get(operand) for operand in instruction.operands]
            if instruction.blocks:
                found, duration = self._control(instruction, values, level, points, certain)
            else:
                found, duration = self._plain(instruction, values), 2
            accesses += [a._replace(time=a.time + now) for a in found if certain or a.writes]
            now += duration
        return accesses, now

    def _control(
        self, instruction: CoreInstruction, values: list[Any], level: int, points: int, certain: bool
    ) -> tuple[list[_Access], int]:
        opcode, blocks = instruction.opcode, instruction.blocks
        span = trips.range_of(values[:3]) if opcode == "for" else None
        if span is not None and not span:
            return [], 0
        if span is not None and points * len(span) <= _MAX_ADDRESSES << 16 and len(span) <= _MAX_ADDRESSES:
            index = blocks[0].args[0]
            self.values[index] = trips.counter(span, level, self.depth, self.types[index].dtype)
            found, duration = self.block(blocks[0], level + 1, points * len(span), certain)
            starts = trips.counter(range(len(span)), level, self.depth) * duration
            timed = [a._replace(time=a.time + starts) if _varies(a, level) else a for a in found]
            return timed, duration * len(span)
        selector = trips.uniform(values[0]) if opcode == "switch" else None
        if selector is not None or opcode == "structured":
            cases = instruction.attributes if opcode == "switch" else ()
            taken = blocks[cases.index(selector) + 1 if selector in cases else 0]
            result = self.block(taken, level, points, certain)
            self.values.update(zip(instruction.results, map(self.values.get, taken.yields), strict=True))
            return result
        found = [a for block in blocks for a in self.block(block, level, points, False)[0]]
        return [a._replace(time=0) for a in found], 1

    def _plain(self, instruction: CoreInstruction, values: list[Any]) -> list[_Access]:
        opcode, results, operands, dims, _, _ = instruction
        if opcode in ("alloc", "global") or (opcode in VIEWS and operands[0] in self.local):
            self.local.add(results[0])
        elif opcode in PURE or opcode in VIEWS or opcode in QUERIES or opcode == "const":
            if results[0] in self.owner.addressing and all(value is not None for value in values):
                self.values[results[0]] = self._evaluate(instruction, values)
        elif opcode == "load" and results[0] in self.owner.used:
            return self._access(instruction, 0, False, values[1:], self.types[results[0]].shape, dims)
        elif opcode == "store":
            return self._access(instruction, 1, True, values[2:], self.types[operands[0]].shape, dims)
        elif opcode == "scatter":
            return self._access(instruction, 2, True, values[3:], self.types[operands[0]].shape, None)
        elif opcode in ("fill", "copy", "matmul", "call"):
            kernel = self.owner.kernels.get(id(instruction))
            reads = kernel.reads if kernel else (0, 1, 2) if opcode == "matmul" else ()
            writes = kernel.writes if kernel else (len(operands) - 1,)
            parts = [(i, False) for i in reads] + [(i, True) for i in writes]
            return [access for i, writing in parts for access in self._whole(instruction, i, writing)]
        return []

    def _evaluate(self, instruction: CoreInstruction, values: list[Any]) -> Any:
        type = self.types[instruction.results[0]]
        try:
            if instruction.opcode == "const":
                return trips.constant(instruction, type, self.depth)
            if _size(values) > _MAX_ADDRESSES:
                return None
            if instruction.opcode in PURE:
                return np.asarray(lanes.function_of(instruction, self.types)(*values))
            return trips.derived(instruction, type, values, self.depth)
        except Fault:  # Running the code will report it, if it is ever reached.
            return None

    def _whole(self, instruction: CoreInstruction, operand: int, writes: bool) -> list[_Access]:
        ref = self.values.get(instruction.operands[operand])
        shape = ref.shape if isinstance(ref, Ref) else ()
        if isinstance(ref, Ref) and _covers(ref):
            return [_Access(ref.buffer, writes, None, int(writes), instruction.location)]
        zeros = [np.zeros((), np.int64)] * len(shape)
        return (
            self._access(instruction, operand, writes, zeros, shape, range(len(shape))) if all(shape) else []
        )

    def _access(
        self,
        instruction: CoreInstruction,
        operand: int,
        writes: bool,
        indices: list[Any],
        shape: tuple[int, ...],
        dims: Sequence[int] | None,
    ) -> list[_Access]:
        register, location = instruction.operands[operand], instruction.location
        ref = self.values.get(register)
        if register in self.local or self.types[register].kind != "memref":
            return []
        if ref is not None and all(index is not None for index in indices):
            terms = trips.address_terms(ref, indices, shape, dims, self.depth)
            if _size(terms) <= _MAX_ADDRESSES:
                return [_Access(ref.buffer, writes, terms, int(writes), location)]
        buffers = self.buffers if ref is None else [ref.buffer]
        return [_Access(buffer, True, None, 0, location) for buffer in buffers if writes]


def _size(values: Sequence[Any]) -> int:
    """The number of elements that these broadcast to, axis by axis from the left."""
    sizes: dict[int, int] = defaultdict(int)
    for value in values:
        for axis, size in enumerate(np.shape(value.offset if isinstance(value, Ref) else value)):
            sizes[axis] = max(sizes[axis], size)
    return math.prod(sizes.values())


def _varies(access: _Access, axis: int) -> bool:
    return any(np.ndim(term) and term.shape[axis] > 1 for term in access.terms or ())


def _covers(ref: Ref) -> bool:
    whole = isinstance(ref.offset, int) and ref.offset == 0 and math.prod(ref.shape) == ref.buffer.flat.size
    return whole and ref.strides == memory.row_major(ref.shape)


def _first_times(accesses: Sequence[_Access], size: int) -> Any:
    """When each element is first accessed: one number if that is the same for all."""
    first: Any = min((access.time for access in accesses if access.terms is None), default=_NEVER)
    for access in accesses:
        if access.terms is None or (np.ndim(first) == 0 and first <= np.min(access.time)):
            continue
        addresses, times = np.asarray(sum(access.terms)), np.asarray(access.time)
        times = lanes.spread(
            times.reshape(times.shape + (1,) * (addresses.ndim - times.ndim)), addresses.shape
        )
        if addresses.min() < 0 or addresses.max() >= size:
            inside = (addresses >= 0) & (addresses < size)
            addresses, times = addresses[inside], times[inside]
        first = first if np.ndim(first) else np.full(size, first)
        np.minimum.at(first, addresses.ravel(), times.ravel())
    return first


def _summary(index: int, ref: Ref, accesses: Sequence[_Access], written: set[Buffer]) -> Footprint:
    """`accesses` are those to its own buffer, and `written` has all the buffers that the code writes."""

    def mask(elements: Any) -> Array | bool | None:
        if np.ndim(elements):
            elements = Buffer(elements, "").window(ref.offset, ref.shape, ref.strides)
        return True if np.all(elements) else elements if np.any(elements) else None

    buffer, size = ref.buffer, ref.buffer.flat.size
    reads, writes = ([a for a in accesses if a.writes == kind] for kind in (False, True))
    if any(other is not buffer and other.overlaps(buffer) for other in written):
        return Footprint(index, None, True, UNKNOWN)
    first_write = _first_times(writes, size)
    needed = mask(_first_times(reads, size) < first_write)
    culprits = (
        a.location for a in reads if a is reads[-1] or mask(_first_times([a], size) < first_write) is not None
    )
    location = next(culprits) if needed is not None else writes[0].location if writes else UNKNOWN
    return Footprint(index, needed, mask(first_write < _NEVER), location)
