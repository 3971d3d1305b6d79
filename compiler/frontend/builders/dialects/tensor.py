"""The `tensor` and `bufferization` dialects."""

from __future__ import annotations

from typing import Any

from herdsim.compiler.frontend.builders.arguments import split_mixed
from herdsim.compiler.frontend.builders.context import builder
from herdsim.compiler.frontend.builders.module import region_op
from herdsim.compiler.frontend.builders.opview import Dialect, OpView
from herdsim.compiler.frontend.builders.types import IndexType, RankedTensorType
from herdsim.compiler.ir.types import I1

DIALECT = Dialect(
    "tensor",
    """
gather result:tensor_type source:tensor indices:tensor gather_dims:dense unique:unit?
scatter result:tensor_type source:tensor dest:tensor indices:tensor scatter_dims:dense unique:unit?
""",
)
BUFFERIZATION = Dialect("bufferization", rules={"ownership": lambda op: [I1] * len(op.group("retained"))})


@DIALECT.add
class EmptyOp(OpView):
    def __init__(self, sizes: Any, element_type: Any, *, encoding: Any = None) -> None:
        dynamic, shape = split_mixed(sizes, "`sizes` of tensor.empty")
        super().__init__(RankedTensorType.get(shape, element_type, encoding), dynamic)


@DIALECT.add
@builder
def empty(sizes: Any, element_type: Any, *, encoding: Any = None) -> Any:
    return EmptyOp(sizes, element_type, encoding=encoding).result


@DIALECT.add
class GenerateOp(OpView):
    """A tensor whose elements are what the body returns for their indices."""

    def _argument_types(self, _: int) -> list[Any]:
        return [IndexType.get()] * self.result.type.rank


DIALECT.names["generate"] = region_op(
    GenerateOp, lambda returned: DIALECT.build("YieldOp", *returned or [None])
)
