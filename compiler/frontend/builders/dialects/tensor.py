"""The `tensor` dialect."""

from __future__ import annotations

from typing import Any

from herdsim.compiler.frontend.builders.arguments import SLICE, split_mixed
from herdsim.compiler.frontend.builders.context import builder
from herdsim.compiler.frontend.builders.module import region_op
from herdsim.compiler.frontend.builders.opview import Dialect, OpView
from herdsim.compiler.frontend.builders.types import IndexType, RankedTensorType

DIALECT = Dialect(
    "tensor",
    f"""
bitcast BitcastOp dest:type source:tensor
cast CastOp dest:type source
collapse_shape CollapseShapeOp result:tensor_type src:tensor reassociation:int_lists
concat ConcatOp result:tensor_type dim:int inputs:values
dim DimOp source:tensor index:index -> index
empty EmptyOp result:tensor_type dynamicSizes:indices
expand_shape ExpandShapeOp result:tensor_type src:tensor reassociation:int_lists output_shape:indices
    static_output_shape:dense
extract ExtractOp tensor:tensor indices:indices -> element
extract_slice ExtractSliceOp result:tensor_type source:tensor {SLICE}
from_elements FromElementsOp result:tensor_type elements:values
gather GatherOp result:tensor_type source:tensor indices:tensor gather_dims:dense unique:unit?
generate GenerateOp result:tensor_type dynamicExtents:indices body:region
insert InsertOp scalar dest:tensor indices:indices -> second
insert_slice InsertSliceOp source:tensor dest:tensor {SLICE} -> second
pad PadOp result:tensor_type source:tensor low:indices high:indices static_low:dense static_high:dense
    nofold:unit? region:region
parallel_insert_slice ParallelInsertSliceOp source:tensor dest:tensor {SLICE}
rank RankOp tensor -> index
reshape ReshapeOp result:type source:tensor shape:tensor
scatter ScatterOp result:tensor_type source:tensor dest:tensor indices:tensor scatter_dims:dense unique:unit?
splat SplatOp aggregate:tensor_type input dynamicSizes:indices
yield YieldOp value
""",
)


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
