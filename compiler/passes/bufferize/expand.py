"""Tensor ops that are spelled out in simpler ones, so that only updates, views and empty tensors are left."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from herdsim.compiler.ir.affine import AffineMap
from herdsim.compiler.ir.attributes import DenseArray, Enum
from herdsim.compiler.ir.ops import Block, Op, Value
from herdsim.compiler.ir.types import DYNAMIC, I1, I64, INDEX, TensorType
from herdsim.compiler.passes.bufferize.places import Index
from herdsim.compiler.passes.bufferize.uses import is_opaque_tensor, is_tensor
from herdsim.compiler.passes.building import Builder


class TensorBuilder(Builder):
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


def _from_elements(b: TensorBuilder, op: Op) -> Value:
    tensor = b.empty()
    for element, point in zip(op.operands, itertools.product(*map(range, tensor.type.shape)), strict=True):
        tensor = b.emit("tensor.insert", [element, tensor, *map(b.index, point)], [tensor.type]).result
    return tensor


def _generate(b: TensorBuilder, op: Op) -> Value:
    sizes = _given_sizes(op.result.type, op.operands)
    return b.loop_nest(op.body, sizes, b.empty(sizes))


def _splat(b: TensorBuilder, op: Op) -> Value:
    return b.fill(op.operands[0], b.empty(_given_sizes(op.result.type, op.operands[1:])))


def _pad(b: TensorBuilder, op: Op) -> Value:
    source, low, high = op.operands[0], op.mixed("low"), op.mixed("high")
    sizes = b.sizes(source)
    padded = [b.add(b.add(before, size), after) for before, size, after in zip(low, sizes, high, strict=True)]
    padding = op.body.ops[-1].operands[0]
    tensor = b.empty(padded)
    tensor = b.loop_nest(op.body, padded, tensor) if padding.block is op.body else b.fill(padding, tensor)
    return b.insert_slice(source, tensor, low, sizes)


def _concat(b: TensorBuilder, op: Op) -> Value:
    dim, sizes = op.attr("dim"), [b.sizes(part) for part in op.operands]
    starts: list[Index] = [0]
    for own in sizes:
        starts.append(b.add(starts[-1], own[dim]))
    tensor = b.empty([*sizes[0][:dim], starts[-1], *sizes[0][dim + 1 :]])
    for part, own, start in zip(op.operands, sizes, starts, strict=False):
        tensor = b.insert_slice(part, tensor, [start if d == dim else 0 for d in range(len(own))], own)
    return tensor


def _reshape(b: TensorBuilder, op: Op) -> Value:
    """All dimensions are collapsed into one, and that is expanded."""
    (tensor, shape), result = op.operands, op.result.type

    def flat(type: TensorType) -> TensorType:
        return TensorType((type.size if type.is_static else DYNAMIC,), type.element)

    def regrouped(tensor: Value, type: TensorType, sizes: Sequence[Value] = ()) -> Value:
        low, high = sorted((tensor.type.rank, type.rank))
        attributes: dict[str, Any] = {"reassociation": (tuple(range(high)),) * low}
        if type.rank < tensor.type.rank:
            return b.emit("tensor.collapse_shape", [tensor], [type], attributes).result
        attributes["static_output_shape"] = DenseArray(I64, type.shape)
        return b.emit("tensor.expand_shape", [tensor, *sizes], [type], attributes).result

    if tensor.type.rank != 1:
        tensor = regrouped(tensor, flat(tensor.type))
    if tensor.type != flat(result):
        tensor = b.emit("tensor.cast", [tensor], [flat(result)]).result
    if result.rank == 1:
        return tensor
    dynamic = [b.index(dim) for dim, size in enumerate(result.shape) if size == DYNAMIC]
    sizes = [b.emit("tensor.extract", [shape, dim], [shape.type.element]).result for dim in dynamic]
    sizes = [n if n.type == INDEX else b.emit("arith.index_cast", [n], [INDEX]).result for n in sizes]
    return regrouped(tensor, result, sizes)


def _select(b: TensorBuilder, op: Op) -> Value:
    condition, *options = op.operands
    if condition.type != I1:
        return elementwise(b, op)
    blocks = [Block((), [Op("scf.yield", [option], location=op.location)]) for option in options]
    return b.emit("scf.if", [condition], [op.result.type], blocks=blocks).result


def elementwise(b: TensorBuilder, op: Op) -> Value:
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
    "tensor.reshape": _reshape,
    "tensor.splat": _splat,
}


def expansion_of(op: Op) -> Callable[[TensorBuilder, Op], Value] | None:
    """How to build the result of `op` from simpler ops, if it is one of these."""
    if len(op.results) != 1 or not is_tensor(op.result) or any(is_opaque_tensor(v.type) for v in op.operands):
        return None
    is_arithmetic = op.dialect in ("arith", "math") and op.operands and all(map(is_tensor, op.operands))
    return _EXPANSIONS.get(op.name, elementwise if is_arithmetic else None)
