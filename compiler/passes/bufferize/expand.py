"""Tensor ops that are spelled out in simpler ones, so that only updates, views and empty tensors are left."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from herdsim.compiler.ir.affine import AffineMap
from herdsim.compiler.ir.attributes import Enum, Number
from herdsim.compiler.ir.ops import Block, Op, Operands, Value
from herdsim.compiler.ir.types import DYNAMIC, I1, INDEX, TensorType, Type
from herdsim.compiler.passes.bufferize.places import Index
from herdsim.compiler.passes.bufferize.uses import is_tensor


class Builder:
    """Collects ops that stand for `op`, at its location."""

    def __init__(self, op: Op) -> None:
        self.op = op
        self.ops: list[Op] = []
        self._constants: dict[int, Value] = {}

    def emit(
        self,
        name: str,
        operands: Sequence[Value] | Mapping[str, Operands],
        types: Sequence[Type],
        attributes: Mapping[str, Any] | None = None,
        blocks: Sequence[Block] = (),
    ) -> Op:
        self.ops.append(Op(name, operands, types, attributes, blocks, self.op.location))
        return self.ops[-1]

    def index(self, entry: Index) -> Value:
        if isinstance(entry, Value):
            return entry
        if entry not in self._constants:
            self._constants[entry] = self.emit(
                "arith.constant", (), [INDEX], {"value": Number(entry, INDEX)}
            ).result
        return self._constants[entry]

    def sizes(self, tensor: Value) -> list[Index]:
        return [
            self.emit("tensor.dim", [tensor, self.index(dim)], [INDEX]).result if size == DYNAMIC else size
            for dim, size in enumerate(tensor.type.shape)
        ]

    def add(self, left: Index, right: Index) -> Index:
        if isinstance(left, int) and isinstance(right, int):
            return left + right
        return self.emit("arith.addi", [self.index(left), self.index(right)], [INDEX]).result

    def empty(self, sizes: Sequence[Index] = (), result: Value | None = None) -> Value:
        """An empty tensor for the op's result. `sizes` has an entry for each dimension, if any is dynamic."""
        result = result or self.op.result
        dynamic = [self.index(sizes[dim]) for dim, size in enumerate(result.type.shape) if size == DYNAMIC]
        empty = self.emit("tensor.empty", dynamic, [result.type]).result
        empty.name = result.name
        return empty

    def fill(self, scalar: Value, tensor: Value) -> Value:
        return self.emit("linalg.fill", {"inputs": scalar, "outputs": tensor}, [tensor.type]).result

    def insert_slice(
        self, part: Value, tensor: Value, offsets: Sequence[Index], sizes: Sequence[Index]
    ) -> Value:
        groups = {
            "source": part,
            "dest": tensor,
            "offsets": offsets,
            "sizes": sizes,
            "strides": [1] * len(sizes),
        }
        return self.emit("tensor.insert_slice", groups, [tensor.type]).result  # type: ignore[arg-type]

    def loop_nest(self, body: Block, sizes: Sequence[Index], tensor: Value) -> Value:
        """Set every element of `tensor` to what `body` yields for its indices."""
        zero, one, limits = self.index(0), self.index(1), [self.index(size) for size in sizes]
        location, blocks = self.op.location, [Block([INDEX, tensor.type]) for _ in sizes]
        carried = [tensor, *(block.args[1] for block in blocks)]
        indices = [block.args[0] for block in blocks]
        mapping = dict(zip(body.args, indices, strict=True))
        *ops, last = (op.clone(mapping) for op in body.ops)
        ops.append(
            Op("tensor.insert", [last.operands[0], carried[-1], *indices], [tensor.type], location=location)
        )
        for block, limit, init in reversed(list(zip(blocks, limits, carried, strict=False))):
            block.insert(0, *ops, Op("scf.yield", ops[-1].results, location=location))
            ops = [Op("scf.for", [zero, limit, one, init], [tensor.type], blocks=[block], location=location)]
        self.ops += ops
        return ops[-1].result


def _given_sizes(type: TensorType, dynamic: Sequence[Value]) -> list[Index]:
    operands = iter(dynamic)
    return [next(operands) if size == DYNAMIC else size for size in type.shape]


def _from_elements(b: Builder, op: Op) -> Value:
    tensor = b.empty()
    for element, point in zip(op.operands, itertools.product(*map(range, tensor.type.shape)), strict=True):
        tensor = b.emit("tensor.insert", [element, tensor, *map(b.index, point)], [tensor.type]).result
    return tensor


def _generate(b: Builder, op: Op) -> Value:
    sizes = _given_sizes(op.result.type, op.operands)
    return b.loop_nest(op.body, sizes, b.empty(sizes))


def _splat(b: Builder, op: Op) -> Value:
    return b.fill(op.operands[0], b.empty(_given_sizes(op.result.type, op.operands[1:])))


def _pad(b: Builder, op: Op) -> Value:
    source, low, high = op.operands[0], op.mixed("low"), op.mixed("high")
    sizes = b.sizes(source)
    padded = [b.add(b.add(before, size), after) for before, size, after in zip(low, sizes, high, strict=True)]
    padding = op.body.ops[-1].operands[0]
    tensor = b.empty(padded)
    tensor = b.loop_nest(op.body, padded, tensor) if padding.block is op.body else b.fill(padding, tensor)
    return b.insert_slice(source, tensor, low, sizes)


def _concat(b: Builder, op: Op) -> Value:
    dim, sizes = op.attr("dim"), [b.sizes(part) for part in op.operands]
    starts: list[Index] = [0]
    for own in sizes:
        starts.append(b.add(starts[-1], own[dim]))
    tensor = b.empty([*sizes[0][:dim], starts[-1], *sizes[0][dim + 1 :]])
    for part, own, start in zip(op.operands, sizes, starts, strict=False):
        tensor = b.insert_slice(part, tensor, [start if d == dim else 0 for d in range(len(own))], own)
    return tensor


def _select(b: Builder, op: Op) -> Value:
    condition, *options = op.operands
    if condition.type != I1:
        return elementwise(b, op)
    blocks = [Block((), [Op("scf.yield", [option], location=op.location)]) for option in options]
    return b.emit("scf.if", [condition], [op.result.type], blocks=blocks).result


def elementwise(b: Builder, op: Op) -> Value:
    """An `arith` or `math` op on tensors, as a `linalg.generic`."""
    type = op.result.type
    body = Block([value.type.element for value in (*op.operands, op.result)])
    scalar = body.append(Op(op.name, body.args[:-1], [type.element], op.attributes, location=op.location))
    body.append(Op("linalg.yield", scalar.results, location=op.location))
    attributes = {
        "indexing_maps": (AffineMap.identity(type.rank),) * len(body.args),
        "iterator_types": (Enum("linalg.iterator_type", "parallel"),) * type.rank,
    }
    groups = {"inputs": op.operands, "outputs": [b.empty(b.sizes(op.operands[0]))]}
    return b.emit("linalg.generic", groups, [type], attributes, [body]).result


_EXPANSIONS = {
    "arith.select": _select,
    "tensor.concat": _concat,
    "tensor.from_elements": _from_elements,
    "tensor.generate": _generate,
    "tensor.pad": _pad,
    "tensor.splat": _splat,
}


def expansion_of(op: Op) -> Callable[[Builder, Op], Value] | None:
    """How to build the result of `op` from simpler ops, if it is one of these."""
    if len(op.results) != 1 or not is_tensor(op.result):
        return None
    is_arithmetic = op.dialect in ("arith", "math") and op.operands and all(map(is_tensor, op.operands))
    return _EXPANSIONS.get(op.name, elementwise if is_arithmetic else None)
