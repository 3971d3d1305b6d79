"""Follows elements back through one run of core code, to the bytes that it read them from.

A byte is known by its address in this process, which tells buffers apart whatever views the code takes of them.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from herdsim.simulator.compute.memory import Ref
from herdsim.simulator.debug.probing import Probe
from herdsim.simulator.debug.stepping import Handover, Stepper
from herdsim.simulator.program.code import Contraction, CoreInstruction
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.opcodes import ELEMENTWISE

Recorded = list[tuple[CoreInstruction | Handover, tuple[Any, ...]]]
"""Each step of a run of code, with the values of its operands if it needs them to be followed back."""

_NEED_VALUES = frozenset({"load", "store", "gather", "scatter", "fill", "copy", "matmul", "call", "pick"})
_WRITE_MEMORY = frozenset({"store", "scatter", "fill", "copy", "matmul", "call"})


def record(stepper: Stepper) -> Iterator[tuple[CoreInstruction | Handover, tuple[Any, ...]]]:
    for step in stepper.steps():
        plain = isinstance(step, Handover) or step.opcode not in _NEED_VALUES
        yield step, () if plain else tuple(stepper.r[operand] for operand in step.operands)  # type: ignore[union-attr]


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


class Slicer:
    """`memory` and `lanes` hold what is wanted: bytes, and a mask for each register. `follow` takes them back.

    `on_step` is told of each instruction that they pass through. `probes` are kept from one run of code to the next.
    """

    def __init__(
        self, stepper: Stepper, probes: dict[object, Probe], on_step: Callable[[CoreInstruction], None]
    ) -> None:
        self.memory: set[int] = set()
        self.lanes: dict[int, Array] = {}
        self._types, self._kernels = stepper.code.types, stepper.kernels
        self._probes, self._on_step = probes, on_step

    def follow(self, recorded: Recorded) -> None:
        for step, values in reversed(recorded):
            if isinstance(step, Handover):
                for source, mask in [(s, self.lanes.pop(t, None)) for t, s in zip(*step, strict=True)]:
                    self._want(source, mask)
            elif step.opcode in _WRITE_MEMORY:
                if getattr(self, f"_{step.opcode}")(step, values):
                    self._on_step(step)
            elif step.results and (mask := self.lanes.pop(step.results[0], None)) is not None:
                self._value(step, values, mask)
                if step.opcode != "const":
                    self._on_step(step)

    def _want(self, register: int, mask: Any) -> None:
        if mask is not None and np.any(mask) and self._types[register].kind != "memref":
            self.lanes[register] = self.lanes.get(register, False) | np.broadcast_to(
                mask, self._types[register].shape
            )

    def _read(self, addresses: Array, mask: Array) -> None:
        self.memory.update(addresses[mask].ravel().tolist())

    def _overwritten(self, addresses: Array) -> Array | None:
        """Which of the elements that are written are wanted, if any. From here back they are wanted no more."""
        hit = self.memory.intersection(addresses.ravel().tolist())
        self.memory -= hit
        return np.isin(addresses, list(hit)).any(axis=-1) if hit else None

    def _value(self, step: CoreInstruction, values: tuple[Any, ...], mask: Array) -> None:
        opcode, operands = step.opcode, step.operands
        shapes = [self._types[operand].shape for operand in operands]
        masks: list[Any] = [True] * len(operands)
        if opcode == "load":
            return self._read(_addresses(values[0], values[1:], mask.shape, step.attributes), mask)
        if opcode == "gather":
            self._read(_addresses(values[2], values[3:], (), ()), mask & values[1])
            masks = [mask & ~values[1]]
        elif opcode in ELEMENTWISE:
            masks = [mask if shape == mask.shape else True for shape in shapes]
        elif opcode == "reshape":
            masks = [mask.reshape(shapes[0])]
        elif opcode in ("broadcast", "shuffle"):
            sizes = [int(np.prod(shape)) for shape in shapes]
            spread = (
                np.broadcast_to(np.arange(sizes[0]).reshape(shapes[0]), mask.shape)
                if opcode == "broadcast"
                else step.attributes
            )
            used = np.isin(np.arange(sum(sizes)), np.reshape(spread, -1)[mask.ravel()])
            masks = [
                part.reshape(shape)
                for part, shape in zip(np.split(used, np.cumsum(sizes)[:-1]), shapes, strict=True)
            ]
        elif opcode == "pick":
            masks = [np.zeros(shapes[0], np.bool_)]
            masks[0][values[1]] = mask
        elif opcode == "reduce":
            masks = [mask[..., None], mask]
        elif opcode == "contract":
            spec = Contraction(*step.attributes)
            masks = [
                _contracted(mask, spec, spec.a, shapes[0]),
                _contracted(mask, spec, spec.b, shapes[1]),
                mask,
            ]
        for operand, used in zip(operands, masks, strict=False):
            self._want(operand, used)
        return None

    def _store(self, step: CoreInstruction, values: tuple[Any, ...]) -> bool:
        shape = self._types[step.operands[0]].shape
        hit = self._overwritten(_addresses(values[1], values[2:], shape, step.attributes))
        self._want(step.operands[0], hit)
        return hit is not None

    def _scatter(self, step: CoreInstruction, values: tuple[Any, ...]) -> bool:
        addresses = _addresses(values[2], values[3:], (), ())
        hit = self._overwritten(np.where(values[1][..., None], addresses, 0))
        self._want(step.operands[0], hit)
        return hit is not None

    def _fill(self, step: CoreInstruction, values: tuple[Any, ...]) -> bool:
        hit = self._overwritten(_whole(values[1]))
        self._want(step.operands[0], hit is not None)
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
        key = id(step), *(value.shape if isinstance(value, Ref) else value for value in values)
        if key not in self._probes:
            self._probes[key] = Probe(kernel, [v.array() if isinstance(v, Ref) else v for v in values])
        probe = self._probes[key]
        hits = {i: self._overwritten(np.where(probe.written(i)[..., None], memrefs[i], 0)) for i in touched}
        wanted = {position: hit for position, hit in hits.items() if hit is not None} | results
        for position, mask in probe.sources(wanted).items() if wanted else ():
            self._read(memrefs[position], mask)
        for operand in step.operands if wanted else ():
            self._want(operand, True)
        return bool(wanted)
