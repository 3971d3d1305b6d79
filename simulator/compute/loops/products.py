"""A vectorised matrix product, as one matrix product.

The real compiler turns a product of tiles into loops of small contractions, and unrolls, hoists and flattens them
in many ways. So no pattern is matched. The nest is walked once with addresses in place of data, which says for each
stored element where it started and which rows and columns were multiplied into it. If those make up two matrices,
a run is a gather, one `np.matmul` and a scatter, with each contraction rounded as the reference rounds it.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from herdsim.simulator.compute import arithmetic, contraction, flow, memory
from herdsim.simulator.compute.fault import Fault
from herdsim.simulator.compute.interpreter import Interpreter, Loop, Registers, Step, getter, is_int
from herdsim.simulator.compute.loops.cells import Refused
from herdsim.simulator.compute.memory import Buffer, Ref
from herdsim.simulator.program.code import QUERIES, VIEWS, Code, Contraction, CoreInstruction, ValueType
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.opcodes import ELEMENTWISE

_MOST_CONTRACTIONS = 1 << 14
_TRIAL_PLANS = 64
_BY_STEP = ((0, 1, 3), (0, 3, 2), (0, 1, 2))


class _Conversion(NamedTuple):
    opcode: str
    source: str
    result: str


class _Factor(NamedTuple):
    buffer: Buffer
    conversions: tuple[Any, ...]
    dtype: str
    is_unsigned: bool


class _Addition(NamedTuple):
    """A contraction, apart from which rows and columns it takes. `depth` is the length of its sums."""

    a: _Factor
    b: _Factor
    dtype: str
    depth: int


class _Lanes(NamedTuple):
    """A vector, flat: where it was loaded from, and what has been done to it since.

    `rows` and `columns` have an array for each addition, which numbers each lane's row of a and column of b.
    """

    buffer: Buffer
    addresses: Array
    history: tuple[_Conversion | _Addition, ...] = ()
    rows: tuple[Array, ...] = ()
    columns: tuple[Array, ...] = ()


def is_candidate(loop: CoreInstruction, types: Sequence[ValueType]) -> bool:
    """Whether a loop only loads, converts, contracts and stores vectors, and carries nothing out."""

    def is_followed(instruction: CoreInstruction) -> bool:
        opcode, kinds = instruction.opcode, [types[r] for r in (*instruction.operands, *instruction.results)]
        if opcode in ELEMENTWISE:
            return all(map(is_int, kinds)) or (
                ELEMENTWISE[opcode].reading == "cast" and kinds[0].kind == "vector"
            )
        if opcode in ("load", "store"):
            return kinds[-1 if opcode == "load" else 0].kind == "vector"
        return opcode in ("for", "const", "reshape", "contract", *VIEWS, *QUERIES)

    return not loop.results and all(map(is_followed, loop.walk()))


class _Table:
    """The rows of a, or the columns of b, each as the addresses of its elements."""

    def __init__(self) -> None:
        self.blocks: list[Array] = []
        self._first: dict[bytes, int] = {}
        self._count = 0

    def number(self, block: Array) -> int:
        """The number of the first line of a block. The same block always has the same."""
        first = self._first.setdefault(block.tobytes(), self._count)
        if first == self._count:
            self.blocks.append(block)
            self._count += len(block)
        return first


def _as_lines(
    loops: tuple[int, ...], shape: tuple[int, ...], summed: list[int], result: dict[int, Array]
) -> tuple[Array, Array]:
    """An operand's lanes as a matrix with a line for each sum, and the line that each lane of the result takes."""
    sizes = dict(zip(loops, shape, strict=True))
    kept = [loop for loop in loops if loop not in summed]
    order = [loops.index(loop) for loop in (*kept, *summed)]
    lanes = np.arange(np.prod(shape, dtype=int)).reshape(shape).transpose(order)
    line = np.zeros_like(next(iter(result.values())))
    for loop in kept:
        line = line * sizes[loop] + result[loop]
    return lanes.reshape(np.prod([sizes[loop] for loop in kept], dtype=int), -1), line


class _Walk(Interpreter):
    """The reference evaluator, with `_Lanes` for vectors. It reads and writes no data."""

    def start(self) -> None:
        self.rows, self.columns = _Table(), _Table()
        self.stored: dict[tuple[Buffer, bytes], _Lanes] = {}
        self._written: dict[Buffer, Array] = {}
        self._contractions = 0

    def _addresses(
        self, memref: int, indices: Sequence[int], dims: Any, shape: Any
    ) -> Callable[[Registers], Array]:
        get, positions = getter(indices), np.indices(shape).reshape(len(shape), -1).T

        def addresses(r: Registers) -> Array:
            ref = r[memref]
            ref.window(get(r), shape, dims, "accessed")
            return positions @ np.array(ref.lane_strides(dims), np.int64) + ref.address(get(r))

        return addresses

    def _known(self, buffer: Buffer, addresses: Array) -> _Lanes | None:
        """What an earlier store left at exactly these addresses."""
        known = self.stored.get((buffer, addresses.tobytes()))
        if known is None and buffer in self._written and self._written[buffer][addresses].any():
            raise Refused
        return known

    def _load(self, instruction: CoreInstruction) -> Step:
        (result,), (memref, *indices) = instruction.results, instruction.operands
        addresses_of = self._addresses(memref, indices, instruction.attributes, self.types[result].shape)

        def step(r: Registers) -> None:
            buffer, addresses = r[memref].buffer, addresses_of(r)
            r[result] = self._known(buffer, addresses) or _Lanes(buffer, addresses)

        return step

    def _store(self, instruction: CoreInstruction) -> Step:
        value, memref, *indices = instruction.operands
        addresses_of = self._addresses(memref, indices, instruction.attributes, self.types[value].shape)

        def step(r: Registers) -> None:
            buffer, addresses = r[memref].buffer, addresses_of(r)
            self._known(buffer, addresses)
            self.stored[buffer, addresses.tobytes()] = _lanes(r[value])
            if buffer not in self._written:
                self._written[buffer] = np.zeros(buffer.flat.size, bool)
            self._written[buffer][addresses] = True

        return step

    def _pure(self, instruction: CoreInstruction) -> Step:
        (result,), source = instruction.results, instruction.operands[0]
        if instruction.opcode == "contract":
            return self._contract(instruction)
        if is_int(self.types[result]) and is_int(self.types[source]):
            return super()._pure(instruction)
        conversion = _Conversion(instruction.opcode, self.types[source].dtype, self.types[result].dtype)
        more = () if instruction.opcode == "reshape" else (conversion,)

        def step(r: Registers) -> None:
            lanes = _lanes(r[source])
            r[result] = lanes._replace(history=lanes.history + more) if more else lanes

        return step

    def _contract(self, instruction: CoreInstruction) -> Step:
        spec, get, (result,) = (
            Contraction(*instruction.attributes),
            getter(instruction.operands),
            instruction.results,
        )
        a_type, b_type, c_type = (self.types[operand] for operand in instruction.operands)
        summed = [loop for loop in spec.a if loop not in spec.c]
        if not spec.c or {loop for loop in spec.b if loop not in spec.c} != set(summed):
            raise Refused
        places = dict(zip(spec.c, np.indices(c_type.shape).reshape(len(spec.c), -1), strict=True))
        a_lanes, row = _as_lines(spec.a, a_type.shape, summed, places)
        b_lanes, column = _as_lines(spec.b, b_type.shape, summed, places)

        def step(r: Registers) -> None:
            a, b, c = map(_lanes, get(r))
            self._contractions += 1
            if a.rows or b.rows or self._contractions > _MOST_CONTRACTIONS:
                raise Refused
            left = _Factor(a.buffer, a.history, a_type.dtype, spec.a_unsigned)
            right = _Factor(b.buffer, b.history, b_type.dtype, spec.b_unsigned)
            r[result] = c._replace(
                history=(*c.history, _Addition(left, right, c_type.dtype, a_lanes.shape[1])),
                rows=(*c.rows, row + self.rows.number(a.addresses[a_lanes])),
                columns=(*c.columns, column + self.columns.number(b.addresses[b_lanes])),
            )

        return step


def _lanes(value: Any) -> _Lanes:
    """A vector that was not loaded in the nest cannot be followed."""
    if not isinstance(value, _Lanes):
        raise Refused
    return value


def _matrix(table: _Table, numbers: Array) -> tuple[Array, Array]:
    """The addresses of a matrix, by addition, line and place in the sum; and the line of each stored element."""
    _, first, line = np.unique(numbers[0], return_index=True, return_inverse=True)
    if len({block.shape[1] for block in table.blocks}) > 1 or (numbers[:, first][:, line] != numbers).any():
        raise Refused
    return np.concatenate(table.blocks)[numbers[:, first]], line


def _converter(conversions: Sequence[_Conversion]) -> arithmetic.Function:
    functions = [arithmetic.elementwise(*conversion) for conversion in conversions]

    def convert(x: Array) -> Array:
        for function in functions:
            x = function(x)
        return x

    return convert


class _Plan:
    """What a walk found, for any buffers of the same geometry."""

    def __init__(self, walk: _Walk, buffers: Sequence[Buffer | None]) -> None:
        stored = list(walk.stored.values())
        kinds = {(target, lanes.buffer, lanes.history) for (target, _), lanes in walk.stored.items()}
        if len(kinds) != 1:
            raise Refused
        ((target, start, history),) = kinds
        additions = {entry for entry in history if isinstance(entry, _Addition)}
        if len(additions) != 1:
            raise Refused
        ((a, b, dtype, _),) = additions
        used = (a.buffer, b.buffer, start, target)
        if any(each not in buffers or (each is not target and each.overlaps(target)) for each in used):
            raise Refused
        self._slots = [buffers.index(each) for each in used]
        self._a, row = _matrix(walk.rows, np.concatenate([lanes.rows for lanes in stored], 1))
        by_column, column = _matrix(walk.columns, np.concatenate([lanes.columns for lanes in stored], 1))
        self._b = by_column.transpose(0, 2, 1).copy()
        targets = np.concatenate([np.frombuffer(addresses, np.int64) for _, addresses in walk.stored])
        self._start, self._target = np.full((2, self._a.shape[1], self._b.shape[2]), -1)
        if not self._target.size == targets.size == np.unique(targets).size:
            raise Refused
        self._start[row, column] = np.concatenate([lanes.addresses for lanes in stored])
        self._target[row, column] = targets
        if self._target.min() < 0:
            raise Refused
        spec = Contraction(*_BY_STEP, a.is_unsigned, b.is_unsigned, a.dtype)
        self._sums, self._add = (
            contraction.products(spec, a.dtype, b.dtype, dtype),
            contraction.accumulation(dtype),
        )
        self._factors = _converter(a.conversions), _converter(b.conversions)
        self._steps = [None if isinstance(entry, _Addition) else _converter([entry]) for entry in history]

    def bind(self, values: Sequence[Any], shifts: Sequence[int]) -> Loop | None:
        """Each memref's addresses move by its shift. There is no loop if some then leave their buffer."""
        flats = [values[slot].buffer.flat for slot in self._slots]
        moved = [
            addresses + shifts[slot] if shifts[slot] else addresses
            for addresses, slot in zip(
                (self._a, self._b, self._start, self._target), self._slots, strict=True
            )
        ]
        if any(at.min() < 0 or at.max() >= flat.size for at, flat in zip(moved, flats, strict=True)):
            return None
        (a, b, start, target), (in_a, in_b, in_start, in_target) = flats, moved
        (left, right), raw = self._factors, target.view(f"u{target.itemsize}")

        def run(r: Registers, trips: range) -> None:
            sums = iter(self._sums(left(a.take(in_a)), right(b.take(in_b))))
            c = start.take(in_start)
            for convert in self._steps:
                c = self._add(c, next(sums)) if convert is None else convert(c)
            raw[in_target] = c.view(raw.dtype)

        return run


def _shifters(loop: CoreInstruction, free: Sequence[int]) -> dict[int, dict[int, int]]:
    """The memrefs from outside that are only loaded and stored, each with the indices that only move all of that.

    Such an index, given by dimension, is the same register in each access and has no other use. A core's position
    in an accumulator of the whole herd is one, and leaving it out lets one plan serve every core.
    """
    uses: Counter[int] = Counter()
    accesses: dict[int, list[Sequence[int]]] = defaultdict(list)
    for instruction in loop.blocks[0].walk():
        uses.update((*instruction.operands, *(r for block in instruction.blocks for r in block.yields)))
        if instruction.opcode in ("load", "store"):
            memref, *indices = instruction.operands[instruction.opcode == "store" :]
            accesses[memref].append(indices)
    return {
        memref: {
            dim: column[0]
            for dim, column in enumerate(zip(*found, strict=True))
            if column[0] in free and uses[column[0]] == column.count(column[0]) == len(found)
        }
        for memref, found in accesses.items()
        if memref in free and uses[memref] == len(found)
    }


class ProductNest:
    """Runs a loop that `is_candidate` as one product where it is one, and else by `otherwise`."""

    def __init__(self, interpreter: Interpreter, loop: CoreInstruction, otherwise: Loop) -> None:
        self._code, types = Code(loop.blocks[0], interpreter.types, interpreter.names), interpreter.types
        self._loop, self._otherwise = loop, otherwise
        free = flow.free_registers(loop._replace(operands=()))
        self._free = [r for r in free if types[r].kind == "memref" or is_int(types[r])]
        self._key, self._shifters = getter(self._free), _shifters(loop, self._free)
        self._bound, self._plans = interpreter.caches.new(), memory.Cache()
        self._runs = self._made = 0
        self._is_hopeless = False

    def run(self, r: Registers, trips: range) -> None:
        if self._is_hopeless:
            return self._otherwise(r, trips)
        self._runs += 1
        key = self._key(r), trips
        return (self._bound.get(key) or self._bound.keep(key, self._bind(r.copy(), trips)))(r, trips)

    def _shift_to_start(self, r: Registers, register: int) -> int:
        """Set the registers as if a memref's accesses began at address 0, and say how far that moved them."""
        ref, indices = r[register], self._shifters.get(register)
        others = (r[other] for other in self._free if other != register and isinstance(r[other], Ref))
        if indices is None or any(other.buffer.overlaps(ref.buffer) for other in others):
            return 0
        shift = ref.offset + sum(r[index] * ref.strides[dim] for dim, index in indices.items())
        r[register] = Ref(ref.buffer, 0, ref.shape, ref.strides)
        for index in indices.values():
            r[index] = 0
        return int(shift)

    def _bind(self, r: Registers, trips: range) -> Loop:
        shifts = [self._shift_to_start(r, register) for register in self._free]
        values = self._key(r)
        key = memory.geometry(values), trips
        if key not in self._plans:
            self._made += 1
            try:
                if self._made > max(_TRIAL_PLANS, self._runs // 4):
                    raise Refused
                self._plans.keep(key, self._plan(r, values, trips))
            except (Refused, Fault):
                self._is_hopeless = True
                return self._otherwise
        plan: _Plan = self._plans[key]
        return plan.bind(values, shifts) or self._otherwise

    def _plan(self, r: Registers, values: tuple[Any, ...], trips: range) -> _Plan:
        walk = _Walk(self._code, {}, memory.Caches(), with_data=False)
        walk.start()
        walk.loop(self._loop)(r, trips)
        return _Plan(walk, [value.buffer if isinstance(value, Ref) else None for value in values])
