"""Follows elements back through one run of core code, to the bytes that it read them from.

A byte is known by its address in this process, which tells buffers apart whatever views the code takes of them.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from herdsim.simulator.compute.memory import Ref
from herdsim.simulator.debug.probing import Probes
from herdsim.simulator.debug.stepping import Handover, Stepper, op_name
from herdsim.simulator.program.code import Contraction, CoreInstruction
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.opcodes import ELEMENTWISE

Shape = tuple[int, ...]
Recorded = list[tuple[CoreInstruction | Handover, tuple[Any, ...]]]
"""Each step of a run of code, with the values of its operands if it needs them to be followed back."""

_NEED_VALUES = frozenset({"load", "store", "gather", "scatter", "fill", "copy", "matmul", "call", "pick"})
_WRITE_MEMORY = frozenset({"store", "scatter", "fill", "copy", "matmul", "call"})


def record(stepper: Stepper) -> Iterator[tuple[CoreInstruction | Handover, tuple[Any, ...]]]:
    registers = stepper.r
    for step in stepper.steps():
        if isinstance(step, Handover) or step.opcode not in _NEED_VALUES:
            yield step, ()
        else:
            yield step, tuple([registers[operand] for operand in step.operands])


def _addresses(ref: Ref, indices: Sequence[Any], shape: Sequence[int], dims: Sequence[int]) -> Array:
    """The bytes of the elements from `indices` on along `dims`, with a last axis for those of each element."""
    flat = np.asarray(ref.address(indices))
    for axis, (size, stride) in enumerate(zip(shape, ref.lane_strides(dims), strict=True)):
        flat = flat + (np.arange(size) * stride).reshape([-1] + [1] * (len(shape) - axis - 1))
    itemsize = ref.buffer.flat.itemsize
    return (ref.buffer.start + flat * itemsize)[..., None] + np.arange(itemsize)


def _whole(ref: Ref) -> Array:
    return _addresses(ref, [0] * len(ref.shape), ref.shape, range(len(ref.shape)))


def _contracted(mask: Array, spec: Contraction, dims: Sequence[int], shape: Sequence[int]) -> Array:
    """The elements of one factor of a product that go into those of `mask`."""
    shared = [loop for loop in dims if loop in spec.c]
    used = np.einsum(mask.astype(np.int64), list(spec.c), shared) > 0
    return np.broadcast_to(
        used.reshape([n if loop in shared else 1 for loop, n in zip(dims, shape, strict=True)]), shape
    )


def _lanes_of_gathered(lanes: Any, mask: Array, shapes: Sequence[Shape]) -> list[Array]:
    """`lanes` says which lane of the operands, laid end to end, each lane of the result is."""
    sizes = [math.prod(shape) for shape in shapes]
    used = np.isin(np.arange(sum(sizes)), np.reshape(lanes, -1)[mask.ravel()])
    parts = np.split(used, np.cumsum(sizes)[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def _lanes_of_broadcast(step: CoreInstruction, mask: Array, shapes: Sequence[Shape]) -> list[Array]:
    lanes = np.arange(math.prod(shapes[0])).reshape(shapes[0])
    return _lanes_of_gathered(np.broadcast_to(lanes, mask.shape), mask, shapes)


def _lanes_of_contract(step: CoreInstruction, mask: Array, shapes: Sequence[Shape]) -> list[Array]:
    spec = Contraction(*step.attributes)
    return [_contracted(mask, spec, spec.a, shapes[0]), _contracted(mask, spec, spec.b, shapes[1]), mask]


def _lanes_of_elementwise(step: CoreInstruction, mask: Array, shapes: Sequence[Shape]) -> list[Any]:
    return [mask if shape == mask.shape else True for shape in shapes]


_LANES: dict[str, Callable[[CoreInstruction, Array, Sequence[Shape]], list[Any]]] = {
    **dict.fromkeys(ELEMENTWISE, _lanes_of_elementwise),
    "broadcast": _lanes_of_broadcast,
    "contract": _lanes_of_contract,
    "reduce": lambda step, mask, shapes: [mask[..., None], mask],
    "reshape": lambda step, mask, shapes: [mask.reshape(shapes[0])],
    "shuffle": lambda step, mask, shapes: _lanes_of_gathered(step.attributes, mask, shapes),
}
"""For each opcode, the lanes of each operand that go into those of `mask`. Any other opcode uses all of them."""


class Slicer:
    """`memory` and `lanes` hold what is wanted: bytes, and a mask for each register. `follow` takes them back.

    `passed` has each instruction that they went through, the last first, and `opaque` the kernels that hide how.
    """

    def __init__(self, stepper: Stepper, probes: Probes) -> None:
        self.memory: set[int] = set()
        self.lanes: dict[int, Array] = {}
        self.passed: dict[int, CoreInstruction] = {}
        self.opaque: dict[str, None] = {}
        self._types, self._kernels, self._probes = stepper.code.types, stepper.kernels, probes

    def follow(self, recorded: Recorded) -> None:
        for step, values in reversed(recorded):
            if isinstance(step, Handover):
                masks = [self.lanes.pop(target, None) for target in step.targets]
                for source, mask in zip(step.sources, masks, strict=True):
                    self.want(source, mask)
            elif step.opcode in _WRITE_MEMORY:
                if getattr(self, f"_{step.opcode}")(step, values):
                    self.passed[id(step)] = step
            elif step.results and step.results[0] in self.lanes:
                self._value(step, values, self.lanes.pop(step.results[0]))
                if step.opcode != "const":
                    self.passed[id(step)] = step

    def want(self, register: int, mask: Any) -> None:
        kind = self._types[register]
        if mask is not None and np.any(mask) and kind.kind != "memref":
            self.lanes[register] = self.lanes.get(register, False) | np.broadcast_to(mask, kind.shape)

    def _read(self, addresses: Array, mask: Array) -> None:
        self.memory.update(addresses[mask].ravel().tolist())

    def _overwritten(self, addresses: Array) -> Array | None:
        """Which of the elements that are written are wanted, if any. From here back they are wanted no more."""
        hit = self.memory.intersection(addresses.ravel().tolist())
        self.memory -= hit
        return np.asarray(np.isin(addresses, list(hit)).any(axis=-1)) if hit else None

    def _value(self, step: CoreInstruction, values: tuple[Any, ...], mask: Array) -> None:
        """Want what the lanes of `mask` in a step's result are made from."""
        shapes = [self._types[operand].shape for operand in step.operands]
        masks: list[Any] = []
        if step.opcode == "load":
            self._read(_addresses(values[0], values[1:], mask.shape, step.attributes), mask)
        elif step.opcode == "gather":
            _, enabled, ref, *indices = values
            self._read(_addresses(ref, indices, (), ()), mask & enabled)
            masks = [mask & ~enabled]
        elif step.opcode == "pick":
            masks = [np.zeros(shapes[0], np.bool_)]
            masks[0][values[1]] = mask
        else:
            masks = _LANES[step.opcode](step, mask, shapes) if step.opcode in _LANES else [True] * len(shapes)
        for operand, used in zip(step.operands, masks, strict=False):
            self.want(operand, used)

    def _store(self, step: CoreInstruction, values: tuple[Any, ...]) -> bool:
        shape, (_, ref, *indices) = self._types[step.operands[0]].shape, values
        if (
            not shape
        ):  # Nearly all the scalar stores of a loop nest are to other elements, and are dismissed cheaply.
            itemsize = ref.buffer.flat.itemsize
            first = ref.buffer.start + ref.address(indices) * itemsize
            if self.memory.isdisjoint(range(first, first + itemsize)):
                return False
        hit = self._overwritten(_addresses(ref, indices, shape, step.attributes))
        self.want(step.operands[0], hit)
        return hit is not None

    def _scatter(self, step: CoreInstruction, values: tuple[Any, ...]) -> bool:
        addresses = _addresses(values[2], values[3:], (), ())
        hit = self._overwritten(np.where(values[1][..., None], addresses, 0))
        self.want(step.operands[0], hit)
        return hit is not None

    def _fill(self, step: CoreInstruction, values: tuple[Any, ...]) -> bool:
        hit = self._overwritten(_whole(values[1]))
        self.want(step.operands[0], hit is not None)
        return hit is not None

    def _copy(self, step: CoreInstruction, values: tuple[Any, ...]) -> bool:
        if (hit := self._overwritten(_whole(values[1]))) is not None:
            self._read(_whole(values[0]), hit)
        return hit is not None

    def _matmul(self, step: CoreInstruction, values: tuple[Any, ...]) -> bool:
        (a, b, c), spec = values, Contraction(*step.attributes[:-1])
        if (hit := self._overwritten(_whole(c))) is not None:
            self._read(_whole(a), _contracted(hit, spec, spec.a, a.shape))
            self._read(_whole(b), _contracted(hit, spec, spec.b, b.shape))
            self._read(_whole(c), hit)
        return hit is not None

    def _call(self, step: CoreInstruction, values: tuple[Any, ...]) -> bool:
        memrefs = {position: _whole(value) for position, value in enumerate(values) if isinstance(value, Ref)}
        results = {len(values) + i: self.lanes.pop(r) for i, r in enumerate(step.results) if r in self.lanes}
        kernel = self._kernels[id(step)]
        touched = [
            i
            for i in (memrefs if kernel.is_native else kernel.writes)
            if not self.memory.isdisjoint(memrefs[i].ravel().tolist())
        ]
        if not (touched or results):
            return False
        probe = self._probes.of(step, kernel, values)
        hits = {i: self._overwritten(np.where(probe.written(i)[..., None], memrefs[i], 0)) for i in touched}
        wanted = {position: hit for position, hit in hits.items() if hit is not None} | results
        if not wanted:
            return False
        for position, mask in probe.sources(wanted).items():
            self._read(memrefs[position], mask)
        for operand in step.operands:
            self.want(operand, True)
        if probe.is_opaque:
            self.opaque[op_name(step)] = None
        return True
