"""The `affine` dialect."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from herdsim.compiler.frontend.builders.affine_maps import AffineMap
from herdsim.compiler.frontend.builders.attributes import AffineMapAttr
from herdsim.compiler.frontend.builders.control_flow import Branch, Loop, carried
from herdsim.compiler.frontend.builders.errors import is_integer, misuse
from herdsim.compiler.frontend.builders.opview import Dialect
from herdsim.compiler.frontend.builders.structure import InsertionPoint
from herdsim.compiler.frontend.builders.types import IndexType

_ACCESS = "memref:memref indices:indices map:map"

DIALECT = Dialect(
    "affine",
    f"""
apply AffineApplyOp map:map mapOperands:indices -> index
min AffineMinOp map:map operands_:indices -> index
max AffineMaxOp map:map operands_:indices -> index
delinearize_index AffineDelinearizeIndexOp multi_index:types linear_index:index dynamic_basis:indices
    static_basis:dense
linearize_index AffineLinearizeIndexOp multi_index:indices dynamic_basis:indices static_basis:dense
    disjoint:unit -> index
load AffineLoadOp result:type {_ACCESS}
store AffineStoreOp value {_ACCESS}
vector_load AffineVectorLoadOp result:type {_ACCESS}
vector_store AffineVectorStoreOp value:vector {_ACCESS}
prefetch AffinePrefetchOp memref:memref indices:indices isWrite:bool localityHint:int32 isDataCache:bool
    map:map
for AffineForOp results_:types lowerBoundOperands:indices upperBoundOperands:indices inits:values
    lowerBoundMap:map upperBoundMap:map step:index_number region:region
if AffineIfOp results_:types operands_:indices condition:set thenRegion:region elseRegion:region
parallel AffineParallelOp results_:types reductions:attribute lowerBoundsMap:map lowerBoundsGroups:elements32
    upperBoundsMap:map upperBoundsGroups:elements32 steps:ints mapOperands:indices region:region
yield AffineYieldOp operands_:values
""",
)


def _bound(side: str, bound: Any, operands: Any) -> tuple[Any, Any]:
    """A loop's bound as a map and its operands."""
    if isinstance(bound, AffineMap | AffineMapAttr):
        return bound, operands
    if operands:
        raise misuse(f"affine.for has `{side}_bound_operands`, but its {side} bound is not an AffineMap")
    return (AffineMap.get_constant(bound), []) if is_integer(bound) else (AffineMap.get_identity(1), [bound])


@DIALECT.add
class AffineForOp(Loop):
    def __init__(
        self,
        lower_bound: Any,
        upper_bound: Any,
        step: Any = None,
        iter_args: Any = None,
        *,
        lower_bound_operands: Any = None,
        upper_bound_operands: Any = None,
    ) -> None:
        lower, below = _bound("lower", lower_bound, lower_bound_operands)
        upper, above = _bound("upper", upper_bound, upper_bound_operands)
        inits = carried(iter_args, "affine.for")
        super().__init__(inits.types, below, above, inits, lower, upper, 1 if step is None else step)
        self.region.blocks.append(IndexType.get(), *inits.types)


@DIALECT.add
def for_(start: Any, stop: Any, step: Any = None, iter_args: Any = None, **where: Any) -> Iterator[Any]:
    """Like `scf.for_`, but with `iter_args` it gives only the index and the carried values."""
    loop = AffineForOp(start, stop, step, iter_args, **where)
    index, *values = loop.body.arguments
    with InsertionPoint(loop.body):
        yield (index, tuple(values) if len(values) > 1 else values[0]) if values else index


@DIALECT.add
class AffineIfOp(Branch):
    def __init__(
        self, cond: Any, results_: Any = None, *, cond_operands: Any = None, has_else: bool = False
    ) -> None:
        super().__init__(results_, cond_operands, cond)
        self._add_blocks(has_else)
