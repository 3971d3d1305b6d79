"""Runs one piece of core code for several cores at once, on operands that lie evenly spaced in memory.

Only code that cannot fail on any data is shared, and each core's values are bit for bit those that it has alone.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from herdsim.simulator.compute import contraction, flow, memory
from herdsim.simulator.compute.interpreter import Interpreter, Registers, Step, getter, to_register
from herdsim.simulator.compute.loops import WholeLoopInterpreter
from herdsim.simulator.compute.loops.planner import PLANNABLE
from herdsim.simulator.kernels.call import BoundKernel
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
from herdsim.simulator.program.dtypes import Array, is_float
from herdsim.simulator.program.opcodes import DIVISIONS

Args = Sequence[Any]
Action = Callable[[int], None]

_WHOLE_ARRAYS = frozenset({"call", "fill", "copy", "matmul"})
_MOST_CALLS = 256
_MOST_APART = 4
# Past this, the intermediate values of a shared call no longer fit the processor's cache.
_MOST_SHARED_BYTES = 768 << 10


def sharing_of(code: Code, kernels: Mapping[int, BoundKernel]) -> Sharing | None:
    steps = list(code.block.walk())
    opcodes = {step.opcode for step in steps} - {"const"}
    if code.block.yields:
        return None
    if opcodes <= _WHOLE_ARRAYS | PURE | VIEWS | QUERIES | {"for", "switch"}:
        if any(step.results for step in steps if step.opcode == "call"):
            return None
        if all(kernel.together for kernel in kernels.values()):
            return Calls(code, kernels)
        only_native = all(kernel.site for kernel in kernels.values()) and opcodes & _WHOLE_ARRAYS == {"call"}
        return NativeCalls(code, kernels) if only_native else None
    risky = flow.addressing(code.block.body)
    risky.update(step.operands[1] for step in steps if step.opcode in DIVISIONS or step.opcode == "pick")
    # The sums of a float contraction depend on the shapes that BLAS is given.
    sums = any(step.opcode == "contract" and is_float(code.types[step.results[0]].dtype) for step in steps)
    is_safe = risky.isdisjoint(flow.from_memory(code.block.body))
    return Loops(code) if opcodes <= PLANNABLE - {"offset"} and is_safe and not sums else None


class Sharing:
    def __init__(self, code: Code) -> None:
        self._code = code

    def fits(self, args: Args) -> bool:
        """Whether a run on these arguments, which has been done once without fault, can be shared."""
        raise NotImplementedError

    def bind(self, rows: Sequence[Args]) -> Action:
        """The runs of these rows of arguments. Their scalars are the same, and their arrays evenly spaced."""
        raise NotImplementedError

    def likeness(self, args: Args) -> tuple[object, tuple[int, ...]]:
        """What is equal for runs that differ only in where their arrays are, and where those are."""
        forms = [
            (id(self.owner(v)), v.shape, v.strides) if isinstance(v, np.ndarray) else repr(v) for v in args
        ]
        return (self, *forms), tuple([value.ctypes.data for value in args if isinstance(value, np.ndarray)])

    @staticmethod
    def together(addresses: Iterable[tuple[int, ...]], args: Args) -> Iterator[list[tuple[int, ...]]]:
        """Sort the addresses of runs that are like one on `args` into those that can be bound together."""
        size = sum(value.nbytes for value in args if isinstance(value, np.ndarray))
        most, left = max(_MOST_SHARED_BYTES // max(size, 1), 1), dict.fromkeys(sorted(addresses))

        def spaced(first: tuple[int, ...], second: tuple[int, ...]) -> list[tuple[int, ...]]:
            rows = (tuple([a + n * (b - a) for a, b in zip(first, second, strict=True)]) for n in range(most))
            return list(itertools.takewhile(left.__contains__, rows))

        while left:
            # The cores of a row of a herd are as far apart as a column is high.
            first, *others = itertools.islice(left, 1 + _MOST_APART)
            best = max((spaced(first, second) for second in others), key=len, default=[first])
            yield best
            for row in best:
                del left[row]

    @staticmethod
    def owner(array: Array) -> Array:
        while isinstance(array.base, np.ndarray):
            array = array.base
        return array

    def _stacked(self, first: Args, second: Args, count: int) -> list[Any]:
        """The first row, with an axis of cores in front of each array."""

        def stacked(array: Array, other: Array) -> Array:
            owner, start = self.owner(array), array.ctypes.data
            strides = other.ctypes.data - start if count > 1 else array.nbytes, *array.strides
            return np.ndarray((count, *array.shape), array.dtype, owner, start - owner.ctypes.data, strides)

        return [
            stacked(a, b) if isinstance(a, np.ndarray) and a.ndim else a
            for a, b in zip(first, second, strict=True)
        ]


def _registers(interpreter: Interpreter, code: Code, args: Args) -> Registers:
    r = interpreter.registers.copy()
    for register, value in zip(code.block.args, args, strict=True):
        type = code.types[register]
        r[register] = memory.ref_of(value) if type.kind == "memref" else to_register(type)(value)
    return r


class Calls(Sharing):
    """Code that only works on whole arrays. Its arguments settle which calls it makes, so it is walked just once."""

    def __init__(self, code: Code, kernels: Mapping[int, BoundKernel]) -> None:
        super().__init__(code)
        self._lister = _Lister(code, kernels, memory.Caches(), with_data=True)
        self._walk = self._lister.block(code.block)

    def calls(self, args: Args) -> list[tuple[Any, Args]]:
        """The `together` or the `site` of each call, with its arguments."""
        self._lister.calls = []
        self._walk(_registers(self._lister, self._code, args))
        return self._lister.calls

    def fits(self, args: Args) -> bool:
        try:
            arrays = (
                value for _, given in self.calls(args) for value in given if isinstance(value, np.ndarray)
            )
            return all(array.size and array.ndim for array in arrays)
        except _TooMany:
            return False

    def bind(self, rows: Sequence[Args]) -> Action:
        pairs = zip(self.calls(rows[0]), self.calls(rows[:2][-1]), strict=True)
        calls = [
            together(self._stacked(first, second, len(rows))) for (together, first), (_, second) in pairs
        ]

        def run(_: int) -> None:
            for call in calls:
                call()

        return run


class NativeCalls(Calls):
    """Code that only calls compiled C++. The calls are not stacked, and go to the worker one after another."""

    def fits(self, args: Args) -> bool:
        return super().fits(args) and all(site.works_in_place(given) for site, given in self.calls(args))


class _TooMany(Exception):
    pass


class _Lister(Interpreter):
    """Lists the calls, and makes none."""

    calls: list[tuple[Any, Args]]

    def _listed(self, instruction: CoreInstruction, together: Any) -> Step:
        get = getter(instruction.operands)

        def step(r: Registers) -> None:
            self.calls.append((together, [v.array() if type(v) is memory.Ref else v for v in get(r)]))
            if len(self.calls) > _MOST_CALLS:
                raise _TooMany

        return step

    def _call(self, instruction: CoreInstruction) -> Step:
        kernel = self._kernels[id(instruction)]
        return self._listed(instruction, kernel.together or kernel.site)

    def _copy(self, instruction: CoreInstruction) -> Step:
        return self._listed(instruction, lambda args: functools.partial(args[1].__setitem__, ..., args[0]))

    _fill = _copy

    def _matmul(self, instruction: CoreInstruction) -> Step:
        dtypes = [self.types[operand].dtype for operand in instruction.operands]
        sums = contraction.products(Contraction(*instruction.attributes[:-1]), *dtypes)  # type: ignore[arg-type]
        add = contraction.accumulation(dtypes[-1])

        def matmul(a: Array, b: Array, c: Array) -> None:
            c[...] = add(c, sums(a, b))

        return self._listed(instruction, lambda args: functools.partial(matmul, *args))


class Loops(Sharing):
    """Loads, arithmetic and stores. The cores become one more loop around them, which is then evaluated whole."""

    def __init__(self, code: Code) -> None:
        super().__init__(code)
        self._loops: dict[object, tuple[Code, Interpreter, Step]] = {}

    def fits(self, args: Args) -> bool:
        kinds = (self._code.types[register].kind for register in self._code.block.args)
        pairs = zip(kinds, args, strict=True)
        return all(kind == "scalar" or (kind == "memref" and v.ndim and v.size) for kind, v in pairs)

    def bind(self, rows: Sequence[Args]) -> Action:
        key = len(rows), *map(np.shape, rows[0])
        if key not in self._loops:
            code = _in_a_loop(self._code, rows[0], len(rows))
            whole = WholeLoopInterpreter(code, {}, memory.Caches(), with_data=True)
            self._loops[key] = code, whole, whole.block(code.block)
        code, interpreter, step = self._loops[key]
        r = _registers(interpreter, code, self._stacked(rows[0], rows[:2][-1], len(rows)))
        return lambda _: step(r)


def _in_a_loop(code: Code, args: Args, count: int) -> Code:
    """Code whose memrefs have a first dimension of `count`, and which runs `code` on each row of them."""
    types, constants = list(code.types), [step for step in code.block.body if step.opcode == "const"]

    def register(type: ValueType) -> int:
        types.append(type)
        return len(types) - 1

    @functools.cache
    def constant(value: int) -> int:
        constants.append(CoreInstruction("const", (register(ValueType("scalar", "index")),), (), (value,)))
        return constants[-1].results[0]

    core, inputs, body = register(ValueType("scalar", "index")), list(code.block.args), []
    for position, (own, value) in enumerate(zip(code.block.args, args, strict=True)):
        if types[own].kind == "memref":
            inputs[position] = register(types[own]._replace(shape=(count, *value.shape)))
            numbers = *[0] * value.ndim, 1, *value.shape, *[1] * (value.ndim + 1)
            operands = inputs[position], core, *map(constant, numbers)
            body.append(CoreInstruction("subview", (own,), operands, tuple(range(1, value.ndim + 1))))
    body += [step for step in code.block.body if step.opcode != "const"]
    loop = CoreInstruction(
        "for", (), tuple(map(constant, (0, count, 1))), (), (Block((core,), tuple(body), ()),)
    )
    names = code.names + ("",) * (len(types) - len(code.names))
    return Code(Block(tuple(inputs), (*constants, loop), ()), tuple(types), names)
