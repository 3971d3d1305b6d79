"""The `bufferization` dialect."""

from herdsim.compiler.frontend.builders.opview import Dialect
from herdsim.compiler.ir.types import I1

DIALECT = Dialect(
    "bufferization",
    """
alloc_tensor AllocTensorOp result:tensor_type dynamic_sizes:indices copy:tensor? size_hint:index?
    memory_space:attribute?
clone CloneOp output:memref_type input:memref
dealloc DeallocOp memrefs:values conditions:values retained:values -> ownership
dealloc_tensor DeallocTensorOp tensor:tensor
materialize_in_destination MaterializeInDestinationOp result:maybe_type source:tensor dest:shaped
    restrict:unit? writable:unit?
to_buffer ToBufferOp buffer:memref_type tensor:tensor read_only:unit?
to_tensor ToTensorOp result:tensor_type buffer:memref restrict:unit? writable:unit?
""",
    rules={"ownership": lambda op: [I1] * len(op.group("retained"))},
)
