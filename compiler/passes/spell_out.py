"""An unsigned `scf.for` as a signed one, and `vector.mask` as the masks and selects of other ops."""

from collections.abc import Sequence

from herdsim.compiler.ir.affine import AffineMap
from herdsim.compiler.ir.attributes import DenseArray
from herdsim.compiler.ir.dialects.vector import combining_opcode
from herdsim.compiler.ir.ops import Op, Value, replace_uses
from herdsim.compiler.ir.types import I64, INDEX, VectorType
from herdsim.compiler.passes.building import Builder
from herdsim.simulator.program.opcodes import neutral


def count_trips(loop: Op) -> None:
    """Have the loop count its trips from 0, and work out the old counter from that."""
    before, inside, old = Builder(loop), Builder(loop), loop.body.args[0]
    lower, upper, step = (
        bound if old.type == INDEX else before.emit("arith.index_castui", [bound], [INDEX]).result
        for bound in loop.operands[:3]
    )
    span = before.compute("arith.subi", before.compute("arith.maxui", upper, lower), lower)
    # No run gets as far as the trips that a signed index cannot count.
    trips = before.compute(
        "arith.minui", before.compute("arith.ceildivui", span, step), before.index(2**63 - 1)
    )
    loop.operands[:3] = before.index(0), trips, before.index(1)
    loop.body.args[0] = trip = Value(INDEX, loop.body)
    counter = inside.compute("arith.addi", inside.compute("arith.muli", trip, step), lower)
    if old.type != INDEX:
        counter = inside.emit("arith.index_cast", [counter], [old.type]).result
    counter.name = old.name
    replace_uses(loop.body, {old: counter})
    loop.body.insert(0, *inside.ops)
    loop.insert_before(*before.ops)
    del loop.attributes["unsignedCmp"]


def _zero_unless(b: Builder, mask: Value, vector: Value) -> Value:
    return b.compute("arith.select", mask, vector, b.constant(0, vector.type))


def _over_all_loops(b: Builder, factor: Value, loops: AffineMap, sizes: Sequence[int]) -> Value:
    """A factor of a contraction, with a dimension for each loop."""
    own = [int(str(result)[1:]) for result in loops.results]
    order = [loop for loop in range(len(sizes)) if loop not in own] + own
    repeated = VectorType(tuple(sizes[loop] for loop in order), factor.type.element)
    permutation = DenseArray(I64, tuple(map(order.index, range(len(sizes)))))
    factor = b.emit("vector.broadcast", [factor], [repeated]).result
    type = VectorType(tuple(sizes), repeated.element)
    return b.emit("vector.transpose", [factor], [type], {"permutation": permutation}).result


def _mask_operands(b: Builder, op: Op, mask: Value) -> None:
    """Keep the lanes that are masked off from adding to an op's result, and from touching memory."""
    if op.name in ("vector.transfer_read", "vector.transfer_write"):
        op.set_group("mask", b.compute("arith.andi", mask, *op.group("mask")) if op.group("mask") else mask)
    elif op.name == "vector.gather":
        op.operands[-2] = b.compute("arith.andi", mask, op.operands[-2])
    elif op.name in ("vector.reduction", "vector.multi_reduction"):
        type = op.operands[0].type
        number = neutral(combining_opcode(op, type.element.is_float), str(type.element))
        op.operands[0] = b.compute("arith.select", mask, op.operands[0], b.constant(number, type))
    elif op.name == "vector.contract":
        *maps, result = op.attributes["indexing_maps"]
        factors = [
            _over_all_loops(b, *pair, mask.type.shape) for pair in zip(op.operands, maps, strict=False)
        ]
        op.operands[:2] = [_zero_unless(b, mask, factor) for factor in factors]
        op.attributes["indexing_maps"] = (*[AffineMap.identity(mask.type.rank)] * 2, result)


def remove_mask(masking: Op) -> None:
    b, (mask, *other), (*masked, last) = Builder(masking), masking.operands, masking.body.ops
    results = list(last.operands)
    for op in masked:
        _mask_operands(b, op, mask)
        b.ops.append(op)
        if op.name == "vector.outerproduct":
            other = op.operands[2:]
        elif op.name == "vector.gather" and not other:
            other = [b.constant(0, op.result.type)]
    if other:
        results = [b.compute("arith.select", mask, results[0], other[0])]
    masking.insert_before(*b.ops)
    # A later block of the same region may use the results too.
    replace_uses(masking.parent_op or masking, dict(zip(masking.results, results, strict=True)))
    masking.detach()
