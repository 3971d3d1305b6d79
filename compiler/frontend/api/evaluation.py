"""Emits the ops that compute an expression at one place: for one element, or for one vector of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from herdsim.compiler.frontend.api import trace
from herdsim.compiler.frontend.api.dtypes import DType, conversion, require_signless
from herdsim.compiler.frontend.api.errors import NotOffered, WrongValue
from herdsim.compiler.frontend.api.expressions import COMPARISONS, BufferExpr
from herdsim.compiler.frontend.api.index import INTEGER_PREDICATES, Indexable, IndexExpr
from herdsim.compiler.frontend.api.patterns import stretches_to
from herdsim.compiler.ir.affine import AffineMap
from herdsim.compiler.ir.ops import Value
from herdsim.compiler.ir.types import I1, INDEX, ScalarType, VectorType

if TYPE_CHECKING:
    from herdsim.compiler.frontend.api.regions import BufferSlice

# For each operation, the op on integers and the op on floats.
OPS: dict[str, tuple[str | None, str | None]] = {
    "add": ("arith.addi", "arith.addf"),
    "sub": ("arith.subi", "arith.subf"),
    "mul": ("arith.muli", "arith.mulf"),
    "div": ("arith.divsi", "arith.divf"),
    "max": ("arith.maxsi", "arith.maximumf"),
    "min": ("arith.minsi", "arith.minimumf"),
    "and": ("arith.andi", None),
    "or": ("arith.ori", None),
    "xor": ("arith.xori", None),
    "shl": ("arith.shli", None),
    "shr": ("arith.shrsi", None),
    "select": ("arith.select", "arith.select"),
    "fma": (None, "vector.fma"),
    **{name: (None, f"math.{name}") for name in ("tanh", "exp", "rsqrt", "erf")},
}
# MLIR's numbers for the ordered comparisons, which are false where either side is a NaN.
_FLOAT_PREDICATES = {"eq": 1, "gt": 2, "ge": 3, "lt": 4, "le": 5, "ne": 6}


def scalar_value(tracing: trace.Trace, scalar: Any, dtype: DType) -> Value | None:
    """A number or an index as a value of `dtype`, or None for a coordinate where a float is wanted."""
    number = scalar.as_element(dtype) if isinstance(scalar, Indexable) else scalar
    if number is None or isinstance(number, Value):
        return number
    return tracing.constant(dtype.exactly(number), dtype.element)


def _split(node: BufferExpr) -> int:
    """How many elements a bitcast makes of each one of its operand. For any other node it is 1."""
    if node.operation != "bitcast" or node.dtype is None:
        return 1
    return int(node.operands[0].dtype.bits // node.dtype.bits)


def shape_of(expression: BufferExpr) -> tuple[int, ...]:
    """The shapes of everything that an expression reads, broadcast together."""
    shapes = [region.shape for region in expression.leaves()]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise WrongValue.here(
            f"the operands of {expression!r} have the shapes {', '.join(str(list(s)) for s in shapes)}",
            "aligned on the right, their extents must be equal or be 1",
        ) from None


class Evaluation:
    """An expression over a tile of `shape`, in vectors of `lanes` along the last axis, or with 0 in scalars.

    Making one emits what does not depend on the place, so make it above the loops, and call `at` inside them.
    """

    def __init__(
        self,
        tracing: trace.Trace,
        expression: BufferExpr,
        dtype: DType,
        shape: tuple[int, ...],
        lanes: int = 0,
    ) -> None:
        self.tracing, self.shape, self.lanes = tracing, shape, lanes
        self.nodes = list(expression.post_order(dtype))
        self.splits = {node.operands[0]: _split(node) for node, _ in self.nodes if _split(node) > 1}
        reads = [(node, around) for node, around in self.nodes if node.operation == "read"]
        for node, around in self.nodes:
            self._check(node, around, len(self.nodes) > 1 or not reads)
        read_types = dict.fromkeys([dtype, *(around for _, around in reads)] if lanes else ())
        self.paddings = {kind: tracing.constant(0, kind.element) for kind in read_types}
        self.hoisted = {
            (node, around): self._scalar(node, around)
            for node, around in self.nodes
            if node.operation == "scalar" and not isinstance(node.operands[0], int | float | IndexExpr)
        }

    def _check(self, node: BufferExpr, around: DType, computes: bool) -> None:
        if computes:
            require_signless(around, "an expression that is more than a plain copy")
        is_leaf_or_conversion = node.operation in ("read", "cast", "cast_unsigned", "bitcast")
        if is_leaf_or_conversion and node.dtype is not around:
            assert node.dtype is not None
            what = node.operands[0].memory.describe() if node.operation == "read" else node.dtype.name
            raise WrongValue.here(
                f"{node!r} is {what}, in an expression that computes in {around.name}",
                f"convert it with ops.cast(..., air.{around.name})",
            )
        if node.operation != "read":
            return
        shape = node.operands[0].shape
        if node in self.splits:
            shape = (*shape[:-1], shape[-1] * self.splits[node])
            if not self.lanes == shape[-1] == self.shape[-1]:
                raise NotOffered.here(
                    f"a bitcast to a narrower type must fill exactly one vector, but gives {shape[-1]} elements "
                    f"where the vector has {self.lanes or 1}",
                    "set vector= on the buffer that is assigned, and loop over vectors with air.sequential",
                )
        if not stretches_to(shape, self.shape):
            raise WrongValue.here(
                f"{node!r} is {list(shape)} of {around.name}, in an expression over {list(self.shape)}",
                "aligned on the right, each of its extents must be equal or be 1",
            )

    def type_of(self, element: ScalarType, split: int = 1) -> Any:
        return VectorType((self.lanes // split,), element) if self.lanes else element

    def at(self, place: Sequence[Value]) -> Value:
        """The value at `place`, which has an index for each axis of the shape."""
        stack: list[Value] = []
        for node, around in self.nodes:
            count = len(node.children)
            operands = stack[len(stack) - count :]
            stack[len(stack) - count :] = [self._node(node, around, operands, place)]
        return stack[0]

    def _node(self, node: BufferExpr, dtype: DType, operands: list[Value], place: Sequence[Value]) -> Value:
        if node.operation == "read":
            return self._read(node.operands[0], place, self.splits.get(node, 1))
        if node.operation == "scalar":
            return self._spread(self.hoisted.get((node, dtype)) or self._scalar(node, dtype))
        if node.operation in COMPARISONS:
            return self.compare(node.operation, dtype, *operands)
        return self.tracing.emit(self._op_name(node, dtype), operands, self.type_of(dtype.element)).result

    def compare(self, operation: str, dtype: DType, *operands: Value) -> Value:
        name, numbers = (
            ("arith.cmpf", _FLOAT_PREDICATES) if dtype.is_float else ("arith.cmpi", INTEGER_PREDICATES)
        )
        return self.tracing.emit(name, operands, self.type_of(I1), {"predicate": numbers[operation]}).result

    def _op_name(self, node: BufferExpr, dtype: DType) -> str:
        match node.operation:
            case "cast":
                return str(conversion(node.operands[0].dtype, dtype))
            case "cast_unsigned":
                return "arith.extui"
            case "bitcast":
                return "vector.bitcast" if self.lanes else "arith.bitcast"
            case "fma" if dtype.is_float and not self.lanes:
                raise NotOffered.here(
                    "ops.fma has no scalar form on the hardware",
                    "make the last extent a multiple of the buffer's vector=, or write a * b + c",
                )
        name = OPS[node.operation][dtype.is_float]
        if name is None:
            wanted = "an integer" if dtype.is_float else "a float"
            raise NotOffered.here(f"{node.operation} is not defined on {dtype.name}", f"use {wanted} buffer")
        return name

    def _scalar(self, node: BufferExpr, dtype: DType) -> Value:
        scalar = scalar_value(self.tracing, node.operands[0], dtype)
        if scalar is None:
            raise NotOffered.here(
                f"the index `{node}` cannot be used in a {dtype.name} expression",
                "indices combine only with integer buffers; convert the result with ops.cast",
            )
        return scalar

    def _spread(self, scalar: Value) -> Value:
        if not self.lanes:
            return scalar
        return self.tracing.emit("vector.broadcast", [scalar], self.type_of(scalar.type)).result

    def _indices(self, region: BufferSlice, place: Sequence[Value]) -> list[Value]:
        """Where a region is at a place. An axis that is dropped or stretched stays at its offset."""
        kept = [axis for axis, gone in enumerate(region.dropped) if not gone]
        aligned = zip(reversed(kept), reversed(self.shape), reversed(place), strict=False)
        walked = {axis: index for axis, extent, index in aligned if region.pattern.sizes[axis] == extent}
        indices = []
        for axis, offset in enumerate(region.pattern.offsets):
            if axis not in walked:
                indices.append(offset.emit_value())
            elif offset.as_const() == 0:
                indices.append(walked[axis])
            else:
                indices.append(
                    self.tracing.emit("arith.addi", [walked[axis], offset.emit_value()], INDEX).result
                )
        return indices

    def _read(self, region: BufferSlice, place: Sequence[Value], split: int) -> Value:
        memref, indices = region.memory.memref(), self._indices(region, place)
        if self.lanes and (split > 1 or region.shape[-1:] == self.shape[-1:]):
            return self.read_vector(memref, indices, region.dtype, _last_axis(region), split)
        return self._spread(self.tracing.emit("memref.load", [memref, *indices], region.dtype.element).result)

    def write(self, value: Value, region: BufferSlice, place: Sequence[Value]) -> None:
        memref, indices = region.memory.memref(), self._indices(region, place)
        if self.lanes:
            self.write_vector(value, memref, indices, _last_axis(region))
        else:
            self.tracing.emit("memref.store", [value, memref, *indices])

    def read_vector(
        self, memref: Value, indices: list[Value], dtype: DType, axis: int, split: int = 1
    ) -> Value:
        operands: dict[str, Any] = {"base": memref, "indices": indices, "padding": self.paddings[dtype]}
        vector = self.type_of(dtype.element, split)
        return self.tracing.emit("vector.transfer_read", operands, vector, _along(axis, len(indices))).result

    def write_vector(self, value: Value, memref: Value, indices: list[Value], axis: int) -> None:
        operands: dict[str, Any] = {"value": value, "base": memref, "indices": indices}
        self.tracing.emit("vector.transfer_write", operands, None, _along(axis, len(indices)))


def _last_axis(region: BufferSlice) -> int:
    """The axis of the buffer that vectors of the region lie along. In `buffer[:, 3]` it is not the innermost."""
    return max(axis for axis, gone in enumerate(region.dropped) if not gone)


def _along(axis: int, rank: int) -> dict[str, Any]:
    return {"permutation_map": AffineMap(rank, 0, (f"d{axis}",)), "in_bounds": (True,)}


def single_value(tracing: trace.Trace, expression: BufferExpr, dtype: DType) -> Value:
    """An expression over single elements, such as `counter[0] + 1`."""
    tracing.newer = True
    return Evaluation(tracing, expression, dtype, ()).at(())
