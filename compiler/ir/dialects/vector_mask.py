"""`vector.mask`, which turns off lanes of the one op inside it."""

from herdsim.compiler.ir.dialects.vector import has
from herdsim.compiler.ir.effects import NO_EFFECTS, Effects
from herdsim.compiler.ir.ops import Op
from herdsim.compiler.ir.records import define
from herdsim.compiler.ir.rules import Malformed, alike, body, check_op, require, types_of
from herdsim.compiler.ir.syntax import YIELD
from herdsim.compiler.ir.types import I1


def _finish(op: Op) -> None:
    """The custom form may leave out the `vector.yield`, which then gives what the masked op does."""
    ops = op.body.ops if op.blocks else []
    if len(ops) == 2 and ops[1].name == "vector.yield" and not ops[1].operands:
        ops[1].operands = list(ops[0].results)


def _lanes(op: Op) -> list[int]:
    """The shape of an op's mask."""
    if op.name in ("vector.reduction", "vector.multi_reduction"):
        return op.operands[0].type.shape
    if op.name in ("vector.gather", "vector.outerproduct"):
        return op.result.type.shape
    if op.name == "vector.contract":
        maps, vectors = op.attributes["indexing_maps"], op.operands[:2]
    elif op.name in ("vector.transfer_read", "vector.transfer_write"):
        maps, vectors = (
            [op.attributes["permutation_map"]],
            op.results if op.mnemonic == "transfer_read" else op.operands[:1],
        )
    else:
        raise Malformed(f"cannot mask {op.name}")
    pairs = (zip(map.results, v.type.shape, strict=False) for map, v in zip(maps, vectors, strict=False))
    sizes = {int(dim[1:]): size for operand in pairs for dim, size in operand if dim}
    return [sizes[dim] for dim in sorted(sizes)] or [1]


def _mask(op: Op) -> None:
    body(op, op.body, [], types_of(op.results))
    (*masked, last), (mask, *other) = op.body.ops, op.operands
    require(len(masked) <= 1, "can mask only one op")
    for inner in masked:
        check_op(inner)
        require(last.operands == inner.results, "has to yield the results of the op that it masks")
        has(mask, _lanes(inner), I1)
        require(not other or inner.name == "vector.gather", f"takes no passthru for {inner.name}")
    if other:
        require(len(op.results) == 1, "needs one result for its passthru")
        alike(*other, op.result)
        has(mask, op.result.type.shape, I1)


# fmt: off
define("vector.mask", "vector vector? -> any*", _mask, effects=Effects(regions="once"),
    blocks=1, ends_with="vector.yield?", finish=_finish,
    syntax="$mask<?, $passthru*?> <region> {} : <type mask> <?-> <types result>?>",
    builder="results_:types mask passthru? maskRegion:region")
define("vector.yield", "any*", terminator=True, effects=NO_EFFECTS, syntax=YIELD, builder="operands_:values")
