"""How ops nest: which regions are closed to outer values, and which op ends each block."""

HIERARCHY = ("air.rank", "air.launch", "air.segment", "air.herd")

ISOLATED = frozenset({"builtin.module", "func.func", *HIERARCHY})

# The terminators that an op's custom form may leave out.
IMPLICIT_TERMINATORS = {
    **{name: f"{name}_terminator" for name in (*HIERARCHY, "air.execute")},
    "affine.for": "affine.yield",
    "affine.if": "affine.yield",
    "affine.parallel": "affine.yield",
    "iree_gpu.barrier_region": "iree_gpu.yield",
    "memref.alloca_scope": "memref.alloca_scope.return",
    "scf.for": "scf.yield",
    "scf.forall": "scf.forall.in_parallel",
    "scf.if": "scf.yield",
    "scf.index_switch": "scf.yield",
    "scf.parallel": "scf.reduce",
}

# What ends the blocks of each op. The first block of `scf.while` ends with `scf.condition` instead.
TERMINATOR_OF = {
    **IMPLICIT_TERMINATORS,
    "func.func": "func.return",
    "linalg.generic": "linalg.yield",
    "linalg.map": "linalg.yield",
    "linalg.reduce": "linalg.yield",
    "scf.execute_region": "scf.yield",
    "scf.reduce": "scf.reduce.return",
    "scf.while": "scf.yield",
    "tensor.generate": "tensor.yield",
    "tensor.pad": "tensor.yield",
}

TERMINATORS = frozenset({*TERMINATOR_OF.values(), "scf.condition"})
