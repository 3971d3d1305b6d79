"""Tensors, their bufferization, and barriers."""

from herdsim.compiler.ir.ops import Op
from herdsim.compiler.ir.rules.base import (
    YIELD,
    Rule,
    alike,
    body,
    compatible,
    holds_element,
    indexed,
    require,
    same_elements,
    same_shape,
    same_types,
    sized,
    types_of,
)
from herdsim.compiler.ir.rules.memref import (
    REGROUPING,
    access,
    regroups,
    reshapes,
    same_contents,
    slice_of,
    takes_slice,
)
from herdsim.compiler.ir.types import DYNAMIC, INDEX, MemRefType, TensorType


def _sized_by_operands(op: Op) -> None:
    sized(op.result, len(op.operands))


def _insert(op: Op) -> None:
    scalar, dest, *indices = op.operands
    indexed(dest, len(indices))
    holds_element(dest, scalar)
    alike(dest, op.result)


def _insert_slice(op: Op) -> None:
    slice_of(op, op.operands[1], op.operands[0])
    alike(op.operands[1], *op.results)


def from_elements(op: Op) -> None:
    type = op.result.type
    require(type.is_static and type.size == len(op.operands), f"has {len(op.operands)} operand(s) for {type}")
    for value in op.operands:
        holds_element(op.result, value)


def _splat(op: Op) -> None:
    holds_element(op.result, op.operands[0])
    sized(op.result, len(op.operands) - 1)


def _by_index(op: Op) -> None:
    body(op, op.body, [INDEX] * op.result.type.rank, [op.result.type.element])


def _total(sizes: list[int]) -> int:
    return DYNAMIC if DYNAMIC in sizes else sum(sizes)


def _pad(op: Op) -> None:
    source, low, high = op.operands[0].type, op.attr("static_low", ()), op.attr("static_high", ())
    require(len(low) == len(high) == source.rank, f"needs {source.rank} low and high amounts for {source}")
    same_elements(source, op.result.type)
    shape = [_total(list(sizes)) for sizes in zip(low, source.shape, high, strict=True)]
    require(compatible(shape, op.result.type.shape), f"does not pad {source} to {op.result.type}")


def _concat(op: Op) -> None:
    dim, result, parts = op.attr("dim"), op.result.type, types_of(op.operands)
    require(0 <= dim < result.rank, f"has no dimension {dim} in {result}")
    require(all(part.rank == result.rank for part in parts), f"needs operands of the rank of {result}")
    total = _total([part.shape[dim] for part in parts])
    for part in parts:
        same_elements(part, result)
        shape = (*part.shape[:dim], total, *part.shape[dim + 1 :])
        require(compatible(shape, result.shape), f"has operands that do not add up to {result}")


def _alloc_tensor(op: Op) -> None:
    if copied := op.group("copy"):
        require(not op.group("sizes"), "takes no sizes when it copies a tensor")
        alike(*copied, op.result)
    else:
        sized(op.result, len(op.group("sizes")))


def _materialize(op: Op) -> None:
    source, dest = types_of(op.operands)
    same_elements(source, dest)
    same_shape(source, dest)
    same_types(
        "gives", op.results, "its destination calls for", [dest] if isinstance(dest, TensorType) else []
    )
    if isinstance(dest, MemRefType):
        require("writable" in op.attributes, "needs `writable` when its destination is a memref")


def _dealloc(op: Op) -> None:
    buffers, conditions, retained = op.segments
    require(buffers == conditions, f"has {buffers} buffer(s) but {conditions} condition(s)")
    require(len(op.results) == retained, "needs one result for each buffer that it retains")


def _barrier_region(op: Op) -> None:
    body(op, op.body, types_of(op.operands), types_of(op.results))


def _value_barrier(op: Op) -> None:
    same_types("gives", op.results, "its operands are", types_of(op.operands))


_SLICE = "index* index* index*"

RULES = {
    "tensor.empty": Rule("index* -> tensor", _sized_by_operands),
    "tensor.extract": Rule("tensor index* -> any", access),
    "tensor.insert": Rule("any tensor index* -> tensor", _insert),
    "tensor.extract_slice": Rule(f"tensor {_SLICE} -> tensor", takes_slice),
    "tensor.insert_slice": Rule(f"tensor tensor {_SLICE} -> tensor", _insert_slice),
    "tensor.parallel_insert_slice": Rule(f"tensor tensor {_SLICE}", _insert_slice),
    "tensor.collapse_shape": Rule("tensor -> tensor", regroups, attributes=REGROUPING),
    "tensor.expand_shape": Rule("tensor index* -> tensor", regroups, attributes=REGROUPING),
    "tensor.reshape": Rule("anytensor tensor -> anytensor", reshapes),
    "tensor.dim": Rule("anytensor index -> index"),
    "tensor.rank": Rule("anytensor -> index"),
    "tensor.cast": Rule("anytensor -> anytensor", same_contents),
    "tensor.bitcast": Rule("tensor -> tensor", lambda op: same_shape(op.operands[0].type, op.result.type)),
    "tensor.from_elements": Rule("any* -> tensor", from_elements),
    "tensor.splat": Rule("any index* -> tensor", _splat),
    "tensor.concat": Rule("tensor tensor* -> tensor", _concat, attributes="dim:integer"),
    "tensor.generate": Rule("index* -> tensor", _sized_by_operands, _by_index, blocks=1),
    "tensor.pad": Rule("tensor index* index* -> tensor", _pad, _by_index, blocks=1),
    "tensor.yield": Rule("any"),
    "bufferization.alloc_tensor": Rule("index* tensor? index? -> tensor", _alloc_tensor),
    "bufferization.dealloc_tensor": Rule("anytensor"),
    "bufferization.to_tensor": Rule("anymemref -> anytensor", same_contents),
    "bufferization.to_buffer": Rule("anytensor -> anymemref", same_contents),
    "bufferization.materialize_in_destination": Rule("tensor array -> tensor?", _materialize),
    "bufferization.clone": Rule("anymemref -> anymemref", same_contents),
    "bufferization.dealloc": Rule("anymemref* i1* anymemref* -> i1*", _dealloc),
    "gpu.alloc": Rule("index* -> memref", _sized_by_operands),
    "gpu.dealloc": Rule("anymemref"),
    "gpu.barrier": Rule(""),
    "iree_gpu.barrier_region": Rule("any* -> any*", _barrier_region, blocks=1),
    "iree_gpu.yield": YIELD,
    "iree_gpu.value_barrier": Rule("any any* -> any*", _value_barrier),
}
