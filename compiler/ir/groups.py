"""The named operand groups of the ops that have more than one group of variable length.

The order is MLIR's. A name that ends in `*` is a mixed list, whose constants stand in the attribute
`static_<name>` with DYNAMIC in the place of each operand.
"""

_SLICE = "offsets* sizes* strides*"
_HIERARCHY = "dependencies sizes operands"
_STRUCTURED = "inputs outputs"

_GROUPS = {
    "air.rank": "dependencies universe sizes operands",
    "air.launch": _HIERARCHY,
    "air.segment": _HIERARCHY,
    "air.herd": _HIERARCHY,
    "air.custom": "dependencies operands",
    "air.execute": "dependencies",
    "air.wait_all": "dependencies",
    "air.dma_memcpy_nd": (
        "dependencies dst dst_offsets* dst_sizes* dst_strides* src src_offsets* src_sizes* src_strides*"
    ),
    "air.channel.put": "dependencies indices src src_offsets* src_sizes* src_strides* dest",
    "air.channel.get": "dependencies indices dst dst_offsets* dst_sizes* dst_strides*",
    "affine.for": "lower upper inits",
    "affine.linearize_index": "indices basis*",
    "bufferization.alloc_tensor": "sizes copy size_hint",
    "bufferization.dealloc": "memrefs conditions retained",
    "linalg.pack": "source dest padding inner_tiles*",
    "linalg.unpack": "source dest inner_tiles*",
    "memref.alloc": "sizes symbols",
    "memref.alloca": "sizes symbols",
    "memref.subview": f"source {_SLICE}",
    "memref.reinterpret_cast": f"source {_SLICE}",
    "scf.parallel": "lower upper steps inits",
    "scf.forall": "lowerBound* upperBound* step* outputs",
    "tensor.extract_slice": f"source {_SLICE}",
    "tensor.insert_slice": f"source dest {_SLICE}",
    "tensor.pad": "source low* high*",
    "tensor.parallel_insert_slice": f"source dest {_SLICE}",
    "vector.transfer_read": "base indices padding mask",
    "vector.transfer_write": "value base indices mask",
}
_UNSTRUCTURED = {"linalg.yield", "linalg.index", "linalg.pack", "linalg.unpack"}
_PARSED = {name: tuple(spec.split()) for name, spec in _GROUPS.items()}


def operand_groups(name: str) -> tuple[str, ...]:
    """An op's groups, or nothing if its operands are one flat list."""
    if name.startswith("linalg.") and name not in _UNSTRUCTURED:
        return tuple(_STRUCTURED.split())
    return _PARSED.get(name, ())
