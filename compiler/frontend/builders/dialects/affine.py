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

DIALECT = Dialect(
    "affine",
    "prefetch memref:memref indices:indices isWrite:bool localityHint:int32 isDataCache:bool map:map",
    prefix="Affine",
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
